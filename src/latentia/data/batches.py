"""Rows in the one layout that the kernels take."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.kernels import ROW_MULTIPLE

CACHE_CELLS = 1 << 18  # a batch and its responsibilities stay near the processor
TASK_COST = 150_000  # cheaper batches than this spend their time waiting for the GIL
LEAST_RECYCLED, MOST_RECYCLED, N_SPARE = 1 << 14, 2 * CACHE_CELLS, 6  # cells, and arrays a thread
_SPARE = threading.local()


type Columns = range | tuple[int, ...]


type Role = Literal[
    "predictors",
    "offset",
    "covariates",
    "start_covariates",
    "boundaries",
    "zeros",
    "noise",
    "labels",
]
type Roles = Mapping[Role, range]
"""Where each role's columns stand in a table. They follow the modelled columns."""


@dataclass(frozen=True, slots=True)
class Batch:
    """A run of rows, padded with weightless copies of one of them.

    `values` and each role are views of one buffer.
    """

    values: Array
    """The modelled cells, (columns, padded rows), with NaN where one is missing."""
    weights: Array
    """(1, padded rows), or one line for each member of a stack"""
    n_rows: int
    complete: bool = True
    """Whether no modelled cell is missing."""
    sparse: Any = None
    """The same rows of a sparse matrix, without the padding."""
    memo: dict[Hashable, Any] = field(default_factory=dict)
    roles: Mapping[Role, Array] = field(default_factory=dict)
    """What stands beside the modelled cells, each (columns, padded rows)."""
    buffer: Array | None = None
    """The values and the roles together, if there is any role."""
    members: MemberBatch | None = None

    @property
    def predictors(self) -> Array:
        """What a family's mean depends on, centred and whitened."""
        return self.roles["predictors"]

    @property
    def covariates(self) -> Array:
        """What the hidden variable depends on, centred and whitened."""
        return self.roles["covariates"]

    @property
    def boundaries(self) -> Array:
        """For each row, 0 unless a sequence begins there."""
        return np.asarray(self.roles["boundaries"][0])

    @property
    def labels(self) -> Array | None:
        """Each row's known component, or NaN."""
        return self.roles["labels"][0] if "labels" in self.roles else None

    def with_roles(self, roles: Roles) -> Batch:
        """The same batch, with its last columns moved from `values` to `roles`."""
        if not roles:
            return self
        values = self.values[: min(run.start for run in roles.values())]
        return replace(
            self,
            values=values,
            complete=self.complete or not np.isnan(values).any(),
            roles={role: self.values[run.start : run.stop] for role, run in roles.items()},
            buffer=self.values,
        )

    def without_roles(self) -> Batch:
        """With every column among the `values`."""
        if self.buffer is None:
            return self
        complete = not np.isnan(self.buffer).any()
        return Batch(self.buffer, self.weights, self.n_rows, complete, self.sparse)

    def derived[Derived](self, make: Callable[[Batch], Derived], key: Hashable = None) -> Derived:
        """`make(self)`, computed once. It must depend on the values alone, and not the weights."""
        if (key := key or make) not in self.memo:
            self.memo[key] = make(self)
        found: Derived = self.memo[key]
        return found

    def columns(self, chosen: Columns) -> Batch:
        def pick(batch: Batch) -> tuple[Array, bool, dict[Hashable, Any]]:
            run = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else list(chosen)
            values = batch.values[run]
            return values, batch.complete or not np.isnan(values).any(), {}

        values, complete, memo = self.derived(pick, chosen)
        return Batch(values, self.weights, self.n_rows, complete, self.sparse, memo, self.roles)

    def times_seen(self, row_weight: float) -> Array:
        """How many observations each row is, as against how many it stands for in a sample."""
        return np.where(self.weights[0] > 0, np.maximum(self.weights[0] / row_weight, 1), 0)

    def filled(self) -> Array:
        """The values, with each column's median for its missing cells. For rough work only."""
        return self.values if self.complete else self.derived(_filled)


class MemberBatch(NamedTuple):
    """If a batch's rows are subjects, the rows that they are made of."""

    rows: Batch
    bounds: Array
    """Where each subject begins, and then where the last ends."""

    def totals(self, values: Array, length: int) -> Array:
        """From (…, padded rows) to (…, `length` padded subjects)."""
        out = aligned(math.prod(values.shape[:-1]), length).reshape(*values.shape[:-1], length)
        starts, end = self.bounds[:-1], self.bounds[-1]
        np.add.reduceat(values[..., :end], starts, axis=-1, out=out[..., : len(starts)])
        out[..., len(starts) :] = out[..., :1]
        return out

    def repeated(self, values: Array) -> Array:
        """The reverse, for what is 0 in the padding."""
        length = self.rows.values.shape[1]
        out = aligned(math.prod(values.shape[:-1]), length).reshape(*values.shape[:-1], length)
        sizes, end = np.diff(self.bounds), self.bounds[-1]
        out[..., :end], out[..., end:] = values[..., : len(sizes)].repeat(sizes, axis=-1), 0
        return out


def _filled(batch: Batch) -> Array:
    ordered = np.sort(batch.values[:, : batch.n_rows])
    medians = ordered[np.arange(len(ordered)), (ordered == ordered).sum(axis=1) // 2, None]
    return np.where(np.isnan(batch.values), np.nan_to_num(medians), batch.values)


def aligned(lines: int, length: int) -> Array:
    """An uninitialised matrix that starts on a cache line."""
    size = lines * length + 8
    room = _recycled(size) if LEAST_RECYCLED <= size <= MOST_RECYCLED else np.empty(size)
    skip = -(room.__array_interface__["data"][0] // 8) % 8
    return room[skip : skip + lines * length].reshape(lines, length)


def _recycled(size: int) -> Array:
    """A reused buffer. Dask's workers return freed memory at once, and fresh pages are slow."""
    spare = vars(_SPARE).setdefault("buffers", deque(maxlen=N_SPARE))
    for _ in range(len(spare)):
        if size <= len(buffer := spare.popleft()) < 1.25 * size:
            break
        spare.append(buffer)
    else:
        buffer = np.empty(size)
    room = np.frombuffer(buffer.data)  # every view refers to this, and not to the buffer
    weakref.finalize(room, spare.append, buffer).atexit = False
    return room


def padded(n_rows: int) -> int:
    """Up to an odd multiple of `ROW_MULTIPLE`, so that columns do not share cache sets."""
    return (-(-n_rows // ROW_MULTIPLE) | 1) * ROW_MULTIPLE


def batch_rows(n_rows: int, cells_per_row: int, row_cost: float) -> int:
    """How many rows make a batch. It never depends on the threads, so neither do the sums."""
    for_cache = math.ceil(n_rows / max(CACHE_CELLS // cells_per_row, 512))
    for_threads = min(8, int(n_rows * row_cost / TASK_COST))
    n_batches = max(for_cache, for_threads, 1)
    return padded(math.ceil(n_rows / (n_batches if n_batches == 1 else n_batches + n_batches % 2)))


def stack_slices(count: int, cells_each: int) -> list[slice]:
    """Runs of the members of a stack, few enough to stay in cache together."""
    size = max(1, CACHE_CELLS // 2 // cells_each)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
