"""Fresh searches on the rows that a stream has kept.

Stepwise EM only polishes: it finds no new group, and crawls where groups overlap.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from latentia.core import tree
from latentia.core.tree import Tree
from latentia.data.inputs import Inputs
from latentia.data.reservoir import Reservoir
from latentia.engine.problem import Problem
from latentia.errors import InputError
from latentia.models.common.structure import FamilyStructure
from latentia.models.structure import Fitted

GROWTH, LEAST_GROWTH = 2.0, 1.05  # of the rows between searches: as a rule, and if they drift
DRIFT = 10.0  # nats a parameter, where rows in a random order give about 1
TIE = 0.1  # nats. The fresh fit wins one, since its warnings are up to date.


type Learner = FamilyStructure[Any]
type Refit = Callable[[Inputs, Learner], Fitted[Any]]
"""It fits the rows afresh, given a rival."""


@dataclass(frozen=True)
class StreamSample:
    reservoir: Reservoir
    n_searched: int
    """The rows that had been seen at the last search."""
    searched: Tree
    """The parameters after it."""
    drift: float = 0.0
    """What later batches have gained on those, in nats."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the kept rows out."""
        return type(None), ()

    @classmethod
    def of(cls, fit: Fitted[Any]) -> StreamSample | None:
        """Of the fitted rows, if they are still at hand."""
        if not fit.result.is_current or (rows := fit.result.data).whole:
            return None
        reservoir = Reservoir(fit.structure.unit == "sequence").adding(rows.counted())
        return cls(reservoir, reservoir.n_seen, fit.structure.params)

    def adding(self, batch: Inputs, searched: Tree, gain: float) -> StreamSample | None:
        """None if a column has changed its type, so that the batches cannot be stacked."""
        with suppress(InputError):
            reservoir = self.reservoir.adding(batch)
            return StreamSample(reservoir, self.n_searched, searched, self.drift + gain)
        return None

    def is_due(self, n_parameters: int) -> bool:
        growth = LEAST_GROWTH if self.drift > DRIFT * n_parameters else GROWTH
        return bool(self.reservoir.parts) and self.reservoir.n_seen >= growth * self.n_searched

    def better[S: Learner](self, known: S, search: Refit) -> tuple[S, Tree, tuple[str, ...]] | None:
        """What `search` finds, if it is better, with a row's statistics and its warnings."""
        with suppress(InputError):  # a sample may lack what a fit needs
            fresh = search(kept := self.reservoir.rows(), known)
            found = fresh.structure.params
            if tree.shapes(found) != tree.shapes(known.params):
                return None
            # A fit to a sample gains half a nat a parameter on it by chance.
            margin = fresh.n_parameters + 5 if self.reservoir.share < 1 else -TIE
            problem = Problem(*fresh.structure.bind(kept))
            score = _score(problem, found)
            if score < _score(Problem(*known.bind(kept)), known.params) + margin:
                return None
            params = problem.model.align(found, known.params, problem.data.in_memory)
            if _score(problem, params) < score - TIE:
                params = found  # labels have settled the order
            statistics = tree.scaled(problem.sums(params)[0], 1 / kept.table.total)
            return replace(fresh.structure, params=params), statistics, fresh.warnings
        return None


def _score(problem: Problem[Any], params: Tree) -> float:
    penalty = float(problem.model.degeneracy_penalty(params, problem.data))
    return problem.evaluate(params).log_likelihood - penalty
