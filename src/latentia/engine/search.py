"""From nothing to the best maximum: run starts, try moves, and grow the sample to all the rows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from latentia import tree
from latentia.engine.driver import Climb
from latentia.engine.evolution import Evolution
from latentia.engine.maxima import Climber, Maxima, Maximum
from latentia.engine.population import Member, Population, score_rows
from latentia.engine.problem import Problem
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.engine.samples import first_sample, larger_samples
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.protocols import Data, SampleableData, SearchableModel
from latentia.tree import Array, Tree


class Judge(Climber):
    """Charges a degenerate fit, and tells maxima apart by their densities on a few rows."""

    def __init__(self, problem: Problem[SearchableModel], settings: Settings) -> None:
        super().__init__(settings)
        self._problem = problem

    @cached_property
    def sample(self) -> SampleableData:
        return first_sample(self._problem)

    def charge(self, climb: Climb) -> float:
        return float(self._problem.model.charge(climb.point.params, climb.problem.data))

    def row_scores(self, climb: Climb) -> Array:
        return score_rows(self._problem.on(self.sample), climb.point.params)


class Search:
    """Its steps come in one order for a seed, and more effort only adds to them."""

    def __init__(
        self, problem: Problem[SearchableModel], judge: Judge, rng: np.random.Generator
    ) -> None:
        self._problem, self._judge, self._rng = problem, judge, rng
        self._settings, self._policy = judge.settings, judge.settings.policy
        self._screens: list[Data] = []
        self._ladder: list[tuple[Data, Maxima]] = []
        self._onward: dict[Maximum, Maximum] = {}
        """What each maximum of a sample became on the next."""
        self._n_starts = self._n_moves = 0
        self._climb_first: Callable[[], Climb] | None = None

    @property
    def best(self) -> Maximum:
        return self._ladder[-1][1].best

    def run(self, first: Tree, climb_first: Callable[[], Climb], hints: Tree | None) -> None:
        """`first` is the start of a fit with `n_init=1`, and `climb_first` makes that fit."""
        n_init, sample, held = (
            self._settings.n_init or 0,
            self._judge.sample,
            self._problem.data.held,
        )
        evolution = self._evolution()
        size = self._n_starts = evolution.n_starts(sample)
        starts = tree.concatenate([tree.stack([first]), self._draw(size - 1)])
        self._climb_first = climb_first
        self.improve(tree.concatenate([starts, hints]) if hints else starts, range(size), evolution)
        if n_init or self._is_contested(evolution):
            self._enter_first()
        for number in range(1, n_init):
            if self._judge.stopped:
                break
            if number % size == 0:
                starts = self._draw(size)
            start = tree.take(starts, number % size)
            self._enter(0, self._judge.begin(self._problem.on(self._ladder[0][0]), start), {number})
            if number > size and (number + 1) % size == 0:
                self.improve(starts, range(number + 1 - size, number + 1))
            self._n_starts = max(self._n_starts, number + 1)
        climb, tol = self.best.climb, self._settings.tol
        if self._is_cheap(held) and self.best.reason is Reason.CONVERGED and not self._judge.stopped:
            climb.run(
                tol / 1000, min(climb.n_iter + self._policy.polish, self._settings.max_iter - 1)
            )

    def _is_contested(self, evolution: Evolution) -> bool:
        """Whether a single start might end higher than the search, or costs too little to skip."""
        is_cheap = self._is_cheap(self._problem.data.held)
        return not self._policy.is_quick and (is_cheap or evolution.is_strained or evolution.n_gains > 0)

    def _enter_first(self) -> list[Maximum]:
        """The fit that `n_init=1` makes, once."""
        climb_first, self._climb_first = self._climb_first, None
        step = self._step_of(self._problem.data.held)
        return self._enter(step, climb_first(), {0}) if climb_first else []

    def _draw(self, count: int) -> Tree:
        block, kinds = self._judge.sample.block(), self._settings.start_kinds
        return self._problem.model.starts(block, count, kinds, self._rng)

    def _evolution(self) -> Evolution:
        return Evolution(self._problem, self._policy, self._rng)

    def improve(self, stack: Tree, numbers: range, evolution: Evolution | None = None) -> None:
        """One round: from a stack of starts, by moves on growing samples, to maxima of all rows."""
        evolution = evolution or self._evolution()
        population = Population(self._problem.on(self._judge.sample), self._policy)
        is_whole = self._judge.sample.n_rows == self._problem.data.n_rows
        n_steps = self._policy.n_steps if is_whole else self._policy.n_steps_on_few
        population.advance(stack, ({number} for number in numbers), n_steps)
        if not self._ladder:
            self._lay_out(population.best.params)
        for rows in self._screens:
            population = self._screened(population, rows, evolution)
        found: list[Maximum] = []
        for step, (rows, _) in enumerate(self._ladder):
            if step:
                found = self._carry(step - 1, found)
            elif population.problem.data.n_rows < rows.n_rows:
                found = self._finish(0, population)
                population.members = []
            if step:
                population.members = []
            if evolution.can_run_on(rows) and not self._judge.stopped:
                if not population.members:
                    in_order = rows.sample(rows.n_rows) if rows.row_weight == 1 else rows
                    population = Population(self._problem.on(in_order), self._policy)
                if rows is self._problem.data and self._is_contested(evolution):
                    found += self._enter_first()
                population.admit([Member(m.params, m.starts, m.score, 0.0, m) for m in found])
                if population.members:
                    evolution.run(population, has_enough_rows=True)
            found += self._finish(step, population)
        self._n_moves += evolution.n_gains

    def _screened(self, population: Population, rows: Data, evolution: Evolution) -> Population:
        """Its contenders on new rows, where one that only fitted the last sample falls behind."""
        kept = population.members = population.contenders
        if len(kept) > 1 or evolution.can_run_on(rows):
            population = Population(self._problem.on(rows), self._policy)
            stack = tree.stack([member.params for member in kept])
            population.advance(stack, (m.starts for m in kept), self._policy.n_steps_on_few)
        if evolution.can_run_on(rows):
            evolution.run(population, has_enough_rows=False)
        return population

    def _lay_out(self, params: Tree) -> None:
        problem, policy, size = self._problem, self._policy, self._problem.model.n_parameters
        self._screens, ladder = larger_samples(problem, self._judge.sample, params, policy)
        # A sample's maximum is half a nat a parameter from the truth, so climbs can be as rough.
        # With few parameters they are finer, which costs little and carries them over plateaus.
        on_sample = max(size / 2 * min(1, size / 50), policy.rough_tol, self._settings.tol)
        for rows in ladder:
            rough = policy.rough_tol if rows is problem.data.held else on_sample
            tols = (
                (self._settings.tol, policy.rough_tol) if rows is problem.data else (rough, rough)
            )
            self._ladder.append((rows, Maxima(self._judge, *tols)))

    def _step_of(self, rows: Data) -> int:
        return next(step for step, (own, _) in enumerate(self._ladder) if own is rows)

    def _finish(self, step: int, population: Population) -> list[Maximum]:
        """Climb the few members that could win, or at which several starts have met."""
        if not population.members:
            return []
        (rows, maxima), policy, found = self._ladder[step], self._policy, []
        is_sample = population.problem.data.n_rows < rows.n_rows
        members = population.contenders if is_sample else population.members
        finalists = sorted(members, key=population.heading, reverse=True)[: policy.n_finalists]
        # Those at rest stand in for any that collapse on the way up.
        for member in dict.fromkeys([*finalists, *([] if is_sample else population.resting)]):
            bar = max((m.score for m in maxima.ranked), default=-np.inf) - policy.rough_tol * rows.row_weight
            could_win = is_sample or population.heading(member) >= bar
            if member.maximum:
                member.maximum.starts |= member.starts
            elif could_win or (len(member.starts) > 1 and member in finalists and self._is_cheap(rows)):
                climb = self._judge.begin(self._problem.on(rows), member.params)
                if maximum := maxima.enter(climb, member.starts, may_drop=could_win):
                    found.append(maximum)
                if is_sample and found.count(maxima.best) > 1:  # two climbs agree
                    break
        return found

    def _is_cheap(self, rows: Data) -> bool:
        return rows.n_rows * self._problem.model.row_cost < 2.5 * self._policy.free_cost

    def _carry(self, step: int, found: list[Maximum]) -> list[Maximum]:
        """Take those of `found` that could win to the next rows, with the curvature they know."""
        (_, maxima), (rows, higher) = self._ladder[step : step + 2]
        for maximum in maxima.ranked[: self._policy.n_carried]:
            if maximum in found and maximum not in self._onward and maxima.could_win(maximum):
                climb = Climb(self._problem.on(rows), maximum.climb.rule, maximum.params)
                if reached := higher.enter(climb, maximum.starts, may_drop=True):
                    self._onward[maximum] = reached
        return [self._onward[m] for m in dict.fromkeys(found) if m in self._onward]

    def _enter(self, step: int, climb: Climb, starts: set[int]) -> list[Maximum]:
        """Finish a climb whatever its pace, and take it to more rows while it could win."""
        found = [maximum] if (maximum := self._ladder[step][1].enter(climb, starts)) else []
        for lower in range(step, len(self._ladder) - 1):
            found = self._carry(lower, found)
        return found

    def report(self) -> SearchReport:
        levels, best = [maxima for _, maxima in self._ladder], self.best
        for maxima in levels:
            for maximum in filter(self._onward.get, maxima.ranked):
                self._onward[maximum].starts |= maximum.starts
        others: list[OtherMaximum] = []
        counted = set(best.starts)  # a start that was climbed twice counts where it ended higher
        behind = 0.0  # how far the best of a sample ended below the best of all
        for maxima, higher in zip(levels[::-1], [None, *levels[:0:-1]], strict=True):
            if higher and maxima.best in self._onward:
                behind += higher.best.log_likelihood - self._onward[maxima.best].log_likelihood
            for other in maxima.ranked:
                if other is not best and other not in self._onward:
                    height = maxima.best.log_likelihood + behind
                    others.append(other.seen_from(height, bool(higher), other.starts - counted))
                    counted |= other.starts
        others.sort(key=lambda other: other.shortfall)
        return SearchReport(self._n_starts, len(best.starts), self._n_moves, tuple(others))
