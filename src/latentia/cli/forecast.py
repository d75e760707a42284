"""`latentia forecast`: a saved model, and the steps so far."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.figure import Figure

from latentia.cli.io import announcing_compilation
from latentia.cli.labelling import DIGITS
from latentia.cli.model_files import Job
from latentia.cli.outputs import check_output, save, saved
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.io.files.writers import write_frames
from latentia.models.structure import Future
from latentia.models.temporal.forecast import Forecast
from latentia.models.temporal.future import in_order_ahead


def run_forecast(
    job: Job, n_steps: int | None, level: float, future: str | None, plot: Path | None
) -> None:
    for option, path in ("--output", job.output), ("--plot", plot):
        check_output(option, path, *job.sources, *filter(None, [future]))
    structure = replace(job.structure, library="polars")
    if structure.unit != "sequence":
        raise InputError(f"{structure.name} has no steps in time, and so no forecast.")
    with announcing_compilation():
        past = job.inputs(job.table(needs_responses=True))
        found = Forecast._of(structure, past, _future(job, past, n_steps, future), level)
        frame = _tidy(found.table(), job.ids)
    if plot:
        save(plot, partial(found._draw(Figure()).savefig, dpi=150))
    write_frames([frame], len(frame), job.output)
    saved(job.output)


def _future(job: Job, past: Inputs, n_steps: int | None, file: str | None) -> Future:
    structure = job.structure
    predictors = structure.features if "y" in structure.accepts else ()
    each = structure.covariate_keys, predictors, structure.named.get("offset", ())
    needed = list(dict.fromkeys(key for keys in each for key in keys))
    if bool(needed) != bool(file):
        raise InputError(
            f"A forecast needs {', '.join(map(repr, needed))} at each step ahead. Give a file of "
            "them with --future."
            if needed
            else "The model has no predictors or covariates, so it takes no --future."
        )
    if not file:
        return Future(n_steps or 1)
    table = job.other(file, needed).table()
    n_steps = n_steps or max(table.n_rows // int(np.count_nonzero(past.marks())), 1)
    table, time = in_order_ahead(table, past, n_steps, "--future")
    tables: Any = (as_table(table, dates=True, only=keys) if keys else None for keys in each)
    return Future(n_steps, *tables)._replace(time=time)


def _tidy(frame: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    """With no needless digits, and no hours if all are midnight."""
    dates = [own for own in frame if own.dtype == pl.Datetime]
    days = [own.dt.date() for own in dates if (own.dt.truncate("1d") == own).all()]
    return frame.with_columns(pl.col(pl.Float64).exclude(labels).round_sig_figs(DIGITS), *days)
