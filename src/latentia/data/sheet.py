"""A delimited text file as named columns of text, with each row's line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import polars as pl

from latentia.errors import InputError
from latentia.text import listing
from latentia.tree import Array

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?\s*")
HEAD_ROWS, LONGEST_UNIT = 200, 12
_DAMAGED = re.compile(r"^#|(?<![\w^-])\d")  # a spreadsheet's error, or a number among words
_DATUM = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?|[-+]?inf|nan?|#?n/a|null", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    cells: list[pl.Series]
    """Trimmed, and null where empty."""
    lines: Array
    separator: str
    notes: list[str]
    """What was passed over."""


def read_sheet(path: Path, wanted: Collection[str] = ()) -> Sheet:
    """`wanted` names, in lower case, help to tell the header from a title or a row of units."""
    text = _decode(path)
    try:
        separator = _sniff(text)
        head = _head(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    if not head:
        raise InputError(f"{path} is empty.")
    names, first_line, notes = _find_header(head, wanted)
    body = "".join(text.split("\n", first_line - 1)[first_line - 1 :])
    cells, lines, n_blank = _parse(body, separator, len(names), first_line)
    if not len(lines):
        raise InputError(f"{path} has no rows of numbers.")
    notes += [f"Skipped {n_blank:,} empty line{'s' * (n_blank > 1)}."] * (n_blank > 0)
    return Sheet(names, cells, lines, separator, notes)


def _decode(path: Path) -> str:
    try:
        match = charset_normalizer.from_bytes(path.read_bytes()).best()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _sniff(text: str) -> str:
    """From the last lines of the head, which are past any title."""
    lines = [line for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    if lines and "," not in lines[0] and all(_COMMA_NUMBER.fullmatch(line) for line in lines[1:]):
        return "\t"  # one column, whose commas belong to its numbers
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        # Quoted text says nothing about the separator, and misleads the sniffer.
        bare = re.sub(r'"[^"]*"', "x", "\n".join(lines)).replace("'", "").split("\n")
        return str(sniffer.sniff("\n".join(bare[len(bare) // 2 :]), SEPARATORS).delimiter)
    except csv.Error:  # one column, or rows of uneven length
        return max(reversed(SEPARATORS), key=lambda mark: sum(mark in line for line in lines))


def _head(text: str, separator: str) -> dict[int, list[str]]:
    """The first rows that are not blank, by their first line."""
    reader = csv.reader(io.StringIO(text[: 1 << 24]), delimiter=separator)
    head, line = {}, 1
    for row in islice(reader, HEAD_ROWS):
        if any(cells := [cell.strip() for cell in row]):
            head[line] = cells
        line = reader.line_num + 1
    return head


def _find_header(
    head: dict[int, list[str]], wanted: Collection[str]
) -> tuple[list[str], int, list[str]]:
    """The columns' names, the line on which the data starts, and notes on the lines before it."""
    rows = list(head.values())[len(head) // 2 :]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    numeric = [
        j for j in range(width) if any(_DATUM.fullmatch(row[j]) for row in rows if j < len(row))
    ]

    def is_data(row: list[str]) -> bool:
        found = [j for j in numeric if j < len(row) and _DATUM.fullmatch(row[j])]
        return bool(found) and (len(found) == len(numeric) or not any(row[width:]))

    def is_named(row: list[str]) -> bool:
        return bool(wanted) and set(wanted) <= {cell.casefold() for cell in row}

    lines = list(head)
    start = next((i for i, line in enumerate(lines) if is_data(head[line])), 1)
    if start == 0 and (is_named(head[lines[0]]) or _is_numbered_header(head[lines[0]], numeric)):
        start = 1
    if start == 0:
        notes = [f"Found no header, so line {lines[0]} is data."]
        return [str(j + 1) for j in range(width)], lines[0], notes
    *titles, header = lines[:start]
    below = []
    if titles and not is_named(head[header]):
        last, before = head[header], head[titles[-1]]
        if len(before) == width and sum(map(bool, before)) >= sum(map(bool, last)):
            if any(_DAMAGED.search(cell) for cell in last):  # keep it, to be refused by line
                header, start = titles.pop(), start - 1
            elif is_named(before) or all(len(cell) <= LONGEST_UNIT for cell in last):
                header, below = titles.pop(), [header]
    skipped = [str(line) for line in titles + below]
    notes = (
        [f"Took line {header} as the header, and skipped {listing('line', skipped)}."]
        if skipped
        else []
    )
    return head[header], lines[start] if start < len(lines) else lines[-1] + 1, notes


def _is_numbered_header(row: list[str], numeric: list[int]) -> bool:
    """Such as "name, 2019, 2020", or the "0, 1, 2" that pandas writes."""
    cells = [row[j] for j in numeric if j < len(row)]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    if any(_DATUM.fullmatch(cell) and not cell.isdecimal() for cell in cells) or len(numbers) < 2:
        return False
    counts_up = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return counts_up and (numbers[0] == 0 or 1800 < numbers[0] < 2200)


def _parse(
    body: str, separator: str, width: int, first_line: int
) -> tuple[list[pl.Series], Array, int]:
    # The spare column catches rows that are too long, whose line the reader would not name.
    header = separator.join(map(str, range(width + 2)))
    try:
        frame = pl.read_csv(
            f"{header}\n{body.rstrip()}".encode(),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError:
        odd = (i for i, line in enumerate(body.split("\n"), first_line) if line.count('"') % 2)
        raise InputError(
            f"A quotation mark is out of place near line {next(odd, first_line)}."
        ) from None
    heights = 1 + pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True).fill_null(0))
    lines = frame.select(heights.cum_sum() - heights + first_line).to_series()
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    if (too_long := frame[:, width].is_not_null() | frame[:, -1].is_not_null()).any():
        raise InputError(
            f"Line {lines.filter(too_long)[0]} has more cells than the {width} that the header "
            f"names. If {separator!r} is part of a value, put the value in quotation marks."
        )
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    cells = frame.filter(filled).get_columns()[:width]
    return cells, lines.filter(filled).to_numpy(), int((~filled).sum())
