"""Proposals for a better maximum: a component is dropped, and a new one takes its place.

The new one is fitted to a row's nearest neighbours, or is half of another, or is borrowed from
another fit. A proposal only edits the rows' log p(x, z), so it suits any family.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np

from latentia.core.policy import Policy
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned, stack_slices
from latentia.data.rows import Rows
from latentia.families.base.family import Family
from latentia.kernels import neighbours, softmax
from latentia.models.discrete.posterior import (
    bayes,
    component_size,
    degeneracy_penalties,
    normalise,
)

LEAST_LOG = -1e100  # stands in for log 0, so that sums and differences are never NaN
POWER_STEPS = 8  # towards a component's longest axis
CELL_WIDTH, CELL_ROWS = 3.5, 4  # deviations that hold most rows, and rows in a usual cell


class Proposer(Protocol):
    """What proposals need of a `DiscreteModel`."""

    @property
    def family(self) -> Family: ...

    @property
    def n_components(self) -> int: ...

    def log_memberships(self, params: Tree, batch: Batch) -> Array: ...

    def baseline(self, params: Tree, batch: Batch, alone: Array) -> Array: ...

    def geometries(self, block: Batch) -> list[Array]: ...

    def built(self, block: Batch, stacks: Iterable[Array]) -> Tree: ...


class ComponentProposals:
    """From a stack of parents, best first. See `latentia.core.protocols.Proposals`."""

    def __init__(
        self, model: Proposer, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> None:
        self._model, self._parents, self._policy, self._rng = model, parents, policy, rng
        self._family = model.family.unfixed()
        self._k = model.n_components
        self._block = sample.block()
        self._weights = self._block.weights[0]
        self._seen = self._block.times_seen(sample.row_weight)
        self._logs = np.maximum(model.log_memberships(parents, self._block), LEAST_LOG)
        self._members, self._scores = bayes(self._logs.copy(), np.ones(self._logs.shape[:2]))
        self._row_weight = sample.row_weight
        # What the luckiest of many new components gains on rows that need no more.
        self._chance = sample.row_weight * (self._family.n_parameters(1) / 2 + policy.luck)

    @property
    def is_strained(self) -> bool:
        return bool(self._screened[1][0].max() > self._chance)

    @property
    def has_weak_part(self) -> bool:
        return bool(self._merge_costs[0].min() < 2 * self._chance)

    @cached_property
    def _points(self) -> Array:
        geometries = self._block.derived(self._model.geometries, "geometries")
        return geometries[self._rng.integers(len(geometries))]

    def swapped(self, count: int) -> Tree:
        rng, k, n_shifted = self._rng, self._k, round(self._policy.shifted * count)
        n_aimed = min(k // self._policy.components_per_aimed, count // 3)  # besides `count`
        count -= n_shifted
        parents = rng.integers(len(self._logs), size=count)
        dropped = self._dropped(parents)
        divided = (dropped + rng.integers(1, k, count)) % k
        filled = self._filled(self._logs, parents, dropped, divided)
        stacks = filled, self._shifted(n_shifted), self._aimed(n_aimed)
        return self._model.built(self._block, chain(*stacks))

    def _dropped(self, parents: Array) -> Array:
        """A component of each, most often one that it would barely miss."""
        costs = self._merge_costs + self._row_weight * component_size(self._family)
        draws = self._rng.gumbel(size=(len(parents), self._k)) - np.log(costs[parents])
        return np.asarray(draws.argmax(axis=1))

    def _aimed(self, count: int) -> Iterator[Array]:
        """Of many components, a random one is seldom the one that holds two groups.

        So these divide the best parent's long components. The first takes the longest, in place of
        the one that it would miss least, as in split-and-merge EM (Ueda and others, 2000).
        """
        if not count:
            return
        cuts, places = self._long_cuts(), self._dropped(np.zeros(count, int))
        draws = self._rng.gumbel(size=len(cuts)) - 2 * np.log1p(np.arange(len(cuts)))
        draws[0], places[0] = np.inf, self._merge_costs[0].argmin()
        for i, place in zip(np.argsort(-draws), places, strict=False):
            yield self._divided(self._logs[:1].copy(), place, *cuts[i])

    def _shifted(self, count: int) -> Iterator[Array]:
        """The best parent with its fringes handed on, for maxima that differ in a few rows."""
        offsets = self._rng.normal(0, self._policy.shift, (count, len(self._logs[0]), 1))
        offsets[1::2] = -offsets[: count // 2 * 2 : 2]  # each border moves both ways
        for run in stack_slices(count, self._logs[0].size):
            yield self._responsibilities(self._logs[0] + offsets[run])

    def grown(self, count: int) -> Iterator[Array]:
        """Stacks of weighted responsibilities, for the best parent with one more component."""
        logs = np.insert(self._logs, self._k, LEAST_LOG, axis=1)
        divided = np.resize(self._rng.permutation(self._k), count)
        return self._filled(logs, np.zeros(count, int), np.full(count, self._k), divided)

    def split(self, count: int) -> Iterator[Array]:
        """As `grown`, by the first of the `_long_cuts`."""
        for cut in self._long_cuts()[:count]:
            yield self._divided(np.insert(self._logs[:1], self._k, 0, axis=1), self._k, *cut)

    def _long_cuts(self) -> list[tuple[int, Array]]:
        """Each component of the best parent, with the rows' places on its longest axis and then on
        that of its skew. Those come first that are longest for the columns' usual spreads.
        """
        points = self._block.derived(self._model.geometries, "geometries")[0]
        shares = self._row_shares(0, np.arange(self._k))
        means, sizes = shares @ points.T, self._members[0, : self._k] @ self._weights
        variances = np.maximum(shares @ (points**2).T - means**2, 1e-12)
        spreads = np.sqrt(sizes @ variances / sizes.sum())
        points, means = points / spreads[:, None], means / spreads

        def along(weights: Array) -> Array:
            axes = weights @ points.T - weights.sum(axis=1, keepdims=True) * means
            axes /= np.linalg.norm(axes, axis=1, keepdims=True) + 1e-300
            return np.asarray(axes @ points - np.vecdot(axes, means)[:, None])

        squares = (points**2).sum(axis=0) - 2 * means @ points + np.vecdot(means, means)[:, None]
        longest = skew = along(shares * squares)
        for _ in range(POWER_STEPS):
            longest = along(shares * longest)
        # Few rows look long by chance, up to the edge of Marchenko and Pastur's law.
        seen = self._members[0, : self._k] @ self._seen + 1e-9
        excess = np.vecdot(shares, longest**2) / (1 + np.sqrt(len(points) / seen)) ** 2
        order = np.argsort(-excess, stable=True).tolist()
        return [(k, axes[k]) for k in order for axes in (longest, skew)]

    def _divided(self, logs: Array, place: int, own: int, along: Array) -> Array:
        """The best parent, with half of the component `own` in `place`."""
        halves = _cut(self._logs[0, [own]], self._row_shares(0, np.array([own])), along[None])
        logs[:, own], logs[:, place] = halves
        return self._responsibilities(logs)

    def shrunk(self, count: int) -> Iterator[Array]:
        """The same with one fewer, for the `count` that it would miss least."""
        for dropped in np.argsort(self._merge_costs[0], stable=True)[:count]:
            yield self._responsibilities(np.delete(self._logs[:1], dropped, axis=1))

    def merged(self, count: int) -> Iterator[Array]:
        """As `shrunk`, but each hands all its rows to the one that it overlaps most."""
        for dropped in np.argsort(self._merge_costs[0], stable=True)[:count]:
            members = self._members[:1] * self._weights
            members[0, self._partners[0, dropped]] += members[0, dropped]
            yield np.delete(members, dropped, axis=1)

    def _filled(
        self, logs: Array, parents: Array, places: Array, divided: Array
    ) -> Iterator[Array]:
        """With a new component in each of `places`. A split takes it from the one in `divided`."""
        count, policy = len(parents), self._policy
        n_local = round(policy.local * count)
        n_whole = n_local + round(policy.borrowed * count) * (len(logs) > 1)
        halves, others = self._halves(parents[n_whole:], divided[n_whole:])
        new = self._local(parents[:n_local]), self._borrowed(parents[n_local:n_whole]), halves
        kept = logs[parents[:n_whole], divided[:n_whole]], others
        new_lines, divided_lines = np.concatenate(new), np.concatenate(kept)
        for run in stack_slices(count, logs[0].size):
            children, each = logs[parents[run]], np.arange(run.stop - run.start)
            children[each, places[run]] = new_lines[run]
            children[each, divided[run]] = divided_lines[run]
            yield self._responsibilities(children)

    def _responsibilities(self, logs: Array) -> Array:
        normalise(logs, np.ones(logs.shape[:2]), self._block.weights)
        return logs

    def _fitted_alone(self, weights: Array) -> tuple[Tree, Array]:
        """One component fitted to each line of `weights`, and its log-densities."""
        params = self._family.estimate(self._block, weights[:, None])
        return params, np.maximum(self._family.log_density(params, self._block)[:, 0], LEAST_LOG)

    @cached_property
    def _partners(self) -> Array:
        """(parents, components): the other that each overlaps most."""
        members = self._members[:, : self._k]
        overlaps = (members * self._weights) @ members.swapaxes(1, 2)
        return np.asarray(np.where(np.eye(self._k, dtype=bool), -1, overlaps).argmax(axis=2))

    @cached_property
    def _merge_costs(self) -> Array:
        """The nats that each parent loses if each component joins the one that it overlaps most.

        One that has collapsed is worth nothing.
        """
        members, k, partners = self._members[:, : self._k], self._k, self._partners.ravel()
        parents, own = np.divmod(np.arange(partners.size), k)
        costs = np.empty(partners.size)
        for run in stack_slices(partners.size, len(self._weights)):
            both = members[parents[run], own[run]] + members[parents[run], partners[run]]
            weighted = both * self._weights
            shares = weighted.sum(axis=1, keepdims=True) / self._weights.sum() + 1e-300
            apart = np.log(both / shares + 1e-300) + self._scores[parents[run]]
            costs[run] = np.vecdot(weighted, apart - self._fitted_alone(weighted)[1])
        counts = self._members @ self._seen, self._members @ self._weights
        forfeits = degeneracy_penalties(self._model.family, self._parents, *counts)[:, :k]
        return np.asarray(np.where(forfeits > 0, 0, np.maximum(costs, 0).reshape(-1, k)))

    @cached_property
    def _screened(self) -> tuple[Array, Array]:
        """Components on random rows' nearest neighbours: log p(x, z), and each parent's gains."""
        policy, rng, seen, weights = self._policy, self._rng, self._seen, self._weights
        count, n_rows = policy.n_screened * max(self._k, 4), self._block.n_rows
        scores = np.maximum(
            self._model.baseline(self._parents, self._block, self._scores), LEAST_LOG
        )
        least = policy.least_local * self._family.rows_needed
        sizes = least * max(seen.sum() / (self._k + 1) / least, 1) ** rng.random(count)
        places = (rng.permutation(count) + rng.random(count)) * (seen.sum() / count)
        centres = np.minimum(seen.cumsum().searchsorted(places), n_rows - 1)
        # Some go to the rows that fit worst, which is how a rare group gets a component.
        ranks = (n_rows * rng.random(count // 4) ** 4).astype(np.intp)
        centres[: len(ranks)] = np.argsort(scores[0, :n_rows], stable=True)[ranks]
        crowded = self._crowded_rows(round(policy.crowded * count))
        centres[count - len(crowded) :] = crowded
        # Unequal stretches also find groups that are narrow in only some columns.
        spreads = policy.stretch * rng.random((count, 1))
        stretches = np.exp(spreads * rng.normal(size=(count, len(self._points))))
        lines, gains = np.empty((count, len(seen))), np.full((len(self._logs), count), -np.inf)
        is_spike, new_shares = np.empty(count, bool), np.empty(count)
        parents = np.arange(count) % (len(self._logs) + 1) % len(self._logs)
        for run in stack_slices(count, 2 * len(seen)):
            near = aligned(run.stop - run.start, len(seen))
            neighbours.nearest(
                self._points, seen[None], centres[run], stretches[run], sizes[run], near
            )
            near *= weights
            shares = np.clip(near.sum(axis=1) / weights.sum() / 2, 1e-12, 0.5)
            fitted, densities = self._fitted_alone(near)
            ones = np.ones((len(near), 1))
            is_spike[run] = ~np.isnan(self._family.spurious_gain(fitted, ones, ones * np.inf))[:, 0]
            heights, taken = softmax.with_one_more(
                densities, scores, parents[run], shares, weights[None]
            )
            gains[parents[run], np.arange(count)[run]] = heights
            new_shares[run] = taken / weights.sum() + 1e-12
            np.add(densities, np.log(new_shares[run, None]), out=lines[run])
        # Spikes gain most, and lose by their penalty. One that is as large as a group may be one.
        is_group = is_spike & (new_shares > 1 / (self._k + 1))
        for own in gains:
            is_spared = is_group & (np.arange(count) == np.where(is_group, own, -np.inf).argmax())
            own[is_spike & ~is_spared & (own > -np.inf)] = LEAST_LOG
        return lines, gains - (scores @ weights)[:, None]

    def _crowded_rows(self, count: int) -> Array:
        """Drawn from cells of a random grid, by each cell's Poisson deviance under the best fit."""
        rng, n_rows = self._rng, self._block.n_rows
        points, seen = self._points[:, :n_rows], self._seen[:n_rows]
        width = CELL_WIDTH * (CELL_ROWS / n_rows) ** (1 / len(points))
        signs = np.sign(points.sum(axis=1, keepdims=True) + 1e-9)  # so that units do not matter
        corners = np.floor(points * signs / width + rng.random((len(points), 1)))
        cells = (rng.random(len(points)) @ corners % 1 * (16 * n_rows - 1)).astype(np.intp)
        others = np.bincount(cells, seen)[cells] - seen
        densities = np.exp(self._scores[0, :n_rows] - self._scores[0, :n_rows].max())
        expected = densities * (others @ seen) / (densities @ seen + 1e-300) + 1
        surprise = others * np.log(others / expected + 1e-300) - others + expected
        chances = np.cumsum(surprise**2 * (others > expected) + 1e-9)
        return np.asarray(chances.searchsorted(rng.random(count) * chances[-1]))

    def _local(self, parents: Array) -> Array:
        """For each parent, the next best of those that were screened for it."""
        lines, gains = self._screened
        turns = np.tril(parents[:, None] == parents, -1).sum(axis=1)
        return np.asarray(lines[np.argsort(-gains, stable=True)[parents, turns]])

    def _borrowed(self, parents: Array) -> Array:
        n_parents, count = len(self._logs), len(parents)
        donors = (parents + self._rng.integers(1, max(n_parents, 2), count)) % n_parents
        return np.asarray(self._logs[donors, self._rng.integers(self._k, size=count)])

    def _halves(self, parents: Array, divided: Array) -> tuple[Array, Array]:
        """Cut across the line between two random rows, or every third between core and tails."""
        whole, points = self._logs[parents, divided], self._points
        ends = points.T[self._rng.integers(self._block.n_rows, size=(2, len(parents)))]
        along = (ends[0] - ends[1]) @ points
        along[2::3] = np.maximum(whole - whole.max(axis=1, keepdims=True), -1e3)[2::3]
        return _cut(whole, self._row_shares(parents, divided), along)

    def _row_shares(self, parents: Array | int, components: Array) -> Array:
        """Each row's part in each of these components."""
        shares = self._members[parents, components] * self._weights + 1e-200
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _cut(whole: Array, shares: Array, along: Array) -> tuple[Array, Array]:
    """The log-memberships of two soft halves, on either side of the mean of `along`."""
    along = along - np.vecdot(shares, along)[:, None]
    along *= 2 / np.sqrt(np.vecdot(shares, along**2) + 1e-20)[:, None]
    whole = whole - np.log1p(np.exp(-np.abs(along)))  # so that the halves add up to it
    return whole + np.minimum(along, 0), whole - np.maximum(along, 0)
