"""From tables back to the arrays and frames that users hold."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd

from latentia.core.tree import Array
from latentia.data.frames import as_table, labels_of
from latentia.data.levels import UNSEEN, array_of
from latentia.data.table import Table, is_long, joinable


def as_frame(columns: Mapping[str, Any], library: str | None) -> Any:
    """A frame of the user's library, or else of Polars."""
    plain = {
        name: _listed(column) if getattr(column, "dtype", None) == np.dtype(object) else column
        for name, column in columns.items()
    }
    backend: Any = library or "polars"
    return nw.from_dict(plain, backend=backend).to_native()


def _listed(objects: Array) -> list[Any]:
    """With None for NaN, which a frame's integers cannot hold."""
    return [cell if cell == cell else None for cell in objects.tolist()]


def decoded(table: Table, column: int) -> Array:
    """A column with its codes turned back into their levels, and None where they are missing."""
    values = table.column(column)
    if (levels := table.levels.get(column)) is None:
        return values
    codes = np.nan_to_num(values, nan=len(levels)).astype(np.intp)
    return np.asarray(array_of(levels if codes.max() < len(levels) else [*levels, None])[codes])


def ids_of(table: Table) -> Array:
    """One column of names, or of numbers as they were given."""
    values = decoded(table, 0) if table.levels else table.as_stored(0)
    is_whole = values.dtype.kind == "f" and not (is_long(values) or (values % 1).any())
    return values.astype(np.int64) if is_whole else values


def to_user(table: Table) -> Any:
    """A frame if the columns have names, and otherwise an array."""
    if table.sparse is not None:
        return table.sparse
    has_names = isinstance(table.keys[0], str)
    if not (has_names or table.levels) and len(table.blocks) == 1:
        return np.ascontiguousarray(table.blocks[0], np.float64)
    columns = [decoded(table, j) for j in range(table.n_columns)]
    if has_names:
        return as_frame(dict(zip(map(str, table.keys), columns, strict=True)), table.library)
    return np.column_stack(joinable(columns))


def overwritten(data: Any, table: Table, changed: Array) -> Any:
    """A copy of the user's `data` with the columns of `table` in which any cell has `changed`.

    A frame keeps its index, its other columns, and the types that can hold the new values.
    """
    given = cache(partial(as_table, data, mixed=True, dates=True, only=table.keys))
    is_array = table.library is None and not isinstance(data, Mapping)
    filled = {
        table.keys[j]: filled_column(table, j, changed[j], given)
        for j in np.flatnonzero(changed.any(axis=1) | is_array).tolist()
    }
    if isinstance(data, Mapping):
        keys = dict(zip(labels_of(list(data)) or data, data, strict=True))
        return {**data, **{keys[key]: values for key, values in filled.items()}}
    if is_array:
        return np.column_stack(joinable(list(filled.values()))).reshape(np.shape(data))
    source = nw.from_native(data, allow_series=True)
    frame = source.to_frame() if isinstance(source, nw.Series) else source
    labels = labels_of(frame.columns) if isinstance(table.keys[0], str) else None
    places = {key: j for j, key in enumerate(labels or table.keys)}
    if table.library == "pandas":
        copy = frame.to_native().copy()
        for key, values in filled.items():
            copy.isetitem(places[key], _for_pandas(values, copy.iloc[:, places[key]].dtype))
        return copy.iloc[:, 0].rename(data.name) if isinstance(source, nw.Series) else copy
    columns = list(frame.iter_columns())
    frame = frame.with_columns(_like(columns[places[key]], v) for key, v in filled.items())
    return (next(frame.iter_columns()) if isinstance(source, nw.Series) else frame).to_native()


def filled_column(table: Table, column: int, changed: Array, given: Callable[[], Table]) -> Array:
    """A decoded column, with unseen categories and long integers restored from `given`."""
    values, is_coded = decoded(table, column), column in table.levels
    if not ((table.column(column) == UNSEEN).any() if is_coded else is_long(values)):
        return values
    source = given()
    j = source.keys.index(table.keys[column])
    own = decoded(source, j) if is_coded and j in source.levels else source.as_stored(j)
    if not is_coded and own.dtype.kind == "f":
        return values
    cells, new = own.astype(object), values[changed].tolist()
    cells[changed] = new if is_coded else list(map(round, new))
    return array_of(cells.tolist())


def _for_pandas(values: Array, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        own = {str(level): level for level in dtype.categories} | {v: v for v in dtype.categories}
        values_as_declared = [own.get(value, value) for value in values.tolist()]
        levels = dict.fromkeys([*dtype.categories, *values_as_declared])
        return pd.Categorical(values_as_declared, list(levels), dtype.ordered)
    fits = values.dtype.kind == dtype.kind or isinstance(dtype, pd.StringDtype)
    return pd.array(values, dtype) if fits and dtype != np.dtype(object) else values


def _like(old: Any, values: Array) -> Any:
    is_text = values.dtype == object
    new = nw.new_series(
        old.name, values.tolist() if is_text else values, backend=old.implementation
    )
    if old.dtype == nw.Enum:
        fits = set(values) <= set(old.dtype.categories)
    else:
        fits = old.dtype == (nw.Categorical if is_text else nw.Float32)
    return new.cast(old.dtype) if fits else new
