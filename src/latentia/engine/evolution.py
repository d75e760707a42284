"""Generations of proposals from a population's best candidates, for as long as they pay."""

import math

import numpy as np

from latentia.core.policy import Policy
from latentia.core.protocols import Data, Proposals, SearchableModel
from latentia.engine.maxima import disagree
from latentia.engine.population import Population
from latentia.engine.problem import Problem


class Evolution:
    """One round's proposals, on any of its samples, within one budget."""

    def __init__(
        self, problem: Problem[SearchableModel], policy: Policy, rng: np.random.Generator
    ) -> None:
        model, in_memory = problem.model, problem.data.in_memory
        self._model, self._policy, self._rng = model, policy, rng
        self._is_small = in_memory.n_rows <= policy.small_table * model.sample_size
        self.has_proposals = model.n_movable > 1 and not policy.is_quick
        self.is_open = True
        """Whether proposals are still worth trying, on more rows than they have had."""
        self._budget = max(policy.budget, policy.budget_passes * self._cost(in_memory))
        if in_memory.n_rows < model.rows_needed:
            self._budget = policy.short_budget
        self._spent, self._is_first = 0.0, True
        self.is_strained = False
        """Whether the rows have shown more structure than the best fit has."""
        self.n_gains = 0
        self._late_gain = 0.0
        """The nats gained after a first generation."""

    @property
    def is_worth_repeating(self) -> bool:
        """Large gains that come late show deep traps, which new starts may avoid."""
        is_rugged = self.is_strained and self._late_gain >= self._policy.rugged_gain
        return is_rugged and 2 * self._spent <= self._budget

    def affordable_rounds(self, rows: Data) -> float:
        """How many times the budget would pay for a round's `first_runs`."""
        return self._budget / (math.prod(self.first_runs(rows)) * self._cost(rows))

    def _cost(self, rows: Data) -> float:
        return rows.n_rows * self._model.row_cost + self._model.step_cost

    def _stack_size(self, rows: Data) -> int:
        policy = self._policy
        size = policy.stack_cost // self._cost(rows)
        return int(np.clip(size, policy.least_stack, policy.most_stack))

    def _generation_cost(self, rows: Data) -> float:
        return self._stack_size(rows) * self._policy.n_steps * self._cost(rows)

    def first_runs(self, rows: Data) -> tuple[int, int]:
        """How many starts, and steps from each. They take up to a quarter of the budget."""
        policy, affordable = self._policy, self._budget / 4 / self._cost(rows)
        n_steps = policy.n_steps if rows.row_weight == 1 else policy.n_steps_on_few
        n_starts = int(np.clip(affordable / policy.n_steps, policy.n_finalists, policy.n_starts))
        return n_starts, int(np.clip(affordable / n_starts, 2, n_steps))

    def _is_always_screened(self, rows: Data) -> bool:
        """All the rows of a small table, or so few of a large one that it costs little."""
        return self._is_small if rows.row_weight == 1 else rows.row_weight >= self._policy.growth

    def can_run_on(self, rows: Data) -> bool:
        is_wanted = self.has_proposals and (self.is_open or self._is_always_screened(rows))
        fits = rows.is_in_memory and rows.n_rows <= self._model.largest_block
        return is_wanted and fits and self._spent + self._generation_cost(rows) <= self._budget

    def run(self, population: Population, has_enough_rows: bool) -> None:
        model, policy, rows = self._model, self._policy, population.problem.data
        proposals = model.proposals(population.parents, rows, policy, self._rng)
        if not self._is_called_for(proposals, population, has_enough_rows):
            return
        # On a sample, a gain may be only its noise: about half a nat for each parameter.
        chance = rows.row_weight * model.n_parameters / model.n_movable / 2
        least_gain = policy.least_gain if rows.row_weight == 1 else chance
        size = self._stack_size(rows)
        record = population.best_at_rest.score
        peak = population.best.score
        generation = last_gain = 0
        while self.can_run_on(rows) and generation - last_gain < self._patience(population):
            if generation:
                proposals = model.proposals(population.parents, rows, policy, self._rng)
            count = max(size - len(population.rising), size // 2)
            population.advance(proposals.swapped(count), (), policy.n_steps)
            self._spent += self._generation_cost(rows)
            self.is_strained |= proposals.is_strained
            generation += 1
            if population.best.score > peak + 2 * least_gain:  # it gets time to come to rest
                peak, last_gain = population.best.score, generation
            if (best_at_rest := population.best_at_rest).score > record + least_gain:
                self._late_gain += (best_at_rest.score - record) * (generation > 1)
                self.n_gains += not best_at_rest.starts
                record, last_gain = best_at_rest.score, generation
                self.is_strained = False  # until the new best is screened

    def _is_called_for(
        self, proposals: Proposals, population: Population, has_enough_rows: bool
    ) -> bool:
        """Without enough rows, proposals only fit noise, unless one more component would gain.

        Testing that takes dozens of passes, so on many rows it needs a reason: an earlier sign of
        it, climbs that disagree, or a component so weak that a hidden group could take its place.
        """
        is_first, self._is_first = self._is_first, False
        rows, is_few = population.problem.data, self._is_small or not has_enough_rows
        is_doubtful = (
            (has_enough_rows and (is_first or disagree(population.candidates)))
            or (is_few and len(population.best.starts) < 2)
            or proposals.has_weak_part
        )
        if is_doubtful or is_few or self.is_strained or self._is_always_screened(rows):
            self.is_strained |= proposals.is_strained
        self.is_open = is_doubtful or self.is_strained
        return self.is_strained or (is_doubtful and has_enough_rows)

    def _patience(self, population: Population) -> int:
        """The generations that may fail in a row: more in a large model, fewer if starts agree."""
        model, policy, rows = self._model, self._policy, population.problem.data
        size = math.sqrt(model.n_movable) * (model.n_parameters * (1 + self.n_gains)) ** 0.25
        patience = (
            policy.patience * size / (1 + len(population.best_at_rest.starts)) ** policy.trust
        )
        if rows.row_weight > 1 or not self._is_small:
            patience *= policy.patience_if_large
        if self.is_strained:
            return max(round(patience), 1)
        # What is left may be noise, so it gets what is cheap, or what past gains have earned.
        affordable = policy.noise_budget / self._generation_cost(rows)
        least = rows.row_weight > 1 or affordable < 2 or self.n_gains > 0
        return max(round(min(patience, affordable + 2 * self.n_gains)), least)
