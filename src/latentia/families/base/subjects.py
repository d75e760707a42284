"""Any family, for subjects whose rows are independent given the subject's component."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, MemberBatch
from latentia.families.base.family import Evaluation, Family, standardised
from latentia.families.base.wrapper import Wrapper


@dataclass(frozen=True)
class OfSubjects[F: Family](Wrapper[F]):
    """A batch's rows are subjects. The parameters and statistics are those of a row's family."""

    rows_each: float

    @property
    def of_rows(self) -> F:
        return self.inner

    @property
    def is_exponential(self) -> bool:
        return self.of_rows.is_exponential

    @property
    def n_extras(self) -> int:
        return self.of_rows.n_extras

    @property
    def rows_needed(self) -> int:
        return math.ceil(self.of_rows.rows_needed / self.rows_each)

    @property
    def cell_cost(self) -> float:
        return 8 + self.rows_each * (self.of_rows.cell_cost + 2)

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        members, length = _members(batch), batch.values.shape[1]
        densities, of_rows, base = self.of_rows.evaluate(params, members.rows)

        def accumulate(r: Array) -> Tree:
            return of_rows(members.repeated(r)) | {"count": r.sum(axis=-1)}

        totals = members.totals(densities, length)
        return Evaluation(
            totals, accumulate, None if base is None else members.totals(base, length)
        )

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        members = _members(batch)
        return self.of_rows.estimate(members.rows, members.repeated(responsibilities))

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """Each subject's mean in each of its rows' geometries, and last its spread too."""
        members, length = _members(batch), batch.values.shape[1]
        sizes = members.totals(np.ones(members.rows.values.shape[1]), length).clip(1)
        for points in self.of_rows.coordinates(members.rows):
            yield (means := members.totals(points, length) / sizes)
        spreads = np.sqrt(np.abs(members.totals(points**2, length) / sizes - means**2) + 1e-9)
        yield np.concatenate([means, standardised(spreads.mean(axis=0, keepdims=True), batch)])

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.rows_each * self.of_rows.spurious_gain(params, shares, n_rows * self.rows_each)

    def with_extras(self, batch: Batch, responsibilities: Array) -> Array:
        return self.of_rows.with_extras(batch, responsibilities)

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        return self.of_rows.is_near(params, anchor)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return self.of_rows.natural(params, anchor)


def _members(batch: Batch) -> MemberBatch:
    assert batch.members is not None
    return batch.members
