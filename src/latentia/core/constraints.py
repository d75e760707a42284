"""Constraints on parameters, each with its map to and from unconstrained coordinates.

`from_free` works in the library of the array that it gets, so that JAX can differentiate it.
"""

from typing import Any, cast

import numpy as np

from latentia.core.tree import Array

TINY = 1e-300  # a value on a boundary gets a large coordinate, never an infinite one


def _library(array: Array) -> Any:
    return array.__array_namespace__()


class Constraint:
    """No constraint at all, and the base of the others."""

    name = "real"

    def __repr__(self) -> str:
        return f"lt.{self.name}"

    def holds(self, value: Array) -> bool:
        return bool(np.isfinite(value).all())

    def to_free(self, value: Array) -> Array:
        return value.ravel()

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        return free.reshape(shape)

    def is_log(self, value: Array) -> Array:
        """Which free coordinates are logs or logits, and so have no units."""
        return np.full(len(self.to_free(value)), self is not real)

    def link_errors(self, value: Array, error: Array) -> Array:
        """Errors on the log or logit scale, where there is one, and otherwise 0."""
        return np.zeros(value.shape)

    def is_certain(self, value: Array, _: Array) -> Array:
        """Which lie on a boundary that differences cannot show, as a probability of 1 does."""
        return np.zeros(value.shape, bool)

    def beside(self, value: Array, other: Array) -> Array:
        """`other`, or for an angle its equivalent that is nearest to `value`."""
        return other

    def reach(self, value: Array, distance: Array) -> Array:
        """`value + distance` to first order, but bent so that it stays in range."""
        return np.asarray(value + distance)


class _Angle(Constraint):
    name = "angle"

    def beside(self, value: Array, other: Array) -> Array:
        return np.asarray(other - 2 * np.pi * np.round((other - value) / (2 * np.pi)))


class _Positive(Constraint):
    name = "positive"

    def holds(self, value: Array) -> bool:
        return super().holds(value) and bool((value >= 0).all())

    def to_free(self, value: Array) -> Array:
        return np.asarray(np.log(np.maximum(value.ravel(), TINY)))

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        xp = _library(free)
        return cast(Array, xp.asarray(xp.exp(xp.minimum(free.reshape(shape), 709))))

    def link_errors(self, value: Array, error: Array) -> Array:
        return np.asarray(error / np.maximum(value, TINY))

    def reach(self, value: Array, distance: Array) -> Array:
        return np.asarray(value * np.exp(self.link_errors(value, distance)))


class _UnitInterval(Constraint):
    name = "unit_interval"

    def holds(self, value: Array) -> bool:
        return bool(((value >= 0) & (value <= 1)).all())

    def to_free(self, value: Array) -> Array:
        return np.asarray(positive.to_free(value) - np.log(np.maximum(1 - value.ravel(), 1e-16)))

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        xp = _library(free)
        return cast(Array, xp.asarray(xp.exp(-xp.logaddexp(0, -free.reshape(shape)))))

    def link_errors(self, value: Array, error: Array) -> Array:
        return np.asarray(error / np.maximum(value * (1 - value), TINY))

    def reach(self, value: Array, distance: Array) -> Array:
        free = unit_interval.to_free(value) + self.link_errors(value, distance).ravel()
        return unit_interval.from_free(free, value.shape)

    def is_certain(self, value: Array, _: Array) -> Array:
        return np.asarray((value > 1 - 1e-12) & (self is unit_interval or value.shape[-1] > 1))


class Interval(Constraint):
    """Between two ends, by the logit of the position between them."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._width = low, high - low

    def __repr__(self) -> str:
        return f"a number from {self._low:.4g} to {self._low + self._width:.4g}"

    def _position(self, value: Array) -> Array:
        return (value - self._low) / self._width

    def holds(self, value: Array) -> bool:
        return unit_interval.holds(self._position(value))

    def to_free(self, value: Array) -> Array:
        return unit_interval.to_free(self._position(value))

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        return self._low + self._width * unit_interval.from_free(free, shape)

    def link_errors(self, value: Array, error: Array) -> Array:
        return unit_interval.link_errors(self._position(value), error / self._width)

    def reach(self, value: Array, distance: Array) -> Array:
        position = unit_interval.reach(self._position(value), distance / self._width)
        return self._low + self._width * position


class _Simplex(_UnitInterval):
    """Shares that add up to 1 along the last axis."""

    name = "simplex"

    def holds(self, value: Array) -> bool:
        return value.ndim > 0 and super().holds(value) and np.allclose(value.sum(axis=-1), 1)

    def to_free(self, value: Array) -> Array:
        logs = positive.to_free(value).reshape(value.shape)
        return np.ravel(logs[..., :-1] - logs[..., -1:])

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        xp, last = _library(free), np.zeros((*shape[:-1], 1))
        logs = xp.concatenate([free.reshape(*shape[:-1], shape[-1] - 1), last], axis=-1)
        shares = xp.exp(logs - logs.max(axis=-1, keepdims=True))
        return cast(Array, shares / shares.sum(axis=-1, keepdims=True))


class _PositiveDefinite(Constraint):
    """Matrices on the last two axes, as U D Uᵀ with a unit lower triangle U, and D as logs."""

    name = "positive_definite"

    def holds(self, value: Array) -> bool:
        if value.ndim < 2 or value.shape[-1] != value.shape[-2] or not super().holds(value):
            return False
        try:
            scales = np.linalg.norm(np.linalg.cholesky(value), axis=-1)
        except np.linalg.LinAlgError:
            return False
        limit = 1e-8 * scales[..., :, None] * scales[..., None, :]
        return bool((np.abs(value - value.swapaxes(-1, -2)) <= limit).all())

    def to_free(self, value: Array) -> Array:
        factor, index = np.linalg.cholesky(value), np.arange(value.shape[-1])
        pivots = factor[..., index, index]
        factor /= pivots[..., None, :]
        factor[..., index, index] = np.log(pivots)
        return factor[..., *np.tril_indices(len(index))].ravel()

    def from_free(self, free: Array, shape: tuple[int, ...]) -> Array:
        xp, d = _library(free), shape[-1]
        places = np.tri(d, dtype=int).cumsum().reshape(d, d) - 1
        cells = free.reshape(*shape[:-2], -1)[..., places]
        pivots = xp.exp(cells.diagonal(0, -2, -1))
        factor = (xp.tril(cells, -1) + np.eye(d)) * pivots[..., None, :]
        return cast(Array, factor @ factor.swapaxes(-1, -2))

    def is_log(self, value: Array) -> Array:
        return np.resize(np.equal(*np.tril_indices(value.shape[-1])), len(self.to_free(value)))

    def link_errors(self, value: Array, error: Array) -> Array:
        return np.where(np.eye(value.shape[-1]), positive.link_errors(value, error), 0)

    def reach(self, value: Array, distance: Array) -> Array:
        bent = value * np.exp(self.link_errors(value, distance))
        return np.where(np.eye(value.shape[-1]), bent, value + distance)


class _Semidefinite(_PositiveDefinite):
    """A covariance that may well be singular, and then lies on its boundary."""

    def __repr__(self) -> str:
        return "a covariance matrix"

    def holds(self, value: Array) -> bool:
        return super().holds(value + np.diag(1e-9 * np.abs(value.diagonal()) + TINY))

    def is_certain(self, value: Array, _: Array) -> Array:
        return np.full(value.shape, rank_of(value) < len(value))


def rank_of(covariance: Array) -> int:
    """In any units."""
    scales = np.sqrt(covariance.diagonal()).clip(1e-150)
    return int((np.linalg.eigvalsh(covariance / np.outer(scales, scales)) > 1e-13).sum())


real = Constraint()
angle = _Angle()
positive = _Positive()
unit_interval = _UnitInterval()
simplex = _Simplex()
positive_definite = _PositiveDefinite()
semidefinite = _Semidefinite()
