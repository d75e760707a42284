"""What a fit returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from latentia.core.text import count
from latentia.core.tree import Array, Tree
from latentia.engine.driver import Climb
from latentia.engine.stopping import Reason


@dataclass(frozen=True)
class OtherMaximum:
    """A local maximum that the search saw, other than the fit returned.

    Attributes
    ----------
    shortfall : float
        Nats below the fit returned. Negative for a degenerate fit that was passed over.
    n_starts : int
        The starts that ended on it. 0 if only a move, such as a split and merge, led to it.
    degenerate : bool
        Whether a component has collapsed.
    estimated : bool
        Whether `shortfall` is an estimate, since it was fitted only to a sample of the rows, or was
        not climbed to convergence.
    """

    shortfall: float
    n_starts: int
    degenerate: bool
    estimated: bool


@dataclass(frozen=True)
class SearchReport:
    """What the search for the highest maximum did, as `Fit.search` holds it.

    Attributes
    ----------
    n_starts : int
        The starts that were tried.
    n_reached : int
        Those of `n_finished` that ended on the fit returned. 0 if only a move led to it.
    n_moves : int
        The rounds of moves, such as splitting and merging components, that improved the best fit.
    others : tuple of OtherMaximum
        The other maxima that were seen.
    restarted : bool
        Whether an empty or duplicate component was started again.
    """

    n_starts: int = 1
    n_reached: int = 1
    n_moves: int = 0
    others: tuple[OtherMaximum, ...] = ()
    restarted: bool = False

    @property
    def n_finished(self) -> int:
        """The starts that were followed to a maximum. The rest fell behind, and were dropped."""
        return self.n_reached + sum(other.n_starts for other in self.others)

    def in_words(self, noun: str = "maximum") -> str:
        """Say how many starts were finished, and how many of them agreed.

        Parameters
        ----------
        noun : str
            What to call the optimum.

        Returns
        -------
        str
            One sentence.
        """
        if self.n_starts == 1:
            return "One start, with no search."
        if not self.n_finished and self.n_moves:
            return f"Moves from the best of {self.n_starts} starts found this {noun}."
        if not self.n_finished:
            return f"None of {self.n_starts} starts was climbed to the end."
        were = "was" if self.n_finished == 1 else "were"
        agreed = f"{self.n_reached} ended on" if self.n_reached else "a move then found"
        agreed += f" this {noun}"
        return (
            f"{self.n_finished} of {self.n_starts} starts {were} climbed to the end, and {agreed}."
        )


@dataclass(frozen=True)
class Result:
    """The engine's part of a `Fit`, whose docstring describes these fields."""

    params: Tree = field(repr=False)
    log_likelihood: float
    reason: Reason
    history: Array = field(repr=False)
    n_passes: float
    search: SearchReport
    path: tuple[Tree, ...] = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether the fit stopped because it met `tol`."""
        return self.reason is Reason.CONVERGED

    @property
    def n_iter(self) -> int:
        """The iterations of the last run on all the rows."""
        return len(self.history) - 1

    def about_convergence(self) -> Iterator[str]:
        """Say so if the fit stopped without converging.

        Yields
        ------
        str
            The text of the warning, or nothing.
        """
        if not self.converged and self.n_iter and self.reason is not Reason.STREAM:
            yield (
                f"The fit stopped after {count(self.n_iter, 'iteration')} ({self.reason}) without "
                "converging, and may be short of the maximum. Simplify it, or raise max_iter."
            )


def result_of(climb: Climb, reason: Reason, n_passes: float, search: SearchReport) -> Result:
    params, _, log_likelihood = climb.point
    history, path = np.array(climb.history), tuple(climb.path)
    return Result(params, log_likelihood, reason, history, n_passes, search, path)
