"""A panel as a picture: the states' shares by wave, beside the transitions."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentia.core.plotting import COLOURS, MOST_IN_LEGEND, MOST_WRITTEN, draw_matrix, finish
from latentia.core.tree import Array
from latentia.models.hmm.waves import Waves

LEAST_WRITTEN = 0.06  # of a bar, for its share to fit inside it
N_LETTERS = 80  # that fit under the bars


def draw_panel(
    figure: Figure, waves: Waves, moves: Array, names: list[str], shown: list[int], title: str
) -> Figure:
    """`shown` are the states that are not withheld."""
    figure.set_size_inches(12, 4.8)
    bars, matrix = figure.subplots(1, 2, width_ratios=[2, 1])
    places, below = np.arange(len(waves["labels"])), np.zeros(len(waves["labels"]))
    handles, is_few = [], len(places) <= MOST_WRITTEN
    for k in shown:
        shares, colour = 100 * waves["shares"][:, k], str(COLOURS[k % len(COLOURS)])
        drawn = bars.bar(
            places,
            shares,
            0.75 if is_few else 1,
            below,
            color=colour,
            edgecolor="white",
            linewidth=0.5,
        )
        if is_few:
            written = [f"{own:.0f}%" if own >= 100 * LEAST_WRITTEN else "" for own in shares]
            bars.bar_label(drawn, written, label_type="center", color="white", fontweight="bold")
        below = below + shares
        handles.append(Patch(color=colour, label=names[k]))
    widths = [*map(len, waves["labels"]), len(f"n = {waves['n'].max(initial=0):,.0f}")]
    ticks = places[:: 1 + len(places) * (2 + max(widths)) // N_LETTERS]
    labels = [f"{waves['labels'][i]}\nn = {waves['n'][i]:,.0f}" for i in ticks]
    bars.set_xticks(ticks, labels, parse_math=False, fontsize=9)
    bars.set(xlabel=waves["heading"], ylabel="share, %", ylim=(0, 100))
    states = [names[k] for k in shown]
    draw_matrix(matrix, moves[np.ix_(shown, shown)], states, states, "Greys", (0, 1))
    matrix.set(xlabel="to state", ylabel="from state", aspect="equal")
    figure.suptitle(title)
    return finish(figure, handles[:MOST_IN_LEGEND], "state")
