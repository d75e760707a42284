"""From files to sheets. A format is known by its first bytes, whatever the file is called."""

import gzip
import io
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from latentia.core.text import listing
from latentia.data import chunks
from latentia.errors import InputError
from latentia.io.files.delimited import blocks_of, read_delimited
from latentia.io.files.listing import File, naming
from latentia.io.files.sheet import Layout, Sheet, plain_name, typed
from latentia.io.files.totals import only_data
lazy from latentia.io.files.parquet import pieces_of, stored_index
lazy from latentia.io.files.statistical import read_statistical
lazy from latentia.io.files.workbooks import read_workbook

GZIP, PARQUET, NUMPY = b"\x1f\x8b", b"PAR1", b"\x93NUMPY"
_FORMATS = re.compile(
    rb"(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)|(?P<parquet>PAR1)|(?P<numpy>\x93NUMPY)|"
    rb"(?P<sav>\$FL[23]@)|(?P<dta><stata_dta>|[h-s][\x01\x02]\x01)|(?P<sas7bdat>\0{12}\xc2\xea)|"
    rb'(?P<xport>HEADER RECORD\*{7})|(?P<json>(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*")|(?P<text>)'
)
_TYPED_NUMBERS = re.compile(r"[-+.\deE]+([,;\s]+[-+.\deE]+)+[,;\s]*")


def is_typed_list(name: str) -> bool:
    """Whether it is itself the data, in place of a file's name."""
    return bool(_TYPED_NUMBERS.fullmatch(name)) and (len(name) > 200 or not Path(name).exists())


def read_sheet(source: str, layout: Layout) -> Sheet:
    """A whole file. `source` may be "-" for standard input, or be itself a list of numbers."""
    is_list = is_typed_list(source)
    with naming("the list" if is_list else "standard input" if source == "-" else source):
        read = source.encode if is_list else Path(source).read_bytes
        stream = io.BytesIO(sys.stdin.buffer.read() if source == "-" else read())
        (sheet,) = _of_stream(stream, layout, source, in_blocks=False)
        if not len(sheet.lines):
            raise InputError("It has no rows of numbers." if sheet.names else "It is empty.")
    if not (layout.in_time and len(sheet.names) == 1):
        return sheet
    lines = np.arange(sheet.lines[0], sheet.lines[-1] + 1)
    steps = sheet.cells[0].clear(len(lines)).scatter(sheet.lines - lines[0], sheet.cells[0])
    return replace(sheet, cells=[steps], lines=lines, n_empty=0)


def sheets_of(files: Sequence[File], layout: Layout) -> Iterator[Sheet]:
    """Text, Parquet and NumPy files come in pieces, and any other whole. Each sheet has rows."""
    notes, names, bare = list(files[0].notes), set[str](), list[tuple[File, Sheet]]()
    for file, sheet in _pieces(files, layout):
        if not len(sheet.lines):
            bare.append((file, sheet))
            continue
        names = names or set(map(plain_name, sheet.names))
        if extra := [repr(name) for name in sheet.names if plain_name(name) not in names]:
            named = listing("column", extra)
            notes.append(f"Left out {named} of {file.name}, which the first file lacks.")
        name = file.name if len(files) > 1 else ""
        yield replace(sheet, notes=notes + sheet.notes, file=name)
        notes = []
    for file, sheet in bare:  # a header alone is no fault, if it is the others'
        if not names or (sheet.names and not names <= set(map(plain_name, sheet.names))):
            raise InputError(f"{file.name} has no rows of numbers.")


def _pieces(files: Sequence[File], layout: Layout) -> Iterator[tuple[File, Sheet]]:
    if files[0].begins(PARQUET):
        for piece in pieces_of(files):
            frame, size = piece.read(), chunks.CHUNK_CELLS // 4
            for first in range(0, frame.height, size):
                some, index = frame.slice(first, size), stored_index(piece.file)
                yield piece.file, typed(some, layout, piece.first_row + first, index)
        return
    for file in files:
        is_array = file.begins(NUMPY)
        with file.opened() as stream:
            for span in spans_of(np.load(file.path, "r")) if is_array else ():
                yield file, _of_array(np.load(file.path, "r")[span], layout, span.start)
            for sheet in () if is_array else _of_stream(stream, layout, file.path, in_blocks=True):
                yield file, sheet


def spans_of(array: np.ndarray) -> list[slice]:
    size = max(chunks.CHUNK_CELLS // max(array[:1].size, 1), 1)
    return [slice(i, min(i + size, len(array))) for i in range(0, len(array), size)]


def _of_stream(stream: IO[bytes], layout: Layout, path: str, in_blocks: bool) -> Iterator[Sheet]:
    head, _ = stream.read(1000), stream.seek(0)
    if head.startswith(GZIP):
        yield from _of_stream(gzip.GzipFile(fileobj=stream), layout, path, in_blocks)  # type: ignore[arg-type]
        return
    form = next(_FORMATS.finditer(head)).lastgroup
    if layout.sheet is not None and form != "workbook":
        raise InputError("--sheet is for workbooks, and it is none.")
    match form:
        case "text":
            blocks = blocks_of(stream) if in_blocks else iter([stream.read()])
            yield from only_data(read_delimited(blocks, layout))
        case "workbook":
            yield from only_data(iter([read_workbook(stream.read(), layout)]))
        case "numpy":
            yield _of_array(np.load(io.BytesIO(stream.read()), allow_pickle=False), layout)
        case "parquet":
            of_pandas = pl.read_parquet_metadata(content := stream.read()).get("pandas", "{}")
            index = json.loads(of_pandas).get("index_columns", [])
            yield typed(pl.read_parquet(content), layout, index=index)
        case "json" if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"["):
            yield typed(pl.read_json(stream.read(), infer_schema_length=None), layout)
        case "json":
            content = stream.read().removeprefix(b"\xef\xbb\xbf")
            sheet = typed(pl.read_ndjson(content, infer_schema_length=None), layout)
            yield replace(sheet, form="json lines", content=content)
        case _:
            yield read_statistical(stream.read(), str(form), Path(path), layout)


def _of_array(array: np.ndarray, layout: Layout, skipped: int = 0) -> Sheet:
    if array.dtype.names:
        return typed(pl.DataFrame({n: array[n] for n in array.dtype.names}), layout, skipped)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or not array.size:
        raise InputError(f"Expected rows by columns, and got {array.dtype} {array.shape}.")
    columns = array.reshape(len(array), -1).T
    layout.check_width(len(columns))
    native = columns.astype(columns.dtype.newbyteorder("="), copy=False)
    return typed(pl.DataFrame({str(j): own for j, own in enumerate(native, 1)}), layout, skipped)
