"""Binds the Gaussian family to columns. Log-normal, Student-t and censored ones build on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, positive, positive_definite
from latentia.core.known import KnownValues, agree
from latentia.core.parameter_rows import ParameterRow
from latentia.core.protocols import Prior
from latentia.core.text import count
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.profile import constant_variances
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.collapse import flat_directions, rounding_variance
from latentia.families.base.emission import Emission
from latentia.families.base.family import Family
from latentia.families.base.options import FamilyOptions
from latentia.families.base.priors import PriorOptions
from latentia.families.base.product import BoundFamily
from latentia.families.gaussian import column_findings, shapes
from latentia.families.gaussian.covariances import CovarianceStructure, check_covariance_type
from latentia.families.gaussian.family import GaussianFamily
from latentia.families.gaussian.prior import normal_inverse_wishart
from latentia.families.gaussian.subspace import Subspace, find_subspace, restrict

_SUBSPACE = ("kept", "dropped", "centre", "slopes", "variances")


@dataclass(frozen=True)
class Gaussian(FamilyOptions):
    """Columns that are jointly Gaussian within a component.

    Parameters
    ----------
    covariance_type : str or None
        "full", "tied", "diag", "spherical", or one of mclust's codes. None is the estimator's.

    Examples
    --------
    >>> import latentia as lt
    >>> birds = lt.datasets.penguins().select("flipper_length_mm", "body_mass_g")
    >>> model = lt.Mixture(2, lt.Gaussian("tied")).fit(birds)
    >>> model.params_["gaussian.covariances"].shape
    (2, 2)
    """

    covariance_type: str | None = None
    name = "gaussian"


@dataclass(frozen=True)
class GaussianEmission(Emission):
    """Its options are "covariance_type", "ridge", and "scores_all" under `prior="none"`."""

    names = ("means", "covariances")
    words = ("mean", "sd", "covariance")
    is_joint = True

    @property
    def covariance_type(self) -> str:
        return str(self.options["covariance_type"])

    @property
    def d(self) -> int:
        return len(self.columns)

    @cached_property
    def space(self) -> Subspace | None:
        """The constant and collinear columns that are set aside, if there are any."""
        return Subspace(*(self.facts[name] for name in _SUBSPACE)) if "kept" in self.facts else None

    @property
    def kept(self) -> Array:
        return self.space.kept if self.space else np.arange(self.d)

    @property
    def left_out(self) -> list[int]:
        return [self.columns[j] for j in self.facts["dropped"]] if "left_out" in self.facts else []

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        covariance_type = self.options.get("covariance_type", covariance_type)
        check_covariance_type(covariance_type, self.d)
        return self.with_options(covariance_type=covariance_type)

    def needs_covariance(self, n_rows: int) -> bool:
        return CovarianceStructure.of(self.covariance_type, self.d).correlated

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        columns, ridge = summary.profile, self.options.get("ridge", 0.0)
        structure = CovarianceStructure.of(self.covariance_type, self.d)
        is_constant = columns.n_distinct == 1
        if is_constant.all() and not ridge:  # with no column to keep, each needs some variance
            tiny = constant_variances(columns).max()
            return self.with_options(ridge=float(tiny)).examine(summary, has_prior)
        mean, covariance = (
            summary.of_complete_rows()
            if structure.correlated
            else (summary.mean, summary.deviations**2)
        )
        collinear = structure.correlated and summary.rows.n_rows > self.d
        whole = (summary.n_missing == 0) & collinear
        space = find_subspace(summary.rows, summary.columns, columns, mean, covariance, whole)
        # With a ridge, or one variance for all columns, the density exists as it is.
        reduce = space.dropped.size > 0 and not (ridge or structure.spherical)
        emission = self.with_facts(**vars(space)) if reduce else self
        is_scored = not reduce or "scores_all" in self.options
        emission = emission if is_scored else emission.with_facts(left_out=True)
        kept = emission.kept
        form = CovarianceStructure.of(self.covariance_type, len(emission.kept)).form

        # Under a ridge the floor never binds, but a constant column still needs a scale.
        floor = np.maximum(rounding_variance(columns.step[kept]), ridge / 1000)
        floor = np.full(len(kept), floor.mean()) if structure.spherical else floor
        ridged = covariance + structure.form.from_diagonal(np.full(self.d, ridge))
        overall = restrict({"covariances": ridged[None]}, kept)["covariances"]
        n_flat, flat = 0, kept[:0]
        if not structure.spherical and (collinear or not structure.correlated):
            n_flat, flat = flat_directions(form, floor, overall[0])
        scale = (
            np.maximum(summary.deviations[kept], floor**0.5)
            if structure.is_affine
            else np.ones(len(kept))
        )
        emission = emission.with_facts(
            floor=floor, scale=scale, n_flat=n_flat, has_gaps=summary.n_missing.any()
        )
        if has_prior:
            total = max(summary.rows.table.total, 2)
            if total <= len(kept):  # as mclust does, since the rows' own covariance is singular
                overall = form.from_diagonal(form.diagonal(overall)[0])[None]
            overall = form.clip(overall, np.maximum(floor, 1e-10 * form.diagonal(overall)))[0]
            emission = emission.with_facts(
                mean=summary.mean[kept], covariance=overall[0] * total / (total - 1)
            )
        return emission, [
            *column_findings.about_columns(summary, space, set_aside=reduce, is_scored=is_scored),
            *column_findings.about_rounding(summary.table, kept[flat]),
            *(column_findings.about_outliers(summary) if self._warns_of_outliers else ()),
        ]

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        if self.space:
            values = self.encode(self.values(inputs), inputs)
            if (departs := self.space.departs(values.read())).any():
                raise InputError(
                    f"The first rows were constant or collinear in "
                    f"{values.name_columns(self.space.dropped)}, and "
                    f"{values.name_rows([int(departs.argmax())])} is not. Start with more rows."
                )
        return self, trees

    @property
    def _warns_of_outliers(self) -> bool:
        return "low" not in self.facts  # which a noise component would take

    def _build(
        self, kind: type[GaussianFamily], fixed_values: Tree, has_prior: bool = False
    ) -> GaussianFamily:
        d, facts = len(self.kept), self.facts
        return kind(
            CovarianceStructure.of(self.covariance_type, d), facts.get("floor", np.zeros(d)),
            facts.get("scale", np.ones(d)), self.options.get("ridge", 0.0),
            int(facts.get("n_flat", 0)), bool(facts.get("has_gaps", False)), has_prior,
            fixed_values,
        )  # fmt: skip

    def build(self, fixed: Tree, has_prior: bool = False) -> GaussianFamily:
        return self._build(GaussianFamily, self._own_fixed(fixed), has_prior)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        family = self.build(fixed, has_prior)
        if not self.space:
            return BoundFamily(family, columns)
        if "low" in self.facts:
            raise InputError(
                "A noise component needs columns that are neither constant nor collinear. Remove "
                "those first."
            )
        base = None if self.left_out else partial(self._dropped, columns)
        return BoundFamily(family, tuple(columns[j] for j in self.kept), base=base)

    def _dropped(self, columns: range, batch: Batch) -> Array:
        assert self.space is not None
        return self.space.log_density(batch.columns(columns).values)

    def _own_fixed(self, fixed: Tree) -> Tree:
        (of_means, of_covariances), fixed_values = (self.title + name for name in self.names), {}
        if of_means in fixed:
            fixed_values["means"] = fixed[of_means]
        if of_covariances in fixed:
            fixed_values["covariances"] = self._fixed_covariances(
                of_covariances, fixed[of_covariances]
            )
        return restrict(fixed_values, self.kept) if self.space else fixed_values

    def _fixed_covariances(self, name: str, given: Array) -> Array:
        structure, label = CovarianceStructure.of(self.covariance_type, self.d), f"fixed[{name!r}]"
        if structure.spectral:
            raise InputError(
                f"{label} cannot go with {self.covariance_type!r}, whose covariances are partly "
                "shared. Use 'VVV' or 'VVI'."
            )
        fixed_values = shapes.from_public(given, self.covariance_type, self.d)
        is_free = np.isnan(fixed_values).reshape(len(fixed_values), -1)
        if (structure.correlated or structure.spherical) and (
            is_free.any(1) != is_free.all(1)
        ).any():
            raise InputError(f"In {label}, each matrix must be all numbers or all NaN.")
        unit = structure.form.from_diagonal(np.ones(self.d))
        shapes.inverted(label, np.where(np.isnan(fixed_values), unit, fixed_values))
        kept = shapes.to_public(
            fixed_values[:, :1] + 0 * fixed_values if structure.spherical else fixed_values,
            self.covariance_type,
            len(given),
            self.d,
        )
        if (np.nan_to_num(np.abs(kept - given)) > 0).any() or (
            np.isnan(kept) & (np.nan_to_num(given) != 0)
        ).any():
            raise InputError(f"{label} does not have the structure {self.covariance_type!r}.")
        return fixed_values

    def prior(self, options: PriorOptions, family: Family, sample: Batch, k: int) -> Prior:
        assert isinstance(family, GaussianFamily)
        d, kept, mean = self.d, self.kept, self.facts["mean"]
        scale = self.facts["covariance"] / k ** (2 / len(kept))
        if options.mean is not None:
            mean = shapes.numbers("The prior's mean", np.atleast_1d(options.mean), (d,))[kept]
        if options.covariance is not None:
            given = np.atleast_1d(options.covariance)
            given = np.diag(given * np.ones(d)) if given.shape in ((1,), (d,)) else given
            scale = shapes.numbers("The prior's covariance", given, (d, d))[np.ix_(kept, kept)]
            shapes.inverted("The prior's covariance", scale[None])
            scale = scale if family.form.rank == 2 else scale.diagonal()
        return normal_inverse_wishart(family, k, options, mean, scale)

    def embedded(self, params: Tree) -> Tree:
        """The parameters for all the columns, including any that were set aside."""
        form = CovarianceStructure.of(self.covariance_type, self.d).form
        return self.space.embed(params, form) if self.space else params

    def sources(self, columns: range) -> list[int]:
        if not self.space or self.left_out:
            return []
        return [columns[j] for j in self.kept[self.space.slopes.any(axis=0)]]

    def with_all_columns(self, params: Tree) -> tuple[Emission, Tree]:
        if not self.space:
            return self, params
        kind = "full" if CovarianceStructure.of(self.covariance_type, self.d).correlated else "diag"
        return replace(self, options={"covariance_type": kind}, facts={}), self.embedded(params)

    def publish(self, params: Tree) -> Tree:
        params = self.embedded(params)
        covariances = shapes.to_public(
            params["covariances"], self.covariance_type, *params["means"].shape
        )
        return {
            self.title + self.names[0]: params["means"],
            self.title + self.names[1]: covariances,
        }

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        (of_means, of_spreads), d = (self.title + name for name in self.names), self.d
        structure = CovarianceStructure.of(self.covariance_type, d)
        given = known.get(of_spreads, shapes.public_shape(self.covariance_type, k, d))
        spreads = shapes.from_public(given, self.covariance_type, d)
        shapes.inverted(of_spreads, spreads)
        means = known.get(of_means, (k, d))
        if self.left_out and (narrow := self._without_left_out(means, spreads)):
            return self, narrow
        variances = structure.form.diagonal(spreads)
        facts = {name: self.facts[name] for name in self.facts.keys() & {"low", "high"}}
        floor = (
            np.full(d, 1e-30 * variances.min())
            if structure.spherical
            else 1e-30 * variances.min(axis=0)
        )
        emission = replace(self, facts=facts).with_facts(floor=floor, scale=np.ones(d))
        return emission, emission._params_from(means, spreads)

    def _params_from(self, means: Array, covariances: Array) -> Tree:
        """Of the kept columns, from given values."""
        family = self.build({})
        no_moments = 0 * family.form.diagonal(covariances)
        return {
            "means": means,
            **family.constrain(covariances, np.ones(len(means)), no_moments, {}),
        }

    def _without_left_out(self, means: Array, spreads: Array) -> Tree | None:
        """None if the values no longer make those columns follow from the rest."""
        whole = {"means": means, "covariances": spreads}
        params = self._params_from(**restrict(whole, self.kept))
        rebuilt = self.embedded(params)
        return params if all(agree(own, rebuilt[name]) for name, own in whole.items()) else None

    def constraints(self) -> dict[str, Constraint]:
        is_matrix = self.covariance_type not in ("diag", "spherical")
        return {self.title + self.names[1]: positive_definite if is_matrix else positive}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        means, covariances = (cells[self.title + name] for name in self.names)
        each = [
            shapes.from_public(cell, self.covariance_type, self.d)
            for cell in np.moveaxis(covariances, -1, 0)
        ]
        spreads = np.stack(each, axis=-1)
        spreads = np.broadcast_to(spreads, (len(means), *spreads.shape[1:]))
        is_matrix, headings = spreads.ndim == 4, self.headings
        for j, column in enumerate(headings[: self.d]):
            yield ParameterRow(column, self.words[0], means[:, j])
            yield ParameterRow(
                column,
                self.words[1],
                deviation_cells(spreads[:, j, j] if is_matrix else spreads[:, j]),
            )
        for i, j in combinations(range(self.d * (is_matrix and pairs)), 2):
            yield ParameterRow(headings[i], self.words[2], spreads[:, i, j], headings[j])

    def sort_keys(self, params: Tree) -> Array:
        return params["means"]

    def variances(self, params: Tree) -> Array:
        """(components, columns)"""
        params = self.embedded(params)
        leaf = params["covariances"]
        return np.broadcast_to(
            leaf.diagonal(0, 1, 2) if leaf.ndim == 3 else leaf, params["means"].shape
        )

    def matrices(self, params: Tree, name: str, columns: list[int] | None = None) -> Array:
        """The covariances or whiteners as (components, columns, columns), in any structure."""
        chosen = slice(None) if columns is None else columns
        leaf = self.embedded(params)[name][:, chosen]
        square = leaf[..., chosen] if leaf.ndim == 3 else leaf[..., None] * np.eye(leaf.shape[1])
        return np.broadcast_to(square, (len(params["means"]), *square.shape[1:]))

    @property
    def floor(self) -> Array:
        floor = np.zeros(self.d)
        floor[self.kept] = self.facts["floor"]
        return floor

    def too_few_rows(self, n_rows: float, n_components: int, noun: str) -> Iterator[str]:
        family, k = self.build({}), n_components
        needed = max(k + family.n_columns, k * family.rows_needed)
        if family.structure.correlated and n_rows < needed and not self.options.get("ridge"):
            yield (
                f"{n_rows:,.0f} rows are too few to estimate {self.covariance_type} covariances of "
                f"{family.n_columns:,} columns for {count(k, noun)}, which takes at least "
                f"{needed:,}. A 'diag' covariance, fewer columns or fewer {noun}s would need fewer."
            )

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        gaps = self.build({}).gaps(params, batch)
        assert gaps is not None
        return gaps.moments()

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        return self._draw(params, batch, components, rng.standard_normal(batch.values.shape))

    def _draw(self, params: Tree, batch: Batch, components: Array, noise: Array) -> Array:
        """Draw whole rows, then condition each on its seen cells by a regression on residuals."""
        family, whiteners = self.build({}), params["whiteners"]
        factors, drawn = family.form.inverse(whiteners), params["means"].T.take(components, axis=1)
        is_one = len(factors) == 1 or components.min() == components.max()  # as in most of a sample
        for k, factor in enumerate(factors[[components[0] % len(factors)]] if is_one else factors):
            rows = slice(None) if is_one else components == k
            drawn[:, rows] += (
                factor @ noise[:, rows] if factor.ndim == 2 else factor[:, None] * noise[:, rows]
            )
        if family.form.rank == 1 or np.isnan(batch.values).all():
            return drawn
        misses = replace(batch, values=batch.values - drawn, memo={})
        shifts = GaussianEmission.moments(self, {**params, "means": 0 * params["means"]}, misses)[0]
        return np.asarray(drawn + shifts[components, :, np.arange(len(components))].T)


def deviation_cells(variances: Array) -> Array:
    """Estimates, errors and interval ends of standard deviations, from those of variances."""
    roots = np.sqrt(variances)
    roots[..., 1:2] = variances[..., 1:2] / (2 * roots[..., :1])
    return np.asarray(roots)
