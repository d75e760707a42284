"""k-means on one batch, as a source of starting partitions."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.diagonal import distances
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, if_greater, load, store, total, wide


@kernel
def _squared_distances(x: Array, centres: Array, out: Array) -> None:
    plain = np.zeros((1, 2))
    plain[0, 1] = 1.0
    distances(x, centres, None, plain, out, None)


@kernel
def seed(x: Array, weights: Array, draws: Array) -> Array:
    """Greedy k-means++ centres, (runs, centres, columns).

    `draws` is uniform on [0, 1), of shape (runs, centres, trials). Each centre is the best of
    its trials: rows drawn in proportion to their squared distance from the centres so far.
    """
    d, n = x.shape
    n_runs, n_centres, n_trials = draws.shape
    centres, trials = np.empty((n_runs, n_centres, d)), np.empty((n_trials, d))
    costs = np.empty((n_trials + 1, n))  # of each row: after each trial, and last, before any
    for run in range(n_runs):
        remaining = 0.0
        for i in range(0, n, WIDE):
            store(costs, n_trials, i, load(weights, 0, i))
            remaining += total(load(weights, 0, i))
        for k in range(n_centres):
            best, least, count = 0, np.inf, n_trials if k else 1
            for trial in range(count):
                target, row = draws[run, k, trial] * remaining, 0
                for i in range(0, n - WIDE, WIDE):
                    block = total(load(costs, n_trials, i))
                    if block > target:
                        break
                    target, row = target - block, i + WIDE
                while row + 1 < n and costs[n_trials, row] <= target:
                    target, row = target - costs[n_trials, row], row + 1
                for j in range(d):
                    trials[trial, j] = x[j, row]
            _squared_distances(x, trials[:count], costs)
            for trial in range(count):
                after = wide(0.0)
                for i in range(0, n, WIDE):
                    cost = load(costs, trial, i) * load(weights, 0, i)
                    if k:
                        before = load(costs, n_trials, i)
                        cost = if_greater(cost, before, before, cost)
                    store(costs, trial, i, cost)
                    after = after + cost
                if total(after) < least * (1 - 1e-9):  # ties must not turn on rounding
                    best, least = trial, total(after)
            for j in range(d):
                centres[run, k, j] = trials[best, j]
            remaining = least
            for i in range(0, n, WIDE):
                store(costs, n_trials, i, load(costs, best, i))
    return centres


@kernel
def lloyd(x: Array, weights: Array, centres: Array, n_iterations: int, members: Array) -> None:
    """Update `centres` up to `n_iterations` times, then assign each row to the nearest.

    `members` is (runs × centres, rows), and gets each row's weight under its nearest centre.
    """
    n, (n_runs, n_centres, _) = x.shape[1], centres.shape
    labels, homes = np.empty((1, n)), np.empty(n, np.uint64)
    for run in range(n_runs):
        own, previous = members[run * n_centres : (run + 1) * n_centres], np.inf
        for iteration in range(n_iterations + 1):
            _squared_distances(x, centres[run], own)
            inertia = wide(0.0)
            for i in range(0, n, WIDE):
                least, label = wide(np.inf), wide(0.0)
                for k in range(n_centres):
                    cost = load(own, k, i)
                    # Rows on a grid tie exactly, and must not change sides with the units.
                    label = if_greater(least * (1 - 1e-9), cost, wide(float(k)), label)
                    least = if_greater(least, cost, cost, least)
                inertia = inertia + load(weights, 0, i) * least
                store(labels, 0, i, label)
            for i in range(n):
                homes[i] = np.uint64(labels[0, i])
            if iteration == n_iterations or total(inertia) >= previous * (1 - 1e-4):
                break
            previous = total(inertia)
            _move(x, weights, homes, centres[run])
        for k in range(n_centres):
            for i in range(0, n, WIDE):
                store(own, k, i, wide(0.0))
        for i in range(n):
            own[homes[i], i] = weights[0, i]


@kernel
def _move(x: Array, weights: Array, homes: Array, centres: Array) -> None:
    """Each centre that has any rows goes to their mean."""
    d, n = x.shape
    counts, sums = np.zeros((1, len(centres))), np.zeros((d, len(centres)))
    for i in range(n):
        counts[0, homes[i]] += weights[0, i]
    for start in range(0, n, WIDE):
        for j in range(d):
            for i in range(np.uint64(start), np.uint64(start + WIDE)):
                sums[j, homes[i]] += weights[0, i] * x[j, i]
    for k in range(len(centres)):
        for j in range(d if counts[0, k] > 0.0 else 0):
            centres[k, j] = sums[j, k] / counts[0, k]
