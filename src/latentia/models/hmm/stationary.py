"""A chain whose first state has the stationary distribution of its transitions."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from latentia.core.known import KnownValues
from latentia.core.protocols import Parameterisation
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.errors import InputError
from latentia.families.base.simplexes import SimplexParameterisation
from latentia.kernels import stationary
from latentia.models.hmm.chain import FirstStates, Initial, Transition
from latentia.models.hmm.covariates import CovariateTransition

REMEDY = " Use initial='estimated'."


@dataclass(frozen=True, kw_only=True)
class StationaryStart(Initial):
    """It has no parameters. What the first states say goes to the transitions."""

    transition: Transition
    is_own = False

    def first_states(self, params: Tree, batch: Batch, steps: Array) -> FirstStates:
        transition = self.transition
        if not isinstance(transition, CovariateTransition):
            return FirstStates(np.log(stationary.shares(params["transmat"]))[..., None])
        x = batch.covariates.take(steps, axis=1)
        chances = transition.matrices(params, x)
        matrices = np.moveaxis(chances, -1, -3)

        def statistics(starts: Array) -> Tree:
            pulls = np.moveaxis(stationary.gradient(matrices, starts.mT), -3, -1)
            residuals = pulls - chances * pulls.sum(axis=-2, keepdims=True)
            # The curvature is only about this, so a step may have to be shortened.
            spread = starts.sum(axis=-2)[..., None, None, :] * chances * (1 - chances)
            return transition.logit.moments(x, residuals, 2 * (np.abs(residuals) + spread))

        return FirstStates(np.log(stationary.shares(matrices)).mT, statistics)

    def publish(self, params: Tree) -> Tree:
        return {self.name: stationary.shares(self.transition.publish(params)["transmat"])}

    def unpublish(self, known: KnownValues) -> Tree:
        return {}


@dataclass(frozen=True)
class StationaryTransition(Transition):
    """Constant probabilities that also give the first state, so the M-step has no closed form."""

    def __post_init__(self) -> None:
        if self.fixed is not None:
            is_room = np.nansum(self.fixed, axis=1, keepdims=True) < 1
            check_irreducible((self.fixed > 0) | (np.isnan(self.fixed) & is_room), REMEDY)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        counts = self.simplex.unstuck(statistics[self.counted], params[self.name]) + 1e-300
        if self.fixed is not None:
            counts = counts * np.isnan(self.fixed)
        starts = statistics[Initial.counted]
        return {self.name: stationary.best_matrices(params[self.name], counts, starts, self.least)}

    def parameterisation(self, params: Tree) -> Parameterisation:
        return _WithFirstStates(self.simplex, params[self.name], self.name, self.counted)

    def unpublish(self, known: KnownValues) -> Tree:
        params = super().unpublish(known)
        check_irreducible(params[self.name] > 0, REMEDY)
        return params


class _WithFirstStates(SimplexParameterisation):
    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        counts = statistics[Transition.counted]
        pulls = stationary.gradient(params["transmat"], statistics[Initial.counted])
        gradient = super().slope(params, {Transition.counted: counts + pulls})[0]
        return gradient, super().slope(params, {Transition.counted: counts + np.abs(pulls)})[1]


def check_irreducible(is_allowed: Array, remedy: str = "") -> None:
    """Otherwise there are many stationary distributions, or states that are never visited."""
    n_classes, classes = connected_components(is_allowed, connection="strong")
    if n_classes > 1:
        leaves = (is_allowed & (classes[:, None] != classes)).any(axis=1)
        closed = classes == classes[~np.isin(classes, classes[leaves])][0]
        states = listing("state", list(map(str, np.flatnonzero(closed))))
        raise InputError(
            "A stationary distribution needs every state to be reachable from every other, and "
            f"transmat allows no move out of {states}.{remedy}"
        )
