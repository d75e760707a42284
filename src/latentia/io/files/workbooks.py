"""Workbooks. Calamine reads the cells, and openpyxl sees formulas and formats, and writes."""

import datetime
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby, islice
from numbers import Number
from operator import itemgetter
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import polars as pl
lazy import openpyxl

from latentia.core.text import listing
from latentia.data.table import EXACT_INTEGERS
from latentia.errors import InputError
from latentia.io.files.cells import as_text
from latentia.io.files.header import HEAD_ROWS, header_of
from latentia.io.files.sheet import Layout, Sheet, numbered

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_ILLEGAL = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")  # in XML
_FORMULA_END = rb"(</(\w+:)?f>|<(\w+:)?f [^>]*/>)"
_NO_VALUE = rb"(<(\w+:)?v ?(/>|></(\w+:)?v>))?</(\w+:)?c>"

type Cells = dict[tuple[int, int], str]
"""By row and column, both from 0."""


def read_workbook(content: bytes, layout: Layout) -> Sheet:
    try:
        book = fastexcel.read_excel(content)
    except fastexcel.FastExcelError:
        raise InputError(
            "It is no Excel workbook that can be opened. Save it as .xlsx or CSV, with no password."
        ) from None
    load = partial(book.load_sheet, header_row=None, skip_rows=0)
    asked = [n for n in book.sheet_names if n.casefold() == (layout.sheet or n).casefold()]
    if not asked:
        known = listing("sheet", list(map(repr, book.sheet_names)))
        raise InputError(f"There is no sheet {layout.sheet!r}, only the {known}.")
    pages = (page for name in asked if (page := load(name, dtypes="float")).width)
    shown = {p.name: p.to_polars() for p in pages if layout.sheet or p.visible == "visible"}
    if not shown:
        raise InputError("It is empty, but for any hidden sheets, which --sheet can name.")
    name = max(shown, key=lambda name: sum(own.count() for own in shown[name]))
    notes = [f"Read the sheet {name!r}, which has most numbers. For another, use --sheet."]
    xml = _worksheets_xml(content)
    formulas, postal = _seen_by_openpyxl(content, name, xml) if xml else ({}, set())
    # Calamine takes text such as "1.10" for a number too, but never for true or false.
    flags = load(name, dtypes="boolean").to_polars()
    numbers = pl.DataFrame([own.set(flags[own.name].is_null(), None) for own in shown[name]])
    page = load(name, dtypes="string")
    cells, left = (
        _cells(page, numbers, formulas, layout.decimal),
        page.selected_columns[0].absolute_index,
    )
    rows = enumerate(
        zip(*(as_text(own[:HEAD_ROWS]).fill_null("") for own in cells), strict=True), 1
    )
    header = header_of({line: list(row) for line, row in rows if any(row)}, HEAD_ROWS + 1, layout)
    names, first = numbered([" ".join(n.splitlines()) for n in header.names]), header.first_line
    unvalued = dict[str, list[int]]()
    for (i, j), text in formulas.items():
        if i + 1 >= first and cells[j][i] == text:
            unvalued.setdefault(names[j], []).append(i + 1)
    cells, has_fractions = [own[first - 1 :] for own in cells], False
    for j, own in enumerate(numbers[first - 1 :], left):
        if own.count() < cells[j].count() or cells[j].is_in(["True", "False"]).any():
            has_fractions |= bool((own % 1 != 0).any())  # which are now text
        else:
            cells[j] = own.extend_constant(None, len(cells[j]) - len(own))
    return Sheet(
        names, list(map(_with_dates, cells)),
        np.arange(len(cells[0])) + first, notes * (len(shown) > 1) + header.notes, "workbook",
        content * bool(xml), header_line=header.line, worksheet=name, unvalued=unvalued,
        decimal=layout.decimal or ("." if has_fractions else None),
        unfit=header.unfit | {names[j]: "identifiers" for j in postal if j < len(names)},
        has_formulas=bool(re.search(_FORMULA_END, xml)),
    )  # fmt: skip


def _cells(
    page: Any, numbers: pl.DataFrame, formulas: Cells, decimal: str | None
) -> list[pl.Series]:
    """From column A, as text. A formula with no value is its own text, and so is an error."""
    batch, errors = page.to_arrow_with_errors()
    left, marks = page.selected_columns[0].absolute_index, dict(formulas)
    for error in errors.errors if errors else ():
        kind, (i, j) = error.detail.rpartition("(")[2].strip(")'"), error.position
        marks[i, left + j] = _ERRORS.get(kind, f"#{kind.upper()}!")
    height = max([numbers.height, *(i + 1 for i, _ in marks)])
    width = max([left + numbers.width, *(j + 1 for _, j in marks)])
    cells = [pl.Series(dtype=pl.String)] * width
    for j, (text, number) in enumerate(zip(pl.DataFrame(batch), numbers, strict=True), left):
        is_flag = number.is_not_null() & text.is_in(["true", "false"]).fill_null(False)
        spelt = text.str.to_titlecase().zip_with(is_flag, text)
        is_fraction = (number % 1 != 0).fill_null(False)  # which as text has only nine decimals
        cells[j] = as_text(number, decimal).zip_with(is_fraction, spelt)
    cells = [own.extend_constant(None, height - len(own)) for own in cells]
    for j, group in groupby(sorted(marks, key=itemgetter(1, 0)), itemgetter(1)):
        rows = [i for i, _ in group]
        texts = pl.Series(dtype=pl.String).clear(height).scatter(rows, [marks[i, j] for i in rows])
        cells[j] = cells[j].fill_null(texts)
    return cells


def _with_dates(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    text = cells.str.replace("T", " ").str.replace(r"^(\d{4}-\d\d-\d\d)$", "$1 00:00:00")  # of .ods
    times = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if not 0 < times.count() == cells.count():
        return cells
    if (times.dt.year() < 1900).all():  # how a time of day is kept
        return times.dt.time()
    if (times.dt.year() < 1900).any():  # and a duration
        days = (times - datetime.datetime(1899, 12, 31)).dt.total_seconds()
        return (days // 3600).cast(pl.String) + times.dt.strftime(":%M:%S")
    return times.dt.date() if (times.dt.time() == datetime.time()).all() else times


def _worksheets_xml(content: bytes) -> bytes:
    """Of an .xlsx file. A search of it is far quicker than openpyxl's reading."""
    if not content.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(content)) as parts:
        return b"".join(parts.read(n) for n in parts.namelist() if re.match(r"xl/work.*/.*xml$", n))


def _load(content: bytes, **options: bool) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it does not know
        return openpyxl.load_workbook(io.BytesIO(content), **options)


def _seen_by_openpyxl(content: bytes, name: str, xml: bytes) -> tuple[Cells, set[int]]:
    """The formulas, if any has no value, and the columns in a format that pads with zeros."""
    (page := _load(content, read_only=True)[name]).reset_dimensions()  # which may be wrong
    n_rows = None if re.search(_FORMULA_END + _NO_VALUE, xml) else HEAD_ROWS
    formulas, padded = dict[tuple[int, int], str](), set[int]()
    for i, row in enumerate(islice(page.iter_rows(), n_rows)):
        for j, cell in enumerate(row):
            if cell.data_type == "f":
                formulas[i, j] = getattr(cell.value, "text", str(cell.value))
            elif cell.value and i < HEAD_ROWS and "00000" in cell.number_format.partition(".")[0]:
                padded.add(j)
    return formulas, padded


def amend_workbook(
    sheet: Sheet, cells: Mapping[int, Iterable[tuple[int, Any]]], path: Path
) -> None:
    """The user's workbook, with values by column and row number.

    A formula becomes its value, which openpyxl cannot keep beside it. One that has none stays.
    """
    book = _load(sheet.content, data_only=True)
    for page in _load(sheet.content).worksheets if sheet.has_formulas else ():
        for cell in (cell for row in page.iter_rows() for cell in row if cell.data_type == "f"):
            if (own := book[page.title][cell.coordinate]).value is None and own.data_type == "n":
                own.value = cell.value
    for column, values in cells.items():
        _fill(book[sheet.worksheet], column, values)
    book.save(path)


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows >= MOST_ROWS or n_columns > MOST_COLUMNS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns are past a workbook's limit of "
            f"{MOST_ROWS:,} and {MOST_COLUMNS:,}. Write CSV or Parquet."
        )


def write_workbook(sheets: Mapping[str, pl.DataFrame], path: Path) -> None:
    (book := openpyxl.Workbook()).remove(book.active)
    for name, frame in sheets.items():
        page = book.create_sheet(name)
        for column, series in enumerate(frame.fill_nan(None)):
            _fill(page, column, enumerate([series.name, *series], 1))
    book.save(path)


def _fill(page: Any, column: int, values: Iterable[tuple[int, Any]]) -> None:
    for row, value in values:
        if isinstance(cell := page.cell(row, column + 1), openpyxl.cell.MergedCell):
            page.unmerge_cells(str(next(r for r in page.merged_cells if cell.coordinate in r)))
            cell = page.cell(row, column + 1)
        is_time = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
        is_long = isinstance(value, int) and abs(value) >= EXACT_INTEGERS
        is_long |= value in (math.inf, -math.inf)
        if (is_time and not getattr(value, "tzinfo", None)) or (
            isinstance(value, Number | None) and not is_long
        ):
            cell.value = value
        else:
            cell.value, cell.data_type = _ILLEGAL.sub(" ", str(value)), "s"  # never a formula
