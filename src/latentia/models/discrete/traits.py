"""What sets a component apart: its columns' averages, and their spreads."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.levels import recoded
from latentia.data.table import Key, Level, Table
from latentia.models.disclosure import Withheld

N_TRAITS, MOST_LEVELS = 3, 12
NOTABLE = 0.25  # standard deviations
NOTABLE_RATIO = 1.5  # of spreads
SPREADS = ("sd", "scale", "residual sd")


class Trait(NamedTuple):
    """A column's mean, or the share of one of its categories, in each component and overall."""

    column: str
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
    levels: Mapping[Key, Sequence[Level]],
    chances: Array,
    weights: Array,
    estimates: list[ParameterRow],
    withheld: Withheld,
) -> list[Trait]:
    """`levels` are the model's. Numbers that it takes for categories have no average."""
    sides = inputs.table, inputs.predictors, inputs.covariates
    tables = [table for table in sides if table and table.sparse is None]
    columns = {table.keys[j]: (table, j) for table in tables for j in range(table.n_columns)}
    traits = (
        own
        for key, pair in columns.items()
        for own in _averages(*pair, levels.get(key, ()), chances, weights, withheld)
    )
    means = {line.column: line.cells[:, 0] for line in estimates if line.parameter == "mean"}
    totals = weights @ chances
    totals[list(withheld.components)] = 0
    return [_as_estimated(own, means.get(own.name), totals) for own in traits if own.spread > 0]


def _averages(
    table: Table,
    j: int,
    levels: Sequence[Level],
    chances: Array,
    weights: Array,
    withheld: Withheld,
) -> Iterator[Trait]:
    levels = levels or table.levels.get(j, ())
    cells = recoded(table, j, levels) if levels else table.column(j)
    weights = weights * (cells >= 0 if levels else np.isfinite(cells))
    cells, seen = np.where(weights > 0, cells, 0), np.maximum(weights @ chances, 1e-300)
    lines = {table.label(j): cells}
    if levels:
        order = np.argsort(-np.bincount(cells.astype(np.intp), weights)).tolist()
        common = [c for c in order if withheld.may_name(table.label(j), levels[c])][:MOST_LEVELS]
        lines = {f"{table.label(j)} = {levels[code]}": cells == code for code in sorted(common)}
    is_seen = seen > 1e-6 * seen.sum() / len(cells)
    for name, line in lines.items():
        overall = weights @ line / seen.sum()
        spread = np.sqrt(weights @ (line - overall) ** 2 / seen.sum())
        means = np.where(is_seen, (weights * line) @ chances / seen, np.nan)
        yield Trait(table.label(j), name, means, overall, spread, bool(levels))


def _as_estimated(trait: Trait, means: Array | None, totals: Array) -> Trait:
    """Where cells are missing or censored, the model's mean is not that of those that are seen."""
    if means is None:
        return trait
    values = np.r_[means, trait.values[len(means) :]]  # zeros and noise have no estimate
    known = ~np.isnan(values)
    return trait._replace(values=values, overall=np.average(values[known], weights=totals[known]))


def about_columns(traits: list[Trait], shares: Array, nouns: str) -> Iterator[str]:
    """Those that tell most of the component, by η², or for categories by Cramér's V²."""
    strengths = {}
    for column, group in groupby(traits, lambda own: own.column):
        each = list(group)
        between = np.array([shares @ np.nan_to_num(t.values - t.overall) ** 2 for t in each])
        scales = [t.overall if t.is_share else t.spread**2 for t in each]
        most = max(min(len(each), int(np.count_nonzero(shares))) - 1, 1)
        strengths[column] = (between / scales).sum() / most / shares.sum()
    least = max(NOTABLE**2, max(strengths.values(), default=0) / 2)
    strong = [
        own for own in sorted(strengths, key=lambda c: -strengths[c]) if strengths[own] > least
    ]
    if 0 < len(strong := strong[:N_TRAITS]) < len(strengths):
        yield f"The {nouns} differ most in {text.series(strong)}."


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
            f"{text.plural(noun, len(line.cells) - 1)})."
        )
