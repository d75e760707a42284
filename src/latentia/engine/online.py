"""EM that takes an M-step after every few rows: incremental for a table, stepwise for a stream."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol, cast

from latentia.core import tree
from latentia.core.protocols import DivisibleData, EMModel, OnlineModel
from latentia.core.tree import Array, Tree
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import PlainEM
from latentia.errors import Infeasible

MOST_BLOCKS, LEAST_ROWS, SWEEPS = 16, 500, 5
DECAY = 0.55  # of the step's size, as a power of the rows seen


class Incremental(PlainEM):
    """Refresh one block's statistics, and take an M-step on all (Neal and Hinton, 1998).

    A proposal is a few sweeps over the blocks, since judging it takes a pass too.
    """

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        super().start(point, problem)
        data, self._problem = cast(DivisibleData, problem.data), cast(Problem[OnlineModel], problem)
        count = min(max(data.n_rows // LEAST_ROWS, 1), MOST_BLOCKS)
        self._blocks = [problem.on(block) for block in data.blocks(count)]
        self._kept: list[tuple[Tree, Tree]] = []
        """Each block's statistics, and the parameters at which they were taken."""

    def propose(self) -> Iterator[Tree]:
        params = self._point.params
        with suppress(Infeasible):
            self._kept = self._kept or [(block.sums(params)[0], params) for block in self._blocks]
            for _ in range(SWEEPS):
                params = self._swept(params)
            yield params
        self._kept = []
        yield from super().propose()

    def _swept(self, start: Tree) -> Tree:
        """One sweep over the blocks. Nothing is subtracted, so no count can round to below 0."""
        problem = self._problem
        model = self._problem.model
        params = start
        fresh = dict[str, Array]()
        old = [model.restate(*kept, start) for kept in self._kept]
        to_come = [*accumulate(old[:0:-1], tree.add, initial=dict[str, Array]())][::-1]
        for index, (block, stale) in enumerate(zip(self._blocks, to_come, strict=True)):
            self._kept[index] = (own := block.sums(params)[0]), params
            fresh = tree.add(fresh, own)
            total = tree.add(fresh, stale and model.restate(stale, start, params))
            updated = model.m_step(problem.with_prior(params, total)[0], params)
            fresh, params = model.restate(fresh, params, updated), updated
        return params


class WeighedData(DivisibleData, Protocol):
    @property
    def total(self) -> float: ...


@dataclass(frozen=True)
class Stream:
    """What stepwise EM (Cappé and Moulines, 2009) remembers of the rows that it has seen.

    The statistics are for one row, and in their form at the parameters of the last result.
    """

    average: Tree
    """The mean of `recent` over time, which has less noise (Polyak and Juditsky, 1992)."""
    recent: Tree
    total_weight: float
    n_batches: int = 1

    def after(
        self, problem: Problem[OnlineModel], params: Tree, n_steps: int
    ) -> tuple[Stream, Tree]:
        """The stream and the parameters after the problem's rows, in up to `n_steps` blocks."""
        model, average, recent, total = problem.model, self.average, self.recent, self.total_weight

        def m_step(statistics: Tree) -> Tree:
            summed = problem.with_prior(params, tree.scaled(statistics, total))[0]
            return model.m_step(summed, params)

        for block in cast(list[WeighedData], cast(DivisibleData, problem.data).blocks(n_steps)):
            ahead = m_step(recent)
            own = model.restate(problem.on(block).sums(ahead)[0], ahead, params)
            total += (weight := block.total)
            recent = _blend(recent, tree.scaled(own, 1 / weight), (weight / total) ** DECAY)
            average = _blend(average, recent, 2 * weight / (total + weight))
        updated = m_step(average)
        average, recent = (model.restate(kept, params, updated) for kept in (average, recent))
        return Stream(average, recent, total, self.n_batches + 1), updated


def _blend(old: Tree, new: Tree, share: float) -> Tree:
    return tree.add(tree.scaled(old, 1 - share), tree.scaled(new, share))
