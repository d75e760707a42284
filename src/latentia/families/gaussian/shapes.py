"""Checks users' covariances, and converts between their shapes and the family's."""

from typing import Any

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import InputError
from latentia.families.gaussian.covariances import CovarianceStructure


def public_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    return {"tied": (d, d), "diag": (k, d), "spherical": (k,)}.get(covariance_type, (k, d, d))


def to_public(leaf: Array, covariance_type: str, k: int, d: int) -> Array:
    shape = public_shape(covariance_type, k, d)
    if covariance_type == "spherical":
        leaf = leaf[:, 0]
    elif covariance_type != "diag" and leaf.ndim == 2:
        leaf = leaf[..., None] * np.eye(d)
    return np.broadcast_to(leaf[0] if covariance_type == "tied" else leaf, shape).copy()


def from_public(values: Any, covariance_type: str, d: int) -> Array:
    """A user's covariances in the family's form, with no check that they have the structure."""
    structure = CovarianceStructure.of(covariance_type, d)
    array = np.array(values, np.float64, order="C")
    if covariance_type == "spherical":
        return np.repeat(array[:, None], d, axis=1)
    if covariance_type != "diag":
        array = array.reshape(-1, d, d)
        array = array if structure.correlated else array.diagonal(0, 1, 2).copy()
    return array[:1] if structure.tied else array


def transposed(leaf: Array) -> Array:
    return np.ascontiguousarray(leaf.swapaxes(1, 2)) if leaf.ndim == 3 else leaf


def checked_start(
    weights: Any, means: Any, precisions: Any, covariance_type: str, k: int, d: int, n_extras: int
) -> Tree:
    """The starting values that the user gave, checked and in the family's form."""
    start = {}
    if weights is not None:
        weights = numbers("weights_init", weights, (k + n_extras,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise InputError(f"weights_init must be at least 0 and add up to 1, not {weights}.")
        start["weights"] = np.maximum(weights / weights.sum(), 1e-300)
    if means is not None:
        start["means"] = numbers("means_init", means, (k, d))
    if precisions is not None:
        precisions = numbers("precisions_init", precisions, public_shape(covariance_type, k, d))
        start["covariances"] = inverted(
            "precisions_init", from_public(precisions, covariance_type, d)
        )
    return start


def numbers(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.shape != shape and not (array.ndim == 1 and array.size == shape[0] == np.prod(shape)):
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
    return array.reshape(shape)


def inverted(name: str, precisions: Array) -> Array:
    diagonals = precisions.diagonal(0, 1, 2) if precisions.ndim == 3 else precisions
    if diagonals.min() <= 0:
        raise InputError(f"{name} must be positive definite.")
    if precisions.ndim == 2:
        return 1 / precisions
    scales = np.sqrt(diagonals[:, :, None] * diagonals[:, None, :])
    if (np.abs(precisions - transposed(precisions)) > 1e-5 * scales).any():
        raise InputError(f"{name} must be symmetric.")
    try:
        inverse_factors = np.linalg.inv(np.linalg.cholesky(precisions))
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite.") from None
    return np.asarray(transposed(inverse_factors) @ inverse_factors)
