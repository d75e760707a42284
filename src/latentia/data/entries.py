"""A batch's rows as sparse entries, and the two sums that families take over them."""

from typing import Any, NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import aligned
from latentia.kernels import entries as kernels
from latentia.kernels.simd import SHORT

_ONES = np.empty(0)


class Entries(NamedTuple):
    """See `latentia.kernels.entries`."""

    bounds: Array
    indices: Array
    amounts: Array = _ONES

    @classmethod
    def of_codes(cls, codes: Array, sizes: Array) -> Entries:
        """From (columns, rows) of codes or NaN, where column j has `sizes[j]` codes."""
        return cls(*kernels.of_codes(codes, np.cumsum(sizes, dtype=np.int64) - sizes))

    @classmethod
    def of_amounts(cls, amounts: Array) -> Entries:
        """From (indices, rows), leaving out zeros and NaN."""
        rows, indices = np.nonzero(amounts.T > 0)
        bounds = np.r_[0, np.bincount(rows, minlength=amounts.shape[1]).cumsum()]
        return cls(bounds, indices.astype(np.uint32), amounts[indices, rows].astype(np.float64))

    @classmethod
    def of_sparse(cls, rows: Any, length: int) -> Entries:
        bounds = np.pad(rows.indptr.astype(np.int64), (0, length - rows.shape[0]), "edge")
        return cls(bounds, rows.indices.astype(np.uint32), rows.data.astype(np.float64))

    def sum_by_row(self, table: Array, out: Array | None = None) -> Array:
        """For `table` (…, indices), each row's sum of amount × table, as (…, rows)."""
        length = len(self.bounds) - 1
        if out is None:
            out = aligned(table.size // table.shape[-1], length).reshape(*table.shape[:-1], length)
            out[:] = 0.0
        kernels.sum_by_row(
            *self, across(table.reshape(-1, table.shape[-1])), out.reshape(-1, length)
        )
        return out

    def sum_by_index(self, r: Array, size: int) -> Array:
        """For `r` (…, rows), each index's sum of amount × r, as (…, size)."""
        lines = r.reshape(-1, r.shape[-1])
        table = aligned(size, -(-len(lines) // SHORT) * SHORT)
        table[:] = 0.0
        kernels.sum_by_index(*self, lines, table)
        return np.ascontiguousarray(table.T[: len(lines)]).reshape(*r.shape[:-1], size)


def across(lines: Array) -> Array:
    """(components, cells) as (cells, components), padded with copies of the first component."""
    out = aligned(lines.shape[1], -(-len(lines) // SHORT) * SHORT)
    out[:, : len(lines)], out[:, len(lines) :] = lines.T, lines[0, :, None]
    return out
