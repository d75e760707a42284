"""Proportions."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, digamma, zeta

from latentia.core.constraints import positive
from latentia.core.tree import Array, Tree
from latentia.families.base.distribution import (
    LEAST_SHAPE,
    MOST_SHAPE,
    ExponentialDistribution,
    Limits,
)
from latentia.families.base.special import log_binomial


class Beta(ExponentialDistribution):
    name, constraints = "beta", {"alpha": positive, "beta": positive}
    support = "numbers strictly between 0 and 1"

    def allows(self, x: Array) -> Array:
        return np.asarray((x > 0) & (x < 1))

    def features(self, x: Array) -> Sequence[Array]:
        return [np.log(x), np.log1p(-x)]

    def natural(self, alpha: Array, beta: Array) -> Sequence[Array]:
        return [-betaln(alpha, beta), alpha - 1, beta - 1]

    def size(self, x: Array, alpha: Array, beta: Array) -> Array:
        return alpha + beta

    def precise(self, x: Array, alpha: Array, beta: Array) -> Array:
        factor = np.log(alpha * beta / (alpha + beta)) - np.log(x) - np.log1p(-x)
        return np.asarray(log_binomial(beta, alpha, 1 - x, x) + factor)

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
        return dict.fromkeys(self.constraints, (LEAST_SHAPE, MOST_SHAPE))

    def guess(self, mean: Array, variance: Array) -> Tree:
        total = np.clip(mean * (1 - mean) / variance - 1, LEAST_SHAPE, MOST_SHAPE)
        return {"alpha": mean * total, "beta": (1 - mean) * total}

    def moments(self, alpha: Array, beta: Array) -> tuple[Array, Array]:
        total = alpha + beta
        return alpha / total, alpha * beta / (total**2 * (total + 1))

    def draw(self, rng: np.random.Generator, alpha: Array, beta: Array) -> Array:
        return rng.beta(alpha, beta).clip(1e-300, 1 - 1e-16)


FAMILY = Beta()
