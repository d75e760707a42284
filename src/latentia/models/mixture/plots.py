"""A mixture as a picture."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.core.plotting import MOST_IN_LEGEND, finish, marker, style
from latentia.data.inputs import Inputs
from latentia.families.gaussian.emission import GaussianEmission
from latentia.inference.uncertainty import Uncertainty
from latentia.models.disclosure import Withheld
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.mixture import panels, profile_plot
from latentia.models.mixture.design_panels import draw_lines, draw_means, draw_shares

MOST_PAIRED, MOST_PANELS, MOST_OF_DESIGN = 5, 12, 3
RADIUS_95 = np.sqrt(-2 * np.log(0.05))


def draw_mixture(
    figure: Figure,
    structure: DiscreteStructure[Any],
    inputs: Inputs | None,
    title: str,
    withheld: Withheld,
    errors: Callable[[], Uncertainty | None],
) -> Figure:
    """Ellipses for a few Gaussian columns alone, and otherwise panels and profiles."""
    emission = structure.emissions.first
    heading = title + (f", {inputs.n_rows:,} rows" if inputs else "")
    if (
        len(structure.emissions.each) == 1
        and type(emission) is GaussianEmission
        and emission.d > 1
        and not (structure.covariates or _has_many_means(structure, withheld))
    ):
        heading += _draw_pairs(figure, structure, emission, inputs, withheld)
    else:
        heading += _draw_panels(figure, structure, inputs, withheld, errors)
    figure.suptitle(heading, parse_math=False)
    return finish(figure, _legend(figure, structure, withheld), structure.noun)


def _has_many_means(structure: DiscreteStructure[Any], withheld: Withheld) -> bool:
    """Whether to draw the Gaussian columns as profiles, which compare components."""
    widths = (own.d for own in structure.emissions if type(own) is GaussianEmission)
    return sum(widths) > MOST_PAIRED and len(withheld.shown(structure.n_components)) > 1


def _legend(figure: Figure, structure: DiscreteStructure[Any], withheld: Withheld) -> list[Line2D]:
    is_marked = any(axes.get_gid() == profile_plot.MARKED for axes in figure.axes)
    names, handles = withheld.names(structure.component_names), []
    for k in withheld.shown(len(names))[:MOST_IN_LEGEND]:
        look: dict[str, Any] = style(k) | {"marker": marker(k) if is_marked else ""}
        handles.append(Line2D([], [], label=f"{names[k]}: {structure.shares[k]:.1%}", **look))
    if any(axes.get_ylabel() in ("density", "probability") for axes in figure.axes):
        handles.append(Line2D([], [], color="black", linewidth=1.2, label="sum"))
    return handles


def _draw_panels(
    figure: Figure,
    structure: DiscreteStructure[Any],
    inputs: Inputs | None,
    withheld: Withheld,
    find_errors: Callable[[], Uncertainty | None],
) -> str:
    """Returns what the title must add."""
    some = inputs and panels.some_rows(inputs)
    cells = {n: values[..., None] for n, values in structure.publish(structure.params).items()}
    errors = find_errors() if structure.subjects and structure.emissions.first.design else None
    has_means, profiled = _has_many_means(structure, withheld), []
    drawers: list[Callable[..., None]] = []
    for emission in structure.emissions:
        if design := emission.design:
            drawers += [
                partial(
                    draw_lines,
                    structure=structure,
                    design=design,
                    column=j,
                    inputs=some,
                    errors=errors,
                )
                for j in range(len(design.keys))
            ]
            if not design.keys:
                drawers.append(partial(draw_means, structure=structure, inputs=some))
        elif next(emission.parameter_rows(cells)).parameter == "probability" or (
            has_means and type(emission) is GaussianEmission
        ):
            profiled.append(emission)
        else:
            columns = emission.columns[:1] if emission.is_interval else emission.columns
            drawers += [
                partial(panels.draw_curves, structure=structure, inputs=inputs, column=j)
                for j in columns
            ]
    said = f"\nThe first {MOST_PANELS} of {len(drawers)} columns" * (len(drawers) > MOST_PANELS)
    if structure.subjects and "y" in structure.accepts:
        parts = ["95% intervals of the means"] * bool(errors and structure.features)
        if some and (n_shown := len(some.grouping.firsts)) < structure.subjects.n_subjects:
            parts.append(f"{n_shown:,} of the subjects")
        said += f"\nWith {' and '.join(parts)}" * bool(parts)
    said += "\nOther predictors are at their averages" * (
        "y" in structure.accepts and len(drawers) > 1
    )
    if profiled and (errors := find_errors()):
        cells = {name: errors.cells(name) for name in errors.estimates}
        said += f"\nWith {errors.level * 100:g}% intervals"
    lines = [line for own in profiled for line in own.parameter_rows(cells, pairs=False)]
    blocks = profile_plot.blocks_of(lines, structure.shares, withheld)
    drawers = drawers[:MOST_PANELS]
    if design := structure.covariates:
        drawers += [
            partial(draw_shares, structure=structure, design=design, column=j, inputs=some)
            for j in range(min(len(design.keys), MOST_OF_DESIGN))
        ]
    across = min(len(drawers), 2 if len(drawers) == 4 else 3)
    down = math.ceil(len(drawers) / across) if drawers else 0
    heights = [2.7 * down] * bool(down) + [block.height for block in blocks] or [1]
    width = max([7.5, 3.4 * across + 1.5, *(block.width for block in blocks)])
    figure.set_size_inches(width, max(4.5, sum(heights) + 0.6 * bool(blocks)))
    bands = figure.add_gridspec(len(heights), height_ratios=heights)
    if drawers:
        grid = bands[0].subgridspec(down, across)
        for index, draw in enumerate(drawers):
            draw(figure.add_subplot(grid[index]), withheld=withheld)
    for index, block in enumerate(blocks, bool(down)):
        profile_plot.draw(figure, bands[index], block, withheld.shown(structure.emissions.size))
    return said


def _draw_pairs(
    figure: Figure,
    structure: DiscreteStructure[Any],
    emission: GaussianEmission,
    inputs: Inputs | None,
    withheld: Withheld,
) -> str:
    means, labels = emission.embedded(structure.params)["means"], emission.headings
    drawn = withheld.shown(len(means))
    means, shown = means[drawn], list(range(min(len(labels), MOST_PAIRED)))
    size, said = len(shown) - 1, "\n95% ellipses"
    figure.set_size_inches(max(7.5, 2.4 * size + 1.5), max(5.5, 2.4 * size))
    grid = figure.subplots(size, size, sharex="col", sharey="row", squeeze=False)
    if len(shown) < len(labels):
        said += f" in {len(shown)} of {len(labels)} columns"
    if inputs is not None:
        some = panels.some_rows(inputs)
        points, components = emission.values(some).read(), structure.labels(some)
        said += f", over {len(components):,} of the rows" * (len(components) < inputs.n_rows)
        said += "\nA panel leaves out the rows that lack either of its columns" * bool(
            np.isnan(points[shown]).any()
        )
    angles = np.linspace(0, 2 * np.pi, 100)
    covariances = emission.matrices(structure.params, "covariances", shown)[drawn]
    circle = RADIUS_95 * np.stack([np.cos(angles), np.sin(angles)])
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            axes.remove()
            continue
        pair, places = [shown[column], shown[row + 1]], np.ix_([column, row + 1], [column, row + 1])
        if inputs is not None:
            panels.scatter(axes, points[pair[0]], points[pair[1]], components)
        for k, mean, covariance in zip(drawn, means, covariances, strict=True):
            axes.plot(
                *(mean[pair, None] + np.linalg.cholesky(covariance[places]) @ circle), **style(k)
            )
            axes.plot(*mean[pair], "+", color="black")
        axes.set(xlabel=labels[pair[0]], ylabel=labels[pair[1]])
        axes.label_outer()
    return said
