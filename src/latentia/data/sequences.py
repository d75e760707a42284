"""Rows that come in sequences: tiles end where sequences do, and samples are runs of steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.tree import Array

FIRST, CUT = 1.0, 2.0  # marks of a sequence's first step, and of a run that a sample has cut out
RUN_LENGTH = 200
FEWEST_TO_RESAMPLE = 20


def from_lengths(lengths: Any, n_rows: int) -> Array:
    """Each row's sequence."""
    sizes = np.atleast_1d(np.asarray(lengths))
    if sizes.ndim > 1 or sizes.dtype.kind not in "iuf" or not (sizes % 1 == 0).all():
        raise InputError(f"lengths must be whole numbers, not {lengths!r:.60}.")
    if sizes.min(initial=1) < 1 or sizes.sum() != n_rows:
        raise InputError(
            f"lengths must each be at least 1, and add up to X's {n_rows:,} rows. They add up to "
            f"{sizes.sum():,.0f}."
        )
    return np.arange(len(sizes)).repeat(sizes.astype(np.intp))


def from_ids(table: Table) -> Array:
    if table.n_columns != 1:
        raise InputError(f"sequences must be one column, not {table.n_columns}.")
    table.refuse(np.isnan(table.read()), "is missing, and every row must be in a sequence.")
    ids = table.blocks[0][:, 0]  # as they are, since float64 would join long numbers
    is_first = marks_of(ids) > 0
    again = is_first.copy()
    again[np.flatnonzero(is_first)[np.unique(ids[is_first], return_index=True)[1]]] = False
    table.refuse(again[None], "is a sequence that has ended. Sort by sequence, and then by time.")
    return np.asarray(is_first.cumsum() - 1)


def marks_of(ids: Array) -> Array:
    return np.asarray(np.r_[True, ids[1:] != ids[:-1]] * FIRST)


class Sequences(Rows):
    """The table's `mark_column` is 0 except where a sequence begins."""

    def __init__(
        self, table: Table, tile_rows: Callable[[int], int], mark_column: int, **options: Any
    ) -> None:
        super().__init__(table, tile_rows, **options)
        self._mark_column = mark_column
        self._bounds = np.r_[np.flatnonzero(table.column(mark_column) != 0), self.n_rows]
        wanted = np.arange(0, self.n_rows, self.length)
        self._edges = np.unique(np.r_[self._bounds[self._bounds.searchsorted(wanted)], self.n_rows])
        self.n_tiles = len(self._edges) - 1

    def span(self, index: int) -> slice:
        return slice(*self._edges[index : index + 2].tolist())

    @cached_property
    def _runs(self) -> Array:
        """Each row's run: its sequence, or a piece of a long one."""
        places = np.arange(self.n_rows) - self._bounds[:-1].repeat(np.diff(self._bounds))
        return np.asarray((places % RUN_LENGTH == 0).cumsum() - 1)

    def sample(self, size: int, keep: Array | None = None) -> Rows:
        """One run from each of many stretches, and the rows in `keep` for themselves alone."""
        if size >= self.n_rows:
            return self
        n_runs, table = self._runs[-1] + 1, self.table
        count = max(round(n_runs * size / self.n_rows), 1)
        places = (np.arange(count) + np.random.default_rng(0).random(count)) * n_runs / count
        times = np.bincount(places.astype(np.intp), minlength=n_runs)[self._runs] * n_runs / count
        if keep is not None:
            times[keep] = np.maximum(times[keep], 1)
        rows = np.flatnonzero(times)
        weights, some = (
            times[rows] * (1 if table.weights is None else table.weights[rows]),
            table.take(rows),
        )
        values = some.read()
        is_cut = (np.diff(rows, prepend=-2) > 1) | (np.diff(weights, prepend=0) != 0)
        values[self._mark_column, is_cut & (values[self._mark_column] == 0)] = CUT
        some = replace(some, blocks=(values.T,), weights=weights * table.total / weights.sum())
        row_weight = table.total / len(rows)
        return Sequences(some, self._tile_rows, self._mark_column, row_weight=row_weight)

    def _require_many(self) -> None:
        if (count := len(self._bounds) - 1) < FEWEST_TO_RESAMPLE:
            raise InputError(
                f"This method compares whole sequences, and needs {FEWEST_TO_RESAMPLE}, not "
                f"{count}. Use method='information'."
            )

    def resample(self, rng: np.random.Generator) -> Rows:
        self._require_many()
        firsts = self._bounds[:-1]
        own = np.ones(len(firsts)) if self.table.weights is None else self.table.weights[firsts]
        draws = rng.multinomial(max(round(own.sum()), 2), own / own.sum())
        table = replace(self.table, weights=draws.repeat(np.diff(self._bounds)))
        return Sequences(table, self._tile_rows, self._mark_column)

    def products(self, index: int, scores: Array) -> Array:
        self._require_many()
        tile = self.tile(index)
        firsts = np.flatnonzero(tile.values[self._mark_column, : tile.n_rows])
        sums = np.add.reduceat(scores, firsts)
        return np.asarray(sums.T * tile.weights[0, firsts] @ sums)
