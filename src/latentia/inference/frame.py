"""Free coordinates about an estimate, and the numbers that the user sees at each point of them."""

from collections.abc import Callable

import numpy as np

from latentia import tree
from latentia.constraints import real
from latentia.engine.problem import Problem
from latentia.errors import InputError
from latentia.inference.subject import Subject
from latentia.protocols import InferableModel
from latentia.tree import Array, Tree

MOST_PARAMETERS = 3000
STEP = 0.01  # of the standard error that complete data would give


class Frame:
    """Offsets from the estimate are in units of the complete-data standard errors."""

    def __init__(self, problem: Problem[InferableModel], params: Tree, subject: Subject) -> None:
        self.problem, self.top, self._publish = problem, problem.evaluate(params), subject.publish
        self.estimates = {name: np.asarray(v, float) for name, v in self._publish(params).items()}
        declared = subject.constraints
        self._constraints = {name: declared.get(name, real) for name in self.estimates}
        self._chart = chart = problem.model.chart(params, self.top.statistics)
        self._centre = chart.free(params)
        self.size = size = len(self._centre)
        if size > MOST_PARAMETERS:
            raise InputError(
                f"Errors of {size:,} parameters are past the limit of {MOST_PARAMETERS:,}."
            )
        curvatures = chart.slope(params, self.top.statistics)[1]
        # On a boundary, or where Q is flat, any modest unit will show that.
        modest = np.maximum(np.abs(self._centre), 10)
        units = np.where(np.isfinite(curvatures), np.abs(curvatures) ** -0.5, modest)
        self.at_edge: Array = chart.unit_free & (units > 10)
        self._units = np.where(self.at_edge, 10, units)

    def params(self, offset: Array) -> Tree:
        return self._chart.params(self._centre + offset * self._units)

    def survey(self, offset: Array) -> tuple[float, Array]:
        """The log-likelihood and its gradient."""
        point = self.problem.evaluate(self.params(offset))
        gradient = self._chart.slope(point.params, point.statistics)[0]
        return point.log_likelihood, gradient * self._units

    def numbers(self, params: Tree) -> Array:
        """All that is published, as one vector."""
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
        """The Jacobian at 0, of shape (outputs, size)."""
        rises = [function(step) - function(-step) for step in STEP * np.eye(self.size)]
        return np.asarray(np.array(rises).T / (2 * STEP))
