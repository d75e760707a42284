"""Columns that are jointly Gaussian, log-normal or Student-t."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from latentia.constraints import Constraint, positive, positive_definite
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.errors import InputError
from latentia.families.collapse import flat_directions, rounding_variance
from latentia.families.family import Family
from latentia.families.gaussian import Gaussian
from latentia.families.product import Slot
from latentia.families.structures import Structure
from latentia.families.subspace import Subspace, find_subspace, restrict
from latentia.parts import column_findings, shapes
from latentia.parts.part import Line, Part, finite, require
from latentia.parts.priors import PriorOptions, normal_inverse_wishart
from latentia.parts.survey import Survey
from latentia.protocols import Prior
from latentia.tree import Array, Tree

_SUBSPACE = ("kept", "dropped", "centre", "slopes", "variances")


@dataclass(frozen=True)
class GaussianPart(Part):
    """Its options are "covariance_type" and "ridge"."""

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
        """If constant or collinear columns are set aside."""
        return Subspace(*(self.facts[name] for name in _SUBSPACE)) if "kept" in self.facts else None

    @property
    def kept(self) -> Array:
        return self.space.kept if self.space else np.arange(self.d)

    def needs_covariance(self, n_rows: int) -> bool:
        return Structure.of(self.covariance_type, self.d).correlated

    def examine(self, survey: Survey, has_prior: bool) -> tuple[Self, list[str]]:
        columns, ridge = survey.profile, self.options.get("ridge", 0.0)
        structure, is_constant = Structure.of(self.covariance_type, self.d), columns.n_distinct == 1
        if is_constant.all() and not ridge:
            where = (
                ""
                if len(survey.columns) == survey.rows.table.n_columns
                else f" in {survey.table.name_columns(range(self.d))}"
            )
            raise InputError(f"Every row is the same{where}, so there is nothing to fit.")
        mean, covariance = (
            survey.of_complete_rows()
            if structure.correlated
            else (survey.mean, survey.deviations**2)
        )
        collinear = structure.correlated and survey.rows.n_rows > self.d
        whole = (survey.n_missing == 0) & collinear
        space = find_subspace(survey.rows, survey.columns, columns, mean, covariance, whole)
        # With a ridge, or one variance for all columns, the density exists as it is.
        reduce = space.dropped.size > 0 and not (ridge or structure.spherical)
        part = self.knowing(**vars(space)) if reduce else self
        kept, form = part.kept, Structure.of(self.covariance_type, len(part.kept)).form

        # Under a ridge the floor never binds, but a constant column still needs a scale.
        floor = np.maximum(rounding_variance(columns.step[kept]), ridge / 1000)
        floor = np.full(len(kept), floor.mean()) if structure.spherical else floor
        ridged = covariance + structure.form.from_diagonal(np.full(self.d, ridge))
        overall = restrict({"covariances": ridged[None]}, kept)["covariances"]
        n_flat, flat = 0, kept[:0]
        if not structure.spherical and (collinear or not structure.correlated):
            n_flat, flat = flat_directions(form, floor, overall[0])
        scale = (
            np.maximum(survey.deviations[kept], floor**0.5)
            if structure.is_affine
            else np.ones(len(kept))
        )
        part = part.knowing(
            floor=floor, scale=scale, n_flat=n_flat, has_gaps=survey.n_missing.any()
        )
        if has_prior:
            total = max(survey.rows.table.total, 2)
            overall = form.clip(overall, np.maximum(floor, 1e-10 * form.diagonal(overall)))[0]
            part = part.knowing(mean=survey.mean[kept], covariance=overall[0] * total / (total - 1))
        return part, [
            *column_findings.about_columns(survey, space, left_out=reduce),
            *column_findings.about_rounding(survey.table, kept[flat]),
            *(column_findings.about_outliers(survey) if self._fears_outliers else ()),
        ]

    def admitting(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        if self.space and self.family != "censored":
            values = self.encode(self.values(inputs), inputs)
            if (departs := self.space.departs(values.read())).any():
                raise InputError(
                    f"The first rows were constant or collinear in "
                    f"{values.name_columns(self.space.dropped)}, and "
                    f"{values.name_rows([int(departs.argmax())])} is not. Start with more rows."
                )
        return self, trees

    @property
    def _fears_outliers(self) -> bool:
        return "low" not in self.facts  # which a noise component would take

    def _build(self, kind: type[Gaussian], held: Tree, has_prior: bool = False) -> Gaussian:
        d, facts = len(self.kept), self.facts
        return kind(
            Structure.of(self.covariance_type, d), facts.get("floor", np.zeros(d)),
            facts.get("scale", np.ones(d)), self.options.get("ridge", 0.0),
            int(facts.get("n_flat", 0)), bool(facts.get("has_gaps", False)), has_prior, held,
        )  # fmt: skip

    def build(self, fixed: Tree, has_prior: bool = False) -> Gaussian:
        return self._build(Gaussian, self._held(fixed), has_prior)

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        family = self.build(fixed, has_prior)
        if not self.space:
            return Slot(family, columns)
        if "low" in self.facts:
            raise InputError(
                "A noise component needs columns that are neither constant nor collinear. Remove "
                "those first."
            )
        return Slot(
            family, tuple(columns[j] for j in self.kept), base=partial(self._dropped, columns)
        )

    def _dropped(self, columns: range, tile: Tile) -> Array:
        assert self.space is not None
        return self.space.log_density(tile.columns(columns).values)

    def _held(self, fixed: Tree) -> Tree:
        (of_means, of_covariances), held = (self.title + name for name in self.names), {}
        if of_means in fixed:
            held["means"] = fixed[of_means]
        if of_covariances in fixed:
            held["covariances"] = self._held_covariances(of_covariances, fixed[of_covariances])
        return restrict(held, self.kept) if self.space else held

    def _held_covariances(self, name: str, given: Array) -> Array:
        structure, label = Structure.of(self.covariance_type, self.d), f"fixed[{name!r}]"
        if structure.spectral:
            raise InputError(
                f"{label} cannot go with {self.covariance_type!r}, whose covariances are partly "
                "shared. Use 'VVV' or 'VVI'."
            )
        held = shapes.from_public(given, self.covariance_type, self.d)
        is_free = np.isnan(held).reshape(len(held), -1)
        if (structure.correlated or structure.spherical) and (
            is_free.any(1) != is_free.all(1)
        ).any():
            raise InputError(f"In {label}, each matrix must be all numbers or all NaN.")
        unit = structure.form.from_diagonal(np.ones(self.d))
        shapes.inverted(label, np.where(np.isnan(held), unit, held))
        kept = shapes.to_public(
            held[:, :1] + 0 * held if structure.spherical else held,
            self.covariance_type,
            len(given),
            self.d,
        )
        if (np.nan_to_num(np.abs(kept - given)) > 0).any() or (
            np.isnan(kept) & (np.nan_to_num(given) != 0)
        ).any():
            raise InputError(f"{label} does not have the structure {self.covariance_type!r}.")
        return held

    def prior(self, options: PriorOptions, family: Family, sample: Tile, k: int) -> Prior:
        assert isinstance(family, Gaussian)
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
        """For all the columns."""
        form = Structure.of(self.covariance_type, self.d).form
        return self.space.embed(params, form) if self.space else params

    def sources(self, columns: range) -> list[int]:
        return [columns[j] for j in self.kept[self.space.slopes.any(axis=0)]] if self.space else []

    def widened(self, params: Tree) -> tuple[Part, Tree]:
        if not self.space:
            return self, params
        kind = "full" if Structure.of(self.covariance_type, self.d).correlated else "diag"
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

    def constraints(self) -> dict[str, Constraint]:
        is_matrix = self.covariance_type not in ("diag", "spherical")
        return {self.title + self.names[1]: positive_definite if is_matrix else positive}

    def lines(self, cells: Tree, pairs: bool = True) -> Iterator[Line]:
        means, covariances = (cells[self.title + name] for name in self.names)
        parts = [
            shapes.from_public(part, self.covariance_type, self.d)
            for part in np.moveaxis(covariances, -1, 0)
        ]
        spreads = np.stack(parts, axis=-1)
        spreads = np.broadcast_to(spreads, (len(means), *spreads.shape[1:]))
        is_matrix, headings = spreads.ndim == 4, self.headings
        for j, column in enumerate(headings[: self.d]):
            yield Line(column, self.words[0], means[:, j])
            yield Line(
                column, self.words[1], root_cells(spreads[:, j, j] if is_matrix else spreads[:, j])
            )
        for i, j in combinations(range(self.d * (is_matrix and pairs)), 2):
            yield Line(headings[i], self.words[2], spreads[:, i, j], headings[j])

    def centres(self, params: Tree) -> Array:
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
    def _floor(self) -> Array:
        floor = np.zeros(self.d)
        floor[self.kept] = self.facts["floor"]
        return floor

    def collapsed(self, params: Tree) -> Array:
        return np.asarray(self.variances(params) < 1.01 * self._floor)

    def coarse_steps(self, params: Tree) -> Array:
        return np.asarray(np.sqrt(12 * self._floor) * self.collapsed(params).any(axis=0))

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        gaps = self.build({}).gaps(params, tile)
        assert gaps is not None
        return gaps.moments()

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        return self._draw(params, tile, components, rng.standard_normal(tile.values.shape))

    def _draw(self, params: Tree, tile: Tile, components: Array, noise: Array) -> Array:
        """Draw whole rows, and shift them by the regression of what they miss the seen cells by."""
        family, whiteners = self.build({}), params["whiteners"]
        factors, drawn = family.form.inverse(whiteners), params["means"].T.take(components, axis=1)
        is_one = len(factors) == 1 or components.min() == components.max()  # as in most of a sample
        for k, factor in enumerate(factors[[components[0] % len(factors)]] if is_one else factors):
            rows = slice(None) if is_one else components == k
            drawn[:, rows] += (
                factor @ noise[:, rows] if factor.ndim == 2 else factor[:, None] * noise[:, rows]
            )
        if family.form.rank == 1 or np.isnan(tile.values).all():
            return drawn
        misses = replace(tile, values=tile.values - drawn, memo={})
        shifts = GaussianPart.moments(self, {**params, "means": 0 * params["means"]}, misses)[0]
        return np.asarray(drawn + shifts[components, :, np.arange(len(components))].T)


def root_cells(variances: Array) -> Array:
    """Standard deviations' cells, from those of the variances."""
    roots = np.sqrt(variances)
    roots[..., 1:2] = variances[..., 1:2] / (2 * roots[..., :1])
    return np.asarray(roots)


@dataclass(frozen=True)
class LogNormalPart(GaussianPart):
    """A tile holds the logarithms."""

    names = ("log_means", "log_covariances")
    words = ("mean of log", "sd of log", "covariance of logs")
    zeros = "hurdle"

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells = finite(values)
        require(values, cells, cells > 0, self.family, "numbers above 0")
        return values.holding(np.log(cells))

    def slot(self, columns: range, fixed: Tree, has_prior: bool) -> Slot:
        slot = super().slot(columns, fixed, has_prior)

        def with_jacobian(tile: Tile) -> Array:
            jacobian = -np.nansum(tile.columns(columns).values, axis=0)
            return np.asarray(jacobian + slot.base(tile) if slot.base else jacobian)

        return slot._replace(base=with_jacobian)

    def moments(self, params: Tree, tile: Tile) -> tuple[Array, Array]:
        means, variances = super().moments(params, tile)
        with np.errstate(over="ignore"):
            means = np.exp(means + variances / 2)
            return means, means**2 * np.expm1(variances)

    def draw(self, params: Tree, tile: Tile, components: Array, rng: np.random.Generator) -> Array:
        return np.asarray(np.exp(super().draw(params, tile, components, rng)))
