"""Pictures of a chain and of a factor model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import heading
from latentia.fitting.density import Density
from latentia.report.latent_tables import best_explained, loading_label, standard_units
from latentia.report.style import COLOURS, MOST_IN_LEGEND, finish
from latentia.report.summary import title

MOST_STEPS, MOST_SERIES, MOST_LOADINGS, MOST_FACTORS, MOST_WRITTEN = 2000, 4, 40, 12, 10


def draw_chain(figure: Figure, density: Density, inputs: Inputs | None) -> Figure:
    """The first steps, coloured by their most probable path, beside the transitions."""
    schema, names = density.schema, density.schema.component_names
    colours = COLOURS[np.arange(len(names)) % len(COLOURS)]
    n_series = 0 if inputs is None else min(inputs.table.n_columns, MOST_SERIES)
    figure.set_size_inches(12 if inputs else 6.5, max(4.5, 1.7 * n_series + 2))
    grid = figure.add_gridspec(n_series + 1, 3 if inputs else 1, height_ratios=[2] * n_series + [1])
    axes = figure.add_subplot(grid[:, -1])
    _draw_matrix(axes, density.params["transmat"], names, names, "Greys", (0, 1))
    axes.set(xlabel="to state", ylabel="from state", aspect="equal")
    said = title(schema)
    if inputs is not None:
        n = min(inputs.table.n_rows, MOST_STEPS)
        said += (
            f", the first {n:,} of {inputs.table.n_rows:,} steps"
            if n < inputs.table.n_rows
            else f", {n:,} steps"
        )
        path, chances = density.labels(inputs)[:n], density.probabilities(inputs)[:n]
        below = figure.add_subplot(grid[-1, :2], xlabel="step", ylabel="probability", ylim=(0, 1))
        below.stackplot(range(n), chances.T, colors=colours, step="mid", linewidth=0)
        for j in range(n_series):
            axes = figure.add_subplot(grid[j, :2], sharex=below, ylabel=heading(schema.keys[j]))
            _draw_steps(axes, inputs.take(np.arange(n)), j, path, colours)
        below.set_xlim(-0.5, n - 0.5)
    shares = density.params["weights"]
    handles = [
        Patch(color=c, label=f"{name}: {s:.1%}")
        for c, name, s in zip(colours, names, shares, strict=True)
    ]
    figure.suptitle(said)
    return finish(figure, handles[:MOST_IN_LEGEND], "state")


def _draw_steps(axes: Axes, inputs: Inputs, column: int, path: Array, colours: Array) -> None:
    values, levels = inputs.table.column(column), inputs.table.levels.get(column, ())
    axes.plot(values, "." if levels else ".-", color="0.15", linewidth=0.6, markersize=2.5)
    if 0 < len(levels) <= MOST_WRITTEN:
        axes.set_yticks(range(len(levels)), [str(level)[:20] for level in levels], parse_math=False)
    axes.imshow(
        path[None], ListedColormap(colours.tolist()), vmin=-0.5, vmax=len(colours) - 0.5, alpha=0.3,
        aspect="auto", interpolation="nearest", extent=(-0.5, len(path) - 0.5, *axes.get_ylim()),
    )  # fmt: skip
    if len(beginnings := np.flatnonzero(inputs.marks())[1:]) <= 100:
        axes.vlines(beginnings - 0.5, *axes.get_ylim(), color="white", linewidth=1.5)
    axes.tick_params(labelbottom=False)


def draw_loadings(figure: Figure, density: Density) -> Figure:
    shown, headings = best_explained(density, MOST_LOADINGS), density.schema.parts[0].headings
    loadings = (density.publish()["components"] / standard_units(density))[:MOST_FACTORS, shown].T
    figure.set_size_inches(max(6, 3.5 + 0.7 * loadings.shape[1]), max(3.5, 1.6 + 0.26 * len(shown)))
    axes, reach = figure.add_subplot(xlabel="factor"), max(1, np.abs(loadings).max())
    factors = [str(f) for f in range(loadings.shape[1])]
    _draw_matrix(axes, loadings, [headings[j] for j in shown], factors, "RdBu", (-reach, reach))
    figure.colorbar(axes.images[0], label=loading_label(density))
    some = f"\nThe {len(shown)} of {len(headings):,} columns that they explain best"
    figure.suptitle(title(density.schema) + some * (len(shown) < len(headings)))
    return figure


def _draw_matrix(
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
