"""A model, bound to data and to the threads that read it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

from latentia.core import tree
from latentia.core.e_step import EStep
from latentia.core.protocols import Data, EMModel
from latentia.core.reduce import Combine, Workers
from latentia.core.tree import Tree
from latentia.engine.checkpoint import Journal, Sums

CHEAPER = 4  # times fewer rows


class Point(NamedTuple):
    """Parameters, with the result of the E-step at those same parameters."""

    params: Tree
    statistics: Tree
    log_likelihood: float


@dataclass
class Meter:
    """The rows that E-steps have read, in all the data and in samples of it."""

    rows: int = 0


@dataclass(frozen=True)
class Problem[M: EMModel]:
    model: M
    data: Data
    workers: Workers = field(default_factory=Workers)
    meter: Meter = field(default_factory=Meter)
    keep_path: bool = False
    """Whether climbs remember the parameters of every step."""
    journal: Journal | None = None

    def on(self, data: Data) -> Self:
        return replace(self, data=data)

    @property
    def subsample(self) -> Self | None:
        """The same problem on the rows in memory, if a pass over them is far cheaper."""
        in_memory = self.data.in_memory
        return self.on(in_memory) if CHEAPER * in_memory.n_rows <= self.data.n_rows else None

    def fold[Result](self, task: Callable[[Any], Result], combine: Combine[Result]) -> Result:
        return self.data.fold(task, combine, self.workers)

    def sums(self, params: Tree) -> Sums:
        """One pass over the data, for one set of parameters or for a stack."""
        one_pass = partial(self.fold, EStep(self.model, params), _added)
        journal = self.journal
        sums = journal.sums(self.model, self.data, params, one_pass) if journal else one_pass()
        self.meter.rows += self.data.n_rows * getattr(sums[1], "size", 1)
        return sums

    def with_prior(self, params: Tree, statistics: Tree, log_likelihood: Any = 0.0) -> Sums:
        sums, prior = (statistics, log_likelihood), self.model.prior
        return sums if prior is None else _added(sums, prior(params))

    def expect(self, params: Tree) -> Sums:
        """Here and throughout the engine, the log-likelihood includes any log prior."""
        return self.with_prior(params, *self.sums(params))

    def evaluate(self, params: Tree) -> Point:
        statistics, log_likelihood = self.expect(params)
        return Point(params, statistics, float(log_likelihood))


def _added(left: Sums, right: Sums) -> Sums:
    return tree.add(left[0], right[0]), left[1] + right[1]
