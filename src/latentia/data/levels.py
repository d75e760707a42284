"""Columns as categories: their levels, and their cells as codes among known levels."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.data.table import EXACT_INTEGERS, Level, Table
from latentia.errors import InputError

MOST_LEVELS = 10_000
UNSEEN = -1
MOST_ANSWERS = 7  # the points of a rating scale
FEW_NUMBERS = 1000  # whole ones in a range this short need no sorting


def in_order[L: Level](levels: Iterable[L]) -> tuple[L, ...]:
    """For levels with no declared order: "2" before "10", and "5 mg" before "10 mg"."""
    return tuple(sorted(levels, key=_sort_key))


def _sort_key(level: Level) -> tuple[Any, ...]:
    if not isinstance(level, str):
        return 0, level
    if is_number(level) and math.isfinite(float(level)):
        return 1, float(level), level
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", level)
    return 2, [float(own) if i % 2 else own for i, own in enumerate(parts)], level


def own_codes(table: Table, column: int) -> tuple[Sequence[Level], Array]:
    """Candidate levels, and each cell's index among them, or their number if it is missing."""
    if (levels := table.levels.get(column)) is not None:
        return levels, np.fmin(table.column(column), len(levels)).astype(np.intp)
    values = table.as_stored(column)
    values = np.ascontiguousarray(values, None if values.dtype.kind in "iuO" else np.float64)
    if values.dtype.kind in "iu":
        low, high = values.min(), values.max()
        if int(high) - int(low) < FEW_NUMBERS:
            return range(low, int(high) + 1), np.subtract(values, low, dtype=np.intp)
    elif values.dtype.kind == "f":
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isnan(low):
            return (), np.zeros(len(values), np.intp)
        if abs(low) < EXACT_INTEGERS - FEW_NUMBERS and high - low < FEW_NUMBERS:
            offsets = np.fmin(values, high + 1) - low
            codes = offsets.astype(np.intp)
            if low == int(low) and (codes == offsets).all():
                return range(int(low), int(high) + 1), codes
    table.select([column]).is_complete(np.asarray(values, np.float64)[None])
    distinct, places = np.unique(values[seen := values == values], return_inverse=True)
    codes = np.full(len(values), len(distinct))
    codes[seen] = places
    return [
        int(n) if n % 1 == 0 and abs(n) < EXACT_INTEGERS else n for n in distinct.tolist()
    ], codes


def array_of(levels: Sequence[Level | None]) -> Array:
    """An array of the levels, of a type that rounds none of them."""
    if not all(isinstance(level, Real) for level in levels):
        return np.array(levels, object)
    if (array := np.array(levels)).tolist() == list(levels):
        return array
    is_unsigned = all(isinstance(level, int) and 0 <= level < 2**64 for level in levels)
    return np.array(levels, np.uint64 if is_unsigned else object)


def levels_of(table: Table, column: int) -> tuple[Level, ...]:
    """The levels that occur in a column, in order."""
    candidates, codes = own_codes(table, column)
    seen = np.flatnonzero(np.bincount(codes)[: len(candidates)])
    if len(seen) > MOST_LEVELS:
        raise InputError(
            f"There are {len(seen):,} categories in {table.name_columns([column])}, past the limit "
            f"of {MOST_LEVELS:,}. Leave out identifiers and free text."
        )
    return tuple(candidates[i] for i in seen.tolist())


def recoded(table: Table, column: int, levels: Sequence[Level], out: Array | None = None) -> Array:
    """Each cell's index in `levels`, or `UNSEEN` if it is none of them, or NaN."""
    candidates, own = own_codes(table, column)
    index = {level: code for code, level in enumerate(levels)}
    lookup = np.array([*(index.get(level, UNSEEN) for level in candidates), np.nan], np.float32)
    return np.asarray(lookup.take(own, out=out, mode="clip"))  # the default mode copies `out`


def codes_of(table: Table, column: int, levels: Sequence[Level]) -> Array:
    """As `recoded`, but it raises for a cell that is not among `levels`."""
    if (unseen := (codes := recoded(table, column, levels)) == UNSEEN).any():
        raise InputError(f"{name_unseen(table, column, unseen, levels)} Correct it.")
    return codes


def name_unseen(table: Table, column: int, unseen: Array, levels: Sequence[Level]) -> str:
    return (
        f"{table.name_cell(column, int(unseen.argmax()))} was not seen in fitting, which had the "
        f"{listing('value', list(map(repr, levels)))}."
    )


def refuse_numbers_as_text(table: Table, column: int) -> None:
    """Raise for text that is mostly numbers, or one stray word would make them categories."""
    levels = table.levels.get(column, ())
    levels = levels if all(isinstance(level, str) for level in levels) else ()
    words = [code for code, level in enumerate(levels) if not is_number(level)]
    if len(levels) - len(words) > max(len(words), 12):
        where = table.name_columns([column])
        row = int(np.isin(table.column(column), words).argmax())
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


def is_categorical(values: Array) -> bool:
    """Whether numbers are a flag, with two values at most, or repeated answers on a short scale."""
    for some in values[:100], values:  # the first few rule out nearly all measurements
        low, high = np.fmin.reduce(some), np.fmax.reduce(some)
        is_flag = not ((some > low) & (some < high)).any()
        if not (is_flag or (high < low + MOST_ANSWERS and not (some % 1 > 0).any())):
            return False
    seen = values[~np.isnan(values)]
    return is_flag or len(seen) >= 2 * len(np.unique(seen[: 2 * MOST_ANSWERS]))
