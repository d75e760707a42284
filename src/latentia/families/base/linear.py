"""What regressions and covariates on the shares have in common: a step for their coefficients.

A batch has the predictors centred and whitened. Coefficients are (components, 1 + predictors),
with the intercept first.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.families.base.family import LEAST_COUNT
from latentia.families.base.forms import Matrix
from latentia.families.base.parameterisations import newton_step, scattered
from latentia.kernels.linear import residual_sums

LEAST_INFORMATION = 1e-3  # an eigenvalue below which a coefficient is unbounded


class Common(NamedTuple):
    """Coefficients that all components share. Their directions are not among the `bases`."""

    readings: Array
    """(common, size): from a component's coefficients to these."""
    directions: Array
    """(components or 1, common, size): how a change of each moves a component's coefficients."""


@dataclass(frozen=True)
class Linear:
    reach: Array
    """The largest length of a row of predictors, then the largest size of each."""
    anchor: Array | None = None
    """If any coefficients are fixed, a set that has their values."""
    bases: Array | None = None
    """With `anchor`, each component's orthonormal free directions, and 0 for the fixed ones."""
    common: Common | None = None

    @property
    def size(self) -> int:
        return len(self.reach)

    def n_parameters(self, n_components: int) -> int:
        if self.bases is None:
            return n_components * self.size
        own = int(self.bases.any(-2).sum()) * (n_components if len(self.bases) == 1 else 1)
        return own + (0 if self.common is None else len(self.common.readings))

    def predict(self, coefficients: Array, x: Array) -> Array:
        lines = coefficients.reshape(-1, self.size)
        values = lines[:, 1:] * x if len(x) == 1 else lines[:, 1:] @ x  # which is slow for one
        values += lines[:, :1]
        return np.asarray(values.reshape(*coefficients.shape[:-1], -1))

    def moments(self, x: Array, residuals: Array, weights: Array, weighs: bool = False) -> Tree:
        """The "gradient" Σ residual × x and the "information" Σ weight × x xᵀ.

        If it `weighs` the residuals too, it adds their "scatter".
        """
        stack, size = weights.shape[:-1], self.size
        residuals, weights = (
            np.ascontiguousarray(own).reshape(-1, x.shape[1]) for own in (residuals, weights)
        )
        information = np.empty((len(weights), size, size))
        count, sums, products = Matrix.moments(x, np.zeros((len(weights), size - 1)), weights, None)
        information[:, 0, 0], information[:, 1:, 1:] = count, products
        information[:, 0, 1:] = information[:, 1:, 0] = sums
        sums = residual_sums(x, residuals, weights if weighs else weights[:0])
        return {
            "gradient": sums[:, :-1].reshape(*stack, size),
            "information": information.reshape(*stack, size, size),
            **({"scatter": sums[:, -1].reshape(*stack, 1)} if weighs else {}),
        }

    def step(self, statistics: Tree, precisions: Array | float = 1.0) -> Array:
        """Newton's. `precisions`, (…, components, 1), weigh the components against each other."""
        gradient, information = statistics["gradient"], statistics["information"]
        # Predictors are whitened, so one small ridge suits all, and covers those that do not vary.
        information = information + 1e-12 * information[..., :1, :1] * np.eye(self.size)
        if self.bases is None:
            return newton_step(gradient, information)
        if self.common is None:
            return _within(self.bases, gradient, information)
        # Each component's own coefficients answer a common change, and are then eliminated.
        directions = self.common.directions
        pulls = np.concatenate([gradient[..., None, :], directions @ information], axis=-2)
        answers = _within(self.bases[:, None], pulls, information[..., None, :, :])
        net = directions - answers[..., 1:, :]
        weighted = net * np.asarray(precisions)[..., None]
        slope = np.vecdot(weighted, gradient[..., None, :]).sum(axis=-2)
        change = newton_step(slope, (weighted @ information @ net.mT).sum(axis=-3))
        return np.asarray(answers[..., 0, :] + (change[..., None, :, None] * net).sum(axis=-2))

    def largest_change(self, step: Array) -> Array:
        """A bound on how far `step` moves any row's linear predictor."""
        slopes = step[..., 1:]
        by_length = np.linalg.norm(slopes, axis=-1) * self.reach[0]
        return np.asarray(
            np.abs(step[..., 0]) + np.minimum(np.abs(slopes) @ self.reach[1:], by_length)
        )

    def unbounded(self, information: Array) -> list[int]:
        """The components whose coefficients are diverging, as the information has vanished."""
        own = information
        if self.bases is not None:  # only along the directions that are a component's own
            others = np.eye(self.size) * ~self.bases.any(-2)[:, None]
            own = self.bases.mT @ information @ self.bases + others
        is_flat = np.linalg.eigvalsh(own)[:, 0] < LEAST_INFORMATION
        if self.bases is not None and self.common is not None and not is_flat.any():
            net = self.common.directions
            net = net - _within(self.bases[:, None], net @ information, information[:, None])
            pooled = (net @ information @ net.mT).sum(axis=0)
            is_flat[:] = (np.linalg.eigvalsh(pooled) < LEAST_INFORMATION).any()
        return list(map(int, np.flatnonzero(is_flat)))

    def settled(self, coefficients: Array) -> Array:
        if self.bases is None or self.anchor is None:
            return coefficients
        along = Matrix().apply(self.bases.swapaxes(-1, -2), coefficients - self.anchor)
        settled = self.anchor + Matrix().apply(self.bases, along)
        if self.common is not None:
            values = ((coefficients - self.anchor) @ self.common.readings.T).mean(axis=-2)
            settled += (values[..., None, :, None] * self.common.directions).sum(axis=-2)
        return np.asarray(settled)


def _within(bases: Array, gradient: Array, information: Array) -> Array:
    """Newton's step along the `bases` alone."""
    step = newton_step(Matrix().apply(bases.mT, gradient), bases.mT @ information @ bases)
    return Matrix().apply(bases, step)


def safe_length(change: Array) -> Array:
    """The share of a Newton step that cannot lower a Poisson or a logistic likelihood.

    Their curvature grows by at most e^t when a linear predictor moves by t (Bach, 2010).
    """
    return np.asarray(np.minimum(1, (np.log1p(change) + 0.5) / (change + 1e-300)))


class LinearParameterisation:
    """Coefficients in `units`, one for each component, along the directions that are free."""

    def __init__(
        self, linear: Linear, origin: Array, name: str, units: Array | float = 1.0
    ) -> None:
        self._origin, self._name, self._units = origin, name, units
        bases, size = np.eye(linear.size) if linear.bases is None else linear.bases, linear.size
        self._bases = np.broadcast_to(bases, (*origin.shape, size))
        self._is_free = np.asarray(self._bases.any(axis=-2))
        self._n_own, self._unit = int(self._is_free.sum()), float(np.min(units))
        self._common = linear.common or Common(np.empty((0, size)), np.empty((1, 0, size)))
        self.unit_free = np.ones(self._n_own + len(self._common.readings), bool)

    def _along(self, vectors: Array) -> Array:
        return np.asarray(Matrix().apply(self._bases.swapaxes(1, 2), vectors)[self._is_free])

    def free(self, params: Tree) -> Array:
        shift = params[self._name] - self._origin
        common = self._common.readings @ shift[0] / self._unit
        return np.concatenate([self._along(shift / self._units), common])

    def params(self, free: Array, near: Array | None = None) -> Tree:
        shift = Matrix().apply(self._bases, scattered(free[: self._n_own], self._is_free))
        common = self._unit * free[self._n_own :] @ self._common.directions
        return {self._name: self._origin + self._units * shift + common}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        precisions, directions = params.get("whiteners", 1.0) ** 2, self._common.directions
        gradient, information = statistics["gradient"] * precisions, statistics["information"]
        own = (information @ self._bases * self._bases).sum(axis=1) * precisions * self._units**2
        common = np.vecdot(directions @ information, directions) * precisions * self._unit**2
        of_common = self._unit * np.vecdot(directions, gradient[:, None]).sum(axis=0)
        return (
            np.concatenate([self._along(gradient * self._units), of_common]),
            np.concatenate([own[self._is_free], common.sum(axis=0)]) + LEAST_COUNT,
        )


def regress(covariance: Array, varying: Array, slopes: Array, least: float) -> Array:
    """The columns that earlier ones determine. Their regressions are written to `slopes`."""
    columns = np.flatnonzero(varying)
    scale = np.sqrt(covariance.diagonal()[columns])
    correlations = covariance[np.ix_(columns, columns)] / np.outer(scale, scale)
    try:
        if (np.linalg.cholesky(correlations).diagonal() ** 2 > least).all():
            return columns[:0]
    except np.linalg.LinAlgError:
        pass
    whitener, suspects = np.zeros_like(correlations), []
    for j in range(len(columns)):
        explained = whitener[:j, :j] @ correlations[:j, j]
        fitted, left = explained @ whitener[:j, :j], 1 - explained @ explained
        if left > least:
            whitener[j, : j + 1] = np.r_[-fitted, 1] / np.sqrt(left)
        else:
            slopes[columns[j], columns[:j]] = fitted * scale[j] / scale[:j]
            suspects.append(j)
    return columns[suspects]
