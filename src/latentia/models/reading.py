"""New rows for a fitted structure, from whatever the user passes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentia.data.chunked_inputs import chunked_inputs
from latentia.data.chunks import Chunks
from latentia.data.first_pass import sampled_inputs
from latentia.data.frames import as_table, matching
from latentia.data.inputs import (
    SIDES,
    Inputs,
    gather,
    is_naming,
    or_no_columns,
    with_index,
    without,
)
from latentia.data.table import Key, Table
from latentia.errors import InputError
from latentia.models.structure import Structure

FOUND_BY_NAME = {"covariates", "start_covariates", "sequences", "subjects", "offset", "time"}


def read(structure: Structure, X: Any, y: Any = None, **sides: Any) -> Inputs:
    """Those of `FOUND_BY_NAME` that were columns of X are looked for there."""
    takes_y, named = "y" in structure.accepts, structure.named
    if sides.get("sample_weight") is not None and sides.get("weight_type") is None:
        sides["weight_type"] = structure.weighting.kind
    mixed = structure.takes_text or bool(named) or any(v is not None for v in sides.values())
    timed = "time" in structure.accepts
    if timed:  # before the table is made, which has no index
        sides = with_index(X, sides | {"y": y})
        del sides["y"]
    rows = or_no_columns(X, y, sides) if takes_y else X
    table = as_table(rows, mixed=mixed, dates=True, only=used_columns(structure, y=y, **sides))
    for side in FOUND_BY_NAME & named.keys():
        names, given = list(named[side]), sides.get(side)
        is_by_name = given is None or (isinstance(given, str | list) and given in (names, names[0]))
        is_replaced = side == "sequences" and sides.get("lengths") is not None
        if is_by_name and set(names) <= set(table.keys) and not is_replaced:
            sides[side] = table.select([table.keys.index(name) for name in names])
    if spare := _spare(structure) & set(table.keys) - _named_by(sides | {"y": y}):
        table = without(table, spare, takes_y)
    inputs = gather(
        table, y if takes_y else None, may_be_empty=takes_y, timed=timed, known=structure.features,
        **sides,
    )  # fmt: skip
    if takes_y and y is None:
        keys = tuple(structure.keys[: structure.n_responses])
        cells = np.full((inputs.table.n_rows, len(keys)), np.nan)
        blank = Table((cells,), keys, weights=inputs.table.weights)
        inputs = replace(inputs, table=blank, predictors=inputs.table)
    if structure.covariate_keys and not inputs.covariates:
        raise InputError("The model was fitted with covariates, so it needs them here.")
    if bool(structure.start_covariate_keys) != bool(inputs.start_covariates):
        had = "no start_covariates" if inputs.start_covariates else "start_covariates"
        raise InputError(f"The model was fitted with {had}, and needs the same here.")
    if structure.subjects and not (inputs.subjects or (takes_y and y is None)):
        raise InputError("The model was fitted with subjects, so it needs them here.")
    if structure.has_offset != bool(inputs.offset):
        had = (
            "an offset, so it needs one" if structure.has_offset else "no offset, so it takes none"
        )
        raise InputError(f"The model was fitted with {had} here.")
    structure.check_covariates(inputs.covariates)
    structure.check_sides(inputs)
    return structure.matched(inputs)


def read_sample(structure: Structure, X: Any, **sides: Any) -> Inputs:
    """As `read`, but X may be in chunks."""
    if (chunks := structure.chunks_of(X)) is None:
        return read(structure, X, **sides)
    return sampled_inputs(
        chunks, partial(read, structure), _with_sequences(structure, sides),
        in_sequences=structure.unit == "sequence", has_codes=False, n_jobs=structure.n_jobs,
    )  # fmt: skip


def read_chunks(structure: Structure, X: Chunks, **sides: Any) -> Chunks:
    sides = _with_sequences(structure, sides)
    return chunked_inputs(X, partial(read, structure), sides, structure.unit == "sequence")


def read_again(structure: Structure, data: Any, own: Inputs | None) -> Inputs:
    """The `data=` of errors and bounds: X, or a dict of the arguments of `fit`.

    If X is that of `own`, the rows that were fitted, all else is as it was then.
    """
    return (data if isinstance(data, Inputs) else _read_again(structure, data, own)).settled()


def _read_again(structure: Structure, data: Any, own: Inputs | None) -> Inputs:
    if isinstance(data, Mapping) and "X" in data and data.keys() <= {"X", "y", *SIDES}:
        return read_sample(structure, **data)
    named = {
        side: names if side == "y" else names[0]
        for side, names in structure.named.items()
        if "covariates" not in side
    }
    if chunks := structure.chunks_of(data):
        return read_sample(structure, chunks, **named)
    if own is not None and not own.is_sample:
        fitted = own.features if own.places is None else own.features.take(own.places)
        if _is_same(_features(structure, data), fitted):
            return own
    table = as_table(data, mixed=True, dates=True, only=used_columns(structure))
    named = {side: names for side, names in named.items() if structure.named[side][0] in table.keys}
    if "y" in structure.accepts and "y" not in named:
        raise InputError("A regression needs its response too. Pass the data as {'X': X, 'y': y}.")
    return read(structure, data, **named)


def used_columns(structure: Structure, **sides: Any) -> set[Key]:
    """Those of X that the model or `sides` name. Empty if the model goes by position."""
    if not all(isinstance(key, str) for key in structure.features[:1]):
        return set()
    return set(structure.features).union(_named_by(sides), *structure.named.values())


def _named_by(sides: Mapping[str, Any]) -> set[str]:
    named = [own for side, own in sides.items() if side != "weight_type" and is_naming(side, own)]
    return {name for own in named for name in ([own] if isinstance(own, str) else own)}


def _with_sequences(structure: Structure, sides: dict[str, Any]) -> dict[str, Any]:
    """Or with subjects. Chunks are cut by them before they are read."""
    is_given = any(sides.get(side) is not None for side in ("lengths", "sequences", "subjects"))
    named = () if is_given else structure.named.keys() & {"sequences", "subjects"}
    return sides | {side: structure.named[side][0] for side in named}


def _spare(structure: Structure) -> set[str]:
    """The columns of X that stood beside the model."""
    return {name for names in structure.named.values() for name in names} - set(structure.features)


def _features(structure: Structure, data: Any) -> Table:
    table = as_table(data, mixed=True, dates=True, only=used_columns(structure))
    return matching(
        without(table, spare, may_be_empty=True) if (spare := _spare(structure)) else table,
        structure.features,
        "the fit",
    )


def _is_same(one: Table, other: Table) -> bool:
    if one.sparse is not None and other.sparse is not None:
        return bool(
            one.sparse.shape == other.sparse.shape and (one.sparse != other.sparse).nnz == 0
        )
    return one.levels == other.levels and np.array_equal(one.read(), other.read(), equal_nan=True)
