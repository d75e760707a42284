"""Columns as categories: their levels, and their cells as codes among known levels."""

from collections.abc import Sequence

import numpy as np

from latentia.data.table import Level, Table
from latentia.errors import InputError
from latentia.text import listing
from latentia.tree import Array

MOST_LEVELS = 10_000


def _own_codes(table: Table, column: int) -> tuple[Sequence[Level], Array]:
    """Candidate levels, and each cell's index among them, or their number if it is missing."""
    values = np.ascontiguousarray(table.column(column))
    if (levels := table.levels.get(column)) is not None:
        return levels, np.fmin(values, len(levels)).astype(np.intp)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if high - low < 1000:  # small whole numbers need no sorting
        offsets = np.fmin(values, high + 1) - low
        codes = offsets.astype(np.intp)
        if low == int(low) and abs(low) < 1e15 and (codes == offsets).all():
            return range(int(low), int(high) + 1), codes
    table.select([column]).is_complete(values[None])
    distinct, codes = np.unique(values, return_inverse=True)
    numbers = distinct[~np.isnan(distinct)].tolist()
    return [int(n) if n.is_integer() and abs(n) < 1e15 else n for n in numbers], codes


def levels_of(table: Table, column: int) -> tuple[Level, ...]:
    """Those that occur, in order."""
    candidates, codes = _own_codes(table, column)
    seen = np.flatnonzero(np.bincount(codes)[: len(candidates)])
    if len(seen) > MOST_LEVELS:
        raise InputError(
            f"There are {len(seen):,} categories in {table.name_columns([column])}, past the limit "
            f"of {MOST_LEVELS:,}. Leave out identifiers and free text."
        )
    return tuple(candidates[i] for i in seen.tolist())


def codes_of(table: Table, column: int, levels: Sequence[Level]) -> Array:
    """Each cell's index in `levels`, or NaN. Raises for a cell that is none of them."""
    candidates, own = _own_codes(table, column)
    index = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(index.get(level, -1) for level in candidates), np.nan], np.float32)[own]
    if (unseen := codes < 0).any():
        known = listing("value", [repr(level) for level in levels])
        raise InputError(
            f"{table.name_cell(column, int(unseen.argmax()))} was not seen in fitting, which had "
            f"the {known}. Correct it or, unless it is a predictor, make it missing."
        )
    return np.asarray(codes)


def refuse_numbers_as_text(table: Table, column: int) -> None:
    """One stray word must not turn measurements into categories."""
    levels = table.levels.get(column, ())
    levels = levels if all(isinstance(level, str) for level in levels) else ()
    words = [code for code, level in enumerate(levels) if not is_number(level)]
    if len(levels) - len(words) > max(len(words), 12):
        where, row = (
            table.name_columns([column]),
            int(np.isin(table.column(column), words).argmax()),
        )
        cause = (
            f"{table.name_cell(column, row)} is not a number. Correct it"
            if words
            else "Convert them"
        )
        raise InputError(
            f"The values in {where} look like numbers, but are text. {cause}, or ask for a "
            "categorical family."
        )


def is_number(level: Level) -> bool:
    try:
        float(level)
    except ValueError:
        return False
    return True
