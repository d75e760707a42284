"""A chain's steps ahead: the states' probabilities, and the columns as a mixture over them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.models.common.structure import FamilyStructure
from latentia.models.structure import Ahead

N_DRAWS, MOST_DRAWN_CELLS = 200_000, 10_000_000  # from each state, and in all


def states_ahead(last: Array, matrices: Any) -> Array:
    """(sequences, steps, states), from the probabilities at each sequence's last step."""
    ahead = [last]
    for own in matrices:
        ahead.append(np.vecmat(ahead[-1], own))
    return np.stack(ahead[1:], axis=1)


def mixed_over(marginal: FamilyStructure[Any], chances: Array) -> Ahead:
    """`marginal` is a mixture of the states, and `chances` are (rows, states)."""
    each = tuple(own.with_options(sparse=False) for own in marginal.emissions)
    dense = replace(marginal, emissions=replace(marginal.emissions, each=each))
    found = dense.expected(Inputs(dense.blank(len(chances), np.random.default_rng(0))), chances)
    return Ahead(chances, found.table, found.variances, partial(_quantiles, dense, chances), True)


def _quantiles(marginal: FamilyStructure[Any], chances: Array, levels: Array) -> Array:
    """Any family can be drawn from, so each state's distribution is that of many fixed draws."""
    rng, k = np.random.default_rng(0), chances.shape[1]
    size = int(np.clip(MOST_DRAWN_CELLS // (k * max(k, len(marginal.keys))), 2000, N_DRAWS))
    drawn = marginal._cells(Inputs(marginal.blank(k * size, rng)), np.arange(k).repeat(size), rng)
    found = np.full((len(levels), drawn.n_columns, len(chances)), np.nan)
    for j in (j for j in range(drawn.n_columns) if j not in drawn.levels):
        order = (values := drawn.column(j)).argsort()
        below = (order[:, None] // size == np.arange(k)).cumsum(axis=0) / size
        low, high = np.zeros(found[:, j].shape, np.intp), np.full(found[:, j].shape, k * size - 1)
        while (low < high).any():
            middle = (low + high) // 2
            is_short = (np.vecdot(below[middle], chances) < levels[:, None]) & (middle < high)
            low, high = np.where(is_short, middle + 1, low), np.where(is_short, high, middle)
        found[:, j] = values[order[low]]
    return found
