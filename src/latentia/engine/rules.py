"""Update rules. They only propose parameters: the driver evaluates, accepts and stops."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from latentia import tree
from latentia.engine.problem import Point
from latentia.engine.stopping import PATIENCE, still_to_come
from latentia.errors import InfeasibleStatistics
from latentia.protocols import Model
from latentia.tree import Array, Tree


class Outlook(NamedTuple):
    """What a rule expects, in nats."""

    next_gain: float
    remaining: float


class Rule(Protocol):
    def start(self, point: Point) -> None:
        """Begin a climb at `point`. It may be on a larger sample than the last climb."""

    def propose(self) -> Iterator[Tree]:
        """Parameters to try in turn, until one is no worse. The last is the plain EM step."""

    def accept(self, point: Point) -> Outlook:
        """Move to the latest proposal."""


class Plain:
    """The textbook iteration."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def start(self, point: Point) -> None:
        self._point, self._gain = point, 0.0

    def propose(self) -> Iterator[Tree]:
        yield self._model.m_step(self._point.statistics, self._point.params)

    def accept(self, point: Point) -> Outlook:
        gain = point.log_likelihood - self._point.log_likelihood
        outlook = Outlook(abs(gain), still_to_come(gain, self._gain))
        self._point, self._gain = point, gain
        return outlook


class _Slope(NamedTuple):
    """A direction of ascent in the statistics, in two forms."""

    gradient: Array
    em_step: Array
    """The gradient times the inverse of the complete-data information."""


class _Curvature:
    """Limited-memory BFGS, in compact form, whose first guess at a step is EM's."""

    MEMORY = 40
    MOST_CELLS = 1 << 22

    def __init__(self, size: int) -> None:
        self._capacity = min(self.MEMORY, max(4, self.MOST_CELLS // size))
        self._steps, self._gradients, self._em_steps = np.empty((3, self._capacity, size))
        self._diagonal, self._stretches = np.empty((2, self._capacity))
        # The inverse of triu(steps @ gradients.T) in order of age, stored in order of slot.
        self._inverse = np.zeros((self._capacity, self._capacity))
        self.n_pairs = 0

    def forget(self) -> None:
        self.n_pairs = 0

    def learn(self, step: Array, fall: _Slope) -> None:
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

    def newton_step(self, slope: _Slope) -> Array:
        used = slice(min(self.n_pairs, self._capacity))
        steps, inverse = self._steps[used], self._inverse[used, used]
        shares = inverse @ (steps @ slope.gradient)
        step: Array = slope.em_step - shares @ self._em_steps[used]
        if self.n_pairs:  # in directions not yet seen, expect EM to be as slow as in those seen
            step *= max(1.0, self._stretches[used].sum() / len(steps))
        step += ((self._diagonal[used] * shares - self._gradients[used] @ step) @ inverse) @ steps
        return step


class QuasiNewton:
    """BFGS on the log-likelihood as a function of the statistics s, where θ = M(s).

    EM's own step is E(θ) - s, and the gradient is, to first order, the change that this step
    makes in the natural parameters, so a step costs one pass like EM's. Every proposal goes
    through the M-step, which keeps the constraints. The curvature is kept positive, so that,
    unlike a search for a fixed point, the method is repelled by saddles.
    """

    LEAST_CURVATURE = 0.1  # of the curvature expected, which bounds how fast steps lengthen
    LENGTHS = (1.0, 0.3, 0.1)

    _position: Array
    _direction: Array

    def __init__(self, model: Model) -> None:
        self._model = model
        self._curvature: _Curvature | None = None
        self._anchor: Tree | None = None

    def start(self, point: Point) -> None:
        self._slope: _Slope | None = None
        self._look_from(point)

    def _look_from(self, point: Point) -> bool:
        """Find where plain EM leads. False if the old statistics can no longer be compared."""
        model, self._layout = self._model, point.statistics
        restated = self._anchor and model.restate(point.statistics, point.params, self._anchor)
        if not restated:
            self._anchor, self._slope = point.params, None
            if self._curvature:
                self._curvature.forget()
        self._plain = model.m_step(point.statistics, point.params)
        self._expected = tree.flatten(restated or point.statistics)
        return bool(restated)

    def propose(self) -> Iterator[Tree]:
        assert self._anchor is not None
        if self._slope and self._curvature and self._curvature.n_pairs:
            for length in self.LENGTHS:
                self._proposed, self._length = self._position + length * self._direction, length
                try:
                    statistics = tree.unflatten(self._proposed, self._layout)
                    yield self._model.m_step(statistics, self._anchor)
                except InfeasibleStatistics:
                    continue
            self._curvature.forget()
        self._proposed, self._length = self._expected, 1.0
        yield self._plain

    def accept(self, point: Point) -> Outlook:
        if not self._look_from(point):
            return Outlook(math.inf, math.inf)
        gradient = self._natural(self._plain) - self._natural(point.params)
        slope = _Slope(gradient, self._expected - self._proposed)
        self._curvature = self._curvature or _Curvature(len(gradient))
        if self._slope:
            self._learn(self._curvature, self._proposed - self._position, self._slope, slope)
        self._position, self._slope = self._proposed, slope
        self._direction = self._curvature.newton_step(slope)
        em_gain, newton_gain = float(gradient @ slope.em_step), float(gradient @ self._direction)
        if not newton_gain > 0:
            self._curvature.forget()
        return Outlook(abs(em_gain), max(PATIENCE * abs(em_gain), 10 * newton_gain))

    def _natural(self, params: Tree) -> Array:
        assert self._anchor is not None
        return tree.flatten(self._model.natural(params, self._anchor))

    def _learn(self, curvature: _Curvature, step: Array, before: _Slope, after: _Slope) -> None:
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
        curvature.learn(step, _Slope(gradient, em_step))


RULES: dict[str, Callable[[Model], Rule]] = {"auto": QuasiNewton, "em": Plain}
