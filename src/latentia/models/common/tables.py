"""An emission's estimates, as a summary prints them."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array
from latentia.data.dates import on_the_clock
from latentia.data.inputs import Inputs
from latentia.data.sequences import FIRST
from latentia.data.table import spelt
from latentia.inference.uncertainty import Uncertainty
from latentia.models.description import rows_table

MOST_PROBABILITIES, MOST_OF_CATEGORIES = 60, 300


def error_headings(errors: Uncertainty | None) -> list[str]:
    return ["SE", f"{errors.level * 100:g}% interval"] if errors else []


def emission_tables(
    lines: Sequence[ParameterRow], names: list[str], more: list[str], noun: str
) -> Iterator[Grid]:
    """`names` are the components', and `more` the headings that follow each estimate."""
    if lines[0].parameter == "probability":
        yield _probabilities(lines, names, noun)
        return
    if coefficients := [line for line in lines if line.is_coefficient]:
        yield coefficient_table(coefficients, names, ["coefficient", *more], noun)
    rest = groupby(lines[len(coefficients) :], lambda line: (line.column, line.parameter == "df"))
    columns = [list(own) for _, own in rest]
    for _, alike in groupby(columns, lambda own: [line.parameter for line in own]):
        grid = _side_by_side(list(alike), names, more, noun)
        yield grid if lines[0].column else [[first, *cells] for first, _, *cells in grid]


def dated_rows_table(inputs: Inputs, rows: Array, headings: list[str], lines: Grid) -> Grid:
    """With the rows' times, if they are steps of one sequence."""
    if (time := inputs.time) and np.count_nonzero(inputs.marks() == FIRST) == 1:
        times = map(spelt, on_the_clock(time.take(rows)).as_stored(0))
        headings = [time.label(0), *headings]
        lines = [[own, *line] for own, line in zip(times, lines, strict=True)]
    return rows_table(inputs.table, rows, headings, lines)


def p_value(cells: Array) -> float:
    """Wald's, for a coefficient of 0."""
    is_tested = len(cells) > 1 and cells[1] > 0
    return math.erfc(abs(cells[0] / cells[1]) / math.sqrt(2)) if is_tested else math.nan


def _scale(cells: Array) -> float:
    """What an estimate is printed to the third digit of."""
    size = abs(float(cells[0]))
    has_error = len(cells) > 1 and cells[1] > 0 and size
    return float(np.clip(size, cells[1] / 100, 10 * cells[1])) if has_error else size


def _side_by_side(
    columns: Sequence[Sequence[ParameterRow]], names: list[str], more: list[str], noun: str
) -> Grid:
    grid = [[noun, "column", *(cell for line in columns[0] for cell in (line.parameter, *more))]]
    for k in range(len(columns[0][0].cells)):
        for j, lines in enumerate(columns):
            spread = (
                lines[-1].cells[:, 0].min()
                if lines[-1].parameter.startswith(("sd", "scale"))
                else None
            )
            numbers = (
                text.estimate(line.cells[k], spread or _scale(line.cells[k])) for line in lines
            )
            grid.append(
                ["" if j else names[k], lines[0].column, *(c for cells in numbers for c in cells)]
            )
    return grid


def coefficient_table(
    lines: Sequence[ParameterRow], names: list[str], headings: list[str], noun: str
) -> Grid:
    has_errors = len(headings) > 1
    grid = [[noun, "term", *headings, *["p"] * has_errors]]
    for k in range(len(lines[0].cells)):
        for j, line in enumerate(lines):
            cells, p = line.cells[k], p_value(line.cells[k])
            scale = 10 * cells[1] if has_errors and cells[1] > 0 else abs(cells[0])
            shown = ["-" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"] * has_errors
            grid.append(["" if j else names[k], line.label, *text.estimate(cells, scale), *shown])
    return grid


def _probabilities(lines: Sequence[ParameterRow], names: list[str], noun: str) -> Grid:
    """With the components across the page, as latent classes are usually read."""
    shown = most_different(lines, MOST_OF_CATEGORIES if lines[0].detail else MOST_PROBABILITIES)
    digits = 3 if np.median([line.cells[:, 0].max() for line in shown]) > 0.05 else 5
    grid = [
        [
            "probability of",
            *(
                f"{noun} {name}" if name.isdigit() else name
                for name in names[: len(lines[0].cells)]
            ),
        ]
    ]
    grid += [[line.label, *(text.with_error(c, digits) for c in line.cells)] for line in shown]
    return grid + [[f"and {len(lines) - len(shown):,} more", *[""] * (len(grid[0]) - 1)]] * (
        len(shown) < len(lines)
    )


def most_different(lines: Sequence[ParameterRow], most: int) -> list[ParameterRow]:
    """Those that differ most between components, in their order."""
    values = np.array([line.cells[:, 0] for line in lines])
    values = np.sqrt(values) if lines[0].parameter == "probability" else values
    order = np.argsort(-np.ptp(values, axis=1) - 1e-3 * values.mean(axis=1), kind="stable")
    return [lines[i] for i in sorted(order[:most])]
