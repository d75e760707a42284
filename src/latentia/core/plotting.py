"""What all pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from latentia.core.tree import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = np.array(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"])
DASHES, MARKERS = ("-", "--", ":"), "osD^v<>"
MOST_WRITTEN = 10  # labels or numbers across a picture
MOST_IN_LEGEND = len(COLOURS) * len(DASHES)


def style(k: int) -> dict[str, Any]:
    lap, colour = divmod(k, len(COLOURS))
    return {"color": str(COLOURS[colour]), "linestyle": DASHES[lap % len(DASHES)]}


def marker(k: int) -> str:
    return MARKERS[k % len(MARKERS)]


def with_fonts(figure: Figure) -> Figure:
    """Matplotlib's own font has no Chinese, so such labels also get an installed one that has."""
    labels = [label for label in figure.findobj(Text) if not label.get_text().isascii()]
    lacking, families = {ord(c) for label in labels for c in label.get_text()} - {10}, list[str]()
    default = font_manager.FontProperties()
    installed = ((font.name, font.fname) for font in font_manager.fontManager.ttflist)
    for name, path in [(default.get_name(), font_manager.findfont(default)), *sorted(installed)]:
        if (
            lacking
            and not name.startswith("Last Resort")
            and (found := lacking & font_manager.get_font(path).get_charmap().keys())
        ):
            lacking, families = lacking - found, [*families, name]
    for label in labels if families else ():
        label.set_fontfamily([default.get_name(), *families])
    return figure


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


def draw_matrix(
    axes: Axes,
    values: Array,
    lines: list[str],
    columns: list[str],
    colours: str,
    ends: tuple[float, float],
) -> None:
    axes.imshow(values, colours, vmin=ends[0], vmax=ends[1], aspect="auto", interpolation="nearest")
    axes.set_xticks(range(len(columns)), [name[:12] for name in columns], parse_math=False)
    axes.set_yticks(range(len(lines)), [name[:30] for name in lines], parse_math=False)
    for (i, j), value in np.ndenumerate(values if len(columns) <= MOST_WRITTEN else []):
        ink = "white" if abs(value) > 0.55 * ends[1] else "black"
        axes.text(j, i, f"{value:z.2f}", ha="center", va="center", color=ink, fontsize=8)
