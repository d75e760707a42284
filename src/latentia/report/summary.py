"""A fit, and the choice of it, as plain text."""

from typing import Any

import numpy as np

from latentia.core import text
from latentia.fitting.analysis import Analysis
from latentia.fitting.dependence import about_dependence
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import Relation, of_own_covariates, summarise_relation
from latentia.inference.uncertainty import Uncertainty
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted


def summarise(fit: Fitted[Any], errors: Uncertainty | None) -> text.Summary:
    description = fit.describe()
    if fit.is_by_hand:
        return text.page(description.title(), description.tables(None), fit.result.account())
    notes = [
        *description.notes(errors),
        *about_dependence(fit),
        *(f"Warning: {own}" for own in fit.all_warnings),
    ]
    title = f"{description.title()}, {text.count(fit.n_rows, 'row')}"
    title += f" of {text.count(fit.n_units, 'subject')}" * bool(fit.structure.subjects)
    tables = [*description.tables(errors)] * (not fit.withheld.is_everything)
    if not fit.withheld.notice():
        tables += [
            grid for own in own_odds_ratios(fit, errors) for grid in summarise_relation(own).tables
        ]
    return text.page(title, tables, notes)


def own_odds_ratios(fit: Fitted[Any], errors: Uncertainty | None) -> list[Relation]:
    """Of any covariates on the hidden variable."""
    structure = fit.structure
    if errors is None or not isinstance(structure, DiscreteStructure):
        return []
    titles = structure.logits if structure.emissions.size > 1 else ()
    return [of_own_covariates(structure, errors, 0, title) for title in titles]


def summarise_classes(analysis: Analysis) -> list[text.Summary]:
    """How surely a mixture sorts its rows."""
    structure = analysis.fit.structure
    has_classes = isinstance(structure, DiscreteStructure) and len(structure.in_use) > 1
    if not (has_classes and (found := analysis.classification)):
        return []
    names, *rest = found.columns().values()
    grid = [[f"likeliest {structure.noun}", "n", *names]]
    for name, size, *averages in zip(names, *rest, strict=True):
        grid.append([name, f"{size:,.0f}", *(text.number(own, 0.1) for own in averages)])
    entropy = f"Entropy {found.statistics()['entropy']:.3f}, where 1 is certain."
    return [text.page(f"Average probability of each {structure.noun}", [grid], [entropy])]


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
    how += ", after a penalty for collapsing" * (rival.fit.degeneracy_penalty > 0)
    return f"{said} The next best, {size}, {strength} ({gap:,.1f} behind{how})."
