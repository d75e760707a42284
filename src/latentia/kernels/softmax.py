"""Bayes' rule over the components of a mixture."""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import WIDE, exp, if_greater, load, log, store, total, wide

LOWEST = -1e300  # stands in for log 0, so that differences are never NaN


@kernel
def normalise(densities: Array, shares: Array, row_weights: Array, row_scores: Array) -> Array:
    """Turn log p(x | z) into row weight × p(z | x), in place, for a stack of mixtures.

    `densities` is (mixtures × components, rows) and `shares` is (mixtures, components).
    `row_weights` has one line, one for each mixture, or none. Returns each mixture's weighted sum
    of log p(x), and writes the terms to `row_scores` unless that has no lines.
    """
    n_mixtures, n_components = shares.shape
    log_likelihoods, log_shares = np.empty(n_mixtures), np.empty(n_components)
    for s in range(n_mixtures):
        first, line, log_likelihood = s * n_components, s % max(len(row_weights), 1), wide(0.0)
        for k in range(n_components):
            log_shares[k] = math.log(shares[s, k])
        for i in range(0, densities.shape[1], WIDE):
            top = wide(LOWEST)
            for k in range(n_components):
                joint = load(densities, first + k, i) + log_shares[k]
                top = if_greater(joint, top, joint, top)
            mass = wide(0.0)
            for k in range(n_components):
                term = exp(load(densities, first + k, i) + log_shares[k] - top)
                store(densities, first + k, i, term)
                mass = mass + term
            mass = if_greater(mass, wide(1.0), mass, wide(1.0))  # 0 for a row of no density
            weight = load(row_weights, line, i) if len(row_weights) else wide(1.0)
            scale = weight / mass
            for k in range(n_components):
                store(densities, first + k, i, load(densities, first + k, i) * scale)
            score = top + log(mass)
            log_likelihood = log_likelihood + weight * score
            if len(row_scores):
                store(row_scores, s, i, score)
        log_likelihoods[s] = total(log_likelihood)
    return log_likelihoods


@kernel
def most_probable(densities: Array, log_shares: Array) -> Array:
    """Each row's first component with the largest log p(x, z), as floats of shape (1, rows)."""
    labels = np.empty((1, densities.shape[1]))
    for i in range(0, densities.shape[1], WIDE):
        top, label = wide(-np.inf), wide(0.0)
        for k in range(len(densities)):
            joint = load(densities, k, i) + log_shares[k]
            label = if_greater(joint, top, wide(float(k)), label)
            top = if_greater(joint, top, joint, top)
        store(labels, 0, i, label)
    return labels


@kernel
def with_one_more(
    densities: Array, others: Array, picks: Array, shares: Array, weights: Array
) -> Array:
    """Mix each line of `densities`, by its share, into the line of `others` that it picks.

    Both are logs. Returns each mixture's log-likelihood, and the weight that its newcomer takes.
    """
    out, one = np.empty((2, len(densities))), wide(1.0)
    for s in range(len(densities)):
        own, rest = math.log(shares[s]), math.log1p(-shares[s])
        height = taken = wide(0.0)
        for i in range(0, densities.shape[1], WIDE):
            new, old = load(densities, s, i) + own, load(others, picks[s], i) + rest
            top, weight = if_greater(new, old, new, old), load(weights, 0, i)
            ratio = exp(if_greater(new, old, old, new) - top)
            height = height + weight * (top + log(ratio + 1.0))
            taken = taken + weight * if_greater(new, old, one, ratio) / (ratio + 1.0)
        out[0, s], out[1, s] = total(height), total(taken)
    return out
