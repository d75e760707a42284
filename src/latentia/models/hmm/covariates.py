"""Transitions that follow covariates, by a multinomial logit for each state that is left."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.models.discrete.logit import MultinomialLogit
from latentia.models.hmm.chain import LEAST_SCALED, Transition
from latentia.models.hmm.lanes import in_lanes

PREFIX = "transition."


@dataclass(frozen=True, kw_only=True)
class CovariateTransition(Transition):
    """A row's covariates drive the move into it. Coefficients are (from, to, 1 + covariates)."""

    design: Design

    @cached_property
    def logit(self) -> MultinomialLogit:
        return MultinomialLogit(self.design.linear(), PREFIX)

    @property
    def n_parameters(self) -> int:
        return super().n_parameters * self.logit.linear.size

    @property
    def row_cost(self) -> float:
        return self.size * (2 + self.logit.linear.size / 2)

    @property
    def square_leaves(self) -> set[str]:
        return {self.counted, self.logit.name, PREFIX + "gradient", PREFIX + "information"}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.logit.name: (self.size, self.size, self.logit.linear.size)}

    def moves(self, params: Tree, batch: Batch) -> Array | None:
        return self.logit.chances(params, in_lanes(batch).batch.covariates, LEAST_SCALED)

    def matrices(self, params: Tree, x: Array) -> Array:
        """(from, to, rows), for encoded covariates."""
        return self.logit.probabilities(params, x)[1]

    def logs(self, params: Tree, batch: Batch) -> Array:
        return self.logit.probabilities(params, batch.covariates)[0]

    def statistics(self, batch: Batch, counts: Array, moves: Array) -> Tree:
        of_logit = self.logit.statistics(batch.covariates, counts, moves)
        return super().statistics(batch, counts, moves) | of_logit

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.logit.m_step(statistics, params)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        return self.logit.constant(super().estimate(batch, responsibilities)[self.name])

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self.logit.restate(statistics, params, anchor)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return self.logit.parameterisation(params, params[self.logit.name][..., 0].argmax(axis=-1))

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        of_each_state = self.logit.prior(n_rows, sample)

        def prior(params: Tree) -> tuple[Tree, Array]:
            statistics, values = of_each_state(params)
            return statistics, values.sum(axis=-1)

        return prior

    def publish(self, params: Tree) -> Tree:
        """The matrix at the average covariates, and each move's log-odds on staying."""
        coefficients, states = params[self.logit.name], np.arange(self.size)
        relative = coefficients - coefficients[states, states][:, None]
        intercepts, slopes = self.design.publish(relative.reshape(self.size**2, -1))
        return {
            "transmat": self.matrices(params, np.zeros((len(self.design.terms), 1)))[..., 0],
            "transition_intercept": intercepts.reshape(self.size, self.size),
            "transition_coef": slopes.reshape(self.size, self.size, -1),
        }

    def unpublish(self, known: KnownValues) -> Tree:
        square = self.size, self.size
        slopes = known.get("transition_coef", (*square, len(self.design.terms)))
        intercepts = known.get("transition_intercept", square).ravel()
        coefficients = self.design.unpublish(intercepts, slopes.reshape(self.size**2, -1))
        return {self.logit.name: coefficients.reshape(*square, -1)}

    def unbounded(self, statistics: Tree) -> list[int]:
        """The states out of which the covariates foretell a move that does occur."""
        information = statistics[PREFIX + "information"]
        seen = statistics[self.counted] >= 0.5
        return [
            k
            for k in range(self.size)
            if seen[k].sum() > 1 and self.logit.linear.unbounded(information[k, seen[k]])
        ]

    def ahead(
        self, params: Tree, n_sequences: int, n_steps: int, covariates: Table | None
    ) -> Iterable[Array]:
        if covariates is None or covariates.n_rows != n_sequences * n_steps:
            raise InputError(
                "The transitions follow covariates, so a forecast needs future_covariates, with a "
                f"row for each step ahead of each sequence: {n_sequences * n_steps:,} in all."
            )
        matrices = self.matrices(params, self.design.encode(covariates))
        return list(matrices.reshape(self.size, self.size, -1, n_steps).transpose(3, 2, 0, 1))
