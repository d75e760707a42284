"""The samples on which a search works, from the smallest that can rank starts up to all rows."""

import math
from functools import partial
from typing import cast

from latentia.engine.problem import Problem
from latentia.protocols import Data, SampleableData, SearchableModel
from latentia.tree import Array, Tree

ROWS_PER_PARAMETER = 120  # on fewer, the highest maximum of overlapping groups is one of noise
FREE_COST = 50_000  # of a pass that takes less time than the Python around it
GROWTH = 8  # at most, from one sample to the next


def first_sample(problem: Problem[SearchableModel]) -> SampleableData:
    """A small table is its own first sample, in an order that does not depend on the user's."""
    size, held = problem.model.sample_size, cast(SampleableData, problem.data).held
    return held.sample(held.n_rows if held.n_rows <= 3 * size else size)


class Samples:
    def __init__(self, problem: Problem[SearchableModel]) -> None:
        self._problem, self.first = problem, first_sample(problem)
        self._data = cast(SampleableData, problem.data)
        self._free = round(FREE_COST / problem.model.row_cost)
        needed = ROWS_PER_PARAMETER * problem.model.n_parameters
        self._enough = max(self.first.n_rows, needed, self._free // 4)
        self._worst: Array | None = None
        self._drawn = {self.first.n_rows: self.first}

    def keep_worst_rows(self, params: Tree) -> None:
        """Put the rows that fit worst in every later sample, so that no rare group is missed."""
        score, count = partial(self._problem.model.score_rows, params), self.first.n_rows // 4
        self._worst = self._data.worst_rows(score, count, self._problem.workers)
        self._drawn.clear()

    def heats(self) -> list[Data]:
        """For a race: from the first size to one that can tell weak structure from noise."""
        few, enough = self.first.n_rows, min(self._enough, self._data.held.n_rows)
        sizes = [few] if enough < 1.5 * few else [few, math.isqrt(few * enough), enough]
        return [self._draw(size) for size in sizes]

    def ladder(self) -> list[Data]:
        """For climbs: in equal ratios, from enough rows up to all of them."""
        data, first = self._data, max(self._enough, self._free)
        ratio = data.held.n_rows / first
        n_samples = 0 if ratio < 2 else math.ceil(math.log(ratio, GROWTH))
        samples = [self._draw(round(first * ratio ** (i / n_samples))) for i in range(n_samples)]
        return [*samples, data.held, *[data] * (not data.is_held)]

    def screen(self) -> Data:
        """For a quick look that should still see weak structure where it can."""
        return self._draw(max(self.first.n_rows, self._free // 4))

    def is_cheap(self, rows: Data) -> bool:
        return rows.n_rows * self._problem.model.row_cost < 2.5 * FREE_COST

    def block_of(self, rows: Data) -> Data:
        """`rows`, or a sample if they are too many for moves."""
        most = self._problem.model.largest_block
        return rows.held if rows.held.n_rows <= most else self._draw(most)

    def _draw(self, size: int) -> Data:
        data = self._data.held
        if 1.5 * size > data.n_rows:
            return data
        if size not in self._drawn:
            self._drawn[size] = data.sample(size, self._worst)
        return self._drawn[size]
