"""A Gaussian measurement that is censored or binned: one column with limits, or two of ends."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.families.intervals import POINT, Intervals
from latentia.parts.gaussian import GaussianPart
from latentia.parts.part import finite, require
from latentia.parts.survey import Survey
from latentia.tree import Array, Tree


def _points(ends: Array) -> Array:
    """The middles, except that an end far beyond all others, such as 99999, is as good as open."""
    low, high, known = np.fmin(*ends), np.fmax(*ends), ends[~np.isnan(ends)]
    centre = np.median(known) if known.size else 0.0
    if not (gaps := np.abs(known - centre)[known != centre]).size:
        return np.asarray(low)
    is_vast = high - low > 30 * np.quantile(gaps, 0.3)
    return np.asarray(np.where(is_vast, np.clip(centre, low, high), (low + high) / 2))


@dataclass(frozen=True)
class CensoredPart(GaussianPart):
    """The options for one column are "lower", "upper", and "width" or "edges"."""

    @property
    def d(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return 3

    @property
    def headings(self) -> list[str]:
        return [" to ".join(super().headings)]

    def values(self, inputs: Inputs) -> Table:
        values = super().values(inputs)
        if len(self.columns) == 1:
            return values
        ends = values.read()
        ends[ends == [[-np.inf], [np.inf]]] = np.nan
        return values.holding(ends)

    def _ends(self, values: Table) -> Array:
        cells, options = finite(values), self.options
        if len(cells) == 2:
            values.refuse(cells[:1] > cells[1], "is above its upper end.")
            return cells
        x, ends = cells[0], cells.repeat(2, axis=0)
        if (width := options.get("width")) is not None:
            ends += [[-width / 2], [width / 2]]
        elif (given := options.get("edges")) is not None:
            edges = np.array(given, float)
            require(
                values,
                cells,
                (cells >= edges[0]) & (cells <= edges[-1]),
                self.family,
                f"numbers from {edges[0]:g} to {edges[-1]:g}",
            )
            bins = np.minimum(edges.searchsorted(x, "right"), len(edges) - 1)
            ends = np.where(np.isnan(x), np.nan, edges[[bins - 1, bins]])
        for side, name in enumerate(("lower", "upper")):
            if (limit := options.get(name)) is not None:
                beyond = x >= limit if side else x <= limit
                inner = limit + (options.get("width") or 0) * (0.5 - side)
                ends[side, beyond], ends[1 - side, beyond] = np.nan, inner
        return np.where(np.isinf(ends), np.nan, ends)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        ends = self._ends(values)
        return values.holding(
            np.vstack([ends, _points(ends)]), [self.keys[0], self.keys[-1], self.keys[0]]
        )

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        if survey.n_missing[:2].max() == survey.rows.n_rows:
            raise InputError(
                f"Every value of {self.headings[0]!r} is censored on one side, so there is no "
                "maximum."
            )
        return super().examine(survey.select(POINT), has_prior)

    def build(self, fixed: Tree, has_prior: bool = False) -> Intervals:
        family = self._build(Intervals, self._held(fixed), has_prior)
        assert isinstance(family, Intervals)
        return family

    def coarse_steps(self, params: Tree) -> Array:
        return np.zeros(self.width)

    @property
    def _fears_outliers(self) -> bool:
        return False

    def with_ranges(self, values: Table) -> Self:
        """With a margin, so that an open interval has some of the noise."""
        ends = self._ends(values)
        low, high = np.nanmin(ends), np.nanmax(ends)
        return self.knowing(low=[low - (high - low) / 20], high=[high + (high - low) / 20])

    def _within_range(self, ends: Array) -> tuple[Array, Array]:
        return np.fmax(ends[:1], self.facts["low"]), np.fmin(ends[1:2], self.facts["high"])

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        lower, upper = self._within_range(self._ends(values))
        return np.asarray(
            np.log(
                np.where(upper > lower, upper - lower, 1) / (self.facts["high"] - self.facts["low"])
            )[0]
        )

    def uniform_ends(self, tile: Tile) -> tuple[Array, Array]:
        lower, upper = self._within_range(tile.values)
        return np.minimum(lower, upper), np.maximum(lower, upper)

    def unknown(self, values: Table, tile: Tile) -> Array:
        lower, upper, _ = tile.values[:, : tile.n_rows]
        return np.tile(lower != upper, (len(self.columns), 1))

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        _, first, second = self.build({}).truncated(params, tile)
        variances = np.maximum(second - first**2, 0) * params["covariances"]
        return (params["means"] + first / params["whiteners"])[:, None], variances[:, None]

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        """By the inverse distribution function, in whichever tail keeps its precision."""
        means, deviations = (
            params["means"][components, 0],
            np.sqrt(self.variances(params))[components, 0],
        )
        low, high = (
            (np.fmax(tile.values[0], -np.inf) - means) / deviations,
            (np.fmin(tile.values[1], np.inf) - means) / deviations,
        )
        sign = np.where(high > -low, -1.0, 1.0)
        below, above = np.sort(log_ndtr([sign * low, sign * high]), axis=0)
        share = rng.uniform(1e-300, 1, len(means))
        drawn = ndtri_exp(above + np.log(share + (1 - share) * np.exp(below - above)))
        return np.asarray(means + sign * deviations * drawn)[None]
