"""The maxima found so far, ranked, as they move from a sample to all the rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from latentia.engine.driver import Climb, Step
from latentia.engine.problem import Problem
from latentia.engine.race import score_rows
from latentia.engine.result import OtherMaximum
from latentia.engine.rules import RULES, Rule
from latentia.engine.settings import DEFAULT_TOL, Settings
from latentia.protocols import Data, SearchableModel
from latentia.tree import Tree

# On a sample, in nats of that sample: its maximum is only a start for the next one.
SAMPLE_TOL, SAMPLE_SAME, SAMPLE_MAX_ITER = 2.0, 0.1, 100
SAME = 5 * DEFAULT_TOL


@dataclass(eq=False)
class Summit:
    climb: Climb
    charge: float
    n_starts: int

    @property
    def log_likelihood(self) -> float:
        return self.climb.point.log_likelihood

    @property
    def score(self) -> float:
        return self.log_likelihood - self.charge


class Field:
    def __init__(self, problem: Problem[SearchableModel], settings: Settings) -> None:
        self.problem, self._settings = problem, settings
        self.summits: list[Summit] = []
        """Distinct maxima of the present rows, best first."""
        self.stopped = False
        """Once the callback has asked to stop, no climb takes another step."""
        self._left_behind: list[OtherMaximum] = []

    @property
    def leader(self) -> Summit:
        return self.summits[0]

    @property
    def on_sample(self) -> bool:
        return self.problem.data.row_weight > 1

    def enter(self, start: Tree, n_starts: int, rule: Rule | None = None) -> bool:
        """Climb from `start`. True if that finds a new leader."""
        problem, settings = self.problem, self._settings
        climb = Climb(problem, rule or RULES[settings.algorithm](problem.model), start)
        if self.on_sample:
            unit = problem.data.row_weight
            tol, same, max_iter = SAMPLE_TOL * unit, SAMPLE_SAME * unit, SAMPLE_MAX_ITER
        else:
            tol, max_iter = max(settings.tol, DEFAULT_TOL), settings.max_iter
            same = max(SAME, tol)
        to_beat = self.leader.score if self.summits else -math.inf

        def should_stop(step: Step) -> bool:
            self.stopped |= bool(settings.callback and settings.callback(step) is True)
            hopeless = step.iteration > 2 and step.log_likelihood + step.remaining < to_beat - same
            return self.stopped or (hopeless and self.on_sample)

        climb.run(tol, 0 if self.stopped else max_iter, should_stop)
        charge = float(problem.model.charge(climb.point.params, problem.data))
        summit = Summit(climb, charge, n_starts)
        for index, known in enumerate(self.summits):
            if abs(known.score - summit.score) <= same:
                better = max(
                    known, summit, key=lambda each: each.score - same / 100 * (each is summit)
                )
                self.summits[index] = replace(better, n_starts=known.n_starts + n_starts)
                return False
        self.summits.append(summit)
        self.summits.sort(key=lambda each: -each.score)
        return self.leader is summit

    def contenders(self) -> list[Summit]:
        """The leader, and any maximum that more rows might yet rank above it."""
        if not self.on_sample or len(self.summits) == 1:
            return self.summits[:1]
        best, *others = (score_rows(self.problem, s.climb.point.params) for s in self.summits)
        unit = self.problem.data.row_weight
        return [self.leader] + [
            summit
            for summit, scores in zip(self.summits[1:], others, strict=True)
            if self.leader.score - summit.score < unit * (1 + 2 * np.linalg.norm(scores - best))
        ]

    def advance(self, data: Data, places: int) -> None:
        """Take the contenders to more rows, each with the curvature that it has learned."""
        going = self.contenders()[:places]
        self._left_behind += self._describe([s for s in self.summits if s not in going])
        self.problem, self.summits = self.problem.on(data), []
        for summit in going:
            self.enter(summit.climb.point.params, summit.n_starts, summit.climb.rule)

    def note_improvement(self, nats: float) -> None:
        self._left_behind = [replace(m, shortfall=m.shortfall + nats) for m in self._left_behind]

    def others(self) -> tuple[OtherMaximum, ...]:
        seen = self._left_behind + self._describe(self.summits[1:])
        return tuple(sorted(seen, key=lambda maximum: maximum.shortfall))

    def _describe(self, summits: list[Summit]) -> list[OtherMaximum]:
        best = self.leader.log_likelihood
        return [
            OtherMaximum(best - s.log_likelihood, s.n_starts, s.charge > 0, self.on_sample)
            for s in summits
        ]
