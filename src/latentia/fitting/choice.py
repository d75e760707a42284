"""Candidates for the number of components and the covariance structure, ranked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from latentia.fitting.mixture import MixtureFit
from latentia.text import count

Cell: TypeAlias = tuple[int, str]


@dataclass(frozen=True)
class Candidate:
    fit: MixtureFit
    value: float
    """Of the criterion. Lower is better."""
    credit: float
    """See `rounding_credit`."""
    searched: bool = False

    @property
    def is_degenerate(self) -> bool:
        return self.fit.charge > 0 or self.has_twins

    @cached_property
    def has_twins(self) -> bool:
        return bool(self.fit.schema.model().family.twins(self.fit.density.params))

    @property
    def rank(self) -> tuple[bool, float]:
        """A degenerate fit gives back what it gained by collapsing, and pays a price besides."""
        return self.has_twins, self.value + 2 * (self.fit.charge - self.credit)

    @property
    def height(self) -> float:
        return float(self.fit.result.history[-1]) - self.fit.charge


@dataclass(frozen=True)
class Choice:
    criterion: str
    candidates: dict[Cell, Candidate]
    skipped: dict[Cell, str]

    @property
    def ranking(self) -> list[Cell]:
        """Best first. Structures that coincide, as with one component, keep the user's order."""
        return sorted(
            self.candidates,
            key=lambda cell: (
                self.candidates[cell].rank[0],
                round(self.candidates[cell].rank[1], 2),
            ),
        )

    @property
    def best(self) -> MixtureFit:
        return self.candidates[self.ranking[0]].fit

    @property
    def label(self) -> str:
        return "held-out deviance" if self.criterion == "held_out" else self.criterion.upper()

    def warnings(self) -> Iterator[str]:
        if self.skipped:
            (k, structure), why = next(iter(self.skipped.items()))
            yield (
                f"{count(len(self.skipped), 'candidate')} could not be fitted, such as K = {k}, "
                f"{structure!r}: {why}"
            )
        sizes = {cell[0] for cell in (*self.candidates, *self.skipped)}
        if len(sizes) > 2 and self.ranking[0][0] == max(sizes):
            yield (
                f"The best number of components, {max(sizes)}, is the largest that was tried. Try "
                "more."
            )

    def columns(self) -> dict[str, list[Any]]:
        ranked = [(cell, self.candidates[cell]) for cell in self.ranking]
        return {
            "n_components": [cell[0] for cell, _ in ranked],
            "covariance_type": [cell[1] for cell, _ in ranked],
            "log_likelihood": [c.fit.result.log_likelihood for _, c in ranked],
            "n_parameters": [c.fit.n_parameters for _, c in ranked],
            "bic": [c.fit.bic for _, c in ranked],
            "aic": [c.fit.aic for _, c in ranked],
            self.criterion: [c.value for _, c in ranked],
            "degenerate": [c.is_degenerate for _, c in ranked],
            "converged": [c.fit.result.converged for _, c in ranked],
            "searched": [c.searched for _, c in ranked],
        }
