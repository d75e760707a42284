"""A Markov chain in the place of a mixture's shares."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from latentia.data.sequences import FIRST
from latentia.data.tiles import Tile
from latentia.families.charts import Charts
from latentia.families.simplexes import SimplexChart, Simplexes, unstuck
from latentia.models.posterior import Weighing, shares_of
from latentia.protocols import Chart
from latentia.tree import Array, Tree

LEAST_PROBABILITY = 1e-30
COUNTED = {"startprob": "starts", "transmat": "moves"}


@dataclass(frozen=True)
class Chain:
    """Its parameters are "startprob" and "transmat". Its "weights" are the shares of the steps."""

    mark_column: int
    size: int
    held: Tree = field(default_factory=dict)

    def simplex(self, name: str) -> Simplexes:
        return Simplexes(np.array([self.size]), LEAST_PROBABILITY, self.held.get(name))

    def n_parameters(self, n_components: int) -> int:
        of_moves = self.simplex("transmat").n_parameters(self.size)
        return self.simplex("startprob").n_parameters(1) + of_moves

    def marks(self, tile: Tile) -> Array:
        return np.asarray(tile.values[self.mark_column])

    def times(self, tile: Tile) -> Array:
        """Each step's place in its sequence."""
        steps = np.arange(tile.values.shape[1])
        return np.asarray(steps - np.maximum.accumulate(steps * (self.marks(tile) > 0)))

    def _beginnings(self, tile: Tile) -> tuple[Array, Array]:
        """The steps with none before them, and which of those begin a sequence."""
        fresh = np.flatnonzero(self.marks(tile) != 0)
        return fresh, self.marks(tile)[fresh] == FIRST

    def weigh(self, params: Tree, tile: Tile, log_densities: Array) -> Weighing:
        """A run that was cut from a sequence may begin in any state."""
        fresh, is_first = tile.derived(self._beginnings, "beginnings")
        with np.errstate(divide="ignore"):
            logs = np.log(params["startprob"])
        log_densities[..., fresh] += np.where(is_first, logs[..., None], -np.log(self.size))
        return Weighing(np.ones(logs.shape), lambda r: {"starts": r[..., fresh] @ is_first})

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        updated = {"weights": shares_of(statistics["count"])}
        for name, counted in COUNTED.items():
            totals = statistics[counted].sum(axis=-1, keepdims=True)
            counts = unstuck(statistics[counted], totals * params[name], totals)
            updated[name] = self.simplex(name).from_counts(counts)
        return updated

    def _moves(self, tile: Tile, responsibilities: Array) -> Array:
        goes_on = (self.marks(tile)[1:] == 0) / np.maximum(tile.weights[0, 1:], 1e-300)
        later = responsibilities[..., 1:] * goes_on
        return np.asarray(responsibilities[..., :-1] @ later.swapaxes(-1, -2))

    def _starts(self, tile: Tile, responsibilities: Array) -> Array:
        return np.asarray(responsibilities @ (self.marks(tile) == FIRST))

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """With a little of every move, since EM is slow to leave a probability of 0."""
        little = tile.weights.max()
        counts = self._starts(tile, responsibilities), self._moves(tile, responsibilities)
        own = {
            n: self.simplex(n).from_counts(c + little) for n, c in zip(COUNTED, counts, strict=True)
        }
        return own | {"weights": shares_of(responsibilities.sum(axis=-1))}

    def arranged(self, tile: Tile, responsibilities: Array, gains: Array, order: Array) -> Array:
        """The guessed group that each state should take, given the fixed probabilities.

        `gains` is for each state and group apart from those, and `order` is the best for it.
        """
        if not self.held:
            return order
        starts, moves = self._starts(tile, responsibilities), self._moves(tile, responsibilities)
        of_starts, of_moves = (
            np.log(self.simplex(name).from_counts(np.ones(counts.shape)) + 1e-3)
            for name, counts in zip(COUNTED, (starts, moves), strict=True)
        )

        def merit(groups: Array) -> float:
            own = gains[np.arange(self.size), groups].sum() + of_starts @ starts[groups]
            return float(own + np.vdot(of_moves, moves[groups][:, groups]))

        times = self.times(tile)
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

    def chart(self, params: Tree) -> Chart:
        return _ChainChart(self, params)


class _ChainChart(Charts):
    def __init__(self, chain: Chain, origin: Tree) -> None:
        self._weights = origin["weights"]
        super().__init__(
            ("", SimplexChart(chain.simplex(name), origin[name], name, counted))
            for name, counted in COUNTED.items()
        )

    def params(self, free: Array, near: Array | None = None) -> Tree:
        return super().params(free, near) | {"weights": self._weights}
