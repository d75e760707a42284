"""A summary of every column: its distinct values, its moments and its missing cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latentia.core import tree
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows
from latentia.data.profile import ColumnProfile, Sketch, profile, profile_of
from latentia.data.table import Table
from latentia.kernels import diagonal
from latentia.kernels.gaussian import full_moments

type _Totals = tuple[Tree, Sketch | None]


@dataclass(frozen=True)
class ColumnSummary:
    rows: AnyRows
    columns: range
    """The columns of `rows` that the other fields describe."""
    profile: ColumnProfile
    mean: Array
    deviations: Array
    n_missing: Array
    joint: Mapping[range, Tree]
    """For some runs of columns, the moments of the rows that are complete there."""

    @classmethod
    def of(cls, rows: AnyRows, workers: Workers, joint: Sequence[range] = ()) -> ColumnSummary:
        """It takes one pass over all the rows, and one over those in memory."""
        rows = rows.in_memory if rows.is_in_memory else rows
        columns, is_known = profile(rows.in_memory), rows.is_in_memory
        middle = np.nan_to_num(columns.middle)

        def of_batch(batch: Batch) -> _Totals:
            batch = batch.without_roles()
            each = {run: _joint_moments(batch.columns(run), middle[run]) for run in joint}
            sums = _moments(batch, middle, each.get(range(len(middle))) if batch.complete else None)
            for index, run in enumerate(joint):
                sums |= tree.prefixed(each[run], f"{index}.")
            return sums, None if is_known else Sketch.of([batch], len(middle))

        totals, sketch = rows.fold(of_batch, _joined, workers)
        seen = np.maximum(totals["seen"], 1e-300)
        shift = totals["sum"] / seen
        deviations = np.sqrt(np.maximum(totals["squares"] / seen - shift**2, 0))
        moments = {
            run: tree.branch(totals, f"{index}.") | {"centre": middle[run]}
            for index, run in enumerate(joint)
        }
        columns = profile_of(sketch.values()) if sketch else columns
        everything = range(len(middle))
        return cls(
            rows, everything, columns, middle + shift, deviations, totals["missing"], moments
        )

    def select(self, columns: range) -> ColumnSummary:
        run, own = slice(columns.start, columns.stop), self.columns[columns.start : columns.stop]
        mean, deviations, n_missing = self.mean[run], self.deviations[run], self.n_missing[run]
        columns_profile = self.profile.select(run)
        return ColumnSummary(
            self.rows, own, columns_profile, mean, deviations, n_missing, self.joint
        )

    @property
    def table(self) -> Table:
        return self.rows.table.select(self.columns)

    def standardiser(self) -> Array:
        """Centres, and reciprocal scales signed so that negating a column changes nothing."""
        lopsided = (self.profile.high - self.mean) - (self.mean - self.profile.low)
        sign = np.where(lopsided < -1e-6 * self.deviations, -1.0, 1.0)
        sizes = np.where(self.profile.n_distinct > 1, np.maximum(self.deviations, 1e-150), np.inf)
        return np.stack([np.nan_to_num(self.profile.middle), sign / sizes])

    def condensed(self) -> Table | None:
        """Twice as many rows as columns, with the same total weight, mean and covariance matrix.

        A Gaussian cannot tell them from all the rows. None if cells are missing, if that matrix
        was not asked for, or if the columns are so far from 0 that they would lose digits.
        """
        d, table = len(self.columns), self.rows.table
        is_far = (np.abs(self.mean) > 1e5 * self.deviations) & (self.profile.n_distinct > 1)
        if self.n_missing.any() or self.columns not in self.joint or is_far.any():
            return None
        mean, covariance = self.of_complete_rows()
        scale = np.sqrt(np.maximum(covariance.diagonal(), 0))
        values, axes = np.linalg.eigh(covariance / np.maximum(np.outer(scale, scale), 1e-300))
        spokes = (axes * np.sqrt(d * np.maximum(values, 0))).T * scale
        weights = np.full(2 * d, table.total / (2 * d))
        return replace(
            table,
            blocks=(mean + np.vstack([spokes, -spokes]),),
            lines=None,
            files=(),
            weights=weights,
        )

    def of_complete_rows(self) -> tuple[Array, Array]:
        """The mean and the covariance matrix. With too few such rows, the matrix is diagonal."""
        totals = self.joint[self.columns]
        if self.n_missing.any() and totals["rows"] < 5 * len(self.columns):
            return self.mean, np.diag(self.deviations**2)
        shift = totals["sum"] / totals["count"]
        return totals["centre"] + shift, totals["scatter"] / totals["count"] - np.outer(
            shift, shift
        )


def _moments(batch: Batch, centre: Array, joint: Tree | None) -> Tree:
    """The `joint` moments of all the columns and rows, if there are any, hold these already."""
    if joint:
        count, sums, squares = joint["count"], joint["sum"][None], joint["scatter"].diagonal()[None]
    else:
        gaps = None if batch.complete else True
        count, sums, squares = diagonal.moments(batch.values, centre[None], batch.weights, gaps)
    is_missing = np.isnan(batch.values[:, : 0 if batch.complete else batch.n_rows])
    seen = count - is_missing @ batch.weights[0, : is_missing.shape[1]]
    return {"seen": seen, "sum": sums[0], "squares": squares[0], "missing": is_missing.sum(axis=1)}


def _joint_moments(batch: Batch, centre: Array) -> Tree:
    weights = (
        batch.weights if batch.complete else batch.weights * ~np.isnan(batch.values).any(axis=0)
    )
    values = batch.values if batch.complete else np.nan_to_num(batch.values)
    count, sums, scatter = full_moments(values, centre[None], weights, None)
    return {"count": count[0], "sum": sums[0], "scatter": scatter[0], "rows": (weights > 0).sum()}


def _joined(left: _Totals, right: _Totals) -> _Totals:
    return tree.add(left[0], right[0]), left[1] and right[1] and left[1].merged(right[1])
