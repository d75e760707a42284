"""Delimited text, a block of lines at a time."""

import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from gzip import GzipFile
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from latentia.core.reduce import ahead
from latentia.core.tree import Array
from latentia.errors import InputError
from latentia.io.files.cells import MISSING, has_long
from latentia.io.files.dialect import decoded, encoding_of, listed_numbers, regular, separator_of
from latentia.io.files.header import HEAD_ROWS, Header, header_of
from latentia.io.files.sheet import Layout, Sheet, expanded, numbered

BLOCK_BYTES, HEAD_BYTES, HEAD_CELLS = 1 << 24, 1 << 20, 200_000
LONGEST_CELL, NEAR = 1000, 1 << 16  # lines, and bytes
_MARK, _EDGE = rb'"(?:"")*+', rb",;|\t\r\n"
_QUOTATION = re.compile(
    rb'(?<=[%b])(%b)(?![%b])|(?<![%b"])%b(?=[%b])' % (_EDGE, _MARK, _EDGE, _EDGE, _MARK, _EDGE)
)


class _Dialect(NamedTuple):
    separator: str
    decimal: str | None
    header: Header
    types: dict[str, type[pl.DataType]]  # numbers where the first rows are plainly so
    nulls: dict[str, str]  # how those rows spell a missing number


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    """Whole rows. UTF-16, whose lines cannot be cut apart as bytes, is one block."""
    while True:
        size = BLOCK_BYTES
        if not isinstance(stream, GzipFile):  # which cannot seek back; this spares a copy
            start, _ = stream.tell(), stream.seek(size, io.SEEK_CUR)
            size, _ = size + len(stream.readline()), stream.seek(start)
        if not (block := stream.read(size)):
            return
        rest = [stream.read() if b"\0" in block[:1000] else b""]
        rest += [] if block.endswith(b"\n") else [stream.readline()]
        is_open = _ends_in_quotation(block[-NEAR:] + rest[-1], False)
        while is_open and len(rest) < LONGEST_CELL:
            rest.append(stream.readline())
            is_open = _ends_in_quotation(b"\n" + rest[-1], True)
        yield block + b"".join(rest)


def _ends_in_quotation(text: bytes, was_open: bool) -> bool:
    """By the last mark that begins or ends a cell. Counting them would be misled by a stray one."""
    marks = _QUOTATION.findall(text) if b'"' in text else []
    return bool(marks[-1]) if marks else was_open


def read_delimited(blocks: Iterator[bytes], layout: Layout) -> Iterator[Sheet]:
    """A sheet for each block, with its empty rows and its totals still in it."""
    content = next(blocks, b"")
    encoding = layout.encoding or encoding_of(content)
    is_cut = b"\0" not in content[:1000] and (end := content.find(b"\n", HEAD_BYTES) + 1)
    head = decoded(content[:end] if is_cut else content, encoding)
    if not (layout.separator or is_cut) and (cells := listed_numbers(head)):
        yield Sheet(["1"], [pl.Series(cells)], np.arange(len(cells)) + 1, [], "text")
        return
    dialect = _dialect_of(head, layout)
    header = dialect.header
    sheet = Sheet(
        numbered(header.names), [], np.arange(0), header.notes, "text", b"", 1, header.line
    )
    sheet = replace(sheet, separator=dialect.separator, decimal=layout.decimal, unfit=header.unfit)
    with ThreadPoolExecutor(2, "latentia-parse") as pool:
        n_above = chain([header.first_line - 1], iter(int, 1))
        each = zip(chain([content], blocks), n_above, strict=False)
        begun = ((own, n, pool.submit(_typed, own, n, dialect, encoding)) for own, n in each)
        for block, skipped, typed in ahead(begun, 2):
            first, notes = sheet.first_line + skipped, list(sheet.notes)
            if (frame := typed.result()) is not None:
                lines, end = np.arange(first, first + frame.height), first + frame.height
                encoding = encoding or (None if block.isascii() else "utf-8")
            else:
                encoding = encoding or encoding_of(block)
                body = decoded(block, encoding).split("\n", skipped)[skipped:] or [""]
                frame, lines = _as_text(body[0], dialect.separator, len(sheet.names), first)
                end = first + body[0].count("\n")
            if encoding and not (layout.encoding or encoding.startswith("utf")):
                notes.append(
                    f"Guessed the encoding {encoding}. If words look wrong, use --encoding."
                )
            own = replace(sheet, cells=frame.get_columns(), lines=lines, notes=notes)
            yield replace(own, content=block, encoding=encoding or "utf-8")
            sheet = replace(sheet, first_line=end, header_line=0, notes=[])


def _dialect_of(text: str, layout: Layout) -> _Dialect:
    separator, notes = (layout.separator, []) if layout.separator else separator_of(text)
    layout.check_width(max(line.count(separator) + 1 for line in text.split("\n", 6)[:6]))
    text, between = regular(re.sub(r'\A"?sep=."?$', "", text, flags=re.M), separator, 1)
    reader, head, line = csv.reader(io.StringIO(text), delimiter=between), {}, 1
    for row in islice(reader, HEAD_ROWS):
        if any(cells := [cell.strip() for cell in row]):
            head[line] = cells
        line = reader.line_num + 1
        if len(head) >= 12 and len(head) * len(row) > HEAD_CELLS:
            break
    header = header_of(head, line, layout)
    header = header._replace(notes=notes + header.notes)
    rows = [row for line, row in head.items() if line >= header.first_line]
    # Between semicolons, a point may mark thousands.
    mark = layout.decimal or ("" if separator == ";" else ".")
    fraction = rf"(\{mark}\d+)?([eE][-+]?\d+)?" if mark else ""
    plain = re.compile(rf"-?(0|[1-9]\d{{0,14}}){fraction}|({MISSING})|")
    as_text = set(expanded(layout.as_text, names := numbered(header.names)))
    types, nulls = dict[str, type[pl.DataType]](), dict[str, str]()
    for j, name in enumerate(names):
        found = [plain.fullmatch(row[j]) for row in rows if j < len(row)]
        is_plain = name not in as_text and all(found) and any(own and own[1] for own in found)
        types[str(j)] = (pl.Float64 if mark else pl.Int64) if is_plain else pl.String
        nulls |= {str(j): own[0] for own in found if is_plain and own and own[0] and not own[1]}
    return _Dialect(separator, layout.decimal, header, types, nulls)


def _typed(
    block: bytes, skipped: int, dialect: _Dialect, encoding: str | None
) -> pl.DataFrame | None:
    """The quick way, for a large block with a row on each line. None unless it is surely right."""
    separator, decimal, _, types, nulls = dialect
    if len(block) < HEAD_BYTES or not (encoding or "utf-8").startswith("utf-8"):
        return None
    try:
        frame = pl.read_csv(
            block, has_header=False, separator=separator, schema=types, skip_lines=skipped,
            null_values=nulls or None, decimal_comma=decimal == ",",
        )  # fmt: skip
    except pl.exceptions.PolarsError, OSError:
        return None
    words = frame.select(pl.col(pl.String))
    body = memoryview(block)[sum(map(len, islice(io.BytesIO(block), skipped))) :]
    if frame.is_empty():  # it takes a first cell such as x^2 for zlib's mark
        return None
    if b'"' in block and (
        _count(body, b"\n") + (not block.endswith(b"\n")) != frame.height
        or f'{separator} "'.encode() in block
    ):
        return None  # a row has several lines, or a stray mark may have swallowed some
    points = (own.str.join().item().count(".") for own in words)
    if decimal == "," and _count(body, b".") != sum(points):
        return None  # it takes 1.204 for a fraction
    numbers = frame.select(pl.exclude(pl.String))
    # A row of NA is no empty line, and long integers are not floats.
    is_blank = nulls and numbers.select(pl.all_horizontal(pl.all().is_null()).any()).item()
    return None if is_blank or any(map(has_long, numbers)) else frame.rechunk()


def _count(content: memoryview, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord(byte)))


def _as_text(body: str, separator: str, width: int, first_line: int) -> tuple[pl.DataFrame, Array]:
    # The spare columns catch rows that are too long, whose line Polars would not name.
    body, between = regular(body, separator, first_line)
    content = f"{between.join(map(str, range(width + 2)))}\n{body}".encode()
    frame = pl.read_csv(content, separator=between, infer_schema=False, truncate_ragged_lines=True)
    lines = np.arange(frame.height) + first_line
    if '"' in body:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        lines[1:] += breaks.to_series().to_numpy()[:-1].cumsum(dtype=np.int64)
    spare = frame[:, width:].select(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    for row in spare.to_series().arg_true()[:1]:
        raise InputError(
            f"Line {lines[row]} has more cells than the {width} that the header names. If "
            f"{separator!r} is part of a value, put the value in quotation marks."
        )
    return frame[:, :width], lines
