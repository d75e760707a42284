"""A user's numbers, checked and named but not copied."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.errors import InputError, InputTypeError
from latentia.text import listing
from latentia.tree import Array

LARGEST_VALUE = 1e100  # squares, and sums of squares, must stay finite


@dataclass(frozen=True)
class Table:
    """Numeric columns of one length."""

    blocks: tuple[Array, ...]
    """Side by side, each (rows, columns), of any real dtype and layout."""
    names: tuple[str, ...] | None = None
    lines: Array | None = None
    """Where each row stands in its file, if it came from one."""

    @property
    def n_rows(self) -> int:
        return len(self.blocks[0])

    @property
    def n_columns(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def copy_rows(self, rows: slice | Array, out: Array) -> None:
        """Write `rows` into `out`, which is (columns, rows)."""
        first = 0
        for block in self.blocks:
            out[first : first + block.shape[1]] = block[rows].T
            first += block.shape[1]

    def read(self, rows: slice | Array = slice(None)) -> Array:
        """A float64 copy of `rows`, (columns, rows)."""
        count = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        out = np.empty((self.n_columns, count))
        self.copy_rows(rows, out)
        return out

    def select(self, columns: Sequence[int]) -> "Table":
        if list(columns) == list(range(self.n_columns)):
            return self
        single = [block[:, j : j + 1] for block in self.blocks for j in range(block.shape[1])]
        names = self.names and tuple(self.names[j] for j in columns)
        return replace(self, blocks=tuple(single[j] for j in columns), names=names)

    def label(self, column: int) -> str:
        """A column's heading."""
        return self.names[column] if self.names else f"column {column}"

    def name_columns(self, columns: Sequence[int] | Array) -> str:
        names = [repr(self.names[j]) if self.names else str(j) for j in columns]
        return listing("column", names)

    def name_rows(self, rows: Sequence[int] | Array) -> str:
        if self.lines is None:
            return listing("row", [str(row) for row in rows])
        return listing("line", [str(self.lines[row]) for row in rows])

    def refuse_unusable(self, values: Array, first_row: int) -> None:
        """Raise for the first cell of `values`, (columns, rows), that is missing or too large."""
        if values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE:
            return
        row, column = np.argwhere(~(np.abs(values.T) <= LARGEST_VALUE))[0]
        value = values[column, row]
        place = f"{self.name_columns([column])}, {self.name_rows([first_row + row])}"
        if np.isnan(value):
            raise InputError(f"The value in {place} is missing (NaN). Fill it in or drop the row.")
        if np.isinf(value):
            raise InputError(f"The value in {place} is {value}. Every value must be finite.")
        raise InputError(
            f"The value in {place} is {value:g}, past the limit of ±{LARGEST_VALUE:g}. "
            "Correct it, or use larger units."
        )


def as_table(data: Any) -> Table:
    """Take an array, nested lists, or a pandas, Polars or Arrow table. 1-D input is one column."""
    if isinstance(data, Table):
        return data
    table = None if isinstance(data, np.ndarray | list | tuple) else _from_frame(data)
    table = table or _from_array(data)
    if table.n_rows == 0:
        raise InputError("The data has no rows.")
    return table


def matching(data: Any, names: Sequence[str] | None, n_columns: int, owner: str) -> Table:
    """`data` with the columns that `owner` was fitted to, in their order."""
    table = as_table(data)
    if names and table.names:
        if set(names) != set(table.names):
            raise InputError(
                f"The model was fitted to the columns {list(names)}, and X has {list(table.names)}."
            )
        return table.select([table.names.index(name) for name in names])
    if table.n_columns != n_columns:
        hint = " Reshape your data: one row is X.reshape(1, -1)." * (table.n_columns == 1)
        raise InputError(
            f"X has {table.n_columns} features, but {owner} is expecting {n_columns} features "
            f"as input.{hint}"
        )
    return table


def _from_frame(data: Any) -> Table | None:
    import narwhals as nw  # noqa: PLC0415 - arrays need not pay for this import

    try:
        frame = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The table's column names must differ. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputTypeError("The table is lazy. Collect it into memory first.")
    if not isinstance(frame, nw.Series | nw.DataFrame):
        return None
    columns = [frame] if isinstance(frame, nw.Series) else list(frame.iter_columns())
    if not columns:
        raise InputError("The table has no columns.")
    names = tuple(column.name for column in columns)
    named = all(isinstance(name, str) and name for name in names)
    blocks = tuple(
        (c.cast(nw.Float64) if c.dtype.is_numeric() and c.null_count() else c).to_numpy()[:, None]
        for c in columns
    )
    return _numeric(Table(blocks, names if named else None))


def _from_array(data: Any) -> Table:
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(data):
        raise InputTypeError("The data is sparse, and must be dense: pass X.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(np.ma.getmaskarray(data), np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"The rows must all have one length: {error}") from None
    if array.ndim == 0:
        raise InputTypeError(f"Expected an array or a table, and got {type(data).__name__}.")
    if array.ndim > 2:
        raise InputError(f"Expected rows by columns, and got an array of shape {array.shape}.")
    if array.ndim == 2 and array.shape[1] == 0:
        raise InputError(
            f"The data has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return _numeric(Table((array[:, None] if array.ndim == 1 else array,)))


def _numeric(table: Table) -> Table:
    """Convert any blocks of objects or text, or name the cell that is not a number."""
    blocks, first = [], 0
    for block in table.blocks:
        where = table.name_columns([first])
        if block.dtype.kind == "c":
            raise InputTypeError(f"Complex data not supported, as in {where}.")
        if block.dtype.kind in "mMV":
            raise InputTypeError(f"The values in {where} are {block.dtype}. Make them numbers.")
        try:
            blocks.append(block if block.dtype.kind in "biuf" else block.astype(np.float64))
        except (TypeError, ValueError, OverflowError):
            for (row, column), cell in np.ndenumerate(block.astype(object)):
                _refuse_cell(table, cell, row, first + column)
            raise
        first += block.shape[1]
    return replace(table, blocks=tuple(blocks))


def _refuse_cell(table: Table, cell: Any, row: int, column: int) -> None:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError) as error:
        place = f"{table.name_columns([column])}, {table.name_rows([row])}"
        detail = "" if isinstance(error, ValueError) else f" ({error})"
        raise InputTypeError(f"{cell!r:.60} in {place} is not a number{detail}.") from None
