"""How wide a density is, from the density alone, and how to widen one that is too narrow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array

GRID = np.linspace(-1, 1, 33)
MOST_ROUNDS = 16  # each narrows the grid 16 times, so they exhaust float64
GAUSSIAN_LOG_DISTANCE = -0.6351814  # the mean of log |z|
LOPSIDED = 3.0  # times the floor: a deviation of half a step, at which rounding offers no gain
FINEST, BROAD = 1e-4, 10.0  # of the floor's deviation


class Widths(NamedTuple):
    """Each is (…, components, columns)."""

    centre: Array
    variance: Array
    narrowest: Array
    """The variance of a Gaussian that falls as quickly as its steeper side."""


def measured(
    log_density: Callable[[Array], Array],
    allows: Callable[[Array], Array],
    ends: Array,
    floor: Array,
    rough: bool,
) -> Widths:
    """By the mean log of the distance from the mode, which heavy tails and poles leave finite.

    `log_density` takes (…, columns, points), and `ends` has the columns' least and greatest values.
    With `rough`, variances that are all far above the floor may be any such numbers.
    """
    least = np.sqrt(floor)[:, None]
    mode, reach = _mode(log_density, ends, least)
    if rough and (reach > BROAD * least).all():
        return Widths(mode[..., 0], *[np.broadcast_to(reach**2, mode.shape)[..., 0]] * 2)
    octaves = np.log2(np.max(np.ptp(ends, axis=0) / least[:, 0]) / FINEST + 1)
    distances = FINEST * least * 2.0 ** np.arange(0, octaves + 4, max(1, octaves / 100))
    logs = []
    for x in mode - distances, mode + distances:
        is_inside = allows(x)
        logs.append(np.where(is_inside, log_density(np.where(is_inside, x, mode)), -1e200))
    masses = np.stack(logs) + np.log(distances)
    masses = np.exp(masses - masses.max(axis=(0, -1), keepdims=True))
    totals, sums = masses.sum(axis=-1), np.vecdot(masses, np.log(distances))
    whole = sums.sum(axis=0) / totals.sum(axis=0)
    # A side that the support cuts short is not steep.
    is_open = allows(np.stack([mode - 4 * least, mode + 4 * least]))[..., 0] & (totals > 0)
    sides = np.where(is_open, sums / np.where(is_open, totals, 1), whole)
    variances = np.exp(2 * (np.stack([whole, sides.min(axis=0)]) - GAUSSIAN_LOG_DISTANCE))
    return Widths(mode[..., 0], *variances)


def _mode(log_density: Callable[[Array], Array], ends: Array, least: Array) -> tuple[Array, Array]:
    """And the last of ever finer grids' spacing, which stays large if the density is far wider."""
    low, high = ends[..., None]
    mode, reach = (low + high) / 2, (high - low) / 2
    for _ in range(MOST_ROUNDS):
        x = np.clip(mode + reach * GRID, low, high)
        logs, reach = log_density(x), reach * (GRID[1] - GRID[0])
        best = logs.argmax(axis=-1, keepdims=True)
        mode = np.clip(mode + reach * (best - len(GRID) // 2), low, high)
        is_broad = np.sort(logs)[..., -3, None] > logs.max(axis=-1, keepdims=True) - 1
        is_broad &= (low < mode) & (mode < high)
        if (reach < np.where(is_broad & (reach > BROAD * least), np.inf, FINEST * least)).all():
            break
    return mode, reach


def crossing(excess: Callable[[Array], Array], at_start: Array) -> Array:
    """Where between 0 and 1 each `excess` rises to 0, by the Illinois method.

    It is 0 for one that is not negative at the start, or that is still negative at the end.
    """
    near, far = np.zeros(at_start.shape), np.ones(at_start.shape)
    at_far = excess(far)
    crosses = (at_start < 0) & (at_far > 0)
    at_near, at_far = np.where(crosses, at_start, -1), np.where(crosses, at_far, 0)
    for _ in range(MOST_ROUNDS):
        if np.abs(at_far).max() < 1e-10:
            break
        new = far - at_far * (far - near) / np.where(at_far == at_near, 1, at_far - at_near)
        at_new = np.where(crosses, excess(new), 0)
        turned = at_new * at_far < 0
        near, at_near = np.where(turned, far, near), np.where(turned, at_far, at_near / 2)
        far, at_far = new, at_new
    return np.where(crosses, far, 0)
