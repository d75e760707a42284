"""What all pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = np.array(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"])
DASHES, MARKERS = ("-", "--", ":"), "osD^v<>"
MOST_IN_LEGEND = len(COLOURS) * len(DASHES)


def style(k: int) -> dict[str, Any]:
    lap, colour = divmod(k, len(COLOURS))
    return {"color": str(COLOURS[colour]), "linestyle": DASHES[lap % len(DASHES)]}


def finish(figure: Figure, handles: Sequence[Artist], title: str) -> Figure:
    """Add the legend. Users' words stay text, whatever `$` they hold."""
    labels = [f" {handle.get_label()}" for handle in handles]  # one that starts with _ is skipped
    legend = figure.legend(handles, labels, title=title, loc="outside right center", frameon=False)
    for label in legend.get_texts():
        label.set_parse_math(False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        for label in axes.xaxis.label, axes.yaxis.label, axes.title:
            label.set_parse_math(False)
    return figure
