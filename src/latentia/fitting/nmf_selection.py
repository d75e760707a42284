"""Choose NMF's rank on held-out cells (after Owen and Perry, 2009).

The parts come from four fifths of the rows. Each other row gets its factors from four fifths of
its columns, and is scored on the rest. Every cell is scored once, and no mask is ever built.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from latentia.core.errors import InputError
from latentia.core.reduce import open_workers
from latentia.core.tree import Array
from latentia.data.cells import Cells
from latentia.data.table import Table
from latentia.engine.settings import Settings, generator
from latentia.fitting.choice import Candidate, Cell, Choice
from latentia.fitting.folds import N_FOLDS, dealt
from latentia.fitting.nmf import NMFFit, fit_nmf, loss_of
from latentia.fitting.nmf_completion import factors_without
from latentia.fitting.nmf_recipe import NMFRecipe
from latentia.fitting.sizes import Sizes

SMOOTHING = 1e-3  # of the mean, so that a cell that is predicted as 0 has a finite loss
FOLD_TOL = 1e-3


class Ranks:
    def __init__(self, table: Table, recipe: NMFRecipe, settings: Settings, criterion: str) -> None:
        if criterion != "held_out" or recipe.init == "custom":
            raise InputError("NMF's rank is chosen by criterion='held_out', with no custom start.")
        if min(table.n_rows, table.n_features) < N_FOLDS:
            raise InputError(f"Choosing the rank takes at least {N_FOLDS} rows and columns.")
        rng = generator(settings.random_state)
        self._table, self._recipe = table, recipe
        self._settings = replace(settings, random_state=int(rng.integers(2**31)), callback=None)
        self._rows, self._columns = dealt(table.n_rows, rng), dealt(table.n_features, rng)
        self._choice = Choice[NMFFit](criterion, {}, {}, "held-out loss")

    def choose(self, given: Iterable[int] | None, structures: Sequence[str]) -> Choice[NMFFit]:
        sizes = Sizes(given, structures, "NMF", self._table)
        self._try(sizes.tried, structures[0])
        while more := sizes.more(self._choice.ranking[0][0]):
            self._try(more, structures[0])
        return self._choice

    def _try(self, sizes: list[int], structure: str) -> None:
        with open_workers(self._settings.n_jobs) as workers:
            candidates = workers.map(lambda index: self._candidate(sizes[index]), len(sizes))
        self._choice.candidates.update(
            zip(((k, structure) for k in sizes), candidates, strict=True)
        )

    def searched(self, cell: Cell) -> Candidate[NMFFit]:
        return self._choice.candidates[cell]

    def _candidate(self, k: int) -> Candidate[NMFFit]:
        recipe, settings = replace(self._recipe, n_components=k), replace(self._settings, n_jobs=1)
        whole, loss = fit_nmf(self._table, recipe, settings), 0.0
        rough = replace(settings, tol=max(settings.tol, FOLD_TOL), n_init=settings.n_init or 1)
        for is_held_out in self._rows:
            fit = fit_nmf(self._table.take(np.flatnonzero(~is_held_out)), recipe, rough)
            held_out = self._table.take(np.flatnonzero(is_held_out))
            loss += sum(_loss(held_out, fit, columns) for columns in self._columns)
        return Candidate(whole, loss, 0.0, True)


def _loss(table: Table, fit: NMFFit, is_scored: Array) -> float:
    given, scored = (_columns(table, chosen) for chosen in (~is_scored, is_scored))
    rows = factors_without(given, fit, ~is_scored)
    cells = Cells(scored)
    params = {
        "rows": np.vstack([rows, np.full(table.n_rows, SMOOTHING * cells.mean)]),
        "parts": np.vstack([fit.parts[:, is_scored], np.ones(cells.n_columns)]),
    }
    return loss_of(cells, fit.recipe.model(cells, True), params)


def _columns(table: Table, chosen: Array) -> Table:
    if table.sparse is None:
        return Table((table.read()[chosen].T,))
    return replace(table, sparse=table.sparse[:, np.flatnonzero(chosen)])
