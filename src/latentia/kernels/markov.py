"""Forward-backward, on one stretch of the steps in each lane of a vector.

The steps are interleaved: the first of every stretch, then the second of each, and so on.
`marks` has a line that is not 0 at each sequence's first step, and one for its last. A first
step's likelihoods already include the starting probabilities.

A stretch first starts from a guess. It is then run again from where its neighbour ended, until
every lane meets its last run. A chain soon forgets its start, so that is quick, and it is exact:
at worst there is a run for each lane.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import inlined, kernel
from latentia.kernels.simd import NARROW, if_greater, load_narrow, narrow, store, total

LANES = NARROW
TINY, SAME = 1e-300, 1e-14


def interleaved(lines: Array, is_back: bool = False) -> Array:
    """Steps along the last axis, from their order in time to that of the lanes, or back."""
    length = lines.shape[-1] // LANES
    shape = (length, LANES) if is_back else (LANES, length)
    turned = lines.reshape(*lines.shape[:-1], *shape).swapaxes(-1, -2)
    return np.ascontiguousarray(turned).reshape(lines.shape)


@inlined
def _times(source: Array, matrix: Array, out: Array) -> None:
    """`out` = matrixᵀ × source. The matrix has a spare column, so that each load can serve two."""
    for j in range(0, len(matrix), 2):
        even = odd = narrow(0.0)
        for i in range(len(matrix)):
            line = load_narrow(source, i, 0)
            even, odd = even + matrix[i, j] * line, odd + matrix[i, j + 1] * line
        store(out, j, 0, even)
        store(out, j + 1, 0, odd)


@kernel
def _forward(e: Array, forwards: Array, marks: Array, alpha: Array, scales: Array) -> None:
    (k, n), zero, one = e.shape, narrow(0.0), narrow(1.0)
    before, joint = np.ones((k, LANES)), np.empty((k + 1, LANES))
    for run in range(LANES):
        for t in range(0, n, LANES):
            _times(before, forwards, joint)
            mass, is_first, changes = narrow(TINY), load_narrow(marks, 0, t), zero
            for j in range(k):
                term = if_greater(is_first, zero, one, load_narrow(joint, j, 0)) * load_narrow(
                    e, j, t
                )
                store(joint, j, 0, term)
                mass = mass + term
            store(scales, 0, t, mass)
            inverse = 1.0 / mass
            for j in range(k):
                new = load_narrow(joint, j, 0) * inverse
                if run:
                    gap = (new - load_narrow(alpha, j, t)) / (new + TINY)
                    changes = if_greater(gap * gap, narrow(SAME * SAME), one, changes)
                store(alpha, j, t, new)
                store(before, j, 0, new)
            if run and total(changes) == 0:
                return
        for j in range(k):
            for lane in range(1, LANES):
                before[j, lane] = alpha[j, n - LANES + lane - 1]


@inlined
def _smoothing_ratios(e: Array, scales: Array, beta: Array, t: int, out: Array) -> None:
    """A step's smoothed probabilities, over those that the step before predicts for it."""
    inverse = 1.0 / load_narrow(scales, 0, t)
    for j in range(len(e)):
        store(out, j, 0, load_narrow(e, j, t) * inverse * load_narrow(beta, j, t))


@inlined
def _from_next_lanes(e: Array, scales: Array, beta: Array, out: Array) -> None:
    _smoothing_ratios(e, scales, beta, 0, out)
    for j in range(len(e)):
        for lane in range(1, LANES):
            out[j, lane - 1] = out[j, lane]


@kernel
def _backward(
    e: Array, backwards: Array, marks: Array, alpha: Array, scales: Array, beta: Array
) -> None:
    """`alpha` × `beta` is the smoothed probability. Its sum is reset wherever a run begins."""
    (k, n), zero, one = e.shape, narrow(0.0), narrow(1.0)
    ratios, factors = np.ones((k, LANES)), np.empty((k + 1, LANES))
    for run in range(LANES):
        for t in range(n - LANES, -1, -LANES):
            _times(ratios, backwards, factors)
            is_last, changes, scale = load_narrow(marks, 1, t), zero, one
            if t == n - LANES:
                mass = narrow(TINY)
                for i in range(k):
                    mass = mass + load_narrow(alpha, i, t) * load_narrow(factors, i, 0)
                scale = 1.0 / mass
            for i in range(k):
                new = if_greater(is_last, zero, one, load_narrow(factors, i, 0) * scale)
                if run:
                    gap = (new - load_narrow(beta, i, t)) * load_narrow(alpha, i, t)
                    changes = changes + gap * gap
                store(beta, i, t, new)
            if run and total(changes) < SAME * SAME:
                return
            _smoothing_ratios(e, scales, beta, t, ratios)
        _from_next_lanes(e, scales, beta, ratios)


@kernel
def _finish(
    e: Array, marks: Array, weights: Array, alpha: Array, scales: Array, beta: Array, out: Array
) -> None:
    """Weighted posteriors replace `e`, and `out` gets transition counts / probabilities."""
    (k, n), zero = e.shape, narrow(0.0)
    sums, ratios = np.zeros((k * k, LANES)), np.empty((k, LANES))
    _from_next_lanes(e, scales, beta, ratios)
    for t in range(n - LANES, -1, -LANES):
        weight = load_narrow(weights, 0, t) if len(weights) else narrow(1.0)
        going_on = if_greater(load_narrow(marks, 1, t), zero, zero, weight)
        for i in range(k if len(weights) else 0):
            share = load_narrow(alpha, i, t) * going_on
            for j in range(k):
                term = share * load_narrow(ratios, j, 0)
                store(sums, i * k + j, 0, load_narrow(sums, i * k + j, 0) + term)
        _smoothing_ratios(e, scales, beta, t, ratios)
        for i in range(k):
            store(e, i, t, load_narrow(alpha, i, t) * load_narrow(beta, i, t) * weight)
    for i in range(k):
        for j in range(k):
            out[i, j] = total(load_narrow(sums, i * k + j, 0))


def forward_backward(
    e: Array, transitions: Array, marks: Array, weights: Array, look_ahead: bool
) -> tuple[Array, Array]:
    """Turn likelihoods (chains, states, steps) into posteriors, in place.

    Returns each step's likelihood given those before it, and the expected transition counts.
    `weights` has one line, or none if the counts are not wanted. Each step's likelihoods must add
    up to 1. What underflows cannot matter later, as long as no transition is all but impossible.
    """
    n_chains, k, n = e.shape
    forwards, backwards = padded = np.zeros((2, n_chains, k, k + 1))
    padded[..., :k] = transitions, transitions.swapaxes(1, 2)
    (alpha, beta), scales = np.empty((2, k, n)), np.empty((n_chains, 1, n))
    counts = np.zeros(transitions.shape)
    for s in range(n_chains):
        _forward(e[s], forwards[s], marks, alpha, scales[s])
        if look_ahead:
            _backward(e[s], backwards[s], marks, alpha, scales[s], beta)
            _finish(e[s], marks, weights, alpha, scales[s], beta, counts[s])
        else:
            e[s] = alpha
    return scales[:, 0], counts * transitions
