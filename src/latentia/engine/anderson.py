"""Anderson's acceleration, for models that give their two steps but no gradient."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain
from latentia.engine.stopping import PATIENCE
from latentia.errors import Infeasible


class Anderson:
    """Fits a linear map to the last few EM steps, and jumps to where that map leads.

    The plain method seeks any fixed point, saddles too. Here each of the map's modes is followed
    in the direction that EM takes it, for at most `horizon` steps' worth, and the horizon grows
    while the jumps succeed.
    """

    MEMORY = 8
    FIRST_HORIZON, GROWTH = 4.0, 3.0

    def __init__(self, model: EMModel) -> None:
        self._model = model

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self._parameterisation = self._model.parameterisation(point.params)
        self._positions: list[Array] = []
        self._steps: list[Array] = []
        self._horizon, self._gain = self.FIRST_HORIZON, math.inf
        self._record(point)

    def _record(self, point: Point) -> None:
        self._point, self._plain = point, self._model.m_step(point.statistics, point.params)
        position = self._parameterisation.free(point.params)
        kept = min(self.MEMORY, len(position))
        self._positions = [*self._positions[-kept:], position]
        self._steps = [*self._steps[-kept:], self._parameterisation.free(self._plain) - position]

    def propose(self) -> Iterator[Tree]:
        image = self._positions[-1] + self._steps[-1]
        for _ in range(2 if len(self._steps) > 1 else 0):
            with suppress(Infeasible, np.linalg.LinAlgError):
                jump = self._jump()
                self._horizon *= self.GROWTH
                yield self._parameterisation.params(image + jump, near=image)
            self._horizon = max(min(self._horizon / self.GROWTH, self._reach) / self.GROWTH, 1)
        yield self._plain

    def _jump(self) -> Array:
        """How far beyond EM's next point to go."""
        self._reach = self._horizon
        steps = np.array(self._steps)
        scales = np.sqrt((steps**2).sum(axis=0)) + 1e-300  # so that no parameter's units matter
        shifts, changes = np.diff(self._positions, axis=0) / scales, np.diff(steps, axis=0) / scales
        lengths = np.linalg.norm(shifts, axis=1, keepdims=True) + 1e-300
        shifts, changes = shifts / lengths, changes / lengths
        if not np.isfinite(changes).all():
            raise Infeasible
        solver = np.linalg.pinv(shifts.T, rcond=1e-6)
        slowness, modes = np.linalg.eig(-solver @ changes.T)  # 1 - ρ of each mode
        amounts = np.linalg.solve(modes, solver @ (steps[-1] / scales))
        reaches = 1 / np.maximum(np.abs(slowness), 1 / self._horizon)
        self._reach = float(reaches.max())
        return np.asarray((modes @ (reaches * amounts)).real @ (shifts + changes) * scales)

    def accept(self, point: Point) -> ExpectedGain:
        gain = abs(point.log_likelihood - self._point.log_likelihood)
        pace, self._gain = max(gain, self._gain), gain
        self._record(point)
        return ExpectedGain(pace, PATIENCE * pace)
