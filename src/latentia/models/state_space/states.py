"""The states and the cells of any sequences, in the user's units: their moments, and draws."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.kernels.kalman import propagate
from latentia.models.state_space.matrices import root
from latentia.models.state_space.model import LinearGaussian
from latentia.models.state_space.passes import Series

UNPINNED = 1e-7  # of a diffuse variance that began as 1


class Moments(NamedTuple):
    """Each is (rows, states) or (rows, columns). What no cell pins down has the variance inf."""

    means: Array
    variances: Array


class StatePath:
    """The states of some steps, given the steps so far or all of them."""

    def __init__(
        self, model: LinearGaussian, params: Tree, series: Series, is_smoothed: bool
    ) -> None:
        self._model, self._params = model, params
        found = model.system.filter(params, series)
        self._means = found.means
        if is_smoothed:
            _, self._covariances, self._slots = model.system.smooth(
                params, series, found, series.n_steps
            )
        else:
            self._slots, used = found.slots, slice(found.slots[-1] + 1)
            diffuse = np.where(found.is_diffuse[used, None, None], found.covariances[1, used], 0)
            self._covariances = np.stack([found.covariances[0, used], diffuse])

    def _variances(self, readings: Array) -> Array:
        finite, diffuse = np.vecdot(readings @ self._covariances, readings)
        is_unpinned = diffuse > UNPINNED * (readings**2).sum(axis=1)
        return np.asarray(np.where(is_unpinned, np.inf, np.maximum(finite, 0))[self._slots])

    @cached_property
    def states(self) -> Moments:
        (_, _, origin, unit), k = self._model.units, self._model.form.n_components
        variances = self._variances(np.eye(k, self._means.shape[1]))
        return Moments(origin + self._means[:, :k] * unit, variances * unit**2)

    @property
    def signal(self) -> Moments:
        """The columns without their noise."""
        loadings = self._params["loadings"].copy()
        loadings[:, self._model.form.n_lagged : -1] = 0
        return self._of_columns(loadings, 0.0)

    @property
    def cells(self) -> Moments:
        """Of those that are missing."""
        return self._of_columns(self._params["loadings"], self._params["noise"] ** 2)

    def _of_columns(self, loadings: Array, noise: Array | float) -> Moments:
        centre, scale, _, _ = self._model.units
        means = centre + scale * (self._means @ loadings[:, :-1].T + loadings[:, -1])
        return Moments(means, (self._variances(loadings[:, :-1]) + noise) * scale**2)


def simulated(
    model: LinearGaussian, params: Tree, marks: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """States and cells, a row for each step, in the filter's units. Diffuse states begin at 0."""
    first, loadings, is_first = model.system.first_state(params), params["loadings"], marks != 0
    draws = rng.standard_normal((len(marks), model.form.n_states))
    states = draws @ params["shocks"].T
    states[is_first] = first.mean + draws[is_first] @ root(first.covariance).T
    propagate(marks, params["transition"], states)
    noise = params["noise"] * rng.standard_normal((len(marks), len(loadings)))
    return states, states @ loadings[:, :-1].T + loadings[:, -1] + noise
