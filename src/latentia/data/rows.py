"""A table as the engine sees it: tiles, and samples of itself."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from latentia.data.table import Table
from latentia.data.tiles import Tile, aligned, padded
from latentia.tree import Array

LARGEST_COPY = 1 << 25  # cells; a larger table is read again on every pass, and never copied


class Rows:
    """A table cut into tiles.

    `tile_rows` gives the length of a tile for a number of rows. Rows are checked as they are
    first read.
    """

    def __init__(
        self,
        table: Table,
        tile_rows: Callable[[int], int],
        *,
        weights: Array | None = None,
        row_weight: float = 1.0,
        reused: bool = True,
    ) -> None:
        self.table, self.n_rows, self.row_weight = table, table.n_rows, row_weight
        self.length = tile_rows(self.n_rows)
        self.n_tiles = math.ceil(self.n_rows / self.length)
        self.standardiser: tuple[Array, Array] | None = None
        """Each column's centre and signed reciprocal scale, which `sample` needs."""
        self._tile_rows, self._weights = tile_rows, weights
        self._keep = reused and self.n_rows * table.n_columns <= LARGEST_COPY
        self._tiles: dict[int, Tile] = {}
        self._checked: set[int] = set()
        self._ones = aligned(1, self.length)
        self._ones[:] = 1.0

    def span(self, index: int) -> slice:
        """The rows of a tile."""
        return slice(index * self.length, min((index + 1) * self.length, self.n_rows))

    def tile(self, index: int) -> Tile:
        if (tile := self._tiles.get(index)) is None:
            tile = self._read(self.span(index))
            if index not in self._checked:
                self.table.refuse_unusable(tile.values, index * self.length)
                self._checked.add(index)
            if self._keep:
                self._tiles[index] = tile
        return tile

    def load(self, spread: Callable[[Callable[[int], Tile], int], object]) -> None:
        """Read the tiles that will be kept, by a `map` that may use threads."""
        if self._keep:
            spread(self.tile, self.n_tiles)

    def block(self) -> Tile:
        return self.tile(0) if self.n_tiles == 1 else self._whole

    @cached_property
    def _whole(self) -> Tile:
        return self._read(slice(0, self.n_rows))

    def _read(self, rows: slice) -> Tile:
        count = rows.stop - rows.start
        values = aligned(self.table.n_columns, padded(count))
        self.table.copy_rows(rows, values[:, :count])
        values[:, count:] = values[:, :1]
        if self._weights is None and count == self.length:
            return Tile(values, self._ones, count)
        weights = aligned(1, values.shape[1])
        weights[0, :count] = 1.0 if self._weights is None else self._weights[rows]
        weights[0, count:] = 0.0
        return Tile(values, weights, count)

    def sample(self, size: int, keep: Array | None = None) -> "Rows":
        """Evenly spaced rows along a fixed direction, and each row in `keep` for itself alone.

        The weights add up to the number of rows. Rows are chosen by their standardised values,
        so the sample is the same in any units and any order. It is also stratified, which puts
        its maximum nearer to that of all the rows.
        """
        order = self._order
        if keep is not None:
            is_kept = np.zeros(self.n_rows, bool)
            is_kept[keep] = True
            is_kept = is_kept[order]
            keep, order = order[is_kept], order[~is_kept]
        size = min(size, len(order))
        row_weight = len(order) / size
        chosen = order[((np.arange(size) + 0.5) * row_weight).astype(np.intp)]
        weights = np.full(size, row_weight)
        if keep is not None:
            chosen, weights = np.r_[chosen, keep], np.r_[weights, np.ones(len(keep))]
        table = Table((self.table.read(chosen).T,))
        return Rows(table, self._tile_rows, weights=weights, row_weight=row_weight)

    def resample(self, rng: np.random.Generator) -> "Rows":
        draws = np.bincount(rng.integers(self.n_rows, size=self.n_rows), minlength=self.n_rows)
        return Rows(self.table, self._tile_rows, weights=draws)

    @cached_property
    def _order(self) -> Array:
        assert self.standardiser is not None
        centre, scale = self.standardiser
        # Irrational steps, so that distinct rows on a grid get distinct keys.
        direction = scale * np.cos(np.arange(len(scale)) * 2.399963 + 0.5)
        keys = np.empty(self.n_rows)
        for index in range(self.n_tiles):
            tile = self.tile(index)
            keys[self.span(index)] = direction @ (tile.values[:, : tile.n_rows] - centre[:, None])
        return np.argsort(keys)
