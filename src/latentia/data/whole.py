"""A user's own data, which is handed over as it is, or cut by rows if the model allows."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from latentia.core.reduce import Batched
from latentia.core.tree import Array
from latentia.errors import InputError

BATCH_ROWS = 1 << 15


def columns_of(data: Any) -> list[Any]:
    """A dict or a tuple holds columns side by side, and perhaps constants. All else is rows."""
    parts = (
        list(data.values() if isinstance(data, Mapping) else data) if is_bundle(data) else [data]
    )
    return [part for part in parts if has_rows(part)]


def is_bundle(data: Any) -> bool:
    return isinstance(data, Mapping) or (isinstance(data, tuple) and any(map(has_rows, data)))


def has_rows(part: Any) -> bool:
    return isinstance(part, list | tuple) or len(getattr(part, "shape", ())) > 0


def count_rows(data: Any) -> int | None:
    lengths = {part.shape[0] if hasattr(part, "shape") else len(part) for part in columns_of(data)}
    return lengths.pop() if len(lengths) == 1 else None


def take_rows(data: Any, rows: slice | Array) -> Any:
    if isinstance(data, Mapping):
        return {name: take_rows(part, rows) for name, part in data.items()}
    if is_bundle(data):
        return getattr(data, "_make", tuple)(take_rows(part, rows) for part in data)
    if isinstance(data, list | tuple):
        return data[rows] if isinstance(rows, slice) else [data[row] for row in rows]
    return getattr(data, "iloc", data)[rows] if has_rows(data) else data


class UserData(Batched):
    row_weight = 1.0

    def __init__(self, data: Any, rowwise: bool) -> None:
        n_rows = count_rows(data)
        if n_rows == 0:
            raise InputError("The data has no rows.")
        if rowwise and n_rows is None:
            raise InputError("The model is rowwise, so the data's columns must have one length.")
        self.data, self.rowwise, self.n_rows = data, rowwise, n_rows or 1
        self.n_batches = math.ceil(self.n_rows / BATCH_ROWS) if rowwise else 1

    def batch(self, index: int) -> Any:
        if self.n_batches == 1:
            return self.data
        size = math.ceil(self.n_rows / self.n_batches)
        return take_rows(self.data, slice(index * size, (index + 1) * size))

    @property
    def is_split(self) -> bool:
        return self.n_batches > 1

    def blocks(self, count: int) -> list[UserData]:
        edges = [self.n_rows * i // count for i in range(count + 1)]
        return [UserData(take_rows(self.data, slice(*ends)), True) for ends in pairwise(edges)]

    def products(self) -> Callable[[Any, Array], Array]:
        return lambda _, scores: scores.T @ scores

    def resample(self, rng: np.random.Generator) -> UserData:
        if not self.rowwise:
            raise InputError(
                "The bootstrap needs independent rows: set rowwise = True if they are."
            )
        return UserData(take_rows(self.data, rng.integers(self.n_rows, size=self.n_rows)), True)
