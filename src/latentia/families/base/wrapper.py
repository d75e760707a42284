"""Families that are built around another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.family import Family, Pairs
from latentia.families.base.parameterisations import JointParameterisation
from latentia.families.base.priors import dirichlet
from latentia.families.base.simplexes import Simplexes, SimplexParameterisation


@dataclass(frozen=True)
class Wrapper[F: Family](Family):
    """Whatever a subclass leaves alone is the inner family's."""

    inner: F

    @property
    def monotone(self) -> bool:
        return self.inner.monotone

    @property
    def overshoots(self) -> bool:
        return self.inner.overshoots

    @property
    def rows_needed(self) -> int:
        return self.inner.rows_needed

    @property
    def step_cost(self) -> float:
        return self.inner.step_cost

    @property
    def start_kinds(self) -> tuple[str, ...]:
        return self.inner.start_kinds

    def unfixed(self) -> Self:
        return replace(self, inner=self.inner.unfixed())

    def accelerated(self) -> Self:
        return replace(self, inner=self.inner.accelerated())

    def n_parameters(self, n_components: int) -> int:
        return self.inner.n_parameters(n_components)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.inner.m_step(statistics, params)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return self.inner.parameterisation(params)

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        return self.inner.coordinates(batch)

    def duplicates(self, params: Tree) -> Pairs:
        return self.inner.duplicates(params)

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        return self.inner.extrapolated(params, previous, share)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self.inner.restate(statistics, params, anchor)


@dataclass(frozen=True)
class WithChoices(Wrapper[Family]):
    """It adds hidden choices within each component, whose probabilities are one more leaf."""

    name: ClassVar[str]
    counted: ClassVar[str]
    """The statistic that they are estimated from."""

    simplexes: Simplexes

    def unfixed(self) -> Self:
        return replace(super().unfixed(), simplexes=replace(self.simplexes, fixed=None))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        counts = self.simplexes.unstuck(statistics[self.counted], params[self.name])
        return super().m_step(statistics, params) | {self.name: self.simplexes.from_counts(counts)}

    def parameterisation(self, params: Tree) -> Parameterisation:
        own = SimplexParameterisation(self.simplexes, params[self.name], self.name, self.counted)
        return JointParameterisation([("", own), ("", super().parameterisation(params))])

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return statistics | super().restate(statistics, params, anchor)

    def prior(self, each: Array) -> Prior:
        return dirichlet(self.simplexes, each, self.name, self.counted)
