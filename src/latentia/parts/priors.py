"""Conjugate priors, as imaginary rows whose statistics join those of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from latentia.data.tiles import Tile
from latentia.engine.settings import check_choice, check_number
from latentia.errors import InputError, InputTypeError
from latentia.families.family import Family
from latentia.families.gaussian import Gaussian
from latentia.families.simplexes import Simplexes
from latentia.kernels.gaussian import HALF_LOG_TWO_PI
from latentia.protocols import Prior
from latentia.tree import Array, Tree

TAIL, MOST_TAILED = 0.0501, 32  # a share of the rows that no count of them meets exactly; columns


@dataclass(frozen=True)
class PriorOptions:
    """None is a default that comes from the data."""

    weight_concentration: float = 1.0
    rows: float = 1.0
    mean: Any = None
    mean_precision: float = 0.01
    degrees_of_freedom: float | None = None
    covariance: Any = None

    @classmethod
    def of(cls, given: Any) -> PriorOptions | None:
        if given is None or given is False:
            return None
        if given is True or (isinstance(given, str) and given == "default"):
            return cls()
        if not isinstance(given, Mapping):
            raise InputTypeError(f"prior must be None, 'default' or a dict, not {given!r:.60}.")
        for name in given:
            check_choice("Each key of prior", name, [field.name for field in fields(cls)])
        options = cls(**given)
        check_number("weight_concentration", options.weight_concentration, 1.0)
        for name in ("rows", "mean_precision", "degrees_of_freedom"):
            check_number(name, given.get(name) or 0.0, 0.0)
        return options


def dirichlet(simplexes: Simplexes, each: Array, name: str, counted: str) -> Prior:
    """`each` imaginary count of each outcome."""
    counts = each if simplexes.held is None else each * np.isnan(simplexes.held)
    at_mode = np.log(np.maximum(simplexes.from_counts(counts), 1e-300))

    def prior(params: Tree) -> tuple[Tree, Array]:
        logs = (np.log(np.maximum(params[name], 1e-300)) - at_mode) * counts
        return {counted: counts}, logs.sum(axis=tuple(range(-counts.ndim, 0)))

    return prior


def pseudo_rows(family: Family, sample: Tile, n_rows: float) -> Prior:
    """For each component, `n_rows` that are spread like those of `sample`."""
    weights = sample.weights[0] * (n_rows / sample.weights.sum())
    plain = family.plain()
    pooled = plain.estimate(sample, sample.weights)
    near_mode = plain.evaluate(pooled, sample).log_densities[0]

    def prior(params: Tree) -> tuple[Tree, Array]:
        densities, accumulate, _ = family.evaluate(params, sample)
        value = ((densities - near_mode) @ weights).sum(axis=-1)
        statistics = accumulate(np.zeros(densities.shape) + weights)
        del statistics["count"]
        return statistics, value

    return prior


def worst_misfit(family: Family, sample: Tile) -> float:
    """The most that a row of `sample` loses, on average, under a fit to one tail of a column.

    Rows like all the data would otherwise drag a group that is small beside the rest.
    """
    plain, weights, x = family.plain(), sample.weights[0], sample.filled()
    x = x[np.argsort(-np.ptp(x, axis=1), kind="stable")[:MOST_TAILED]]
    x = np.concatenate([x, -x])
    ends = np.quantile(x, TAIL, axis=1, weights=weights, method="inverted_cdf", keepdims=True)
    fits = plain.estimate(sample, np.vstack([weights, (x <= ends) * weights]))
    scores = plain.evaluate(fits, sample).log_densities @ weights / weights.sum()
    return max(float(scores[0] - scores.min()), 1.0)


def normal_inverse_wishart(
    family: Gaussian, k: int, options: PriorOptions, mean: Array, scale: Array
) -> Prior:
    """Fraley and Raftery's (2007), restricted to the structure. `scale` is in the family's form."""
    form, d, shrinkage = family.form, family.n_columns, options.mean_precision
    freedom = d + 2 if options.degrees_of_freedom is None else options.degrees_of_freedom
    sharing = k if family.structure.tied else 1
    rows = np.full(k, (shrinkage > 0) + (freedom + d + 1) / sharing)
    mode = scale / (rows[0] * sharing)
    try:
        roots = np.linalg.cholesky(mode).diagonal() if form.rank == 2 else np.sqrt(mode)
    except np.linalg.LinAlgError:
        raise InputError("The prior's covariance must be positive definite.") from None
    at_mode = rows.sum() * (-np.log(roots).sum() - d * HALF_LOG_TWO_PI - d / 2)

    def prior(params: Tree) -> tuple[Tree, Array]:
        offset = mean - params["means"]
        scatter = scale + family.pool(shrinkage * form.outer(offset, offset))
        misfit = form.diagonal(form.sandwich(params["whiteners"], scatter)).sum(axis=(-2, -1))
        value = (family.log_peak(params) * rows).sum(axis=-1) - misfit / 2 - at_mode
        statistics = {"rows": rows, "mass": np.full(k, shrinkage), "sum": shrinkage * offset}
        return {**statistics, "scatter": scatter}, value

    return prior
