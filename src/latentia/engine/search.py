"""From nothing to the best maximum: race starts, try moves, and grow the sample to all rows."""

import math

import numpy as np

from latentia.engine.driver import Climb
from latentia.engine.field import Field
from latentia.engine.problem import Problem
from latentia.engine.race import race, score_rows
from latentia.engine.result import SearchReport
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.protocols import Data, SearchableModel

GROWTH = 8  # at most, from one sample to the next
FEWEST_STARTS, MOST_STARTS, MOST_ROUNDS = 8, 64, 4
ROUND_COST = 300_000  # of one step of one round of starts
AGREEMENT = 4  # starts that must lead to the best maximum before the rounds end
N_FINALISTS, N_MOVES, MOST_MOVE_ROUNDS = 4, 6, 50
# Searching stops after the cost of this many passes over all the rows, or this cost if more.
BUDGET_PASSES, LEAST_BUDGET = 10, 1e8
LARGEST_BLOCK_COST = 3e5  # moves hold many numbers for each row, so are tried on small samples


def first_sample(problem: Problem[SearchableModel]) -> Data:
    size, n_rows = problem.model.sample_size, problem.data.n_rows
    return problem.data.sample(n_rows if n_rows <= 3 * size else size)


class Search:
    def __init__(
        self, problem: Problem[SearchableModel], settings: Settings, rng: np.random.Generator
    ) -> None:
        self._problem, self._settings, self._rng = problem, settings, rng
        self._field = Field(problem.on(first_sample(problem)), settings)
        self._n_starts = self._n_moves = 0

    def run(self) -> tuple[Climb, Reason, SearchReport]:
        field, data = self._field, self._problem.data
        self._race_starts()
        if not field.on_sample:
            self._try_moves()
        else:
            # The rows that fit worst join every later sample, so that no rare group is missed.
            first = field.problem.data.n_rows
            scores = score_rows(self._problem, field.leader.climb.point.params)
            worst = np.flatnonzero(scores <= np.partition(scores, first // 4)[first // 4])[:first]
            unsettled = True
            for size in _ladder(first, data.n_rows):
                field.advance(data.sample(size, worst), places=3 if size == first else 2)
                if size == first or (unsettled and self._moves_are_cheap()):
                    unsettled = self._try_moves()
            field.advance(data, places=2)
            if unsettled and self._moves_are_cheap():
                self._try_moves()
        climb, settings = field.leader.climb, self._settings
        reason = Reason.CALLBACK
        if not field.stopped:
            reason = climb.run(settings.tol, settings.max_iter, settings.callback)
        report = SearchReport(self._n_starts, field.leader.n_starts, self._n_moves, field.others())
        return climb, reason, report

    def _race_starts(self) -> None:
        field, model, wanted = self._field, self._problem.model, self._settings.n_init
        sample = field.problem.data
        affordable = ROUND_COST // (sample.n_rows * model.row_cost + model.step_cost)
        per_round = MOST_STARTS if wanted else int(np.clip(affordable, FEWEST_STARTS, MOST_STARTS))
        for _ in range(math.ceil(wanted / per_round) if wanted else MOST_ROUNDS):
            count = min(per_round, wanted - self._n_starts) if wanted else per_round
            self._n_starts += count
            stack = model.starts(sample.block(), count, self._settings.start_kinds, self._rng)
            for runner in race(field.problem, stack, N_FINALISTS):
                field.enter(runner.params, runner.n_starts)
            agreed = sum(summit.n_starts for summit in field.contenders()) >= AGREEMENT
            if field.stopped or (not wanted and (agreed or self._is_spent())):
                return

    def _try_moves(self) -> bool:
        """Move while that helps. False if no move was even worth trying."""
        field, model, sample = self._field, self._problem.model, self._field.problem.data
        for _ in range(MOST_MOVE_ROUNDS):
            if field.stopped:
                break
            before = field.leader
            moves = model.moves(
                before.climb.point.params, sample.block(), N_MOVES, sample.row_weight
            )
            if moves is None:
                return False
            runners = race(field.problem, moves, 2)
            if not any(field.enter(runner.params, 0) for runner in runners):
                break
            self._n_moves += 1
            field.note_improvement(field.leader.log_likelihood - before.log_likelihood)
        return True

    def _moves_are_cheap(self) -> bool:
        cost = self._field.problem.data.n_rows * self._problem.model.row_cost
        return cost <= LARGEST_BLOCK_COST and not self._is_spent()

    def _is_spent(self) -> bool:
        problem = self._problem
        budget = max(BUDGET_PASSES * problem.data.n_rows, LEAST_BUDGET / problem.model.row_cost)
        return problem.meter.rows > budget


def _ladder(first: int, n_rows: int) -> list[int]:
    """Sample sizes from `first`, in equal ratios that lead up to `n_rows`."""
    n_rungs = math.ceil(math.log(n_rows / first, GROWTH))
    return [round(first * (n_rows / first) ** (rung / n_rungs)) for rung in range(n_rungs)]
