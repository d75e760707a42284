"""A batch's missing cells under Gaussians: what completes them, and what that leaves out."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, aligned
from latentia.data.entries import Entries, across
from latentia.kernels import missing
from latentia.kernels.gaussian import HALF_LOG_TWO_PI


def missing_cells(batch: Batch) -> Entries:
    """Each row's missing cells, with their columns as the indices."""
    return Entries.of_codes(
        np.where(np.isnan(batch.values), 0.0, np.nan), np.ones(len(batch.values), int)
    )


class _Patterns(NamedTuple):
    """The incomplete rows, grouped by the cells that they lack. See `missing.complete`."""

    orders: Array
    sizes: Array
    runs: Array
    rows: Array
    first_cells: Array
    of_rows: Entries
    places: Array
    """Where the missing cells are in the flattened batch."""


def _patterns(batch: Batch) -> _Patterns:
    (d, length), cells = batch.values.shape, batch.derived(missing_cells)
    n_missing = np.diff(cells.bounds)
    incomplete, owners = np.flatnonzero(n_missing), np.arange(length).repeat(n_missing)
    words = np.zeros((-(-d // 16), length), np.uint16)  # which NumPy sorts in linear time
    np.add.at(
        words.reshape(-1),
        cells.indices // 16 * length + owners,
        np.uint16(1) << (cells.indices % 16).astype(np.uint16),
    )
    incomplete = incomplete[np.lexsort(words[:, incomplete])]
    is_new = np.r_[True, np.diff(words[:, incomplete]).any(axis=0)]
    rows, codes = np.ascontiguousarray(batch.values.T[incomplete]), np.full((1, length), np.nan)
    codes[0, incomplete] = is_new.cumsum() - 1
    return _Patterns(
        np.argsort(~np.isnan(rows[is_new]), axis=1, kind="stable"),
        n_missing[incomplete[is_new]],
        np.flatnonzero(np.r_[is_new, True]),
        rows,
        cells.bounds[incomplete],
        Entries.of_codes(codes, np.array([0])),
        (cells.indices.astype(np.int64) * length + owners).astype(np.uint64),
    )


class IndependentGaps:
    """Under a diagonal covariance, a missing cell is completed by its mean."""

    patches = True

    def __init__(self, batch: Batch, means: Array, whiteners: Array) -> None:
        self.values, self._cells = batch.values, batch.derived(missing_cells)
        self._means, self._whiteners = means, whiteners.repeat(len(means) // len(whiteners), axis=0)

    def integrate_out(self, log_densities: Array) -> None:
        """From the log-densities of the completed rows to those of their seen cells."""
        self._cells.sum_by_row(HALF_LOG_TWO_PI - np.log(self._whiteners), log_densities)

    def unseen_scatter(self, r: Array) -> Array:
        """The missing cells' conditional variance, which the completed rows' scatter lacks."""
        return np.asarray(self._cells.sum_by_index(r, len(self.values)) / self._whiteners**2)

    def moments(self) -> tuple[Array, Array]:
        """Means and variances that broadcast to (components, columns, rows)."""
        return self._means[..., None], self._whiteners[..., None] ** -2.0


class CorrelatedGaps:
    """Under a full covariance, a missing cell is completed by its regression on the seen ones."""

    def __init__(self, batch: Batch, means: Array, whiteners: Array) -> None:
        self._patterns, self._means = batch.derived(_patterns), across(means)
        self._shape = (len(means), *batch.values.shape)
        precisions = (whiteners.swapaxes(1, 2) @ whiteners).reshape(len(whiteners), -1)
        self._precisions = across(precisions.repeat(len(means) // len(whiteners), axis=0))
        self._fills = aligned(len(self._patterns.places), self._means.shape[1])
        self._log_determinants = self._complete(np.empty((0, 0)))
        self.patches = batch.derived(missing_cells).bounds, self._patterns.places, self._fills
        self._batch = batch

    @cached_property
    def values(self) -> Array:
        """A copy of the batch's, for the kernels to patch."""
        values = aligned(*self._batch.values.shape)
        values[:] = self._batch.values
        return values

    def _complete(self, variances: Array) -> Array:
        return missing.complete(
            *self._patterns[:5], self._means, self._precisions, self._fills, variances
        )

    def integrate_out(self, log_densities: Array) -> None:
        halves = self._log_determinants.T[: self._shape[0]] / 2
        self._patterns.of_rows.sum_by_row(
            HALF_LOG_TWO_PI * self._patterns.sizes - halves, log_densities
        )

    def unseen_scatter(self, r: Array) -> Array:
        (k, d, _), patterns = self._shape, self._patterns
        masses = across(patterns.of_rows.sum_by_index(r, len(patterns.sizes)))
        scatter = missing.unseen_scatter(*patterns[:2], self._precisions, masses)
        return scatter.T[:k].reshape(k, d, d)

    def moments(self) -> tuple[Array, Array]:
        k, variances = self._shape[0], np.empty(self._fills.shape)
        self._complete(variances)
        dense = np.zeros((2, k, self._batch.values.size))
        dense[:, :, self._patterns.places] = self._fills.T[:k], variances.T[:k]
        return dense[0].reshape(self._shape), dense[1].reshape(self._shape)


type Gaps = IndependentGaps | CorrelatedGaps
