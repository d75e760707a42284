"""Between the user's parameters and the filter's, in which a step of each column is about 1.

The filter's leaves are "transition" and "loadings", each with its intercept as a last column, the
lower root of the states' covariance as "shocks", and the columns' deviations as "noise".
"""

from typing import NamedTuple, Self

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.models.state_space.form import Form
from latentia.models.state_space.matrices import companion, root

LEAVES = "transition", "loadings", "shocks", "noise"


class Units(NamedTuple):
    """A cell is centre + scale × the filter's, and a state is origin + unit × the filter's."""

    centre: Array
    scale: Array
    origin: Array
    unit: Array

    @classmethod
    def of(cls, form: Form, centre: Array, scale: Array) -> Self:
        """Only a state whose coefficients are all fixed is moved, so that they stay fixed."""
        fixed, k = form.fixed, form.n_components
        if form.noise == "spherical":
            scale = np.full(len(scale), scale.mean())
        unit, _ = state_scales(fixed, scale)
        is_free = np.isnan(fixed["loadings"]).any(axis=0)
        is_free |= np.isnan(fixed["transition"]).reshape(-1, k).any(axis=0)
        origin, is_known = np.zeros(k), ~np.isnan(fixed["mean"])
        if is_known.any() and not is_free.all():
            loadings = (fixed["loadings"] * unit / scale[:, None])[np.ix_(is_known, ~is_free)]
            gaps = ((centre - fixed["mean"]) / scale)[is_known]
            origin[~is_free] = np.linalg.lstsq(loadings, gaps)[0] * unit[~is_free]
        elif form.initial:
            origin[~is_free] = form.initial[0][:k][~is_free]
        return cls(centre, scale, origin, unit)

    @property
    def leaf(self) -> Array:
        """Parameters carry it, so that those of different fits can be compared."""
        return np.concatenate(self)

    @classmethod
    def from_leaf(cls, leaf: Array, form: Form) -> Self:
        n, k = form.n_columns, form.n_components
        return cls(leaf[:n], leaf[n : 2 * n], leaf[2 * n : 2 * n + k], leaf[2 * n + k :])

    def arranged(self, named: Tree, form: Form) -> Tree:
        """The filter's leaves, but with covariances in place of roots. NaN stays NaN."""
        n, k, size, m = form.n_columns, form.n_components, form.n_lagged, form.n_states
        centre, scale, origin, unit = self
        transition, loadings = np.zeros((m, m + 1)), np.zeros((n, m + 1))
        shocks, noise = np.zeros((m, m)), np.zeros(n)
        lags, columns = named["transition"], named["loadings"]
        transition[:size, :size] = companion(lags * np.resize(unit, size) / unit[:, None])
        moved = np.where(lags == lags, lags, 0) @ np.resize(origin, size) - origin
        transition[:k, m] = (named["drift"] + moved) / unit
        loadings[:, :k] = columns * unit / scale[:, None]
        moved = np.where(columns == columns, columns, 0) @ origin - centre
        loadings[:, m] = (named["mean"] + moved) / scale
        shocks[:k, :k] = named["transition_covariance"] / unit / unit[:, None]
        if form.noise == "full":
            loadings[:, size:m] = np.eye(n)
            shocks[size:, size:] = named["noise"] / scale / scale[:, None]
        else:
            noise = named["noise"] / scale / scale
        return dict(zip(LEAVES, (transition, loadings, shocks, noise), strict=True))

    def params(self, named: Tree, form: Form) -> Tree:
        found = self.arranged(named, form)
        return found | {"shocks": root(found["shocks"]), "noise": np.sqrt(found["noise"])}

    def named(self, params: Tree, form: Form) -> Tree:
        """The reverse of `params`."""
        k, size = form.n_components, form.n_lagged
        centre, scale, origin, unit = self
        transition = params["transition"][:k, :size] * unit[:, None] / np.resize(unit, size)
        loadings = params["loadings"][:, :k] * scale[:, None] / unit
        shocks = params["shocks"][:k, :k] * unit[:, None]
        noise = params["shocks"][size:, size:] * scale[:, None] if form.noise == "full" else None
        moved = origin - transition @ np.resize(origin, size)
        return {
            "drift": params["transition"][:k, -1] * unit + moved,
            "transition": transition,
            "transition_covariance": shocks @ shocks.T,
            "mean": params["loadings"][:, -1] * scale + (centre - loadings @ origin),
            "loadings": loadings,
            "noise": (params["noise"] * scale) ** 2 if noise is None else noise @ noise.T,
        }

    def first_state(self, form: Form) -> tuple[Array, Array]:
        """The mean and the covariance that the user gave, and 0 for any other state."""
        m, size = form.n_states, form.n_lagged
        mean, covariance = np.zeros(m), np.zeros((m, m))
        if form.initial:
            unit = np.resize(self.unit, size)
            mean[:size] = (form.initial[0] - np.resize(self.origin, size)) / unit
            covariance[:size, :size] = form.initial[1] / unit / unit[:, None]
        return mean, covariance


def state_scales(fixed: Tree, scale: Array) -> tuple[Array, Array]:
    """The size of a step of each state, and which states have no fixed value that sets it."""
    k = len(fixed["drift"])
    sizes = np.fmax(np.abs(fixed["loadings"]) / scale[:, None], 0).max(axis=0).tolist()
    deviations = np.sqrt(np.fmax(fixed["transition_covariance"].diagonal(), 0)).tolist()
    unit = [1 / size if size else own for size, own in zip(sizes, deviations, strict=True)]
    links = np.fmax(np.abs(fixed["transition"]), 0).reshape(k, -1, k).max(axis=1).tolist()
    covariances = np.fmax(np.abs(fixed["transition_covariance"]), 0).tolist()
    is_unset = np.zeros(k, bool)
    while waiting := [j for j in range(k) if not unit[j]]:
        known = [i for i in range(k) if unit[i]]
        linked = [(j, unit[i] / links[i][j]) for j in waiting for i in known if links[i][j]]
        linked += [(j, unit[i] * links[j][i]) for j in waiting for i in known if links[j][i]]
        linked += [
            (j, covariances[i][j] / unit[i]) for j in waiting for i in known if covariances[i][j]
        ]
        j, unit_of_j = linked[0] if linked else (waiting[0], 1.0)
        unit[j], is_unset[j] = unit_of_j, not linked
    return np.array(unit), is_unset
