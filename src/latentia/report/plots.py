"""A mixture as a picture."""

import math
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Tree
from latentia.data.inputs import Inputs
from latentia.families.gaussian.emission import GaussianEmission
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.report import panels
from latentia.report.latent_plots import draw_chain, draw_loadings
from latentia.report.nmf_plots import draw_parts
from latentia.report.style import MOST_IN_LEGEND, finish, marker, style, with_fonts
from latentia.report.summary import most_different, title

MOST_PAIRED, MOST_PANELS, MOST_OF_DESIGN, MOST_PROBABILITIES = 5, 12, 3, 30
RADIUS_95 = np.sqrt(-2 * np.log(0.05))


def draw_fit(figure: Figure, fit: MixtureFit | NMFFit, inputs: Inputs | None) -> Figure:
    drawn = (
        draw_parts(figure, fit)
        if isinstance(fit, NMFFit)
        else _draw_model(figure, fit.density, inputs)
    )
    return with_fonts(drawn)


def _draw_model(figure: Figure, density: Density, inputs: Inputs | None) -> Figure:
    figure.set_layout_engine("constrained")
    if density.schema.is_factor_model:
        return draw_loadings(figure, density)
    return (draw_chain if density.schema.is_chain else _draw_mixture)(figure, density, inputs)


def _draw_mixture(figure: Figure, density: Density, inputs: Inputs | None) -> Figure:
    """Ellipses for Gaussian columns alone, and otherwise a panel for each column."""
    schema, inputs, part = density.schema, inputs and inputs.counted(), density.schema.parts[0]
    heading = title(schema) + (f", {inputs.n_rows:,} rows" if inputs else "")
    if (
        len(schema.parts) == 1
        and type(part) is GaussianEmission
        and part.d > 1
        and not schema.covariates
    ):
        heading += _draw_pairs(figure, density, part, inputs)
    else:
        heading += _draw_panels(figure, density, inputs)
    figure.suptitle(heading, parse_math=False)
    return finish(figure, _legend(figure, density), "component")


def _legend(figure: Figure, density: Density) -> list[Line2D]:
    """Each component's line, its marker, or both: whichever the panels use."""
    is_marked = [axes.get_gid() == panels.MARKED for axes in figure.axes]
    pairs = zip(density.schema.component_names, density.params["weights"], strict=True)
    handles = []
    for k, (name, share) in enumerate(islice(pairs, MOST_IN_LEGEND)):
        look: dict[str, Any] = style(k) | {"marker": marker(k) if any(is_marked) else ""}
        look |= {"linestyle": ""} if all(is_marked) else {}
        handles.append(Line2D([], [], label=f"{name}: {share:.1%}", **look))
    if any(axes.get_ylabel() in ("density", "probability") for axes in figure.axes):
        handles.append(Line2D([], [], color="black", linewidth=1.2, label="sum"))
    return handles


def _draw_panels(figure: Figure, density: Density, inputs: Inputs | None) -> str:
    """Returns what the title must add."""
    schema, some = density.schema, inputs and panels.some_rows(inputs)
    cells: Tree = {name: values[..., None] for name, values in density.publish().items()}
    drawers: list[Callable[[Axes], None]] = []
    probabilities: list[ParameterRow] = []
    for part in schema.parts:
        if design := getattr(part, "design", None):
            drawers += [
                partial(panels.draw_lines, density=density, design=design, column=j, inputs=some)
                for j in range(len(design.keys))
            ]
        elif (lines := list(part.parameter_rows(cells, pairs=False)))[0].parameter == "probability":
            of_two = {
                (name, str(own[0]))
                for name, own in zip(part.headings, part.levels, strict=False)
                if len(own) == 2
            }
            probabilities += [line for line in lines if (line.column, line.detail) not in of_two]
        else:
            columns = part.columns[:1] if part.family == "censored" else part.columns
            drawers += [
                partial(panels.draw_curves, density=density, inputs=inputs, column=j)
                for j in columns
            ]
    said = f"\nThe first {MOST_PANELS} of {len(drawers)} columns" * (len(drawers) > MOST_PANELS)
    said += "\nOther predictors are at their averages" * (schema.is_regression and len(drawers) > 1)
    said += (
        f"\nThe {MOST_PROBABILITIES} of {len(probabilities):,} probabilities that differ most"
        * (len(probabilities) > MOST_PROBABILITIES)
    )
    drawers = drawers[:MOST_PANELS]
    if design := schema.covariates:
        drawers += [
            partial(panels.draw_shares, density=density, design=design, column=j, inputs=some)
            for j in range(min(len(design.keys), MOST_OF_DESIGN))
        ]
    shown = most_different(probabilities, MOST_PROBABILITIES) if probabilities else []
    across = min(len(drawers), 2 if len(drawers) == 4 or (shown and len(drawers) < 7) else 3)
    down = math.ceil(len(drawers) / across) if drawers else 1
    figure.set_size_inches(
        max(7.5, 3.4 * across + 4 * bool(shown) + 1.5),
        max(4.5, 2.7 * down, 1.2 + np.clip(0.1 * density.size, 0.22, 0.5) * len(shown)),
    )
    grid = figure.add_gridspec(down, across + bool(shown))
    for index, draw in enumerate(drawers):
        draw(figure.add_subplot(grid[divmod(index, across)]))
    if shown:
        panels.draw_probabilities(figure.add_subplot(grid[:, -1]), shown)
    return said


def _draw_pairs(
    figure: Figure, density: Density, part: GaussianEmission, inputs: Inputs | None
) -> str:
    means, labels = part.embedded(density.params)["means"], part.headings
    shares = density.params["weights"][: len(means)] / density.params["weights"][: len(means)].sum()
    # The most variance between components for that within them.
    ratios = shares @ (means - shares @ means) ** 2 / (shares @ part.variances(density.params))
    shown = sorted(np.argsort(-ratios, kind="stable")[:MOST_PAIRED].tolist())
    size, said = len(shown) - 1, "\n95% ellipses"
    figure.set_size_inches(max(7.5, 2.4 * size + 1.5), max(5.5, 2.4 * size))
    grid = figure.subplots(size, size, sharex="col", sharey="row", squeeze=False)
    if len(shown) < len(labels):
        some_of = f"{len(shown)} of {len(labels)} columns"
        said += f" in the {some_of} that differ most" if len(means) > 1 else f" in {some_of}"
    if inputs is not None:
        some = panels.some_rows(inputs)
        points, components = part.values(some).read(), density.labels(some)
        said += f", over {len(components):,} of the rows" * (len(components) < inputs.n_rows)
        said += "\nA panel leaves out the rows that lack either of its columns" * bool(
            np.isnan(points[shown]).any()
        )
    angles, covariances = (
        np.linspace(0, 2 * np.pi, 100),
        part.matrices(density.params, "covariances", shown),
    )
    circle = RADIUS_95 * np.stack([np.cos(angles), np.sin(angles)])
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            axes.remove()
            continue
        pair, places = [shown[column], shown[row + 1]], np.ix_([column, row + 1], [column, row + 1])
        if inputs is not None:
            panels.scatter(axes, points[pair[0]], points[pair[1]], components)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            axes.plot(
                *(mean[pair, None] + np.linalg.cholesky(covariance[places]) @ circle), **style(k)
            )
            axes.plot(*mean[pair], "+", color="black")
        axes.set(xlabel=labels[pair[0]], ylabel=labels[pair[1]])
        axes.label_outer()
    return said
