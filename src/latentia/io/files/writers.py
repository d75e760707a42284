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
lazy from pyarrow import parquet

from latentia.core.reduce import ahead
from latentia.core.writing import write_whole
from latentia.errors import InputError
lazy from latentia.io.files.workbooks import write_workbook

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet", ".jsonl", ".npy")
AS_SPELT = "\x1f as spelt"  # ends the name of a column's text, which is used if any piece has words


def ending_of(path: Path | None) -> str:
    """That of the format, whether or not it is packed. Standard output takes CSV."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ".csv"


def write_bytes(pieces: Iterable[bytes], path: Path | None) -> None:
    _write(lambda stream: stream.writelines(pieces), path)


def write_frames(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    ending = ending_of(path)
    try:
        with _of_one_type(_in_one_order(frames), path and path.parent) as (n_rows, alike):
            if ending in (*TEXT_ENDINGS, ".jsonl") or path is None:
                write_bytes((_as_text(f, ending, not i) for i, f in enumerate(alike)), path)
            elif ending == ".xlsx":
                write_whole(path, partial(write_workbook, alike))
            else:
                _write(
                    partial(_npy, n_rows, alike) if ending == ".npy" else partial(_parquet, alike),
                    path,
                )
    except OSError as error:
        if path is None:
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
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
    frames: Iterator[pl.DataFrame], near: Path | None
) -> Iterator[tuple[int, Iterator[pl.DataFrame]]]:
    """A column of whole numbers may have a fraction or a word further on, so all wait on disk."""
    if len(first := list(islice(frames, 2))) == 1:
        yield first[0].height, iter([first[0].drop(pl.selectors.ends_with(AS_SPELT))])
        return
    with tempfile.TemporaryFile(dir=near) as waiting:
        sizes, n_rows, kinds, schema = [], 0, pl.DataFrame(), first[0].schema
        for frame in chain(first, frames):
            n_rows += frame.height
            frame.write_ipc(content := io.BytesIO())
            sizes.append(waiting.write(content.getbuffer()))
            filled = pl.DataFrame([own.clear() for own in frame if own.count()])
            kinds = pl.concat([kinds, filled], how="diagonal_relaxed")
        waiting.seek(0)
        final = {n: kinds.schema.get(n, kind) for n, kind in schema.items() if AS_SPELT not in n}
        yield n_rows, (_cast(pl.read_ipc(waiting.read(size)), final) for size in sizes)


def _cast(frame: pl.DataFrame, kinds: dict[str, pl.DataType]) -> pl.DataFrame:
    def source(name: str) -> pl.Series:
        is_spelt = kinds[name] == pl.String and name + AS_SPELT in frame
        return frame[name + AS_SPELT * is_spelt]

    return pl.DataFrame({name: source(name).cast(kind) for name, kind in kinds.items()})


def _npy(n_rows: int, frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    first, header = next(frames), {"descr": np.dtype(float).str, "fortran_order": False}
    np.lib.format.write_array_header_1_0(stream, header | {"shape": (n_rows, first.width)})
    stream.writelines(f.cast(pl.Float64).to_numpy().tobytes() for f in chain([first], frames))


def _parquet(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    first = next(tables := (frame.to_arrow() for frame in frames))
    words = [field.name for field in first.schema if "string" in str(field.type)]
    with parquet.ParquetWriter(stream, first.schema, use_dictionary=words) as writer:
        for table in chain([first], ahead(tables)):
            writer.write_table(table)
