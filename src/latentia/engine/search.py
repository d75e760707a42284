"""From nothing to the best maximum: race starts, try moves, and grow the sample to all rows."""

import math
from collections.abc import Sequence

import numpy as np

from latentia.engine.driver import Climb
from latentia.engine.field import Field, Summit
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
FEWEST_STARTS, MOST_STARTS, MOST_ROUNDS = 8, 64, 8
ROUND_COST = 300_000  # of one step of one round of starts
AGREEMENT = 3  # rounds that must end on the best maximum
N_FINALISTS, N_CARRIED = 3, 2
N_MOVES, N_MOVE_FINALISTS, MOST_MOVE_ROUNDS = 12, 3, 50
# Optional searching ends after this many passes over all the rows, or this cost if it is more.
BUDGET_PASSES, LEAST_BUDGET = 100, 3e8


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
        """Passes are cheap, so every finalist is climbed to the top, and moves are always tried."""
        rows = self._scouts
        field = Field(self._problem.on(rows), self._settings, rows, DEFAULT_TOL)
        self._improve(field, self._race_starts(field, [rows], ROUND_COST), [rows], Moves.ALWAYS)
        if 2 * field.leader.n_starts < self._n_starts or len(field.summits) > 1:
            self._persist(field, [rows])
        return field

    def _search_large(self) -> Field:
        model, data, few = self._problem.model, self._problem.data, self._scouts.n_rows
        enough = max(few, ROWS_PER_PARAMETER * model.n_parameters)
        working = max(enough, round(FREE_COST / model.row_cost))
        # A sample's maximum is half a nat a parameter from the truth, so climbs can be as rough.
        tol = model.n_parameters / 2
        field = Field(self._problem.on(self._sample(working)), self._settings, self._scouts, tol)
        self._race_starts(field, self._heats(self._scouts, enough), ROUND_COST / 4)

        # The rows that fit worst join every later sample, so that no rare group is missed.
        scores = score_rows(self._problem, field.leader.params)
        worst = np.flatnonzero(scores <= np.partition(scores, few // 4)[few // 4])[:few]
        field.advance(self._sample(working, worst), places=N_FINALISTS)
        heats = self._heats(data.sample(few, worst), enough, worst)
        if self._improve(field, field.leader, heats, Moves.IF_STRAINED):
            self._persist(field, heats)

        idle = self._improve(field, field.leader, [field.problem.data], Moves.IF_IDLE)
        for size in _ladder(field.problem.data.n_rows, data.n_rows):
            field.advance(self._sample(size, worst), places=N_CARRIED)
            if idle and not self._is_spent():
                idle = self._improve(field, field.leader, [field.problem.data], Moves.IF_IDLE)
        if len(field.contenders()) > 1:
            field.advance(data, places=N_CARRIED, tol=DEFAULT_TOL)
        return field

    def _sample(self, size: int, keep: Array | None = None) -> Data:
        data = self._problem.data
        return data if 2 * size > data.n_rows else data.sample(size, keep)

    def _heats(self, first: Data, last: int, keep: Array | None = None) -> list[Data]:
        if last < 1.5 * first.n_rows:
            return [first]
        last = min(last, self._problem.data.n_rows)
        return [first, self._sample(math.isqrt(first.n_rows * last), keep), self._sample(last, keep)]

    def _persist(self, field: Field, heats: Sequence[Data]) -> None:
        """Among many maxima, search afresh until several rounds have ended on the best."""
        for _ in range(0 if self._settings.n_init else MOST_ROUNDS):
            if field.leader.n_visits >= AGREEMENT or field.stopped or self._is_spent():
                return
            self._improve(field, self._race_starts(field, heats, ROUND_COST), heats, Moves.ALWAYS)

    def _race_starts(self, field: Field, heats: Sequence[Data], cost: float) -> Summit:
        """One round of starts, or the number that the user asked for. Returns where the best led."""
        model, block, reached = self._problem.model, self._scouts.block(), []
        affordable = cost // (self._scouts.n_rows * model.row_cost + model.step_cost)
        count = self._settings.n_init or int(np.clip(affordable, FEWEST_STARTS, MOST_STARTS))
        self._n_starts += count
        for done in range(0, count, MOST_STARTS):
            size, kinds = min(MOST_STARTS, count - done), self._settings.start_kinds
            stack = model.starts(block, size, kinds, self._rng)
            runners = race(self._problem, heats, stack, N_FINALISTS, field.blur)
            reached += [field.enter(runner.params, runner.n_starts) for runner in runners]
        return max(reached, key=lambda summit: summit.score)

    def _improve(self, field: Field, summit: Summit, heats: Sequence[Data], when: Moves) -> bool:
        """Move from `summit` while that helps. False if in the end there was no move to try."""
        moves, best_before = None, field.leader.log_likelihood
        for _ in range(MOST_MOVE_ROUNDS):
            if field.stopped or (summit.n_visits and when is Moves.ALWAYS):
                break
            moves = self._problem.model.moves(summit.params, heats[0], N_MOVES, when)
            if moves is None:
                break
            runners = race(self._problem, heats, moves, N_MOVE_FINALISTS, field.blur)
            reached = (field.enter(runner.params, 0) for runner in runners)
            higher = next((s for s in reached if field.beats(s, summit)), None)
            if higher is None:
                break
            summit = higher
            self._n_moves += 1
        summit.n_visits += 1
        field.note_improvement(field.leader.log_likelihood - best_before)
        return moves is not None

    def _is_spent(self) -> bool:
        problem = self._problem
        budget = max(BUDGET_PASSES * problem.data.n_rows, LEAST_BUDGET / problem.model.row_cost)
        return problem.meter.rows > budget


def _ladder(first: int, n_rows: int) -> list[int]:
    """Sample sizes after `first`, in equal ratios, up to and with `n_rows`."""
    n_rungs = math.ceil(math.log(n_rows / first, GROWTH))
    return [round(first * (n_rows / first) ** (rung / n_rungs)) for rung in range(1, n_rungs + 1)]
