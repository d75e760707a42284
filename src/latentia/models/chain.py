"""A Markov chain in the place of a mixture's shares."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.sequences import FIRST
from latentia.families.base.parameterisations import JointParameterisation
from latentia.families.base.simplexes import Simplexes, SimplexParameterisation, unstuck
from latentia.models.posterior import Weighing, shares_of

LEAST_PROBABILITY = 1e-30
COUNTED = {"startprob": "start_counts", "transmat": "transition_counts"}


@dataclass(frozen=True)
class Chain:
    """Its parameters are "startprob" and "transmat". Its "weights" are the shares of the steps."""

    size: int
    fixed: Tree = field(default_factory=dict)

    def simplex(self, name: str) -> Simplexes:
        return Simplexes(np.array([self.size]), LEAST_PROBABILITY, self.fixed.get(name))

    def n_parameters(self, n_components: int) -> int:
        of_moves = self.simplex("transmat").n_parameters(self.size)
        return self.simplex("startprob").n_parameters(1) + of_moves

    def marks(self, batch: Batch) -> Array:
        return batch.boundaries

    def times(self, batch: Batch) -> Array:
        """Each step's place in its sequence."""
        steps = np.arange(batch.values.shape[1])
        return np.asarray(steps - np.maximum.accumulate(steps * (self.marks(batch) > 0)))

    def _beginnings(self, batch: Batch) -> tuple[Array, Array]:
        """The steps with none before them, and which of those begin a sequence."""
        fresh = np.flatnonzero(self.marks(batch) != 0)
        return fresh, self.marks(batch)[fresh] == FIRST

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Weighing:
        """A run that was cut from a sequence may begin in any state."""
        fresh, is_first = batch.derived(self._beginnings, "beginnings")
        with np.errstate(divide="ignore"):
            logs = np.log(params["startprob"])
        log_densities[..., fresh] += np.where(is_first, logs[..., None], -np.log(self.size))
        return Weighing(np.ones(logs.shape), lambda r: {"start_counts": r[..., fresh] @ is_first})

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        updated = {"weights": shares_of(statistics["count"])}
        for name, counted in COUNTED.items():
            totals = statistics[counted].sum(axis=-1, keepdims=True)
            counts = unstuck(statistics[counted], totals * params[name], totals)
            updated[name] = self.simplex(name).from_counts(counts)
        return updated

    def _moves(self, batch: Batch, responsibilities: Array) -> Array:
        goes_on = (self.marks(batch)[1:] == 0) / np.maximum(batch.weights[0, 1:], 1e-300)
        later = responsibilities[..., 1:] * goes_on
        return np.asarray(responsibilities[..., :-1] @ later.swapaxes(-1, -2))

    def _starts(self, batch: Batch, responsibilities: Array) -> Array:
        return np.asarray(responsibilities @ (self.marks(batch) == FIRST))

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """With a little of every move, since EM is slow to leave a probability of 0."""
        little = batch.weights.max()
        counts = self._starts(batch, responsibilities), self._moves(batch, responsibilities)
        own = {
            n: self.simplex(n).from_counts(c + little) for n, c in zip(COUNTED, counts, strict=True)
        }
        return own | {"weights": shares_of(responsibilities.sum(axis=-1))}

    def arranged(self, batch: Batch, responsibilities: Array, gains: Array, order: Array) -> Array:
        """The guessed group that each state should take, given the fixed probabilities.

        `gains` is for each state and group apart from those, and `order` is the best for it.
        """
        if not self.fixed:
            return order
        starts, moves = self._starts(batch, responsibilities), self._moves(batch, responsibilities)
        of_starts, of_moves = (
            np.log(self.simplex(name).from_counts(np.ones(counts.shape)) + 1e-3)
            for name, counts in zip(COUNTED, (starts, moves), strict=True)
        )

        def merit(groups: Array) -> float:
            own = gains[np.arange(self.size), groups].sum() + of_starts @ starts[groups]
            return float(own + np.vdot(of_moves, moves[groups][:, groups]))

        times = self.times(batch)
        by_time = np.argsort(responsibilities @ times / (responsibilities.sum(axis=1) + 1e-300))
        order = max(order, by_time, key=merit)
        for _ in range(self.size):
            swaps = [order.copy() for _ in combinations(range(self.size), 2)]
            for swapped, (i, j) in zip(swaps, combinations(range(self.size), 2), strict=True):
                swapped[[i, j]] = order[[j, i]]
            if (best := max(order, *swaps, key=merit)) is order:
                break
            order = best
        return order

    def parameterisation(self, params: Tree) -> Parameterisation:
        return _ChainParameterisation(self, params)


class _ChainParameterisation(JointParameterisation):
    def __init__(self, chain: Chain, origin: Tree) -> None:
        self._weights = origin["weights"]
        super().__init__(
            ("", SimplexParameterisation(chain.simplex(name), origin[name], name, counted))
            for name, counted in COUNTED.items()
        )

    def params(self, free: Array, near: Array | None = None) -> Tree:
        return super().params(free, near) | {"weights": self._weights}
