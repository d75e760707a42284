"""Candidates for the number of components and the covariance structure, ranked."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.structures import same_structure
from latentia.fitting.findings import collapse_of, place_of
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.text import count

MOST_CANDIDATES = 2_000

Outcome = TypeVar("Outcome", MixtureFit, NMFFit)
Cell: TypeAlias = tuple[int, str]


@dataclass(frozen=True)
class Candidate(Generic[Outcome]):
    fit: Outcome
    value: float
    """Of the criterion. Lower is better."""
    credit: float
    """See `rounding_credit`."""
    searched: bool = False

    @property
    def is_degenerate(self) -> bool:
        return self.fit.charge > 0 or self.fit.has_twins

    @property
    def charge(self) -> float:
        """A degenerate fit gives back what it gained by collapsing, and pays a price besides."""
        return 2 * (self.fit.charge - self.credit)

    @property
    def charged(self) -> float:
        return self.value + self.charge

    @property
    def rank(self) -> tuple[bool, float]:
        return self.fit.has_twins, self.charged

    @property
    def height(self) -> float:
        return float(self.fit.result.history[-1]) - self.fit.charge


@dataclass(frozen=True)
class Choice(Generic[Outcome]):
    criterion: str
    candidates: dict[Cell, Candidate[Outcome]]
    skipped: dict[Cell, str]
    label: str
    """Of the criterion, in words."""

    @property
    def ranking(self) -> list[Cell]:
        """Best first. Structures that coincide, as with one component, keep the user's order."""
        return sorted(
            self.candidates,
            key=lambda cell: (
                self.candidates[cell].rank[0],
                float(f"{self.candidates[cell].charged:.9g}"),
            ),
        )

    @property
    def best(self) -> Outcome:
        return self.candidates[self.ranking[0]].fit

    def behind(self, candidate: Candidate[Outcome]) -> float:
        """NaN for one that is last whatever its value."""
        best = self.candidates[self.ranking[0]]
        return candidate.charged - best.charged if candidate.rank[0] == best.rank[0] else math.nan

    @property
    def noun(self) -> str:
        return self.best.schema.noun if isinstance(self.best, MixtureFit) else "part"

    @property
    def _is_saturated(self) -> bool:
        schema = getattr(self.best, "schema", None)
        return bool(schema and schema.is_factor_model and schema.order >= len(schema.keys) - 1)

    def warnings(self) -> Iterator[str]:
        if self.skipped:
            (k, structure), why = next(iter(self.skipped.items()))
            yield (
                f"{count(len(self.skipped), 'candidate')} could not be fitted, such as K = {k}, "
                f"{structure!r}: {why}"
            )
        sizes = {cell[0] for cell in (*self.candidates, *self.skipped)}
        if len(sizes) > 2 and self.ranking[0][0] == max(sizes) and not self._is_saturated:
            yield (
                f"The best number of {self.noun}s, {max(sizes)}, is the largest that was tried. "
                "Try more."
            )
        yield from self._about_ties()

    def _about_ties(self) -> Iterator[str]:
        """Where the criterion was still falling, and only collapse kept the next size out."""
        k, structure = self.ranking[0]
        best = self.candidates[k, structure]
        cells = sorted(cell for cell in self.candidates if cell[0] > k and cell[1] == structure)
        larger = [self.candidates[cell] for cell in cells]
        if best.is_degenerate or not (larger and larger[0].is_degenerate):
            return
        fits = [c.fit for c in larger if c.value < best.value and isinstance(c.fit, MixtureFit)]
        found = (collapse_of(fit.density, fit.schema.model(), fit.n_rows) for fit in fits)
        floors = [own.at_floor[j] for own in found for j in own.components if not own.is_small[j]]
        if not floors:
            return
        schema = fits[0].schema
        may_tie = not same_structure(structure or "tied", "tied") and any(
            "covariance_type" in part.options for part in schema.parts
        )
        yield (
            f"The choice of {count(k, self.noun)} is in doubt: fits with more lost only because "
            f"they collapse onto tied values in {place_of(schema, max(floors, key=any))}. Try "
            f"{'a tied covariance, ' * may_tie}a family that suits such values, or other columns."
        )

    def columns(self) -> dict[str, list[Any]]:
        ranked = [(cell, self.candidates[cell]) for cell in self.ranking]
        structures = [cell[1] for cell, _ in ranked]
        return {
            "n_components": [cell[0] for cell, _ in ranked],
            **({"covariance_type": structures} if all(structures) else {}),
            "log_likelihood": [c.fit.result.log_likelihood for _, c in ranked],
            "n_parameters": [c.fit.n_parameters for _, c in ranked],
            **{
                n: [getattr(c.fit, n) for _, c in ranked]
                for n in ("bic", "aic")
                if hasattr(self.best, n)
            },
            self.criterion: [c.value for _, c in ranked],
            "charge": [c.charge for _, c in ranked],
            "degenerate": [c.is_degenerate for _, c in ranked],
            "converged": [c.fit.result.converged for _, c in ranked],
            "searched": [c.searched for _, c in ranked],
        }


def checked_sizes(sizes: Iterable[int], structures: Sequence[str]) -> list[int]:
    checked = set()
    for k in sizes:
        check_number("Each of n_components", k, 1)
        checked.add(int(k))
        if len(checked) * len(structures) > MOST_CANDIDATES:
            raise InputError(f"The candidates are past the limit of {MOST_CANDIDATES:,}.")
    if not (checked and structures):
        raise InputError("There are no candidates: n_components or covariance_type is empty.")
    return sorted(checked)
