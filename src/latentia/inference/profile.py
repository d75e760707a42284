"""The end of a profile-likelihood interval: the furthest that a number can go at a given loss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array

PRECISION = 0.01  # of a standard error, in the signed root of twice the loss
FURTHEST = 30.0  # standard errors
MOST_STAGES, MOST_STEPS, MOST_HALVINGS = 25, 30, 5


class ProfilePoint(NamedTuple):
    """In coordinates where the estimate is 0 and the observed information is the identity."""

    at: Array
    loss: float
    """Nats below the maximum. Infinite outside the model's range."""
    slope: Array

    @property
    def root(self) -> float:
        """√(2 × loss): its distance from the estimate, if the log-likelihood were quadratic."""
        return float(np.sqrt(2 * max(self.loss, 0)))


class ProfileWalk:
    """One walk outwards from the estimate, along the ridge of the likelihood.

    Each stage moves the number, and then regains what it can with the number fixed. BFGS learns
    the curvature on the way, and so the ridge's direction.
    """

    def __init__(
        self, visit: Callable[[Array], ProfilePoint], normal: Callable[[Array], Array], size: int
    ) -> None:
        """`normal` is the direction in which the number grows fastest."""
        self._visit, self._normal, self._inverse = visit, normal, np.eye(size)

    def end(self, radius: float) -> ProfilePoint | None:
        """The point where `root` is `radius`, or a far one if it stays below. None on failure."""
        size, travelled = len(self._inverse), 0.0
        here = ProfilePoint(np.zeros(size), 0.0, np.zeros(size))
        normal, step, longest = self._normal(here.at), radius / 2, radius
        for _ in range(MOST_STAGES):
            ridge = self._inverse @ normal / (normal @ self._inverse @ normal)
            ahead = self._visit(here.at + step * ridge)
            if np.isfinite(ahead.loss):
                self._learn(here, ahead)
                ahead = self._settled(ahead, normal)
            if ahead.root > max(1.5 * radius, here.root):  # too far to trust
                step, longest, self._inverse = step / 3, abs(step) / 2, np.eye(size)
                continue
            normal, travelled = self._normal(ahead.at), travelled + step
            here = self._settled(ahead, normal)
            rate = here.slope @ normal / max(here.root, radius / 2)
            if abs(gap := radius - here.root) < PRECISION or (gap > 0 and travelled > FURTHEST):
                return here
            step = float(np.sign(gap)) * min(abs(gap) / max(rate, 1e-9), longest)
            longest *= 1.5 if gap > 0 else 0.7
        return None

    def _settled(self, here: ProfilePoint, normal: Array) -> ProfilePoint:
        """The point of least loss in the plane through `here` at right angles to `normal`."""
        for _ in range(MOST_STEPS):
            across = self._inverse @ normal
            step = across * (across @ here.slope) / (across @ normal) - self._inverse @ here.slope
            if not -here.slope @ step > PRECISION / 5:
                break
            step /= max(1.0, np.linalg.norm(step) / (2 + np.linalg.norm(here.at) / 2))
            for _ in range(MOST_HALVINGS):
                if (trial := self._visit(here.at + step)).loss < here.loss:
                    break
                step /= 3
            else:
                break
            self._learn(here, trial)
            here = trial
        return here

    def _learn(self, old: ProfilePoint, new: ProfilePoint) -> None:
        step, change = new.at - old.at, new.slope - old.slope
        if (curvature := step @ change) > 1e-3 * (step @ step):
            pulled = self._inverse @ change
            cross = np.outer(step, pulled)
            own = (1 + change @ pulled / curvature) * np.outer(step, step)
            self._inverse = self._inverse + (own - cross - cross.T) / curvature
