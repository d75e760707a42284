"""Plain-text lists, numbers and tables."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

lazy from rich.cells import cell_len

WIDTH = 100

type Grid = list[list[str]]


class Summary(str):
    """Text that shows as itself at a prompt or in a notebook, and keeps what it was made of."""

    heading: str
    tables: list[Grid]
    notes: list[str]

    def __repr__(self) -> str:
        return str(self)


def page(title: str, tables: Iterable[Grid], notes: Iterable[str]) -> Summary:
    tables, notes = list(tables), list(notes)
    wrapped = "\n".join(textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes)
    summary = Summary("\n\n".join([title, *map(_table, tables), wrapped]).rstrip())
    summary.heading, summary.tables, summary.notes = title, tables, notes
    return summary


def series(items: Sequence[str], most: int | None = None) -> str:
    if most and len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def plural(noun: str, number: int = 2) -> str:
    return noun if number == 1 else noun + ("es" if noun.endswith("ss") else "s")


def count(number: int, noun: str) -> str:
    return f"{number:,} {plural(noun, number)}"


def listing(noun: str, items: Sequence[str], most: int = 8) -> str:
    """As in "row 3", "rows 3, 5 and 8" and "rows 1, 2, … and 40 more"."""
    return f"{plural(noun, len(items))} {series(items, most)}"


def number(value: float, scale: float) -> str:
    """`value`, down to the third digit of `scale`. A dash for NaN."""
    if not math.isfinite(value):
        return "-"
    last = math.floor(math.log10(scale if scale > 0 else abs(value) / 100 or 1)) - 2
    if -9 <= last <= 9:
        return f"{value:z,.{max(-last, 0)}f}"
    return f"{value:.{min(math.floor(math.log10(max(abs(value), 10.0**last))) - last, 15)}e}"


def estimate(values: Sequence[float], scale: float) -> list[str]:
    """Cells for an estimate alone, or with its error and the two ends of its interval."""
    cells = [number(value, scale) for value in values]
    if len(cells) == 1:
        return cells
    lower, upper = (str(values[i]) if math.isinf(values[i]) else cells[i] for i in (2, 3))
    return [*cells[:2], "-" if lower == "-" else f"{lower} to {upper}"]


def between_commas(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def with_error(cells: Any, digits: int = 3) -> str:
    """One cell, for an estimate that may be followed by its error."""
    errors = (
        " " * (digits + 5) if math.isnan(error) else f" ± {error:.{digits}f}"
        for error in cells[1:2]
    )
    return f"{cells[0]:z.{digits}f}{''.join(errors)}"


def _table(lines: list[list[str]]) -> str:
    # A user's heading must not be able to move the cursor.
    lines = [["".join(c if c.isprintable() else " " for c in cell) for cell in ln] for ln in lines]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(" " * (width - _width(c)) + c for c, width in zip(line, widths, strict=True))
        for line in lines
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return cell_len(text)
