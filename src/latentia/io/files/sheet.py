"""A file as named columns, with each row's place in it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

import numpy as np
import polars as pl

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.errors import InputError

TRUSTED = "none"  # among a column's codes for a missing value: its other numbers are all real
NOT_SINGLE = "neither single numbers nor words"


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file. None is for the reader to find out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None  # its line, or 0 for none
    sheet: str | None = None
    missing: Sequence[tuple[str, Sequence[str]]] = ()  # columns, and their codes for no value
    trusted: Sequence[str] = ()  # columns that have no such code, whatever they look like
    wanted: Collection[str] = ()  # names that help to tell the header from a title
    as_text: Sequence[str] = ()  # columns whose spelling matters
    as_numbers: Callable[[Sequence[str]], Collection[str]] = lambda _: ()  # despite value labels
    time: str | None = None  # the column whose text is dates
    in_time: bool = False  # rows are steps, so an empty line in one column is a missing one
    check_width: Callable[[int], None] = lambda _: None  # so an absurd request waits for no reading

    def missing_codes(self, names: Sequence[str], used: Collection[str]) -> dict[str, list[str]]:
        """`missing` and `trusted` for each used column, so that they suit a file with others."""
        found = {name: [TRUSTED] for name in expanded(self.trusted, names)}
        for pattern, codes in self.missing:
            for name in expanded([pattern], names):
                found.setdefault(name, []).extend(codes)
        return {name: codes for name, codes in found.items() if name in used}

    def with_codes(self, codes: Mapping[str, Sequence[str]], names: Sequence[str]) -> Layout:
        """With what `missing_codes` gave for another file, where this one has those columns."""
        present = {name: own for name, own in codes.items() if places_of(name, names)}
        each = ((name, [code for code in own if code != TRUSTED]) for name, own in present.items())
        missing = [*self.missing, *((name, own) for name, own in each if own)]
        trusted = [*self.trusted, *(name for name, own in present.items() if TRUSTED in own)]
        return replace(self, missing=missing, trusted=trusted)


@dataclass(frozen=True)
class Sheet:
    """A whole file, or a run of its rows."""

    names: list[str]
    cells: list[pl.Series]
    lines: Array
    notes: list[str]  # on what was guessed or passed over
    form: Literal["text", "workbook", "json lines", "typed"] = "typed"
    content: bytes = field(default=b"", repr=False)  # if a copy can keep its form
    first_line: int = 1  # of the content
    header_line: int = 0
    separator: str = "\t"
    encoding: str = "utf-8"
    worksheet: str = ""
    decimal: str | None = None
    file: str = ""  # its name, if it is one of several
    n_empty: int = 0  # lines that were skipped since the row before
    unfit: Mapping[str, str] = field(default_factory=dict)  # no measurements by their format: why
    unvalued: Mapping[str, list[int]] = field(default_factory=dict)  # formulas with no value
    labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)  # of coded values
    has_formulas: bool = False

    @property
    def line_noun(self) -> str:
        return "line" if self.form == "text" else "row"

    def take(self, rows: Array) -> Sheet:
        return replace(self, cells=[own[rows] for own in self.cells], lines=self.lines[rows])


def numbered(names: Sequence[str]) -> list[str]:
    return [name or str(j + 1) for j, name in enumerate(names)]


def find(name: str, names: Sequence[str]) -> int:
    if not (places := places_of(name, names)):
        known = listing("column", list(map(repr, names)), most=30)
        raise InputError(f"There is no column {name!r}. The file has the {known}.")
    if len(places) > 1:
        raise InputError(f"The file has {len(places)} columns called {name!r}. Rename them.")
    return places[0]


def places_of(name: str, names: Sequence[str]) -> list[int]:
    """In any letter case, or with other spaces and signs, unless one is exact."""
    for form in (str, str.casefold) if is_pattern(name) else (str, str.casefold, plain_name):
        if found := [j for j, own in enumerate(names) if form(own) == form(name)]:
            return found
    return []


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name


def is_pattern(name: str) -> bool:
    return "*" in name or ":" in name


def expanded(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """With ranges such as q1:q12 and patterns such as q* spelt out. One that fits none stays."""
    found = list[str]()
    for pattern in patterns:
        ends = [places_of(end.strip(), names) for end in pattern.split(":")]
        if own := places_of(pattern, names):
            found.append(names[own[0]])
        elif len(ends) == 2 and all(ends):
            found += names[min(ends)[0] : max(ends)[0] + 1]
        else:
            wild = pattern.casefold().replace("[", "[[]")
            found += [name for name in names if fnmatchcase(name.casefold(), wild)] or [pattern]
    return found


def typed(
    frame: pl.DataFrame, layout: Layout, skipped: int = 0, index: Sequence[Any] = ()
) -> Sheet:
    """Of a format whose columns have names and types. `index` is that of pandas' metadata."""
    layout.check_width(frame.width)
    lines = np.arange(skipped + 1, skipped + frame.height + 1)
    unfit = {name: "a data frame's index" for name in index if isinstance(name, str)}
    unfit |= {own.name: NOT_SINGLE for own in frame if _is_compound(own.dtype)}
    return Sheet(frame.columns, frame.get_columns(), lines, [], decimal=layout.decimal, unfit=unfit)


def _is_compound(kind: pl.DataType) -> bool:
    return kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Object)
