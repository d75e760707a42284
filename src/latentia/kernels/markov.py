"""Forward-backward, on one stretch of the steps in each lane of a vector.

The steps are interleaved: the first of every stretch, then the second of each, and so on.
`marks` has a line that is not 0 at each sequence's first step, and one for its last. A first
step's likelihoods already include the starting probabilities. `moves` has a line for each pair of
states, and a column for the move into each step, or only one for all the steps.

A stretch first starts from a guess. It is then run again from where its neighbour ended, until
every lane meets its last run. A chain soon forgets its start, so that is quick, and it is exact:
at worst there is a run for each lane.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels import simd
from latentia.kernels.jit import inlined, kernel
from latentia.kernels.simd import exp, if_greater, log, store, total

# Two registers, since each step waits for the last, and one would leave the processor idle.
LANES, lanes, load = (
    (simd.NARROW, simd.narrow, simd.load_narrow)
    if simd.NARROW > simd.SHORT
    else (simd.WIDE, simd.wide, simd.load)
)
TINY, SAME, LOWEST = 1e-300, 1e-14, -1e300


def interleaved(lines: Array, is_back: bool = False) -> Array:
    """Steps along the last axis, from their order in time to that of the lanes, or back."""
    length = lines.shape[-1] // LANES
    shape = (length, LANES) if is_back else (LANES, length)
    turned = lines.reshape(*lines.shape[:-1], *shape).swapaxes(-1, -2)
    return np.ascontiguousarray(turned).reshape(lines.shape)


@inlined
def _times(source: Array, moves: Array, t: int, down: int, across: int, out: Array) -> None:
    """`out` = matrixᵀ × source. The matrix has (i, j) in line i × `down` + j × `across`."""
    k = len(source)
    for j in range(0, k, 2):  # so that each load serves two, with a spare line in `out`
        even = odd = lanes(0.0)
        left, right = j * across, min(j + 1, k - 1) * across
        if moves.shape[1] == 1:
            for i in range(k):
                line = load(source, i, 0)
                even = even + moves[np.uint64(i * down + left), 0] * line
                odd = odd + moves[np.uint64(i * down + right), 0] * line
        else:
            for i in range(k):
                line = load(source, i, 0)
                even = even + load(moves, i * down + left, t) * line
                odd = odd + load(moves, i * down + right, t) * line
        store(out, j, 0, even)
        store(out, j + 1, 0, odd)


@kernel
def _exponentiate(e: Array, tops: Array) -> None:
    """From log-likelihoods to likelihoods, over the largest at each step."""
    for t in range(0, e.shape[1], LANES):
        top = lanes(LOWEST)
        for j in range(len(e)):
            top = if_greater(load(e, j, t), top, load(e, j, t), top)
        for j in range(len(e)):
            store(e, j, t, exp(load(e, j, t) - top))
        store(tops, 0, t, top)


@kernel
def _forward(e: Array, moves: Array, marks: Array, alpha: Array, scales: Array) -> None:
    (k, n), zero, one = e.shape, lanes(0.0), lanes(1.0)
    before, joint = np.ones((k, LANES)), np.empty((k + 1, LANES))
    for run in range(LANES):
        for t in range(0, n, LANES):
            _times(before, moves, t, k, 1, joint)
            mass, is_first, changes = lanes(TINY), load(marks, 0, t), zero
            for j in range(k):
                predicted = if_greater(is_first, zero, one, load(joint, j, 0))
                term = predicted * load(e, j, t)
                store(joint, j, 0, term)
                mass = mass + term
            store(scales, 0, t, mass)
            inverse = 1.0 / mass
            for j in range(k):
                new = load(joint, j, 0) * inverse
                if run:
                    gap = (new - load(alpha, j, t)) / (new + TINY)
                    changes = if_greater(gap * gap, lanes(SAME * SAME), one, changes)
                store(alpha, j, t, new)
                store(before, j, 0, new)
            if run and total(changes) == 0:
                return
        _from_lanes_before(alpha, before)


@inlined
def _from_lanes_before(alpha: Array, out: Array) -> None:
    for j in range(len(alpha)):
        for lane in range(1, LANES):
            out[j, lane] = alpha[j, alpha.shape[1] - LANES + lane - 1]


@inlined
def _smoothing_ratios(e: Array, scales: Array, beta: Array, t: int, out: Array) -> None:
    """A step's smoothed probabilities, over those that the step before predicts for it."""
    inverse = 1.0 / load(scales, 0, t)
    for j in range(len(e)):
        store(out, j, 0, load(e, j, t) * inverse * load(beta, j, t))


@kernel
def _backward(
    e: Array, moves: Array, marks: Array, alpha: Array, scales: Array, beta: Array
) -> None:
    """`alpha` × `beta` is the smoothed probability. Its sum is reset wherever a run begins."""
    (k, n), zero, one = e.shape, lanes(0.0), lanes(1.0)
    ratios, factors = np.empty((k, LANES)), np.ones((k + 1, LANES))
    for run in range(LANES):
        for t in range(n - LANES, -1, -LANES):
            is_last, changes, scale = load(marks, 1, t), zero, one
            if t == n - LANES:
                mass = lanes(TINY)
                for i in range(k):
                    mass = mass + load(alpha, i, t) * load(factors, i, 0)
                scale = 1.0 / mass
            for i in range(k):
                new = if_greater(is_last, zero, one, load(factors, i, 0) * scale)
                if run:
                    gap = (new - load(beta, i, t)) * load(alpha, i, t)
                    changes = changes + gap * gap
                store(beta, i, t, new)
            if run and total(changes) < SAME * SAME:
                return
            _smoothing_ratios(e, scales, beta, t, ratios)
            _times(ratios, moves, t, 1, k, factors)
        for i in range(k):
            for lane in range(1, LANES):
                factors[i, lane - 1] = factors[i, lane]


@kernel
def _finish(
    e: Array, moves: Array, marks: Array, weights: Array, alpha: Array, scales: Array,
    beta: Array, counts: Array,
) -> None:  # fmt: skip
    """Weighted posteriors replace `e`. `counts` is shaped like `moves`."""
    (k, n), zero, is_constant = e.shape, lanes(0.0), moves.shape[1] == 1
    sums, ratios, before = np.zeros((k * k, LANES)), np.empty((k, LANES)), np.zeros((k, LANES))
    _from_lanes_before(alpha, before)
    for t in range(0, n, LANES):
        weight = load(weights, 0, t) if len(weights) else lanes(1.0)
        going_on = if_greater(load(marks, 0, t), zero, zero, weight)
        _smoothing_ratios(e, scales, beta, t, ratios)
        for i in range(k):
            share = load(before, i, 0) * going_on
            for j in range(k if len(weights) else 0):
                term, line = share * load(ratios, j, 0), i * k + j
                if is_constant:
                    store(sums, line, 0, load(sums, line, 0) + term)
                else:
                    store(counts, line, t, term * load(moves, line, t))
            store(before, i, 0, load(alpha, i, t))
            store(e, i, t, load(alpha, i, t) * load(beta, i, t) * weight)
    for line in range(k * k if is_constant and len(weights) else 0):
        counts[line, 0] = total(load(sums, line, 0)) * moves[line, 0]


@kernel
def forward_backward(
    e: Array, moves: Array, marks: Array, weights: Array, look_ahead: bool, room: Array,
    scores: Array, counts: Array,
) -> None:  # fmt: skip
    """Turn log-likelihoods (chains, states, steps) into posteriors, in place.

    `scores` gets each step's log-likelihood given those before it, and `counts` the expected moves.
    `weights` has one line, or none if the counts are not wanted. `room` needs 2 × states + 1 lines.
    What underflows cannot matter later, as long as no move is all but impossible.
    """
    n_chains, k, n = e.shape
    alpha, beta, scales = room[:k], room[k : 2 * k], room[2 * k : 2 * k + 1]
    for s in range(n_chains):
        _exponentiate(e[s], scores[s : s + 1])
        _forward(e[s], moves[s], marks, alpha, scales)
        for t in range(0, n, LANES):
            store(scores, s, t, load(scores, s, t) + log(load(scales, 0, t)))
        if look_ahead:
            _backward(e[s], moves[s], marks, alpha, scales, beta)
            _finish(e[s], moves[s], marks, weights, alpha, scales, beta, counts[s])
        else:
            for j in range(k):
                for t in range(0, n, LANES):
                    store(e[s], j, t, load(alpha, j, t))
