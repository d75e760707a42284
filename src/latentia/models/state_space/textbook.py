"""The complete data's moments, and from them Q and the M-step of Shumway and Stoffer (1982).

The complete data are the states and all the cells, those that are missing among them.
"""

from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.matrices import root
from latentia.models.state_space.passes import FirstState, System
from latentia.models.state_space.steps import DefaultStep, regression_step
from latentia.models.state_space.units import Units

ZERO = 1e-12  # a variance in the filter's units


class Equation(NamedTuple):
    """Expected sums over steps, of a regression's residuals e and its predictors x with a 1."""

    squares: Array
    """Σ e eᵀ, or its diagonal."""
    products: Array
    """Σ e xᵀ"""
    moments: Array
    """Σ x xᵀ"""

    @property
    def n(self) -> float:
        return float(self.moments[-1, -1])

    def squares_after(self, change: Array) -> Array:
        """Once the coefficients have changed by so much."""
        half = change @ self.moments / 2 - self.products
        if self.squares.ndim == 1:
            return np.asarray(self.squares + 2 * np.vecdot(half, change))
        return np.asarray(self.squares + half @ change.T + change @ half.T)

    def log_density(self, change: Array, covariance: Array, before: Array) -> float:
        """It is -inf if an axis of no variance, which has no term, is not as it was `before`."""
        squares, variances = self.squares_after(change), covariance
        if covariance.ndim == 2:
            variances, axes = np.linalg.eigh(covariance)
            squares = np.vecdot(axes.T @ squares, axes.T)
        is_flat = variances < ZERO
        n_flat = np.count_nonzero(
            (before if before.ndim == 1 else np.linalg.eigvalsh(before)) < ZERO
        )
        if is_flat.sum() != n_flat or (squares[is_flat] > 1e3 * ZERO * self.n).any():
            return -np.inf
        variances, squares = variances[~is_flat], squares[~is_flat]
        return -float((self.n * np.log(2 * np.pi * variances) + squares / variances).sum()) / 2


def of_states(form: Form, params: Tree, statistics: Tree) -> Equation:
    k, moments = form.n_components, statistics["moments"][0]
    covariance, (squares, precision) = _covariances(form, params)[0], statistics["state"][:, 0]
    gained = covariance @ (squares - precision)[:k, :k] @ covariance
    products = covariance @ statistics["transition"][:k]
    return Equation(moments[-1, -1] * covariance + gained, products, moments)


def of_cells(form: Form, params: Tree, statistics: Tree) -> Equation:
    moments, own = statistics["moments"].sum(axis=0), slice(form.n_lagged, -1)
    if form.noise == "full":
        return Equation(moments[own, own], moments[own], moments)
    variances, (squares, precision) = params["noise"] ** 2, statistics["noise"]
    squares = moments[-1, -1] * variances + variances**2 * (squares - precision)
    return Equation(squares, variances[:, None] * statistics["loadings"], moments)


def _covariances(form: Form, params: Tree) -> tuple[Array, Array]:
    """Of the shocks and of the noise."""
    both, k, size = params["shocks"] @ params["shocks"].T, form.n_components, form.n_lagged
    return both[:k, :k], both[size:, size:] if form.noise == "full" else params["noise"] ** 2


def q(form: Form, system: System, params: Tree, statistics: Tree, anchor: Tree) -> float:
    """In the filter's units, with a flat density for diffuse states."""
    change = {name: params[name] - anchor[name] for name in ("transition", "loadings")}
    shocks, noise = zip(_covariances(form, params), _covariances(form, anchor), strict=True)
    of_shocks = of_states(form, anchor, statistics)
    total = of_shocks.log_density(change["transition"][: form.n_components], *shocks)
    total += of_cells(form, anchor, statistics).log_density(change["loadings"], *noise)
    if (own := np.flatnonzero(~form.diffuse)).size:
        now, then = (
            FirstState(first.mean[own], first.covariance[np.ix_(own, own)])
            for first in map(system.first_state, (params, anchor))
        )
        count, spread = statistics["moments"][1, -1:, -1:], then.covariance
        gained = np.subtract(*statistics["state"][:, 1])[np.ix_(own, own)]
        products = spread @ statistics["first_mean"][own, None]
        first = Equation(count * spread + spread @ gained @ spread, products, count)
        total += first.log_density((now.mean - then.mean)[:, None], now.covariance, spread)
    return total


def log_jacobian(form: Form, units: Units, params: Tree, statistics: Tree) -> float:
    """What `q` loses in the user's units."""
    n_shocks, n_firsts = statistics["moments"][:, -1, -1]
    of_shocks, of_noise = (
        np.log(sizes) @ ((own if own.ndim == 1 else own.diagonal()) >= ZERO)
        for sizes, own in zip((units.unit, units.scale), _covariances(form, params), strict=True)
    )
    of_firsts = form.order * np.log(units.unit).sum()
    return float(n_shocks * (of_shocks + of_noise) + n_firsts * (of_firsts + of_noise))


class TextbookStep(DefaultStep):
    """The closed forms, as the score times a variance. The first state's score is added to them.

    They cannot move the coefficients of an equation whose variance is 0, nor keep single entries of
    a covariance fixed. There it takes the default step.
    """

    def __init__(self, layout: FreeEntries, system: System, form: Form) -> None:
        super().__init__(layout, system)
        self._form = form

    def step(self, statistics: Tree, params: Tree) -> Tree:
        if params["noise"].ndim > 1:
            members = range(tree.count(params))
            return tree.stack(
                [self.step(tree.take(statistics, i), tree.take(params, i)) for i in members]
            )
        form, layout, k = self._form, self._layout, self._form.n_components
        changes = {name: self._change(name, params, statistics) for name in layout.masks}
        shocks, noise = _covariances(form, params)
        states, cells = of_states(form, params, statistics), of_cells(form, params, statistics)
        if not states.n:
            return self.moved(params, changes)
        if "transition" in changes and np.linalg.eigvalsh(shocks)[0] > ZERO:
            gradient = layout.gradient("transition", params, statistics)
            changes["transition"] = self._transition_change(
                np.linalg.inv(shocks), gradient, statistics
            )
        if "loadings" in changes:
            gradient = layout.gradient("loadings", params, statistics)
            changes["loadings"] = self._loadings_change(cells, noise, gradient, changes["loadings"])

        moves = {name: 0 * params[name] for name in ("transition", "loadings")} | changes
        noise = cells.squares_after(moves["loadings"]) / cells.n
        if "noise" in changes:
            deviations = np.sqrt(np.fmax(noise.mean() if layout.is_spherical else noise, 0))
            changes["noise"] = (deviations - params["noise"]) * layout.masks["noise"]
        if "shocks" in changes and not layout.dependents:
            gained = np.subtract(*(statistics["state"][:, 2] - statistics["state"][:, 0]))[:k, :k]
            n_firsts = statistics["moments"][1, -1, -1] * self._system.stationary[:k].any()
            squares = states.squares_after(moves["transition"][:k])
            both = np.zeros(params["shocks"].shape)
            both[:k, :k] = squares + n_firsts * shocks + shocks @ gained @ shocks
            both /= states.n + n_firsts
            if form.noise == "full":
                both[form.n_lagged :, form.n_lagged :] = noise
            factor = root(both * np.isnan(layout.held["shocks"]))
            changes["shocks"] = (factor - params["shocks"]) * layout.masks["shocks"]
        return self.moved(params, changes)

    def _loadings_change(
        self, cells: Equation, noise: Array, gradient: Array, default: Array
    ) -> Array:
        if noise.ndim == 1:
            change = self._layout.solvers["loadings"].solve(cells.moments, gradient)
            return np.where(noise[:, None] > ZERO, change * noise[:, None], default)
        if np.linalg.eigvalsh(noise)[0] <= ZERO:
            return default
        products = [(np.linalg.inv(noise), cells.moments)]
        return regression_step(products, gradient, self._layout.masks["loadings"])
