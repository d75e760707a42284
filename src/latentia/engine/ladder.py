"""The maxima of each of a series of growing samples, the last of which is all the rows."""

from functools import cached_property

import numpy as np

from latentia.core.protocols import Data, SampleableData, SearchableModel
from latentia.core.tree import Array
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber, Maxima, Maximum, disagree
from latentia.engine.population import Population, score_rows
from latentia.engine.problem import Problem
from latentia.engine.result import OtherMaximum
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings


class PenalisedClimber(Climber):
    """Penalises a degenerate fit, and tells maxima apart by their densities on a few rows."""

    def __init__(self, problem: Problem[SearchableModel], settings: Settings) -> None:
        super().__init__(settings)
        self._problem = problem

    @cached_property
    def sample(self) -> SampleableData:
        return first_sample(self._problem)

    def degeneracy_penalty(self, climb: Climb) -> float:
        return float(self._problem.model.degeneracy_penalty(climb.point.params, climb.problem.data))

    def row_scores(self, climb: Climb) -> Array:
        return score_rows(self._problem.on(self.sample), climb.point.params)

    def pass_cost(self, rows: Data) -> float:
        return rows.n_rows * self._problem.model.row_cost

    def is_cheap(self, rows: Data) -> bool:
        return self.pass_cost(rows) < self.settings.policy.cheap_cost


class SampleLadder:
    def __init__(
        self, problem: Problem[SearchableModel], climber: PenalisedClimber, samples: list[Data]
    ) -> None:
        self._problem, self._climber, self.samples = problem, climber, samples
        self._policy = climber.settings.policy
        self._levels = [Maxima(climber, *self._tolerances(rows)) for rows in samples]
        self._carried_to: dict[Maximum, Maximum] = {}
        """What each maximum of a sample became on the next."""

    def _tolerances(self, rows: Data) -> tuple[float, float]:
        tol, rough = self._climber.settings.tol, self._policy.rough_tol
        if rows is self._problem.data:
            return tol, rough
        if rows is not self._problem.data.in_memory:
            # A sample's maximum is half a nat a parameter from the truth, so climbs can be as
            # rough. With few parameters they are finer, which carries them over plateaus.
            size = self._problem.model.n_parameters
            rough = max(size / 2 * min(1, size / 50), rough, tol)
        return rough, rough

    @property
    def best(self) -> Maximum:
        return self._levels[-1].best

    @property
    def n_reached(self) -> int:
        """How many starts ended on the best maximum."""
        return len(self._starts_of(self.best))

    def _starts_of(self, maximum: Maximum) -> set[int]:
        """With those that reached it on a smaller sample, after it had been carried up."""
        below = (lower for lower, higher in self._carried_to.items() if higher is maximum)
        return maximum.starts.union(*map(self._starts_of, below))

    @property
    def has_rivals(self) -> bool:
        """Whether climbs on the same rows have ended on different maxima."""
        return any(disagree(maxima.ranked) for maxima in self._levels)

    @property
    def is_agreed(self) -> bool:
        return not self.has_rivals and self.n_reached >= self._policy.n_agreeing

    def finish(self, level: int, population: Population) -> list[Maximum]:
        """Climb the few candidates that could win, or at which several starts have met."""
        rows, maxima, found = self.samples[level], self._levels[level], []
        is_sample = population.problem.data.row_weight > 1 and bool(population.candidates)
        candidates = population.contenders if is_sample else population.candidates
        candidates = sorted(candidates, key=population.projected_score, reverse=True)
        finalists = candidates[: self._policy.n_finalists]
        for candidate in candidates:
            # The others stand in for any that collapse on the way up.
            is_stand_in = not is_sample and candidate in population.resting
            if not (candidate in finalists or is_stand_in or maxima.best.degeneracy_penalty):
                continue
            best = max((maximum.score for maximum in maxima.ranked), default=-np.inf)
            bar = best - self._policy.rough_tol * rows.row_weight
            could_win = is_sample or population.projected_score(candidate) >= bar
            is_rival = len(candidate.starts) > 1 and candidate in finalists
            if candidate.maximum:
                candidate.maximum.starts |= candidate.starts
            elif could_win or (is_rival and self._climber.is_cheap(rows)):
                climb = self._climber.begin(self._problem.on(rows), candidate.params)
                if maximum := maxima.enter(climb, candidate.starts, may_drop=could_win):
                    found.append(maximum)
                if is_sample and found.count(maxima.best) > 1:  # two climbs agree
                    break
        return found

    def carry(self, level: int, found: list[Maximum]) -> list[Maximum]:
        """Climb on at `level` from those of `found` that could win, keeping their curvature."""
        below, above = self._levels[level - 1 : level + 1]
        for maximum in below.ranked[: self._policy.n_carried]:
            if maximum in found and maximum not in self._carried_to and below.could_win(maximum):
                problem = self._problem.on(self.samples[level])
                climb = Climb(problem, maximum.climb.rule, maximum.params)
                if reached := above.enter(climb, maximum.starts, may_drop=True):
                    self._carried_to[maximum] = reached
        return [self._carried_to[m] for m in dict.fromkeys(found) if m in self._carried_to]

    def enter(self, climb: Climb, start: int) -> list[Maximum]:
        """Finish a climb whatever its pace, and take it to more rows while it could win."""
        level = next(i for i, rows in enumerate(self.samples) if rows is climb.problem.data)
        found = [maximum] if (maximum := self._levels[level].enter(climb, {start})) else []
        for higher in range(level + 1, len(self._levels)):
            found = self.carry(higher, found)
        return found

    def other_maxima(self) -> tuple[OtherMaximum, ...]:
        """All but the best, nearest first."""
        levels, best = self._levels, self.best
        others: list[OtherMaximum] = []
        counted = self._starts_of(best)  # a start climbed twice counts where it ended higher
        behind = 0.0  # how far the best of a sample ended below the best of all
        for maxima, higher in zip(levels[::-1], [None, *levels[:0:-1]], strict=True):
            if higher and maxima.best in self._carried_to:
                behind += higher.best.log_likelihood - self._carried_to[maxima.best].log_likelihood
            for other in maxima.ranked:
                if other is not best and other not in self._carried_to:
                    height = maxima.best.log_likelihood + behind
                    starts = self._starts_of(other) - counted
                    others.append(other.as_other(height, bool(higher), starts))
                    counted |= starts
        return tuple(sorted(others, key=lambda other: other.shortfall))
