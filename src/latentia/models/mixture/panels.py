"""One set of axes each: a column's distribution, or its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.core.plotting import COLOURS, style
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import Table, heading
from latentia.families.base.emission import Emission
from latentia.models.common.structure import FamilyStructure
from latentia.models.disclosure import NOTHING, Withheld

MOST_POINTS, MOST_SUBJECTS, N_DRAWS = 5000, 150, 2000


def some_rows(inputs: Inputs) -> Inputs:
    if inputs.subjects:
        codes, count = inputs.grouping.codes, len(inputs.grouping.firsts)
        is_chosen = np.random.default_rng(0).permutation(count) < MOST_SUBJECTS
        rows = np.flatnonzero(is_chosen[codes])
        return inputs.take(rows[:: 1 + len(rows) // (4 * MOST_POINTS)])
    n_rows = inputs.table.n_rows
    return inputs.take(np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_POINTS), False))


def scatter(axes: Axes, x: Array, y: Array, components: Array) -> None:
    colours = COLOURS[components % len(COLOURS)]
    axes.scatter(x, y, c=colours, s=12 if len(x) < 1000 else 4, alpha=0.5, lw=0)


def draw_curves(
    axes: Axes,
    structure: FamilyStructure[Any],
    inputs: Inputs | None,
    column: int = 0,
    withheld: Withheld = NOTHING,
) -> None:
    """Each component's part of one column's distribution, and their sum, over a histogram."""
    structure = structure.marginal()
    emission = next(emission for emission in structure.emissions if column in emission.columns)
    # Each component's own draws show where its curve needs points, however narrow it is.
    shown = withheld.shown(structure.emissions.size)
    shares = np.isin(range(structure.emissions.size), shown) / len(shown)
    even = replace(structure, params=structure.params | {"weights": shares})
    grid = edges = np.empty(0)
    if all(not own.distribution or own.distribution.defines("draw") for own in structure.emissions):
        grid = even.sample(N_DRAWS, np.random.default_rng(0))[0].column(column)
    values, weights = (grid[:0], None) if inputs is None else _seen(emission, inputs, column)
    if values.size:
        edges = _bin_edges(values, emission.is_discrete)
        heights = np.histogram(values, edges, weights=weights)[0] / (
            len(values) if weights is None else weights.sum()
        )
        axes.stairs(heights / np.diff(edges), edges, fill=True, color="0.85")
        grid = np.r_[
            grid.clip(values.min() - np.ptp(values) / 5, values.max() + np.ptp(values) / 5),
            values.min(),
            values.max(),
        ]
    elif grid.size:
        grid = grid.clip(*np.quantile(grid, [0.002, 0.998]))
    if not grid.size:
        return
    grid = np.unique(np.r_[np.linspace(grid.min(), grid.max(), 300), grid[:: 1 + len(grid) // 500]])
    grid = (
        np.unique(grid.round())
        if emission.is_discrete
        else grid[(grid > 0) | (emission.zeros != "hurdle")]
    )
    curves = _curves(structure, emission, column, grid)[shown]
    dots: dict[str, Any] = {"marker": "o", "markersize": 3} if len(grid) < 50 else {}
    for k, curve in zip(shown, curves, strict=True):
        axes.plot(grid, curve, **style(k), **dots)
    axes.plot(grid, curves.sum(axis=0), color="black", linewidth=1.2, **dots)
    if edges.size:
        axes.set_ylim(0, min(axes.get_ylim()[1], 3 * (heights / np.diff(edges)).max()))
    name = emission.headings[0] if emission.is_interval else heading(structure.keys[column])
    axes.set(xlabel=name, ylabel="probability" if emission.is_discrete else "density")


def _seen(emission: Emission, inputs: Inputs, column: int) -> tuple[Array, Array | None]:
    table = emission.values(inputs)
    values = (
        emission.encode(table, inputs).column(2)
        if emission.is_interval
        else table.column(emission.columns.index(column))
    )
    seen, weights = ~np.isnan(values), inputs.table.weights
    return values[seen], None if weights is None else weights[seen]


def _curves(structure: FamilyStructure[Any], emission: Emission, column: int, grid: Array) -> Array:
    """With every other cell missing, the model gives the column's own distribution."""
    emissions = structure.emissions
    if emission.is_interval:  # the measurement itself, before it is censored
        exact = replace(emission, options={"covariance_type": emission.options["covariance_type"]})
        emissions = replace(
            emissions, each=tuple(exact if own is emission else own for own in emissions)
        )
    cells = np.full((len(grid), len(structure.keys)), np.nan)
    cells[:, list(emission.columns) if emission.is_interval else [column]] = grid[:, None]
    marginal = replace(structure, emissions=emissions).with_all_columns()
    points = Inputs(Table((cells,), tuple(structure.keys)))
    return np.asarray(marginal.probabilities(points).T * np.exp(marginal.score_rows(points)))


def _bin_edges(values: Array, is_discrete: bool) -> Array:
    """A bin spans whole steps of the data's rounding, or the bars would show a false comb."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        return np.array([distinct[0] - 0.5, distinct[0] + 0.5])
    n_bins = np.clip(2 * len(values) ** (1 / 3), 10, 100)
    favoured = distinct[counts >= counts.mean()]  # whole inches, say, among some tenths
    step = np.median(np.diff(favoured if len(favoured) >= 10 else distinct))
    step = 1.0 if is_discrete else step
    width = np.ptp(distinct) / n_bins
    step = step if is_discrete else min(step, np.ptp(distinct) / 4)
    width = step * max(1, round(width / step))
    return np.asarray(
        distinct[0] - step / 2 + width * np.arange((np.ptp(distinct) + step / 2) // width + 2)
    )
