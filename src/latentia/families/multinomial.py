"""The multinomial family: columns of counts that share a total, dense or sparse."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy from scipy.sparse import csr_array

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import count
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, stack_slices
from latentia.data.entries import Entries
from latentia.data.inputs import Inputs
from latentia.data.table import Table, heading
from latentia.errors import InputError
from latentia.families.base.cells import COUNTS, finite, is_count, require
from latentia.families.base.counts import CountsEmission, CountsFamily, quantiles
from latentia.families.base.family import Evaluation
from latentia.families.base.product import BoundFamily
from latentia.families.base.special import HUGE, log_factorial, log_poisson


@dataclass(frozen=True)
class MultinomialFamily(CountsFamily):
    """One group, of a batch's columns or its sparse rows.

    A row with missing counts has an unknown total, so its seen counts are taken given their own
    total. The missing ones are then negative multinomial.
    """

    def _entries(self, batch: Batch) -> Entries:
        if batch.sparse is None:
            return Entries.of_amounts(batch.values)
        return Entries.of_sparse(batch.sparse, batch.values.shape[1])

    def totals(self, batch: Batch) -> Array:
        return batch.derived(lambda _: self.entries(batch).sum_by_row(np.ones(self.size)), "totals")

    def _base(self, batch: Batch) -> Array:
        entries = self.entries(batch)
        factorials = entries._replace(amounts=log_factorial(entries.amounts))
        base = log_factorial(self.totals(batch)) - factorials.sum_by_row(np.ones(self.size))
        base[self._huge_rows(batch)] = 0
        return np.asarray(base)

    def _huge_rows(self, batch: Batch) -> Array:
        """By their average count, since the log-density grows with the number of counts too."""

        def find(batch: Batch) -> Array:
            return np.flatnonzero(self.totals(batch) > HUGE * np.diff(self.entries(batch).bounds))

        return batch.derived(find, "huge")

    def _mend_huge_rows(self, params: Tree, batch: Batch, densities: Array) -> None:
        """As Poisson counts, given their sum."""
        p, huge = params["probabilities"][..., None], self._huge_rows(batch)
        for run in stack_slices(len(huge), p.size):
            rows, sparse = huge[run], batch.sparse
            x = batch.values[:, rows] if sparse is None else sparse[rows].toarray().T.astype(float)
            seen, totals = p * ~np.isnan(x), self.totals(batch)[rows]
            means = seen * (totals / np.maximum(seen.sum(axis=-2, keepdims=True), 1e-300))
            logs = log_poisson(np.nan_to_num(x), means).sum(axis=-2)
            densities[..., rows] = logs - log_poisson(totals, totals)

    def _row_scales(self, batch: Batch) -> Array:
        return np.asarray(np.maximum(self.totals(batch), 1) ** -0.5)

    def seen_mass(self, params: Tree, batch: Batch) -> Array:
        return np.asarray(np.maximum(params["probabilities"] @ ~np.isnan(batch.values), 1e-300))

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        densities, of_seen, base = evaluation = super().evaluate(params, batch)
        if not batch.complete:
            totals, mass = self.totals(batch), self.seen_mass(params, batch)
            densities -= totals * np.log(mass)
        self._mend_huge_rows(params, batch, densities)
        if batch.complete:
            return evaluation

        def accumulate(r: Array) -> Tree:
            statistics = of_seen(r)
            unseen = (r * totals / mass) @ np.isnan(batch.values.T)
            statistics["outcome_counts"] += unseen * params["probabilities"]
            return statistics

        return Evaluation(densities, accumulate, base)


@dataclass(frozen=True)
class MultinomialEmission(CountsEmission):
    """With the option "sparse", its columns are the table's sparse matrix."""

    is_joint = takes_sparse = True

    @property
    def width(self) -> int:
        return 0 if self.options.get("sparse") else len(self.columns)

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        if len(self.columns) < 2:
            raise InputError(
                "A multinomial family takes two or more columns of counts, as a tuple."
            )
        return self

    def learn(self, inputs: Inputs) -> Self:
        values = self.encode(self.values(inputs), inputs)
        if values.sparse is not None:
            return self.with_facts(
                totals=quantiles(values.sparse.sum(axis=1)),
                entries=values.sparse.nnz / values.n_rows,
            )
        cells = values.read()
        return self.with_facts(
            totals=quantiles(np.nansum(cells, axis=0)), entries=(cells > 0).sum() / values.n_rows
        )

    def values(self, inputs: Inputs) -> Table:
        values = super().values(inputs)
        if self.options.get("sparse") and values.sparse is None:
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
                f"takes {COUNTS}. For sparse data that is not counts, pass X.toarray()."
            )
        return values

    def _family(self, fixed: Tree) -> MultinomialFamily:
        simplexes = self._simplexes([len(self.columns)], [fixed.get(self.title + "probabilities")])
        return MultinomialFamily(
            simplexes, float(self.facts["entries"]), self.facts["totals"].mean()
        )

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(self._family(fixed), columns)

    def publish(self, params: Tree) -> Tree:
        return {self.title + "probabilities": params["probabilities"]}

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        """With no data to go by, a drawn row has one count."""
        chances = known.get(self.title + "probabilities", (k, len(self.columns)), simplex)
        facts = {"totals": np.ones(1), "entries": np.array(1.0)} | self.facts
        return replace(self, facts=facts), {"probabilities": chances}

    def constraints(self) -> dict[str, Constraint]:
        return {self.title + "probabilities": simplex}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        for j, key in enumerate(self.keys):
            yield ParameterRow(
                heading(key), "probability", cells[self.title + "probabilities"][:, j]
            )

    def too_few_rows(self, n_rows: float, n_components: int, noun: str) -> Iterator[str]:
        if n_rows < n_components * (len(self.columns) - 1):
            yield (
                f"{n_rows:,.0f} rows are too few to estimate {len(self.columns):,} probabilities "
                f"for each of {count(n_components, noun)}, and many would be 0."
            )

    def sort_keys(self, params: Tree) -> Array:
        return params["probabilities"][:, :100].round(8)

    def with_ranges(self, values: Table) -> Self:
        raise InputError("A noise component has no range to be uniform on in multinomial columns.")

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        family = self._family({})
        p = params["probabilities"][..., None]
        blank = np.isnan(batch.values).all(axis=0)
        odds = p / np.where(blank, 1, family.seen_mass(params, batch))[:, None]
        totals, usual = family.totals(batch), self.facts["totals"]
        of_blank = usual.mean() * p * (1 - p) + usual.var() * p**2
        return np.where(blank, usual.mean(), totals) * odds, np.where(
            blank, of_blank, totals * odds * (1 + odds)
        )

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        family, p, n = self._family({}), params["probabilities"][components], len(components)
        if (blank := np.isnan(batch.values).all(axis=0)).any():
            whole = rng.multinomial(
                rng.choice(self.facts["totals"], n).astype(np.int64), p / p.sum(1, keepdims=True)
            )
        mass = np.where(blank, 1, family.seen_mass(params, batch)[components, np.arange(n)])
        rest = rng.poisson(p.T * rng.gamma(family.totals(batch)) / mass * np.isnan(batch.values))
        return np.asarray(np.where(blank, whole.T, rest) if blank.any() else rest, float)

    def draw_sparse(self, params: Tree, components: Array, rng: np.random.Generator) -> Any:
        rows = np.arange(len(components)).repeat(
            rng.choice(self.facts["totals"], len(components)).astype(int)
        )
        words = np.empty(len(rows), np.int64)
        for k, p in enumerate(params["probabilities"]):
            own = components[rows] == k
            words[own] = rng.choice(len(p), own.sum(), p=p / p.sum())
        return csr_array((np.ones(len(rows)), (rows, words)), (len(components), len(self.columns)))


FAMILY = MultinomialEmission
