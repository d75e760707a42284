"""Probabilities that add up to 1 in consecutive groups along the last axis. Some may be fixed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.families.base.parameterisations import limited_jump, scattered

STUCK, LIFT = 1e-4, 0.05  # rows


@dataclass(frozen=True)
class Simplexes:
    sizes: Array
    least: float
    fixed: Array | None = None
    """The fixed probabilities, with NaN for the others."""

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    def totals(self, values: Array, operation: np.ufunc = np.add) -> Array:
        """Each group's total, shaped to broadcast against its members."""
        if len(self.sizes) == 1:
            return np.asarray(operation.reduce(values, axis=-1, keepdims=True))
        return operation.reduceat(values, self.starts, axis=-1).repeat(self.sizes, axis=-1)

    def from_counts(self, counts: Array) -> Array:
        counts = counts + 1e-300
        if self.fixed is None:
            return np.asarray(np.maximum(counts / self.totals(counts), self.least))
        is_free = np.isnan(self.fixed)
        counts, room = counts * is_free, 1 - self.totals(np.nan_to_num(self.fixed))
        shares = counts / np.maximum(self.totals(counts), 1e-300) * room
        return np.where(is_free, np.maximum(shares, self.least), self.fixed)

    def unstuck(self, counts: Array, probabilities: Array) -> Array:
        """See the function of this name. The counts were taken at these probabilities."""
        totals = self.totals(counts)
        return unstuck(counts, totals * probabilities, totals)

    def n_parameters(self, n_lines: int) -> int:
        if self.fixed is None:
            return n_lines * int(self.sizes.sum() - len(self.sizes))
        n_free = np.add.reduceat(np.isnan(self.fixed), self.starts, axis=-1, dtype=int)
        return int(np.maximum(n_free - 1, 0).sum())


def unstuck(counts: Array, before: Array, n_rows: Array) -> Array:
    """Expected counts, with any raised that is all but 0 and has grown since `before`.

    From near 0, EM would take thousands of steps with no visible gain, and stop on a false
    maximum. For a count that grows by the ratio ρ, any value up to 1 - 1/ρ rows is a gain.
    """
    if counts.min() >= STUCK:
        return counts
    growing = (counts < STUCK) & (counts > 1.001 * before) & (n_rows > 0.99)
    lifted = LIFT * (1 - before / np.where(growing, counts, 1.0))
    return np.where(growing, np.maximum(counts, lifted), counts)


class SimplexParameterisation:
    """Log-odds on each group's largest free probability."""

    def __init__(self, simplexes: Simplexes, origin: Array, name: str, counted: str) -> None:
        self._simplexes, self._name, self._counted = simplexes, name, counted
        fixed_values = simplexes.fixed
        self._movable = (
            np.ones(origin.shape, bool) if fixed_values is None else np.isnan(fixed_values)
        )
        sizes = np.where(self._movable, origin, -1.0)
        index = np.arange(origin.shape[-1])
        is_top = sizes == simplexes.totals(sizes, np.maximum)
        self._is_reference = simplexes.totals(is_top * index, np.maximum) == index
        self._is_free = self._movable & ~self._is_reference
        self.unit_free = np.ones(self._is_free.sum(), bool)

    def free(self, params: Tree) -> Array:
        logs = np.log(np.maximum(params[self._name], 1e-300))
        return np.asarray((logs - self._simplexes.totals(logs * self._is_reference))[self._is_free])

    def params(self, free: Array, near: Array | None = None) -> Tree:
        logs = scattered(limited_jump(free, near), self._is_free)
        return {self._name: self._simplexes.from_counts(np.exp(np.minimum(logs, 700)))}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        counts = statistics[self._counted]
        shares = params[self._name]
        totals = self._simplexes.totals
        if self._simplexes.fixed is not None:
            counts = counts * self._movable
            shares = shares / np.maximum(totals(shares * self._movable), 1e-300)
        expected = totals(counts) * shares
        curvature = np.maximum(expected, counts) * np.maximum(1 - shares, 1e-16) + 1e-290
        return (counts - expected)[self._is_free], curvature[self._is_free]
