"""From nothing to the best maximum: race starts, try moves, and grow the sample to all rows."""

from collections.abc import Sequence

import numpy as np

from latentia import tree
from latentia.engine.driver import Climb
from latentia.engine.field import Field, Summit
from latentia.engine.problem import Problem
from latentia.engine.race import Runner, race
from latentia.engine.result import SearchReport
from latentia.engine.samples import Samples
from latentia.engine.settings import DEFAULT_TOL, Settings
from latentia.engine.stopping import Reason
from latentia.protocols import Data, SearchableModel
from latentia.tree import Tree

FEWEST_STARTS, MOST_STARTS = 8, 64  # in a round
ROUND_COST = 300_000  # of one step of all of a round's starts
DEAR_PASS = 1e7  # a table whose pass costs more is not small, however few its rows
MOST_ROUNDS, AGREEMENT = 8, 3  # rounds in all, and rounds that must end on the best maximum
N_FINALISTS, N_CARRIED = 3, 2  # climbs after a race, and on each larger sample
N_MOVES, MOST_MOVES_IN_A_ROW = 12, 50
SLOW_CLIMB, POLISH = 8, 20  # iterations
# Optional searching ends after this many passes over all the rows, or this cost if it is more.
BUDGET_PASSES, LEAST_BUDGET = 100, 3e8


class Search:
    def __init__(
        self,
        problem: Problem[SearchableModel],
        settings: Settings,
        rng: np.random.Generator,
        hints: Tree | None = None,
    ) -> None:
        self._problem, self._settings, self._rng = problem, settings, rng
        self._samples = Samples(problem)
        self._hints, self._n_starts, self._n_moves = hints, 0, 0

    def run(self) -> tuple[Climb, Reason, SearchReport]:
        first, row_cost = self._samples.first, self._problem.model.row_cost
        small = first.row_weight == 1 and first.n_rows * row_cost < DEAR_PASS
        small = small and self._problem.data.is_held
        field = self._search_small() if small else self._search_large()
        climb, settings, reason = field.leader.climb, self._settings, Reason.CALLBACK
        if not field.stopped:
            reason = climb.run(settings.tol, settings.max_iter, settings.callback)
        if reason is Reason.CONVERGED and self._samples.is_cheap(self._problem.data):
            # A few more steps are free, and keep rows on a boundary from turning on the path.
            climb.run(settings.tol / 1000, min(climb.n_iter + POLISH, settings.max_iter - 1))
        report = SearchReport(self._n_starts, field.leader.n_starts, self._n_moves, field.others())
        return climb, reason, report

    def _search_small(self) -> Field:
        """Passes are cheap, so every finalist is climbed to the top, and moves are always tried."""
        rows = self._samples.first
        field = Field(self._problem.on(rows), self._settings, rows, DEFAULT_TOL)
        self._run_round(field, [rows])
        disputed = 2 * field.leader.n_starts < self._n_starts or len(field.summits) > 1
        if disputed or self._settings.n_init:
            self._persist(field, [rows])
        while len(field.summits) > 1 and not field.stopped:
            shifts = self._problem.model.shifts(field.leader.params, rows)
            if self._higher(field, field.leader, [rows], shifts) is None:
                break
        return field

    def _search_large(self) -> Field:
        """Spend more than a few passes only on a sign that there are many maxima."""
        problem, samples = self._problem, self._samples
        field, ladder = self._open_field()
        is_short = problem.data.is_held and problem.data.n_rows < problem.model.sample_size
        if is_short and not self._settings.n_init:
            return field  # so few rows for each parameter that any move would seem to help
        self._look_further(field, ladder[0])
        for rows in ladder:
            if not rows.is_held:
                self._settle(field, 10 * DEFAULT_TOL)  # so that no maximum is climbed twice there
            if rows is not ladder[0]:
                field.advance(rows, N_CARRIED)
            # A part that has only fitted a sample's noise shows itself by a slow climb.
            leader = field.leader
            suspect = leader.climb.n_iter >= SLOW_CLIMB or leader.charge or samples.is_cheap(rows)
            if suspect and rows.is_held:
                self._improve(field, leader, [samples.block_of(rows)], only_idle=True)
        self._settle(field, DEFAULT_TOL)
        return field

    def _settle(self, field: Field, finest: float) -> None:
        """Climb more finely, for as long as there is more than one contender."""
        while len(field.contenders()) > 1 and field.tol > finest:
            field.tol /= 10
            field.advance(field.problem.data, N_CARRIED)

    def _open_field(self) -> tuple[Field, list[Data]]:
        """The first finalists, climbed on the first of the growing samples, and those samples."""
        problem, samples = self._problem, self._samples
        # A sample's maximum is half a nat a parameter from the truth, so climbs can be as rough.
        # With few parameters they are finer, which costs little and carries them over plateaus.
        size = max(problem.model.n_parameters, 1)
        field = Field(problem, self._settings, samples.first, size / 2 * min(1, size / 50))
        runners = self._race_starts(samples.heats(), field.blur, hurry=True)
        samples.keep_worst_rows(runners[0].params)
        ladder = samples.ladder()
        field.problem = problem.on(ladder[0])
        for runner in runners:
            field.enter(runner.params, runner.n_starts)
        return field, ladder

    def _look_further(self, field: Field, working: Data) -> None:
        heats = self._samples.heats()
        if self._settings.n_init:
            self._persist(field, heats)
        doubtful = len(field.summits) > 1 and field.leader.climb.n_iter >= SLOW_CLIMB
        doubtful = doubtful or self._is_strained(field, self._samples.screen())
        if doubtful and self._is_strained(field, working):
            self._improve(field, field.leader, heats)
            if self._is_strained(field, working):
                self._persist(field, heats)

    def _persist(self, field: Field, heats: Sequence[Data]) -> None:
        """Among many maxima, search afresh until several rounds have ended on the best."""
        while self._n_starts < (self._settings.n_init or 0) and not field.stopped:
            self._run_round(field, heats)
        for _ in range(0 if self._settings.n_init else MOST_ROUNDS):
            if field.leader.n_visits >= AGREEMENT or field.stopped or self._is_spent():
                return
            self._run_round(field, heats)

    def _run_round(self, field: Field, heats: Sequence[Data]) -> None:
        runners = self._race_starts(heats, field.blur)
        reached = [field.enter(runner.params, runner.n_starts) for runner in runners]
        self._improve(field, max(reached, key=lambda summit: summit.score), heats)

    def _race_starts(self, heats: Sequence[Data], blur: float, hurry: bool = False) -> list[Runner]:
        """The finalists of one round of starts."""
        model, settings, first = self._problem.model, self._settings, self._samples.first
        cost = first.n_rows * model.row_cost + model.step_cost
        fewest = FEWEST_STARTS if cost < 5 * DEAR_PASS else N_FINALISTS
        count = int(np.clip(ROUND_COST // (cost * (4 if hurry else 1)), fewest, MOST_STARTS))
        if settings.n_init:
            count, hurry = min(count, settings.n_init - self._n_starts), False
        stack = model.starts(first.block(), count, settings.start_kinds, self._rng)
        if self._hints:
            stack, self._hints = tree.concatenate([self._hints, stack]), None
        self._n_starts += tree.count(stack)
        return race(self._problem, heats, stack, N_FINALISTS, blur, hurry=hurry)

    def _improve(
        self, field: Field, summit: Summit, heats: Sequence[Data], *, only_idle: bool = False
    ) -> None:
        """Move from `summit` while that helps."""
        best_before = field.leader.log_likelihood
        for _ in range(MOST_MOVES_IN_A_ROW):
            if field.stopped or (summit.n_visits and not only_idle):
                break
            moves = self._problem.model.moves(summit.params, heats[0], N_MOVES, only_idle=only_idle)
            if (higher := self._higher(field, summit, heats, moves)) is None:
                break
            summit = higher
        summit.n_visits += 1
        field.note_improvement(field.leader.log_likelihood - best_before)

    def _higher(
        self, field: Field, summit: Summit, heats: Sequence[Data], moves: Tree | None
    ) -> Summit | None:
        """The first summit above `summit` that the best of `moves` lead to."""
        runners = race(self._problem, heats, moves, N_FINALISTS, field.blur) if moves else []
        reached = (field.enter(runner.params, 0) for runner in runners)
        higher = next((other for other in reached if field.beats(other, summit)), None)
        self._n_moves += higher is not None
        return higher

    def _is_strained(self, field: Field, rows: Data) -> bool:
        return self._problem.model.is_strained(field.leader.params, self._samples.block_of(rows))

    def _is_spent(self) -> bool:
        problem = self._problem
        budget = max(
            BUDGET_PASSES * problem.data.held.n_rows, LEAST_BUDGET / problem.model.row_cost
        )
        return problem.meter.rows > budget
