"""A multinomial logit's probabilities and residuals. Lines are (logits × outcomes, rows)."""

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, exp, if_greater, load, store, total, wide


@kernel
def chances(coefficients: Array, x: Array, least: float, out: Array) -> bool:
    """From (logits, outcomes, 1 + terms) and (terms, rows). Returns whether all are `least`."""
    (n_logits, k, size), one, n_rare = coefficients.shape, wide(1.0), wide(0.0)
    for s in range(n_logits):
        for t in range(0, x.shape[1], WIDE):
            top = wide(-1e300)
            for j in range(k):
                odds = wide(coefficients[s, j, 0])
                for term in range(1, size):
                    odds = odds + coefficients[s, j, term] * load(x, term - 1, t)
                store(out, s * k + j, t, odds)
                top = if_greater(odds, top, odds, top)
            mass = wide(0.0)
            for j in range(k):
                odds = exp(load(out, s * k + j, t) - top)
                store(out, s * k + j, t, odds)
                mass = mass + odds
            inverse = 1.0 / mass
            for j in range(k):
                chance = load(out, s * k + j, t) * inverse
                store(out, s * k + j, t, chance)
                n_rare = if_greater(chance, wide(least), n_rare, one)
    return total(n_rare) == 0


@kernel
def residuals(counts: Array, chances: Array, k: int, out: Array, curvatures: Array) -> None:
    """Each of `k` outcomes' counts less those expected, and twice the variance of that."""
    for first in range(0, len(counts), k):
        for t in range(0, counts.shape[1], WIDE):
            mass = wide(0.0)
            for line in range(first, first + k):
                mass = mass + load(counts, line, t)
            for line in range(first, first + k):
                chance = load(chances, line, t)
                store(out, line, t, load(counts, line, t) - mass * chance)
                store(curvatures, line, t, 2.0 * mass * chance * (1 + 1e-15 - chance))
