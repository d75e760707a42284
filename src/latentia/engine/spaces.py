"""The spaces in which quasi-Newton steps are taken: of the statistics, or of the parameters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, cast

import numpy as np

from latentia.core import tree
from latentia.core.protocols import (
    EMModel,
    ExponentialModel,
    Parameterisation,
    ScoringParameterisation,
)
from latentia.core.tree import Array, Tree
from latentia.engine.problem import Point
from latentia.engine.rules import SHORTER
from latentia.errors import Infeasible

LONGEST = 3.0  # first guess at a step in a logarithm, where the curvature is soon out of date


class Slope(NamedTuple):
    """A direction of ascent, in two forms."""

    gradient: Array
    em_step: Array
    """The gradient times the inverse of the complete-data information."""

    @property
    def em_gain(self) -> float:
        return abs(float(self.gradient @ self.em_step))

    def minus(self, other: Slope, times: float = 1.0) -> Slope:
        return Slope(self.gradient - times * other.gradient, self.em_step - times * other.em_step)


class Space(Protocol):
    def slope_at(self, point: Point, position: Array | None) -> tuple[Array, Slope] | None:
        """Where `point` is, and the slope there. `position` is where it was proposed, if it was.

        None if there is no slope, or none that can be compared with those before.
        """

    def params(self, position: Array) -> Tree:
        """May raise `Infeasible`."""

    def safe_steps(self) -> Iterator[tuple[float, Array, Tree]]:
        """Lengths along the last `em_step`, with their positions and parameters."""

    def complete_data_fall(self, step: Array, params: Tree) -> Slope:
        """How far the complete data's slope falls over `step`, from the last point to `params`."""


class StatisticsSpace:
    """The log-likelihood as a function of the statistics s, where θ = M(s).

    EM's own step is E(θ) - s, and the gradient is, to first order, the change that this step
    makes in the natural parameters. Every proposal goes through the M-step, which keeps the
    constraints with no map of the parameters.
    """

    def __init__(self, model: ExponentialModel) -> None:
        self._model = model
        self._anchor: Tree = {}

    def slope_at(self, point: Point, position: Array | None) -> tuple[Array, Slope] | None:
        model, self._layout = self._model, point.statistics
        is_near = self._anchor and model.is_near(point.params, self._anchor)
        restated = is_near and model.restate(point.statistics, point.params, self._anchor)
        self._plain = model.m_step(point.statistics, point.params)
        self._expected = tree.flatten(restated or point.statistics)
        if not restated:
            self._anchor = point.params
        if not restated or position is None:
            return None
        after, self._natural = map(self._natural_of, (self._plain, point.params))
        return position, Slope(after - self._natural, self._expected - position)

    def _natural_of(self, params: Tree) -> Array:
        return tree.flatten(self._model.natural(params, self._anchor))

    def complete_data_fall(self, step: Array, params: Tree) -> Slope:
        return Slope(self._natural_of(params) - self._natural, step)

    def params(self, position: Array) -> Tree:
        return self._model.m_step(tree.unflatten(position, self._layout), self._anchor)

    def safe_steps(self) -> Iterator[tuple[float, Array, Tree]]:
        yield 1.0, self._expected, self._plain


class GradientSpace:
    """Unconstrained coordinates, with the exact gradient from the E-step and no M-step at all."""

    LENGTHS = tuple(0.25**i for i in range(12))

    def __init__(self, model: EMModel) -> None:
        self._model = model
        self._parameterisation: Parameterisation | None = None

    def slope_at(self, point: Point, position: Array | None) -> tuple[Array, Slope] | None:
        if self._parameterisation is not None:
            with suppress(Infeasible):
                return self._slope_at(self._parameterisation, point)
        is_first = not self._parameterisation
        self._parameterisation = self._model.parameterisation(point.params, point.statistics)
        try:
            seen = self._slope_at(self._parameterisation, point)
        except Infeasible:  # EM's own step is out of the parameterisation's range
            self._step = np.zeros(len(self._position))
            return None
        return seen if is_first else None

    def _slope_at(self, parameterisation: Parameterisation, point: Point) -> tuple[Array, Slope]:
        self._position = parameterisation.free(point.params)
        gradient, self._curvature = parameterisation.slope(point.params, point.statistics)
        self._step = self._first_guess(parameterisation, point, gradient / self._curvature)
        return self._position, Slope(gradient, self._step)

    def complete_data_fall(self, step: Array, params: Tree) -> Slope:
        return Slope(self._curvature * step, step)

    def _first_guess(
        self, parameterisation: Parameterisation, point: Point, scaled_gradient: Array
    ) -> Array:
        return np.where(
            parameterisation.unit_free, scaled_gradient.clip(-LONGEST, LONGEST), scaled_gradient
        )

    def params(self, position: Array) -> Tree:
        assert self._parameterisation is not None
        return self._parameterisation.params(position)

    def safe_steps(self) -> Iterator[tuple[float, Array, Tree]]:
        return self._along(self.LENGTHS)

    def _along(self, lengths: Sequence[float]) -> Iterator[tuple[float, Array, Tree]]:
        for length in lengths:
            position = self._position + length * self._step
            with suppress(Infeasible):
                yield length, position, self.params(position)


class ScoringSpace(GradientSpace):
    """Unconstrained coordinates, with a scoring step as first guess (Berndt and others, 1974)."""

    PATIENCE = 10  # that step already allows for what the hidden variable hides

    def _first_guess(
        self, parameterisation: Parameterisation, point: Point, scaled_gradient: Array
    ) -> Array:
        scoring = cast(ScoringParameterisation, parameterisation)
        return scoring.scoring_step(point.params, point.statistics)

    def params(self, position: Array) -> Tree:
        """A logarithm that leaps towards a boundary has no gradient there to bring it back."""
        assert self._parameterisation is not None
        if (
            np.abs(position - self._position) * self._parameterisation.unit_free
        ).max() > 3 * LONGEST:
            raise Infeasible("too long a step")
        return super().params(position)


class ParameterSpace(GradientSpace):
    """Unconstrained coordinates, with EM's step as first guess (Jamshidian and Jennrich, 1997)."""

    def _first_guess(
        self, parameterisation: Parameterisation, point: Point, scaled_gradient: Array
    ) -> Array:
        self._plain = self._model.m_step(point.statistics, point.params)
        return parameterisation.free(self._plain) - self._position

    def params(self, position: Array) -> Tree:
        assert self._parameterisation is not None
        return self._parameterisation.params(position, near=self._position + self._step)

    def safe_steps(self) -> Iterator[tuple[float, Array, Tree]]:
        yield 1.0, self._position + self._step, self._plain
        if self._model.overshoots:
            yield from self._along(SHORTER)
