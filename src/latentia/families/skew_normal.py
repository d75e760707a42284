"""Azzalini's skew-normal family, for numbers with one tail longer than the other.

Its parameters are the centred ones: the mean, the standard deviation and the skewness. In the
direct ones (location, scale and shape), a shape of 0 is always a stationary point with singular
information, where a fit would stall (Azzalini, 1985).
"""

import math

import numpy as np
from scipy.special import log_ndtr

from latentia.core.constraints import Interval, positive, real
from latentia.core.tree import Array, Tree
from latentia.families.base.distribution import Distribution, Limits
from latentia.families.base.widths import LOPSIDED, Widths

HALF_NORMAL_MEAN = math.sqrt(2 / math.pi)
SKEWNESS_FACTOR = 2 - math.pi / 2
HALF_NORMAL_SKEWNESS = SKEWNESS_FACTOR * (math.pi / 2 - 1) ** -1.5  # 0.9953, at an infinite shape
MOST_SKEWNESS = 0.995  # a shape of 123: in a small sample, the best shape is often infinite


def direct_parameters(mean: Array, sd: Array, skewness: Array) -> tuple[Array, Array, Array]:
    """The location, scale and shape, as in `scipy.stats.skewnorm`."""
    offset = np.cbrt(skewness / SKEWNESS_FACTOR)  # of the mean from the location, in sd
    room = np.maximum(HALF_NORMAL_MEAN**2 * (1 + offset**2) - offset**2, 1e-16)
    return mean - sd * offset, sd * np.sqrt(1 + offset**2), offset / np.sqrt(room)


class SkewNormal(Distribution):
    name = "skew_normal"
    constraints = {
        "mean": real,
        "sd": positive,
        "skewness": Interval(-HALF_NORMAL_SKEWNESS, HALF_NORMAL_SKEWNESS),
    }

    def log_density(self, x: Array, mean: Array, sd: Array, skewness: Array) -> Array:
        # Subtracting the mean first keeps the digits of values that are far from 0.
        location, scale, shape = direct_parameters(np.zeros(()), sd, skewness)
        z = (x - mean - location) / scale
        return np.asarray(np.log(HALF_NORMAL_MEAN / scale) - z**2 / 2 + log_ndtr(shape * z))

    def guess(self, mean: Array, variance: Array) -> Tree:
        return {"mean": mean, "sd": np.sqrt(variance), "skewness": np.zeros(mean.shape)}

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        return {"skewness": (-MOST_SKEWNESS, MOST_SKEWNESS)}

    def _widths(self, params: Tree) -> Widths:
        """It is a half-normal variable plus a normal one, which alone blurs the steep side.

        An edge needs `LOPSIDED` times the blur of a peak, to gain as little from a tied value.
        Near a half-normal, the blur is half of 1 - `lean`. Near 0, `lean` grows as the peak does.
        """
        variance = params["sd"] ** 2
        lean = np.abs(params["skewness"] / HALF_NORMAL_SKEWNESS) ** (4 / 3)
        return Widths(params["mean"], variance, variance / (1 + 2 * LOPSIDED * lean / (1 - lean)))

    def moments(self, mean: Array, sd: Array, skewness: Array) -> tuple[Array, Array]:
        return mean, sd**2

    def draw(self, rng: np.random.Generator, mean: Array, sd: Array, skewness: Array) -> Array:
        """A half-normal and a normal variable, mixed in the ratio of the shape to 1."""
        location, scale, shape = direct_parameters(mean, sd, skewness)
        folded, plain = rng.standard_normal((2, *location.shape))
        return np.asarray(location + scale * (shape * np.abs(folded) + plain) / np.hypot(shape, 1))


FAMILY = SkewNormal()
