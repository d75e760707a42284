"""Unconstrained coordinates for a user's parameters, with derivatives by differences."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate, combinations_with_replacement, pairwise, starmap

import numpy as np

from latentia.core.constraints import Constraint, real
from latentia.core.tree import Array, Tree
from latentia.engine.spaces import LONGEST
from latentia.errors import Infeasible

BEND = 1e-4  # nats: steps of a hundredth of a standard error, whatever the units
COLLINEAR, MOST_ROTATED, LONGEST_ROTATED = 0.05, 40, 1e7


class Trial(dict[str, Array]):
    """Parameters that the engine made up. A user's code may fail on them without being wrong."""


class FreeLayout:
    """Where each of some parameters lies in one vector of unconstrained coordinates."""

    def __init__(self, constraints: Mapping[str, Constraint], params: Tree) -> None:
        self.constraints = {name: constraints.get(name, real) for name in params}
        self.shapes = {name: np.shape(own) for name, own in params.items()}
        self.sizes = list(map(len, self._parts(params)))
        self.size, self.declared = sum(self.sizes), constraints
        runs = starmap(slice, pairwise(accumulate(self.sizes, initial=0)))
        self.runs = dict(zip(params, runs, strict=True))

    def _parts(self, params: Tree) -> list[Array]:
        return [c.to_free(np.asarray(params[name], float)) for name, c in self.constraints.items()]

    def packed(self, params: Tree) -> Array:
        return np.concatenate(self._parts(params))

    def unpacked(self, free: Array) -> Tree:
        return {
            name: constraint.from_free(free[self.runs[name]], self.shapes[name])[()]
            for name, constraint in self.constraints.items()
        }

    def nudged(self, params: Tree) -> Tree:
        """So that no term is hidden by a coefficient that starts at 0."""
        free = self.packed(params)
        shifts = np.random.default_rng(0).uniform(0.01, 0.02, self.size)
        return self.unpacked(free + shifts * np.where(free == 0, 1, free))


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
        self._layout = FreeLayout(constraints, {name: origin[name] for name in names})
        self._constraints, free = self._layout.constraints, self._layout.packed(origin)
        self._undeclared = ~np.repeat([name in constraints for name in names], self._layout.sizes)
        logs = [c.is_log(np.asarray(origin[name], float)) for name, c in self._constraints.items()]
        self.unit_free = np.concatenate(logs)
        self._steps = np.where(self.unit_free | (free == 0), 1e-3, 1e-4 * np.abs(free))
        self._longest = np.where(self.unit_free, 0.1, np.inf)  # logs and logits bend by then
        self._rotated, self._axes = np.zeros(0, int), np.eye(0)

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
        units = self._steps[reals]
        self._rotate(reals, hessian / np.outer(units, units) / 4)

    def _rotate(self, reals: Array, hessian: Array) -> None:
        if not (np.isfinite(hessian).all() and hessian.diagonal().min() > 0):
            return
        scales = np.sqrt(hessian.diagonal())
        strengths, axes = np.linalg.eigh(hessian / np.outer(scales, scales))
        if np.abs(strengths).min() < COLLINEAR:
            self._rotated = reals
            self._axes = axes / scales[:, None] * BEND**0.5 / 2
            self._steps[reals], self._longest[reals] = 1.0, LONGEST_ROTATED

    def _unrotated(self, free: Array) -> Array:
        plain = free.copy()
        plain[self._rotated] = self._axes @ free[self._rotated]
        return plain

    def _at(self, free: Array, statistics: Tree) -> float:
        return self._objective(self._unchecked(free), statistics)

    def free(self, params: Tree) -> Array:
        free = self._layout.packed(params)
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
        return Trial(self._origin | self._layout.unpacked(self._unrotated(free)))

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


class ExactParameterisation(DeclaredParameterisation):
    """`slopes` gives the gradient and a matrix of curvatures, along the coordinates of `whole`."""

    def __init__(
        self,
        whole: FreeLayout,
        origin: Tree,
        names: Collection[str],
        slopes: Callable[[Tree, Tree], tuple[Array, Array]],
    ) -> None:
        super().__init__(whole.declared, origin, names, lambda *_: math.nan)
        self._slopes = slopes
        self._own = np.concatenate([np.arange(whole.size)[whole.runs[name]] for name in names])

    def decorrelate(self, params: Tree, statistics: Tree) -> None:
        self.rotate(self._slopes(params, statistics)[1][np.ix_(self._own, self._own)])

    def rotate(self, curvatures: Array) -> None:
        if len(reals := np.flatnonzero(~self.unit_free & (curvatures.diagonal() > 0))) > 1:
            self._rotate(reals, curvatures[np.ix_(reals, reals)])

    def _turned(self, values: Array) -> Array:
        values = values[self._own]
        values[self._rotated] = self._axes.T @ values[self._rotated]
        return np.asarray(values)

    def turned(self, matrix: Array) -> Array:
        """From all the plain coordinates to these."""
        return self._turned(self._turned(matrix).T)

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        gradient, matrix = self._slopes(params, statistics)
        curvatures = np.abs(self.turned(matrix).diagonal())
        return self._turned(gradient), np.where(curvatures > 0, curvatures, np.inf)

    def scoring_step(self, params: Tree, statistics: Tree) -> Array:
        """The products stand for the curvature only near the maximum, where the scores' mean is 0.

        Further off, it leans on their diagonal. A logarithm's scores vanish near a boundary, so
        its step is damped too.
        """
        gradient, products = self._slopes(params, statistics)
        gradient, products = self._turned(gradient), self.turned(products)
        products -= np.outer(gradient, gradient) / (n_units := statistics["count"])
        diagonal = products.diagonal() + gradient**2 / n_units + 1e-290
        scale = (diagonal + self.unit_free * np.abs(gradient) / LONGEST) ** -0.5
        distance = float(np.sum((gradient * scale) ** 2) / n_units)
        relative = products * scale * scale[:, None] / (1 + distance)
        np.fill_diagonal(relative, 1 + 1e-10)
        return np.asarray(np.linalg.solve(relative, gradient * scale) * scale)


def _side(values: Array) -> Array:
    return np.asarray((values > 0).astype(int) + (values >= 1))
