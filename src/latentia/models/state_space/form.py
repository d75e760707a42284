"""The user's options, checked: the model's sizes, its fixed values and its first state."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from latentia.core.constraints import real, semidefinite
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.engine.settings import check_choice, check_number
from latentia.errors import InputError, InputTypeError
from latentia.models.common.fixed import fixed_array
from latentia.models.state_space.matrices import companion, is_stable, reach

NAMES = "drift", "transition", "transition_covariance", "mean", "loadings", "noise"
DYNAMICS, NOISES = ("stationary", "random_walk"), ("diag", "spherical", "full", "none")
MOST_STATES = 200


@dataclass(frozen=True, eq=False)
class Form:
    dynamics: str
    noise: str
    fixed: Tree
    """Each of `NAMES`, in the user's units, with NaN where free. The options fix some too."""
    initial: tuple[Array, Array] | None = None
    """The mean and the covariance of the first state and its lags."""
    user_fixed: tuple[str, ...] = ()
    """The names in the user's own `fixed`."""

    @classmethod
    def of(cls, options: Mapping[str, Any], n: int) -> Self:
        """For `n` columns."""
        k, order, dynamics, noise, drift = (
            options[name] for name in ("n_components", "order", "dynamics", "noise", "drift")
        )
        check_number("n_components", k, 1)
        check_number("order", order, 1)
        check_choice("dynamics", dynamics, DYNAMICS)
        check_choice("noise", noise, NOISES)
        if not isinstance(drift, bool | np.bool_):
            raise InputTypeError(
                f"drift must be True or False, not {drift!r:.60}. A known one goes in fixed."
            )
        if (size := int(k) * int(order) + n * (noise == "full")) > MOST_STATES:
            raise InputError(
                f"The filter would have {size:,} states, past the limit of {MOST_STATES}. Each lag "
                "counts, and with noise='full' so does each column."
            )
        shapes = shapes_of(n, int(k), int(order), noise)
        given = _user_fixed(options["fixed"], shapes, noise)
        fixed = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
        if not drift:
            fixed["drift"][:] = 0
        if noise == "none":
            fixed["noise"][:] = 0
        if dynamics == "random_walk" and "transition" not in given:
            if order > 1:
                raise InputError(
                    f"A random walk has order 1, not {order}. For lags, use dynamics='stationary', "
                    "or give fixed a transition with NaN where it is free."
                )
            fixed["transition"] = np.eye(k)
        initial = _initial(options["initial"], shapes["transition"][1])
        named = tuple(name for name, own in given.items() if not np.isnan(own).all())
        fixed |= given
        has_scale = fixed["transition_covariance"][0, 0] > 0
        if n == k == 1 and np.isnan(fixed["loadings"][0, 0]) and not has_scale:
            fixed["loadings"] = np.ones((1, 1))
        return cls(dynamics, noise, fixed, initial, named)

    @cached_property
    def n_columns(self) -> int:
        return len(self.fixed["mean"])

    @cached_property
    def n_components(self) -> int:
        return len(self.fixed["drift"])

    @cached_property
    def n_lagged(self) -> int:
        """The states with their lags."""
        return int(self.fixed["transition"].shape[1])

    @property
    def order(self) -> int:
        return self.n_lagged // self.n_components

    @cached_property
    def n_states(self) -> int:
        """Of the filter, which takes correlated noise as more states that have no memory."""
        return self.n_lagged + self.n_columns * (self.noise == "full")

    @cached_property
    def diffuse(self) -> Array:
        """Which of the lagged states have no distribution at the first step.

        Under "stationary" they are those that a fixed unit root drives, as in a trend.
        """
        transition = self.fixed["transition"]
        if self.initial or self.dynamics == "random_walk" or np.isnan(transition).all():
            return np.full(self.n_lagged, not self.initial and self.dynamics == "random_walk")
        links = reach(square := companion(transition))
        found = np.zeros(self.n_lagged, bool)
        for cycle in np.unique(links & links.T, axis=0):
            block = square[np.ix_(cycle, cycle)]
            if not (np.isnan(block).any() or is_stable(block)):
                found |= links[:, cycle].any(axis=1)
        return found

    @property
    def noise_variances(self) -> Array:
        return self.fixed["noise"].diagonal() if self.noise == "full" else self.fixed["noise"]

    @property
    def n_exact(self) -> int:
        """The columns whose noise is fixed at 0."""
        return int(np.count_nonzero(self.noise_variances == 0))

    @property
    def is_stationary(self) -> bool:
        """Whether every first state has its stationary distribution."""
        return not (self.initial or self.diffuse.any())


def shapes_of(n: int, k: int, order: int, noise: str) -> dict[str, tuple[int, ...]]:
    shapes = (k,), (k, k * order), (k, k), (n,), (n, k), (n, n) if noise == "full" else (n,)
    return dict(zip(NAMES, shapes, strict=True))


def _user_fixed(fixed: Any, shapes: Mapping[str, tuple[int, ...]], noise: str) -> Tree:
    if not isinstance(fixed, Mapping | None):
        raise InputTypeError(f"fixed must be a dict of values, not {fixed!r:.60}.")
    found: Tree = {}
    for name, values in (fixed or {}).items():
        if name not in NAMES:
            names = listing("parameter", list(map(repr, NAMES)))
            raise InputError(f"fixed has the key {name!r}, and must name one of the {names}.")
        label = f"fixed[{name!r}]"
        if name == "noise" and noise != "full":
            found[name] = _variances(label, values, shapes[name][0], noise)
        elif name in ("noise", "transition_covariance"):
            found[name] = _covariance(label, values, shapes[name][0])
        else:
            found[name] = fixed_array(label, values, shapes[name], real)
    return found


def _n_axes(values: Any) -> int:
    return np.asarray(values, object).ndim


def _variances(label: str, values: Any, n: int, noise: str) -> Array:
    """A diagonal matrix will do for its diagonal."""
    if _n_axes(values) == 2 and np.shape(np.asarray(values, object)) == (n, n):
        matrix = fixed_array(label, values, (n, n), real)
        if np.nan_to_num(matrix[~np.eye(n, dtype=bool)]).any():
            raise InputError(f"{label} has covariances between columns, which need noise='full'.")
        values = matrix.diagonal()
    found = fixed_array(label, values, (n,), real)
    if (found < 0).any():
        raise InputError(f"{label} has a negative variance.")
    if noise == "none" and (found > 0).any():
        raise InputError(f"{label} is not 0, and noise is 'none'.")
    if noise == "spherical" and len(np.unique(found)) > 1:
        raise InputError(f"{label} must be one value for all columns, as noise is 'spherical'.")
    return np.nan_to_num(found) if noise == "none" else found


def _covariance(label: str, values: Any, size: int) -> Array:
    """One variance, or one for each row, makes a diagonal matrix."""
    if _n_axes(values) < 2:
        matrix = np.diag(fixed_array(label, values, (size,), real))
    else:
        matrix = fixed_array(label, values, (size, size), real)
    if not np.allclose(matrix, matrix.T, 1e-8, 0, equal_nan=True):
        raise InputError(f"{label} must be symmetric, and so must its NaNs.")
    is_zero = matrix.diagonal() == 0
    matrix[np.isnan(matrix) & (is_zero[:, None] | is_zero)] = 0
    known = ~np.isnan(matrix.diagonal())
    part = matrix[np.ix_(known, known)]
    is_valid = np.isnan(part).any() or not part.size or semidefinite.holds(part)
    if not is_valid or (matrix.diagonal() < 0).any() or np.nan_to_num(matrix[is_zero]).any():
        raise InputError(f"{label} must be a covariance matrix, with no negative eigenvalue.")
    return matrix


def _initial(initial: Any, size: int) -> tuple[Array, Array] | None:
    if initial is None:
        return None
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise InputTypeError(f"initial must be a pair (mean, covariance), not {initial!r:.60}.")
    mean = fixed_array("initial's mean", initial[0], (size,), real)
    covariance = _covariance("initial's covariance", initial[1], size)
    if np.isnan(mean).any() or np.isnan(covariance).any():
        raise InputError("initial is not estimated, so it may have no NaN.")
    return mean, covariance
