"""The prior probabilities of a mixture's components: constant, or following covariates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core.protocols import Data, Parameterisation, Prior
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.errors import Infeasible
from latentia.models.discrete.hidden import Probabilities
from latentia.models.discrete.logit import MultinomialLogit
from latentia.models.discrete.posterior import LEAST_SHARE, shares_of

GATE = "gate."  # the prefix of its leaves, as it is the gate of a mixture of experts


class PriorShares(NamedTuple):
    shares: Array
    """What is left for Bayes' rule to apply, (…, components)."""
    accumulate: Callable[[Array], Tree] | None = None


@dataclass(frozen=True)
class ConstantShares(Probabilities):
    name, counted, least = "weights", "count", LEAST_SHARE

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> PriorShares:
        return PriorShares(params["weights"])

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
    size: int
    logit: MultinomialLogit

    @property
    def n_parameters(self) -> int:
        return (self.size - 1) * self.logit.linear.size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.logit.name: (self.size, self.logit.linear.size)}

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> PriorShares:
        logs, shares = self.logit.probabilities(params, batch.covariates)
        log_densities += logs
        return PriorShares(
            np.ones(logs.shape[:-1]),
            lambda r: self.logit.statistics(batch.covariates, r, shares),
        )

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.logit.m_step(statistics, params)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self.logit.restate(statistics, params, anchor)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        start = self.logit.constant(shares_of(responsibilities.sum(axis=-1)))
        shares = self.logit.probabilities(start, batch.covariates)[1]
        statistics = self.logit.statistics(batch.covariates, responsibilities, shares)
        return self.logit.m_step(statistics, start)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return self.logit.parameterisation(params, np.asarray(params["weights"].argmax()))

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        return self.logit.prior(n_rows, sample)

    def average(self, params: Tree, data: Data) -> Array:
        """The shares, over all the rows."""
        return shares_of(
            data.fold(
                lambda b: self.logit.probabilities(params, b.covariates)[1] @ b.weights[0], plus
            )
        )
