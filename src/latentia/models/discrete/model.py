"""A model whose hidden variable picks one of a family's components.

A subclass puts its posterior between the family's two halves, where row weights, known labels
and covariates also apply. So they work with every family.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, starmap
from typing import Self

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from latentia.core import tree
from latentia.core.policy import Policy
from latentia.core.protocols import Parameterisation, Prior
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import CACHE_CELLS, Batch
from latentia.data.chunked_rows import AnyRows
from latentia.data.rows import Rows
from latentia.models.common.model import FamilyModel
from latentia.models.discrete import partitions
from latentia.models.discrete.hidden import HiddenDistribution, WithDerived
from latentia.models.discrete.posterior import bayes, degeneracy_penalties, shares_of
from latentia.models.discrete.proposals import ComponentProposals

EMPTY = 1e-3  # rows
LAST_PLACE = 1e9  # nats
FREE_STEPS = 12  # of EM, in which a component on tied values reaches the floor


@dataclass(frozen=True, kw_only=True)
class DiscreteModel(FamilyModel):
    """Its leaf "weights" has the components' shares, or their averages over the rows."""

    has_fixed: bool = False

    @property
    @abstractmethod
    def hidden(self) -> Sequence[HiddenDistribution]:
        """The pieces of the hidden variable's distribution."""

    @property
    def has_free_shares(self) -> bool:
        """Whether the "weights" are free parameters, and so the rows' shares at a maximum."""
        return False

    @cached_property
    def n_parameters(self) -> int:
        return super().n_parameters + sum(own.n_parameters for own in self.hidden)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        each = {name: shape for own in self.hidden for name, shape in own.shapes().items()}
        return each | {"weights": (self.size,)}

    def priors(self, concentration: float, sample: Batch) -> Iterator[Prior]:
        yield from (
            own.prior(concentration - 1, sample) for own in self.hidden if concentration > 1
        )

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        updated = self.family.m_step(statistics, params)
        for own in self.hidden:
            updated |= own.m_step(statistics, params)
        return (
            updated
            if "weights" in updated
            else updated | {"weights": shares_of(statistics["count"])}
        )

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        params = self.family.estimate(batch, responsibilities)
        return params | self.estimate_hidden(batch, responsibilities)

    def estimate_hidden(self, batch: Batch, responsibilities: Array) -> Tree:
        params: Tree = {}
        for own in self.hidden:
            params |= own.estimate(batch, responsibilities)
        return (
            params
            if "weights" in params
            else params | {"weights": shares_of(responsibilities.sum(axis=-1))}
        )

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        restated = self.family.restate(statistics, params, anchor)
        for own in self.hidden:
            restated = restated | own.restate(statistics, params, anchor)
        return restated

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        each = [
            *(own.parameterisation(params) for own in self.hidden),
            self.family.parameterisation(params),
        ]
        return WithDerived(each, partial(self._derived, params))

    def _derived(self, origin: Tree, params: Tree) -> Tree:
        return {} if "weights" in params else {"weights": origin["weights"]}

    @abstractmethod
    def _log_terms(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array | None]:
        """log p(x, z) is the first, plus the log of the second, plus any third."""

    def _apply_labels(self, batch: Batch, log_densities: Array) -> None:
        if (labels := batch.labels) is not None:
            np.copyto(
                log_densities, -np.inf, where=np.abs(labels - np.arange(self.size)[:, None]) > 0
            )

    def log_joint(self, params: Tree, batch: Batch) -> Array:
        """log p(x, z), as (…, components, padded rows)."""
        densities, shares, base = self._log_terms(params, batch)
        with np.errstate(divide="ignore"):
            densities += np.log(shares)[..., None]
        return densities if base is None else densities + base

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        """The hidden variable is the component alone. All else is integrated out."""

        def of_batch(batch: Batch) -> float:
            r = self.posterior(anchor, batch)[0] * batch.weights
            return float(np.vdot(r, np.where(r > 0, self.log_joint(params, batch), 0)))

        return float(data.fold(of_batch, plus))

    @abstractmethod
    def labels(self, params: Tree, batch: Batch) -> Array:
        """The rows' most probable components."""

    def reordered(self, leaves: Tree, order: Array) -> Tree:
        """The extra components stay last, and what all components share stays as it is."""
        return {
            name: leaf[np.r_[order, len(order) : len(leaf)]] if len(leaf) > 1 else leaf
            for name, leaf in leaves.items()
        }

    def align(self, params: Tree, reference: Tree, data: Rows, evenly: bool = False) -> Tree:
        """Pair the components so that they share as many rows as they can.

        With `evenly`, a small component of the reference has as much say as a large one.
        """
        if self.has_fixed:
            return params
        shared = data.in_memory.fold(
            lambda batch: (
                self.probabilities(reference, batch)
                * batch.weights[:, : batch.n_rows]
                @ self.probabilities(params, batch).T
            ),
            plus,
        )
        k = self.n_components
        sizes = shared.sum(axis=1, keepdims=True) + 1e-300 if evenly else 1
        return self.reordered(params, best_pairing(np.asarray(shared / sizes)[:k, :k]))

    def degeneracy_penalty(self, params: Tree, data: AnyRows) -> Array:
        seen, weighed = self.counts(params, data)
        distinct = self.distinct_rows(params, data.in_memory, seen)
        forfeits = degeneracy_penalties(self.family, params, seen, weighed, distinct)
        # A fit that has lost a component is one of a smaller model, so even a spike beats it.
        return np.asarray((forfeits + LAST_PLACE * ((forfeits > 0) & (seen < 0.5))).sum(axis=-1))

    def counts(
        self, params: Tree, data: AnyRows, are_averages: bool = False
    ) -> tuple[Array, Array]:
        """Each component's rows as they were seen, and the sum of their weights.

        `are_averages` says that the "weights" are the shares of these rows.
        """
        seen = weighed = params["weights"] * data.table.total
        if data.row_weight > 1 or not (self.has_free_shares or are_averages):
            row_weight = data.row_weight

            def of_batch(batch: Batch) -> Array:
                members = self.posterior(params, batch)[0]
                return np.stack(
                    [members @ batch.times_seen(row_weight), members @ batch.weights[0]]
                )

            seen, weighed = data.fold(of_batch, plus)
        return seen, weighed

    def distinct_rows(self, params: Tree, rows: Rows, seen: Array) -> Array:
        """`seen`, but as few as can be for a thin component that would collapse if it were free.

        A fixed value beside tied ones holds a spike just off them, and so above the floor.
        """
        if not self.has_fixed:
            return seen
        few = np.minimum(seen, self.family.rows_needed)
        is_thin = ~np.isnan(self.family.spurious_gain(params, params["weights"], few))
        if not (is_thin := is_thin & (few < seen)).any():
            return seen
        spaced = np.arange(0, rows.n_rows, 1 + rows.n_rows // self.largest_block)
        block, free = rows.like(rows.some(spaced, alone=True)).block(), self.family.unfixed()
        logs, distinct, one = self.log_memberships(params, block), seen.copy(), np.ones(1)
        for *member, k in np.argwhere(is_thin).tolist():
            own = logs[*member]
            pair = np.stack([own[k], np.logaddexp.reduce(np.delete(own, k, axis=0))])
            for _ in range(FREE_STEPS):
                r = bayes(pair.copy(), np.ones(2))[0][:1] * block.weights
                alone = free.estimate(block, r)
                pair[0] = free.log_density(alone, block) + np.log(params["weights"][*member, k])
            if not np.isnan(free.spurious_gain(alone, one, one * np.inf)).all():
                distinct[*member, k] = few[*member, k]
        return distinct

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        shares = params["weights"][: self.n_components]
        return bool(shares.min() * n_rows < EMPTY or self.family.duplicates(params))

    # Starts. Known labels and fixed values give the components identities, which a guess lacks.

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        family, k, known = self.family, self.n_components, self._known(block)
        stacks = []
        if known[:k].any(axis=1).all() and not kinds:
            stacks.append(block.weights * (known[None, :k] + 1 / block.n_rows))
        kinds = kinds or (*partitions.DEFAULT_KINDS, *family.start_kinds)
        geometries = block.derived(self.geometries, "geometries")
        guesses = partitions.draw(
            geometries, block, k, count - len(stacks), kinds, family.rows_needed, rng
        )
        return self.built(block, (family.with_extras(block, r) for r in chain(stacks, guesses)))

    def starts_from(self, fits: Sequence[tuple[Self, Tree]], sample: Rows, policy: Policy) -> Tree:
        block, rng = sample.block(), np.random.default_rng(0)

        def guesses(other: Self, params: Tree) -> Iterable[Array]:
            if other.n_components == self.n_components:
                return [other.posterior(params, block)[0][None] * block.weights]
            proposals = ComponentProposals(other, tree.stack([params]), sample, policy, rng)
            resized = (
                proposals.grown if other.n_components < self.n_components else proposals.shrunk
            )
            return resized(policy.least_stack)

        return self.built(block, chain.from_iterable(starmap(guesses, fits)))

    def grown_from(self, smaller: Self, params: Tree, block: Batch) -> Tree:
        """The new components are copies of the largest."""
        r, k = smaller.posterior(params, block)[0] * block.weights, smaller.n_components
        largest, n_new = r[:k].sum(axis=1).argmax(), self.n_components - k
        r[largest] /= n_new + 1
        return self.estimate(block, np.insert(r, [k] * n_new, r[largest], axis=0))

    def proposals(
        self, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> ComponentProposals:
        return ComponentProposals(self, parents, sample, policy, rng)

    def geometries(self, block: Batch) -> list[Array]:
        """The rows as points, in each space where a group's rows might be neighbours."""
        return [np.ascontiguousarray(own) for own in self.family.coordinates(block)]

    def log_memberships(self, params: Tree, batch: Batch) -> Array:
        """The log of each row's own density times its posterior, which proposals edit."""
        return self.log_joint(params, batch)

    def baseline(self, params: Tree, batch: Batch, alone: Array) -> Array:
        """The rows' log-densities that a new component must beat. `alone` are the memberships'."""
        return alone

    def built(self, block: Batch, stacks: Iterable[Array]) -> Tree:
        """One stack of parameters, from stacks of weighted responsibilities.

        Small ones are built together, which saves rounds of Python calls.
        """
        built, waiting = [], list[Array]()
        for stack in stacks:
            if waiting and sum(r.size for r in waiting) + stack.size > CACHE_CELLS:
                built.append(self._from_guesses(block, np.concatenate(waiting)))
                waiting = []
            waiting.append(stack)
        return tree.concatenate([*built, self._from_guesses(block, np.concatenate(waiting))])

    def _from_guesses(self, block: Batch, r: Array) -> Tree:
        k, known = self.n_components, self._known(block)
        if k > 1 and (self.has_fixed or known.any()):
            gains = 1e3 * known[:k] @ r[:, :k].swapaxes(1, 2)
            gains += self._suitability(block, r) if self.has_fixed else 0.0
            for member, gain in zip(r, gains, strict=True):
                member[:k] = member[self._pairing(block, member, gain)]
        if known.any():
            r = np.where(known.any(axis=0), known * block.weights, r)
        return self.estimate(block, r)

    def _pairing(self, block: Batch, responsibilities: Array, gains: Array) -> Array:
        """The guessed group that each component should take."""
        return best_pairing(gains)

    def _known(self, block: Batch) -> Array:
        """(components, rows)"""
        if block.labels is None:
            return np.zeros((self.size, block.values.shape[1]), bool)
        return np.asarray(block.labels == np.arange(self.size)[:, None])

    def _suitability(self, block: Batch, r: Array) -> Array:
        """How well each component, with its fixed values, would fit each guessed group."""
        k, index = self.n_components, np.arange(self.n_components)
        gains = np.empty((len(r), k, k))
        for shift in range(k):
            rolled = r[:, np.r_[(index + shift) % k, k : self.size]]
            params = self.estimate(block, rolled)
            logs = (
                self.family.log_density(params, block)
                + np.log(params["weights"] + 1e-300)[..., None]
            )
            gains[:, index, (index + shift) % k] = np.vecdot(np.maximum(logs, -1e6), rolled)[:, :k]
        return gains


def best_pairing(gains: Array) -> Array:
    """For each line, the column that it takes."""
    return np.asarray(linear_sum_assignment(gains, maximize=True)[1])
