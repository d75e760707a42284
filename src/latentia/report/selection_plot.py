"""A ranking of candidates as a picture."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.core.plotting import MARKERS, finish, style
from latentia.core.text import plural
from latentia.fitting.parallel_analysis import HEADINGS, ParallelRanking
from latentia.fitting.ranking import Ranking

LEAST_EIGENVALUES = 25


def draw_ranking(figure: Figure, ranking: Ranking) -> Figure:
    """All the candidates, and beside them a closer look at the best, unless that shows the same."""
    figure.set_layout_engine("constrained")
    if isinstance(ranking, ParallelRanking):
        return _draw_scree(figure, ranking)
    order, candidates = ranking.order, ranking.candidates
    values = np.array([candidates[cell].penalised for cell in order])
    near = np.sort(values[values >= values[0]])[: max(4, len(values) // 4)]
    zooms = len(near) > 1 and 0 < 5 * np.ptp(near) < np.ptp(values)
    figure.set_size_inches(11 if zooms else 7.5, 4.8)
    panels = figure.subplots(1, 1 + zooms, squeeze=False)[0]
    structures = list(dict.fromkeys(cell[1] for cell in order))
    handles = []
    for index, structure in enumerate(structures):
        cells = sorted(cell for cell in candidates if cell[1] == structure)
        sizes, heights = np.array([[cell[0], candidates[cell].penalised] for cell in cells]).T
        flawed = np.array([candidates[cell].is_degenerate for cell in cells])
        look: dict[str, Any] = style(index) | {"marker": MARKERS[index % 5], "markersize": 5}
        for axes in panels:
            axes.plot(sizes, np.where(flawed, np.nan, heights), **look)
            axes.plot(sizes[flawed], heights[flawed], "x", color=look["color"])
        handles.append(Line2D([], [], label=structure, **look))
    handles = handles if len(structures) > 1 else []
    if any(candidate.is_degenerate for candidate in candidates.values()):
        handles.append(Line2D([], [], color="black", marker="x", linestyle="", label="degenerate"))
    label = ranking.label + " + penalty" * any(own.penalty for own in candidates.values())
    for axes in panels:
        chosen = axes.plot(
            order[0][0], values[0], "o", ms=14, mfc="none", mec="black", label="chosen"
        )
        axes.set(xlabel=plural(ranking.noun), ylabel=f"{label} (lower is better)")
        axes.locator_params(axis="x", integer=True)
        axes.ticklabel_format(axis="y", useOffset=False)
    if zooms:
        panels[1].set(
            ylim=(near[0] - np.ptp(near) / 10, near[-1] + np.ptp(near) / 10),
            title="The best, closer",
        )
    panels[0].set_title(
        f"The best is K = {order[0][0]}" + f", {order[0][1]}" * (len(structures) > 1)
    )
    return finish(figure, handles + chosen, "")


def _draw_scree(figure: Figure, ranking: ParallelRanking) -> Figure:
    figure.set_size_inches(8.5, 4.8)
    axes, k = figure.add_subplot(), ranking.order[0][0]
    lines = ranking.scree[:, : max(LEAST_EIGENVALUES, 2 * k)]
    looks: list[dict[str, Any]] = [
        {"marker": "o", "ms": 5},
        {"linestyle": ":"},
        {"linestyle": "--"},
    ]
    for index, (line, label) in enumerate(zip(lines, HEADINGS.values(), strict=True)):
        axes.plot(range(1, len(line) + 1), line, label=label, **style(index) | looks[index])
    axes.plot(k, lines[0, k - 1], "o", ms=14, mfc="none", mec="black", label="chosen")
    axes.set(xlabel=plural(ranking.noun), ylabel="eigenvalue", title=ranking.summary().heading)
    axes.locator_params(axis="x", integer=True)
    return finish(figure, list(axes.lines), "")
