"""Counts that vary more than Poisson ones."""

import numpy as np
from scipy.special import gammaln

from latentia.core.constraints import positive
from latentia.core.tree import Array, Tree
from latentia.families.base.cells import COUNTS, is_count
from latentia.families.base.distribution import LEAST_SHAPE, Distribution, Limits
from latentia.families.base.special import HUGE, log_binomial, log_rising_excess


class NegativeBinomial(Distribution):
    """The variance is mean + mean² / size."""

    name, discrete, support = "negative_binomial", True, COUNTS
    constraints = {"mean": positive, "size": positive}

    def allows(self, x: Array) -> Array:
        return is_count(x)

    def log_density(self, x: Array, mean: Array, size: Array) -> Array:
        if x.max() > HUGE:
            total = size + mean
            return np.asarray(
                log_binomial(size, x, size / total, mean / total) - np.log1p(x / size)
            )
        of_size = log_rising_excess(size, x) - (size + x) * np.log1p(mean / size)
        return np.asarray(x * np.log(mean) - gammaln(x + 1) + of_size)

    def guess(self, mean: Array, variance: Array) -> Tree:
        mean = np.maximum(mean, 1e-6)
        return {"mean": mean, "size": mean**2 / np.maximum(variance - mean, mean / 5)}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"mean": (1e-12, np.inf), "size": (LEAST_SHAPE, 1e6 * (1 + high))}

    def moments(self, mean: Array, size: Array) -> tuple[Array, Array]:
        return mean, mean + mean**2 / size

    def draw(self, rng: np.random.Generator, mean: Array, size: Array) -> Array:
        return np.asarray(rng.poisson(rng.gamma(size, mean / size)))


FAMILY = NegativeBinomial()
