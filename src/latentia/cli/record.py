"""A fit as the object that `--json` prints."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.families.gaussian.emission import GaussianEmission
from latentia.fitting.choice import Choice
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.inference.uncertainty import Uncertainty


def _plain(values: Tree) -> dict[str, Any]:
    return {name: np.ma.masked_invalid(leaf).tolist() for name, leaf in values.items()}


def record(
    fit: MixtureFit | NMFFit, inputs: Inputs, errors: Uncertainty | None, choice: Choice[Any] | None
) -> dict[str, Any]:
    result = fit.result
    shared = {
        "n_rows": fit.n_rows,
        "n_missing": fit.n_missing,
        **_plain({"log_likelihood": np.array(result.log_likelihood)}),
        "n_parameters": fit.n_parameters,
        "converged": result.converged,
        "reason": result.reason,
        "n_iter": result.n_iter,
        "n_passes": result.n_passes,
        "search": asdict(result.search) | {"n_finished": result.search.n_finished},
        "warnings": [*fit.warnings, *result.about_convergence()],
    }
    own = _of_factorisation(fit) if isinstance(fit, NMFFit) else _of_parts(fit, inputs)
    return own | shared | _error_record(errors) | _choice_record(choice)


def _of_factorisation(fit: NMFFit) -> dict[str, Any]:
    what = {"model": "NMF", "columns": fit.keys, "n_components": len(fit.parts), "loss": fit.loss}
    return (
        what
        | _plain({"weights": fit.shares, "components": fit.parts})
        | dict.fromkeys(["bic", "means"])
    )


def _of_parts(fit: MixtureFit, inputs: Inputs) -> dict[str, Any]:
    result, schema, estimates = fit.result, fit.schema, fit.density.publish()
    first = schema.parts[0]
    if schema.kind == "GaussianMixture" and isinstance(first, GaussianEmission):
        estimates["standard_deviations"] = np.sqrt(first.variances(result.params))
        own: dict[str, Any] = {"covariance_type": first.covariance_type}
    else:
        estimates["means"] = _group_means(fit, inputs)
        own = {
            "families": {
                key: part.options.get("response", part.family)
                for part in schema.parts
                for key in part.keys
            }
        }
        own["levels"] = {
            key: levels
            for part in schema.parts
            for key, levels in zip(part.keys, part.levels, strict=False)
            if levels
        }
    designs = {"terms": getattr(first, "design", None), "share_terms": schema.covariates}
    return {
        "model": schema.kind,
        "total_weight": fit.total_weight,
        "columns": schema.keys,
        "n_components": schema.order,
        "components": schema.component_names,
        **own,
        **{name: design.names for name, design in designs.items() if design},
        **_plain({"bic": np.array(fit.bic), "aic": np.array(fit.aic)}),
        **_plain({"weights": result.params["weights"]} | estimates),
    }


def _group_means(fit: MixtureFit, inputs: Inputs) -> Array:
    """Of the seen cells, weighted by their rows' probabilities. NaN for text."""
    sums, weights = inputs.fold(partial(_group_sums, fit.density), plus, fit.density.n_jobs)
    with np.errstate(all="ignore"):
        return np.asarray(sums / weights)


def _group_sums(density: Density, inputs: Inputs) -> Array:
    cells, weights = inputs.table.read(), inputs.table.weights
    cells[list(inputs.table.levels)] = np.nan
    members = density.probabilities(inputs).T * (1 if weights is None else weights)
    return np.stack(
        [members @ np.where(np.isfinite(cells), cells, 0).T, members @ np.isfinite(cells.T)]
    )


def _error_record(found: Uncertainty | None) -> dict[str, Any]:
    if found is None:
        return {"standard_errors": None, "intervals": None}
    ends = {"level": found.level, "lower": _plain(found.lower), "upper": _plain(found.upper)}
    intervals = {
        "method": found.method,
        "profiled": found.profiled,
        **ends,
        "notes": found.account(),
    }
    return {"standard_errors": _plain(found.errors), "intervals": intervals}


def _choice_record(choice: Choice[Any] | None) -> dict[str, Any]:
    if choice is None:
        return {"selection": None}
    columns = choice.columns()
    columns["log_likelihood"] = np.ma.masked_invalid(columns["log_likelihood"]).tolist()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {
        "selection": {
            "criterion": choice.criterion,
            "candidates": rows,
            "warnings": list(choice.warnings()),
        }
    }
