"""Sums over the entries of sparse rows: of categories, counts, and patterns of missing cells.

Row i has the entries `bounds[i]` to `bounds[i + 1]`. Each has an index into a table, and an
amount, which is 1 if `amounts` is empty. Tables are (indices, components padded to `SHORT`).
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import SHORT, load_short, short, store

STRIP = 32  # rows that are turned from one layout to the other at a time


@kernel
def of_codes(codes: Array, offsets: Array) -> tuple[Array, Array]:
    """The bounds and indices of (columns, rows) of codes, each column's from its own offset."""
    d, n = codes.shape
    bounds, indices, count = np.zeros(n + 1, np.int64), np.empty(d * n, np.uint32), 0
    for i in range(n):
        for j in range(d):
            if not math.isnan(codes[j, i]):
                indices[count] = offsets[j] + int(codes[j, i])
                count += 1
        bounds[i + 1] = count
    return bounds, indices[:count]


@kernel
def sum_by_row(bounds: Array, indices: Array, amounts: Array, table: Array, out: Array) -> None:
    """Add to `out` (components, rows) the sum of each row's lines of `table`."""
    n_components, n = out.shape
    sums = np.empty((STRIP, SHORT))
    for first in range(0, n_components, SHORT):
        for start in range(0, n, STRIP):
            for i in range(STRIP):
                running = short(0.0)
                for entry in range(np.uint64(bounds[start + i]), np.uint64(bounds[start + i + 1])):
                    line = load_short(table, indices[entry], first)
                    running = running + (line * amounts[entry] if len(amounts) else line)
                store(sums, i, 0, running)
            for k in range(min(SHORT, n_components - first)):
                for i in range(STRIP):
                    out[first + k, start + i] += sums[i, k]


@kernel
def sum_by_index(bounds: Array, indices: Array, amounts: Array, r: Array, table: Array) -> None:
    """Add each row's responsibilities `r` (components, rows) to its lines of `table`."""
    n_components, n = r.shape
    turned = np.zeros((STRIP, SHORT))
    for first in range(0, n_components, SHORT):
        for start in range(0, n, STRIP):
            for k in range(min(SHORT, n_components - first)):
                for i in range(STRIP):
                    turned[i, k] = r[first + k, start + i]
            for i in range(STRIP):
                shares = load_short(turned, i, 0)
                for entry in range(np.uint64(bounds[start + i]), np.uint64(bounds[start + i + 1])):
                    term = shares * amounts[entry] if len(amounts) else shares
                    index = indices[entry]
                    store(table, index, first, load_short(table, index, first) + term)
