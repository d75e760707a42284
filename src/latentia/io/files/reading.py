"""One way of reading every piece of some files: which columns, and how each is written."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from latentia.core.text import count, listing
from latentia.core.tree import Array
from latentia.data.dates import read_dates
from latentia.data.frames import DATES
from latentia.data.table import Level, Table
from latentia.errors import InputError
from latentia.io.files import cells as c
from latentia.io.files import delimited
from latentia.io.files.decimals import decimal_mark
from latentia.io.files.listing import naming
from latentia.io.files.measurements import count_values, measurements
from latentia.io.files.missing_codes import is_code
from latentia.io.files.sheet import NOT_SINGLE, Layout, Sheet, expanded, find, places_of

MOST_NOTES = 30

type Counts = Counter[tuple[str, str, str]]
"""By the words of a note: a verb, the noun that is counted, and the rest."""


class NotANumberError(InputError):
    """A cell in a column of numbers."""

    column: str


class Column(NamedTuple):
    name: str
    place: int  # in the first file
    is_words: bool
    has_na: bool  # as a category
    unit: c.Unit | None
    is_dates: bool = False

    @property
    def is_text(self) -> bool:
        return self.is_words or self.is_dates


class Piece(NamedTuple):
    table: Table
    sheet: Sheet
    columns: list[tuple[int, c.Unit | None]]  # each one's place in the sheet, and unit


def opening(sheets: Iterator[Sheet], needed: Collection[str] = ()) -> Sheet:
    """The first rows of one file or of several, which settle how all are read.

    A column that is empty or constant there has cells from further on, unless others are `needed`.
    """
    first, n_cells, enough = next(sheets), 0, delimited.BLOCK_BYTES // 16
    pieces = [list[pl.Series]() for _ in first.names]
    wanted = set(expanded(list(needed), first.names))
    waiting = [j for j, name in enumerate(first.names) if first.unfit.get(name) != NOT_SINGLE]
    for sheet in chain([first], sheets):
        for j in waiting:
            places = [j] if sheet.names == first.names else places_of(first.names[j], sheet.names)
            own = (sheet.cells[i] for i in places[:1])
            pieces[j] += own if n_cells < enough else (cells.unique() for cells in own)
        if (n_cells := n_cells + len(sheet.lines) * len(pieces)) < enough:
            continue
        waiting = [j for j in waiting if not wanted or first.names[j] in wanted]
        for j in waiting:
            pieces[j] = [c.joined(pieces[j], first.decimal)]
        if not (waiting := [j for j in waiting if count_values(pieces[j][0]) < 2 - bool(wanted)]):
            break
    each = zip(pieces, first.cells, strict=True)
    return replace(first, cells=[c.joined(own or [cells], first.decimal) for own, cells in each])


@dataclass(frozen=True)
class Reading:
    columns: list[Column]
    layout: Layout
    """With all that the first rows settled."""
    first: Sheet
    """Without its rows."""
    required: Collection[str] = ()
    """Columns without which a row is dropped."""
    said: list[str] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        first: Sheet,
        layout: Layout,
        columns: Sequence[str] = (),
        also: Sequence[str] = (),
        exclude: Sequence[str] = (),
        codes: Sequence[str] = (),
        levels: Mapping[str, Sequence[Level]] | None = None,
        has_modelled: bool = False,
    ) -> Reading:
        """The `columns`, or else the measurements but for `exclude`, and those in `also`.

        A column that is mostly words holds categories, and so does one with words among a model's
        `levels`. One in `codes` does unless it is all numbers that are each spelt one way.
        `has_modelled` says that `also` already holds columns for the model.
        """
        names, notes = first.names, list(first.notes)
        chosen, extra, out = ([find(n, names) for n in own] for own in (columns, also, exclude))
        if both := set(out) & {*chosen, *extra}:
            raise InputError(f"--exclude names {names[min(both)]!r}, which another option uses.")
        for pattern, _ in layout.missing:
            find(expanded([pattern], names)[0], names)
        others = [j for j in range(len(names)) if j not in {*out, *extra}]
        mark = layout.decimal or decimal_mark(first, [*(chosen or others), *extra], notes)
        blanked = _blanked(replace(first, decimal=mark), layout, range(len(names)), Counter())
        chosen = chosen or measurements(blanked, others, notes, not has_modelled)
        if not (chosen := [*chosen, *extra]):
            raise InputError(" ".join(["The file has no column of measurements.", *notes]))
        coded = set(expanded(codes, names))
        known = {j: own for name, own in (levels or {}).items() for j in places_of(name, names)}
        timed = places_of(layout.time, names) if layout.time else []
        found = [
            Column(names[j], j, False, False, None, is_dates=True)
            if j in timed and c.is_words(c.sample_of(blanked.cells[j]), mark)
            else _column(blanked, j, names[j] in coded, known.get(j, ()), notes)
            for j in dict.fromkeys(chosen)
        ]
        words = [own.name for own in found if own.is_text]
        numbers = partial(expanded, [own.name for own in found if not own.is_text])
        layout = replace(layout, decimal=mark, as_text=words, as_numbers=numbers)
        layout = replace(layout, wanted=[own.name for own in found])
        return cls(
            found, layout, replace(first, cells=[], lines=first.lines[:0], content=b""), said=notes
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def notes(self) -> list[str]:
        """On all that has been read."""
        counted = self.counts.items()
        return [
            *self.said,
            *(f"{verb} {count(n, noun)}{rest}." for (verb, noun, rest), n in counted),
        ]

    def with_words(self, name: str) -> Reading:
        columns = [own._replace(is_words=own.is_words or own.name == name) for own in self.columns]
        layout = replace(self.layout, as_text=[*self.layout.as_text, name])
        return replace(self, columns=columns, layout=layout, counts=Counter())

    def read(self, sheet: Sheet, is_noted: bool = True) -> Piece:
        with naming(sheet.file):
            is_alike = sheet.names == self.first.names
            at = [own.place if is_alike else find(own.name, sheet.names) for own in self.columns]
            notes = list(sheet.notes)
            counts: Counts = Counter({("Skipped", "empty line", ""): sheet.n_empty})
            numeric = [j for j, own in zip(at, self.columns, strict=True) if not own.is_text]
            mark = self.layout.decimal or decimal_mark(sheet, numeric, notes)
            if sheet.separator != self.first.separator:
                _check_mark(sheet, numeric, mark)
            own = _blanked(sheet := replace(sheet, decimal=mark), self.layout, at, counts)
            read = [
                _values(own, j, column, notes) for j, column in zip(at, self.columns, strict=True)
            ]
        levels: dict[int, tuple[Level, ...]] = {
            j: words for j, (_, words) in enumerate(read) if words
        }
        blocks = tuple(values[:, None] for values, _ in read)
        table = Table(blocks, tuple(self.names), _compact(sheet.lines), sheet.line_noun, levels)
        if needed := [values for j, values in enumerate(blocks) if self.names[j] in self.required]:
            table = table.take(np.flatnonzero(np.all([b == b for b in needed], axis=0)))
            lacking = f" with no value in {' or '.join(map(repr, self.required))}"
            counts["Dropped", "row", lacking] = len(sheet.lines) - table.n_rows
        if is_noted:
            self.counts.update(+counts)
            self.said.extend([note for note in notes if note not in self.said])
            del self.said[MOST_NOTES:]
        places = [(j, own.unit) for j, own in zip(at, self.columns, strict=True)]
        return Piece(table, sheet, places)


def _check_mark(sheet: Sheet, columns: Sequence[int], mark: str | None) -> None:
    if decimal_mark(replace(sheet, decimal=None), columns, []) not in (None, mark):
        raise InputError("Its separator and its decimal mark are not those of the other files.")


def _compact(lines: Array) -> Array | range:
    span = range(lines[0], lines[-1] + 1)
    return span if len(span) == len(lines) else lines


def _blanked(sheet: Sheet, layout: Layout, among: Collection[int], counts: Counts) -> Sheet:
    """With the cells emptied that hold one of the user's codes for a missing value."""
    cells = list(sheet.cells)
    for pattern, codes in layout.missing:
        names = set(expanded([pattern], sheet.names))
        for j in (j for j in among if sheet.names[j] in names):
            if sheet.unfit.get(sheet.names[j]) == NOT_SINGLE:
                continue
            labels = sheet.labels.get(sheet.names[j], {}).items()
            numbered = ((code, label) for code, label in labels if not isinstance(code, str))
            own = [*codes, *(label for code, label in numbered if f"{code:.15g}" in codes)]
            gone = is_code(cells[j], own, sheet.decimal)
            cells[j] = cells[j].zip_with(~gone, cells[j].clear(len(gone)))
            counts["Took", "cell", f" of column {sheet.names[j]!r} as missing"] += int(gone.sum())
    return replace(sheet, cells=cells)


def _column(
    sheet: Sheet, j: int, is_coded: bool, known: Sequence[Level], notes: list[str]
) -> Column:
    cells, name = sheet.cells[j], sheet.names[j]
    if sheet.unfit.get(name) == NOT_SINGLE:
        raise InputError(f"The cells of column {name!r} are {NOT_SINGLE}.")
    is_words = any(isinstance(level, str | bool) for level in known[:1])
    is_words |= name in sheet.labels and not cells.dtype.is_numeric()
    is_words = is_words or c.is_words(some := c.sample_of(cells), sheet.decimal)
    if is_coded and not is_words and cells.dtype == pl.String:
        numbers = c.as_numbers(words := c.filled(cells.unique()).unique(), sheet.decimal)
        is_words = len(words) > numbers.drop_nulls().n_unique()
    if is_words:
        return Column(
            name, j, True, "NA" in known or (not known and c.is_na_a_category(cells)), None
        )
    if unit := c.unit_of(some):
        notes.append(f"Read column {name!r} as numbers in {''.join(unit).strip()}, as typed.")
    return Column(name, j, False, False, unit)


def _values(
    sheet: Sheet, j: int, column: Column, notes: list[str]
) -> tuple[Array, tuple[str, ...]]:
    cells, name = sheet.cells[j], sheet.names[j]
    for row in np.intersect1d(sheet.unvalued[name], sheet.lines) if name in sheet.unvalued else ():
        formula = cells[int(np.searchsorted(sheet.lines, row))]
        raise InputError(
            f"{formula!r:.60} in column {name!r}, row {row} is a formula that was saved with no "
            "value. Open the workbook in a spreadsheet program, and save it again."
        )
    if column.is_dates:
        return _dates(sheet, j), ()
    if column.is_words:
        codes, words = c.as_codes(cells, column.has_na)
        notes += _about_words(name, words, cells.dtype == pl.String and "NA" in cells)
        return codes, words
    numbers = c.as_numbers(cells, sheet.decimal, column.unit)
    for row in c.unread(cells, numbers)[:1]:
        cell, advice = str(cells[row]).strip(), "Correct it, or use --missing or --exclude."
        if pl.Series([cell]).str.contains(c.DEBIT).item():
            advice = "If it is a negative one, write it with a minus sign in front."
        kind = f" in {''.join(column.unit).strip()}, as the others are" if column.unit else ""
        place = f"column {name!r}, {sheet.line_noun} {sheet.lines[row]}"
        error = NotANumberError(f"{cell!r:.60} in {place} is not a number{kind}. {advice}")
        error.column = column.name
        raise error
    return c.as_array(c.exact(cells, numbers) if c.has_long(numbers) else numbers), ()


def _dates(sheet: Sheet, j: int) -> Array:
    if (cells := sheet.cells[j]).dtype in (pl.Date, pl.Datetime):
        return cells.to_numpy().astype(DATES)
    where = f"column {sheet.names[j]!r}, {sheet.line_noun}"
    return read_dates(c.as_text(cells), lambda row: f"{where} {sheet.lines[row]}")


def _about_words(name: str, words: Sequence[str], has_na: bool) -> Iterator[str]:
    if "NA" in words:
        yield f"In column {name!r}, NA is a category. If it means missing, use --missing NA."
    elif has_na:
        yield f"In column {name!r}, NA is a missing cell. If it is a category, rename it."
    spellings = Counter(map(str.casefold, words))  # they are not joined: Aa and aa may well differ
    if alike := [repr(word) for word in words if spellings[word.casefold()] > 1]:
        yield (
            f"In column {name!r}, the {listing('value', alike)} differ only in letter case, and "
            "count as different."
        )
