"""A chain's own distributions: of its first state, and of its transitions."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from latentia.core.constraints import simplex
from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, padded
from latentia.data.sequences import FIRST
from latentia.data.table import Table
from latentia.models.discrete.hidden import Probabilities

LEAST_PROBABILITY = 1e-30
LEAST_SCALED = 1e-100  # with a rarer transition, the recursions must work in logarithms


@dataclass(frozen=True)
class ChainProbabilities(Probabilities):
    least = LEAST_PROBABILITY

    def guessed_counts(self, batch: Batch, responsibilities: Array) -> Array:
        raise NotImplementedError

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        counts = self.simplex.unstuck(statistics[self.counted], params[self.name])
        return {self.name: self.simplex.from_counts(counts)}

    def publish(self, params: Tree) -> Tree:
        return {self.name: params[self.name]}

    def unpublish(self, known: KnownValues) -> Tree:
        return {self.name: known.get(self.name, (self.size,) * self.rank, simplex)}

    def unbounded(self, statistics: Tree) -> list[int]:
        """Its lines whose coefficients have no finite best value."""
        return []

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """With a little of every outcome, since EM is slow to leave a probability of 0."""
        counts = self.guessed_counts(batch, responsibilities) + batch.weights.max()
        return {self.name: self.simplex.from_counts(counts)}

    def log_allowed(self) -> Array:
        """The logs of rough probabilities that know only the fixed ones."""
        return np.asarray(
            np.log(self.simplex.from_counts(np.ones((self.size,) * self.rank)) + 1e-3)
        )


class FirstStates(NamedTuple):
    logs: Array
    """(…, states, sequences), or with one entry for all the sequences."""
    statistics: Callable[[Array], Tree] | None = None
    """Any besides their counts, from their weighted posteriors."""


@dataclass(frozen=True)
class Initial(ChainProbabilities):
    name, counted = "startprob", "start_counts"
    is_own: ClassVar[bool] = True
    """Whether it has parameters of its own."""

    def first_states(self, params: Tree, batch: Batch, steps: Array) -> FirstStates:
        return FirstStates(log_of(params[self.name])[..., None])

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Callable[[Array], Tree]:
        """Add its log-probabilities, and return what counts the posterior's first states.

        A run that was cut from a sequence may begin in any state.
        """
        steps, is_first, is_counted = batch.derived(_beginnings)
        logs, more = self.first_states(params, batch, steps)
        log_densities[..., steps] += np.where(is_first, logs, -math.log(self.size))

        def accumulate(r: Array) -> Tree:
            starts = r.take(steps, axis=-1)
            counts = {self.counted: starts @ is_counted}
            return counts | more(starts * is_counted) if more else counts

        return accumulate

    def guessed_counts(self, batch: Batch, responsibilities: Array) -> Array:
        return np.asarray(responsibilities @ (batch.boundaries == FIRST))


@dataclass(frozen=True)
class Transition(ChainProbabilities):
    """From the state of each line to that of each column."""

    name, counted, rank = "transmat", "transition_counts", 2

    @property
    def row_cost(self) -> float:
        """For each state. See `SearchableModel.row_cost`."""
        return self.size / 10 + 15 * (self.fixed is not None and (self.fixed < LEAST_SCALED).any())

    @property
    def square_leaves(self) -> set[str]:
        """Those whose first two axes are both states."""
        return {self.name, self.counted}

    def moves(self, params: Tree, batch: Batch) -> Array | None:
        """As `logs` gives, but for the scaled recursions. None if one is too small for them."""
        matrix = params[self.name]
        return matrix[..., None] if matrix.min() >= LEAST_SCALED else None

    def logs(self, params: Tree, batch: Batch) -> Array:
        """(…, from, to, steps) for the move into each step, or with one entry for all."""
        return log_of(params[self.name])[..., None]

    def statistics(self, batch: Batch, counts: Array, moves: Array) -> Tree:
        """From the expected transitions, which are shaped like their probabilities."""
        return {self.counted: counts.sum(axis=-1)}

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        growth = np.clip(params[self.name] / (previous[self.name] + 1e-300), 0.5, 2)
        return {self.name: self.simplex.from_counts(params[self.name] * growth**share)}

    def ahead(
        self, params: Tree, n_sequences: int, n_steps: int, covariates: Table | None
    ) -> Iterable[Array]:
        """For each step of a forecast: one matrix, or one for each sequence."""
        return [params[self.name]] * n_steps

    def guessed_counts(self, batch: Batch, responsibilities: Array) -> Array:
        goes_on = (batch.boundaries[1:] == 0) / np.maximum(batch.weights[0, 1:], 1e-300)
        later = responsibilities[..., 1:] * goes_on
        return np.asarray(responsibilities[..., :-1] @ later.swapaxes(-1, -2))


def _beginnings(batch: Batch) -> tuple[Array, Array, Array]:
    """The steps with none before them, and which of those begin a sequence.

    They are repeated up to a length that suits the kernels, so the last is 0 for a repeat.
    """
    steps = np.flatnonzero(batch.boundaries != 0)
    is_new = np.arange(padded(len(steps))) < len(steps)
    steps = np.resize(steps, len(is_new))
    is_first = batch.boundaries[steps] == FIRST
    return steps, is_first, 1.0 * (is_first & is_new)


def steps_in(marks: Array) -> Array:
    """Each step's place in its sequence."""
    steps = np.arange(len(marks))
    return np.asarray(steps - np.maximum.accumulate(steps * (marks > 0)))


def log_of(probabilities: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(probabilities))
