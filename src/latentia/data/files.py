"""From a file to a table of numbers: which columns, and how their numbers are written."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from latentia.data.sheet import Sheet, read_sheet
from latentia.data.table import Level, Table
from latentia.errors import InputError
from latentia.text import listing

_UNIT = r"(?i:[kcmµμnd]?[mgl]|[mµμn]?s|h|hrs?|min|days?|yrs?|in|ft|lbs?|oz|eur|usd|gbp|\pL+/\pL+)"
_WITH_UNIT = rf"^([$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*( ?([%€°]|°[CF])| {_UNIT}|[ckm]?[mg]))$"
_SPACED = r"^[-+.\d][-+.\deE]*( +[-+.\d][-+.\deE]*)+$"
MISSING = ["na", "n/a", "#n/a", "nan", "null"]
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{marks}'’ \u00a0\u202f]\d{{3}})+([{decimal}]\d*)?$"


def read_table(
    path: Path,
    columns: str | None = None,
    decimal: str | None = None,
    also: Sequence[str] = (),
    codes: Sequence[str] = (),
) -> tuple[Table, list[str]]:
    """The table, and notes on all that was left out of it. `columns` are separated by commas.

    The columns in `also` are read besides. One that is named, and is mostly words, stays text. So
    does one in `codes`, unless it is all numbers that are each spelt one way. "*" there is all.
    """
    wanted = [name.strip() for name in (columns or "").split(",") if name.strip()]
    sheet = read_sheet(path, [name.casefold() for name in (*wanted, *also)])
    if columns in sheet.names:  # one name with a comma in it
        wanted = [columns]
    chosen = [_find(sheet, name) for name in wanted]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"A column is named twice in {columns!r}.")
    extra = [_find(sheet, name) for name in also]
    candidates = [*chosen, *extra] if chosen else range(len(sheet.names))
    if len(sheet.names) == 1 and (spaced := sheet.cells[0].str.contains(_SPACED).arg_true()).len():
        raise InputError(
            f"A space in line {sheet.lines[spaced[0]]} could separate columns or thousands. "
            "Put commas between columns, and no spaces in numbers."
        )
    notes = list(sheet.notes)
    decimal = decimal or _decimal_mark(sheet, candidates, notes)
    numbers = {j: _numbers(sheet.cells[j], decimal) for j in candidates}
    chosen = list(dict.fromkeys([*(chosen or _measurements(sheet, numbers, extra, notes)), *extra]))
    coded = chosen if "*" in codes else [_find(sheet, name) for name in codes]
    names, levels = tuple(_name(sheet, j) for j in chosen), dict[int, tuple[Level, ...]]()
    for position, j in enumerate(chosen):
        cells = sheet.cells[j]
        is_code = j in coded and len(_words(cells)) > numbers[j].drop_nulls().n_unique()
        if (is_code or _is_text(cells, numbers[j])) and (words := _words(cells)):
            numbers[j], levels[position] = (
                sheet.cells[j].cast(pl.Enum(words), strict=False).to_physical(),
                tuple(words),
            )
    table = Table(
        tuple(numbers[j].cast(pl.Float64).to_numpy()[:, None] for j in chosen),
        names,
        sheet.lines,
        levels=levels,
    )
    for position, j in enumerate(chosen):
        if (unread := _is_filled(sheet.cells[j], among=numbers[j].is_null())).len():
            place = f"{table.name_columns([position])}, {table.name_rows([unread[0]])}"
            raise InputError(f"{sheet.cells[j][unread[0]]!r:.60} in {place} is not a number.")
    return table, notes


def _name(sheet: Sheet, column: int) -> str:
    return sheet.names[column] or str(column + 1)


def _find(sheet: Sheet, name: str) -> int:
    names = [_name(sheet, j) for j in range(len(sheet.names))]
    matches = [j for j, own in enumerate(names) if own == name]
    matches = matches or [j for j, own in enumerate(names) if own.casefold() == name.casefold()]
    if not matches:
        known = listing("column", [repr(own) for own in names], most=30)
        raise InputError(f"There is no column {name!r}. The file has the {known}.")
    if len(matches) > 1:
        raise InputError(f"The file has {len(matches)} columns called {name!r}. Rename them.")
    return matches[0]


def _is_filled(cells: pl.Series, among: pl.Series) -> pl.Series:
    """The positions, of those marked, that hold neither nothing nor a word for nothing."""
    positions = among.arg_true()
    marked = cells.gather(positions)
    return positions.filter(marked.is_not_null() & ~marked.str.to_lowercase().is_in(MISSING))


def _is_text(cells: pl.Series, numbers: pl.Series) -> bool:
    unread = cells.gather(_is_filled(cells, among=numbers.is_null()))
    with_units = unread.str.contains(_WITH_UNIT).sum()  # kept, to be refused by line
    return bool(numbers.count() + with_units <= len(unread) - with_units)


def _words(cells: pl.Series) -> list[str]:
    return sorted(word for word in cells.drop_nulls().unique() if word.lower() not in MISSING)


def _numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number."""
    if (
        decimal == "."
        and (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count()
    ):
        return plain
    other = "," if decimal == "." else "."
    cell = pl.first().str.replace("−", "-", literal=True)
    bare = (
        pl.when(cell.str.contains(_GROUPED.format(marks=other, decimal=decimal)))
        .then(cell.str.replace_all(rf"[^-\d{decimal}]", ""))
        .when(~cell.str.contains(other, literal=True))
        .then(cell)
    )
    number = bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return cells.to_frame().select(number).to_series()


def _decimal_mark(sheet: Sheet, columns: Sequence[int], notes: list[str]) -> str:
    """The mark under which more cells are numbers. "1,234" is a number under either."""
    # Spreadsheets use semicolons where the comma is taken, and there "1.234" may be thousands.
    marks = ".," if sheet.separator == ";" else ","
    if not any(sheet.cells[j].str.contains(rf"^[-+−\d][\d.' ]*[{marks}]\d").any() for j in columns):
        return "."
    for among in (columns, range(len(sheet.cells))):  # the unused columns can break a tie
        point, comma = (sum(_numbers(sheet.cells[j], mark).count() for j in among) for mark in ".,")
        if point != comma:
            return "." if point > comma else ","
    if sheet.separator in ",;":
        guess, other = ".," if sheet.separator == "," else ",."
        notes.append(
            f"Guessed that {guess!r} marks decimals and {other!r} thousands. "
            f"If not, use --decimal {other}"
        )
        return guess
    raise InputError(
        "A comma in this file's numbers could mark decimals or thousands. "
        "Say which is the decimal mark, with --decimal , or --decimal ."
    )


def _measurements(
    sheet: Sheet, numbers: dict[int, pl.Series], named: list[int], notes: list[str]
) -> list[int]:
    """The columns that are mostly numbers, apart from any that only number the rows."""
    chosen: list[int] = []
    left_out: dict[str, list[str]] = {}
    for j, values in numbers.items():
        if j in named:
            chosen.append(j)
        elif _is_text(sheet.cells[j], values):
            left_out.setdefault("not numbers", []).append(repr(_name(sheet, j)))
        elif (
            len(numbers) > 1 + len(set(named))
            and len(values) > 4
            and (np.diff(values.to_numpy()) == 1).all()
        ):
            left_out.setdefault("row numbers", []).append(repr(_name(sheet, j)))
        elif j == 0 and not sheet.names[0] and any(sheet.names):
            left_out.setdefault("unnamed row labels", []).append("'1'")
        else:
            chosen.append(j)
    notes += [f"Left out {listing('column', names)}: {why}." for why, names in left_out.items()]
    if not chosen:
        raise InputError(" ".join(["The file has no column of measurements.", *notes]))
    return chosen
