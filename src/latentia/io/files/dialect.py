"""A delimited file's separator, and which of its quotation marks enclose a cell."""

import csv
import re
from statistics import median_low

from latentia.errors import InputError
from latentia.io.files.header import DATUM, HEAD_ROWS

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?\s*")


def sniff(text: str) -> tuple[str, list[str]]:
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
    return sum(bool(DATUM.fullmatch(cell.strip())) for cell in re.split(f"[{marks}\n]", text))


def requoted(text: str, separator: str, skipped: int) -> str:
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
                first, last = (text.count("\n", 0, at) + 1 + skipped for at in match.span())
                raise InputError(
                    f"The quotation marks on lines {first} and {last} make one cell of the rows "
                    "between them. Remove the marks."
                )
        return f'"{inside}"'

    plain = f"[^{separator}\n]"
    enclosed = f' *"((?:[^"]++|"")*+)" *(?!{plain})'
    return re.sub(f'(?<!{plain})(?:{enclosed}|[^"{separator}\n]*+"{plain}*)', quote, text)
