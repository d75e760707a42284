"""Jumps from one mixture to another: a component is dropped, and a new one takes its place.

The new one is fitted to a row's nearest neighbours, or is half of another, or is borrowed from
another fit. A move only edits the rows' log p(x, z), so it suits any family.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from latentia.data.rows import Rows
from latentia.data.tiles import aligned, batches
from latentia.kernels import neighbours
from latentia.models.posterior import bayes, normalise
from latentia.policy import Policy
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from latentia.models.mixture import Mixture

LEAST_ROWS = 3  # times those that a component needs
STRETCH = 3.0  # the deviation of the log of a column's factor in a distance
LEAST_LOG = -1e100  # stands in for log 0, so that sums and differences are never NaN


class Moves:
    """From a stack of parents, best first, on one sample."""

    def __init__(
        self, model: Mixture, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> None:
        self._model, self._policy, self._rng, self._block = model, policy, rng, sample.block()
        self._weights = self._block.weights[0]
        self._seen = self._block.times_seen(sample.row_weight)
        self._logs = np.maximum(model.claims(parents, self._block), LEAST_LOG)
        self._members, self._scores = bayes(self._logs.copy(), np.ones(self._logs.shape[:2]))
        geometries = self._block.derived(model.geometries, "geometries")
        self._points = geometries[rng.integers(len(geometries))]
        self._row_weight = sample.row_weight
        self.is_strained = False
        """Whether one more component was seen to gain more than it would by chance."""

    def swapped(self, count: int) -> Iterator[Array]:
        """Stacks of weighted responsibilities, in each of which one component is new."""
        rng, k = self._rng, self._model.n_components
        parents = rng.integers(len(self._logs), size=(2, count)).min(axis=0)
        dropped = (rng.gumbel(size=(count, k)) - np.log(self._worth()[parents])).argmax(axis=1)
        return self._filled(self._logs, parents, dropped, (dropped + rng.integers(1, k, count)) % k)

    def grown(self, count: int) -> Iterator[Array]:
        """The same for the best parent, with one more component and none dropped."""
        k = self._model.n_components
        logs, divided = np.insert(self._logs, k, LEAST_LOG, axis=1), self._rng.permutation(k)
        return self._filled(
            logs, np.zeros(count, int), np.full(count, k), np.resize(divided, count)
        )

    def shrunk(self, count: int) -> Iterator[Array]:
        """The best parent without one component, for the `count` that it would miss least."""
        for dropped in np.argsort(self._worth()[0], stable=True)[:count]:
            yield self._responsibilities(np.delete(self._logs[:1], dropped, axis=1))

    def _worth(self) -> Array:
        """Roughly what each parent's rows would lose without each component, in nats."""
        members = self._members[:, : self._model.n_components]
        return np.asarray(1 - np.log(1 + 1e-9 - members) @ self._weights)

    def _filled(
        self, logs: Array, parents: Array, places: Array, divided: Array
    ) -> Iterator[Array]:
        """With a new component in each of `places`. A split takes it from the one in `divided`."""
        count, policy = len(parents), self._policy
        n_local = round(policy.local * count)
        n_whole = n_local + round(policy.borrowed * count) * (len(logs) > 1)
        halves, others = self._halves(parents[n_whole:], divided[n_whole:])
        new = [self._local(parents[:n_local]), self._borrowed(parents[n_local:n_whole]), halves]
        new_lines = np.concatenate(new)
        divided_lines = np.concatenate([logs[parents[:n_whole], divided[:n_whole]], others])
        for run in batches(count, logs[0].size):
            children, each = logs[parents[run]], np.arange(run.stop - run.start)
            children[each, places[run]] = new_lines[run]
            children[each, divided[run]] = divided_lines[run]
            yield self._responsibilities(children)

    def _responsibilities(self, logs: Array) -> Array:
        normalise(logs, np.ones(logs.shape[:2]), self._block.weights)
        return logs

    def _local(self, parents: Array) -> Array:
        """For each parent, the best of a few components on random rows' nearest neighbours."""
        family, block, rng, policy = (
            self._model.family.plain(),
            self._block,
            self._rng,
            self._policy,
        )
        shape, seen, length = (
            (len(parents), max(policy.n_screened // len(parents), 1)),
            self._seen,
            len(self._seen),
        )
        count, n_seen = shape[0] * shape[1], seen.sum()
        least = LEAST_ROWS * family.rows_needed
        sizes = least * max(n_seen / (self._model.n_components + 1) / least, 1) ** rng.random(count)
        places = (rng.permutation(count) + rng.random(count)) * (n_seen / count)
        centres = np.minimum(seen.cumsum().searchsorted(places), block.n_rows - 1)
        # Unequal stretches also find groups that are narrow in only some columns.
        stretches = np.exp(STRETCH * rng.normal(size=(count, len(self._points))))
        near = aligned(count, length)
        neighbours.nearest(self._points, seen[None], centres, stretches, sizes, near)
        near *= self._weights
        shares = np.clip(near.sum(axis=1) / self._weights.sum() / 2, 1e-12, 0.5).reshape(shape)
        fitted = family.estimate(block, near[:, None])
        densities = family.log_density(fitted, block).reshape(*shape, length)
        pairs = np.empty((*shape, 2, length))
        pairs[:, :, 0], pairs[:, :, 1] = densities, self._scores[parents, None]
        heights = normalise(pairs, np.stack([shares, 1 - shares], axis=-1), block.weights)
        gains = heights - (self._scores @ self._weights)[parents, None]
        best = np.arange(len(parents)), gains.argmax(axis=1)
        chance = family.n_parameters(1) + 2 * np.log(n_seen)
        self.is_strained = bool(gains[parents == 0].max(initial=0) > self._row_weight * chance)
        shares = pairs[:, :, 0][best].sum(axis=1, keepdims=True) / self._weights.sum()
        return np.asarray(np.maximum(densities[best], LEAST_LOG) + np.log(shares + 1e-12))

    def _borrowed(self, parents: Array) -> Array:
        n_parents, count = len(self._logs), len(parents)
        donors = (parents + self._rng.integers(1, max(n_parents, 2), count)) % n_parents
        return np.asarray(
            self._logs[donors, self._rng.integers(self._model.n_components, size=count)]
        )

    def _halves(self, parents: Array, divided: Array) -> tuple[Array, Array]:
        """Across the line between two random rows, or between core and tails."""
        whole, points, rng = self._logs[parents, divided], self._points, self._rng
        ends = points.T[rng.integers(self._block.n_rows, size=(2, len(parents)))]
        is_radial = rng.random((len(parents), 1)) < 1 / 3
        depths = np.maximum(whole - whole.max(axis=1, keepdims=True), -1e3)
        along = np.where(is_radial, depths, (ends[0] - ends[1]) @ points)
        shares = self._members[parents, divided] * self._weights + 1e-200
        shares /= shares.sum(axis=1, keepdims=True)
        along -= np.vecdot(shares, along)[:, None]
        along *= 2 / np.sqrt(np.vecdot(shares, along**2) + 1e-20)[:, None]
        whole -= 0.35
        return whole + np.minimum(along, 0), whole - np.maximum(along, 0)
