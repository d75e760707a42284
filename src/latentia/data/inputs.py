"""Everything that a fit takes for each row: the modelled columns, and what stands beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from latentia.data.frames import as_table
from latentia.data.sequences import from_ids, from_lengths, marks_of
from latentia.data.table import LARGEST_VALUE, Table
from latentia.errors import InputError, InputTypeError
from latentia.tree import Array

SIDES = ("sample_weight", "labels", "covariates", "sequences", "lengths")


@dataclass(frozen=True)
class Inputs:
    table: Table
    """What is modelled, with the row weights. For a regression, the response."""
    predictors: Table | None = None
    covariates: Table | None = None
    labels: Table | None = None
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of `SIDES` that were given as columns of X."""
    sequences: Array | None = None
    """Each row's sequence, as a number."""

    @property
    def features(self) -> Table:
        """The user's X."""
        return self.predictors or self.table

    def take(self, rows: Array) -> "Inputs":
        sides = self.predictors, self.covariates, self.labels
        predictors, covariates, labels = (side and side.take(rows) for side in sides)
        sequences = None if self.sequences is None else self.sequences[rows]
        return Inputs(self.table.take(rows), predictors, covariates, labels, self.named, sequences)

    def marks(self) -> Array:
        """Not 0 where a sequence begins. With no `sequences`, all the rows are one."""
        return marks_of(
            np.zeros(self.table.n_rows, bool) if self.sequences is None else self.sequences
        )

    def counted(self) -> "Inputs":
        """Without the rows of weight 0, which must not even set a range or a category."""
        weights = self.table.weights
        return self if weights is None or weights.all() else self.take(np.flatnonzero(weights))


def gather(X: Any, y: Any = None, *, mixed: bool = True, **sides: Any) -> Inputs:
    """Each of `SIDES` is values for each row, or the names of columns of X. `y` is a response."""
    if unknown := sides.keys() - SIDES:
        raise InputTypeError(
            f"There is no keyword {min(unknown)!r}. There are: {', '.join(SIDES)}."
        )
    lengths = sides.pop("lengths", None)
    table = as_table(X, mixed=mixed or any(map(_is_text, sides.values())))
    named = {side: names for side, given in sides.items() if (names := _names(side, given, table))}
    found = {
        side: _side(side, given, table)
        for side, given in sides.items()
        if given is not None and side not in named
    }
    for side, names in named.items():
        if absent := [name for name in names if name not in table.keys]:
            raise InputError(f"{side} names the column {absent[0]!r}, which X does not have.")
        found[side] = table.select([table.keys.index(name) for name in names])
    if taken := {name for names in named.values() for name in names}:
        table = without(table, taken)
    weights = _weights(found["sample_weight"]) if "sample_weight" in found else None
    modelled, predictors = (table, None) if y is None else (_side("y", y, table), table)
    if "labels" in found and found["labels"].n_columns != 1:
        raise InputError(f"labels must be one column, not {found['labels'].n_columns}.")
    modelled = modelled if weights is None else replace(modelled, weights=weights)
    if lengths is not None and "sequences" in found:
        raise InputError("Give lengths or sequences, and not both.")
    sequences = from_ids(found["sequences"]) if "sequences" in found else None
    sequences = sequences if lengths is None else from_lengths(lengths, table.n_rows)
    return Inputs(
        modelled, predictors, found.get("covariates"), found.get("labels"), named, sequences
    )


def without(table: Table, names: set[str]) -> Table:
    if not (rest := [j for j, key in enumerate(table.keys) if key not in names]):
        raise InputError("X has no columns left, once the weights, labels and covariates are out.")
    return table.select(rest)


def _names(side: str, given: Any, table: Table) -> list[str]:
    """A list of text is values if it has one for each row, and they are not all columns."""
    if isinstance(given, str):
        return [given]
    if side != "covariates" or not _is_text(given):
        return []
    return list(given) if len(given) != table.n_rows or set(given) <= set(table.keys) else []


def _is_text(given: Any) -> bool:
    return isinstance(given, str | list | tuple) and all(isinstance(part, str) for part in given)


def _side(name: str, given: Any, rows: Table) -> Table:
    try:
        table = as_table(given, mixed=True)
    except InputError as error:
        raise type(error)(f"In {name}: {error}") from None
    if table.sparse is not None or table.n_rows != rows.n_rows:
        raise InputError(
            f"{name} must be dense, with one row for each of X's {rows.n_rows:,}, and has "
            f"{table.n_rows:,}."
        )
    if table.names is None and table.n_columns == 1:
        table = replace(table, names=(name,))
    return replace(table, lines=rows.lines, line_noun=rows.line_noun)


def _weights(table: Table) -> Array:
    if table.n_columns != 1:
        raise InputError(f"sample_weight must be one column, not {table.n_columns}.")
    values = table.numbers().read()
    table.refuse(
        ~((values >= 0) & (values <= LARGEST_VALUE)),
        "is no weight: each must be a finite number from 0 up.",
    )
    if not values.any():
        raise InputError("Every weight is zero, so there is nothing to fit.")
    return np.asarray(values[0])
