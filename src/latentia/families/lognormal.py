"""The log-normal family: the Gaussian one on the logarithms, with their Jacobian."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Columns
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.families.base.cells import finite, require
from latentia.families.base.options import FamilyOptions
from latentia.families.base.product import BoundFamily
from latentia.families.gaussian.emission import GaussianEmission


@dataclass(frozen=True)
class LogNormal(FamilyOptions):
    """Positive columns whose logarithms are jointly Gaussian within a component.

    Parameters
    ----------
    covariance_type : str or None
        "full", "tied", "diag", "spherical", or one of mclust's codes. None is the estimator's.
    """

    covariance_type: str | None = None
    name = "lognormal"


@dataclass(frozen=True)
class LogNormalEmission(GaussianEmission):
    """A batch has the logarithms."""

    names = ("log_means", "log_covariances")
    words = ("mean of log", "sd of log", "covariance of logs")
    zeros = "hurdle"

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells = finite(values)
        require(values, cells, cells > 0, self.family, "numbers above 0")
        return values.holding(np.log(cells))

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        bound = super().bind(columns, fixed, has_prior)
        scored = bound.columns if self.left_out else columns
        return bound._replace(base=partial(_with_jacobian, scored, bound.base))

    def moments(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        means, variances = super().moments(params, batch)
        with np.errstate(over="ignore"):
            means = np.exp(means + variances / 2)
            return means, means**2 * np.expm1(variances)

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        return np.asarray(np.exp(super().draw(params, batch, components, rng)))


def _with_jacobian(columns: Columns, base: Callable[[Batch], Array] | None, batch: Batch) -> Array:
    jacobian = -np.nansum(batch.columns(columns).values, axis=0)
    return np.asarray(jacobian + base(batch) if base else jacobian)


FAMILY = LogNormalEmission
OPTIONS = LogNormal
