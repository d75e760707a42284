"""Rows that belong to one subject, and so share a hidden variable."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.table import Table
from latentia.errors import InputError


class SubjectCounts(NamedTuple):
    """Of the data that a model was fitted to."""

    n_subjects: int = 1
    n_rows: int = 1

    @property
    def rows_each(self) -> float:
        return self.n_rows / self.n_subjects


@dataclass(frozen=True)
class Grouping:
    """Which rows are whose. They need not be adjacent."""

    ids: Table
    codes: Array
    """Each row's subject, numbered in order of appearance."""
    firsts: Array
    """Each subject's first row."""

    @classmethod
    def of(cls, ids: Table, side: str = "subjects") -> Grouping:
        if ids.n_columns != 1:
            raise InputError(f"{side} must be one column, not {ids.n_columns}.")
        values = ids.as_stored(0)  # as they are, since float64 would join long numbers
        ids.refuse((values != values)[None], f"is missing, and every row must have a {side[:-1]}.")
        begins = np.r_[True, values[1:] != values[:-1]][: len(values)]
        runs, run_of = np.flatnonzero(begins), begins.cumsum() - 1
        _, earliest, which = np.unique(values[runs], return_index=True, return_inverse=True)
        if len(earliest) == len(runs):
            return cls(ids, run_of, runs)
        return cls(ids, earliest.argsort().argsort()[which][run_of], runs[np.sort(earliest)])

    @classmethod
    def of_single_rows(cls, n_rows: int) -> Grouping:
        return cls(Table(((each := np.arange(n_rows))[:, None],)), each, each)

    @property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    def totals(self, values: Array) -> Array:
        """Of one value for each row."""
        return np.bincount(self.codes, values, len(self.firsts))

    def shared(self, values: Array, what: str) -> Array:
        """Each subject's one value. A row with NaN does not say."""
        known = np.flatnonzero(values == values)[::-1]
        places = self.firsts.copy()
        places[self.codes[known]] = known
        differs = values[known] != values[places[self.codes[known]]]
        for row in known[differs][-1:]:
            subject = self.ids.name_cell(0, row).partition(" in column ")[0]
            both = self.ids.name_rows([places[self.codes[row]], row])
            raise InputError(
                f"{what} must be the same in all of a subject's rows. For subject {subject}, it "
                f"differs between {both}."
            )
        return np.asarray(values[places])


def renamed(ids: Table, numbers: Array) -> Table:
    """The same rows, under other ids."""
    return replace(ids, blocks=(numbers[:, None],), levels={})
