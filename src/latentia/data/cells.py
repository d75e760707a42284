"""A non-negative matrix in blocks of rows, with the products that a factorisation takes of it.

Factors are (components, rows) and (components, columns). "Cells" are an array like a block's
`values`: all of a dense block's, or a sparse one's entries. Missing ones have the value 0.
"""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.reduce import Batched
from latentia.core.tree import Array
from latentia.data.batches import padded
from latentia.data.entries import Entries
from latentia.data.table import LARGEST_VALUE, Table
from latentia.errors import InputError
from latentia.kernels.nmf import at_entries
from latentia.kernels.simd import SHORT

DENSE_CELLS, ENTRIES_PER_COLUMN, LEAST_ENTRIES = 1 << 16, 64, 50_000  # of a block
LEAST_ROWS = 128


@dataclass(frozen=True)
class DenseBlock:
    index: int
    span: slice
    values: Array
    seen: Array | None
    """Each cell's weight, if any is missing. The values are multiplied by it."""

    def fitted(self, of_rows: Array, of_columns: Array) -> Array:
        return np.asarray(of_rows.T @ of_columns)

    def times(self, cells: Array, factors: Array, by_row: bool) -> Array:
        """For each row, or else each column, the sum of its cells × the other side's factors."""
        return np.asarray(factors @ (cells.T if by_row else cells))

    def over_seen(self, factors: Array, by_row: bool) -> Array:
        """As `times`, for cells of 1 where seen. If all are seen, the result has one column."""
        if self.seen is None:
            return np.asarray(factors.sum(axis=1, keepdims=True))
        return self.times(self.seen, factors, by_row)

    @property
    def is_complete(self) -> bool:
        return self.seen is None

    def holding(self, cells: Array) -> DenseBlock:
        return replace(self, values=cells)


@dataclass(frozen=True)
class SparseBlock:
    index: int
    span: slice
    entries: Entries
    missing: Entries | None
    n_columns: int

    @property
    def values(self) -> Array:
        return self.entries.amounts

    def fitted(self, of_rows: Array, of_columns: Array) -> Array:
        return at_entries(*self.entries[:2], _across(of_rows), _across(of_columns))

    def times(self, cells: Array, factors: Array, by_row: bool) -> Array:
        return self._sum(self.entries._replace(amounts=cells), factors, by_row)

    def _sum(self, entries: Entries, factors: Array, by_row: bool) -> Array:
        n_rows = self.span.stop - self.span.start
        if by_row:
            return np.ascontiguousarray(entries.sum_by_row(factors)[:, :n_rows])
        lines = np.zeros((len(factors), len(entries.bounds) - 1))
        lines[:, :n_rows] = factors
        return entries.sum_by_index(lines, self.n_columns)

    def over_seen(self, factors: Array, by_row: bool) -> Array:
        totals: Array = factors.sum(axis=1, keepdims=True)
        if self.missing is None:
            return totals
        left = totals - self._sum(self.missing, factors, by_row)
        return np.where(left > 1e-12 * totals, left, 0.0)

    @property
    def is_complete(self) -> bool:
        return self.missing is None

    def holding(self, cells: Array) -> SparseBlock:
        return replace(self, entries=self.entries._replace(amounts=cells))


type Block = DenseBlock | SparseBlock


def _across(factors: Array) -> Array:
    out = np.zeros((factors.shape[1], -(-len(factors) // SHORT) * SHORT))
    out[:, : len(factors)] = factors.T
    return out


class Cells(Batched):
    row_weight = 1.0

    def __init__(self, table: Table) -> None:
        self.table, self.n_rows, self.n_columns = table, table.n_rows, table.n_features
        self.n_missing = 0
        if table.sparse is None:
            is_whole = len(table.blocks) == 1
            matrix = np.ascontiguousarray(table.blocks[0] if is_whole else table.read().T, float)
            matrix = matrix if matrix.flags.writeable else matrix.copy()  # as kernels require
            n_blocks = min(matrix.size / DENSE_CELLS, self.n_rows / LEAST_ROWS)
        else:
            matrix = table.sparse
            n_blocks = matrix.nnz / max(ENTRIES_PER_COLUMN * self.n_columns, LEAST_ENTRIES)
            n_blocks = max(n_blocks, 3 * (matrix.nnz > LEAST_ENTRIES))
        self.n_batches = 1 if n_blocks < 3 else 2 * math.floor(n_blocks / 2)
        ends = [self.n_rows * i // self.n_batches for i in range(self.n_batches + 1)]
        read = self._dense if table.sparse is None else self._sparse
        self.blocks: list[Block] = [
            read(matrix, i, slice(*ends[i : i + 2])) for i in range(self.n_batches)
        ]

    def batch(self, index: int) -> Block:
        return self.blocks[index]

    @property
    def n_seen(self) -> int:
        return self.n_rows * self.n_columns - self.n_missing

    @cached_property
    def mean(self) -> float:
        return float(sum(block.values.sum() for block in self.blocks)) / max(self.n_seen, 1)

    def totals(self) -> tuple[Array, Array]:
        """The sum of each row, and the sum of each column."""
        across, down = np.ones((1, self.n_columns)), np.ones((1, self.n_rows))
        of_rows = np.hstack([block.times(block.values, across, True) for block in self.blocks])
        of_columns = [
            block.times(block.values, down[:, block.span], False) for block in self.blocks
        ]
        return of_rows[0], np.sum(of_columns, axis=0)[0]

    def seen_in_columns(self) -> Array:
        ones = np.ones((1, self.n_rows))
        each = [block.over_seen(ones[:, block.span], False)[0] for block in self.blocks]
        return np.asarray(sum(each, np.zeros(self.n_columns)))

    def over_seen(self, of_columns: Array) -> Array:
        """For each row, the sum of `of_columns` over its cells that are not missing."""
        sums = np.empty(self.n_rows)
        for block in self.blocks:
            sums[block.span] = block.over_seen(of_columns[None], True)[0]
        return sums

    def scaled(self, of_rows: Array, of_columns: Array) -> Cells:
        """With each cell multiplied by its row's and its column's number."""
        scaled = copy.copy(self)
        vars(scaled).pop("mean", None)
        scaled.blocks = [
            block.holding(block.values * block.fitted(of_rows[None, block.span], of_columns[None]))
            for block in self.blocks
        ]
        return scaled

    def _dense(self, matrix: Array, index: int, span: slice) -> Block:
        values = matrix[span]
        if _is_in_range(values):
            return DenseBlock(index, span, values, None)
        if (bad := np.argwhere((values < 0) | (values > LARGEST_VALUE))).size:
            self._refuse(values[*bad[0]], span.start + bad[0, 0], bad[0, 1])
        self.n_missing += int((is_missing := np.isnan(values)).sum())
        return DenseBlock(index, span, np.where(is_missing, 0.0, values), 1.0 - is_missing)

    def _sparse(self, matrix: Any, index: int, span: slice) -> Block:
        rows, length = matrix[span].astype(float), padded(span.stop - span.start)
        missing = None
        if not _is_in_range(rows.data):
            if (bad := np.flatnonzero((rows.data < 0) | (rows.data > LARGEST_VALUE))).size:
                row = span.start + rows.indptr.searchsorted(bad[0], "right") - 1
                self._refuse(rows.data[bad[0]], row, rows.indices[bad[0]])
            holes = rows.copy()
            holes.data, rows.data = 1.0 * np.isnan(rows.data), np.nan_to_num(rows.data)
            holes.eliminate_zeros()
            missing, self.n_missing = Entries.of_sparse(holes, length), self.n_missing + holes.nnz
        return SparseBlock(index, span, Entries.of_sparse(rows, length), missing, self.n_columns)

    def _refuse(self, value: float, row: int, column: int) -> None:
        cause = "Negative values in data cannot be factorised" if value < 0 else "It is too large"
        raise InputError(f"The value in {self.table.place(column, row)} is {value:g}. {cause}.")


def _is_in_range(values: Array) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= LARGEST_VALUE)
