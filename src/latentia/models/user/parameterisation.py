"""Unconstrained coordinates for a user's parameters, with derivatives by differences."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import combinations_with_replacement

import numpy as np

from latentia.core.constraints import Constraint, real
from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible

BEND = 1e-4  # nats: steps of a hundredth of a standard error, whatever the units
COLLINEAR, MOST_ROTATED, LONGEST_ROTATED = 0.05, 40, 1e7


class Trial(dict[str, Array]):
    """Parameters that the engine made up. A user's code may fail on them without being wrong."""


class DeclaredParameterisation:
    """Covers the parameters in `names`, and keeps the others as in `origin`."""

    def __init__(
        self,
        constraints: Mapping[str, Constraint],
        origin: Tree,
        names: Collection[str],
        objective: Callable[[Tree, Tree], float],
    ) -> None:
        self._origin, self._objective = origin, objective
        self._constraints = {name: constraints.get(name, real) for name in names}
        parts = self._parts(origin)
        self._ends = np.cumsum([len(part) for part in parts]).tolist()
        declared = [name in constraints for name in names]
        self._undeclared = ~np.repeat(declared, [len(part) for part in parts])
        free = np.concatenate(parts)
        logs = [c.is_log(np.asarray(origin[name], float)) for name, c in self._constraints.items()]
        self.unit_free = np.concatenate(logs)
        self._steps = np.where(self.unit_free | (free == 0), 1e-3, 1e-4 * np.abs(free))
        self._longest = np.where(self.unit_free, 0.1, np.inf)  # logs and logits bend by then
        self._rotated, self._axes = np.zeros(0, int), np.eye(0)

    def _parts(self, params: Tree) -> list[Array]:
        return [c.to_free(np.asarray(params[name], float)) for name, c in self._constraints.items()]

    def decorrelate(self, params: Tree, statistics: Tree) -> None:
        """Rotate nearly collinear real coordinates to the eigenvectors of the objective's Hessian.

        The slope and the intercept on calendar years make a ridge too narrow to see otherwise.
        """
        curvatures = self.slope(params, statistics)[1]
        reals = np.flatnonzero(~self.unit_free & np.isfinite(curvatures))
        if not 2 <= len(reals) <= MOST_ROTATED:
            return
        free, steps = self.free(params), (self._steps * np.eye(len(curvatures)))[reals]
        hessian = np.empty((len(reals), len(reals)))
        for i, j in combinations_with_replacement(range(len(reals)), 2):
            plus, minus = steps[i] + steps[j], steps[i] - steps[j]
            corners = [self._at(free + s, statistics) for s in (plus, -plus, minus, -minus)]
            hessian[i, j] = hessian[j, i] = corners[2] + corners[3] - corners[0] - corners[1]
        if not (np.isfinite(hessian).all() and hessian.diagonal().min() > 0):
            return
        scales = np.sqrt(hessian.diagonal())
        strengths, axes = np.linalg.eigh(hessian / np.outer(scales, scales))
        if np.abs(strengths).min() < COLLINEAR:
            self._rotated = reals
            self._axes = axes * (self._steps[reals] / scales)[:, None] * BEND**0.5
            self._steps[reals], self._longest[reals] = 1.0, LONGEST_ROTATED

    def _unrotated(self, free: Array) -> Array:
        plain = free.copy()
        plain[self._rotated] = self._axes @ free[self._rotated]
        return plain

    def _at(self, free: Array, statistics: Tree) -> float:
        return self._objective(self._unchecked(free), statistics)

    def free(self, params: Tree) -> Array:
        free = np.concatenate(self._parts(params))
        if self._rotated.size:
            free[self._rotated] = np.linalg.solve(self._axes, free[self._rotated])
        return free

    def params(self, free: Array, near: Array | None = None) -> Tree:
        # An undeclared parameter may be a variance or a share, so only EM takes it past 0 or 1.
        sides = [_side(self._unrotated(point)) for point in (free, free if near is None else near)]
        if (self._undeclared & (sides[0] != sides[1])).any():
            raise Infeasible("past a likely limit")
        params = self._unchecked(free)
        if not all(c.holds(np.asarray(params[name])) for name, c in self._constraints.items()):
            raise Infeasible("beyond what float64 can hold")
        return params

    def _unchecked(self, free: Array) -> Tree:
        params, start, free = Trial(self._origin), 0, self._unrotated(free)
        for (name, constraint), end in zip(self._constraints.items(), self._ends, strict=True):
            params[name] = constraint.from_free(free[start:end].copy(), np.shape(params[name]))[()]
            start = end
        return params

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        free = self.free(params)
        if not math.isfinite(middle := self._at(free, statistics)):
            raise Infeasible(f"q is {middle} at {dict(params)!r:.200}. Declare what can reach 0.")
        target = max(BEND, 1e-11 * abs(middle))

        def change(j: int, step: float) -> float:
            moved = free.copy()
            moved[j] += step
            return self._at(moved, statistics) - middle

        gradient, curvature = np.zeros(len(free)), np.full(len(free), np.inf)
        for j, step in enumerate(self._steps.tolist()):
            longest = self._longest[j]
            for _ in range(12):
                up, down = change(j, step), change(j, -step)
                if not math.isfinite(bend := abs(up + down)):
                    step = longest = step / 10
                    continue
                if step >= LONGEST_ROTATED and j in self._rotated and bend < target / 10:
                    gradient[j], curvature[j] = 0.0, np.inf  # flat, but for rounding
                elif bend > 0:
                    gradient[j], curvature[j] = (up - down) / (2 * step), bend / step**2
                    self._steps[j] = step
                if bend < 10 * target and (bend > target / 10 or step >= longest):
                    break
                step = min(step * math.sqrt(target / max(bend, 1e-6 * target)), longest)
        return gradient, curvature


def _side(values: Array) -> Array:
    return np.asarray((values > 0).astype(int) + (values >= 1))
