"""Parameters that a user has given, by their published names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.core.constraints import Constraint, positive, real, simplex
from latentia.core.tree import Array
from latentia.errors import InputError

SLACK = 1e-4  # by which given values may disagree, as after rounding or in float32


class MissingValueError(InputError):
    """A model needs a parameter that was not given."""


@dataclass(frozen=True)
class KnownValues:
    values: Mapping[str, Any]
    changed: Collection[str]
    """Those that are not as they were fitted."""

    def any_changed(self, names: Iterable[str]) -> bool:
        return any(name in self.changed for name in names)

    def array(self, name: str) -> Array:
        if name not in self.values:
            raise MissingValueError(f"The model has no value for {name!r}.")
        try:
            return np.array(self.values[name], np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers: {error}") from None

    def size(self, name: str, axis: int = 0) -> int:
        """Along `axis`, which is 1 long if it was left out."""
        shape = self.array(name).shape
        return shape[axis] if axis < len(shape) else 1

    def get(self, name: str, shape: tuple[int, ...], constraint: Constraint = real) -> Array:
        """Axes of length 1 may be left out."""
        array = self.array(name)
        if array.squeeze().shape != tuple(size for size in shape if size != 1) or not array.size:
            raise InputError(f"{name} must have the shape {shape}, not {array.shape}.")
        array = array.reshape(shape)
        if not np.isfinite(array).all():
            raise InputError(f"{name} must be finite.")
        if constraint is simplex:
            totals = array.sum(axis=-1, keepdims=True)
            if array.min() < 0 or np.abs(totals - 1).max() > SLACK:
                raise InputError(f"{name} must be at least 0, and add up to 1 along its last axis.")
            return np.asarray(array / totals)
        if constraint is positive and array.min() <= 0:
            raise InputError(f"{name} must be above 0.")
        if not constraint.holds(array):
            raise InputError(f"{name} must be {constraint}.")
        return array


type Fingerprint = tuple[tuple[int, ...], bytes]


def fingerprints(values: Mapping[str, Any]) -> dict[str, Fingerprint]:
    """They differ if any value does, and are quick to compare."""
    return {name: _fingerprint(value) for name, value in values.items()}


def _fingerprint(value: Any) -> Fingerprint:
    try:
        array = np.asarray(value, np.float64)
    except TypeError, ValueError:
        return (), b""
    return array.shape, array.tobytes()


def agree(given: Array, found: Array) -> bool:
    if given.size != np.size(found):
        return False
    least = SLACK**2 * np.abs(found).max()
    return bool(np.allclose(given.ravel(), np.ravel(found), SLACK, least))
