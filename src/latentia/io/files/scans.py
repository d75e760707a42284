"""`lt.scan`."""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from latentia.core.forks import require_polars
from latentia.core.reduce import ahead
from latentia.core.text import count
from latentia.core.tree import Array
from latentia.data.chunks import Call, Chunks
from latentia.data.device import device_chunks
from latentia.data.frames import as_table
from latentia.data.outputs import as_frame, decoded
from latentia.data.table import Table
from latentia.errors import InputError, InputTypeError
from latentia.io.files.formats import NUMPY, PARQUET, sheets_of, spans_of
from latentia.io.files.listing import File, files_of, naming
from latentia.io.files.reading import Reading, opening
from latentia.io.files.sheet import Layout, Sheet, typed
from latentia.io.files.spool import Spool
lazy from latentia.io.files.parquet import pieces_of

type Folder = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Chunks):
    """Rows that are read in chunks, as `lt.scan` returns them. Pass it to `fit` as X.

    A loop over it gives each chunk as a Polars data frame, or as an array of shape
    (n_chunk_rows, n_columns) if the source is arrays. A scan of one column gives 1-D arrays.
    """

    is_column: bool = False

    @property
    def n_rows(self) -> int:
        """The number of rows in all the chunks."""
        return sum(self.sizes)

    def as_users(self) -> Self:
        """The same rows, with each chunk in the form that a loop or your own model gets.

        Returns
        -------
        Scan
        """
        return self.map(partial(_as_users, self.is_column))

    def __repr__(self) -> str:
        return f"<scan of {count(self.n_rows, 'row')} in {count(len(self.items), 'chunk')}>"


def scan(
    source: Any,
    columns: Sequence[str] | Sequence[int] | str | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    folder: Folder = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
) -> Scan:
    """An X that is read a chunk at a time, and so may be larger than memory.

    Parameters
    ----------
    source : path, list of paths, or array
        Files that the command reads: one, a folder, or a pattern such as "rows/*.parquet". An
        address such as "s3://..." needs fsspec's package for it. An array may be memory-mapped.
    columns : list, str or None
        Names, or an array's positions. None is all. One name alone gives your own model 1-D arrays.
    storage_options : dict or None
        For fsspec's file system, such as its keys.
    folder : path or None
        Where parsed text is kept, for as long as the scan lives. By default, the temporary folder.
    separator, decimal, encoding, header, sheet
        As the command's options, for a file that leaves them unclear.

    Returns
    -------
    Scan
        It stands for a table of shape (n_rows, n_columns).

    Examples
    --------
    >>> import numpy as np
    >>> import latentia as lt
    >>> rows = lt.scan(np.random.default_rng(0).normal(5, 1, (1000, 2)))
    >>> rows
    <scan of 1,000 rows in 1 chunk>
    >>> lt.GaussianMixture(1).fit(rows).means_.round()
    array([[5., 5.]])
    """
    is_column = isinstance(columns, str | int)
    chosen: Any = None if columns is None else [columns] if is_column else list(columns)
    if chosen is not None and not 0 < len(set(chosen)) == len(chosen):
        raise InputError(f"columns must name each of some columns once, not {columns!r:.100}.")
    if isinstance(source, np.ndarray):
        return _of_arrays([(source, None)], chosen, is_column)
    if device_chunks(source):
        raise InputTypeError("A JAX array needs no scan. As X, it is read a chunk at a time.")
    files = files_of(source, storage_options)
    if files[0].begins(NUMPY):
        return _of_arrays([(_mapped(file), file) for file in files], chosen, is_column)
    require_polars()
    if not all(isinstance(name, str) for name in chosen or ()):
        raise InputTypeError(f"The columns of {files[0].name} go by name, not by {columns!r:.60}.")
    if files[0].begins(PARQUET):
        found = of_parquet(files, chosen, _of_frame, folder)
    else:
        layout = Layout(separator, decimal, encoding, header, sheet, wanted=chosen or ())
        first = opening(sheets_of(files, layout), chosen or ["*"])
        reading = Reading.of(first, layout, chosen or first.names)
        sheets = sheets_of(files, reading.layout)
        found = of_sheets(
            sheets if chosen else map(partial(_alike, first), sheets), reading, folder
        )
    return replace(found, is_column=is_column)


def _alike(first: Sheet, sheet: Sheet) -> Sheet:
    if len(sheet.names) > len(first.names):
        raise InputError(f"{sheet.file} has more columns than {first.file}. Name those to use.")
    return sheet


class _Builder:
    """With several files, rows are numbered through them all, and named by their own numbers."""

    def __init__(self, folder: Folder) -> None:
        self.spool, self._items, self._sizes = Spool(folder), list[Call](), list[int]()
        self._file, self._offset, self._end = "", 0, 0

    def numbering(self, file: str, last_line: int) -> Callable[[Table], Table]:
        """`file` is its name, if it is one of several."""
        if file != self._file or self._offset + last_line < self._end:
            self._file, self._offset = file, self._end
        self._end = self._offset + last_line + 1
        return partial(_renumbered, self._offset, ((self._offset, file),) * bool(file))

    def add(self, item: Call, n_rows: int) -> None:
        self._items.append(item)
        self._sizes.append(n_rows)

    def scan(self) -> Scan:
        if not self._items:
            raise InputError("The data has no rows.")
        return Scan(self._items, self._sizes, self.spool)


def _renumbered(offset: int, files: tuple[tuple[int, str], ...], table: Table) -> Table:
    if not files:
        return table
    if isinstance(lines := table.lines, range):
        return replace(table, lines=range(lines.start + offset, lines.stop + offset), files=files)
    return replace(table, lines=np.asarray(lines, np.int64) + offset, files=files)


def of_parquet(
    files: Sequence[File],
    columns: Sequence[str] | None,
    convert: Callable[[pl.DataFrame, int], Table],
    folder: Folder,
) -> Scan:
    """`convert` takes a frame, and the number of rows before it in its file."""
    builder = _Builder(folder)
    for file, first, n_rows, read, is_lasting in pieces_of(files, columns):
        number = builder.numbering(file.name * (len(files) > 1), first + n_rows)
        make = partial(_converted, file.name, partial(_by_polars, read), convert, first, number)
        builder.add(Call(make) if is_lasting else builder.spool.keep(make()), n_rows)
    return builder.scan()


def _by_polars(read: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    require_polars()
    return read()


def _converted(
    name: str,
    read: Callable[[], Any],
    convert: Callable[[Any, int], Table],
    first: int,
    number: Callable[[Table], Table],
) -> Table:
    with naming(name):
        return number(convert(read(), first))


def _of_frame(frame: Any, first: int) -> Table:
    table = as_table(frame, mixed=True, dates=True)
    return replace(table, lines=range(first, first + table.n_rows), line_noun="row")


def by_reading(reading: Reading, frame: pl.DataFrame, first: int) -> Table:
    return reading.read(typed(frame, reading.layout, first), is_noted=False).table


def of_sheets(sheets: Iterator[Sheet], reading: Reading, folder: Folder) -> Scan:
    builder = _Builder(folder)
    words = {j: () for j, column in enumerate(reading.columns) if column.is_words}
    for table, sheet, _ in map(reading.read, ahead(sheets)):
        table = builder.numbering(sheet.file, int(sheet.lines[-1]))(table)
        if table.n_rows:  # a column of words is one even where it has none
            table = replace(table, library="polars", levels=words | table.levels)
            builder.add(builder.spool.keep(table), table.n_rows)
    return builder.scan()


def _mapped(file: File) -> Array:
    with file.opened():
        return np.asarray(np.load(file.path, "r"))


def _of_arrays(
    arrays: Sequence[tuple[Array, File | None]], columns: list[int] | None, is_column: bool
) -> Scan:
    builder, shape = _Builder(None), arrays[0][0].shape
    width = shape[1] if len(shape) == 2 else 1
    if len(shape) not in (1, 2) or not set(columns or ()) <= set(range(width)):
        raise InputError(f"Expected rows by columns {columns or ''}, and got the shape {shape}.")
    for array, file in arrays:
        if file and array.shape[1:] != shape[1:]:
            raise InputError(f"{file.name} has the shape {array.shape}, unlike {shape} before it.")
        name = file.name if file else "the array"
        for span in spans_of(array):
            read = partial(_slice, file or array, span, columns)
            number = builder.numbering(name * (len(arrays) > 1), span.stop)
            make = partial(_converted, name, read, _of_frame, span.start, number)
            builder.add(Call(make), span.stop - span.start)
    return replace(builder.scan(), is_column=is_column or len(shape) == 1)


def _slice(source: Array | File, span: slice, columns: list[int] | None) -> Array:
    """A copy, after which the pages that were mapped for it count as the process's no more."""
    array = _mapped(source) if isinstance(source, File) else source
    rows = (array[span] if columns is None or array.ndim == 1 else array[span, columns]).copy()
    if getattr(array, "mode", "c") != "c" and hasattr(mmap, "MADV_DONTNEED"):
        for mapping in _bases(array):
            if isinstance(mapping, mmap.mmap):
                mapping.madvise(mmap.MADV_DONTNEED)
    return rows


def _bases(array: Any) -> Iterable[Any]:
    while (array := getattr(array, "base", None)) is not None:
        yield array


def _as_users(is_column: bool, table: Table) -> Any:
    columns = [
        decoded(table, j) if j in table.levels else table.as_stored(j)
        for j in range(table.n_columns)
    ]
    if is_column:
        return columns[0]
    if table.names is None:
        return table.blocks[0]
    return as_frame(dict(zip(map(str, table.keys), columns, strict=True)), "polars")
