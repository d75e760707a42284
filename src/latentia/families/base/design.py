"""Predictors or covariates as a design: text as dummies, and all centred and whitened."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.frames import as_table, matching
from latentia.data.levels import codes_of, levels_of, refuse_numbers_as_text
from latentia.data.table import Key, Level, Table, heading
from latentia.errors import InputError
from latentia.families.base.cells import finite
from latentia.families.base.linear import Common, Linear, regress

MOST_TERMS = 2_000


@dataclass(frozen=True)
class Design:
    role: str
    keys: tuple[Key, ...]
    levels: tuple[tuple[Level, ...], ...]
    """Empty for a column of numbers. The first level is the reference."""
    facts: Tree
    degrees: tuple[int, ...] = ()
    """Of each column's polynomial, if any is above 1."""

    @classmethod
    def of(
        cls, role: str, table: Table, weights: Array | None, degrees: tuple[int, ...] = ()
    ) -> Design:
        if table.sparse is not None:
            raise InputError(f"The {role}s are sparse, and must be dense: pass X.toarray().")
        for j in table.levels:
            refuse_numbers_as_text(table, j)
        levels = tuple(
            levels_of(table, j) if j in table.levels else () for j in range(table.n_columns)
        )
        design = cls(role, tuple(table.keys), levels, {}, degrees)
        if len(design.terms) > MOST_TERMS:
            raise InputError(
                f"The {role}s make {len(design.terms):,} terms, past the limit of {MOST_TERMS:,}."
            )
        x = design.expanded(table)
        shares = (
            np.full(table.n_rows, 1 / table.n_rows) if weights is None else weights / weights.sum()
        )
        constant = [repr(key) for key, own in zip(table.keys, levels, strict=True) if len(own) == 1]
        if constant := constant or design._named(np.ptp(x, axis=1) <= 1e-15 * np.abs(x[:, 0])):
            raise InputError(
                f"Every row has the same value in the {listing(role, constant)}. Leave that "
                "out, since the model has an intercept already."
            )
        centre = x @ shares
        x -= centre[:, None]
        covariance = (x * shares) @ x.T
        slopes = np.zeros(covariance.shape)
        if (dependent := regress(covariance, np.ones(len(x), bool), slopes, 1e-13)).size:
            effects = np.abs(slopes[dependent[0]]) * np.sqrt(covariance.diagonal())
            effect = design._named(np.arange(len(x)) == dependent[0])[0]
            causes = listing(role, design._named(effects > 1e-6 * effects.max()))
            raise InputError(
                f"The {role} {effect} follows from the {causes}, so their coefficients cannot be "
                "told apart. Remove one."
            )
        scale = np.sqrt(covariance.diagonal())
        whitener = np.linalg.inv(np.linalg.cholesky(covariance / np.outer(scale, scale))) / scale
        squares = (whitener @ x) ** 2
        reach = np.sqrt(np.r_[squares.sum(axis=0).max(), squares.max(axis=1)])
        return replace(design, facts={"centre": centre, "whitener": whitener, "reach": reach})

    @classmethod
    def unscaled(cls, role: str, keys: Sequence[Key], degrees: tuple[int, ...] = ()) -> Design:
        """Of numbers that are taken as they are, for a model that has seen no data."""
        size = sum(degrees) or len(keys)
        facts = {"centre": np.zeros(size), "whitener": np.eye(size), "reach": np.ones(size + 1)}
        return cls(role, tuple(keys), ((),) * len(keys), facts, degrees)

    @cached_property
    def terms(self) -> list[tuple[str, str | None]]:
        """Each coefficient's column, and its level if it has one."""
        return [
            (heading(key) + f"^{power}" * (power > 1), level)
            for j, (key, levels) in enumerate(zip(self.keys, self.levels, strict=True))
            for power in self.powers(j)
            for level in (map(str, levels[1:]) if levels else [None])
        ]

    def powers(self, column: int) -> range:
        return range(1, 1 + (self.degrees[column] if self.degrees else 1))

    def places(self, option: str, given: Sequence[str]) -> list[int]:
        """Of the terms that are named, with the intercept at 0. A column names its dummies."""
        names, columns = ["intercept", *self.names], ["", *(name for name, _ in self.terms)]
        found = list[int]()
        for name in given:
            if not (
                own := [
                    j for j, pair in enumerate(zip(names, columns, strict=True)) if name in pair
                ]
            ):
                known = listing("term", list(map(repr, names)), most=30)
                raise InputError(f"{option} names {name!r}, which is not among the {known}.")
            found += own
        return list(dict.fromkeys(found))

    @property
    def names(self) -> list[str]:
        return [column if level is None else f"{column}={level}" for column, level in self.terms]

    def example(self) -> Table:
        levels = {j: own for j, own in enumerate(self.levels) if own}
        return Table((np.zeros((1, len(self.keys))),), self.keys, levels=levels)

    def terms_of(self, column: int) -> slice:
        sizes = [
            len(levels) - 1 if levels else len(self.powers(j))
            for j, levels in enumerate(self.levels)
        ]
        return slice(sum(sizes[:column]), sum(sizes[: column + 1]))

    def _named(self, chosen: Array) -> list[str]:
        return [repr(name) for name, is_chosen in zip(self.names, chosen, strict=True) if is_chosen]

    def expanded(self, table: Table) -> Array:
        x = np.empty((len(self.terms), table.n_rows))
        if not self.keys:
            return x
        table = as_table(table, only=self.keys)
        is_nameless = ("covariates",) in (self.keys, table.names)  # as `gather` calls bare values
        table = matching(
            replace(table, names=None) if is_nameless else table,
            self.keys,
            f"the model's {self.role}s",
        )
        for j, levels in enumerate(self.levels):
            values = (
                codes_of(table, j, levels) if levels else finite(table.select([j]).numbers())[0]
            )
            if (missing := np.isnan(values)).any():
                raise InputError(
                    f"The {self.role} in {table.place(j, int(missing.argmax()))} is missing "
                    f"(NaN), and {self.role}s have no model to fill it from. Fill it in, or drop "
                    "the row, as the command does with --drop-incomplete."
                )
            x[self.terms_of(j)] = self.terms_at(j, values)
        return x

    def terms_at(self, column: int, values: Array) -> Array:
        """A column's terms, for its numbers or the codes of its levels."""
        if levels := self.levels[column]:
            return np.asarray(values == np.arange(1, len(levels))[:, None])
        return np.array([values**power for power in self.powers(column)])

    def encode(self, table: Table) -> Array:
        """(terms, rows)"""
        x = self.expanded(table)
        x -= self.facts["centre"][:, None]
        return np.asarray(self.facts["whitener"] @ x)

    @cached_property
    def to_user(self) -> Array:
        whitener, size = self.facts["whitener"], len(self.terms) + 1
        matrix = np.eye(size)
        matrix[0, 1:], matrix[1:, 1:] = -whitener @ self.facts["centre"], whitener.T
        return matrix

    @property
    def deviations(self) -> Array:
        """Each term's standard deviation in the fitted rows."""
        return np.asarray(np.linalg.norm(np.linalg.inv(self.facts["whitener"]), axis=1))

    def publish(self, coefficients: Array) -> tuple[Array, Array]:
        """Intercepts and slopes, in the user's units."""
        values = coefficients @ self.to_user.T
        return values[:, 0], values[:, 1:]

    def unpublish(self, intercepts: Array, slopes: Array) -> Array:
        """The reverse of `publish`."""
        whitened = np.linalg.solve(self.facts["whitener"].T, slopes.T).T
        return np.column_stack([intercepts + slopes @ self.facts["centre"], whitened])

    def linear(
        self,
        intercepts: Array | None = None,
        slopes: Array | None = None,
        common: Sequence[int] = (),
    ) -> Linear:
        """The linear predictor, with any fixed coefficients, which are in the user's units.

        Those at the places in `common` are the same in all components, even where one is fixed.
        """
        reach = self.facts["reach"]
        if (given := intercepts if slopes is None else slopes) is None and not common:
            return Linear(reach)
        fixed_values = np.full((1 if given is None else len(given), len(reach)), np.nan)
        fixed_values[:, 0], fixed_values[:, 1:] = (
            np.nan if part is None else part for part in (intercepts, slopes)
        )
        shared = fixed_values[:, list(common)]
        fixed_values[:, list(common)] = one_for_all(shared, "A common coefficient")
        is_common = np.isin(range(len(reach)), common) & np.isnan(fixed_values[0])
        anchor, bases = np.zeros(fixed_values.shape), np.zeros((*fixed_values.shape, len(reach)))
        lengths, directions = np.linalg.norm(self.to_user, axis=1), []
        readings = self.to_user / lengths[:, None]
        for k, values in enumerate(fixed_values):
            is_held = ~np.isnan(values) | is_common
            inverse = np.linalg.pinv(rules := readings[is_held])
            anchor[k] = inverse @ np.nan_to_num(values / lengths)[is_held]
            bases[k, :, len(rules) :] = np.linalg.qr(rules.T, "complete")[0][:, len(rules) :]
            directions.append(inverse.T[is_common[is_held]])
        tied = Common(readings[is_common], np.array(directions)) if is_common.any() else None
        return Linear(reach, anchor, bases, tied)

    def parameter_rows(
        self, parameter: str, intercepts: Array, slopes: Array
    ) -> Iterator[ParameterRow]:
        yield ParameterRow("intercept", parameter, intercepts)
        for j, (column, level) in enumerate(self.terms):
            yield ParameterRow(column, parameter, slopes[:, j], level)


def one_for_all(fixed: Array, what: str) -> Array:
    """The values that the components, on the first axis, share. NaN is free."""
    shared = np.fmax.reduce(fixed)
    # A fit's own values differ by rounding, and may be handed back.
    if (np.fmin.reduce(fixed) < shared - 1e-9 * np.abs(shared)).any():
        raise InputError(f"{what} is fixed at different values.")
    return np.asarray(shared)
