"""The stationary distribution of an irreducible chain, its gradient, and the M-step that needs it.

States are eliminated one by one, with no subtraction (Grassmann, Taksar and Heyman, 1985). So the
shares keep their digits even where the chain all but falls apart.
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel

LEAST = 1e-150  # of a pivot or a share, so that no quotient of two overflows
MOST_STEPS, MOST_HALVINGS, CLOSE = 200, 20, 1e-14


@kernel
def _solve(matrix: Array, work: Array, shares: Array) -> None:
    """`work` gets the eliminated matrix, with the pivots on its diagonal."""
    k = len(matrix)
    for i in range(k):
        for j in range(k):
            work[i, j] = matrix[i, j]
    for n in range(k - 1, 0, -1):
        work[n, n] = LEAST
        for j in range(n):
            work[n, n] += work[n, j]
        for i in range(n):
            work[i, n] /= work[n, n]
            for j in range(n):
                work[i, j] += work[i, n] * work[n, j]
    shares[0] = 1.0
    for j in range(1, k):
        shares[j] = 0.0
        for i in range(j):
            shares[j] += shares[i] * work[i, j]
        scale = 1 / (1 + shares[j])
        for i in range(j + 1):
            shares[i] = max(shares[i] * scale, LEAST)


@kernel
def _reverse(matrix: Array, work: Array, shares: Array, starts: Array, out: Array) -> None:
    """The gradient of Σ starts × log shares in the logs of the moves, from what `_solve` left."""
    k, n_starts = len(matrix), starts.sum()
    pulls = np.empty(k)
    for j in range(k):
        pulls[j] = starts[j] / shares[j] - n_starts
        for i in range(k):
            out[i, j] = 0.0
    for j in range(k - 1, 0, -1):
        for i in range(j):
            out[i, j] = pulls[j] * shares[i]
            pulls[i] += pulls[j] * work[i, j]
    for n in range(1, k):
        of_pivot = 0.0
        for i in range(n):
            for j in range(n):
                out[i, n] += out[i, j] * work[n, j]
                out[n, j] += out[i, j] * work[i, n]
            out[i, n] /= work[n, n]
            of_pivot -= out[i, n] * work[i, n]
        for j in range(n):
            out[n, j] += of_pivot
    for i in range(k):
        for j in range(k):
            out[i, j] *= matrix[i, j]


@kernel
def _each(matrices: Array, starts: Array, shares: Array, gradients: Array) -> None:
    work = np.empty(matrices.shape[1:])
    for s in range(len(matrices)):
        _solve(matrices[s], work, shares[s])
        if len(starts):
            _reverse(matrices[s], work, shares[s], starts[s], gradients[s])


def _stacked(values: Array, rank: int) -> Array:
    return np.array(values, np.float64, order="C").reshape(-1, *values.shape[-rank:])


def shares(matrices: Array) -> Array:
    """From (…, from, to) to (…, states)."""
    stack = _stacked(matrices, 2)
    out = np.empty(stack.shape[:2])
    _each(stack, out[:0], out, stack[:0])
    return out.reshape(matrices.shape[:-1])


def gradient(matrices: Array, starts: Array) -> Array:
    """Of Σ starts × log shares, in the log of each move. It acts like counts, of either sign."""
    stack = _stacked(matrices, 2)
    out = np.empty(stack.shape)
    _each(stack, _stacked(starts, 1), np.empty(stack.shape[:2]), out)
    return out.reshape(matrices.shape)


@kernel
def _q(matrix: Array, counts: Array, starts: Array, work: Array, shares: Array) -> float:
    _solve(matrix, work, shares)
    q = 0.0
    for i in range(len(matrix)):
        q += starts[i] * math.log(shares[i])
        for j in range(len(matrix)):
            q += counts[i, j] * math.log(matrix[i, j]) if counts[i, j] else 0.0
    return q


@kernel
def _step(
    matrix: Array, counts: Array, pulls: Array, power: float, least: float, out: Array
) -> None:
    """Scale each free move by a power of what pulls it up over what pulls it down.

    Without the first state, a power of 1 is the usual M-step.
    """
    for i in range(len(matrix)):
        room = up = down = mass = 0.0
        for j in range(len(matrix)):
            if counts[i, j]:
                room += matrix[i, j]
                up += counts[i, j] + max(pulls[i, j], 0.0)
                down += max(-pulls[i, j], 0.0)
        for j in range(len(matrix)):
            out[i, j] = matrix[i, j]
            if counts[i, j]:
                rise = counts[i, j] + max(pulls[i, j], 0.0) + matrix[i, j] / room * down
                fall = max(-pulls[i, j], 0.0) + matrix[i, j] / room * up
                out[i, j] *= ((rise + LEAST) / (fall + LEAST)) ** power
                mass += out[i, j]
        for j in range(len(matrix)):
            if counts[i, j]:
                out[i, j] = max(out[i, j] / mass * room, least)


@kernel
def _climb(matrices: Array, counts: Array, starts: Array, least: float) -> None:
    k = matrices.shape[1]
    work, pulls, trial, shares = np.empty((k, k)), np.empty((k, k)), np.empty((k, k)), np.empty(k)
    for s in range(len(matrices)):
        matrix = matrices[s]
        height = _q(matrix, counts[s], starts[s], work, shares)
        for _ in range(MOST_STEPS):
            _reverse(matrix, work, shares, starts[s], pulls)
            noise, gain = CLOSE * (1 - height), 0.0
            for halvings in range(MOST_HALVINGS):
                _step(matrix, counts[s], pulls, 0.5**halvings, least, trial)
                gain = _q(trial, counts[s], starts[s], work, shares) - height
                if gain > -noise:
                    height += gain
                    for i in range(k):
                        for j in range(k):
                            matrix[i, j] = trial[i, j]
                    break
            if not gain > noise:
                break


def best_matrices(matrices: Array, counts: Array, starts: Array, least: float) -> Array:
    """Climb Σ counts × log moves + Σ starts × log shares. A move with a count of 0 is held."""
    stack = _stacked(matrices, 2)
    _climb(stack, _stacked(counts, 2), _stacked(starts, 1), least)
    return stack.reshape(matrices.shape)
