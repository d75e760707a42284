"""Choose the number of components and the covariance structure, by the likelihood.

Every candidate gets a quick search that starts from its neighbours. Those that could win then get
the full one, and what it finds goes back to their neighbours.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from latentia.core.reduce import Workers, open_workers, plus
from latentia.data.folds import folds
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import InputError
from latentia.families.gaussian.covariances import COVARIANCE_TYPES, CovarianceStructure
from latentia.fitting.fit import fit_spec
from latentia.fitting.ranking import Candidate, Cell, Ranking
from latentia.fitting.ratio_test import Progress, ratio_test
from latentia.fitting.sizes import Sizes
from latentia.models.structure import Fitted, Spec, Start, Structure

CRITERIA = ("bic", "icl", "aic", "held_out")
LEAST_PACE, MOST_PACE = 0.03, 1.0  # nats a step
THREADED_CELLS = 20_000  # on fewer, threads only wait for the GIL
CLOSE = 15.0  # of the criterion: a candidate this near the best is searched fully
SMALL_TABLE = 10_000  # rows, up to which the winner's neighbours in size always are too
SAME = 0.01  # nats


class LikelihoodSearch:
    def __init__(self, inputs: Inputs, spec: Spec, settings: Settings, criterion: str) -> None:
        check_choice("criterion", criterion, CRITERIA)
        if criterion == "held_out":
            inputs = inputs.require_in_memory("criterion 'held_out'")
        if not isinstance(settings.random_state, int | None):
            # Threads must not share a generator, or the order in which they run would matter.
            seed = int(generator(settings.random_state).integers(2**31))
            settings = replace(settings, random_state=seed)
        self._inputs, self._spec, self._settings = inputs, spec, settings
        self._slack: dict[Cell, float] = {}
        """What the full search of each candidate gained on the quick one, in the criterion."""
        label = "held-out deviance" if criterion == "held_out" else criterion.upper()
        self._criterion, self._ranking = criterion, Ranking(criterion, {}, {}, label)
        self._candidates = self._ranking.candidates
        rng = generator(settings.random_state)
        in_sequences = spec.kind.unit == "sequence"
        self._folds = folds(inputs.counted(), in_sequences, rng) if criterion == "held_out" else []

    def choose(self, given: Iterable[int] | None, structures: Sequence[str]) -> Ranking:
        sizes = Sizes(given, structures, self._spec.kind, self._inputs.table)
        for structure in filter(None, structures):  # "" is for a model that has none
            check_choice("Each covariance_type", structure, COVARIANCE_TYPES)
        self._try_sizes(sizes.tried, structures)
        if not self._candidates:
            raise InputError(next(iter(self._ranking.skipped.values())))
        while True:
            # More sizes come first, so that no full search is spent on a passing winner.
            if more := sizes.more(self._ranking.order[0][0]):
                self._try_sizes(more, structures)
            elif waiting := [c for c in self._contenders() if not self._candidates[c].searched]:
                self._search(waiting[0])
            elif not self._refit_those_below_smaller():
                return self._ranking

    def _try_sizes(self, sizes: list[int], structures: Sequence[str]) -> None:
        with open_workers(self._settings.n_jobs) as workers:
            for k in sizes:
                self._try_size(k, list(dict.fromkeys(structures)), workers)

    def _try_size(self, k: int, structures: list[str], workers: Workers) -> None:
        """The covariance type with most parameters goes first, and the others start from it."""
        leader = max(structures, key=_n_free)
        others = [structure for structure in structures if structure != leader]
        alone = replace(self._settings, n_jobs=1, callback=None)

        def attempt(structure: str, near: list[Cell], settings: Settings) -> Candidate | str:
            try:
                settings = self._quick_settings(settings, (k - 1, structure))
                found = self._fit((k, structure), [(k - 1, structure), *near], settings)
                return self._unlike((k, leader), found) or found
            except InputError as error:
                return str(error)

        def attempt_other(index: int) -> Candidate | str:
            return attempt(others[index], [(k, leader)], alone)

        self._record((k, leader), attempt(leader, self._best_of(k - 1), self._settings))
        first = self._candidates.get((k, leader))
        if others and (first is None or first.fit.structure.has_covariance_type):
            is_slow = self._inputs.table.n_rows * self._inputs.table.n_columns > THREADED_CELLS
            found = (workers if is_slow else Workers()).map(attempt_other, len(others))
            for structure, outcome in zip(others, found, strict=True):
                self._record((k, structure), outcome)
        for structure in sorted(structures, key=_n_free):
            self._refit_if_below_special_case((k, structure))

    def _unlike(self, leader: Cell, found: Candidate) -> str | None:
        """Densities of different columns do not compare: the units would pick the winner."""
        if leader not in self._candidates:
            return None
        lead, own = (
            {j for emission in one.fit.structure.emissions for j in emission.left_out}
            for one in (self._candidates[leader], found)
        )
        if lead == own:
            return None
        columns = self._inputs.table.name_columns(sorted(lead ^ own))
        return (
            f"{leader[1]!r} leaves out {columns}, and this covariance type cannot. Remove what is "
            "constant or collinear to compare them."
        )

    def _quick_settings(self, settings: Settings, like: Cell) -> Settings:
        """For a quick search, with less care where the candidate `like` is already far behind."""
        if settings.n_init:
            return settings
        behind = self._ranking.behind(self._candidates[like]) / 2 if like in self._candidates else 0
        return settings.quick(min(max(LEAST_PACE, behind / 100), MOST_PACE))

    def _refit_if_below_special_case(self, cell: Cell) -> None:
        """A candidate that is below a special case of itself has missed a maximum."""
        if (known := self._candidates.get(cell)) is None:
            return
        special = (
            other
            for other in self._candidates
            if other[0] == cell[0]
            and _covariance_structure(cell[1]).contains(_covariance_structure(other[1]))
        )
        highest = max(special, key=lambda other: self._candidates[other].objective)
        if self._candidates[highest].objective > known.objective + MOST_PACE:
            self._offer(cell, highest)

    def _offer(self, cell: Cell, source: Cell) -> None:
        """Search quickly from the groups of `source`, and keep the fit if it is higher."""
        self._keep(cell, self._fit(cell, [source], self._quick_settings(self._settings, cell)))

    def _keep(self, cell: Cell, found: Candidate) -> None:
        """If it is higher. One that replaces a searched candidate is searched too."""
        known = self._candidates[cell]
        if found.objective > known.objective + SAME:
            self._candidates[cell] = found
            found = self._searched_with_neighbours(cell) if known.searched else found
            self._candidates[cell] = found if found.objective > known.objective + SAME else known

    def _refit_those_below_smaller(self) -> bool:
        """More components can give every density that fewer can. Returns whether any fit rose."""
        before = dict(self._candidates)
        for smaller, cell in pairwise(sorted(before, key=lambda cell: cell[::-1])):
            below = self._candidates[smaller]
            if smaller[1] != cell[1]:
                continue
            if self._is_below(below, cell) and cell[0] == smaller[0] + 1:
                self._offer(cell, smaller)
            if self._is_below(below, cell):
                start = below.fit.structure if self._spec.kind.can_grow else None
                # A grown start has the smaller fit's likelihood already, so a short climb does.
                settings = self._quick_settings(self._settings, cell) if start else self._settings
                found = self._fit(cell, [], settings, start)
                self._keep(cell, replace(found, searched=start is None))
        return any(self._candidates[cell] is not known for cell, known in before.items())

    def _is_below(self, smaller: Candidate, cell: Cell) -> bool:
        """Both with and without the degeneracy penalties."""
        own = self._candidates[cell]
        is_lower = own.fit.result.history[-1] < smaller.fit.result.history[-1] - SAME
        return bool(is_lower and own.objective < smaller.objective - SAME)

    def _record(self, cell: Cell, outcome: Candidate | str) -> None:
        if isinstance(outcome, str):
            self._ranking.skipped[cell] = outcome
        else:
            self._candidates[cell] = outcome

    def _best_of(self, k: int) -> list[Cell]:
        cells = [cell for cell in self._candidates if cell[0] == k]
        return sorted(cells, key=lambda cell: self._candidates[cell].rank)[:1]

    def _contenders(self) -> list[Cell]:
        """Those that a full search could make the best, going by what it has done for others."""
        ranking = self._ranking.order
        winner, (k, structure) = self._candidates[ranking[0]], ranking[0]

        def could_win(cell: Cell) -> bool:
            gains = [gain for other, gain in self._slack.items() if abs(other[0] - cell[0]) <= 1]
            return self._candidates[cell].penalised <= winner.penalised + CLOSE + max(
                gains, default=0
            )

        steps = (-1, 1) if winner.fit.n_rows <= SMALL_TABLE else (-1,)
        beside = [cell for step in steps if (cell := (k + step, structure)) in self._candidates]
        return [*filter(could_win, ranking), *beside]

    def _search(self, cell: Cell) -> None:
        known = self._candidates[cell]
        found = self._candidates[cell] = self.searched(cell)
        if found.objective > known.objective + MOST_PACE:
            self._slack[cell] = known.penalised - found.penalised
            for other in (cell[0] - 1, cell[1]), (cell[0] + 1, cell[1]):
                if other in self._candidates:
                    self._offer(other, cell)

    def finish(self) -> None:
        """Search every candidate in full, so that no line of a table is short of its maximum."""
        while waiting := sorted(cell for cell, own in self._candidates.items() if not own.searched):
            self._search(waiting[0])
        self._refit_those_below_smaller()

    def test(self, n_resamples: int, progress: Progress) -> None:
        """Add the bootstrap test of each candidate against the one with a component fewer."""
        for k, kind in sorted(self._candidates):
            if (k - 1, kind) in self._candidates:
                spec = self._spec.changed(n_components=k - 1, covariance_type=kind)
                found = ratio_test(self._inputs, spec, self._settings, n_resamples, progress, True)
                self._ranking.p_values[k, kind] = found.p_value

    def searched(self, cell: Cell) -> Candidate:
        """The candidate after a full search. It is never below the fit that a user would make."""
        if (known := self._candidates[cell]).searched:
            return known
        if (found := self._fit(cell, [], self._settings)).objective > known.objective - SAME:
            return found
        return self._searched_with_neighbours(cell)

    def _searched_with_neighbours(self, cell: Cell) -> Candidate:
        known = self._candidates[cell]
        k, structure = cell
        near = [cell, *self._best_of(k), (k - 1, structure), (k + 1, structure)]
        if (found := self._fit(cell, near, self._settings)).objective > known.objective - SAME:
            return found
        return self._fit(cell, [], self._settings, known.fit.structure)

    def _fit(
        self, cell: Cell, near: list[Cell], settings: Settings, start: Structure | None = None
    ) -> Candidate:
        spec = self._spec.changed(n_components=cell[0], covariance_type=cell[1])
        known = (self._candidates.get(other) for other in dict.fromkeys(near))
        neighbours = [candidate.fit.structure for candidate in known if candidate]
        fit = fit_spec(self._inputs, spec, settings, Start(neighbours=neighbours, resume=start))
        credit_of = fit.structure.rounding_credit
        credit = (
            self._inputs.fold(credit_of, plus, settings.n_jobs) if fit.degeneracy_penalty else 0.0
        )
        unscored = 0.0 if self._folds else fit.structure.unscored(self._inputs)
        value = self._value(fit, spec, settings)
        return Candidate(fit, value, credit, not settings.policy.is_quick, unscored)

    def _value(self, fit: Fitted[Any], spec: Spec, settings: Settings) -> float:
        if self._criterion == "icl":
            certainty = fit.structure.log_certainty
            return fit.bic - 2 * float(self._inputs.fold(certainty, plus, settings.n_jobs))
        if self._criterion == "held_out":
            return -2 * sum(_held_out(fit.structure, spec, settings, *fold) for fold in self._folds)
        return fit.aic if self._criterion == "aic" else fit.bic


def _covariance_structure(name: str) -> CovarianceStructure:
    return CovarianceStructure.of(name * 3 if len(name) == 1 else name or "full", 9)


def _n_free(name: str) -> int:
    return _covariance_structure(name).n_parameters(9, 9)


def _held_out(
    whole: Structure, spec: Spec, settings: Settings, fitted: Inputs, scored: Inputs
) -> float:
    quick = replace(settings, tol=0.0).quick(LEAST_PACE / 10)
    fit = fit_spec(fitted, spec, quick, Start(neighbours=[whole]))
    return float(fit.structure.log_likelihood(scored) + fit.structure.unscored(scored))


def complete(search: object, n_resamples: int | None, progress: Progress) -> None:
    """For a table to publish, with the bootstrap tests if there are `n_resamples`."""
    if isinstance(search, LikelihoodSearch):
        search.finish()
        if n_resamples is not None:
            search.test(n_resamples, progress)
    elif n_resamples is not None:
        raise InputError("The bootstrap test needs a criterion that rests on the likelihood.")
