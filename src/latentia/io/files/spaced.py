"""Text with no separator of the usual kind: a bare list of numbers, or columns between spaces."""

import re

from latentia.errors import InputError
from latentia.io.files.header import DATUM, HEAD_ROWS, is_mostly_numbers


def as_columns(text: str, name: str) -> str | None:
    """With tabs, if the text is a list of numbers, or has only spaces between its columns."""
    lines = [line.strip() for line in text.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    marks = r"[;\s]+" if ";" in text[:1000] else r",?\s+" if ", " in text[:1000] else r"[,\s]+"
    rows = [re.split(marks, line.strip("[],; ")) for line in lines]
    is_list = len(rows) == 1 or [line.endswith(",") for line in lines] == [True] * (
        len(lines) - 1
    ) + [False]
    if (
        rows
        and is_list
        and sum(map(len, rows)) > 2
        and all(DATUM.fullmatch(cell) for row in rows for cell in row)
    ):
        return "\n".join(re.split(marks, text.strip("[],; \n")))
    data = [line.split() for line in lines[len(lines) // 2 :]]
    if (
        not data
        or any(mark in line for line in lines[len(lines) // 2 :] for mark in "\t;|")
        or len({len(row) for row in data}) > 1
    ):
        return None
    if len(data[0]) < 2 or any(
        len(lines[0].split(",")) > 1 and "," in cell for row in data for cell in row
    ):
        return None
    if not any(is_mostly_numbers(list(cells)) for cells in zip(*data, strict=True)) or any(
        ("," in cell and not DATUM.fullmatch(cell)) or cell.endswith(",")
        for row in data
        for cell in row
    ):
        return None
    if all(re.fullmatch(r"-?\d{1,3}( \d{3})+([.,]\d+)?", " ".join(row)) for row in data):
        raise InputError(
            f"A space in {name} could separate columns or thousands. Say which, with --separator "
            "space or --separator tab."
        )
    has_units = (
        len(data[0]) == 2 and len({row[1] for row in data}) == 1 and not DATUM.fullmatch(data[0][1])
    )
    return None if has_units else with_tabs(text)


def with_tabs(text: str) -> str:
    return "\n".join("\t".join(re.findall(r'"[^"]*"|\S+', line)) for line in text.split("\n"))
