"""Sequences as the engine sees them: batches end where they do, and samples are runs of steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.reduce import Workers
from latentia.core.tree import Array
from latentia.data.batches import Batch, Roles
from latentia.data.rows import Rows
from latentia.data.sequences import CUT, RUN_LENGTH, begins_run, times_in_runs
from latentia.data.table import Table
from latentia.errors import InputError

FEWEST_TO_RESAMPLE = 20
ROWS_TO_EACH_WORST = 500


class SequenceRows(Rows):
    """Rows whose role "boundaries" marks where each sequence begins."""

    def __init__(
        self, table: Table, batch_rows: Callable[[int], int], roles: Roles, **options: Any
    ) -> None:
        super().__init__(table, batch_rows, roles, **options)
        self._bounds = np.r_[np.flatnonzero(table.column(roles["boundaries"][0]) != 0), self.n_rows]
        wanted = np.r_[0 : self.n_rows : self.length, self.n_rows]
        self._edges = np.unique(self._edges_near(wanted))
        self.n_batches = len(self._edges) - 1

    def _edges_near(self, wanted: Array) -> Array:
        return np.asarray(self._bounds[self._bounds.searchsorted(wanted)])

    def span(self, index: int) -> slice:
        return slice(*self._edges[index : index + 2].tolist())

    def some(self, rows: Array, alone: bool = False, times: Array | float = 1.0) -> Table:
        some = self.table.take(rows)
        values = some.read()
        weights = times * (np.ones(len(rows)) if some.weights is None else some.weights)
        marks = values[self.roles["boundaries"][0]]
        marks[(alone | begins_run(rows, weights)) & (marks == 0)] = CUT
        return replace(some, blocks=(values.T,), weights=weights)

    def worst_rows(self, score: Callable[[Batch], Array], count: int, workers: Workers) -> Array:
        """Few, since a sample cuts each out of its run, and so loses the moves beside it."""
        return super().worst_rows(score, min(count, self.n_rows // ROWS_TO_EACH_WORST), workers)

    def sample(self, size: int, keep: Array | None = None) -> Rows:
        """One run from each of many stretches, and the rows in `keep` for themselves alone."""
        if size >= self.n_rows:
            return self
        total = self.table.total
        times = times_in_runs(self._bounds, size, RUN_LENGTH, np.random.default_rng(0))
        if keep is not None:
            times[keep] = 1
        some = self.some(rows := np.flatnonzero(times), times=times[rows])
        return self.like(some.scaled(total / some.total), row_weight=total / len(rows))

    @property
    def _lengths(self) -> Array:
        return np.asarray(np.diff(self._bounds))

    @property
    def _n_sequences(self) -> int:
        weights, firsts = self.table.weights, self._bounds[:-1]
        return len(firsts) if weights is None else int(np.count_nonzero(weights[firsts]))

    @property
    def has_many_units(self) -> bool:
        return self._n_sequences >= FEWEST_TO_RESAMPLE

    def _require_many(self) -> None:
        if not self.has_many_units:
            raise InputError(
                f"This method compares whole sequences, and needs {FEWEST_TO_RESAMPLE}, not "
                f"{self._n_sequences}. Use method='information'."
            )

    def resample(self, rng: np.random.Generator) -> Rows:
        self._require_many()
        return super().resample(rng)

    def products(self) -> Callable[[Batch, Array], Array]:
        self._require_many()
        return super().products()
