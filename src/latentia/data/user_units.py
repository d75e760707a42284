"""A user's rows as the units that each have one hidden variable: distinct rows, or subjects."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from latentia.core.reduce import Batched
from latentia.core.tree import Array
from latentia.data.frames import as_table
from latentia.data.subjects import Grouping
from latentia.data.whole import columns_of, count_rows, take_rows
from latentia.errors import InputError

WORTH_MERGING = 0.8  # distinct rows, as a share of all
HASHED_CELLS = 1 << 20  # at a time


@dataclass(frozen=True, eq=False)
class RowUnits:
    data: Any
    counts: Array | None = None
    """How often each unit occurs."""
    bounds: Array | None = None
    """If the units are subjects, the row where each begins, and then where the last ends."""
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> RowUnits:
        return data if isinstance(data, RowUnits) else cls(data)

    @property
    def n_units(self) -> int | None:
        return count_rows(self.data) if self.bounds is None else len(self.bounds) - 1

    def total(self, values: Array) -> Any:
        """The sum over the units, which are the first axis."""
        return values.sum(axis=0) if self.counts is None else self.counts @ values

    def products(self, values: Array, weights: Array | float = 1.0) -> Array:
        """Σ weight × v vᵀ, for (units, size)."""
        weights = weights * (1.0 if self.counts is None else self.counts)
        rooted = values * np.reshape(np.sqrt(weights), (-1, 1))
        return np.asarray(rooted.T @ rooted)

    def spread(self, values: Any) -> Any:
        """From the units to their rows. A discrete value is the same for all."""
        if isinstance(values, tuple):
            return tuple(map(self.spread, values))
        if self.bounds is None or not np.ndim(values):
            return values
        return values.repeat(np.diff(self.bounds), axis=0)

    def gathered(self, values: Array) -> Array:
        """From the rows to their units, by adding."""
        return values if self.bounds is None else np.add.reduceat(values, self.bounds[:-1])

    @property
    def repeats(self) -> Array | None:
        """Each row's part of all but one of the copies of its subject's log p(z)."""
        return None if self.bounds is None else self.spread(1 - 1 / np.diff(self.bounds))

    def take(self, units: slice | Array) -> RowUnits:
        counts = None if self.counts is None else self.counts[units]
        if self.bounds is None:
            return RowUnits(take_rows(self.data, units), counts)
        starts, sizes = self.bounds[:-1][units], np.diff(self.bounds)[units]
        bounds = np.r_[0, sizes.cumsum()]
        rows = np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(sizes)
        return RowUnits(take_rows(self.data, rows), counts, bounds)


class UnitData(Batched):
    """The engine's data. Each batch is `RowUnits` of about `batch_rows` rows.

    With None, the model looks at other rows than a unit's own, and one batch has them all.
    """

    row_weight, rowwise, is_split = 1.0, True, True

    def __init__(self, data: Any, units: RowUnits, batch_rows: int | None) -> None:
        self.data, self.units, self._batch_rows = data, units, batch_rows
        self.n_distinct = n = units.n_units or 1
        self.n_rows = n if units.counts is None else round(units.counts.sum())
        bounds, edges = np.arange(n + 1) if units.bounds is None else units.bounds, [0]
        while edges[-1] < n:
            end = bounds.searchsorted(bounds[edges[-1]] + (batch_rows or np.inf), "right") - 1
            edges.append(max(end, edges[-1] + 1))
        self._batches = [units.take(slice(*ends)) for ends in pairwise(edges)]
        self.n_batches = len(self._batches)

    def batch(self, index: int) -> RowUnits:
        return self._batches[index]

    def products(self) -> Callable[[RowUnits, Array], Array]:
        return RowUnits.products

    def sample(self, size: int) -> UnitData:
        """Evenly spaced among the units as they occur."""
        counts = np.ones(self.n_distinct) if self.units.counts is None else self.units.counts
        marks = (np.arange(size) + np.random.default_rng(0).random(size)) * self.n_rows / size
        return self._counted(np.bincount(counts.cumsum().searchsorted(marks)))

    def resample(self, rng: np.random.Generator) -> UnitData:
        if self._batch_rows is None:
            raise InputError("The bootstrap needs a log_joint that looks at no other rows.")
        counts = np.ones(self.n_distinct) if self.units.counts is None else self.units.counts
        return self._counted(rng.multinomial(self.n_rows, counts / counts.sum()))

    def _counted(self, counts: Array) -> UnitData:
        units = self.units.take(kept := np.flatnonzero(counts))
        return UnitData(self.data, replace(units, counts=counts[kept] * 1.0), self._batch_rows)


def subject_codes(data: Any, subjects: Any) -> Array:
    """Each row's subject, numbered in order of appearance. `subjects` is ids, or their column."""
    if isinstance(subjects, str):
        if subjects not in (data if isinstance(data, Mapping) else getattr(data, "columns", ())):
            raise InputError(f"subjects names the column {subjects!r}, which the data lacks.")
        subjects = data[subjects]
    codes = Grouping.of(as_table(subjects, mixed=True)).codes
    if len(codes) != count_rows(data):
        raise InputError(
            f"subjects has {len(codes):,} ids, and needs one for each of the data's rows, of which "
            "every column must have the same number."
        )
    return codes


def by_subject(data: Any, codes: Array) -> RowUnits:
    bounds = np.r_[0, np.bincount(codes).cumsum()]
    is_sorted = (np.diff(codes) >= 0).all()
    return RowUnits(
        data if is_sorted else take_rows(data, codes.argsort(stable=True)), None, bounds
    )


def merged(data: Any) -> RowUnits:
    """Each distinct row once, with its count, if that makes them fewer by enough."""
    arrays = [np.asarray(own) for own in columns_of(data)]
    if not all(own.ndim and own.size and own.dtype.kind in "biuf" for own in arrays):
        return RowUnits(data)
    arrays = [own.reshape(len(own), -1) for own in arrays]
    keys = np.asarray(sum(_hashed(own, seed) for seed, own in enumerate(arrays)))
    _, firsts, which, counts = np.unique_all(keys)
    is_same = (np.array_equal(own[firsts[which]], own, equal_nan=True) for own in arrays)
    if len(firsts) > WORTH_MERGING * len(which) or not all(is_same):
        return RowUnits(data)
    return RowUnits(take_rows(data, firsts), counts * 1.0)


def _hashed(values: Array, seed: int) -> Array:
    odd = np.asarray(np.random.default_rng(seed).integers(2**63, size=values.shape[1]) | 1, "u8")
    step, keys = max(HASHED_CELLS // len(odd), 1), np.empty(len(values), np.uint64)
    for first in range(0, len(values), step):
        bits = np.ascontiguousarray(values[first : first + step], np.float64).view(np.uint64)
        keys[first : first + step] = (bits ^ bits >> 32) @ odd  # whole numbers end in zeros
    return keys
