"""What a latent structure asks of a family.

Leaves have the components on their first axis, or on their second in a stack. Densities and
responsibilities are (…, components, padded rows). Missing cells are integrated out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch

LEAST_COUNT = 1e-290

type Pairs = set[tuple[int, int]]


class Evaluation(NamedTuple):
    """The two halves of an E-step. The latent structure puts its posterior between them."""

    log_densities: Array
    """A new array of log p(x | z), less `base`."""
    accumulate: Callable[[Array], Tree]
    """From weighted responsibilities to statistics, among them each component's "count"."""
    base: Array | None = None
    """The part of each row's log-density that no parameter changes."""


class Family(ABC):
    @property
    def monotone(self) -> bool:
        """See `latentia.core.protocols.EMModel`."""
        return True

    @property
    def overshoots(self) -> bool:
        return False

    @property
    def is_exponential(self) -> bool:
        """Whether it has `is_near` and `natural`, as an `ExponentialModel` does."""
        return False

    @property
    def n_extras(self) -> int:
        """The number of its components for zeros and for noise, which follow the ordinary ones."""
        return 0

    def with_extras(self, batch: Batch, responsibilities: Array) -> Array:
        """A guess for all components, from one for the ordinary ones."""
        return responsibilities

    @property
    def rows_needed(self) -> int:
        """The fewest rows that determine one component."""
        return 1

    @property
    @abstractmethod
    def cell_cost(self) -> float:
        """The rough cost of one row under one component. See `SearchableModel.row_cost`."""

    @property
    @abstractmethod
    def step_cost(self) -> float:
        """The rough cost of one component's M-step."""

    @property
    def start_kinds(self) -> tuple[str, ...]:
        """The kinds of start that it needs, besides the usual ones."""
        return ()

    @abstractmethod
    def n_parameters(self, n_components: int) -> int: ...

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        """The shapes of its parameters, for `n_columns`. A family must have this to be saved."""
        raise NotImplementedError

    @abstractmethod
    def evaluate(self, params: Tree, batch: Batch) -> Evaluation: ...

    @abstractmethod
    def m_step(self, statistics: Tree, params: Tree) -> Tree: ...

    @abstractmethod
    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Parameters from responsibilities alone, good enough for a start."""

    @abstractmethod
    def parameterisation(self, params: Tree) -> Parameterisation: ...

    @abstractmethod
    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """The rows as points, free of units, in each geometry where groups might stand apart."""

    @abstractmethod
    def duplicates(self, params: Tree) -> Pairs:
        """Pairs of components that are all but identical."""

    @abstractmethod
    def unfixed(self) -> Self:
        """With nothing fixed, so that it suits any number of components in any order."""

    def accelerated(self) -> Self:
        """With any M-step that is quicker than the textbook's."""
        return self

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        """The parameters, extrapolated by `share` of their change since `previous`.

        They need only give a density, for an E-step. Any that are left out stay where they are.
        """
        return {}

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        """For each degenerate component, the nats a row that it owes to collapse; else NaN."""
        return np.where(n_rows < self.rows_needed - 0.5, 0.0, np.nan)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        """See `latentia.core.protocols.OnlineModel`. Plain sums need no change."""
        return statistics

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        raise NotImplementedError

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        raise NotImplementedError

    def log_density(self, params: Tree, batch: Batch) -> Array:
        densities, _, base = self.evaluate(params, batch)
        return densities if base is None else np.add(densities, base, out=densities)


def standardised(values: Array, batch: Batch) -> Array:
    """(columns, rows) with no missing cells, centred and of unit variance."""
    shares = batch.weights[0] / batch.weights.sum()
    centred = values - (values @ shares)[:, None]
    return np.asarray(centred / np.sqrt(np.maximum(centred**2 @ shares, 1e-300))[:, None])
