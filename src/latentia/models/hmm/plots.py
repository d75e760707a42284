"""A chain as a picture."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from latentia.core.plotting import COLOURS, MOST_IN_LEGEND, MOST_WRITTEN, draw_matrix, finish
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.levels import own_codes
from latentia.data.table import heading, spelt
from latentia.models.disclosure import Withheld
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.temporal.plots import MOST_SERIES, time_axis

MOST_STEPS, MOST_TIMED_STEPS = 2000, 50_000


def draw_chain(
    figure: Figure,
    structure: DiscreteStructure[Any],
    inputs: Inputs | None,
    title: str,
    withheld: Withheld,
) -> Figure:
    """The first steps, coloured by their most probable path, beside the transitions."""
    names = withheld.names(structure.component_names)
    shown = withheld.shown(len(names))
    colours = COLOURS[np.arange(len(names)) % len(COLOURS)]
    n_series = 0 if inputs is None else min(inputs.table.n_columns, MOST_SERIES)
    figure.set_size_inches(12 if inputs else 6.5, max(4.5, 1.7 * n_series + 2))
    grid = figure.add_gridspec(n_series + 1, 3 if inputs else 1, height_ratios=[2] * n_series + [1])
    axes = figure.add_subplot(grid[:, -1])
    moves = structure.publish(structure.params)["transmat"][np.ix_(shown, shown)]
    draw_matrix(axes, moves, ticks := [names[k] for k in shown], ticks, "Greys", (0, 1))
    axes.set(xlabel="to state", ylabel="from state", aspect="equal")
    said = title
    if inputs is not None:
        n = min(inputs.table.n_rows, MOST_TIMED_STEPS if inputs.time else MOST_STEPS)
        said += (
            f", the first {n:,} of {inputs.table.n_rows:,} steps"
            if n < inputs.table.n_rows
            else f", {n:,} steps"
        )
        path, chances = structure.labels(inputs)[:n], structure.probabilities(inputs)[:n]
        path = np.where(np.isin([path, chances.argmax(axis=1)], shown).all(axis=0), path, np.nan)
        below = figure.add_subplot(grid[-1, :2], ylabel="probability", ylim=(0, 1))
        x = _along(below, first := inputs.take(np.arange(n)))
        below.stackplot(
            x, chances.T[shown], colors=colours[shown], step="mid", linewidth=0, rasterized=True
        )
        for j in range(n_series):
            axes = figure.add_subplot(grid[j, :2], sharex=below, ylabel=heading(structure.keys[j]))
            _draw_steps(axes, first, x, j, path, colours, withheld)
        below.set_xlim(*_edges(x)[[0, -1]])
    shares = structure.shares
    handles = [Patch(color=colours[k], label=f"{names[k]}: {shares[k]:.1%}") for k in shown]
    figure.suptitle(said)
    return finish(figure, handles[:MOST_IN_LEGEND], "state")


def _along(axes: Axes, inputs: Inputs) -> Array:
    """Where each step goes. Several sequences stand end to end, with their times as labels."""
    time, n = inputs.time, inputs.table.n_rows
    if time is None or np.count_nonzero(inputs.marks()) == 1:
        x = time_axis(axes, time, n)
        return date2num(x) if x.dtype.kind == "M" else x  # type: ignore[no-untyped-call]
    steps, values = time_axis(axes, None, n), time.as_stored(0)
    axes.set_xlabel(f"{time.label(0)}, one sequence after another")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(lambda x, _: spelt(values[int(np.clip(x, 0, n - 1))]))
    return steps


def _edges(x: Array) -> Array:
    """Halfway between the steps."""
    halves = np.diff(x) / 2 if len(x) > 1 else np.array([0.5])
    return np.asarray(np.r_[x[0] - halves[0], x + np.r_[halves, halves[-1]][: len(x)]])


def _draw_steps(
    axes: Axes,
    inputs: Inputs,
    x: Array,
    column: int,
    path: Array,
    colours: Array,
    withheld: Withheld,
) -> None:
    """`path` is NaN at the steps that are withheld."""
    table, name = inputs.table, inputs.table.label(column)
    levels, is_hidden = table.levels.get(column, ()), np.isnan(path)
    if name in withheld.rare:
        own, codes = own_codes(table, column)
        is_hidden |= np.array([*(not withheld.may_name(name, level) for level in own), True])[codes]
    values = np.where(is_hidden, np.nan, table.column(column))
    is_long = len(x) > MOST_STEPS
    axes.plot(
        x, values, "." if levels else ".-", color="0.15", linewidth=0.6,
        markersize=0.5 if is_long else 2.5, rasterized=is_long,
    )  # fmt: skip
    if 0 < len(levels) <= MOST_WRITTEN:
        named = [i for i, level in enumerate(levels) if withheld.may_name(name, level)]
        axes.set_yticks(named, [str(levels[i])[:20] for i in named], parse_math=False)
    axes.pcolormesh(
        _edges(x), axes.get_ylim(), path[None], cmap=ListedColormap(colours.tolist()), vmin=-0.5,
        vmax=len(colours) - 0.5, alpha=0.3, zorder=0, rasterized=True,
    )  # fmt: skip
    if len(beginnings := np.flatnonzero(inputs.marks())[1:]) <= 100:
        axes.vlines(beginnings - 0.5, *axes.get_ylim(), color="white", linewidth=1.5)
    axes.tick_params(labelbottom=False)
