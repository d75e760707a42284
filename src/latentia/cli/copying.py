"""A copy of a file of any size, with what a model says of each row."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from latentia.cli.io import tell
from latentia.cli.outputs import saved
from latentia.core.reduce import ahead
from latentia.data.chunked_inputs import MOST_IDS
from latentia.data.sequences import ids_begun, refuse_ended
from latentia.data.stacking import stacked
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.io.files.copies import Changes, write_copy
from latentia.io.files.reading import Piece
from latentia.models.structure import Structure

IDS = ("sequences", "subjects")

type Annotate = Callable[[Table], pl.DataFrame]


def write_annotated(
    pieces: Iterable[Piece],
    structure: Structure,
    annotate: Annotate,
    output: Path | None,
    *,
    fills: bool = False,
) -> None:
    """The columns from `annotate` are added or, with `fills`, go into those of the same names."""
    annotated = _by_row(pieces, annotate)
    if structure.unit == "sequence" or structure.subjects:
        side = "subjects" if structure.subjects else "sequences"
        annotated = _by_sequence(pieces, annotate, side, [*structure.named.get(side, ())])
    changed = ((piece.sheet, _changes(piece, found, fills)) for piece, found in annotated)
    write_copy(ahead(changed), output)
    saved(output)


def _by_row(pieces: Iterable[Piece], annotate: Annotate) -> Iterator[tuple[Piece, pl.DataFrame]]:
    """A piece whose rows were all dropped waits until another shows what the columns are."""
    found, waiting = pl.DataFrame(), list[Piece]()
    for piece in pieces:
        waiting.append(piece)
        if (found := annotate(piece.table) if piece.table.n_rows else found).width:
            yield from ((own, found[: own.table.n_rows]) for own in waiting)
            waiting = []
    if waiting:
        raise InputError("Every row lacks a predictor or a covariate.")


def _changes(piece: Piece, found: pl.DataFrame, fills: bool) -> Changes:
    sheet, table = piece.sheet, piece.table
    if sheet.has_formulas:
        tell("In the copy, each formula that has a stored value becomes that value.")
    if table.n_rows < len(sheet.lines):  # a row that was dropped stays in the copy
        rows = np.searchsorted(sheet.lines, np.asarray(table.lines, int))
        found = found[
            pl.Series(dtype=pl.Int64).clear(len(sheet.lines)).scatter(rows, range(len(rows)))
        ]
    if not fills:
        return Changes(found.to_dict())
    places = dict(zip(map(str, table.keys), piece.columns, strict=True))
    filled = ((*places[own.name], own) for own in found if own.count())
    return Changes(filled={j: (own, unit) for j, unit, own in filled})


def _by_sequence(
    pieces: Iterable[Piece], annotate: Annotate, side: str, id_column: list[str]
) -> Iterator[tuple[Piece, pl.DataFrame]]:
    """Annotates whole sequences or subjects, so a piece waits until its last one has ended."""
    waiting = deque[Piece]()
    pending = list[Table]()
    found = pl.DataFrame()
    ended, is_cut = set[object](), False
    for piece in pieces:
        if id_column and pending:
            rows, is_cut = stacked(pending), True
            last = _last_beginning(rows.named(side, id_column), side, ended)
            pending = [rows.take(slice(last, None))]
            found = _after(found, annotate(rows.take(slice(last)))) if last else found
        while waiting and found.height >= (n_rows := waiting[0].table.n_rows):
            yield waiting.popleft(), found[:n_rows]
            found = found[n_rows:]
        waiting.append(piece)
        pending.append(piece.table)
    rows = stacked(pending)
    if id_column and is_cut:
        _last_beginning(rows.named(side, id_column), side, ended)
    found = _after(found, annotate(rows))
    for piece in waiting:
        yield piece, found[: piece.table.n_rows]
        found = found[piece.table.n_rows :]


def _after(found: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([found, more], how="vertical_relaxed") if found.height else more


def _last_beginning(ids: Table, side: str, ended: set[object]) -> int:
    firsts, levels = np.flatnonzero(ids_begun(ids, side)).tolist(), ids.levels.get(0)
    keys = [levels[int(key)] if levels else key for key in ids.as_stored(0)[firsts].tolist()]
    if again := [row for row, key in zip(firsts, keys, strict=True) if key in ended]:
        refuse_ended(ids.name_cell(0, again[0]), side)
    ended.update(keys[:-1] if len(ended) < MOST_IDS else ())
    return int(firsts[-1])
