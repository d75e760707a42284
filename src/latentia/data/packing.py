"""Several columns of codes as one, so that a row takes a few lookups in place of many."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, padded
from latentia.data.entries import Entries

MOST_COMBINATIONS = 128  # of one pack: its table must stay in the nearest cache
ROWS_PER_COMBINATION = 32  # on fewer, making the table costs more than it saves


class Packed(NamedTuple):
    """Rows of packed codes, with the same two sums as `Entries`."""

    rows: Entries
    """Each row's combination in each pack."""
    combinations: Entries
    """Each combination's codes."""

    def sum_by_row(self, table: Array) -> Array:
        return self.rows.sum_by_row(self.combinations.sum_by_row(table))

    def sum_by_index(self, r: Array, size: int) -> Array:
        return self.combinations.sum_by_index(
            self.rows.sum_by_index(r, len(self.combinations.bounds) - 1), size
        )


def packed(batch: Batch, sizes: Array) -> Entries | Packed:
    """A batch's entries, packed if that is quicker. Column j has `sizes[j]` codes."""
    most = min(MOST_COMBINATIONS, batch.n_rows // ROWS_PER_COMBINATION)
    runs, strides, counts, combinations = _packs(tuple(sizes.tolist()), batch.complete, most)
    if 1.5 * len(runs) > len(sizes):
        return Entries.of_codes(batch.values, sizes)
    digits = batch.values if batch.complete else np.fmin(batch.values, sizes[:, None])
    codes = np.stack([strides[run] @ digits[run] for run in runs])
    return Packed(Entries.of_codes(codes, counts), combinations)


@lru_cache(16)
def _packs(
    sizes: tuple[int, ...], complete: bool, most: int
) -> tuple[list[slice], Array, Array, Entries]:
    """Each pack is a number in mixed radix, where a missing cell is one more digit."""
    radices, firsts = [size + (not complete) for size in sizes], [0]
    for j in range(1, len(sizes)):
        if math.prod(radices[firsts[-1] : j + 1]) > most or j - firsts[-1] == most:
            firsts.append(j)
    runs = list(map(slice, firsts, [*firsts[1:], len(sizes)], strict=False))
    counts = np.array([math.prod(radices[run]) for run in runs])
    strides = np.concatenate([np.cumprod([1.0, *radices[run][:-1]]) for run in runs])
    indices = np.full((max(run.stop - run.start for run in runs), padded(counts.sum())), np.nan)
    offsets = np.cumsum([0, *sizes])
    for run, end, count in zip(runs, counts.cumsum(), counts, strict=True):
        for line, j in enumerate(range(run.start, run.stop)):
            digits = np.arange(count) // strides[j] % radices[j]
            indices[line, end - count : end] = np.where(
                digits < sizes[j], offsets[j] + digits, np.nan
            )
    return runs, strides, counts, Entries.of_codes(indices, np.zeros(len(indices), int))
