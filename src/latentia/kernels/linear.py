"""Regressions on a batch, one in each line. Coefficients have the intercept first."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, load, store, total, wide

STRIP = 512  # rows, whose products stay in the first cache


@kernel
def gaussian_residuals(
    coefficients: Array, x: Array, y: Array, halves: Array, peaks: Array, out: Array, logs: Array
) -> None:
    """`out` gets the residuals of `y` (1, rows), and `logs` any peaks - halves × their squares."""
    for line in range(len(coefficients)):
        for i in range(0, y.shape[1], WIDE):
            mean = wide(coefficients[line, 0])
            for j in range(len(x)):
                mean = mean + coefficients[line, 1 + j] * load(x, j, i)
            residual = load(y, 0, i) - mean
            store(out, line, i, residual)
            if len(logs):
                store(logs, line, i, peaks[line] - halves[line] * residual * residual)


@kernel
def residual_sums(x: Array, residuals: Array, weights: Array) -> Array:
    """Each line's sums of its residuals times 1, each of `x`, and themselves, by any `weights`."""
    (n_lines, n), sums = residuals.shape, np.zeros((len(residuals), len(x) + 2))
    weighted = np.empty((1, STRIP))
    for start in range(0, n, STRIP):
        rows = min(STRIP, n - start)
        for line in range(n_lines):
            first = second = wide(0.0)
            for i in range(0, rows, WIDE):
                residual = load(residuals, line, start + i)
                product = residual * load(weights, line, start + i) if len(weights) else residual
                store(weighted, 0, i, product)
                first, second = first + product, second + product * residual
            sums[line, 0] += total(first)
            sums[line, len(x) + 1] += total(second)
            for j in range(len(x)):
                first = wide(0.0)
                for i in range(0, rows, WIDE):
                    first = first + load(weighted, 0, i) * load(x, j, start + i)
                sums[line, 1 + j] += total(first)
    return sums
