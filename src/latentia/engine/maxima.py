"""The finished climbs on one set of rows, for any model: which maxima, and which is highest."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb, Step
from latentia.engine.problem import Problem
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason

PACE_STEPS = 5  # since accelerated steps gain unevenly


def disagree(ends: Iterable[object]) -> bool:
    """Whether some climbs or short runs ended in different places."""
    return len(set(ends)) > 1


class Climber:
    """How a model's climbs begin and run. Once the callback says stop, none takes another step."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.stopped = settings, False

    def begin(self, problem: Problem[EMModel], start: Tree) -> Climb:
        return Climb(problem, make_rule(self.settings.algorithm, problem.model), start)

    def run(self, climb: Climb, tol: float, bar: float = -math.inf) -> tuple[Climb, Reason]:
        """Run `climb`, and give it up if, at its pace, it would not reach the objective `bar`."""
        settings, row_weight = self.settings, climb.problem.data.row_weight
        is_rough = row_weight > 1 and tol > settings.policy.rough_tol
        max_iter = settings.policy.sample_max_iter if is_rough else settings.max_iter

        def should_stop(step: Step) -> bool:
            self.stopped = bool(settings.callback and settings.callback(step) is True)
            earlier = climb.history[max(step.iteration - PACE_STEPS, 0)]
            projected_score = step.log_likelihood + settings.policy.horizon * (
                step.log_likelihood - earlier
            )
            return self.stopped or bool(step.iteration >= PACE_STEPS and projected_score < bar)

        if self.stopped:
            return climb, Reason.CALLBACK
        is_watched = settings.callback or bar > -math.inf
        return climb, climb.run(tol * row_weight, max_iter, should_stop if is_watched else None)

    def nats(self, tol: float, climb: Climb) -> float:
        """`tol`, in the units of the climb's objective."""
        return tol * climb.problem.data.row_weight

    def degeneracy_penalty(self, climb: Climb) -> float:
        return 0.0

    def row_scores(self, climb: Climb) -> Array | None:
        """The log-densities of a fixed set of rows. With None, maxima differ by height alone."""
        return None


@dataclass(eq=False)
class Maximum:
    climb: Climb
    reason: Reason
    degeneracy_penalty: float
    row_scores: Array | None
    starts: set[int] = field(default_factory=set)
    """The numbers of the starts that led here."""

    @property
    def params(self) -> Tree:
        return self.climb.point.params

    @property
    def log_likelihood(self) -> float:
        return self.climb.point.log_likelihood

    @property
    def score(self) -> float:
        return self.log_likelihood - self.degeneracy_penalty

    def as_other(self, height: float, estimated: bool, starts: set[int]) -> OtherMaximum:
        shortfall = height - self.log_likelihood
        return OtherMaximum(shortfall, len(starts), self.degeneracy_penalty > 0, estimated)


class Maxima:
    """Each climb goes to within `rough_tol`, and one that sets a record there goes on to `tol`.

    What becomes of a climb depends only on those before it, so more climbs never end lower.
    """

    def __init__(self, climber: Climber, tol: float, rough_tol: float) -> None:
        self._climber, self._tol, self._rough_tol = climber, tol, tol and max(tol, rough_tol)
        self._record = -math.inf
        self.ranked: list[Maximum] = []

    @property
    def best(self) -> Maximum:
        return self.ranked[0]

    def enter(self, climb: Climb, starts: set[int], may_drop: bool = False) -> Maximum | None:
        """Finish `climb`, at a new maximum or a known one. With `may_drop`, only if it keeps up."""
        bar = (
            self.best.score - self._resolution(self.best) if may_drop and self.ranked else -math.inf
        )
        found = self._assess(*self._climber.run(climb, self._rough_tol, bar))
        if found.reason is not Reason.CONVERGED and climb.problem.data.row_weight == 1:
            starts = set()  # they were not climbed to the end
        duplicate = next((known for known in self.ranked if self._is_same(known, found)), None)
        if (
            duplicate is None
            and found.reason is Reason.CALLBACK
            and self.ranked
            and found.score < bar
        ):
            return None
        known_score = (
            duplicate.score + self._climber.nats(self._tol, climb) if duplicate else -math.inf
        )
        if duplicate and found.row_scores is not None and found.score <= known_score:
            duplicate.starts |= starts
            return duplicate
        if found.score > self._record:
            self._record = found.score
            if self._tol < self._rough_tol:
                found = self._assess(*self._climber.run(found.climb, self._tol))
        if duplicate is None:
            self.ranked.append(duplicate := found)
        elif found.score > duplicate.score:
            vars(duplicate).update(vars(found), starts=duplicate.starts)
        duplicate.starts |= starts
        self.ranked.sort(key=lambda maximum: -maximum.score)
        return duplicate

    def _assess(self, climb: Climb, reason: Reason) -> Maximum:
        return Maximum(
            climb, reason, self._climber.degeneracy_penalty(climb), self._climber.row_scores(climb)
        )

    def _resolution(self, maximum: Maximum) -> float:
        """Two rough climbs to one maximum usually end within this many nats of each other."""
        return self._climber.nats(max(self._rough_tol, 1e-9) / 5, maximum.climb)

    def _is_same(self, one: Maximum, other: Maximum) -> bool:
        return self._distance(one, other) < self._resolution(one)

    def _distance(self, one: Maximum, other: Maximum) -> float:
        """The squared gaps in log-density, summed over all the rows: twice a KL divergence."""
        if one.row_scores is None or other.row_scores is None:
            return abs(one.score - other.score)
        data = one.climb.problem.data
        return (
            float(np.mean((one.row_scores - other.row_scores) ** 2)) * data.n_rows * data.row_weight
        )

    def could_win(self, maximum: Maximum) -> bool:
        """Whether more rows than this sample's, or more steps, could make it the best."""
        row_weight = maximum.climb.problem.data.row_weight
        noise = 2 * math.sqrt(self._distance(self.best, maximum) * row_weight)
        return self.best.score - maximum.score <= self._resolution(maximum) + noise

    def report(self, n_starts: int) -> SearchReport:
        """The report of a search that has climbed all its starts on these rows."""
        height = self.best.log_likelihood
        others = tuple(m.as_other(height, True, m.starts) for m in self.ranked[1:])
        return SearchReport(n_starts, len(self.best.starts), others=others)
