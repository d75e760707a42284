"""The default M-step: the score, times the inverse of a bound on the expected information.

EM's own step uses the complete data's information, which grows without bound as a variance nears 0.
Here the smoother's precisions N and D stand in for the inverse variances. For a variance, that is
the update of Fellner and Schall.
"""

from contextlib import suppress

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.matrices import TINY, solve_definite
from latentia.models.state_space.passes import System

MOST_HALVINGS = 40


class DefaultStep:
    """Its parameters and statistics may be stacked."""

    def __init__(self, layout: FreeEntries, system: System) -> None:
        self._layout, self._system = layout, system

    def step(self, statistics: Tree, params: Tree) -> Tree:
        changes = {name: self._change(name, params, statistics) for name in self._layout.masks}
        return self.moved(params, changes)

    def _change(self, name: str, params: Tree, statistics: Tree) -> Array:
        layout, gradient = self._layout, self._layout.gradient(name, params, statistics)
        if name == "noise":
            curvature = layout.pooled(statistics["noise"].sum(axis=-2)) + TINY
            return np.asarray(gradient / curvature * layout.masks[name])
        if name == "shocks":
            curvature = statistics["state"][..., 2, :, :].sum(axis=-3)
            return layout.solvers[name].solve(curvature, gradient.mT).mT
        if name == "loadings":
            moments = statistics["moments"].sum(axis=-3)
            variances = moments[..., -1:, -1:] / (statistics["noise"][..., 1, :, None] + TINY)
            return np.asarray(layout.solvers[name].solve(moments, gradient) * variances)
        return self._transition_change(
            self._shock_precision(params, statistics), gradient, statistics
        )

    def _shock_precision(self, params: Tree, statistics: Tree) -> Array:
        """Q⁻¹, but no more than whole sequences can tell of a drift."""
        precision, shocks = statistics["state"][..., 1, 0, :, :], params["shocks"]
        n_sequences = statistics["moments"][..., 1, -1:, -1:] + TINY
        blend = precision @ shocks @ shocks.mT + 2 * n_sequences * np.eye(shocks.shape[-1])
        return np.linalg.solve(blend, precision)

    def _transition_change(self, precision: Array, gradient: Array, statistics: Tree) -> Array:
        moments, first = statistics["moments"], statistics["first_information"]
        n_sequences = moments[..., 1, -1:, -1:] + TINY
        products = [
            (precision, moments[..., 0, :, :]),
            (first[..., 0, :, :] / n_sequences, first[..., 1, :, :]),
        ]
        return regression_step(products, gradient, self._layout.masks["transition"])

    def moved(self, params: Tree, changes: Tree) -> Tree:
        found = params | {name: params[name] + own for name, own in changes.items()}
        if params["noise"].ndim == 1:
            self._shorten(found, params)
        else:
            for index in range(tree.count(params)):
                self._shorten(tree.take(found, index), tree.take(params, index))
        return found

    def _shorten(self, found: Tree, params: Tree) -> None:
        """In place, until the transition is stable and the covariance exists."""
        for _ in range(MOST_HALVINGS):
            name = "shocks"
            with suppress(Infeasible):
                self._layout.complete(found)
                name = "transition"
                if name not in self._layout.masks or self._system.is_stable(found[name]):
                    return
            found[name][:] = (found[name] + params[name]) / 2


def regression_step(products: list[tuple[Array, Array]], gradient: Array, mask: Array) -> Array:
    """The step of the entries in `mask`, whose information is a sum of Kronecker products."""
    rows, columns = mask.nonzero()
    information = sum(
        left[..., rows[:, None], rows] * right[..., columns[:, None], columns]
        for left, right in products
    )
    found = np.zeros(gradient.shape)
    found[..., rows, columns] = solve_definite(
        np.asarray(information), gradient[..., rows, columns]
    )
    return found
