"""Families side by side, whose columns are independent given the component.

Up to two components with no parameters of their own follow the ordinary ones: one that gives
only zeros, and uniform noise. Their log-densities are read from columns of the tile.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import NamedTuple, Self

import numpy as np

from latentia import tree
from latentia.data.tiles import Columns, Tile
from latentia.families.charts import Charts
from latentia.families.family import Evaluation, Family, Pairs
from latentia.protocols import Chart
from latentia.tree import Array, Tree


class Slot(NamedTuple):
    family: Family
    columns: Columns
    prefix: str = ""
    """Of its leaves' names."""
    base: Callable[[Tile], Array] | None = None
    """More of the log-density that no parameter changes, from the whole tile."""
    in_zero: bool = False
    """Whether it has parameters for the zero component too, which says nothing of its columns."""


@dataclass(frozen=True)
class Product(Family):
    slots: tuple[Slot, ...]
    zero_column: int | None = None
    """1 where a row can be the zero component's, and otherwise 0."""
    noise_column: int | None = None

    @property
    def _families(self) -> list[Family]:
        return [slot.family for slot in self.slots]

    @property
    def n_extras(self) -> int:
        return (self.zero_column is not None) + (self.noise_column is not None)

    @property
    def monotone(self) -> bool:
        return all(family.monotone for family in self._families)

    @property
    def overshoots(self) -> bool:
        return any(family.overshoots for family in self._families)

    @property
    def is_exponential(self) -> bool:
        return all(family.is_exponential for family in self._families)

    @property
    def rows_needed(self) -> int:
        return max(family.rows_needed for family in self._families)

    @property
    def cell_cost(self) -> float:
        return sum(family.cell_cost + 0.3 for family in self._families) - 0.3

    @property
    def step_cost(self) -> float:
        return sum(family.step_cost for family in self._families)

    @property
    def start_kinds(self) -> tuple[str, ...]:
        return max((family.start_kinds for family in self._families), key=len)

    def n_parameters(self, n_components: int) -> int:
        """`n_components` leaves out the extra ones."""
        return sum(slot.family.n_parameters(n_components + slot.in_zero) for slot in self.slots)

    def plain(self) -> Self:
        slots = tuple(s._replace(family=s.family.plain(), in_zero=False) for s in self.slots)
        return replace(self, slots=slots, zero_column=None, noise_column=None)

    def bolder(self) -> Self:
        return replace(self, slots=tuple(s._replace(family=s.family.bolder()) for s in self.slots))

    def with_extras(self, tile: Tile, responsibilities: Array) -> Array:
        r = responsibilities
        claims = [] if self.zero_column is None else [0.5 * tile.values[self.zero_column]]
        for claim in [*claims, *[0.1] * (self.noise_column is not None)]:
            r = np.concatenate([r * (1 - claim), r.sum(axis=-2, keepdims=True) * claim], axis=-2)
        return r

    def _own(self, slot: Slot, r: Array) -> Array:
        """The lines of `r` for the slot's components."""
        if not self.n_extras:
            return r
        return np.ascontiguousarray(r[..., : r.shape[-2] - self.n_extras + slot.in_zero, :])

    def evaluate(self, params: Tree, tile: Tile) -> Evaluation:
        parts = [
            s.family.evaluate(tree.branch(params, s.prefix), tile.columns(s.columns))
            for s in self.slots
        ]
        bases = [
            _sum(part.base, slot.base and tile.derived(slot.base, ("base", slot.columns)))
            for slot, part in zip(self.slots, parts, strict=True)
        ]
        densities = parts[0].log_densities
        if self.n_extras:
            densities = self._extras(tile, densities.shape, bases)
        for part in parts[not self.n_extras :]:
            densities[..., : part.log_densities.shape[-2], :] += part.log_densities

        def accumulate(r: Array) -> Tree:
            statistics: Tree = {}
            for slot, part in zip(self.slots, parts, strict=True):
                own = part.accumulate(self._own(slot, r))
                count = own.pop("count")
                statistics |= tree.prefixed(own, slot.prefix)
            return {**statistics, "count": r.sum(axis=-1) if self.n_extras else count}

        return Evaluation(densities, accumulate, _sum(*bases))

    def _extras(self, tile: Tile, first_shape: tuple[int, ...], bases: list[Array | None]) -> Array:
        """Log-densities with nothing yet for the ordinary components."""
        *stack, k, length = first_shape
        k -= self.slots[0].in_zero
        densities = np.zeros((*stack, k + self.n_extras, length))
        if self.zero_column is not None:
            replaced = _sum(*(b for s, b in zip(self.slots, bases, strict=True) if not s.in_zero))
            possible = tile.values[self.zero_column] > 0
            densities[..., k, :] = np.where(possible, 0 if replaced is None else -replaced, -np.inf)
        if self.noise_column is not None:
            base = _sum(*bases)
            densities[..., -1, :] = tile.values[self.noise_column] - (0 if base is None else base)
        return densities

    def _each(self, make: Callable[..., Tree], *trees: Tree) -> Tree:
        """Join what `make(family, *branches)` gives for each slot."""
        joined: Tree = {}
        for slot in self.slots:
            own = make(slot.family, *(tree.branch(whole, slot.prefix) for whole in trees))
            joined |= tree.prefixed(own, slot.prefix)
        return joined

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self._each(lambda family, *trees: family.m_step(*trees), statistics, params)

    def carried_on(self, params: Tree, previous: Tree, share: float) -> Tree:
        return self._each(lambda family, *trees: family.carried_on(*trees, share), params, previous)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return self._each(lambda family, *trees: family.natural(*trees), params, anchor)

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        return all(
            slot.family.is_near(tree.branch(params, slot.prefix), tree.branch(anchor, slot.prefix))
            for slot in self.slots
        )

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return statistics | self._each(
            lambda family, *trees: family.restate(*trees), statistics, params, anchor
        )

    def estimate(self, tile: Tile, responsibilities: Array) -> Tree:
        params: Tree = {}
        for slot in self.slots:
            own = slot.family.estimate(
                tile.columns(slot.columns), self._own(slot, responsibilities)
            )
            params |= tree.prefixed(own, slot.prefix)
        return params

    def chart(self, params: Tree) -> Chart:
        return Charts((s.prefix, s.family.chart(tree.branch(params, s.prefix))) for s in self.slots)

    def coordinates(self, tile: Tile) -> Iterator[Array]:
        """All the families together, and then each alone, as the groups may lie in only one."""
        each = [list(slot.family.coordinates(tile.columns(slot.columns))) for slot in self.slots]
        for points in islice(zip(*map(cycle, each), strict=True), max(map(len, each))):
            yield np.concatenate(points) if len(points) > 1 else points[0]
        yield from (own[0] for own in each if len(each) > 1)

    def twins(self, params: Tree) -> Pairs:
        return set.intersection(
            *(s.family.twins(tree.branch(params, s.prefix)) for s in self.slots)
        )

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        gains = np.full(shares.shape, np.nan)
        for slot in self.slots:
            own = slice(shares.shape[-1] - self.n_extras + slot.in_zero)
            among = shares[..., own] / shares[..., own].sum(axis=-1, keepdims=True)
            gain = slot.family.spurious_gain(
                tree.branch(params, slot.prefix), among, n_rows[..., own]
            )
            gains[..., own] = np.fmax(np.fmax(gains[..., own], gain), gains[..., own] + gain)
        return gains


def _sum(*terms: Array | None) -> Array | None:
    given = [term for term in terms if term is not None]
    return sum(given[1:], given[0]) if given else None
