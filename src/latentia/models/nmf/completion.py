"""NMF's guesses at cells that it has not seen.

A part that is nearly 0 on a row's seen cells could take any factor, and then fill the others with
anything. So the unseen cells count a little, at the values that the row's level and their columns'
means suggest: in all as much as two cells for each part, times the fit's misfit.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.sparse import hstack

from latentia.core.reduce import Workers
from latentia.core.tree import Array
from latentia.data.cells import Cells, DenseBlock
from latentia.data.table import Table
from latentia.models.nmf.solution import Solution, transform


def _levels(solution: Solution, seen_sums: Array, usual_sums: Array | float) -> Array:
    little = solution.means.mean()
    return np.asarray((seen_sums + little) / (usual_sums + little))


def _weight(solution: Solution, n_unseen: Array | int) -> Array:
    return np.asarray(
        np.minimum(
            2 * len(solution.parts) * max(solution.misfit, 1e-12) / np.maximum(n_unseen, 1), 1
        )
    )


def completed(table: Table, solution: Solution, workers: Workers) -> Array:
    """W H for a dense table, as (columns, rows)."""
    cells, parts = Cells(table), solution.parts
    for index, block in enumerate(cells.blocks):
        if isinstance(block, DenseBlock) and (seen := block.seen) is not None:
            levels = _levels(solution, block.values.sum(axis=1), seen @ solution.means)
            weights = (1 - seen) * _weight(solution, (1 - seen).sum(axis=1, keepdims=True))
            values = block.values + weights * np.outer(levels, solution.means)
            cells.blocks[index] = replace(block, values=values, seen=seen + weights)
    return np.asarray(parts.T @ transform(cells, parts, solution.options, workers))


def factors_without(given: Table, solution: Solution, is_given: Array) -> Array:
    """The rows' factors from some columns alone. The others count as one column, of their sum."""
    matrix = given.read().T if given.sparse is None else given.sparse
    if given.sparse is None:
        sums = np.nansum(matrix, axis=1), ~np.isnan(matrix) @ solution.means[is_given]
    else:
        sums = np.ravel(matrix.sum(axis=1)), solution.means[is_given].sum()
    levels = _levels(solution, *sums)
    n_unseen = int((~is_given).sum())
    weight = _weight(solution, n_unseen)
    scale = np.sqrt(weight / n_unseen) if solution.options.beta == 2 else weight
    extra = scale * levels[:, None] * solution.means[~is_given].sum()
    parts = np.column_stack(
        [solution.parts[:, is_given], scale * solution.parts[:, ~is_given].sum(axis=1)]
    )
    if given.sparse is None:
        table = Table((np.hstack([matrix, extra]),))
    else:
        table = replace(given, sparse=hstack([matrix, extra], "csr"))
    return transform(Cells(table), np.ascontiguousarray(parts), solution.options, Workers())
