"""One way of reading every piece of some files: which columns, and which of them are words."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from latentia.data.table import Table
from latentia.io.files.columns import as_numbers, table_of
from latentia.io.files.listing import naming
from latentia.io.files.missing import says_missing
from latentia.io.files.sheet import Layout, Sheet


@dataclass(frozen=True)
class Reading:
    names: list[str]
    texts: list[str]
    decimal: str | None
    notes: list[str]
    with_na: Sequence[str]

    @classmethod
    def of(
        cls,
        first: Sheet,
        later: Iterator[Sheet],
        layout: Layout,
        wanted: Sequence[str],
        also: Sequence[str] = (),
        codes: Sequence[str] = (),
    ) -> Reading:
        """See `table_of`."""
        sheet = _telling(first, later, [*wanted, *also] if wanted else None)
        table, sheet, _ = table_of(
            sheet, wanted, also, codes, decimal=layout.decimal, check=False, exclude=layout.exclude
        )
        return cls.like(table, sheet, layout)

    @classmethod
    def like(cls, table: Table, sheet: Sheet, layout: Layout) -> Reading:
        """As `table` was read. Whole numbers leave the decimal mark open."""
        names = list(map(str, table.keys))
        floats = (own for own in table.blocks if own.dtype.kind == "f")
        is_shown = sheet.decimal == "," or any((np.floor(own) < own).any() for own in floats)
        decimal = sheet.decimal if is_shown else layout.decimal
        return cls(names, [names[j] for j in table.levels], decimal, sheet.notes, sheet.with_na)

    def read(self, sheet: Sheet) -> tuple[Table, Sheet, list[int]]:
        sheet = replace(sheet, with_na=self.with_na)
        with naming(sheet.file) if sheet.file else nullcontext():
            table, *rest = table_of(
                sheet, self.names, (), (), self.texts, self.decimal, guess=False
            )
        return replace(table, names=tuple(self.names)), *rest  # type: ignore[return-value]


def _telling(first: Sheet, later: Iterator[Sheet], wanted: Sequence[str] | None) -> Sheet:
    """The first sheet, but a column that is empty or constant there has cells from further on."""
    cells = list(first.cells)
    places = map(first.find, wanted) if wanted else range(len(cells))
    # A column that was named is used even if it is constant.
    waiting = {j for j in places if _count_values(cells[j]) < (1 if wanted else 2)}
    while waiting and (sheet := next(later, None)):
        for j in list(waiting):
            for match in sheet.matches(first.name(j))[:1]:
                own, known = sheet.cells[match], _seen(cells[j])[:1]
                kind = own.dtype if own.dtype == known.dtype or not len(known) else pl.String
                both = pl.concat([known.cast(kind), own.cast(kind)])
                if _count_values(both) > len(known):
                    cells[j] = both
                    waiting -= {j} if _count_values(both) >= (1 if wanted else 2) else set()
    return replace(first, cells=cells)


def _seen(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.drop_nulls().drop_nans()
    return cells.filter(~says_missing(cells))


def _count_values(cells: pl.Series) -> int:
    """Up to two."""
    seen = _seen(cells)
    if (numbers := as_numbers(seen[:1], ".")).count() or as_numbers(seen[:1], ",").count():
        numbers = as_numbers(seen, "." if numbers.count() else ",")
        seen = seen if numbers.null_count() else numbers
    return 0 if seen.is_empty() else 1 + bool((seen != seen[0]).any())
