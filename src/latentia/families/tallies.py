"""Families that count outcomes: categorical, Bernoulli, binomial and multinomial.

Each has "probabilities", in groups that add up to 1, and differs only in how a row is read.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.data.entries import Entries
from latentia.data.packing import Packed, packed
from latentia.data.tiles import Tile
from latentia.families import collapse
from latentia.families.family import Evaluation, Family, Pairs
from latentia.families.forms import Diagonal
from latentia.families.simplexes import SimplexChart, Simplexes, unstuck
from latentia.families.special import log_factorial
from latentia.protocols import Chart
from latentia.tree import Array, Tree

LEAST_PROBABILITY = 1e-30
MOST_COORDINATES = 64


@dataclass(frozen=True)
class Tallies(Family):
    simplexes: Simplexes
    entries_per_row: float
    n_trials: float = 1.0
    """In a typical row's group."""

    @property
    def size(self) -> int:
        return int(self.simplexes.sizes.sum())

    @property
    def cell_cost(self) -> float:
        return 0.5 + 0.15 * self.entries_per_row

    @property
    def step_cost(self) -> float:
        return 200 + 15.0 * self.size

    @abstractmethod
    def _entries(self, tile: Tile) -> Entries: ...

    def _base(self, tile: Tile) -> Array | None:
        return None

    def entries(self, tile: Tile) -> Entries:
        return tile.derived(self._entries, "entries")

    def _quickest(self, tile: Tile) -> Entries | Packed:
        return self.entries(tile)

    def n_parameters(self, n_components: int) -> int:
        return self.simplexes.n_parameters(n_components)

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return {"probabilities": (n_components, self.size)}

    def plain(self) -> Self:
        is_plain = self.simplexes.held is None
        return self if is_plain else replace(self, simplexes=replace(self.simplexes, held=None))

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        entries = self._quickest(tile)
        with np.errstate(divide="ignore"):
            logs = np.log(params["probabilities"])

        def accumulate(r: Array) -> Tree:
            return {"count": r.sum(axis=-1), "tallies": entries.tally(r, self.size)}

        return Evaluation(entries.add_up(logs), accumulate, tile.derived(self._base, "base"))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        tallies = statistics["tallies"]
        totals = self.simplexes.totals(tallies)
        tallies = unstuck(tallies, totals * params["probabilities"], totals)
        return {"probabilities": self.simplexes.from_counts(tallies)}

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """With a row's worth of all the rows, since EM is slow to leave a probability of 0."""
        entries = self._quickest(tile)
        overall = entries.tally(tile.weights.mean(axis=0), self.size) / tile.n_rows
        overall = np.minimum(overall, tile.weights.max())
        tallies = entries.tally(responsibilities, self.size) + overall + overall.mean() / 100
        return {"probabilities": self.simplexes.from_counts(tallies)}

    def chart(self, params: Tree) -> Chart:
        return SimplexChart(self.simplexes, params["probabilities"], "probabilities", "tallies")

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        """Each group's shares, less their averages, and on the leading axes if they are many."""
        entries, shares = self.entries(tile), tile.weights[0] / tile.weights.sum()
        if len(entries.amounts):  # roots have about the same variance whatever the count
            entries = entries._replace(amounts=np.sqrt(entries.amounts))
        scale = np.ones(len(shares))
        if isinstance(self, Multinomial):
            scale = np.maximum(self.entries(tile).add_up(np.ones(self.size)), 1) ** -0.5

        def project(axes: Array) -> Array:
            points = entries.add_up(axes) * scale
            return np.asarray(points - (points @ shares)[:, None])

        if self.size <= MOST_COORDINATES:
            points = project(np.eye(self.size))
        else:
            axes = np.random.default_rng(0).normal(size=(MOST_COORDINATES // 2, self.size))
            for _ in range(2):
                axes = np.linalg.qr(entries.tally(project(axes) * shares * scale, self.size).T)[0].T
            points = project(axes)
        spread = max(float((points**2 @ shares).sum()), 1e-300)
        yield points * np.sqrt(
            min(self.size - len(self.simplexes.sizes), max(len(self.simplexes.sizes), 4)) / spread
        )

    def twins(self, params: Tree) -> Pairs:
        angles = 2 * np.sqrt(params["probabilities"] * max(self.entries_per_row, self.n_trials, 1))
        return collapse.twins(Diagonal(), {"means": angles, "covariances": np.ones(1)})


@dataclass(frozen=True)
class Categorical(Tallies):
    """A tile has one column of codes for each group."""

    @property
    def cell_cost(self) -> float:
        return 0.5 + 0.04 * self.entries_per_row

    def _entries(self, tile: Tile) -> Entries:
        return Entries.of_codes(tile.values, self.simplexes.sizes)

    def _quickest(self, tile: Tile) -> Entries | Packed:
        return tile.derived(lambda _: packed(tile, self.simplexes.sizes), "packed")


@dataclass(frozen=True)
class Binomial(Tallies):
    """A tile has the failures and then the successes of each column."""

    def _entries(self, tile: Tile) -> Entries:
        return Entries.of_amounts(tile.values)

    def _base(self, tile: Tile) -> Array:
        return np.asarray(log_choose(tile.values[::2], tile.values[1::2]).sum(axis=0))


@dataclass(frozen=True)
class Multinomial(Tallies):
    """One group, of a tile's columns or its sparse rows.

    A row with missing counts has an unknown total, so its seen counts are taken given their own
    total. The missing ones are then negative multinomial.
    """

    def _entries(self, tile: Tile) -> Entries:
        if tile.sparse is None:
            return Entries.of_amounts(tile.values)
        return Entries.of_sparse(tile.sparse, tile.values.shape[1])

    def totals(self, tile: Tile) -> Array:
        return tile.derived(lambda _: self.entries(tile).add_up(np.ones(self.size)), "totals")

    def _base(self, tile: Tile) -> Array:
        entries = self.entries(tile)
        factorials = entries._replace(amounts=log_factorial(entries.amounts))
        return np.asarray(log_factorial(self.totals(tile)) - factorials.add_up(np.ones(self.size)))

    def seen_mass(self, params: Tree, tile: Tile) -> Array:
        return np.asarray(np.maximum(params["probabilities"] @ ~np.isnan(tile.values), 1e-300))

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        densities, of_seen, base = evaluation = super().evaluate(params, tile)
        if tile.complete:
            return evaluation
        totals, mass = self.totals(tile), self.seen_mass(params, tile)
        densities -= totals * np.log(mass)

        def accumulate(r: Array) -> Tree:
            statistics = of_seen(r)
            unseen = (r * totals / mass) @ np.isnan(tile.values.T)
            statistics["tallies"] += unseen * params["probabilities"]
            return statistics

        return Evaluation(densities, accumulate, base)


def log_choose(failures: Array, successes: Array) -> Array:
    """0 where either is missing."""
    logs = log_factorial(failures + successes) - log_factorial(failures) - log_factorial(successes)
    return np.where(np.isnan(failures + successes), 0.0, logs)
