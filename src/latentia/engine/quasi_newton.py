"""Quasi-Newton steps, for any model that has a gradient."""

import math
from collections.abc import Iterator
from contextlib import suppress

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree
from latentia.engine.curvature import Curvature
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain
from latentia.engine.spaces import Slope, Space
from latentia.engine.stopping import PATIENCE
from latentia.engine.subsampled_newton import SubsampledNewton
from latentia.errors import Infeasible


class QuasiNewton:
    """BFGS, at one pass a step like EM.

    The curvature is kept positive, so that, unlike a search for a fixed point, the method is
    repelled by saddles.
    """

    LENGTHS, LEAST_LENGTH = (1.0, 0.3, 0.1), 1e-5

    _direction: Array
    _proposed: Array | None

    def __init__(self, space: Space, patience: float = PATIENCE) -> None:
        self._space, self._patience = space, patience
        self._curvature: Curvature | None = None
        self._here: tuple[Array, Slope] | None = None

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        position, self._here = self._here[0] if self._here else None, None
        if (subsample := problem.subsample) is None:
            self._space.slope_at(point, None)
            return
        self._space = SubsampledNewton(self._space, subsample, self._curvature)
        self._curvature = None
        self._length, self._proposed = 1.0, position
        self.accept(point)

    def propose(self) -> Iterator[Tree]:
        if self._here and self._curvature and self._curvature.n_pairs:
            for length in self.LENGTHS:
                self._length, self._proposed = length, self._here[0] + length * self._direction
                with suppress(Infeasible):
                    yield self._space.params(self._proposed)
            self._curvature.forget()
        for length, position, params in self._space.safe_steps():
            self._length, self._proposed = length, position
            yield params

    def accept(self, point: Point) -> ExpectedGain:
        before, self._here = self._here, self._space.slope_at(point, self._proposed)
        if self._here is None:
            self._curvature = None
            return ExpectedGain(math.inf, math.inf)
        position, slope = self._here
        self._curvature = curvature = self._curvature or Curvature(len(position))
        if before:
            curvature.learn(position - before[0], self._length, before[1], slope)
        self._direction = curvature.newton_step(slope)
        newton_gain = float(slope.gradient @ self._direction)
        if not newton_gain > 0:
            curvature.forget()
        elif isinstance(self._space, SubsampledNewton):
            return self._space.expected_gain(newton_gain)
        em_gain = slope.em_gain
        stalled = self._length < self.LEAST_LENGTH  # the gradient is no more than its own error
        return ExpectedGain(
            0.0 if stalled else em_gain, max(self._patience * em_gain, 10 * newton_gain)
        )
