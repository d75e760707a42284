"""Split-and-merge moves (after Ueda, Nakano, Ghahramani and Hinton, 2000).

At a poor maximum, two components share one group while another covers two. A move merges a
pair and splits one component. It is built from responsibilities, so it suits any family. Each
merge and each split is first priced alone, which finds the few moves worth a race.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia import tree
from latentia.data.rows import Rows
from latentia.data.tiles import Tile, batches
from latentia.families.family import Family
from latentia.models.cuts import N_CUTS, cuts
from latentia.models.posterior import charges, component_size, estimate, expect, posterior
from latentia.tree import Array, Tree

LOCAL_STEPS = 3
IDLE, STRAINED = 3, 1.25  # times what one more component gains by chance
MOST_PAIRS = 15


class _Splits(NamedTuple):
    """`N_CUTS` for each parent."""

    halves: Array
    """The share of each of the parent's rows that goes to the first half."""
    gains: Array


class Neighbourhood:
    """The moves from one fit, priced on one sample."""

    def __init__(self, family: Family, params: Tree, sample: Rows) -> None:
        self._family, self._shares, self._block = family, params["weights"], sample.block()
        self._weights = self._block.weights[0]
        self._chance = sample.row_weight * (component_size(family) + 3)
        self._members, self._row_scores = posterior(family, params, self._block)
        seen = self._members[:, : sample.n_rows].sum(axis=1)
        self._forfeits = charges(family, params, seen, self._members @ self._weights)

    def is_strained(self) -> bool:
        return bool(self._split(self._members).gains.max() > STRAINED * self._chance)

    def best_moves(self, count: int, only_idle: bool) -> Tree | None:
        members, k, pairs = self._members, len(self._shares), self._pairs()
        costs = self._merge_costs(pairs) - self._forfeits[pairs].sum(axis=1)
        if only_idle:
            idle = costs < IDLE * self._chance
            pairs, costs = pairs[idle], costs[idle]
        if not len(pairs):
            return None
        own, merged = self._split(members), self._split(members[pairs].sum(axis=1))

        # promise[pair, parent, cut], where the last parent is the merged pair itself
        promise = np.empty((len(pairs), k + 1, N_CUTS))
        promise[:, :k] = own.gains + self._forfeits[:, None]
        promise[np.arange(len(pairs))[:, None], pairs] = -np.inf
        promise[:, k] = np.where(self._is_new(merged, pairs), merged.gains, -np.inf)
        promise -= costs[:, None, None]
        best = np.argsort(-promise, axis=None, kind="stable")[: np.isfinite(promise).sum()][:count]
        chosen = np.column_stack(np.unravel_index(best, promise.shape))

        def moved(pair: int, parent: int, cut: int) -> Array:
            r: Array = members * self._weights
            kept, freed = pairs[pair]
            r[kept] += r[freed]
            divided = parent if parent < k else kept
            half = own.halves[parent, cut] if parent < k else merged.halves[pair, cut]
            r[freed] = r[divided] * half
            r[divided] *= np.maximum(1 - half, 0)
            return r

        stacks = [
            estimate(self._family, self._block, np.stack([moved(*move) for move in chosen[run]]))
            for run in batches(len(chosen), members.size)
        ]
        return tree.concatenate(stacks) if stacks else None

    def _pairs(self) -> Array:
        """Every pair if they are few, or each component with the one that shares most rows."""
        k = len(self._shares)
        if math.comb(k, 2) <= MOST_PAIRS:
            return np.column_stack(np.triu_indices(k, 1))
        overlap = (self._members * self._weights) @ self._members.T
        np.fill_diagonal(overlap, -1)
        return np.unique(np.sort(np.c_[range(k), overlap.argmax(axis=1)]), axis=0)

    def _merge_costs(self, pairs: Array) -> Array:
        """What the rows of each pair lose when one component takes its place."""
        costs = np.empty(len(pairs))
        for run in batches(len(pairs), len(self._weights)):
            both = self._members[pairs[run, 0]] + self._members[pairs[run, 1]]
            apart = np.log(np.maximum(both, 1e-300)) + self._row_scores
            apart -= np.log(self._shares[pairs[run]].sum(axis=1, keepdims=True))
            both *= self._weights
            costs[run] = np.vecdot(both, apart) - self._fit_alone(both)
        return costs

    def _fit_alone(self, weights: Array) -> Array:
        """The log-likelihood of one component, fitted to each line of `weights`."""
        params = self._family.estimate(self._block, weights[:, None])
        scores: Array = np.vecdot(self._family.log_density(params, self._block)[:, 0], weights)
        return scores

    @cached_property
    def _points(self) -> Array:
        return next(self._family.coordinates(self._block))

    def _split(self, parents: Array) -> _Splits:
        runs = batches(len(parents), 2 * N_CUTS * len(self._weights))
        parts = [self._split_batch(parents[run]) for run in runs]
        return _Splits(*map(np.concatenate, zip(*parts, strict=True)))

    def _split_batch(self, parents: Array) -> _Splits:
        """Cut each parent in several ways, and give each pair of halves a few steps of EM."""
        family, block, weights = self._family, self._block, parents * self._weights
        local = Tile(block.values, weights.repeat(N_CUTS, axis=0), block.n_rows)
        sides = cuts(self._points, parents, block, self._row_scores, family.rows_needed)
        sides = sides.reshape(local.weights.shape)
        r = np.stack([sides * local.weights, ~sides * local.weights], axis=1)
        for _ in range(LOCAL_STEPS - 1):
            r = expect(family, estimate(family, local, r), local)[0]
        params = estimate(family, local, r)
        halves, scores = posterior(family, params, local)
        seen = np.vecdot(halves, (parents * (block.weights > 0)).repeat(N_CUTS, axis=0)[:, None])
        forfeits = charges(family, params, seen, np.vecdot(halves, local.weights[:, None]))
        scores = (np.vecdot(scores, local.weights) - forfeits.sum(axis=1)).reshape(-1, N_CUTS)
        gains = scores - self._fit_alone(weights)[:, None]
        return _Splits(halves[:, 0].reshape(len(parents), N_CUTS, -1), gains)

    def _is_new(self, splits: _Splits, pairs: Array) -> Array:
        """Whether each split of a merged pair differs from the pair as it was."""
        is_new, weights = np.empty(splits.gains.shape, bool), self._weights
        for index, pair in enumerate(pairs):
            one, other = self._members[pair]
            half = splits.halves[index] * (one + other)
            change = np.minimum(np.abs(half - one) @ weights, np.abs(half - other) @ weights)
            is_new[index] = change > 0.2 * min(one @ weights, other @ weights)
        return is_new
