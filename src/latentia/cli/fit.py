"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from latentia.data.files import read_table
from latentia.data.table import Table
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.fitting.findings import about_convergence
from latentia.fitting.gaussian_mixture import GaussianMixtureFit, fit_gaussian_mixture
from latentia.kernels.jit import on_first_compilation
from latentia.report.progress import progress
from latentia.report.summary import summarise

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
) -> bool:
    """True if the fit converged."""
    if decimal is not None:
        check_choice("--decimal", decimal, [".", ","])
    if plot is not None:
        _check_picture_path(plot, file)
    table, notes = read_table(file, columns, decimal)
    for note in notes:
        _tell(note)
    with on_first_compilation(
        lambda: _tell("Compiling for this machine, which takes a few seconds.")
    ):
        with progress() as callback:
            fit = fit_gaussian_mixture(table, k, covariance, Settings(callback=callback))
        if plot is not None:
            _save_picture(fit, table, plot)
    print(json.dumps(_record(fit, notes), allow_nan=False) if as_json else summarise(fit))
    return fit.result.converged


def _tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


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
        "covariances": fit.density.covariance_matrices().tolist(),
        "search": asdict(result.search),
        "warnings": [*fit.warnings, *about_convergence(result)],
        "notes": notes,
    }


def _check_picture_path(plot: Path, source: Path) -> None:
    check_choice("The ending of --plot", plot.suffix.lower(), PICTURE_FORMATS)
    if not plot.parent.is_dir():
        raise InputError(f"Cannot write {plot}: there is no folder {plot.parent}.")
    if plot.exists() and source.exists() and plot.samefile(source):
        raise InputError(f"--plot would overwrite the input, {source}.")


def _save_picture(fit: GaussianMixtureFit, table: Table, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 - Matplotlib is slow to load

    from latentia.report.plots import draw_mixture  # noqa: PLC0415

    figure = draw_mixture(Figure(), fit.density, fit.labels, table)
    draft = path.with_name(f".{os.getpid()}.{path.name}")  # so that no picture is half written
    try:
        figure.savefig(draft, dpi=150)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.exists():
            draft.unlink()
    _tell(f"Saved the picture to {path}.")
