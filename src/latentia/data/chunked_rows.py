"""Chunks as the engine sees them: the same passes as over `Rows`, and a sample in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from latentia.core.reduce import ALONE, Combine, Workers
from latentia.core.tree import Array
from latentia.data.batches import Batch
from latentia.data.chunks import Chunks
from latentia.data.rows import Rows, lowest
from latentia.data.stacking import stacked
from latentia.data.table import Table

type _Scored = tuple[Array, Table]


@dataclass(eq=False)
class ChunkedRows:
    chunks: Chunks
    """Each is a `Rows`."""
    in_memory: Rows
    is_in_memory: bool
    n_rows: int
    n_jobs: int | None
    row_weight = 1.0

    @property
    def table(self) -> Table:
        """The sample's table, which has the columns and the total weight of all the rows."""
        return self.in_memory.table

    def __reduce__(self) -> Any:
        return type(None), ()  # a model that refers to its rows leaves them behind when it is sent

    def fold[Result](
        self, task: Callable[[Batch], Result], combine: Combine[Result], workers: Workers = ALONE
    ) -> Result:
        return self.chunks.fold(lambda rows: rows.fold(task, combine), combine, self.n_jobs)

    def _like(self, chunks: Chunks, n_rows: int) -> ChunkedRows:
        """Other rows. They are never of a subclass, whose passes are for these rows alone."""
        return ChunkedRows(chunks, self.in_memory, self.is_in_memory, n_rows, self.n_jobs)

    def blocks(self, count: int) -> list[ChunkedRows]:
        parts = self.chunks.parts(count, self._units)
        return [self._like(part, sum(part.sizes)) for part in parts]

    def worst_rows(self, score: Callable[[Batch], Array], count: int, workers: Workers) -> Array:
        """The worst of all the rows replace the sample's rows that score as badly."""
        in_memory = self.in_memory
        scores, worst = self.chunks.fold(
            partial(_worst_of, score, count), partial(_worst_of_both, count), self.n_jobs
        )
        rest = in_memory.some(np.flatnonzero(in_memory.each_row(score, workers) > scores.max()))
        if not rest.n_rows or worst.total >= in_memory.total:
            return np.empty(0, np.intp)
        table = stacked([rest.scaled((in_memory.total - worst.total) / rest.total), worst])
        self.in_memory = in_memory.like(table, row_weight=in_memory.row_weight)
        self.in_memory.standardiser = in_memory.standardiser
        return np.arange(rest.n_rows, table.n_rows)

    @cached_property
    def _units(self) -> list[float]:
        return [own or 0.0 for own in self.chunks.each(lambda rows: rows.n_units, self.n_jobs)]

    def resample(self, rng: np.random.Generator) -> ChunkedRows:
        self.in_memory.products()  # which refuses too few sequences
        return self._like(self.chunks.resampled(_redrawn, self._units, rng), self.n_rows)

    def products(self) -> Callable[[Batch, Array], Array]:
        return self.in_memory.products()


type AnyRows = Rows | ChunkedRows


def _redrawn(rows: Rows, count: int, seed: int) -> Rows:
    return rows.redrawn(count, np.random.default_rng(seed))


def _worst_of(score: Callable[[Batch], Array], count: int, rows: Rows) -> _Scored:
    scores = rows.each_row(score)
    places = _lowest_or_one(scores, count)
    return scores[places], rows.some(places, alone=True)


def _worst_of_both(count: int, left: _Scored, right: _Scored) -> _Scored:
    places = _lowest_or_one(scores := np.r_[left[0], right[0]], count)
    return scores[places], stacked([left[1], right[1]]).take(places)


def _lowest_or_one(scores: Array, count: int) -> Array:
    return np.union1d(lowest(scores, count), [scores.argmin()])
