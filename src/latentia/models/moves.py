"""Split-and-merge moves (after Ueda, Nakano, Ghahramani and Hinton, 2000).

At a poor maximum, two components share one group while another covers two. A move merges a
pair and splits one component. It is built from responsibilities, so it suits any family. Each
merge and each split is first priced alone, which finds the few moves worth a race.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latentia.data.rows import Rows
from latentia.data.tiles import batches
from latentia.models.cuts import N_CUTS, cuts
from latentia.models.posterior import bayes, charges, component_size, estimate, expect
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from latentia.models.mixture import Mixture

LOCAL_STEPS = 3
IDLE, STRAINED = 3, 1.25  # times what one more component gains by chance
MOST_PAIRS = 15
N_SHIFTED, TILTS = 3, (-12, -5, 5, 12)  # components, and changes in their log-odds


def shifted_borders(log_joint: Array, weights: Array, n_components: int) -> Array:
    """Weighted responsibilities, in each of which a component has gained or lost its fringe."""
    members = bayes(log_joint.copy(), np.ones(len(log_joint)))[0][:n_components]
    fringes = (members * (1 - members)) @ weights[0]
    chosen = np.argsort(-fringes, kind="stable")[: min(N_SHIFTED, n_components - 1)]
    tilts = np.kron(np.eye(len(log_joint))[chosen], np.reshape(TILTS, (-1, 1)))
    return np.asarray(bayes(log_joint + tilts[..., None], np.ones(tilts.shape))[0] * weights)


class _Splits(NamedTuple):
    """`N_CUTS` for each parent."""

    halves: Array
    """The share of each of the parent's rows that goes to the first half."""
    gains: Array


class Neighbourhood:
    """The moves from one fit, priced on one sample."""

    def __init__(self, model: Mixture, params: Tree, sample: Rows) -> None:
        self._family, self._block, k = model.family.plain(), sample.block(), model.n_components
        self._weights = self._block.weights[0]
        self._times_seen = self._block.times_seen(sample.row_weight)
        self._chance = sample.row_weight * (component_size(self._family) + 3)
        posterior = model.posterior(params, self._block)
        self._everyone = posterior[0]
        self._alone, self._row_scores = model.posterior_alone(params, self._block) or posterior
        counts = self._everyone @ self._times_seen, self._everyone @ self._weights
        self._forfeits = charges(model.family, params, *counts)[:k]
        self._members, self._shares = self._everyone[:k], params["weights"][:k] + 1e-300

    def is_strained(self) -> bool:
        return bool(self._split(self._members).gains.max() > STRAINED * self._chance)

    def best_splits(self, count: int) -> Array:
        """A stack of weighted responsibilities with one more component."""
        own, k, stack = self._split(self._members), len(self._shares), []
        for place in np.argsort(-own.gains, axis=None, kind="stable")[:count]:
            parent, cut = divmod(place, N_CUTS)
            r, half = self._everyone * self._weights, own.halves[parent, cut]
            stack.append(np.insert(r, k, r[parent] * half, axis=0))
            stack[-1][parent] *= np.maximum(1 - half, 0)
        return np.stack(stack)

    def best_moves(self, count: int, only_idle: bool) -> Iterator[Array]:
        """Stacks of weighted responsibilities."""
        members, k, pairs = self._members, len(self._shares), self._pairs()
        costs = self._merge_costs(pairs) - self._forfeits[pairs].sum(axis=1)
        if only_idle:
            idle = costs < IDLE * self._chance
            pairs, costs = pairs[idle], costs[idle]
        if not len(pairs):
            return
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
            r: Array = self._everyone * self._weights
            kept, freed = pairs[pair]
            r[kept] += r[freed]
            divided = parent if parent < k else kept
            half = own.halves[parent, cut] if parent < k else merged.halves[pair, cut]
            r[freed] = r[divided] * half
            r[divided] *= np.maximum(1 - half, 0)
            return r

        for run in batches(len(chosen), members.size):
            yield np.stack([moved(*move) for move in chosen[run]])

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
            alone = self._alone[pairs[run, 0]] + self._alone[pairs[run, 1]]
            apart = np.log(np.maximum(alone, 1e-300)) + np.maximum(self._row_scores, -1e100)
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
        local = replace(block, weights=weights.repeat(N_CUTS, axis=0))
        sides = cuts(self._points, parents, block, self._row_scores, family.rows_needed)
        sides = sides.reshape(local.weights.shape)
        r = np.stack([sides * local.weights, ~sides * local.weights], axis=1)
        for _ in range(LOCAL_STEPS - 1):
            r = expect(family, estimate(family, local, r), local)
        params = estimate(family, local, r)
        halves, scores = bayes(family.log_density(params, local), params["weights"])
        seen = np.vecdot(halves, (parents * self._times_seen).repeat(N_CUTS, axis=0)[:, None])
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
