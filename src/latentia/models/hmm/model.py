"""A hidden Markov model of any family: forward-backward between the family's two halves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Data
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned
from latentia.data.rows import Rows
from latentia.kernels import markov, paths
from latentia.kernels.simd import SHORT
from latentia.models.discrete import partitions
from latentia.models.discrete.hidden import HiddenDistribution
from latentia.models.discrete.model import DiscreteModel
from latentia.models.discrete.posterior import bayes, shares_of
from latentia.models.hmm.chain import Initial, Transition, log_of, steps_in
from latentia.models.hmm.covariates import CovariateTransition
from latentia.models.hmm.lanes import in_lanes
from latentia.models.temporal.smoothing import moving_average

SPANS = (8, 60, 400)  # steps


class _Recursion(NamedTuple):
    batch: Batch
    """With the steps in the order of the arrays that follow."""
    states: Array
    """Their weighted posterior probabilities."""
    scores: Array
    transition_counts: Array
    statistics: Tree
    """Only if it sums, and then the `scores` are summed too."""
    is_in_logs: bool
    """If so, the steps are in order of time, and probabilities that only look back are logs."""

    def in_time(self, values: Array) -> Array:
        return values if self.is_in_logs else markov.interleaved(values, True)


@dataclass(frozen=True, kw_only=True)
class ChainModel(DiscreteModel):
    """Its `family` is the emission. A row's score is its log-density given the steps before it."""

    initial: Initial
    transition: Transition

    @property
    def hidden(self) -> Sequence[HiddenDistribution]:
        return (self.initial, self.transition) if self.initial.is_own else (self.transition,)

    @cached_property
    def overshoots(self) -> bool:
        is_tied = not self.initial.is_own and isinstance(self.transition, CovariateTransition)
        return is_tied or self.family.overshoots

    @cached_property
    def row_cost(self) -> float:
        return 3 + self.size * (1.5 + self.family.cell_cost + self.transition.row_cost)

    @property
    def sample_size(self) -> int:
        return max(2 * super().sample_size, 5000)

    def _recurse(
        self, params: Tree, batch: Batch, *, sums: bool = False, look_ahead: bool = True
    ) -> _Recursion:
        """Unless it `sums`, it ignores the weights."""
        if (moves := self.transition.moves(params, batch)) is not None:
            batch, marks = in_lanes(batch)
        weights = batch.weights[: int(sums)]
        r, accumulate, base = self.family.evaluate(params, batch)
        of_starts = self.initial.weigh(params, batch, r)
        self._apply_labels(batch, r)
        stacked, (k, n) = r.reshape(-1, *r.shape[-2:]), r.shape[-2:]
        if is_in_logs := moves is None:
            logs = self.transition.logs(params, batch)
            chain = logs.reshape(-1, *logs.shape[-3:]), batch.boundaries
            each = weights[0] if sums else np.ones(n)
            scores, counts = paths.forward_backward_in_logs(stacked, *chain, each, look_ahead)
            moves = np.exp(np.maximum(logs, -600))
        else:
            lines = np.ascontiguousarray(moves).reshape(len(stacked), k * k, -1)
            room = aligned(2 * k + 1 + len(stacked), n)
            scores = room[2 * k + 1 :]
            counts = np.empty(lines.shape)
            markov.forward_backward(
                stacked, lines, marks, weights, look_ahead, room, scores, counts
            )
        scores = (scores if base is None else scores + base).reshape(*r.shape[:-2], -1)
        counts, statistics = counts.reshape(moves.shape), {}
        if sums:
            of_chain = tree.add(of_starts(r), self.transition.statistics(batch, counts, moves))
            scores, statistics = scores @ weights[0], accumulate(r) | of_chain
        return _Recursion(batch, r, scores, counts, statistics, is_in_logs)

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        found = self._recurse(params, batch, sums=True)
        return found.statistics, found.scores

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        moved = self.transition.extrapolated(params, previous, share)
        return super().extrapolated(params, previous, share) | moved

    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        found = self._recurse(params, batch)
        return found.in_time(found.states), found.in_time(found.scores)

    def _log_terms(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array | None]:
        """Without the transitions."""
        densities, _, base = self.family.evaluate(params, batch)
        self.initial.weigh(params, batch, densities)
        self._apply_labels(batch, densities)
        return densities, np.ones(densities.shape[:-1]), base

    def log_memberships(self, params: Tree, batch: Batch) -> Array:
        """Each step's density if it were taken alone, shared among states as in the chain."""
        states = self.posterior(params, batch)[0]
        shares = shares_of(states @ batch.weights[0])  # a climb does not keep the "weights" current
        alone, scores = bayes(self.family.log_density(params, batch), shares)
        return np.asarray(log_of(states + 1e-9 * alone) + scores[..., None, :])

    def baseline(self, params: Tree, batch: Batch, alone: Array) -> Array:
        """Given the steps before. Taken alone, even a right chain's steps may be no mixture."""
        return self._predictive(params, batch)

    def _predictive(self, params: Tree, batch: Batch) -> Array:
        found = self._recurse(params, batch, look_ahead=False)
        return found.in_time(found.scores)

    def score_rows(self, params: Tree, batch: Batch) -> Array:
        return self._predictive(params, batch)[..., : batch.n_rows]

    def filtered(self, params: Tree, batch: Batch) -> Array:
        """p(z | the steps so far), as (states, rows)."""
        return np.asarray(np.exp(self._log_filtered(params, batch)))

    def _log_filtered(self, params: Tree, batch: Batch) -> Array:
        found = self._recurse(params, batch, look_ahead=False)
        states = found.in_time(found.states)[:, : batch.n_rows]
        return states if found.is_in_logs else log_of(states)

    def labels(self, params: Tree, batch: Batch) -> Array:
        """The most probable path."""
        return self._best_path(params, batch)[0][: batch.n_rows]

    def _best_path(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array, Array | None]:
        """With the log-probabilities of all steps and moves, and the steps' base."""
        (logs, _, base), moves = self._log_terms(params, batch), self.transition.logs(params, batch)
        merits = paths.best_so_far(logs, moves, batch.boundaries, np.empty(logs.size + SHORT))
        return paths.trace_back(merits, moves, batch.boundaries), logs, moves, base

    def path_terms(self, params: Tree, batch: Batch) -> Array:
        """Two lines: that path, and each step's term of its log-probability with the data."""
        path, logs, moves, base = self._best_path(params, batch)
        steps = np.arange(len(path))
        moved = moves[np.roll(path, 1), path, steps % moves.shape[-1]]
        terms = logs[path, steps] + np.where(batch.boundaries, 0, moved)
        return np.stack([path, terms if base is None else terms + base])[:, : batch.n_rows]

    def drawn(self, params: Tree, batch: Batch, rng: np.random.Generator) -> Array:
        """A path from the posterior, drawn backwards. With Gumbel's noise, the best is a draw."""
        logs = self._log_filtered(params, batch).T
        merits = np.add(rng.gumbel(size=logs.shape), logs, order="C")
        return paths.trace_back(merits, self.transition.logs(params, batch), batch.boundaries)

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        def of_transitions(batch: Batch) -> float:
            found = self._recurse(anchor, batch, sums=True)
            counts, logs = found.transition_counts, self.transition.logs(params, found.batch)
            return float(np.vdot(counts, np.where(counts > 0, logs, 0)))

        return super().q(params, statistics, anchor, data) + float(data.fold(of_transitions, plus))

    def with_averages(self, params: Tree, statistics: Tree, data: Data) -> Tree:
        return params | {"weights": shares_of(statistics["count"])}

    def reordered(self, leaves: Tree, order: Array) -> Tree:
        moved, square = super().reordered(leaves, order), self.transition.square_leaves
        return moved | {name: moved[name].take(order, axis=1) for name in moved.keys() & square}

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """A search also gets a few from time itself, for states that single steps hardly show."""
        usual = super().starts(block, count, kinds, rng)
        if count == 1 or self.size == 1:
            return usual
        x = next(self.family.coordinates(block))
        sizes = np.abs(x - x[:, : block.n_rows].mean(axis=1, keepdims=True))
        smoothed = [*(moving_average(x, span) for span in SPANS), moving_average(sizes, SPANS[1])]
        guesses = [*partitions.draw(smoothed, block, self.size, len(smoothed), ["kmeans"], 1, rng)]
        phases = steps_in(block.boundaries) % self.size == np.arange(self.size)[:, None]
        guesses.append((phases + 1e-3)[None] * block.weights)
        return tree.concatenate([usual, self.built(block, guesses)])

    def _pairing(self, block: Batch, responsibilities: Array, gains: Array) -> Array:
        """Fixed probabilities also tell the states apart, so pairs are swapped to suit them."""
        order = super()._pairing(block, responsibilities, gains)
        if self.initial.fixed is None and self.transition.fixed is None:
            return order
        starts, steps = (
            own.guessed_counts(block, responsibilities) for own in (self.initial, self.transition)
        )
        of_starts, of_steps = self.initial.log_allowed(), self.transition.log_allowed()

        def merit(groups: Array) -> float:
            own = gains[np.arange(self.size), groups].sum() + of_starts @ starts[groups]
            return float(own + np.vdot(of_steps, steps[groups][:, groups]))

        times = steps_in(block.boundaries)
        mean_times = responsibilities @ times / (responsibilities.sum(axis=1) + 1e-300)
        order = max(order, np.argsort(mean_times), key=merit)
        pairs = list(combinations(range(self.size), 2))
        for _ in range(self.size):
            swaps = [order.copy() for _ in pairs]
            for swapped, (i, j) in zip(swaps, pairs, strict=True):
                swapped[[i, j]] = order[[j, i]]
            if (best := max(order, *swaps, key=merit)) is order:
                break
            order = best
        return order
