"""The profile plot: a line for each component, down the items so that their names can be read."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from latentia.core.parameter_rows import ParameterRow
from latentia.core.plotting import marker, style
from latentia.core.tree import Array
from latentia.data.levels import MOST_ANSWERS
from latentia.models.common.tables import most_different
from latentia.models.disclosure import Withheld

MARKED = "profile"  # the id of axes in which components have markers
MOST_ROWS, TALL = 100, 30
STANDARDISED = "mean, in SDs from the overall mean"

type Item = list[ParameterRow]


class Block(NamedTuple):
    """Panels side by side, with the same rows."""

    labels: list[str]
    titles: list[str]
    cells: Array
    """(panels, rows, components, 1 or 4), as in a `ParameterRow`."""
    breaks: list[int]
    """The rows that no line joins to the one before."""
    measure: str
    note: str = ""

    @property
    def height(self) -> float:
        return 0.8 + len(self.labels) * float(np.clip(0.06 * self.cells.shape[2], 0.22, 0.45))

    @property
    def width(self) -> float:
        return 1.5 + 0.07 * max(map(len, self.labels)) + max(4.5, 1.3 * len(self.titles))


def blocks_of(lines: Sequence[ParameterRow], shares: Array, withheld: Withheld) -> list[Block]:
    items = [list(own) for _, own in groupby(withheld.lines(lines), lambda line: line.column)]
    means = [_standardised(own, shares, withheld) for own in items if own[0].parameter == "mean"]
    # Of two categories, one says all.
    items = [
        own[len(own) == 2 and own[0].column not in withheld.rare :]
        for own in items
        if own[0].parameter == "probability"
    ]
    scales = dict(_scales(items))
    taken = {own[0].column for each in scales.values() for own in each}
    rest = [line for own in items if own[0].column not in taken for line in own]
    lists = (means, STANDARDISED), (rest, "probability")
    return [
        *(_by_answer(answers, each) for answers, each in scales.items()),
        *(_listed(own, measure) for own, measure in lists if own),
    ]


def _standardised(item: Item, shares: Array, withheld: Withheld) -> ParameterRow:
    """By the components that are shown, or the overall mean would reveal the others."""
    mean, sd = item
    shares = shares[withheld.shown(len(shares))][: len(mean.cells)]
    centre = np.average(mean.cells[:, 0], weights=shares)
    variance = np.average(sd.cells[:, 0] ** 2 + (mean.cells[:, 0] - centre) ** 2, weights=shares)
    return mean._replace(cells=(mean.cells - centre) / (np.sqrt(variance) or 1))


def _scales(items: list[Item]) -> Iterator[tuple[tuple[str, ...], list[Item]]]:
    """Sets of answers that several items share. An item may lack some of them."""
    left = {i: tuple(str(line.detail) for line in own) for i, own in enumerate(items) if own[1:]}
    for answers in sorted(dict.fromkeys(left.values()), key=len, reverse=True):
        alike = [i for i, own in left.items() if set(own) <= set(answers)]
        if len(answers) <= MOST_ANSWERS and len(alike) > 2:
            left = {i: own for i, own in left.items() if i not in alike}
            yield answers, [items[i] for i in alike]


def _by_answer(answers: Sequence[str], items: list[Item]) -> Block:
    shown = items[:MOST_ROWS]
    cells = np.full((len(answers), len(shown), *items[0][0].cells.shape), np.nan)
    for row, item in enumerate(shown):
        for line in item:
            cells[answers.index(str(line.detail)), row] = line.cells
    note = f"The first {MOST_ROWS} of {len(items):,} items" * (len(items) > MOST_ROWS)
    labels = [_short(item[0].column, 50) for item in shown]
    return Block(labels, list(answers), cells, [], "probability", note)


def _listed(lines: list[ParameterRow], measure: str) -> Block:
    shown = most_different(lines, MOST_ROWS)
    note = f"The {MOST_ROWS} of {len(lines):,} that differ most" * (len(lines) > MOST_ROWS)
    sizes = np.array([len(list(own)) for _, own in groupby(line.column for line in shown)])
    breaks = sizes.cumsum()[:-1][(sizes[:-1] > 1) | (sizes[1:] > 1)]
    labels = [
        line._replace(
            column=_short(line.column, 45), detail=line.detail and _short(line.detail, 25)
        )
        for line in shown
    ]
    cells = np.array([[line.cells for line in shown]])
    return Block([own.label for own in labels], [""], cells, breaks.tolist(), measure, note)


def _short(name: str, most: int) -> str:
    """The items of a battery begin alike, so the end stays."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most // 3]}…{name[-(2 * most // 3) :]}"


def draw(figure: Figure, place: SubplotSpec, block: Block, components: list[int]) -> None:
    grid, rows = place.subgridspec(1, len(block.titles)), np.arange(len(block.labels))
    is_tall, is_split = len(rows) > TALL, len(block.titles) > 1
    for j, title in enumerate(block.titles):
        axes = figure.add_subplot(grid[j], gid=MARKED, ylim=(len(rows) - 0.5, -0.5))
        _draw_lines(
            axes, block.cells[j], block.breaks, components, 3.5 if is_split and is_tall else 5
        )
        axes.set_yticks(rows, block.labels if j == 0 else [""] * len(rows), parse_math=False)
        axes.tick_params(labelsize=9, left=False, labeltop=is_tall)
        axes.grid(axis="x", color="0.88")
        axes.set_title("\n".join(textwrap.wrap(_short(title, 36), 12)), fontsize=9)
        for row in rows[::2]:
            axes.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
        note = block.note * (j == len(block.titles) // 2)
        axes.set_xlabel(f"{block.measure}\n{note}".strip(), fontsize=9)
        if block.measure == STANDARDISED:
            axes.axvline(0, color="0.5", linewidth=0.8)
        elif is_split or axes.get_xlim()[1] > 0.3:
            axes.set_xlim(-0.04, 1.04)
        if is_split:
            axes.set_xticks([0, 0.5, 1], ["0", ".5", "1"])


def _draw_lines(
    axes: Axes, cells: Array, breaks: list[int], components: list[int], size: float
) -> None:
    n_rows, n_lines = cells.shape[:2]
    # Each component has a lane of its own, or equal values would hide each other.
    lanes = (np.arange(n_lines) - (n_lines - 1) / 2) * min(0.7 / n_lines, 0.22)
    for k, own, lane in zip(components, cells.swapaxes(0, 1), lanes, strict=False):
        places = np.arange(n_rows) + lane
        x, y = (np.insert(values, breaks, np.nan) for values in (own[:, 0], places))
        axes.plot(x, y, marker=marker(k), markersize=size, linewidth=1, **style(k))
        if own.shape[1] > 1:
            ends = np.c_[own[:, 2:], np.full(n_rows, np.nan)].ravel()
            axes.plot(ends, places.repeat(3), color=style(k)["color"], linewidth=2.2, alpha=0.4)
