"""The columns' moments, each from the rows in which its pair of columns is seen."""

from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows


class PairwiseMoments(NamedTuple):
    counts: Array
    """(columns, columns): the weight of the rows in which both are seen."""
    means: Array
    variances: Array
    correlations: Array
    """0 for a pair that does not vary in the rows that it shares."""
    has_gaps: bool

    @classmethod
    def of(cls, rows: AnyRows, workers: Workers) -> PairwiseMoments:
        # About values of the data, offsets cancel nothing and a constant's variance is exactly 0.
        origin = np.nan_to_num(np.fmax.reduce(rows.in_memory.table.read(slice(1000)), axis=1))
        totals = rows.fold(partial(_sums, origin), tree.add, workers)
        counts = totals["counts"] + np.zeros(totals["products"].shape)
        shifts, squares, products = (
            totals[name] / np.maximum(counts, 1e-300) for name in ("sums", "squares", "products")
        )
        deviations = np.sqrt(np.maximum(squares - shifts**2, 0))
        varies = deviations > 1e-7 * np.abs(shifts)
        scales = np.where(varies & varies.T, deviations * deviations.T, np.inf)
        return cls(
            counts,
            origin + shifts.diagonal(),
            (deviations * varies).diagonal() ** 2,
            (products - shifts * shifts.T) / scales,
            bool(totals["gaps"]),
        )


def _sums(origin: Array, batch: Batch) -> Tree:
    """Cell (i, j) is a sum for column i, over the rows in which column j is seen too."""
    values = batch.values - origin[:, None]
    if batch.complete:
        seen = np.ones((1, values.shape[1]))
    else:
        seen, values = 1.0 - np.isnan(values), np.nan_to_num(values)
    weighted = values * batch.weights
    return {
        "counts": seen * batch.weights @ seen.T,
        "sums": weighted @ seen.T,
        "squares": weighted * values @ seen.T,
        "products": weighted @ values.T,
        "gaps": np.array(float(not batch.complete)),
    }
