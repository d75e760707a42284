"""Unconstrained coordinates for Gaussians, in the units of one set of them: the origin."""

from collections.abc import Callable

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible
from latentia.families.base.family import LEAST_COUNT
from latentia.families.base.forms import Form
from latentia.families.base.parameterisations import scattered
from latentia.families.gaussian.covariances import CovarianceStructure, compose

WIDEST_TURN = 0.5  # the cosine between an axis and the origin's


class MeanParameterisation:
    """A mean is μ₀ + W₀⁻¹a. If any cell is fixed, W₀ is diagonal, so that each moves alone."""

    def __init__(self, form: Form, fixed: Array | None, origin: Tree) -> None:
        self._form, self._means, self._units = form, origin["means"], origin["whiteners"]
        self._is_free = np.ones(self._means.shape, bool)
        if fixed is not None:
            self._is_free = np.isnan(fixed)
            if self._form.rank == 2:
                self._units = self._form.from_diagonal(np.linalg.norm(self._units, axis=-2))
        self._factors = self._form.inverse(self._units)
        self.unit_free = np.ones(self._is_free.sum(), bool)

    def free(self, params: Tree) -> Array:
        return np.asarray(
            self._form.apply(self._units, params["means"] - self._means)[self._is_free]
        )

    def params(self, free: Array, near: Array | None = None) -> Tree:
        return {
            "means": self._means + self._form.apply(self._factors, scattered(free, self._is_free))
        }

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        form, whiteners = self._form, params["whiteners"]
        back = form.transpose(form.product(whiteners, self._factors))
        gradient = form.apply(back, form.apply(whiteners, statistics["sum"]))
        stretch = form.diagonal(form.product(back, form.transpose(back)))
        curvature = (statistics["mass"] + LEAST_COUNT)[:, None] * stretch
        return gradient[self._is_free], curvature[self._is_free]


class TriangularParameterisation:
    """A whitener is B W₀. The coordinates are the log of B's diagonal, and the cells below it."""

    def __init__(
        self,
        structure: CovarianceStructure,
        fixed: Array | None,
        clip: Callable[[Array, Array], Tree],
        origin: Tree,
    ) -> None:
        """`clip` is the family's, which keeps covariances on or above the floor."""
        self._structure, self._form, self._clip = structure, structure.form, clip
        self._whiteners = origin["whiteners"]
        d = self._whiteners.shape[-1]
        self._factors = self._form.inverse(self._whiteners)
        self._on_diagonal = self._form.from_diagonal(np.ones(d)) > 0
        used = np.tri(d, dtype=bool) if self._form.rank == 2 else np.ones(d, bool)
        is_free = used & np.isnan(self._whiteners * np.nan if fixed is None else fixed)
        self._is_free = is_free[:, :1] if structure.spherical else is_free
        self.unit_free = np.ones(self._is_free.sum(), bool)

    def _pack(self, cells: Array) -> Array:
        """One variance for all columns has one coordinate, which sums theirs."""
        spherical = self._structure.spherical
        return np.asarray((cells.sum(axis=1, keepdims=True) if spherical else cells)[self._is_free])

    def free(self, params: Tree) -> Array:
        relative = self._form.product(params["whiteners"], self._factors)
        np.log(relative, out=relative, where=self._on_diagonal)
        return self._pack(relative) / (relative.shape[-1] if self._structure.spherical else 1)

    def params(self, free: Array, near: Array | None = None) -> Tree:
        form = self._form
        relative = scattered(free, self._is_free) + np.zeros(self._whiteners.shape)
        if not (np.abs(relative) < np.where(self._on_diagonal, 100, 1e40)).all():
            raise Infeasible("a variance out of all proportion")
        np.exp(relative, out=relative, where=self._on_diagonal)
        try:
            factors = form.product(self._factors, form.inverse(relative))
        except np.linalg.LinAlgError:
            raise Infeasible("a covariance out of all proportion") from None
        covariances = form.product(factors, form.transpose(factors))
        return self._clip(covariances, form.diagonal(covariances))

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        """Q is rows × log |B| - ½ tr(B C Bᵀ), where C is the scatter in the origin's units."""
        form = self._form
        relative = form.product(params["whiteners"], self._factors)
        rows = self._structure.pool(form.spread(statistics["rows"] + LEAST_COUNT))
        scatter = form.sandwich(self._whiteners, statistics["scatter"])
        pull = form.product(relative, scatter)
        gradient = np.where(self._on_diagonal, rows - pull * relative, -pull)
        spreads = form.diagonal(scatter)[:, None] if form.rank == 2 else scatter
        curvature = np.where(self._on_diagonal, rows + spreads * relative**2, spreads + LEAST_COUNT)
        return self._pack(gradient), self._pack(curvature)


class SpectralParameterisation:
    """Log-volumes, log-shapes, and turns of the axes by Cayley's map of a skew matrix."""

    def __init__(
        self, structure: CovarianceStructure, scale: Array, floor: Array, origin: Tree
    ) -> None:
        self._structure, self._scale, self._origin = structure, scale, origin
        self._floor = floor / scale**2
        k, d = origin["lengths"].shape
        self._n_volumes, self._n_shapes, _ = structure.copies(k)
        self._upper = np.triu_indices(d if structure.correlated else 0, 1)
        mirror = np.full(d, d**-0.5)
        mirror[0] -= 1
        self._mirror = mirror / np.linalg.norm(mirror)
        self.unit_free = np.ones(structure.n_parameters(k, d), bool)

    def _reflect(self, logs: Array) -> Array:
        """Swaps the first axis with the direction of equal logs, which is that of the volume."""
        return np.asarray(logs - 2 * (logs @ self._mirror)[:, None] * self._mirror)

    def _pack(self, logs: Array, turns: Array | None, pool: np.ufunc | None) -> Array:
        parts = [(logs[:, :1], self._n_volumes), (logs[:, 1:], self._n_shapes)]
        pooled = [pool.reduce(part) if pool and n == 1 else part[:n] for part, n in parts]
        return np.concatenate([*pooled, [] if turns is None else turns[:, *self._upper]], axis=None)

    def _turn(self, params: Tree) -> Array:
        turn = self._origin["axes"].swapaxes(1, 2) @ params["axes"]
        cosines = turn.diagonal(0, 1, 2)
        if np.abs(cosines).min() < WIDEST_TURN:
            raise Infeasible("the axes have turned too far")
        return np.asarray(turn * np.sign(cosines)[:, None])

    def free(self, params: Tree) -> Array:
        logs, skew = self._reflect(np.log(params["lengths"] / self._origin["lengths"])), None
        if self._structure.correlated:
            turn, one = self._turn(params), np.eye(len(self._scale))
            if np.linalg.det(turn).min() < 0:
                raise Infeasible("the axes are mirrored")
            skew = np.linalg.solve(turn + one, turn - one)
        return self._pack(logs, skew, None)

    def params(self, free: Array, near: Array | None = None) -> Tree:
        logs, axes = np.empty(self._origin["lengths"].shape), self._origin.get("axes", free[:0])
        n_logs = self._n_volumes + self._n_shapes * (len(self._scale) - 1)
        if not np.abs(free).max() < 100:
            raise Infeasible("a variance out of all proportion")
        logs[:, 0] = free[: self._n_volumes]
        logs[:, 1:] = free[self._n_volumes : n_logs].reshape(self._n_shapes, -1)
        if self._structure.correlated:
            skew, one = np.zeros(axes.shape), np.eye(len(self._scale))
            skew[:, *self._upper] = free[n_logs:].reshape(len(axes), -1)
            skew -= skew.swapaxes(1, 2).copy()
            axes = axes @ np.linalg.solve(one - skew, one + skew)
        lengths = self._origin["lengths"] * np.exp(self._reflect(logs))
        if (lengths < np.minimum(self._floors(axes), self._origin["lengths"]) / 2).any():
            raise Infeasible("a variance under the floor")
        return compose(self._structure, self._scale, lengths, axes)

    def _floors(self, axes: Array) -> Array:
        return np.asarray(self._floor @ axes**2 if self._structure.correlated else self._floor)

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        lengths, rows = params["lengths"], statistics["rows"][:, None] + LEAST_COUNT
        spreads, by_turn, of_turn = statistics["scatter"], None, None
        if self._structure.correlated:
            turn, one = self._turn(params), np.eye(len(self._scale))
            axes = self._origin["axes"] @ turn
            scatter = axes.swapaxes(1, 2) @ (spreads / np.outer(self._scale, self._scale)) @ axes
            spreads, ratios = scatter.diagonal(0, 1, 2), lengths[..., None] / lengths[:, None]
            pull = -scatter / lengths[:, None]
            of_turn = 4 * rows[..., None] * (ratios + 1 / ratios - 2 + 1e-6)
            if len(turn) == 1:
                pull, of_turn = pull.sum(0, keepdims=True), of_turn.sum(0, keepdims=True)
            pull = (one + turn) @ pull @ (one + turn).swapaxes(1, 2) / 2
            by_turn = pull - pull.swapaxes(1, 2)
        by_log = self._reflect((spreads / lengths - rows) / 2)
        of_log = np.broadcast_to(
            np.maximum(rows, (spreads / lengths).mean(1, keepdims=True)) / 2, lengths.shape
        )
        return self._pack(by_log, by_turn, np.add), self._pack(of_log, of_turn, np.add)
