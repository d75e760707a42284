"""Columns of categories, of successes in trials, and of counts that share a total."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentia.constraints import Constraint, simplex, unit_interval
from latentia.data.inputs import Inputs
from latentia.data.levels import codes_of, levels_of
from latentia.data.table import Table, heading
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.families.distributions import COUNTS, is_count
from latentia.families.family import Family
from latentia.families.product import Slot
from latentia.families.simplexes import Simplexes
from latentia.families.tallies import LEAST_PROBABILITY, Binomial, Categorical, Multinomial, Tallies
from latentia.parts.part import Line, Part, finite, require
from latentia.parts.priors import PriorOptions, dirichlet
from latentia.parts.survey import Survey
from latentia.protocols import Prior
from latentia.tree import Array, Tree

N_QUANTILES = 200  # of the rows' totals, which are kept for sampling


@dataclass(frozen=True)
class _TallyPart(Part):
    is_discrete = True

    def _simplexes(self, sizes: Any, given: list[Array | None]) -> Simplexes:
        """`given` has each group's fixed probabilities, if any."""
        held, sizes = None, np.array(sizes)
        if known := [values for values in given if values is not None]:
            pairs = zip(given, sizes, strict=True)
            held = np.hstack(
                [np.full((len(known[0]), n), np.nan) if v is None else v for v, n in pairs]
            )
        return Simplexes(sizes, LEAST_PROBABILITY, held)

    def prior(self, options: PriorOptions, family: Family, sample: Tile, k: int) -> Prior:
        assert isinstance(family, Tallies)
        sizes = family.simplexes.sizes
        return dirichlet(
            family.simplexes,
            np.tile((options.rows / sizes).repeat(sizes), (k, 1)),
            "probabilities",
            "tallies",
        )


def _quantiles(totals: Array) -> Array:
    return np.asarray(
        np.nanquantile(totals, (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES, method="nearest")
    )


@dataclass(frozen=True)
class CategoricalPart(_TallyPart):
    averages = False

    @property
    def n_outcomes(self) -> int:
        return math.prod(map(len, self.levels))

    def learn(self, inputs: Inputs) -> Self:
        return replace(self, levels=tuple(levels_of(inputs.table, j) for j in self.columns))

    def values(self, inputs: Inputs) -> Table:
        table = inputs.table.select(self.columns)
        return table.holding(
            np.stack([codes_of(table, j, levels) for j, levels in enumerate(self.levels)])
        )

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        many = [
            j
            for j, levels in enumerate(self.levels)
            if len(levels) > max(20, survey.rows.table.total / 3)
        ]
        if not many:
            return self, []
        return self, [
            f"There is a category for every few rows in {survey.table.name_columns(many)}, which "
            "tells "
            "nothing of groups. Leave out identifiers and free text."
        ]

    @property
    def _names(self) -> list[str]:
        return [f"{key}.probabilities" for key in self.keys]

    def _split(self, params: Tree) -> list[Array]:
        return np.split(
            params["probabilities"], np.cumsum([len(levels) for levels in self.levels])[:-1], axis=1
        )

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        simplexes = self._simplexes(
            [len(levels) for levels in self.levels], [fixed.get(name) for name in self._names]
        )
        return Slot(Categorical(simplexes, self.width), columns)

    def publish(self, params: Tree) -> Tree:
        return dict(zip(self._names, self._split(params), strict=True))

    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(self._names, simplex)

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        for column, name, levels in zip(self.headings, self._names, self.levels, strict=True):
            yield from (
                Line(column, "probability", cells[name][:, i], str(level))
                for i, level in enumerate(levels)
            )

    def centres(self, params: Tree) -> Array:
        """Rounded, so that probabilities of all but 0 leave the order to the next column."""
        return np.column_stack([p @ np.arange(p.shape[1]) for p in self._split(params)]).round(4)

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        raise NotImplementedError("categories have no mean")

    def fill(self, params: Tree, tile: Tile, posterior: Array) -> tuple[Array, Array]:
        """The most probable category, and the chance that it is wrong."""
        chances = [posterior.T @ p for p in self._split(params)]
        return np.array([c.argmax(axis=1) for c in chances], float), 1 - np.array(
            [c.max(axis=1) for c in chances]
        )

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        drawn = np.empty(tile.values.shape)
        for j, p in enumerate(self._split(params)):
            ladder = (p.cumsum(axis=1) + np.arange(len(p))[:, None]).ravel()
            places = ladder.searchsorted(components + rng.random(len(components)), "right")
            drawn[j] = np.clip(places - components * p.shape[1], 0, p.shape[1] - 1)
        return drawn


@dataclass(frozen=True)
class BinomialPart(_TallyPart):
    """The option "trials" is their number, or "column" if the last of its columns holds them.

    A tile has each column's failures and successes, and then each column's trials.
    """

    zeros = "count"

    @property
    def d(self) -> int:
        return len(self.columns) - (self.options.get("trials") == "column")

    @property
    def width(self) -> int:
        return 3 * self.d

    @property
    def n_outcomes(self) -> int:
        varies = self.options.get("trials") == "column"
        return 0 if varies else math.prod(int(n) + 1 for n in self.facts["trials"])

    @property
    def _names(self) -> list[str]:
        return [f"{key}.probability" for key in self.keys[: self.d]]

    def learn(self, inputs: Inputs) -> Self:
        if self.options.get("trials") == "column":
            return self.knowing(trials=_quantiles(self._trials(inputs)))
        if (trials := self.options.get("trials")) is None:
            return self.knowing(
                trials=np.fmax.reduce(finite(self.values(inputs)), axis=1, initial=1)
            )
        return self.knowing(trials=np.full(self.d, float(trials)))

    def values(self, inputs: Inputs) -> Table:
        return inputs.table.select(self.columns[: self.d]).numbers()

    def _trials(self, inputs: Inputs) -> Array:
        if self.options.get("trials") != "column":
            return self.facts["trials"][:, None] + np.zeros(inputs.table.n_rows)
        table = inputs.table.select(self.columns[-1:]).numbers()
        trials = finite(table)
        require(table, trials, is_count(trials), self.family, f"{COUNTS} as trials")
        return trials.repeat(self.d, axis=0)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells, trials = finite(values), self._trials(inputs)
        support = (
            "0 and 1"
            if self.family == "bernoulli"
            else "whole numbers from 0 to the number of trials"
        )
        require(values, cells, is_count(cells) & (cells <= trials), self.family, support)
        pairs = np.stack([trials - cells, cells], axis=1).reshape(2 * self.d, -1)
        keys = self.keys[: self.d]
        return values.holding(
            np.vstack([pairs, trials]), [*(key for key in keys for _ in "fs"), *keys]
        )

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        if self.options.get("trials") is not None or self.facts["trials"].max() == 1:
            return self, []
        return self, [
            "The number of trials was taken to be the largest count in each column "
            f"({self.facts['trials'].max():g} "
            "at most). Give it with lt.Binomial(trials=...)."
        ]

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        given = [
            None if (p := fixed.get(name)) is None else np.column_stack([1 - p, p])
            for name in self._names
        ]
        return Slot(
            Binomial(self._simplexes([2] * self.d, given), 1.5 * self.d), columns[: 2 * self.d]
        )

    def publish(self, params: Tree) -> Tree:
        return dict(zip(self._names, params["probabilities"][:, 1::2].T, strict=True))

    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(self._names, unit_interval)

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        for column, name in zip(self.headings, self._names, strict=False):
            yield Line(column, "probability", cells[name])

    def centres(self, params: Tree) -> Array:
        return params["probabilities"][:, 1::2].round(4)

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        return np.asarray(-np.nansum(np.log1p(self._trials(inputs)) + 0 * values.read(), axis=0))

    def uniform_ends(self, tile: Tile) -> tuple[Array, Array]:
        return np.zeros((self.d, 1)), np.nan_to_num(tile.values[2 * self.d :])

    def unknown(self, values: Table, tile: Tile) -> Array:
        return np.asarray(
            super().unknown(values, tile) & ~np.isnan(tile.values[2 * self.d :, : tile.n_rows])
        )

    def blank(self, n_rows: int, rng: np.random.Generator) -> Array:
        blank = super().blank(n_rows, rng)
        blank[self.d :] = rng.choice(self.facts["trials"], n_rows)
        return blank

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        p, trials = params["probabilities"][:, 1::2, None], tile.values[2 * self.d :]
        return trials * p, trials * p * (1 - p)

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        trials = np.nan_to_num(tile.values[2 * self.d :]).astype(np.int64)
        return np.asarray(rng.binomial(trials, params["probabilities"][components, 1::2].T), float)


@dataclass(frozen=True)
class MultinomialPart(_TallyPart):
    """With the option "sparse", its columns are the table's sparse matrix."""

    is_joint = True

    @property
    def width(self) -> int:
        return 0 if self.options.get("sparse") else len(self.columns)

    def learn(self, inputs: Inputs) -> Self:
        values = self.encode(self.values(inputs), inputs)
        if values.sparse is not None:
            return self.knowing(
                totals=_quantiles(values.sparse.sum(axis=1)),
                entries=values.sparse.nnz / values.n_rows,
            )
        cells = values.read()
        return self.knowing(
            totals=_quantiles(np.nansum(cells, axis=0)), entries=(cells > 0).sum() / values.n_rows
        )

    def values(self, inputs: Inputs) -> Table:
        values = super().values(inputs)
        if self.options.get("sparse") and values.sparse is None:
            from scipy.sparse import csr_array  # noqa: PLC0415 - slow to load

            return replace(
                values, blocks=(np.empty((values.n_rows, 0)),), sparse=csr_array(finite(values).T)
            )
        if values.sparse is not None and not self.options.get("sparse"):
            return replace(values, blocks=(values.sparse.toarray(),), sparse=None)
        return values

    def encode(self, values: Table, inputs: Inputs) -> Table:
        if (matrix := values.sparse) is None:
            cells = finite(values)
            require(values, cells, is_count(cells), self.family, COUNTS)
        elif not (fine := is_count(matrix.data) & (matrix.data < np.inf)).all():
            entry = int(fine.argmin())
            place = values.place(
                matrix.indices[entry], matrix.indptr.searchsorted(entry, "right") - 1
            )
            raise InputError(
                f"{matrix.data[entry]:g} in {place} is outside the multinomial family, which "
                f"takes {COUNTS}."
            )
        return values

    def _family(self, fixed: Tree) -> Multinomial:
        simplexes = self._simplexes([len(self.columns)], [fixed.get(self.title + "probabilities")])
        return Multinomial(simplexes, float(self.facts["entries"]))

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        return Slot(self._family(fixed), columns)

    def publish(self, params: Tree) -> Tree:
        return {self.title + "probabilities": params["probabilities"]}

    def constraints(self) -> dict[str, Constraint]:
        return {self.title + "probabilities": simplex}

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        for j, key in enumerate(self.keys):
            yield Line(heading(key), "probability", cells[self.title + "probabilities"][:, j])

    def centres(self, params: Tree) -> Array:
        return params["probabilities"][:, :100].round(8)

    def with_ranges(self, values: Table) -> Self:
        raise InputError("A noise component has no range to be uniform on in multinomial columns.")

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        family, p, blank = (
            self._family({}),
            params["probabilities"][..., None],
            np.isnan(tile.values).all(axis=0),
        )
        odds = p / np.where(blank, 1, family.seen_mass(params, tile))[:, None]
        totals, usual = family.totals(tile), self.facts["totals"]
        of_blank = usual.mean() * p * (1 - p) + usual.var() * p**2
        return np.where(blank, usual.mean(), totals) * odds, np.where(
            blank, of_blank, totals * odds * (1 + odds)
        )

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        family, p, n = self._family({}), params["probabilities"][components], len(components)
        if (blank := np.isnan(tile.values).all(axis=0)).any():
            whole = rng.multinomial(
                rng.choice(self.facts["totals"], n).astype(np.int64), p / p.sum(1, keepdims=True)
            )
        mass = np.where(blank, 1, family.seen_mass(params, tile)[components, np.arange(n)])
        rest = rng.poisson(p.T * rng.gamma(family.totals(tile)) / mass * np.isnan(tile.values))
        return np.asarray(np.where(blank, whole.T, rest) if blank.any() else rest, float)

    def draw_sparse(self, params: Tree, components: Array, rng: np.random.Generator) -> Any:
        from scipy.sparse import csr_array  # noqa: PLC0415 - slow to load

        rows = np.arange(len(components)).repeat(
            rng.choice(self.facts["totals"], len(components)).astype(int)
        )
        words = np.empty(len(rows), np.int64)
        for k, p in enumerate(params["probabilities"]):
            own = components[rows] == k
            words[own] = rng.choice(len(p), own.sum(), p=p / p.sum())
        return csr_array((np.ones(len(rows)), (rows, words)), (len(components), len(self.columns)))
