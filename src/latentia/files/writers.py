"""Pieces of a table, written one after another into a file that appears whole or not at all."""

import gzip
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from latentia.errors import InputError
from latentia.reduce import ahead
from latentia.writing import write_whole

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet", ".jsonl", ".npy")


def ending_of(path: Path | None) -> str:
    """That of the format, whether or not it is packed. Standard output takes CSV."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ".csv"


def write_bytes(pieces: Iterable[bytes], path: Path | None) -> None:
    _write(lambda stream: stream.writelines(pieces), path)


def write_frames(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    ending, frames = ending_of(path), _in_one_order(frames)
    try:
        if ending in (*TEXT_ENDINGS, ".jsonl") or path is None:
            write_bytes((_as_text(f, ending, not i) for i, f in enumerate(frames)), path)
        elif ending == ".xlsx":
            from latentia.files.workbooks import write_workbook  # noqa: PLC0415 - slow to load

            write_whole(path, partial(write_workbook, frames))
        else:
            _write(partial(_npy if ending == ".npy" else _parquet, frames, path.parent), path)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"These columns do not fit a {ending} file, so choose another format. "
            f"{str(error).splitlines()[0]}"
        ) from None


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


def _in_one_order(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    names: list[str] = []
    for frame in frames:
        names = names or frame.columns
        if odd := set(names) ^ set(frame.columns):
            raise InputError(f"Only some files have a column {min(odd)!r}. Copy them one by one.")
        yield frame[names]


def _as_text(frame: pl.DataFrame, ending: str, is_first: bool) -> bytes:
    content = io.BytesIO()
    if ending == ".jsonl":
        frame.write_ndjson(content)
    else:
        frame.write_csv(
            content, separator="\t" if ending == ".tsv" else ",", include_header=is_first
        )
    return content.getvalue()


@contextmanager
def _of_one_type(
    frames: Iterator[pl.DataFrame], near: Path
) -> Iterator[tuple[int, Iterator[pl.DataFrame]]]:
    """A column of whole numbers may have a fraction further on, so all first wait on disk."""
    if len(first := list(islice(frames, 2))) == 1:
        yield first[0].height, iter(first)
        return
    with tempfile.TemporaryFile(dir=near) as waiting:
        sizes, n_rows, kinds = [], 0, first[0].clear()
        for frame in chain(first, frames):
            frame.write_ipc(content := io.BytesIO())
            sizes.append(waiting.write(content.getbuffer()))
            n_rows += frame.height
            kinds = pl.concat([kinds, frame.clear()], how="vertical_relaxed")
        waiting.seek(0)
        yield n_rows, (pl.read_ipc(waiting.read(size)).cast(kinds.schema) for size in sizes)


def _npy(frames: Iterator[pl.DataFrame], near: Path, stream: IO[bytes]) -> None:
    with _of_one_type((frame.cast(pl.Float64) for frame in frames), near) as (n_rows, alike):
        first = next(alike)
        header = {"descr": np.dtype(float).str, "fortran_order": False}
        np.lib.format.write_array_header_1_0(stream, header | {"shape": (n_rows, first.width)})
        stream.writelines(frame.to_numpy().tobytes() for frame in chain([first], alike))


def _parquet(frames: Iterator[pl.DataFrame], near: Path, stream: IO[bytes]) -> None:
    from pyarrow import parquet  # noqa: PLC0415 - slow to load

    with _of_one_type(frames, near) as (_, alike):
        first = next(tables := (frame.to_arrow() for frame in alike))
        words = [field.name for field in first.schema if "string" in str(field.type)]
        with parquet.ParquetWriter(stream, first.schema, use_dictionary=words) as writer:
            for table in chain([first], ahead(tables)):
                writer.write_table(table)
