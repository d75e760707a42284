"""What the user must know about Gaussian columns, in words. Healthy data gives nothing."""

from collections.abc import Iterator

import numpy as np

from latentia.core.tree import Array
from latentia.data.column_summary import ColumnSummary
from latentia.data.table import Table
from latentia.families.gaussian.subspace import Subspace

GROSS = 8.0  # standard deviations
MOST_NAMED = 5


def about_columns(
    summary: ColumnSummary, space: Subspace, *, set_aside: bool, is_scored: bool
) -> Iterator[str]:
    table, columns, deviations = summary.table, summary.profile, summary.deviations
    if is_scored:
        outcome = " The groups come from the other columns." if set_aside else ""
        outcome += " Log-densities depend on the tiny variance that this leaves."
    else:
        outcome = " The groups, and every log-density, come from the other columns."
    if (constant := np.flatnonzero(columns.n_distinct == 1)).size:
        yield f"Every row has the same value in {table.name_columns(constant)}.{outcome}"
    if collinear := [i for i, j in enumerate(space.dropped) if columns.n_distinct[j] > 1]:
        links = "; ".join(
            f"{table.name_columns([space.dropped[i]])} follows from "
            f"{table.name_columns(space.sources(i, deviations))}"
            for i in collinear[:MOST_NAMED]
        )
        more = f"; and {len(collinear) - MOST_NAMED} more" if len(collinear) > MOST_NAMED else ""
        yield f"The columns are collinear, with rank {len(space.kept)}: {links}{more}.{outcome}"
    if table.total >= 10 and (binary := np.flatnonzero(columns.n_distinct == 2)).size:
        yield (
            f"There are only two distinct values in {table.name_columns(binary)}. Such a column "
            "is not Gaussian, and tends to decide the groups alone. Leave it out, or make it "
            "categorical."
        )


def about_rounding(table: Table, flat_columns: Array) -> Iterator[str]:
    if flat_columns.size:
        yield (
            f"In {table.name_columns(flat_columns)}, the data hardly varies beyond its rounding in "
            "some direction: a column is nearly constant, or nearly follows from others. Do not "
            "trust the spread there, and consider leaving a column out."
        )


def about_outliers(summary: ColumnSummary) -> Iterator[str]:
    """Name any one row that supplies more than half of a column's variance."""
    table = summary.table
    columns = summary.profile
    mean = summary.mean
    deviations = summary.deviations
    reach = np.maximum(columns.high - mean, mean - columns.low)
    limit = deviations * max(GROSS, np.sqrt(table.total / 2))
    culprits: dict[int, list[int]] = {}
    for j in np.flatnonzero((reach > limit) & (columns.n_distinct > 1)).tolist():
        row = int(np.nanargmax(np.abs(table.column(j) - mean[j])))
        culprits.setdefault(row, []).append(j)
    for row, where in list(culprits.items())[:MOST_NAMED]:
        yield (
            f"There is a gross outlier in {table.name_rows([row])}, which alone makes most of the "
            f"variance of {table.name_columns(where)}. Check it: it distorts a component, or "
            "takes one for itself."
        )
