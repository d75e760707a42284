"""A hidden Markov chain in logarithms: the best path, and forward-backward with no underflow.

`begins` is not 0 at each sequence's first step. `log_transitions` end in the axes (from, to,
steps). They are for the move into each step, or have one entry for all the steps.
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import SHORT, if_greater, load_short, short, store

STRIP = 32  # steps that are turned from one layout to the other at a time
LOWEST = -1e300


@kernel
def _padded(matrices: Array, filler: float) -> Array:
    """Each step's matrix under the last, with lines padded by `filler` to a multiple of `SHORT`."""
    k, _, n = matrices.shape
    out = np.full((n * k, -(-k // SHORT) * SHORT), filler)
    for t in range(n):
        for i in range(k):
            for j in range(k):
                out[t * k + i, j] = matrices[i, j, t]
    return out


@kernel
def _log_sum(terms: Array) -> float:
    top, mass = LOWEST, 0.0
    for term in terms:
        top = max(top, term)
    for term in terms:
        if term > top - 40:
            mass += math.exp(term - top) if term < top else 1.0
    return top + math.log(mass) if mass > 1 else top


@kernel
def forward_backward_in_logs(
    logs: Array, log_transitions: Array, begins: Array, weights: Array, look_ahead: bool
) -> tuple[Array, Array]:
    """Like `markov.forward_backward`, but it takes and returns log-likelihoods.

    Where transitions are forbidden, a state that has become 1e-400 times as probable as another
    may later be the only way on. So without `look_ahead`, the posteriors stay logarithms too.
    """
    (n_chains, k, n), last = logs.shape, log_transitions.shape[3] - 1
    scores, counts = np.empty((n_chains, n)), np.zeros(log_transitions.shape)
    filtered, predicted, terms = np.empty((n, k)), np.empty((n, k)), np.empty(k)
    for s in range(n_chains):
        for t in range(n):
            for j in range(k):
                predicted[t, j] = 0.0
                if begins[t] == 0:
                    for i in range(k):
                        terms[i] = filtered[t - 1, i] + log_transitions[s, i, j, min(t, last)]
                    predicted[t, j] = _log_sum(terms)
                filtered[t, j] = predicted[t, j] + logs[s, j, t]
            scores[s, t] = _log_sum(filtered[t])
            for j in range(k):
                filtered[t, j] -= scores[s, t]
        for t in range(n - 1, -1, -1):
            into = min(t + 1, last)
            for i in range(k):
                if t == n - 1 or begins[t + 1] != 0 or not look_ahead:
                    own = filtered[t, i]
                    logs[s, i, t] = weights[t] * math.exp(own) if look_ahead else own
                    continue
                logs[s, i, t] = 0.0
                for j in range(k):
                    share = filtered[t, i] + log_transitions[s, i, j, into] - predicted[t + 1, j]
                    if share > -600 and logs[s, j, t + 1] > 1e-40:
                        count = logs[s, j, t + 1] * math.exp(share)
                        logs[s, i, t] += count
                        counts[s, i, j, into] += count
    return scores, counts


@kernel
def best_so_far(logs: Array, log_transitions: Array, begins: Array, room: Array) -> Array:
    """Viterbi's log-probability of the best path to each state, up to a constant for each step.

    `room` has `SHORT` more cells than `logs`.
    """
    (k, n), transitions = logs.shape, _padded(log_transitions, -np.inf)
    best, strip = room.reshape(1, -1), np.zeros((STRIP, transitions.shape[1]))
    tops, stride = np.empty(STRIP), k * (log_transitions.shape[2] > 1)
    for start in range(0, n, STRIP):
        for i in range(STRIP):
            tops[i] = LOWEST
        for state in range(k):
            for i in range(STRIP):
                strip[i, state] = logs[state, start + i]
                tops[i] = max(tops[i], logs[state, start + i])
        for i in range(STRIP):
            t = start + i
            for lane in range(0, k, SHORT):
                top = short(0.0 if begins[t] else -np.inf)
                for j in range(0 if begins[t] else k):
                    way = best[0, np.uint64((t - 1) * k + j)] + load_short(
                        transitions, t * stride + j, lane
                    )
                    top = if_greater(way, top, way, top)
                store(best, 0, t * k + lane, top + (load_short(strip, i, lane) - tops[i]))
    return best[0, : n * k].reshape(n, k)


@kernel
def trace_back(scores: Array, log_transitions: Array, begins: Array) -> Array:
    """From the last step back, the state with the best score (steps, states) plus transition."""
    (n, k), last = scores.shape, log_transitions.shape[2] - 1
    path, later = np.empty(n, np.int64), np.uint64(0)
    for t in range(n - 1, -1, -1):
        is_last, top, state = t == n - 1 or begins[t + 1] != 0, -np.inf, 0
        for i in range(k):
            score = scores[t, i] + (0.0 if is_last else log_transitions[i, later, min(t + 1, last)])
            if score > top:
                top, state = score, i
        path[t] = state
        later = np.uint64(state)
    return path
