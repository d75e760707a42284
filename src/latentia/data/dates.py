"""Dates as users hold them: in an index, as text or as digits. Inside they are NumPy's."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from latentia.core.tree import Array
from latentia.data.frames import DATES, as_table
from latentia.data.table import Level, Table
from latentia.errors import InputError

N_TRIED = 20  # cells, on which the forms are tried first
EVEN = 4  # the longest gap over the shortest, as over a weekend
_DAYS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y",
    "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d %B %Y", "%d-%B-%Y",
    "%d-%B-%y", "%B %d, %Y", "%B %d %Y",
)  # fmt: skip
_HOURS = ("", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%B %Y", "%Y %B", "%B-%Y", "%B-%y")
_QUARTER = r"^(?:(\d{4})[-: ]?[Qq]([1-4])|[Qq]([1-4])[-/ ]?(\d{4}))$"
_DIGITS = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(\d\d)?$"


def index_of(data: Any) -> Table | None:
    """The dates in a pandas index, if it has any."""
    if "pandas" not in sys.modules or not isinstance(data, pd.Series | pd.DataFrame):
        return None
    for level in map(data.index.get_level_values, range(data.index.nlevels)):
        if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            return as_table(level.to_series(name=str(level.name or "time")), dates=True)
    return None


def holds_dates(table: Table, column: int) -> bool:
    if words := table.levels.get(column):
        return spells_dates(words[:N_TRIED])
    return table.as_stored(column).dtype.kind == "M"


def spells_dates(words: Sequence[Level]) -> bool:
    """Digits alone do not count, since they may as well be codes."""
    is_dated = all(isinstance(own, str) and not own.isdigit() for own in words)
    return is_dated and any(map(str.isdigit, "".join(map(str, words)))) and bool(_readings(words))


def as_times(table: Table) -> Table:
    """One column of dates or of numbers, with none missing."""
    if table.n_columns != 1:
        raise InputError(f"time must be one column, not {table.n_columns}.")
    values = table.as_stored(0)
    table.refuse((values != values)[None], "is missing, and every row must have a time.")
    if values.dtype.kind == "M":
        return table
    if (words := table.levels.get(0)) and not _is_number(words[int(values[0])]):
        return replace(table, blocks=(_from_words(table)[:, None],), levels={})
    values = (table := table.numbers()).column(0)
    table.refuse(np.isinf(values)[None], "is no time.")
    if 190_000 < values.min() <= values.max() < 21_000_000 and not (values % 1).any():
        for found in _readings(values.astype(np.int64).astype(str).tolist()):
            return replace(table, blocks=(found[:, None],))
    return table


def _is_number(word: Level) -> bool:
    return str(word).lstrip("+-").replace(".", "", 1).isdigit()


def _from_words(table: Table) -> Array:
    used, places = np.unique(table.column(0).astype(np.intp), return_inverse=True)
    words = [table.levels[0][code] for code in used.tolist()]
    if not (readings := _readings(words)):
        first = [_parsed(_tidied(words), *form) for form in _forms(_tidied([words[places[0]]]))]
        unread = min(map(np.isnat, first), key=np.sum, default=np.ones(len(words), bool))
        table.refuse(
            unread[places][None],
            "is no date like the others." if first else "is no number, or date such as 2024-12-31.",
        )
    if len(readings) > 1:
        even = [own for own in readings if _is_even(own)]
        if len(even) != 1:
            row = int((readings[0] != readings[1])[places].argmax())
            raise InputError(
                f"{table.name_cell(0, row)} may have the day or the month first. Write the dates "
                "with the year first, as in 2024-12-31."
            )
        readings = even
    return np.asarray(readings[0][places])


def _is_even(dates: Array) -> bool:
    gaps = np.diff(np.unique(dates))
    return bool(len(gaps) and gaps.max() <= EVEN * gaps.min())


def _readings(words: Sequence[Level]) -> list[Array]:
    """The distinct ways in which all the words are dates."""
    text = _tidied(words)
    each = (_parsed(text, *form) for form in _forms(text.head(N_TRIED)))
    return list({own.tobytes(): own for own in each if not np.isnat(own).any()}.values())


def _tidied(words: Sequence[Level]) -> pl.Series:
    """With quarters and bare digits as year-month or year-month-day, and no T before the hour."""
    text = pl.Series(list(map(str, words))).str.strip_chars().str.replace(r"(\d)T(\d)", "$1 $2")
    text = text.str.replace(_QUARTER, "$1$4-Q$2$3").str.replace(_DIGITS, "$1-$2-$3")
    months = {f"Q{quarter + 1}": f"{3 * quarter + 1:02}" for quarter in range(4)}
    return text.str.strip_suffix("-").str.replace_many(months)


def _forms(some: pl.Series) -> list[tuple[str, str]]:
    """Those that read all of `some`, each with what must be put before a cell."""
    hours = _HOURS if some.str.contains(":").all() else _HOURS[:1]
    forms = [(day + hour, "") for day in _DAYS for hour in hours]
    forms += [(f"%d {month}", "1 ") for month in _MONTHS]
    return [form for form in forms if not np.isnat(_parsed(some, *form)).any()]


def _parsed(text: pl.Series, form: str, prefix: str) -> Array:
    """NaT where a cell does not have the form. %Y would take 12 for a year of antiquity."""
    dates = (prefix + text).str.to_datetime(form, strict=False, time_unit="us").to_numpy()
    return np.where(dates < np.datetime64("1000"), np.array("NaT", DATES), dates)


def for_user(times: Table) -> Any:
    """The one column as an array, or for pandas as an index with its zone or its periods."""
    values = times.as_stored(0)
    if values.dtype.kind != "M" and not (values % 1).any():
        values = values.astype(np.int64)
    if times.library != "pandas":
        return values
    index = pd.Index(values, name=times.label(0))
    if times.calendar.startswith("period"):
        return index.to_period(pd.PeriodDtype(times.calendar).freq)
    return index.tz_localize("UTC").tz_convert(times.calendar) if times.calendar else index


def on_the_clock(times: Table, is_back: bool = False) -> Table:
    """From UTC to the time on the clocks of its zone, or back."""
    if not (zone := times.calendar) or zone.startswith("period"):
        return times
    dates = pl.Series(times.as_stored(0))
    if is_back:  # an hour that the clocks skip has the offset of the day before
        placed = [
            (dates - np.timedelta64(days, "D").item()).dt.replace_time_zone(
                zone, ambiguous="earliest", non_existent="null"
            )
            for days in (0, 1)
        ]
        moved = placed[0].fill_null(placed[1] + np.timedelta64(1, "D").item())
    else:
        moved = dates.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        moved = moved.dt.replace_time_zone(None)
    return replace(times, blocks=(moved.to_numpy()[:, None],))
