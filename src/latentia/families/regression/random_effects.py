"""A Gaussian regression for subjects, with any random effects that their rows share.

A subject is its number of seen rows, then the triangle R of its rows [z, w, y] = QR. There z spans
the random terms and w the rest. Only the first lines of R involve the effects, so a pass costs the
same for any number of rows. The effects are L u, for a standard normal u and the "random_root" L.

Arrays that hold a small matrix for each subject are (lines, columns, …, components, subjects).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.family import LEAST_COUNT, Evaluation, standardised
from latentia.families.base.parameterisations import JointParameterisation, newton_step
from latentia.families.base.subjects import OfSubjects
from latentia.families.regression.family import GaussianRegression

ROOT = "random_root"
POOLED_STEPS, START_STEPS = 6, 2
SMALL = 0.3  # see `_unstuck`


class _Residuals(NamedTuple):
    raw: Array
    """(lines of R, …, components, subjects)"""
    left: Array
    """What remains of them once the expected effects are taken out."""
    inverse: Array
    """Of the first lines' covariance, in units of the residual variance."""
    log_determinant: Array


@dataclass(frozen=True)
class ReducedRegression(OfSubjects[GaussianRegression]):
    basis: Array
    """Orthogonal, from a batch's intercept and predictors to [z, w]."""
    n_effects: int
    learns_effects: bool = True
    """False for a component that is fitted alone, since all share the effects' covariance."""

    @property
    def overshoots(self) -> bool:
        """The coefficients and the variances each take a step as if the others stayed."""
        return self.n_effects > 0

    @property
    def cell_cost(self) -> float:
        return 4 + (len(self.basis) + 2 * self.n_effects) ** 2 / 2

    @property
    def step_cost(self) -> float:
        return self.of_rows.step_cost * (1 + self.n_effects)

    def n_parameters(self, n_components: int) -> int:
        return (
            super().n_parameters(n_components)
            + self.learns_effects * self.n_effects * (self.n_effects + 1) // 2
        )

    def unfixed(self) -> Self:
        return replace(super().unfixed(), learns_effects=False)

    def _triangles(self, batch: Batch) -> Array:
        size = len(self.basis) + 1
        return batch.values[1:].reshape(size, size, -1)

    def _products(self, batch: Batch) -> tuple[Array, Array]:
        """Each subject's cross-products: of z, and of what z leaves of the terms."""
        triangles, q = self._triangles(batch), self.n_effects
        length = triangles.shape[-1]
        parts = triangles[:q, :q], triangles[q:, :-1]
        of_z, of_rest = (np.einsum("ian,ibn->abn", own, own) for own in parts)
        return of_z.reshape(-1, length), of_rest.reshape(-1, length)

    def _residuals(self, params: Tree, batch: Batch) -> _Residuals:
        triangles, q, coefficients = self._triangles(batch), self.n_effects, params["coefficients"]
        lines = -coefficients.reshape(-1, len(self.basis)) @ self.basis.T
        raw = np.c_[lines, np.ones(len(lines))] @ triangles
        raw = raw.reshape(len(raw), *coefficients.shape[:-1], -1)
        if not q:
            return _Residuals(raw, raw, raw[:0], np.zeros(()))
        loadings = _loadings(params[ROOT], triangles[:q, :q])
        covariance = np.einsum("i...cn,j...cn->ij...n", loadings, loadings) / params["covariances"]
        covariance[range(q), range(q)] += 1
        inverse, log_determinant = _inverted(covariance)
        left = raw.copy()
        np.einsum("ij...,j...->i...", inverse, raw[:q], out=left[:q])
        return _Residuals(raw, left, inverse, log_determinant)

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        found = self._residuals(params, batch)
        densities = np.einsum("i...,i...->...", found.raw, found.left)
        densities *= -0.5 / params["covariances"]
        peak = self.of_rows.noise.log_peak(params)[..., None]
        densities += peak * batch.values[0] - 0.5 * found.log_determinant
        return Evaluation(densities, lambda r: self._statistics(params, batch, found, r))

    def _statistics(self, params: Tree, batch: Batch, found: _Residuals, r: Array) -> Tree:
        """Those of generalised least squares, in which only the component is hidden."""
        triangles, q, size = self._triangles(batch), self.n_effects, len(self.basis)
        terms, weighted = triangles[:, :-1], found.left * r
        gradient = (weighted.reshape(size + 1, -1, r.shape[-1]) @ terms.swapaxes(1, 2)).sum(axis=0)
        products = batch.derived(self._products, "products")[1]
        information = (r @ products.T).reshape(*r.shape[:-1], size, size)
        scatter, count = np.vecdot(weighted, found.left).sum(axis=0), r.sum(axis=-1)
        for i in range(q):
            across = np.einsum("j...n,jan->...an", found.inverse[i], terms[:q])
            information += (across * r[..., None, :]) @ terms[i].T
            scatter += params["covariances"][..., 0] * (count - np.vecdot(found.inverse[i, i], r))
        return {
            "count": count,
            "rows": r @ batch.values[0],
            "gradient": (gradient @ self.basis).reshape(*count.shape, size),
            "information": self.basis.T @ information @ self.basis,
            "scatter": self.of_rows.noise.structure.pool(scatter[..., None]),
            **(self._of_effects(params, batch, found, r) if q and self.learns_effects else {}),
        }

    def _of_effects(self, params: Tree, batch: Batch, found: _Residuals, r: Array) -> Tree:
        """The likelihood's slope in their covariance, and the moments of the regression on u."""
        q, root = self.n_effects, params[ROOT]
        z, products = self._triangles(batch)[:q, :q], batch.derived(self._products, "products")[0]
        precise = r / params["covariances"]
        left = found.left[:q] / params["covariances"]
        excess = np.einsum("i...kn,j...kn->ij...n", left * r, left)
        excess -= np.einsum("ij...kn,...kn->ij...n", found.inverse, precise)
        excess = np.einsum("ian,ib...n->...abn", z, np.einsum("ij...n,jbn->ib...n", excess, z))
        excess = excess.reshape(*r.shape[:-2], 1, q * q, -1)
        weights, precision = (own.sum(axis=-2, keepdims=True) for own in (r, precise))
        reach = (precision @ products.T).reshape(root.shape)
        moments = (excess * (precision / (weights + LEAST_COUNT))[..., None, :]) @ products.T
        moments = moments.reshape(*root.shape, q, q)
        information = np.einsum("...ac,...bd,...abij->...icjd", root, root, moments)
        information += np.einsum("...ij,cd->...icjd", reach, np.eye(q))
        return {
            "effects.count": weights.sum(axis=-1),
            "effects.gradient": excess.sum(axis=-1).reshape(root.shape),
            "effects.reach": reach,
            "effects.information": information.reshape(*root.shape[:-2], q * q, q * q),
        }

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        """Parameter expansion: u also gets a covariance, which then goes into its loadings L."""
        if not self.n_effects:
            return self.of_rows.m_step(statistics, params)
        noise, root = self.of_rows.noise, params[ROOT]
        rows = noise.structure.pool(statistics["rows"][..., None]) + LEAST_COUNT
        variances = statistics["scatter"] / rows
        if self.learns_effects:
            slope = statistics["effects.gradient"] @ root
            flat = slope.reshape(*root.shape[:-2], -1)
            step = newton_step(flat, statistics["effects.information"]).reshape(root.shape)
            of_u = root.mT @ slope / (statistics["effects.count"][..., None, None] + LEAST_COUNT)
            values, axes = np.linalg.eigh(np.nan_to_num(of_u))
            root = (
                (root + step) @ (axes * np.sqrt(np.maximum(1 + values, 0))[..., None, :]) @ axes.mT
            )
            root = _unstuck(root, statistics)
        coefficients = params["coefficients"] + self.of_rows.step(statistics, params)
        return {"coefficients": coefficients, **noise.clip(variances, variances), ROOT: root}

    def _steps(self, params: Tree, batch: Batch, r: Array, count: int) -> Tree:
        for _ in range(count):
            found = self._residuals(params, batch)
            params = self.m_step(self._statistics(params, batch, found, r), params)
        return params

    def _pooled(self, batch: Batch) -> Tree:
        """One component, for all these subjects alike."""
        alone = replace(self.unfixed(), learns_effects=True)
        r = (np.arange(batch.values.shape[1]) < batch.n_rows)[None].astype(float)
        params = {"coefficients": np.zeros((1, len(self.basis))), "covariances": np.ones((1, 1))}
        plain = replace(alone, n_effects=0)
        params = plain._steps(params, replace(batch, memo={}), r, 2)
        if not self.n_effects:
            return params
        # Effects that start too small beside the residuals would be crushed.
        params[ROOT] = np.eye(self.n_effects)[None] / params["whiteners"]
        within = self._residuals(params, batch).raw[self.n_effects :]
        if n_spare := r[0] @ (batch.values[0] - self.n_effects).clip(0):
            variance = np.vecdot(within * r, within).sum().reshape(1, 1) / n_spare
            params |= alone.of_rows.noise.clip(variance, variance)
        return alone._steps(params, batch, r, POOLED_STEPS)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        *stack, k, _ = responsibilities.shape
        sizes = self.of_rows.shapes(k, 1) | {ROOT: (1, self.n_effects, self.n_effects)}
        pooled = batch.derived(self._pooled, "pooled")
        params = {name: own + np.zeros((*stack, *sizes[name])) for name, own in pooled.items()}
        params["coefficients"] = self.of_rows.linear.settled(params["coefficients"])
        return self._steps(params, batch, responsibilities, START_STEPS if self.n_effects else 1)

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """Each subject's own coefficients, shrunk to those of all, and then its spread too."""
        pooled, q = batch.derived(self._pooled, "pooled"), self.n_effects
        found, terms = self._residuals(pooled, batch), self._triangles(batch)[:, :-1]
        weighted = terms.copy()
        weighted[:q] = np.einsum("ijn,jan->ian", found.inverse[:, :, 0], terms[:q]) if q else 0
        information = np.einsum("ian,ibn->nab", terms, weighted)
        average = information.mean(axis=0) + 1e-9 * np.eye(len(self.basis))
        own = newton_step(
            np.einsum("ian,in->na", terms, found.left[:, 0]), information + average / 5
        )
        yield (points := np.linalg.cholesky(average).T @ own.T * pooled["whiteners"])
        yield standardised(own.T, batch)
        spreads = (found.raw * found.left).sum(axis=0) / pooled["covariances"] + 1
        spreads = standardised(np.log(spreads / (batch.values[0] + 1)), batch)
        yield np.concatenate([standardised(points[:1], batch), spreads])

    def parameterisation(self, params: Tree) -> Parameterisation:
        own = [_RootParameterisation(params)] if self.n_effects else []
        return JointParameterisation(("", p) for p in [self.of_rows.parameterisation(params), *own])

    def standard_effects(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """The posterior of u: (components, subjects, effects), and its covariances."""
        found, q = self._residuals(params, batch), self.n_effects
        loadings = _loadings(params[ROOT], self._triangles(batch)[:q, :q])[:, 0]
        precision = params["whiteners"] ** 2
        means = np.einsum("ian,ikn->kna", loadings, found.left[:q] * precision)
        shrunk = np.einsum("ijkn,jbn->ibkn", found.inverse * precision, loadings)
        covariances = np.eye(q) - np.einsum("ian,ibkn->knab", loadings, shrunk)
        return means, np.broadcast_to(covariances, (*means.shape, q))


def _unstuck(root: Array, statistics: Tree) -> Array:
    """EM's steps shrink with a variance, so one near 0 that should grow takes a scoring step."""
    count = statistics["effects.count"][..., None, None] + LEAST_COUNT
    reach, axes = np.linalg.eigh(np.nan_to_num(statistics["effects.reach"] / count))
    reach = np.sqrt(np.maximum(reach, 1e-12 * reach[..., -1:] + 1e-200))[..., None, :]
    # In units of the error of a typical subject's own estimate of its effects.
    own, sizes, _ = np.linalg.svd(np.nan_to_num((axes * reach).mT @ root))
    small = axes / reach @ own * (sizes < SMALL)[..., None, :]
    slope = np.nan_to_num(small.mT @ statistics["effects.gradient"] @ small / count)
    rises, directions = np.linalg.eigh(slope)
    if not (rises > 0).any():
        return root
    added = small @ directions * np.sqrt(rises.clip(0) / 2)[..., None, :]
    return np.asarray(np.linalg.qr(np.concatenate([root, added], axis=-1).mT, "r").mT)


def _loadings(root: Array, z: Array) -> Array:
    """R's first lines times L, as (lines, …, 1, columns, subjects)."""
    q = len(z)
    return np.asarray((root.mT.reshape(-1, q) @ z).reshape(q, *root.shape[:-1], -1))


def _inverted(matrices: Array) -> tuple[Array, Array]:
    """In place, with their log-determinants. Each is the identity plus a semidefinite matrix."""
    log_determinant = np.zeros(matrices.shape[2:])
    for i in range(len(matrices)):
        pivot = np.maximum(matrices[i, i], 1)
        log_determinant += np.log(pivot)
        matrices[i, i] = 1
        matrices[i] /= pivot
        for j in (j for j in range(len(matrices)) if j != i):
            factor = matrices[j, i].copy()
            matrices[j, i] = 0
            matrices[j] -= factor * matrices[i]
    return matrices, log_determinant


class _RootParameterisation:
    """A triangular root on the origin's principal axes. A singular covariance is no edge there."""

    def __init__(self, origin: Tree) -> None:
        self._axes, lengths, _ = np.linalg.svd(origin[ROOT][0])
        self._unit = lengths[0] + float(np.sqrt(origin["covariances"].mean()))
        self._places = np.tril_indices(len(lengths))
        self.unit_free = np.ones(len(self._places[0]), bool)

    def _triangle(self, params: Tree) -> Array:
        upper = np.linalg.qr(params[ROOT][0].T @ self._axes, "r")
        return np.asarray(upper.T * np.where(upper.diagonal() < 0, -1, 1))

    def free(self, params: Tree) -> Array:
        return np.asarray(self._triangle(params)[self._places] / self._unit)

    def params(self, free: Array, near: Array | None = None) -> Tree:
        triangle = np.zeros(self._axes.shape)
        triangle[self._places] = free * self._unit
        return {ROOT: (self._axes @ triangle)[None]}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        triangle, axes = self._triangle(params), self._axes
        gradient = axes.T @ statistics["effects.gradient"][0] @ axes @ triangle
        # The lengths of the two parts of the M-step add up.
        reach = (axes.T @ statistics["effects.reach"][0] @ axes).diagonal()
        spread = np.vecdot(triangle, triangle) / (2 * statistics["effects.count"][0] + LEAST_COUNT)
        curvature = 1 / (1 / (reach + LEAST_COUNT) + spread)
        return gradient[self._places] * self._unit, curvature[self._places[0]] * self._unit**2
