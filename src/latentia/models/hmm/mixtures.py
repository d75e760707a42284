"""A chain whose states are mixtures. Its search moves single components, and regroups them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from latentia.core import tree
from latentia.core.policy import Policy
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.rows import Rows
from latentia.families.base.family import Family
from latentia.families.base.nested import Nested
from latentia.models.discrete import partitions
from latentia.models.discrete.model import best_pairing
from latentia.models.discrete.posterior import shares_of
from latentia.models.discrete.proposals import ComponentProposals
from latentia.models.hmm.chain import log_of
from latentia.models.hmm.model import ChainModel

N_ROUNDS = 3  # of regrouping


@dataclass(frozen=True, kw_only=True)
class ChainOfMixtures(ChainModel):
    @property
    def nested(self) -> Nested:
        return cast(Nested, self.family)

    @property
    def n_movable(self) -> int:
        return self.n_components * self.nested.n_mix

    @property
    def largest_block(self) -> int:
        return super().largest_block * (self.n_components + 7) // (self.n_movable + 7)

    def has_identities(self, block: Batch) -> bool:
        return self.has_fixed or bool(self._known(block).any())

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """A search also starts from partitions into all the components."""
        of_states = super().starts(block, count, kinds, rng)
        if count == 1:
            return of_states
        geometries, need = block.derived(self.geometries, "geometries"), self.family.rows_needed
        kinds = kinds or partitions.DEFAULT_KINDS
        guesses = partitions.draw(geometries, block, self.n_movable, count, kinds, need, rng)
        return tree.concatenate([of_states, _Components(self).built(block, guesses)])

    def proposals(
        self, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> ComponentProposals:
        shares = {"weights": self.nested.spread(parents, parents["weights"])}
        return ComponentProposals(_Components(self), parents | shares, sample, policy, rng)

    def from_components(self, block: Batch, r: Array) -> Tree:
        """From a stack of weighted responsibilities of all the components."""
        nested, known = self.nested, self._known(block)
        if not self.has_identities(block):
            counts = self.transition.guessed_counts(block, r)
            r = np.array([own[grouped(its, self.size)] for own, its in zip(r, counts, strict=True)])
        if known.any():
            kept = (r + 1e-9) * (known | ~known.any(axis=0)).repeat(nested.n_mix, axis=0)
            r = kept * (block.weights / kept.sum(axis=-2, keepdims=True))
        of_states = nested.by_state(r).sum(axis=-2)
        return nested.from_components(block, r) | self.estimate_hidden(block, of_states)

    def reordered(self, leaves: Tree, order: Array) -> Tree:
        """A state's components go with it. `order` may also be that of all the components."""
        m = self.nested.n_mix
        inner = order if len(order) > self.size else (order[:, None] * m + np.arange(m)).ravel()
        own = {Nested.name, Nested.counted} & leaves.keys()
        moved = {name: leaves[name].ravel()[inner].reshape(-1, m) for name in own}
        moved |= {name: leaf[inner] for name, leaf in leaves.items() if len(leaf) == len(inner)}
        rest = {name: leaf for name, leaf in leaves.items() if name not in moved}
        return super().reordered(rest, inner[::m] // m) | moved

    def align(self, params: Tree, reference: Tree, data: Rows, evenly: bool = False) -> Tree:
        """The states first, and then the components within each."""
        if self.has_fixed:
            return params
        params, nested = super().align(params, reference, data, evenly), self.nested

        def of_batch(batch: Batch) -> Array:
            then, now = (nested.by_state(nested.within(own, batch)) for own in (reference, params))
            states = self.posterior(reference, batch)[0] * batch.weights
            return np.asarray(then * states[:, None] @ now.mT)

        shared = data.in_memory.fold(of_batch, plus)
        order = [nested.n_mix * k + best_pairing(own) for k, own in enumerate(shared)]
        return self.reordered(params, np.concatenate(order))


@dataclass(frozen=True)
class _Components:
    """The chain as proposals see it, with "weights" for all the components."""

    chain: ChainOfMixtures

    @property
    def family(self) -> Family:
        return self.chain.nested.inner

    @property
    def n_components(self) -> int:
        return self.chain.n_movable

    def log_memberships(self, params: Tree, batch: Batch) -> Array:
        nested = self.chain.nested
        of_states = self.chain.log_memberships(params, batch)
        return np.asarray(
            of_states.repeat(nested.n_mix, axis=-2) + log_of(nested.within(params, batch))
        )

    def baseline(self, params: Tree, batch: Batch, alone: Array) -> Array:
        return self.chain.baseline(params, batch, alone)

    def geometries(self, block: Batch) -> list[Array]:
        return self.chain.geometries(block)

    def built(self, block: Batch, stacks: Iterable[Array]) -> Tree:
        return tree.concatenate([self.chain.from_components(block, r) for r in stacks])


def grouped(counts: Array, n_states: int) -> Array:
    """An order of the components, from the moves between them, whose equal runs make states.

    Those of one state have the same chances of what comes before and after. So this is k-means on
    those chances, with equal groups, from the present states and from seeds that are far apart.
    """
    counts = counts + 1e-6 * counts.mean() + 1e-300
    size, n_mix = len(counts), len(counts) // n_states
    points = np.sqrt(np.hstack([shares_of(counts), shares_of(counts.T)]))
    masses = shares_of(counts.sum(axis=1))
    gaps = np.maximum(2 - points @ points.T, 0)
    seeds = [int(masses.argmax())]
    for _ in range(n_states - 1):
        seeds.append(int((masses * gaps[seeds].min(axis=0)).argmax()))

    def centres_of(order: Array) -> Array:
        members = order.reshape(n_states, n_mix)
        return np.asarray(np.vecmat(shares_of(masses[members]), points[members]))

    def settled(centres: Array) -> Array:
        for _ in range(N_ROUNDS):
            nearness = 2 * centres @ points.T - np.vecdot(centres, centres)[:, None]
            centres = centres_of(order := best_pairing((nearness * masses).repeat(n_mix, axis=0)))
        return order

    def information(order: Array) -> float:
        """That of a state about the next."""
        joint = counts[np.ix_(order, order)].reshape(n_states, n_mix, n_states, n_mix).sum((1, 3))
        return float(np.vdot(joint, np.log(shares_of(joint) / joint.sum(axis=0))))

    present = np.arange(size)
    return max(present, settled(centres_of(present)), settled(points[seeds]), key=information)
