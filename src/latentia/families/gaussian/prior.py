"""The normal-inverse-Wishart prior."""

import numpy as np

from latentia.core.protocols import Prior
from latentia.core.tree import Array, Tree
from latentia.errors import InputError
from latentia.families.base.forms import Form
from latentia.families.base.priors import PriorOptions
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import GaussianFamily
from latentia.kernels.gaussian import HALF_LOG_TWO_PI


def normal_inverse_wishart(
    family: GaussianFamily, k: int, options: PriorOptions, mean: Array, scale: Array
) -> Prior:
    """Fraley and Raftery's (2007), restricted to the structure. `scale` is in the family's form."""
    form, d, shrinkage = family.form, family.n_columns, options.mean_precision
    freedom = d + 2 if options.degrees_of_freedom is None else options.degrees_of_freedom
    sharing = k if family.structure.tied else 1
    rows = np.full(k, (shrinkage > 0) + (freedom + d + 1) / sharing)
    mode = scale / (rows[0] * sharing)
    try:
        roots = np.linalg.cholesky(mode).diagonal() if form.rank == 2 else np.sqrt(mode)
    except np.linalg.LinAlgError:
        raise InputError("The prior's covariance must be positive definite.") from None
    at_mode = rows.sum() * (-np.log(roots).sum() - d * HALF_LOG_TWO_PI - d / 2)

    def prior(params: Tree) -> tuple[Tree, Array]:
        statistics = imaginary_rows(
            family.structure, mean - params["means"], shrinkage, scale, rows
        )
        peaks = (family.log_peak(params) * rows).sum(axis=-1)
        return statistics, peaks - misfit(form, params, statistics) / 2 - at_mode

    return prior


def imaginary_rows(
    structure: CovarianceStructure, offset: Array, shrinkage: float, scale: Array, rows: Array
) -> Tree:
    """The prior's statistics, where its mean is at `offset` from each component's."""
    scatter = scale + structure.pool(shrinkage * structure.form.outer(offset, offset))
    mass = np.full(len(rows), shrinkage)
    return {"rows": rows, "mass": mass, "sum": shrinkage * offset, "scatter": scatter}


def misfit(form: Form, params: Tree, statistics: Tree) -> Array:
    """The trace of the scatter times the precision, over all the components."""
    white = form.sandwich(params["whiteners"], statistics["scatter"])
    return np.asarray(form.diagonal(white).sum(axis=(-2, -1)))
