"""Excel's workbooks. A worksheet becomes lines of text, so that one reader finds every header."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
import xlrd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from latentia.core.text import listing
from latentia.data.table import EXACT_INTEGERS
from latentia.errors import InputError
from latentia.io.files.delimited import parse_text
from latentia.io.files.sheet import Layout, Sheet, Source

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384

type Rows = list[list[Any]]


def read_workbook(source: Source, layout: Layout) -> Sheet:
    is_old = not source.head.startswith(b"PK")
    try:
        readers = (_of_xls if is_old else _of_xlsx)(source)
        asked = [name for name in readers if name.casefold() == (layout.sheet or name).casefold()]
        if not asked:
            raise InputError(
                f"There is no sheet {layout.sheet!r}, only the "
                f"{listing('sheet', list(map(repr, readers)))}."
            )
        filled = {name: rows for name in asked if any(map(any, rows := readers[name]()))}
    except (
        zipfile.BadZipFile,
        KeyError,
        OSError,
        SyntaxError,
        xlrd.XLRDError,
        xlrd.compdoc.CompDocError,
    ):
        raise InputError(
            f"{source.name} is no Excel workbook that can be opened. Save it as .xlsx or CSV, "
            "with no password."
        ) from None
    if not filled:
        raise InputError(f"{source.name} is empty.")
    name = max(
        filled,
        key=lambda name: sum(isinstance(c, int | float) for row in filled[name] for c in row),
    )
    width, text = max(map(len, filled[name])), io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([*map(_as_text, row), *[""] * (width - len(row))] for row in filled[name])
    sheet = parse_text(text.getvalue(), source, replace(layout, separator="\t"))
    notes = [f"Read the sheet {name!r}, which has most numbers. For another, use --sheet."] * (
        len(filled) > 1
    )
    has_fractions = any(
        isinstance(cell, float) and cell % 1 for row in filled[name] for cell in row
    )
    return replace(
        sheet, notes=notes + sheet.notes, line_noun="row", source=None if is_old else source,
        worksheet=name, decimal="." if has_fractions else None,
    )  # fmt: skip


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else " ".join(str(cell).splitlines())


def _load(source: Source, **options: bool) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it does not know
        return openpyxl.load_workbook(io.BytesIO(source.read()), **options)


def _of_xlsx(source: Source) -> dict[str, Callable[[], Rows]]:
    def rows_of(book: Any, name: str) -> Rows:
        book[name].reset_dimensions()  # which some programs write wrongly
        return [list(row) for row in book[name].iter_rows(values_only=True)]

    def read(name: str) -> Rows:
        """A formula that was saved with no value stays as text, to be refused by its row."""
        rows = rows_of(book, name)
        if (
            not any(None in row and any(row) for row in rows)
            or book.properties.creator != "openpyxl"
        ):
            return rows
        pairs = zip(rows, rows_of(_load(source, read_only=True), name), strict=True)
        return [[b if a is None else a for a, b in zip(*pair, strict=True)] for pair in pairs]

    book = _load(source, read_only=True, data_only=True)
    return {page.title: partial(read, page.title) for page in book.worksheets}


def _of_xls(source: Source) -> dict[str, Callable[[], Rows]]:
    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def read(page: Any) -> Rows:
        return [list(map(value, row)) for row in page.get_rows()]

    book = xlrd.open_workbook(file_contents=source.read(), logfile=io.StringIO())
    return {page.name: partial(read, page) for page in book.sheets()}


def amend_workbook(
    sheet: Sheet, cells: Mapping[int, Iterable[tuple[int, Any]]], path: Path
) -> None:
    """The user's workbook, with values by column and row number. Formulas become their values."""
    assert sheet.source is not None
    book = _load(sheet.source, data_only=True)
    if book.properties.creator == "openpyxl":  # which saves formulas with no value
        for page in _load(sheet.source).worksheets:
            for cell in (c for row in page.iter_rows() for c in row if c.data_type == "f"):
                if book[page.title][cell.coordinate].value is None:
                    book[page.title][cell.coordinate] = cell.value
    for column, values in cells.items():
        _fill(book[sheet.worksheet], column, values)
    book.save(path)


def write_workbook(frames: Iterable[pl.DataFrame], path: Path) -> None:
    frame = pl.DataFrame()
    for more in frames:
        frame = pl.concat([frame, more], how="vertical_relaxed") if frame.width else more
        if frame.height >= MOST_ROWS or frame.width > MOST_COLUMNS:
            raise InputError(
                f"A workbook's limit is {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns."
            )
    book = openpyxl.Workbook()
    for column, series in enumerate(frame):
        values: Sequence[Any] = series.to_list()
        _fill(book.active, column, enumerate([series.name, *values], 1))
    book.save(path)


def _fill(page: Any, column: int, values: Iterable[tuple[int, Any]]) -> None:
    for row, value in values:
        cell = page.cell(row, column + 1)
        if isinstance(value, int | float | None) and not (
            isinstance(value, int) and abs(value) >= EXACT_INTEGERS
        ):
            cell.value = value
        else:
            cell.value, cell.data_type = (
                ILLEGAL_CHARACTERS_RE.sub(" ", str(value)),
                "s",
            )  # no formula
