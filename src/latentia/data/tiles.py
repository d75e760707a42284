"""Rows in the one layout that the kernels take."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentia.kernels import ROW_MULTIPLE
from latentia.tree import Array

CACHE_CELLS = 1 << 18  # a tile and its responsibilities stay near the processor
TASK_COST = 150_000  # cheaper tiles than this spend their time waiting for the GIL
LEAST_RECYCLED, MOST_RECYCLED, N_SPARE = 1 << 14, 2 * CACHE_CELLS, 6  # cells, and arrays a thread
_SPARE = threading.local()


type Columns = range | tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Tile:
    """A run of rows, padded with weightless copies of one of them."""

    values: Array
    """(columns, padded rows), with NaN where a cell is missing"""
    weights: Array
    """(1, padded rows), or one line for each member of a stack"""
    n_rows: int
    complete: bool = True
    sparse: Any = None
    """The same rows of a sparse matrix, without the padding."""
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def derived[Derived](self, make: Callable[[Tile], Derived], key: Hashable = None) -> Derived:
        """`make(self)`, computed once. It must depend on the values alone, and not the weights."""
        if (key := key or make) not in self.memo:
            self.memo[key] = make(self)
        found: Derived = self.memo[key]
        return found

    def columns(self, chosen: Columns) -> Tile:
        def pick(tile: Tile) -> tuple[Array, bool, dict[Hashable, Any]]:
            run = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else list(chosen)
            values = tile.values[run]
            return values, tile.complete or not np.isnan(values).any(), {}

        values, complete, memo = self.derived(pick, chosen)
        return Tile(values, self.weights, self.n_rows, complete, self.sparse, memo)

    def times_seen(self, row_weight: float) -> Array:
        """How many observations each row is, as against how many it stands for in a sample."""
        return np.where(self.weights[0] > 0, np.maximum(self.weights[0] / row_weight, 1), 0)

    def filled(self) -> Array:
        """The values, with each column's median for its missing cells. For rough work only."""
        return self.values if self.complete else self.derived(_filled)


def _filled(tile: Tile) -> Array:
    ordered = np.sort(tile.values[:, : tile.n_rows])
    medians = ordered[np.arange(len(ordered)), (ordered == ordered).sum(axis=1) // 2, None]
    return np.where(np.isnan(tile.values), np.nan_to_num(medians), tile.values)


def aligned(lines: int, length: int) -> Array:
    """An uninitialised matrix that starts on a cache line."""
    size = lines * length + 8
    room = _recycled(size) if LEAST_RECYCLED <= size <= MOST_RECYCLED else np.empty(size)
    skip = -(room.__array_interface__["data"][0] // 8) % 8
    return room[skip : skip + lines * length].reshape(lines, length)


def _recycled(size: int) -> Array:
    """Dask tells its workers' allocator to give all room back at once, and fresh pages are slow."""
    spare = vars(_SPARE).setdefault("buffers", deque(maxlen=N_SPARE))
    for _ in range(len(spare)):
        if size <= len(buffer := spare.popleft()) < 1.25 * size:
            break
        spare.append(buffer)
    else:
        buffer = np.empty(size)
    room = np.frombuffer(buffer.data)  # every view refers to this, and not to the buffer
    weakref.finalize(room, spare.append, buffer).atexit = False
    return room


def padded(n_rows: int) -> int:
    """An odd multiple, so that a tile's columns do not compete for the same cache sets."""
    return (-(-n_rows // ROW_MULTIPLE) | 1) * ROW_MULTIPLE


def tile_rows(n_rows: int, cells_per_row: int, row_cost: float) -> int:
    """How many rows make a tile. It never depends on the threads, so neither do the sums."""
    for_cache = math.ceil(n_rows / max(CACHE_CELLS // cells_per_row, 512))
    for_threads = min(8, int(n_rows * row_cost / TASK_COST))
    n_tiles = max(for_cache, for_threads, 1)
    return padded(math.ceil(n_rows / (n_tiles if n_tiles == 1 else n_tiles + n_tiles % 2)))


def batches(count: int, cells_each: int) -> list[slice]:
    """Runs of the members of a stack, few enough to stay in cache together."""
    size = max(1, CACHE_CELLS // 2 // cells_each)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
