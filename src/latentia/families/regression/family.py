"""A Gaussian, Poisson or logistic response, given its predictors.

A batch's first column is the response, and its second is 1 or the number of trials, or 0 where the
response is missing. The parameters are "coefficients", and for a Gaussian
response also "covariances" and "whiteners", each (components or 1, 1).
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned
from latentia.families.base import collapse
from latentia.families.base.cells import has_huge_counts
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.base.forms import Diagonal
from latentia.families.base.linear import Linear, LinearParameterisation, safe_length
from latentia.families.base.parameterisations import JointParameterisation, moved_quadratic
from latentia.families.base.special import log_binomial, log_choose, log_factorial, log_poisson
from latentia.families.gaussian.family import GaussianFamily
from latentia.kernels.linear import gaussian_residuals

LARGEST_LOG_MEAN = 200.0


@dataclass(frozen=True)
class RegressionFamily(Family):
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

    def unfixed(self) -> Self:
        return (
            self if self.linear.bases is None else replace(self, linear=Linear(self.linear.reach))
        )

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return {"coefficients": (n_components, self.linear.size)}

    def predictor(self, params: Tree, batch: Batch) -> Array:
        predictor = self.linear.predict(params["coefficients"], batch.predictors)
        if "offset" in batch.roles:
            predictor += batch.roles["offset"][0]
        return predictor

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return moved_quadratic(statistics, anchor["coefficients"] - params["coefficients"])

    @abstractmethod
    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        """The mean and the variance of one trial."""

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """The residuals of one regression: times the predictors, alone, and beside them."""
        (y, trials), x = batch.values, batch.predictors
        pooled = self.unfixed().estimate(batch, batch.weights[:1])
        mean, variance = self.unit_moments(pooled, self.predictor(pooled, batch))
        left = standardised((y - trials * mean) / np.sqrt(trials * variance + 1e-100), batch)
        yield np.concatenate([left, left * x / np.sqrt(max(len(x), 1))])
        yield left
        yield np.concatenate([left, x / np.sqrt(max(len(x), 1))])

    def _row_variances(self, params: Tree) -> Array:
        """Of a coefficient, if it were estimated from one row."""
        return params["covariances"]

    def duplicates(self, params: Tree) -> Pairs:
        variances = self._row_variances(params)
        return collapse.duplicates(
            Diagonal(), {"means": params["coefficients"], "covariances": variances}
        )


@dataclass(frozen=True)
class GaussianRegression(RegressionFamily):
    noise: GaussianFamily
    """The residual's Gaussian, which has the variance's floor, fixed values and coordinates."""

    @property
    def rows_needed(self) -> int:
        return self.linear.size + 1

    def n_parameters(self, n_components: int) -> int:
        return (
            super().n_parameters(n_components)
            + self.noise.n_parameters(n_components)
            - n_components
        )

    def unfixed(self) -> Self:
        return (
            replace(super().unfixed(), noise=self.noise.unfixed())
            if self.noise.fixed
            else super().unfixed()
        )

    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        return predictor, params["covariances"]

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        k = 1 if self.noise.structure.tied else n_components
        of_noise = dict.fromkeys(("covariances", "whiteners"), (k, 1))
        return super().shapes(n_components, n_columns) | of_noise

    def _residuals(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """With their log-densities, if there are variances yet."""
        shape, length = params["coefficients"].shape[:-1], batch.values.shape[1]
        lines = np.array(params["coefficients"], order="C").reshape(-1, self.linear.size)
        y = (
            batch.values[:1] - batch.roles["offset"]
            if "offset" in batch.roles
            else batch.values[:1]
        )
        halves, peaks = of_noise = np.zeros((2, len(lines)))
        if has_noise := "covariances" in params:
            by_component = of_noise.reshape(2, *shape)
            by_component[:] = 0.5 / params["covariances"][..., 0]
            by_component[1] = self.noise.log_peak(params)
        residuals, logs = aligned(len(lines), length), aligned(len(lines) * has_noise, length)
        gaussian_residuals(lines, batch.predictors, y, halves, peaks, residuals, logs)
        return residuals.reshape(*shape, length), logs

    def _accumulate(self, batch: Batch, residuals: Array, r: Array) -> Tree:
        seen = r if batch.derived(_is_all_seen) else r * batch.values[1]
        moments = self.linear.moments(batch.predictors, residuals, seen, weighs=True)
        rows = moments["information"][..., 0, 0]
        return {
            **moments,
            "count": rows if seen is r else r.sum(axis=-1),
            "rows": rows,
            "scatter": self.noise.structure.pool(moments["scatter"]),
        }

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        residuals, densities = self._residuals(params, batch)
        if not batch.derived(_is_all_seen):
            densities *= batch.values[1]
        accumulate = partial(self._accumulate, batch, residuals)
        return Evaluation(densities.reshape(residuals.shape), accumulate)

    def step(self, statistics: Tree, params: Tree) -> Array:
        """Of the coefficients. In those that are common, a precise component has more say."""
        return self.linear.step(statistics, 1 / params.get("covariances", np.ones(1)))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.step(statistics, params)
        rows = self.noise.structure.pool(statistics["rows"][..., None]) + LEAST_COUNT
        back = (statistics["information"] @ step[..., None])[..., 0]
        explained = self.noise.structure.pool(
            np.vecdot(step, 2 * statistics["gradient"] - back)[..., None]
        )
        before = statistics["scatter"] / rows
        variances = np.maximum(before - explained / rows, 0)
        return {"coefficients": params["coefficients"] + step, **self.noise.clip(variances, before)}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        (y, seen), shape = batch.values, (*responsibilities.shape[:-1], self.linear.size)
        params = {"coefficients": np.zeros(shape)}
        params["coefficients"][..., 0] = (responsibilities @ y) / (
            responsibilities @ seen + LEAST_COUNT
        )
        params["coefficients"] = self.linear.settled(params["coefficients"])
        return self.m_step(
            self._accumulate(batch, self._residuals(params, batch)[0], responsibilities), params
        )

    def parameterisation(self, params: Tree) -> Parameterisation:
        lines = LinearParameterisation(
            self.linear, params["coefficients"], "coefficients", 1 / params["whiteners"]
        )
        return JointParameterisation(
            [("", lines), ("", self.noise.covariance_parameterisation(params))]
        )

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.noise.degeneracy(params, shares, n_rows, self.rows_needed).spurious_gain


def _is_all_seen(batch: Batch) -> bool:
    return bool(batch.values[1].all())


@dataclass(frozen=True)
class CountRegression(RegressionFamily):
    logistic: bool
    n_trials: float = 1.0
    """Of an average row."""

    @property
    def cell_cost(self) -> float:
        return super().cell_cost + 4

    def unit_moments(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        return self._cumulants(predictor)[1:]

    def _row_variances(self, params: Tree) -> Array:
        information = self.n_trials * self._cumulants(params["coefficients"][:, :1])[2]
        return np.asarray(1 / np.maximum(information, 1))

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

    def _base(self, batch: Batch) -> Array:
        y, trials = batch.values
        return log_choose(trials - y, y) if self.logistic else -log_factorial(y)

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        (y, trials), predictor = batch.values, self.predictor(params, batch)
        normaliser, mean, variance = self._cumulants(predictor)

        def accumulate(r: Array) -> Tree:
            moments = self.linear.moments(
                batch.predictors, r * (y - trials * mean), r * trials * variance
            )
            return {**moments, "count": r.sum(axis=-1)}

        if not batch.derived(has_huge_counts):
            densities = y * predictor - trials * normaliser
            return Evaluation(densities, accumulate, batch.derived(self._base, "base"))
        if self.logistic:
            densities = log_binomial(trials - y, y, self._cumulants(-predictor)[1], mean)
        else:
            densities = log_poisson(y, trials * mean)
        # Where a mean has underflowed, the plain formula has nothing to cancel.
        plain = y * predictor - trials * normaliser + self._base(batch)
        return Evaluation(
            np.where(np.abs(predictor) < LARGEST_LOG_MEAN, densities, plain), accumulate
        )

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.linear.step(statistics)
        length = safe_length(self.linear.largest_change(step))
        if self.linear.common is not None:
            length = length.min(axis=-1, keepdims=True)
        return {"coefficients": params["coefficients"] + length[..., None] * step}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Weighted least squares on the link of the response, then a step of EM."""
        y, trials = batch.values
        r = responsibilities + 0.1 * batch.weights.mean(axis=0) / batch.n_rows
        link = np.log((y + 0.5) / (trials - y + 0.5 if self.logistic else 1))
        start = self.linear.settled(np.zeros((*r.shape[:-1], self.linear.size)))
        weights = r * trials * self._cumulants(link)[2]
        residuals = weights * (link - self.predictor({"coefficients": start}, batch))
        params = {
            "coefficients": start
            + self.linear.step(self.linear.moments(batch.predictors, residuals, weights))
        }
        params |= self._first_spread(r.shape[:-1])
        return self.m_step(self.evaluate(params, batch).accumulate(r), params)

    def _first_spread(self, shape: tuple[int, ...]) -> Tree:
        return {}

    def parameterisation(self, params: Tree) -> Parameterisation:
        return LinearParameterisation(self.linear, params["coefficients"], "coefficients")
