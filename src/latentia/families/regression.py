"""A response whose mean follows predictors: Gaussian, Poisson with a log link, or logistic.

A tile's first column is the response, and its second is 1 or the number of trials, or 0 where the
response is missing. The predictors follow. The parameters are "coefficients", and for a Gaussian
response also "covariances" and "whiteners", each (components, 1).
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.data.tiles import Tile
from latentia.families import collapse
from latentia.families.charts import Charts, moved_quadratic
from latentia.families.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.forms import Diagonal
from latentia.families.gaussian import Gaussian
from latentia.families.gaussian_charts import TriangularChart
from latentia.families.linear import Linear, LinearChart, safe_length
from latentia.families.special import log_factorial
from latentia.families.tallies import log_choose
from latentia.protocols import Chart
from latentia.tree import Array, Tree

LARGEST_LOG_MEAN = 200.0


@dataclass(frozen=True)
class Regression(Family):
    linear: Linear

    @property
    def rows_needed(self) -> int:
        return self.linear.size

    @property
    def cell_cost(self) -> float:
        return 3 + 0.3 * self.linear.size + 0.02 * self.linear.size**2

    @property
    def step_cost(self) -> float:
        return 600 + 20.0 * self.linear.size**2

    @property
    def start_kinds(self) -> tuple[str, ...]:
        return "few_rows", "random", "few_rows"

    def n_parameters(self, n_components: int) -> int:
        return self.linear.n_parameters(n_components)

    def plain(self) -> Self:
        return (
            self if self.linear.bases is None else replace(self, linear=Linear(self.linear.reach))
        )

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return {"coefficients": (n_components, n_columns - 1)}

    def predictor(self, params: Tree, tile: Tile) -> Array:
        return self.linear.predict(params["coefficients"], tile.values[2:])

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return moved_quadratic(statistics, anchor["coefficients"] - params["coefficients"])

    @abstractmethod
    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        """The mean and the variance of one trial."""

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        """What one regression leaves: alone, with the predictors, and times the predictors."""
        (y, trials), x = tile.values[:2], tile.values[2:]
        pooled = self.plain().estimate(tile, tile.weights[:1])
        mean, variance = self.unit_moments(pooled, self.predictor(pooled, tile))
        left = standardised((y - trials * mean) / np.sqrt(trials * variance + 1e-100), tile)
        yield np.concatenate([left, left * x / np.sqrt(max(len(x), 1))])
        yield left
        yield np.concatenate([left, x / np.sqrt(max(len(x), 1))])

    def twins(self, params: Tree) -> Pairs:
        variances = params.get("covariances", np.ones(1))
        return collapse.twins(
            Diagonal(), {"means": params["coefficients"], "covariances": variances}
        )


@dataclass(frozen=True)
class GaussianRegression(Regression):
    noise: Gaussian
    """Of one column, for the variance's floor, fixed values and chart."""

    @property
    def rows_needed(self) -> int:
        return self.linear.size + 1

    def n_parameters(self, n_components: int) -> int:
        return (
            super().n_parameters(n_components)
            + self.noise.n_parameters(n_components)
            - n_components
        )

    def plain(self) -> Self:
        return (
            replace(super().plain(), noise=self.noise.plain())
            if self.noise.held
            else super().plain()
        )

    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        return predictor, params["covariances"]

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        of_noise = dict.fromkeys(("covariances", "whiteners"), (n_components, 1))
        return super().shapes(n_components, n_columns) | of_noise

    def _residuals(self, params: Tree, tile: Tile) -> Array:
        residuals = self.predictor(params, tile)
        return np.asarray(np.subtract(tile.values[0], residuals, out=residuals))

    def _accumulate(self, tile: Tile, residuals: Array, r: Array) -> Tree:
        seen = r if tile.derived(_is_all_seen) else r * tile.values[1]
        weighted = seen * residuals
        moments = self.linear.moments(tile.values[2:], weighted, seen)
        scatter, rows = np.vecdot(weighted, residuals)[..., None], moments["information"][..., 0, 0]
        return {
            **moments,
            "count": rows if seen is r else r.sum(axis=-1),
            "rows": rows,
            "scatter": self.noise.pool(scatter),
        }

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        residuals = self._residuals(params, tile)
        densities = np.square(residuals)
        densities *= -0.5 / params["covariances"]
        densities += self.noise.log_peak(params)[..., None]
        if not tile.derived(_is_all_seen):
            densities *= tile.values[1]
        return Evaluation(densities, lambda r: self._accumulate(tile, residuals, r))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step, rows = (
            self.linear.step(statistics),
            self.noise.pool(statistics["rows"][..., None]) + LEAST_COUNT,
        )
        back = (statistics["information"] @ step[..., None])[..., 0]
        explained = self.noise.pool(np.vecdot(step, 2 * statistics["gradient"] - back)[..., None])
        before = statistics["scatter"] / rows
        variances = np.maximum(before - explained / rows, 0)
        return {"coefficients": params["coefficients"] + step, **self.noise.clip(variances, before)}

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        (y, seen), shape = tile.values[:2], (*responsibilities.shape[:-1], self.linear.size)
        params = {"coefficients": np.zeros(shape)}
        params["coefficients"][..., 0] = (responsibilities @ y) / (
            responsibilities @ seen + LEAST_COUNT
        )
        params["coefficients"] = self.linear.settled(params["coefficients"])
        return self.m_step(
            self._accumulate(tile, self._residuals(params, tile), responsibilities), params
        )

    def chart(self, params: Tree) -> Chart:
        lines = LinearChart(
            self.linear, params["coefficients"], "coefficients", 1 / params["whiteners"]
        )
        return Charts([("", lines), ("", TriangularChart(self.noise, params))])

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.noise.flaws(params, shares, n_rows, self.rows_needed).spurious_gain


def _is_all_seen(tile: Tile) -> bool:
    return bool(tile.values[1].all())


@dataclass(frozen=True)
class CountRegression(Regression):
    logistic: bool

    @property
    def cell_cost(self) -> float:
        return super().cell_cost + 4

    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        return self._cumulants(predictor)[1:]

    def _cumulants(self, predictor: Array) -> tuple[Array, Array, Array]:
        """The log of the normaliser, the mean and the variance."""
        if not self.logistic:
            mean = np.exp(np.minimum(predictor, LARGEST_LOG_MEAN))
            return mean, mean, mean
        odds = np.exp(-np.minimum(np.abs(predictor), 600))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        mean = np.where(predictor > 0, larger, smaller)
        return np.maximum(predictor, 0) + np.log1p(odds), mean, larger * smaller

    def _base(self, tile: Tile) -> Array:
        y, trials = tile.values[:2]
        return log_choose(trials - y, y) if self.logistic else -log_factorial(y)

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        (y, trials), predictor = tile.values[:2], self.predictor(params, tile)
        normaliser, mean, variance = self._cumulants(predictor)

        def accumulate(r: Array) -> Tree:
            moments = self.linear.moments(
                tile.values[2:], r * (y - trials * mean), r * trials * variance
            )
            return {**moments, "count": r.sum(axis=-1)}

        return Evaluation(
            y * predictor - trials * normaliser, accumulate, tile.derived(self._base, "base")
        )

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.linear.step(statistics)
        length = safe_length(self.linear.largest_change(step))
        return {"coefficients": params["coefficients"] + length[..., None] * step}

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """Weighted least squares on the link of the response, then a step of EM."""
        y, trials = tile.values[:2]
        r = responsibilities + 0.1 * tile.weights.mean(axis=0) / tile.n_rows
        link = np.log((y + 0.5) / (trials - y + 0.5 if self.logistic else 1))
        start = self.linear.settled(np.zeros((*r.shape[:-1], self.linear.size)))
        weights = r * trials * self._cumulants(link)[2]
        residuals = weights * (link - self.linear.predict(start, tile.values[2:]))
        params = {
            "coefficients": start
            + self.linear.step(self.linear.moments(tile.values[2:], residuals, weights))
        }
        return self.m_step(self.evaluate(params, tile).accumulate(r), params)

    def chart(self, params: Tree) -> Chart:
        return LinearChart(self.linear, params["coefficients"], "coefficients")
