"""Pictures over time: their axis, and the fan of a forecast."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from latentia.core.plotting import COLOURS, finish, with_fonts
from latentia.core.text import count
from latentia.core.tree import Array
from latentia.data.dates import on_the_clock
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.data.timeline import is_counted
from latentia.models.structure import Ahead

MOST_SERIES = 4
LEAST_PAST, PAST_A_STEP = 60, 4  # steps that are drawn before a forecast
INNER_LEVELS = (0.8, 0.5)


def time_axis(axes: Axes, time: Table | None, n_steps: int) -> Array:
    """Label the axis, and return where the first steps go. `time` must be of one sequence."""
    values = np.arange(n_steps) if time is None else on_the_clock(time).as_stored(0)[:n_steps]
    axes.set_xlabel("step" if time is None else time.label(0), parse_math=False)
    if values.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=is_counted(values)))
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    return values


def draw_fan(
    figure: Figure, past: Inputs, ahead: Ahead, times: Table | None, n_steps: int, level: float
) -> Figure:
    """The first columns of numbers, or if there are none, the states' probabilities."""
    marks, mean = past.marks(), ahead.mean
    length = int(np.r_[np.flatnonzero(marks), len(marks)][1])
    recent = slice(max(length - max(LEAST_PAST, PAST_A_STEP * n_steps), 0), length)
    columns = [j for j in range(mean.n_columns) if j not in mean.levels][:MOST_SERIES]
    figure.set_layout_engine("constrained")
    figure.set_size_inches(10, max(4, 1.9 * len(columns) + 1))
    panels = figure.subplots(len(columns) or 1, sharex=True, squeeze=False)[:, 0]
    before = time_axis(panels[-1], past.time, length)[recent]
    after = time_axis(panels[-1], times, n_steps) if times else length + np.arange(n_steps)
    several = length < len(marks)
    figure.suptitle(f"Forecast of {count(n_steps, 'step')}{' of the first sequence' * several}")
    if not columns:
        for k, chances in enumerate(ahead.states[:n_steps].T):
            panels[0].plot(after, chances, ".-", color=COLOURS[k % len(COLOURS)], label=str(k))
        panels[0].set(ylabel="probability", ylim=(0, 1))
        return with_fonts(finish(figure, panels[0].lines, "state"))
    levels = np.array([level, *(own for own in INNER_LEVELS if own < level)])
    ends = ahead.quantiles(np.r_[1 - levels, 1 + levels] / 2)[..., :n_steps]
    # A single step has no width of its own, so its bands reach back half a step.
    span = after if n_steps > 1 else np.array([after[0] - (after[0] - before[-1]) / 2, after[0]])
    for axes, j in zip(panels, columns, strict=True):
        axes.plot(before, past.table.column(j)[recent], ".-", color="0.15", lw=0.8, markersize=2.5)
        for low, high in zip(*np.split(ends[:, j], 2), strict=True):
            band = (np.broadcast_to(own, span.shape) for own in (low, high))
            axes.fill_between(span, *band, color=COLOURS[0], alpha=0.2, linewidth=0)
        axes.plot(after, mean.column(j)[:n_steps], ".-", color=COLOURS[0], markersize=3)
        axes.set_ylabel(mean.label(j))
    bands = [
        Patch(color=COLOURS[0], alpha=1 - 0.8 ** (i + 1), linewidth=0, label=f"{100 * own:g}%")
        for i, own in enumerate(levels)
    ]
    handles = [Line2D([], [], color=COLOURS[0], label="mean"), *bands]
    return with_fonts(finish(figure, handles, "forecast"))
