"""Unconstrained coordinates for a user's parameters, with derivatives by differences."""

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from latentia.constraints import Constraint, real
from latentia.errors import Infeasible
from latentia.tree import Array, Tree

BEND = 1e-4  # nats: steps of a hundredth of a standard error, whatever the units


class Trial(dict[str, Array]):
    """Parameters that the engine made up. A user's code may fail on them without being wrong."""


class DeclaredChart:
    """Covers the parameters in `names`, and holds the others as in `origin`."""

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

    def _parts(self, params: Tree) -> list[Array]:
        return [c.to_free(np.asarray(params[name], float)) for name, c in self._constraints.items()]

    def free(self, params: Tree) -> Array:
        return np.concatenate(self._parts(params))

    def params(self, free: Array, near: Array | None = None) -> Tree:
        # An undeclared parameter may be a variance or a share, so only EM takes it past 0 or 1.
        if near is not None and (self._undeclared & (_side(free) != _side(near))).any():
            raise Infeasible("past a likely limit")
        params = self._unchecked(free)
        if not all(c.holds(np.asarray(params[name])) for name, c in self._constraints.items()):
            raise Infeasible("beyond what float64 can hold")
        return params

    def _unchecked(self, free: Array) -> Tree:
        params, start = Trial(self._origin), 0
        for (name, constraint), end in zip(self._constraints.items(), self._ends, strict=True):
            params[name] = constraint.from_free(free[start:end].copy(), np.shape(params[name]))[()]
            start = end
        return params

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        free = self.free(params)
        middle = self._objective(self._unchecked(free), statistics)
        target = max(BEND, 1e-11 * abs(middle))

        def change(j: int, step: float) -> float:
            moved = free.copy()
            moved[j] += step
            return self._objective(self._unchecked(moved), statistics) - middle

        gradient, curvature = np.zeros(len(free)), np.full(len(free), np.inf)
        for j, step in enumerate(self._steps.tolist()):
            longest = 0.1 if self.unit_free[j] else math.inf  # logs and logits bend by then
            for _ in range(12):
                up, down = change(j, step), change(j, -step)
                if not math.isfinite(bend := abs(up + down)):
                    step = longest = step / 10
                    continue
                if bend > 0:
                    gradient[j], curvature[j] = (up - down) / (2 * step), bend / step**2
                    self._steps[j] = step
                if bend < 10 * target and (bend > target / 10 or step >= longest):
                    break
                step = min(step * math.sqrt(target / max(bend, 1e-6 * target)), longest)
        return gradient, curvature


def _side(values: Array) -> Array:
    return np.asarray((values > 0).astype(int) + (values >= 1))
