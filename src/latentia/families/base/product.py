"""Families side by side, whose columns are independent given the component.

Up to two components with no parameters of their own follow the ordinary ones: one that gives
only zeros, and uniform noise. The batch's role "zeros" marks the rows that can be zeros, and
"noise" holds the noise's log-densities.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple, Self

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Columns
from latentia.families.base.family import Evaluation, Family, Pairs
from latentia.families.base.parameterisations import JointParameterisation


class BoundFamily(NamedTuple):
    family: Family
    columns: Columns
    prefix: str = ""
    """What the names of its parameters and statistics start with."""
    base: Callable[[Batch], Array] | None = None
    """More of the log-density that no parameter changes, from the whole batch."""
    in_zero: bool = False
    """Whether it has parameters for the zero component too, which says nothing of its columns."""


@dataclass(frozen=True)
class Product(Family):
    bound_families: tuple[BoundFamily, ...]
    has_zeros: bool = False
    """The role is 1 where a row can be the zero component's, and otherwise 0."""
    has_noise: bool = False

    @property
    def _families(self) -> list[Family]:
        return [bound.family for bound in self.bound_families]

    @property
    def n_extras(self) -> int:
        return self.has_zeros + self.has_noise

    @property
    def monotone(self) -> bool:
        return all(family.monotone for family in self._families)

    @property
    def overshoots(self) -> bool:
        return any(family.overshoots for family in self._families)

    @property
    def is_exponential(self) -> bool:
        return all(family.is_exponential for family in self._families)

    @property
    def rows_needed(self) -> int:
        return max(family.rows_needed for family in self._families)

    @property
    def cell_cost(self) -> float:
        return sum(family.cell_cost + 0.3 for family in self._families) - 0.3

    @property
    def step_cost(self) -> float:
        return sum(family.step_cost for family in self._families)

    @property
    def start_kinds(self) -> tuple[str, ...]:
        return max((family.start_kinds for family in self._families), key=len)

    def n_parameters(self, n_components: int) -> int:
        """`n_components` leaves out the extra ones."""
        return sum(
            bound.family.n_parameters(n_components + bound.in_zero) for bound in self.bound_families
        )

    def unfixed(self) -> Self:
        bound_families = tuple(
            bound._replace(family=bound.family.unfixed(), in_zero=False)
            for bound in self.bound_families
        )
        return replace(self, bound_families=bound_families, has_zeros=False, has_noise=False)

    def accelerated(self) -> Self:
        return replace(
            self,
            bound_families=tuple(
                bound._replace(family=bound.family.accelerated()) for bound in self.bound_families
            ),
        )

    def with_extras(self, batch: Batch, responsibilities: Array) -> Array:
        r = responsibilities
        claims = [0.5 * batch.roles["zeros"][0]] if self.has_zeros else []
        for claim in [*claims, *[0.1] * self.has_noise]:
            r = np.concatenate([r * (1 - claim), r.sum(axis=-2, keepdims=True) * claim], axis=-2)
        return r

    def _own(self, bound: BoundFamily, r: Array) -> Array:
        """The responsibilities of the components in which this family has parameters."""
        if not self.n_extras:
            return r
        return np.ascontiguousarray(r[..., : r.shape[-2] - self.n_extras + bound.in_zero, :])

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        evaluations = [
            bound.family.evaluate(tree.branch(params, bound.prefix), batch.columns(bound.columns))
            for bound in self.bound_families
        ]
        bases = [
            _sum(evaluation.base, bound.base and batch.derived(bound.base, ("base", bound.columns)))
            for bound, evaluation in zip(self.bound_families, evaluations, strict=True)
        ]
        densities = evaluations[0].log_densities
        if self.n_extras:
            densities = self._extras(batch, densities.shape, bases)
        for evaluation in evaluations[not self.n_extras :]:
            densities[..., : evaluation.log_densities.shape[-2], :] += evaluation.log_densities

        def accumulate(r: Array) -> Tree:
            statistics: Tree = {}
            for bound, evaluation in zip(self.bound_families, evaluations, strict=True):
                own = evaluation.accumulate(self._own(bound, r))
                count = own.pop("count")
                statistics |= tree.prefixed(own, bound.prefix)
            return {**statistics, "count": r.sum(axis=-1) if self.n_extras else count}

        return Evaluation(densities, accumulate, _sum(*bases))

    def _extras(
        self, batch: Batch, first_shape: tuple[int, ...], bases: list[Array | None]
    ) -> Array:
        """Log-densities with nothing yet for the ordinary components."""
        *stack, k, length = first_shape
        k -= self.bound_families[0].in_zero
        densities = np.zeros((*stack, k + self.n_extras, length))
        if self.has_zeros:
            replaced = _sum(
                *(
                    b
                    for bound, b in zip(self.bound_families, bases, strict=True)
                    if not bound.in_zero
                )
            )
            possible = batch.roles["zeros"][0] > 0
            densities[..., k, :] = np.where(possible, 0 if replaced is None else -replaced, -np.inf)
        if self.has_noise:
            base = _sum(*bases)
            densities[..., -1, :] = batch.roles["noise"][0] - (0 if base is None else base)
        return densities

    def _each(self, make: Callable[..., Tree], *trees: Tree) -> Tree:
        """Join what `make(family, *branches)` gives for each bound family."""
        joined: Tree = {}
        for bound in self.bound_families:
            own = make(bound.family, *(tree.branch(whole, bound.prefix) for whole in trees))
            joined |= tree.prefixed(own, bound.prefix)
        return joined

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self._each(lambda family, *trees: family.m_step(*trees), statistics, params)

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        return self._each(
            lambda family, *trees: family.extrapolated(*trees, share), params, previous
        )

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return self._each(lambda family, *trees: family.natural(*trees), params, anchor)

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        return all(
            bound.family.is_near(
                tree.branch(params, bound.prefix), tree.branch(anchor, bound.prefix)
            )
            for bound in self.bound_families
        )

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return statistics | self._each(
            lambda family, *trees: family.restate(*trees), statistics, params, anchor
        )

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        params: Tree = {}
        for bound in self.bound_families:
            own = bound.family.estimate(
                batch.columns(bound.columns), self._own(bound, responsibilities)
            )
            params |= tree.prefixed(own, bound.prefix)
        return params

    def parameterisation(self, params: Tree) -> Parameterisation:
        return JointParameterisation(
            (bound.prefix, bound.family.parameterisation(tree.branch(params, bound.prefix)))
            for bound in self.bound_families
        )

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """All the families together, and then each alone, as the groups may lie in only one."""
        each = [
            list(bound.family.coordinates(batch.columns(bound.columns)))
            for bound in self.bound_families
        ]
        for points in islice(zip(*map(cycle, each), strict=True), max(map(len, each))):
            yield np.concatenate(points) if len(points) > 1 else points[0]
        yield from (own[0] for own in each if len(each) > 1)

    def duplicates(self, params: Tree) -> Pairs:
        return set.intersection(
            *(
                bound.family.duplicates(tree.branch(params, bound.prefix))
                for bound in self.bound_families
            )
        )

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        gains = np.full(shares.shape, np.nan)
        for bound in self.bound_families:
            own = slice(shares.shape[-1] - self.n_extras + bound.in_zero)
            among = shares[..., own] / shares[..., own].sum(axis=-1, keepdims=True)
            gain = bound.family.spurious_gain(
                tree.branch(params, bound.prefix), among, n_rows[..., own]
            )
            gains[..., own] = np.fmax(np.fmax(gains[..., own], gain), gains[..., own] + gain)
        return gains


def _sum(*terms: Array | None) -> Array | None:
    given = [term for term in terms if term is not None]
    return sum(given[1:], given[0]) if given else None
