"""Candidates for the number of components and the covariance structure, ranked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from latentia.core.text import count
from latentia.core.tree import Array
from latentia.families.gaussian.covariances import same_structure
from latentia.fitting.findings import collapse_of, place_of
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.fitting.sizes import most_for

type Cell = tuple[int, str]


@dataclass(frozen=True)
class Candidate[Outcome: (MixtureFit, NMFFit)]:
    fit: Outcome
    value: float
    """Of the criterion. Lower is better."""
    credit: float
    """See `rounding_credit`."""
    searched: bool = False

    @property
    def is_degenerate(self) -> bool:
        return self.fit.degeneracy_penalty > 0 or self.fit.has_duplicates

    @property
    def degeneracy_penalty(self) -> float:
        """A degenerate fit gives back what it gained by collapsing, and pays a price besides."""
        return 2 * (self.fit.degeneracy_penalty - self.credit)

    @property
    def penalised(self) -> float:
        return self.value + self.degeneracy_penalty

    @property
    def rank(self) -> tuple[bool, float]:
        return self.fit.has_duplicates, self.penalised

    @property
    def height(self) -> float:
        return float(self.fit.result.history[-1]) - self.fit.degeneracy_penalty


@dataclass(frozen=True)
class Choice[Outcome: (MixtureFit, NMFFit)]:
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
                float(f"{self.candidates[cell].penalised:.9g}"),
            ),
        )

    @property
    def best(self) -> Outcome:
        return self.candidates[self.ranking[0]].fit

    def behind(self, candidate: Candidate[Outcome]) -> float:
        """NaN for one that is last whatever its value."""
        best = self.candidates[self.ranking[0]]
        return (
            candidate.penalised - best.penalised if candidate.rank[0] == best.rank[0] else math.nan
        )

    @property
    def noun(self) -> str:
        return self.best.schema.noun if isinstance(self.best, MixtureFit) else "part"

    @property
    def _is_saturated(self) -> bool:
        schema = getattr(self.best, "schema", None)
        return bool(schema and schema.order >= most_for(schema.kind, len(schema.keys)))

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
        ties = [place for c in larger for place in _ties(c.fit, best.value - c.value)]
        if not (ties and isinstance(best.fit, MixtureFit)):
            return
        schema = best.fit.schema
        may_tie = not same_structure(structure or "tied", "tied") and any(
            "covariance_type" in part.options for part in schema.parts
        )
        yield (
            f"The choice of {count(k, self.noun)} is in doubt: fits with more lost only because "
            f"they collapse onto tied values in {place_of(schema, max(ties, key=any))}. Try "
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
            "charge": [c.degeneracy_penalty for _, c in ranked],
            "degenerate": [c.is_degenerate for _, c in ranked],
            "converged": [c.searched and c.fit.result.converged for _, c in ranked],
            "searched": [c.searched for _, c in ranked],
        }


def _ties(fit: MixtureFit | NMFFit, gain: float) -> list[Array]:
    """The flat columns of each large collapsed component, if `gain` is more than rounding gives."""
    if not (isinstance(fit, MixtureFit) and fit.degeneracy_penalty):
        return []
    collapse = collapse_of(fit.density, fit.schema.model(), fit.n_rows)
    tied = collapse.components[~collapse.is_small[collapse.components]]
    # Any rounded value offers half a nat a row to a spike, which is 1 in the criterion.
    is_telling = gain > fit.total_weight * fit.density.params["weights"][tied].sum()
    return list(collapse.at_floor[tied]) if is_telling else []
