"""A mixture as a picture."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.core.parameter_rows import ParameterRow
from latentia.core.plotting import MOST_IN_LEGEND, finish, marker, style
from latentia.core.tree import Tree
from latentia.data.inputs import Inputs
from latentia.families.gaussian.emission import GaussianEmission
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import most_different
from latentia.models.disclosure import Withheld
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.mixture import panels
from latentia.models.mixture.design_panels import draw_lines, draw_means, draw_shares

MOST_PAIRED, MOST_PANELS, MOST_OF_DESIGN, MOST_PROBABILITIES = 5, 12, 3, 30
RADIUS_95 = np.sqrt(-2 * np.log(0.05))


def draw_mixture(
    figure: Figure,
    structure: DiscreteStructure[Any],
    inputs: Inputs | None,
    title: str,
    withheld: Withheld,
    errors: Uncertainty | None = None,
) -> Figure:
    """Ellipses for Gaussian columns alone, and otherwise a panel for each column."""
    emission = structure.emissions.first
    heading = title + (f", {inputs.n_rows:,} rows" if inputs else "")
    if (
        len(structure.emissions.each) == 1
        and type(emission) is GaussianEmission
        and emission.d > 1
        and not structure.covariates
    ):
        heading += _draw_pairs(figure, structure, emission, inputs, withheld)
    else:
        heading += _draw_panels(figure, structure, inputs, withheld, errors)
    figure.suptitle(heading, parse_math=False)
    return finish(figure, _legend(figure, structure, withheld), "component")


def _legend(figure: Figure, structure: DiscreteStructure[Any], withheld: Withheld) -> list[Line2D]:
    """Each component's line, its marker, or both: whichever the panels use."""
    is_marked = [axes.get_gid() == panels.MARKED for axes in figure.axes]
    names, handles = withheld.names(structure.component_names), []
    for k in withheld.shown(len(names))[:MOST_IN_LEGEND]:
        look: dict[str, Any] = style(k) | {"marker": marker(k) if any(is_marked) else ""}
        look |= {"linestyle": ""} if all(is_marked) else {}
        handles.append(Line2D([], [], label=f"{names[k]}: {structure.shares[k]:.1%}", **look))
    if any(axes.get_ylabel() in ("density", "probability") for axes in figure.axes):
        handles.append(Line2D([], [], color="black", linewidth=1.2, label="sum"))
    return handles


def _draw_panels(
    figure: Figure,
    structure: DiscreteStructure[Any],
    inputs: Inputs | None,
    withheld: Withheld,
    errors: Uncertainty | None,
) -> str:
    """Returns what the title must add."""
    some = inputs and panels.some_rows(inputs)
    cells: Tree = {
        name: values[..., None] for name, values in structure.publish(structure.params).items()
    }
    drawers: list[Callable[..., None]] = []
    probabilities: list[ParameterRow] = []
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
        elif (lines := list(emission.parameter_rows(cells, pairs=False)))[
            0
        ].parameter == "probability":
            of_two = {
                (name, str(own[0]))
                for name, own in zip(emission.headings, emission.levels, strict=False)
                if len(own) == 2 and name not in withheld.rare
            }
            lines = withheld.lines(lines)
            probabilities += [line for line in lines if (line.column, line.detail) not in of_two]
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
    said += (
        f"\nThe {MOST_PROBABILITIES} of {len(probabilities):,} probabilities that differ most"
        * (len(probabilities) > MOST_PROBABILITIES)
    )
    drawers = drawers[:MOST_PANELS]
    if design := structure.covariates:
        drawers += [
            partial(draw_shares, structure=structure, design=design, column=j, inputs=some)
            for j in range(min(len(design.keys), MOST_OF_DESIGN))
        ]
    shown = most_different(probabilities, MOST_PROBABILITIES) if probabilities else []
    across = min(len(drawers), 2 if len(drawers) == 4 or (shown and len(drawers) < 7) else 3)
    down = math.ceil(len(drawers) / across) if drawers else 1
    figure.set_size_inches(
        max(7.5, 3.4 * across + 4 * bool(shown) + 1.5),
        max(4.5, 2.7 * down, 1.2 + np.clip(0.1 * structure.emissions.size, 0.22, 0.5) * len(shown)),
    )
    grid = figure.add_gridspec(down, max(across + bool(shown), 1))
    for index, draw in enumerate(drawers):
        draw(figure.add_subplot(grid[divmod(index, across)]), withheld=withheld)
    if shown:
        panels.draw_probabilities(
            figure.add_subplot(grid[:, -1]), shown, withheld.shown(structure.emissions.size)
        )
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
    means, shares = means[drawn], structure.shares[drawn] / structure.shares[drawn].sum()
    # The most variance between components for that within them.
    ratios = (
        shares
        @ (means - shares @ means) ** 2
        / (shares @ emission.variances(structure.params)[drawn])
    )
    shown = sorted(np.argsort(-ratios, kind="stable")[:MOST_PAIRED].tolist())
    size, said = len(shown) - 1, "\n95% ellipses"
    figure.set_size_inches(max(7.5, 2.4 * size + 1.5), max(5.5, 2.4 * size))
    grid = figure.subplots(size, size, sharex="col", sharey="row", squeeze=False)
    if len(shown) < len(labels):
        some_of = f"{len(shown)} of {len(labels)} columns"
        said += f" in the {some_of} that differ most" if len(means) > 1 else f" in {some_of}"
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
