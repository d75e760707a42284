"""Dates as users hold them: in an index, as text or as digits. Inside they are NumPy's."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from latentia.core.tree import Array
from latentia.data.frames import DATES, as_table
from latentia.data.table import Level, Table
from latentia.errors import InputError

LATEST_YEAR = 40  # a series that ends in a later year of two digits is of the 1900s
N_TRIED = 20  # cells, on which the forms are tried first
EVEN = 4  # the longest gap over the shortest, as over a weekend
SERIALS = 25_569, 73_051  # a spreadsheet's numbers for the years 1970 and 2100
_DAYS = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y",
    "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%d %B %Y", "%d-%B-%Y",
    "%d-%B-%y", "%B %d, %Y", "%B %d %Y",
)  # fmt: skip
_HOURS = ("", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%B %Y", "%Y %B", "%B-%Y", "%B-%y")
_QUARTER = r"^(?:([12]\d{3})(?:[-: ]?[Qq])?([1-4])|[Qq]([1-4])[-/ ]?(\d{4}))$"
_DIGITS = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(\d\d)?$"


def index_of(data: Any) -> dict[str, Table]:
    """A pandas index's "time", if it has dates, and then as "sequences" its one other level."""
    if "pandas" not in sys.modules or not isinstance(data, pd.Series | pd.DataFrame):
        return {}
    levels = list(map(data.index.get_level_values, range(data.index.nlevels)))
    for i, level in enumerate(levels):
        if len(level) and _is_index_of_times(level):
            sides = {"time": levels.pop(i)} | ({"sequences": levels[0]} if len(levels) == 1 else {})
            return {
                side: as_table(own.to_series(name=str(own.name or side)), mixed=True, dates=True)
                for side, own in sides.items()
            }
    return {}


def _is_index_of_times(level: Any) -> bool:
    if level.dtype.kind in "iuf":
        return are_years(str(level.name), level.to_numpy(float))
    is_typed = isinstance(level, pd.PeriodIndex) or level.inferred_type.startswith("date")
    return is_typed or spells_dates(level[:N_TRIED].tolist())


def are_years(name: str, values: Array) -> bool:
    is_named = name.strip().casefold() == "year"
    return is_named and bool(((values >= 1000) & (values < 2200) & (values % 1 == 0)).all())


def holds_dates(table: Table, column: int) -> bool:
    if words := table.levels.get(column):
        return spells_dates(words[:N_TRIED])
    return table.as_stored(column).dtype.kind == "M"


def spells_dates(words: Sequence[Level]) -> bool:
    """Digits alone do not count, since they may as well be codes."""
    is_dated = all(isinstance(own, str) and re.search(r"\d\D|\D\d", own) for own in words)
    return bool(words) and is_dated and bool(_readings(pl.Series(words)))


def as_times(table: Table) -> Table:
    """One column of dates or of numbers, with none missing."""
    if table.n_columns != 1:
        raise InputError(f"time must be one column, not {table.n_columns}.")
    values = table.as_stored(0)
    table.refuse((values != values)[None], "is missing, and every row must have a time.")
    if values.dtype.kind == "M":
        return table
    if (words := table.levels.get(0)) and not _is_number(words[int(values[0])]):
        text = pl.Series(list(map(str, words)))[values.astype(np.intp)]
        dates = read_dates(text, partial(table.place, 0))
        return replace(table, blocks=(dates[:, None],), levels={})
    values = (table := table.numbers()).column(0)
    table.refuse(np.isinf(values)[None], "is no time.")
    if 19_000 < values.min() <= values.max() < 21_000_000 and not (values % 1).any():
        for found in _readings(pl.Series(values.astype(np.int64)).cast(pl.String)):
            return replace(table, blocks=(found[:, None],))
    # Serial dates look just like step numbers, so only their name can tell.
    if re.search("(?i)date|datum|fecha", table.label(0)) and SERIALS[0] < values.max() < SERIALS[1]:
        seconds = (values * 86_400).round().astype("m8[s]")
        return replace(table, blocks=((np.datetime64("1899-12-30", "us") + seconds)[:, None],))
    return table


def _is_number(word: Level) -> bool:
    return str(word).lstrip("+-").replace(".", "", 1).isdigit()


def read_dates(text: pl.Series, place: Callable[[int], str]) -> Array:
    """`place` says where a row is."""
    for row in text.is_null().arg_true().head(1):
        raise InputError(f"The time in {place(row)} is missing, and every row must have one.")
    if not (readings := _readings(text)):
        tidy = _tidied(text)
        unread = [np.isnat(_parsed(tidy, *form)) for form in _forms(tidy.head(1))]
        row = int(min(unread, key=np.sum).argmax()) if unread else 0
        what = "date like the first" if unread else "number, or date such as 2024-12-31"
        raise InputError(f"{text[row]!r:.60} in {place(row)} is no {what}.")
    even = readings if len(readings) == 1 else list(filter(_is_even, readings))
    if len(even) != 1:
        row = int((readings[0] != readings[1]).argmax())
        raise InputError(
            f"{text[row]!r:.60} in {place(row)} may have the day or the month first. Write the "
            "dates with the year first, as in 2024-12-31."
        )
    return even[0]


def _is_even(dates: Array) -> bool:
    gaps = np.diff(np.unique(dates))
    return bool(len(gaps) and gaps.max() <= EVEN * gaps.min())


def _readings(words: pl.Series) -> list[Array]:
    """The distinct ways in which all the words are dates."""
    text = _tidied(words)
    each = (_parsed(text, *form) for form in _forms(text.head(N_TRIED)))
    return list({own.tobytes(): own for own in each if not np.isnat(own).any()}.values())


def _tidied(text: pl.Series) -> pl.Series:
    """With quarters and bare digits as year-month or year-month-day, and no T before the hour."""
    text = text.str.strip_chars()
    if re.search(_QUARTER, first := text[0]):
        months = {f"Q{quarter + 1}": f"{3 * quarter + 1:02}" for quarter in range(4)}
        return text.str.replace(_QUARTER, "$1$4-Q$2$3").str.replace_many(months)
    if first.isdigit():
        return text.str.replace(_DIGITS, "$1-$2-$3").str.strip_suffix("-")
    return text.str.replace("T", " ", literal=True) if re.search(r"\dT\d", first) else text


def _forms(some: pl.Series) -> list[tuple[str, str]]:
    """Those that read all of `some`, each with what must be put before a cell."""
    hours = _HOURS if some.str.contains(":").all() else _HOURS[:1]
    forms = [(day + hour, "") for day in _DAYS for hour in hours]
    forms += [(f"%d {month}", "1 ") for month in _MONTHS]
    return [form for form in forms if not np.isnat(_parsed(some, *form)).any()]


def _parsed(text: pl.Series, form: str, prefix: str) -> Array:
    """NaT where a cell does not have the form. %Y would take 12 for a year of antiquity."""
    parsed = (prefix + text).str.to_datetime(form, strict=False, time_unit="us")
    dates = (_in_one_run(parsed) if "%y" in form and parsed.count() else parsed).to_numpy()
    return np.where(dates < np.datetime64("1000"), np.array("NaT", DATES), dates)


def _in_one_run(dates: pl.Series) -> pl.Series:
    """Years of two digits get the centuries that bring them closest together."""
    years = dates.dt.year() % 100
    seen = years.drop_nulls().unique().sort().to_numpy().astype(int)
    last = seen[np.diff(seen, append=seen[0] + 100).argmax()]
    meant = (1900 if last >= LATEST_YEAR else 2000) + years - 100 * (years > last).cast(pl.Int32)
    return dates.dt.offset_by((meant - dates.dt.year()).cast(pl.String) + "y")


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
