"""Nearest neighbours on one batch, as a source of local components."""

import math

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, if_greater, load, store, total, wide

N_HALVINGS = 12
SHORTEST, LONGEST = 1e-14, 10.0  # squared radii, over the mean squared distance


@kernel
def nearest(
    x: Array, counts: Array, centres: Array, stretches: Array, sizes: Array, out: Array
) -> None:
    """Fill each line of `out` with 1 for the rows nearest to its centre, and 0 for the others.

    They are the fewest whose `counts` (1, rows) add up to about its size. Each line has its own
    factors for the columns' squared differences. Halving a radius is quicker than a sort, and
    keeps tied rows together.
    """
    d, n = x.shape
    for line in range(len(out)):
        row, sums, mass = centres[line], wide(0.0), wide(0.0)
        for i in range(0, n, WIDE):
            distance = wide(0.0)
            for j in range(d):
                gap = load(x, j, i) - x[j, row]
                distance = distance + stretches[line, j] * gap * gap
            store(out, line, i, distance)
            sums, mass = sums + distance * load(counts, 0, i), mass + load(counts, 0, i)
        mean = total(sums) / total(mass)
        low, high = SHORTEST * mean, LONGEST * mean
        for _ in range(N_HALVINGS):
            middle, inside = math.sqrt(low) * math.sqrt(high), wide(0.0)
            for i in range(0, n, WIDE):
                count = load(counts, 0, i)
                inside = inside + if_greater(load(out, line, i), wide(middle), wide(0.0), count)
            low, high = (middle, high) if total(inside) < sizes[line] else (low, middle)
        for i in range(0, n, WIDE):
            store(out, line, i, if_greater(load(out, line, i), wide(high), wide(0.0), wide(1.0)))
