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


class Piece(NamedTuple):
    file: File
    first_row: int
    n_rows: int
    read: Callable[[], pl.DataFrame]
    is_lasting: bool
    """Whether it can be read again, at any time."""


class Dataset:
    """Files with the same columns, in any order."""

    def __init__(self, files: Sequence[File]) -> None:
        with open_workers(16) as workers:  # each waits for a disk or a network
            kinds = workers.map(lambda i: _kinds(files[i]), len(files))
        filled = [i for i, own in enumerate(kinds) if own]
        if not filled:
            raise InputError(f"There are no rows in {files[0].name}.")
        self._files, self._kinds = [files[i] for i in filled], [kinds[i] for i in filled]
        self.names = list(self._kinds[0])
        self._of_folders = {
            name: _folder_type([file.folders.get(name) or "0" for file in self._files])
            for name in self._files[0].folders
        }

    def without_index(self) -> list[str]:
        """All the columns but those in which pandas or Dask kept a frame's index."""
        self._check(None)
        of_pandas = _footer(_Key(self._files[0])).schema.to_arrow_schema().pandas_metadata or {}
        return [name for name in self.names if name not in of_pandas.get("index_columns", [])]

    @property
    def n_cells(self) -> int:
        return sum(_footer(_Key(file)).num_rows for file in self._files) * len(self.names)

    def pieces(self, columns: Sequence[str] | None = None) -> Iterator[Piece]:
        self._check(columns)
        names = list(columns or self.names)
        most = max(chunks.CHUNK_CELLS // len(names), 1)
        for file in self._files:
            first, framed = 0, partial(_framed, file, names, self._of_folders)
            for groups, n_rows in _runs(_footer(_Key(file)), most):
                if n_rows <= LARGEST_GROUP * most:
                    yield Piece(
                        file, first, n_rows, partial(_read, framed, file, groups, names), True
                    )
                    first += n_rows
                    continue
                for frame in map(framed, _batches(file, groups, names, most)):
                    yield Piece(file, first, frame.height, frame.clone, False)
                    first += frame.height

    def _check(self, columns: Sequence[str] | None) -> None:
        known: dict[str, tuple[str, str]] = {}
        for file, kinds in zip(self._files, self._kinds, strict=True):
            if absent := [name for name in columns or self.names if name not in kinds]:
                raise InputError(
                    f"{file.name} has no column {absent[0]!r}, but {list(kinds)!r:.300}."
                )
            if not columns and (extra := [name for name in kinds if name not in self.names]):
                raise InputError(
                    f"{file.name} has a column {extra[0]!r}, which {self._files[0].name} lacks. "
                    "Name the columns to use."
                )
            for name in filter(kinds.get, columns or self.names):
                kind, other = known.setdefault(name, (kinds[name], file.name))
                if kind != kinds[name]:
                    raise InputError(
                        f"Column {name!r} holds {kinds[name]} in {file.name}, and {kind} in "
                        f"{other}."
                    )


class _Key(tuple[str, str]):
    """A file, as it was when it was listed."""

    file: File

    def __new__(cls, file: File) -> _Key:
        key = super().__new__(cls, (file.path, file.stamp))
        key.file = file
        return key


@lru_cache(64)
def _footer(key: _Key) -> Any:
    with key.file.opened() as stream:
        return parquet.read_metadata(stream)


def _kinds(file: File) -> dict[str, str]:
    """What each column holds, or "" if nothing. A file with no rows has none."""
    footer = _footer(_Key(file))
    schema = footer.schema.to_arrow_schema()
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"The columns of {file.name} must have different names.")
    if not footer.num_rows:
        return {}
    empty = {
        footer.schema.column(j).path for j in range(footer.num_columns) if _is_empty(footer, j)
    }
    stored = {field.name: "" if field.name in empty else _kind(field.type) for field in schema}
    return stored | {name: "" for name in file.folders if name not in stored}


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
        stream, metadata=_footer(_Key(file)), page_checksum_verification=True,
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
