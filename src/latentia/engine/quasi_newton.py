"""Quasi-Newton steps, for any model that has a gradient."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from latentia.engine.problem import Point
from latentia.engine.rules import Outlook
from latentia.engine.spaces import Slope, Space
from latentia.engine.stopping import PATIENCE
from latentia.errors import Infeasible
from latentia.tree import Array, Tree


class _Curvature:
    """Limited-memory BFGS, in compact form, whose first guess at a step is EM's."""

    MEMORY = 40
    MOST_CELLS = 1 << 22

    def __init__(self, size: int) -> None:
        self._capacity = min(self.MEMORY, max(4, self.MOST_CELLS // max(size, 1)))
        self._steps, self._gradients, self._em_steps = np.empty((3, self._capacity, size))
        self._diagonal, self._stretches = np.empty((2, self._capacity))
        # The inverse of triu(steps @ gradients.T) in order of age, stored in order of slot.
        self._inverse = np.zeros((self._capacity, self._capacity))
        self.n_pairs = 0

    def forget(self) -> None:
        self.n_pairs = 0

    def learn(self, step: Array, fall: Slope) -> None:
        """Remember that the slope fell by `fall` over `step`, in place of the oldest pair."""
        slot = self.n_pairs % self._capacity
        self.n_pairs += 1
        used = slice(min(self.n_pairs, self._capacity))
        self._steps[slot], self._gradients[slot], self._em_steps[slot] = step, *fall
        products, inverse = self._steps[used] @ fall.gradient, self._inverse[used, used]
        inverse[slot], inverse[:, slot] = 0.0, 0.0
        inverse[:, slot] = inverse @ products / -products[slot]
        inverse[slot, slot], self._diagonal[slot] = 1 / products[slot], products[slot]
        self._stretches[slot] = products[slot] / max(
            fall.gradient @ fall.em_step, products[slot] / 100
        )

    def newton_step(self, slope: Slope) -> Array:
        used = slice(min(self.n_pairs, self._capacity))
        steps, inverse = self._steps[used], self._inverse[used, used]
        shares = inverse @ (steps @ slope.gradient)
        step: Array = slope.em_step - shares @ self._em_steps[used]
        if self.n_pairs:  # in directions not yet seen, expect EM to be as slow as in those seen
            step *= max(1.0, self._stretches[used].sum() / len(steps))
        step += ((self._diagonal[used] * shares - self._gradients[used] @ step) @ inverse) @ steps
        return step


class QuasiNewton:
    """BFGS, at one pass a step like EM.

    The curvature is kept positive, so that, unlike a search for a fixed point, the method is
    repelled by saddles.
    """

    LEAST_CURVATURE = 0.1  # of the curvature expected, which bounds how fast steps lengthen
    LENGTHS, LEAST_LENGTH = (1.0, 0.3, 0.1), 1e-5

    _direction: Array

    def __init__(self, space: Space) -> None:
        self._space = space
        self._curvature: _Curvature | None = None

    def start(self, point: Point) -> None:
        self._here: tuple[Array, Slope] | None = None
        self._space.look(point, None)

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

    def accept(self, point: Point) -> Outlook:
        before, self._here = self._here, self._space.look(point, self._proposed)
        if self._here is None:
            self._curvature = None
            return Outlook(math.inf, math.inf)
        position, slope = self._here
        self._curvature = curvature = self._curvature or _Curvature(len(position))
        if before:
            self._learn(curvature, position - before[0], before[1], slope)
        self._direction = curvature.newton_step(slope)
        em_gain = abs(float(slope.gradient @ slope.em_step))
        newton_gain = float(slope.gradient @ self._direction)
        if not newton_gain > 0:
            curvature.forget()
        stalled = self._length < self.LEAST_LENGTH  # the gradient is no more than its own error
        return Outlook(0.0 if stalled else em_gain, max(PATIENCE * em_gain, 10 * newton_gain))

    def _learn(self, curvature: _Curvature, step: Array, before: Slope, after: Slope) -> None:
        """Powell's damping: where the surface bends up, learn that it is merely flatter."""
        expected = self._length * float(step @ before.gradient)
        gradient, em_step = before.gradient - after.gradient, before.em_step - after.em_step
        seen = float(step @ gradient)
        if not expected > 0:
            return
        if seen < self.LEAST_CURVATURE * expected:
            trust = (1 - self.LEAST_CURVATURE) * expected / (expected - seen)
            gradient = trust * gradient + (1 - trust) * self._length * before.gradient
            em_step = trust * em_step + (1 - trust) * self._length * before.em_step
        curvature.learn(step, Slope(gradient, em_step))
