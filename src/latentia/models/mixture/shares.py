"""The prior probabilities of a mixture's components: constant, or following covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.errors import Infeasible
from latentia.core.protocols import Data, Parameterisation, Prior
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.parameterisations import JointParameterisation, moved_quadratic
from latentia.models.discrete.hidden import Probabilities
from latentia.models.discrete.logit import LogitParameterisation, MultinomialLogit
from latentia.models.discrete.posterior import LEAST_SHARE, shares_of

GATE = "gate."


class Weighing(NamedTuple):
    shares: Array
    """What is left for Bayes' rule to apply, (…, components)."""
    accumulate: Callable[[Array], Tree] | None = None


@dataclass(frozen=True)
class ConstantShares(Probabilities):
    name, counted, least = "weights", "count", LEAST_SHARE

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Weighing:
        return Weighing(params["weights"])

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        if (counts := statistics["count"]).min() < 0:
            raise Infeasible("a negative count")  # which a prior can hide from the family
        return {
            "weights": shares_of(counts) if self.fixed is None else self.simplex.from_counts(counts)
        }

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        return self.m_step({"count": responsibilities.sum(axis=-1)}, {})


@dataclass(frozen=True)
class CovariateShares:
    """Its leaves start with "gate.", as this is the gate of a mixture of experts."""

    size: int
    logit: MultinomialLogit

    @property
    def n_parameters(self) -> int:
        return (self.size - 1) * self.logit.linear.size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {GATE + "coefficients": (self.size, self.logit.linear.size)}

    def of_rows(self, params: Tree, x: Array) -> tuple[Array, Array]:
        """The logs of the shares, and the shares, both (…, components, rows)."""
        return self.logit.probabilities(params[GATE + "coefficients"], x)

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Weighing:
        logs, shares = self.of_rows(params, batch.covariates)
        log_densities += logs
        return Weighing(
            np.ones(logs.shape[:-1]),
            lambda r: tree.prefixed(self.logit.statistics(batch.covariates, r, shares), GATE),
        )

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        own = tree.branch(statistics, GATE), params[GATE + "coefficients"]
        return {GATE + "coefficients": self.logit.stepped(*own)}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        shift = anchor[GATE + "coefficients"] - params[GATE + "coefficients"]
        return tree.prefixed(moved_quadratic(tree.branch(statistics, GATE), shift), GATE)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        start = self.logit.constant(shares_of(responsibilities.sum(axis=-1)))
        shares = self.logit.probabilities(start, batch.covariates)[1]
        statistics = self.logit.statistics(batch.covariates, responsibilities, shares)
        return {GATE + "coefficients": self.logit.stepped(statistics, start)}

    def parameterisation(self, params: Tree) -> Parameterisation:
        origin, largest = params[GATE + "coefficients"], np.asarray(params["weights"].argmax())
        return JointParameterisation(
            [(GATE, LogitParameterisation(self.logit.linear, origin, largest))]
        )

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        return self.logit.prior(n_rows, sample, GATE)

    def average(self, params: Tree, data: Data) -> Array:
        """The shares, over all the rows."""
        return shares_of(
            data.fold(lambda b: self.of_rows(params, b.covariates)[1] @ b.weights[0], plus)
        )
