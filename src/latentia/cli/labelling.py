"""The columns that the command adds to a file."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import EXACT_INTEGERS, Table
from latentia.models.structure import Coded, Structure

DECIMALS, DIGITS = 6, 8  # of a probability, and of any other number


def posterior_frame(structure: Structure, inputs: Inputs) -> pl.DataFrame:
    frame = pl.DataFrame(as_added(structure.posterior_columns(inputs)))
    return frame if inputs.places is None else frame[inputs.places]


def as_added(columns: Mapping[str, Array | Coded]) -> dict[str, pl.Series]:
    return {name: _added(name, values) for name, values in columns.items()}


def _added(name: str, values: Array | Coded) -> pl.Series:
    if isinstance(values, Coded):
        return pl.Series(values.levels, strict=False)[values.codes]
    series = pl.Series(values, nan_to_null=True)
    return (
        series.round(DECIMALS) if name.startswith("probability_") else series.round_sig_figs(DIGITS)
    )


def as_series(table: Table, column: int) -> pl.Series:
    values = table.column(column)
    if levels := table.levels.get(column):
        spelt = [str(level).lower() if isinstance(level, bool) else level for level in levels]
        return pl.Series(spelt, strict=False)[np.nan_to_num(values).round().astype(np.intp)]
    is_whole = (np.abs(values) < EXACT_INTEGERS).all() and (values % 1 == 0).all()
    return pl.Series(values.astype(np.int64) if is_whole else values)
