"""The peak and width of each row's posterior, by Newton's method on all rows at once."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from latentia.core.tree import Array
from latentia.errors import Infeasible

STEP = 0.05  # of the width found so far
MOST_STEPS = 200


def laplace(height: Callable[[Array], Array], n_rows: int, dim: int) -> tuple[Array, Array]:
    """Modes (rows, dim), and square roots (rows, dim, dim) of the covariances about them."""
    modes, roots = np.zeros((n_rows, dim)), np.tile(np.eye(dim), (n_rows, 1, 1))
    heights = height(modes)
    if not np.isfinite(heights).all():
        raise Infeasible(
            f"log_joint is not finite at z = 0 in row {np.argmin(np.isfinite(heights))}. "
            "A continuous z must range over all real numbers: write a positive one as exp(z)."
        )
    for _ in range(MOST_STEPS):
        gradients, hessians = _derivatives(height, modes, heights, roots)
        bends, axes = np.linalg.eigh(np.where(np.isfinite(hessians), -hessians, 0))
        widen = axes / np.sqrt(np.maximum(np.abs(bends), 1e-2))[:, None] @ axes.swapaxes(1, 2)
        roots = roots @ widen
        steps = np.einsum("rij,rj->ri", widen, np.where(np.isfinite(gradients), gradients, 0))
        if np.abs(steps).max() < 2e-3 and np.abs(bends - 1).max() < 2e-3:
            break
        moves, waiting = np.einsum("rij,rj->ri", roots, steps), np.ones(n_rows, bool)
        for length in 0.25 ** np.arange(12):
            trial = modes + length * moves * waiting[:, None]
            found = height(trial)
            better = waiting & (found >= heights - 1e-4)
            modes[better], heights[better], waiting[better] = trial[better], found[better], False
            if not waiting.any():
                break
    return modes, np.linalg.cholesky(roots @ roots.swapaxes(1, 2))  # the same by any path here


def _derivatives(
    height: Callable[[Array], Array], modes: Array, heights: Array, roots: Array
) -> tuple[Array, Array]:
    """In the coordinates of `roots`."""
    n_rows, dim = modes.shape
    gradients, hessians = np.empty((n_rows, dim)), np.empty((n_rows, dim, dim))

    def along(direction: Array) -> tuple[Array, Array]:
        up, down = height(modes + STEP * direction), height(modes - STEP * direction)
        return (up - down) / (2 * STEP), (up + down - 2 * heights) / STEP**2

    for i in range(dim):
        gradients[:, i], hessians[:, i, i] = along(roots[..., i])
    for i, j in combinations(range(dim), 2):
        both = along(roots[..., i] + roots[..., j])[1]
        hessians[:, i, j] = hessians[:, j, i] = (both - hessians[:, i, i] - hessians[:, j, j]) / 2
    return gradients, hessians
