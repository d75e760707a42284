"""The distribution of a discrete hidden variable: a mixture's shares, or a piece of a chain."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.parameterisations import JointParameterisation
from latentia.families.base.priors import dirichlet
from latentia.families.base.simplexes import Simplexes, SimplexParameterisation


class HiddenDistribution(Protocol):
    """It owns some leaves of the parameters, and of the statistics."""

    @property
    def n_parameters(self) -> int: ...

    def shapes(self) -> dict[str, tuple[int, ...]]: ...

    def m_step(self, statistics: Tree, params: Tree) -> Tree: ...

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree: ...

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        """Those of its statistics that depend on where they were taken."""

    def parameterisation(self, params: Tree) -> Parameterisation: ...

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        """`n_rows` imaginary ones for each outcome."""


@dataclass(frozen=True)
class Probabilities:
    """One leaf of constant probabilities, which add up to 1 along its last axis."""

    name: ClassVar[str]
    counted: ClassVar[str]
    """The statistic that they are estimated from."""
    least: ClassVar[float]
    rank: ClassVar[int] = 1

    size: int
    fixed: Array | None = None

    @cached_property
    def simplex(self) -> Simplexes:
        return Simplexes(np.array([self.size]), self.least, self.fixed)

    @property
    def n_parameters(self) -> int:
        return self.simplex.n_parameters(self.size ** (self.rank - 1))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.name: (self.size,) * self.rank}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return {}

    def parameterisation(self, params: Tree) -> Parameterisation:
        return SimplexParameterisation(self.simplex, params[self.name], self.name, self.counted)

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        each = np.full(self.shapes()[self.name], n_rows)
        return dirichlet(self.simplex, each, self.name, self.counted)


class WithDerived(JointParameterisation):
    """It also gives the leaves that have no coordinates of their own."""

    def __init__(self, inner: Iterable[Parameterisation], derive: Callable[[Tree], Tree]) -> None:
        super().__init__(("", own) for own in inner)
        self._derive = derive

    def params(self, free: Array, near: Array | None = None) -> Tree:
        params = super().params(free, near)
        return params | self._derive(params)
