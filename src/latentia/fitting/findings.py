"""What the user must know about a Gaussian mixture's data and fit, in words.

Each message names the columns or rows, and says what to do. Healthy data gives none.
"""

from collections.abc import Iterator

import numpy as np

from latentia.data.profile import Profile
from latentia.data.table import Table
from latentia.engine.result import Result
from latentia.families.gaussian import Gaussian
from latentia.families.subspace import Subspace
from latentia.fitting.density import GaussianDensity
from latentia.text import listing
from latentia.tree import Array

GROSS = 8.0  # standard deviations
MOST_NAMED = 5


def about_columns(
    table: Table, columns: Profile, space: Subspace, deviations: Array, *, left_out: bool
) -> Iterator[str]:
    outcome = " The groups come from the other columns." if left_out else ""
    if (constant := np.flatnonzero(columns.n_distinct == 1)).size:
        yield (
            f"Every row has the same value in {table.name_columns(constant)}.{outcome} "
            "Remove what is constant before comparing log-likelihoods."
        )
    if collinear := [i for i, j in enumerate(space.dropped) if columns.n_distinct[j] > 1]:
        links = "; ".join(
            f"{table.name_columns([space.dropped[i]])} follows from "
            f"{table.name_columns(space.sources(i, deviations))}"
            for i in collinear[:MOST_NAMED]
        )
        more = f"; and {len(collinear) - MOST_NAMED} more" if len(collinear) > MOST_NAMED else ""
        yield (
            f"The columns are collinear, with rank {len(space.kept)}: {links}{more}.{outcome} "
            "Remove what is redundant before comparing log-likelihoods."
        )
    if table.n_rows >= 10 and (binary := np.flatnonzero(columns.n_distinct == 2)).size:
        yield (
            f"There are only two distinct values in {table.name_columns(binary)}. Such a column "
            "is not Gaussian, and tends to decide the groups alone. Consider leaving it out."
        )


def about_rounding(table: Table, flat_columns: Array) -> Iterator[str]:
    if flat_columns.size:
        yield (
            f"In {table.name_columns(flat_columns)}, the data hardly varies beyond its rounding in "
            "some direction: a column is nearly constant, or nearly follows from others. Do not "
            "trust the spread there, and consider leaving a column out."
        )


def about_outliers(table: Table, columns: Profile, mean: Array, deviations: Array) -> Iterator[str]:
    """Name any one row that supplies more than half of a column's variance."""
    reach = np.maximum(columns.high - mean, mean - columns.low)
    limit = deviations * max(GROSS, np.sqrt(table.n_rows / 2))
    culprits: dict[int, list[int]] = {}
    for j in np.flatnonzero((reach > limit) & (columns.n_distinct > 1)).tolist():
        row = int(np.abs(table.select([j]).read()[0] - mean[j]).argmax())
        culprits.setdefault(row, []).append(j)
    for row, where in list(culprits.items())[:MOST_NAMED]:
        yield (
            f"There is a gross outlier in {table.name_rows([row])}, which alone makes most of the "
            f"variance of {table.name_columns(where)}. Check it: it distorts a component, or "
            "takes one for itself."
        )


def about_components(
    table: Table, family: Gaussian, density: GaussianDensity, result: Result
) -> Iterator[str]:
    params, n, d = result.params, table.n_rows, table.n_columns
    k = len(params["weights"])
    if result.search.restarted:
        yield "A component emptied or became a copy of another, and was restarted. Check the start."
    if family.structure.correlated and d > 1:
        needed = k + d if family.structure.tied else k * family.rows_needed
        if n < needed:
            yield (
                f"{n:,} rows are too few to estimate {density.covariance_type} covariances of "
                f"{d:,} columns for {k} components, which takes at least {needed:,}. Use a "
                "'diag' covariance, fewer columns or fewer components."
            )
            return
    counts = params["weights"] * n
    flaws = family.flaws(params, params["weights"], counts)
    if (degenerate := np.flatnonzero(flaws.starved | flaws.floored)).size:
        yield from _about_collapse(table, family, density, degenerate, flaws.starved)
    if twins := family.twins(params):
        pairs = "; ".join(f"{a} and {b}" for a, b in twins[:MOST_NAMED])
        yield (
            f"The fit has identical components ({pairs}), so the data supports fewer than {k}. "
            "Use fewer components."
        )


def _about_collapse(
    table: Table, family: Gaussian, density: GaussianDensity, degenerate: Array, starved: Array
) -> Iterator[str]:
    labels, k = density.labels(table), len(starved)
    if table.n_rows <= 100_000 and (n_distinct := np.unique(table.read(), axis=1).shape[1]) < k:
        yield (
            f"The data has only {n_distinct} distinct rows, fewer than the {k} components. "
            "Use fewer components."
        )
        return
    at_floor = density.deviations() ** 2 < 1.01 * family.floor
    by_place: dict[str, list[str]] = {}
    for component in degenerate[:MOST_NAMED].tolist():
        members = np.flatnonzero(labels == component)
        if not members.size:
            yield f"Component {component} is empty. Use fewer components, or another start."
        elif starved[component] or (table.read(members) == table.read(members[:1])).all():
            why = "too few" if starved[component] else "all the same, and so unable"
            yield (
                f"Component {component} rests on {table.name_rows(members)}, which are {why} to "
                "give it a spread. If they are errors or outliers, remove them; otherwise use "
                "fewer components."
            )
        else:
            flat = np.flatnonzero(at_floor[component])
            place = table.name_columns(flat) if flat.size else "a combination of the columns"
            by_place.setdefault(place, []).append(str(component))
    if len(degenerate) > MOST_NAMED:
        yield f"In all, {len(degenerate)} of the {k} components are degenerate."
    for place, components in by_place.items():
        yield (
            f"In {place}, the spread of {listing('component', components)} is no more than the "
            "data's rounding, and is held at that. The values may be tied or coarsely rounded. "
            "Use finer data or fewer components, and do not trust this spread."
        )
