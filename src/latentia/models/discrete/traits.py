"""What sets a component apart: its columns' averages, and their spreads."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.models.disclosure import Withheld

N_TRAITS, MOST_LEVELS = 3, 12
NOTABLE = 0.25  # standard deviations
NOTABLE_RATIO = 1.5  # of spreads
SPREADS = ("sd", "scale", "residual sd")


class Trait(NamedTuple):
    """A column's mean, or the share of one of its categories, in each component and overall."""

    name: str
    values: Array
    overall: float
    spread: float
    is_share: bool

    def shown(self, value: float) -> str:
        if np.isnan(value):
            return "-"
        return f"{value:.0%}" if self.is_share else text.number(value, self.spread)

    def words(self, k: int) -> str:
        how = "high" if self.values[k] > self.overall else "low"
        what = f"a {how} share of {self.name}" if self.is_share else f"{how} {self.name}"
        return f"{what} ({self.shown(self.values[k])}, against {self.shown(self.overall)} overall)"


def traits_of(
    inputs: Inputs,
    chances: Array,
    weights: Array,
    estimates: list[ParameterRow],
    withheld: Withheld,
) -> list[Trait]:
    sides = inputs.table, inputs.predictors, inputs.covariates
    tables = [table for table in sides if table and table.sparse is None]
    columns = {table.keys[j]: (table, j) for table in tables for j in range(table.n_columns)}
    traits = (
        own for pair in columns.values() for own in _averages(*pair, chances, weights, withheld)
    )
    means = {line.column: line.cells[:, 0] for line in estimates if line.parameter == "mean"}
    totals = weights @ chances
    totals[list(withheld.components)] = 0
    return [_as_estimated(own, means.get(own.name), totals) for own in traits if own.spread > 0]


def _averages(
    table: Table, j: int, chances: Array, weights: Array, withheld: Withheld
) -> Iterator[Trait]:
    cells, levels = table.column(j), table.levels.get(j, ())
    weights = weights * np.isfinite(cells)
    cells, seen = np.where(weights > 0, cells, 0), np.maximum(weights @ chances, 1e-300)
    lines = {table.label(j): cells}
    if levels:
        order = np.argsort(-np.bincount(cells.astype(np.intp), weights))
        common = [c for c in order if withheld.may_name(table.label(j), levels[c])][:MOST_LEVELS]
        lines = {f"{table.label(j)} = {levels[code]}": cells == code for code in sorted(common)}
    is_seen = seen > 1e-6 * seen.sum() / len(cells)
    for name, line in lines.items():
        overall = weights @ line / seen.sum()
        spread = np.sqrt(weights @ (line - overall) ** 2 / seen.sum())
        means = np.where(is_seen, (weights * line) @ chances / seen, np.nan)
        yield Trait(name, means, overall, spread, bool(levels))


def _as_estimated(trait: Trait, means: Array | None, totals: Array) -> Trait:
    """Where cells are missing or censored, the model's mean is not that of those that are seen."""
    if means is None:
        return trait
    values = np.r_[means, trait.values[len(means) :]]  # zeros and noise have no estimate
    known = ~np.isnan(values)
    return trait._replace(values=values, overall=np.average(values[known], weights=totals[known]))


def about_averages(traits: list[Trait], k: int) -> Iterator[str]:
    gaps = [((own.values[k] - own.overall) / own.spread, own) for own in traits]
    notable = [(gap, own) for gap, own in gaps if (gap if own.is_share else abs(gap)) > NOTABLE]
    if strongest := sorted(notable, key=lambda pair: -abs(pair[0]))[:N_TRAITS]:
        yield f"It has {text.series([own.words(k) for _, own in strongest])}."


def about_spread(estimates: list[ParameterRow], shares: Array, k: int, noun: str) -> Iterator[str]:
    """The column whose spread is least like that within the other components."""
    found = []
    for line in estimates:
        spreads = line.cells[:, 0]
        if line.parameter.startswith(SPREADS) and k < len(spreads) and spreads.all():
            others = np.delete(shares[: len(spreads)], k)
            if others.any():
                usual = np.sqrt(np.average(np.delete(spreads, k) ** 2, weights=others))
                found.append((max(spreads[k] / usual, usual / spreads[k]), usual, line))
    if found and (most := max(found, key=lambda own: own[0]))[0] > NOTABLE_RATIO:
        _, usual, line = most
        own, rest = (text.number(value, value) for value in (line.cells[k, 0], usual))
        yield (
            f"Its spread in {line.column} is {'wide' if line.cells[k, 0] > usual else 'narrow'} "
            f"({line.parameter} {own}, against {rest} in the other "
            f"{noun}{'s' * (len(line.cells) > 2)})."
        )
