"""The order of rows in time, the steps that they skip, and the times that come next."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentia.core.text import count
from latentia.core.tree import Array
from latentia.data.dates import EVEN, on_the_clock
from latentia.data.frames import DATES
from latentia.data.table import Table, spelt
from latentia.errors import InputError

MOST_STEPS_A_ROW, FEW_STEPS = 20, 1000
DAY, MONTH, SHORTEST_DAY = np.timedelta64(1, "D"), np.timedelta64(1, "M"), np.timedelta64(23, "h")


class Steps(NamedTuple):
    """The steps of all sequences in order, those that were skipped among them."""

    sources: Array
    """Each step's row. For a skipped step, the next row."""
    places: Array
    """Each row's step."""
    times: Array


def steps_of(time: Table, sequences: Array) -> Steps | None:
    """None if the rows are those steps already. `sequences` are numbered in order of appearance."""
    values, order = time.as_stored(0), np.arange(time.n_rows)
    changes = np.diff(sequences)
    is_sorted = ((changes > 0) | ((changes == 0) & (values[1:] > values[:-1]))).all()
    if not is_sorted:
        order = np.lexsort([values, sequences])
        values, changes = values[order], np.diff(sequences[order])
        for i in np.flatnonzero((changes == 0) & (values[1:] == values[:-1]))[:1]:
            advice = (
                ""
                if sequences.any()
                else " Give sequences if there are several series, or else a finer time."
            )
            raise InputError(
                f"The time {spelt(values[i])} is repeated in {time.name_columns([0])}, at "
                f"{time.name_rows(order[i : i + 2])}.{advice}"
            )
    gaps = np.ones(len(order))
    if is_counted(values):
        gaps[1:] = np.where(changes, 1, np.diff(values))
    if (n_steps := gaps.sum()) == len(order):
        return None if is_sorted else Steps(order, order.argsort(), values)
    if n_steps > max(MOST_STEPS_A_ROW * len(order), FEW_STEPS):
        i = int(gaps.argmax())
        raise InputError(
            f"The time jumps from {spelt(values[i - 1])} to {time.name_cell(0, order[i])}. Each "
            f"whole number that is skipped is a missing step, which makes {n_steps:,.0f} steps of "
            f"{count(len(order), 'row')}. Number the steps 1, 2, 3, or give dates."
        )
    sizes = gaps.astype(np.intp)
    ends = sizes.cumsum() - 1
    times = (values - ends).repeat(sizes) + np.arange(ends[-1] + 1)
    return Steps(order.repeat(sizes), ends[order.argsort()], times)


def is_counted(values: Array) -> bool:
    """Whether the times are whole numbers."""
    return values.dtype.kind != "M" and not (values % 1).any()


def about_spacing(time: Table, is_later: Array, is_skipped: Array) -> Iterator[str]:
    """`is_later` marks the steps that do not begin a sequence."""
    values, name = time.as_stored(0), time.name_columns([0])
    yield f"The steps are in order of {name}, from {spelt(values.min())} to {spelt(values.max())}."
    if is_skipped.any():
        first = spelt(values[is_skipped.argmax()])
        skipped = count(int(is_skipped.sum()), "step")
        yield f"The times skip {skipped}, from {first} on. Each is a missing step."
    elif (later := np.flatnonzero(is_later)).size:
        gaps = values[later] - values[later - 1]
        # Only daily rows have weekends and holidays.
        usual, i = _usual(values, later), later[gaps.argmax()]
        if gaps.max() > usual * (2 * EVEN if gaps.dtype.kind == "m" and usual == DAY else 1.5):
            yield (
                f"The times are uneven: {spelt(values[i - 1])} is followed by "
                f"{spelt(values[i])}. Each row is one step, so add empty rows for any missing ones."
            )


def about_stride(time: Table, is_skipped: Array) -> Iterator[str]:
    """Years that are five apart may well have been meant as single steps."""
    seen = time.column(0)[~is_skipped] if is_skipped.any() else np.arange(2)
    if (stride := np.gcd.reduce(np.diff(seen).astype(np.int64))) > 1:
        yield (
            f"The times in {time.name_columns([0])} go up by {stride}, so {stride - 1} of every "
            f"{stride} steps are missing. If {stride} is one step, divide the times by it."
        )


def following(time: Table, marks: Array, n_steps: int) -> Table:
    """The times of `n_steps` after each sequence, at the usual spacing."""
    values, ahead = time.as_stored(0), np.arange(1, n_steps + 1)
    later, lasts = np.flatnonzero(marks == 0), np.roll(marks > 0, -1)
    if is_counted(values):
        return _holding(time, values[lasts, None] + ahead)
    if not later.size:
        raise InputError("One step does not show how far apart the times are. Give more rows.")
    usual = _usual(values, later)
    if values.dtype.kind != "M" or usual < SHORTEST_DAY:
        return _holding(time, values[lasts, None] + ahead * usual)
    dates = _dates_after(on_the_clock(time).as_stored(0), later, lasts, ahead)
    return on_the_clock(_holding(time, dates.astype(DATES)), is_back=True)


def _usual(values: Array, later: Array) -> Array:
    gaps = values[later] - values[later - 1]
    return np.asarray(np.sort(gaps)[(len(gaps) - 1) // 2])


def _dates_after(values: Array, later: Array, lasts: Array, ahead: Array) -> Array:
    """By calendar months, by working days, or else evenly."""
    days, usual = values.astype("M8[D]"), _usual(values, later)
    hours, is_weekly = (values - days)[lasts, None], np.ptp(days.astype(int) % 7) == 0
    if usual >= 28 * DAY and not is_weekly:
        return np.asarray(_months_after(days, later, lasts, ahead) + hours)
    if usual == DAY and np.is_busday(days).all() and np.ptp(days) >= 7 * DAY:
        return np.asarray(np.busday_offset(days[lasts, None], ahead) + hours)
    return np.asarray(values[lasts, None] + ahead * usual)


def _months_after(days: Array, later: Array, lasts: Array, ahead: Array) -> Array:
    """On the same day of the month, on its last, or on its first or last working day."""
    months = days.astype("M8[M]")
    coming = months[lasts, None] + ahead * max(_usual(months, later), MONTH)
    firsts, ends = coming.astype("M8[D]"), coming + MONTH - DAY
    if (days == months + MONTH - DAY).all():
        return np.asarray(ends)
    if (days == np.busday_offset(months + MONTH - DAY, 0, "backward")).all():
        return np.asarray(np.busday_offset(ends, 0, "backward"))
    if (days != months).any() and (days == np.busday_offset(months, 0, "forward")).all():
        return np.asarray(np.busday_offset(firsts, 0, "forward"))
    return np.asarray(np.minimum(firsts + (days - months)[lasts, None], ends))


def _holding(time: Table, values: Array) -> Table:
    return replace(time, blocks=(values.reshape(-1, 1),), lines=None)
