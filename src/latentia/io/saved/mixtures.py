"""What a saved file says of any model that is built of parts."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from latentia.core import tree
from latentia.engine.online import Stream
from latentia.families.base.catalogue import make_emission
from latentia.families.base.design import Design
from latentia.families.base.distribution import Distribution
from latentia.families.base.emission import Emission
from latentia.families.base.priors import PriorOptions
from latentia.families.factors.emission import FactorAnalysisEmission
from latentia.families.regression import RegressionEmission
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.schema import Schema
from latentia.fitting.subject import MixtureSubject
from latentia.inference.fit import Fit, Forgotten
from latentia.inference.uncertainty import Uncertainty
from latentia.io.saved.archive import describe_result, own_family, record_of, result_fields

_COUNTS = ("n_rows", "total_weight", "n_missing", "n_labelled")


def describe(fit: MixtureFit) -> dict[str, Any]:
    schema, result = fit.schema, fit.result
    parts = [
        {
            field.name: getattr(part, field.name)
            for field in fields(part)
            if field.name != "distribution"
        }
        | {"own_family": _is_users(part.distribution)}
        for part in schema.parts
    ]
    model = {field.name: getattr(schema, field.name) for field in fields(schema)} | {
        "parts": parts,
        "covariates": schema.covariates and record_of(schema.covariates),
        "prior": schema.prior and record_of(schema.prior),
    }
    return {
        "model": model,
        "params": fit.density.params,
        "data": {name: getattr(fit, name) for name in _COUNTS} | {"charge": fit.degeneracy_penalty},
        "result": describe_result(result)
        | {"log_prior": result.log_prior, "warnings": fit.warnings},
        "errors": [record_of(found) for found in result.assessed.values()],
        "stream": fit.stream and record_of(fit.stream),
    }


def _is_users(distribution: Distribution | None) -> bool:
    return distribution is not None and not type(distribution).__module__.startswith("latentia.")


def rebuilt(document: dict[str, Any], own: Mapping[str, Distribution]) -> MixtureFit:
    model, outcome = dict(document["model"]), result_fields(document["result"])
    model["parts"] = tuple(
        {"regression": RegressionEmission, "factor_analysis": FactorAnalysisEmission}.get(
            part["family"], make_emission
        )(
            distribution=own_family(part["family"], own) if part.pop("own_family") else None,
            **part,
        )
        for part in model["parts"]
    )
    model["covariates"] = model["covariates"] and Design(**model["covariates"])
    model["prior"] = model["prior"] and PriorOptions(**model["prior"])
    schema, n_jobs = Schema(**model), document["settings"].get("n_jobs")
    density = Density(schema, document["params"], n_jobs)
    _check_shapes(density)
    errors = [Uncertainty(**found) for found in document["errors"]]
    shapes = tree.shapes(density.publish())
    for found in errors:
        for each in found.estimates, found.errors, found.lower, found.upper:
            if tree.shapes(each) != shapes:
                raise ValueError("its errors have the wrong shapes")
    if not (
        document["data"]["n_rows"] > 0 < document["data"]["total_weight"]
        and outcome["history"].ndim == 1
    ):
        raise ValueError("its counts are wrong")
    warnings = outcome.pop("warnings")
    result = Fit(
        **outcome, params=density.params, target=MixtureSubject(schema, n_jobs), data=Forgotten,
        assessed={(found.method, found.level): found for found in errors},
    )  # fmt: skip
    stream = Stream(**document["stream"]) if document.get("stream") else None
    document["data"]["degeneracy_penalty"] = document["data"].pop("charge")
    return MixtureFit(density, result, **document["data"], warnings=warnings, stream=stream)


def _n_floors(part: Emission) -> int:
    return len(getattr(part, "kept", part.columns))


def _check_shapes(density: Density) -> None:
    """The kernels trust the shapes that they are given, so a file must not choose them."""
    schema = density.schema
    for part in schema.parts:
        if any(np.ndim(part.facts.get(name, 0)) for name in ("n_flat", "has_gaps", "entries")):
            raise ValueError("its facts have the wrong shapes")
    model = schema.model()
    if not 0 < schema.n_components <= density.size == model.size:
        raise ValueError("its components do not add up")
    if (
        sorted({j for part in schema.parts for j in part.columns})
        != list(range(len(schema.keys)))[: 1 if schema.is_regression else None]
    ):
        raise ValueError("its columns do not add up")
    for part in schema.parts:
        is_listed = part.family in ("categorical", "regression") or not part.levels
        if part.keys != tuple(schema.keys[j] for j in part.columns) or not is_listed:
            raise ValueError("its columns do not add up")
        if not all(isinstance(part.options.get(n, 0), int | float) for n in ("ridge", "n_factors")):
            raise ValueError("its options are not numbers")
        for name in part.facts.keys() & {"floor", "scale"}:
            if np.shape(part.facts[name]) != (_n_floors(part),):
                raise ValueError(f"its {name} has the wrong shape")
    for design in filter(None, [schema.covariates, getattr(schema.parts[0], "design", None)]):
        size = len(design.terms)
        wanted = {"centre": (size,), "whitener": (size, size), "reach": (size + 1,)}
        if any(design.facts[name].shape != shape for name, shape in wanted.items()):
            raise ValueError("its design has the wrong shapes")
    if schema.is_regression and len(schema.parts[0].levels[0]) not in (0, 2):
        raise ValueError("its response has the wrong levels")
    expected: dict[str, tuple[int, ...]] = {"weights": (model.size,)}
    if schema.is_chain:
        expected |= {"startprob": (model.size,), "transmat": (model.size,) * 2}
    if schema.covariates:
        expected["gate.coefficients"] = (model.size, len(schema.covariates.terms) + 1)
    for part, bound in zip(schema.parts, schema.bound_families, strict=True):
        expected |= {
            bound.prefix + n: s
            for n, s in bound.family.shapes(schema.size_of(part), len(bound.columns)).items()
        }
    if expected != tree.shapes(density.params):
        raise ValueError("its parameters have the wrong shapes")
    if not all(
        leaf.dtype == np.float64 and np.isfinite(leaf).all() for leaf in density.params.values()
    ):
        raise ValueError("its parameters are not finite numbers")
