"""How many real rows stand behind each component, label and category of a fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.levels import recoded
from latentia.data.table import Level, heading
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.models.common.structure import FamilyStructure
from latentia.models.disclosure import Withheld, are_few
from latentia.models.structure import Fitted

type _Fit = Fitted[FamilyStructure[Any]]


class _Column(NamedTuple):
    """One of categories."""

    side: str
    """Of `Inputs`."""
    position: int
    heading: str
    levels: Sequence[Level]
    shares: Array
    """Of the total weight, as far as the model alone tells."""


def disclosive(fit: _Fit, names: list[str]) -> Withheld:
    """`names` are the components'. Rows are counted if they are at hand, and else estimated."""
    structure, stream = fit.structure, fit.stream
    # Unlike the parameters, the statistics owe nothing to a prior or to fixed values.
    statistics = stream.average if stream else {}
    shares = statistics.get("count", structure.shares)
    columns = list(_columns(fit, statistics, shares))
    total, is_sampling = (stream or fit).total_weight, structure.weighting.is_sampling
    if stream and stream.n_batches > 1:
        total /= 2  # its average counts the latest rows twice
    known = {"components": shares} | {str(i): own.shares for i, own in enumerate(columns)}
    # Of sampling weights, a share s takes at least s² of the effective rows (Cauchy-Schwarz).
    counts = {name: total * own ** (1 + is_sampling) for name, own in known.items()}
    if structure.subjects:  # a column's shares are of rows, of which a subject has several
        counts |= {
            name: own / structure.subjects.rows_each
            for name, own in counts.items()
            if name != "components"
        }
    counted = _counted(fit, columns) if columns or is_sampling else {}
    counts |= counted or {}
    rare, common, references, labels = dict[str, list[str]](), set[tuple[str, str]](), set(), {}
    for i, column in enumerate(columns):
        levels, few = list(map(str, column.levels)), np.flatnonzero(are_few(counts[str(i)]))
        if column.side == "labels":
            labels = {k: levels[k] for k in few.tolist() if levels[k] != f"component {k}"}
            continue
        common |= {(column.heading, level) for level in levels}
        if few.size:
            own = [*rare.get(column.heading, ()), *(levels[k] for k in few)]
            rare[column.heading] = list(dict.fromkeys(own))
            references |= {column.heading} if few[0] == 0 and column.side != "table" else set()
    nested = structure.emissions.nested  # a state goes with the least of its own components
    least = structure.params[nested.name].min(axis=1) if nested else 1
    is_small = are_few(counts["components"] * least)
    return Withheld(
        structure.noun,
        {k: names[k] for k in np.flatnonzero(is_small).tolist()},
        bool(is_small[: structure.n_components].all()),
        labels,
        rare,
        frozenset(common - {(name, level) for name, own in rare.items() for level in own}),
        frozenset(references),
        is_certain=counted is not None,
    )


def _columns(fit: _Fit, statistics: Tree, shares: Array) -> Iterator[_Column]:
    structure = fit.structure
    for emission, own in structure.emissions.branches(statistics):
        sizes = list(map(len, emission.levels))
        counts = own.get("outcome_counts")
        seen = np.zeros(sum(sizes)) if counts is None else emission.margins(counts.sum(axis=0))
        each = emission.columns, emission.headings, emission.levels
        for column in zip(*each, np.split(seen, np.cumsum(sizes, dtype=int)), strict=False):
            yield from [_Column("table", *column)] if column[2] else []
    for side, design in structure.designs.items():
        yield from _of_design(side, design)
    if classes := structure.classes:
        # A component's rows had its label, unless they had none.
        total = fit.n_rows if structure.subjects else fit.total_weight
        unlabelled = 1 - fit.n_labelled / total if fit.n_labelled < fit.n_rows else 0
        yield _Column("labels", 0, "", classes, (shares[: len(classes)] - unlabelled).clip(0))


def _of_design(side: str, design: Design) -> Iterator[_Column]:
    for j, levels in enumerate(design.levels):
        if levels:
            later = design.facts["centre"][design.terms_of(j)]
            yield _Column(side, j, heading(design.keys[j]), levels, np.r_[1 - later.sum(), later])


def _counted(fit: _Fit, columns: list[_Column]) -> Tree | None:
    structure, inputs = fit.structure, fit.result.data
    tally = partial(_tally, structure, columns, not structure.weighting.is_sampling)
    with suppress(InputError, OSError):  # a scan's files may have gone since
        if not fit.result.is_current:
            return None
        if inputs.is_sample:  # it has no row more than twice, and may save a pass
            least = tree.scaled(_tally(structure, columns, False, inputs), 0.5)
            if not any(are_few(own).any() for own in least.values()):
                return least
        counts: Tree = inputs.fold(tally, tree.add, structure.n_jobs)
        return counts
    return None


def _tally(
    structure: FamilyStructure[Any], columns: list[_Column], by_weight: bool, inputs: Inputs
) -> Tree:
    weights, counts = inputs.table.weights, {}
    weights = weights if by_weight and weights is not None else np.ones(inputs.table.n_rows)
    if structure.weighting.is_sampling:
        counts["components"] = inputs.once_each(weights > 0) @ structure.probabilities(inputs)
    for i, column in enumerate(columns):
        codes = recoded(getattr(inputs, column.side), column.position, column.levels)
        used = (codes >= 0) & structure.reads(column.side, inputs)
        if inputs.subjects:  # one person's many rows are still one person
            pairs = np.where(used, inputs.grouping.codes * len(column.levels) + codes, -1)
            used &= np.isin(range(len(pairs)), np.unique(pairs, return_index=True)[1])
        counts[str(i)] = np.bincount(codes[used].astype(np.intp), weights[used], len(column.levels))
    return counts
