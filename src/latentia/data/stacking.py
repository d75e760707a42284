"""Tables of the same columns, one under another."""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
lazy from scipy.sparse import vstack

from latentia.core.tree import Array
from latentia.data.dates import index_of
from latentia.data.frames import as_table, matching
from latentia.data.inputs import BESIDE, Inputs
from latentia.data.levels import in_order
from latentia.data.table import Level, Members, Table, joinable
from latentia.errors import InputError


def stacked(tables: Sequence[Table]) -> Table:
    """Concatenate tables. Each must have `lines`, and may have levels of its own."""
    if len(tables) == 1:
        return tables[0]
    columns = [_column(tables, j) for j in range(tables[0].n_columns)]
    weights = [np.ones(t.n_rows) if t.weights is None else t.weights for t in tables]
    sparse = [table.sparse for table in tables if table.sparse is not None]
    if 0 < len(sparse) < len(tables):
        raise InputError("Some of the rows are sparse, and some dense.")
    return replace(
        tables[0],
        blocks=tuple(values[:, None] for values, _ in columns)
        or (np.empty((sum(table.n_rows for table in tables), 0)),),
        sparse=vstack(sparse, "csr") if sparse else None,
        levels={j: levels for j, (_, levels) in enumerate(columns) if levels},
        lines=np.concatenate([_as_array(table.lines) for table in tables]),
        files=tuple(sorted({file for table in tables for file in table.files})),
        members=_stacked_members([own.members for own in tables if own.members]),
        weights=np.concatenate(weights) if any(t.weights is not None for t in tables) else None,
    )


def _stacked_members(each: Sequence[Members]) -> Members | None:
    if not each:
        return None
    bounds = np.r_[0, np.concatenate([np.diff(own.bounds) for own in each]).cumsum()]
    return Members(stacked([own.table for own in each]), bounds, each[0].roles)


def _as_array(lines: Array | range | None) -> Array:
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.asarray(lines)


def _column(tables: Sequence[Table], j: int) -> tuple[Array, tuple[Level, ...]]:
    kinds = {table.levels.get(j, ()) for table in tables}
    if len(kinds) == 1:
        return np.concatenate(joinable([table.as_stored(j) for table in tables])), kinds.pop()
    codes = [np.nan_to_num(table.column(j), nan=-1).astype(np.intp) for table in tables]
    seen: list[dict[int, Level]] = []
    for table, own in zip(tables, codes, strict=True):
        if j not in table.levels and (is_filled := ~np.isnan(table.column(j))).any():
            cell = table.name_cell(j, int(is_filled.argmax()))
            raise InputError(f"{cell} is a number, and elsewhere that column holds categories.")
        seen.append({c: table.levels[j][c] for c in np.unique(own[own >= 0]).tolist()})
    found = {level for own in seen for level in own.values()}
    levels = _merged([table.levels.get(j, ()) for table in tables], found)
    index, recoded = {level: code for code, level in enumerate(levels)}, []
    for own, known in zip(codes, seen, strict=True):
        lookup = np.full(own.max() + 2, np.nan)
        lookup[list(known)] = [index[level] for level in known.values()]
        recoded.append(lookup[own])
    return np.concatenate(recoded), levels


def _merged(each: Sequence[tuple[Level, ...]], found: set[Level]) -> tuple[Level, ...]:
    """Levels that are not sorted were declared so, and keep their order unless tables disagree."""
    if declared := [own for own in dict.fromkeys(each) if own != in_order(own)]:
        if whole := next((own for own in declared if found <= set(own)), None):
            return whole
        order = TopologicalSorter[Level](dict.fromkeys(in_order(found), ()))
        for earlier, later in (pair for own in each for pair in pairwise(own)):
            order.add(later, earlier)
        with suppress(CycleError):
            return tuple(order.static_order())
    return in_order(found)


def joined(spans: Sequence[slice], *tables: Table) -> Table:
    return stacked([table.take(span) for table, span in zip(tables, spans, strict=True)])


def stacked_inputs(parts: Sequence[Inputs]) -> Inputs:
    """Concatenate inputs, with the sides that all have. No sequence runs into the next."""
    first, tables = replace(parts[0], places=None) if parts[1:] else parts[0], {}
    for name in ("table", *BESIDE):
        own = [getattr(part, name) for part in parts]
        tables[name] = None if any(table is None for table in own) else stacked(own)
    if first.sequences is None:
        return replace(first, **tables)  # type: ignore[arg-type]
    marks = np.concatenate([part.marks() for part in parts])
    return replace(first, **tables).marked(marks)  # type: ignore[arg-type]


def is_list_of_sequences(X: Any) -> bool:
    """A list of equally long, flat items is rows by columns, as everywhere."""
    is_list = isinstance(X, list | tuple) and bool(X) and _is_run(X[0]) and all(map(_is_run, X))
    return is_list and (np.ndim(X[0]) == 2 or len(set(map(len, X))) > 1)


def end_to_end(X: Any, sides: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A list of sequences as one table with `lengths`, and anything else as it is."""
    if not is_list_of_sequences(X):
        return X, sides
    if any(sides.get(side) is not None for side in ("lengths", "sequences")):
        raise InputError("X is a list of sequences, which needs no lengths or sequences.")
    if not all(lengths := [np.shape(run)[0] for run in X]):
        raise InputError(f"The sequence X[{lengths.index(0)}] has no steps.")
    tables = [as_table(run, mixed=True, dates=True) for run in X]
    tables = [matching(table, tables[0].keys, "the first sequence") for table in tables]
    indexes = [own["time"] for own in map(index_of, X) if own]
    if sides.get("time") is None and len(indexes) == len(X):
        sides = sides | {"time": _one_after_another(indexes)}
    return _one_after_another(tables), sides | {"lengths": lengths}


def _one_after_another(tables: Sequence[Table]) -> Table:
    numbered = [replace(table, lines=range(table.n_rows)) for table in tables]
    return replace(stacked(numbered), lines=None)


def _is_run(item: object) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str | bytes | Mapping)
