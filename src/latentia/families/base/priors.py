"""Conjugate priors, as imaginary rows whose statistics join those of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from latentia.core.protocols import Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.engine.settings import check_choice, check_number
from latentia.errors import InputTypeError
from latentia.families.base.family import Family
from latentia.families.base.simplexes import Simplexes

TAIL, MOST_TAILED = 0.0501, 32  # a share of the rows that no count of them meets exactly; columns


@dataclass(frozen=True)
class PriorOptions:
    """The keys of the user's `prior`. Where a default is None, it comes from the data."""

    weight_concentration: float = 1.0
    rows: float = 1.0
    mean: Any = None
    mean_precision: float = 0.01
    degrees_of_freedom: float | None = None
    covariance: Any = None

    @classmethod
    def of(cls, given: Any) -> PriorOptions | None:
        if given is None or given is False or insists_on_likelihood(given):
            return None
        if given is True or (isinstance(given, str) and given == "default"):
            return cls()
        if not isinstance(given, Mapping):
            raise InputTypeError(
                f"prior must be None, 'none', 'default' or a dict, not {given!r:.60}."
            )
        for name in given:
            check_choice("Each key of prior", name, [field.name for field in fields(cls)])
        options = cls(**given)
        check_number("weight_concentration", options.weight_concentration, 1.0)
        check_number("rows", options.rows, 0.0)
        check_number("mean_precision", options.mean_precision, 0.0)
        check_number("degrees_of_freedom", options.degrees_of_freedom or 0.0, 0.0)
        return options


def insists_on_likelihood(given: Any) -> bool:
    return isinstance(given, str) and given == "none"


def dirichlet(simplexes: Simplexes, each: Array, name: str, counted: str) -> Prior:
    """A Dirichlet prior on the parameter `name`, which adds `each` to the statistic `counted`."""
    counts = each if simplexes.fixed is None else each * np.isnan(simplexes.fixed)
    at_mode = np.log(np.maximum(simplexes.from_counts(counts), 1e-300))

    def prior(params: Tree) -> tuple[Tree, Array]:
        logs = (np.log(np.maximum(params[name], 1e-300)) - at_mode) * counts
        return {counted: counts}, logs.sum(axis=tuple(range(-counts.ndim, 0)))

    return prior


def pseudo_rows(family: Family, sample: Batch, n_rows: float) -> Prior:
    """For each component, `n_rows` that are spread like those of `sample`."""
    weights = sample.weights[0] * (n_rows / sample.weights.sum())
    plain = family.unfixed()
    pooled = plain.estimate(sample, sample.weights)
    near_mode = plain.evaluate(pooled, sample).log_densities[0]

    def prior(params: Tree) -> tuple[Tree, Array]:
        densities, accumulate, _ = family.evaluate(params, sample)
        value = ((densities - near_mode) @ weights).sum(axis=-1)
        statistics = accumulate(np.zeros(densities.shape) + weights)
        del statistics["count"]
        return statistics, value

    return prior


def worst_misfit(family: Family, sample: Batch) -> float:
    """The most that a row of `sample` loses, on average, under a fit to one tail of a column.

    Rows like all the data would otherwise drag a group that is small beside the rest.
    """
    plain, weights, x = family.unfixed(), sample.weights[0], sample.filled()
    x = x[np.argsort(-np.ptp(x, axis=1), kind="stable")[:MOST_TAILED]]
    x = np.concatenate([x, -x])
    ends = np.quantile(x, TAIL, axis=1, weights=weights, method="inverted_cdf", keepdims=True)
    fits = plain.estimate(sample, np.vstack([weights, (x <= ends) * weights]))
    scores = plain.evaluate(fits, sample).log_densities @ weights / weights.sum()
    return max(float(scores[0] - scores.min()), 1.0)
