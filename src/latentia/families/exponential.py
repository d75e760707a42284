"""Waiting times with a constant rate."""

from collections.abc import Sequence

import numpy as np

from latentia.core.constraints import positive
from latentia.core.tree import Array, Tree
from latentia.families.base.distribution import ExponentialDistribution, Limits


class Exponential(ExponentialDistribution):
    name, constraints, support = "exponential", {"rate": positive}, "numbers from 0 up"

    def allows(self, x: Array) -> Array:
        return x >= 0

    def features(self, x: Array) -> Sequence[Array]:
        return [x]

    def natural(self, rate: Array) -> Sequence[Array]:
        return [np.log(rate), -rate]

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        return {"rate": 1 / np.maximum(averages[0], 1 / limits["rate"][1])}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"rate": (0.0, 1e200)}

    def guess(self, mean: Array, variance: Array) -> Tree:
        return {"rate": variance**-0.5}

    def moments(self, rate: Array) -> tuple[Array, Array]:
        return 1 / rate, rate**-2.0

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.exponential(1 / rate)


FAMILY = Exponential()
