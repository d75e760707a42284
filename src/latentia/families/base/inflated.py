"""Any family of counts or of positive numbers, with extra zeros in each component and column."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.family import Evaluation, Pairs
from latentia.families.base.wrapper import WithChoices

LEAST_LOG = -1e100  # stands in for log 0, so that products with 0 are never NaN


@dataclass(frozen=True)
class ZeroInflated(WithChoices):
    """Each column has a pair of probabilities: of the inner family's value, and of an extra zero.

    A family that cannot give 0 gets such cells as missing. One that can must have only one column.
    """

    name, counted = "zero_probabilities", "zero_counts"

    lines: slice
    """Of the role "zeros", which has a pair for each column: it is above 0, and it is 0."""
    gives_zeros: bool

    @property
    def cell_cost(self) -> float:
        return self.inner.cell_cost + (12 if self.gives_zeros else 1)

    def n_parameters(self, n_components: int) -> int:
        return self.inner.n_parameters(n_components) + self.simplexes.n_parameters(n_components)

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        own = {self.name: (n_components, int(self.simplexes.sizes.sum()))}
        return self.inner.shapes(n_components, n_columns) | own

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        densities, of_inner, base = self.inner.evaluate(params, batch)
        marks = batch.roles["zeros"][self.lines]
        with np.errstate(divide="ignore"):
            logs = np.maximum(np.log(params[self.name]), LEAST_LOG)
        if not self.gives_zeros:
            densities += logs @ marks
            return Evaluation(densities, lambda r: of_inner(r) | {self.counted: r @ marks.T}, base)
        zeros = np.flatnonzero(marks[1])
        densities += logs[..., :1] * marks.sum(axis=0)
        ordinary = densities[..., zeros]
        either = np.logaddexp(ordinary, logs[..., 1:] - (0 if base is None else base[zeros]))
        densities[..., zeros] = either

        def accumulate(r: Array) -> Tree:
            of_ordinary, extra = self._shared(r, zeros, np.exp(ordinary - either))
            counts = np.stack([of_ordinary @ marks.sum(axis=0), extra], axis=-1)
            return of_inner(of_ordinary) | {self.counted: counts, "count": r.sum(axis=-1)}

        return Evaluation(densities, accumulate, base)

    @staticmethod
    def _shared(r: Array, zeros: Array, share: Array | float) -> tuple[Array, Array]:
        """The inner family's responsibilities, if it gave `share` of the zeros, and the rest."""
        own, at_zeros = r.copy(), r[..., zeros]
        own[..., zeros] = at_zeros * share
        return own, (at_zeros * (1 - share)).sum(axis=-1)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """With a little of both outcomes, since EM is slow to leave a probability of 0."""
        marks, r = batch.roles["zeros"][self.lines], responsibilities
        counts = r @ marks.T + 0.5 * batch.weights.max()
        if self.gives_zeros:
            r, extra = self._shared(r, np.flatnonzero(marks[1]), 0.5)
            counts += extra[..., None] * [1, -1]
        return self.inner.estimate(batch, r) | {self.name: self.simplexes.from_counts(counts)}

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        are_zero = 2 * batch.roles["zeros"][self.lines][1::2]
        return (np.concatenate([points, are_zero]) for points in self.inner.coordinates(batch))

    def duplicates(self, params: Tree) -> Pairs:
        own = params[self.name]
        pairs = self.inner.duplicates(params)
        return {(a, b) for a, b in pairs if np.abs(own[a] - own[b]).max() < 0.01}

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        """A component of nothing but zeros is sound, whatever its other parameters."""
        rest = params[self.name][..., ::2].max(axis=-1) + 1e-300
        gain = rest * self.inner.spurious_gain(params, shares, n_rows * rest)
        return np.where((n_rows * rest < 0.5) & (n_rows >= 0.5), np.nan, gain)


def zero_marks(cells: Array) -> Array:
    """The lines of the role "zeros", for (columns, rows)."""
    return np.stack([np.abs(cells) > 0, cells == 0], axis=1).reshape(-1, cells.shape[1]) * 1.0
