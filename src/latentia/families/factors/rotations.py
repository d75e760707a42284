"""Rotations of factors. The likelihood is the same under all, and none depends on the units."""

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.families.factors.family import total_variances

OBLIQUE = ("promax", "oblimin")
ROTATIONS = ("varimax", "quartimax", *OBLIQUE)
PROMAX_POWER = 4
MOST_SWEEPS, MOST_STEPS = 500, 2000


def rotation(params: Tree, name: str | None, in_own_units: bool) -> Array:
    """The matrix by which to multiply one component's loadings.

    With no name, the factors' posterior is uncorrelated and the best determined comes first.
    Otherwise, the one that explains most does. Each has mostly positive loadings.
    """
    white = params["loadings"] / np.sqrt(params["variances"])[:, None]
    turn = np.linalg.eigh(white.T @ white)[1][:, ::-1]
    standard = params["loadings"] / (
        1 if in_own_units else np.sqrt(total_variances(params))[:, None]
    )
    if name is not None and len(turn) > 1:
        lengths = np.linalg.norm(standard, axis=1, keepdims=True)
        rows = standard / np.maximum(
            lengths, 1e-6 * lengths.max() + 1e-300
        )  # Kaiser's normalisation
        turn = turn @ _orthomax(rows @ turn, name != "quartimax")
        if name in OBLIQUE:
            turn = turn @ (_promax if name == "promax" else _oblimin)(standard @ turn)
        turn = turn[:, np.argsort(-((standard @ turn) ** 2).sum(axis=0), kind="stable")]
    return np.asarray(turn * np.where((standard @ turn).sum(axis=0) < 0, -1.0, 1.0))


def _orthomax(loadings: Array, is_varimax: bool) -> Array:
    """Turn each pair of factors to its best angle, which has a closed form (Kaiser, 1958)."""
    d, q = loadings.shape
    both = np.vstack([loadings, np.eye(q)]).T.copy()
    for _ in range(MOST_SWEEPS):
        widest = 0.0
        for i, j in zip(*np.triu_indices(q, 1), strict=True):
            pair = both[i] + 1j * both[j]
            squares = pair[:d] ** 2
            angle = np.angle(squares @ squares - is_varimax * squares.sum() ** 2 / d) / 4
            pair *= np.exp(-1j * angle)
            both[i], both[j], widest = pair.real, pair.imag, max(widest, abs(angle))
        if widest < 1e-10:
            break
    return np.asarray(both[:, d:].T)


def _promax(loadings: Array) -> Array:
    """The oblique fit to an exaggeration of the loadings, with factors of unit variance."""
    target = loadings * np.abs(loadings) ** (PROMAX_POWER - 1)
    turn = np.linalg.lstsq(loadings, target / np.maximum(np.abs(target).max(axis=0), 1e-300))[0]
    if np.linalg.cond(turn) > 1e8:  # a factor with no loadings has no direction to take
        return np.eye(len(turn))
    return np.asarray(turn * np.linalg.norm(np.linalg.inv(turn), axis=1))


def _oblimin(loadings: Array) -> Array:
    """Direct oblimin with γ = 0, by gradient projection (Jennrich, 2002).

    Errors differentiate the answer, so it must be exact. Barzilai and Borwein's step lengths need
    only gradients, and so go on where the criterion is flat to rounding.
    """
    loadings = loadings / max(np.linalg.norm(loadings, 2), 1e-300)
    axes, length = np.eye(loadings.shape[1]), 1.0
    value, slope = _quartimin(loadings, axes)
    values = [value]
    for _ in range(MOST_STEPS):
        if (steepness := np.linalg.norm(slope)) < 1e-13:
            break
        length = min(length, 0.3 / float(steepness))
        trial = axes - length * slope
        trial /= np.linalg.norm(trial, axis=0)
        value, new_slope = _quartimin(loadings, trial)
        if value > max(values[-10:]) + 1e-15:
            length /= 2
            continue
        move, change = trial - axes, new_slope - slope
        curvature = float((move * change).sum())
        length = curvature / float((change * change).sum()) if curvature > 0 else 2 * length
        axes, slope = trial, new_slope
        values.append(value)
    return np.linalg.inv(axes).T


def _quartimin(loadings: Array, axes: Array) -> tuple[float, Array]:
    """The criterion, and its gradient among axes of unit length."""
    inverse = np.linalg.inv(axes)
    pattern = loadings @ inverse.T
    squares = pattern * pattern
    others = squares.sum(axis=1, keepdims=True) - squares
    gradient = -(pattern.T @ (pattern * others) @ inverse).T
    return float((squares * others).sum()) / 4, gradient - axes * (axes * gradient).sum(axis=0)
