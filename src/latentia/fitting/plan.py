"""From what the user asks for to a schema, before any row is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.core.constraints import Constraint, positive, real, simplex, unit_interval
from latentia.core.errors import InputError, InputTypeError
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import Reader
from latentia.data.chunked_rows import AnyRows
from latentia.data.chunks import Chunks
from latentia.data.column_summary import ColumnSummary
from latentia.data.first_pass import sampled_inputs
from latentia.data.inputs import Inputs, without_unknown
from latentia.data.levels import levels_of
from latentia.data.table import Level
from latentia.engine.settings import check_choice, check_number
from latentia.families.base.assign import assign
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.families.base.priors import PriorOptions
from latentia.families.factors.emission import FactorAnalysisEmission
from latentia.families.factors.rotations import ROTATIONS
from latentia.families.gaussian.covariances import COVARIANCE_TYPES
from latentia.families.regression import RegressionEmission
from latentia.fitting.schema import FACTOR_KINDS, Schema

MOST_COMPONENTS = 2_000
MOST_COVARIANCE_CELLS = 50_000_000
RESPONSES = ("gaussian", "poisson", "binomial")


@dataclass(frozen=True)
class Recipe:
    """The user's choices, named as the estimators name them, and not yet checked."""

    kind: str
    n_components: int
    families: Any = "gaussian"
    """For a regression, that of the response."""
    covariance_type: str = "full"
    reg_covar: float = 0.0
    zero_inflated: bool = False
    noise: bool = False
    fixed: Mapping[str, Any] | None = None
    prior: Any = None
    rotation: str | None = None

    def sampled(self, X: Chunks, read: Reader, sides: dict[str, Any], n_jobs: int | None) -> Inputs:
        given = self.families.values() if isinstance(self.families, Mapping) else [self.families]
        has_codes = any(isinstance(family, str) and family == "categorical" for family in given)
        is_chain = self.kind == "HiddenMarkovModel"
        return sampled_inputs(X, read, sides, is_chain=is_chain, has_codes=has_codes, n_jobs=n_jobs)

    def as_settings(self) -> dict[str, Any]:
        """The arguments of the estimator that it stands for."""
        of_mixtures = "noise", "fixed", "prior"
        names = {
            "GaussianMixture": ("covariance_type", "reg_covar", *of_mixtures),
            "Mixture": ("covariance_type", "families", "zero_inflated", *of_mixtures),
            "RegressionMixture": ("zero_inflated", *of_mixtures),
            "HiddenMarkovModel": ("covariance_type", "families", "fixed", "prior"),
        }.get(self.kind, ("rotation",))
        own = {name: getattr(self, name) for name in ("n_components", *names)}
        return own | ({"family": self.families} if self.kind == "RegressionMixture" else {})


def plan(inputs: Inputs, recipe: Recipe) -> Schema:
    """A schema that can encode the rows. `examined` completes it."""
    if recipe.kind == "FactorAnalysis" and recipe.n_components is None:
        recipe = replace(recipe, n_components=inputs.table.n_columns)
    table, k = inputs.table, recipe.n_components
    _check_size(table.n_rows, k)
    k = 1 if recipe.kind in FACTOR_KINDS else k
    parts = _parts(inputs, recipe)
    for part in parts:
        check_covariances(part.options.get("covariance_type", "diag"), len(part.columns), k)
    parts = tuple(part.learn(inputs) for part in parts)
    if recipe.zero_inflated and not any(part.zeros for part in parts):
        raise InputError(
            "A zero component needs a family of counts or of positive numbers, such as 'poisson' "
            "or 'gamma'."
        )
    if recipe.noise:
        parts = tuple(part.with_ranges(part.values(inputs)) for part in parts)
    schema = Schema(
        recipe.kind, int(k), tuple(table.keys), parts,
        Design.of("covariate", inputs.covariates, table.weights) if inputs.covariates else None,
        _classes(inputs, recipe), bool(recipe.zero_inflated), bool(recipe.noise), {},
        PriorOptions.of(recipe.prior), inputs.named, inputs.features.library,
    )  # fmt: skip
    schema.check_sides(inputs)
    return schema


def _check_size(n: int, k: int) -> None:
    check_number("n_components", k, 1)
    if n < 2:
        raise InputError("The data has 1 sample, and a spread takes at least 2 rows.")
    if k > n:
        raise InputError(f"{k:,} components need at least as many rows, not {n:,}.")
    check_components(k)


def check_components(k: int) -> None:
    if k > MOST_COMPONENTS:
        raise InputError(f"{k:,} components are past the limit of {MOST_COMPONENTS:,}.")


def _parts(inputs: Inputs, recipe: Recipe) -> tuple[Emission, ...]:
    table = inputs.table
    if recipe.kind == "RegressionMixture":
        check_choice("family", recipe.families, RESPONSES)
        options = {"response": recipe.families}
        return (
            RegressionEmission("regression", columns=(0,), keys=(table.keys[0],), options=options),
        )
    if recipe.kind in FACTOR_KINDS:
        if recipe.rotation is not None:
            check_choice("rotation", recipe.rotation, ROTATIONS)
        own = {
            "n_factors": int(recipe.n_components),
            "shared_noise": recipe.kind == "PPCA",
            "rotation": recipe.rotation,
        }
        columns = tuple(range(table.n_columns))
        return (
            FactorAnalysisEmission(
                "factor_analysis", columns=columns, keys=tuple(table.keys), options=own
            ),
        )
    check_choice("covariance_type", recipe.covariance_type, COVARIANCE_TYPES)
    parts = assign(table, recipe.families, recipe.covariance_type)
    if recipe.kind != "GaussianMixture":
        return parts
    check_number("reg_covar", recipe.reg_covar, 0.0)
    return (
        replace(parts[0], title="", options={**parts[0].options, "ridge": float(recipe.reg_covar)}),
    )


def check_covariances(kind: str, d: int, k: int) -> None:
    if kind not in ("diag", "spherical") and k * d * d > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"{k:,} covariance matrices of {d:,} columns are past the limit of "
            f"{MOST_COVARIANCE_CELLS:,} cells. Use fewer columns, or a 'diag' covariance."
        )


def _classes(inputs: Inputs, recipe: Recipe) -> tuple[Level, ...]:
    if inputs.labels is None:
        return ()
    k, extras = recipe.n_components, ["zeros"] * recipe.zero_inflated + ["noise"] * recipe.noise
    seen = levels_of(without_unknown(inputs.labels), 0)
    classes = tuple(label for label in seen if label not in extras)
    if seen and not classes:
        return ("component 0",)  # so that the extra components are known by name
    if len(classes) > k:
        raise InputError(
            f"The labels have the {listing('value', list(map(repr, classes)))}, which is more "
            f"than the {k} components."
        )
    return () if all(type(label) is int and 0 <= label < k for label in classes) else classes


def examined(schema: Schema, summary: ColumnSummary) -> tuple[Schema, list[str]]:
    """Complete the parts. Also prepares the rows for sampling."""
    rows, parts, warnings = summary.rows, [], []
    rows.in_memory.standardiser = summary.standardiser()
    for part, run in zip(schema.parts, schema.runs, strict=False):
        own = summary.select(run)
        if (
            empty := np.flatnonzero(own.n_missing == rows.n_rows)
        ).size and part.family != "censored":
            raise InputError(
                f"Every value is missing{' or 0' * schema.zero_inflated} in "
                f"{own.table.name_columns(empty[:1])}. Leave it out."
            )
        part, said = part.examine(own, schema.prior is not None)
        parts.append(part)
        warnings += said
    return replace(schema, parts=tuple(parts)), warnings


def with_fixed(schema: Schema, rows: AnyRows, fixed: Mapping[str, Any] | None) -> Schema:
    if fixed is None:
        return schema
    if not isinstance(fixed, Mapping):
        raise InputTypeError(f"fixed must be a dict of values, not {fixed!r:.60}.")
    model, batch = schema.model(rows.table.n_columns), rows.in_memory.sample(200).block()
    shapes = schema.publish(model.estimate(batch, batch.weights.repeat(model.size, axis=0)))
    names = [
        name
        for name in shapes
        if not (schema.covariates and name.startswith(("weights", "share_")))
    ]
    checked: Tree = {}
    for given, values in fixed.items():
        matches = [name for name in names if name == given] or [
            name for name in names if name.endswith(f".{given}")
        ]
        if len(matches) != 1:
            raise InputError(
                f"fixed has the key {given!r}, and must name one of the "
                f"{listing('parameter', list(map(repr, names)), most=20)}."
            )
        name = matches[0]
        array = _checked(
            f"fixed[{given!r}]", values, shapes[name].shape, schema.constraints.get(name, real)
        )
        if not np.isnan(array).all():
            checked[name] = array
    return replace(schema, fixed=checked)


def _checked(label: str, values: Any, shape: tuple[int, ...], constraint: Constraint) -> Array:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must be numbers, with NaN where free: {error}") from None
    if array.ndim and array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(f"{label} must have the shape {shape}, not {array.shape}.")
    array = array.reshape(shape) if array.ndim else np.full(shape, array)
    known = array[~np.isnan(array)]
    if not np.isfinite(known).all() or (constraint is positive and (known <= 0).any()):
        raise InputError(f"{label} must be finite{' and above 0' * (constraint is positive)}.")
    if constraint in (simplex, unit_interval) and not unit_interval.holds(known):
        raise InputError(f"{label} must be between 0 and 1.")
    if constraint is simplex:
        totals, is_whole = np.nansum(array, axis=-1), ~np.isnan(array).any(axis=-1)
        if (totals > 1 + 1e-6).any() or (totals[is_whole] < 1 - 1e-6).any():
            raise InputError(f"{label} must add up to 1, or to less if some are free.")
        array = array / np.where(is_whole | (totals > 1), totals, 1)[..., None]
    return array
