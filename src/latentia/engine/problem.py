"""A model, bound to data and to the threads that read it."""

from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Self, TypeVar

from latentia import tree
from latentia.engine.reduce import Workers
from latentia.protocols import Data, Model
from latentia.tree import Array, Tree

Model_co = TypeVar("Model_co", bound=Model, covariant=True)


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
class Problem(Generic[Model_co]):
    model: Model_co
    data: Data
    workers: Workers = field(default_factory=Workers)
    meter: Meter = field(default_factory=Meter)
    keep_path: bool = False
    """Whether climbs remember the parameters of every step."""

    def on(self, data: Data) -> Self:
        return replace(self, data=data)

    def expect(self, params: Tree) -> tuple[Tree, Array]:
        """One pass over the data, for one set of parameters or for a stack.

        Under a prior, here and throughout the engine, the log-likelihood includes the log prior.
        """
        statistics, log_likelihood = self.workers.fold(
            lambda index: self.model.e_step(params, self.data.tile(index)),
            self.data.n_tiles,
            lambda left, right: (tree.add(left[0], right[0]), left[1] + right[1]),
        )
        self.meter.rows += self.data.n_rows * getattr(log_likelihood, "size", 1)
        if (prior := self.model.prior) is not None:
            pseudo_statistics, log_prior = prior(params)
            return tree.add(statistics, pseudo_statistics), log_likelihood + log_prior
        return statistics, log_likelihood

    def evaluate(self, params: Tree) -> Point:
        statistics, log_likelihood = self.expect(params)
        return Point(params, statistics, float(log_likelihood))
