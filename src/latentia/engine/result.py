"""What a fit returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.engine.driver import Climb
from latentia.engine.stopping import Reason


@dataclass(frozen=True)
class OtherMaximum:
    shortfall: float
    """Nats below the fit returned. Negative for a degenerate fit that was passed over."""
    n_starts: int
    degenerate: bool
    estimated: bool
    """Whether it was left behind on a sample, so that `shortfall` is an estimate."""


@dataclass(frozen=True)
class SearchReport:
    n_starts: int = 1
    n_reached: int = 1
    """Those of `n_finished` that ended on the fit returned. 0 if only a proposal led to it."""
    n_moves: int = 0
    """The generations of proposals that improved on the best so far."""
    others: tuple[OtherMaximum, ...] = ()
    restarted: bool = False
    """Whether an empty or duplicate component was started again."""

    @property
    def n_finished(self) -> int:
        """The starts that were followed to a maximum. The rest fell behind, and were dropped."""
        return self.n_reached + sum(other.n_starts for other in self.others)

    def in_words(self, noun: str = "maximum") -> str:
        if self.n_starts == 1:
            return "One start, with no search."
        if not self.n_finished and self.n_moves:
            return f"Moves from the best of {self.n_starts} starts found this {noun}."
        if not self.n_finished:
            return f"None of {self.n_starts} starts was climbed to the end."
        were = "was" if self.n_finished == 1 else "were"
        agreed = f"{self.n_reached or 'none'} ended on this {noun}"
        if self.n_moves and not self.n_reached:
            agreed = f"a move then found this {noun}"
        return (
            f"{self.n_finished} of {self.n_starts} starts {were} climbed to the end, and {agreed}."
        )


@dataclass(frozen=True)
class Result:
    params: Tree = field(repr=False)
    log_likelihood: float
    """The total, in nats, at `params`."""
    reason: Reason
    history: Array = field(repr=False)
    """The log-likelihood of all the rows at the last start, and after each accepted step."""
    n_passes: float
    """Rows read by all E-steps, the search's included, over the rows in the data."""
    search: SearchReport
    path: tuple[Tree, ...] = field(repr=False)
    """The parameters behind each entry of `history`, if they were asked for."""

    @property
    def converged(self) -> bool:
        return self.reason is Reason.CONVERGED

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    def about_convergence(self) -> Iterator[str]:
        if not self.converged and self.n_iter and self.reason is not Reason.STREAM:
            yield (
                f"The fit stopped after {self.n_iter:,} iterations ({self.reason}) without "
                "converging, and may be short of the maximum. Simplify it, or raise max_iter."
            )


def result_of(climb: Climb, reason: Reason, n_passes: float, search: SearchReport) -> Result:
    params, _, log_likelihood = climb.point
    history, path = np.array(climb.history), tuple(climb.path)
    return Result(params, log_likelihood, reason, history, n_passes, search, path)
