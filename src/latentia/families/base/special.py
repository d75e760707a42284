"""Special functions where SciPy's would be slow, or lost to cancellation."""

import numpy as np
lazy from scipy.special import gammaln

from latentia.core.tree import Array

LARGE = 50.0


def log_rising_excess(a: Array, b: Array) -> Array:
    """log Γ(a + b) - log Γ(a) - b log a, which tends to 0 as a grows."""
    direct = gammaln(a + b) - gammaln(a) - b * np.log(a)
    if a.max() < LARGE:
        return np.asarray(direct)
    large = np.maximum(a, LARGE)
    total = large + b
    stirling = (total - 0.5) * np.log1p(b / large) - b + _series(total) - _series(large)
    return np.asarray(np.where(a < LARGE, direct, stirling))


def log_factorial(counts: Array) -> Array:
    """log(count!), or 0 where a count is missing."""
    counts = np.fmax(counts, 0)
    if (largest := counts.max(initial=0)) > counts.size / 4:
        return np.asarray(gammaln(counts + 1))
    return np.asarray(gammaln(np.arange(largest + 1) + 1)[counts.astype(np.intp)])


def _series(z: Array) -> Array:
    square = z * z
    return np.asarray((1 / 12 - (1 / 360 - 1 / (1260 * square)) / square) / z)


def log_choose(failures: Array, successes: Array) -> Array:
    """The log of the binomial coefficient, or 0 where either count is missing."""
    logs = log_factorial(failures + successes) - log_factorial(failures) - log_factorial(successes)
    return np.where(np.isnan(failures + successes), 0.0, logs)
