"""The normal-Wishart prior on the Gaussians, and the posteriors of the same form.

A posterior is the family's parameters, whose precisions are the expected ones, with each
"mean_precision" and each covariance's degrees of "freedom". A diagonal precision has a Gamma
distribution for each column, and a spherical one has one Gamma distribution for them all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.special import digamma, gammaln

from latentia.core.tree import Array, Tree
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.families.gaussian import shapes
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.emission import GaussianEmission
from latentia.families.gaussian.prior import imaginary_rows, misfit
from latentia.families.gaussian.subspace import restrict


def gamma_shapes(structure: CovarianceStructure, d: int, freedom: Array) -> Array:
    """Of the Gamma variables whose product is a precision's determinant, along a new last axis."""
    if structure.spherical:
        return freedom[..., None] * (d / 2)
    return np.asarray(freedom[..., None] - np.arange(d) * structure.correlated) / 2


def cost_of_doubt(structure: CovarianceStructure, params: Tree) -> Array:
    """How far each component's expected log-density is below that of its expected parameters."""
    d, freedom = params["means"].shape[-1], params["freedom"]
    gammas = gamma_shapes(structure, d, freedom)
    shortfall = np.log(gammas[..., 0]) - digamma(gammas).mean(axis=-1)
    return np.asarray(d / 2 * (shortfall + 1 / params["mean_precision"]))


@dataclass(frozen=True)
class NormalWishart:
    """Of the columns that the emission keeps."""

    structure: CovarianceStructure
    mean: Array
    mean_precision: float
    scale: Array
    """The inverse of the Wishart's scale matrix, in the family's form."""
    freedom: float

    @classmethod
    def of(cls, emission: GaussianEmission, options: Mapping[str, Any]) -> Self:
        """From the user's options, with the columns' own mean and covariance by default."""
        kind, d, kept = emission.covariance_type, emission.d, emission.kept
        structure = CovarianceStructure.of(kind, len(kept))
        mean, scale = emission.facts["mean"], emission.facts["covariance"]
        if (given := options["mean_prior"]) is not None:
            mean = shapes.numbers("mean_prior", np.atleast_1d(given), (d,))[kept]
        if (given := options["covariance_prior"]) is not None:
            shape = (d, d) if kind == "tied" else shapes.public_shape(kind, 1, d)[1:]
            given = shapes.numbers("covariance_prior", np.atleast_1d(given), shape or (1,))
            given = shapes.from_public(given.reshape(1, *shape), kind, d)
            shapes.inverted("covariance_prior", given)
            scale = restrict({"covariances": given}, kept)["covariances"][0]
        if structure.spherical:
            scale = np.full(len(kept), scale.mean())
        least = (len(kept) - 1) * structure.correlated
        freedom = above(options, "degrees_of_freedom_prior", least, len(kept))
        return cls(structure, mean, above(options, "mean_precision_prior", 0, 1), scale, freedom)

    @cached_property
    def as_component(self) -> Tree:
        """The parameters of a Gaussian that has no rows."""
        form, covariance = self.structure.form, self.scale[None] / self.freedom
        covariance, whitener = form.clip(covariance, 1e-30 * form.diagonal(covariance))
        return {"means": self.mean[None], "covariances": covariance, "whiteners": whitener}

    def statistics(self, means: Array) -> Tree:
        """What it adds to those of the rows, if they were taken about `means`."""
        k = means.shape[-2]
        rows = np.full(k, self.freedom / (k if self.structure.tied else 1))
        offset = self.mean - means
        return imaginary_rows(self.structure, offset, self.mean_precision, self.scale, rows)

    def certainties(self, counts: Array) -> Tree:
        """The part of the posterior that follows from the components' counts alone."""
        pooled = counts.sum(axis=-1, keepdims=True) if self.structure.tied else counts
        return {"mean_precision": self.mean_precision + counts, "freedom": self.freedom + pooled}

    def divergence(self, params: Tree, statistics: Tree) -> Array:
        """KL(posterior ‖ prior), given its own `statistics` at `params`."""
        form, d, freedom = self.structure.form, len(self.mean), params["freedom"]
        ratios = self.mean_precision / params["mean_precision"]
        of_means = d / 2 * (ratios - 1 - np.log(ratios)).sum(axis=-1)
        own, prior = (gamma_shapes(self.structure, d, v) for v in (freedom, np.array(self.freedom)))
        gammas = ((own - prior) * digamma(own) - gammaln(own) + gammaln(prior)).sum(axis=-1)
        widths = form.diagonal(self.as_component["whiteners"]) / form.diagonal(params["whiteners"])
        volumes = np.log(widths).sum(axis=-1) + d / 2 * np.log(freedom / self.freedom)
        of_precisions = (gammas + self.freedom * volumes - d / 2 * freedom).sum(axis=-1)
        return np.asarray(of_means + of_precisions + misfit(form, params, statistics) / 2)


def above(options: Mapping[str, Any], name: str, least: float, default: float) -> float:
    if (value := options[name]) is None:
        return float(default)
    check_number(name, value, 0.0)
    if not value > least:
        raise InputError(f"{name} must be above {least:g}, not {value!r}.")
    return float(value)
