"""The information of a compiled model, by Louis's identity (1982).

The observed information is that of the complete data, less the posterior variance of their score.
"""

from collections.abc import Callable

import numpy as np

from latentia.core.tree import Array
from latentia.inference.posterior import Posterior
from latentia.models.user.compiled import CompiledDensity

N_AXES = 3  # along which one call differentiates
DENSE = 0.5  # of the parameters


def score_moments(density: CompiledDensity, posterior: Posterior) -> Array:
    """The sums over the units of the complete score's variance, and of its mean times itself."""
    units, means = density.units, density.scores(posterior)
    variance = np.zeros((means.shape[1],) * 2)
    for z, weights in zip(posterior.points, posterior.weights, strict=True):
        gaps = density.calls.scores([(z, 1.0 * (weights > 0))]) - means
        variance += units.products(gaps, weights)
    return np.stack([variance, units.products(means)])


def bends_of(density: CompiledDensity, posterior: Posterior, axes: Array) -> Array:
    """Minus the Hessian of Q, times each of `axes`."""
    counts = 1.0 if density.units.counts is None else density.units.counts
    padded = np.pad(axes, [(0, -len(axes) % N_AXES), (0, 0)]).reshape(-1, N_AXES, axes.shape[1])
    total = np.zeros(padded.shape)
    for z, weights in zip(posterior.points, posterior.weights, strict=True):
        total -= [density.calls.bends(z, weights * counts, own) for own in padded]
    return total.reshape(-1, axes.shape[1])[: len(axes)]


def symmetric_matrix(times: Callable[[Array], Array], pattern: Array) -> Array:
    """A matrix from its products with few vectors, if it is 0 outside `pattern`.

    Most parameters meet few others in Q, as one item's do in a test. Columns that share no row
    can then be found together (Curtis, Powell and Reid, 1974). One more product tests the result.
    """
    size, is_dense = len(pattern), pattern.mean(axis=0) > DENSE
    groups, covered = np.empty(size, np.intp), list[Array]()
    for j in range(size):
        rows = is_dense[j] | (pattern[j] & ~is_dense) | (np.arange(size) == j)
        groups[j] = next((g for g, own in enumerate(covered) if not own[rows].any()), len(covered))
        if groups[j] == len(covered):
            covered.append(np.zeros(size, bool))
        covered[groups[j]] |= rows
    probe = np.random.default_rng(0).uniform(1, 2, size)
    *found, test = times(np.vstack([groups == np.arange(len(covered))[:, None], probe]))
    matrix = np.where(pattern | is_dense[:, None], np.array(found)[groups], 0)
    matrix[:, is_dense] = matrix[is_dense].T
    if (np.abs(matrix @ probe - test) <= 1e-9 * np.abs(matrix) @ probe).all() and np.allclose(
        matrix, matrix.T, 1e-6, 0
    ):
        return matrix
    return times(np.eye(size))
