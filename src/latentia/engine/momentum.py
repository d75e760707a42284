"""Momentum, for models with too many parameters to remember more than one step."""

import math
from collections import deque
from collections.abc import Iterator

from latentia.core.protocols import EMModel, MomentumModel
from latentia.core.tree import Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain, Rule


class Momentum:
    """Go on beyond the plain step, by a share of the last move (after Ang and Gillis, 2019).

    The share grows while that helps, and is cut when it does not.
    """

    FIRST_SHARE, APPROACH, CUT = 0.5, 0.1, 0.7

    def __init__(self, model: MomentumModel) -> None:
        self._model = model

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self._point, self._share = point, self.FIRST_SHARE
        self._previous: Tree | None = None

    def propose(self) -> Iterator[Tree]:
        plain = self._model.m_step(self._point.statistics, self._point.params)
        previous, self._previous = self._previous, plain
        if previous is not None:
            share, self._share = self._share, self._share + self.APPROACH * (1 - self._share)
            yield self._model.extrapolated(plain, previous, share)
            self._share = self.CUT * share
        yield plain

    def accept(self, point: Point) -> ExpectedGain:
        gain, self._point = point.log_likelihood - self._point.log_likelihood, point
        return ExpectedGain(abs(gain), math.inf)


class RelativeTolerance:
    """Another rule, whose outlook is the share of a loss that is still to be gained.

    The objective is minus that loss. Gains are compared between spans of steps, since with
    momentum they come unevenly.
    """

    SPAN, LEAST_SPANS, MOST_SPANS = 10, 5, 30

    def __init__(self, rule: Rule, least_loss: float) -> None:
        self._rule, self._least_loss = rule, least_loss

    def propose(self) -> Iterator[Tree]:
        return self._rule.propose()

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self._rule.start(point, problem)
        self._heights = deque([point.log_likelihood], 2 * self.SPAN + 1)

    def accept(self, point: Point) -> ExpectedGain:
        next_gain, heights = self._rule.accept(point).next_gain, self._heights
        heights.append(point.log_likelihood)
        if len(heights) <= 2 * self.SPAN:
            return ExpectedGain(next_gain, math.inf)
        earlier, later = heights[self.SPAN] - heights[0], abs(heights[-1] - heights[self.SPAN])
        spans = later / (earlier - later) if later < earlier else math.inf
        to_come = later * min(max(spans, self.LEAST_SPANS), self.MOST_SPANS)
        return ExpectedGain(next_gain, to_come / max(-heights[-1], self._least_loss))
