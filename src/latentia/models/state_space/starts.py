"""Starts: principal components stand in for the states, and regressions on them give the rest."""

from contextlib import suppress

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible, InputError
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.matrices import RowSolver, root
from latentia.models.state_space.passes import Series, System

N_POWER_STEPS, N_SHRINKS, LEAST_VARIANCE = 4, 150, 1e-4


def feasible(layout: FreeEntries, system: System, guess: Tree) -> Tree:
    """Parameters near `guess` that have the fixed values, and if need be a stable transition."""
    params, masks = layout.filled(guess), layout.masks
    rng, is_variance = None, np.eye(len(params["shocks"]), dtype=bool)
    for attempt in range(N_SHRINKS):
        if system.is_stable(params["transition"]):
            break
        if (mask := masks.get("transition")) is not None:
            params["transition"][mask] *= 0.97 if attempt < 3 else 0.8
            if attempt > 20:  # the fixed entries are unstable unless the free ones offset them
                rng = rng or np.random.default_rng(0)
                params["transition"][mask] = rng.normal(0, 0.7, np.count_nonzero(mask))
    else:
        raise InputError(
            "No stationary transition was found that has the values of fixed['transition']. Use "
            "dynamics='random_walk' for a diffuse first state, or give initial."
        )
    for _ in range(N_SHRINKS):
        with suppress(Infeasible):
            return layout.complete(params)
        params["shocks"][masks["shocks"]] *= np.where(is_variance, 1.3, 0.7)[masks["shocks"]]
    raise InputError("No covariance matrix was found that has the entries which are fixed.")


class Starter:
    """The first start is the plainest. The others weigh the columns and smooth them at random."""

    def __init__(self, form: Form, layout: FreeEntries, system: System, series: Series) -> None:
        self._form, self._layout, self._system = form, layout, system
        cells = _interpolated(series.values[:, : series.n_steps])
        self._has_trend = form.dynamics == "random_walk" or bool(form.diffuse.any())
        held = layout.held["loadings"][:, -1]
        centres = cells[:, 0] if form.initial and self._has_trend else cells.mean(axis=1)
        self._means = np.where(np.isnan(held), centres, held)
        self._cells = cells - self._means[:, None]
        # The steps whose lags are in their own sequence, or failing any, all that have lags.
        begun, order = (series.marks[: series.n_steps] != 0).cumsum(), form.order
        later = np.flatnonzero(begun[order:] == begun[:-order]) + order
        self._later = later if later.size else np.arange(order, series.n_steps)
        self._transition = RowSolver(np.isnan(layout.held["transition"][: form.n_components]))

    def start(self, is_plain: bool, rng: np.random.Generator) -> Tree:
        form, cells = self._form, self._cells
        n, k, m = form.n_columns, form.n_components, form.n_states
        width = 1 if is_plain or rng.random() < 0.4 else int(np.exp(rng.uniform(0.7, 3)))
        smooth = _moving_average(cells, width)
        weights = np.ones(n) if is_plain else np.exp(rng.normal(0, rng.uniform(0.3, 1.5), n))
        loadings, states = self._components(smooth, weights, rng)
        transition, covariance = self._dynamics(states)
        # A state that no column shows has no residual to go by.
        is_hidden = ~loadings.any(axis=0)
        variances = np.fmax(covariance.diagonal(), np.where(is_hidden, 0.02, LEAST_VARIANCE))
        variances *= 0.7 if is_plain else np.exp(rng.normal(-0.5, 1 + 1.5 * is_hidden, k))
        if is_hidden.any() or (not is_plain and rng.random() < 0.5):
            transition[:, :m] += rng.normal(0, 0.4 / np.sqrt(form.n_lagged), (k, m))
        shares = 0.2 if is_plain else np.exp(rng.uniform(-4, 0)) / weights**2 * weights.min() ** 2
        noise = np.minimum(((cells - loadings @ states) ** 2).mean(axis=1), 3) + shares
        guess = {
            "transition": np.zeros((m, m + 1)),
            "loadings": np.zeros((n, m + 1)),
            "shocks": np.zeros((m, m)),
            "noise": np.sqrt(noise),
        }
        guess["transition"][:k] = transition
        guess["loadings"][:, :k], guess["loadings"][:, m] = loadings, self._means
        deviations = np.sqrt(covariance.diagonal() + LEAST_VARIANCE)
        correlations = 0.9 * covariance / deviations / deviations[:, None]
        np.fill_diagonal(correlations, 1)
        guess["shocks"][:k, :k] = np.sqrt(variances)[:, None] * root(correlations)
        if form.noise == "full":
            guess["shocks"][-n:, -n:] = np.diag(guess["noise"])
        return feasible(self._layout, self._system, guess)

    def _components(
        self, cells: Array, weights: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The loadings, and the states as (states, steps)."""
        k, held = self._form.n_components, self._layout.held
        loadings = held["loadings"][:, :k]
        is_free = np.isnan(loadings)
        if is_free.any():
            by_steps = self._has_trend and cells.shape[1] > 1 and rng.random() < 0.5
            moves = np.diff(cells) if by_steps else cells
            weights = weights / np.sqrt((moves**2).mean(axis=1) + LEAST_VARIANCE)
            found = _principal_axes(moves * weights[:, None], k, rng) / weights[:, None]
            loadings = np.where(is_free, found * np.sqrt(len(found) / (found**2).sum(0)), loadings)
        weighted = loadings.T * weights**2
        gram = weighted @ loadings
        states = np.linalg.solve(gram + 1e-9 * (gram.trace() + 1) * np.eye(k), weighted) @ cells
        # Where the shocks' variances are fixed, the loadings take up the scale.
        wanted = held["shocks"].diagonal()[:k]
        if (is_scaled := (wanted > 0) & (is_free | (loadings == 0)).all(axis=0)).any():
            found = self._dynamics(states)[1].diagonal() + LEAST_VARIANCE
            factors = np.sqrt(found / np.where(is_scaled, wanted, found))
            loadings, states = loadings * factors, states / factors[:, None]
        return loadings, states

    def _dynamics(self, states: Array) -> tuple[Array, Array]:
        """The states' rows of the transition, by least squares, and the residuals' covariance."""
        form, later, k = self._form, self._later, len(states)
        held = self._layout.held["transition"][:k]
        transition, lags = np.where(held == held, held, 0), np.zeros((held.shape[1], len(later)))
        for lag in range(form.order):
            lags[lag * k : lag * k + k] = states[:, later - lag - 1]
        lags[-1] = 1
        residuals = states[:, later] - transition @ lags
        if "transition" in self._layout.masks:
            moments = lags @ lags.T + 1e-3 * np.eye(len(lags))
            transition += (change := self._transition.solve(moments, residuals @ lags.T))
            residuals -= change @ lags
        return transition, residuals @ residuals.T / max(len(later), 1)


def _interpolated(cells: Array) -> Array:
    is_seen, steps = cells == cells, np.arange(cells.shape[1])
    filled = np.where(is_seen, cells, 0)
    for j in np.flatnonzero(is_seen.any(axis=1) & ~is_seen.all(axis=1)):
        filled[j] = np.interp(steps, steps[is_seen[j]], cells[j, is_seen[j]])
    return filled


def _moving_average(cells: Array, width: int) -> Array:
    if width == 1:
        return cells
    totals, steps = cells.cumsum(axis=1), np.arange(cells.shape[1])
    firsts, lasts = np.maximum(steps - width // 2, 0), np.minimum(steps + width // 2, steps[-1])
    return np.asarray(
        (totals[:, lasts] - totals[:, firsts] + cells[:, firsts]) / (lasts - firsts + 1)
    )


def _principal_axes(cells: Array, k: int, rng: np.random.Generator) -> Array:
    """Roughly, with no matrix of columns by columns. Past the columns' number, they are random."""
    axes = rng.normal(size=(len(cells), k))
    leading = axes[:, : len(cells)]
    for _ in range(N_POWER_STEPS):
        leading[:] = np.linalg.qr(cells @ (leading.T @ cells).T)[0]
    return axes
