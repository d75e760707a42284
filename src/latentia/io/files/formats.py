"""From a path to a sheet. A format is known by its first bytes, whatever the file is called."""

import gzip
import io
import re
import sys
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from latentia.errors import InputError
from latentia.io.files.delimited import HEAD_BYTES, read_delimited
from latentia.io.files.sheet import Layout, Sheet, Source, about_empty
lazy from latentia.io.files.workbooks import read_workbook

PARQUET, NUMPY, _WORKBOOKS = b"PAR1", b"\x93NUMPY", (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
_TYPED_NUMBERS = re.compile(r"[-+.\deE]+([,;\s]+[-+.\deE]+)+[,;\s]*")


def read_sheet(path: Path, layout: Layout) -> Sheet:
    """`path` may be "-" for standard input, or be itself a list of numbers."""
    sheet = read_source(_open(path), layout)
    if not (layout.in_time and len(sheet.names) == 1):
        return replace(sheet, notes=sheet.notes + about_empty(sheet.n_empty), n_empty=0)
    lines = np.arange(sheet.lines[0], sheet.lines[-1] + 1)
    steps = sheet.cells[0].clear(len(lines)).scatter(sheet.lines - lines[0], sheet.cells[0])
    return replace(sheet, cells=[steps], lines=lines, n_empty=0)


def read_source(source: Source, layout: Layout) -> Sheet:
    head = source.head
    try:
        if head.startswith(_WORKBOOKS):
            return read_workbook(source, layout)
        if layout.sheet is not None:
            raise InputError(f"--sheet is for workbooks, and {source.name} is none.")
        if head.startswith(PARQUET):
            return typed(pl.read_parquet(source.path or source.read(), glob=False), layout)
        if head.startswith(NUMPY):
            return from_array(np.load(io.BytesIO(source.read()), allow_pickle=False), layout)
        if found := _JSON.match(head):
            read = pl.read_json if found[2] else pl.read_ndjson
            content = io.BytesIO(source.read()[found.end(1) if found[1] else 0 :])
            sheet = typed(read(content, infer_schema_length=None), layout)
            return sheet if found[2] else replace(sheet, source=source)
        return read_delimited(source, layout)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, ValueError, EOFError, OSError) as error:
        raise InputError(f"Cannot read {source.name}: {str(error).splitlines()[0]}") from None


def is_delimited(head: bytes) -> bool:
    """And in an encoding, unlike UTF-16, in which its lines can be cut apart as bytes."""
    is_other = head.startswith((PARQUET, NUMPY, *_WORKBOOKS)) or _JSON.match(head)
    return not is_other and b"\0" not in head and b"\n" in head


def is_typed_list(name: str) -> bool:
    """Whether it is itself the data, in place of a file's name."""
    return bool(_TYPED_NUMBERS.fullmatch(name)) and (len(name) > 200 or not Path(name).exists())


def _open(path: Path) -> Source:
    name, is_file = "standard input" if str(path) == "-" else str(path), False
    try:
        if str(path) == "-":
            head = sys.stdin.buffer.read()
        elif is_typed_list(name):
            name, head = "the list", name.encode()
        else:
            with path.open("rb") as stream:
                head = stream.read(HEAD_BYTES if (is_file := path.is_file()) else -1)
        if head.startswith(b"\x1f\x8b"):
            head, is_file = gzip.decompress(path.read_bytes() if is_file else head), False
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or error}."
        ) from None
    if is_file:
        return Source(name, head, cache(path.read_bytes), str(path.resolve()))
    return Source(name, head[:HEAD_BYTES], lambda: head, None)


def from_array(array: np.ndarray, layout: Layout, skipped: int = 0) -> Sheet:
    if array.dtype.names:
        return typed(
            pl.DataFrame({name: array[name] for name in array.dtype.names}), layout, skipped
        )
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or not array.size:
        raise InputError(
            f"Expected rows by columns of numbers, and got {array.dtype} {array.shape}."
        )
    columns = array.reshape(len(array), -1).T
    layout.check_width(len(columns))
    native = columns.astype(columns.dtype.newbyteorder("="), copy=False)
    return typed(
        pl.DataFrame({str(j + 1): column for j, column in enumerate(native)}), layout, skipped
    )


def typed(frame: pl.DataFrame, layout: Layout, skipped: int = 0) -> Sheet:
    if not frame.height:
        raise InputError("The file has no rows.")
    layout.check_width(frame.width)
    flat = frame.select(pl.nth([j for j, kind in enumerate(frame.dtypes) if _is_flat(kind)]))
    notes = [
        f"Left out {name!r}: its cells are not single values."
        for name in frame.columns
        if name not in flat
    ]
    cells = [
        c if c.dtype.is_numeric() else c.cast(pl.String).str.strip_chars().replace("", None)
        for c in flat
    ]
    lines = np.arange(skipped + 1, skipped + frame.height + 1)
    return Sheet(flat.columns, cells, lines, notes, line_noun="row", frame=frame)


def _is_flat(kind: pl.DataType) -> bool:
    return not (kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Object))
