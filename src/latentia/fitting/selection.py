"""Choose the number of components and the covariance structure.

Every candidate gets a quick search that starts from its neighbours. Those that could win then get
the full one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from latentia.data.inputs import Inputs
from latentia.engine.reduce import Workers, open_workers
from latentia.engine.settings import Settings, check_choice, check_number, generator
from latentia.errors import InputError
from latentia.families.structures import COVARIANCE_TYPES, Structure
from latentia.fitting.density import Density, weighted_total
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.rounding import rounding_credit
from latentia.text import count
from latentia.tree import Array

CRITERIA = ("bic", "icl", "aic", "held_out")
N_FOLDS = 5
MOST_CANDIDATES = 2_000
N_CONTENDERS, CLOSE = 3, 10.0  # at most this many are searched for being this near the best

Cell: TypeAlias = tuple[int, str]


@dataclass(frozen=True)
class Candidate:
    fit: MixtureFit
    value: float
    """Of the criterion. Lower is better."""
    credit: float
    """See `rounding_credit`."""
    searched: bool = False

    @property
    def is_degenerate(self) -> bool:
        return self.fit.charge > 0 or self.has_twins

    @cached_property
    def has_twins(self) -> bool:
        return bool(self.fit.schema.model().family.twins(self.fit.density.params))

    @property
    def rank(self) -> tuple[bool, float]:
        """A degenerate fit gives back what it gained by collapsing, and pays a price besides."""
        return self.has_twins, self.value + 2 * (self.fit.charge - self.credit)

    @property
    def height(self) -> float:
        return float(self.fit.result.history[-1]) - self.fit.charge


@dataclass(frozen=True)
class Choice:
    criterion: str
    candidates: dict[Cell, Candidate]
    skipped: dict[Cell, str]

    @property
    def ranking(self) -> list[Cell]:
        """Best first. Structures that coincide, as with one component, keep the user's order."""
        return sorted(
            self.candidates,
            key=lambda cell: (
                self.candidates[cell].rank[0],
                round(self.candidates[cell].rank[1], 2),
            ),
        )

    @property
    def best(self) -> MixtureFit:
        return self.candidates[self.ranking[0]].fit

    @property
    def label(self) -> str:
        return "held-out deviance" if self.criterion == "held_out" else self.criterion.upper()

    def warnings(self) -> Iterator[str]:
        if self.skipped:
            (k, structure), why = next(iter(self.skipped.items()))
            yield (
                f"{count(len(self.skipped), 'candidate')} could not be fitted, such as K = {k}, "
                f"{structure!r}: {why}"
            )
        sizes = {cell[0] for cell in (*self.candidates, *self.skipped)}
        if len(sizes) > 2 and self.ranking[0][0] == max(sizes):
            yield (
                f"The best number of components, {max(sizes)}, is the largest that was tried. Try "
                "more."
            )

    def columns(self) -> dict[str, list[Any]]:
        ranked = [(cell, self.candidates[cell]) for cell in self.ranking]
        return {
            "n_components": [cell[0] for cell, _ in ranked],
            "covariance_type": [cell[1] for cell, _ in ranked],
            "log_likelihood": [c.fit.result.log_likelihood for _, c in ranked],
            "n_parameters": [c.fit.n_parameters for _, c in ranked],
            "bic": [c.fit.bic for _, c in ranked],
            "aic": [c.fit.aic for _, c in ranked],
            self.criterion: [c.value for _, c in ranked],
            "degenerate": [c.is_degenerate for _, c in ranked],
            "converged": [c.fit.result.converged for _, c in ranked],
            "searched": [c.searched for _, c in ranked],
        }


def choose(
    inputs: Inputs,
    recipe: Recipe,
    settings: Settings,
    sizes: Iterable[int],
    structures: Sequence[str],
    criterion: str,
) -> Choice:
    check_choice("criterion", criterion, CRITERIA)
    sizes = _checked_sizes(sizes, structures)
    grid = _Grid(inputs, recipe, settings, criterion)
    with open_workers(settings.n_jobs) as workers:
        grid.survey(sizes, list(dict.fromkeys(structures)), workers)
    grid.settle()
    return Choice(criterion, grid.candidates, grid.skipped)


def _checked_sizes(sizes: Iterable[int], structures: Sequence[str]) -> list[int]:
    checked = set()
    for k in sizes:
        check_number("Each of n_components", k, 1)
        checked.add(int(k))
        if len(checked) * len(structures) > MOST_CANDIDATES:
            raise InputError(f"The candidates are past the limit of {MOST_CANDIDATES:,}.")
    if not (checked and structures):
        raise InputError("There are no candidates: n_components or covariance_type is empty.")
    return sorted(checked)


class _Grid:
    def __init__(self, inputs: Inputs, recipe: Recipe, settings: Settings, criterion: str) -> None:
        self._inputs, self._recipe, self._criterion = inputs, recipe, criterion
        # Threads must not share a generator, or the order in which they run would matter.
        seed = settings.random_state
        self._settings = replace(
            settings,
            random_state=seed
            if isinstance(seed, int | None)
            else int(generator(seed).integers(2**31)),
        )
        self.candidates: dict[Cell, Candidate] = {}
        self.skipped: dict[Cell, str] = {}
        self._folds = (
            _folds(inputs.counted(), generator(self._settings.random_state))
            if criterion == "held_out"
            else []
        )

    def survey(self, sizes: list[int], structures: list[str], workers: Workers) -> None:
        """Upwards in K. The freest structure goes first, and lends its groups to the others."""
        for structure in structures:
            check_choice("Each covariance_type", structure, COVARIANCE_TYPES)
        leader = max(
            structures,
            key=lambda name: (
                Structure.of(name, 9).n_parameters(9, 9) if len(name) > 1 else name == "V"
            ),
        )
        for k in sizes:
            self._try_all(
                [(k, leader)],
                lambda cell: [(cell[0] - 1, leader), *self._best_of(cell[0] - 1)],
                None,
            )
            others = [(k, structure) for structure in structures if structure != leader]
            self._try_all(
                others,
                lambda cell: [
                    (cell[0] - 1, cell[1]),
                    (cell[0], leader),
                    *self._best_of(cell[0] - 1),
                ],
                workers,
            )
        if not self.candidates:
            raise InputError(next(iter(self.skipped.values())))

    def _best_of(self, k: int) -> list[Cell]:
        cells = [cell for cell in self.candidates if cell[0] == k]
        return sorted(cells, key=lambda cell: self.candidates[cell].rank)[:1]

    def _try_all(
        self, cells: list[Cell], near: Callable[[Cell], list[Cell]], workers: Workers | None
    ) -> None:
        def attempt(index: int) -> Candidate | InputError:
            try:
                settings = (
                    replace(self._settings, n_jobs=1, callback=None) if workers else self._settings
                )
                return self._fit(
                    cells[index],
                    near(cells[index]),
                    replace(settings, quick=settings.n_init is None),
                )
            except InputError as error:
                return error

        for cell, found in zip(
            cells, (workers or Workers()).map(attempt, len(cells)) if cells else [], strict=True
        ):
            if isinstance(found, InputError):
                self.skipped[cell] = str(found)
            else:
                self.candidates[cell] = found

    def settle(self) -> None:
        """Search fully until the best, and those close to it, have been."""
        while True:
            ranking = Choice(self._criterion, self.candidates, {}).ranking
            best = self.candidates[ranking[0]].rank[1]
            close = [
                cell
                for cell in ranking[:N_CONTENDERS]
                if self.candidates[cell].rank[1] <= best + CLOSE
            ]
            if not (waiting := [cell for cell in close if not self.candidates[cell].searched]):
                return
            k, structure = cell = waiting[0]
            known = self.candidates[cell]
            found = self._fit(cell, [cell, *self._best_of(k), (k - 1, structure)], self._settings)
            self.candidates[cell] = (
                found if found.height > known.height - 0.01 else replace(known, searched=True)
            )

    def _fit(self, cell: Cell, near: list[Cell], settings: Settings) -> Candidate:
        recipe = replace(self._recipe, n_components=cell[0], covariance_type=cell[1])
        neighbours = [
            self.candidates[other].fit.density
            for other in dict.fromkeys(near)
            if other in self.candidates
        ]
        fit = fit_mixture(self._inputs, recipe, settings, neighbours=neighbours)
        credit = rounding_credit(fit.density, self._inputs) if fit.charge else 0.0
        return Candidate(fit, self._value(fit, recipe, settings), credit, not settings.quick)

    def _value(self, fit: MixtureFit, recipe: Recipe, settings: Settings) -> float:
        if self._criterion == "icl":
            return fit.bic - 2 * weighted_total(
                np.log(fit.density.probabilities(self._inputs.counted()).max(axis=1)),
                self._inputs.counted(),
            )
        if self._criterion == "held_out":
            return -2 * sum(_held_out(fit.density, recipe, settings, *fold) for fold in self._folds)
        return fit.aic if self._criterion == "aic" else fit.bic


def _folds(inputs: Inputs, rng: np.random.Generator) -> list[tuple[Inputs, Inputs]]:
    """Rows to fit and rows to score, by their weights. A row that counts many times is divided."""
    table = inputs.table
    if table.weights is not None and (table.weights == np.round(table.weights)).all():
        weights = table.weights
        parts = rng.multinomial(weights.astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS)).T
    else:
        weights = np.ones(table.n_rows) if table.weights is None else table.weights
        parts = weights * (rng.permutation(table.n_rows) % N_FOLDS == np.arange(N_FOLDS)[:, None])

    def weighted(own: Array) -> Inputs:
        return replace(inputs, table=replace(table, weights=own))

    # A trace of the scored rows stays in, so that their categories and ranges are known.
    return [(weighted(weights - part * (1 - 1e-3)), weighted(part)) for part in parts]


def _held_out(
    whole: Density, recipe: Recipe, settings: Settings, fitted: Inputs, scored: Inputs
) -> float:
    fit = fit_mixture(fitted, recipe, replace(settings, quick=True), neighbours=[whole])
    return fit.density.log_likelihood(scored)
