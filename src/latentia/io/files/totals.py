"""Rows that only sum up other rows."""

import re
from collections.abc import Callable
from dataclasses import replace
from math import isclose

import numpy as np
import polars as pl

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.errors import InputError
from latentia.io.files.columns import as_numbers
from latentia.io.files.sheet import Sheet, Source

_SUBTOTAL = r"(?i)(^|\s)(sub-?|grand )?total\b"
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
# "Max" and "SD" are also names, so these count only below one of the above.
_SPREAD = re.compile(r"(min|max|sd|se|std|stdev|count|n):?", re.IGNORECASE)
_CENTRES = {"mean": "mean", "average": "mean", "avg": "mean", "median": "median"}
# With room for rounding. A zero or a constant column would agree with any row.
_AGREES: dict[str, Callable[[Array, float], object]] = {
    "sum": lambda seen, own: own and isclose(own, seen.sum(), rel_tol=2e-3),
    "exact mean": lambda seen, own: (
        own and np.ptp(seen) and isclose(own, seen.mean(), rel_tol=2e-3)
    ),
    "mean": lambda seen, own: np.ptp(seen) and abs(own - seen.mean()) < 0.1 * seen.std(),
    "median": lambda seen, own: np.ptp(seen) and abs(own - np.median(seen)) < 0.1 * seen.std(),
    # In a file's last piece, most rows are out of sight, but a sum is like none in sight.
    "sum of more": lambda seen, own: abs(own) > 2 * np.abs(seen).max(),
}


def without_totals(sheet: Sheet, source: Source) -> Sheet:
    is_total = np.zeros(len(sheet.lines), bool)
    is_total[_subtotals(sheet, bool(source.skipped))] = True
    if not source.goes_on:
        is_total[_end_of_data(sheet, is_total, bool(source.skipped)) :] = True
    if not is_total.any():
        return sheet
    named = listing("line", list(map(str, sheet.lines[is_total])))
    note = f"Skipped {named}: a summary of the rows above."
    cells = [column.filter(~is_total) for column in sheet.cells]
    return replace(sheet, cells=cells, lines=sheet.lines[~is_total], notes=[*sheet.notes, note])


def _last_labels(cells: list[pl.Series]) -> list[tuple[int, str]]:
    """The last rows, if they are labelled "Total", "Mean" or the like."""
    found = []
    for i in range(len(cells[0]) - 1, 0, -1):
        column = next((column for column in cells if column[i] is not None), cells[0])
        if not (_SUMMARY.fullmatch(label := str(column[i])) or _SPREAD.fullmatch(label)):
            break
        if (column == label).sum() > 1:  # a category, not a summary
            break
        if _SUMMARY.fullmatch(label):
            found.append((i, label))
    return found[::-1]


def _end_of_data(sheet: Sheet, is_subtotal: Array, is_later: bool) -> int:
    """The number of rows above the summary, which its numbers must bear out."""
    for row, label in _last_labels(sheet.cells):
        numbers, word = _numbers(sheet), label.lower().removesuffix(":")
        above, own = numbers[:, :row][:, ~is_subtotal[:row]], numbers[:, row]
        kind = _CENTRES.get(word, "sum")
        agrees = _agrees(above, own, "sum of more" if is_later and kind == "sum" else kind)
        if agrees or is_subtotal[row] or np.isnan(own).all():
            return row
        if word != "average":  # which is also a grade
            raise InputError(
                f"Line {sheet.lines[row]} is labelled {label!r}, but does not hold the {kind} of "
                "the rows above. If it is a summary, delete it. If it is data, rename it."
            )
    return len(sheet.lines)


def _subtotals(sheet: Sheet, is_later: bool) -> list[int]:
    """Rows that say so, and hold the sum or the mean of two or more rows since the last.

    In a later piece of a file, the first sums rows out of sight, so the next speaks for it.
    """
    words = (c.str.contains(_SUBTOTAL).arg_true() for c in sheet.cells[:3] if c.dtype == pl.String)
    rows = sorted({row for found in words for row in found})
    if not rows or len(rows) > len(sheet.lines) / 3:
        return []
    # One row alone may well be near a mean by chance.
    numbers, kinds = _numbers(sheet), ["sum", "exact mean"] if rows[1:] else ["sum"]
    found = [
        row
        for before, row in zip([-1, *rows], rows, strict=False)
        if any(_agrees(numbers[:, before + 1 : row], numbers[:, row], kind) for kind in kinds)
    ]
    return found + rows[:1] * (is_later and rows[1:2] == found[:1] != [])


def _numbers(sheet: Sheet) -> Array:
    """(columns, rows), with each column under either decimal mark."""
    return np.array([as_numbers(c, mark).to_numpy() for c in sheet.cells for mark in ".,"])


def _agrees(above: Array, own: Array, kind: str) -> bool:
    """Whether, in any column, a row's `own` number is that kind of summary of those above."""
    for column, value in zip(above, own, strict=True):
        seen = column[np.isfinite(column)]
        if len(seen) > 1 and np.isfinite(value) and _AGREES[kind](seen, value):
            return True
    return False
