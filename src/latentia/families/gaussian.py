"""The Gaussian family.

Parameters are "means", "covariances" and their "whiteners". A tied covariance is held once,
on a component axis of length 1. Statistics are each component's "count", and its "sum" and
"scatter" about the mean at which they were taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.data.profile import profile_of
from latentia.data.tiles import Tile, aligned
from latentia.errors import Infeasible
from latentia.families import collapse
from latentia.families.forms import Diagonal, Form, Matrix
from latentia.families.gaussian_chart import GaussianChart
from latentia.kernels.gaussian import HALF_LOG_TWO_PI
from latentia.tree import Array, Tree

LEAST_COUNT = 1e-290
NUDGE = 0.3  # standard deviations
FAR = 1e4  # squared standard deviations; moments about a point this far off lose four digits


@dataclass(frozen=True)
class Structure:
    """The constraints on the covariances."""

    correlated: bool
    tied: bool = False
    spherical: bool = False


STRUCTURES = {
    "full": Structure(correlated=True),
    "tied": Structure(correlated=True, tied=True),
    "diag": Structure(correlated=False),
    "spherical": Structure(correlated=False, spherical=True),
}


@dataclass(frozen=True)
class Gaussian:
    structure: Structure
    floor: Array
    """The least variance of each column: that of its rounding error. Their mean, if spherical."""
    ridge: float = 0.0
    """Added to every variance after each M-step."""
    n_flat: int = 0
    """The directions in which the data as a whole is on the floor."""

    @cached_property
    def form(self) -> Form:
        return Matrix() if self.structure.correlated and self.n_columns > 1 else Diagonal()

    @property
    def n_columns(self) -> int:
        return len(self.floor)

    @property
    def monotone(self) -> bool:
        return not self.ridge

    @property
    def rows_needed(self) -> int:
        if self.structure.tied:
            return 1
        return self.n_columns + 1 if self.structure.correlated else 2

    @property
    def cell_cost(self) -> float:
        return 0.1 * self.n_columns + 0.035 * self.form.cells(self.n_columns)

    @property
    def step_cost(self) -> float:
        return 200 + self.form.cells(self.n_columns) * (20 + self.form.rank * self.n_columns / 20)

    def n_parameters(self, n_components: int) -> int:
        each = 1 if self.structure.spherical else self.form.cells(self.n_columns)
        return n_components * self.n_columns + each * (1 if self.structure.tied else n_components)

    def log_density(self, params: Tree, tile: Tile) -> Array:
        form, means, whiteners = self.form, params["means"], params["whiteners"]
        d, length = tile.values.shape
        out = aligned(means.size // d, length)
        if (centre := self._common_centre(params)) is None:
            whiteners = whiteners.reshape(-1, *whiteners.shape[-form.rank :])
            form.log_density(tile.values, means.reshape(-1, d), whiteners, out)
        else:
            # Whiten the rows once. What is left is spherical, with the same determinant.
            scale = np.exp(np.log(whiteners[0].diagonal()).mean())
            whitener, white = whiteners[0] / scale, aligned(d, length)
            np.matmul(whitener, tile.values - centre[:, None], out=white)
            Diagonal.log_density(white, (means - centre) @ whitener.T, np.full((1, d), scale), out)
        return out.reshape(*means.shape[:-1], length)

    def accumulate(self, params: Tree, tile: Tile, responsibilities: Array) -> Tree:
        means, (d, length) = params["means"], tile.values.shape
        r = responsibilities.reshape(-1, length)
        if (centre := self._common_centre(params)) is None:
            count, sums, scatter = self.form.moments(tile.values, means.reshape(-1, d), r)
            scatter = self.pool(scatter.reshape(means.shape[:-1] + scatter.shape[1:]))
        else:
            # One scatter of all the rows, less the part that lies between the components.
            count, sums, _ = Diagonal.moments(tile.values, means, r)
            scatter = Matrix.moments(tile.values, centre[None], r.sum(axis=0, keepdims=True))[2]
            scatter -= self._scatter_of_move(count, sums, means - centre)
        return {
            "count": count.reshape(means.shape[:-1]),
            "sum": sums.reshape(means.shape),
            "scatter": scatter,
        }

    def _common_centre(self, params: Tree) -> Array | None:
        """A point near all the means, where one tied matrix makes working about it cheaper."""
        means = params["means"]
        if not (self.structure.tied and self.n_columns >= 8 and "whiteners" in params):
            return None
        if means.ndim > 2 or means.size - self.n_columns < 64:
            return None
        centre: Array = means.sum(axis=0) / len(means)
        white = (means - centre) @ params["whiteners"][0].T
        return centre if np.vdot(white, white) < FAR * len(means) else None

    def pool(self, values: Array) -> Array:
        """Sum, over the components that share a covariance, anything shaped like one."""
        return values.sum(-1 - self.form.rank, keepdims=True) if self.structure.tied else values

    def _scatter_of_move(self, count: Array, sums: Array, offset: Array) -> Array:
        """What the scatter gains when each centre moves by -`offset`."""
        halfway = sums + 0.5 * count[..., None] * offset
        half = self._pooled_outer(offset, halfway)
        return half + self.form.transpose(half)

    def _pooled_outer(self, left: Array, right: Array) -> Array:
        if self.structure.tied and self.form.rank == 2:
            return (left.swapaxes(-1, -2) @ right)[..., None, :, :]
        return self.pool(self.form.outer(left, right))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        form, count, sums = self.form, statistics["count"], statistics["sum"]
        if not count.min() >= LEAST_COUNT:
            if not count.min() >= 0:
                raise Infeasible("a negative count")
            count = np.maximum(count, LEAST_COUNT)
        shift = sums / count[..., None]
        rows = self.pool(form.spread(count))
        about_old_means = statistics["scatter"] / rows
        half = self._pooled_outer(shift, sums) / (2 * rows)
        covariances = about_old_means - (half + form.transpose(half))
        if self.structure.spherical:
            covariances = covariances.mean(-1, keepdims=True) * np.ones(self.n_columns)
        if self.ridge:
            covariances += form.from_diagonal(np.full(self.n_columns, self.ridge))
        covariances, whiteners = self.clip(covariances, form.diagonal(about_old_means))
        return {
            "means": params["means"] + shift,
            "covariances": covariances,
            "whiteners": whiteners,
        }

    def clip(self, covariances: Array, second_moments: Array) -> tuple[Array, Array]:
        """Covariances raised to the floor, and their whiteners."""
        if self.structure.spherical:
            second_moments = second_moments.mean(-1, keepdims=True)
        return self.form.clip(covariances, collapse.floors(self.floor, second_moments))

    def chart(self, params: Tree) -> GaussianChart:
        return GaussianChart(self, params)

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        origin = _typical_row(tile)
        count = np.maximum(responsibilities.sum(axis=-1, keepdims=True), LEAST_COUNT)
        sums = responsibilities.reshape(-1, tile.values.shape[1]) @ (tile.values - origin).T
        rough = {"means": origin[:, 0] + sums.reshape(*count.shape[:-1], -1) / count}
        return self.m_step(self.accumulate(rough, tile, responsibilities), rough)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree | None:
        offset = params["means"] - anchor["means"]
        white = self.form.apply(params["whiteners"], offset)
        if np.vdot(white, white) > FAR:
            return None
        count, sums = statistics["count"], statistics["sum"]
        return {
            "count": count,
            "sum": sums + count[..., None] * offset,
            "scatter": statistics["scatter"] + self._scatter_of_move(count, sums, offset),
        }

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        form, whiteners, offset = self.form, params["whiteners"], params["means"] - anchor["means"]
        precisions = form.product(form.transpose(whiteners), whiteners)
        pull = form.apply(precisions, offset)
        constants = np.log(form.diagonal(whiteners)) - 0.5 * pull * offset - HALF_LOG_TWO_PI
        return {"count": constants.sum(axis=-1), "sum": pull, "scatter": -0.5 * precisions}

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        form, means = self.form, params["means"]
        noise = rng.normal(0, NUDGE / np.sqrt(self.n_columns), means.shape)
        shift = form.apply(
            params["covariances"], form.apply(form.transpose(params["whiteners"]), noise)
        )
        return {**params, "means": means + shift}

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        """Columns scaled by their deviations, then by their spreads in groups, then whitened."""
        shares = tile.weights[0] / tile.weights.sum()
        centred = tile.values - _typical_row(tile)
        means = centred @ shares
        variances = np.maximum((centred - means[:, None]) ** 2 @ shares, self.floor)
        if self.structure.spherical:  # the one structure whose answer depends on the units
            yield centred / np.sqrt(variances.mean())
            return
        yield (standard := centred / np.sqrt(variances)[:, None])
        if self.n_columns == 1:
            return
        spread = profile_of(tile.values).spread
        stretch = np.sqrt(variances) / np.where(spread > 0, spread, np.sqrt(variances))
        yield standard * (stretch / np.sqrt(np.mean(stretch**2)))[:, None]
        if self.structure.correlated:
            about_mean = standard - (standard @ shares)[:, None]
            correlations = (about_mean * shares) @ about_mean.T
            yield self.form.clip(correlations, np.full(self.n_columns, 1e-10))[1] @ standard

    def twins(self, params: Tree) -> list[tuple[int, int]]:
        return collapse.twins(self.form, params)

    def flaws(self, params: Tree, shares: Array, n_rows: Array) -> collapse.Flaws:
        form, need = self.form, self.rows_needed
        return collapse.examine(form, self.floor, self.n_flat, need, params, shares, n_rows)

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.flaws(params, shares, n_rows).spurious_gain


def _typical_row(tile: Tile) -> Array:
    """A sample's rows are in order, so its middle one is no outlier, which would swamp the rest."""
    return tile.values[:, tile.n_rows // 2, None]
