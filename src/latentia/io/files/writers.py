"""Pieces of a table, written one after another into a file that appears whole or not at all."""

import gzip
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
lazy from pyarrow import parquet

from latentia.core.reduce import ahead
from latentia.core.writing import write_whole
from latentia.errors import InputError
from latentia.io.files.cells import FORMULA
lazy from latentia.io.files.workbooks import check_size, write_workbook

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet", ".jsonl", ".npy")


def ending_of(path: Path | None) -> str:
    """That of the format, whether or not it is packed. Standard output takes CSV."""
    name = path.name.lower() if path else "-.csv"
    return Path(name if name.endswith(".xlsx.gz") else name.removesuffix(".gz")).suffix


def check_room(path: Path | None, n_rows: int, n_columns: int) -> None:
    if ending_of(path) == ".xlsx":
        check_size(n_rows, n_columns)


def inert(text: pl.Series) -> pl.Series:
    """With an apostrophe before what a spreadsheet would run, which our reader takes off."""
    is_number = text.str.contains(r"^[-+]\p{Sc}?[\d.,]+([eE][-+]?\d+)? ?[%\p{Sc}]?$").fill_null(
        False
    )
    return text.zip_with(is_number, text.str.replace(rf"^\s*({FORMULA})", "'$1"))


def write_bytes(pieces: Iterable[bytes], path: Path | None) -> None:
    _write(lambda stream: stream.writelines(pieces), path)


def write_frames(frames: Iterable[pl.DataFrame], n_rows: int, path: Path | None) -> None:
    """They have the same columns and types."""
    first, ending = next(frames := iter(frames)), ending_of(path)
    each = chain([first], frames)
    check_room(path, n_rows, first.width)
    try:
        if path and ending == ".xlsx":
            write_whole(path, partial(write_workbook, {"Sheet": pl.concat(each)}))
        elif ending in (".npy", ".parquet"):
            _write(partial(_npy if ending == ".npy" else _parquet, first, each, n_rows), path)
        else:
            write_bytes((_as_text(frame, ending, not i) for i, frame in enumerate(each)), path)
    except pl.exceptions.PolarsError as error:
        why = str(error).splitlines()[0]
        raise InputError(f"These columns do not fit a {ending} file. {why}") from None


def _write(fill: Callable[[IO[bytes]], object], path: Path | None) -> None:
    def into(draft: Path) -> None:
        with draft.open("wb") as stream:
            if draft.suffix.lower() != ".gz":
                fill(stream)
                return
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                fill(packed)  # type: ignore[arg-type]

    if path is None:
        fill(sys.stdout.buffer)
    else:
        write_whole(path, into)


def _as_text(frame: pl.DataFrame, ending: str, is_first: bool) -> bytes:
    if ending == ".jsonl":
        return frame.write_ndjson().encode()
    words = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    frame = frame.with_columns(inert(own.cast(pl.String)) for own in words)
    frame.columns = inert(pl.Series(frame.columns)).to_list()
    separator = "\t" if ending == ".tsv" else ","
    frame.write_csv(content := io.BytesIO(), separator=separator, include_header=is_first)
    return content.getvalue()


def _npy(first: pl.DataFrame, frames: Iterator[pl.DataFrame], n_rows: int, out: IO[bytes]) -> None:
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (n_rows, first.width)}
    np.lib.format.write_array_header_1_0(out, header)
    out.writelines(frame.cast(pl.Float64).to_numpy().tobytes() for frame in frames)


def _parquet(first: pl.DataFrame, frames: Iterator[pl.DataFrame], _: int, out: IO[bytes]) -> None:
    words = [own.name for own in first if not own.dtype.is_numeric()]
    with parquet.ParquetWriter(out, first[:0].to_arrow().schema, use_dictionary=words) as writer:
        for table in ahead(frame.to_arrow() for frame in frames):
            writer.write_table(table)
