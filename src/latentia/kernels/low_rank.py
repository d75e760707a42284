"""Rows under means + loadings × factors + noise, for many components. Missing cells count as 0.

`loadings` are (components, columns, factors), and `factors` are (components × factors, rows).
Residuals are formed cell by cell, so a tiny noise variance cancels nothing.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, if_greater, load, store, total, wide

STRIP = 256


@kernel
def project(x: Array, means: Array, loadings: Array, out: Array) -> None:
    """Fill `out`, which is shaped like `factors`, with loadingsᵀ (x - means)."""
    n_components, d, q = loadings.shape
    for i in range(0, x.shape[1], WIDE):
        for k in range(n_components):
            for f in range(0, q, 3):
                g, h = min(f + 1, q - 1), min(f + 2, q - 1)
                first = second = third = wide(0.0)
                for j in range(d):
                    centred = load(x, j, i) - means[k, j]
                    centred = if_greater(centred, wide(-np.inf), centred, wide(0.0))
                    first = first + loadings[k, j, f] * centred
                    second = second + loadings[k, j, g] * centred
                    third = third + loadings[k, j, h] * centred
                store(out, k * q + f, i, first)
                store(out, k * q + g, i, second)
                store(out, k * q + h, i, third)


@kernel
def _residuals(
    x: Array, j: int, start: int, mean: float, loadings: Array, factors: Array, out: Array
) -> None:
    """Write one component's residuals in a strip of column `j` to `out`."""
    for i in range(start, min(start + STRIP, x.shape[1]), WIDE):
        residual = load(x, j, i) - mean
        for f in range(len(factors)):
            residual = residual - loadings[j, f] * load(factors, f, i)
        store(out, 0, i - start, if_greater(residual, wide(-np.inf), residual, wide(0.0)))


@kernel
def misfits(x: Array, means: Array, loadings: Array, factors: Array, precisions: Array) -> Array:
    """Each row's Σ precision × residual², as (components, rows)."""
    (n_components, d, q), n = loadings.shape, x.shape[1]
    out, strip = np.zeros((n_components, n)), np.empty((1, STRIP))
    for start in range(0, n, STRIP):
        for k in range(n_components):
            own, weights = factors[k * q : (k + 1) * q], loadings[k]
            for j in range(d):
                _residuals(x, j, start, means[k, j], weights, own, strip)
                for i in range(start, min(start + STRIP, n), WIDE):
                    residual = load(strip, 0, i - start)
                    store(out, k, i, load(out, k, i) + residual * residual * precisions[k, j])
    return out


@kernel
def residual_moments(x: Array, means: Array, loadings: Array, factors: Array, r: Array) -> Array:
    """For each component and column, Σ r × residual times each factor, times 1, and squared."""
    (n_components, d, q), n = loadings.shape, x.shape[1]
    out, strip = np.zeros((n_components, d, q + 2)), np.empty((1, STRIP))
    for start in range(0, n, STRIP):
        stop = min(start + STRIP, n)
        for k in range(n_components):
            own, weights = factors[k * q : (k + 1) * q], loadings[k]
            for j in range(d):
                _residuals(x, j, start, means[k, j], weights, own, strip)
                sums = squares = wide(0.0)
                for i in range(start, stop, WIDE):
                    residual = load(strip, 0, i - start)
                    weighted = residual * load(r, k, i)
                    sums, squares = sums + weighted, squares + weighted * residual
                    store(strip, 0, i - start, weighted)
                out[k, j, q] += total(sums)
                out[k, j, q + 1] += total(squares)
                for f in range(q):
                    sums = wide(0.0)
                    for i in range(start, stop, WIDE):
                        sums = sums + load(strip, 0, i - start) * load(own, f, i)
                    out[k, j, f] += total(sums)
    return out
