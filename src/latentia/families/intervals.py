"""A one-column Gaussian whose values are known only to lie between two ends.

A tile's columns are the lower end, the upper end, and a point that stands for them in starts. An
open end is NaN, and equal ends are an exact value.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from latentia.data.tiles import Tile
from latentia.families.family import Evaluation
from latentia.families.gaussian import Gaussian, statistics_of
from latentia.kernels.gaussian import HALF_LOG_TWO_PI
from latentia.tree import Array, Tree

POINT = range(2, 3)
NARROW, REMOTE = 1e-5, 1e7  # standard deviations


@dataclass(frozen=True)
class Intervals(Gaussian):
    @property
    def cell_cost(self) -> float:
        return 40.0

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(n_components, 1)

    def truncated(self, params: Tree, tile: Tile) -> tuple[Array, Array, Array]:
        """Each row's log-likelihood, and the two first moments of its standardised value."""
        means, whiteners, lower = params["means"], params["whiteners"], tile.values[0]
        first = (lower - means) * whiteners
        logs, second = np.log(whiteners) - HALF_LOG_TWO_PI - first**2 / 2, first**2
        ends, rows, which = tile.derived(_distinct_intervals)
        if rows.size:
            low, high = (np.clip((end - means) * whiteners, -REMOTE, REMOTE) for end in ends)
            parts = _between(low, high, np.log(ends[1] - ends[0]) + np.log(whiteners))
            for whole, part in zip((logs, first, second), parts, strict=True):
                whole[..., rows] = part[..., which]
        return logs, first, second

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        logs, first, second = self.truncated(params, tile)

        def accumulate(r: Array) -> Tree:
            sums = np.vecdot(r, first)[..., None] / params["whiteners"]
            scatter = np.vecdot(r, second)[..., None] * params["covariances"]
            return statistics_of(r.sum(axis=-1), sums, self.pool(scatter))

        return Evaluation(logs, accumulate)

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """A component among equal censored values needs some spread to get away from them."""
        smoothed = responsibilities + tile.weights.mean(axis=0) / tile.n_rows
        return super().estimate(tile.columns(POINT), smoothed)

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        return super().coordinates(tile.columns(POINT))


def _distinct_intervals(tile: Tile) -> tuple[Array, Array, Array]:
    """Their ends, the rows that are not exact, and which interval each of those is."""
    lower, upper, _ = tile.values
    rows = np.flatnonzero(lower != upper)
    pairs = np.empty(len(rows), complex)  # which sort as pairs
    pairs.real, pairs.imag = np.fmax(lower[rows], -np.inf), np.fmin(upper[rows], np.inf)
    distinct, which = np.unique(pairs, return_inverse=True)
    return np.stack([distinct.real, distinct.imag]), rows, which


def _between(low: Array, high: Array, log_width: Array) -> tuple[Array, Array, Array]:
    """A standard normal's log-probability between two ends, and its moments there."""
    sign = np.where(low + high > 0, -1.0, 1.0)  # the lower tail keeps its precision
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    middle, is_narrow = (low + high) / 2, high - low < NARROW
    low = np.where(is_narrow, high - 1, low)
    below = log_ndtr(high)
    logs = below + np.log(-np.expm1(log_ndtr(low) - below))
    at_low, at_high = (np.exp(-(end**2) / 2 - HALF_LOG_TWO_PI - logs) for end in (low, high))
    return (
        np.where(is_narrow, np.minimum(log_width, 0) - HALF_LOG_TWO_PI - middle**2 / 2, logs),
        sign * np.where(is_narrow, middle, at_low - at_high),
        np.where(is_narrow, middle**2, 1 + low * at_low - high * at_high),
    )
