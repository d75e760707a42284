"""Rows that come in sequences: tiles end where sequences do, and samples are runs of steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.tree import Array

FIRST, CUT = 1.0, 2.0  # marks of a sequence's first step, and of a run that a sample has cut out
RUN_LENGTH = 200
FEWEST_TO_RESAMPLE = 20


def from_lengths(lengths: Any, n_rows: int) -> Array:
    """Each row's sequence."""
    sizes = checked_lengths(lengths, n_rows)
    return np.arange(len(sizes)).repeat(sizes)


def checked_lengths(lengths: Any, n_rows: int) -> Array:
    sizes = np.atleast_1d(np.asarray(lengths))
    if sizes.ndim > 1 or sizes.dtype.kind not in "iuf" or not (sizes % 1 == 0).all():
        raise InputError(f"lengths must be whole numbers, not {lengths!r:.60}.")
    if sizes.min(initial=1) < 1 or sizes.sum() != n_rows:
        raise InputError(
            f"lengths must each be at least 1, and add up to X's {n_rows:,} rows. They add up to "
            f"{sizes.sum():,.0f}."
        )
    return sizes.astype(np.intp)


def from_ids(table: Table) -> Array:
    return np.asarray(ids_begun(table).cumsum() - 1)


def ids_begun(table: Table) -> Array:
    """Whether each row begins a sequence."""
    if table.n_columns != 1:
        raise InputError(f"sequences must be one column, not {table.n_columns}.")
    table.refuse(np.isnan(table.read()), "is missing, and every row must be in a sequence.")
    ids = table.as_stored(0)  # as they are, since float64 would join long numbers
    is_first = marks_of(ids) > 0
    again = is_first.copy()
    again[np.flatnonzero(is_first)[np.unique(ids[is_first], return_index=True)[1]]] = False
    if again.any():
        refuse_ended(table.name_cell(0, int(again.argmax())))
    return is_first


def refuse_ended(cell: str) -> NoReturn:
    raise InputError(f"{cell} is a sequence that has ended. Sort by sequence, and then by time.")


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
        wanted = np.r_[0 : self.n_rows : self.length, self.n_rows]
        self._edges = np.unique(self._edges_near(wanted))
        self.n_tiles = len(self._edges) - 1

    def _edges_near(self, wanted: Array) -> Array:
        return np.asarray(self._bounds[self._bounds.searchsorted(wanted)])

    def span(self, index: int) -> slice:
        return slice(*self._edges[index : index + 2].tolist())

    def like(self, table: Table, **options: Any) -> Rows:
        return Sequences(table, self._tile_rows, self._mark_column, **options)

    def some(self, rows: Array, alone: bool = False, times: Array | float = 1.0) -> Table:
        some = self.table.take(rows)
        values = some.read()
        weights = times * (np.ones(len(rows)) if some.weights is None else some.weights)
        marks = values[self._mark_column]
        marks[(alone | begins_run(rows, weights)) & (marks == 0)] = CUT
        return replace(some, blocks=(values.T,), weights=weights)

    def sample(self, size: int, keep: Array | None = None) -> Rows:
        """One run from each of many stretches, and the rows in `keep` for themselves alone."""
        if size >= self.n_rows:
            return self
        total = self.table.total
        times = times_in_runs(self._bounds, size, RUN_LENGTH, np.random.default_rng(0))
        if keep is not None:
            times[keep] = np.maximum(times[keep], 1)
        some = self.some(rows := np.flatnonzero(times), times=times[rows])
        return self.like(some.scaled(total / some.total), row_weight=total / len(rows))

    def _require_many(self) -> None:
        if (count := len(self._bounds) - 1) < FEWEST_TO_RESAMPLE:
            raise InputError(
                f"This method compares whole sequences, and needs {FEWEST_TO_RESAMPLE}, not "
                f"{count}. Use method='information'."
            )

    @property
    def _weights(self) -> Array:
        firsts, weights = self._bounds[:-1], self.table.weights
        return np.ones(len(firsts)) if weights is None else weights[firsts]

    @property
    def n_units(self) -> float:
        return float(self._weights.sum())

    def resample(self, rng: np.random.Generator) -> Rows:
        self._require_many()
        return super().resample(rng)

    def redrawn(self, count: int, rng: np.random.Generator) -> Rows:
        draws = rng.multinomial(count, self._weights / self.n_units)
        return self.like(replace(self.table, weights=draws.repeat(np.diff(self._bounds))))

    def products(self) -> Callable[[Tile, Array], Array]:
        self._require_many()
        mark_column = self._mark_column

        def of_sequences(tile: Tile, scores: Array) -> Array:
            firsts = np.flatnonzero(tile.values[mark_column, : tile.n_rows])
            sums = np.add.reduceat(scores, firsts)
            return np.asarray(sums.T * tile.weights[0, firsts] @ sums)

        return of_sequences


def times_in_runs(bounds: Array, size: int, longest: int, rng: np.random.Generator) -> Array:
    """How many rows each row stands for, in a sample of about `size` that is made of runs.

    A run is a sequence, or a piece of a long one. `bounds` are where sequences begin and end.
    """
    n_rows = bounds[-1]
    runs = ((np.arange(n_rows) - bounds[:-1].repeat(np.diff(bounds))) % longest == 0).cumsum() - 1
    n_runs = runs[-1] + 1
    count = max(round(n_runs * size / n_rows), 1)
    places = (np.arange(count) + rng.random(count)) * n_runs / count
    return np.asarray(np.bincount(places.astype(np.intp), minlength=n_runs)[runs] * n_runs / count)


def begins_run(rows: Array, weights: Array) -> Array:
    return np.asarray((np.diff(rows, prepend=-2) > 1) | (np.diff(weights, prepend=0) != 0))
