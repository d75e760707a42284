"""The columns that `--output` and `predict` add to a file."""

import numpy as np
import polars as pl

from latentia.core.reduce import open_workers
from latentia.core.tree import Array
from latentia.data.cells import Cells
from latentia.data.inputs import Inputs
from latentia.data.table import EXACT_INTEGERS, Table
from latentia.fitting import completion, nmf
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.fitting.schema import Schema

DECIMALS, DIGITS = 6, 8  # of a probability, and of any other number


def added_columns(fit: MixtureFit | NMFFit, inputs: Inputs, threads: int | None) -> pl.DataFrame:
    return pl.DataFrame(_columns(fit, inputs, threads))


def _columns(fit: MixtureFit | NMFFit, inputs: Inputs, threads: int | None) -> dict[str, pl.Series]:
    if isinstance(fit, NMFFit):
        with open_workers(threads) as workers:
            rows = nmf.transform(Cells(inputs.table.numbers()), fit.parts, fit.recipe, workers)
        return {f"part_{k}": _rounded(own) for k, own in enumerate(rows)}
    density, schema = fit.density, fit.schema
    if schema.is_factor_model:
        return {
            f"factor_{f}": _rounded(own) for f, own in enumerate(density.factor_scores(inputs).T)
        }
    posterior = density.probabilities(inputs)
    labels = density.labels(inputs) if schema.is_chain else posterior.argmax(axis=1)
    chances = zip(schema.component_names, posterior.T, strict=True)
    columns = {"state" if schema.is_chain else "group": group_names(schema, labels)}
    columns |= {f"probability_{name}": pl.Series(own).round(DECIMALS) for name, own in chances}
    if schema.is_regression:
        columns["prediction"] = _rounded(completion.predicted(density, inputs))
    return columns


def group_names(schema: Schema, components: Array) -> pl.Series:
    has_words = schema.zero_inflated or schema.noise
    return pl.Series(
        schema.component_names if has_words else schema.component_labels, strict=False
    )[components]


def as_series(table: Table, column: int) -> pl.Series:
    values = table.column(column)
    if levels := table.levels.get(column):
        spelt = [str(level).lower() if isinstance(level, bool) else level for level in levels]
        return pl.Series(spelt, strict=False)[np.nan_to_num(values).round().astype(np.intp)]
    is_whole = (np.abs(values) < EXACT_INTEGERS).all() and (values % 1 == 0).all()
    return pl.Series(values.astype(np.int64) if is_whole else values)


def _rounded(values: Array) -> pl.Series:
    return pl.Series(values).round_sig_figs(DIGITS)
