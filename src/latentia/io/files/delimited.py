"""A delimited text file as named columns of text, with each row's line number."""

import csv
import io
import re
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
lazy import chardet

from latentia.core.tree import Array
from latentia.data.table import is_long
from latentia.errors import InputError
from latentia.io.files.dialect import SEPARATORS, requoted, sniff
from latentia.io.files.header import HEAD_ROWS, Header, find_header, given_header
from latentia.io.files.sheet import Layout, Sheet, Source, plain_name, trimmed
from latentia.io.files.spaced import as_columns, with_tabs
from latentia.io.files.totals import without_totals

HEAD_BYTES, HEAD_CHARACTERS, HEAD_CELLS = 1 << 20, 1 << 24, 200_000
_NULLS = ["NA", "N/A", "n/a", "#N/A", "null", "NULL"]


class NoRowsError(InputError):
    """A file has no data."""


class PlainFile(NamedTuple):
    """All that the reader library needs to know of a file."""

    header: Header
    separator: str
    encoding: str
    schema: dict[str, type[pl.DataType]]
    nulls: list[str]
    """The words for a missing cell that its first rows have among numbers."""


def read_delimited(source: Source, layout: Layout) -> Sheet:
    """A large plain file goes straight to numbers. Any other is read as text, and looked at."""
    if len(source.head) == HEAD_BYTES:
        lines = source.head.split(b"\n", 6)[:6]
        layout.check_width(
            max(line.count(mark.encode()) + 1 for line in lines for mark in SEPARATORS)
        )
        if (plain := as_plain(source, layout)) and (sheet := read_plain(source, plain)):
            return sheet
    text, encoding = decoded(source.read(), source.name, layout)
    text = re.sub(r"\r\n?", "\n", text)
    if text.startswith("```"):  # pasted from Markdown
        text = re.sub(r"(?m)^```\w*$", "", text)
    tidied = with_tabs(text) if layout.separator == " " else None
    if tidied := tidied if layout.separator else as_columns(text, source.name):
        sheet = parse_text(tidied, source, replace(layout, separator="\t"))
    else:
        sheet = replace(parse_text(text, source, layout), source=source)
    if not (layout.encoding or encoding.startswith(("ascii", "utf"))):
        sheet.notes.append(f"Guessed the encoding {encoding}. If words look wrong, use --encoding.")
    return replace(sheet, encoding=encoding)


def decoded(content: bytes, name: str, layout: Layout) -> tuple[str, str]:
    """The text and its encoding."""
    encoding = layout.encoding or _encoding_of(content)
    try:
        text = content.decode(encoding) if encoding else "\0"
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} is not in the encoding {encoding}: {error}. Use --encoding."
        ) from None
    if encoding is None or "\0" in text:
        raise InputError(f"{name} is not a text file. Save it as CSV.")
    return text, encoding.lower()


def _encoding_of(content: bytes) -> str | None:
    # Lines of digits would drown the few letters that tell one encoding from another.
    if not (telling := b"\n".join(s for s in content.split(b"\n") if not s.isascii() or 0 in s)):
        return "ascii"
    return chardet.detect(telling, max_bytes=len(telling) + 1)["encoding"]


def _describe(
    text: str, source: Source, layout: Layout
) -> tuple[str, str, dict[int, list[str]], Header]:
    """The text with its quotation marks put right, its separator, its first rows and its header."""
    name = source.name
    try:
        if declared := re.match(r"\ufeff?\"?sep=(.)\"?\n", text):  # as Excel reads it
            layout = replace(layout, separator=layout.separator or declared[1])
            text = text[declared.end() - 1 :]
        separator, notes = (layout.separator, []) if layout.separator else sniff(text)
        layout.check_width(
            max(line.count(separator) + 1 for line in text[:HEAD_CHARACTERS].split("\n", 6)[:6])
        )
        text = requoted(text, separator, source.skipped)
        head = _head(text, separator)
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}.") from None
    if not head:
        raise NoRowsError(f"{name} is empty.")
    header = (
        find_header(head, layout.wanted)
        if layout.header is None
        else given_header(head, layout.header)
    )
    if header.first_line not in head:
        raise NoRowsError(f"{name} has no rows of numbers.")
    return text, separator, head, header._replace(notes=notes + header.notes)


def parse_text(text: str, source: Source, layout: Layout) -> Sheet:
    text, separator, _, header = _describe(text, source, layout)
    body = text.split("\n", header.first_line - 1)[-1]
    frame, lines = _parse(body, separator, len(header.names), header.first_line + source.skipped)
    return _sheet(frame, lines, _filled_rows(frame), header, separator, source)


def _filled_rows(frame: pl.DataFrame) -> pl.Series | None:
    """None if all are."""
    if not frame.null_count().min_horizontal().item():
        return None
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return None if filled.all() else filled


def _sheet(
    frame: pl.DataFrame,
    lines: Array,
    filled: pl.Series | None,
    header: Header,
    separator: str,
    source: Source,
) -> Sheet:
    notes, n_empty = list(header.notes), 0
    if filled is not None:
        frame, lines = frame.filter(filled), lines[filled.to_numpy()]
        n_empty = int((~filled & (filled.cum_sum(reverse=True) > 0)).sum())
    if not len(lines):
        raise InputError("The file has no rows of numbers.")
    sheet = Sheet(
        header.names, frame.get_columns(), lines, notes, separator, header_line=header.line
    )
    return without_totals(replace(sheet, n_empty=n_empty), source)


def as_plain(source: Source, layout: Layout) -> PlainFile | None:
    """None unless, on the first rows, the reader library gives what the careful way would."""
    glance = source.head.find(b"\n", HEAD_BYTES // 16) if source.skipped else -1
    start = source.head[: (glance if glance > 0 else source.head.rfind(b"\n")) + 1]
    try:
        text, encoding = decoded(start, source.name, layout)
        text = text.replace("\r\n", "\n")
        tidied, separator, head, header = _describe(text, source, layout)
        if (
            encoding not in ("ascii", "utf-8", "utf-8-sig")
            or "\r" in text
            or tidied != text
            or layout.decimal == ","
            or layout.separator == " "
            or as_columns(text, "")
        ):
            return None
    except InputError:
        return None
    rows = [row for line, row in head.items() if line >= header.first_line]
    as_text = set(map(plain_name, layout.as_text))
    schema, early = dict[str, type[pl.DataType]](), set[str]()
    for j, name in enumerate(header.names):
        cells = [row[j] for row in rows if j < len(row)]
        schema[str(j)] = pl.String if as_text & {"*", plain_name(name)} else _type(cells, separator)
        early.update(cells if schema[str(j)] != pl.String else ())
    return PlainFile(header, separator, encoding, schema, sorted(early.intersection(_NULLS)))


def read_plain(source: Source, plain: PlainFile) -> Sheet | None:
    """None if the later rows are not so plain."""
    header, separator, encoding, schema, nulls = plain
    read = partial(
        pl.read_csv, source.path or source.read(), has_header=False, separator=separator,
        schema=schema, skip_lines=header.first_line - 1, glob=False,
    )  # fmt: skip
    try:
        try:  # each word for a missing cell slows the reader
            frame = read(null_values=nulls or None)
        except pl.exceptions.ComputeError:
            frame = read(null_values=(nulls := _NULLS))
        gapped = [j for j, own in enumerate(frame) if own.dtype == pl.String and own.has_nulls()]
        if gapped and "NA" in nulls:  # among words, it may be a category
            frame = frame.with_columns(read(columns=gapped))
    except (
        pl.exceptions.PolarsError,
        OSError,
    ):  # it takes a first name such as x^2 for zlib's mark
        return None
    if frame.is_empty() or any(map(_has_long_integers, frame)):
        return None
    cells, words = pl.col(pl.String), frame.lazy().select(pl.col(pl.String))
    if (
        words.head(10_000).unique().collect().height < 100
    ):  # a few categories, quicker to check once
        words = words.unique()
    degeneracy = words.select(
        pl.any_horizontal(cells.str.contains("\n", literal=True), False).any().alias("lines"),
        pl.any_horizontal(cells.ne_missing(trimmed(cells)), False).any().alias("spaces"),
    ).collect(engine="streaming")
    if degeneracy["lines"].any():
        return None  # a stray quotation mark may have swallowed rows
    frame = frame.with_columns(frame.select(pl.exclude(pl.String).cast(pl.Float64)).rechunk())
    if degeneracy["spaces"].any():
        frame = frame.with_columns(trimmed(cells))
    if (filled := _filled_rows(frame)) is not None and nulls:  # a row of NA is no empty line
        filled = _filled_rows(read(schema=dict.fromkeys(schema, pl.String)).select(trimmed(cells)))
    first = header.first_line + source.skipped
    lines = np.arange(first, first + frame.height, dtype=np.min_scalar_type(first + (1 << 31)))
    return replace(
        _sheet(frame, lines, filled, header, separator, source), source=source, encoding=encoding
    )


def _has_long_integers(cells: pl.Series) -> bool:
    """Later rows may have codes that the first gave no sign of. Fractions cost no pass."""
    is_whole = cells.dtype != pl.String and (cells[0] or 0) % 1 == 0
    return is_whole and is_long(np.array([cells.min(), cells.max()], float))


def _type(cells: list[str], separator: str) -> type[pl.DataType]:
    """Between semicolons, a point may mark thousands. Long codes would lose digits."""
    filled = [cell for cell in cells if cell and cell not in _NULLS]
    fraction, kind = (
        ("", pl.Int64) if separator == ";" else (r"(\.\d+)?([eE][-+]?\d+)?", pl.Float64)
    )
    number = re.compile(r"-?(0|[1-9]\d{0,14})" + fraction)
    return kind if filled and all(map(number.fullmatch, filled)) else pl.String


def _head(text: str, separator: str) -> dict[int, list[str]]:
    """The first rows that are not blank, by their first line."""
    reader = csv.reader(io.StringIO(text[:HEAD_CHARACTERS]), delimiter=separator)
    head, line = {}, 1
    for row in islice(reader, HEAD_ROWS):
        if any(cells := [cell.strip() for cell in row]):
            head[line] = cells
        line = reader.line_num + 1
        if len(head) >= 12 and len(head) * len(row) > HEAD_CELLS:
            break
    return head


def _parse(body: str, separator: str, width: int, first_line: int) -> tuple[pl.DataFrame, Array]:
    # The spare column catches rows that are too long, whose line the reader would not name.
    header = separator.join(map(str, range(width + 2)))
    frame = pl.read_csv(
        f"{header}\n{body.rstrip()}".encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    heights = 1 + pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True).fill_null(0))
    lines = frame.select(heights.cum_sum() - heights + first_line).to_series()
    frame = frame.select(trimmed(pl.all()))
    if (too_long := frame[:, width].is_not_null() | frame[:, -1].is_not_null()).any():
        raise InputError(
            f"Line {lines.filter(too_long)[0]} has more cells than the {width} that the header "
            f"names. If {separator!r} is part of a value, put the value in quotation marks."
        )
    return frame[:, :width], lines.to_numpy()
