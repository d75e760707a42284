"""`Emission` binds a family to columns: it checks and encodes cells, and names parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from latentia.core.constraints import Constraint
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.protocols import Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level, Table, heading
from latentia.families.base.collapse import ON_FLOOR
from latentia.families.base.design import Design
from latentia.families.base.distribution import Distribution
from latentia.families.base.family import Family
from latentia.families.base.priors import PriorOptions, pseudo_rows, worst_misfit
from latentia.families.base.product import BoundFamily


@dataclass(frozen=True)
class Emission(ABC):
    """Some columns and their family. Its fields are all that is saved of it."""

    family: str
    columns: tuple[int, ...]
    """Their positions in the modelled table."""
    keys: tuple[Key, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    """What the names of joint parameters start with."""
    facts: Tree = field(default_factory=dict)
    """What it has learnt from the data, apart from the parameters."""
    levels: tuple[tuple[Level, ...], ...] = ()
    distribution: Distribution | None = None

    zeros = ""
    """For zero inflation: "count" if the family can give 0, "hurdle" if not, or "" for none."""
    is_discrete = False
    is_binary = False
    """Whether it counts the successes in one trial."""
    is_joint = False
    """Whether a row's cells depend on one another within a component."""
    averages = True
    """Whether a missing cell is filled by an ordinary mean."""
    is_interval = False
    """Whether its columns give the ends of one measurement, which is not itself seen."""
    takes_sparse = False

    @property
    def width(self) -> int:
        """The number of columns that it takes in a batch."""
        return len(self.columns)

    @property
    def design(self) -> Design | None:
        """Its predictors, if its mean depends on any."""
        return None

    @property
    def headings(self) -> list[str]:
        return [heading(key) for key in self.keys]

    @property
    def n_outcomes(self) -> int:
        """The combinations of values that its columns can take, or 0 if there is no end to them."""
        return 0

    def margins(self, values: Array) -> Array:
        """From a value for each of its outcomes to their sums for each level of each column."""
        return values

    def needs_covariance(self, n_rows: int) -> bool:
        """Whether the column summary must include its columns' covariance matrix."""
        return False

    def sources(self, columns: range) -> list[int]:
        """The batch's columns where a missing cell calls for `with_all_columns`."""
        return []

    def with_facts(self, **facts: Any) -> Self:
        return replace(self, facts=self.facts | {n: np.asarray(v) for n, v in facts.items()})

    def with_options(self, **options: Any) -> Self:
        return replace(self, options={**self.options, **options})

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        """Check a user's request for this family, and fill in its default options.

        `covariance_type` is the estimator's.
        """
        return self

    def apart(self) -> list[Self]:
        """One for each of its measurements, which must be independent. It has yet to `learn`."""
        pairs = zip(self.columns, self.keys, strict=True)
        return [replace(self, columns=(j,), keys=(key,)) for j, key in pairs]

    def learn(self, inputs: Inputs) -> Self:
        """With what `encode` needs from the data, such as the levels of categories."""
        return self

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        """Itself and `trees` of parameters or statistics, extended to a stream's new values."""
        return self, trees

    def values(self, inputs: Inputs) -> Table:
        """The modelled cells as numbers, in the user's units."""
        return inputs.table.select(self.columns).numbers()

    def encode(self, values: Table, inputs: Inputs) -> Table:
        """Its columns of a batch. Raises for a value outside the family's support."""
        return values

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        """Itself with the facts that `bind` needs, and any warnings about the columns."""
        return self, []

    @abstractmethod
    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        """The family on these columns of a batch. `fixed` is in the form that `publish` gives.

        It is also called before `examine`, for the family's costs, and must not fail then.
        """

    def prior(self, options: PriorOptions, family: Family, sample: Batch, k: int) -> Prior:
        return pseudo_rows(family, sample, options.rows / worst_misfit(family, sample))

    @abstractmethod
    def publish(self, params: Tree) -> Tree:
        """The parameters, by the names and in the shapes that the user sees."""

    @abstractmethod
    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        """The reverse of `publish`, for `k` components, with any facts that no data has given."""

    @abstractmethod
    def constraints(self) -> dict[str, Constraint]: ...

    @abstractmethod
    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        """`cells` is what `publish` gives, with one more axis. `pairs` adds covariances."""

    @abstractmethod
    def sort_keys(self, params: Tree) -> Array:
        """(components, keys to sort them by)"""

    @property
    def floor(self) -> Array:
        """The least of the `variances`, for each column."""
        return self.facts["floor"]

    def variances(self, params: Tree) -> Array | None:
        """(components, columns): those that could collapse, if any could."""
        return None

    def collapsed(self, params: Tree) -> Array | None:
        """(components, columns): whether the spread is no more than the rounding."""
        variances = self.variances(params)
        return None if variances is None else variances < ON_FLOOR * self.floor

    def coarse_steps(self, params: Tree) -> Array:
        """For each of its columns of a batch, the rounding if a component is as narrow, or 0."""
        steps = np.zeros(self.width)
        if not self.is_interval and (collapsed := self.collapsed(params)) is not None:
            steps[: collapsed.shape[1]] = np.sqrt(12 * self.floor) * collapsed.any(axis=0)
        return steps

    def allows(self, cells: Array) -> Array:
        """Which of a batch's cells it has a density for, once they have been moved a little."""
        return np.ones(cells.shape, bool)

    def fit_warnings(self, params: Tree, statistics: Tree) -> Iterator[str]:
        yield from ()

    @property
    def left_out(self) -> list[int]:
        """The table's columns that have no part in its density."""
        return []

    def too_few_rows(self, n_rows: float, n_components: int, noun: str) -> Iterator[str]:
        """The cause, if maximum likelihood needs more rows than there are."""
        yield from ()

    def check_simulable(self) -> None:
        """Raise unless new rows can be recorded in the way that the user's were."""
        return

    def with_ranges(self, values: Table) -> Self:
        """With each column's range, on which the noise component is uniform."""
        cells = values.read()
        return self.with_facts(
            low=np.fmin.reduce(cells, axis=1), high=np.fmax.reduce(cells, axis=1)
        )

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        """Each row's log-density under the noise component."""
        widths = self.facts["high"] - self.facts["low"] + self.is_discrete
        return np.asarray(-np.log(np.where(widths > 0, widths, 1)) @ ~np.isnan(values.read()))

    def uniform_ends(self, batch: Batch) -> tuple[Array, Array]:
        return self.facts["low"][:, None], self.facts["high"][:, None]

    def unknown(self, values: Table, batch: Batch) -> Array:
        """(columns, rows): the cells that `impute` fills."""
        return np.isnan(values.read())

    def blank(self, n_rows: int, rng: np.random.Generator) -> Array:
        """(columns, rows) with nothing seen, for `draw` to fill."""
        return np.full((len(self.columns), n_rows), np.nan)

    @abstractmethod
    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """Each unknown cell's mean and variance, to broadcast to (components, columns, rows)."""

    def fill(self, params: Tree, batch: Batch, posterior: Array) -> tuple[Array, Array]:
        """Each unknown cell's mean and variance over all components, as (columns, rows)."""
        return blend(*self.moments(params, batch), posterior)

    @abstractmethod
    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        """(columns, rows): each unknown cell, from its row's component and given its others."""

    def draw_sparse(self, params: Tree, components: Array, rng: np.random.Generator) -> Any:
        """Whole rows as a CSR matrix, for one that `takes_sparse`."""
        raise NotImplementedError

    def with_all_columns(self, params: Tree) -> tuple[Emission, Tree]:
        """The same model with no column set aside, as missing cells may call for."""
        return self, params


def blend(means: Array, variances: Array, posterior: Array) -> tuple[Array, Array]:
    """The mean and variance of a mixture, by the law of total variance."""
    shares = posterior[:, None]
    with np.errstate(invalid="ignore"):
        mean = np.where(shares > 0, shares * means, 0).sum(axis=0)
        return mean, np.where(shares > 0, shares * (variances + (means - mean) ** 2), 0).sum(axis=0)
