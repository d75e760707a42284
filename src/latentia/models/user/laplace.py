"""The peak and width of each row's posterior, by Newton's method on all rows at once."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array

STEP = 0.05  # of the width found so far
MOST_STEPS, SHORTEST = 60, 1e-7


class Peaks(NamedTuple):
    modes: Array
    """(rows, dim)"""
    roots: Array
    """(rows, dim, dim): square roots of the covariances about the modes."""

    @classmethod
    def standard(cls, n_rows: int, dim: int) -> Peaks:
        return cls(np.zeros((n_rows, dim)), np.tile(np.eye(dim), (n_rows, 1, 1)))


type Slopes = Callable[[Peaks], tuple[Array, Array, Array]]
"""The heights at the modes, and their gradients and Hessians in the coordinates of the roots."""


def laplace(slopes: Slopes, start: Peaks, close: float) -> tuple[Peaks, Array]:
    """Also says which rows have a finite height at the start. The others stay there."""
    (modes, roots), lengths = start, np.ones(len(start.modes))
    heights, moves = np.full(len(modes), -np.inf), np.zeros(modes.shape)
    for _ in range(MOST_STEPS):
        trial = modes + lengths[:, None] * moves
        found, gradients, hessians = slopes(Peaks(trial, roots))
        rose = np.isfinite(found) & (found >= heights - 1e-4)
        bends, widen = _widening(np.where(np.isfinite(hessians), -hessians, 0))
        steps = np.matvec(widen, np.where(np.isfinite(gradients), gradients, 0))
        modes, heights = np.where(rose[:, None], trial, modes), np.where(rose, found, heights)
        roots = np.where(rose[:, None, None], _product(roots, widen), roots)
        moves = np.where(rose[:, None], np.matvec(roots, steps), moves)
        lengths = np.where(rose, 1, lengths / 4)
        is_close = rose & (np.maximum(np.abs(steps), np.abs(bends - 1)).max(axis=1) < close)
        if (is_close | (lengths < SHORTEST) | np.isinf(heights)).all():
            break
    if roots.shape[1] > 1:
        roots = np.linalg.cholesky(roots @ roots.mT)  # the same by any path here
    return Peaks(modes + moves * is_close[:, None], roots), np.isfinite(heights)


def _widening(curvatures: Array) -> tuple[Array, Array]:
    """The eigenvalues, and a bounded inverse root. LAPACK is slow on many single numbers."""
    if curvatures.shape[1] == 1:
        return curvatures[:, 0], np.maximum(np.abs(curvatures), 1e-2) ** -0.5
    bends, axes = np.linalg.eigh(curvatures)
    return bends, axes / np.sqrt(np.maximum(np.abs(bends), 1e-2))[:, None] @ axes.mT


def _product(left: Array, right: Array) -> Array:
    return left * right if left.shape[1] == 1 else left @ right


def by_differences(height: Callable[[Array], Array], at: Peaks) -> tuple[Array, Array, Array]:
    """See `Slopes`."""
    (modes, roots), heights = at, height(at.modes)
    gradients, hessians = np.empty(modes.shape), np.empty(roots.shape)

    def along(direction: Array) -> tuple[Array, Array]:
        up, down = height(modes + STEP * direction), height(modes - STEP * direction)
        return (up - down) / (2 * STEP), (up + down - 2 * heights) / STEP**2

    for i in range(modes.shape[1]):
        gradients[:, i], hessians[:, i, i] = along(roots[..., i])
    for i, j in combinations(range(modes.shape[1]), 2):
        both = along(roots[..., i] + roots[..., j])[1]
        hessians[:, i, j] = hessians[:, j, i] = (both - hessians[:, i, i] - hessians[:, j, j]) / 2
    return heights, gradients, hessians
