"""A few categorical columns that depend on one another: a probability for each combination."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.families.base.family import Evaluation
from latentia.families.base.product import BoundFamily
from latentia.families.categorical import CategoricalEmission, CategoricalFamily, likeliest

MOST_COMBINATIONS = 1000


@dataclass(frozen=True, kw_only=True)
class JointCategoricalFamily(CategoricalFamily):
    apart: CategoricalFamily
    """The same columns, as if they were independent."""

    @property
    def cell_cost(self) -> float:
        return 4.0

    def patterns(self, batch: Batch) -> tuple[Array, Array]:
        """Which combinations each distinct row could be, and each row's place among those."""

        def find(batch: Batch) -> tuple[Array, Array]:
            rows, places = np.unique(
                np.nan_to_num(batch.values, nan=-1), axis=1, return_inverse=True
            )
            cells = np.indices(tuple(self.apart.simplexes.sizes)).reshape(len(rows), 1, -1)
            return ((rows[..., None] == cells) | (rows[..., None] < 0)).all(axis=0) * 1.0, places

        return batch.derived(find, "patterns")

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        (allowed, places), cells = self.patterns(batch), params["probabilities"]
        chances = np.maximum(cells @ allowed.T, 1e-300)

        def accumulate(r: Array) -> Tree:
            sums = [np.bincount(places, own) for own in r.reshape(-1, r.shape[-1])]
            counts = cells * (np.reshape(sums, chances.shape) / chances @ allowed)
            return {"count": r.sum(axis=-1), "outcome_counts": counts}

        return Evaluation(np.take(np.log(chances), places, axis=-1), accumulate)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        even = {"probabilities": np.full((*responsibilities.shape[:-1], self.size), 1 / self.size)}
        counts = self.evaluate(even, batch).accumulate(responsibilities)["outcome_counts"]
        return {
            "probabilities": self.simplexes.from_counts(counts + batch.weights.max() / self.size)
        }

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        return self.apart.coordinates(batch)


@dataclass(frozen=True)
class JointCategoricalEmission(CategoricalEmission):
    """It also publishes each column's own probabilities, which follow from the joint ones."""

    is_joint = True

    @property
    def _joint_name(self) -> str:
        return f"{'&'.join(map(str, self.keys))}.probabilities"

    @cached_property
    def _cells(self) -> Array:
        """(columns, combinations): the codes, with the last column's changing fastest."""
        return np.indices([len(own) for own in self.levels]).reshape(self.width, -1)

    def learn(self, inputs: Inputs) -> Self:
        if (
            size := math.prod(map(len, (learnt := super().learn(inputs)).levels))
        ) > MOST_COMBINATIONS:
            raise InputError(
                f"Together, {inputs.table.name_columns(self.columns)} have {size:,} combinations, "
                f"past the limit of {MOST_COMBINATIONS:,}. If they are independent within a class, "
                "name each by itself."
            )
        return learnt

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        if super().extended_for(inputs, [])[0].levels != self.levels:
            raise InputError("The batch has a new category in columns that are modelled jointly.")
        return self, trees

    def margins(self, values: Array) -> Array:
        pairs = zip(self._cells, self.levels, strict=True)
        members = np.hstack([np.eye(len(levels))[codes] for codes, levels in pairs])
        return np.asarray(values @ members)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        if fixed.keys() & set(self._names):
            raise InputError(f"Of columns that are joint, fix {self._joint_name!r}.")
        apart = super().bind(columns, {}, has_prior).family
        assert isinstance(apart, CategoricalFamily)
        simplexes = self._simplexes([self.n_outcomes], [fixed.get(self._joint_name)])
        return BoundFamily(JointCategoricalFamily(simplexes, 1, apart=apart), columns)

    def publish(self, params: Tree) -> Tree:
        return super().publish(params) | {self._joint_name: params["probabilities"]}

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        if not self.levels:
            raise InputError("Columns that are modelled jointly need their levels.")
        return self, {"probabilities": known.get(self._joint_name, (k, self.n_outcomes), simplex)}

    def constraints(self) -> dict[str, Constraint]:
        return super().constraints() | {self._joint_name: simplex}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        yield from super().parameter_rows(cells)
        for i, levels in enumerate(product(*self.levels) if pairs else ()):
            own, detail = cells[self._joint_name][:, i], " & ".join(map(str, levels))
            yield ParameterRow(" & ".join(self.headings), "joint probability", own, detail)

    def _given(self, params: Tree, batch: Batch, shares: Array) -> Array:
        """(rows, combinations), given the seen cells and the components' `shares` in each row."""
        family = self.bind(range(self.width), {}, False).family
        assert isinstance(family, JointCategoricalFamily)
        (allowed, places), cells = family.patterns(batch), params["probabilities"]
        chances = np.maximum(cells @ allowed.T, 1e-300)[:, places]
        return np.asarray((shares / chances).T @ cells * allowed[places])

    def fill(self, params: Tree, batch: Batch, posterior: Array) -> tuple[Array, Array]:
        given = {"probabilities": self._given(params, batch, posterior)}
        return likeliest(self._split(given))

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        shares = np.eye(len(params["probabilities"]))[:, components]
        ladder = self._given(params, batch, shares).cumsum(axis=1)
        drawn = (ladder[:, :-1] <= rng.random((len(ladder), 1)) * ladder[:, -1:]).sum(axis=1)
        return self._cells[:, drawn].astype(float)


FAMILY = JointCategoricalEmission
