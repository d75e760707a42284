"""The distribution of some columns given others."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.data.frames import as_table, matching
from latentia.data.inputs import Inputs
from latentia.data.outputs import as_frame, to_user
from latentia.data.table import Key, Table, heading
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.gaussian.emission import GaussianEmission
from latentia.models.common.structure import FamilyStructure
from latentia.models.reading import read
from latentia.models.structure import Completion


class Conditional:
    """The distribution of some columns given the others, as an estimator's `conditional` returns.

    It is a mixture for each of the `n_given` rows. Here `n_components` counts any components for
    zeros and for noise, and is 1 for a factor model.

    Attributes
    ----------
    columns : list of str, of length n_columns
        Those that were not given.
    weights : ndarray of shape (n_given, n_components)
        The components' probabilities, given each row.
    """

    def __init__(
        self,
        structure: FamilyStructure[Any],
        given: Any,
        sides: dict[str, Any],
        rng: Callable[[], np.random.Generator],
    ) -> None:
        self._structure, self._sides, self._rng = structure, sides, rng
        keys, self._given = structure.keys, as_table(given, mixed=True)
        known = {*keys, *structure.named.get("covariates", ())}
        if self._given.names is None or not known >= set(self._given.names):
            raise InputError(
                "Give a table or a dict of some of the "
                f"{listing('column', list(map(repr, keys)), most=30)}."
            )
        self._targets = [j for j, key in enumerate(keys) if key not in self._given.keys]
        if not self._targets:
            raise InputError("Every column is given, so none is left to have a distribution.")
        self.columns: list[Key] = [keys[j] for j in self._targets]
        self._inputs = self._with(
            Table((np.full((self._given.n_rows, len(self.columns)), np.nan),))
        )
        self.weights = structure.probabilities(self._inputs)

    def _with(self, values: Table) -> Inputs:
        given, structure = self._given, self._structure
        levels = given.levels | {given.n_columns + j: own for j, own in values.levels.items()}
        table = Table((*given.blocks, *values.blocks), (*given.keys, *self.columns), levels=levels)
        order = [*structure.keys, *(key for key in given.keys if key not in structure.keys)]
        return read(
            structure, table.select([table.keys.index(key) for key in order]), **self._sides
        )

    def _own(self, table: Table) -> Any:
        return to_user(replace(table.select(self._targets), library=self._structure.library))

    @cached_property
    def _overall(self) -> Completion:
        return self._structure.impute(self._inputs)

    @property
    def mean(self) -> Any:
        """The means, as a frame of shape (n_given, n_columns). For a category, the likeliest."""
        return self._own(self._overall.table)

    @property
    def variance(self) -> Array:
        """The variances, of shape (n_given, n_columns).

        For a category, it is the probability that the level in `mean` is wrong.
        """
        return self._overall.variances[self._targets].T

    @property
    def means(self) -> Array:
        """The means within each component, of shape (n_given, n_components, n_columns).

        For a category, it is the index of the likeliest level.
        """
        each = (
            self._structure.expected(self._inputs, certain)
            for certain in np.eye(self._structure.emissions.size)
        )
        return np.stack([found.table.read()[self._targets].T for found in each], axis=1)

    @property
    def covariances(self) -> Array:
        """The covariances within each component, of shape (n_components, n_columns, n_columns).

        The columns must be jointly Gaussian, and no given cell missing. Noise is left out.
        """
        structure, each = self._structure, self._structure.emissions.each
        if (
            len(each) > 1
            or type(each[0]) is not GaussianEmission
            or np.isnan(self._given.read()).any()
        ):
            raise InputError(
                "Only Gaussian columns, given no missing cell, have one covariance for all rows."
            )
        chosen = [each[0].columns.index(j) for j in self._targets]
        precisions = each[0].matrices(structure.params, "whiteners")[..., chosen]
        return np.asarray(np.linalg.inv(precisions.swapaxes(1, 2) @ precisions))

    def log_density(self, values: Any) -> Array:
        """The conditional log-density of values of `columns`.

        Parameters
        ----------
        values : array-like or table of shape (n_samples, n_columns)
            One row for each given row, or any number if only one row was given.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        table = as_table(values, mixed=True)
        if table.names and (table.n_columns > 1 or isinstance(values, Mapping)):
            table = matching(table, self.columns, "the distribution")
        if table.n_columns != len(self.columns) or self._given.n_rows not in (1, table.n_rows):
            raise InputError(f"Expected the columns {self.columns} for {self._given.n_rows} rows.")
        each = self if self._given.n_rows == table.n_rows else self._repeated(table.n_rows)
        return np.asarray(
            self._structure.score_rows(each._with(table)) - self._structure.score_rows(self._inputs)
        )

    def _repeated(self, count: int) -> Conditional:
        rows = np.arange(self._given.n_rows).repeat(count)
        sides = {name: as_table(side, mixed=True).take(rows) for name, side in self._sides.items()}
        return Conditional(self._structure, self._given.take(rows), sides, self._rng)

    def probabilities(self, column: Key) -> Any:
        """The conditional probability of each level of a categorical column.

        Parameters
        ----------
        column : str
            One of `columns`.

        Returns
        -------
        data frame of shape (n_given, n_levels)
            Its columns are named by the levels.
        """
        j, n_rows = self.columns.index(column) if column in self.columns else -1, self._given.n_rows
        if (levels := self._overall.table.levels.get(self._targets[j])) is None or j < 0:
            raise InputError(
                f"{heading(column)!r} is not one of the categorical columns that are left."
            )
        cells = np.full((n_rows * len(levels), len(self.columns)), np.nan)
        cells[:, j] = np.tile(np.arange(len(levels)), n_rows)
        logs = self._repeated(len(levels)).log_density(Table((cells,), levels={j: levels}))
        chances = dict(zip(map(str, levels), np.exp(logs).reshape(n_rows, -1).T, strict=True))
        return as_frame(chances, self._structure.library)

    def sample(self, n_samples: int = 1) -> Any:
        """Draw values of `columns`, with the estimator's `random_state`.

        Parameters
        ----------
        n_samples : int
            The number of draws for each given row.

        Returns
        -------
        data frame of shape (n_given * n_samples, n_columns)
            All the draws for the first given row, then those for the next.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.GaussianMixture(2).fit(lt.datasets.faithful())
        >>> model.conditional({"waiting": [50, 80]}).sample(3).shape
        (6, 1)
        """
        check_number("n_samples", n_samples, 1)
        inputs = self._inputs.take(np.arange(self._given.n_rows).repeat(n_samples))
        return self._own(self._structure.impute(inputs, self._rng()).table)
