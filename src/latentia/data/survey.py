"""A survey's design: units that were drawn in clusters, within strata."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.errors import InputError


class DesignTotals(NamedTuple):
    """Weighted scores, summed within each primary sampling unit. Those of chunks add up."""

    keys: Array
    """(units, 2): the stratum and the cluster, which is NaN for a row that was drawn alone."""
    totals: Array
    copies: Array
    """How many such units each is, which a count makes more than one."""

    @classmethod
    def of(cls, inputs: Inputs, scores: Array) -> DesignTotals:
        """`scores` has a line for each row, or for each subject."""
        units = inputs.take(inputs.grouping.firsts) if inputs.subjects else inputs
        table, n = units.table, len(scores)
        weights = np.ones(n) if table.weights is None else table.weights
        strata = _keys(units.strata) if units.strata else np.zeros(n)
        keys = np.c_[strata, _keys(units.clusters) if units.clusters else np.full(n, np.nan)]
        if units.clusters or table.weighting.is_sampling:
            return cls(keys, scores * weights[:, None], np.ones(n))._merged()
        return cls(keys, scores, weights)

    def plus(self, other: DesignTotals) -> DesignTotals:
        return DesignTotals(*map(np.concatenate, zip(self, other, strict=True)))._merged()

    def _merged(self) -> DesignTotals:
        if np.isnan(self.keys[:, 1]).all():
            return self
        keys, which = np.unique(self.keys, axis=0, return_inverse=True)
        np.add.at(totals := np.zeros((len(keys), self.totals.shape[1])), which, self.totals)
        return DesignTotals(keys, totals, np.ones(len(keys)))

    def account(self) -> str:
        n_strata = len(np.unique(self.keys[:, 0]))
        parts = [] if np.isnan(self.keys[:, 1]).all() else [f"{len(self.keys):,} clusters"]
        return " in ".join(parts + [f"{n_strata:,} strata"] * (n_strata > 1))

    def covariance(self) -> Array:
        """Of the grand total: that between the units of each stratum, times G / (G - 1)."""
        which = np.unique(self.keys[:, 0], return_inverse=True)[1]
        sizes = np.bincount(which, self.copies)
        if sizes.min() < 2:
            raise InputError(
                f"{'A stratum has' if len(sizes) > 1 else 'There is'} only one cluster, which "
                "shows no variance. Join it with another stratum, or leave out the design."
            )
        sums = np.zeros((len(sizes), self.totals.shape[1]))
        np.add.at(sums, which, self.totals * self.copies[:, None])
        centred = self.totals - (sums / sizes[:, None])[which]
        return np.asarray(centred.T * (self.copies * (sizes / (sizes - 1))[which]) @ centred)


def _keys(ids: Table) -> Array:
    """A number for each id, which is the same in every chunk."""
    values = ids.as_stored(0)
    if levels := ids.levels.get(0):
        return np.array(list(map(_hashed, levels)))[values.astype(np.intp)]
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([_hashed(int(v) if v % 1 == 0 else v) for v in distinct.tolist()])[which]


def _hashed(value: object) -> float:
    return float(int.from_bytes(blake2b(str(value).encode(), digest_size=7).digest()) >> 3)
