"""The built-in distributions of one column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, gammaln, i0e, i1e, zeta

from latentia.constraints import angle, positive
from latentia.families.distribution import Distribution, ExponentialDistribution
from latentia.families.special import log_factorial, log_rising_excess
from latentia.tree import Array, Tree

type Limits = Mapping[str, tuple[Any, Any]]
LEAST_RATE = 1e-30
LEAST_SHAPE, MOST_SHAPE = 1e-8, 1e10  # beyond which the log-density is lost to rounding
COUNTS = "whole numbers from 0 up"


def is_count(x: Array) -> Array:
    return np.asarray((x >= 0) & (x == np.floor(x)))


def _sharpest(size: Array | float, step: Array) -> Array:
    """The most that (size / deviation)² can be, where the deviation is that of the rounding."""
    return np.asarray(np.clip(12 * (size / np.maximum(step, 1e-8 * size)) ** 2, 10, MOST_SHAPE))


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

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        return {"rate": np.maximum(averages[0], LEAST_RATE)}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"rate": (LEAST_RATE, np.inf)}

    def moments(self, rate: Array) -> tuple[Array, Array]:
        return rate, rate

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return np.asarray(rng.poisson(rate))


class NegativeBinomial(Distribution):
    """The variance is mean + mean² / size."""

    name, discrete, support = "negative_binomial", True, COUNTS
    constraints = {"mean": positive, "size": positive}

    def allows(self, x: Array) -> Array:
        return is_count(x)

    def log_density(self, x: Array, mean: Array, size: Array) -> Array:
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
        """Only zeros can make the likelihood unbounded."""
        return {"rate": (0.0, np.where(low > 0, 1e200, 12**0.5 / np.maximum(step, 1e-100)))}

    def moments(self, rate: Array) -> tuple[Array, Array]:
        return 1 / rate, rate**-2.0

    def draw(self, rng: np.random.Generator, rate: Array) -> Array:
        return rng.exponential(1 / rate)


class Gamma(ExponentialDistribution):
    """By its mean and shape, which are orthogonal. The scale is mean / shape."""

    name, constraints, support = "gamma", {"mean": positive, "shape": positive}, "numbers above 0"

    def allows(self, x: Array) -> Array:
        return x > 0

    def features(self, x: Array) -> Sequence[Array]:
        return [x, np.log(x)]

    def natural(self, mean: Array, shape: Array) -> Sequence[Array]:
        return [shape * np.log(shape / mean) - gammaln(shape), -shape / mean, shape - 1]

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
        return {"shape": (LEAST_SHAPE, _sharpest(high, step))}

    def moments(self, mean: Array, shape: Array) -> tuple[Array, Array]:
        return mean, mean**2 / shape

    def draw(self, rng: np.random.Generator, mean: Array, shape: Array) -> Array:
        return np.asarray(np.maximum(rng.gamma(shape, mean / shape), 1e-300))


class Beta(ExponentialDistribution):
    name, constraints = "beta", {"alpha": positive, "beta": positive}
    support = "numbers strictly between 0 and 1"

    def allows(self, x: Array) -> Array:
        return np.asarray((x > 0) & (x < 1))

    def features(self, x: Array) -> Sequence[Array]:
        return [np.log(x), np.log1p(-x)]

    def natural(self, alpha: Array, beta: Array) -> Sequence[Array]:
        return [-betaln(alpha, beta), alpha - 1, beta - 1]

    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        """Newton's method, from the approximation ψ(a) = log(a - ½)."""
        logs, most = np.array(averages), limits["alpha"][1]
        room = -np.expm1(logs.max(axis=0)) - np.exp(logs.min(axis=0))
        sharp = 2 * room * most < 1
        both = 0.5 + np.exp(logs) / np.maximum(2 * room, 1 / most)
        for _ in range(40):
            total = both.sum(axis=0)
            excess, bends = logs - digamma(both) + digamma(total), zeta(2, both)
            common = (excess / bends).sum(0) / (1 / zeta(2, total) - (1 / bends).sum(0))
            change = np.where(sharp | (both.min(0) > 1e4), 0, (excess + common) / bends / both)
            both = both * (1 + np.nan_to_num(change).clip(-0.8, 3))
            if np.abs(change).max() < 1e-7:
                break
        return {"alpha": both[0].clip(*limits["alpha"]), "beta": both[1].clip(*limits["beta"])}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return dict.fromkeys(self.constraints, (LEAST_SHAPE, _sharpest(0.5, step)))

    def moments(self, alpha: Array, beta: Array) -> tuple[Array, Array]:
        total = alpha + beta
        return alpha / total, alpha * beta / (total**2 * (total + 1))

    def draw(self, rng: np.random.Generator, alpha: Array, beta: Array) -> Array:
        return rng.beta(alpha, beta).clip(1e-300, 1 - 1e-16)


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
        return {"concentration": (LEAST_SHAPE, _sharpest(1.0, step))}

    def moments(self, direction: Array, concentration: Array) -> tuple[Array, Array]:
        """The variance is that of the wrapped Gaussian with the same mean resultant."""
        return direction, -2 * np.log(i1e(concentration) / i0e(concentration))

    def draw(self, rng: np.random.Generator, direction: Array, concentration: Array) -> Array:
        return rng.vonmises(direction, concentration)


DISTRIBUTIONS = {
    kind.name: kind
    for kind in (Poisson(), NegativeBinomial(), Exponential(), Gamma(), Beta(), VonMises())
}
