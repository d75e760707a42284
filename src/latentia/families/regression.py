"""Regression as a family: a Gaussian, Poisson or logistic response, given its predictors.

A batch's first column is the response, and its second is 1 or the number of trials, or 0 where the
response is missing. The parameters are "coefficients", and for a Gaussian
response also "covariances" and "whiteners", each (components, 1).
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, positive
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.protocols import Parameterisation, Prior
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.levels import codes_of, levels_of
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base import collapse
from latentia.families.base.cells import COUNTS, finite, has_huge_counts, is_count, require
from latentia.families.base.collapse import rounding_variance
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.base.forms import Diagonal
from latentia.families.base.linear import Linear, LinearParameterisation, safe_length
from latentia.families.base.parameterisations import JointParameterisation, moved_quadratic
from latentia.families.base.priors import PriorOptions, pseudo_rows
from latentia.families.base.product import BoundFamily
from latentia.families.base.special import log_binomial, log_choose, log_factorial, log_poisson
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import GaussianFamily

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
        return self.linear.predict(params["coefficients"], batch.predictors)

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
        of_noise = dict.fromkeys(("covariances", "whiteners"), (n_components, 1))
        return super().shapes(n_components, n_columns) | of_noise

    def _residuals(self, params: Tree, batch: Batch) -> Array:
        residuals = self.predictor(params, batch)
        return np.asarray(np.subtract(batch.values[0], residuals, out=residuals))

    def _accumulate(self, batch: Batch, residuals: Array, r: Array) -> Tree:
        seen = r if batch.derived(_is_all_seen) else r * batch.values[1]
        weighted = seen * residuals
        moments = self.linear.moments(batch.predictors, weighted, seen)
        scatter, rows = np.vecdot(weighted, residuals)[..., None], moments["information"][..., 0, 0]
        return {
            **moments,
            "count": rows if seen is r else r.sum(axis=-1),
            "rows": rows,
            "scatter": self.noise.structure.pool(scatter),
        }

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        residuals = self._residuals(params, batch)
        densities = np.square(residuals)
        densities *= -0.5 / params["covariances"]
        densities += self.noise.log_peak(params)[..., None]
        if not batch.derived(_is_all_seen):
            densities *= batch.values[1]
        return Evaluation(densities, lambda r: self._accumulate(batch, residuals, r))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.linear.step(statistics)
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
            self._accumulate(batch, self._residuals(params, batch), responsibilities), params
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
        return {"coefficients": params["coefficients"] + length[..., None] * step}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Weighted least squares on the link of the response, then a step of EM."""
        y, trials = batch.values
        r = responsibilities + 0.1 * batch.weights.mean(axis=0) / batch.n_rows
        link = np.log((y + 0.5) / (trials - y + 0.5 if self.logistic else 1))
        start = self.linear.settled(np.zeros((*r.shape[:-1], self.linear.size)))
        weights = r * trials * self._cumulants(link)[2]
        residuals = weights * (link - self.linear.predict(start, batch.predictors))
        params = {
            "coefficients": start
            + self.linear.step(self.linear.moments(batch.predictors, residuals, weights))
        }
        return self.m_step(self.evaluate(params, batch).accumulate(r), params)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return LinearParameterisation(self.linear, params["coefficients"], "coefficients")


@dataclass(frozen=True)
class RegressionEmission(Emission):
    """Its options are the "response" family and the "predictors". `levels` are the response's, then
    the predictors'. A binomial response may be two columns: successes and failures.
    """

    @property
    def response(self) -> str:
        return str(self.options["response"])

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.response != "gaussian"

    @property
    def zeros(self) -> str:  # type: ignore[override]
        return "count" if self.is_discrete else ""

    @cached_property
    def design(self) -> Design:
        return Design("predictor", tuple(self.options["predictors"]), self.levels[1:], self.facts)

    @property
    def width(self) -> int:
        return 2

    def learn(self, inputs: Inputs) -> Self:
        table, is_binomial = inputs.table, self.response == "binomial"
        if table.n_columns > 1 + is_binomial:
            raise InputError(
                f"y must be one column{', or two of successes and failures' * is_binomial}, not "
                f"{table.n_columns}."
            )
        outcomes = (
            levels_of(table, 0) if is_binomial and table.n_columns == 1 and table.levels else ()
        )
        if outcomes and len(outcomes) != 2:
            raise InputError(
                "A binomial response has two outcomes, and y has the "
                f"{listing('value', [repr(o) for o in outcomes])}."
            )
        design = Design.of("predictor", inputs.features, table.weights)
        learnt = replace(self, levels=(outcomes, *design.levels), facts=design.facts)
        return learnt.with_options(predictors=list(design.keys))

    def values(self, inputs: Inputs) -> Table:
        table = inputs.table.select([0])
        if table.levels and self.levels[0]:
            return table.holding(codes_of(table, 0, self.levels[0])[None])
        return table.numbers()

    def _trials(self, y: Array, inputs: Inputs) -> Array:
        if inputs.table.n_columns == 1:
            return np.ones(y.shape)
        failures = inputs.table.select([1]).numbers()
        cells = finite(failures)
        require(failures, cells, is_count(cells), self.response, COUNTS)
        failures.refuse(
            np.isnan(cells) & ~np.isnan(y), "is missing, although its successes are not."
        )
        return np.asarray(y + cells)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        y = finite(values)
        trials = self._trials(y, inputs)
        if self.response == "poisson" or inputs.table.n_columns == 2:
            require(values, y, is_count(y), self.response, COUNTS)
        elif self.response == "binomial":
            require(
                values,
                y,
                (y == 0) | (y == 1),
                self.response,
                "0 and 1, or two columns of successes and failures",
            )
        lines = np.nan_to_num(np.vstack([y, trials * ~np.isnan(y)]))
        return values.holding(lines, [self.keys[0]] * 2)

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        y, trials = summary.table.select([0, 1]).read()
        if not trials.any() or np.ptp(y[trials > 0] / trials[trials > 0]) == 0:
            raise InputError(
                "The response is the same in every row that has one, so there is nothing to fit."
            )
        floor = rounding_variance(summary.profile.step[:1])
        return self.with_facts(floor=floor, trials=summary.mean[1]), []

    def build(self, fixed: Tree, has_prior: bool = False) -> RegressionFamily:
        linear = self.design.linear(fixed.get("intercept"), fixed.get("coef"))
        if self.is_discrete:
            trials = float(self.facts.get("trials", 1))
            return CountRegression(linear, self.response == "binomial", trials)
        fixed_values = {"covariances": fixed["scale"][:, None] ** 2} if "scale" in fixed else {}
        floor = self.facts.get("floor", np.zeros(1))
        return GaussianRegression(
            linear,
            GaussianFamily(
                CovarianceStructure.of("V", 1),
                floor,
                np.ones(1),
                has_prior=has_prior,
                fixed=fixed_values,
            ),
        )

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(self.build(fixed, has_prior), columns)

    def prior(self, options: PriorOptions, family: Family, sample: Batch, k: int) -> Prior:
        """For counts, rows whose response is the average whatever their predictors."""
        if not self.is_discrete:
            return pseudo_rows(family, sample, options.rows / 100)
        values = sample.values.copy()
        mean = np.divide(*(values @ sample.weights[0]))
        values[0], values[1] = mean, 1.0
        even = replace(sample, values=values, memo={"base": None})
        return pseudo_rows(family, even, options.rows / max(mean, 1))

    def publish(self, params: Tree) -> Tree:
        published = dict(
            zip(("intercept", "coef"), self.design.publish(params["coefficients"]), strict=True)
        )
        return (
            published
            if self.is_discrete
            else published | {"scale": np.sqrt(params["covariances"][:, 0])}
        )

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        slopes = known.get("coef", (k, len(self.design.terms)))
        params = {"coefficients": self.design.unpublish(known.get("intercept", (k,)), slopes)}
        if not self.is_discrete:
            scale = known.get("scale", (k,), positive)[:, None]
            params |= {"covariances": scale**2, "whiteners": 1 / scale}
        return replace(self, facts={"floor": np.array([1e-280])} | self.facts), params

    def constraints(self) -> dict[str, Constraint]:
        return {"scale": positive}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        yield from self.design.parameter_rows("coefficient", cells["intercept"], cells["coef"])
        if "scale" in cells:
            yield ParameterRow(self.headings[0], "residual sd", cells["scale"])

    def sort_keys(self, params: Tree) -> Array:
        """The first is the fitted value at the mean of the predictors."""
        return params["coefficients"]

    def variances(self, params: Tree) -> Array | None:
        return params.get("covariances")

    def fit_warnings(self, params: Tree, statistics: Tree) -> Iterator[str]:
        linear = self.design.linear()
        if self.is_discrete and (components := linear.unbounded(statistics["information"])):
            yield (
                f"In {listing('component', components)}, the predictors separate the outcomes, so "
                "the coefficients have no finite best value. Use prior='default', or fewer "
                "components or predictors."
            )

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        if self.response != "binomial":
            return super().log_uniform(values, inputs)
        y = values.read()
        return np.asarray(-np.nansum(np.log1p(self._trials(y, inputs)) + 0 * y, axis=0))

    def uniform_ends(self, batch: Batch) -> tuple[Array, Array]:
        is_binomial = self.response == "binomial"
        return (
            (np.zeros((1, 1)), np.maximum(batch.values[1:2], 1))
            if is_binomial
            else super().uniform_ends(batch)
        )

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        family = self.build({})
        means, variances = family.unit_moments(params, family.predictor(params, batch))
        return means[:, None], variances[:, None]

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        means, variances = (
            m[components, 0, np.arange(len(components)) % m.shape[2]]
            for m in self.moments(params, batch)
        )
        if self.response == "binomial":
            return np.asarray(
                rng.binomial(np.maximum(batch.values[1], 1).astype(np.int64), means), float
            )[None]
        drawn = (
            rng.poisson(np.minimum(means, 1e18))
            if self.is_discrete
            else rng.normal(means, np.sqrt(variances))
        )
        return np.asarray(drawn, float)[None]
