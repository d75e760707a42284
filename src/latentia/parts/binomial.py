"""Columns of successes in trials."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from latentia.constraints import Constraint, unit_interval
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.families.distributions import COUNTS, is_count
from latentia.families.product import Slot
from latentia.families.simplexes import Simplexes
from latentia.families.tallies import Binomial, Categorical
from latentia.parts.part import Line, finite, require
from latentia.parts.survey import Survey
from latentia.parts.tallies import TallyPart, quantiles
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class BinomialPart(TallyPart):
    """The option "trials" is their number, or "column" if the last of its columns holds them.

    A tile has each column's failures and successes, and then each column's trials.
    """

    zeros = "count"

    @property
    def d(self) -> int:
        return len(self.columns) - (self.options.get("trials") == "column")

    @property
    def width(self) -> int:
        return 3 * self.d

    @property
    def n_outcomes(self) -> int:
        varies = self.options.get("trials") == "column"
        return 0 if varies else math.prod(int(n) + 1 for n in self.facts["trials"])

    @property
    def _names(self) -> list[str]:
        return [f"{key}.probability" for key in self.keys[: self.d]]

    def learn(self, inputs: Inputs) -> Self:
        if self.options.get("trials") == "column":
            return self.knowing(trials=quantiles(self._trials(inputs)))
        if (trials := self.options.get("trials")) is None:
            return self.knowing(
                trials=np.fmax.reduce(finite(self.values(inputs)), axis=1, initial=1)
            )
        return self.knowing(trials=np.full(self.d, float(trials)))

    def values(self, inputs: Inputs) -> Table:
        return inputs.table.select(self.columns[: self.d]).numbers()

    def _trials(self, inputs: Inputs) -> Array:
        if self.options.get("trials") != "column":
            return self.facts["trials"][:, None] + np.zeros(inputs.table.n_rows)
        table = inputs.table.select(self.columns[-1:]).numbers()
        trials = finite(table)
        require(table, trials, is_count(trials), self.family, f"{COUNTS} as trials")
        return trials.repeat(self.d, axis=0)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells, trials = finite(values), self._trials(inputs)
        support = "whole numbers from 0 to the number of trials"
        require(values, cells, is_count(cells) & (cells <= trials), self.family, support)
        pairs = np.stack([trials - cells, cells], axis=1).reshape(2 * self.d, -1)
        keys = self.keys[: self.d]
        return values.holding(
            np.vstack([pairs, trials]), [*(key for key in keys for _ in "fs"), *keys]
        )

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        if self.options.get("trials") is not None or self.facts["trials"].max() == 1:
            return self, []
        return self, [
            "The number of trials was taken to be the largest count in each column "
            f"({self.facts['trials'].max():g} "
            "at most). Give it with lt.Binomial(trials=...)."
        ]

    def _pairs(self, fixed: Tree) -> Simplexes:
        given = [
            None if (p := fixed.get(name)) is None else np.column_stack([1 - p, p])
            for name in self._names
        ]
        return self._simplexes([2] * self.d, given)

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        return Slot(
            Binomial(self._pairs(fixed), 1.5 * self.d, self.facts["trials"].max()),
            columns[: 2 * self.d],
        )

    def _trials_in(self, tile: Tile) -> Array:
        return tile.values[2 * self.d :]

    def publish(self, params: Tree) -> Tree:
        return dict(zip(self._names, params["probabilities"][:, 1::2].T, strict=True))

    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(self._names, unit_interval)

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        for column, name in zip(self.headings, self._names, strict=False):
            yield Line(column, "probability", cells[name])

    def centres(self, params: Tree) -> Array:
        return params["probabilities"][:, 1::2].round(4)

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        return np.asarray(-np.nansum(np.log1p(self._trials(inputs)) + 0 * values.read(), axis=0))

    def uniform_ends(self, tile: Tile) -> tuple[Array, Array]:
        return np.zeros((self.d, 1)), np.nan_to_num(self._trials_in(tile))

    def unknown(self, values: Table, tile: Tile) -> Array:
        return np.asarray(
            super().unknown(values, tile) & ~np.isnan(self._trials_in(tile)[:, : tile.n_rows])
        )

    def blank(self, n_rows: int, rng: np.random.Generator) -> Array:
        blank = super().blank(n_rows, rng)
        blank[self.d :] = rng.choice(self.facts["trials"], n_rows)
        return blank

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        p, trials = params["probabilities"][:, 1::2, None], self._trials_in(tile)
        return trials * p, trials * p * (1 - p)

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        trials = np.nan_to_num(self._trials_in(tile)).astype(np.int64)
        return np.asarray(rng.binomial(trials, params["probabilities"][components, 1::2].T), float)


@dataclass(frozen=True)
class BernoulliPart(BinomialPart):
    """A tile has the columns as they are, and takes them as codes."""

    @property
    def width(self) -> int:
        return self.d

    def _trials_in(self, tile: Tile) -> Array:
        return np.ones(tile.values.shape)

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        chances = params["probabilities"][:, 1::2].T.take(components, axis=1)
        return np.asarray(rng.random(chances.shape) < chances, float)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells = finite(values)
        require(values, cells, (cells == 0) | (cells == 1), self.family, "0 and 1")
        return values

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        return Slot(Categorical(self._pairs(fixed), self.d), columns)
