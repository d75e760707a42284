"""The categorical family: independent columns, each with a probability for every level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.entries import Entries
from latentia.data.inputs import Inputs
from latentia.data.levels import (
    MOST_LEVELS,
    UNSEEN,
    is_categorical,
    levels_of,
    name_unseen,
    recoded,
)
from latentia.data.packing import Packed, packed
from latentia.data.table import Table
from latentia.errors import InputError, warn
from latentia.families.base.counts import LEAST_PROBABILITY, CountsEmission, CountsFamily
from latentia.families.base.product import BoundFamily

FEW_LEVELS = 32  # for these, a comparison with each is quicker than a search
ROWS_PER_LEVEL = 10  # with fewer, a column's parameters can outweigh plain groups in BIC


@dataclass(frozen=True)
class CategoricalFamily(CountsFamily):
    """A batch has one column of codes for each group."""

    @property
    def cell_cost(self) -> float:
        return 0.5 + 0.04 * self.entries_per_row

    def _entries(self, batch: Batch) -> Entries:
        return Entries.of_codes(batch.values, self.simplexes.sizes)

    def _quickest(self, batch: Batch) -> Entries | Packed:
        return batch.derived(lambda _: packed(batch, self.simplexes.sizes), "packed")


@dataclass(frozen=True)
class CategoricalEmission(CountsEmission):
    averages = False

    @property
    def n_outcomes(self) -> int:
        return math.prod(map(len, self.levels))

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        """Columns that the user has called categorical are not refused as identifiers."""
        return self.with_options(asked=True)

    def learn(self, inputs: Inputs) -> Self:
        return replace(self, levels=tuple(levels_of(inputs.table, j) for j in self.columns))

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        pairs = zip(self.columns, self.levels, strict=True)
        levels = tuple(
            tuple(dict.fromkeys([*own, *levels_of(inputs.table, j)])) for j, own in pairs
        )
        for j, old, new in zip(self.columns, self.levels, levels, strict=True):
            is_declared = j in inputs.table.levels or self.options.get("asked")
            is_guess = not (is_declared or new == old or isinstance(new[0], str))
            if len(new) > MOST_LEVELS or (
                is_guess and not is_categorical(np.array(new * 2, float))
            ):
                raise InputError(
                    f"There are now {len(new):,} values in {inputs.table.name_columns([j])}, which "
                    "was taken as categories. Start again with its family named."
                )
        sizes = np.array([[len(own) for own in each] for each in (self.levels, levels)])
        places = sizes[0].cumsum().repeat(sizes[1] - sizes[0])
        least = {"probabilities": LEAST_PROBABILITY, "outcome_counts": 0.0}
        return replace(self, levels=levels), [
            {n: np.insert(own[n], places, v, axis=1) for n, v in least.items() if n in own}
            for own in trees
        ]

    def values(self, inputs: Inputs) -> Table:
        table = inputs.table.select(self.columns)
        codes = np.empty((self.width, table.n_rows), np.float32)
        for j, levels in enumerate(self.levels):
            recoded(table, j, levels, codes[j])
        return table.holding(codes)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        """A new category is integrated out, or one rare value would spoil a cross-validation."""
        codes = values.blocks[0].T
        if not (unseen := codes == UNSEEN).any():
            return values
        for j in np.flatnonzero(unseen.any(axis=1)):
            cause = name_unseen(inputs.table, self.columns[j], unseen[j], self.levels[j])
            if unseen[j].sum() > (codes[j] >= 0).sum():
                raise InputError(
                    f"{cause} Most of the column's values are new. Correct their spelling or "
                    "type, or make them missing."
                )
            warn(f"{cause} New values count as missing.")
        return _as_missing(values)

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        return super().log_uniform(_as_missing(values), inputs)

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        total = summary.rows.table.total
        most = max(total / ROWS_PER_LEVEL, min(max(total - 1, 5), 20))  # few rows: if all differ
        if not (many := [j for j, levels in enumerate(self.levels) if len(levels) > most]):
            return self, []
        cause = (
            f"There is a category for every few rows in {summary.table.name_columns(many)}, which "
            "can hide the classes. Leave out identifiers and free text"
        )
        if not self.options.get("asked"):
            raise InputError(f"{cause}, or name the family 'categorical' to keep them.")
        return self, [f"{cause}."]

    @property
    def _names(self) -> list[str]:
        return [f"{key}.probabilities" for key in self.keys]

    def _split(self, params: Tree) -> list[Array]:
        ends = np.cumsum([len(levels) for levels in self.levels])
        return np.split(self.margins(params["probabilities"]), ends[:-1], axis=1)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        simplexes = self._simplexes(
            [len(levels) for levels in self.levels], [fixed.get(name) for name in self._names]
        )
        return BoundFamily(CategoricalFamily(simplexes, self.width), columns)

    def publish(self, params: Tree) -> Tree:
        return dict(zip(self._names, self._split(params), strict=True))

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        levels = self.levels or tuple(
            tuple(range(known.array(name).size // k)) for name in self._names
        )
        pairs = zip(self._names, levels, strict=True)
        each = [known.get(name, (k, len(own)), simplex) for name, own in pairs]
        return replace(self, levels=levels), {"probabilities": np.hstack(each)}

    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(self._names, simplex)

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        for column, name, levels in zip(self.headings, self._names, self.levels, strict=True):
            yield from (
                ParameterRow(column, "probability", cells[name][:, i], str(level))
                for i, level in enumerate(levels)
            )

    def sort_keys(self, params: Tree) -> Array:
        """Rounded, so that probabilities of all but 0 leave the order to the next column."""
        return np.column_stack([p @ np.arange(p.shape[1]) for p in self._split(params)]).round(4)

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        raise NotImplementedError("categories have no mean")

    def fill(self, params: Tree, batch: Batch, posterior: Array) -> tuple[Array, Array]:
        return likeliest([posterior.T @ p for p in self._split(params)])

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        drawn = np.empty(batch.values.shape)
        own = components[:1] if components.min() == components.max() else components
        for j, p in enumerate(self._split(params)):
            edges, chances = p.cumsum(axis=1), rng.random(len(components))
            if p.shape[1] <= FEW_LEVELS:
                passed = (chances >= edge[own] for edge in edges.T[:-1])
                drawn[j] = sum(passed, np.zeros(len(chances), np.uint8))
            else:
                ladder = (edges + np.arange(len(p))[:, None]).ravel()
                places = ladder.searchsorted(own + chances, "right")
                drawn[j] = np.clip(places - own * p.shape[1], 0, p.shape[1] - 1)
        return drawn


def _as_missing(values: Table) -> Table:
    codes = values.blocks[0].T
    return values.holding(np.where(codes == UNSEEN, np.nan, codes))


def likeliest(chances: Sequence[Array]) -> tuple[Array, Array]:
    """From each column's (rows, categories): the most probable, and the chance that it is wrong."""
    best = np.array([own.argmax(axis=1) for own in chances], float)
    return best, 1 - np.array([own.max(axis=1) for own in chances])


FAMILY = CategoricalEmission
