"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from latentia.cli.io import announcing_compilation, check_output, read, save
from latentia.data.table import Table
from latentia.engine.settings import Settings, check_choice
from latentia.fitting.gaussian_mixture import GaussianMixtureFit, fit_gaussian_mixture
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise
from latentia.tree import Tree

PICTURE_FORMATS = (".png", ".svg", ".pdf")


def run_fit(
    file: Path,
    k: int,
    columns: str | None,
    covariance: str,
    decimal: str | None,
    *,
    as_json: bool,
    plot: Path | None,
    errors: str | None,
) -> bool:
    """True if the fit converged."""
    if plot is not None:
        check_output("--plot", plot, PICTURE_FORMATS, file)
    if errors is not None:
        check_choice("--errors", errors, [*METHODS, "none"])
    table, notes = read(file, columns, decimal)
    with announcing_compilation():
        with progress() as callback:
            fit = fit_gaussian_mixture(table, k, covariance, Settings(callback=callback))
        if errors is None:
            uncertainty = affordable_errors(fit)
        else:
            uncertainty = None if errors == "none" else fit.result.uncertainty(errors)
        if plot is not None:
            _save_picture(fit, table, plot)
    if as_json:
        print(json.dumps(_record(fit, notes) | _error_record(uncertainty), allow_nan=False))
    else:
        print(summarise(fit, uncertainty))
    return fit.result.converged


def _record(fit: GaussianMixtureFit, notes: list[str]) -> dict[str, Any]:
    result = fit.result
    return {
        "n_rows": fit.n_rows,
        "columns": fit.labels,
        "n_components": len(result.params["weights"]),
        "covariance_type": fit.density.covariance_type,
        "log_likelihood": result.log_likelihood,
        "n_parameters": fit.n_parameters,
        "bic": fit.bic,
        "aic": fit.aic,
        "converged": result.converged,
        "reason": result.reason,
        "n_iter": result.n_iter,
        "weights": result.params["weights"].tolist(),
        "means": result.params["means"].tolist(),
        "standard_deviations": fit.density.deviations().tolist(),
        "covariances": result.subject.publish(result.params)["covariances"].tolist(),
        "search": asdict(result.search),
        "warnings": [*fit.warnings, *result.about_convergence()],
        "notes": notes,
    }


def _error_record(found: Uncertainty | None) -> dict[str, Any]:
    def plain(values: Tree) -> dict[str, Any]:
        return {name: np.ma.masked_invalid(leaf).tolist() for name, leaf in values.items()}

    if found is None:
        return {"standard_errors": None, "intervals": None}
    ends = {"level": found.level, "lower": plain(found.lower), "upper": plain(found.upper)}
    intervals = {"method": found.method, **ends, "notes": found.notes()}
    return {"standard_errors": plain(found.errors), "intervals": intervals}


def _save_picture(fit: GaussianMixtureFit, table: Table, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 - Matplotlib is slow to load

    from latentia.report.plots import draw_mixture  # noqa: PLC0415

    figure = draw_mixture(Figure(), fit.density, fit.labels, table)
    save(path, partial(figure.savefig, dpi=150))
