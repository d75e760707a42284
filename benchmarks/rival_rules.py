"""SQUAREM on the statistics, kept so that the choice of accelerator can be checked."""

from collections.abc import Iterator

import numpy as np

from latentia.core import tree
from latentia.core.protocols import EMModel, ExponentialModel
from latentia.core.tree import Array, Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain
from latentia.engine.stopping import PATIENCE
from latentia.errors import Infeasible


class Squarem:
    """Varadhan and Roland's third step length, with their growing bound."""

    longest = 4.0

    def __init__(self, model: ExponentialModel) -> None:
        self.model = model

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self.anchor_at(point)

    def anchor_at(self, point: Point) -> None:
        self.point, self.anchor = point, point.params
        self.image = tree.flatten(point.statistics)
        self.pairs: list[tuple[Array, Array]] = []

    def propose(self) -> Iterator[Tree]:
        for guess in self.guesses():
            self.position = guess
            try:
                statistics = tree.unflatten(self.position, self.point.statistics)
                yield self.model.m_step(statistics, self.anchor)
            except Infeasible:
                continue
        self.position = self.image
        yield self.model.m_step(self.point.statistics, self.point.params)

    def accept(self, point: Point) -> ExpectedGain:
        if not self.model.is_near(point.params, self.anchor):
            self.anchor_at(point)
            return ExpectedGain(np.inf, np.inf)
        restated = self.model.restate(point.statistics, point.params, self.anchor)
        self.point, self.image = point, tree.flatten(restated)
        self.pairs.append((self.position, self.image))
        after, before = (
            tree.flatten(self.model.natural(params, self.anchor))
            for params in (self.model.m_step(point.statistics, point.params), point.params)
        )
        gain = abs(float((after - before) @ (self.image - self.position)))
        return ExpectedGain(gain, PATIENCE * gain)

    def guesses(self) -> Iterator[Array]:
        if len(self.pairs) < 2:
            return
        (first, second), (_, third) = self.pairs[-2:]
        self.pairs = []
        step, bend = second - first, third - 2 * second + first
        length = min(np.sqrt(step @ step / (bend @ bend)), self.longest)
        self.longest *= 4 if length == self.longest else 1
        while length > 1.2:
            yield first + 2 * length * step + length**2 * bend
            length = (1 + length) / 2
