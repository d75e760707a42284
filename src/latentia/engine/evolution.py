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
        self.is_open = model.n_movable > 1 and not policy.is_quick
        """Whether moves are still worth trying, on more rows than they have had."""
        self.is_strained = False
        """Whether the rows have shown more structure than the model can hold."""
        self.n_gains = 0

    def _cost(self, rows: Data) -> float:
        return rows.n_rows * self._model.row_cost + self._model.step_cost

    def stack_size(self, rows: Data) -> int:
        policy = self._policy
        size = policy.stack_cost // self._cost(rows)
        return int(np.clip(size, policy.least_stack, policy.most_stack))

    def n_starts(self, rows: Data) -> int:
        """A stack, or fewer where that would take much of the budget."""
        affordable = self._budget / 4 / (self._policy.n_steps * self._cost(rows))
        return int(np.clip(affordable, self._policy.n_finalists, self.stack_size(rows)))

    def can_run_on(self, rows: Data) -> bool:
        fits = rows.is_held and rows.n_rows <= self._model.largest_block
        return self.is_open and fits and self._generation_cost(rows) <= self._budget

    def _generation_cost(self, rows: Data) -> float:
        return self.stack_size(rows) * self._policy.n_steps * self._cost(rows)

    def run(self, population: Population) -> None:
        model, policy, rows = self._model, self._policy, population.problem.data
        size, cost = self.stack_size(rows), self._generation_cost(rows)
        # On a sample, a gain may be only its noise: about half a nat for each parameter.
        chance = rows.row_weight * model.n_parameters / 2
        least_gain = policy.least_gain if rows.row_weight == 1 else chance / model.n_movable
        generation = last_gain = 0
        record = population.best.score
        while self.can_run_on(rows):
            count = max(size - len(population.rising), size // 2)
            moves, is_strained = model.moves(population.parents, rows, count, policy, self._rng)
            population.advance(moves)
            self._budget, generation = self._budget - cost, generation + 1
            self.is_strained |= is_strained
            if population.best.score > record + least_gain:
                record, last_gain = population.best.score, generation
                self.n_gains += not population.best.starts
            patience = policy.patience * math.sqrt(model.n_movable * (1 + last_gain))
            patience *= (
                model.n_parameters ** TUNE[0]
                * TUNE[1]
                / (1 + len(population.best.starts)) ** TUNE[2]
            )
            if rows.row_weight > 1:
                patience *= TUNE[3]
            if not self.is_strained:
                patience = min(patience, policy.noise_budget * TUNE[4] / cost)
            if generation - last_gain >= max(patience, 0.5):
                break
        # A part that gains no more than a sample's noise may hide where a real group belongs.
        self.is_open &= self.is_strained or len(population.contenders()) > 1


TUNE = [0.3, 0.55, 0.7, 0.5, 3]
