"""Subsampled Newton steps: the gradient is from all the rows, and the curvature from a sample."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree
from latentia.engine.curvature import Curvature
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain
from latentia.engine.spaces import Slope, Space
from latentia.engine.stopping import PATIENCE
from latentia.errors import Infeasible

MOST_STEPS = 60
LESS_DAMPING, MORE_DAMPING = (
    0.5,
    4.0,
)  # after a step that rose at the first try, and after any other
ENOUGH = 1e-4  # of EM's gain at the first step, and of all that has been gained


class SubsampledNewton:
    """Wraps a space, so that its first guess at a step goes to the maximum of a tilted sample.

    The tilt is a linear term that gives the sample the full gradient. So the sample sets only the
    curvature, and the climb still ends on the maximum of all the rows.

    That curvature is off by about 1/√rows of the complete data's. Where the surface is flatter
    than that, the tilted sample has no maximum nearby, so a ridge penalty of that size is added.
    """

    def __init__(self, space: Space, sample: Problem[EMModel], curvature: Curvature | None) -> None:
        self._space, self._sample, self._curvature = space, sample, curvature
        self._step: Array | None = None
        self._em_gain = self._em_gain_left = 0.0
        self._damping, self._n_tried = 1 / LESS_DAMPING, 0

    def slope_at(self, point: Point, position: Array | None) -> tuple[Array, Slope] | None:
        if (seen := self._space.slope_at(point, position)) is None:
            self._step = self._curvature = None
            return None
        self._position, slope = seen
        self._damping *= MORE_DAMPING if self._n_tried > 1 else LESS_DAMPING
        self._n_tried = 0
        self._em_gain = self._em_gain_left = slope.em_gain
        self._step = slope.em_step
        with suppress(Infeasible):
            self._step = self._step_on_sample(point.params, slope)
        return self._position, Slope(slope.gradient, self._step)

    def _step_on_sample(self, params: Tree, slope: Slope) -> Array:
        ridge = self._damping / math.sqrt(self._sample.data.n_rows)

        def on_sample(position: Array, params: Tree) -> Slope:
            if (
                seen := copy(self._space).slope_at(self._sample.evaluate(params), position)
            ) is None:
                raise Infeasible("too far to compare")
            return seen[1].minus(self.complete_data_fall(position - self._position, params), ridge)

        self._curvature = curvature = self._curvature or Curvature(len(self._position))
        here, offset = self._position, on_sample(self._position, params).minus(slope)
        length, gained = 1.0, 0.0
        for _ in range(MOST_STEPS):
            step = length * curvature.newton_step(slope)
            if not (expected_gain := slope.gradient @ step) > 0:
                curvature.forget()
                continue
            if expected_gain < ENOUGH * gained and slope.em_gain < ENOUGH * self._em_gain:
                break
            try:
                after = on_sample(here + step, self._space.params(here + step)).minus(offset)
            except Infeasible:
                length *= 0.3
                continue
            curvature.learn(step, length, slope, after)
            # Slopes alone say how much it rose, by the trapezoid rule.
            if (rise := (expected_gain + after.gradient @ step) / 2) > 0:
                here, slope, length, gained = here + step, after, 1.0, gained + float(rise)
            else:
                length *= 0.5
        if not gained:
            raise Infeasible("no way up")
        self._em_gain_left = slope.em_gain
        return here - self._position

    def expected_gain(self, newton_gain: float) -> ExpectedGain:
        """Slow directions have been followed on the sample, so only what is left needs patience."""
        undamped = 3 * newton_gain * max(self._damping, 1)
        return ExpectedGain(self._em_gain, max(PATIENCE * self._em_gain_left, undamped))

    def params(self, position: Array) -> Tree:
        self._n_tried += 1
        return self._space.params(position)

    def complete_data_fall(self, step: Array, params: Tree) -> Slope:
        return self._space.complete_data_fall(step, params)

    def safe_steps(self) -> Iterator[tuple[float, Array, Tree]]:
        if (step := self._step) is not None:
            for length in 1.0, 0.3:
                position = self._position + length * step
                with suppress(Infeasible):
                    yield length, position, self.params(position)
        yield from self._space.safe_steps()
