"""What the user must know about the fitted components, in words.

Each message names the columns or rows, and says what to do. A healthy fit gives none.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from latentia.core.text import count, listing, plural
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.families.base.collapse import SMALL
from latentia.families.base.nested import Nested
from latentia.models.common.structure import FamilyStructure

MOST_NAMED = 5


class Collapse(NamedTuple):
    components: Array
    """Those that are degenerate."""
    is_small: Array
    """Whether each component has few rows. A degenerate one with more lies on tied values."""
    at_floor: Array
    """(components, columns): whether the spread is no more than the rounding."""


def collapse_of(
    structure: FamilyStructure[Any], n_rows: float, inputs: Inputs | None = None
) -> Collapse:
    params, family, k = structure.params, structure.model.family, structure.n_components
    counts = structure.shares * n_rows
    distinct = counts
    if inputs and structure.emissions.fixed:
        distinct = structure.model.distinct_rows(params, structure.units(inputs), counts)
    gains = family.spurious_gain(params, structure.shares, distinct)[:k]
    components = np.flatnonzero(~np.isnan(gains))
    at_floor = np.zeros((k, len(structure.keys)), bool)
    for emission, own in structure.emissions.branches(params) if components.size else ():
        if (collapsed := emission.collapsed(own)) is not None:
            inner = collapsed[: structure.emissions.n_inner].reshape(k, -1, collapsed.shape[1])
            at_floor[:, list(emission.columns[: collapsed.shape[1]])] = inner.any(axis=1)
    return Collapse(components, counts < SMALL * family.rows_needed, at_floor)


def about_size(structure: FamilyStructure[Any], inputs: Inputs, n_rows: float) -> Iterator[str]:
    """If the model is too large for the data, nothing else is worth saying."""
    emissions = structure.emissions
    rows_each = structure.subjects.rows_each if structure.subjects else 1
    yield from emissions.too_few_rows(n_rows * rows_each, structure.noun)
    has_sides = (
        structure.covariates or structure.subjects or inputs.labels or structure.unit != "row"
    )
    n_outcomes = math.prod(emission.n_outcomes for emission in emissions)
    if not has_sides and 0 < n_outcomes <= structure.n_parameters:
        yield (
            f"The model is not identified: it has {structure.n_parameters} parameters, and the "
            f"columns have only {n_outcomes} combinations of values. Use fewer "
            f"{plural(structure.noun)}, or more columns."
        )


def about_components(
    structure: FamilyStructure[Any], inputs: Inputs, n_rows: float
) -> Iterator[str]:
    if nested := structure.emissions.nested:
        yield from _about_nested(structure, nested, n_rows)
    elif (collapse := collapse_of(structure, n_rows, inputs)).components.size:
        yield from _about_collapse(structure, inputs, collapse)
    if duplicates := sorted(structure.model.family.duplicates(structure.params)):
        names, noun = structure.names_in_warnings, structure.noun
        pairs = "; ".join(f"{names[a]} and {names[b]}" for a, b in duplicates[:MOST_NAMED])
        yield (
            f"The fit has identical {plural(noun)} ({pairs}), so the data supports fewer than "
            f"{structure.n_components}. Use fewer {plural(noun)}."
        )


def _about_nested(structure: FamilyStructure[Any], nested: Nested, n_rows: float) -> Iterator[str]:
    params, shares, m = structure.params, structure.shares, nested.n_mix
    names, gains = (
        nested.names(map(str, range(len(shares)))),
        nested.inner_gains(params, shares, shares * n_rows),
    )
    if degenerate := [names[j] for j in np.flatnonzero(~np.isnan(gains))]:
        yield (
            f"Too few rows, or tied values, give no spread to {listing('component', degenerate)} "
            f"({structure.noun}:component). Use a smaller n_mix."
        )
    pairs = sorted(nested.inner.duplicates(params))
    if twins := [f"{names[a]} and {names[b]}" for a, b in pairs if a // m == b // m]:
        yield (
            f"A {structure.noun} has identical components ({'; '.join(twins[:MOST_NAMED])}), so it "
            f"needs fewer than {m}. Use a smaller n_mix."
        )


def likeliest(structure: FamilyStructure[Any], inputs: Inputs) -> Array:
    """Each row's most probable component."""
    return structure.map(
        lambda model: model.labels, inputs, np.empty(inputs.table.n_rows, np.int64)
    )


def _about_collapse(
    structure: FamilyStructure[Any], inputs: Inputs, collapse: Collapse
) -> Iterator[str]:
    table, k, noun = inputs.table, structure.n_components, structure.noun
    degenerate, small, at_floor = collapse
    is_plain = (
        inputs.n_rows <= 100_000
        and not inputs.is_sample
        and table.sparse is None
        and not inputs.predictors
    )
    if is_plain and (n_distinct := np.unique(table.read(), axis=1).shape[1]) < k:
        yield (
            f"The data has only {n_distinct} distinct rows, fewer than the {count(k, noun)}. "
            f"Use fewer {plural(noun)}."
        )
        return
    by_place: dict[str, list[str]] = {}
    if inputs.is_sample and structure.unit == "row":
        inputs = structure.rows_where(
            lambda own: np.isin(likeliest(structure, own), degenerate), inputs
        )
    table = inputs.table
    labels = likeliest(structure, inputs) if inputs.table.n_rows else np.empty(0)
    for component in degenerate[:MOST_NAMED].tolist():
        members, name = np.flatnonzero(labels == component), structure.names_in_warnings[component]
        if not members.size:
            advice = f"Use fewer {plural(noun)}, or another start."
            yield f"{noun.capitalize()} {name} is empty. {advice}"
            continue
        cells, is_flat = table.read(members), at_floor[component].any()
        tied = at_floor[component] if is_flat else _mostly_tied(structure, cells)
        place = structure.name_columns(tied)
        if small[component] or (cells == cells[:, :1]).all():
            why = "which are " + (
                "too few" if small[component] else f"tied in {place}, and so unable"
            )
            they, them = "they are errors or outliers", "them"
            if members.size == 1:
                why, they, them = "which is not enough", "it is an error or an outlier", "it"
            yield (
                f"{noun.capitalize()} {name} rests on {table.name_rows(members)}, {why} to "
                f"give it a spread. If {they}, remove {them}; otherwise use fewer {plural(noun)}."
            )
        elif tied.any() and not is_flat:
            yield (
                f"{noun.capitalize()} {name} is a narrow peak on tied values in {place}. Do "
                "not trust its spread."
            )
        else:
            by_place.setdefault(place, []).append(name)
    if len(degenerate) > MOST_NAMED:
        yield f"In all, {len(degenerate)} of the {count(k, noun)} are degenerate."
    for place, components in by_place.items():
        yield (
            f"In {place}, the spread of {listing(noun, components)} is no more than the "
            "data's rounding, and is held at that. The values may be tied or coarsely rounded. "
            f"Use finer data or fewer {plural(noun)}, and do not trust this spread."
        )


def _mostly_tied(structure: FamilyStructure[Any], cells: Array) -> Array:
    """The continuous columns in which over half of these rows have one value."""
    is_tied = 2 * (cells == np.sort(cells)[:, cells.shape[1] // 2, None]).sum(1) > cells.shape[1]
    for emission in structure.emissions:
        is_tied[list(emission.columns)] &= not emission.is_discrete
    return np.asarray(is_tied)
