"""First states and transitions that follow covariates, by multinomial logits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Role
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.models.discrete.logit import MultinomialLogit
from latentia.models.hmm.chain import (
    LEAST_SCALED,
    ChainProbabilities,
    FirstStates,
    Initial,
    Transition,
)
from latentia.models.hmm.lanes import in_lanes


@dataclass(frozen=True, kw_only=True)
class _ByLogit(ChainProbabilities):
    """Its coefficients are shaped like the probabilities, with a last axis of 1 + terms."""

    title: ClassVar[str]
    """What the names of its leaves, and of its published coefficients, start with."""
    role: ClassVar[Role]

    design: Design

    @cached_property
    def logit(self) -> MultinomialLogit:
        return MultinomialLogit(self.design.linear(), f"{self.title}.", self.role)

    @property
    def n_parameters(self) -> int:
        return super().n_parameters * self.logit.linear.size

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.logit.name: (*[self.size] * self.rank, self.logit.linear.size)}

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.logit.m_step(statistics, params)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        return self.logit.constant(super().estimate(batch, responsibilities)[self.name])

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self.logit.restate(statistics, params, anchor)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return self.logit.parameterisation(params, params[self.logit.name][..., 0].argmax(axis=-1))

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        of_each_logit = self.logit.prior(n_rows, sample)

        def prior(params: Tree) -> tuple[Tree, Array]:
            statistics, values = of_each_logit(params)
            return statistics, values.sum(axis=tuple(range(1 - self.rank, 0)))

        return prior

    def _references(self, coefficients: Array) -> Array:
        """Those of the outcomes against which the log-odds are published."""
        raise NotImplementedError

    def publish(self, params: Tree) -> Tree:
        """The probabilities at the average covariates, and the log-odds."""
        coefficients, n_terms = params[self.logit.name], len(self.design.terms)
        relative = coefficients - self._references(coefficients)
        intercepts, slopes = self.design.publish(relative.reshape(-1, 1 + n_terms))
        return {
            self.name: self.logit.probabilities(params, np.zeros((n_terms, 1)))[1][..., 0],
            f"{self.title}_intercept": intercepts.reshape(relative.shape[:-1]),
            f"{self.title}_coef": slopes.reshape(*relative.shape[:-1], -1),
        }

    def unpublish(self, known: KnownValues) -> Tree:
        shape, n_terms = (self.size,) * self.rank, len(self.design.terms)
        slopes = known.get(f"{self.title}_coef", (*shape, n_terms)).reshape(-1, n_terms)
        intercepts = known.get(f"{self.title}_intercept", shape).ravel()
        return {self.logit.name: self.design.unpublish(intercepts, slopes).reshape(*shape, -1)}

    def unbounded(self, statistics: Tree) -> list[int]:
        """The logits in which the covariates foretell an outcome that does occur."""
        linear = self.logit.linear
        seen = statistics[self.counted].reshape(-1, self.size) >= 0.5
        information = statistics[self.logit.prefix + "information"]
        pairs = zip(information.reshape(*seen.shape, linear.size, -1), seen, strict=True)
        return [
            k for k, (own, on) in enumerate(pairs) if on.sum() > 1 and linear.unbounded(own[on])
        ]


@dataclass(frozen=True, kw_only=True)
class CovariateInitial(_ByLogit, Initial):
    """The covariates of a sequence's first row drive its first state."""

    title, role = "start", "start_covariates"

    def first_states(self, params: Tree, batch: Batch, steps: Array) -> FirstStates:
        x = batch.roles[self.role].take(steps, axis=1)
        logs, chances = self.logit.probabilities(params, x)
        return FirstStates(logs, lambda starts: self.logit.statistics(x, starts, chances))

    def _references(self, coefficients: Array) -> Array:
        return coefficients[:1]


@dataclass(frozen=True, kw_only=True)
class CovariateTransition(_ByLogit, Transition):
    """A row's covariates drive the move into it, by a logit for each state that is left."""

    title, role = "transition", "covariates"

    @property
    def row_cost(self) -> float:
        return self.size * (2 + self.logit.linear.size / 2)

    @property
    def square_leaves(self) -> set[str]:
        own = "coefficients", "gradient", "information"
        return {self.counted, *(self.logit.prefix + name for name in own)}

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        now, then = params[self.logit.name], previous[self.logit.name]
        return {self.logit.name: now + share * np.clip(now - then, -0.5, 0.5)}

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

    def _references(self, coefficients: Array) -> Array:
        """Staying."""
        return coefficients.diagonal().T[:, None]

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
