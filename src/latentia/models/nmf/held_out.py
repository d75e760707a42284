"""NMF's loss on held-out cells (after Owen and Perry, 2009).

The parts come from four fifths of the rows. Each other row gets its factors from four fifths of
its columns, and is scored on the rest. Every cell is scored once, and no mask is ever built.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.cells import Cells
from latentia.data.folds import N_FOLDS, random_folds
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.settings import Settings
from latentia.errors import InputError
from latentia.models.nmf.completion import factors_without
from latentia.models.nmf.solution import Solution, loss_of
from latentia.models.structure import Spec, Start

SMOOTHING = 1e-3  # of the mean, so that a cell that is predicted as 0 has a finite loss

FOLD_TOL = 1e-3


class CrossValidation:
    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        if min(table.n_rows, table.n_features) < N_FOLDS:
            raise InputError(f"Choosing the rank takes at least {N_FOLDS} rows and columns.")
        self._table = table
        self._rows, self._columns = (
            random_folds(table.n_rows, rng),
            random_folds(table.n_features, rng),
        )

    def __call__(self, spec: Spec, settings: Settings) -> float:
        rough = replace(settings, tol=max(settings.tol, FOLD_TOL), n_init=settings.n_init or 1)
        loss = 0.0
        for is_held_out in self._rows:
            rest, held_out = (
                self._table.take(np.flatnonzero(own)) for own in (~is_held_out, is_held_out)
            )
            fitted: Any = spec.kind.fit(Inputs(rest), spec, rough, Start()).structure
            loss += sum(_loss(held_out, fitted.solution, columns) for columns in self._columns)
        return loss


def _loss(table: Table, solution: Solution, is_scored: Array) -> float:
    given, scored = (_columns(table, chosen) for chosen in (~is_scored, is_scored))
    rows = factors_without(given, solution, ~is_scored)
    cells = Cells(scored)
    params = {
        "rows": np.vstack([rows, np.full(table.n_rows, SMOOTHING * cells.mean)]),
        "parts": np.vstack([solution.parts[:, is_scored], np.ones(cells.n_columns)]),
    }
    return loss_of(cells, solution.options.model(cells, True), params)


def _columns(table: Table, chosen: Array) -> Table:
    if table.sparse is None:
        return Table((table.read()[chosen].T,))
    return replace(table, sparse=table.sparse[:, np.flatnonzero(chosen)])
