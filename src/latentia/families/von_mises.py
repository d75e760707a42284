"""Angles."""

from collections.abc import Sequence

import numpy as np
from scipy.special import i0e, i1e

from latentia.core.constraints import angle, positive
from latentia.core.tree import Array, Tree
from latentia.families.base.distribution import (
    LEAST_SHAPE,
    MOST_SHAPE,
    ExponentialDistribution,
    Limits,
)


class VonMises(ExponentialDistribution):
    name, constraints = "von_mises", {"direction": angle, "concentration": positive}
    support = "angles in radians, from -2π to 2π"

    def allows(self, x: Array) -> Array:
        return np.asarray(np.abs(x) <= 2 * np.pi + 0.005)  # as 2π is often rounded up

    def features(self, x: Array) -> Sequence[Array]:
        return [np.cos(x), np.sin(x)]

    def natural(self, direction: Array, concentration: Array) -> Sequence[Array]:
        constant = -concentration - np.log(2 * np.pi * i0e(concentration))
        return [constant, concentration * np.cos(direction), concentration * np.sin(direction)]

    def size(self, x: Array, direction: Array, concentration: Array) -> Array:
        return concentration

    def precise(self, x: Array, direction: Array, concentration: Array) -> Array:
        fall = 2 * concentration * np.sin((x - direction) / 2) ** 2
        return np.asarray(-fall - np.log(2 * np.pi * i0e(concentration)))

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        length = np.hypot(*averages).clip(LEAST_SHAPE, 1 - 0.1 / MOST_SHAPE)
        kappa = np.minimum(length * (2 - length**2) / (1 - length**2), 1e4)
        for _ in range(4):
            ratio = i1e(kappa) / i0e(kappa)
            kappa = np.minimum(kappa - (ratio - length) / (1 - ratio / kappa - ratio**2), 1e4)
        kappa = np.where(kappa < 1e4, kappa, 0.5 / (1 - length) + 0.25)
        direction = np.arctan2(averages[1], averages[0])
        return {"direction": direction, "concentration": kappa.clip(*limits["concentration"])}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"concentration": (LEAST_SHAPE, MOST_SHAPE)}

    def guess(self, mean: Array, variance: Array) -> Tree:
        return {"direction": mean, "concentration": 1 / variance}

    def moments(self, direction: Array, concentration: Array) -> tuple[Array, Array]:
        """The variance is that of the wrapped Gaussian with the same mean resultant."""
        return direction, -2 * np.log(i1e(concentration) / i0e(concentration))

    def draw(self, rng: np.random.Generator, direction: Array, concentration: Array) -> Array:
        return rng.vonmises(direction, concentration)


FAMILY = VonMises()
