"""From a scan or a Dask collection, and what stands beside it, to chunks of `Inputs`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latentia.data.chunks import Chunks
from latentia.data.cluster import chunks_of
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs, NoWeightError, is_naming
from latentia.data.sequences import checked_lengths, ids_begun, refuse_ended
from latentia.data.stacking import joined
from latentia.data.table import Table
from latentia.errors import InputError, InputTypeError

LONGEST_SEQUENCE = 50_000_000  # steps, since each must fit in memory
MOST_IDS = 1_000_000  # that are remembered, to see whether a sequence comes back
PARTITION_ROWS = 1 << 40  # more than any has

type Reader = Callable[..., Inputs]
"""Makes `Inputs` from X, with `y` and the side arguments as keywords."""


def chunked_inputs(X: Chunks, read: Reader, sides: Mapping[str, Any], in_sequences: bool) -> Chunks:
    """Each side names columns, or has a value for every row, in memory or in chunks.

    The chunks end where a chain's sequences do, or where subjects do.
    """
    tables = _tables(X)
    given = {name: side for name, side in sides.items() if side is not None}
    lengths = given.pop("lengths", None) if in_sequences else None
    named = {name: side for name, side in given.items() if is_naming(name, side)}
    besides: dict[str, Sequence[Any]] = {}
    if lengths is not None:
        tables, besides["lengths"] = _by_lengths(tables, lengths)
    elif in_sequences:
        tables = _by_ids(tables, given.get("sequences"), "sequences")
    elif "subjects" in given:
        tables = _by_ids(tables, given["subjects"], "subjects")
    besides |= {n: _beside(tables, n, side) for n, side in given.items() if n not in named}
    return tables.map(partial(_read, partial(read, **named), list(besides)), *besides.values())


def _read(read: Reader, names: list[str], table: Table, *sides: Any) -> Inputs | None:
    try:
        return read(table, **dict(zip(names, sides, strict=True)))
    except NoWeightError:
        return None


def _tables(chunks: Chunks) -> Chunks:
    is_counted = chunks.known_sizes is not None
    firsts = chunks.starts[:-1] if is_counted else [None] * len(chunks.items)
    return chunks.map(_numbered, range(len(firsts)), firsts)


def _numbered(chunk: Any, index: int, first: int | None) -> Table:
    if isinstance(chunk, Table):
        return chunk
    try:
        table = as_table(chunk, mixed=True, dates=True)
    except InputError as error:
        raise type(error)(f"In partition {index}: {error}") from None
    if table.sparse is not None:
        raise InputTypeError("The partitions are sparse, and must be dense.")
    if first is None:
        first = index * PARTITION_ROWS
        table = replace(table, files=((first, f"partition {index}"),))
    return replace(table, lines=range(first, first + table.n_rows), line_noun="row")


def _beside(tables: Chunks, name: str, side: Any) -> Sequence[Any]:
    """A side argument, such as the weights, cut into one piece for each of `tables`."""
    starts, chunks = tables.starts, chunks_of(side)
    if chunks is None or (tables.is_local and not chunks.is_local):
        table = as_table(side, mixed=True, dates=True)
        _check_length(name, table.n_rows, starts[-1])
        return [table.take(slice(*ends)) for ends in pairwise(starts)]
    _check_length(name, sum(chunks.sizes), starts[-1])
    return tables.adopted(_tables(chunks)).recut(tables.sizes, joined).items


def _check_length(name: str, n_rows: int, wanted: int) -> None:
    if n_rows != wanted:
        raise InputError(f"{name} must have one row for each of X's {wanted:,}, not {n_rows:,}.")


def _cut_at(tables: Chunks, edges: Sequence[int]) -> Chunks:
    sizes = np.diff(np.unique([0, *edges, sum(tables.sizes)])).tolist() or [0]
    if max(sizes) > LONGEST_SEQUENCE:
        raise InputError(
            f"A sequence of about {max(sizes):,} steps is past the limit of {LONGEST_SEQUENCE:,}, "
            "since each is held whole. Say where sequences begin, with lengths or sequences."
        )
    return tables.recut(sizes, joined)


def _by_lengths(tables: Chunks, lengths: Any) -> tuple[Chunks, list[Any]]:
    lengths = checked_lengths(lengths, sum(tables.sizes))
    bounds = np.r_[0, lengths.cumsum()]
    tables = _cut_at(tables, bounds[bounds.searchsorted(tables.starts)].tolist())
    return tables, np.split(lengths, bounds.searchsorted(tables.starts[1:-1]))


class _ChunkSequences(NamedTuple):
    """The ids of a chunk's first and last sequences, and some of those that begin in it."""

    first: Any
    first_length: int
    last: Any
    begun: list[tuple[Any, str]]
    """The lowest ids, each with its first cell in words."""


def _by_ids(tables: Chunks, given: Any, side: str) -> Chunks:
    if given is None:
        return _cut_at(tables, [])
    if isinstance(given, str):
        ids = tables.map(lambda table: table.named(side, [given]))
    else:
        ids = replace(tables, items=_beside(tables, side, given))
    count, edges, seen, last = max(MOST_IDS // len(ids.items), 100), [], set[Any](), None
    each = ids.each(partial(_sequences_of, count, side))
    for ends, (start, stop) in zip(each, pairwise(tables.starts), strict=True):
        if ends is None:
            continue
        goes_on = ends.first == last
        if (edge := start + ends.first_length * goes_on) < stop:
            edges.append(edge)
        if again := [
            cell for key, cell in ends.begun if key in seen and not (goes_on and key == last)
        ]:
            refuse_ended(again[0], side)
        seen.update(key for key, _ in ends.begun)
        last = ends.last
    return _cut_at(tables, edges)


def _sequences_of(count: int, side: str, table: Table) -> _ChunkSequences:
    firsts, levels = np.flatnonzero(ids_begun(table, side)), table.levels.get(0)
    keys = table.as_stored(0)[firsts].tolist()
    keys = [levels[int(code)] for code in keys] if levels else keys
    lowest = sorted(zip(keys, firsts.tolist(), strict=True))[:count]
    begun = [(key, f"{key!r:.60} in {table.place(0, row)}") for key, row in lowest]
    return _ChunkSequences(keys[0], int(np.r_[firsts, table.n_rows][1]), keys[-1], begun)
