"""Starts: principal components stand in for the states, and regressions on them give the rest."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible, InputError
from latentia.models.state_space.form import Form
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.matrices import RowSolver, root
from latentia.models.state_space.passes import Series, System
from latentia.models.temporal.smoothing import moving_average

N_POWER_STEPS, N_SHRINKS, LEAST_VARIANCE = 4, 150, 1e-4
WIDTHS = 1, 12, 3, 1, 30, 6  # of moving averages
COLUMNS_A_STATE = 6  # past which a start is disturbed less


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
    """Makes a plain start, and others that weigh the columns and smooth them at random.

    Maxima often differ in which columns have no noise, so some starts take columns for the states.
    """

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
        # Many columns show the states well, so only the choice of components is in doubt.
        self._doubt = min(1, COLUMNS_A_STATE * form.n_components / form.n_columns)

    def plain(self, rng: np.random.Generator) -> Tree:
        ones = np.ones(len(self._cells))
        return self._start(self._cells, ones, 0.05 * ones, 0.0, rng)

    def varied(self, count: int, rng: np.random.Generator) -> Iterator[Tree]:
        n, k = self._form.n_columns, self._form.n_components
        order, widths = rng.permutation(n), cycle(np.roll(WIDTHS, rng.integers(2) * 3).tolist())
        for number in range(count):
            if k < n and self._doubt > 0.3 and number % 3 != 2:
                weights, order = np.ones(n), np.roll(order, k)
                weights[order[:k]] = 100
                yield self._start(self._cells, weights, 0.02 / weights, 0.0, rng)
                continue
            width = min(next(widths), self._cells.shape[1] // 4 + 1)
            weights = np.exp(rng.normal(0, rng.uniform(0.3, 1.5), n))
            noise = np.exp(rng.uniform(-4, 0)) * (weights.min() / weights) ** 2
            yield self._start(moving_average(self._cells, width), weights, noise, self._doubt, rng)

    def _start(
        self, smooth: Array, weights: Array, noise: Array, spread: float, rng: np.random.Generator
    ) -> Tree:
        """`noise` is added to the residuals' variances, and `spread` scales random changes."""
        form, cells = self._form, self._cells
        n, k, m = form.n_columns, form.n_components, form.n_states
        source = smooth if self._doubt == 1 else cells
        loadings, states = self._components(smooth, source, weights, rng)
        transition, residuals = self._dynamics(states)
        count = max(residuals.shape[1], 1)
        covariance = residuals @ residuals.T / count + LEAST_VARIANCE * np.eye(k)
        variances = covariance.diagonal().copy()
        correlations = covariance / np.sqrt(variances * variances[:, None])
        noise = self._doubt * noise + np.minimum(((cells - loadings @ states) ** 2).mean(axis=1), 3)
        if n <= k and not form.n_exact:
            # Noise that was taken for the state makes successive residuals undo each other.
            undone = -np.vecdot(residuals[:, 1:], residuals[:, :-1]) / count
            undone = np.minimum(np.maximum(undone, 0), 0.47 * variances)
            variances, noise = variances - 2 * undone, noise + loadings**2 @ undone
        is_hidden = ~loadings.any(axis=0)  # so it has no residual to go by
        variances *= np.exp(spread * rng.normal(-0.5, 1, k))
        if is_hidden.any():
            shares = 0.05 * np.exp(spread * rng.uniform(-2, 5, k))
            variances = np.where(
                is_hidden, shares * variances[~is_hidden].sum() + LEAST_VARIANCE, variances
            )
        if is_hidden.any() or rng.random() < 0.5 * spread:
            transition[:, :m] += rng.normal(0, 0.4 * self._doubt / form.n_lagged**0.5, (k, m))
        guess = {name: np.zeros(own.shape) for name, own in self._layout.held.items()}
        guess["transition"][:k], guess["noise"] = transition, np.sqrt(noise)
        guess["loadings"][:, :k], guess["loadings"][:, m] = loadings, self._means
        guess["shocks"][:k, :k] = np.sqrt(variances)[:, None] * root(correlations)
        if form.noise == "full":
            guess["shocks"][-n:, -n:] = np.diag(guess["noise"])
        return feasible(self._layout, self._system, guess)

    def _components(
        self, smooth: Array, cells: Array, weights: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The loadings from `smooth`, and the states from `cells`, as (states, steps)."""
        k, held = self._form.n_components, self._layout.held
        loadings = held["loadings"][:, :k]
        is_free = np.isnan(loadings)
        if is_free.any():
            by_steps = self._has_trend and cells.shape[1] > 1 and rng.random() < 0.5
            moves = np.diff(smooth) if by_steps else smooth
            weights = weights / np.sqrt((moves**2).mean(axis=1) + LEAST_VARIANCE)
            found = _principal_axes(moves * weights[:, None], k, rng) / weights[:, None]
            loadings = np.where(is_free, found * np.sqrt(len(found) / (found**2).sum(0)), loadings)
        weighted = loadings.T * weights**2
        gram = weighted @ loadings
        states = np.linalg.solve(gram + 1e-9 * (gram.trace() + 1) * np.eye(k), weighted) @ cells
        # Where the shocks' variances are fixed, the loadings take up the scale.
        wanted = held["shocks"].diagonal()[:k]
        if (is_scaled := (wanted > 0) & (is_free | (loadings == 0)).all(axis=0)).any():
            residuals = self._dynamics(states)[1]
            found = np.vecdot(residuals, residuals) / max(residuals.shape[1], 1) + LEAST_VARIANCE
            factors = np.sqrt(found / np.where(is_scaled, wanted, found))
            loadings, states = loadings * factors, states / factors[:, None]
        return loadings, states

    def _dynamics(self, states: Array) -> tuple[Array, Array]:
        """The states' rows of the transition, by least squares, and the residuals."""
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
        return transition, residuals


def _interpolated(cells: Array) -> Array:
    is_seen, steps = cells == cells, np.arange(cells.shape[1])
    filled = np.where(is_seen, cells, 0)
    for j in np.flatnonzero(is_seen.any(axis=1) & ~is_seen.all(axis=1)):
        filled[j] = np.interp(steps, steps[is_seen[j]], cells[j, is_seen[j]])
    return filled


def _principal_axes(cells: Array, k: int, rng: np.random.Generator) -> Array:
    """Roughly, with no matrix of columns by columns. Past the columns' number, they are random."""
    axes = rng.normal(size=(len(cells), k))
    leading = axes[:, : len(cells)]
    for _ in range(N_POWER_STEPS):
        leading[:] = np.linalg.qr(cells @ (leading.T @ cells).T)[0]
    return axes
