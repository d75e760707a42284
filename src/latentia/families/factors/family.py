"""Gaussians whose covariance is loadings × loadingsᵀ + noise, with no d × d matrix anywhere.

Parameters are "means", "loadings" (components, columns, factors) and the noise's "variances". The
factors are hidden too, and given them the columns are independent, so the M-step regresses each
column on the factors and a constant. Where no cell is missing, all columns have one "information",
on an axis of length 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.spectra import leading
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, aligned
from latentia.errors import Infeasible
from latentia.families.base import collapse
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.base.forms import Diagonal
from latentia.families.base.parameterisations import limited_jump, moved_quadratic
from latentia.kernels import low_rank as kernels

SPARE_PROBES, MOST_FOR_EXACT = 4, 500


class FactorPosterior(NamedTuple):
    """The factors' posterior, with the stack and the components on one first axis."""

    means: Array
    """(components, factors, rows)"""
    covariances: Array
    """(components, factors, factors, rows), or with one for all rows if none is incomplete."""
    log_determinants: Array
    """The log-determinants of the posterior precisions."""


@dataclass(frozen=True)
class LowRankFamily(Family):
    n_factors: int
    floor: Array
    """The least noise variance of each column."""
    shared_noise: bool = False
    has_gaps: bool = False
    expands: bool = False
    """Whether the M-step also fits the factors' own mean and covariance, and folds them into the
    parameters (Liu, Rubin and Wu, 1998). Without that, EM all but stalls where noise is small."""

    @property
    def rows_needed(self) -> int:
        return self.n_factors + 2

    @property
    def cell_cost(self) -> float:
        d, q = len(self.floor), self.n_factors
        return 2 * q + d * (0.3 + 0.12 * q) + self.has_gaps * q * q * (q + d / 8)

    @property
    def step_cost(self) -> float:
        size = self.n_factors + 1
        return 10_000 + 20.0 * len(self.floor) * size * (1 + size * self.has_gaps)

    def n_parameters(self, n_components: int) -> int:
        d, q = len(self.floor), self.n_factors
        of_covariance = d * q - q * (q - 1) // 2 + (1 if self.shared_noise else d)
        return n_components * (d + min(of_covariance, d * (d + 1) // 2))

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        each = n_components, n_columns
        return {"means": each, "loadings": (*each, self.n_factors), "variances": each}

    def unfixed(self) -> Self:
        return self

    def accelerated(self) -> Self:
        return replace(self, expands=True)

    def _unstacked(self, params: Tree) -> tuple[Array, Array, Array]:
        d = len(self.floor)
        means, loadings, variances = (params[name] for name in ("means", "loadings", "variances"))
        return (
            means.reshape(-1, d),
            loadings.reshape(-1, d, self.n_factors),
            variances.reshape(-1, d),
        )

    def factors(self, params: Tree, batch: Batch) -> FactorPosterior:
        (means, loadings, variances), q = self._unstacked(params), self.n_factors
        scaled = loadings / variances[..., None]
        pull = aligned(len(means) * q, batch.values.shape[1])
        kernels.project(batch.values, means, scaled, pull)
        pull = pull.reshape(len(means), q, -1)
        if batch.complete:
            precisions = (loadings.swapaxes(1, 2) @ scaled)[..., None]
        else:
            products = np.einsum("kja,kjb->kabj", loadings, scaled, order="C")
            precisions = products @ batch.derived(_seen)[None, None]
        precisions[:, range(q), range(q)] += 1
        covariances, log_determinants = _inverted(precisions)
        found = _times(covariances, pull)
        if precisions.max() > 1e4:  # win back the digits that inverting lost
            found += _times(covariances, pull - _times(precisions, found))
        return FactorPosterior(found, covariances, log_determinants)

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        (means, loadings, variances), factors = self._unstacked(params), self.factors(params, batch)
        model = batch.values, means, loadings, factors.means.reshape(-1, batch.values.shape[1])
        logs = np.log(2 * np.pi * variances)
        densities = kernels.misfits(*model, 1 / variances)
        densities += np.einsum("kfn,kfn->kn", factors.means, factors.means)
        densities += factors.log_determinants
        densities += (
            logs.sum(axis=1, keepdims=True) if batch.complete else logs @ batch.derived(_seen)
        )
        densities *= -0.5

        def accumulate(r: Array) -> Tree:
            lines = r.reshape(len(means), -1)
            statistics = _statistics(
                kernels.residual_moments(*model, lines), loadings, factors, lines, batch
            )
            return {name: v.reshape(r.shape[:-1] + v.shape[1:]) for name, v in statistics.items()}

        return Evaluation(densities.reshape(*params["means"].shape[:-1], -1), accumulate)

    def pool(self, values: Array) -> Array:
        """Sum over the columns that share a noise variance."""
        return values.sum(axis=-1, keepdims=True) if self.shared_noise else values

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        gradient, information, q = statistics["gradient"], statistics["information"], self.n_factors
        ridge = (1e-13 * information[..., -1:, -1:] + 1e-200) * np.eye(q + 1)
        step = np.einsum("...ab,...b->...a", np.linalg.inv(information + ridge), gradient)
        left = statistics["scatter"] - np.vecdot(step, gradient)
        rows = self.pool(information[..., -1, -1] + np.zeros(left.shape)) + LEAST_COUNT
        means, loadings = params["means"] + step[..., -1], params["loadings"] + step[..., :-1]
        if self.expands:
            moments = statistics["moments"] + 1e-200 * np.eye(q + 1)
            moments = moments / moments[..., -1:, -1:]
            centre = moments[..., :-1, -1:]
            values, axes = np.linalg.eigh(moments[..., :-1, :-1] - centre @ centre.swapaxes(-1, -2))
            means = means + (loadings @ centre)[..., 0]
            loadings = loadings @ (
                axes * np.abs(values[..., None, :]) ** 0.5 @ axes.swapaxes(-1, -2)
            )
        variances = np.maximum(self.pool(left) / rows, self.floor)
        return {"means": means, "loadings": loadings, "variances": variances}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return moved_quadratic(statistics, _lines(anchor) - _lines(params))

    def estimate(
        self, batch: Batch, responsibilities: Array, noise_shares: Array | None = None
    ) -> Tree:
        """Principal components, in units of a guess at the noise: its shares of the variances."""
        (d, length), q, stack = batch.values.shape, self.n_factors, responsibilities.shape[:-1]
        shares = responsibilities.reshape(-1, length) + 1e-200 * batch.weights[:1]
        shares /= shares.sum(axis=1, keepdims=True)
        origin = batch.filled()[:, batch.n_rows // 2]
        x = batch.filled() - origin[:, None]
        means = shares @ x.T
        totals = np.maximum(shares @ (x * x).T - means**2, self.floor)
        guess = self.pool(totals * (1 if noise_shares is None else noise_shares))
        units = np.sqrt(guess + np.zeros(totals.shape))[:, None]

        def times(lines: Array) -> Array:
            along = (lines / units).reshape(-1, d) @ x
            along = along.reshape(len(shares), -1, length) - lines / units @ means[..., None]
            back = (along * shares[:, None]).reshape(-1, length) @ x.T
            return np.asarray(back.reshape(lines.shape) / units)

        is_exact = self.shared_noise and len(shares) == 1 and min(d, length) <= MOST_FOR_EXACT
        n_probes = min(d, max(length if is_exact else 0, q + SPARE_PROBES))
        values, axes = leading(times, (len(shares), n_probes, d), q, 1 if n_probes == d else 3)
        rest = (totals / guess).sum(axis=1, keepdims=True) - values.sum(axis=1, keepdims=True)
        level = rest / (d - q) if d > q else values[:, -1:] / 2
        lengths = np.sqrt(np.maximum(values - level, 1e-6 * np.abs(level)))
        loadings = np.ascontiguousarray((axes * units * lengths[..., None]).swapaxes(1, 2))
        left = np.maximum(totals - np.vecdot(loadings, loadings), 0.005 * totals)
        variances = np.maximum(level * guess if self.shared_noise else left, self.floor)
        params = {"means": origin + means, "loadings": loadings, "variances": variances}
        return {name: leaf.reshape(stack + leaf.shape[1:]) for name, leaf in params.items()}

    def parameterisation(self, params: Tree) -> Parameterisation:
        return _LowRankParameterisation(self, params)

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        yield standardised(batch.filled(), batch)

    def duplicates(self, params: Tree) -> Pairs:
        spreads = {"means": params["means"], "covariances": total_variances(params)}
        return collapse.duplicates(Diagonal(), spreads)

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        """One column's noise may vanish in a sound fit. Its variance given the others may not."""
        if shares.shape[-1] == 1:
            return np.full(shares.shape, np.nan)
        variances = unexplained_variances(params)
        spreads = {"covariances": variances, "whiteners": variances**-0.5}
        degeneracy = collapse.examine(
            Diagonal(), self.floor, 0, self.rows_needed, spreads, shares, n_rows
        )
        return degeneracy.spurious_gain


def total_variances(params: Tree) -> Array:
    return np.asarray(params["variances"] + np.vecdot(params["loadings"], params["loadings"]))


def unexplained_variances(params: Tree) -> Array:
    """Each column's variance, given all the other columns."""
    white = params["loadings"] / np.sqrt(params["variances"])[..., None]
    inner = np.linalg.inv(white.swapaxes(-1, -2) @ white + np.eye(white.shape[-1]))
    return np.asarray(params["variances"] / np.maximum(1 - np.vecdot(white @ inner, white), 1e-12))


def _seen(batch: Batch) -> Array:
    return np.asarray(1.0 - np.isnan(batch.values))


def _inverted(matrices: Array) -> tuple[Array, Array]:
    """The inverses and log-determinants of (components, q, q, rows), which is positive definite."""
    if matrices.shape[-1] == 1:
        return np.linalg.inv(matrices[..., 0])[..., None], np.linalg.slogdet(matrices[..., 0])[1][
            :, None
        ]
    inverse, logs = matrices.copy(), np.zeros(matrices.shape[::3])
    for p in range(matrices.shape[1]):  # Gauss and Jordan's sweep, for all rows at once
        column = inverse[:, :, p].copy()
        logs += np.log(column[:, p])
        inverse[:, :, p], inverse[:, p, p] = 0.0, 1.0
        line = inverse[:, p] / column[:, p, None]
        inverse -= column[:, :, None] * line[:, None]
        inverse[:, p] = line
    return inverse, logs


def _times(matrices: Array, vectors: Array) -> Array:
    if matrices.shape[-1] == 1:
        return np.asarray(matrices[..., 0] @ vectors)
    return np.asarray(np.einsum("kabn,kbn->kan", matrices, vectors))


def _statistics(
    residuals: Array, loadings: Array, factors: FactorPosterior, r: Array, batch: Batch
) -> Tree:
    k, q, length = factors.means.shape
    terms, count = np.concatenate([factors.means, np.ones((k, 1, length))], axis=1), r.sum(axis=1)
    weighted = terms * r[:, None]
    moments = weighted @ terms.swapaxes(1, 2)
    if batch.complete:
        uncertainty = (factors.covariances[..., 0] * count[:, None, None])[:, None]
        information, overall = moments[:, None].copy(), uncertainty[:, 0]
    else:
        each, seen = factors.covariances * r[:, None, None], batch.derived(_seen)
        uncertainty = (seen @ each.reshape(k, -1, length).swapaxes(1, 2)).reshape(k, -1, q, q)
        products = (weighted[:, :, None] * terms[:, None]).reshape(k, -1, length)
        information = (seen @ products.swapaxes(1, 2)).reshape(k, -1, q + 1, q + 1)
        overall = each.sum(axis=-1)
    information[..., :q, :q] += uncertainty
    moments[:, :q, :q] += overall
    spread = np.einsum("...ab,...b->...a", uncertainty, loadings)
    residuals[..., :q] -= spread
    return {
        "count": count,
        "gradient": residuals[..., :-1],
        "scatter": residuals[..., -1] + np.vecdot(spread, loadings),
        "information": information,
        "moments": moments,
    }


class _LowRankParameterisation:
    """Loadings and means in each column's standard deviations, then the logs of the noise."""

    def __init__(self, family: LowRankFamily, origin: Tree) -> None:
        self._family, self._origin = family, _lines(origin)
        self._units = np.sqrt(total_variances(origin))[..., None]
        self._noisy = slice(1 if family.shared_noise else None)
        self.unit_free = np.ones(len(self.free(origin)), bool)

    def free(self, params: Tree) -> Array:
        logs = np.log(params["variances"][:, self._noisy])
        return np.concatenate([(_lines(params) - self._origin) / self._units, logs], axis=None)

    def params(self, free: Array, near: Array | None = None) -> Tree:
        shifts, logs = np.split(limited_jump(free, near), [self._origin.size])
        if not np.abs(shifts).max() < 1e3 or not logs.max() < 600:
            raise Infeasible("a parameter out of all proportion")
        lines = self._origin + self._units * shifts.reshape(self._origin.shape)
        variances = np.maximum(np.exp(logs).reshape(len(lines), -1), self._family.floor)
        return {
            "means": lines[..., -1].copy(),
            "loadings": lines[..., :-1].copy(),
            "variances": variances,
        }

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        variances, pool = params["variances"], self._family.pool
        sizes = statistics["information"].diagonal(0, -2, -1) + np.full(
            self._origin.shape, LEAST_COUNT
        )
        scale, misfit = self._units / variances[..., None], pool(statistics["scatter"] / variances)
        gradient = statistics["gradient"] * scale, (misfit - pool(sizes[..., -1])) / 2
        curvature = sizes * scale * self._units, np.maximum(misfit, pool(sizes[..., -1])) / 2
        return np.concatenate(gradient, axis=None), np.concatenate(curvature, axis=None)


def _lines(params: Tree) -> Array:
    return np.concatenate([params["loadings"], params["means"][..., None]], axis=-1)
