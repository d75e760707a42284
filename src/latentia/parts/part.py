"""What a fit asks of some columns and their family, beyond the family's own arithmetic."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.constraints import Constraint
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level, Table, heading
from latentia.data.tiles import Tile
from latentia.families.distribution import Distribution
from latentia.families.family import Family
from latentia.families.product import Slot
from latentia.parts.priors import PriorOptions, pseudo_rows, worst_misfit
from latentia.parts.survey import Survey
from latentia.protocols import Prior
from latentia.tree import Array, Tree


class Line(NamedTuple):
    """One parameter of every component, for a table."""

    column: str
    parameter: str
    cells: Array
    """(components, 1), or with errors (components, 4): estimate, error, lower and upper end."""
    detail: str | None = None
    """A category, or the other column of a covariance."""

    @property
    def label(self) -> str:
        return self.column if self.detail is None else f"{self.column} = {self.detail}"


@dataclass(frozen=True)
class Part(ABC):
    """Its fields are all that is saved of it."""

    family: str
    columns: tuple[int, ...]
    """In the modelled table."""
    keys: tuple[Key, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    """What the names of joint parameters start with."""
    facts: Tree = field(default_factory=dict)
    """What it has learnt from the data, apart from the parameters."""
    levels: tuple[tuple[Level, ...], ...] = ()
    distribution: Distribution | None = None

    zeros = ""
    """To a zero component, 0 is one of its values ("count"), or outside them ("hurdle")."""
    is_discrete = False
    is_joint = False
    """Whether a row's cells depend on one another within a component."""
    averages = True
    """Whether a missing cell is filled by an ordinary mean."""

    @property
    def width(self) -> int:
        """Its columns in a tile."""
        return len(self.columns)

    @property
    def headings(self) -> list[str]:
        return [heading(key) for key in self.keys]

    @property
    def n_outcomes(self) -> int:
        """The combinations of values that its columns can take, or 0 if there is no end to them."""
        return 0

    def needs_covariance(self, n_rows: int) -> bool:
        """Whether the survey must take its columns' covariance matrix."""
        return False

    def sources(self, columns: range) -> list[int]:
        """The tile's columns where a missing cell calls for the `widened` model."""
        return []

    def knowing(self, **facts: Any) -> Self:
        return replace(self, facts=self.facts | {n: np.asarray(v) for n, v in facts.items()})

    def learn(self, inputs: Inputs) -> Self:
        """Whatever `encode` needs."""
        return self

    def admitting(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        """Made fit for a later batch of a stream, with its parameters and statistics."""
        return self, trees

    def values(self, inputs: Inputs) -> Table:
        """The modelled cells as numbers, in the user's units."""
        return inputs.table.select(self.columns).numbers()

    def encode(self, values: Table, inputs: Inputs) -> Table:
        """Its columns of a tile. Raises for a value outside the family's support."""
        return values

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        """With the facts that `slot` needs, and anything that the user must be told."""
        return self, []

    @abstractmethod
    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        """`fixed` is named and shaped as `publish` gives. Before `examine`, it need only run."""

    def prior(self, options: PriorOptions, family: Family, sample: Tile, k: int) -> Prior:
        return pseudo_rows(family, sample, options.rows / worst_misfit(family, sample))

    @abstractmethod
    def publish(self, params: Tree) -> Tree:
        """The parameters, by the names and in the shapes that the user sees."""

    @abstractmethod
    def constraints(self) -> dict[str, Constraint]: ...

    @abstractmethod
    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        """`cells` is what `publish` gives, with one more axis. `pairs` adds covariances."""

    @abstractmethod
    def centres(self, params: Tree) -> Array:
        """(components, keys to sort them by)"""

    def collapsed(self, params: Tree) -> Array | None:
        """(components, columns): whether the spread is no more than the rounding."""
        return None

    def coarse_steps(self, params: Tree) -> Array:
        """For each of its columns of a tile, the rounding if a component is as narrow, or 0."""
        return np.zeros(self.width)

    def about_fit(self, params: Tree, statistics: Tree) -> Iterator[str]:
        yield from ()

    def with_ranges(self, values: Table) -> Self:
        """For the noise component."""
        cells = values.read()
        return self.knowing(low=np.fmin.reduce(cells, axis=1), high=np.fmax.reduce(cells, axis=1))

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        """Each row's log-density under the noise component."""
        widths = self.facts["high"] - self.facts["low"] + self.is_discrete
        return np.asarray(-np.log(np.where(widths > 0, widths, 1)) @ ~np.isnan(values.read()))

    def uniform_ends(self, tile: Tile) -> tuple[Array, Array]:
        return self.facts["low"][:, None], self.facts["high"][:, None]

    def unknown(self, values: Table, tile: Tile) -> Array:
        """(columns, rows): the cells that `impute` fills."""
        return np.isnan(values.read())

    def blank(self, n_rows: int, rng: np.random.Generator) -> Array:
        """(columns, rows) with nothing seen, for `draw` to fill."""
        return np.full((len(self.columns), n_rows), np.nan)

    @abstractmethod
    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        """Each unknown cell's mean and variance, to broadcast to (components, columns, rows)."""

    def fill(self, params: Tree, tile: Tile, posterior: Array) -> tuple[Array, Array]:
        """The same over all components, as (columns, rows)."""
        return blend(*self.moments(params, tile), posterior)

    @abstractmethod
    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        """(columns, rows): each unknown cell, from its row's component and given its others."""

    def widened(self, params: Tree) -> tuple[Part, Tree]:
        """The same model with no column set aside, as missing cells may call for."""
        return self, params


def blend(means: Array, variances: Array, posterior: Array) -> tuple[Array, Array]:
    """By the law of total variance."""
    shares = posterior[:, None]
    with np.errstate(invalid="ignore"):
        mean = np.where(shares > 0, shares * means, 0).sum(axis=0)
        return mean, np.where(shares > 0, shares * (variances + (means - mean) ** 2), 0).sum(axis=0)


def finite(values: Table) -> Array:
    """(columns, rows), once they are known to be within the limit."""
    cells = values.read()
    values.is_complete(cells)
    return cells


def require(values: Table, cells: Array, allowed: Array, family: str, support: str) -> None:
    values.refuse(
        ~(allowed | np.isnan(cells)), f"is outside the {family} family, which takes {support}."
    )
