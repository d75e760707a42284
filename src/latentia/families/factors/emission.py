"""Binds the low-rank Gaussian family to columns, in a mixture or as a factor analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint, positive, positive_definite, unit_interval
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import count, listing
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.profile import constant_variances
from latentia.data.table import Table
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.base.collapse import ON_FLOOR, rounding_variance
from latentia.families.base.emission import Emission
from latentia.families.base.options import FamilyOptions
from latentia.families.base.product import BoundFamily
from latentia.families.factors.family import LowRankFamily, total_variances, unexplained_variances
from latentia.families.factors.rotations import OBLIQUE, rotation

LEAST_NOISE = 1e-9  # of a column's variance
VANISHED = 0.01  # of the variance that the other columns leave unexplained
WIDEST_RATIO = 1e10
MOST_CELLS = 50_000_000  # columns × factors², where cells are missing


@dataclass(frozen=True)
class Factors(FamilyOptions):
    """Many jointly Gaussian columns, whose covariance is that of a few hidden factors plus noise.

    Parameters
    ----------
    n_factors : int
        In each component. The loadings have the shape (n_components, n_columns, n_factors).
    shared_noise : bool
        Whether a component has one noise variance for all its columns, as in probabilistic PCA.
    """

    n_factors: int = 1
    shared_noise: bool = False
    name = "factors"

    def __post_init__(self) -> None:
        check_number("n_factors", self.n_factors, 1)


@dataclass(frozen=True)
class FactorEmission(Emission):
    """Its options are "n_factors", "shared_noise" and "rotation"."""

    is_joint = True

    @property
    def n_factors(self) -> int:
        return int(self.options["n_factors"])

    @property
    def shared_noise(self) -> bool:
        return bool(self.options.get("shared_noise"))

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        return self.with_options(n_factors=self.options.get("n_factors", Factors.n_factors))

    def _floor(self, summary: ColumnSummary) -> Array:
        """The least noise variance. In a mixture it is at least that of the rounding."""
        rounding = rounding_variance(summary.profile.step)
        return np.asarray(np.maximum(LEAST_NOISE * summary.deviations**2, rounding))

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        d, q, is_constant = self.width, self.n_factors, summary.profile.n_distinct == 1
        if q > d:
            raise InputError(
                f"{count(q, 'factor')} need at least as many columns, not {d} feature(s)."
            )
        if summary.n_missing.any() and d * q * q > MOST_CELLS:
            raise InputError(
                f"With missing cells, columns × factors² is past the limit of {MOST_CELLS:,}."
            )
        emission, floor, warnings = self, self._floor(summary), []
        if self.shared_noise and not is_constant.all():
            _check_units(summary, np.flatnonzero(~is_constant))
            floor = np.full(d, floor[~is_constant].min())
        elif is_constant.any():
            tiny = constant_variances(summary.profile)
            floor = np.where(is_constant, tiny.max() if self.shared_noise else tiny, floor)
            constant = np.flatnonzero(is_constant)
            said = f"Every row has the same value in {summary.table.name_columns(constant)}."
            if "scores_all" not in self.options:
                emission = self.with_facts(
                    left_out=constant, constants=summary.profile.low[constant]
                )
                said += " In any row, that only adds a constant to the log-likelihood."
            warnings.append(said)
        if q == d or (not self.shared_noise and (d - q) ** 2 < d + q):
            warnings.append(
                f"The model is not identified: {count(d, 'column')} cannot determine "
                f"{count(q, 'factor')}. Use fewer."
            )
        if summary.rows.table.total < q + 2:
            warnings.append(f"So few rows leave no noise under {count(q, 'factor')}. Use fewer.")
        return emission.with_facts(floor=floor, has_gaps=summary.n_missing.any()), warnings

    def build(self) -> LowRankFamily:
        floor, has_gaps = self.facts.get("floor", np.zeros(self.width)), self.facts.get("has_gaps")
        return LowRankFamily(self.n_factors, floor, self.shared_noise, bool(has_gaps))

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        if any(self.title + name in fixed for name in ("means", "loadings", "noise_variances")):
            raise InputError("A factor family's parameters cannot be fixed.")
        return BoundFamily(self.build(), columns)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        """Columns that were constant stay so, or a new value would be all but impossible."""
        if (left_out := self.facts.get("left_out")) is None:
            return values
        cells = values.read().copy()
        cells[left_out] = 0 * cells[left_out] + self.facts["constants"][:, None]
        return values.holding(cells)

    def turn(self, params: Tree, component: int) -> Array:
        if "turns" in self.facts:  # loadings that were given are shown as they were given
            return np.asarray(self.facts["turns"][component])
        own = tree.take({name: params[name] for name in ("loadings", "variances")}, component)
        return rotation(own, self.options.get("rotation"), self.shared_noise)

    def publish(self, params: Tree) -> Tree:
        turns = np.array([self.turn(params, k) for k in range(len(params["means"]))])
        own = params["means"], params["loadings"] @ turns, params["variances"]
        names = "means", "loadings", "noise_variances"
        return {self.title + name: leaf for name, leaf in zip(names, own, strict=True)}

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        d, q = self.width, self.n_factors
        params = {
            "means": known.get(self.title + "means", (k, d)),
            "loadings": known.get(self.title + "loadings", (k, d, q)),
            "variances": known.get(self.title + "noise_variances", (k, d), positive),
        }
        return self._as_given(params, np.tile(np.eye(q), (k, 1, 1))), params

    def _as_given(self, params: Tree, turns: Array) -> Self:
        options = {**self.options, "n_factors": turns.shape[-1]}
        floor = LEAST_NOISE * params["variances"].min(axis=0)
        facts = {name: own for name, own in self.facts.items() if name != "left_out"}
        return replace(self, options=options, facts=facts).with_facts(turns=turns, floor=floor)

    def constraints(self) -> dict[str, Constraint]:
        return {self.title + "noise_variances": positive}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        for j, column in enumerate(self.headings):
            yield ParameterRow(column, "mean", cells[self.title + "means"][:, j])
            yield ParameterRow(
                column, "noise variance", cells[self.title + "noise_variances"][:, j]
            )
            for f in range(self.n_factors * pairs):
                yield ParameterRow(
                    column, "loading", cells[self.title + "loadings"][:, j, f], f"factor {f}"
                )

    def sort_keys(self, params: Tree) -> Array:
        return params["means"][:, :100]

    def variances(self, params: Tree) -> Array:
        return unexplained_variances(params)

    def fit_warnings(self, params: Tree, statistics: Tree) -> Iterator[str]:
        noise, totals = params["variances"], total_variances(params)
        vanished = (noise < ON_FLOOR * self.floor) | (
            noise < VANISHED * unexplained_variances(params)
        )
        columns = np.flatnonzero((vanished & (totals > 2 * noise)).any(axis=0))
        if columns.size and self.shared_noise and (noise < ON_FLOOR * self.floor).any():
            yield (
                "The factors explain the rows exactly, so the noise is held at its floor. Use "
                "fewer."
            )
        elif columns.size and not self.shared_noise:
            yield (
                "The noise variance of "
                f"{listing('column', [repr(self.keys[j]) for j in columns])} has gone to zero (a "
                "Heywood case), so a factor is only a copy of it. Use fewer factors or more "
                "rows, or remove a column that repeats another."
            )

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        factors, loadings = self.build().factors(params, batch), params["loadings"]
        products = np.einsum("kja,kjb->kjab", loadings, loadings).reshape(*loadings.shape[:2], -1)
        uncertainty = products @ factors.covariances.reshape(len(loadings), self.n_factors**2, -1)
        return params["means"][..., None] + loadings @ factors.means, params["variances"][
            ..., None
        ] + uncertainty

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        length = len(components)
        hidden, drawn = (rng.standard_normal((n, length)) for n in (self.n_factors, self.width))
        if not np.isnan(batch.values).all():
            means, covariances, _ = self.build().factors(params, batch)
            rows = np.arange(length)
            roots = np.linalg.cholesky(covariances[components, ..., rows % covariances.shape[-1]])
            hidden = means[components, :, rows].T + np.einsum("nab,bn->an", roots, hidden)
        for k, loadings in enumerate(params["loadings"]):
            own = slice(None) if len(params["loadings"]) == 1 else components == k
            drawn[:, own] *= np.sqrt(params["variances"][k, :, None])
            drawn[:, own] += params["means"][k, :, None] + loadings @ hidden[:, own]
        return drawn


def _check_units(summary: ColumnSummary, varying: Array) -> None:
    narrow, wide = varying[np.argsort(summary.deviations[varying])[[0, -1]]]
    if summary.deviations[wide] > WIDEST_RATIO * summary.deviations[narrow]:
        raise InputError(
            f"The spreads of {summary.table.name_columns([narrow, wide])} differ by more than the "
            f"limit of {WIDEST_RATIO:g} times for one noise variance. Standardise the columns."
        )


@dataclass(frozen=True)
class FactorAnalysisEmission(FactorEmission):
    """Factor analysis: one component, with its parameters under scikit-learn's names."""

    def needs_covariance(self, n_rows: int) -> bool:
        """The covariance matrix can stand for the rows, if they are many."""
        return n_rows > 4 * self.width

    def _floor(self, summary: ColumnSummary) -> Array:
        return np.asarray(np.maximum(LEAST_NOISE * summary.deviations**2, 1e-280))

    def publish(self, params: Tree) -> Tree:
        turn, noise = self.turn(params, 0), params["variances"][0]
        published = {
            "mean": params["means"][0],
            "components": (params["loadings"][0] @ turn).T,
            "noise_variance": noise[0] if self.shared_noise else noise,
            "communalities": 1 - noise / total_variances(params)[0],
        }
        if self.options.get("rotation") in OBLIQUE:
            published["factor_correlations"] = np.where(
                np.eye(len(turn)), 1, np.linalg.inv(turn.T @ turn)
            )
        return published

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        d = self.width
        q = known.array("components").size // d or 1
        root = np.eye(q)
        if self.options.get("rotation") in OBLIQUE:
            root = np.linalg.cholesky(known.get("factor_correlations", (q, q), positive_definite))
        noise = known.get("noise_variance", () if self.shared_noise else (d,), positive)
        params = {
            "means": known.get("mean", (d,))[None],
            "loadings": (known.get("components", (q, d)).T @ root)[None],
            "variances": noise + np.zeros((1, d)),
        }
        return self._as_given(params, np.linalg.inv(root)[None]), params

    def constraints(self) -> dict[str, Constraint]:
        return {"noise_variance": positive, "communalities": unit_interval}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        noise = np.broadcast_to(cells["noise_variance"], cells["mean"].shape)
        own = cells["mean"], cells["components"].swapaxes(0, 1), noise
        names = (self.title + name for name in ("means", "loadings", "noise_variances"))
        yield from super().parameter_rows(
            {n: leaf[None] for n, leaf in zip(names, own, strict=True)}, pairs
        )
        for column, communality in zip(self.headings, cells["communalities"], strict=True):
            yield ParameterRow(column, "communality", communality[None])
        if "factor_correlations" in cells:
            for i, j in zip(*np.triu_indices(self.n_factors, 1), strict=True):
                yield ParameterRow(
                    f"factor {i}",
                    "correlation",
                    cells["factor_correlations"][None, i, j],
                    f"factor {j}",
                )
