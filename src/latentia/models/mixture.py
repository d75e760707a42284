"""A finite mixture of any family: Bayes' rule between the family's two halves.

Row weights, known labels and covariates live in that middle stage alone.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from latentia.core.policy import Policy
from latentia.core.protocols import Parameterisation, Prior, Route
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, batch_rows
from latentia.data.chunked_rows import AnyRows
from latentia.data.rows import Rows
from latentia.families.base.collapse import SMALL
from latentia.families.base.family import Family
from latentia.families.base.parameterisations import JointParameterisation
from latentia.kernels import softmax
from latentia.models import starts
from latentia.models.moves import ComponentProposals
from latentia.models.posterior import bayes, degeneracy_penalties, normalise, pick, shares_of
from latentia.models.shares import ConstantShares, Gate, Shares

BLOCK_CELLS = 1 << 21  # of one set of responsibilities, for starts and moves
EMPTY = 1e-3  # rows
LAST_PLACE = 1e9  # nats
_SQUARE = {"transmat", "transition_counts"}
NUDGE = 0.3  # standard deviations, for each component


@dataclass(frozen=True)
class Mixture:
    """Its parameters are the family's and the shares'."""

    family: Family
    n_components: int
    """The ordinary ones. Any for zeros or noise follow them."""
    shares: Shares = field(default_factory=ConstantShares)
    prior: Prior | None = None
    has_fixed: bool = False

    @property
    def size(self) -> int:
        return self.n_components + self.family.n_extras

    @cached_property
    def route(self) -> Route:
        blends = self._has_free_shares and self.family.is_exponential
        return Route.STATISTICS if blends else Route.PARAMETERS

    @property
    def _has_free_shares(self) -> bool:
        return isinstance(self.shares, ConstantShares) and self.shares.fixed is None

    @cached_property
    def monotone(self) -> bool:
        return self.family.monotone

    @cached_property
    def overshoots(self) -> bool:
        return self.family.overshoots

    @cached_property
    def n_parameters(self) -> int:
        return self.shares.n_parameters(self.size) + self.family.n_parameters(self.n_components)

    @property
    def sample_size(self) -> int:
        k, need = self.n_components, self.family.rows_needed
        return max(1000, k * (5 + 3 * need), min(k * (100 + 5 * need), self.largest_block // 2))

    @property
    def n_movable(self) -> int:
        return self.n_components

    @property
    def rows_needed(self) -> int:
        return SMALL * self.n_components * self.family.rows_needed

    @property
    def largest_block(self) -> int:
        return BLOCK_CELLS // (self.n_components + 7)

    @cached_property
    def row_cost(self) -> float:
        return 0.5 + self.size * (0.5 + self.family.cell_cost + 5 * isinstance(self.shares, Gate))

    @property
    def step_cost(self) -> float:
        return self.n_components * self.family.step_cost

    def batch_rows(self, n_rows: int, n_columns: int) -> int:
        return batch_rows(n_rows, max(self.size, n_columns // 2), self.row_cost)

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        r, accumulate, base = self.family.evaluate(params, batch)
        shares, of_shares = self.shares.weigh(params, batch, r)
        self._apply_labels(batch, r)
        log_likelihood = normalise(r, shares, batch.weights)
        statistics = accumulate(r) | of_shares(r) if of_shares else accumulate(r)
        return statistics, log_likelihood + (0 if base is None else batch.weights[0] @ base)

    def _apply_labels(self, batch: Batch, log_densities: Array) -> None:
        if (labels := batch.labels) is not None:
            np.copyto(
                log_densities, -np.inf, where=np.abs(labels - np.arange(self.size)[:, None]) > 0
            )

    def _weighed(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array | None]:
        """log p(x, z) is the first, plus the log of the second, plus any third."""
        densities, _, base = self.family.evaluate(params, batch)
        shares = self.shares.weigh(params, batch, densities).shares
        self._apply_labels(batch, densities)
        return densities, shares, base

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.family.m_step(statistics, params) | self.shares.m_step(statistics, params)

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        moved = params | self.family.extrapolated(params, previous, share)
        if self._has_free_shares:
            growth = np.minimum(params["weights"] / previous["weights"], 2)
            moved["weights"] = shares_of(params["weights"] * growth**share)
        return moved

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Parameters from weighted responsibilities alone."""
        own = self.shares.estimate(batch, responsibilities)
        return self.family.estimate(batch, responsibilities) | own

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        restated = self.family.restate(statistics, params, anchor)
        if isinstance(self.shares, Gate):
            return restated | self.shares.restate(statistics, params, anchor)
        return restated

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        return self.family.is_near(params, anchor)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return {**self.family.natural(params, anchor), "count": np.log(params["weights"])}

    def log_joint(self, params: Tree, batch: Batch) -> Array:
        """log p(x, z), as (…, components, padded rows)."""
        densities, shares, base = self._weighed(params, batch)
        with np.errstate(divide="ignore"):
            densities += np.log(shares)[..., None]
        return densities if base is None else densities + base

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        """The hidden variable is the component alone. All else is integrated out."""

        def of_batch(batch: Batch) -> float:
            r = self.posterior(anchor, batch)[0] * batch.weights
            return float(np.vdot(r, np.where(r > 0, self.log_joint(params, batch), 0)))

        return float(data.fold(of_batch, plus))

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        return JointParameterisation(
            [("", self.shares.parameterisation(params)), ("", self.family.parameterisation(params))]
        )

    def align(self, params: Tree, reference: Tree, data: Rows) -> Tree:
        """Pair the components so that they share as many rows as they can."""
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
        return reordered(params, starts.best_pairing(np.asarray(shared)[:k, :k]))

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        return starts.draw(self, block, count, kinds, rng)

    def proposals(
        self, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> ComponentProposals:
        return ComponentProposals(self, parents, sample, policy, rng)

    def built(self, block: Batch, stacks: Iterable[Array]) -> Tree:
        """One stack of parameters, from stacks of weighted responsibilities."""
        return starts.build_all(self, block, stacks)

    def geometries(self, block: Batch) -> list[Array]:
        """The rows as points, in each space where a group's rows might be neighbours."""
        return list(self.family.coordinates(block))

    def claims(self, params: Tree, batch: Batch) -> Array:
        """The log of each row's own density, times its posterior. See `latentia.models.moves`."""
        return self.log_joint(params, batch)

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        parameterisation = self.parameterisation(params)
        here = parameterisation.free(params)
        noise = rng.normal(0, NUDGE * math.sqrt(self.size / max(len(here), self.size)), len(here))
        return parameterisation.params(here + noise)

    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """p(z | x) and log p(x) of each row, padding included, with no regard to row weights."""
        return bayes(*self._weighed(params, batch))

    def drawn(self, params: Tree, batch: Batch, rng: np.random.Generator) -> Array:
        """Each row's component, from the posterior."""
        return pick(self.probabilities(params, batch), rng)

    def pairing(self, block: Batch, responsibilities: Array, gains: Array) -> Array:
        """The guessed group that each component should take."""
        return starts.best_pairing(gains)

    def probabilities(self, params: Tree, batch: Batch) -> Array:
        """p(z | x), as (components, rows)."""
        return self.posterior(params, batch)[0][..., : batch.n_rows]

    def score_rows(self, params: Tree, batch: Batch) -> Array:
        return self.posterior(params, batch)[1][..., : batch.n_rows]

    def labels(self, params: Tree, batch: Batch) -> Array:
        densities, shares, _ = self._weighed(params, batch)
        with np.errstate(divide="ignore"):
            return softmax.most_probable(densities, np.log(shares))[0, : batch.n_rows]

    def degeneracy_penalty(self, params: Tree, data: AnyRows) -> Array:
        seen, weighed = self.counts(params, data)
        forfeits = degeneracy_penalties(self.family, params, seen, weighed)
        # A fit that has lost a component is one of a smaller model, so even a spike beats it.
        return np.asarray((forfeits + LAST_PLACE * ((forfeits > 0) & (seen < 0.5))).sum(axis=-1))

    def counts(
        self, params: Tree, data: AnyRows, are_averages: bool = False
    ) -> tuple[Array, Array]:
        """Each component's rows as they were seen, and the sum of their weights.

        `are_averages` says that the "weights" are the shares of these rows.
        """
        seen = weighed = params["weights"] * data.table.total
        if data.row_weight > 1 or not (self._has_free_shares or are_averages):
            row_weight = data.row_weight

            def of_batch(batch: Batch) -> Array:
                members = self.posterior(params, batch)[0]
                return np.stack(
                    [members @ batch.times_seen(row_weight), members @ batch.weights[0]]
                )

            seen, weighed = data.fold(of_batch, plus)
        return seen, weighed

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        shares = params["weights"][: self.n_components]
        return bool(shares.min() * n_rows < EMPTY or self.family.duplicates(params))


def reordered(params: Tree, order: Array) -> Tree:
    """The extra components stay last, and what all components share stays as it is."""
    moved = {
        name: leaf[np.r_[order, len(order) : len(leaf)]] if len(leaf) > 1 else leaf
        for name, leaf in params.items()
    }
    return moved | {name: moved[name].take(order, axis=1) for name in moved.keys() & _SQUARE}
