"""Ways to divide a component's rows in two."""

import numpy as np

from latentia.data.tiles import Tile
from latentia.tree import Array

N_CUTS = 3
POWER_STEPS = 4
TIE = 1e-9  # rows on a grid tie exactly, and must not change sides with the units


def cuts(x: Array, members: Array, block: Tile, row_scores: Array, rows_needed: int) -> Array:
    """Masks of shape (components, cuts, rows), for the points `x`.

    The cuts are across the longest axis, between core and tails, and around the row that fits
    worst, which is how a rare group gets a component.
    """
    shares = members * block.weights
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    centres, norms = shares @ x.T, np.einsum("jr,jr->r", x, x)

    def distances(points: Array) -> Array:
        squares: Array = norms - 2 * points @ x + np.vecdot(points, points)[:, None]
        return squares

    def less_mean(values: Array) -> Array:
        centred: Array = values - np.vecdot(shares, values)[:, None]
        return centred

    radii = distances(centres)
    along = (x.T[(shares * radii).argmax(axis=1)] - centres) @ x
    for _ in range(POWER_STEPS):
        axes = (shares * less_mean(along)) @ x.T
        along = axes / np.maximum(np.abs(axes).max(axis=1, keepdims=True), 1e-300) @ x
    core = radii < 0.5 * np.vecdot(shares, radii)[:, None]

    worst = np.where((members > 0.5) & (block.weights > 0), row_scores, np.inf).argmin(axis=1)
    from_worst, few = distances(x.T[worst]), min(3 * rows_needed, block.n_rows - 1)
    reach = np.partition(from_worst[:, : block.n_rows], few)[:, few, None]
    return np.stack([less_mean(along) > 0, core, from_worst <= reach * (1 + TIE)], axis=1)
