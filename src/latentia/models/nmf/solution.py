"""A factorisation's loss and likelihood, and the factors of new rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import gammaln

from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.cells import Cells, DenseBlock
from latentia.engine.problem import Problem
from latentia.models.nmf.divergences import inner
from latentia.models.nmf.model import Factorisation
from latentia.models.nmf.options import NMFOptions
from latentia.models.nmf.search import begin, final_factors

TRANSFORM_TOL = 1e-7


@dataclass(frozen=True)
class Solution:
    """What a fit has found, apart from the rows' factors, which are data."""

    options: NMFOptions
    parts: Array
    """H, (components, columns)."""
    loss: float
    """Without the penalties."""
    shares: Array
    """Of the fitted total, for each part."""
    means: Array
    """Of each column's seen cells."""
    misfit: float
    """The loss, as a share of that of the rows' totals times the columns' means."""


def loss_of(cells: Cells, model: Factorisation, params: Tree) -> float:
    total = 0.0
    for block, constant in zip(cells.blocks, model.constants, strict=True):
        factors = params["rows"][:, block.span], params["parts"]
        if model.divergence.beta == 2 and isinstance(block, DenseBlock):  # which keeps more digits
            errors = (
                block.fitted(*factors) * (1 if block.seen is None else block.seen) - block.values
            )
            total += inner(errors, errors) / 2
        else:
            total += constant + model.divergence.statistics(block, *factors, True, True)[1]
    return max(float(total), 0.0)


def log_likelihood_of(cells: Cells, beta: float, loss: float) -> float:
    """With Gaussian, Poisson or exponential cells."""
    if beta == 2:
        rounding = (np.finfo(float).eps * cells.mean) ** 2  # what is left of an exact fit
        variance = max(2 * loss / cells.n_seen, rounding, 1e-300)
        return -cells.n_seen / 2 * (math.log(2 * math.pi * variance) + 1)
    if beta not in (0, 1):
        return math.nan
    return sum(_saturated(block.values[block.values > 0], beta) for block in cells.blocks) - loss


def _saturated(x: Array, beta: float) -> float:
    """The log-likelihood of positive cells that are fitted exactly."""
    times: Array = np.ones(len(x))
    if x.max(initial=0) < len(x) and ((whole := x.astype(np.intp)) == x).all():
        times = np.bincount(whole)[1:]
        x = np.arange(1.0, len(times) + 1)
    return float(times @ (x * np.log(x) - x - gammaln(x + 1) if beta else -np.log(x) - 1))


def transform(cells: Cells, parts: Array, options: NMFOptions, workers: Workers) -> Array:
    """The best factors of the rows, as (components, rows)."""
    typical = (cells.mean or 1.0) * cells.n_columns / (parts.sum() or 1.0)
    model = replace(options.model(cells, False), holds_parts=True, typical=typical)
    start = {
        "rows": np.full((len(parts), cells.n_rows), typical * (options.beta != 2)),
        "parts": parts,
    }
    climb = begin(Problem(model, cells, workers), start)
    climb.run(TRANSFORM_TOL, 10_000)
    return final_factors(climb, model)["rows"]
