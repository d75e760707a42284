"""Counts whose variance is their mean."""

from collections.abc import Sequence

import numpy as np

from latentia.core.constraints import positive
from latentia.core.tree import Array, Tree
from latentia.families.base.cells import COUNTS, is_count
from latentia.families.base.distribution import ExponentialDistribution, Limits
from latentia.families.base.special import log_factorial, log_poisson

LEAST_RATE = 1e-30


class Poisson(ExponentialDistribution):
    name, constraints, discrete, support = "poisson", {"rate": positive}, True, COUNTS

    def allows(self, x: Array) -> Array:
        return is_count(x)

    def features(self, x: Array) -> Sequence[Array]:
        return [x]

    def base(self, x: Array) -> Array:
        return -log_factorial(x)

    def natural(self, rate: Array) -> Sequence[Array]:
        return [-rate, np.log(rate)]

    def size(self, x: Array, rate: Array) -> Array:
        return x

    def precise(self, x: Array, rate: Array) -> Array:
        return log_poisson(x, rate)

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        return {"rate": np.maximum(averages[0], LEAST_RATE)}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"rate": (LEAST_RATE, np.inf)}

    def moments(self, rate: Array) -> tuple[Array, Array]:
        return rate, rate

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return np.asarray(rng.poisson(rate))


FAMILY = Poisson()
