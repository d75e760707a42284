"""What a latent structure asks of a family.

Leaves have the components on their first axis, or on their second in a stack. Densities and
responsibilities are (…, components, padded rows).
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from latentia.data.tiles import Tile
from latentia.tree import Array, Tree


class FamilyChart(Protocol):
    """As `latentia.protocols.Chart`, with coordinates that are all free of units."""

    def free(self, params: Tree) -> Array: ...

    def params(self, free: Array) -> Tree: ...

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]: ...


class Family(Protocol):
    @property
    def monotone(self) -> bool: ...

    @property
    def rows_needed(self) -> int:
        """The fewest rows that determine one component."""

    @property
    def cell_cost(self) -> float:
        """The rough cost of one row under one component. See `SearchableModel.row_cost`."""

    @property
    def step_cost(self) -> float:
        """The rough cost of one component's M-step."""

    def n_parameters(self, n_components: int) -> int: ...

    def log_density(self, params: Tree, tile: Tile) -> Array:
        """A new array of log p(x | z)."""

    def accumulate(self, params: Tree, tile: Tile, responsibilities: Array) -> Tree:
        """The statistics, among them each component's "count"."""

    def m_step(self, statistics: Tree, params: Tree) -> Tree: ...

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        """Parameters from responsibilities alone."""

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree | None: ...

    def natural(self, params: Tree, anchor: Tree) -> Tree: ...

    def chart(self, params: Tree) -> FamilyChart: ...

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree: ...

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        """The rows as points, free of units, in each geometry where groups might stand apart."""

    def twins(self, params: Tree) -> list[tuple[int, int]]:
        """Pairs of components that are all but identical."""

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        """For each degenerate component, the nats a row that it owes to collapse; else NaN."""
