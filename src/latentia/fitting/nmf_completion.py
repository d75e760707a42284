"""NMF's guesses at cells that it has not seen.

A part that is nearly 0 on a row's seen cells could take any factor, and then fill the others with
anything. So the unseen cells count a little, at the values that the row's level and their columns'
means suggest: in all as much as two cells for each part, times the fit's misfit.
"""

from dataclasses import replace

import numpy as np

from latentia.core.reduce import Workers
from latentia.core.tree import Array
from latentia.data.cells import Cells, DenseBlock
from latentia.data.table import Table
from latentia.fitting.nmf import NMFFit, transform


def _levels(fit: NMFFit, seen_sums: Array, usual_sums: Array | float) -> Array:
    little = fit.means.mean()
    return np.asarray((seen_sums + little) / (usual_sums + little))


def _weight(fit: NMFFit, n_unseen: Array | int) -> Array:
    return np.asarray(
        np.minimum(2 * len(fit.parts) * max(fit.misfit, 1e-12) / np.maximum(n_unseen, 1), 1)
    )


def completed(table: Table, fit: NMFFit, parts: Array, workers: Workers) -> Array:
    """W H for a dense table, as (columns, rows)."""
    cells = Cells(table)
    for index, block in enumerate(cells.blocks):
        if isinstance(block, DenseBlock) and (seen := block.seen) is not None:
            levels = _levels(fit, block.values.sum(axis=1), seen @ fit.means)
            weights = (1 - seen) * _weight(fit, (1 - seen).sum(axis=1, keepdims=True))
            values = block.values + weights * np.outer(levels, fit.means)
            cells.blocks[index] = replace(block, values=values, seen=seen + weights)
    return np.asarray(parts.T @ transform(cells, parts, fit.recipe, workers))


def factors_without(given: Table, fit: NMFFit, is_given: Array) -> Array:
    """The rows' factors from some columns alone. The others count as one column, of their sum."""
    matrix = given.read().T if given.sparse is None else given.sparse
    levels = _levels(fit, np.ravel(matrix.sum(axis=1)), fit.means[is_given].sum())
    n_unseen = int((~is_given).sum())
    weight = _weight(fit, n_unseen)
    scale = np.sqrt(weight / n_unseen) if fit.recipe.beta == 2 else weight
    extra = scale * levels[:, None] * fit.means[~is_given].sum()
    parts = np.column_stack([fit.parts[:, is_given], scale * fit.parts[:, ~is_given].sum(axis=1)])
    if given.sparse is None:
        table = Table((np.hstack([matrix, extra]),))
    else:
        from scipy.sparse import hstack  # noqa: PLC0415 - slow to load

        table = replace(given, sparse=hstack([matrix, extra], "csr"))
    return transform(Cells(table), np.ascontiguousarray(parts), fit.recipe, Workers())
