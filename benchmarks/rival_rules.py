"""The accelerators that lost to quasi-Newton steps, kept so that the choice can be checked.

Both extrapolate the statistics, and fall back on a plain step, as the engine's own rule does.
"""

from collections.abc import Iterator

import numpy as np

from latentia import tree
from latentia.engine.problem import Point
from latentia.engine.rules import Outlook
from latentia.engine.stopping import PATIENCE
from latentia.errors import InfeasibleStatistics
from latentia.protocols import Model
from latentia.tree import Array, Tree


class _Extrapolation:
    """Keeps pairs (s, E(M(s))) of flattened statistics."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def start(self, point: Point) -> None:
        self.point, self.anchor = point, point.params
        self.image = tree.flatten(point.statistics)
        self.pairs: list[tuple[Array, Array]] = []

    def guesses(self) -> Iterator[Array]:
        raise NotImplementedError

    def propose(self) -> Iterator[Tree]:
        for guess in self.guesses():
            self.position = guess
            try:
                statistics = tree.unflatten(self.position, self.point.statistics)
                yield self.model.m_step(statistics, self.anchor)
            except InfeasibleStatistics:
                continue
        self.position = self.image
        yield self.model.m_step(self.point.statistics, self.point.params)

    def accept(self, point: Point) -> Outlook:
        restated = self.model.restate(point.statistics, point.params, self.anchor)
        if restated is None:
            self.start(point)
            return Outlook(np.inf, np.inf)
        self.point, self.image = point, tree.flatten(restated)
        self.pairs.append((self.position, self.image))
        after, before = (
            tree.flatten(self.model.natural(params, self.anchor))
            for params in (self.model.m_step(point.statistics, point.params), point.params)
        )
        gain = abs(float((after - before) @ (self.image - self.position)))
        return Outlook(gain, PATIENCE * gain)


class Squarem(_Extrapolation):
    """Varadhan and Roland's third step length, with their growing bound."""

    longest = 4.0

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


class Anderson(_Extrapolation):
    """Memory 8, lightly regularised, and damped when the full step fails."""

    def guesses(self) -> Iterator[Array]:
        self.pairs = self.pairs[-9:]
        if len(self.pairs) < 2:
            return
        positions, images = map(np.array, zip(*self.pairs, strict=True))
        residuals = images - positions
        changes = np.diff(residuals, axis=0)
        gram = changes @ changes.T
        gram += 1e-8 * np.diag(gram.diagonal())
        shares = np.linalg.lstsq(gram, changes @ residuals[-1], rcond=None)[0]
        for damping in (1.0, 0.3):
            yield self.image - damping * shares @ np.diff(images, axis=0)
