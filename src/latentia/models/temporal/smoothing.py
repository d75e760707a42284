"""Smoothed series, from which starts are made."""

import numpy as np

from latentia.core.tree import Array


def moving_average(cells: Array, span: int) -> Array:
    """Of (columns, steps), over a centred window that is cut short at the ends."""
    if span == 1:
        return cells
    sums, steps = np.pad(cells.cumsum(axis=1), ((0, 0), (1, 0))), np.arange(cells.shape[1])
    low, high = np.maximum(steps - span // 2, 0), np.minimum(steps + span // 2 + 1, len(steps))
    return np.ascontiguousarray((sums[:, high] - sums[:, low]) / (high - low))
