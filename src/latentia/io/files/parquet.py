"""Parquet files as runs of row groups, each of which can be read alone."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from latentia.core.reduce import open_workers
from latentia.data import chunks
from latentia.errors import InputError
from latentia.io.files.listing import File

BUFFER_BYTES = 1 << 20
LARGEST_GROUP = 8  # chunks' worth; a larger row group can be read only from its start


class RowGroups(NamedTuple):
    file: File
    first_row: int
    n_rows: int
    read: Callable[[], pl.DataFrame]
    is_lasting: bool  # whether it can be read again, at any time


def stored_index(file: File) -> list[Any]:
    """The columns in which pandas or Dask kept a frame's index."""
    of_pandas = _footer(file).schema.to_arrow_schema().pandas_metadata or {}
    return list(of_pandas.get("index_columns", []))


def count_cells(file: File) -> int:
    return int(_footer(file).num_rows * _footer(file).num_columns)


def pieces_of(files: Sequence[File], columns: Sequence[str] | None = ()) -> Iterator[RowGroups]:
    """Of the `columns`, which every file must have, or by default of each file's own.

    None is all but a stored index, and then every file must have the same.
    """
    with open_workers(16) as workers:  # each waits for a disk or a network
        kinds = workers.map(lambda i: _kinds(files[i]), len(files))
    filled = [(file, own) for file, own in zip(files, kinds, strict=True) if own]
    if not filled:
        raise InputError(f"There are no rows in {files[0].name}.")
    if columns is None:
        (head, shared), index = filled[0], stored_index(filled[0][0])
        for file, name in ((f, name) for f, own in filled for name in own if name not in shared):
            raise InputError(
                f"{file.name} has a column {name!r}, which {head.name} lacks. Name those to use."
            )
        columns = [name for name in shared if name not in index]
    _check(filled, columns)
    of_folders = {
        name: _folder_type([file.folders.get(name) or "0" for file, _ in filled])
        for name in {name for file, _ in filled for name in file.folders}
    }
    for file, own in filled:
        names = list(columns or own)
        most = max(chunks.CHUNK_CELLS // len(names), 1)
        first, framed = 0, partial(_framed, file, names, of_folders)
        for groups, n_rows in _runs(_footer(file), most):
            if n_rows <= LARGEST_GROUP * most:
                yield RowGroups(
                    file, first, n_rows, partial(_read, framed, file, groups, names), True
                )
                first += n_rows
                continue
            for frame in map(framed, _batches(file, groups, names, most)):
                yield RowGroups(file, first, frame.height, frame.clone, False)
                first += frame.height


def _check(filled: Sequence[tuple[File, dict[str, str]]], columns: Sequence[str]) -> None:
    known: dict[str, tuple[str, str]] = {}
    for file, kinds in filled:
        if absent := [name for name in columns if name not in kinds]:
            raise InputError(f"{file.name} has no column {absent[0]!r}, but {list(kinds)!r:.300}.")
        for name in filter(kinds.get, columns):
            kind, other = known.setdefault(name, (kinds[name], file.name))
            if kind != kinds[name]:
                raise InputError(
                    f"Column {name!r} holds {kinds[name]} in {file.name}, and {kind} in {other}."
                )


@lru_cache(64)
def _footer(file: File) -> Any:
    with file.opened() as stream:
        return parquet.read_metadata(stream)


def _kinds(file: File) -> dict[str, str]:
    """What each column holds, or "" if nothing. A file with no rows has none."""
    schema = (footer := _footer(file)).schema.to_arrow_schema()
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"The columns of {file.name} must have different names.")
    empty = {
        footer.schema.column(j).path for j in range(footer.num_columns) if _is_empty(footer, j)
    }
    stored = {field.name: "" if field.name in empty else _kind(field.type) for field in schema}
    return stored | {n: "" for n in file.folders if n not in stored} if footer.num_rows else {}


def _is_empty(footer: Any, column: int) -> bool:
    parts = (footer.row_group(i).column(column) for i in range(footer.num_row_groups))
    return all(own.statistics and own.statistics.null_count == own.num_values for own in parts)


def _folder_type(values: list[str]) -> Any:
    """Numbers, unless that would lose a leading zero or a long code's last digits."""
    whole = r"-?(0|[1-9][0-9]{0,17})"
    kinds = {whole: pl.Int64, whole + r"(\.[0-9]+)?": pl.Float64}
    fitting = (kind for form, kind in kinds.items() if all(re.fullmatch(form, v) for v in values))
    return next(fitting, pl.String)


def _kind(kind: Any) -> str:
    kind = getattr(kind, "value_type", kind) if pa.types.is_dictionary(kind) else kind
    types = pa.types
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "numbers"
    return "" if types.is_null(kind) else "text" if "string" in str(kind) else str(kind)


def _runs(footer: Any, most: int) -> Iterator[tuple[list[int], int]]:
    groups, n_rows = list[int](), 0
    for group in range(footer.num_row_groups):
        size = footer.row_group(group).num_rows
        if n_rows and n_rows + size > most:
            yield groups, n_rows
            groups, n_rows = [], 0
        groups, n_rows = [*groups, group], n_rows + size
    if n_rows:
        yield groups, n_rows


def _reader(file: File, stream: Any) -> Any:
    """From a disk, a little at a time. From further off, in few requests."""
    is_near = getattr(file.system, "local_file", False)
    return parquet.ParquetFile(
        stream, metadata=_footer(file), page_checksum_verification=True,
        buffer_size=BUFFER_BYTES * is_near, pre_buffer=not is_near,
    )  # fmt: skip


def _read(
    framed: Callable[[Any], pl.DataFrame], file: File, groups: list[int], names: list[str]
) -> pl.DataFrame:
    if groups[0] == 0:  # or the room that the last pass's threads held stays unused
        pa.default_memory_pool().release_unused()
    with file.opened() as stream:
        return framed(_reader(file, stream).read_row_groups(groups, names, use_threads=False))


def _batches(file: File, groups: list[int], names: list[str], size: int) -> Iterator[Any]:
    with file.opened() as stream:
        yield from _reader(file, stream).iter_batches(size, groups, names)


def _framed(file: File, names: list[str], of_folders: dict[str, Any], table: Any) -> pl.DataFrame:
    frame = pl.DataFrame(table)
    if implied := [name for name in names if name not in frame]:
        size = table.num_rows
        frame = frame.with_columns(
            pl.repeat(file.folders[name], size, dtype=pl.String, eager=True)
            .cast(of_folders[name])
            .alias(name)
            for name in implied
        )
    return frame[names]
