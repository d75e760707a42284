"""Classes against other variables, corrected for the errors of sorting rows into classes.

Each estimate comes with every row's influence on it, which includes the row's influence on the
fitted mixture. So the errors allow for that fit's uncertainty, and follow any survey design.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import softmax

from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.survey import DesignTotals
from latentia.engine.problem import Problem
from latentia.errors import InputError
from latentia.inference.coordinates import STEP, LocalCoordinates
from latentia.inference.errors import FLAT
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted

LARGEST_LOG_ODDS = 15.0  # for one standard deviation of a covariate


@dataclass(frozen=True)
class Assignment:
    """The first two steps. Its arrays have a line for each row, or for each subject."""

    fit: Fitted[DiscreteStructure[Any]]
    inputs: Inputs
    """With no row of weight 0."""

    @cached_property
    def _problem(self) -> Problem[Any]:
        return Problem(*self.fit.structure.bind(self.inputs))

    def _posterior(self, params: Tree) -> tuple[Array, Array]:
        model, rows = self._problem.model, self._problem.data

        def of_batch(batch: Any) -> Array:
            return np.vstack(model.posterior(params, batch))[:, : batch.n_rows].T

        both = rows.each_row(of_batch)  # type: ignore[attr-defined]
        return both[:, :-1], both[:, -1]

    @cached_property
    def chances(self) -> Array:
        return self._posterior(self.fit.structure.params)[0]

    @cached_property
    def likeliest(self) -> Array:
        """As dummies."""
        dummies = np.eye(self.chances.shape[1])[self.chances.argmax(axis=1)]
        if (empty := np.flatnonzero(~dummies.any(axis=0))).size:
            name = f"{self.fit.structure.noun} {self.fit.structure.component_names[empty[0]]}"
            raise InputError(f"No row is likeliest in {name}, so nothing can be said of it.")
        return np.asarray(dummies)

    @cached_property
    def weights(self) -> Array:
        weights, firsts = self.inputs.table.weights, self.inputs.grouping.firsts
        return np.ones(len(firsts)) if weights is None else weights[firsts]

    @cached_property
    def is_of_fit(self) -> bool:
        """Whether these are the rows that were fitted."""
        result = self.fit.result
        found = self._problem.evaluate(result.params).log_likelihood - result.log_prior
        return bool(result.converged and np.isclose(found, result.log_likelihood, 1e-6, 1e-6))

    def through_fit(self, weights: Array, effects: Array) -> Array:
        """Each row's influence, by way of the mixture's parameters, on a function of a table.

        The table is that of `likeliest` by `chances` under `weights`, and `effects` are the
        function's derivatives along its cells, as (outputs, classes, classes).
        """
        influence = np.zeros((len(weights), len(effects)))
        if not (self.is_of_fit and self.fit.n_parameters):
            return influence
        local = LocalCoordinates(self._problem, self.fit.structure.params, self.fit.structure)
        assigned, free = self.likeliest.T * weights, ~local.at_edge
        slopes = local.differences(
            lambda at: (assigned @ self._posterior(local.params(at))[0]).ravel()
        )
        information = local.information()[free][:, free]
        strengths, axes = np.linalg.eigh(np.nan_to_num(information + information.T) / 2)
        axes, strengths = axes[:, strengths > FLAT], strengths[strengths > FLAT]
        directions = np.zeros((len(effects), local.size))
        directions[:, free] = (
            effects.reshape(len(effects), -1) @ slopes[:, free] @ (axes / strengths @ axes.T)
        )
        for i, direction in enumerate(directions):
            step = STEP / (np.linalg.norm(direction) + 1e-100)
            up, down = (self._posterior(local.params(s * direction))[1] for s in (step, -step))
            influence[:, i] = (up - down) / (2 * step)
        return influence

    def covariance(self, influence: Array) -> Array:
        return DesignTotals.of(self.inputs, influence).covariance()


def class_means(step: Assignment, outcomes: Array) -> tuple[Array, Array]:
    """The BCH means of (rows, columns), as (classes, columns), and their covariance.

    They are those of a regression on the probabilities, with the likeliest class as instrument.
    """
    is_seen = ~np.isnan(outcomes).any(axis=1)
    weights, outcomes = step.weights * is_seen, np.where(is_seen[:, None], outcomes, 0)
    table = step.likeliest.T * weights @ step.chances
    if np.linalg.cond(table) > 1e10:
        raise InputError("The outcome is missing in all the rows that are likeliest in some class.")
    inverse = np.linalg.inv(table)
    means = inverse @ (step.likeliest.T * weights @ outcomes)
    left = (outcomes - step.chances @ means) * is_seen[:, None]
    own = np.einsum("nk,nc->nkc", step.likeliest @ inverse.T, left).reshape(len(left), -1)
    effects = -np.einsum("ks,lc->kcsl", inverse, means).reshape(means.size, *table.shape)
    return means, step.covariance(own + step.through_fit(weights, effects))


def class_log_odds(step: Assignment, x: Array) -> tuple[Array, Array]:
    """Vermunt's (2010) (classes, terms), against the first class. `x` is whitened (terms, rows)."""
    weights, table = step.weights, step.likeliest.T * step.weights @ step.chances
    k, n_terms = len(table), len(x)

    def parts(free: Array, table: Array = table) -> tuple[Array, Array, Array]:
        """Each row's log-likelihood, and its classes' probabilities before and after sorting."""
        before = softmax(np.vstack([0 * x[0], free.reshape(k - 1, n_terms) @ x]).T, axis=1)
        joint = before * (step.likeliest @ (table / table.sum(axis=0)))
        return np.log(joint.sum(axis=1)), before[:, 1:], joint[:, 1:] / joint.sum(axis=1)[:, None]

    def scores(free: Array, table: Array = table) -> Array:
        _, before, after = parts(free, table)
        return np.asarray(np.einsum("nk,tn->nkt", after - before, x).reshape(len(weights), -1))

    def information(free: Array) -> Array:
        _, before, after = parts(free)
        spread = np.zeros((k - 1, n_terms, k - 1, n_terms))
        for i, j in np.ndindex(k - 1, k - 1):
            own = before[:, i] * ((i == j) - before[:, j]) - after[:, i] * ((i == j) - after[:, j])
            spread[i, :, j] = x * (weights * own) @ x.T
        return spread.reshape(len(free), -1)

    free = minimize(
        lambda free: -weights @ parts(free)[0], np.zeros((k - 1) * n_terms), method="trust-exact",
        jac=lambda free: -weights @ scores(free), hess=information,
    ).x  # fmt: skip
    if np.abs(free).max() > LARGEST_LOG_ODDS or np.linalg.eigvalsh(information(free))[0] < 1e-3:
        raise InputError(
            "The covariates separate a class from the rest, so its odds ratios have no finite "
            "estimate. Join rare categories, or use fewer covariates."
        )
    size = 1e-6 * weights.sum()
    cells = size * np.eye(k * k).reshape(-1, k, k)
    slopes = np.array(
        [weights @ (scores(free, table + c) - scores(free, table - c)) for c in cells]
    )
    effects = (slopes.T / (2 * size)).reshape(-1, k, k)
    own = scores(free) + np.einsum(
        "ns,nk,osk->no", step.likeliest, step.chances, effects, optimize=True
    )
    influence = (own + step.through_fit(weights, effects)) @ np.linalg.inv(information(free))
    covariance = np.pad(step.covariance(influence), (n_terms, 0))
    return np.vstack([np.zeros(n_terms), free.reshape(k - 1, n_terms)]), covariance
