"""The censored family: one Gaussian measurement that is known only to lie between two ends.

A batch's columns are the lower end, the upper end, and a point that stands for them in starts. An
open end is NaN, and equal ends are an exact value.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.base.cells import finite, require
from latentia.families.base.family import Evaluation
from latentia.families.base.options import FamilyOptions
from latentia.families.gaussian.emission import GaussianEmission
from latentia.families.gaussian.family import GaussianFamily, statistics_of
from latentia.kernels.gaussian import HALF_LOG_TWO_PI

POINT = range(2, 3)
NARROW, REMOTE = 1e-5, 1e7  # standard deviations


@dataclass(frozen=True)
class Censored(FamilyOptions):
    """One Gaussian measurement that is known only to lie in an interval.

    It takes two columns, the lower and upper ends, with NaN or infinity for an open one. Or it
    takes one column, whose intervals are given by these options.

    Parameters
    ----------
    lower, upper : float or None
        Detection limits. A value at or beyond one is censored there.
    width : float or None
        Each value is the middle of a bin this wide.
    edges : sequence of float, of shape (n_bins + 1,), or None
        Each value stands for the bin between the edges around it. The outer two may be infinite.
    covariance_type : str or None
        "E" for one variance in all components, or "V" for one each. None is the estimator's.

    Examples
    --------
    >>> import numpy as np
    >>> import latentia as lt
    >>> doses = np.random.default_rng(0).normal(0, 1, 5000).clip(min=0.5)
    >>> model = lt.Mixture(1, lt.Censored(lower=0.5)).fit(doses)
    >>> model.params_["censored.covariances"].round(1)
    array([[[1.]]])
    """

    lower: float | None = None
    upper: float | None = None
    width: float | None = None
    edges: Sequence[float] | None = None
    covariance_type: str | None = None
    name = "censored"

    def __post_init__(self) -> None:
        for name, least in ("lower", -1e100), ("upper", -1e100), ("width", 1e-100):
            if (value := getattr(self, name)) is not None:
                check_number(name, value, least)
        if (-math.inf if self.lower is None else self.lower) >= (
            math.inf if self.upper is None else self.upper
        ):
            raise InputError(f"lower must be below upper, not {self.lower} and {self.upper}.")
        if self.edges is not None:
            object.__setattr__(self, "edges", edges := tuple(map(float, self.edges)))
            if len(edges) < 3 or not all(a < b for a, b in pairwise(edges)):
                raise InputError(f"edges must be at least three rising numbers, not {edges}.")
            if (self.lower, self.upper, self.width) != (None, None, None):
                raise InputError(
                    "edges go alone. For an open bin, make the first or the last infinite."
                )


@dataclass(frozen=True)
class CensoredFamily(GaussianFamily):
    @property
    def cell_cost(self) -> float:
        return 40.0

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return super().shapes(n_components, 1)

    def truncated(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array]:
        """Each row's log-likelihood, and the two first moments of its standardised value."""
        means, whiteners, lower = params["means"], params["whiteners"], batch.values[0]
        first = (lower - means) * whiteners
        logs, second = np.log(whiteners) - HALF_LOG_TWO_PI - first**2 / 2, first**2
        ends, rows, which = batch.derived(_distinct_intervals)
        if rows.size:
            low, high = (np.clip((end - means) * whiteners, -REMOTE, REMOTE) for end in ends)
            parts = _between(low, high, np.log(ends[1] - ends[0]) + np.log(whiteners))
            for whole, part in zip((logs, first, second), parts, strict=True):
                whole[..., rows] = part[..., which]
        return logs, first, second

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        logs, first, second = self.truncated(params, batch)

        def accumulate(r: Array) -> Tree:
            sums = np.vecdot(r, first)[..., None] / params["whiteners"]
            scatter = np.vecdot(r, second)[..., None] * params["covariances"]
            return statistics_of(r.sum(axis=-1), sums, self.structure.pool(scatter))

        return Evaluation(logs, accumulate)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Smoothed, since a component on equal censored values needs some spread to leave them."""
        smoothed = responsibilities + batch.weights.mean(axis=0) / batch.n_rows
        return super().estimate(batch.columns(POINT), smoothed)

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        return super().coordinates(batch.columns(POINT))


def _distinct_intervals(batch: Batch) -> tuple[Array, Array, Array]:
    """Their ends, the rows that are not exact, and which interval each of those is."""
    lower, upper, _ = batch.values
    rows = np.flatnonzero(lower != upper)
    pairs = np.empty(len(rows), complex)  # which sort as pairs
    pairs.real, pairs.imag = np.fmax(lower[rows], -np.inf), np.fmin(upper[rows], np.inf)
    distinct, which = np.unique(pairs, return_inverse=True)
    return np.stack([distinct.real, distinct.imag]), rows, which


def _between(low: Array, high: Array, log_width: Array) -> tuple[Array, Array, Array]:
    """A standard normal's log-probability between two ends, and its moments there."""
    sign = np.where(low + high > 0, -1.0, 1.0)  # the lower tail keeps its precision
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    middle, is_narrow = (low + high) / 2, high - low < NARROW
    low = np.where(is_narrow, high - 1, low)
    below = log_ndtr(high)
    logs = below + np.log(-np.expm1(log_ndtr(low) - below))
    at_low, at_high = (np.exp(-(end**2) / 2 - HALF_LOG_TWO_PI - logs) for end in (low, high))
    return (
        np.where(is_narrow, np.minimum(log_width, 0) - HALF_LOG_TWO_PI - middle**2 / 2, logs),
        sign * np.where(is_narrow, middle, at_low - at_high),
        np.where(is_narrow, middle**2, 1 + low * at_low - high * at_high),
    )


def _points(ends: Array) -> Array:
    """The middles, except that an end far beyond all others, such as 99999, is as good as open."""
    low, high, known = np.fmin(*ends), np.fmax(*ends), ends[~np.isnan(ends)]
    centre = np.median(known) if known.size else 0.0
    if not (gaps := np.abs(known - centre)[known != centre]).size:
        return np.asarray(low)
    is_vast = high - low > 30 * np.quantile(gaps, 0.3)
    return np.asarray(np.where(is_vast, np.clip(centre, low, high), (low + high) / 2))


@dataclass(frozen=True)
class CensoredEmission(GaussianEmission):
    """The options for one column are "lower", "upper", and "width" or "edges"."""

    is_interval = True

    @property
    def d(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return 3

    @property
    def headings(self) -> list[str]:
        return [" to ".join(super().headings)]

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        requested = super().as_requested(table, covariance_type)
        if len(self.columns) != (1 if self.options.keys() - {"covariance_type"} else 2):
            raise InputError(
                "A censored family takes two columns, the lower and upper ends, or one column with "
                "lt.Censored(lower=, upper=, width= or edges=). It was given "
                f"{table.name_columns(self.columns)}."
            )
        return requested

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

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        if summary.n_missing[:2].max() == summary.rows.n_rows:
            raise InputError(
                f"Every value of {self.headings[0]!r} is censored on one side, so there is no "
                "maximum."
            )
        return super().examine(summary.select(POINT), has_prior)

    def build(self, fixed: Tree, has_prior: bool = False) -> CensoredFamily:
        family = self._build(CensoredFamily, self._own_fixed(fixed), has_prior)
        assert isinstance(family, CensoredFamily)
        return family

    def check_simulable(self) -> None:
        if "width" in self.options or not self.options.keys() & {"lower", "upper"}:
            raise InputError(
                "The test draws new rows, which it can censor only at a lower or an upper limit."
            )

    @property
    def _warns_of_outliers(self) -> bool:
        return False

    def with_ranges(self, values: Table) -> Self:
        """The range has a margin, so that an open interval has some probability under noise."""
        ends = self._ends(values)
        low, high = np.nanmin(ends), np.nanmax(ends)
        return self.with_facts(low=[low - (high - low) / 20], high=[high + (high - low) / 20])

    def _within_range(self, ends: Array) -> tuple[Array, Array]:
        return np.fmax(ends[:1], self.facts["low"]), np.fmin(ends[1:2], self.facts["high"])

    def log_uniform(self, values: Table, inputs: Inputs) -> Array:
        lower, upper = self._within_range(self._ends(values))
        return np.asarray(
            np.log(
                np.where(upper > lower, upper - lower, 1) / (self.facts["high"] - self.facts["low"])
            )[0]
        )

    def uniform_ends(self, batch: Batch) -> tuple[Array, Array]:
        lower, upper = self._within_range(batch.values)
        return np.minimum(lower, upper), np.maximum(lower, upper)

    def unknown(self, values: Table, batch: Batch) -> Array:
        lower, upper, _ = batch.values[:, : batch.n_rows]
        return np.tile(lower != upper, (len(self.columns), 1))

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        _, first, second = self.build({}).truncated(params, batch)
        variances = np.maximum(second - first**2, 0) * params["covariances"]
        return (params["means"] + first / params["whiteners"])[:, None], variances[:, None]

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        """By the inverse distribution function, in whichever tail keeps its precision."""
        means = params["means"][components, 0]
        deviations = np.sqrt(self.variances(params))[components, 0]
        low = (np.fmax(batch.values[0], -np.inf) - means) / deviations
        high = (np.fmin(batch.values[1], np.inf) - means) / deviations
        sign = np.where(high > -low, -1.0, 1.0)
        below, above = np.sort(log_ndtr([sign * low, sign * high]), axis=0)
        share = rng.uniform(1e-300, 1, len(means))
        drawn = ndtri_exp(above + np.log(share + (1 - share) * np.exp(below - above)))
        return np.asarray(means + sign * deviations * drawn)[None]


FAMILY = CensoredEmission
OPTIONS = Censored
