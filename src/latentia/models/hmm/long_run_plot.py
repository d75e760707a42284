"""The stationary shares against each covariate, with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.core.plotting import MOST_IN_LEGEND, finish, style, with_fonts
from latentia.models.hmm.long_run import LongRun

MOST_ACROSS = 3


def draw_long_run(
    figure: Figure, each: Sequence[LongRun], names: list[str], level: float | None
) -> Figure:
    """Each of them has one covariate."""
    across, down = min(len(each), MOST_ACROSS), -(-len(each) // MOST_ACROSS)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(2.5 + 4 * across, 0.6 + 3.6 * down)
    for place, (values, cells) in enumerate(each):
        assert values is not None
        axes = figure.add_subplot(down, across, place + 1, xlabel=values.label(0), ylim=(0, 1))
        axes.set_ylabel("stationary share" if place % across == 0 else "")
        x, levels = values.column(0), values.levels.get(0)
        for k, (share, _, lower, upper) in enumerate(cells.transpose(1, 2, 0)):
            colour = style(k)["color"]
            if levels:
                beside = x + 0.4 * ((k + 0.5) / len(names) - 0.5)
                axes.vlines(beside, lower, upper, color=colour)
                axes.plot(beside, share, "o", color=colour)
            else:
                axes.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
                axes.plot(x, share, **style(k))
        if levels:
            axes.set_xticks(np.arange(len(x)), [str(own)[:14] for own in levels], parse_math=False)
            axes.set_xlim(-0.5, len(x) - 0.5)
    intervals = f", with {100 * level:g}% intervals" if level else ""
    figure.suptitle(f"The states' shares in the long run{intervals}")
    handles = [Line2D([], [], label=name, **style(k)) for k, name in enumerate(names)]
    return with_fonts(finish(figure, handles[:MOST_IN_LEGEND], "state"))
