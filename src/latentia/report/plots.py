"""A mixture as a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.data.table import Table
from latentia.fitting.density import GaussianDensity
from latentia.tree import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = np.array(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"])
DASHES = ("-", "--", ":")
MOST_POINTS, MOST_COLUMNS = 5000, 5
MOST_IN_LEGEND = len(COLOURS) * len(DASHES)
RADIUS_95 = np.sqrt(-2 * np.log(0.05))


def draw_mixture(
    figure: Figure, density: GaussianDensity, labels: Sequence[str], table: Table | None
) -> Figure:
    """For one column, each component and their sum over a histogram; for more, ellipses."""
    figure.set_layout_engine("constrained")
    shares = density.params["weights"]
    handles = [
        Line2D([], [], label=f"{k}: {share:.1%}", **_style(k))
        for k, share in enumerate(shares[:MOST_IN_LEGEND])
    ]
    if len(labels) == 1:
        figure.set_size_inches(7.5, 4.5)
        handles.append(draw_curves(axes := figure.add_subplot(), density, table))
        axes.set_xlabel(labels[0], parse_math=False)
        axes.set_ylabel("density")
        axes.set_title("Gaussian mixture" + (f" over {table.n_rows:,} rows" if table else ""))
    else:
        _draw_pairs(figure, density, labels, table)
    figure.legend(handles=handles, title="component", loc="outside right center", frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _style(k: int) -> dict[str, Any]:
    lap, colour = divmod(k, len(COLOURS))
    return {"color": str(COLOURS[colour]), "linestyle": DASHES[lap % len(DASHES)]}


def draw_curves(axes: Axes, density: GaussianDensity, table: Table | None) -> Line2D:
    """Returns the line of the sum."""
    means, deviations = density.params["means"], density.deviations()
    grid = (means + deviations * np.linspace(-4, 4, 161)).ravel()  # so no narrow peak is missed
    if table is not None:
        values = table.read()[0]
        edges = _bin_edges(values)
        axes.stairs(np.histogram(values, edges, density=True)[0], edges, fill=True, color="0.85")
        grid = np.r_[grid, edges]
    grid.sort()
    points = Table((grid[:, None],))
    total = np.exp(density.score_rows(points))
    for k, curve in enumerate(density.probabilities(points).T * total):
        axes.plot(grid, curve, **_style(k))
    return axes.plot(grid, total, color="black", linewidth=1.2, label="sum")[0]


def _bin_edges(values: Array) -> Array:
    """A bin spans whole steps of the data's rounding, or the bars would show a false comb."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        return np.array([distinct[0] - 0.5, distinct[0] + 0.5])
    n_bins = np.clip(2 * len(values) ** (1 / 3), 10, 100)
    favoured = distinct[counts >= counts.mean()]  # whole inches, say, among some tenths
    step = np.median(np.diff(favoured if len(favoured) >= 10 else distinct))
    width = np.ptp(distinct) / n_bins
    step = min(step, np.ptp(distinct) / 4)
    width = step * max(1, round(width / step))
    return np.asarray(
        distinct[0] - step / 2 + width * np.arange((np.ptp(distinct) + step / 2) // width + 2)
    )


def _draw_pairs(
    figure: Figure, density: GaussianDensity, labels: Sequence[str], table: Table | None
) -> None:
    means = density.params["means"]
    shown = _most_telling(density)
    size, title = len(shown) - 1, "Gaussian mixture, with 95% ellipses"
    figure.set_size_inches(max(7.5, 2.4 * size + 1.5), max(5.5, 2.4 * size))
    grid = figure.subplots(size, size, sharex="col", sharey="row", squeeze=False)
    if table is not None:
        rows = np.random.default_rng(0).choice(table.n_rows, min(table.n_rows, MOST_POINTS), False)
        points = table.read(rows)
        colours = COLOURS[density.labels(Table((points.T,))) % len(COLOURS)]
        title += f"\n{len(rows):,} of {table.n_rows:,} rows" * (len(rows) < table.n_rows)
    title += f"\nThe {len(shown)} of {len(labels)} columns that differ most" * (
        size + 1 < len(labels)
    )
    figure.suptitle(title)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = RADIUS_95 * np.stack([np.cos(angles), np.sin(angles)])
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            axes.remove()
            continue
        pair = [shown[column], shown[row + 1]]
        if table is not None:
            axes.scatter(*points[pair], c=colours, s=12 if len(rows) < 1000 else 4, alpha=0.5, lw=0)
        for k, (mean, covariance) in enumerate(
            zip(means, density.covariances_of(pair), strict=True)
        ):
            factor = np.linalg.cholesky(covariance)
            axes.plot(*(mean[pair, None] + factor @ circle), **_style(k))
            axes.plot(*mean[pair], "+", color="black")
        axes.set_xlabel(labels[pair[0]], parse_math=False)
        axes.set_ylabel(labels[pair[1]], parse_math=False)
        axes.label_outer()


def _most_telling(density: GaussianDensity) -> list[int]:
    """The columns with the most variance between components for that within them, in order."""
    shares, means = density.params["weights"], density.params["means"]
    ratios = shares @ (means - shares @ means) ** 2 / (shares @ density.deviations() ** 2)
    return sorted(np.argsort(-ratios, kind="stable")[:MOST_COLUMNS].tolist())
