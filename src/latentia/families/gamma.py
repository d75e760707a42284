"""Positive, skewed numbers."""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma, gammaln, zeta

from latentia.core.constraints import positive
from latentia.core.tree import Array, Tree
from latentia.families.base.distribution import (
    LEAST_SHAPE,
    MOST_SHAPE,
    ExponentialDistribution,
    Limits,
)
from latentia.families.base.special import log_poisson


class Gamma(ExponentialDistribution):
    """By its mean and shape, which are orthogonal. The scale is mean / shape."""

    name, constraints, support = "gamma", {"mean": positive, "shape": positive}, "numbers above 0"

    def allows(self, x: Array) -> Array:
        return x > 0

    def features(self, x: Array) -> Sequence[Array]:
        return [x, np.log(x)]

    def natural(self, mean: Array, shape: Array) -> Sequence[Array]:
        return [shape * np.log(shape / mean) - gammaln(shape), -shape / mean, shape - 1]

    def size(self, x: Array, mean: Array, shape: Array) -> Array:
        return shape

    def precise(self, x: Array, mean: Array, shape: Array) -> Array:
        return np.asarray(log_poisson(shape, shape * (x / mean)) + np.log(shape) - np.log(x))

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        """log shape - ψ(shape) = gap, by Newton's method on 1 / shape (Minka, 2002)."""
        mean = averages[0]
        gap = np.maximum(np.log(mean) - averages[1], 0.1 / MOST_SHAPE)
        rough = shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):
            shape = np.minimum(shape, 1e5)
            slope = shape - shape**2 * zeta(2, shape)
            shape = 1 / np.abs(1 / shape + (np.log(shape) - digamma(shape) - gap) / slope)
        return {"mean": mean, "shape": np.where(rough > 1e4, rough, shape).clip(*limits["shape"])}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"shape": (LEAST_SHAPE, MOST_SHAPE)}

    def guess(self, mean: Array, variance: Array) -> Tree:
        return {"mean": mean, "shape": mean**2 / variance}

    def moments(self, mean: Array, shape: Array) -> tuple[Array, Array]:
        return mean, mean**2 / shape

    def draw(self, rng: np.random.Generator, mean: Array, shape: Array) -> Array:
        return np.asarray(np.maximum(rng.gamma(shape, mean / shape), 1e-300))


FAMILY = Gamma()
