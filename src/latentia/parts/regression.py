"""A response and its predictors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.constraints import Constraint, positive
from latentia.data.inputs import Inputs
from latentia.data.levels import codes_of, levels_of
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.families.collapse import rounding_variance
from latentia.families.distributions import COUNTS, is_count
from latentia.families.family import Family
from latentia.families.gaussian import Gaussian
from latentia.families.product import Slot
from latentia.families.regression import CountRegression, GaussianRegression, Regression
from latentia.families.structures import Structure
from latentia.parts.design import Design
from latentia.parts.part import Line, Part, finite, require
from latentia.parts.priors import PriorOptions, pseudo_rows
from latentia.parts.survey import Survey
from latentia.protocols import Prior
from latentia.text import listing
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class RegressionPart(Part):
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
        return 2 + len(self.design.terms)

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
        options = {**self.options, "predictors": list(design.keys)}
        return replace(self, options=options, levels=(outcomes, *design.levels), facts=design.facts)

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
        lines = np.vstack([y, trials * ~np.isnan(y), self.design.encode(inputs.features)])
        lines[:2] = np.nan_to_num(lines[:2])
        return values.holding(
            lines, [self.keys[0], self.keys[0], *(term[0] for term in self.design.terms)]
        )

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        y, trials = survey.table.select([0, 1]).read()
        if not trials.any() or np.ptp(y[trials > 0] / trials[trials > 0]) == 0:
            raise InputError(
                "The response is the same in every row that has one, so there is nothing to fit."
            )
        return self.knowing(floor=rounding_variance(survey.profile.step[:1])), []

    def build(self, fixed: Tree, has_prior: bool = False) -> Regression:
        linear = self.design.linear(fixed.get("intercept"), fixed.get("coef"))
        if self.is_discrete:
            return CountRegression(linear, self.response == "binomial")
        held = {"covariances": fixed["scale"][:, None] ** 2} if "scale" in fixed else {}
        floor = self.facts.get("floor", np.zeros(1))
        return GaussianRegression(
            linear,
            Gaussian(Structure.of("V", 1), floor, np.ones(1), has_prior=has_prior, held=held),
        )

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        return Slot(self.build(fixed, has_prior), columns)

    def prior(self, options: PriorOptions, family: Family, sample: Tile, k: int) -> Prior:
        """For counts, rows whose response is the average whatever their predictors."""
        if not self.is_discrete:
            return pseudo_rows(family, sample, options.rows / 100)
        values = sample.values.copy()
        mean = np.divide(*(values[:2] @ sample.weights[0]))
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

    def constraints(self) -> dict[str, Constraint]:
        return {"scale": positive}

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        yield from self.design.lines("coefficient", cells["intercept"], cells["coef"])
        if "scale" in cells:
            yield Line(self.headings[0], "residual sd", cells["scale"])

    def centres(self, params: Tree) -> Array:
        """The first is the fitted value at the mean of the predictors."""
        return params["coefficients"]

    def collapsed(self, params: Tree) -> Array | None:
        return (
            None
            if self.is_discrete
            else np.asarray(params["covariances"] < 1.01 * self.facts["floor"])
        )

    def about_fit(self, params: Tree, statistics: Tree) -> Iterator[str]:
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

    def uniform_ends(self, tile: Tile) -> tuple[Array, Array]:
        is_binomial = self.response == "binomial"
        return (
            (np.zeros((1, 1)), np.maximum(tile.values[1:2], 1))
            if is_binomial
            else super().uniform_ends(tile)
        )

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        family = self.build({})
        means, variances = family.unit_moments(params, family.predictor(params, tile))
        return means[:, None], variances[:, None]

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        means, variances = (
            m[components, 0, np.arange(len(components)) % m.shape[2]]
            for m in self.moments(params, tile)
        )
        if self.response == "binomial":
            return np.asarray(
                rng.binomial(np.maximum(tile.values[1], 1).astype(np.int64), means), float
            )[None]
        drawn = (
            rng.poisson(np.minimum(means, 1e18))
            if self.is_discrete
            else rng.normal(means, np.sqrt(variances))
        )
        return np.asarray(drawn, float)[None]
