"""A delimited text file as named columns of text, with each row's line number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

import chardet
import polars as pl

from latentia.errors import InputError
from latentia.text import listing
from latentia.tree import Array

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?\s*")
HEAD_ROWS, LONGEST_UNIT = 200, 12
_DAMAGED = re.compile(r"^#|(?<![\w^-])\d")  # a spreadsheet's error, or a number among words
_DATUM = re.compile(  # "Na" is sodium
    r"(?!Na$)(?i:[-+−]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?|[-+]?inf|nan?|#?n/a|null)"
)
_PLACEHOLDER = re.compile(r"[-–—?.*]*")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
# "Max" and "SD" are also names, so these count only below one of the above.
_SPREAD = re.compile(r"(min|max|sd|se|std|stdev|count|n):?", re.IGNORECASE)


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
        separator, notes = _sniff(text)
        text = _requote(text, separator)
        head = _head(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    if not head:
        raise InputError(f"{path} is empty.")
    names, first_line, header_notes = _find_header(head, wanted)
    notes += header_notes
    if first_line not in head:
        raise InputError(f"{path} has no rows of numbers.")
    body = "".join(text.split("\n", first_line - 1)[first_line - 1 :])
    cells, lines, n_blank = _parse(body, separator, len(names), first_line)
    if not len(lines):
        raise InputError(f"{path} has no rows of numbers.")
    notes += [f"Skipped {n_blank:,} empty line{'s' * (n_blank > 1)}."] * (n_blank > 0)
    end = _end_of_data(cells)
    if summaries := [str(line) for line in lines[end:]]:
        notes.append(f"Skipped {listing('line', summaries)}: a summary of the rows above.")
    return Sheet(names, [column[:end] for column in cells], lines[:end], separator, notes)


def _decode(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    encoding = chardet.detect(content, max_bytes=len(content) + 1)["encoding"]
    if encoding is None or "\0" in (text := content.decode(encoding, "replace")):
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _sniff(text: str) -> tuple[str, list[str]]:
    """The separator, from the last lines of the head, which are past any title. And any note."""
    lines = [line for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    name, *values = [line for line in lines if not line.startswith("#")] or [""]
    if values and not set(name) & set(SEPARATORS) and all(map(_COMMA_NUMBER.fullmatch, values)):
        note = "Read the file as one column, with the commas as part of its numbers."
        return "\t", [note] * any("," in line for line in values)
    # Quoted text says nothing about the separator, and misleads the sniffer.
    bare = re.sub(r'"[^"]*"', "x", "\n".join(lines)).replace("'", "").split("\n")
    top, rows = bare[: len(bare) // 2], bare[len(bare) // 2 :]
    header = next((line for line in reversed(top) if not _count_numbers(line, SEPARATORS)), "")
    # A mark that is not in the header and sets no number apart is inside a value, as in "a|b".
    marks = [m for m in SEPARATORS if m in header or any(_count_numbers(row, m) for row in rows)]
    marks = marks or list(SEPARATORS)
    sniffer = csv.Sniffer()
    sniffer.preferred = marks
    try:
        return str(sniffer.sniff("\n".join(rows), "".join(marks)).delimiter), []
    except csv.Error:  # one column, or rows of uneven length
        return max(reversed(marks), key=lambda mark: sum(mark in line for line in lines)), []


def _count_numbers(text: str, marks: str) -> int:
    return sum(bool(_DATUM.fullmatch(cell.strip())) for cell in re.split(f"[{marks}\n]", text))


def _requote(text: str, separator: str) -> str:
    """Make a quotation mark that does not enclose a cell, as in 12" pizza, part of its text."""
    if '"' not in text:
        return text
    lines = [line for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    per_row = median_low(line.count(separator) for line in lines or [""])

    def quote(match: re.Match[str]) -> str:
        if (inside := match[1]) is None:
            return '"' + match[0].replace('"', '""') + '"'
        if "\n" in inside and inside.count(separator) >= per_row:
            breaks = len(re.findall(r"\n\s*", inside))
            if 2 * _count_numbers(inside, separator) >= breaks:
                first, last = (text.count("\n", 0, at) + 1 for at in match.span())
                raise InputError(
                    f"The quotation marks on lines {first} and {last} make one cell of the rows "
                    "between them. Remove the marks."
                )
        return f'"{inside}"'

    plain = f"[^{separator}\n]"
    enclosed = f' *"((?:[^"]++|"")*+)" *(?!{plain})'
    return re.sub(f'(?<!{plain})(?:{enclosed}|[^"{separator}\n]*+"{plain}*)', quote, text)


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
    columns = ([row[j] for row in rows if j < len(row) and row[j]] for j in range(width))
    numeric = [j for j, cells in enumerate(columns) if _is_mostly_numbers(cells)]
    # A name that could be a column's position says nothing about the header.
    names = set(wanted) - {str(j + 1) for j in range(width)}

    def measured(line: int) -> list[str]:
        return [head[line][j] if j < len(head[line]) else "" for j in numeric]

    def is_data(line: int) -> bool:
        found = [cell for cell in measured(line) if _DATUM.fullmatch(cell)]
        fits = len(found) == len(numeric) or (len(head[line]) >= width and is_within(line))
        return bool(found) and fits and not any(map(_is_word, measured(line)))

    def is_within(line: int) -> bool:
        return not any(head[line][width:])

    def is_full(line: int) -> bool:  # the first name may be empty, above row labels
        return is_within(line) and all(measured(line)[1:]) and any(measured(line))

    def is_void(line: int) -> bool:
        return bool(numeric) and all(map(_PLACEHOLDER.fullmatch, measured(line)))

    def is_damaged(line: int) -> bool:
        return is_void(line) or any(_DAMAGED.search(c) or _DATUM.fullmatch(c) for c in head[line])

    def is_named(line: int) -> bool:
        return bool(names) and names <= {cell.casefold() for cell in head[line]}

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
    first_line = lines[len(above)] if len(above) < len(lines) else lines[-1] + 1
    header = (named or above or [0])[-1]
    if not named and len(above) > 1:
        before = above[-2]
        is_units = header == before + 1 and all(len(c) <= LONGEST_UNIT for c in head[header])
        is_fuller = sum(map(bool, head[before])) >= sum(map(bool, head[header]))
        is_heading = len(head[before]) == width and not any(map(_DATUM.fullmatch, head[before]))
        if is_units and is_fuller and is_heading and not head[before][0].startswith("# "):
            header = before
    skipped = [str(line) for line in head if line < first_line and line != header]
    ending = f", and skipped {listing('line', skipped)}." if skipped else "."
    if not header:
        note = f"Found no header, so line {first_line} is data{ending}"
        return [str(j + 1) for j in range(width)], first_line, [note]
    if any(map(_DATUM.fullmatch, head[header])):
        ending = f", although it holds numbers{ending}"
    return head[header], first_line, [f"Took line {header} as the header{ending}"] * (ending != ".")


def _is_mostly_numbers(cells: list[str]) -> bool:
    numbers = sum(bool(_DATUM.fullmatch(cell)) for cell in cells)
    return numbers > 0 and numbers >= sum(map(_is_word, cells))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not (_DATUM.fullmatch(cell) or _DAMAGED.search(cell))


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


def _end_of_data(cells: list[pl.Series]) -> int:
    """The number of rows above any last ones that are labelled "Total", "Mean" or the like."""
    end = height = len(cells[0])
    for i in range(height - 1, 0, -1):
        column = next(column for column in cells if column[i])
        if not (_SUMMARY.fullmatch(label := column[i]) or _SPREAD.fullmatch(label)):
            break
        if (column == label).sum() > 1:  # a category, not a summary
            break
        if _SUMMARY.fullmatch(label):
            end = i
    return end


def _parse(
    body: str, separator: str, width: int, first_line: int
) -> tuple[list[pl.Series], Array, int]:
    # The spare column catches rows that are too long, whose line the reader would not name.
    header = separator.join(map(str, range(width + 2)))
    frame = pl.read_csv(
        f"{header}\n{body.rstrip()}".encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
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
