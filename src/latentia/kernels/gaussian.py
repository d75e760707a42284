"""Log-densities and moments of a batch, for many Gaussians with full covariance matrices.

Rows are centred on each component's own mean before any product is taken, so a large offset
cancels nothing. A whitener is the inverse of a covariance's Cholesky factor. Where there are
fewer whiteners than means, each serves an equal run of consecutive components.

Missing cells come as `patches`: each row's first missing cell, each cell's place in the flattened
batch, and its value under each component, which is written into the batch just before that
component reads it.
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import (
    NARROW,
    WIDE,
    load,
    load_narrow,
    narrow,
    store,
    total,
    wide,
)

STRIP = 512  # rows that every component visits while they are in cache
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)

type Patches = tuple[Array, Array, Array]


@kernel
def _patch(x: Array, patches: Patches, start: int, stop: int, k: int) -> None:
    bounds, places, fills = patches
    cells = x.reshape(-1)
    for cell in range(np.uint64(bounds[start]), np.uint64(bounds[stop])):
        cells[places[cell]] = fills[cell, k]


@kernel
def full_log_density(
    x: Array, means: Array, whiteners: Array, out: Array, patches: Patches | None
) -> None:
    """Fill `out` (components, rows), given lower-triangular whiteners."""
    d, n = x.shape
    head, sharing = d % 4, len(means) // len(whiteners)
    constants = np.empty(len(whiteners))
    for shared in range(len(whiteners)):
        constants[shared] = -d * HALF_LOG_TWO_PI
        for j in range(d):
            constants[shared] += math.log(whiteners[shared, j, j])
    for start in range(0, n, STRIP):
        for k in range(len(means)):
            s = k // sharing
            if patches is not None:
                _patch(x, patches, start, min(start + STRIP, n), k)
            for i in range(start, min(start + STRIP, n), WIDE):
                norm = wide(0.0)
                for j in range(head):  # the shortest rows of the triangle, one at a time
                    y0 = wide(0.0)
                    for m in range(j + 1):
                        y0 = y0 + whiteners[s, j, m] * (load(x, m, i) - means[k, m])
                    norm = norm + y0 * y0
                for j in range(head, d, 4):  # then four at a time, which share each load
                    y0 = y1 = y2 = y3 = wide(0.0)
                    for m in range(j + 4):
                        centred = load(x, m, i) - means[k, m]
                        y0 = y0 + whiteners[s, j, m] * centred
                        y1 = y1 + whiteners[s, j + 1, m] * centred
                        y2 = y2 + whiteners[s, j + 2, m] * centred
                        y3 = y3 + whiteners[s, j + 3, m] * centred
                    norm = norm + y0 * y0 + y1 * y1 + y2 * y2 + y3 * y3
                store(out, k, i, constants[s] - 0.5 * norm)


@kernel
def full_moments(
    x: Array, means: Array, r: Array, patches: Patches | None
) -> tuple[Array, Array, Array]:
    """Each component's count, and its sums and scatter matrix about `means`, weighted by `r`."""
    d, n = x.shape
    head = d % 4
    counts, sums, scatters = np.zeros(len(r)), np.zeros((len(r), d)), np.zeros((len(r), d, d))
    room = np.empty(4 * (STRIP + 8) + 8)
    skip = -(np.int64(room.ctypes.data) // 8) % 8  # to the start of a cache line
    weighted = room[skip : skip + 4 * (STRIP + 8)].reshape(4, STRIP + 8)
    for start in range(0, n, STRIP):
        rows = min(STRIP, n - start)
        for k in range(len(r)):
            if patches is not None:
                _patch(x, patches, start, start + rows, k)
            count = wide(0.0)
            for i in range(0, rows, WIDE):
                count = count + load(r, k, start + i)
            counts[k] += total(count)
            for j in range(d):
                first, mean, line = wide(0.0), means[k, j], (j - head) % 4
                for i in range(0, rows, WIDE):
                    product = load(r, k, start + i) * (load(x, j, start + i) - mean)
                    store(weighted, line, i, product)
                    first = first + product
                sums[k, j] += total(first)
                if j < head:  # the shortest rows of the triangle, one cell at a time
                    for m in range(j + 1):
                        second, mean = wide(0.0), means[k, m]
                        for i in range(0, rows, WIDE):
                            centred = load(x, m, start + i) - mean
                            second = second + load(weighted, line, i) * centred
                        scatters[k, j, m] += total(second)
                elif line == 3:  # then blocks of four rows by two columns
                    for m in range(0, j + 1, 2):
                        beside = min(m + 1, j)
                        mean, mean_beside = means[k, m], means[k, beside]
                        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = narrow(0.0)
                        for i in range(0, rows, NARROW):
                            a = load_narrow(x, m, start + i) - mean
                            b = load_narrow(x, beside, start + i) - mean_beside
                            w = load_narrow(weighted, 0, i)
                            a0, b0 = a0 + w * a, b0 + w * b
                            w = load_narrow(weighted, 1, i)
                            a1, b1 = a1 + w * a, b1 + w * b
                            w = load_narrow(weighted, 2, i)
                            a2, b2 = a2 + w * a, b2 + w * b
                            w = load_narrow(weighted, 3, i)
                            a3, b3 = a3 + w * a, b3 + w * b
                        scatters[k, j - 3, m] += total(a0)
                        scatters[k, j - 2, m] += total(a1)
                        scatters[k, j - 1, m] += total(a2)
                        scatters[k, j, m] += total(a3)
                        if beside > m:
                            scatters[k, j - 3, beside] += total(b0)
                            scatters[k, j - 2, beside] += total(b1)
                            scatters[k, j - 1, beside] += total(b2)
                            scatters[k, j, beside] += total(b3)
    for k in range(len(r)):
        for j in range(d):
            for m in range(j):
                scatters[k, m, j] = scatters[k, j, m]
    return counts, sums, scatters


@kernel
def recentred(scatters: Array, mass: Array, sums: Array, offsets: Array) -> Array:
    """The scatters, once each component's centre has moved by -`offsets`.

    They are (scatters, d, d), or (scatters, d, 1) for diagonals alone. Where they are fewer than
    the components, each pools an equal run of them.
    """
    n_scatters, d, width = scatters.shape
    moved, sharing = scatters.copy(), len(mass) // n_scatters
    for k in range(len(mass)):
        s = k // sharing
        for j in range(d):
            for place in range(min(j + 1, width)):
                m = place if width == d else j
                pull = sums[k, m] + mass[k] * offsets[k, m]
                moved[s, j, place] += offsets[k, j] * pull + sums[k, j] * offsets[k, m]
                if width == d:
                    moved[s, m, j] = moved[s, j, m]
    return moved


@kernel
def factorise(covariances: Array, floors: Array) -> tuple[Array, Array]:
    """Whiteners, and for each the trace of (its floor × its precision).

    A trace of at most 1 proves that the covariance is above its diagonal floor in every
    direction. The trace is infinite, and the whitener unfinished, if it is not positive definite.
    """
    n_matrices, d, _ = covariances.shape
    whiteners, traces = np.zeros((n_matrices, d, d)), np.zeros(n_matrices)
    factor = np.empty((d, d))
    for k in range(n_matrices):
        for j in range(d):  # row j of the Cholesky factor, then row j of its inverse
            pivot = covariances[k, j, j]
            for m in range(j):
                value = covariances[k, j, m]
                for i in range(m):
                    value -= factor[m, i] * factor[j, i]
                factor[j, m] = value * whiteners[k, m, m]
                pivot -= factor[j, m] * factor[j, m]
            if not pivot > 0.0:
                traces[k] = np.inf
                break
            whiteners[k, j, j] = 1.0 / math.sqrt(pivot)
            for m in range(j):
                value = factor[j, m] * whiteners[k, j, j]
                for i in range(m + 1):
                    whiteners[k, j, i] -= value * whiteners[k, m, i]
            for i in range(j + 1):
                traces[k] += floors[k, i] * whiteners[k, j, i] * whiteners[k, j, i]
    return whiteners, traces
