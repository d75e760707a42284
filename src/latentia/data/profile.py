"""What each column's distinct values say about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch
from latentia.data.rows import Rows
from latentia.errors import InputError
from latentia.kernels import sketch

SMALLEST_RANGE = 1e-100
ROUNDING_UNITS = 8  # values this close, such as 0.3 and 0.1 × 3, are one value
DUST, VOID = 1e-11, 1e6  # of a column's largest value, and the ratio of real gaps to dust
WIDTH = 1e-5  # of a column's scale: the deviation that it is given if it has none of its own


@dataclass(frozen=True)
class ColumnProfile:
    """One entry for each column. None of them depends on the order of the rows."""

    low: Array
    high: Array
    middle: Array
    """A central value that outliers do not move."""
    n_distinct: Array
    """Exact for small tables and for a few values, and otherwise at most about a thousand."""
    step: Array
    """The smallest gap between distinct values: the rounding, if any. 0 for a constant."""
    spread: Array
    """The range that the values would cover if all gaps were the typical one. 0 for a constant.

    Unlike a standard deviation, it ignores outliers and the distance between groups.
    """

    def select(self, columns: Array | slice) -> ColumnProfile:
        return ColumnProfile(**{name: values[columns] for name, values in vars(self).items()})


def constant_variances(columns: ColumnProfile) -> Array:
    """What each column is given if it has none."""
    size = np.where(columns.low == 0, 1.0, np.abs(columns.low))
    return np.asarray(np.maximum(WIDTH * size, 1e-100) ** 2)


class Sketch(NamedTuple):
    """Each column's extremes and a sample of its distinct values."""

    kept: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, batches: Iterable[Batch], n_columns: int) -> Sketch:
        kept, (low, high) = sketch.empty(n_columns), np.full((2, n_columns), np.nan)
        for batch in batches:
            sketch.insert(batch.values, kept, low, high)
        return cls(kept, low, high)

    def merged(self, other: Sketch) -> Sketch:
        kept = sketch.merged(self.kept, other.kept)
        return Sketch(kept, np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def values(self) -> Array:
        return np.column_stack([sketch.values(self.kept, self.low), self.low, self.high])


def profile(rows: Rows) -> ColumnProfile:
    """The profile of each column, from one pass over the rows."""
    if rows.n_rows <= sketch.CAPACITY:
        columns = profile_of(rows.block().without_roles().values[:, : rows.n_rows])
    else:
        batches = (rows.batch(index).without_roles() for index in range(rows.n_batches))
        columns = profile_of(Sketch.of(batches, rows.table.n_columns).values())
    tiny = np.flatnonzero((columns.n_distinct > 1) & (columns.high - columns.low < SMALLEST_RANGE))
    if tiny.size:
        raise InputError(
            f"The values in {rows.table.name_columns(tiny)} differ by less than the limit of "
            f"{SMALLEST_RANGE:g}. Use smaller units."
        )
    return columns


def profile_of(values: Array) -> ColumnProfile:
    """`values` is (columns, rows). A column with none has NaN for its low, high and middle."""
    values, columns = np.sort(values), np.arange(len(values))
    if np.isnan(values[:, -1]).any():
        values = np.fmax.accumulate(values, axis=1)
    gaps = np.diff(values)
    size = np.maximum(np.abs(values[:, 1:]), np.abs(values[:, :-1]))
    is_gap = gaps > ROUNDING_UNITS * np.finfo(float).eps * size
    is_gap &= gaps > _dust(np.where(is_gap, gaps, np.inf), size.max(axis=1, initial=0))[:, None]
    n_gaps = is_gap.sum(axis=1)
    middle = values[columns, np.argmax(2 * is_gap.cumsum(axis=1) >= n_gaps[:, None], axis=1)]
    gaps = np.sort(np.where(is_gap, gaps, np.inf))
    gaps[n_gaps == 0] = 0.0
    typical = gaps[columns, np.maximum(n_gaps - 1, 0) // 2]
    return ColumnProfile(
        values[:, 0], values[:, -1], middle, n_gaps + 1, gaps[:, 0], typical * n_gaps
    )


def _dust(gaps: Array, sizes: Array) -> Array:
    """Each column's largest gap that arithmetic has left, as between 0 and sin(π), or else 0.

    Dust is about the size of the rounding errors of the column's large values, and far below every
    real gap. Real values can be so too, beside a huge outlier, but are many and all at one end.
    """
    dust = np.zeros(len(gaps))
    for j in np.flatnonzero(gaps.min(axis=1, initial=np.inf) < DUST * sizes):
        own = gaps[j, gaps[j] < np.inf]
        is_fine = own < DUST * sizes[j]
        if is_fine.all() or not is_fine.any():
            continue
        fine, coarse = own[is_fine].max(), own[~is_fine].min()
        is_beside_outliers = 2 * is_fine.sum() > len(own) and np.diff(is_fine).sum() == 1
        if coarse * np.finfo(float).eps / 16 < fine < coarse / VOID and not is_beside_outliers:
            dust[j] = fine
    return dust
