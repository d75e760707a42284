"""Distances and moments of a batch, column by column, for many components at once.

Rows are centred on each component's own mean before any product is taken, so a large offset
cancels nothing. Missing cells are skipped if a kernel is told that there are `gaps`.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import (
    SHORT,
    WIDE,
    Lanes,
    if_greater,
    load,
    load_short,
    short,
    store,
    total,
    wide,
)

STRIP = 512  # rows that every component visits while they are in cache
STRIP_CELLS = 1 << 15  # the same, for wide rows


@kernel
def _seen(centred: Lanes, gaps: bool | None) -> Lanes:
    return centred if gaps is None else if_greater(centred, wide(-np.inf), centred, wide(0.0))


@kernel
def _square(centred: Lanes, scales: Array | None, line: int, j: int, gaps: bool | None) -> Lanes:
    y = _seen(centred, gaps) if scales is None else _seen(centred, gaps) * scales[line, j]
    return y * y


@kernel
def distances(
    x: Array, means: Array, scales: Array | None, lines: Array, out: Array, gaps: bool | None
) -> None:
    """Fill `out` (components, rows) with a + b × the squared distance, for (a, b) in `lines`.

    `scales` has a row for each of `lines`. If they are fewer than the means, each serves a run.
    """
    d, n = x.shape
    sharing, in_fours = len(means) // len(lines), len(means) // 4 * 4
    strip = STRIP if d <= 8 else WIDE
    for start in range(0, n, strip):
        stop = min(start + strip, n)
        for k in range(0, in_fours, 4):  # four sums at a time keep the multipliers busy
            s0, s1, s2, s3 = (
                k // sharing,
                (k + 1) // sharing,
                (k + 2) // sharing,
                (k + 3) // sharing,
            )
            for i in range(start, stop, WIDE):
                n0 = n1 = n2 = n3 = wide(0.0)
                for j in range(d):
                    cells = load(x, j, i)
                    n0 = n0 + _square(cells - means[k, j], scales, s0, j, gaps)
                    n1 = n1 + _square(cells - means[k + 1, j], scales, s1, j, gaps)
                    n2 = n2 + _square(cells - means[k + 2, j], scales, s2, j, gaps)
                    n3 = n3 + _square(cells - means[k + 3, j], scales, s3, j, gaps)
                store(out, k, i, lines[s0, 0] + lines[s0, 1] * n0)
                store(out, k + 1, i, lines[s1, 0] + lines[s1, 1] * n1)
                store(out, k + 2, i, lines[s2, 0] + lines[s2, 1] * n2)
                store(out, k + 3, i, lines[s3, 0] + lines[s3, 1] * n3)
        for k in range(in_fours, len(means)):
            s0 = k // sharing
            for i in range(start, stop, WIDE):
                n0 = wide(0.0)
                for j in range(d):
                    n0 = n0 + _square(load(x, j, i) - means[k, j], scales, s0, j, gaps)
                store(out, k, i, lines[s0, 0] + lines[s0, 1] * n0)


@kernel
def moments(x: Array, means: Array, r: Array, gaps: bool | None) -> tuple[Array, Array, Array]:
    """Each component's count, and its sums and sums of squares about `means`, weighted by `r`."""
    d, n = x.shape
    counts, sums, squares = np.zeros(len(r)), np.zeros((len(r), d)), np.zeros((len(r), d))
    for start in range(0, n, STRIP):
        stop = min(start + STRIP, n)
        for k in range(len(r)):
            count = wide(0.0)
            for i in range(start, stop, WIDE):
                count = count + load(r, k, i)
            counts[k] += total(count)
        for pair in range(len(r) * d):
            # The shorter of the two loops goes inside, where its rows stay in the first cache.
            k, j = (pair // d, pair % d) if d <= len(r) else (pair % len(r), pair // len(r))
            first, second, mean = wide(0.0), wide(0.0), means[k, j]
            for i in range(start, stop, WIDE):
                centred = _seen(load(x, j, i) - mean, gaps)
                weighted = load(r, k, i) * centred
                first, second = first + weighted, second + weighted * centred
            sums[k, j] += total(first)
            squares[k, j] += total(second)
    return counts, sums, squares


@kernel
def member_moments(x: Array, means: Array, r: Array, least: Array) -> tuple[Array, Array, Array]:
    """As `moments`, of complete rows, but a component skips those below its `least` weight.

    Its vectors run along a row, so a row that is skipped costs next to nothing.
    """
    d, n = x.shape
    width = -(-d // (2 * SHORT)) * 2 * SHORT
    strip = min(max(STRIP_CELLS // width // SHORT, 1) * SHORT, STRIP)
    counts, centres = np.zeros(len(r)), np.zeros((len(r), width))
    sums, squares = np.zeros((len(r), width)), np.zeros((len(r), width))
    rows, members = np.zeros((strip, width)), np.empty(strip + 1, np.uint64)
    for k in range(len(r)):
        for j in range(d):
            centres[k, j] = means[k, j]
    for start in range(0, n, strip):
        length = np.uint64(min(strip, n - start))
        for first in range(0, length, SHORT):
            for j in range(d):
                for i in range(np.uint64(first), np.uint64(first + SHORT)):
                    rows[i, j] = x[j, np.uint64(start) + i]
        for k in range(len(r)):
            own, bar, size, count = r[k, start:], least[k], np.uint64(0), 0.0
            for i in range(length):
                members[size] = i
                size += np.uint64(own[i] > bar)
            for member in range(size):
                count += own[members[member]]
            counts[k] += count
            for j in range(0, width if size else 0, 2 * SHORT):
                a1 = a2 = b1 = b2 = short(0.0)
                for member in range(size):
                    i = members[member]
                    a = load_short(rows, i, j) - load_short(centres, k, j)
                    b = load_short(rows, i, j + SHORT) - load_short(centres, k, j + SHORT)
                    weighted_a, weighted_b = own[i] * a, own[i] * b
                    a1, a2 = a1 + weighted_a, a2 + weighted_a * a
                    b1, b2 = b1 + weighted_b, b2 + weighted_b * b
                store(sums, k, j, load_short(sums, k, j) + a1)
                store(sums, k, j + SHORT, load_short(sums, k, j + SHORT) + b1)
                store(squares, k, j, load_short(squares, k, j) + a2)
                store(squares, k, j + SHORT, load_short(squares, k, j + SHORT) + b2)
    return counts, sums[:, :d], squares[:, :d]


@kernel
def density_lines(whiteners: Array, is_round: bool) -> Array:
    """The `lines` that give Gaussian log-densities. If `is_round`, they include the scales."""
    lines = np.empty((len(whiteners), 2))
    for k in range(len(whiteners)):
        lines[k, 0] = -0.5 * np.log(2 * np.pi) * whiteners.shape[1]
        for j in range(whiteners.shape[1]):
            lines[k, 0] += np.log(whiteners[k, j])
        lines[k, 1] = -0.5 * whiteners[k, 0] ** 2 if is_round else -0.5
    return lines
