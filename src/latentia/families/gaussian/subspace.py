"""Constant and collinear columns, in which a Gaussian has no density.

The mixture is fitted to the other columns, and then put back among all of them.
"""

from dataclasses import dataclass

import numpy as np

from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows
from latentia.data.profile import WIDTH, ColumnProfile, constant_variances
from latentia.families.base.forms import Form
from latentia.families.base.linear import regress

SUSPECT = 1e-8  # of a column's variance left unexplained by the columns before it
EXACT = 1e-5  # of its spread within groups: a smaller residual is rounding


@dataclass(frozen=True)
class Subspace:
    """Each dropped column is its centre plus `slopes` times the kept columns less theirs."""

    kept: Array
    dropped: Array
    centre: Array
    slopes: Array
    """(dropped, kept), and zero for kept columns that come later than the dropped one."""
    variances: Array

    def sources(self, index: int, deviations: Array) -> Array:
        """The kept columns that determine the `index`th dropped one."""
        effects = np.abs(self.slopes[index]) * deviations[self.kept]
        return np.asarray(self.kept[effects > 1e-4 * effects.max(initial=0)])

    def _misfits(self, values: Array) -> Array:
        """The dropped columns' squared standardised residuals, or NaN where a cell is missing."""
        centred = values - self.centre[:, None]
        residuals = centred[self.dropped] - self.slopes @ np.nan_to_num(centred[self.kept])
        residuals[(self.slopes != 0) @ np.isnan(centred[self.kept])] = np.nan
        return np.asarray(residuals**2 / self.variances[:, None])

    def departs(self, values: Array) -> Array:
        return np.asarray((self._misfits(values) > 1e4).any(axis=0))

    def log_density(self, values: Array) -> Array:
        terms = self._misfits(values) + np.log(2 * np.pi * self.variances[:, None])
        return np.asarray(-0.5 * np.nansum(terms, axis=0))

    def embed(self, params: Tree, into: Form) -> Tree:
        """Parameters for all the columns, in the form `into`, from those for the kept ones."""
        kept, dropped, d = self.kept, self.dropped, len(self.centre)
        means = np.tile(self.centre, (len(params["means"]), 1))
        means[:, kept] = params["means"]
        covariances, whiteners = params["covariances"], params["whiteners"]
        noise, scale = np.zeros(d), np.zeros(d)
        noise[dropped], scale[dropped] = self.variances, self.variances**-0.5
        all_whiteners = np.repeat(into.from_diagonal(scale)[None], len(whiteners), axis=0)
        if into.rank == 1:
            variances = np.tile(noise, (len(covariances), 1))
            variances[:, kept], all_whiteners[:, kept] = covariances, whiteners
            covariances = variances
        else:
            lift = np.zeros((d, len(kept)))
            lift[kept], lift[dropped] = np.eye(len(kept)), self.slopes
            means[:, dropped] += (params["means"] - self.centre[kept]) @ self.slopes.T
            square = (
                len(whiteners),
                len(kept),
                len(kept),
            )  # one kept column is stored as a diagonal
            covariances = lift @ covariances.reshape(square) @ lift.T
            covariances = (covariances + into.transpose(covariances)) / 2 + np.diag(noise)
            all_whiteners[:, kept[:, None], kept] = whiteners.reshape(square)
            all_whiteners[:, dropped[:, None], kept] = -self.slopes * scale[dropped, None]
        return {**params, "means": means, "covariances": covariances, "whiteners": all_whiteners}


def restrict(params: Tree, kept: Array) -> Tree:
    """The parameters of the kept columns alone. One kept column is stored as a diagonal."""
    restricted = dict(params)
    for name in {"means", "covariances", "whiteners"} & params.keys():
        leaf = params[name][:, kept]
        if leaf.ndim == 3:
            leaf = leaf[..., kept] if len(kept) > 1 else leaf[..., kept[0]]
        restricted[name] = np.ascontiguousarray(leaf)
    return restricted


def find_subspace(
    rows: AnyRows, run: range, columns: ColumnProfile, mean: Array, covariance: Array, linked: Array
) -> Subspace:
    """Drop the constant columns, and each of the `linked` that those before it determine."""
    constant, collinear = columns.n_distinct == 1, linked.any()
    slopes = np.zeros((len(mean), len(mean) if collinear else 0))
    dependent = np.zeros(len(mean), bool)
    variances = constant_variances(columns)
    if (
        collinear
        and (
            suspects := regress(
                covariance, linked & ~constant & (covariance.diagonal() > 0), slopes, SUSPECT
            )
        ).size
    ):
        left = _residual_variances(rows, run, mean, np.eye(len(mean))[suspects] - slopes[suspects])
        dependent[suspects] = left < (EXACT * columns.spread[suspects]) ** 2
        variances[suspects] = np.maximum(left, WIDTH**2 * covariance.diagonal()[suspects])
    kept, dropped = np.flatnonzero(~(constant | dependent)), np.flatnonzero(constant | dependent)
    slopes = slopes[dropped][:, kept] if collinear else np.zeros((len(dropped), len(kept)))
    return Subspace(
        kept, dropped, np.where(constant, columns.low, mean), slopes, variances[dropped]
    )


def _residual_variances(rows: AnyRows, run: range, mean: Array, contrasts: Array) -> Array:
    """The contrasts' variances from the rows, since a covariance has lost half the digits."""

    def squares(batch: Batch) -> Array:
        residuals = contrasts @ (batch.columns(run).filled() - mean[:, None])
        return np.asarray(residuals**2 @ batch.weights[0])

    return np.asarray(rows.fold(squares, plus) / rows.table.total)
