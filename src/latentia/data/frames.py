"""From the arrays and frames that users hold to tables."""

import datetime
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd
lazy from scipy.sparse import csr_array, issparse

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.levels import in_order, is_number
from latentia.data.table import Key, Level, Table, exactly, is_long
from latentia.errors import InputError, InputTypeError

DATES = np.dtype("M8[us]")
FEW_ROWS = 3000  # on fewer, calls to a frame's library cost more than copying its cells


def as_table(
    data: Any, *, mixed: bool = False, dates: bool = False, only: Collection[Key] = ()
) -> Table:
    """Take an array, nested lists, a dict of columns, or a pandas, Polars or Arrow table.

    1-D input is one column. Text and sparse matrices are taken only if `mixed`, and dates only
    if `dates`. If any columns are named in `only`, the others are not read.
    """
    table = _table_of(data, mixed, only)
    if not dates:
        refuse_dates(table)
    return table


def refuse_dates(table: Table) -> None:
    if any(block.dtype.kind == "M" for block in table.blocks):
        dated = [j for j in range(table.n_columns) if table.as_stored(j).dtype.kind == "M"]
        raise InputTypeError(
            f"The values in {table.name_columns(dated)} are dates, which are not modelled. Leave "
            "them out, or in a model of steps give one column of them as the time."
        )


def _table_of(data: Any, mixed: bool, only: Collection[Key]) -> Table:
    if isinstance(data, Table):
        return data.select(_wanted(data.keys, only)) if only else data
    if isinstance(data, Chunks):
        raise InputTypeError("This needs rows in memory. Loop over the scan, a chunk at a time.")
    if "pandas" in sys.modules and isinstance(data, pd.Categorical | pd.Index):
        data = pd.Series(data)
    if isinstance(data, np.ndarray | list | tuple) or _is_sparse(data):
        table = _from_array(data, mixed)
    elif isinstance(data, Mapping):
        table = _from_columns(data, mixed, only)
    else:
        table = _from_frame(data, mixed, only) or _from_array(data, mixed)
    if table.n_rows == 0:
        raise InputError("The data has no rows.")
    return table


def matching(table: Table, keys: Sequence[Key], owner: str) -> Table:
    """`table` with the columns that `owner` was fitted to, in their order."""
    if not keys:  # a regression may have no predictors
        return table.select([])
    if isinstance(keys[0], str) and table.keys and isinstance(table.keys[0], str):
        fitted, given = set(keys), set(table.keys)
        if lacking := [repr(key) for key in keys if key not in given]:
            raise InputError(
                f"The data lacks the {listing('column', lacking)}, which {owner} needs."
            )
        if extra := [repr(key) for key in table.keys if key not in fitted]:
            raise InputError(f"The data has the {listing('column', extra)}, which {owner} lacks.")
        position = {key: j for j, key in enumerate(table.keys)}
        return table.select([position[key] for key in keys])
    if table.n_features != len(keys):
        hint = " Reshape your data: one row is X.reshape(1, -1)." * (table.n_features == 1)
        raise InputError(
            f"X has {table.n_features} features, but {owner} is expecting {len(keys)} features "
            f"as input.{hint}"
        )
    return table


def _wanted(keys: Sequence[Key], only: Collection[Key]) -> Sequence[int]:
    """The places of the columns in `only`. If there are none, all, for `matching` to refuse."""
    names = {key for key in only if isinstance(key, str)}
    return [j for j, key in enumerate(keys) if key in names] or range(len(keys))


def _from_frame(data: Any, mixed: bool, only: Collection[Key]) -> Table | None:
    try:
        frame = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The table's column names must differ. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise InputTypeError(
            "The table is lazy. Collect it into memory, or give its files to lt.scan."
        )
    if not isinstance(frame, nw.Series | nw.DataFrame):
        return None
    library = frame.implementation.value
    if isinstance(frame, nw.Series):
        names, columns = labels_of([frame.name]), [frame]
    elif not (headings := frame.columns):
        raise InputError("The table has no columns.")
    elif _is_floats(data, library):
        return as_table(Table((data.to_numpy(),), labels_of(headings), library=library), only=only)
    else:
        names, places = _chosen(headings, only)
        columns = [frame.get_column(headings[j]) for j in places]
    blocks, levels = [], dict[int, tuple[Level, ...]]()
    for j, column in enumerate(columns):
        values, found = _read_column(column, mixed)
        levels |= {j: found} if found else {}
        blocks.append(values[:, None])
    calendar = next(filter(None, map(_calendar, columns)), "")
    table = Table(tuple(blocks), names, levels=levels, library=library, calendar=calendar)
    return _without_objects(table, mixed)


def _calendar(column: Any) -> str:
    """See `Table.calendar`."""
    if column.dtype == nw.Unknown and column.implementation.is_pandas():
        return str(own) if isinstance(own := column.to_native().dtype, pd.PeriodDtype) else ""
    return getattr(column.dtype, "time_zone", None) or ""


def _chosen(
    headings: Sequence[Any], only: Collection[Key]
) -> tuple[tuple[str, ...] | None, Sequence[int]]:
    """The names and the places of the columns to read."""
    if (names := labels_of(headings)) is None:
        return None, range(len(headings))
    places = _wanted(names, only)
    return tuple(names[j] for j in places), places


def _read_column(column: Any, mixed: bool) -> tuple[Array, tuple[Level, ...]]:
    """Numbers, or codes with their levels, or objects that are still to be read."""
    dtype = column.dtype
    if dtype.is_float():
        return column.to_numpy(), ()
    if _calendar(column).startswith("period"):
        return column.to_native().dt.to_timestamp().to_numpy(), ()
    if dtype.is_nested():
        raise InputTypeError(f"Each cell of column {column.name!r} holds several values.")
    if isinstance(dtype, nw.String) and len(column) < FEW_ROWS:
        return np.array(column.to_list(), object), ()
    is_text = mixed and isinstance(dtype, nw.String | nw.Categorical | nw.Enum | nw.Boolean)
    if is_text and (coded := _coded(column)):
        return coded
    is_foreign = isinstance(dtype, nw.Int128 | nw.UInt128 | nw.Decimal) or (
        isinstance(dtype, nw.Boolean) and column.null_count()
    )
    values = (column.cast(nw.Float64) if is_foreign else column).to_numpy()
    is_rounded = values.dtype.kind == "f" and is_long(values)
    # Arrow's array of a dictionary of numbers has one of them in each null's place.
    if is_rounded or (isinstance(dtype, nw.Categorical) and column.null_count()):
        return np.array(column.to_list(), object), ()
    return values, ()


def _is_floats(frame: Any, library: str) -> bool:
    """Whether every column is of floats, and quicker to convert with the others at once."""
    if library == "polars":
        return len(frame) < FEW_ROWS and all(dtype.is_float() for dtype in frame.dtypes)
    return library == "pandas" and set(frame.dtypes.tolist()) == {np.dtype(float)}


def labels_of(names: Sequence[Any]) -> tuple[str, ...] | None:
    """Column names as text, or None if they are only positions or a series has no name."""
    if list(names) in (list(range(len(names))), [None], [""]):
        return None
    if len(labels := tuple(map(str, names))) > len(set(labels)):
        raise InputError(f"The table's column names must differ as text: {list(names)!r:.100}.")
    return labels


def _coded(column: Any) -> tuple[Array, tuple[Level, ...]] | None:
    """Codes and levels, unless the column mixes text with other things."""
    if column.dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy(), (False, True)
    if column.implementation.is_pandas() and column.dtype != nw.String:
        declared = column.to_native().cat
        plain = (v if isinstance(v, str | int | float) else str(v) for v in declared.categories)
        return np.where(declared.codes < 0, np.nan, declared.codes), tuple(plain)
    try:
        seen = column.drop_nulls().unique().to_list()
    except TypeError:
        return None
    if not (seen and all(isinstance(level, str) for level in seen)):
        return None
    levels = _declared(column) or in_order(seen)
    column = column if column.dtype == nw.String else column.cast(nw.String)
    codes = list(map(float, range(len(levels))))
    return column.replace_strict(levels, codes, return_dtype=nw.Float64).to_numpy(), levels


def _declared(column: Any) -> tuple[str, ...]:
    """With the unused levels, or chunks that lack some could not be put in the declared order."""
    if column.implementation.is_pyarrow() and getattr(column.to_native().type, "ordered", False):
        return tuple(column.to_native().combine_chunks().dictionary.drop_null().to_pylist())
    return tuple(column.dtype.categories) if column.dtype == nw.Enum else ()


def _from_columns(data: Mapping[Any, Any], mixed: bool, only: Collection[Key]) -> Table:
    (names, places), given = _chosen(list(data), only), list(data.values())
    columns = [_table_of(given[j] if np.ndim(given[j]) else [given[j]], mixed, ()) for j in places]
    if not columns or {(c.n_rows, c.n_columns) for c in columns} != {(columns[0].n_rows, 1)}:
        raise InputError("A dict must map each column's name to its values, all of one length.")
    levels = {j: column.levels[0] for j, column in enumerate(columns) if column.levels}
    calendar = max(column.calendar for column in columns)
    return Table(tuple(c.blocks[0] for c in columns), names, levels=levels, calendar=calendar)


def _as_array(data: Any) -> Array:
    if isinstance(data, np.ma.MaskedArray):
        cells = exactly(data.data) if data.dtype.kind in "biuf" else data.data.astype(object)
        return np.where(np.ma.getmaskarray(data), np.nan, cells)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise InputError(f"The rows must all have one length: {error}") from None
    if isinstance(data, np.ndarray):
        return array
    may_have_changed = array.dtype.kind == "U" or (array.dtype.kind == "f" and is_long(array))
    return np.asarray(data, object) if may_have_changed else array


def _is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and issparse(data)


def _from_array(data: Any, mixed: bool) -> Table:
    if _is_sparse(data):
        if not mixed or data.ndim != 2:
            raise InputTypeError("The data is sparse, and must be dense: pass X.toarray().")
        return Table((np.empty((data.shape[0], 0)),), sparse=_canonical(data))
    array = _as_array(data)
    if array.ndim == 0:
        raise InputTypeError(f"Expected an array or a table, and got {type(data).__name__}.")
    if array.ndim > 2:
        raise InputError(f"Expected rows by columns, and got an array of shape {array.shape}.")
    if array.ndim == 2 and array.shape[1] == 0:
        raise InputError(
            f"The data has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return _without_objects(Table((array[:, None] if array.ndim == 1 else array,)), mixed)


def _canonical(data: Any) -> Any:
    matrix = csr_array(data)
    if matrix.has_canonical_format and matrix.data.all():
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _without_objects(table: Table, mixed: bool) -> Table:
    """Convert any blocks of objects or text, or name the cell that cannot be."""
    if all(block.dtype.kind in "iuf" for block in table.blocks):
        return table
    blocks, levels, first = [], dict(table.levels), 0
    for block in table.blocks:
        if block.dtype.kind == "c":
            raise InputTypeError(
                f"Complex data not supported, as in {table.name_columns([first])}."
            )
        if block.dtype.kind in "mV":
            where = table.name_columns([first])
            raise InputTypeError(f"The values in {where} are {block.dtype}. Make them numbers.")
        if block.dtype.kind == "M":
            blocks.append(block.astype(DATES))
        elif block.dtype.kind in "biuf":
            if mixed and block.dtype.kind == "b":
                levels |= dict.fromkeys(range(first, first + block.shape[1]), (False, True))
            blocks.append(block)
        else:
            read = [_read_cells(c, table, j, mixed) for j, c in enumerate(block.T.tolist(), first)]
            levels |= {j: found for j, (_, found) in enumerate(read, first) if found}
            columns = [values[:, None] for values, _ in read]
            is_plain = all(values.dtype.kind == "f" for values in columns)
            blocks += [np.hstack(columns)] if is_plain else columns
        first += block.shape[1]
    return replace(table, blocks=tuple(blocks), levels=levels)


def _read_cells(
    cells: list[Any], table: Table, column: int, mixed: bool
) -> tuple[Array, tuple[Level, ...]]:
    """Numbers, or else codes with their levels."""
    cells = [cell if type(cell) is str or not _is_missing(cell) else None for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and all(issubclass(kind, datetime.date | np.datetime64) for kind in kinds):
        return np.array(list(map(_without_zone, cells)), DATES), ()
    if mixed and any(issubclass(kind, str) for kind in kinds) and len(kinds) > 1:
        words = (cell for cell in cells if isinstance(cell, str) and not is_number(cell))
        if next(words, None) is not None:
            cells, kinds = [None if cell is None else str(cell) for cell in cells], {str}
    if mixed and kinds and all(issubclass(kind, str | bool | np.bool_) for kind in kinds):
        levels = in_order(set(cells) - {None})
        codes = {None: np.nan, **{level: code for code, level in enumerate(levels)}}
        plain = (str(level) if isinstance(level, str) else bool(level) for level in levels)
        return np.array([codes[cell] for cell in cells], np.float64), tuple(plain)
    numbers = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            numbers[row] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError, OverflowError) as error:
            detail = "" if isinstance(error, ValueError) else f" ({error})"
            place = table.place(column, row)
            raise InputTypeError(f"{cell!r:.60} in {place} is not a number{detail}.") from None
    if is_long(numbers) and any(issubclass(kind, Integral | Decimal) for kind in kinds):
        pairs = zip(cells, numbers.tolist(), strict=True)
        return np.array([int(c) if _is_whole(c) else n for c, n in pairs], object), ()
    return numbers, ()


def _without_zone(date: Any) -> Any:
    is_zoned = getattr(date, "tzinfo", None)
    return date.astimezone(datetime.UTC).replace(tzinfo=None) if is_zoned else date


def _is_whole(cell: Any) -> bool:
    if isinstance(cell, Decimal):
        return cell.is_finite() and cell == cell.to_integral_value()
    return isinstance(cell, Integral)


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or ("pandas" in sys.modules and (cell is pd.NA or cell is pd.NaT))
