"""Free coordinates about an estimate, and the numbers that the user sees at each point of them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from latentia.core import tree
from latentia.core.constraints import real
from latentia.core.protocols import InferableModel, TwiceDifferentiable
from latentia.core.tree import Array, Tree
from latentia.engine.problem import Problem
from latentia.errors import Infeasible, InputError
from latentia.inference.target import InferenceTarget

MOST_PARAMETERS = 3000
STEP = 0.01  # of the standard error that complete data would give


class LocalCoordinates:
    """Offsets from the estimate are in units of the complete-data standard errors."""

    def __init__(
        self,
        problem: Problem[InferableModel],
        params: Tree,
        target: InferenceTarget,
        data: Any = None,
    ) -> None:
        self.problem, self.top, self._publish = problem, problem.evaluate(params), target.publish
        self.target, self.data = target, data
        self.estimates = {name: np.asarray(v, float) for name, v in self._publish(params).items()}
        declared = target.constraints
        self._constraints = {name: declared.get(name, real) for name in self.estimates}
        model = problem.model
        self._exact = exact = (
            model.information(params, problem.workers)
            if isinstance(model, TwiceDifferentiable)
            else None
        )
        self._parameterisation = parameterisation = (
            exact.parameterisation if exact else model.parameterisation(params, self.top.statistics)
        )
        self._centre = parameterisation.free(params)
        self.size = size = len(self._centre)
        if size > MOST_PARAMETERS:
            raise InputError(
                f"Errors of {size:,} parameters are past the limit of {MOST_PARAMETERS:,}."
            )
        self._gradient, curvatures = parameterisation.slope(params, self.top.statistics)
        # On a boundary, or where Q is flat, any modest unit will show that.
        modest = np.maximum(np.abs(self._centre), 10)
        units = np.where(np.isfinite(curvatures), np.abs(curvatures) ** -0.5, modest)
        self.at_edge: Array = parameterisation.unit_free & (units > 10)
        self._units = np.where(self.at_edge, 10, units)

    def params(self, offset: Array) -> Tree:
        return self._parameterisation.params(self._centre + offset * self._units)

    def height_and_gradient(self, offset: Array) -> tuple[float, Array]:
        """The log-likelihood and its gradient."""
        point = self.problem.evaluate(self.params(offset))
        gradient = self._parameterisation.slope(point.params, point.statistics)[0]
        return point.log_likelihood, gradient * self._units

    def gradient_at_top(self) -> Array:
        return np.asarray(self._gradient * self._units)

    def information(self) -> Array:
        """The observed information."""
        if self._exact:
            return np.asarray(self._exact.observed * np.outer(self._units, self._units))
        return -self.differences(lambda at: self.height_and_gradient(at)[1])

    def exact_score_products(self) -> Array | None:
        return (
            self._exact.score_products * np.outer(self._units, self._units) if self._exact else None
        )

    def numbers(self, params: Tree) -> Array:
        """Every published estimate at `params`, as one vector."""
        return self._applied("beside", self._publish(params))

    def each(self, method: str, vector: Array) -> Array:
        """A method of each estimate's constraint, applied to its part of `vector`."""
        return self._applied(method, self.named(vector))

    def flat(self, named: Tree) -> Array:
        return tree.flatten(named, list(self.estimates))

    def named(self, vector: Array) -> Tree:
        return tree.unflatten(vector, self.estimates, list(self.estimates))

    def _applied(self, method: str, parts: Tree) -> Array:
        results = {
            name: getattr(constraint, method)(self.estimates[name], np.asarray(parts[name], float))
            for name, constraint in self._constraints.items()
        }
        return self.flat(results)

    def differences(self, function: Callable[[Array], Array]) -> Array:
        """The Jacobian at 0, of shape (outputs, size).

        Along a coordinate that meets a limit within a step, it is one-sided, and `at_edge` is set.
        """
        slopes = []
        for i, step in enumerate(STEP * np.eye(self.size)):
            ends = {}
            for side in 1, -1:
                with suppress(Infeasible):
                    ends[side] = function(side * step)
            if len(ends) == 2:
                slopes.append((ends[1] - ends[-1]) / (2 * STEP))
                continue
            self.at_edge[i], centre = True, function(0 * step)
            slopes.append((ends.get(1, centre) - ends.get(-1, centre)) / STEP)
        return np.array(slopes).T
