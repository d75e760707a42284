"""An estimate of the log-likelihood's curvature, from the steps of a climb."""

import numpy as np

from latentia.core.tree import Array
from latentia.engine.spaces import Slope


class Curvature:
    """Limited-memory BFGS, in compact form, whose first guess at a step is EM's."""

    MEMORY = 40
    MOST_CELLS = 1 << 22
    LEAST = 0.1  # of the curvature expected, which bounds how fast steps lengthen

    def __init__(self, size: int) -> None:
        self._capacity = min(self.MEMORY, max(4, self.MOST_CELLS // max(size, 1)))
        self._steps, self._gradients, self._em_steps = np.empty((3, self._capacity, size))
        self._diagonal, self._stretches = np.empty((2, self._capacity))
        # The inverse of triu(steps @ gradients.T) in order of age, stored in a ring.
        self._inverse = np.zeros((self._capacity, self._capacity))
        self.n_pairs = 0

    def forget(self) -> None:
        self.n_pairs = 0

    def learn(self, step: Array, length: float, before: Slope, after: Slope) -> None:
        """Update the estimate by a step that was `length` times the one proposed.

        Where the surface is convex, it is taken to be only flatter: Powell's damping.
        """
        expected, fall = length * float(step @ before.gradient), before.minus(after)
        if not expected > 0:
            return
        if (seen := float(step @ fall.gradient)) < self.LEAST * expected:
            trust = (1 - self.LEAST) * expected / (expected - seen)
            pairs = zip(fall, before, strict=True)
            fall = Slope(*(trust * own + (1 - trust) * length * whole for own, whole in pairs))
        self._remember(step, fall)

    def _remember(self, step: Array, fall: Slope) -> None:
        """Remember that the slope fell by `fall` over `step`, in place of the oldest pair."""
        place = self.n_pairs % self._capacity
        self.n_pairs += 1
        used = slice(min(self.n_pairs, self._capacity))
        self._steps[place], self._gradients[place], self._em_steps[place] = step, *fall
        products, inverse = self._steps[used] @ fall.gradient, self._inverse[used, used]
        inverse[place], inverse[:, place] = 0.0, 0.0
        inverse[:, place] = inverse @ products / -products[place]
        inverse[place, place], self._diagonal[place] = 1 / products[place], products[place]
        self._stretches[place] = products[place] / max(
            fall.gradient @ fall.em_step, products[place] / 100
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
