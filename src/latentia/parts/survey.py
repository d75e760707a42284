"""A first look at every column: its distinct values, its moments and its missing cells."""

from dataclasses import dataclass, replace

import numpy as np

from latentia import tree
from latentia.data.profile import Profile, profile
from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.engine.reduce import Workers
from latentia.kernels.gaussian import diagonal_moments, full_moments
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class Survey:
    rows: Rows
    workers: Workers
    columns: range
    """Those of the rows that the other fields describe."""
    profile: Profile
    mean: Array
    deviations: Array
    n_missing: Array

    @classmethod
    def of(cls, rows: Rows, workers: Workers) -> "Survey":
        columns = profile(rows)
        middle = np.nan_to_num(columns.middle)[None]

        def about_middle(index: int) -> Tree:
            tile = rows.tile(index)
            count, sums, squares = diagonal_moments(
                tile.values, middle, tile.weights, None if tile.complete else True
            )
            gaps = (
                np.zeros((len(tile.values), 0))
                if tile.complete
                else np.isnan(tile.values[:, : tile.n_rows])
            )
            seen = count - gaps @ tile.weights[0, : gaps.shape[1]]
            return {
                "seen": seen,
                "sum": sums[0],
                "squares": squares[0],
                "missing": gaps.sum(axis=1),
            }

        totals = workers.fold(about_middle, rows.n_tiles, tree.add)
        seen = np.maximum(totals["seen"], 1e-300)
        shift = totals["sum"] / seen
        deviations = np.sqrt(np.maximum(totals["squares"] / seen - shift**2, 0))
        everything = range(rows.table.n_columns)
        return cls(
            rows, workers, everything, columns, middle[0] + shift, deviations, totals["missing"]
        )

    def select(self, columns: range) -> "Survey":
        run, own = slice(columns.start, columns.stop), self.columns[columns.start : columns.stop]
        figures = (values[run] for values in (self.mean, self.deviations, self.n_missing))
        return Survey(self.rows, self.workers, own, self.profile.select(run), *figures)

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

        A Gaussian cannot tell them from all the rows. None if cells are missing, if they would
        not be fewer, or if the columns are so far from 0 that they would lose digits.
        """
        d, table = len(self.columns), self.rows.table
        is_far = (np.abs(self.mean) > 1e5 * self.deviations) & (self.profile.n_distinct > 1)
        if self.n_missing.any() or table.n_rows <= 4 * d or is_far.any():
            return None
        mean, covariance = self.of_complete_rows()
        scale = np.sqrt(np.maximum(covariance.diagonal(), 0))
        values, axes = np.linalg.eigh(covariance / np.maximum(np.outer(scale, scale), 1e-300))
        spokes = (axes * np.sqrt(d * np.maximum(values, 0))).T * scale
        weights = np.full(2 * d, table.total / (2 * d))
        return replace(
            table, blocks=(mean + np.vstack([spokes, -spokes]),), lines=None, weights=weights
        )

    def of_complete_rows(self) -> tuple[Array, Array]:
        """The mean and the covariance matrix. With too few such rows, the matrix is diagonal."""
        middle = self.profile.middle[None]

        def about_middle(index: int) -> Tree:
            tile = self.rows.tile(index).columns(self.columns)
            weights = (
                tile.weights if tile.complete else tile.weights * ~np.isnan(tile.values).any(0)
            )
            count, sums, scatter = full_moments(tile.filled(), middle, weights, None)
            return {
                "count": count[0],
                "sum": sums[0],
                "scatter": scatter[0],
                "rows": (weights > 0).sum(),
            }

        totals = self.workers.fold(about_middle, self.rows.n_tiles, tree.add)
        if self.n_missing.any() and totals["rows"] < 5 * len(self.columns):
            return self.mean, np.diag(self.deviations**2)
        shift = totals["sum"] / totals["count"]
        return middle[0] + shift, totals["scatter"] / totals["count"] - np.outer(shift, shift)
