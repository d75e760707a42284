"""A climb as a picture."""

import numpy as np
from matplotlib.figure import Figure

from latentia.core.plotting import COLOURS
from latentia.core.tree import Array


def draw_history(figure: Figure, history: Array, objective: str) -> Figure:
    figure.set_layout_engine("constrained")
    figure.set_size_inches(7.5, 2.6)
    gaps = history[-1] - history
    axes = figure.add_subplot(
        xlabel="iteration of the last run",
        ylabel=f"{objective}\nstill to gain",
    )
    axes.plot(np.where(gaps > 0, gaps, np.nan), ".-", color=COLOURS[0])
    axes.set_yscale("log")
    axes.locator_params(axis="x", integer=True)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
