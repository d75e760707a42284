"""Rows that come in sequences: where each begins, and how to sample runs of steps."""

from typing import Any, NoReturn

import numpy as np

from latentia.core.tree import Array
from latentia.data.table import Table
from latentia.errors import InputError

FIRST, CUT = 1.0, 2.0  # marks of a sequence's first step, and of a run that a sample has cut out
RUN_LENGTH = 200


def from_lengths(lengths: Any, n_rows: int) -> Array:
    """Each row's sequence."""
    sizes = checked_lengths(lengths, n_rows)
    return np.arange(len(sizes)).repeat(sizes)


def checked_lengths(lengths: Any, n_rows: int) -> Array:
    sizes = np.atleast_1d(np.asarray(lengths))
    if sizes.ndim > 1 or sizes.dtype.kind not in "iuf" or not (sizes % 1 == 0).all():
        raise InputError(f"lengths must be whole numbers, not {lengths!r:.60}.")
    if sizes.min(initial=1) < 1:
        place = sizes.argmin()
        raise InputError(f"lengths[{place}] is {sizes[place]:g}, and each must be at least 1.")
    if sizes.sum() != n_rows:
        raise InputError(
            f"lengths must add up to X's {n_rows:,} rows. They add up to {sizes.sum():,.0f}."
        )
    return sizes.astype(np.intp)


def from_ids(table: Table) -> Array:
    return np.asarray(ids_begun(table).cumsum() - 1)


def ids_begun(table: Table, side: str = "sequences") -> Array:
    """Whether each row begins a sequence, or a subject."""
    if table.n_columns != 1:
        raise InputError(f"{side} must be one column, not {table.n_columns}.")
    table.refuse(np.isnan(table.read()), f"is missing, and every row must be in a {side[:-1]}.")
    ids = table.as_stored(0)  # as they are, since float64 would join long numbers
    is_first = marks_of(ids) > 0
    again = is_first.copy()
    again[np.flatnonzero(is_first)[np.unique(ids[is_first], return_index=True)[1]]] = False
    if again.any():
        refuse_ended(table.name_cell(0, int(again.argmax())), side)
    return is_first


def refuse_ended(cell: str, side: str = "sequences") -> NoReturn:
    if side == "subjects":
        raise InputError(
            f"{cell} is a subject whose rows have ended. In a scan they must be adjacent, so sort "
            "by subject."
        )
    raise InputError(f"{cell} is a sequence that has ended. Sort by sequence, and then by time.")


def marks_of(ids: Array) -> Array:
    return np.asarray(np.r_[True, ids[1:] != ids[:-1]] * FIRST)


def times_in_runs(bounds: Array, size: int, longest: int, rng: np.random.Generator) -> Array:
    """How many rows each row stands for, in a sample of about `size` that is made of runs.

    A run is a sequence, or a piece of a long one. `bounds` are where sequences begin and end.
    """
    n_rows = bounds[-1]
    runs = ((np.arange(n_rows) - bounds[:-1].repeat(np.diff(bounds))) % longest == 0).cumsum() - 1
    n_runs = runs[-1] + 1
    count = max(round(n_runs * size / n_rows), 1)
    places = (np.arange(count) + rng.random(count)) * n_runs / count
    return np.asarray(np.bincount(places.astype(np.intp), minlength=n_runs)[runs] * n_runs / count)


def begins_run(rows: Array, weights: Array) -> Array:
    return np.asarray((np.diff(rows, prepend=-2) > 1) | (np.diff(weights, prepend=0) != 0))
