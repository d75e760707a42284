"""The loop of every fit: it accepts steps, keeps the history, reports progress and stops."""

import math
from collections.abc import Callable
from typing import NamedTuple

from latentia.core.protocols import EMModel
from latentia.core.tree import Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain, Rule
from latentia.engine.stopping import Reason, resolution


class Step(NamedTuple):
    """An accepted step, as a callback sees it."""

    iteration: int
    log_likelihood: float
    remaining: float
    """An estimate of the nats still to come; infinite until there is one."""
    params: Tree
    n_rows: int
    """Fewer than the data's while the search works on a sample."""
    tol: float
    max_iter: int


type Callback = Callable[[Step], object]
"""Called after each step of each climb. Returning True stops the fit."""


class Climb:
    """An ascent from one start. It can be run again, to a tighter tolerance."""

    def __init__(self, problem: Problem[EMModel], rule: Rule, start: Tree) -> None:
        self.problem, self.rule = problem, rule
        self.point = problem.evaluate(start)
        self.history = [self.point.log_likelihood]
        self.expected_gain = ExpectedGain(math.inf, math.inf)
        self.path = [start] if problem.keep_path else []
        self.refused: Point | None = None
        """The step that ended the climb by leading down."""
        if math.isfinite(self.point.log_likelihood):
            rule.start(self.point, problem)

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @property
    def has_failed(self) -> bool:
        return not math.isfinite((self.refused or self.point).log_likelihood)

    def run(self, tol: float, max_iter: int, callback: Callback | None = None) -> Reason:
        while self.n_iter < max_iter and not self.has_failed:
            if self._is_within(tol):
                return Reason.CONVERGED
            trial = None
            for params in self.rule.propose():  # the M-step, or a bolder guess
                trial = self.problem.evaluate(params)  # the E-step
                if trial.log_likelihood >= self.point.log_likelihood:
                    break
            if trial is None:
                return Reason.NOT_FINITE
            if not math.isfinite(trial.log_likelihood) or (tol > 0 and self._has_fallen_to(trial)):
                self.refused = trial  # with a right M-step, a fall is the parameters' rounding
                return Reason.NOT_FINITE if self.has_failed else Reason.CONVERGED
            self.point, self.expected_gain = trial, self.rule.accept(trial)
            self.history.append(trial.log_likelihood)
            if self.path:
                self.path.append(trial.params)
            if callback and callback(self._step(tol, max_iter)) is True:
                return Reason.CALLBACK
        return Reason.NOT_FINITE if self.has_failed else Reason.MAX_ITER

    def _step(self, tol: float, max_iter: int) -> Step:
        params, _, log_likelihood = self.point
        remaining, n_rows = self.expected_gain.remaining, self.problem.data.n_rows
        return Step(self.n_iter, log_likelihood, remaining, params, n_rows, tol, max_iter)

    def _noise(self) -> float:
        data = self.problem.data
        return resolution(self.point.log_likelihood, data.n_rows * data.row_weight)

    def _is_within(self, tol: float) -> bool:
        next_gain, remaining = self.expected_gain
        return tol > 0 and (remaining <= tol or next_gain <= self._noise())

    def _has_fallen_to(self, trial: Point) -> bool:
        fall = self.point.log_likelihood - trial.log_likelihood
        return self.problem.model.monotone and not fall <= self._noise()
