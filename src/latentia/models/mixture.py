"""A finite mixture of any family: Bayes' rule between the family's two halves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latentia import tree
from latentia.data.rows import Rows
from latentia.data.tiles import Tile, tile_rows
from latentia.families.family import Family
from latentia.kernels import softmax
from latentia.models import partitions
from latentia.models.mixture_chart import MixtureChart
from latentia.models.moves import MOST_PAIRS, Neighbourhood
from latentia.models.posterior import charges, estimate, expect, posterior, shares_of
from latentia.protocols import Route
from latentia.tree import Array, Tree

BLOCK_CELLS = 1 << 21  # of one set of responsibilities, for starts and moves
EMPTY = 1e-3  # rows


@dataclass(frozen=True)
class Mixture:
    """Its parameters are the family's, and the components' shares as "weights"."""

    family: Family
    n_components: int
    route = Route.STATISTICS

    @property
    def monotone(self) -> bool:
        return self.family.monotone

    @property
    def n_parameters(self) -> int:
        return self.n_components - 1 + self.family.n_parameters(self.n_components)

    @property
    def sample_size(self) -> int:
        k, need = self.n_components, self.family.rows_needed
        return max(1000, k * (5 + 3 * need), min(k * (100 + 5 * need), self.largest_block // 2))

    @property
    def largest_block(self) -> int:
        return BLOCK_CELLS // (self.n_components + MOST_PAIRS // 2)

    @property
    def row_cost(self) -> float:
        return 0.5 + self.n_components * (0.5 + self.family.cell_cost)

    @property
    def step_cost(self) -> float:
        return self.n_components * self.family.step_cost

    def tile_rows(self, n_rows: int, n_columns: int) -> int:
        return tile_rows(n_rows, max(self.n_components, n_columns // 2), self.row_cost)

    def e_step(self, params: Tree, tile: Tile) -> tuple[Tree, Array]:
        responsibilities, log_likelihood = expect(self.family, params, tile)
        return self.family.accumulate(params, tile, responsibilities), log_likelihood

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        updated = self.family.m_step(statistics, params)
        updated["weights"] = shares_of(statistics["count"])
        return updated

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree | None:
        return self.family.restate(statistics, params, anchor)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        natural = self.family.natural(params, anchor)
        natural["count"] += np.log(params["weights"])
        return natural

    def q(self, params: Tree, statistics: Tree, anchor: Tree) -> float:
        return float(tree.flatten(self.natural(params, anchor)) @ tree.flatten(statistics))

    def chart(self, params: Tree, statistics: Tree | None = None) -> MixtureChart:
        return MixtureChart(self.family, params)

    def align(self, params: Tree, reference: Tree, data: Rows) -> Tree:
        """Pair the components so that they share as many rows as they can."""
        from scipy.optimize import linear_sum_assignment  # noqa: PLC0415 - slow to load

        shared = sum(
            self.probabilities(reference, tile) @ self.probabilities(params, tile).T
            for tile in map(data.tile, range(data.n_tiles))
        )
        return reordered(params, linear_sum_assignment(shared, maximize=True)[1])

    def starts(
        self, block: Tile, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        geometries = list(self.family.coordinates(block))
        drawn = partitions.draw(geometries, block, self.n_components, count, kinds, rng)
        return tree.concatenate([estimate(self.family, block, stack) for stack in drawn])

    def moves(self, params: Tree, sample: Rows, count: int, *, only_idle: bool) -> Tree | None:
        if not self._can_move(sample):
            return None
        return Neighbourhood(self.family, params, sample).best_moves(count, only_idle)

    def is_strained(self, params: Tree, sample: Rows) -> bool:
        return self._can_move(sample) and Neighbourhood(self.family, params, sample).is_strained()

    def _can_move(self, sample: Rows) -> bool:
        return self.n_components > 1 and sample.n_rows <= 1.5 * self.largest_block

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        return self.family.nudge(params, rng)

    def probabilities(self, params: Tree, tile: Tile) -> Array:
        """p(z | x), as (components, rows)."""
        return posterior(self.family, params, tile)[0][..., : tile.n_rows]

    def score_rows(self, params: Tree, tile: Tile) -> Array:
        return posterior(self.family, params, tile)[1][..., : tile.n_rows]

    def labels(self, params: Tree, tile: Tile) -> Array:
        with np.errstate(divide="ignore"):
            log_shares = np.log(params["weights"])
        densities = self.family.log_density(params, tile)
        return softmax.most_probable(densities, log_shares)[0, : tile.n_rows]

    def charge(self, params: Tree, data: Rows) -> Array:
        seen = weighed = params["weights"] * data.n_rows
        if data.row_weight > 1:
            tiles = [data.tile(index) for index in range(data.n_tiles)]
            seen = np.sum([self.probabilities(params, tile).sum(axis=-1) for tile in tiles], axis=0)
            weighed = params["weights"] * sum(tile.weights.sum() for tile in tiles)
        return np.asarray(charges(self.family, params, seen, weighed).sum(axis=-1))

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        return bool(params["weights"].min() * n_rows < EMPTY or self.family.twins(params))


def reordered(params: Tree, order: Array) -> Tree:
    return {name: leaf[order] if len(leaf) > 1 else leaf for name, leaf in params.items()}
