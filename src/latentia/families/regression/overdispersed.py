"""Counts whose variance is mean + mean² / size. The "sizes" are (components or 1, 1)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from scipy.special import digamma

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.family import LEAST_COUNT, Evaluation
from latentia.families.base.parameterisations import JointParameterisation, limited_jump
from latentia.families.base.special import log_rising_excess
from latentia.families.regression.family import LARGEST_LOG_MEAN, CountRegression

LEAST_SIZE, LARGEST_SIZE = 1e-6, 1e8  # at the largest, the counts are Poisson
LONGEST_STEP = 1.5  # of the log of a size


@dataclass(frozen=True)
class NegativeBinomialRegression(CountRegression):
    is_tied: bool = False
    fixed: Array | None = None
    """Sizes, with NaN where free."""

    @property
    def overshoots(self) -> bool:
        return True

    @property
    def rows_needed(self) -> int:
        return super().rows_needed + 1

    @property
    def cell_cost(self) -> float:
        return super().cell_cost + 60

    def _is_free(self, n_components: int) -> Array:
        everywhere = np.ones((1 if self.is_tied else n_components, 1), bool)
        return everywhere if self.fixed is None else np.isnan(self.fixed)

    def n_parameters(self, n_components: int) -> int:
        return super().n_parameters(n_components) + int(self._is_free(n_components).sum())

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(n_components, n_columns) | {
            "sizes": self._is_free(n_components).shape
        }

    def unfixed(self) -> Self:
        return replace(super().unfixed(), fixed=None)

    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        mean = self._cumulants(predictor)[1]
        return mean, mean + mean**2 / params["sizes"]

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        (y, seen), predictor, size = batch.values, self.predictor(params, batch), params["sizes"]
        mean = self._cumulants(predictor)[1] * seen
        # Past the cap on the mean this must go on rising, or the density would have no bound.
        logs = np.log1p(mean / size) + np.maximum(predictor - LARGEST_LOG_MEAN, 0) * seen
        # The special functions are taken once for each count that occurs.
        counts, places = batch.derived(_distinct)
        densities = log_rising_excess(size, counts)[..., places] + y * predictor - (size + y) * logs

        def accumulate(r: Array) -> Tree:
            shrink = size / (size + mean)
            residuals = shrink * (y - mean)
            weights = r * shrink * mean * (size + y) / (size + mean)
            rise = (digamma(size + counts) - digamma(size))[..., places]
            scores = size * (rise - logs) - residuals
            of_size = np.stack([np.vecdot(r, scores), np.vecdot(r * scores, scores)], axis=-1)
            return {
                **self.linear.moments(batch.predictors, r * residuals, weights),
                "count": r.sum(axis=-1),
                "size_scores": of_size.sum(axis=-2, keepdims=True) if self.is_tied else of_size,
            }

        return Evaluation(densities, accumulate, batch.derived(self._base, "base"))

    def _sizes(self, logs: Array) -> Tree:
        sizes = np.exp(logs.clip(np.log(LEAST_SIZE), np.log(LARGEST_SIZE)))
        return {
            "sizes": sizes
            if self.fixed is None
            else np.where(np.isnan(self.fixed), sizes, self.fixed)
        }

    def _first_spread(self, shape: tuple[int, ...]) -> Tree:
        return self._sizes(np.ones((*shape[:-1], *self._is_free(shape[-1]).shape)))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        """The size takes a scoring step, with the scores' squares for its information."""
        gradient, information = np.split(statistics["size_scores"], 2, axis=-1)
        step = (gradient / (information + LEAST_COUNT)).clip(-LONGEST_STEP, LONGEST_STEP)
        return super().m_step(statistics, params) | self._sizes(np.log(params["sizes"]) + step)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        scores = statistics["size_scores"].copy()
        scores[:, :1] -= scores[:, 1:] * np.log(anchor["sizes"] / params["sizes"])
        return super().restate(statistics, params, anchor) | {"size_scores": scores}

    def parameterisation(self, params: Tree) -> Parameterisation:
        sizes = _LogSizes(self, params["sizes"], self._is_free(len(params["sizes"])))
        return JointParameterisation([("", super().parameterisation(params)), ("", sizes)])


def _distinct(batch: Batch) -> tuple[Array, Array]:
    return np.unique(batch.values[0], return_inverse=True)


class _LogSizes:
    def __init__(self, family: NegativeBinomialRegression, origin: Array, is_free: Array) -> None:
        self._sizes, self._origin, self._is_free = family._sizes, np.log(origin), is_free
        self.unit_free = np.ones(is_free.sum(), bool)

    def free(self, params: Tree) -> Array:
        return np.asarray(np.log(params["sizes"])[self._is_free])

    def params(self, free: Array, near: Array | None = None) -> Tree:
        logs = self._origin.copy()
        logs[self._is_free] = limited_jump(free, near)
        return self._sizes(logs)

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        gradient, information = statistics["size_scores"][self._is_free[:, 0]].T
        return gradient, information + LEAST_COUNT
