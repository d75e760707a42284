"""From a file to a table of numbers: which columns, and how their numbers are written."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from latentia.core.text import between_commas, listing
from latentia.core.tree import Array
from latentia.data.table import Level, Table, is_long
from latentia.errors import InputError
from latentia.io.files.missing import about_na, is_na_a_category, says_missing, words_in
from latentia.io.files.sheet import Sheet

_UNIT = r"(?i:[kcmµμnd]?[mgl]|[mµμn]?s|h|hrs?|min|days?|yrs?|in|ft|lbs?|oz|eur|usd|gbp|\pL+/\pL+)"
_WITH_UNIT = rf"^([$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*( ?([%€°]|°[CF])| {_UNIT}|[ckm]?[mg]))$"
_DEBIT = r"^(\([$€£¥]? ?\d[\d.,]*\)|\d[\d.,]* ?[-−])$"  # as accounts spell a negative number
_IDENTIFIER = (
    r"(?i:(^|[\W_])(id|uid|uuid|zip|zipcode|postcode|phone)($|[\W_])|^(index|no\.?|nr\.?|#)$)"
    r"|[a-z]I[Dd]$|编号|序号"
)
CATEGORIES, ROW_NUMBERS = "not numbers, but --columns can name categories", "row numbers"
SAMPLE_SIZE = 10_000
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{marks}'’ \u00a0\u202f]\d{{3}})+([{decimal}]\d*)?$"


class NotANumberError(InputError):
    """A cell in a column of numbers."""

    column: str


def names_in(sheet: Sheet, columns: str | None) -> list[str]:
    """Those between commas, unless the whole is one name."""
    if columns is not None and columns in sheet.names:
        return [columns]
    return between_commas(columns)


def table_of(
    sheet: Sheet,
    wanted: Sequence[str],
    also: Sequence[str] = (),
    codes: Sequence[str] = (),
    texts: Sequence[str] = (),
    decimal: str | None = None,
    *,
    guess: bool = True,
    check: bool = True,
    exclude: str | None = None,
) -> tuple[Table, Sheet, list[int]]:
    """The `wanted` columns, or else the measurements but for `exclude`, and those in `also`.

    A named column that is mostly words stays text, and so does one in `texts`. One in `codes` does
    unless it is all numbers that are each spelt one way. "*" there is all. The sheet comes back
    with its decimal mark and notes on what was left out, and then the columns' places in it.

    Unless it may `guess`, only `texts` are words. Unless it must `check`, bad cells are let pass.
    """
    chosen, extra = [sheet.find(name) for name in wanted], [sheet.find(name) for name in also]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"A column is named twice in {','.join(wanted)!r}.")
    unwanted = {sheet.find(name) for name in names_in(sheet, exclude)}
    if both := unwanted & {*chosen, *extra}:
        raise InputError(f"--exclude names {sheet.name(min(both))!r}, which another option uses.")
    others = (j for j in range(len(sheet.names)) if j not in unwanted)
    candidates, notes = [*chosen, *extra] if chosen else list(others), list(sheet.notes)
    glance = replace(sheet, cells=list(map(_thinned, sheet.cells))) if guess else sheet
    decimal = decimal or sheet.decimal or _decimal_mark(glance, candidates, notes)
    numbers = {j: as_numbers(glance.cells[j], decimal) for j in candidates}
    chosen = list(
        dict.fromkeys([*(chosen or _measurements(glance, numbers, extra, notes)), *extra])
    )
    coded = chosen if "*" in codes else [sheet.find(name) for name in codes]
    worded = [j for name in texts for j in sheet.matches(name)]
    levels = dict[int, tuple[Level, ...]]()
    with_na = {j for name in sheet.with_na for j in sheet.matches(name)}
    for position, j in enumerate(chosen):
        cells = sheet.cells[j].cast(pl.String) if j in worded else sheet.cells[j]
        if cells.dtype != pl.String:
            continue
        is_code = j in coded and len(words_in(cells)) > numbers[j].drop_nulls().n_unique()
        is_text = j in worded or is_code or (guess and _is_text(glance.cells[j], numbers[j]))
        if not is_text:
            continue
        words = words_in(cells)
        if guess and is_na_a_category(cells, words):
            with_na.add(j)
        if (cells == "NA").any():
            notes.append(about_na(sheet.name(j), j in with_na))
            words = sorted([*words, "NA"]) if j in with_na else words
        if words:
            numbers[j], levels[position] = (
                cells.cast(pl.Enum(words), strict=False).to_physical(),
                tuple(words),
            )
            notes += _about_cases(sheet.name(j), words)
    blocks = tuple(_stored(sheet.cells[j], numbers[j])[:, None] for j in chosen)
    table = Table(blocks, tuple(map(sheet.name, chosen)), sheet.lines, sheet.line_noun, levels)
    for position, j in enumerate(chosen if check else ()):
        if (unread := _is_filled(sheet.cells[j], among=numbers[j].is_null())).len():
            cell = sheet.cells[j][unread[0]]
            advice = "Correct it, or empty the cell if it is missing."
            if re.match(_DEBIT, cell):
                advice = "If it is a negative one, write it with a minus sign in front."
            error = NotANumberError(
                f"{cell!r:.60} in {table.place(position, unread[0])} is not a number. {advice}"
            )
            error.column = sheet.name(j)
            raise error
    known = [*sheet.with_na, *map(sheet.name, with_na)]
    return table, replace(sheet, notes=notes, decimal=decimal, with_na=known), chosen


def _stored(cells: pl.Series, numbers: pl.Series) -> Array:
    """Floats, unless they would join long integers."""
    values = numbers.cast(pl.Float64).to_numpy()
    if cells.dtype.is_float() or not is_long(values):
        return values
    spelt = cells.cast(pl.String)
    if not (whole := spelt.cast(pl.Int64, strict=False)).has_nulls():
        return whole.to_numpy()
    if not (whole := spelt.cast(pl.Int128, strict=False)).count():
        return values
    pairs = zip(whole, values.tolist(), strict=True)
    return np.array([rounded if exact is None else exact for exact, rounded in pairs], object)


def _thinned(cells: pl.Series) -> pl.Series:
    """A sample stands for a long column that is plainly words."""
    if cells.dtype != pl.String or len(cells) <= 10 * SAMPLE_SIZE:
        return cells
    some = cells.sample(SAMPLE_SIZE, with_replacement=True, seed=0)
    is_words = all(_is_text(some, as_numbers(some, mark)) for mark in ".,")
    return some if is_words and words_in(some) else cells


def _about_cases(name: str, words: list[str]) -> list[str]:
    """They are not joined, since Aa and aa may well differ."""
    spellings = Counter(word.casefold() for word in words)
    if not (alike := [repr(word) for word in words if spellings[word.casefold()] > 1]):
        return []
    return [
        f"In column {name!r}, the {listing('value', alike)} differ only in letter case, and count "
        "as different."
    ]


def _is_filled(cells: pl.Series, among: pl.Series) -> pl.Series:
    """The positions, of those marked, that hold neither nothing nor a word for nothing."""
    if cells.dtype != pl.String:
        return pl.Series(dtype=pl.UInt32)
    positions = among.arg_true()
    marked = cells.gather(positions)
    return positions.filter(~says_missing(marked) & (marked != "Na"))  # no sodium among numbers


def _is_text(cells: pl.Series, numbers: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    unread = cells.gather(_is_filled(cells, among=numbers.is_null()))
    nearly = unread.str.contains(f"{_WITH_UNIT}|{_DEBIT}").sum()  # kept, to be refused by line
    return bool(numbers.count() + nearly <= len(unread) - nearly)


def as_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is not a number."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    if (
        decimal == "."
        and (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count()
    ):
        return plain
    other = "," if decimal == "." else "."
    cell = pl.first().str.normalize("NFKC").str.replace("−", "-", literal=True)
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
    texts = (sheet.cells[j] for j in columns if sheet.cells[j].dtype == pl.String)
    if not any(cells.str.contains(rf"^[-+−\d][\d.' ]*[{marks}]\d").any() for cells in texts):
        return "."
    for among in (columns, range(len(sheet.cells))):  # the unused columns can break a tie
        point, comma = (
            sum(as_numbers(sheet.cells[j], mark).count() for j in among) for mark in ".,"
        )
        if point != comma:
            return "." if point > comma else ","
    is_unclear = sheet.separator == ";" and _may_have_points(sheet, columns)
    if sheet.separator in ",;" and not is_unclear:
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


def _may_have_points(sheet: Sheet, columns: Sequence[int]) -> bool:
    """Whether 4.915 could be a fraction. With 980 in its column, which is not 980.000, it is none.

    999 shows nothing, since it often stands for a missing cell.
    """
    texts = (sheet.cells[j] for j in columns if sheet.cells[j].dtype == pl.String)
    dotted = [cells for cells in texts if cells.str.contains(r"^[-+−]?\d+\.\d{3}$").any()]
    return bool(dotted) and not any(
        (cells.str.contains(r"^[1-9]\d\d$") & (cells != "999")).any() for cells in dotted
    )


def _measurements(
    sheet: Sheet, numbers: dict[int, pl.Series], named: list[int], notes: list[str]
) -> list[int]:
    """The columns of numbers that say something of a row. With none, those of categories."""
    reasons = {j: "" if j in named else _why_not(sheet, j, values) for j, values in numbers.items()}
    for fallback in CATEGORIES, ROW_NUMBERS:
        if all(why for j, why in reasons.items() if j not in named):
            reasons = {j: "" if why == fallback else why for j, why in reasons.items()}
    for why in filter(None, dict.fromkeys(reasons.values())):
        names = [repr(sheet.name(j)) for j, own in reasons.items() if own == why]
        notes.append(f"Left out {listing('column', names)}: {why}.")
    if all(reasons.values()):
        raise InputError(" ".join(["The file has no column of measurements.", *notes]))
    return [j for j, why in reasons.items() if not why]


def _is_counter(values: pl.Series) -> bool:
    """It may skip or start again, if there are rows enough to tell that from chance."""
    rises = (values.diff() == 1).drop_nulls()
    return bool(rises.sum() >= max(4, len(rises) * (0.75 if len(rises) >= 20 else 1)))


def _why_not(sheet: Sheet, column: int, values: pl.Series) -> str:
    cells, name, n = sheet.cells[column], sheet.names[column], len(values)
    if not (cells.count() and (values.count() or len(_is_filled(cells, among=values.is_null())))):
        return "empty"
    if _is_text(cells, values):
        some = cells.drop_nulls().head(SAMPLE_SIZE)
        return CATEGORIES if some.n_unique() <= min(50, len(some) / 3) else "not numbers"
    if column == 0 and not name and any(sheet.names):
        return ROW_NUMBERS
    if len(sheet.names) == 1 or len(_is_filled(cells, among=values.is_null())):
        return ""  # a bad cell is an error, and no reason to leave its column out
    if n > 2 and values.head(100).drop_nulls().n_unique() <= 1 and values.min() == values.max():
        is_rounded = is_long(values.to_numpy()) and cells.drop_nulls().n_unique() > 1
        return "identifiers" if is_rounded else "the same in every row"
    if not (values.head(1000) % 1 == 0).all():
        return ""
    if n > 4 and _is_counter(values.head(1000)) and _is_counter(values):
        return ROW_NUMBERS
    is_dense = n > 20 and values.max() - values.min() < 1.5 * n and values.n_unique() == n  # type: ignore[operator]
    return "identifiers" if is_dense or re.search(_IDENTIFIER, name) else ""
