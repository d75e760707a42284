"""Unconstrained coordinates for Gaussians, in the units of one set of them.

A mean is μ₀ + W₀⁻¹a, and a whitener is B W₀, where B is lower triangular. The coordinates are a,
the log of B's diagonal, and the cells below it.
"""

from typing import TYPE_CHECKING

import numpy as np

from latentia.errors import Infeasible
from latentia.tree import Array, Tree

if TYPE_CHECKING:
    from latentia.families.gaussian import Gaussian


class GaussianChart:
    def __init__(self, family: "Gaussian", origin: Tree) -> None:
        self._family, self._form, d = family, family.form, family.n_columns
        self._means, self._whiteners = origin["means"], origin["whiteners"]
        self._factors = self._form.inverse(self._whiteners)
        self._on_diagonal = self._form.from_diagonal(np.ones(d)) > 0
        self._used = np.tri(d, dtype=bool) if self._form.rank == 2 else np.ones(d, bool)

    def _pack(self, of_means: Array, of_whiteners: Array) -> Array:
        """One variance for all columns has one coordinate, which sums theirs."""
        cells = of_whiteners[:, self._used]
        spherical = self._family.structure.spherical
        return np.concatenate([of_means, cells.sum(axis=1) if spherical else cells], axis=None)

    def free(self, params: Tree) -> Array:
        relative = self._form.product(params["whiteners"], self._factors)
        np.log(relative, out=relative, where=self._on_diagonal)
        relative /= self._family.n_columns if self._family.structure.spherical else 1
        return self._pack(
            self._form.apply(self._whiteners, params["means"] - self._means), relative
        )

    def params(self, free: Array) -> Tree:
        form, shifts = self._form, free[: self._means.size].reshape(self._means.shape)
        relative = np.zeros(self._whiteners.shape)
        relative[:, self._used] = free[shifts.size :].reshape(len(relative), -1)
        if not (np.abs(relative) < np.where(self._on_diagonal, 100, 1e40)).all():
            raise Infeasible("a variance out of all proportion")
        np.exp(relative, out=relative, where=self._on_diagonal)
        factors = form.product(self._factors, form.inverse(relative))
        covariances = form.product(factors, form.transpose(factors))
        covariances, whiteners = self._family.clip(covariances, form.diagonal(covariances))
        means = self._means + form.apply(self._factors, shifts)
        return {"means": means, "covariances": covariances, "whiteners": whiteners}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        form, whiteners, count = self._form, params["whiteners"], statistics["count"] + 1e-290
        relative, rows = (
            form.product(whiteners, self._factors),
            self._family.pool(form.spread(count)),
        )
        by_mean = form.apply(form.transpose(relative), form.apply(whiteners, statistics["sum"]))
        of_mean = count[:, None] * form.diagonal(form.product(form.transpose(relative), relative))
        # Q is rows × log |B| - ½ tr(B C Bᵀ), where C is the scatter in the origin's units.
        scatter = form.sandwich(self._whiteners, statistics["scatter"])
        pull = form.product(relative, scatter)
        by_whitener = np.where(self._on_diagonal, rows - pull * relative, -pull)
        spreads = form.diagonal(scatter)[:, None] if form.rank == 2 else scatter
        on_diagonal = rows + spreads * relative**2
        of_whitener = np.where(self._on_diagonal, on_diagonal, spreads + 1e-290)
        return self._pack(by_mean, by_whitener), self._pack(of_mean, of_whitener)
