"""Columns that are jointly Student-t."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latentia.constraints import Constraint, positive
from latentia.data.tiles import Tile
from latentia.families.student import Student
from latentia.parts.gaussian import GaussianPart
from latentia.parts.part import Line
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class StudentPart(GaussianPart):
    """The option "df" fixes the degrees of freedom."""

    names = ("locations", "scales")
    words = ("location", "scale", "co-scale")

    @property
    def _fears_outliers(self) -> bool:
        return False

    def sources(self, columns: range) -> list[int]:
        return []  # in more columns, the same degrees of freedom are another distribution

    def build(self, fixed: Tree, has_prior: bool = False) -> Student:
        held = self._held(fixed)
        if (df := fixed.get(self.title + "df", self.options.get("df"))) is not None:
            held["df"] = np.asarray(df, float)
        family = self._build(Student, held, has_prior)
        assert isinstance(family, Student)
        return family

    def publish(self, params: Tree) -> Tree:
        return super().publish(params) | {self.title + "df": params["df"]}

    def constraints(self) -> dict[str, Constraint]:
        return super().constraints() | {self.title + "df": positive}

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        yield from super().lines(cells, pairs)
        yield Line(
            self.headings[0] if self.d == 1 else self.title[:-1], "df", cells[self.title + "df"]
        )

    def _given_seen(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        """The hidden scale's posterior is a chi-square of the first over the second."""
        distances, seen, _ = self.build({}).distances(params, tile)
        return params["df"][:, None] + seen + 0 * distances, params["df"][:, None] + distances

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        (means, variances), (freedom, spread) = (
            super().moments(params, tile),
            self._given_seen(params, tile),
        )
        stretch = np.divide(
            spread, freedom - 2, out=np.full(spread.shape, np.inf), where=freedom > 2
        )
        return means, np.maximum(variances, 1e-300) * stretch[:, None]

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        freedom, spread = (
            a[components, np.arange(len(components))] for a in self._given_seen(params, tile)
        )
        scales = np.sqrt(spread / np.maximum(rng.chisquare(freedom), 1e-100))
        return self._draw(params, tile, components, rng.standard_normal(tile.values.shape) * scales)
