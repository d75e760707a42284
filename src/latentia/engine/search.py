"""From nothing to the best maximum: race starts, try moves, and grow the sample to all rows."""

import math
from collections.abc import Sequence

import numpy as np

from latentia.engine.driver import Climb
from latentia.engine.field import Field
from latentia.engine.problem import Problem
from latentia.engine.race import race, score_rows
from latentia.engine.result import SearchReport
from latentia.engine.settings import DEFAULT_TOL, Settings
from latentia.engine.stopping import Reason
from latentia.protocols import Data, Moves, SearchableModel
from latentia.tree import Array

ROWS_PER_PARAMETER = 60  # on fewer, the highest maximum of overlapping groups is one of noise
FREE_COST = 50_000  # of a pass that takes less time than the Python around it
GROWTH = 8  # at most, from one sample to the next
FEWEST_STARTS, MOST_STARTS, MOST_ROUNDS = 8, 64, 4
ROUND_COST = 300_000  # of one step of one round of starts
AGREEMENT = 4  # starts that must lead to the best maximum before the rounds end
N_FINALISTS, N_MOVES, MOST_MOVE_ROUNDS = 4, 6, 50
# Optional searching ends after this many passes over all the rows, or this cost if it is more.
BUDGET_PASSES, LEAST_BUDGET = 100, 1e8


def first_sample(problem: Problem[SearchableModel]) -> Data:
    size, n_rows = problem.model.sample_size, problem.data.n_rows
    return problem.data.sample(n_rows if n_rows <= 3 * size else size)


class Search:
    def __init__(
        self, problem: Problem[SearchableModel], settings: Settings, rng: np.random.Generator
    ) -> None:
        self._problem, self._settings, self._rng = problem, settings, rng
        self._scouts = first_sample(problem)
        self._n_starts = self._n_moves = 0

    def run(self) -> tuple[Climb, Reason, SearchReport]:
        field = self._search_large() if self._scouts.row_weight > 1 else self._search_small()
        climb, settings, reason = field.leader.climb, self._settings, Reason.CALLBACK
        if not field.stopped:
            reason = climb.run(settings.tol, settings.max_iter, settings.callback)
        report = SearchReport(self._n_starts, field.leader.n_starts, self._n_moves, field.others())
        return climb, reason, report

    def _search_small(self) -> Field:
        """Passes are cheap, so every finalist is climbed to the top and every move is tried."""
        rows = self._scouts
        field = Field(self._problem.on(rows), self._settings, rows, DEFAULT_TOL)
        self._race_starts(field, [rows], ROUND_COST, N_FINALISTS)
        self._try_moves(field, [rows], Moves.PLAUSIBLE | Moves.IDLE)
        return field

    def _search_large(self) -> Field:
        model, data, few = self._problem.model, self._problem.data, self._scouts.n_rows
        enough = max(few, ROWS_PER_PARAMETER * model.n_parameters)
        working = max(enough, round(FREE_COST / model.row_cost))
        # A sample's maximum is half a nat a parameter from the truth, so climbs can be as rough.
        tol = model.n_parameters / 2
        field = Field(self._problem.on(self._sample(working)), self._settings, self._scouts, tol)
        self._race_starts(field, self._heats(self._scouts, enough), ROUND_COST // 4, 3)

        # The rows that fit worst join every later sample, so that no rare group is missed.
        scores = score_rows(self._problem, field.leader.params)
        worst = np.flatnonzero(scores <= np.partition(scores, few // 4)[few // 4])[:few]
        field.advance(self._sample(working, worst), places=3)
        self._try_moves(field, self._heats(data.sample(few, worst), enough, worst), Moves.OBVIOUS)

        unsettled = self._try_moves(field, [field.problem.data], Moves.IDLE)
        for size in _ladder(field.problem.data.n_rows, data.n_rows):
            field.advance(self._sample(size, worst), places=2)
            if unsettled and not self._is_spent():
                unsettled = self._try_moves(field, [field.problem.data], Moves.IDLE)
        if len(field.contenders()) > 1:
            field.advance(data, places=2, tol=DEFAULT_TOL)
        return field

    def _sample(self, size: int, keep: Array | None = None) -> Data:
        data = self._problem.data
        return data if 2 * size > data.n_rows else data.sample(size, keep)

    def _heats(self, first: Data, last: int, keep: Array | None = None) -> list[Data]:
        if last < 1.5 * first.n_rows:
            return [first]
        last = min(last, self._problem.data.n_rows)
        return [first, self._sample(math.isqrt(first.n_rows * last), keep), self._sample(last, keep)]

    def _race_starts(
        self, field: Field, heats: Sequence[Data], round_cost: float, n_finalists: int
    ) -> None:
        model, wanted, block = self._problem.model, self._settings.n_init, self._scouts.block()
        affordable = round_cost // (self._scouts.n_rows * model.row_cost + model.step_cost)
        per_round = MOST_STARTS if wanted else int(np.clip(affordable, FEWEST_STARTS, MOST_STARTS))
        for _ in range(math.ceil(wanted / per_round) if wanted else MOST_ROUNDS):
            count = min(per_round, wanted - self._n_starts) if wanted else per_round
            self._n_starts += count
            stack = model.starts(block, count, self._settings.start_kinds, self._rng)
            for runner in race(self._problem, heats, stack, n_finalists, field.blur):
                field.enter(runner.params, runner.n_starts)
            agreed = sum(summit.n_starts for summit in field.contenders()) >= AGREEMENT
            agreed |= len(field.summits) == 1
            if field.stopped or (not wanted and (agreed or self._is_spent())):
                return

    def _try_moves(self, field: Field, heats: Sequence[Data], which: Moves) -> bool:
        """Move while that helps. False if, in the end, no move was even worth trying."""
        for _ in range(MOST_MOVE_ROUNDS):
            before = field.leader
            if field.stopped:
                break
            moves = self._problem.model.moves(before.params, heats[0], N_MOVES, which)
            if moves is None:
                return False
            runners = race(self._problem, heats, moves, 2, field.blur)
            if not any(field.enter(runner.params, 0) for runner in runners):
                break
            self._n_moves += 1
            field.note_improvement(field.leader.log_likelihood - before.log_likelihood)
        return True

    def _is_spent(self) -> bool:
        problem = self._problem
        budget = max(BUDGET_PASSES * problem.data.n_rows, LEAST_BUDGET / problem.model.row_cost)
        return problem.meter.rows > budget


def _ladder(first: int, n_rows: int) -> list[int]:
    """Sample sizes after `first`, in equal ratios, up to and with `n_rows`."""
    n_rungs = math.ceil(math.log(n_rows / first, GROWTH))
    return [round(first * (n_rows / first) ** (rung / n_rungs)) for rung in range(1, n_rungs + 1)]
