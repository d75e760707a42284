"""What a structure says of a fit, for summaries, reports and `--json`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core.text import Grid
from latentia.core.tree import Array
from latentia.data.table import Table
from latentia.inference.uncertainty import Uncertainty
from latentia.models.disclosure import Withheld

N_LISTED = 8  # rows
MOST_DESCRIBED = 12  # components, factors or parts


class Description(ABC):
    """Without the fitted rows, it tells only what the parameters do."""

    @abstractmethod
    def title(self) -> str:
        """The model and its size, in a few words."""

    @abstractmethod
    def tables(self, errors: Uncertainty | None) -> Iterable[Grid]:
        """The estimates, as a summary prints them."""

    @abstractmethod
    def notes(self, errors: Uncertainty | None) -> Iterable[str]:
        """The sentences under those tables, apart from the warnings."""

    @abstractmethod
    def columns(self, errors: Uncertainty | None) -> dict[str, Any]:
        """The estimates, as the columns of a frame."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """The estimates and their labels, for JSON."""

    @abstractmethod
    def headline(self) -> str:
        """The finding, in one sentence."""

    @abstractmethod
    def points(self) -> Iterator[str]:
        """A sentence or two on each component."""

    @abstractmethod
    def draw(self, figure: Figure) -> Figure:
        """The main picture."""

    @abstractmethod
    def disclosive(self) -> Withheld:
        """What rests on too few rows to be handed on."""

    def profiles(self) -> Grid | None:
        """The columns' averages in each component."""
        return None

    def uncertain(self) -> Grid | None:
        """The rows whose component is most in doubt."""
        return None

    def outlying(self) -> Grid | None:
        """The rows that fit worst."""
        return None


def lowest_rows(values: Array) -> Array:
    rows = np.argpartition(values, min(N_LISTED, len(values)) - 1)[:N_LISTED]
    return np.asarray(rows[np.lexsort([rows, values[rows]])])


def rows_table(table: Table, rows: Array, headings: list[str], lines: Grid) -> Grid:
    """Rows go by number alone, as the page is for people who may have no right to their cells."""
    numbered = ([table.number(row), *line] for row, line in zip(rows, lines, strict=True))
    return [[table.row_noun, *headings], *numbered]


def largest(values: Array, count: int) -> list[int]:
    """The places of the largest values above 0."""
    return [j for j in np.argsort(-values, kind="stable")[:count].tolist() if values[j] > 0]
