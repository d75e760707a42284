"""What the user must know about a mixture's components, in words.

Each message names the columns or rows, and says what to do. A healthy fit gives none.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.text import count, listing
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.stacking import stacked_inputs
from latentia.engine.result import Result
from latentia.families.base.collapse import SMALL
from latentia.families.gaussian.column_findings import MOST_NAMED
from latentia.families.gaussian.family import GaussianFamily
from latentia.fitting.density import Density
from latentia.fitting.schema import Schema
from latentia.models.mixture import Mixture
from latentia.models.shares import GATE

MOST_FOUND = 100_000  # rows


class Collapse(NamedTuple):
    components: Array
    """Those that are degenerate."""
    is_small: Array
    """Whether each component has few rows. A degenerate one with more lies on tied values."""
    at_floor: Array
    """(components, columns): whether the spread is no more than the rounding."""


def collapse_of(density: Density, model: Mixture, n_rows: float) -> Collapse:
    schema, params, k = density.schema, density.params, density.schema.n_components
    counts = params["weights"] * n_rows
    gains = model.family.spurious_gain(params, params["weights"], counts)[:k]
    components, at_floor = np.flatnonzero(~np.isnan(gains)), np.zeros((k, len(schema.keys)), bool)
    for part, own in schema.branches(params) if components.size else ():
        if (collapsed := part.collapsed(own)) is not None:
            at_floor[:, list(part.columns[: collapsed.shape[1]])] = collapsed[:k]
    return Collapse(components, counts < SMALL * model.family.rows_needed, at_floor)


def place_of(schema: Schema, at_floor: Array) -> str:
    named = [repr(schema.keys[j]) for j in np.flatnonzero(at_floor)]
    return listing("column", named) if named else "a combination of the columns"


def fit_warnings(
    density: Density,
    model: Mixture,
    inputs: Inputs,
    result: Result,
    statistics: Tree,
    n_rows: float,
) -> Iterator[str]:
    schema, params, noun = density.schema, density.params, density.schema.noun
    if result.search.restarted:
        yield f"A {noun} emptied or became a copy of another, and was restarted. Check the start."
    if too_large := list(_about_size(schema, model, inputs, n_rows)):
        yield from too_large
        return
    if schema.is_chain and model.size > 1:
        yield from _about_chain(schema, inputs, statistics)
    if (collapse := collapse_of(density, model, n_rows)).components.size:
        yield from _about_collapse(density, inputs, collapse)
    if duplicates := sorted(model.family.duplicates(params)):
        pairs = "; ".join(f"{a} and {b}" for a, b in duplicates[:MOST_NAMED])
        yield (
            f"The fit has identical {noun}s ({pairs}), so the data supports fewer than "
            f"{schema.n_components}. Use fewer {noun}s."
        )
    for index, (part, own) in enumerate(schema.branches(params)):
        yield from part.fit_warnings(own, tree.branch(statistics, schema.prefix(index)))
    if schema.covariates and model.size > 1:
        components = schema.covariates.linear().unbounded(statistics[GATE + "information"])
        if components:
            yield (
                f"The covariates separate {listing('component', components)} from the rest, so "
                "their coefficients have no finite best value. Use "
                "prior={'weight_concentration': 2}."
            )


def rows_where(test: Callable[[Inputs], Array], inputs: Inputs, density: Density) -> Inputs:
    """Of all the rows, and not only of a sample. At most `MOST_FOUND`."""

    def first(some: Inputs, chosen: Array) -> Inputs:
        return some.take(np.flatnonzero(chosen)[:MOST_FOUND])

    def joined(*both: Inputs) -> Inputs:
        some = stacked_inputs([own for own in both if own.table.n_rows] or both[:1])
        return first(some, np.ones(some.table.n_rows))

    return inputs.fold(lambda some: first(some, test(some)), joined, density.n_jobs)


def _about_chain(schema: Schema, inputs: Inputs, statistics: Tree) -> Iterator[str]:
    if inputs.marks().all():
        yield (
            "Every sequence has one step, so transitions cannot be estimated. The fit is a "
            "mixture's."
        )
        return
    others, names = ~np.eye(schema.n_components, dtype=bool), schema.component_names
    may_leave = (others & (schema.fixed.get("transmat", np.nan) != 0)).any(axis=1)
    is_visited = statistics["count"] >= 0.5
    never_left = (
        is_visited & may_leave & (statistics["transition_counts"].sum(axis=1, where=others) < 0.5)
    )
    for states, what in (~is_visited, "visits"), (never_left, "leaves"):
        if states.any():
            named = listing("state", [names[k] for k in np.flatnonzero(states)])
            yield f"The data never {what} {named}, so it does not tell what comes after."


def _about_size(schema: Schema, model: Mixture, inputs: Inputs, n: float) -> Iterator[str]:
    k = schema.n_components
    for part, bound in zip(schema.parts, schema.bound_families, strict=True):
        family = bound.family
        if isinstance(family, GaussianFamily) and family.structure.correlated and not schema.prior:
            d = family.n_columns
            if n < (needed := max(k + d, k * family.rows_needed)):
                yield (
                    f"{n:,.0f} rows are too few to estimate {part.options['covariance_type']} "
                    f"covariances of {d:,} columns for {count(k, schema.noun)}, which takes at "
                    f"least {needed:,}. Use a 'diag' covariance, fewer columns or fewer "
                    f"{schema.noun}s."
                )
    if (
        all(part.n_outcomes for part in schema.parts)
        and not (schema.covariates or schema.is_chain)
        and inputs.labels is None
    ):
        n_outcomes = math.prod(part.n_outcomes for part in schema.parts)
        if model.n_parameters >= n_outcomes:
            yield (
                f"The model is not identified: it has {model.n_parameters} parameters, and the "
                f"columns have only {n_outcomes} combinations of values. Use fewer components, or "
                "more columns."
            )


def _about_collapse(density: Density, inputs: Inputs, collapse: Collapse) -> Iterator[str]:
    table, k, noun = inputs.table, density.schema.n_components, density.schema.noun
    degenerate, small, at_floor = collapse
    is_plain = (
        inputs.n_rows <= 100_000
        and not inputs.is_sample
        and table.sparse is None
        and not inputs.predictors
    )
    if is_plain and (n_distinct := np.unique(table.read(), axis=1).shape[1]) < k:
        yield (
            f"The data has only {n_distinct} distinct rows, fewer than the {k} {noun}s. "
            f"Use fewer {noun}s."
        )
        return
    by_place: dict[str, list[str]] = {}
    if inputs.is_sample and not density.schema.is_chain:
        inputs = rows_where(lambda own: np.isin(density.labels(own), degenerate), inputs, density)
    table, labels = inputs.table, density.labels(inputs) if inputs.table.n_rows else np.empty(0)
    for component in degenerate[:MOST_NAMED].tolist():
        members = np.flatnonzero(labels == component)
        if not members.size:
            yield f"{noun.capitalize()} {component} is empty. Use fewer {noun}s, or another start."
        elif small[component] or (table.read(members) == table.read(members[:1])).all():
            why = "which are " + ("too few" if small[component] else "all the same, and so unable")
            they, them = "they are errors or outliers", "them"
            if members.size == 1:
                why, they, them = "which is not enough", "it is an error or an outlier", "it"
            yield (
                f"{noun.capitalize()} {component} rests on {table.name_rows(members)}, {why} to "
                f"give it a spread. If {they}, remove {them}; otherwise use fewer {noun}s."
            )
        else:
            place = place_of(density.schema, at_floor[component])
            by_place.setdefault(place, []).append(str(component))
    if len(degenerate) > MOST_NAMED:
        yield f"In all, {len(degenerate)} of the {k} {noun}s are degenerate."
    for place, components in by_place.items():
        yield (
            f"In {place}, the spread of {listing(noun, components)} is no more than the "
            "data's rounding, and is held at that. The values may be tied or coarsely rounded. "
            f"Use finer data or fewer {noun}s, and do not trust this spread."
        )
