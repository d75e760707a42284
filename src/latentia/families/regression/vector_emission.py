"""Several Gaussian responses and their predictors, as the user has them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from latentia.core.constraints import Constraint, positive_definite
from latentia.core.known import KnownValues
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.families.base.cells import finite
from latentia.families.base.collapse import rounding_variance
from latentia.families.base.product import BoundFamily
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import GaussianFamily
from latentia.families.regression.emission import RegressionEmission
from latentia.families.regression.vector import VectorRegression


@dataclass(frozen=True)
class VectorRegressionEmission(RegressionEmission):
    """What it publishes has an axis of responses after that of components."""

    is_joint = True

    @property
    def width(self) -> int:
        return len(self.columns)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        return values.holding(finite(values))

    def examine(self, summary: ColumnSummary, has_prior: bool) -> tuple[Self, list[str]]:
        if (constant := np.flatnonzero(summary.profile.n_distinct == 1)).size:
            raise InputError(
                f"The response in {summary.table.name_columns(constant)} is the same in every row "
                "that has one. Leave it out."
            )
        return self.with_facts(floor=rounding_variance(summary.profile.step)), []

    def _family(self, fixed: Tree, has_prior: bool = False) -> VectorRegression:
        d, common = self.width, self.design.places("common", self.options.get("common", ()))
        intercepts, slopes = (
            fixed[name].swapaxes(0, 1) if name in fixed else [None] * d
            for name in ("intercept", "coef")
        )
        equations = tuple(self.design.linear(intercepts[j], slopes[j], common) for j in range(d))
        structure = CovarianceStructure.of("EEE" if self.options.get("equal_scale") else "VVV", d)
        floor = self.facts.get("floor", np.zeros(d))
        noise = GaussianFamily(structure, floor, np.ones(d), has_prior=has_prior)
        return VectorRegression(equations, noise)

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(self._family(fixed, has_prior), columns)

    def publish(self, params: Tree) -> Tree:
        k, d, size = params["coefficients"].shape
        intercepts, slopes = self.design.publish(params["coefficients"].reshape(-1, size))
        return {
            "intercept": intercepts.reshape(k, d),
            "coef": slopes.reshape(k, d, size - 1),
            "scale": np.sqrt(self.variances(params)),
            "covariances": params["covariances"] + np.zeros((k, 1, 1)),
        }

    def unpublish(self, known: KnownValues, k: int) -> tuple[Self, Tree]:
        d, n_terms = self.width, len(self.design.terms)
        slopes = known.get("coef", (k, d, n_terms)) if n_terms else np.empty((k, d, 0))
        intercepts = known.get("intercept", (k, d))
        emission = replace(self, facts={"floor": np.full(d, 1e-280)} | self.facts)
        family = emission._family({})
        each = [
            own.settled(self.design.unpublish(intercepts[:, j], slopes[:, j]))
            for j, own in enumerate(family.equations)
        ]
        covariances = known.get("covariances", (k, d, d), positive_definite)
        covariances = covariances[: 1 if family.noise.structure.tied else k]
        whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
        params = {"covariances": covariances, "whiteners": whiteners}
        return emission, params | {"coefficients": np.stack(each, axis=1)}

    def constraints(self) -> dict[str, Constraint]:
        return super().constraints() | {"covariances": positive_definite}

    def parameter_rows(self, cells: Tree, pairs: bool = True) -> Iterator[ParameterRow]:
        names = self.headings
        for j, name in enumerate(names):
            own = cells["intercept"][:, j], cells["coef"][:, j]
            yield from self.design.parameter_rows(f"coefficient for {name}", *own)
        for j, name in enumerate(names):
            yield ParameterRow(name, "residual sd", cells["scale"][:, j])
        for i, j in combinations(range(len(names)), 2) if pairs else ():
            yield ParameterRow(names[i], "covariance", cells["covariances"][:, i, j], names[j])

    def sort_keys(self, params: Tree) -> Array:
        return params["coefficients"][..., 0]

    def variances(self, params: Tree) -> Array:
        shape = params["coefficients"].shape[:2]
        return np.broadcast_to(params["covariances"].diagonal(0, 1, 2), shape)

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        family = self._family({})
        residuals, unseen = family.completed(params, batch)
        variances = np.zeros(residuals.shape)
        for rows, covariance in unseen:
            variances[..., rows] = covariance.diagonal(0, 1, 2)[..., None]
        return family.predictor(params, batch) + residuals, variances

    def moments_about(self, params: Tree, predictor: Array) -> tuple[Array, Array]:
        return predictor, self.variances(params)[..., None]

    def drawn_about(
        self,
        params: Tree,
        predictor: Array,
        components: Array,
        rng: np.random.Generator,
        trials: Array | float = 1.0,
    ) -> Array:
        roots = np.linalg.cholesky(params["covariances"])
        noise = np.matvec(roots[components % len(roots)], rng.normal(size=predictor.shape[::-1]))
        return np.asarray(predictor + noise.T)

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        """A free draw, moved by the regression of its missing cells on its miss of the others."""
        family, own = self._family({}), (components, slice(None), np.arange(len(components)))
        means = family.predictor(params, batch)[own].T
        noise = self.drawn_about(params, np.zeros(means.shape), components, rng)
        shifted = replace(batch, values=batch.values - noise)
        return np.asarray(means + noise + family.completed(params, shifted)[0][own].T)
