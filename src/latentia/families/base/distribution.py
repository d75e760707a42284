"""The one class that adds a family."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from latentia.core.constraints import Constraint
from latentia.core.tree import Array, Tree

type Limits = Mapping[str, tuple[Any, Any]]
LEAST_SHAPE, MOST_SHAPE = 1e-8, 1e10  # beyond which the log-density is lost to rounding


class Distribution:
    """The distribution of one column in one component. Subclass it to add a family.

    Parameters arrive by name, as arrays that broadcast against the values `x` of any shape, so
    write NumPy formulas. Missing cells, weights, fixed values and errors need no code.
    """

    constraints: Mapping[str, Constraint] = {}
    """Every parameter, with `lt.real`, `lt.positive` or `lt.unit_interval`."""
    discrete = False
    support = "any number"
    """In words, for the message about a value that `allows` refuses."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def allows(self, x: Array) -> Array:
        """Which values are in the support. It must not depend on the parameters."""
        return np.ones(x.shape, bool)

    def log_density(self, x: Array, *args: Any, **params: Any) -> Array:
        raise NotImplementedError

    def guess(self, mean: Array, variance: Array) -> Mapping[str, Any]:
        """Rough parameters for values with this mean and variance."""
        raise NotImplementedError

    def moments(self, *args: Any, **params: Any) -> tuple[Array, Array]:
        """The mean and the variance. Optional: for `impute`, and to notice a collapse."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, *args: Any, **params: Any) -> Array:
        """One value for each set of parameters. Optional: for `sample`."""
        raise NotImplementedError

    def limits(self, low: Array, high: Array, step: Array) -> Limits:
        """Bounds on parameters, given each column's range and its rounding. Optional."""
        return {}

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Distribution, method)


class ExponentialDistribution(Distribution):
    """Its log-density is constant + Σ coefficients × features + base, and its M-step is closed."""

    @abstractmethod
    def features(self, x: Array) -> Sequence[Array]: ...

    @abstractmethod
    def natural(self, *args: Any, **params: Any) -> Sequence[Array]:
        """The constant, then the coefficient of each feature."""

    @abstractmethod
    def solve(self, averages: Sequence[Array], limits: Limits) -> Tree:
        """The best parameters within `limits`, for these averages of the features."""

    def base(self, x: Array) -> Array | None:
        return None

    def log_density(self, x: Array, *args: Any, **params: Any) -> Array:
        constant, *coefficients = self.natural(**params)
        terms = sum(c * f for c, f in zip(coefficients, self.features(x), strict=True))
        base = self.base(x)
        return np.asarray(constant + terms + (0 if base is None else base))


def sharpest(size: Array | float, step: Array) -> Array:
    """The most that (size / deviation)² can be, where the deviation is that of the rounding."""
    return np.asarray(np.clip(12 * (size / np.maximum(step, 1e-8 * size)) ** 2, 10, MOST_SHAPE))
