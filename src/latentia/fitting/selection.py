"""Choose the number of components and the covariance structure.

Every candidate gets a quick search that starts from its neighbours. Those that could win then get
the full one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from latentia.data.inputs import Inputs
from latentia.data.table import require_counts
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import InputError
from latentia.families.structures import COVARIANCE_TYPES, Structure
from latentia.fitting.choice import Candidate, Cell, Choice
from latentia.fitting.density import Density, weighted_total
from latentia.fitting.folds import folds
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.rounding import rounding_credit
from latentia.fitting.sizes import Sizes
from latentia.reduce import Workers, open_workers, plus
from latentia.tree import Tree

CRITERIA = ("bic", "icl", "aic", "held_out")
LEAST_PACE, MOST_PACE = 0.03, 1.0  # nats a step
THREADED_CELLS = 20_000  # on fewer, threads only wait for the GIL
N_CONTENDERS, CLOSE = 5, 15.0  # at most this many are searched for being this near the best


class Grid:
    def __init__(self, inputs: Inputs, recipe: Recipe, settings: Settings, criterion: str) -> None:
        check_choice("criterion", criterion, CRITERIA)
        require_counts((inputs.whole or inputs.table).total, "Choosing a model")
        if criterion == "held_out":
            inputs = inputs.in_memory("criterion 'held_out'")
        if not isinstance(settings.random_state, int | None):
            # Threads must not share a generator, or the order in which they run would matter.
            seed = int(generator(settings.random_state).integers(2**31))
            settings = replace(settings, random_state=seed)
        self._inputs, self._recipe, self._settings = inputs, recipe, settings
        self._glance = replace(settings, least_pace=None if settings.n_init else LEAST_PACE)
        label = "held-out deviance" if criterion == "held_out" else criterion.upper()
        self._criterion, self._choice = criterion, Choice[MixtureFit](criterion, {}, {}, label)
        self._candidates = self._choice.candidates
        rng = generator(settings.random_state)
        is_chain = recipe.kind == "HiddenMarkovModel"
        self._folds = folds(inputs.counted(), is_chain, rng) if criterion == "held_out" else []

    def choose(self, given: Iterable[int] | None, structures: Sequence[str]) -> Choice[MixtureFit]:
        sizes = Sizes(given, structures, self._recipe.kind, self._inputs.table)
        for structure in filter(None, structures):  # "" is for a model that has none
            check_choice("Each covariance_type", structure, COVARIANCE_TYPES)
        self._survey_each(sizes.tried, structures)
        if not self._candidates:
            raise InputError(next(iter(self._choice.skipped.values())))
        while True:
            # More sizes come first, so that no full search is spent on a passing winner.
            if more := sizes.more(self._choice.ranking[0][0]):
                self._survey_each(more, structures)
            elif waiting := [c for c in self._contenders() if not self._candidates[c].searched]:
                self._candidates[waiting[0]] = self.searched(waiting[0])
            else:
                return self._choice

    def _survey_each(self, sizes: list[int], structures: Sequence[str]) -> None:
        with open_workers(self._settings.n_jobs) as workers:
            for k in sizes:
                self._survey(k, list(dict.fromkeys(structures)), workers)

    def _survey(self, k: int, structures: list[str], workers: Workers) -> None:
        """The freest structure goes first, and lends its groups to the others."""
        leader = max(structures, key=_freedom)
        others = [structure for structure in structures if structure != leader]
        alone = replace(self._glance, n_jobs=1, callback=None)

        def attempt(
            structure: str, near: list[Cell], settings: Settings
        ) -> Candidate[MixtureFit] | str:
            try:
                settings = self._paced(settings, (k - 1, structure))
                return self._fit((k, structure), [(k - 1, structure), *near], settings)
            except InputError as error:
                return str(error)

        def attempt_other(index: int) -> Candidate[MixtureFit] | str:
            return attempt(others[index], [(k, leader)], alone)

        self._record((k, leader), attempt(leader, self._best_of(k - 1), self._glance))
        parts = first.fit.schema.parts if (first := self._candidates.get((k, leader))) else ()
        if others and (not parts or any("covariance_type" in part.options for part in parts)):
            is_dear = self._inputs.table.n_rows * self._inputs.table.n_columns > THREADED_CELLS
            found = (workers if is_dear else Workers()).map(attempt_other, len(others))
            for structure, outcome in zip(others, found, strict=True):
                self._record((k, structure), outcome)
        for structure in sorted(structures, key=_freedom):
            self._catch_up((k, structure))

    def _paced(self, settings: Settings, before: Cell) -> Settings:
        """Less care for a candidate whose smaller neighbour is already far behind."""
        if not settings.least_pace or before not in self._candidates:
            return settings
        best = min(candidate.charged for candidate in self._candidates.values())
        behind = (self._candidates[before].charged - best) / 2
        return replace(settings, least_pace=min(max(LEAST_PACE, behind / 100), MOST_PACE))

    def _catch_up(self, cell: Cell) -> None:
        """A candidate that is below a special case of itself has missed a maximum."""
        if (known := self._candidates.get(cell)) is None:
            return
        special = (
            other
            for other in self._candidates
            if other[0] == cell[0] and _structure(cell[1]).contains(_structure(other[1]))
        )
        highest = max(special, key=lambda other: self._candidates[other].height)
        if self._candidates[highest].height > known.height + MOST_PACE:
            found = self._fit(cell, [highest], self._paced(self._glance, cell))
            self._candidates[cell] = max(known, found, key=lambda candidate: candidate.height)

    def _record(self, cell: Cell, outcome: Candidate[MixtureFit] | str) -> None:
        if isinstance(outcome, str):
            self._choice.skipped[cell] = outcome
        else:
            self._candidates[cell] = outcome

    def _best_of(self, k: int) -> list[Cell]:
        cells = [cell for cell in self._candidates if cell[0] == k]
        return sorted(cells, key=lambda cell: self._candidates[cell].rank)[:1]

    def _contenders(self) -> list[Cell]:
        ranking = self._choice.ranking[:N_CONTENDERS]
        winner = self._candidates[ranking[0]]
        close = [
            cell for cell in ranking if self._candidates[cell].charged <= winner.charged + CLOSE
        ]
        # A glance that missed a maximum is most easily beaten by one more component.
        smaller, larger = ((ranking[0][0] + step, ranking[0][1]) for step in (-1, 1))
        # One more component can only raise the likelihood, so a glance below the winner is short.
        above = self._candidates.get(larger)
        is_short = bool(above and above.fit.result.history[-1] < winner.height - MOST_PACE)
        return close + [smaller] * (smaller in self._candidates) + [larger] * is_short

    def searched(self, cell: Cell) -> Candidate[MixtureFit]:
        """The candidate after a full search, in which its present fit takes part."""
        if (known := self._candidates[cell]).searched:
            return known
        k, structure = cell
        found = self._fit(cell, [cell, *self._best_of(k), (k - 1, structure)], self._settings)
        if found.height > known.height - 0.01:
            return found
        return self._fit(cell, [], self._settings, known.fit.density.params)

    def _fit(
        self, cell: Cell, near: list[Cell], settings: Settings, start: Tree | None = None
    ) -> Candidate[MixtureFit]:
        recipe = replace(self._recipe, n_components=cell[0], covariance_type=cell[1])
        known = (self._candidates.get(other) for other in dict.fromkeys(near))
        neighbours = [candidate.fit.density for candidate in known if candidate]
        fit = fit_mixture(self._inputs, recipe, settings, neighbours=neighbours, resume=start)
        credit_of = partial(rounding_credit, fit.density)
        credit = self._inputs.fold(credit_of, plus, settings.n_jobs) if fit.charge else 0.0
        return Candidate(fit, self._value(fit, recipe, settings), credit, not settings.least_pace)

    def _value(self, fit: MixtureFit, recipe: Recipe, settings: Settings) -> float:
        if self._criterion == "icl":
            certainty = partial(_log_certainty, fit.density)
            return fit.bic - 2 * float(self._inputs.fold(certainty, plus, settings.n_jobs))
        if self._criterion == "held_out":
            return -2 * sum(_held_out(fit.density, recipe, settings, *fold) for fold in self._folds)
        return fit.aic if self._criterion == "aic" else fit.bic


def _log_certainty(density: Density, inputs: Inputs) -> float:
    return weighted_total(np.log(density.probabilities(inputs).max(axis=1)), inputs)


def _structure(name: str) -> Structure:
    return Structure.of(name * 3 if len(name) == 1 else name or "full", 9)


def _freedom(name: str) -> int:
    return _structure(name).n_parameters(9, 9)


def _held_out(
    whole: Density, recipe: Recipe, settings: Settings, fitted: Inputs, scored: Inputs
) -> float:
    fit = fit_mixture(
        fitted, recipe, replace(settings, least_pace=LEAST_PACE / 10), neighbours=[whole]
    )
    return fit.density.log_likelihood(scored)
