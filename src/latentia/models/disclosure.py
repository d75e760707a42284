"""What rests on so few rows that it tells of them: a report withholds it, and saving warns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array

FEWEST_ROWS = 5
DOMINANT = 0.9  # of a total, if the rows that give it are to stand for it

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# How messages give cells: as a list of values, or as a binomial column's largest count.
_CELLS = rf"(?<=the values ){_QUOTED}(?:(?:, | and ){_QUOTED})*|\(\S+ at most\)"


def are_few(n_rows: Array) -> Array:
    """To the nearest row, since probabilities that add up to 4.999 are five rows."""
    return np.asarray(n_rows < FEWEST_ROWS - 0.5)


def are_dominated(contributions: Array) -> Array:
    """For each line of (totals, rows), whether too few rows give nearly all of its total."""
    totals, largest = contributions.sum(axis=1), np.sort(contributions)[:, 1 - FEWEST_ROWS :]
    return np.asarray(largest.sum(axis=1) > DOMINANT * totals)


@dataclass(frozen=True)
class Withheld:
    """By default nothing, as suits the data's owner. Columns go by heading, and levels as text."""

    noun: str = "component"
    components: Mapping[int, str] = field(default_factory=dict)
    """The names of the small ones."""
    is_everything: bool = False
    labels: Mapping[int, str] = field(default_factory=dict)
    """The rare ones, by the component that each names."""
    rare: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Categories, by column."""
    common: frozenset[tuple[str, str]] | None = None
    """The columns and levels that may be named. The rows can have more than the model knows."""
    references: frozenset[str] = frozenset()
    """The columns whose coefficients are measured from a rare category."""
    is_certain: bool = True
    """False if rows that were not at hand might have cleared some of it."""

    def shown(self, n_components: int) -> list[int]:
        return [k for k in range(n_components) if k not in self.components]

    def names(self, names: Iterable[str]) -> list[str]:
        """Of all the components, with a number in place of a rare label."""
        return [f"#{k}" if k in self.labels else name for k, name in enumerate(names)]

    def may_name(self, column: str, level: object) -> bool:
        return self.common is None or (column, str(level)) in self.common

    def allows(self, line: ParameterRow) -> bool:
        is_relative = line.is_coefficient and line.column in (*self.references, "intercept")
        is_rare = line.detail in self.rare.get(line.column, ())
        return not (is_rare or (is_relative and self.references))

    def lines(self, lines: Iterable[ParameterRow]) -> list[ParameterRow]:
        """Those that it allows, with cells only for the components that are shown."""
        allowed = filter(self.allows, lines)
        return [line._replace(cells=line.cells[self.shown(len(line.cells))]) for line in allowed]

    def redacted(self, messages: Iterable[str]) -> list[str]:
        levels = (level for own in (self.labels.values(), *self.rare.values()) for level in own)
        secrets, mark = set(map(repr, levels)), "(withheld)"
        return [
            re.sub(_QUOTED, lambda found: mark if found[0] in secrets else found[0], message)
            for message in (re.sub(_CELLS, mark, own) for own in messages)
        ]

    @property
    def _rests(self) -> str:
        return f"{'rests' if self.is_certain else 'may rest'} on fewer than {FEWEST_ROWS} rows"

    def notice(self) -> str:
        """For a report. It is empty if nothing is withheld."""
        if self.is_everything:
            return f"The estimates are withheld, since each {self._rests}."
        names = [f"#{k}" if k in self.labels else name for k, name in self.components.items()]
        items = [text.listing(self.noun, names)] if names else []
        if self.labels:
            items.append(f"the label of {text.listing(self.noun, [f'#{k}' for k in self.labels])}")
        if self.rare:
            total = sum(map(len, self.rare.values()))
            categories = "1 category" if total == 1 else f"{total:,} categories"
            items.append(f"{categories} in {text.listing('column', list(map(repr, self.rare)))}")
        if self.references:
            columns = text.series(sorted(map(repr, self.references)))
            items.append(f"the intercept and coefficients measured from such a one in {columns}")
        return f"This page withholds what {self._rests}: {'; '.join(items)}." if items else ""

    def warning(self) -> str:
        """For whoever saves the model. It is empty if the file reveals none of this."""
        # Noise has no parameters but its share.
        names = [name for name in self.components.values() if name != "noise"]
        whose = "the model" if self.is_everything else text.listing(self.noun, names or [""])
        items = [f"the parameters of {whose}, which are nearly those rows' values"] * bool(names)
        if self.labels:
            items.append(f"the {text.listing('label', list(map(repr, self.labels.values())))}")
        each = [f"{level!r} in {column!r}" for column, own in self.rare.items() for level in own]
        items += [f"the {text.listing('value', each)}"] if each else []
        said = f"The saved model reveals what {self._rests}: {'; '.join(items)}."
        return f"{said} Share the file only with those who may see the data." if items else ""


NOTHING = Withheld()
