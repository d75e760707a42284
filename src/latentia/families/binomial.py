"""The binomial family: columns of successes, in a fixed or a varying number of trials."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, unit_interval
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.entries import Entries
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.base.cells import COUNTS, finite, has_huge_counts, is_count, require
from latentia.families.base.counts import CountsEmission, CountsFamily, quantiles
from latentia.families.base.family import Evaluation
from latentia.families.base.options import FamilyOptions
from latentia.families.base.product import BoundFamily
from latentia.families.base.simplexes import Simplexes
from latentia.families.base.special import log_binomial, log_choose


@dataclass(frozen=True)
class Binomial(FamilyOptions):
    """Columns that each count the successes in some trials.

    Parameters
    ----------
    trials : int, str or None
        Their number, or the name of the column that holds it. With None, each column's largest
        count is taken, with a warning.

    Examples
    --------
    >>> import latentia as lt
    >>> tosses = {"heads": [3, 8, 1, 4], "tosses": [10, 20, 5, 5]}
    >>> lt.Mixture(1, lt.Binomial("tosses")).fit(tosses).params_["heads.probability"]
    array([0.4])
    """

    trials: int | str | None = None
    name = "binomial"

    def __post_init__(self) -> None:
        if not isinstance(self.trials, str | None):
            check_number("trials", self.trials, 1)

    @property
    def extra_columns(self) -> tuple[str, ...]:
        """The column of trials, if `trials` names one."""
        return (self.trials,) if isinstance(self.trials, str) else ()


@dataclass(frozen=True)
class BinomialFamily(CountsFamily):
    """A batch has the failures and then the successes of each column."""

    def _entries(self, batch: Batch) -> Entries:
        return Entries.of_amounts(batch.values)

    def _base(self, batch: Batch) -> Array:
        return np.asarray(log_choose(batch.values[::2], batch.values[1::2]).sum(axis=0))

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        evaluation = super().evaluate(params, batch)
        if not batch.derived(has_huge_counts):
            return evaluation
        densities, p = evaluation.log_densities, params["probabilities"][..., None]
        densities[:] = 0
        for j in range(0, self.size, 2):
            failures, successes = np.nan_to_num(batch.values[j : j + 2])
            densities += log_binomial(failures, successes, p[..., j, :], p[..., j + 1, :])
        return evaluation._replace(base=None)


@dataclass(frozen=True)
class BinomialEmission(CountsEmission):
    """The option "trials" is their number, or "column" if the last of its columns holds them.

    A batch has each column's failures and successes, and then each column's trials.
    """

    zeros = "count"

    @property
    def d(self) -> int:
        return len(self.columns) - (self.options.get("trials") == "column")

    @property
    def is_binary(self) -> bool:  # type: ignore[override]
        return bool(self.options.get("trials") == 1)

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

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        is_named = isinstance(self.options.get("trials"), str)
        return self.with_options(trials="column") if is_named else self

    def apart(self) -> list[Self]:
        columns, keys = self.columns[self.d :], self.keys[self.d :]  # of the trials
        each = super().apart()[: self.d]
        return [replace(own, columns=own.columns + columns, keys=own.keys + keys) for own in each]

    def learn(self, inputs: Inputs) -> Self:
        if self.options.get("trials") == "column":
            return self.with_facts(trials=quantiles(self._trials(inputs)))
        if (trials := self.options.get("trials")) is None:
            return self.with_facts(
                trials=np.fmax.reduce(finite(self.values(inputs)), axis=1, initial=1)
            )
        return self.with_facts(trials=np.full(self.d, float(trials)))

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
        values.refuse(np.isnan(trials) & ~np.isnan(cells), "has no number of trials.")
        support = "whole numbers from 0 to the number of trials"
        require(values, cells, is_count(cells) & (cells <= trials), self.family, support)
        pairs = np.stack([trials - cells, cells], axis=1).reshape(2 * self.d, -1)
        keys = self.keys[: self.d]
        return values.holding(
            np.vstack([pairs, trials]), [*(key for key in keys for _ in "fs"), *keys]
        )

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        if self.options.get("trials") is not None or self.facts["trials"].max() == 1:
            return self, []
        return self, [
            "The number of trials was taken to be the largest count in each column "
            f"({self.facts['trials'].max():g} "
            "at most). Give it with lt.Binomial(trials=...)."
        ]

    def _pairs(self, fixed: Tree) -> Simplexes:
        given = [
            None if (p := fixed.get(name)) is None else np.column_stack([1 - p, p])
            for name in self._names
        ]
        return self._simplexes([2] * self.d, given)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(
            BinomialFamily(self._pairs(fixed), 1.5 * self.d, self.facts["trials"].max()),
            columns[: 2 * self.d],
        )

    def _trials_in(self, batch: Batch) -> Array:
        return batch.values[2 * self.d :]

    def publish(self, params: Tree) -> Tree:
        return dict(zip(self._names, params["probabilities"][:, 1::2].T, strict=True))

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        chances = np.column_stack([known.get(name, (k,), unit_interval) for name in self._names])
        params = {"probabilities": np.stack([1 - chances, chances], axis=-1).reshape(k, -1)}
        if "trials" in self.facts:
            return self, params
        if (trials := self.options.get("trials")) is None:
            raise InputError(
                "With no data, the trials must be given, as in lt.Binomial(trials=10)."
            )
        return self.with_facts(
            trials=np.ones(1) if trials == "column" else np.full(self.d, float(trials))
        ), params

    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(self._names, unit_interval)

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        for column, name in zip(self.headings, self._names, strict=False):
            yield ParameterRow(column, "probability", cells[name])

    def sort_keys(self, params: Tree) -> Array:
        return params["probabilities"][:, 1::2].round(4)

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        return np.asarray(-np.nansum(np.log1p(self._trials(inputs)) + 0 * values.read(), axis=0))

    def uniform_ends(self, batch: Batch) -> tuple[Array, Array]:
        return np.zeros((self.d, 1)), np.nan_to_num(self._trials_in(batch))

    def unknown(self, values: Table, batch: Batch) -> Array:
        return np.asarray(
            super().unknown(values, batch) & ~np.isnan(self._trials_in(batch)[:, : batch.n_rows])
        )

    def blank(self, n_rows: int, rng: np.random.Generator) -> Array:
        blank = super().blank(n_rows, rng)
        blank[self.d :] = rng.choice(self.facts["trials"], n_rows)
        return blank

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        p, trials = params["probabilities"][:, 1::2, None], self._trials_in(batch)
        return trials * p, trials * p * (1 - p)

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        trials = np.nan_to_num(self._trials_in(batch)).astype(np.int64)
        return np.asarray(rng.binomial(trials, params["probabilities"][components, 1::2].T), float)


FAMILY = BinomialEmission
OPTIONS = Binomial
