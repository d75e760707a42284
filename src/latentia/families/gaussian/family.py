"""The Gaussian family.

Parameters are "means", "covariances" and their "whiteners". A tied covariance is stored once,
on a component axis of length 1. Statistics are each component's "sum" and "scatter" about the
mean at which they were taken, the "mass" that divides the first and the "rows" that divide the
second. Both are the "count", except under a prior or heavy tails.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned
from latentia.data.profile import profile_of
from latentia.errors import Infeasible
from latentia.families.base import collapse
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs
from latentia.families.base.forms import Diagonal, Form, Matrix
from latentia.families.base.parameterisations import JointParameterisation, newton_step
from latentia.families.gaussian.covariances import CovarianceStructure, fit_spectral
from latentia.families.gaussian.missing import CorrelatedGaps, Gaps, IndependentGaps
from latentia.families.gaussian.parameterisations import (
    MeanParameterisation,
    SpectralParameterisation,
    TriangularParameterisation,
)
from latentia.kernels.gaussian import HALF_LOG_TWO_PI, recentred

LONGEST_EXTRAPOLATION = 0.3  # relative change in a deviation, so that it stays positive
FAR = 1e4  # squared standard deviations; moments about a point this far off lose four digits


@dataclass(frozen=True)
class GaussianFamily(Family):
    structure: CovarianceStructure
    floor: Array
    """The least variance of each column: that of its rounding error. Their mean, if spherical."""
    scale: Array
    """The columns' units, in which a spectral structure takes its axes."""
    ridge: float = 0.0
    """Added to every variance after each M-step."""
    n_flat: int = 0
    """The directions in which the data as a whole is on the floor."""
    has_gaps: bool = False
    has_prior: bool = False
    fixed: Tree = field(default_factory=dict)
    """Fixed parameters, with NaN where they are free."""

    @property
    def form(self) -> Form:
        return self.structure.form

    @property
    def n_columns(self) -> int:
        return len(self.floor)

    @property
    def monotone(self) -> bool:
        return not self.ridge

    @property
    def is_exponential(self) -> bool:
        return not self.fixed

    @property
    def rows_needed(self) -> int:
        return self.structure.rows_needed(self.n_columns)

    @property
    def cell_cost(self) -> float:
        return (0.1 * self.n_columns + 0.035 * self.form.cells(self.n_columns)) * (
            1 + 2 * self.has_gaps
        )

    @property
    def step_cost(self) -> float:
        d, turns = self.n_columns, self.structure.spectral * self.structure.correlated
        return 200 + self.form.cells(d) * (20 + self.form.rank * d / 20 + turns * (50 + 20 * d))

    def n_parameters(self, n_components: int) -> int:
        means, covariances = self.fixed.get("means"), self.fixed.get("covariances")
        of_means = n_components * self.n_columns if means is None else np.isnan(means).sum()
        if covariances is None:
            return int(of_means) + self.structure.n_parameters(n_components, self.n_columns)
        is_free = np.isnan(np.tril(covariances) if self.form.rank == 2 else covariances)
        return int(of_means + is_free.sum() // (self.n_columns if self.structure.spherical else 1))

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        k, d, structure = n_components, n_columns, self.structure
        each = (1 if structure.tied else k, *[d] * self.form.rank)
        shapes = {"means": (k, d), "covariances": each, "whiteners": each}
        if structure.spectral:
            shapes["lengths"] = (k, d)
        if structure.spectral and structure.correlated:
            shapes["axes"] = (structure.copies(k)[2], d, d)
        return shapes

    def unfixed(self) -> Self:
        return replace(self, fixed={}) if self.fixed else self

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        if batch.complete and (centre := self._common_centre(params)) is not None:
            return self._evaluate_about(centre, params, batch)
        densities, gaps = self._of_completed_rows(params, batch)
        if gaps:
            gaps.integrate_out(densities)
        return Evaluation(densities, partial(self._moments, params["means"], batch, gaps))

    def gaps(self, params: Tree, batch: Batch) -> Gaps | None:
        kind = CorrelatedGaps if self.form.rank == 2 else IndependentGaps
        return None if batch.complete else kind(batch, *self._unstacked(params))

    def _unstacked(self, params: Tree) -> tuple[Array, Array]:
        whiteners = params["whiteners"]
        one = whiteners.shape[-self.form.rank :]
        return params["means"].reshape(-1, one[0]), whiteners.reshape(-1, *one)

    def _of_completed_rows(self, params: Tree, batch: Batch) -> tuple[Array, Gaps | None]:
        (means, whiteners), gaps = self._unstacked(params), self.gaps(params, batch)
        out = aligned(len(means), batch.values.shape[1])
        self.form.log_density((gaps or batch).values, means, whiteners, out, _patches(gaps))
        return out.reshape(*params["means"].shape[:-1], -1), gaps

    def _moments(
        self, means: Array, batch: Batch, gaps: Gaps | None, r: Array, masses: Array | None = None
    ) -> Tree:
        d, length = batch.values.shape
        weights = (r if masses is None else masses).reshape(-1, length)
        given = (gaps or batch).values, means.reshape(-1, d), weights
        # Under heavy tails, a far row has a negligible mass and still adds to the scatter.
        if gaps or masses is not None:
            mass, sums, scatter = self.form.moments(*given, _patches(gaps))
        else:
            mass, sums, scatter = self.form.member_moments(*given)
        if gaps:
            scatter += gaps.unseen_scatter(r.reshape(-1, length))
        scatter = scatter.reshape(r.shape[:-1] + scatter.shape[1:])
        mass = mass.reshape(r.shape[:-1])
        count = mass if masses is None else r.sum(axis=-1)
        return statistics_of(count, sums.reshape(means.shape), self.structure.pool(scatter), mass)

    def _common_centre(self, params: Tree) -> Array | None:
        """A point near all the means, where one tied matrix makes working about it cheaper."""
        means = params["means"]
        if not (self.structure.tied and self.form.rank == 2 and self.n_columns >= 8):
            return None
        if means.ndim > 2 or means.size - self.n_columns < 64:
            return None
        centre: Array = means.sum(axis=0) / len(means)
        white = (means - centre) @ params["whiteners"][0].T
        return centre if np.vdot(white, white) < FAR * len(means) else None

    def _evaluate_about(self, centre: Array, params: Tree, batch: Batch) -> Evaluation:
        """Whiten the rows once. What is left is spherical, with the same determinant."""
        (d, length), means, whitener = batch.values.shape, params["means"], params["whiteners"][0]
        scale = np.exp(np.log(whitener.diagonal()).mean())
        whitener, white, out = whitener / scale, aligned(d, length), aligned(len(means), length)
        np.matmul(whitener, batch.values - centre[:, None], out=white)
        Diagonal.log_density(
            white, (means - centre) @ whitener.T, np.full((1, d), scale), out, None
        )

        def accumulate(r: Array) -> Tree:
            """One scatter of all the rows, less the part that lies between the components."""
            count, sums, _ = Diagonal.member_moments(batch.values, means, r)
            scatter = Matrix.moments(batch.values, centre[None], r.sum(0, keepdims=True), None)[2]
            offset = means - centre
            scatter = self._recentred(scatter, count, sums + count[:, None] * offset, -offset)
            return statistics_of(count, sums, scatter)

        return Evaluation(out, accumulate)

    def _recentred(self, scatter: Array, mass: Array, sums: Array, offset: Array) -> Array:
        """The scatter once each centre has moved by -`offset`."""
        d = offset.shape[-1]
        flat = scatter.reshape(-1, d, d if self.form.rank == 2 else 1)
        moved = recentred(flat, mass.ravel(), sums.reshape(-1, d), offset.reshape(-1, d))
        return moved.reshape(scatter.shape)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        form = self.form
        mass = statistics["mass"]
        rows = statistics["rows"]
        sums = statistics["sum"]
        if not (least := min(mass.min(), rows.min())) >= LEAST_COUNT:
            if not least >= 0:
                raise Infeasible("a negative count")
            mass, rows = np.maximum(mass, LEAST_COUNT), np.maximum(rows, LEAST_COUNT)
        shift = sums / mass[..., None]
        means = params["means"] + shift
        if "means" in self.fixed:
            means = self._given_fixed_means(means, params)
            shift = means - params["means"]
        divisor = self.structure.pool(form.spread(rows))
        spreads = self._recentred(statistics["scatter"], mass, sums, -shift) / divisor
        if self.ridge:
            spreads += form.from_diagonal(np.full(self.n_columns, self.ridge))
        second_moments = form.diagonal(statistics["scatter"]) / form.diagonal(divisor)
        if self.fixed:
            second_moments = np.maximum(second_moments, form.diagonal(spreads))
        return {"means": means, **self.constrain(spreads, rows, second_moments, params)}

    def _given_fixed_means(self, best: Array, params: Tree) -> Array:
        """The free cells move with the fixed ones, by their regression on them."""
        is_free = np.isnan(self.fixed["means"])
        means = np.where(is_free, best, self.fixed["means"])
        if self.form.rank == 1 or "whiteners" not in params:
            return means
        precisions = self.form.transpose(params["whiteners"]) @ params["whiteners"]
        pull = self.form.apply(precisions, best - means)
        return means + newton_step(pull, precisions, is_free)

    def constrain(self, spreads: Array, rows: Array, second_moments: Array, previous: Tree) -> Tree:
        """The best covariances of the structure, for components whose own would be `spreads`."""
        if self.structure.spherical:
            spreads = spreads.mean(-1, keepdims=True) * np.ones(self.n_columns)
        if not self.structure.spectral:
            return self.clip(spreads, second_moments)
        floors = collapse.floors(self.floor, second_moments)
        return fit_spectral(self.structure, self.scale, spreads, rows, floors, previous)

    def clip(self, covariances: Array, second_moments: Array) -> Tree:
        """Covariances raised to the floor, or else fixed, with their whiteners."""
        if self.structure.spherical:
            second_moments = second_moments.mean(-1, keepdims=True)
        floors = collapse.floors(self.floor, second_moments)
        if (fixed_values := self.fixed.get("covariances")) is not None:
            covariances = np.where(np.isnan(fixed_values), covariances, fixed_values)
            floors = np.where(
                np.isnan(self.form.diagonal(fixed_values)),
                floors,
                1e-16 * self.form.diagonal(fixed_values),
            )
        covariances, whiteners = self.form.clip(covariances, floors)
        return {"covariances": covariances, "whiteners": whiteners}

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        means = params["means"] + share * (params["means"] - previous["means"])
        if self.structure.spectral:  # its M-step may keep the covariances that it is given
            return {"means": means}
        now, then = params["whiteners"], previous["whiteners"]
        change = np.abs(self.form.diagonal(then) / self.form.diagonal(now) - 1).max(axis=-1)
        shares = share * LONGEST_EXTRAPOLATION / np.maximum(change, LONGEST_EXTRAPOLATION)
        return {"means": means, "whiteners": now + self.form.spread(shares) * (now - then)}

    def parameterisation(self, params: Tree) -> Parameterisation:
        means = MeanParameterisation(self.form, self.fixed.get("means"), params)
        return JointParameterisation([("", means), ("", self.covariance_parameterisation(params))])

    def covariance_parameterisation(self, params: Tree) -> Parameterisation:
        if self.structure.spectral:
            return SpectralParameterisation(self.structure, self.scale, self.floor, params)
        fixed = self.fixed.get("covariances")
        return TriangularParameterisation(self.structure, fixed, self.clip, params)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        lines, origin = responsibilities.reshape(-1, batch.values.shape[1]), _typical_row(batch)
        centred, seen = batch.values - origin, lines.sum(axis=1, keepdims=True)
        if not batch.complete:
            centred, seen = np.nan_to_num(centred), lines @ ~np.isnan(centred.T)
        means = origin[:, 0] + lines @ centred.T / np.maximum(seen, LEAST_COUNT)
        params = {"means": means.reshape(*responsibilities.shape[:-1], -1)}
        if batch.complete:
            return GaussianFamily.m_step(
                self, self._moments(params["means"], batch, None, responsibilities), params
            )
        # A row's worth of the columns' own variance covers a cell that a component never sees.
        squares = Diagonal.moments(batch.values, means, lines, True)[2]
        little = 1e-3 * batch.weights.max()
        variances = (squares + little * np.mean(centred**2, axis=1)) / (seen + little)
        whiteners = self.form.from_diagonal(np.maximum(variances, self.floor) ** -0.5)
        params["whiteners"] = whiteners.reshape(params["means"].shape[:-1] + whiteners.shape[1:])
        for _ in range(self.form.rank):
            gaps = self.gaps(params, batch)
            params = GaussianFamily.m_step(
                self, self._moments(params["means"], batch, gaps, responsibilities), params
            )
        return params

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        white = self.form.apply(params["whiteners"], params["means"] - anchor["means"])
        return bool(np.vdot(white, white) <= FAR)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        offset = params["means"] - anchor["means"]
        mass, sums = statistics["mass"], statistics["sum"]
        return {
            **statistics,
            "sum": sums + mass[..., None] * offset,
            "scatter": self._recentred(statistics["scatter"], mass, sums, offset),
        }

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        form, whiteners, offset = self.form, params["whiteners"], params["means"] - anchor["means"]
        precisions = form.product(form.transpose(whiteners), whiteners)
        pull = form.apply(precisions, offset)
        of_mass = -0.5 * np.vecdot(pull, offset)
        of_rows = self.log_peak(params) + np.zeros(of_mass.shape)
        return {"mass": of_mass, "rows": of_rows, "sum": pull, "scatter": -0.5 * precisions}

    def log_peak(self, params: Tree) -> Array:
        """The log-density at the mean, for each covariance."""
        logs = np.log(self.form.diagonal(params["whiteners"])).sum(axis=-1)
        return np.asarray(logs - self.n_columns * HALF_LOG_TWO_PI)

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """Columns scaled by their deviations, then by their spreads in groups, then whitened."""
        shares = batch.weights[0] / batch.weights.sum()
        centred = batch.filled() - _typical_row(batch)
        means = centred @ shares
        variances = np.maximum((centred - means[:, None]) ** 2 @ shares, self.floor)
        if self.structure.spherical:  # its answer depends on the units
            yield centred / np.sqrt(variances.mean())
            return
        yield (standard := centred / np.sqrt(variances)[:, None])
        if self.n_columns == 1:
            return
        spread = profile_of(batch.values).spread
        stretch = np.sqrt(variances) / np.where(spread > 0, spread, np.sqrt(variances))
        yield standard * (stretch / np.sqrt(np.mean(stretch**2)))[:, None]
        if self.structure.correlated:
            about_mean = standard - (standard @ shares)[:, None]
            correlations = (about_mean * shares) @ about_mean.T
            yield self.form.clip(correlations, np.full(self.n_columns, 1e-10))[1] @ standard

    def duplicates(self, params: Tree) -> Pairs:
        return collapse.duplicates(self.form, params)

    def degeneracy(
        self, params: Tree, shares: Array, n_rows: Array, need: int = 0
    ) -> collapse.Degeneracy:
        need = 0 if self.has_prior else need or self.rows_needed
        degeneracy = collapse.examine(
            self.form, self.floor, self.n_flat, need, params, shares, n_rows
        )
        if (fixed_values := self.fixed.get("covariances")) is None:
            return degeneracy
        is_free = np.isnan(self.form.diagonal(fixed_values)).any(axis=-1)
        gain = np.where(is_free, degeneracy.spurious_gain, np.nan)
        return collapse.Degeneracy(degeneracy.starved & is_free, degeneracy.floored & is_free, gain)

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.degeneracy(params, shares, n_rows).spurious_gain


def statistics_of(count: Array, sums: Array, scatter: Array, mass: Array | None = None) -> Tree:
    mass = count if mass is None else mass
    return {"count": count, "rows": count, "mass": mass, "sum": sums, "scatter": scatter}


def _patches(gaps: Gaps | None) -> Any:
    """The missing cells' completions, in the form that the kernels take."""
    return None if gaps is None else gaps.patches


def _typical_row(batch: Batch) -> Array:
    """A sample's rows are in order, so its middle one is no outlier, which would swamp the rest."""
    return batch.filled()[:, batch.n_rows // 2, None]
