"""Rows that only sum up other rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import isclose

import numpy as np
import polars as pl

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.errors import InputError
from latentia.io.files.cells import as_numbers, as_text, joined, sample_of, unit_of
from latentia.io.files.sheet import Sheet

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


def only_data(sheets: Iterator[Sheet]) -> Iterator[Sheet]:
    """The sheets of one file, without empty rows and totals. None has no rows, unless all have."""
    held, n_empty = _filled(next(sheets), 0)
    for sheet in sheets:
        sheet, n_empty = _filled(sheet, n_empty)
        # A total is judged by the rows above it, so a short end joins them.
        if len(held.lines) and len(sheet.lines) and 16 * len(sheet.content) > len(held.content):
            yield _without_totals(held, is_last=False)
            held = sheet
            continue
        cells = [joined(pair, held.decimal) for pair in zip(held.cells, sheet.cells, strict=True)]
        held = replace(
            held, cells=cells, lines=np.r_[held.lines, sheet.lines], notes=held.notes + sheet.notes,
            content=held.content + sheet.content, encoding=sheet.encoding,
            n_empty=held.n_empty + sheet.n_empty,
        )  # fmt: skip
    yield _without_totals(held, is_last=True)


def _filled(sheet: Sheet, n_before: int) -> tuple[Sheet, int]:
    """Its rows that are not empty, and the number of empty ones since the last."""
    empty = pl.int_range(n_rows := len(sheet.lines), eager=True)
    for cells in sorted(sheet.cells, key=lambda own: own.dtype == pl.String):
        some = cells if len(empty) == n_rows else cells[empty]
        empty = empty.filter((as_text(some) if some.dtype == pl.String else some).is_null())
        if empty.is_empty():
            return replace(sheet, n_empty=n_before * bool(n_rows)), n_before * (not n_rows)
    kept = np.delete(np.arange(n_rows), empty.to_numpy())
    n_after = n_rows - int(kept[-1]) - 1 if len(kept) else n_rows + n_before
    return replace(sheet.take(kept), n_empty=n_before + len(empty) - n_after), n_after


def _without_totals(sheet: Sheet, is_last: bool) -> Sheet:
    is_total, is_later = np.zeros(len(sheet.lines), bool), sheet.first_line > 1
    is_total[_subtotals(sheet, is_later)] = True
    if is_last:
        is_total[_end_of_data(sheet, is_total, is_later) :] = True
    if not is_total.any():
        return sheet
    named = listing(sheet.line_noun, list(map(str, sheet.lines[is_total])))
    notes = [*sheet.notes, f"Skipped {named}: a summary of the rows above."]
    return replace(sheet.take(np.flatnonzero(~is_total)), notes=notes)


def _last_labels(cells: list[pl.Series]) -> list[tuple[int, str]]:
    """The last rows, if they are labelled "Total", "Mean" or the like."""
    found = []
    for i in range(len(cells[0]) - 1 if cells else 0, 0, -1):
        column = next((column for column in cells if str(column[i] or "").strip()), cells[0])
        if not (_SUMMARY.fullmatch(label := str(column[i]).strip()) or _SPREAD.fullmatch(label)):
            break
        if (column == column[i]).sum() > 1:  # a category, not a summary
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
                f"{sheet.line_noun.capitalize()} {sheet.lines[row]} is labelled {label!r}, but "
                f"does not hold the {kind} of the rows above. If it is a summary, delete it. If it "
                "is data, rename it."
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
    units = [(cells, unit_of(sample_of(cells))) for cells in sheet.cells]
    return np.array([as_numbers(c, mark, unit).to_numpy() for c, unit in units for mark in ".,"])


def _agrees(above: Array, own: Array, kind: str) -> bool:
    """Whether, in any column, a row's `own` number is that kind of summary of those above."""
    for column, value in zip(above, own, strict=True):
        seen = column[np.isfinite(column)]
        if len(seen) > 1 and np.isfinite(value) and _AGREES[kind](seen, value):
            return True
    return False
