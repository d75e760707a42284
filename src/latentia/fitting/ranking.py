"""Candidates for the number of components and the covariance structure, ranked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

from latentia.core.text import Summary, count, number, page, plural
from latentia.core.tree import Array
from latentia.families.gaussian.covariances import same_structure
from latentia.fitting.statistics import Classification
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted

FIGURES = "adjusted_bic", "entropy", "smallest_share", "g2", "df"
CELLS_PER_ROW = 10
_HEADINGS = {
    "aic": ("AIC", ",.2f"),
    "bic": ("BIC", ",.2f"),
    "adjusted_bic": ("adj. BIC", ",.2f"),
    "entropy": ("entropy", ".3f"),
    "smallest_share": ("smallest", ".1%"),
    "g2": ("G²", ",.1f"),
    "df": ("df", ",d"),
    "bootstrap_p": ("bootstrap p", ".3f"),
}
MARKS = {
    "degenerate": (
        "a {noun} has collapsed onto tied values or a few rows, which flatters the {label}. The "
        "penalty corrects for that, and counts towards how far it is behind."
    ),
    "redundant": "two of its {nouns} are identical, so it comes last.",
    "rough": "it had only a quick search. Fitted by itself, it may reach a higher log-likelihood.",
}


type Cell = tuple[int, str]
"""A candidate's number of components and covariance type, which may be ""."""


@dataclass(frozen=True)
class Candidate:
    fit: Fitted[Any]
    value: float
    """Of the criterion. Lower is better."""
    credit: float
    """See `Structure.rounding_credit`."""
    searched: bool = False
    unscored: float = 0.0
    """See `Structure.unscored`."""

    @cached_property
    def classification(self) -> Classification | None:
        """Of a mixture or a chain."""
        structure = self.fit.structure
        is_discrete = isinstance(structure, DiscreteStructure)
        return Classification.of(structure, self.fit.result.data) if is_discrete else None

    @property
    def is_degenerate(self) -> bool:
        return self.fit.degeneracy_penalty > 0 or self.fit.structure.has_duplicates

    @property
    def marks(self) -> list[str]:
        holds = (
            self.fit.degeneracy_penalty > 0,
            self.fit.structure.has_duplicates,
            not self.searched,
        )
        return list(compress(MARKS, holds))

    @property
    def penalty(self) -> float:
        """What makes its criterion comparable with the others'.

        A degenerate fit gives back what it gained by collapsing, and pays a price besides.
        """
        return 2 * (self.fit.degeneracy_penalty - self.credit - self.unscored)

    @property
    def penalised(self) -> float:
        return self.value + self.penalty

    @property
    def rank(self) -> tuple[bool, float]:
        return self.fit.structure.has_duplicates, self.penalised

    @property
    def objective(self) -> float:
        """The objective that was climbed, less the degeneracy penalty."""
        return float(self.fit.result.history[-1]) - self.fit.degeneracy_penalty


@dataclass(frozen=True)
class Ranking:
    criterion: str
    candidates: dict[Cell, Candidate]
    skipped: dict[Cell, str]
    label: str
    """Of the criterion, in words."""
    p_values: dict[Cell, float] = field(default_factory=dict, kw_only=True)
    """Of any bootstrap tests, each against one component fewer."""

    @property
    def order(self) -> list[Cell]:
        """Best first. Structures that coincide, as with one component, keep the user's order."""
        return sorted(
            self.candidates,
            key=lambda cell: (
                self.candidates[cell].rank[0],
                float(f"{self.candidates[cell].penalised:.9g}"),
            ),
        )

    @property
    def by_size(self) -> list[Cell]:
        """Smallest first, and the best first within a size."""
        return sorted(self.order, key=lambda cell: cell[0])

    @property
    def best(self) -> Fitted[Any]:
        return self.candidates[self.order[0]].fit

    def behind(self, candidate: Candidate) -> float:
        """NaN for one that is last whatever its value."""
        best = self.candidates[self.order[0]]
        return (
            candidate.penalised - best.penalised if candidate.rank[0] == best.rank[0] else math.nan
        )

    @property
    def noun(self) -> str:
        return str(self.best.structure.noun)

    @property
    def is_of_likelihoods(self) -> bool:
        return bool(self.best.structure.objective == "likelihood")

    @property
    def _is_saturated(self) -> bool:
        structure = self.best.structure
        return bool(structure.n_components >= structure.most_components(len(structure.keys)))

    def notes(self) -> Iterator[str]:
        structure = self.best.structure
        if isinstance(structure, DiscreteStructure):
            yield from structure.about_sample_size(self.best.sample_size)
        if any(candidate.unscored for candidate in self.candidates.values()):
            yield (
                "Each likelihood leaves out the cells that pin its diffuse states down. The "
                "penalty counts them, so that the columns' units do not choose."
            )

    def warnings(self, *, with_reason: bool = True) -> Iterator[str]:
        """The reason why a candidate could not be fitted may quote any cell."""
        if self.skipped:
            (k, structure), why = next(iter(self.skipped.items()))
            which = f"K = {k}, {structure!r}" if structure else f"K = {k}"
            yield (
                f"{count(len(self.skipped), 'candidate')} could not be fitted, such as {which}"
                f"{f': {why}' if with_reason else '.'}"
            )
        sizes = {cell[0] for cell in (*self.candidates, *self.skipped)}
        if len(sizes) > 2 and self.order[0][0] == max(sizes) and not self._is_saturated:
            yield (
                f"The best number of {plural(self.noun)}, {max(sizes)}, is the largest that was "
                "tried. Try more."
            )
        yield from self._about_ties()

    def _about_ties(self) -> Iterator[str]:
        """Warn if larger candidates had a better criterion, and lost only by their penalty."""
        k, structure = self.order[0]
        best = self.candidates[k, structure]
        cells = sorted(cell for cell in self.candidates if cell[0] > k and cell[1] == structure)
        larger = [self.candidates[cell] for cell in cells]
        if best.is_degenerate or not (larger and larger[0].is_degenerate):
            return
        ties = [place for c in larger for place in _ties(c.fit, best.value - c.value)]
        if not ties:
            return
        fitted = best.fit.structure
        may_tie = fitted.has_covariance_type and not same_structure(structure or "tied", "tied")
        yield (
            f"The choice of {count(k, self.noun)} is in doubt: fits with more lost only because "
            f"they collapse onto tied values in {fitted.name_columns(max(ties, key=any))}. Try "
            f"{'a tied covariance, ' * may_tie}a family that suits such values, or other columns."
        )

    def columns(self, by_size: bool = False) -> dict[str, list[Any]]:
        order = self.by_size if by_size else self.order
        ranked = [(cell, self.candidates[cell]) for cell in order]
        figures = [c.classification.statistics() if c.classification else {} for _, c in ranked]
        structures = [cell[1] for cell, _ in ranked]
        return {
            "n_components": [cell[0] for cell, _ in ranked],
            **({"covariance_type": structures} if all(structures) else {}),
            "log_likelihood": [c.fit.result.log_likelihood for _, c in ranked],
            "n_parameters": [c.fit.n_parameters for _, c in ranked],
            **{
                n: [getattr(c.fit, n) for _, c in ranked]
                for n in ("bic", "aic")
                if self.is_of_likelihoods
            },
            self.criterion: [c.value for _, c in ranked],
            **{
                n: [own[n] for own in figures]
                for n in FIGURES
                if _is_telling(n, figures, self.best)
            },
            **(
                {"bootstrap_p": [self.p_values.get(cell, math.nan) for cell in order]}
                if self.p_values
                else {}
            ),
            "charge": [c.penalty for _, c in ranked],
            "degenerate": [c.is_degenerate for _, c in ranked],
            "converged": [c.searched and c.fit.result.converged for _, c in ranked],
            "searched": [c.searched for _, c in ranked],
        }

    def summary(self) -> Summary:
        order, label, noun = self.order, self.label, self.noun
        shown = {cell: self.candidates[cell] for cell in self.by_size}
        columns = self.columns(by_size=True)
        figures = [name for name in _HEADINGS if name in columns and name != self.criterion]
        best = shown[order[0]]
        scale = 1.0 if self.is_of_likelihoods else abs(best.value) / 100
        has_structures = len({cell[1] for cell in order}) > 1
        has_penalties = any(candidate.penalty for candidate in shown.values())
        top = ["K", *["covariance"] * has_structures, "log-likelihood", "parameters"]
        grid = [
            [
                *top,
                label,
                *["penalty"] * has_penalties,
                "behind",
                *(_HEADINGS[n][0] for n in figures),
                "",
            ]
        ]
        for i, ((k, structure), candidate) in enumerate(shown.items()):
            cells = ((columns[name][i], _HEADINGS[name][1]) for name in figures)
            grid.append(
                [
                    str(k),
                    *[structure] * has_structures,
                    f"{candidate.fit.result.log_likelihood:,.2f}",
                    str(candidate.fit.n_parameters),
                    number(candidate.value, scale),
                    *[number(candidate.penalty, scale)] * has_penalties,
                    number(self.behind(candidate), scale),
                    *(format(value, form) if value == value else "-" for value, form in cells),
                    ", ".join(["chosen"] * (candidate is best) + candidate.marks),
                ]
            )
        used = {mark for candidate in shown.values() for mark in candidate.marks}
        notes = [
            f"{mark.capitalize()}: {meaning.format(noun=noun, nouns=plural(noun), label=label)}"
            for mark, meaning in MARKS.items()
            if mark in used
        ]
        notes += self.notes()
        heading = f"{count(len(order), 'candidate')} by {label}"
        return page(heading, [grid], notes + [f"Warning: {own}" for own in self.warnings()])


def _is_telling(name: str, figures: list[dict[str, float]], fit: Fitted[Any]) -> bool:
    """G² says nothing of a table whose cells are nearly all empty."""
    if not all(name in own for own in figures):
        return False
    return name not in ("g2", "df") or figures[0]["df"] < CELLS_PER_ROW * fit.total_weight


def _ties(fit: Fitted[Any], gain: float) -> list[Array]:
    """The flat columns of each large collapsed component, if `gain` is more than rounding gives."""
    ties = fit.structure.ties(fit.n_rows) if fit.degeneracy_penalty else []
    # Any rounded value offers half a nat a row to a spike, which is 1 in the criterion.
    is_telling = gain > fit.total_weight * sum(share for share, _ in ties)
    return [at_floor for _, at_floor in ties if is_telling]
