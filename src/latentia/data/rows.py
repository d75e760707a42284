"""A table as the engine sees it: batches, and samples of itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from latentia.core.reduce import ALONE, Batched, Workers
from latentia.core.tree import Array
from latentia.data.batches import Batch, Roles, aligned, padded
from latentia.data.table import Table
from latentia.kernels.layout import transpose

LARGEST_COPY = 1 << 25  # cells; a larger table is read again on every pass, and never copied
LEAST_NARROW = 1 << 22  # cells, from which rows that came as float32 are kept so
LEAST_TRANSPOSED = 1 << 16  # cells; fewer stay in cache while NumPy does it
MOST_KEPT_OF_A_CLASS = 30


class Rows(Batched):
    """A table cut into batches.

    `batch_rows` gives the length of a batch for a number of rows. Rows are checked as they are
    first read.
    """

    def __init__(
        self,
        table: Table,
        batch_rows: Callable[[int], int],
        roles: Roles,
        *,
        row_weight: float = 1.0,
        reused: bool = True,
    ) -> None:
        self.table, self.n_rows, self.row_weight = table, table.n_rows, row_weight
        self.length = batch_rows(self.n_rows)
        self.n_batches = math.ceil(self.n_rows / self.length)
        self.standardiser: Array | None = None
        """Each column's centre and signed reciprocal scale, which `sample` needs."""
        self.roles = roles
        self._batch_rows = batch_rows
        self._keep = reused and self.n_rows * table.n_columns <= LARGEST_COPY
        self._batches: dict[int, Batch] = {}
        self._complete: dict[tuple[int, int], bool] = {}
        self._ones = aligned(1, self.length)
        self._ones[:] = 1.0

    def __sizeof__(self) -> int:
        """Dask uses this to decide when a worker must spill to disk."""
        return sum(block.nbytes for block in self.table.blocks)

    @property
    def total(self) -> float:
        return self.table.total

    def span(self, index: int) -> slice:
        """The rows of a batch."""
        return slice(index * self.length, min((index + 1) * self.length, self.n_rows))

    def batch(self, index: int) -> Batch:
        if (batch := self._batches.get(index)) is None:
            batch = self._read(self.span(index))
            if self._keep:
                self._batches[index] = (
                    replace(batch, values=batch.values.astype(np.float32))
                    if self._is_narrow
                    else batch
                )
        elif self._is_narrow:
            values = aligned(*batch.values.shape)
            values[:] = batch.values
            return replace(batch, values=values)
        return batch

    @cached_property
    def _is_narrow(self) -> bool:
        """Widening a batch for each pass costs little, and saves half of the copy's memory."""
        is_large = self.n_rows * self.table.n_columns >= LEAST_NARROW and not self.roles
        return is_large and all(np.can_cast(own.dtype, np.float32) for own in self.table.blocks)

    @property
    def has_many_units(self) -> bool:
        """Whether there are enough independent ones for the sandwich and the bootstrap."""
        return True

    def products(self) -> Callable[[Batch, Array], Array]:
        return partial(_products, 1 + self.table.weighting.is_sampling)

    def like(self, table: Table, **options: Any) -> Rows:
        """Other rows of the same columns."""
        return type(self)(table, self._batch_rows, self.roles, **options)

    def blocks(self, count: int) -> list[Rows]:
        edges = np.unique(self._edges_near(np.arange(count + 1) * self.n_rows // count)).tolist()
        return [self.like(self.table.take(slice(*ends))) for ends in pairwise(edges)]

    def _edges_near(self, wanted: Array) -> Array:
        return wanted

    def worst_rows(self, score: Callable[[Batch], Array], count: int, workers: Workers) -> Array:
        return lowest(self.each_row(score, workers), count)

    def each_row(self, job: Callable[[Batch], Array], workers: Workers = ALONE) -> Array:
        return np.concatenate(self.fold(lambda batch: [job(batch)], list.__iadd__, workers))

    def some(self, rows: Array, alone: bool = False) -> Table:
        """A table of these rows. With `alone`, each step of a sequence becomes its own run."""
        return self.table.take(rows)

    def load(self, spread: Callable[[Callable[[int], object], int], object]) -> None:
        """Read the batches that will be kept, by a `map` that may use threads."""
        if self._keep:
            spread(lambda index: self.batch(index).n_rows, self.n_batches)

    def block(self) -> Batch:
        return self.batch(0) if self.n_batches == 1 else self._whole

    @cached_property
    def _whole(self) -> Batch:
        return self._read(slice(0, self.n_rows))

    def _read(self, rows: slice) -> Batch:
        table, count = self.table, rows.stop - rows.start
        values = aligned(table.n_columns, padded(count))
        _copy(table, rows, values)
        values[:, count:] = values[:, :1]
        if (complete := self._complete.get((rows.start, count))) is None:
            complete = self._complete[rows.start, count] = table.is_complete(values, rows.start)
        weights = self._ones
        if table.weights is not None or count != self.length:
            weights = aligned(1, values.shape[1])
            weights[0, :count] = 1.0 if table.weights is None else table.weights[rows]
            weights[0, count:] = 0.0
        sparse = None if table.sparse is None else table.sparse[rows]
        return Batch(values, weights, count, complete, sparse).with_roles(self.roles)

    def sample(self, size: int, keep: Array | None = None) -> Rows:
        """Evenly spaced rows along a fixed direction, and each row in `keep` for itself alone.

        The weights add up to those of all the rows. Rows are chosen by their standardised values,
        so the sample is the same in any units and any order. It is also stratified, which puts
        its maximum nearer to that of all the rows.
        """
        order, own = self._order, self.table.weights
        is_kept = np.full(self.n_rows, size >= self.n_rows)
        is_kept[self._of_each_class] = True
        if keep is not None:
            is_kept[keep] = True
        is_kept = is_kept[order]
        kept, order = order[is_kept], order[~is_kept]
        size = min(size, len(order))
        row_weight = (
            (len(order) if own is None else own[order].sum()) / size if size else self.row_weight
        )
        marks = (np.arange(size) + 0.5) * row_weight
        places = marks.astype(np.intp) if own is None else own[order].cumsum().searchsorted(marks)
        weights = np.r_[np.full(size, row_weight), np.ones(len(kept)) if own is None else own[kept]]
        table = replace(self.table.take(np.r_[order[places], kept]), weights=weights)
        return self.like(table, row_weight=row_weight)

    def resample(self, rng: np.random.Generator) -> Rows:
        return self.redrawn(max(round(self.n_units), 2), rng)

    @property
    def _lengths(self) -> Array:
        """The rows in each independent unit."""
        return np.ones(self.n_rows, np.intp)

    @cached_property
    def _copies(self) -> Array:
        """How many independent units each stands for: its count, or under sampling weights 1."""
        lengths, weights = self._lengths, self.table.weights
        if weights is None or self.table.weighting.is_sampling:
            return np.ones(len(lengths))
        return np.asarray(weights[lengths.cumsum() - 1])

    @property
    def n_units(self) -> float:
        """The number of independent rows or sequences."""
        return float(self._copies.sum())

    def redrawn(self, count: int, rng: np.random.Generator) -> Rows:
        """`count` units, drawn with replacement."""
        table, size = self.table, len(self._copies)
        if table.weights is None or table.weighting.is_sampling:
            draws = np.bincount(rng.integers(size, size=count), minlength=size)
            each = 1 if table.weights is None else table.weights
        else:
            draws, each = rng.multinomial(count, self._copies / self.n_units), 1
        return self.like(replace(table, weights=draws.repeat(self._lengths) * each))

    @cached_property
    def _of_each_class(self) -> Array:
        """Some rows of each labelled class, which every sample includes."""
        if "labels" not in self.roles:
            return np.empty(0, np.intp)
        classes = self.table.column(self.roles["labels"][0])[self._order]
        members = (self._order[classes == known] for known in np.unique(classes[classes >= 0]))
        spaced = [rows[:: math.ceil(len(rows) / MOST_KEPT_OF_A_CLASS)] for rows in members]
        return np.concatenate([*spaced, self._order[:0]])

    @cached_property
    def _order(self) -> Array:
        assert self.standardiser is not None
        centre, scale = self.standardiser
        # Irrational steps, so that distinct rows on a grid get distinct keys.
        steps = np.cos(np.arange(self.table.n_features) * 2.399963 + 0.5)
        direction, keys = scale * steps[: len(scale)], np.empty(self.n_rows)
        for index in range(self.n_batches):
            batch = self.batch(index).without_roles()
            centred = batch.values[:, : batch.n_rows] - centre[:, None]
            if batch.complete:
                keys[self.span(index)] = direction @ centred
            else:
                standard = np.nan_to_num(centred * scale[:, None], nan=math.e / 10, copy=False)
                keys[self.span(index)] = steps[: len(scale)] @ standard
        if self.table.sparse is not None:
            keys += self.table.sparse @ steps[len(scale) :]
        return np.argsort(keys)


def _products(power: int, batch: Batch, scores: Array) -> Array:
    """A count repeats its unit's product, and a sampling weight multiplies both scores."""
    weights = batch.weights[0, : len(scores)]
    if "boundaries" in batch.roles:
        firsts = np.flatnonzero(batch.boundaries[: batch.n_rows])
        scores, weights = np.add.reduceat(scores, firsts), weights[firsts]
    return np.asarray(scores.T * weights**power @ scores)


def _copy(table: Table, rows: slice, values: Array) -> None:
    block = table.blocks[0][rows]
    is_plain = len(table.blocks) == 1 and block.dtype in ("f4", "f8") and block.flags.c_contiguous
    if is_plain and block.size >= LEAST_TRANSPOSED and block.shape[1] > 2 and block.flags.aligned:
        block.flags.writeable = False  # of this view alone, so that the kernel sees fewer types
        transpose(block, values)
    else:
        table.copy_rows(rows, values[:, : len(block)])


def lowest(scores: Array, count: int) -> Array:
    """The places of at most `count`. Ties are left out, so that the order does not matter."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.flatnonzero(scores < np.partition(scores, count)[count] - 1e-9)
