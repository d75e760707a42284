"""Transposes the user's (rows, columns) into a batch's (columns, rows)."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel

STRIP = 32


@kernel
def transpose(rows: Array, out: Array) -> None:
    """Fill the start of each line of `out`. NumPy would read `rows` once for each column."""
    n, d = rows.shape
    for start in range(0, n, STRIP):
        for j in range(d):
            for i in range(np.uint64(start), np.uint64(min(start + STRIP, n))):
                out[j, i] = rows[i, j]
