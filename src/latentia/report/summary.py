"""A fit, and a ranking of fits, as plain text."""

from itertools import compress
from typing import Any

import numpy as np

from latentia.core import text
from latentia.fitting.ranking import Candidate, Ranking
from latentia.inference.uncertainty import Uncertainty
from latentia.models.structure import Fitted

MOST_CANDIDATES = 10
MARKS = {
    "degenerate": (
        "a {noun} has collapsed onto tied values or a few rows, which flatters the {label}. The "
        "penalty corrects for that, and counts towards how far it is behind."
    ),
    "redundant": "two of its {noun}s are identical, so it comes last.",
    "rough": "it had only a quick search. Fitted by itself, it may reach a higher log-likelihood.",
}


def summarise(fit: Fitted[Any], errors: Uncertainty | None) -> text.Summary:
    description = fit.describe()
    if fit.is_by_hand:
        return text.page(description.title(), description.tables(None), fit.result.account())
    notes = [*description.notes(errors), *(f"Warning: {own}" for own in fit.all_warnings)]
    title = f"{description.title()}, {text.count(fit.n_rows, 'row')}"
    title += f" of {text.count(fit.n_units, 'subject')}" * bool(fit.structure.subjects)
    return text.page(title, () if fit.withheld.is_everything else description.tables(errors), notes)


def summarise_ranking(ranking: Ranking) -> text.Summary:
    order, label = ranking.order, ranking.label
    shown = {cell: ranking.candidates[cell] for cell in order[:MOST_CANDIDATES]}
    best = shown[order[0]]
    scale = 1.0 if ranking.is_of_likelihoods else abs(best.value) / 100
    has_structures = len({cell[1] for cell in order}) > 1
    has_penalties = any(candidate.degeneracy_penalty for candidate in shown.values())
    top = [f"{ranking.noun}s", *["covariance"] * has_structures, "log-likelihood", "parameters"]
    grid = [[*top, label, *["penalty"] * has_penalties, "behind", ""]]
    for (k, structure), candidate in shown.items():
        grid.append(
            [
                str(k),
                *[structure] * has_structures,
                f"{candidate.fit.result.log_likelihood:,.2f}",
                str(candidate.fit.n_parameters),
                text.number(candidate.value, scale),
                *[text.number(candidate.degeneracy_penalty, scale)] * has_penalties,
                text.number(ranking.behind(candidate), scale),
                ", ".join(_marks(candidate)),
            ]
        )
    used = {mark for candidate in shown.values() for mark in _marks(candidate)}
    notes = [
        f"{mark.capitalize()}: {meaning.format(noun=ranking.noun, label=label)}"
        for mark, meaning in MARKS.items()
        if mark in used
    ]
    heading = f"{text.count(len(order), 'candidate')} by {label}, best first"
    return text.page(heading, [grid], notes + [f"Warning: {own}" for own in ranking.warnings()])


def _marks(candidate: Candidate) -> list[str]:
    holds = (
        candidate.fit.degeneracy_penalty > 0,
        candidate.fit.structure.has_duplicates,
        not candidate.searched,
    )
    return list(compress(MARKS, holds))


def about_ranking(ranking: Ranking) -> str:
    order = ranking.order
    sizes, best = sorted({cell[0] for cell in order}), order[0][0]
    said = f"The model was chosen by {ranking.label} among {text.count(len(order), 'candidate')}."
    if len(sizes) == 1:
        return said
    size, structure = next(cell for cell in order if cell[0] != best)
    gap = ranking.behind(rival := ranking.candidates[size, structure])
    said = f"The number {best} was chosen by {ranking.label}, from {sizes[0]} to {sizes[-1]}."
    if ranking.criterion == "held_out" or np.isnan(gap):
        return f"{said} The next best was {size}."
    strength = (
        "is about as good" if gap < 2 else "is a little worse" if gap < 10 else "is clearly worse"
    )
    how = " in a rough fit" * (not rival.searched)
    how += ", after a penalty for collapsing" * (rival.degeneracy_penalty > 0)
    return f"{said} The next best, {size}, {strength} ({gap:,.1f} behind{how})."
