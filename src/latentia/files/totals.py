"""Rows that only sum up other rows."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from latentia.files.columns import as_numbers
from latentia.files.sheet import Sheet, Source
from latentia.text import listing

_SUBTOTAL = r"(?i)(^|\s)(sub-?|grand )?total\b"
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
# "Max" and "SD" are also names, so these count only below one of the above.
_SPREAD = re.compile(r"(min|max|sd|se|std|stdev|count|n):?", re.IGNORECASE)


def without_totals(sheet: Sheet, source: Source) -> Sheet:
    is_total = np.zeros(len(sheet.lines), bool)
    is_total[len(is_total) if source.goes_on else _end_of_data(sheet.cells) :] = True
    is_total[_subtotals(sheet, bool(source.skipped))] = True
    if not is_total.any():
        return sheet
    named = listing("line", list(map(str, sheet.lines[is_total])))
    note = f"Skipped {named}: a summary of the rows above."
    cells = [column.filter(~is_total) for column in sheet.cells]
    return replace(sheet, cells=cells, lines=sheet.lines[~is_total], notes=[*sheet.notes, note])


def _end_of_data(cells: list[pl.Series]) -> int:
    """The number of rows above any last ones that are labelled "Total", "Mean" or the like."""
    end = height = len(cells[0])
    for i in range(height - 1, 0, -1):
        column = next((column for column in cells if column[i] is not None), cells[0])
        if not (_SUMMARY.fullmatch(label := str(column[i])) or _SPREAD.fullmatch(label)):
            break
        if (column == label).sum() > 1:  # a category, not a summary
            break
        if label.lower() == "average" and not _is_average(cells, i):  # which is also a grade
            break
        if _SUMMARY.fullmatch(label):
            end = i
    return end


def _is_average(cells: list[pl.Series], row: int) -> bool:
    """Of the rows above, the last of which may be a total."""
    for column, mark in product(cells, ".,"):
        numbers = as_numbers(column[: row + 1], mark).to_numpy()
        for some in numbers[:row], numbers[: row - 1]:
            above = some[~np.isnan(some)]
            if len(above) > 1 and abs(numbers[row] - above.mean()) < 0.1 * above.std():
                return True
    return False


def _subtotals(sheet: Sheet, is_later: bool) -> list[int]:
    """Rows that say so, and hold the sum or the mean of two or more rows since the last.

    In a later piece of a file, the first sums rows out of sight, so the next speaks for it.
    """
    words = (c.str.contains(_SUBTOTAL).arg_true() for c in sheet.cells[:3] if c.dtype == pl.String)
    rows = sorted({row for found in words for row in found})
    if not rows or len(rows) > len(sheet.lines) / 3:
        return []
    numbers = np.array([as_numbers(c, mark).to_numpy() for c in sheet.cells for mark in ".,"])
    found = []
    for before, row in zip([-1, *rows], rows, strict=False):
        block, own = numbers[:, before + 1 : row], numbers[:, row]
        sums, counts = np.nansum(block, axis=1), (~np.isnan(block)).sum(axis=1)
        is_sum, is_mean = (np.isclose(own, sums / n, 2e-3, 0) for n in (1, np.maximum(counts, 1)))
        if (
            (is_sum | (is_mean & (np.nansum(np.abs(block.T - own), axis=0) > 0)))
            & (counts > 1)
            & (own != 0)
        ).any():
            found.append(row)
    return found + rows[:1] * (is_later and rows[1:2] == found[:1] != [])
