"""Small matrices: roots of singular covariances, patterns of entries, and masked solutions."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.kalman import lyapunov

RIDGE, TINY = 1e-11, 1e-14


def root(covariance: Array) -> Array:
    """The lower Cholesky factor, with a column of zeros for each pivot that is 0."""
    rest, factor = covariance.copy(), np.zeros(covariance.shape)
    for j, variance in enumerate(covariance.diagonal().tolist()):
        if rest[j, j] > TINY * abs(variance):
            factor[j:, j] = column = rest[j:, j] / np.sqrt(rest[j, j])
            rest[j:, j:] -= column[:, None] * column
    return factor


def is_stable(transition: Array) -> bool:
    """Whether a square matrix has all its eigenvalues inside the unit circle."""
    return lyapunov(np.ascontiguousarray(transition), np.empty((0, *transition.shape)))


def companion(transition: Array) -> Array:
    """From the lags' matrices side by side to the transition of the state with its lags."""
    k, size = transition.shape
    square = np.eye(size, k=-k)
    square[:k] = transition
    return square


def reach(pattern: Array) -> Array:
    """Entry (i, j) says whether a chain of links that are not 0 leads from j to i. NaN links."""
    found: Array = (pattern != 0) | np.eye(len(pattern), dtype=bool)
    for _ in range((len(pattern) - 1).bit_length()):
        found = found @ found
    return found


def solve_definite(matrix: Array, right: Array) -> Array:
    """For stacks of semidefinite matrices and of vectors. A flat direction gets no share."""
    size = right.shape[-1]
    if size == 1:
        return np.asarray(right / (matrix[..., 0] + TINY))
    eye = np.eye(size)
    return np.linalg.solve(matrix + (RIDGE * matrix + TINY) * eye, right[..., None])[..., 0]


class RowSolver:
    """For each row of a mask, solves the equations of its true entries. The others get 0."""

    def __init__(self, mask: Array) -> None:
        self._mask, self._used = mask, np.flatnonzero(mask.any(axis=0))
        self._own = own = mask[:, self._used]
        self._is_diagonal = own.sum(axis=1).max() <= 1
        self._pairs = own[:, :, None] & own[:, None, :]

    def solve(self, matrix: Array, right: Array) -> Array:
        """`right` is shaped like the mask. Both may have a leading axis for a stack."""
        if self._is_diagonal:
            return np.asarray(
                right * self._mask / (matrix.diagonal(0, -2, -1)[..., None, :] + TINY)
            )
        used, found = self._used, np.zeros(right.shape)
        each = matrix[..., None, used[:, None], used] * self._pairs
        found[..., used] = solve_definite(each, right[..., used] * self._own)
        return found
