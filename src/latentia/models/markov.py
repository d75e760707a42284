"""A hidden Markov model of any family: forward-backward between the family's two halves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.core import tree
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned
from latentia.data.rows import Rows
from latentia.kernels import markov, paths
from latentia.kernels.simd import SHORT
from latentia.models import partitions, starts
from latentia.models.chain import Chain
from latentia.models.mixture import Mixture
from latentia.models.posterior import bayes

SPANS = (8, 60, 400)  # steps
LEAST_SCALED = 1e-40  # with a rarer transition, the recursions must work in logarithms


@dataclass(frozen=True)
class Markov(Mixture):
    """A row's score is its log-density given the steps before it."""

    shares: Chain

    @cached_property
    def row_cost(self) -> float:
        in_logs = (self.shares.fixed.get("transmat", np.ones(1)) < LEAST_SCALED).any()
        return 3 + self.size * (1.5 + self.family.cell_cost + self.size / 10 + 15 * in_logs)

    @property
    def sample_size(self) -> int:
        return max(2 * super().sample_size, 5000)

    def _dealt(self, batch: Batch) -> tuple[Batch, Array]:
        """The batch in the kernels' order, but for its weights, and its first and last steps."""
        marks, values = self.shares.marks(batch), aligned(*batch.values.shape)
        values[:] = markov.dealt(batch.values)
        if (sparse := batch.sparse) is not None:
            sparse = sparse[np.minimum(markov.dealt(np.arange(len(marks))), batch.n_rows - 1)]
        roles = {role: markov.dealt(lines) for role, lines in batch.roles.items()}
        dealt = Batch(values, batch.weights, len(marks), batch.complete, sparse, roles=roles)
        return dealt, markov.dealt(np.stack([marks, np.roll(marks, -1)]))

    def _recurse(
        self, params: Tree, batch: Batch, *, counts: bool, look_ahead: bool = True
    ) -> tuple[Array, Array, Tree]:
        """Posteriors and scores in the order of time, or if it `counts`, sums and statistics."""
        transitions = params["transmat"].reshape(-1, self.size, self.size)
        weights = batch.weights if counts else batch.weights[:0]
        if is_dealt := transitions.min() >= LEAST_SCALED:
            (batch, marks), weights = batch.derived(self._dealt, "dealt"), _dealt_weights(weights)
        r, accumulate, base = self.family.evaluate(params, batch)
        of_starts = self.shares.weigh(params, batch, r).accumulate
        self._apply_labels(batch, r)
        stacked = r.reshape(-1, *r.shape[-2:])
        if is_dealt:
            of_each_alone = bayes(stacked, np.ones(stacked.shape[:2]))[1]
            scores, moves = markov.forward_backward(
                stacked, transitions, marks, weights, look_ahead
            )
            np.add(np.log(scores, out=scores), of_each_alone, out=scores)
        else:
            chain = _log(transitions), self.shares.marks(batch)
            each = weights[0] if counts else np.ones(r.shape[-1])
            scores, moves = paths.forward_backward_in_logs(stacked, *chain, each, look_ahead)
        scores = (scores if base is None else scores + base).reshape(*r.shape[:-2], -1)
        if counts:
            assert of_starts is not None
            moves = moves.reshape(params["transmat"].shape)
            return (
                r,
                scores @ weights[0],
                {**accumulate(r), **of_starts(r), "transition_counts": moves},
            )
        return (
            (markov.dealt(r, True), markov.dealt(scores, True), {}) if is_dealt else (r, scores, {})
        )

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        _, log_likelihood, statistics = self._recurse(params, batch, counts=True)
        return statistics, log_likelihood

    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        return self._recurse(params, batch, counts=False)[:2]

    def claims(self, params: Tree, batch: Batch) -> Array:
        """Each step's density if it were taken alone, shared among states as in the chain."""
        alone, scores = bayes(self.family.log_density(params, batch), params["weights"])
        return np.asarray(
            _log(self.posterior(params, batch)[0] + 1e-9 * alone) + scores[..., None, :]
        )

    def score_rows(self, params: Tree, batch: Batch) -> Array:
        return self._recurse(params, batch, counts=False, look_ahead=False)[1][..., : batch.n_rows]

    def filtered(self, params: Tree, batch: Batch) -> Array:
        """p(z | the steps so far), as (states, rows)."""
        return np.asarray(np.exp(self._log_filtered(params, batch)))

    def _log_filtered(self, params: Tree, batch: Batch) -> Array:
        found = self._recurse(params, batch, counts=False, look_ahead=False)[0][:, : batch.n_rows]
        return _log(found) if params["transmat"].min() >= LEAST_SCALED else found

    def labels(self, params: Tree, batch: Batch) -> Array:
        """The most probable path."""
        logs, chain = (
            self._weighed(params, batch)[0],
            (_log(params["transmat"]), self.shares.marks(batch)),
        )
        merits = paths.best_so_far(logs, *chain, np.empty(logs.size + SHORT))
        return paths.trace_back(merits, *chain)[: batch.n_rows]

    def drawn(self, params: Tree, batch: Batch, rng: np.random.Generator) -> Array:
        """A path from the posterior, drawn backwards. With Gumbel's noise, the best is a draw."""
        logs = self._log_filtered(params, batch).T
        merits = np.add(rng.gumbel(size=logs.shape), logs, order="C")
        return paths.trace_back(merits, _log(params["transmat"]), self.shares.marks(batch))

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """A search also gets a few from time itself, for states that single steps hardly show."""
        usual = super().starts(block, count, kinds, rng)
        if count == 1 or self.size == 1:
            return usual
        x = next(self.family.coordinates(block))
        sizes = np.abs(x - x[:, : block.n_rows].mean(axis=1, keepdims=True))
        smoothed = [*(_running_means(x, span) for span in SPANS), _running_means(sizes, SPANS[1])]
        guesses = [*partitions.draw(smoothed, block, self.size, len(smoothed), ["kmeans"], 1, rng)]
        phases = self.shares.times(block) % self.size == np.arange(self.size)[:, None]
        guesses.append((phases + 1e-3)[None] * block.weights)
        return tree.concatenate([usual, starts.build_all(self, block, guesses)])

    def pairing(self, block: Batch, responsibilities: Array, gains: Array) -> Array:
        order = super().pairing(block, responsibilities, gains)
        return self.shares.arranged(block, responsibilities, gains, order)

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        moves = data.fold(lambda batch: self.e_step(anchor, batch)[0]["transition_counts"], plus)
        of_moves = np.vdot(moves, np.where(moves > 0, _log(params["transmat"]), 0))
        return super().q(params, statistics, anchor, data) + float(of_moves)


def _running_means(x: Array, span: int) -> Array:
    sums, steps = np.pad(x.cumsum(axis=1), ((0, 0), (1, 0))), np.arange(x.shape[1])
    low, high = np.maximum(steps - span // 2, 0), np.minimum(steps + span // 2 + 1, len(steps))
    return np.ascontiguousarray((sums[:, high] - sums[:, low]) / (high - low))


def _dealt_weights(weights: Array) -> Array:
    return markov.dealt(weights) if len(weights) else weights


def _log(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))
