"""A regression's response and predictors, as the user has them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, positive
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.protocols import Prior
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.levels import codes_of, levels_of
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.cells import COUNTS, finite, is_count, require
from latentia.families.base.collapse import rounding_variance
from latentia.families.base.design import Design, one_for_all
from latentia.families.base.emission import Emission
from latentia.families.base.family import Family
from latentia.families.base.linear import Linear
from latentia.families.base.priors import PriorOptions, pseudo_rows
from latentia.families.base.product import BoundFamily
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import GaussianFamily
from latentia.families.regression.family import (
    CountRegression,
    GaussianRegression,
    RegressionFamily,
)
from latentia.families.regression.overdispersed import NegativeBinomialRegression


@dataclass(frozen=True)
class RegressionEmission(Emission):
    """Its options are the "response" family, the "predictors" and their "degrees", and the
    estimator's "common", "equal_scale" and "random". `levels` are the response's, then the
    predictors'. A binomial response may be two columns: successes and failures.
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
        keys, degrees = (tuple(self.options.get(name, ())) for name in ("predictors", "degrees"))
        return Design("predictor", keys, self.levels[1:], self.facts, degrees)

    @property
    def spread(self) -> str | None:
        """The name of the parameter that is not a coefficient."""
        return {"gaussian": "scale", "negative_binomial": "size"}.get(self.response)

    @property
    def width(self) -> int:
        return 2

    def learn(self, inputs: Inputs) -> Self:
        table, is_binomial = inputs.table, self.response == "binomial"
        if table.n_columns > len(self.columns) + is_binomial:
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
        degrees = tuple(self.options.get("degrees", ()))
        design = Design.of("predictor", inputs.features, table.weights, degrees)
        learnt = replace(self, levels=(outcomes, *design.levels), facts=design.facts)
        if inputs.offset:
            learnt = learnt.with_facts(offset=inputs.offsets().mean())
        return learnt.with_options(predictors=list(design.keys))

    def values(self, inputs: Inputs) -> Table:
        table = inputs.table.select(self.columns)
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
        if self.response in ("poisson", "negative_binomial") or inputs.table.n_columns == 2:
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

    def _linear(self, fixed: Tree) -> Linear:
        common = self.design.places("common", self.options.get("common", ()))
        return self.design.linear(fixed.get("intercept"), fixed.get("coef"), common)

    def build(self, fixed: Tree, has_prior: bool = False) -> RegressionFamily:
        linear = self._linear(fixed)
        is_tied, trials = bool(self.options.get("equal_scale")), float(self.facts.get("trials", 1))
        if (held := fixed.get(self.spread or "")) is not None:
            held = one_for_all(held, "With equal_scale, the spread") if is_tied else held
            held = np.reshape(held, (-1, 1))
        if self.spread == "size":
            return NegativeBinomialRegression(linear, False, trials, is_tied, held)
        if self.is_discrete:
            return CountRegression(linear, self.response == "binomial", trials)
        structure = CovarianceStructure.of("E" if is_tied else "V", 1)
        floor, variances = (
            self.facts.get("floor", np.zeros(1)),
            {} if held is None else {"covariances": held**2},
        )
        noise = GaussianFamily(structure, floor, np.ones(1), has_prior=has_prior, fixed=variances)
        return GaussianRegression(linear, noise)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(self.build(fixed, has_prior), columns)

    def prior(self, options: PriorOptions, family: Family, sample: Batch, k: int) -> Prior:
        """For counts, rows whose response is the average whatever their predictors."""
        if not self.is_discrete:
            return pseudo_rows(family, sample, options.rows / 100)
        values = sample.values.copy()
        mean = np.divide(*(values @ sample.weights[0]))
        values[0], values[1] = mean, 1.0
        roles = dict(sample.roles)
        if "offset" in roles:
            roles["offset"] = np.full(roles["offset"].shape, self.facts["offset"])
        even = replace(sample, values=values, memo={"base": None}, roles=roles)
        return pseudo_rows(family, even, options.rows / max(mean, 1))

    def publish(self, params: Tree) -> Tree:
        intercepts, slopes = self.design.publish(params["coefficients"])
        published = {"intercept": intercepts, "coef": slopes}
        if self.spread:
            own = params["sizes"] if self.is_discrete else np.sqrt(params["covariances"])
            published[self.spread] = own[:, 0] + np.zeros(len(slopes))
        return published

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        n_terms = len(self.design.terms)
        slopes = known.get("coef", (k, n_terms)) if n_terms else np.empty((k, 0))
        coefficients = self.design.unpublish(known.get("intercept", (k,)), slopes)
        params = {"coefficients": self.build({}).linear.settled(coefficients)}
        if self.spread:
            n_own = 1 if self.options.get("equal_scale") else k
            own = known.get(self.spread, (k,), positive)[:n_own, None]
            params |= (
                {"sizes": own}
                if self.is_discrete
                else {"covariances": own**2, "whiteners": 1 / own}
            )
        return replace(self, facts={"floor": np.array([1e-280])} | self.facts), params

    def constraints(self) -> dict[str, Constraint]:
        return {"scale": positive, "size": positive}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        yield from self.design.parameter_rows("coefficient", cells["intercept"], cells["coef"])
        if self.spread:
            name = "size" if self.is_discrete else "residual sd"
            yield ParameterRow(self.headings[0], name, cells[self.spread])

    def sort_keys(self, params: Tree) -> Array:
        """The first is the fitted value at the mean of the predictors."""
        return params["coefficients"]

    def variances(self, params: Tree) -> Array | None:
        if self.is_discrete:
            return None
        return np.broadcast_to(params["covariances"], (len(params["coefficients"]), 1))

    def fit_warnings(self, params: Tree, statistics: Tree) -> Iterator[str]:
        if self.is_discrete and (found := self._linear({}).unbounded(statistics["information"])):
            named = listing("component", list(map(str, found)))
            yield (
                f"In {named}, the predictors separate the outcomes, so the coefficients have no "
                "finite best value. Use prior='default', or fewer components or predictors."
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
        return self.moments_about(params, self._free.predictor(params, batch)[:, None])

    def moments_about(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        """Of one trial, for a linear predictor of shape (components, responses, rows)."""
        means, variances = self._free.unit_moments(params, predictor[:, 0])
        return means[:, None], variances[:, None]

    @cached_property
    def _free(self) -> RegressionFamily:
        return self.build({})

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        own = self._free.predictor(params, batch)[components, np.arange(len(components))]
        return self.drawn_about(params, own[None], components, rng, batch.values[1])

    def drawn_about(
        self,
        params: Tree,
        predictor: Array,
        components: Array,
        rng: np.random.Generator,
        trials: Array | float = 1.0,
    ) -> Array:
        """(responses, rows), for the linear predictor of each row's own component."""
        leaves = (name for name in ("covariances", "sizes") if name in params)
        spreads: Tree = {name: params[name][components % len(params[name])].T for name in leaves}
        means, variances = self._free.unit_moments(spreads, predictor)
        if self.response == "binomial":
            return np.asarray(rng.binomial(np.maximum(trials, 1).astype(np.int64), means), float)
        if self.spread == "size":
            means = rng.gamma(spreads["sizes"], means / spreads["sizes"])
        if self.is_discrete:
            return np.asarray(rng.poisson(np.minimum(means, 1e18)), float)
        return np.asarray(rng.normal(means, np.sqrt(variances)))
