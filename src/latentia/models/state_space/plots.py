"""Pictures of a state-space model: the series with its smoothed signal, and the states."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from latentia.core.plotting import COLOURS, draw_matrix, finish, with_fonts
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.inference.intervals import critical_value
from latentia.models.state_space.model import cells_of
from latentia.models.state_space.states import Moments, StatePath
from latentia.models.temporal.plots import MOST_SERIES, time_axis

LEVEL, MOST_STEPS, MOST_COLUMNS = 0.95, 4000, 40
SEEN: dict[str, Any] = {"color": "0.25", "marker": ".", "linestyle": "none"}


def draw_path(
    figure: Figure, inputs: Inputs, path: StatePath, strongest: Array, title: str
) -> Figure:
    """Of one sequence. `strongest` has the columns in the order in which they deserve a panel."""
    table, signal, states = inputs.table, path.signal, path.states
    columns = np.sort(strongest[:MOST_SERIES]).tolist()
    # A state that is a column's signal has been drawn with it.
    shown = [
        k
        for k, own in enumerate(states.means.T)
        if not any(np.allclose(own, signal.means[:, j], 1e-12, 1e-9 * np.ptp(own)) for j in columns)
    ][:MOST_SERIES]
    figure.set_size_inches(10, max(4, 1.6 * (len(columns) + len(shown)) + 1))
    panels = figure.subplots(len(columns) + len(shown), sharex=True, squeeze=False)[:, 0]
    steps = slice(None, None, -(-table.n_rows // MOST_STEPS))
    times, cells = time_axis(panels[-1], inputs.time, table.n_rows)[steps], cells_of(table)
    for axes, j in zip(panels, columns, strict=False):
        axes.plot(times, cells[j, steps], markersize=4 if len(times) < 300 else 1.5, **SEEN)
        _draw_band(axes, times, Moments(*(own[steps, j] for own in signal)), COLOURS[0])
        axes.set_ylabel(table.label(j)[:24])
    for axes, k in zip(panels[len(columns) :], shown, strict=True):
        _draw_band(axes, times, Moments(*(own[steps, k] for own in states)), COLOURS[1])
        axes.set_ylabel(f"state {k}")
    if len(columns) < table.n_columns:
        title += f"\nThe {len(columns)} of {table.n_columns:,} columns that the states move most"
    figure.suptitle(title + f"\nOne step in {steps.step:,} is drawn" * (steps.step > 1))
    figure.align_ylabels()
    handles = [
        Line2D([], [], label="observed", **SEEN),
        Line2D([], [], color=COLOURS[0], label="smoothed signal"),
        *[Line2D([], [], color=COLOURS[1], label="smoothed state")] * bool(shown),
        Patch(color=COLOURS[0], alpha=0.25, linewidth=0, label=f"{LEVEL:.0%} band"),
    ]
    return with_fonts(finish(figure, handles, ""))


def _draw_band(axes: Axes, times: Array, moments: Moments, colour: str) -> None:
    means = np.where(np.isfinite(moments.variances), moments.means, np.nan)
    reach = critical_value(LEVEL) * np.sqrt(moments.variances)
    axes.fill_between(times, means - reach, means + reach, color=colour, alpha=0.25, linewidth=0)
    axes.plot(times, means, color=colour, linewidth=1.2)


def draw_loadings(figure: Figure, loadings: Array, headings: list[str], title: str) -> Figure:
    """For a model that has no rows."""
    loadings, headings = loadings[:MOST_COLUMNS], headings[:MOST_COLUMNS]
    figure.set_size_inches(
        max(6, 3.5 + 0.7 * loadings.shape[1]), max(3.5, 1.6 + 0.26 * len(headings))
    )
    axes, reach = figure.add_subplot(xlabel="state"), np.abs(loadings).max() or 1
    states = list(map(str, range(loadings.shape[1])))
    draw_matrix(axes, loadings, headings, states, "RdBu", (-reach, reach))
    figure.colorbar(axes.images[0], label="effect of a shock, in typical steps")
    figure.suptitle(title)
    return figure
