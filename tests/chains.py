"""Chains drawn at random, and their likelihoods written with NumPy and SciPy alone."""

from bisect import bisect_left
from itertools import product

import numpy as np
from scipy import stats

STICKY = np.array([[0.9, 0.1], [0.2, 0.8]])


def walk(transitions, n, rng):
    ladders, states = np.cumsum(transitions, axis=1).tolist(), [0]
    for chance in rng.random(n - 1).tolist():
        states.append(bisect_left(ladders[states[-1]], chance))
    return np.array(states)


def noisy_chain(n, transitions=STICKY, gap=3.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(gap * (z := walk(transitions, n, rng))), z


def joint_of_paths(start, moves, logs):
    """The paths of one sequence, and the log-probability of each with the data.

    `moves` is one matrix, or one for the move into each step.
    """
    n, k = logs.shape
    paths, steps = np.array(list(product(range(k), repeat=n))), np.arange(n)
    moved = np.broadcast_to(moves, (n, k, k))[steps[1:], paths[:, :-1], paths[:, 1:]]
    with np.errstate(divide="ignore"):
        prior = np.log(start)[paths[:, 0]] + np.log(moved).sum(axis=1)
    return paths, prior + logs[steps, paths].sum(axis=1)


def every_path(model, logs):
    return joint_of_paths(model.startprob_, model.transmat_, logs)


def gaussian_logs(model, x):
    means, variances = (values.ravel() for values in model.params_.values())
    return np.nan_to_num(stats.norm.logpdf(np.reshape(x, (-1, 1)), means, variances**0.5))


def forward(model, logs):
    """`logs` are (steps, states), or (steps, sequences, states)."""
    alpha, moves = np.log(model.startprob_) + logs[0], np.log(model.transmat_)
    for step in logs[1:]:
        alpha = np.logaddexp.reduce(alpha[..., None] + moves, axis=-2) + step
    return np.logaddexp.reduce(alpha, axis=-1).sum()


def stationary(matrices):
    """The solution of shares × (I - matrix + 1) = 1."""
    k = matrices.shape[-1]
    return np.linalg.inv(np.eye(k) - matrices + 1).sum(axis=-2)


def errors_and_slope(height, at, step=1e-3):
    """From the numerical Hessian and gradient of a log-likelihood."""

    def bend(by):
        return height(at + by) + height(at - by)

    steps, information = step * np.eye(len(at)), np.zeros((len(at), len(at)))
    for i, j in zip(*np.tril_indices(len(at)), strict=True):
        information[i, j] = information[j, i] = bend(steps[i] - steps[j]) - bend(
            steps[i] + steps[j]
        )
    slope = np.array([height(at + by) - height(at - by) for by in steps]) / (2 * step)
    return np.sqrt(np.linalg.inv(information / (4 * step**2)).diagonal()), slope
