"""A file as named columns, with each row's place in it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from latentia.core.text import count, listing
from latentia.core.tree import Array
from latentia.errors import InputError


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file. None is for the reader to find out."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    """Its line, or 0 for none."""
    sheet: str | None = None
    wanted: Collection[str] = ()
    """Names that help to tell the header from a title or a row of units."""
    as_text: Collection[str] = ()
    """Columns whose spelling matters. "*" is all."""
    exclude: str | None = None
    """Columns to leave out, between commas."""
    in_time: bool = False
    """Whether rows are steps, so that an empty line in a file of one column is a missing one."""
    check_width: Callable[[int], None] = lambda _: None
    """Called early with the number of columns, so that an absurd request waits for no reading."""


class Source(NamedTuple):
    """A file's bytes, unpacked."""

    name: str
    head: bytes
    read: Callable[[], bytes]
    path: str | None
    """If the bytes lie there as they are."""
    skipped: int = 0
    """If they are a piece of a file, how many more lines stand before them there."""
    goes_on: bool = False


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    cells: list[pl.Series]
    """Numbers, or text that is trimmed. Null where empty."""
    lines: Array
    notes: list[str]
    """What was passed over."""
    separator: str = "\t"
    line_noun: str = "line"
    header_line: int = 0
    source: Source | None = None
    """Of delimited text, JSON Lines or a workbook, which can be written again as it was."""
    decimal: str | None = None
    """If it is known."""
    with_na: Sequence[str] = ()
    """The columns in which NA is known to be a category."""
    encoding: str = "ascii"
    worksheet: str | None = None
    frame: pl.DataFrame | None = field(default=None, repr=False)
    """The columns in their own types, if the format has types."""
    file: str = ""
    """Its name, if it is one of several."""
    is_piece: bool = False
    n_empty: int = 0
    """Lines between rows that were skipped, and that no note tells of yet."""

    @property
    def form(self) -> str:
        return "workbook" if self.worksheet else "text" if self.frame is None else "records"

    def name(self, column: int) -> str:
        return self.names[column] or str(column + 1)

    def matches(self, name: str) -> list[int]:
        return places_of(name, [self.name(j) for j in range(len(self.names))])

    def find(self, name: str) -> int:
        if not (matches := self.matches(name)):
            known = listing("column", [repr(self.name(j)) for j in range(len(self.names))], most=30)
            raise InputError(f"There is no column {name!r}. The file has the {known}.")
        if len(matches) > 1:
            raise InputError(f"The file has {len(matches)} columns called {name!r}. Rename them.")
        return matches[0]


def about_empty(n_lines: int) -> list[str]:
    return [f"Skipped {count(n_lines, 'empty line')}."] * bool(n_lines)


def trimmed(cells: pl.Expr) -> pl.Expr:
    bare = cells.str.strip_chars()
    return pl.when(bare.str.len_bytes() > 0).then(bare)


def places_of(name: str, names: Sequence[str]) -> list[int]:
    """In any letter case, or with other spaces and signs, unless one is exact."""
    for form in str, str.casefold, plain_name:
        if found := [j for j, own in enumerate(names) if form(own) == form(name)]:
            return found
    return []


def plain_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold())) or name
