"""The posterior of a mixture's components, for one set of parameters or a stack."""

import math

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import aligned
from latentia.families.base.family import Family
from latentia.kernels import softmax

LEAST_SHARE = 1e-300
_NO_LINES = np.empty((0, 0))


def normalise(densities: Array, shares: Array, weights: Array, scores: Array = _NO_LINES) -> Array:
    """Turn log-densities into weighted responsibilities, in place. Returns log-likelihoods."""
    flat = densities.reshape(-1, densities.shape[-1])
    totals = softmax.normalise(flat, shares.reshape(-1, shares.shape[-1]), weights, scores)
    return totals.reshape(shares.shape[:-1])


def bayes(densities: Array, shares: Array, base: Array | None = None) -> tuple[Array, Array]:
    """p(z | x) in place of the log-densities, and log p(x) of each row."""
    *stack, _, length = densities.shape
    scores = aligned(math.prod(stack), length)
    normalise(densities, shares, _NO_LINES, scores)
    return densities, (scores if base is None else scores + base).reshape(*stack, length)


def shares_of(counts: Array) -> Array:
    counts = counts + LEAST_SHARE
    return np.asarray(np.maximum(counts / counts.sum(axis=-1, keepdims=True), LEAST_SHARE))


def component_size(family: Family) -> int:
    """The parameters that one more component brings, its share among them."""
    return family.n_parameters(2) - family.n_parameters(1) + 1


def degeneracy_penalties(
    family: Family, params: Tree, seen: Array, weighed: Array, distinct: Array | None = None
) -> Array:
    """What each degenerate component forfeits when fits are ranked, in nats; 0 for a sound one.

    It gives back what it gained by collapsing, and pays twice BIC's price for its parameters.
    A veto would go too far: where rounding is coarser than the groups, or a group really is one
    point, the right fit is degenerate. `seen` counts rows, and `weighed` sums their weights.
    For `distinct`, see `DiscreteModel.distinct_rows`.
    """
    gain = family.spurious_gain(params, params["weights"], seen if distinct is None else distinct)
    if np.isnan(gain).all():
        return np.zeros(gain.shape)
    price = component_size(family.unfixed()) * np.log(seen.sum(axis=-1) + 2)
    row_weight = np.maximum(weighed / np.maximum(seen, LEAST_SHARE), 1)
    return np.where(np.isnan(gain), 0.0, weighed * gain + price[..., None] * row_weight)
