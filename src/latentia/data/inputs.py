"""Everything that a fit takes for each row: the modelled columns, and what stands beside them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core.reduce import Combine
from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.dates import are_years, as_times, holds_dates, index_of
from latentia.data.frames import as_table, refuse_dates
from latentia.data.sequences import CUT, from_ids, from_lengths, marks_of
from latentia.data.subjects import Grouping
from latentia.data.table import LARGEST_VALUE, Key, Table, exactly
from latentia.data.timeline import steps_of
from latentia.data.weights import WEIGHT_TYPES, Weighting, WeightSums
from latentia.errors import InputError, InputTypeError

SIDES = (
    "sample_weight",
    "weight_type",
    "labels",
    "covariates",
    "start_covariates",
    "time",
    "sequences",
    "lengths",
    "subjects",
    "offset",
    "clusters",
    "strata",
)
BESIDE = (
    "predictors", "covariates", "start_covariates", "labels", "offset", "subjects", "clusters",
    "strata", "time", "sequence_ids",
)  # fmt: skip
"""The tables of `Inputs` that may be None."""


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
    n_units: int
    """The rows that count, or their subjects."""
    units_total: float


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
    offset: Table | None = None
    subjects: Table | None = None
    """Each row's subject, by any id. So too its cluster and its stratum."""
    clusters: Table | None = None
    strata: Table | None = None
    start_covariates: Table | None = None
    """What a sequence's first state depends on. Only its first row's values count."""
    time: Table | None = None
    """Dates or numbers, which rise within each sequence."""
    sequence_ids: Table | None = None
    places: Array | None = None
    """Where each of the user's rows is, if `time` has moved them or put skipped steps between."""

    @property
    def has_design(self) -> bool:
        return bool(self.clusters or self.strata)

    @property
    def tables(self) -> list[Table]:
        sides = self.predictors, self.covariates, self.start_covariates, self.labels, self.offset
        return [self.table, *filter(None, sides)]

    @cached_property
    def grouping(self) -> Grouping:
        """With no `subjects`, each row is one."""
        ids, n_rows = self.subjects, self.table.n_rows
        return Grouping.of(ids) if ids else Grouping.of_single_rows(n_rows)

    @property
    def units(self) -> tuple[int, float]:
        """The number of rows or subjects in all the data, and their weight. None may weigh 0."""
        if self.whole:
            return self.whole.n_units, self.whole.units_total
        table = self.table.take(self.grouping.firsts) if self.subjects else self.table
        return table.n_rows, table.total

    def once_each(self, is_chosen: Array) -> Array:
        """With subjects, only the first row of each that has a chosen one."""
        if not self.subjects:
            return is_chosen
        once = np.zeros(len(is_chosen), bool)
        once[self.grouping.firsts] = self.grouping.totals(is_chosen) > 0
        return once

    def check_subjects(self) -> None:
        if not self.subjects:
            return
        if self.table.weights is not None:
            self.grouping.shared(self.table.weights, "A weight")
        for j, key in enumerate(self.covariates.keys if self.covariates else ()):
            assert self.covariates is not None
            self.grouping.shared(self.covariates.column(j), f"The covariate {key!r}")
        for name, ids in ("A cluster", self.clusters), ("A stratum", self.strata):
            if ids:
                self.grouping.shared(ids.as_stored(0), name)
        if self.labels:
            self.grouping.shared(without_unknown(self.labels).as_stored(0), "A label")

    def offsets(self) -> Array:
        """(1, rows)"""
        assert self.offset is not None
        values = self.offset.numbers().read()
        self.offset.refuse(~np.isfinite(values), "is no offset: each must be a finite number.")
        return values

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
        """Whether each row has a known label, or a seen cell in `modelled`. See `once_each`."""
        labels = [without_unknown(self.labels)] if self.labels else []
        return self.once_each(np.any([own.has_seen() for own in (*modelled, *labels)], axis=0))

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
            whole = whole._replace(
                chunks=chunks, total=whole.total * scale, units_total=whole.units_total * scale
            )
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
        sides = {name: own.take(rows) for name in BESIDE if (own := getattr(self, name))}
        sequences = None if self.sequences is None else self.sequences[rows]
        table, is_cut = self.table.take(rows), None if self.is_cut is None else self.is_cut[rows]
        return Inputs(table, named=self.named, sequences=sequences, is_cut=is_cut, **sides)

    def in_time(self) -> Inputs:
        """In order of time, with a row of missing cells for each skipped step."""
        assert self.time is not None
        ids = np.zeros(self.time.n_rows, np.intp) if self.sequences is None else self.sequences
        if (steps := steps_of(self.time, ids)) is None:
            return self
        time = replace(self.time.take(steps.sources), blocks=(steps.times[:, None],))
        found = replace(self.take(steps.sources), time=time, places=steps.places)
        if not (is_skipped := found.is_skipped).any():
            return found
        labels = found.labels and found.labels.blanked(is_skipped)
        return replace(found, table=found.table.blanked(is_skipped), labels=labels)

    @property
    def is_skipped(self) -> Array:
        """Whether each row stands for a step that `time` skipped."""
        is_skipped = np.ones(self.table.n_rows, bool)
        is_skipped[slice(None) if self.places is None else self.places] = False
        return is_skipped

    def as_given(self, values: Array) -> Array:
        """Something for each of these rows, as it is for the user's rows, in their order."""
        return values if self.places is None else values[self.places]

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


def gather(
    X: Any,
    y: Any = None,
    *,
    mixed: bool = True,
    may_be_empty: bool = False,
    timed: bool = False,
    known: Collection[Key] = (),
    **sides: Any,
) -> Inputs:
    """Each of `SIDES`, and a response `y`, is values for each row or names of columns of X.

    If `timed`, the time is by default X's one column of dates, or else a pandas index of dates.
    The columns that a fit has made `known` as the model's own are never taken for it.
    """
    if unknown := sides.keys() - {*SIDES, *["index"] * timed}:
        raise InputTypeError(
            f"There is no keyword {min(unknown)!r}. There are: {', '.join(SIDES)}."
        )
    weighting = _weighting(sides.pop("weight_type", None), sides.get("sample_weight"))
    sides = with_index(X, sides | {"y": y}) if timed else sides | {"y": y}
    lengths, index = sides.pop("lengths", None), sides.pop("index", None)
    table = as_table(X, mixed=mixed or timed or any(map(_is_text, sides.values())), dates=True)
    named = {side: names for side, given in sides.items() if (names := _names(side, given, table))}
    if timed and sides.get("time") is None:
        taken = {key for key in known if isinstance(key, str)}.union(*named.values())
        named |= (
            {"time": [column]}
            if (column := _date_column(table, taken, y is None and not index))
            else {}
        )
        sides["time"] = index
    found = {
        side: side_table(side, given, table)
        for side, given in sides.items()
        if given is not None and side not in named
    }
    found |= {side: table.named(side, names) for side, names in named.items()}
    # A regression's covariate is a predictor too, like any other column of X.
    apart = (own for side, own in named.items() if y is None or "covariates" not in side)
    if taken := {name for names in apart for name in names}:
        table = without(table, taken, may_be_empty=y is not None or may_be_empty)
    for own in table, *(own for side, own in found.items() if side not in ("time", "sequences")):
        refuse_dates(own)
    weights = _weights(found["sample_weight"]) if "sample_weight" in found else None
    modelled, predictors = (table, None) if y is None else (found["y"], table)
    for side in found.keys() & {"labels", "offset", "clusters", "strata"}:
        if found[side].n_columns != 1:
            raise InputError(f"{side} must be one column, not {found[side].n_columns}.")
    for side in found.keys() & {"clusters", "strata"}:
        found[side].refuse(~found[side].has_seen()[None], f"is missing, and {side} may not be.")
    modelled = (
        modelled if weights is None else replace(modelled, weights=weights, weighting=weighting)
    )
    if lengths is not None and "sequences" in found:
        raise InputError("Give lengths or sequences, and not both.")
    sequences = None if lengths is None else from_lengths(lengths, table.n_rows)
    if ids := found.get("sequences"):
        found["sequence_ids"] = ids
        sequences = Grouping.of(ids, "sequences").codes if "time" in found else from_ids(ids)
    if "time" in found:
        found["time"] = as_times(found["time"])
    beside: dict[str, Any] = {name: found[name] for name in BESIDE if name in found}
    inputs = Inputs(modelled, predictors, named=named, sequences=sequences, **beside)
    return inputs.in_time() if inputs.time else inputs


def or_no_columns(X: Any, y: Any, sides: Mapping[str, Any]) -> Any:
    """For a regression, None or a frame with no columns is no predictors."""
    if X is not None and not (hasattr(X, "columns") and not len(X.columns)):
        return X
    others = y, sides.get("offset"), sides.get("subjects"), sides.get("time"), X
    given = (own for own in others if own is not None and not isinstance(own, str))
    return next((Table((np.empty((_length(own), 0)),)) for own in given), X)


def _length(given: Any) -> int:
    return as_table(given, mixed=True).n_rows if isinstance(given, Mapping) else len(given)


def with_index(X: Any, sides: dict[str, Any]) -> dict[str, Any]:
    """With the sequences of a pandas index, and its times as "index".

    Rows go by position, so all that have such an index must have the same.
    """
    each = {name: own for name, given in {"X": X, **sides}.items() if (own := index_of(given))}
    if not each:
        return sides
    (first, found), *others = each.items()
    times = as_times(found["time"]).as_stored(0)
    for name, own in others:
        if name != "time" and not np.array_equal(as_times(own["time"]).as_stored(0), times):
            raise InputError(
                f"The index of {name} has other dates than that of {first}, or another order. "
                "Align them first, as with reindex."
            )
    given = {side: own for side, own in sides.items() if own is not None}
    given |= {side: own for side, own in found.items() if _is_name_of(own, given.get(side))}
    if "sequences" in found and not given.keys() & {"sequences", "lengths"}:
        given["sequences"] = found["sequences"]
    return sides | given | {"index": found["time"]}


def _is_name_of(table: Table, given: Any) -> bool:
    return isinstance(given, str) and given == table.keys[0]


def _date_column(table: Table, taken: set[str], or_years: bool) -> str | None:
    """A regression's years may well be a predictor, so they are left alone."""
    free = [
        j for j, key in enumerate(table.names or ()) if isinstance(key, str) and key not in taken
    ]
    dated = [j for j in free if holds_dates(table, j)]
    if or_years and not dated and table.n_columns > len(taken) + 1:
        dated = [
            j for j in free if j not in table.levels and are_years(table.label(j), table.column(j))
        ]
    if len(dated) > 1:
        raise InputError(
            f"There are dates in the {table.name_columns(dated)}. Give one as the time, and leave "
            "out the others."
        )
    return table.label(dated[0]) if dated else None


def without(table: Table, names: set[str], may_be_empty: bool = False) -> Table:
    if (
        not (rest := [j for j, key in enumerate(table.keys) if key not in names])
        and not may_be_empty
    ):
        raise InputError("X has no columns left, once the weights, labels and covariates are out.")
    return table.select(rest)


def _names(side: str, given: Any, table: Table) -> list[str]:
    """The columns that `given` names. Text with one item for each row may be values instead."""
    if isinstance(given, str):
        return [given]
    if not is_naming(side, given):
        return []
    if side == "y" and len(given) > 2:  # a wrong number of outcomes is not taken for names
        return list(given) if set(given) <= set(table.keys) else []
    return list(given) if len(given) != table.n_rows or set(given) <= set(table.keys) else []


def is_naming(side: str, given: Any) -> bool:
    """Whether it could be the names of columns."""
    return isinstance(given, str) or (
        side in ("covariates", "start_covariates", "y") and _is_text(given)
    )


def without_unknown(labels: Table) -> Table:
    """The labels, with -1 turned into a missing cell."""
    values, levels = exactly(labels.as_stored(0)), labels.levels.get(0)
    marks = -1, "-1", ""
    unknown = [-1] if levels is None else [c for c, own in enumerate(levels) if own in marks]
    return replace(labels, blocks=(np.where(np.isin(values, unknown), np.nan, values)[:, None],))


def _is_text(given: Any) -> bool:
    return isinstance(given, str | list | tuple) and all(isinstance(part, str) for part in given)


def side_table(name: str, given: Any, rows: Table) -> Table:
    try:
        table = as_table(given, mixed=True, dates=True)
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
