"""k-means on one batch, as a source of starting partitions."""

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, if_greater, load, store, total, wide


@kernel
def seed(x: Array, weights: Array, draws: Array) -> Array:
    """Greedy k-means++ centres, (runs, centres, columns).

    `draws` is uniform on [0, 1), of shape (runs, centres, trials). Each centre is the best of
    its trials: rows drawn in proportion to their squared distance from the centres so far.
    """
    d, n = x.shape
    n_runs, n_centres, n_trials = draws.shape
    centres = np.empty((n_runs, n_centres, d))
    costs = np.empty((n_trials + 1, n))  # of each row: after each trial, and last, before any
    for run in range(n_runs):
        remaining = 0.0
        for i in range(0, n, WIDE):
            store(costs, n_trials, i, load(weights, 0, i))
            remaining += total(load(weights, 0, i))
        for k in range(n_centres):
            best, least = 0, np.inf
            for trial in range(n_trials if k else 1):
                target, row = draws[run, k, trial] * remaining, 0
                for i in range(0, n - WIDE, WIDE):
                    block = total(load(costs, n_trials, i))
                    if block > target:
                        break
                    target, row = target - block, i + WIDE
                while row + 1 < n and costs[n_trials, row] <= target:
                    target, row = target - costs[n_trials, row], row + 1
                after = wide(0.0)
                for i in range(0, n, WIDE):
                    cost = wide(0.0)
                    for j in range(d):
                        gap = load(x, j, i) - x[j, row]
                        cost = cost + gap * gap
                    cost = cost * load(weights, 0, i)
                    if k:
                        before = load(costs, n_trials, i)
                        cost = if_greater(cost, before, before, cost)
                    store(costs, trial, i, cost)
                    after = after + cost
                if total(after) < least * (1 - 1e-9):  # ties must not turn on rounding
                    best, least = trial, total(after)
                    for j in range(d):
                        centres[run, k, j] = x[j, row]
            remaining = least
            for i in range(0, n, WIDE):
                store(costs, n_trials, i, load(costs, best, i))
    return centres


@kernel
def lloyd(x: Array, weights: Array, centres: Array, n_iterations: int, members: Array) -> None:
    """Update `centres` up to `n_iterations` times, then assign each row to the nearest.

    `members` is (runs × centres, rows), and gets each row's weight under its nearest centre.
    """
    d, n = x.shape
    n_runs, n_centres, _ = centres.shape
    for run in range(n_runs):
        first, previous = run * n_centres, np.inf
        for iteration in range(n_iterations + 1):
            inertia = wide(0.0)
            for i in range(0, n, WIDE):
                least, label = wide(np.inf), wide(0.0)
                for k in range(n_centres):
                    cost = wide(0.0)
                    for j in range(d):
                        gap = load(x, j, i) - centres[run, k, j]
                        cost = cost + gap * gap
                    # Rows on a grid tie exactly, and must not change sides with the units.
                    label = if_greater(least * (1 - 1e-9), cost, wide(float(k)), label)
                    least = if_greater(least, cost, cost, least)
                weight = load(weights, 0, i)
                inertia = inertia + weight * least
                for k in range(n_centres):
                    gap = label - float(k)
                    store(
                        members, first + k, i, if_greater(gap * gap, wide(0.5), wide(0.0), weight)
                    )
            if iteration == n_iterations or total(inertia) >= previous * (1 - 1e-4):
                break
            previous = total(inertia)
            for k in range(n_centres):
                count = wide(0.0)
                for i in range(0, n, WIDE):
                    count = count + load(members, first + k, i)
                for j in range(d if total(count) > 0.0 else 0):
                    moment = wide(0.0)
                    for i in range(0, n, WIDE):
                        moment = moment + load(members, first + k, i) * load(x, j, i)
                    centres[run, k, j] = total(moment) / total(count)
