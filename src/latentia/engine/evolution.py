"""Generations of moves from a population's best, for as long as the evidence asks for them."""

import math

import numpy as np

from latentia.engine.population import Population
from latentia.engine.problem import Problem
from latentia.policy import Policy
from latentia.protocols import Data, SearchableModel


class Evolution:
    """One round's moves, on any of its samples, within one budget."""

    def __init__(
        self, problem: Problem[SearchableModel], policy: Policy, rng: np.random.Generator
    ) -> None:
        model, held = problem.model, problem.data.held
        self._model, self._policy, self._rng = model, policy, rng
        self._budget = max(policy.budget, policy.budget_passes * self._cost(held))
        if held.n_rows < model.rows_needed:
            self._budget = policy.noise_budget
        self.is_open = self._has_moves = model.n_movable > 1 and not policy.is_quick
        """Whether moves are still worth trying, on more rows than they have had."""
        self.is_strained = False
        """Whether the rows have shown more structure than the model can hold."""
        self.n_gains = 0
        self._is_small = held.n_rows <= policy.small_table * model.sample_size

    def _cost(self, rows: Data) -> float:
        return rows.n_rows * self._model.row_cost + self._model.step_cost

    def stack_size(self, rows: Data) -> int:
        policy = self._policy
        size = policy.stack_cost // self._cost(rows)
        return int(np.clip(size, policy.least_stack, policy.most_stack))

    def n_starts(self, rows: Data) -> int:
        """A stack, or fewer where that would take much of the budget."""
        affordable = self._budget / 4 / (self._policy.n_steps * self._cost(rows))
        return int(np.clip(affordable, self._policy.n_finalists, min(self.stack_size(rows), self._policy.most_starts)))

    def can_run_on(self, rows: Data) -> bool:
        fits = rows.is_held and rows.n_rows <= self._model.largest_block
        is_wanted = self._has_moves and (self.is_open or (rows.row_weight == 1 and self._is_small))
        return is_wanted and fits and self._generation_cost(rows) <= self._budget

    def _generation_cost(self, rows: Data) -> float:
        return self.stack_size(rows) * self._policy.n_steps * self._cost(rows)

    def run(self, population: Population, has_enough_rows: bool) -> None:
        """Without enough rows, moves would only fit their noise, unless they strain the model."""
        model, policy, rows = self._model, self._policy, population.problem.data
        size, cost = self.stack_size(rows), self._generation_cost(rows)
        moves = model.moves(population.parents, rows, policy, self._rng)
        is_whole, is_small = rows.row_weight == 1, self._is_small or not has_enough_rows
        is_cheap = is_whole and cost <= policy.noise_budget
        is_disputed = is_small and len(population.best.starts) < 2
        # A group that smaller samples hid gains no more than a weak part, so only that yields to it.
        is_doubtful = (is_whole and cost <= policy.noise_budget) or is_disputed or moves.has_weak_part
        is_strained = (is_doubtful or is_small or self.is_strained) and moves.is_strained
        self.is_open = is_doubtful or is_strained or self.is_strained
        if not (is_strained or (self.is_open and has_enough_rows)):
            return
        # On a sample, a gain may be only its noise: about half a nat for each parameter.
        chance = rows.row_weight * model.n_parameters / model.n_movable / 2
        least_gain = policy.least_gain if rows.row_weight == 1 else chance
        generation, last_gain, record = 0, 0, population.surest.score
        self.is_strained |= is_strained
        stake = 0.0
        while self.can_run_on(rows):
            stake = max(stake, moves.strain)
            patience = policy.patience * math.sqrt(model.n_movable) * (1 + last_gain) ** TUNE[5]
            patience *= model.n_parameters**TUNE[0] * TUNE[1] / (1 + len(population.surest.starts)) ** TUNE[2]
            patience *= TUNE[3] if rows.row_weight > 1 else 1
            patience *= (max(stake, 0.5) / 3) ** TUNE[6] * (rows.n_rows / 700) ** TUNE[7]
            if not self.is_strained:
                patience = min(patience, policy.noise_budget * TUNE[4] / cost)
            if generation - last_gain >= max(patience - 0.5, self.is_strained or not is_cheap):
                break
            if generation:
                moves = model.moves(population.parents, rows, policy, self._rng)
            count = max(size - len(population.rising), size // 2)
            population.advance(moves.swapped(count), (), policy.n_steps)
            self._budget, generation = self._budget - cost, generation + 1
            self.is_strained |= moves.is_strained
            if (surest := population.surest).score > record + least_gain:
                record, last_gain = surest.score, generation
                self.n_gains += not surest.starts


TUNE = [0.3, 0.45, 0.7, 0.3, 2, 0.5, 0, 0]
