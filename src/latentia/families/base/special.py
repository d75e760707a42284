"""Special functions where SciPy's would be slow, or lost to cancellation."""

import numpy as np
lazy from scipy.special import gammaln

from latentia.core.tree import Array

LARGE = 50.0
HUGE = 1e6  # a count or a shape, beyond which a log-density's terms cancel over half their digits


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


def log_poisson(x: Array, mean: Array) -> Array:
    """The log of meanˣ exp(-mean) / Γ(x + 1), with nothing large left to cancel (Loader, 2000).

    The other families of counts, the gamma and the beta are all made from it.
    """
    some, large, gap = np.where(x > 0, x, 1), np.maximum(x, LARGE), mean - x
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.where(np.abs(gap) < some / 2, np.log1p(gap / some), np.log(mean / some))
    stirling = -0.5 * np.log(2 * np.pi * large) - _series(large)
    at_own_mean = np.where(x < LARGE, x * np.log(some) - x - gammaln(x + 1), stirling)
    return np.asarray(at_own_mean + x * np.where(x > 0, logs, 0) - gap)


def log_binomial(failures: Array, successes: Array, q: Array, p: Array) -> Array:
    """Two Poisson counts, given their sum. `q` is 1 - `p`, each to its own precision."""
    n = failures + successes
    return np.asarray(
        log_poisson(failures, n * q) + log_poisson(successes, n * p) - log_poisson(n, n)
    )


def _series(z: Array) -> Array:
    square = z * z
    return np.asarray((1 / 12 - (1 / 360 - 1 / (1260 * square)) / square) / z)


def log_choose(failures: Array, successes: Array) -> Array:
    """The log of the binomial coefficient, or 0 where either count is missing."""
    logs = log_factorial(failures + successes) - log_factorial(failures) - log_factorial(successes)
    return np.where(np.isnan(failures + successes), 0.0, logs)
