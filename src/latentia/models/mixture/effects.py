"""A mixture of regressions whose subjects also have random effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.rows import Rows
from latentia.data.subjects import Grouping
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.families.regression.random_effects import ROOT, ReducedRegression
from latentia.kernels.subjects import triangles
from latentia.models.mixture.model import MixtureModel

MOST_EFFECTS, MOST_CELLS = 20, 1 << 29


@dataclass(frozen=True)
class RandomTerms:
    """The terms that have random effects, which may be none."""

    design: Design
    places: list[int]
    """Among the design's terms, with the intercept at 0."""

    def __post_init__(self) -> None:
        if len(self.places) > MOST_EFFECTS:
            raise InputError(
                f"{len(self.places)} random terms are past the limit of {MOST_EFFECTS}."
            )

    @property
    def names(self) -> list[str]:
        return [["intercept", *self.design.names][j] for j in self.places]

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """The random terms are Rᵀ z, where z is the first of Qᵀ times a batch's terms."""
        return np.linalg.qr(np.linalg.inv(self.design.to_user)[:, self.places], "complete")

    @property
    def basis(self) -> Array:
        return self._factors[0].T

    def loadings(self, params: Tree) -> Array:
        """From the standard effects to those of the user's terms."""
        return np.asarray(np.linalg.solve(self._factors[1][: len(self.places)], params[ROOT][0]))

    def with_covariance(self, covariance: Array) -> Tree:
        factor = self._factors[1][: len(self.places)]
        values, axes = np.linalg.eigh(factor @ covariance @ factor.T)
        return {ROOT: (axes * np.sqrt(values.clip(0)) @ axes.T)[None]}

    def rotated(self, rows: Rows) -> Array:
        """[z, w], as (terms, rows)."""
        x = rows.table.select(rows.roles["predictors"]).read()
        return np.asarray(self.basis[:, 1:] @ x + self.basis[:, :1])

    def reduced(self, rows: Rows, grouping: Grouping) -> Array:
        """The cells that `ReducedRegression` takes."""
        size, n_subjects = len(self.basis) + 1, len(grouping.firsts)
        if n_subjects * size**2 > MOST_CELLS:
            raise InputError(
                f"{n_subjects:,} subjects of {size - 1:,} terms need more than the limit of "
                f"{MOST_CELLS:,} numbers. Use fewer terms, or scan the rows."
            )
        y, seen = rows.table.column(0), rows.table.column(1)
        y = y - rows.table.column(rows.roles["offset"][0]) if "offset" in rows.roles else y
        columns = np.vstack([self.rotated(rows), y])
        columns *= seen
        triangles(columns, grouping.codes, out := np.zeros((n_subjects, size, size)))
        return np.vstack([grouping.totals(seen), out.reshape(n_subjects, -1).T])


class Effects(NamedTuple):
    """The posterior of some subjects' standard effects, within each component."""

    chances: Array
    """(components, subjects)"""
    means: Array
    """(components, subjects, effects)"""
    covariances: Array


@dataclass(frozen=True, kw_only=True)
class MixedModel(MixtureModel):
    family: ReducedRegression

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes() | {ROOT: (1, self.family.n_effects, self.family.n_effects)}

    def effects(self, params: Tree, batch: Batch) -> Effects:
        found = self.posterior(params, batch)[0], *self.family.standard_effects(params, batch)
        return Effects(*(own[:, : batch.n_rows] for own in found))

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        """The effects are hidden too, in standard form, which a singular covariance also has."""

        def of_batch(batch: Batch) -> float:
            then, now = (self.effects(_symmetric(own), batch) for own in (anchor, params))
            gaps = then.means - now.means
            spread = then.covariances + gaps[..., None] * gaps[..., None, :]
            squares = np.trace(np.linalg.solve(now.covariances, spread), axis1=-2, axis2=-1)
            logs = -(squares + np.linalg.slogdet(2 * np.pi * now.covariances)[1]) / 2
            return float((then.chances * logs).sum(axis=0) @ batch.weights[0, : batch.n_rows])

        return super().q(params, statistics, anchor, data) + float(data.fold(of_batch, plus))

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        raise InputError("algorithm='online' cannot fit random effects.")


def _symmetric(params: Tree) -> Tree:
    """With the one root that depends on nothing but the covariance."""
    axes, lengths, _ = np.linalg.svd(params[ROOT])
    return params | {ROOT: axes * lengths[:, None] @ axes.mT}


def lower_ranks(params: Tree) -> list[Tree]:
    """Without the effects' least principal axis, and then without each next one."""
    axes, lengths, _ = np.linalg.svd(params[ROOT])
    ranks = range(axes.shape[-1] - 1, -1, -1)
    return [params | {ROOT: axes * (lengths * (np.arange(lengths.size) < r))} for r in ranks]
