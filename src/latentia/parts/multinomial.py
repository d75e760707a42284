"""Columns of counts that share a total."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentia.constraints import Constraint, simplex
from latentia.data.inputs import Inputs
from latentia.data.table import Table, heading
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.families.distributions import COUNTS, is_count
from latentia.families.product import Slot
from latentia.families.tallies import Multinomial
from latentia.parts.part import Line, finite, require
from latentia.parts.tallies import TallyPart, quantiles
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class MultinomialPart(TallyPart):
    """With the option "sparse", its columns are the table's sparse matrix."""

    is_joint = True

    @property
    def width(self) -> int:
        return 0 if self.options.get("sparse") else len(self.columns)

    def learn(self, inputs: Inputs) -> Self:
        values = self.encode(self.values(inputs), inputs)
        if values.sparse is not None:
            return self.knowing(
                totals=quantiles(values.sparse.sum(axis=1)),
                entries=values.sparse.nnz / values.n_rows,
            )
        cells = values.read()
        return self.knowing(
            totals=quantiles(np.nansum(cells, axis=0)), entries=(cells > 0).sum() / values.n_rows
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
        return Multinomial(simplexes, float(self.facts["entries"]), self.facts["totals"].mean())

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
