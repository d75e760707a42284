"""The Gaussian distribution of each row's missing cells given its others.

With precision P, missing cells m have the covariance C = inverse(P[m, m]), and the mean
μ[m] - C P[m, seen] (x - μ)[seen]. The work is vectorised across components, which are on the last
axis and padded to `SHORT`, so it stays fast when every row has a pattern of its own.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import SHORT, load_short, log, short, store


@kernel
def _invert(precisions: Array, order: Array, m: int, first: int, block: Array) -> Array:
    """Sweep the block of the first m columns of `order` into -C. Returns its log-determinant."""
    d, log_determinant = len(order), short(0.0)
    for a in range(m):
        for b in range(m):
            store(block, a * m + b, 0, load_short(precisions, order[a] * d + order[b], first))
    for p in range(m):
        pivot = load_short(block, p * m + p, 0)
        log_determinant, reciprocal = log_determinant + log(pivot), 1.0 / pivot
        for a in range(m):
            if a != p:
                ratio = load_short(block, a * m + p, 0) * reciprocal
                for b in range(m):
                    change = ratio * load_short(block, p * m + b, 0)
                    store(block, a * m + b, 0, load_short(block, a * m + b, 0) - change)
                store(block, a * m + p, 0, ratio)
        for b in range(m):
            store(block, p * m + b, 0, load_short(block, p * m + b, 0) * reciprocal)
        store(block, p * m + p, 0, 0.0 - reciprocal)
    return log_determinant


@kernel
def complete(
    orders: Array,
    sizes: Array,
    runs: Array,
    rows: Array,
    first_cells: Array,
    means: Array,
    precisions: Array,
    fills: Array,
    variances: Array,
) -> Array:
    """Write each missing cell's mean, and its variance unless `variances` has no lines.

    Pattern p has the `rows` from `runs[p]` to `runs[p + 1]`, and lacks the first `sizes[p]`
    columns of `orders[p]`. Returns each pattern's log-determinant of P[m, m].
    """
    d, width, most = rows.shape[1], means.shape[1], sizes.max()
    log_determinants = np.empty((len(sizes), width))
    block, pulls = np.empty((most * most, SHORT)), np.empty((most, SHORT))
    for first in range(0, width, SHORT):
        for pattern in range(len(sizes)):
            order, m = orders[pattern], sizes[pattern]
            store(log_determinants, pattern, first, _invert(precisions, order, m, first, block))
            for row in range(runs[pattern], runs[pattern + 1]):
                for a in range(m):
                    pull, line = short(0.0), order[a] * d
                    for place in range(np.uint64(m), np.uint64(d)):
                        j = order[place]
                        centred = rows[row, j] - load_short(means, j, first)
                        pull = pull + load_short(precisions, line + j, first) * centred
                    store(pulls, a, 0, pull)
                for a in range(m):
                    fill, cell = short(0.0), first_cells[row] + a
                    for b in range(m):
                        fill = fill + load_short(block, a * m + b, 0) * load_short(pulls, b, 0)
                    store(fills, cell, first, fill + load_short(means, order[a], first))
                    if len(variances):
                        store(variances, cell, first, 0.0 - load_short(block, a * m + a, 0))
    return log_determinants


@kernel
def unseen_scatter(orders: Array, sizes: Array, precisions: Array, masses: Array) -> Array:
    """The sum over patterns of their `masses` times C, shaped like `precisions`."""
    d, most = orders.shape[1], sizes.max()
    scatter, block = np.zeros(precisions.shape), np.empty((most * most, SHORT))
    for first in range(0, precisions.shape[1], SHORT):
        for pattern in range(len(sizes)):
            order, m, mass = orders[pattern], sizes[pattern], load_short(masses, pattern, first)
            _invert(precisions, order, m, first, block)
            for a in range(m):
                for b in range(m):
                    cell = order[a] * d + order[b]
                    term = mass * load_short(block, min(a, b) * m + max(a, b), 0)
                    store(scatter, cell, first, load_short(scatter, cell, first) - term)
    return scatter
