"""The maxima found so far, ranked, as they move from a sample to all the rows."""

import math
from dataclasses import dataclass, replace

from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb, Step
from latentia.engine.problem import Problem
from latentia.engine.race import score_rows
from latentia.engine.result import OtherMaximum
from latentia.engine.settings import Settings
from latentia.protocols import Data, SearchableModel
from latentia.tree import Array, Tree

SAMPLE_MAX_ITER = 50
PACE_STEPS, CATCH_UP_STEPS = 5, 50
LEAST_DISTANCE = 0.02


@dataclass(eq=False)
class Summit:
    climb: Climb
    n_starts: int
    charge: float
    row_scores: Array
    n_visits: int = 0
    """The rounds of the search that have ended here."""

    @property
    def params(self) -> Tree:
        return self.climb.point.params

    @property
    def log_likelihood(self) -> float:
        return self.climb.point.log_likelihood

    @property
    def score(self) -> float:
        return self.log_likelihood - self.charge


class Field:
    """`tol` is how closely each maximum is climbed, in nats of the rows in hand.

    Maxima are told apart by the log-densities that they give to the rows of `probe`.
    """

    def __init__(
        self, problem: Problem[SearchableModel], settings: Settings, probe: Data, tol: float
    ) -> None:
        self.problem, self.tol, self._settings, self._probe = problem, tol, settings, probe
        self.summits: list[Summit] = []
        """Distinct maxima of the rows in hand, best first."""
        self.stopped = False
        """Once the callback has asked to stop, no climb takes another step."""
        self._left_behind: list[OtherMaximum] = []

    @property
    def leader(self) -> Summit:
        return self.summits[0]

    @property
    def on_sample(self) -> bool:
        return bool(self.problem.data.row_weight > 1)

    @property
    def blur(self) -> float:
        """Two climbs to one maximum usually end within this many nats, and this distance."""
        return max(self.tol / 5, LEAST_DISTANCE)

    def enter(self, start: Tree, n_starts: int) -> Summit:
        """Climb from `start`, to a new summit or a known one."""
        rule = make_rule(self._settings.algorithm, self.problem.model)
        return self._rank(Climb(self.problem, rule, start), n_starts)

    def _rank(self, climb: Climb, n_starts: int) -> Summit:
        problem, callback = self.problem, self._settings.callback

        def should_stop(step: Step) -> bool:
            self.stopped |= bool(callback and callback(step) is True)
            return self.stopped or self._lags(climb.history)

        max_iter = climb.n_iter + SAMPLE_MAX_ITER if self.on_sample else self._settings.max_iter
        if not self.stopped:
            climb.run(self.tol * problem.data.row_weight, max_iter, should_stop)
        params = climb.point.params
        charge = float(problem.model.charge(params, problem.data))
        summit = Summit(climb, n_starts, charge, score_rows(problem.on(self._probe), params))
        twin = next((s for s in self.summits if self._distance(s, summit) < self.blur), None)
        if twin is None:
            self.summits.append(summit)
        else:
            twin.n_starts += n_starts
            if summit.score > twin.score + self.blur / 100:
                twin.climb, twin.charge, twin.row_scores = climb, charge, summit.row_scores
        self.summits.sort(key=lambda each: -each.score)
        return twin or summit

    def _lags(self, history: list[float]) -> bool:
        """Whether a rough climb is too far behind the leader to catch up at its present pace."""
        if not self.summits or self.blur == LEAST_DISTANCE or len(history) <= PACE_STEPS:
            return False
        pace = (history[-1] - history[-1 - PACE_STEPS]) / PACE_STEPS
        gap = self.leader.score - history[-1] - self.blur * self.problem.data.row_weight
        return gap > CATCH_UP_STEPS * pace

    def _distance(self, one: Summit, other: Summit) -> float:
        """The squared gaps in log-density, summed over the rows in hand: twice a KL divergence."""
        gaps = one.row_scores - other.row_scores
        return float(gaps @ gaps) * self.problem.data.n_rows / len(gaps)

    def beats(self, one: Summit, other: Summit) -> bool:
        """Whether `one` is higher by more than further rows or further steps could undo."""
        noise = 2 * math.sqrt(self._distance(one, other)) if self.on_sample else 0
        return one.score - other.score > self.problem.data.row_weight * (self.blur + noise)

    def contenders(self) -> list[Summit]:
        return [summit for summit in self.summits if not self.beats(self.leader, summit)]

    def advance(self, data: Data, places: int) -> None:
        """Take the contenders to more rows, or to a finer `tol`, with the curvature they know."""
        problem, going = self.problem.on(data), self.contenders()
        if data is self.problem.data:
            climbs = {summit: summit.climb for summit in going}
        else:
            # New rows choose among them, since the highest may only have fitted the most noise.
            climbs = {s: Climb(problem, s.climb.rule, s.params) for s in going[: 4 * places]}
            going = sorted(climbs, key=lambda s: s.charge - climbs[s].point.log_likelihood)
        going = going[:places]
        self._left_behind += self._describe([s for s in self.summits if s not in going], going[0])
        self.problem, self.summits = problem, []
        for summit in going:
            self._rank(climbs[summit], summit.n_starts)

    def note_improvement(self, nats: float) -> None:
        self._left_behind = [replace(m, shortfall=m.shortfall + nats) for m in self._left_behind]

    def others(self) -> tuple[OtherMaximum, ...]:
        seen = self._left_behind + self._describe(self.summits[1:], self.leader)
        return tuple(sorted(seen, key=lambda maximum: maximum.shortfall))

    def _describe(self, summits: list[Summit], kept: Summit) -> list[OtherMaximum]:
        best, estimated = kept.log_likelihood, self.on_sample or bool(self.blur > LEAST_DISTANCE)
        return [
            OtherMaximum(best - s.log_likelihood, s.n_starts, s.charge > 0, estimated)
            for s in summits
        ]
