"""Binds a `Distribution` to columns, which are independent given the component."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentia.core.constraints import Constraint, Interval, angle, positive, real, unit_interval
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.profile import constant_variances
from latentia.data.table import Table
from latentia.errors import InputError, ModelError
from latentia.families.base.cells import finite, require
from latentia.families.base.collapse import rounding_variance
from latentia.families.base.columnwise import ClosedForm, Columnwise, Scoring
from latentia.families.base.distribution import Distribution, ExponentialDistribution
from latentia.families.base.emission import Emission
from latentia.families.base.product import BoundFamily

RESERVED = {"units", "weights", "x", "rng"}


@dataclass(frozen=True)
class ColumnwiseEmission(Emission):
    @property
    def law(self) -> Distribution:
        assert self.distribution is not None
        return self.distribution

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.law.discrete

    @property
    def averages(self) -> bool:  # type: ignore[override]
        return angle not in self.law.constraints.values()

    @property
    def zeros(self) -> str:  # type: ignore[override]
        if self.law.allows(np.array([-1e-3, -1.0])).any():
            return ""
        return "count" if self.is_discrete and self.law.allows(np.zeros(1)).all() else "hurdle"

    def learn(self, inputs: Inputs) -> Self:
        law = self.law
        if not (law.defines("log_density") and law.constraints):
            raise ModelError(f"{law.name} needs a log_density, and constraints for its parameters.")
        if not (law.defines("guess") or isinstance(law, ExponentialDistribution)):
            raise ModelError(f"{law.name} needs a guess, from which to start.")
        for name, constraint in law.constraints.items():
            is_scalar = constraint in (real, positive, unit_interval, angle)
            if name in RESERVED or not (is_scalar or isinstance(constraint, Interval)):
                raise ModelError(
                    f"{law.name}'s parameter {name!r} must be lt.real, lt.positive or "
                    f"lt.unit_interval, and not be called one of {sorted(RESERVED)}."
                )
        return self

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells = finite(values)
        require(values, cells, self.law.allows(cells), self.family, self.law.support)
        return values

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        columns, step, warnings = summary.profile, summary.profile.step, []
        if not self.is_discrete and (constant := np.flatnonzero(columns.n_distinct == 1)).size:
            cause = f"Every row has the same value in {summary.table.name_columns(constant)}"
            if constant.size < summary.rows.table.n_columns:
                raise InputError(f"{cause}, so a {self.family} family has no spread to fit.")
            step = np.sqrt(12 * constant_variances(columns))
            warnings.append(f"{cause}, so there is no spread to estimate.")
        if not isinstance(self.law, ExponentialDistribution):
            self._try_out(summary)
        return self.with_facts(least=columns.low, most=columns.high, step=step), warnings

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        cells = finite(self.values(inputs))
        least = np.fmin(self.facts["least"], np.fmin.reduce(cells, axis=1))
        most = np.fmax(self.facts["most"], np.fmax.reduce(cells, axis=1))
        return self.with_facts(least=least, most=most), trees

    def _try_out(self, summary: ColumnSummary) -> None:
        law = self.law
        guessed = self.law.guess(summary.mean, np.maximum(summary.deviations**2, 1e-300))
        for name, constraint in law.constraints.items():
            if name not in guessed or not constraint.holds(np.asarray(guessed[name], float)):
                raise ModelError(
                    f"{law.name}.guess must give {name!r} as {constraint}, and gives "
                    f"{guessed!r:.200}."
                )
        logs = law.log_density(
            summary.profile.middle, **{name: guessed[name] for name in law.constraints}
        )
        if np.shape(logs) != summary.mean.shape or not np.isfinite(logs).all():
            raise ModelError(
                f"{law.name}.log_density must give a finite number for each x. At "
                f"{summary.profile.middle} it gives {logs}."
            )

    def _name(self, j: int, parameter: str) -> str:
        return f"{self.keys[j]}.{parameter}"

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        low, high, step = (
            self.facts.get(name, np.ones(self.width)) for name in ("least", "most", "step")
        )
        fixed_values = {}
        for name, constraint in self.law.constraints.items():
            given = [fixed.get(self._name(j, name)) for j in range(self.width)]
            if known := [values for values in given if values is not None]:
                values = np.column_stack([known[0] * np.nan if v is None else v for v in given])
                if not constraint.holds(values[~np.isnan(values)]):
                    raise InputError(f"A fixed {name} must be {constraint}.")
                fixed_values[name] = values
        shared = (
            self.law,
            rounding_variance(step),
            np.stack([low, high]),
            self.law.limits(low, high, step),
        )
        if isinstance(self.law, ExponentialDistribution) and not fixed_values:
            return BoundFamily(ClosedForm(self.law, *shared[1:]), columns)
        return BoundFamily(Scoring(*shared, fixed_values), columns)

    def _own(self, params: Tree) -> Tree:
        """The distribution's parameters, with angles in the data's range: from -π, or from 0."""
        own = {name: params[name] for name in self.law.constraints}
        middle = np.where(self.facts["least"] < 0, 0, np.pi)
        return {name: c.beside(middle, own[name]) for name, c in self.law.constraints.items()}

    def publish(self, params: Tree) -> Tree:
        own = self._own(params)
        return {self._name(j, name): own[name][:, j] for j in range(self.width) for name in own}

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        params = {
            name: np.column_stack(
                [known.get(self._name(j, name), (k,), c) for j in range(self.width)]
            )
            for name, c in self.law.constraints.items()
        }
        # Without data, nothing is rounded, and an angle is in the turn that it was given in.
        zeros, least = np.zeros(self.width), np.min([*params.values()], axis=(0, 1))
        emission = replace(
            self, facts={"least": least, "most": zeros + 1, "step": zeros} | self.facts
        )
        shapes = emission.bind(range(self.width), {}, False).family.shapes(k, self.width)
        return emission, {name: np.ones(shape) for name, shape in shapes.items()} | params

    def constraints(self) -> dict[str, Constraint]:
        pairs = self.law.constraints.items()
        return {self._name(j, name): c for j in range(self.width) for name, c in pairs}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        for j, column in enumerate(self.headings):
            yield from (
                ParameterRow(column, name, cells[self._name(j, name)])
                for name in self.law.constraints
            )

    def sort_keys(self, params: Tree) -> Array:
        own = self._own(params)
        means = (
            self.law.moments(**own)[0] if self.law.defines("moments") else next(iter(own.values()))
        )
        return np.asarray(means)

    @property
    def floor(self) -> Array:
        return rounding_variance(self.facts["step"])

    def collapsed(self, params: Tree) -> Array | None:
        family = self.bind(range(self.width), {}, False).family
        assert isinstance(family, Columnwise)
        return None if self.is_discrete else family.spreads(params)[1]

    def allows(self, cells: Array) -> Array:
        return self.law.allows(cells) | (not self.averages)

    def with_ranges(self, values: Table) -> Self:
        emission = super().with_ranges(values)
        if self.averages:
            return emission
        low = np.where(emission.facts["low"] < 0, -np.pi, 0)
        return self.with_facts(low=low, high=low + 2 * np.pi)

    def _require(self, method: str) -> None:
        if not self.law.defines(method):
            raise ModelError(f"This needs {self.law.name} to define {method}.")

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        self._require("moments")
        means, variances = self.law.moments(**self._own(params))
        return means[..., None], variances[..., None]

    def fill(self, params: Tree, batch: Batch, posterior: Array) -> tuple[Array, Array]:
        if self.averages:
            return super().fill(params, batch, posterior)
        directions, variances = self.moments(params, batch)
        resultant = (posterior[:, None] * np.exp(1j * directions - variances / 2)).sum(axis=0)
        return self._in_turn(np.angle(resultant)), -2 * np.log(
            np.maximum(np.abs(resultant), 1e-300)
        )

    def _in_turn(self, angles: Array) -> Array:
        return angle.beside(np.where(self.facts["least"] < 0, 0, np.pi)[:, None], angles)

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        self._require("draw")
        own: Mapping[str, Any] = {
            name: leaf.T.take(components, axis=1) for name, leaf in self._own(params).items()
        }
        drawn = np.asarray(self.law.draw(rng, **own), float)
        return drawn if self.averages else self._in_turn(drawn)
