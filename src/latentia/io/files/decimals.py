"""Whether a point or a comma marks a file's decimals."""

from collections.abc import Sequence

import polars as pl

from latentia.errors import InputError
from latentia.io.files.cells import SAMPLE_SIZE, as_numbers, as_text, without_units
from latentia.io.files.sheet import Sheet


def decimal_mark(sheet: Sheet, columns: Sequence[int], notes: list[str]) -> str | None:
    """The mark under which more cells are numbers, or None if no number has one."""
    if sheet.decimal or not len(marked := _marked(sheet, columns)):
        return sheet.decimal
    # Spreadsheets use semicolons where the comma is taken, and there 1.234 may be thousands.
    if sheet.separator != ";" and not marked.str.contains(",").any():
        return "."
    for among in columns, range(len(sheet.cells)):  # the unused columns can break a tie
        point, comma = (as_numbers(_marked(sheet, among), mark).count() for mark in ".,")
        if point != comma:
            mark = "." if point > comma else ","
            notes += [f"Took {mark!r} for the decimal mark, as in other columns."] * (
                among is not columns
            )
            return mark
    # Beside 980, which is not 980.000, 4.915 is no fraction. 999 may be a missing cell.
    dotted = [j for j in columns if _marked(sheet, [j]).str.contains(r"^-?\d+\.\d{3}$").any()]
    hundreds = (as_text(sheet.cells[j]).replace("999", None) for j in dotted)
    is_unclear = dotted and not any(own.str.contains(r"^[1-9]\d\d$").any() for own in hundreds)
    if sheet.separator == "," or (sheet.separator == ";" and not is_unclear):
        guess, other = ".," if sheet.separator == "," else ",."
        notes.append(
            f"Guessed that {guess!r} marks decimals and {other!r} thousands. "
            f"If not, use --decimal {other}"
        )
        return guess
    raise InputError(
        f"A {'point' if is_unclear else 'comma'} in this file's numbers could mark decimals or "
        "thousands. Say which is the decimal mark, with --decimal , or --decimal ."
    )


def _marked(sheet: Sheet, columns: Sequence[int]) -> pl.Series:
    """Some of the numbers that were written with a point or a comma."""
    found = [pl.Series(dtype=pl.String)]
    for cells in (sheet.cells[j] for j in columns):
        if cells.dtype == pl.String:
            some = cells.filter(cells.str.contains(r"\d[.,]\d|^\s*-?[.,]\d"))[:SAMPLE_SIZE]
            found.append(without_units(as_text(some)).drop_nulls())
        elif cells.dtype.is_float() and sheet.form == "text":
            found.append(as_text((some := cells[:SAMPLE_SIZE]).filter(some % 1 != 0)))
    return pl.concat(found)
