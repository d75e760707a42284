"""The first pass over chunks: their counts, and a weighted sample that stands for them.

The sample also has each column's extremes and a row of every category. So a model that is planned
on it, by the code that plans for a table in memory, takes every row of the whole.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import Reader, chunked_inputs
from latentia.data.chunks import Chunks, sampled_share, strata
from latentia.data.inputs import Inputs, Whole
from latentia.data.levels import MOST_ANSWERS, MOST_LEVELS, own_codes
from latentia.data.sequences import CUT, FIRST, RUN_LENGTH, begins_run, times_in_runs
from latentia.data.stacking import stacked_inputs
from latentia.data.subjects import renamed
from latentia.data.table import is_long
from latentia.data.weights import WeightSums

OF_EACH_CLASS = 30


class _FirstPass(NamedTuple):
    counts: Tree
    weight_sums: WeightSums
    samples: list[Inputs]
    covering_rows: Inputs | None


def sampled_inputs(
    X: Chunks,
    read: Reader,
    sides: dict[str, object],
    *,
    in_sequences: bool,
    has_codes: bool,
    n_jobs: int | None,
) -> Inputs:
    """The sample, with the counts of all rows. With `has_codes`, numbers may be categories."""
    n_rows = sum(X.sizes)
    chunks = chunked_inputs(X, read, sides, in_sequences)
    samples = chunks.map(
        partial(_of_chunk, sampled_share(n_rows), in_sequences, has_codes), chunks.starts[:-1]
    )
    first_pass = samples.fold(lambda own: own, partial(_merged, has_codes), n_jobs)
    rows = stacked_inputs([*first_pass.samples, *filter(None, [first_pass.covering_rows])])
    counts = {name: value.item() for name, value in first_pass.counts.items()}
    is_in_memory, sums = first_pass.covering_rows is None, first_pass.weight_sums
    n_rows += counts.pop("n_skipped")  # as in memory, where each has a row
    whole = Whole(chunks, n_rows, is_in_memory=is_in_memory, weight_sums=sums, **counts)
    scale = 1 if whole.is_in_memory else whole.total / rows.table.total
    return replace(rows, table=rows.table.scaled(scale), whole=whole)


def _of_chunk(
    share_of: Callable[[int], float], in_sequences: bool, has_codes: bool, chunk: Inputs, first: int
) -> _FirstPass:
    chunk.check_subjects()
    counts = {
        "n_missing": chunk.n_missing,
        "n_skipped": 0 if chunk.places is None else chunk.table.n_rows - len(chunk.places),
        "n_counted": (inputs := chunk.counted()).table.n_rows,
        "n_labelled": inputs.n_labelled,
        "total": inputs.table.total,
        **dict(zip(("n_units", "units_total"), inputs.units, strict=True)),
    }
    sums = {name: np.array(value) for name, value in counts.items()}, inputs.weight_sums
    if in_sequences and inputs.sequences is None:
        inputs = inputs.marked(inputs.marks())
    share = share_of(sum(table.n_columns for table in inputs.tables))
    if share >= 1:
        return _FirstPass(*sums, [inputs], None)
    size, rng = math.ceil(share * inputs.table.n_rows), np.random.default_rng(first)
    draw = _subjects if inputs.subjects else _runs if in_sequences else _strata
    sample = draw(inputs, size, rng)
    return _FirstPass(*sums, [sample], _covering_rows(inputs, has_codes))


def _merged(has_codes: bool, left: _FirstPass, right: _FirstPass) -> _FirstPass:
    both = [own for own in (left.covering_rows, right.covering_rows) if own]
    covering_rows = _covering_rows(stacked_inputs(both), has_codes) if both else None
    sums = tree.add(left.counts, right.counts), left.weight_sums.plus(right.weight_sums)
    return _FirstPass(*sums, left.samples + right.samples, covering_rows)


def _strata(inputs: Inputs, size: int, rng: np.random.Generator) -> Inputs:
    table = inputs.table
    marks = strata(table.total, size, rng)
    places = marks if table.weights is None else table.weights.cumsum().searchsorted(marks)
    rows, times = np.unique(places.astype(np.intp).clip(max=table.n_rows - 1), return_counts=True)
    some = inputs.take(rows)
    return replace(some, table=replace(some.table, weights=times * (table.total / size)))


def _subjects(inputs: Inputs, size: int, rng: np.random.Generator) -> Inputs:
    """Whole ones, each known by its first line, so that no covering row is taken for its own."""
    grouping, table = inputs.grouping, inputs.table
    firsts = inputs.take(grouping.firsts)
    drawn = _strata(firsts, math.ceil(size * len(grouping.firsts) / table.n_rows), rng).table
    lines, weights = np.asarray(firsts.table.lines), np.zeros(len(grouping.firsts))
    weights[np.searchsorted(lines, np.asarray(drawn.lines))] = drawn.weights
    ids = renamed(grouping.ids, lines[grouping.codes])
    own = replace(table, weights=weights[grouping.codes])
    return replace(inputs, table=own, subjects=ids).counted()


def _runs(inputs: Inputs, size: int, rng: np.random.Generator) -> Inputs:
    marks = inputs.marks()
    times = times_in_runs(np.r_[np.flatnonzero(marks), len(marks)], size, 5 * RUN_LENGTH, rng)
    some = inputs.take(rows := np.flatnonzero(times))
    weights = times[rows] * (1 if some.table.weights is None else some.table.weights)
    marks = np.where(begins_run(rows, weights) & (marks[rows] == 0), CUT, marks[rows])
    return replace(some, table=replace(some.table, weights=weights)).marked(marks)


def _covering_rows(inputs: Inputs, has_codes: bool) -> Inputs:
    """A few rows that have each column's extremes and every category."""
    rows = [np.zeros(1, np.intp)]
    for table in inputs.tables:
        for j in range(table.n_columns):
            values = table.column(j)
            extremes = np.empty(0, np.intp) if j in table.levels else _extremes(values)
            rows += [extremes, _answers(values, values[extremes])]
            # Long integers may pass for two values, and so for categories, and yet be more.
            has_long, is_labels = is_long(values[extremes]), table is inputs.labels
            if is_labels or j in table.levels or has_codes or (has_long and len(extremes) < 3):
                if has_long:
                    values = np.where(np.isnan(values), np.nan, own_codes(table, j)[1])
                rows.append(_of_each_value(values, OF_EACH_CLASS if is_labels else 1))
    some = inputs.take(chosen := np.unique(np.concatenate(rows)))
    if some.subjects:  # each stands alone
        return replace(some, subjects=renamed(some.subjects, -1 - np.asarray(some.table.lines)))
    if inputs.sequences is None:
        return some
    return some.marked(np.where(inputs.marks()[chosen] == FIRST, FIRST, CUT))


def _extremes(values: Array) -> Array:
    """The places of the least and the greatest, and of one between them."""
    places = [values.argmin(), values.argmax()]
    if not np.isfinite(values[places]).all():
        if not (finite := np.flatnonzero(np.isfinite(values))).size:
            return finite
        places = list(finite[[values[finite].argmin(), values[finite].argmax()]])
    low, high = values[places]
    for some in values[:100], values:
        if (between := (some > low) & (some < high)).any():
            return np.array([*places, between.argmax()])
    return np.array(places)


def _answers(values: Array, extremes: Array) -> Array:
    """In what may be a rating scale, a place of each answer, or of one that is not whole."""
    if not extremes.size or extremes[1] >= extremes[0] + MOST_ANSWERS or (extremes % 1).any():
        return np.empty(0, np.intp)
    fractions = np.flatnonzero(values % 1 > 0)
    return fractions[:1] if fractions.size else _of_each_value(values, 1)


def _of_each_value(values: Array, count: int) -> Array:
    """The first `count` places of each value, or of enough values to show there are too many."""
    seen = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[head := seen[: 2 * MOST_LEVELS]])) > MOST_LEVELS:
        seen = head
    keys = values[seen]
    if np.abs(keys).max(initial=0) < 1e4 and np.array_equal(small := keys.astype(np.int16), keys):
        keys = small  # which NumPy sorts in linear time
    order = seen[np.argsort(keys, stable=True)]
    is_early = np.r_[[True] * count, values[order[count:]] != values[order[:-count]]]
    return np.asarray(order[is_early[: len(order)]][: (MOST_LEVELS + 1) * count])
