"""First factors for NMF. None depends on the data's units."""

import numpy as np

from latentia.core.spectra import leading
from latentia.core.tree import Array, Tree
from latentia.data.cells import Cells

INITS = ("nndsvd", "nndsvda", "nndsvdar", "random", "custom")
SPARE_PROBES, POWER_STEPS = 6, 2


def at_random(cells: Cells, k: int, rng: np.random.Generator) -> Tree:
    size, lengths = np.sqrt(cells.mean / k), {"rows": cells.n_rows, "parts": cells.n_columns}
    return {name: size * np.abs(rng.standard_normal((k, n))) for name, n in lengths.items()}


def from_singular_vectors(cells: Cells, k: int) -> Tree:
    """The larger side, positive or negative, of each pair (Boutsidis and Gallopoulos, 2008)."""

    def times(lines: Array) -> Array:
        along = [block.times(block.values, lines, True) for block in cells.blocks]
        back = (b.times(b.values, a, False) for b, a in zip(cells.blocks, along, strict=True))
        return np.asarray(sum(back) / cells.mean**2)

    shape = min(k + SPARE_PROBES, cells.n_columns), cells.n_columns
    parts = np.ascontiguousarray(leading(times, shape, k, POWER_STEPS)[1])
    rows = np.hstack([block.times(block.values, parts, True) for block in cells.blocks])
    sides = np.array([1.0, -1.0])[:, None, None]
    halves = [np.maximum(sides * factors, 0) for factors in (rows, parts)]
    lengths = [np.linalg.norm(half, axis=2) + 1e-150 for half in halves]
    larger = (lengths[0] * lengths[1]).argmax(axis=0), range(k)
    balance = np.sqrt(lengths[1][larger] / lengths[0][larger])[:, None]
    return {"rows": halves[0][larger] * balance, "parts": halves[1][larger] / balance}


def filled(start: Tree, filler: Tree, share: float) -> Tree:
    """With a share of `filler` in place of its zeros, which no multiplication could move."""
    return {
        name: np.maximum(own, share * filler[name] * (own < 1e-9 * filler[name]))
        for name, own in start.items()
    }
