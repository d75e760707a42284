"""A Gaussian mixture as plain text."""

import numpy as np

from latentia import text
from latentia.fitting.gaussian_mixture import GaussianMixtureFit
from latentia.fitting.shapes import from_public
from latentia.inference.uncertainty import Uncertainty
from latentia.tree import Array

QUICK_COST = 1e9  # see `SearchableModel.row_cost`


def affordable_errors(fit: GaussianMixtureFit) -> Uncertainty | None:
    """The standard errors, unless two passes for each parameter would keep the user waiting."""
    each_pass = fit.n_rows * fit.model.row_cost + 500_000 + 5 * fit.model.step_cost
    if (
        fit.result.converged
        and fit.result.has_data
        and 2 * fit.n_parameters * each_pass < QUICK_COST
    ):
        return fit.result.uncertainty()
    return None


def summarise(fit: GaussianMixtureFit, errors: Uncertainty | None) -> text.Summary:
    result = fit.result
    title = (
        f"Gaussian mixture: {text.count(fit.model.n_components, 'component')}, "
        f"{fit.density.covariance_type} covariance, {text.count(fit.n_rows, 'row')}"
    )
    notes = [
        f"Log-likelihood {result.log_likelihood:.4f}, BIC {fit.bic:.2f}, AIC {fit.aic:.2f}, "
        f"{text.count(fit.n_parameters, 'parameter')}.",
        *result.account(),
        *(errors.notes() if errors else ["Standard errors were not computed: ask for them."]),
        *(f"Warning: {warning}" for warning in (*fit.warnings, *result.about_convergence())),
    ]
    return text.page(title, _tables(fit, errors), notes)


def _tables(fit: GaussianMixtureFit, errors: Uncertainty | None) -> list[list[list[str]]]:
    params, scales = fit.result.params, fit.density.deviations()
    if errors:
        shares, means, deviations = (
            errors.cells("weights"),
            errors.cells("means"),
            _spreads(fit, errors),
        )
        more = ["error", f"{errors.level * 100:g}% interval"]
    else:
        shares, means, deviations = (
            a[..., None] for a in (params["weights"], params["means"], scales)
        )
        more = []
    of_shares = [["component", "rows", "share, %", *more]]
    of_columns = [["component", "column", "mean", *more, "sd", *more]]
    for k, share in enumerate(shares):
        of_shares.append([str(k), f"{share[0] * fit.n_rows:,.0f}", *text.estimate(100 * share, 10)])
        for j, label in enumerate(fit.labels):
            cells = (text.estimate(part[k, j], scales[:, j].min()) for part in (means, deviations))
            of_columns.append(["" if j else str(k), label, *(c for part in cells for c in part)])
    return [of_shares, of_columns]


def _spreads(fit: GaussianMixtureFit, errors: Uncertainty) -> Array:
    """Standard deviations' cells, from those of the variances."""
    shape, parts = fit.result.params["means"].shape, []
    for part in np.moveaxis(errors.cells("covariances"), -1, 0):
        leaf = from_public(part, fit.density.covariance_type, shape[1])
        parts.append(np.broadcast_to(leaf.diagonal(0, 1, 2) if leaf.ndim == 3 else leaf, shape))
    variance, error, lower, upper = parts
    return np.stack([variance**0.5, error / (2 * variance**0.5), lower**0.5, upper**0.5], axis=-1)
