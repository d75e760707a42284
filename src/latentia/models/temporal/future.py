"""Tables of what is known about the steps ahead, put in the order of a forecast."""

from typing import Any

import numpy as np

from latentia.data.dates import as_times, holds_dates, index_of
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs
from latentia.data.outputs import ids_of
from latentia.data.table import Table, spelt
from latentia.data.timeline import following
from latentia.errors import InputError

MOST_HOLIDAYS = 4  # steps, before the first that is ahead


def in_order_ahead(given: Any, past: Inputs, n_steps: int, name: str) -> tuple[Table, Table | None]:
    """The table and any times that it has. Without times or ids, its rows stay as they are."""
    table, index = as_table(given, mixed=True, dates=True), index_of(given)
    firsts = np.flatnonzero(marks := past.marks())
    if table.n_rows != len(firsts) * n_steps:
        return table, None  # the structure says how many it needs
    sequences = np.arange(table.n_rows) // n_steps
    if past.sequence_ids and (ids := _like(past.sequence_ids, table) or index.get("sequences")):
        places = {own: i for i, own in enumerate(ids_of(past.sequence_ids)[firsts].tolist())}
        sequences = np.array([places.get(own, len(firsts)) for own in ids_of(ids).tolist()])
        if (np.bincount(sequences, minlength=len(firsts))[: len(firsts)] != n_steps).any():
            raise InputError(f"{name} must have {n_steps:,} rows for each id in {ids.label(0)!r}.")
    dated = (table.select([j]) for j in range(table.n_columns) if holds_dates(table, j))
    time = past.time and (_like(past.time, table) or index.get("time") or next(dated, None))
    if not (past.time and time):
        return table.take(sequences.argsort(stable=True)), None
    time = as_times(time)
    order = np.lexsort([time.as_stored(0), sequences])
    _check(time := time.take(order), past.time, marks, n_steps, name)
    return table.take(order), time


def _like(column: Table, table: Table) -> Table | None:
    return table.named("", [column.label(0)]) if column.label(0) in table.keys else None


def _check(time: Table, past: Table, marks: Any, n_steps: int, name: str) -> None:
    values, lasts = (
        time.as_stored(0).reshape(-1, n_steps),
        past.as_stored(0)[np.roll(marks > 0, -1)],
    )
    if (values.dtype.kind == "M") != (lasts.dtype.kind == "M"):
        raise InputError(f"The times of {name} must be dates only if those of the rows are.")
    latest = following(past, marks, 1 + MOST_HOLIDAYS * (lasts.dtype.kind == "M"))
    is_off = (values[:, 0] <= lasts) | (
        values[:, 0] > latest.as_stored(0).reshape(len(lasts), -1)[:, -1]
    )
    for i in np.flatnonzero(is_off)[:1]:
        raise InputError(
            f"{name} begins at {spelt(values[i, 0])}, which is not the step after the last row's "
            f"{spelt(lasts[i])}."
        )
    for i, step in np.argwhere(values[:, 1:] == values[:, :-1])[:1]:
        raise InputError(f"The time {spelt(values[i, step])} is repeated in {name}.")
