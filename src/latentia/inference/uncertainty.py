"""Standard errors and intervals, as a user gets them."""

from dataclasses import dataclass, field

import numpy as np

from latentia import text
from latentia.tree import Array, Tree

BOUNDARY = "on a boundary, or not at a maximum"
UNIDENTIFIED = "not identified"
WEAK = "barely identified"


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
        return [
            f"No interval for {text.listing('parameter', names)}: {why}."
            for why, names in flagged.items()
        ] + self.remarks

    def __repr__(self) -> str:
        return text.page(f"Errors by the {self.method} method", [self.table()], self.notes())


def names_of(estimates: Tree) -> list[str]:
    return [
        name + (str(list(index)) if index else "")
        for name, value in estimates.items()
        for index in np.ndindex(np.shape(value))
    ]
