"""One set of axes each, along a predictor or a covariate: regression lines, and shares."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.core.plotting import COLOURS, style
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import Table, heading
from latentia.families.base.design import Design
from latentia.inference.intervals import critical_value
from latentia.inference.uncertainty import Uncertainty
from latentia.models.disclosure import Withheld
from latentia.models.discrete.logit import MultinomialLogit
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.mixture.panels import scatter
from latentia.models.mixture.shares import GATE


def draw_lines(
    axes: Axes,
    structure: DiscreteStructure[Any],
    design: Design,
    column: int,
    inputs: Inputs | None,
    withheld: Withheld,
    errors: Uncertainty | None = None,
) -> None:
    """Each component's mean along one predictor, with the others at their averages."""
    emission, given = structure.emissions.first, inputs.features if inputs else None
    places, x = _along(axes, design, column, given, withheld)
    linear = design.linear().predict(structure.params["coefficients"], x)
    linear += emission.facts.get("offset", 0)
    moments = partial(emission.build({}).unit_moments, structure.params)  # type: ignore[attr-defined]
    if inputs is not None:
        y, trials = emission.encode(emission.values(inputs), inputs).read()
        along, seen = _places(design, column, inputs.features), trials > 0
        for j, key in enumerate(design.keys):
            if heading(key) in withheld.rare:
                seen &= np.isin(_places(design, j, inputs.features), _named(design, j, withheld))
        points = along[seen], y[seen] / trials[seen], structure.labels(inputs)[seen]
        subjects = inputs.grouping.codes[seen]
        if design.levels[column] or not _draw_paths(axes, *points, subjects):
            scatter(axes, *points)
        axes.set_ylim(axes.get_ylim())
    reach = 0 * linear if errors is None else _reach(errors, design, x)
    means, lower, upper = (moments(linear + sign * reach)[0] for sign in (0, -1, 1))
    for k in withheld.shown(len(means)):
        axes.plot(places, means[k], **style(k), marker="o" * bool(design.levels[column]))
        if errors:
            axes.fill_between(places, lower[k], upper[k], color=style(k)["color"], alpha=0.3, lw=0)
    axes.set_ylabel(emission.headings[0])


def _draw_paths(axes: Axes, x: Array, y: Array, components: Array, subjects: Array) -> bool:
    """A faint line for each subject. False, with nothing drawn, if x is constant within each."""
    order = np.lexsort([x, subjects])
    paths = np.split(order, np.flatnonzero(np.diff(subjects[order])) + 1)
    if not any(len(rows) and np.ptp(x[rows]) for rows in paths):
        return False
    for rows in paths:
        colour, dot = COLOURS[components[rows[0]] % len(COLOURS)], "." * (len(rows) == 1)
        axes.plot(x[rows], y[rows], color=colour, linewidth=0.6, alpha=0.35, marker=dot)
    return True


def _reach(errors: Uncertainty, design: Design, x: Array) -> Array:
    """Half the width of each component's Wald interval for its linear predictor."""
    terms = np.linalg.solve(design.to_user.T, np.vstack([np.ones(x.shape[1]), x]))
    reach, place = [], errors.names.index
    for k in range(len(errors.estimates["intercept"])):
        own = [place(f"intercept[{k}]"), *(place(f"coef[{k}, {j}]") for j in range(len(x)))]
        reach.append(
            np.sqrt(((errors.covariance[np.ix_(own, own)] @ terms) * terms).sum(0).clip(0))
        )
    return np.asarray(critical_value(errors.level) * np.nan_to_num(reach))


def draw_means(
    axes: Axes, structure: DiscreteStructure[Any], inputs: Inputs | None, withheld: Withheld
) -> None:
    """For a regression with no predictors: each component's mean, across its subjects' rows."""
    emission, params = structure.emissions.first, structure.params
    if inputs is not None:
        y, trials = emission.encode(emission.values(inputs), inputs).read()
        seen, codes = trials > 0, inputs.grouping.codes
        levels = inputs.grouping.totals(y) / inputs.grouping.totals(trials).clip(1)
        ranks = levels.argsort().argsort()[codes] + 1
        scatter(axes, ranks[seen], y[seen] / trials[seen], structure.labels(inputs)[seen])
    linear = params["coefficients"] + emission.facts.get("offset", 0)
    means = emission.build({}).unit_moments(params, linear)[0]  # type: ignore[attr-defined]
    for k in withheld.shown(len(means)):
        axes.axhline(means[k, 0], **style(k))
    unit = "subjects" if structure.subjects else "rows"
    axes.set(xlabel=f"{unit}, in order", ylabel=emission.headings[0])


def draw_shares(
    axes: Axes,
    structure: DiscreteStructure[Any],
    design: Design,
    column: int,
    inputs: Inputs | None,
    withheld: Withheld,
) -> None:
    places, x = _along(axes, design, column, inputs.covariates if inputs else None, withheld)
    shares = MultinomialLogit(design.linear(), GATE).probabilities(structure.params, x)[1]
    # Among those that are shown, or their dip would mark where a withheld one lies.
    shares = shares[shown := withheld.shown(len(shares))]
    for k, curve in zip(shown, shares / shares.sum(axis=0).clip(1e-300), strict=True):
        axes.plot(places, curve, **style(k), marker="o" * bool(design.levels[column]))
    axes.set(ylabel="share", ylim=(0, 1))


def _named(design: Design, column: int, withheld: Withheld) -> Array:
    """The places of the levels that may be shown."""
    name = heading(design.keys[column])
    return np.flatnonzero([withheld.may_name(name, level) for level in design.levels[column]])


def _places(design: Design, column: int, table: Table) -> Array:
    terms = design.expanded(table)[design.terms_of(column)]
    return np.asarray(np.arange(1, len(terms) + 1) @ terms if design.levels[column] else terms[0])


def _along(
    axes: Axes, design: Design, column: int, table: Table | None, withheld: Withheld
) -> tuple[Array, Array]:
    """Places on the axis, and the encoded design at each."""
    centre = design.facts["centre"]
    whitener = design.facts["whitener"]
    terms = design.terms_of(column)
    if levels := design.levels[column]:
        places = _named(design, column, withheld)
        axes.set_xticks(places, [str(levels[i])[:20] for i in places], parse_math=False)
    else:
        reach = 2 * design.deviations[terms.start] * np.array([-1, 1])
        seen = centre[terms.start] + reach if table is None else _places(design, column, table)
        places = np.linspace(seen.min(), seen.max(), 100)
    axes.set_xlabel(heading(design.keys[column]))
    return places, whitener[:, terms] @ (design.terms_at(column, places) - centre[terms, None])
