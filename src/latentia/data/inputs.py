"""Everything that a fit takes for each row: the modelled columns, and what stands beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core.reduce import Combine
from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.frames import as_table
from latentia.data.sequences import CUT, from_ids, from_lengths, marks_of
from latentia.data.table import LARGEST_VALUE, Table, exactly
from latentia.data.weights import WEIGHT_TYPES, Weighting, WeightSums
from latentia.errors import InputError, InputTypeError

SIDES = ("sample_weight", "weight_type", "labels", "covariates", "sequences", "lengths")


class NoWeightError(InputError):
    """Every weight is zero. In a chunk that is allowed, if other chunks have weight."""


class Whole(NamedTuple):
    """All the rows of a scan or a Dask collection, and their counts."""

    chunks: Chunks
    """Each is an `Inputs`."""
    n_rows: int
    n_counted: int
    n_missing: int
    n_labelled: int
    total: float
    is_in_memory: bool
    """Whether the sample has them all."""
    weight_sums: WeightSums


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
    is_cut: Array | None = None
    """In a sample, the rows that begin a run and not a sequence."""
    whole: Whole | None = None
    """If these rows are a weighted sample, the data that it was drawn from."""

    @property
    def tables(self) -> list[Table]:
        return [t for t in (self.table, self.predictors, self.covariates, self.labels) if t]

    @property
    def is_sample(self) -> bool:
        return self.whole is not None and not self.whole.is_in_memory

    @property
    def n_rows(self) -> int:
        """In all the data, even if this is a sample. So are `n_missing` and `n_labelled`."""
        return (self.whole or self.table).n_rows

    @property
    def n_missing(self) -> int:
        return self.whole.n_missing if self.whole else self.table.count_missing()

    @property
    def n_labelled(self) -> int:
        if self.whole or self.labels is None:
            return self.whole.n_labelled if self.whole else 0
        return self.labels.n_rows - without_unknown(self.labels).count_missing()

    def informative(self, modelled: Sequence[Table]) -> Array:
        """Whether each row has a known label, or a seen cell in any of `modelled`."""
        labels = [without_unknown(self.labels)] if self.labels else []
        return np.asarray(np.any([table.has_seen() for table in (*modelled, *labels)], axis=0))

    @property
    def weight_sums(self) -> WeightSums:
        """Of the user's weights, in all the data."""
        if self.whole or (weights := self.table.weights) is None:
            return self.whole.weight_sums if self.whole else WeightSums()
        return WeightSums.of(weights[self.informative([self.table])])

    def settled(self, weighting: Weighting | None = None) -> Inputs:
        """With the weights as a fit takes them, by their own kind and scale or by `weighting`."""
        table, whole = self.table, self.whole
        if table.weighting.scale is not None:
            return self
        if not weighting:
            weighting = table.weighting.settled(self.weight_sums)
            if weighting.kind == "counts" and (total := (whole or table).total) < 1:
                raise InputError(
                    f"The counts add up to {total:.3g}, which is less than one row. If they are "
                    "shares, give weight_type='sampling'."
                )
        scale = weighting.scale or 1.0
        if whole and weighting.is_sampling:
            chunks = whole.chunks.map(partial(Inputs.settled, weighting=weighting))
            whole = whole._replace(chunks=chunks, total=whole.total * scale)
        return replace(self, table=replace(table.scaled(scale), weighting=weighting), whole=whole)

    def require_in_memory(self, job: str) -> Inputs:
        if self.is_sample:
            raise InputError(f"{job} needs the rows in memory, and these are scanned.")
        return replace(self, whole=None)

    def fold[Result](
        self, task: Callable[[Inputs], Result], combine: Combine[Result], n_jobs: int | None
    ) -> Result:
        """Over all the rows that count, a chunk at a time."""
        if self.whole is None or self.whole.is_in_memory:
            return task(self.counted())
        return self.whole.chunks.fold(lambda chunk: task(chunk.counted()), combine, n_jobs)

    @property
    def features(self) -> Table:
        """The user's X."""
        return self.predictors or self.table

    def take(self, rows: Array | slice) -> Inputs:
        sides = self.predictors, self.covariates, self.labels
        predictors, covariates, labels = (side and side.take(rows) for side in sides)
        sequences = None if self.sequences is None else self.sequences[rows]
        table, is_cut = self.table.take(rows), None if self.is_cut is None else self.is_cut[rows]
        return Inputs(table, predictors, covariates, labels, self.named, sequences, is_cut)

    def marks(self) -> Array:
        """Not 0 where a sequence begins. With no `sequences`, all the rows are one."""
        ids = np.zeros(self.table.n_rows, bool) if self.sequences is None else self.sequences
        return marks_of(ids) if self.is_cut is None else np.where(self.is_cut, CUT, marks_of(ids))

    def marked(self, marks: Array) -> Inputs:
        return replace(self, sequences=(marks > 0).cumsum() - 1, is_cut=marks == CUT)

    def counted(self) -> Inputs:
        """Without the rows of weight 0, which must not even set a range or a category."""
        weights = self.table.weights
        return self if weights is None or weights.all() else self.take(np.flatnonzero(weights))


def gather(X: Any, y: Any = None, *, mixed: bool = True, **sides: Any) -> Inputs:
    """Each of `SIDES`, and a response `y`, is values for each row or names of columns of X."""
    if unknown := sides.keys() - SIDES:
        raise InputTypeError(
            f"There is no keyword {min(unknown)!r}. There are: {', '.join(SIDES)}."
        )
    weighting = _weighting(sides.pop("weight_type", None), sides.get("sample_weight"))
    lengths, sides = sides.pop("lengths", None), sides | {"y": y}
    table = as_table(X, mixed=mixed or any(map(_is_text, sides.values())))
    named = {side: names for side, given in sides.items() if (names := _names(side, given, table))}
    found = {
        side: _side(side, given, table)
        for side, given in sides.items()
        if given is not None and side not in named
    }
    found |= {side: table.named(side, names) for side, names in named.items()}
    if taken := {name for names in named.values() for name in names}:
        table = without(table, taken)
    weights = _weights(found["sample_weight"]) if "sample_weight" in found else None
    modelled, predictors = (table, None) if y is None else (found["y"], table)
    if "labels" in found and found["labels"].n_columns != 1:
        raise InputError(f"labels must be one column, not {found['labels'].n_columns}.")
    modelled = (
        modelled if weights is None else replace(modelled, weights=weights, weighting=weighting)
    )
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
    """The columns that `given` names. Text with one item for each row may be values instead."""
    if isinstance(given, str):
        return [given]
    if not is_naming(side, given) or (side == "y" and len(given) > 2):
        return []
    return list(given) if len(given) != table.n_rows or set(given) <= set(table.keys) else []


def is_naming(side: str, given: Any) -> bool:
    """Whether it could be the names of columns."""
    return isinstance(given, str) or (side in ("covariates", "y") and _is_text(given))


def without_unknown(labels: Table) -> Table:
    """The labels, with -1 turned into a missing cell."""
    values, levels = exactly(labels.as_stored(0)), labels.levels.get(0)
    unknown = [-1] if levels is None else [c for c, own in enumerate(levels) if own in ("-1", "")]
    return replace(labels, blocks=(np.where(np.isin(values, unknown), np.nan, values)[:, None],))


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
    return replace(table, lines=rows.lines, line_noun=rows.line_noun, files=rows.files)


def _weighting(kind: Any, weights: Any) -> Weighting:
    if np.ndim(kind) or kind not in (None, *WEIGHT_TYPES):
        raise InputError(f"weight_type must be 'counts' or 'sampling', not {kind!r:.60}.")
    if kind and weights is None:
        raise InputError(f"The weight type is {kind!r}, and no weights were given.")
    return Weighting(kind)


def _weights(table: Table) -> Array:
    if table.n_columns != 1:
        raise InputError(f"sample_weight must be one column, not {table.n_columns}.")
    values = table.numbers().read()
    table.refuse(
        ~((values >= 0) & (values <= LARGEST_VALUE)),
        "is no weight: each must be a finite number from 0 up.",
    )
    if not values.any():
        raise NoWeightError("Every weight is zero, so there is nothing to fit.")
    return np.asarray(values[0])
