"""The search for the best maximum: starts, then proposals, on samples that grow to all rows."""

from collections.abc import Callable
from typing import cast

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Data, SampleableData, SearchableModel
from latentia.core.tree import Tree
from latentia.engine.driver import Climb
from latentia.engine.evolution import Evolution
from latentia.engine.ladder import PenalisedClimber, SampleLadder
from latentia.engine.maxima import Maximum, disagree
from latentia.engine.population import Population, ShortRun
from latentia.engine.problem import Problem
from latentia.engine.result import SearchReport
from latentia.engine.samples import larger_samples
from latentia.engine.stopping import Reason

type FirstClimb = Callable[[float], tuple[Climb, Reason]]
"""Makes the fit of `n_init=1`, unless its pace would not take it to the given objective."""


class Search:
    """Its steps come in one order for a seed, and more effort only adds to them."""

    def __init__(
        self, problem: Problem[SearchableModel], climber: PenalisedClimber, rng: np.random.Generator
    ) -> None:
        self._problem, self._climber, self._rng = problem, climber, rng
        self._settings, self._policy = climber.settings, climber.settings.policy
        self._starts: list[Tree] = []
        self._rounds: list[Evolution] = []
        self._climb_first: FirstClimb | None = None
        self._is_first_behind = False

    @property
    def best(self) -> Maximum:
        return self._ladder.best

    def report(self) -> SearchReport:
        n_gains = sum(evolution.n_gains for evolution in self._rounds)
        ladder = self._ladder
        return SearchReport(len(self._starts), ladder.n_reached, n_gains, ladder.other_maxima())

    def run(self, first: Tree, climb_first: FirstClimb, hints: Tree | None) -> None:
        """`first` is the start of a fit with `n_init=1`, and `climb_first` makes that fit."""
        self._climb_first = climb_first
        self._add_round(first, hints)
        while not self._climber.stopped and self._needs_another_round():
            self._add_round()
        if self._is_contested():
            self._enter_first(self.best.score)
        if self._settings.n_init:
            self._is_first_behind = False
            self._enter_first(-np.inf)
        on_first = self._problem.on(self._ladder.samples[0])
        for number in range(1, self._settings.n_init or 0):
            if self._climber.stopped:
                return
            if number == len(self._starts):
                self._add_round()
            self._ladder.enter(self._climber.begin(on_first, self._starts[number]), number)
        self._polish()

    def _needs_another_round(self) -> bool:
        first, n_rounds = self._rounds[0], len(self._rounds)
        if first.has_proposals:
            return n_rounds == 1 and first.is_worth_repeating
        # Without proposals, only more starts can help.
        most = min(self._policy.most_rounds, first.affordable_rounds(self._climber.sample))
        return n_rounds < most and not self._ladder.is_agreed

    def _is_contested(self) -> bool:
        """Whether a single start might end higher than the search, or costs too little to skip."""
        evolution, is_cheap = self._rounds[0], self._climber.is_cheap(self._problem.data.in_memory)
        is_in_doubt = evolution.is_strained or evolution.n_gains > 0 or self._ladder.has_rivals
        return (is_cheap or is_in_doubt) and not self._policy.is_quick

    def _enter_first(self, record: float) -> list[Maximum]:
        """Add the fit that `n_init=1` would make, once. A dear one must keep up with `record`."""
        if not self._climb_first or self._is_first_behind:
            return []
        is_dear = self._climber.pass_cost(self._problem.data.in_memory) > self._policy.dear_cost
        climb, reason = self._climb_first(record if is_dear else -np.inf)
        self._is_first_behind = reason is Reason.CALLBACK and not self._climber.stopped
        if self._is_first_behind:
            return []
        self._climb_first = None
        return self._ladder.enter(climb, 0)

    def _polish(self) -> None:
        climb, settings = self.best.climb, self._settings
        is_done = self.best.reason is Reason.CONVERGED and not self._climber.stopped
        if is_done and self._climber.is_cheap(self._problem.data.in_memory):
            max_iter = min(climb.n_iter + self._policy.n_polish_steps, settings.max_iter - 1)
            climb.run(settings.tol / 1000, max_iter)

    def _add_round(self, first: Tree | None = None, hints: Tree | None = None) -> None:
        model, sample = self._problem.model, self._climber.sample
        evolution = Evolution(self._problem, self._policy, self._rng)
        count, _ = evolution.first_runs(sample)
        given, kinds = [tree.stack([first])] if first else [], self._settings.start_kinds
        drawn = model.starts(sample.block(), count - len(given), kinds, self._rng)
        count = len(given) + tree.count(drawn)  # a model may add starts of its own kind
        stack = tree.concatenate([*given, drawn, *([hints] if hints else [])])
        self._starts += [tree.take(stack, i) for i in range(count)]
        self._run_round(evolution, stack, range(len(self._starts) - count, len(self._starts)))

    def improve(self, params: Tree) -> None:
        """Search from these parameters alone, with no new starts."""
        evolution = Evolution(self._problem, self._policy, self._rng)
        self._run_round(evolution, tree.stack([params]), range(0))

    def _run_round(self, evolution: Evolution, stack: Tree, numbers: range) -> None:
        """One round: from a stack of starts, by proposals on samples, to maxima of all rows."""
        problem, policy, sample = self._problem, self._policy, self._climber.sample
        self._rounds.append(evolution)
        population = Population(problem.on(sample), policy)
        _, n_steps = evolution.first_runs(sample)
        population.advance(stack, ({number} for number in numbers), n_steps)
        if len(self._rounds) == 1:
            self._screens, samples = larger_samples(problem, sample, population.best.params, policy)
            self._ladder = SampleLadder(problem, self._climber, samples)
        for rows in self._screens:
            population = self._screened(population, rows)
        self._ascend(population)

    def _screened(self, population: Population, rows: Data) -> Population:
        """Rerun the contenders on new rows, where one that only fitted noise falls behind."""
        kept = population.candidates = population.contenders
        evolution = self._rounds[-1]
        if len(kept) > 1 or evolution.can_run_on(rows):
            population = Population(self._problem.on(rows), self._policy)
            stack = tree.stack([candidate.params for candidate in kept])
            population.advance(stack, (m.starts for m in kept), self._policy.n_steps_on_few)
        if evolution.can_run_on(rows):
            evolution.run(population, has_enough_rows=False)
        return population

    def _ascend(self, population: Population) -> None:
        ladder, evolution = self._ladder, self._rounds[-1]
        found: list[Maximum] = []
        for level, rows in enumerate(ladder.samples):
            if level or population.problem.data.n_rows < rows.n_rows:
                found = ladder.carry(level, found) if level else ladder.finish(0, population)
                population = Population(self._problem.on(rows), self._policy)
                evolution.is_open |= disagree(found)
            if evolution.can_run_on(rows) and not self._climber.stopped:
                if rows.row_weight == 1 and not population.candidates:  # in an order of their own
                    in_order = self._problem.on(cast(SampleableData, rows).sample(rows.n_rows))
                    population = Population(in_order, self._policy)
                if rows is self._problem.data and self._is_contested():
                    found += self._enter_first(max((m.score for m in found), default=-np.inf))
                population.admit([ShortRun(m.params, m.starts, m.score, 0.0, m) for m in found])
                if population.candidates:
                    evolution.run(population, has_enough_rows=True)
            found += ladder.finish(level, population)
