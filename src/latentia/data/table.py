"""A user's columns, named but not copied. Text is stored as codes."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.data.weights import Weighting
from latentia.errors import InputError, InputTypeError

LARGEST_VALUE = 1e100  # squares, and sums of squares, must stay finite
EXACT_INTEGERS = 2**53  # from here on, neighbours round to one float64

type Key = str | int
"""A column's name, or its position in a table that has no names."""
type Level = str | bool | int | float


@dataclass(frozen=True)
class Table:
    """Columns of one length. NaN is a missing cell."""

    blocks: tuple[Array, ...]
    """Side by side, each (rows, columns), of any real dtype and layout. See also `exactly`."""
    names: tuple[Key, ...] | None = None
    lines: Array | range | None = None
    """Where each row stands in its source, if that is not its position here."""
    line_noun: str = "line"
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)
    """For each column of codes, what they stand for."""
    weights: Array | None = None
    sparse: Any = None
    """A CSR matrix that stands beside the blocks, and is not counted among their columns."""
    library: str | None = None
    """The library of the user's data frame, in which results are returned."""
    files: tuple[tuple[int, str], ...] = ()
    """If `lines` run on through several files, each one's name and what it adds to its own."""
    weighting: Weighting = field(default_factory=Weighting)
    members: Members | None = None
    calendar: str = ""
    """Of any block of dates: their zone, in which case they are in UTC, or pandas' period type."""

    @property
    def n_rows(self) -> int:
        return len(self.blocks[0])

    @cached_property
    def n_columns(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @property
    def n_features(self) -> int:
        return self.n_columns + (0 if self.sparse is None else int(self.sparse.shape[1]))

    @cached_property
    def total(self) -> float:
        """The rows, each counted by its weight."""
        return self.n_rows if self.weights is None else float(self.weights.sum())

    @property
    def keys(self) -> Sequence[Key]:
        return self.names or range(self.n_features)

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

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        return [(b, j) for b, block in enumerate(self.blocks) for j in range(block.shape[1])]

    def count_missing(self) -> int:
        return sum(int((block != block).sum()) for block in self.blocks)

    def has_seen(self) -> Array:
        """Whether each row has a cell that is not missing."""
        first = self.blocks[0][:, :1]  # which usually tells, and NumPy is slow along short rows
        if first.size and (first == first).all():
            return np.ones(self.n_rows, bool)
        seen = [(block == block).any(axis=1) for block in self.blocks]
        return np.asarray(np.any(seen, axis=0) | (self.sparse is not None))

    def column(self, position: int) -> Array:
        return np.asarray(self.as_stored(position), np.float64)

    def as_stored(self, position: int) -> Array:
        block, j = self._places[position]
        return self.blocks[block][:, j]

    def scaled(self, factor: float) -> Table:
        """With every row counted `factor` times as much."""
        if factor == 1:
            return self
        own = np.ones(self.n_rows) if self.weights is None else self.weights
        return replace(self, weights=own * factor)

    def select(self, columns: Sequence[int]) -> Table:
        if self.sparse is not None or list(columns) == list(range(self.n_columns)):
            return self
        runs: list[list[int]] = []
        for block, j in (self._places[column] for column in columns):
            if runs and runs[-1][0] == block and runs[-1][2] == j:
                runs[-1][2] += 1
            else:
                runs.append([block, j, j + 1])
        return replace(
            self,
            blocks=tuple(self.blocks[b][:, first:stop] for b, first, stop in runs)
            or (np.empty((self.n_rows, 0)),),
            names=tuple(self.keys[j] for j in columns),
            levels={i: self.levels[j] for i, j in enumerate(columns) if j in self.levels},
        )

    def named(self, owner: str, names: Sequence[str]) -> Table:
        if absent := [name for name in names if name not in self.keys]:
            raise InputError(f"{owner} names the column {absent[0]!r}, which X does not have.")
        return self.select([self.keys.index(name) for name in names])

    def take(self, rows: Array | slice) -> Table:
        """Some rows, which messages still call by their old numbers."""
        own = range(self.n_rows) if self.lines is None else self.lines
        if isinstance(rows, slice):
            lines = own[rows]
        else:
            lines = own.start + rows if isinstance(own, range) else own[rows]
        return replace(
            self,
            blocks=tuple(block[rows] for block in self.blocks),
            lines=lines,
            line_noun=self.row_noun,
            weights=None if self.weights is None else self.weights[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
            members=self.members and self.members.take(rows),
        )

    def blanked(self, is_blank: Array | bool = True) -> Table:
        """With every cell missing in the rows that `is_blank` marks, or in all."""
        if self.sparse is not None:
            raise InputError("A sparse matrix has no missing cells, so its time may skip no step.")
        blocks = (
            np.where(np.reshape(is_blank, (-1, 1)), np.nan, exactly(own)) for own in self.blocks
        )
        return replace(self, blocks=tuple(blocks))

    def holding(self, values: Array, names: Sequence[Key] | None = None) -> Table:
        """The same rows with other numbers, given as (columns, rows)."""
        return replace(self, blocks=(values.T,), names=tuple(names or self.keys), levels={})

    def numbers(self) -> Table:
        """With any text read as numbers, or an error that names a cell that is not one."""
        if not self.levels:
            return self
        values = self.read()
        for j, levels in self.levels.items():
            known = np.array([*map(_number, levels), np.nan])
            codes = np.nan_to_num(values[j], nan=len(levels)).astype(np.intp)
            if (bad := np.isinf(known[codes])).any():
                raise InputTypeError(f"{self.name_cell(j, int(bad.argmax()))} is not a number.")
            values[j] = known[codes]
        return self.holding(values)

    def label(self, column: int) -> str:
        return heading(self.keys[column])

    def name_columns(self, columns: Sequence[int] | Array) -> str:
        return listing("column", [repr(self.keys[j]) for j in columns])

    def name_rows(self, rows: Sequence[int] | Array) -> str:
        return listing(self.row_noun, [self.number(row) for row in rows])

    @property
    def row_noun(self) -> str:
        return "row" if self.lines is None else self.line_noun

    def number(self, row: int) -> str:
        """The row's number in its source, with the file's name if there are several."""
        line = row if self.lines is None else self.lines[row]
        if not self.files:
            return str(line)
        offset, name = self.files[bisect(self.files, line, key=lambda file: file[0]) - 1]
        return f"{line - offset} of {name}"

    def place(self, column: int, row: int) -> str:
        return f"{self.name_columns([column])}, {self.name_rows([row])}"

    def name_cell(self, column: int, row: int) -> str:
        value = self.as_stored(column)[row]
        shown = spelt(value)
        if column in self.levels and value >= 0:
            shown = repr(self.levels[column][int(value)])
        return f"{shown:.60} in {self.place(column, row)}"

    def refuse(self, bad: Array, complaint: str) -> None:
        """Raise for the first of the cells that `bad`, (columns, rows), marks."""
        if bad.any():
            row, column = np.argwhere(bad.T)[0]
            raise InputError(f"{self.name_cell(column, row)} {complaint}")

    def is_complete(self, values: Array, first_row: int = 0) -> bool:
        """Whether no cell of `values`, (columns, rows), is missing. Raises if one is too large."""
        with np.errstate(all="ignore"):
            if np.vdot(values, values) <= LARGEST_VALUE**2:
                return True
        if (too_large := np.abs(values) > LARGEST_VALUE).any():
            row, column = np.argwhere(too_large.T)[0]
            _refuse_large(values[column, row], self.place(column, first_row + row))
        return not np.isnan(values).any()


class Members(NamedTuple):
    """If a table's rows are subjects, the rows that they are made of."""

    table: Table
    bounds: Array
    """Where each subject begins, and then where the last ends."""
    roles: Mapping[Any, range]
    """See `latentia.data.batches.Roles`."""

    def take(self, subjects: Array | slice) -> Members:
        starts, sizes = (
            self.bounds[:-1][subjects],
            self.bounds[1:][subjects] - self.bounds[:-1][subjects],
        )
        bounds = np.r_[0, sizes.cumsum()]
        rows = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes)
        return Members(self.table.take(rows), bounds, self.roles)


def is_long(values: Array) -> bool:
    """Whether it has numbers so large that float64 would join integers among them."""
    with np.errstate(invalid="ignore"):  # from a NaN among objects
        return bool(((values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)).any())


def exactly(values: Array) -> Array:
    """Long integers as Python's own, which can stand beside floats and NaN unrounded."""
    return values.astype(object) if values.dtype.kind in "iu" and is_long(values) else values


def joinable(arrays: Sequence[Array]) -> Sequence[Array]:
    """The arrays, converted if need be so that concatenating them rounds no integer."""
    return arrays if len({own.dtype for own in arrays}) == 1 else list(map(exactly, arrays))


def spelt(value: Any) -> str:
    """A number or a date, for a message."""
    if isinstance(value, np.datetime64) and np.isnat(value):
        return "NaT"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto")).replace("T", " ")
    return str(value) if isinstance(value, int | np.integer) else f"{float(value):.15g}"


def heading(key: Key) -> str:
    return key if isinstance(key, str) else f"column {key}"


def beside(tables: Sequence[Table]) -> Table:
    """Tables of the same rows, as one."""
    if len(tables) == 1:
        return tables[0]
    blocks = tuple(block for table in tables for block in table.blocks)
    names = tuple(key for table in tables for key in table.keys[: table.n_columns])
    return replace(tables[0], blocks=blocks, names=names, levels={})


def _number(level: Level) -> float:
    """The level as a number, or infinity if it is not one."""
    try:
        return float(level)
    except ValueError:
        return np.inf


def _refuse_large(value: float, place: str) -> NoReturn:
    if np.isinf(value):
        raise InputError(f"The value in {place} is {value}. Every value must be finite.")
    raise InputError(
        f"The value in {place} is {value:g}, past the limit of ±{LARGEST_VALUE:g}. "
        "Correct it, or use larger units."
    )
