"""Which of a file's first rows is its header, and where its data starts."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from latentia.core.text import listing
from latentia.errors import InputError
from latentia.io.files.cells import MISSING, unit_of
from latentia.io.files.sheet import Layout, is_pattern, plain_name

HEAD_ROWS, LONGEST_UNIT = 200, 12
_DAMAGED = re.compile(r"^#|(?<![\w^-])\d")  # a spreadsheet's error, or a number among words
_UNIT = re.compile(r"[(\[].*[)\]]|(1|10\^\d+)/\D+|[-–—]")
_NUMBER = r"[-+−]?([$€£¥]\s?)?-?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?\s?[%$€£¥]?|[-+]?inf"
DATUM = re.compile(rf"(?i:{_NUMBER})|{MISSING}")
_PLACEHOLDER = re.compile(r"[-–—?.*]*")


class Header(NamedTuple):
    names: list[str]
    line: int  # 0 if there is none
    first_line: int  # of the data
    notes: list[str]

    @property
    def unfit(self) -> dict[str, str]:
        """pandas and R leave the column of row numbers unnamed."""
        return {"1": "row numbers"} if any(self.names) and not self.names[0] else {}


def header_of(head: dict[int, list[str]], end: int, layout: Layout) -> Header:
    """From the first rows that are not blank, by their lines, and the line after them all."""
    if not head:
        return Header([], 0, end, [])
    if (line := layout.header) is None:
        wanted = [name for name in layout.wanted if not is_pattern(name)]
        found = _found(_without_units(head), end, wanted)
        return found._replace(names=head[found.line]) if found.line else found
    if line and line not in head:
        raise InputError(f"--header names line {line}, which is empty or not among the first.")
    names = head[line] if line else [""] * max(map(len, head.values()))
    return Header(names, line, min((own for own in head if own > line), default=end), [])


def _without_units(head: dict[int, list[str]]) -> dict[int, list[str]]:
    """So that 71 kg above 68 kg is data, and 100 m above 10.9 is a name."""
    rows = {line: list(row) for line, row in head.items()}
    for j, last in enumerate(head[max(head)]):
        if (parts := re.fullmatch(r"(\D*)\d[\d.,]*(\D+)", last)) and unit_of(pl.Series([last])):
            for row in (row for row in rows.values() if j < len(row)):
                row[j] = re.sub(rf"(?<=\d){re.escape(parts[2])}$", "", row[j])
    return rows


def _found(head: dict[int, list[str]], end: int, wanted: Collection[str]) -> Header:
    rows = list(head.values())[len(head) // 2 :]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    columns = ([row[j] for row in rows if j < len(row) and row[j]] for j in range(width))
    numeric = [j for j, cells in enumerate(columns) if is_mostly_numbers(cells)]
    # A name that could be a column's position says nothing about the header.
    names = set(map(plain_name, wanted)) - {str(j + 1) for j in range(width)}

    def measured(line: int) -> list[str]:
        return [head[line][j] if j < len(head[line]) else "" for j in numeric]

    def is_data(line: int) -> bool:
        found = [cell for cell in measured(line) if DATUM.fullmatch(cell)]
        fits = len(found) == len(numeric) or (len(head[line]) >= width and is_within(line))
        return bool(found) and fits and not any(map(_is_word, measured(line)))

    def is_within(line: int) -> bool:
        return not any(head[line][width:])

    def is_full(line: int) -> bool:  # the first name may be empty, above row labels
        return is_within(line) and all(measured(line)[1:]) and any(measured(line))

    def is_void(line: int) -> bool:
        return bool(numeric) and all(map(_PLACEHOLDER.fullmatch, measured(line)))

    def is_damaged(line: int) -> bool:
        if not (cells := [c for c in head[line] if c and not _UNIT.fullmatch(c)]):
            return False
        return is_void(line) or any(_DAMAGED.search(c) or DATUM.fullmatch(c) for c in cells)

    def is_named(line: int) -> bool:
        return bool(names) and names <= set(map(plain_name, head[line]))

    lines = [line for line, row in head.items() if not _is_comment(row, width)] or list(head)
    start = next((i for i, line in enumerate(lines) if is_data(line)), 1)
    if start < len(lines) and not any(map(is_full, lines[:start])):
        first, *later = map(measured, lines[start:])
        if is_named(lines[start]) or _is_numbered_header(first, later):
            start += 1
    # Metadata such as "Rate,100" can look like data, but the names that were asked for settle it.
    heading = next((i for i, line in enumerate(lines) if is_named(line) and not is_data(line)), 0)
    above = lines[: max(start, heading + 1) if heading else start]
    named = [line for line in above if is_named(line)]
    # Damaged rows under a header are kept, to be refused by line.
    while above and above[-1] not in named and is_damaged(above[-1]):
        is_bare_row = len(above) == 1 and is_void(above[0]) and len(head[above[0]]) == width
        if not (is_bare_row or any(map(is_full, above[:-1]))):
            break
        above.pop()
    first_line = lines[len(above)] if len(above) < len(lines) else end
    header = (named or above or [0])[-1]
    if not named and len(above) > 1:
        before = above[-2]
        is_units = header == before + 1 and all(len(c) <= LONGEST_UNIT for c in head[header])
        is_fuller = sum(map(bool, head[before])) >= sum(map(bool, head[header]))
        is_heading = len(head[before]) == width and not any(map(DATUM.fullmatch, head[before]))
        if is_units and is_fuller and is_heading and not head[before][0].startswith("# "):
            header = before
    skipped = [str(line) for line in head if line < first_line and line != header]
    ending = f", and skipped {listing('line', skipped)}." if skipped else "."
    if not header:
        note = f"Found no header, so line {first_line} is data{ending}"
        return Header([""] * width, 0, first_line, [note])
    if any(map(DATUM.fullmatch, head[header])):
        ending = f", although it holds numbers{ending}"
    note = f"Took line {header} as the header{ending} If that is wrong, use --header."
    return Header(head[header], header, first_line, [note] * (ending != "."))


def is_mostly_numbers(cells: Collection[str]) -> bool:
    numbers = sum(bool(DATUM.fullmatch(cell)) for cell in cells)
    return numbers > 0 and numbers >= sum(map(_is_word, cells))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not (DATUM.fullmatch(cell) or _DAMAGED.search(cell))


def _is_comment(row: list[str], width: int) -> bool:
    """A header as wide as the table may start with "#" too."""
    return row[0].startswith("# ") if width == 1 else row[0].startswith("#") and len(row) != width


def _is_numbered_header(cells: list[str], later: list[list[str]]) -> bool:
    """Such as "name, 1990, 2000" above other numbers, or the "0, 1, 2" that pandas writes."""

    def are_years(row: list[str]) -> bool:
        return all(re.fullmatch(r"(18|19|20|21)\d\d", cell) for cell in row)

    if len(cells) < 2:
        return False
    cells = cells if cells[0] else cells[1:]  # pandas leaves its index unnamed
    if cells == [str(j) for j in range(len(cells))]:
        return True
    is_rising = cells == sorted(set(cells))
    return are_years(cells) and is_rising and 2 * sum(map(are_years, later)) <= len(later)
