"""Regressions on a batch, one in each line. Coefficients have the intercept first."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, load, store, total, wide

STRIP = 512  # rows, whose products stay in the first cache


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
