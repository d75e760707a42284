"""Update rules. They only propose parameters: the driver evaluates, accepts and stops."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

from latentia.core.protocols import EMModel
from latentia.core.tree import Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.stopping import still_to_come
from latentia.errors import Infeasible

SHORTER = (0.3, 0.1, 0.01, 1e-4)  # of an M-step that has overshot


class ExpectedGain(NamedTuple):
    """What a rule expects, in nats."""

    next_gain: float
    remaining: float


class Rule(Protocol):
    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        """Begin a climb at `point`. It may be on a larger sample than the last climb."""

    def propose(self) -> Iterator[Tree]:
        """Parameters to try in turn, until one is no worse. The last is the safest."""

    def accept(self, point: Point) -> ExpectedGain:
        """Move to the latest proposal."""


class PlainEM:
    """The textbook iteration."""

    def __init__(self, model: EMModel) -> None:
        self._model = model

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self._point, self._gain = point, 0.0

    def propose(self) -> Iterator[Tree]:
        model, (params, statistics, _) = self._model, self._point
        yield (updated := model.m_step(statistics, params))
        if model.overshoots:
            with suppress(Infeasible):
                parameterisation = model.parameterisation(params)
                here, there = parameterisation.free(params), parameterisation.free(updated)
                yield from (
                    parameterisation.params(here + length * (there - here)) for length in SHORTER
                )

    def accept(self, point: Point) -> ExpectedGain:
        gain = point.log_likelihood - self._point.log_likelihood
        expected_gain = ExpectedGain(abs(gain), still_to_come(gain, self._gain))
        self._point, self._gain = point, gain
        return expected_gain
