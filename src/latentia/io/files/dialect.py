"""How a text file is written: its encoding, its separator and its quotation marks."""

import csv
import io
import re
from itertools import islice
from statistics import median_low

lazy import chardet

from latentia.errors import InputError
from latentia.io.files.header import DATUM, HEAD_ROWS, is_mostly_numbers

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMA_NUMBER = re.compile(r"\D{0,4}\d[\d.,]*\D{0,4}")


def encoding_of(content: bytes) -> str | None:
    """None for ASCII, which leaves it open."""
    if content.isascii() and b"\0" not in content[:1000]:
        return None
    # Lines of digits would drown the few letters that tell one encoding from another.
    telling = (line for line in io.BytesIO(content) if not line.isascii() or 0 in line)
    found = chardet.detect(b"".join(islice(telling, 10_000)))["encoding"] or "utf-8"
    return found.lower().removesuffix("-sig")


def decoded(content: bytes, encoding: str | None) -> str:
    try:
        text = content.decode(encoding or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"It is no text in {encoding}: {error}. Use --encoding.") from None
    if "\0" in text:
        raise InputError("It is no text file. Save it as CSV.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"(?m)^```\w*$", "", text) if text.startswith("```") else text  # from Markdown


def listed_numbers(text: str) -> list[str]:
    """If the text is a bare list of them, on one line or on several that end in commas."""
    lines = _first_lines(text)[:-1]
    if (text.rstrip().endswith(",") and lines) or not all(line.endswith(",") for line in lines):
        return []
    marks = r"[;\s]+" if ";" in text[:1000] else r",?\s+" if ", " in text[:1000] else r"[,\s]+"
    cells = re.split(marks, text.strip("[],; \n"))
    return cells if len(cells) > 2 and all(map(DATUM.fullmatch, cells[:1000])) else []


def separator_of(text: str) -> tuple[str, list[str]]:
    """From the last lines of the head, which are past any title. And any note."""
    if declared := re.match(r'"?sep=(.)"?\n', text):  # as Excel reads it
        return declared[1], []
    lines = _first_lines(text)
    name, *values = [line for line in lines if not line.startswith("#")] or [""]
    if _is_spaced(lines):
        return " ", []
    if values and not set(name) & set(SEPARATORS) and all(map(_COMMA_NUMBER.fullmatch, values)):
        note = "Read the file as one column, with the commas as part of its numbers."
        return "\t", [note] * any("," in line for line in values)
    # Quoted text says nothing about the separator, and misleads the sniffer.
    bare = re.sub(r'"[^"]*"', "x", "\n".join(lines)).replace("'", "").split("\n")
    top, rows = bare[: len(bare) // 2], bare[len(bare) // 2 :]
    header = next((line for line in reversed(top) if not _count_numbers(line, SEPARATORS)), "")
    # A mark that is not in the header and sets no number apart is inside a value, as in "a|b".
    marks = [m for m in SEPARATORS if m in header or any(_count_numbers(row, m) for row in rows)]
    sniffer = csv.Sniffer()
    sniffer.preferred = marks = marks or list(SEPARATORS)
    try:
        return str(sniffer.sniff("\n".join(rows), "".join(marks)).delimiter), []
    except csv.Error:  # one column, or rows of uneven length
        return max(reversed(marks), key=lambda mark: sum(mark in line for line in lines)), []


def _first_lines(text: str) -> list[str]:
    return [line.strip(" ") for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]


def _count_numbers(text: str, marks: str) -> int:
    return sum(bool(DATUM.fullmatch(cell.strip())) for cell in re.split(f"[{marks}\n]", text))


def _is_spaced(lines: list[str]) -> bool:
    """Whether only spaces stand between the columns, and not before a unit."""
    rows = [line.split(" ") for line in lines[len(lines) // 2 :]]
    rows = [list(filter(None, row)) for row in rows]
    cells = [cell for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell]
    if (
        len(set(map(len, rows))) != 1
        or len(rows[0]) < 2
        or set("".join(cells)) & set("\t;|")
        or (commas and "," in lines[0])
        or any(cell.endswith(",") or not DATUM.fullmatch(cell) for cell in commas)
    ):
        return False
    if all(re.fullmatch(r"-?\d{1,3}( \d{3})+([.,]\d+)?", " ".join(row)) for row in rows):
        raise InputError(
            "A space could separate its columns or thousands. Say which, with --separator space or "
            "--separator tab."
        )
    columns = [
        own for own in zip(*rows, strict=True) if len(set(own)) > 1 or is_mostly_numbers(own)
    ]
    return len(columns) > 1 and any(map(is_mostly_numbers, columns))


def regular(text: str, separator: str, first_line: int) -> tuple[str, str]:
    """The text as RFC 4180 has it, and its separator.

    A quotation mark that encloses no cell, as in 12" pizza, is part of the text.
    """
    if separator == " ":
        rows = (re.findall(r'"[^"]*"|\S+', line) for line in text.split("\n"))
        text, separator = "\n".join(map("\t".join, rows)), "\t"
    if '"' not in text:
        return text, separator
    per_row = median_low(line.count(separator) for line in _first_lines(text))

    def quote(match: re.Match[str]) -> str:
        if (inside := match[1]) is None:
            return '"' + match[0].replace('"', '""') + '"'
        is_long = "\n" in inside and inside.count(separator) >= per_row
        if is_long and 2 * _count_numbers(inside, separator) >= len(re.findall(r"\n\s*", inside)):
            first, last = (text.count("\n", 0, at) + first_line for at in match.span())
            raise InputError(
                f"The quotation marks on lines {first} and {last} make one cell of the rows "
                "between them. Remove the marks."
            )
        return f'"{inside}"'

    plain = f"[^{separator}\n]"
    enclosed = f' *"((?:[^"]++|"")*+)" *(?!{plain})'
    return re.sub(
        f'(?<!{plain})(?:{enclosed}|[^"{separator}\n]*+"{plain}*)', quote, text
    ), separator
