"""What the engine asks of any model whose rows come from a family."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.policy import Policy
from latentia.core.protocols import Acceleration, Data, Parameterisation, Prior, Proposals
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, batch_rows
from latentia.data.chunked_rows import AnyRows
from latentia.data.rows import Rows
from latentia.families.base.collapse import SMALL
from latentia.families.base.family import Family

BLOCK_CELLS = 1 << 21  # of one set of responsibilities, for starts and proposals
NUDGE = 0.3  # standard deviations, for each component


@dataclass(frozen=True, kw_only=True)
class FamilyModel(ABC):
    """As it stands, for one component. See `latentia.core.protocols.SearchableModel`."""

    family: Family
    n_components: int = 1
    """The ordinary ones. Any for zeros or noise follow them."""
    prior: Prior | None = None

    @property
    def size(self) -> int:
        return self.n_components + self.family.n_extras

    @cached_property
    def monotone(self) -> bool:
        return self.family.monotone

    @cached_property
    def overshoots(self) -> bool:
        return self.family.overshoots

    @property
    def acceleration(self) -> Acceleration:
        return Acceleration.PARAMETERS

    @property
    def n_parameters(self) -> int:
        return self.family.n_parameters(self.n_components)

    @property
    def sample_size(self) -> int:
        k, need = self.n_components, self.family.rows_needed
        return max(1000, k * (5 + 3 * need), min(k * (100 + 5 * need), self.largest_block // 2))

    @property
    def n_movable(self) -> int:
        return self.n_components

    @property
    def rows_needed(self) -> int:
        return SMALL * self.n_components * self.family.rows_needed

    @property
    def largest_block(self) -> int:
        return BLOCK_CELLS // (self.n_components + 7)

    @cached_property
    def row_cost(self) -> float:
        return 0.5 + self.size * (0.5 + self.family.cell_cost)

    @property
    def step_cost(self) -> float:
        return self.n_components * self.family.step_cost

    def batch_rows(self, n_rows: int, n_columns: int) -> int:
        return batch_rows(n_rows, max(self.size, n_columns // 2), self.row_cost)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the parameters that are not the family's."""
        return {}

    def priors(self, concentration: float, sample: Batch) -> Iterator[Prior]:
        """For those same parameters."""
        yield from ()

    @abstractmethod
    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]: ...

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.family.m_step(statistics, params)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Parameters from weighted responsibilities alone."""
        return self.family.estimate(batch, responsibilities)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self.family.restate(statistics, params, anchor)

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        return params | self.family.extrapolated(params, previous, share)

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        return self.family.parameterisation(params)

    @abstractmethod
    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float: ...

    @abstractmethod
    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree: ...

    def starts_from(
        self, fits: Sequence[tuple[Self, Tree]], sample: Rows, policy: Policy
    ) -> Tree | None:
        """A stack of starts from other fits, with as many components or one more or fewer."""
        return None

    def grown_from(self, smaller: Self, params: Tree, block: Batch) -> Tree:
        """Parameters with the same density as those of a model with fewer components."""
        raise NotImplementedError

    def proposals(
        self, parents: Tree, sample: Rows, policy: Policy, rng: np.random.Generator
    ) -> Proposals:
        raise NotImplementedError("one component has no proposals")

    def nudge(self, params: Tree, rng: np.random.Generator) -> Tree:
        parameterisation = self.parameterisation(params)
        here = parameterisation.free(params)
        noise = rng.normal(0, NUDGE * math.sqrt(self.size / max(len(here), self.size)), len(here))
        return parameterisation.params(here + noise)

    def align(self, params: Tree, reference: Tree, data: Rows, evenly: bool = False) -> Tree:
        return params

    def with_averages(self, params: Tree, statistics: Tree, data: Data) -> Tree:
        """With any leaves that only describe the rows, which a climb does not keep up to date."""
        return params

    def over(self, data: Data) -> Self:
        """The same model, but its parameterisation keeps those leaves exact for `data`."""
        return self

    def degeneracy_penalty(self, params: Tree, data: AnyRows) -> Array:
        return np.zeros(())

    def has_dead_parts(self, params: Tree, n_rows: int) -> bool:
        return False

    @abstractmethod
    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """p(component | x) and log p(x) of each row, padding included and weights ignored."""

    def probabilities(self, params: Tree, batch: Batch) -> Array:
        """p(z | x), as (components, rows)."""
        return self.posterior(params, batch)[0][..., : batch.n_rows]

    def score_rows(self, params: Tree, batch: Batch) -> Array:
        return self.posterior(params, batch)[1][..., : batch.n_rows]

    def drawn(self, params: Tree, batch: Batch, rng: np.random.Generator) -> Array:
        """Each row's component, from the posterior."""
        return pick(self.probabilities(params, batch), rng)


def pick(probabilities: Array, rng: np.random.Generator) -> Array:
    """A component for each row of (components, rows)."""
    ladder = probabilities.cumsum(axis=0)
    return np.asarray((ladder[:-1] <= rng.random(ladder.shape[1]) * ladder[-1]).sum(axis=0))
