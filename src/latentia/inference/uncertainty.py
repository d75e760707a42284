"""Standard errors and intervals, as a user gets them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from latentia.core import text
from latentia.core.tree import Array, Tree

BOUNDARY = "on a boundary"
RISING = "not at a maximum"
UNIDENTIFIED = "not identified"
WEAK = "barely identified"
_MEANINGS = {
    BOUNDARY: " That is normal when the best value is a limit, such as a probability of 0 or 1.",
    RISING: " The likelihood still rises there, so lower tol or raise max_iter.",
}


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """Each dict is named and shaped like the estimates. NaN marks what cannot be trusted."""

    method: str
    level: float
    estimates: Tree
    errors: Tree
    lower: Tree
    upper: Tree
    names: list[str]
    """Of each single number, such as "means[0, 1]", in the order of `covariance`."""
    covariance: Array
    flags: dict[str, str]
    """Why a number has no interval."""
    remarks: list[str] = field(default_factory=list)
    profiled: list[str] = field(default_factory=list)
    """The numbers whose intervals are from the profile likelihood."""

    def cells(self, name: str) -> Array:
        """Estimate, error, lower and upper end, along a new last axis."""
        return np.stack(
            [t[name] for t in (self.estimates, self.errors, self.lower, self.upper)], -1
        )

    def table(self) -> list[list[str]]:
        rows = np.concatenate([self.cells(name).reshape(-1, 4) for name in self.estimates])
        return [["parameter", "estimate", "error", f"{self.level * 100:g}% interval"]] + [
            [name, *text.estimate(row, row[1])] for name, row in zip(self.names, rows, strict=True)
        ]

    def notes(self) -> list[str]:
        flagged = {
            why: [name for name, flag in self.flags.items() if flag == why]
            for why in dict.fromkeys(self.flags.values())
        }
        return self.remarks + [
            f"No interval for {text.listing('parameter', names)}: {why}.{_MEANINGS.get(why, '')}"
            for why, names in flagged.items()
        ]

    def account(self) -> list[str]:
        """The kind of the intervals, and then the notes."""
        return [*self._kinds(), *self.notes()]

    def _kinds(self) -> Iterator[str]:
        n_given = sum(np.sum(self.lower[name] < upper) for name, upper in self.upper.items())
        if self.method == "bootstrap":
            yield "Intervals are percentiles of the bootstrap."
        elif 0 < len(self.profiled) < n_given:
            yield (
                "Intervals are from the profile likelihood for "
                f"{text.listing('parameter', self.profiled, 3)}, and otherwise from the errors "
                "(Wald's)."
            )
        elif n_given:
            source = "the profile likelihood" if self.profiled else "the errors (Wald's)"
            yield f"Intervals are from {source}."

    def __repr__(self) -> str:
        return text.page(f"Errors by the {self.method} method", [self.table()], self.account())


def names_of(estimates: Tree) -> list[str]:
    return [
        name + (str(list(index)) if index else "")
        for name, value in estimates.items()
        for index in np.ndindex(np.shape(value))
    ]
