"""From the user's `families` to emissions: which columns go together, and under which family."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from latentia.core.text import listing
from latentia.data.levels import is_categorical, refuse_numbers_as_text
from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError, InputTypeError
from latentia.families.base.catalogue import FAMILIES, is_joint, make_emission
from latentia.families.base.distribution import Distribution
from latentia.families.base.emission import Emission
from latentia.families.base.options import FamilyOptions

type _Request = tuple[Any, list[int]]
"""A family as the user gave it, and its columns."""


def assign(table: Table, families: Any, covariance_type: str) -> tuple[Emission, ...]:
    """The emissions, by their first columns. A column that `families` leaves out is "auto"."""
    if table.sparse is not None:
        if families not in ("auto", "multinomial"):
            raise InputTypeError(
                "Sparse data is taken as multinomial counts. For another family, pass X.toarray()."
            )
        return _titled([_emission(table, "multinomial", range(table.n_features), sparse=True)])
    if isinstance(families, Mapping):
        requests = [(_of_key(key, own), _positions(table, key)) for key, own in families.items()]
    else:
        extra = _extra_columns(families)
        requests = [(families, [j for j, key in enumerate(table.keys) if key not in extra])]
    claimed = Counter(j for _, columns in requests for j in columns)
    if twice := [j for j, n in claimed.items() if n > 1]:
        raise InputError(f"families gives more than one family to {table.name_columns(twice)}.")
    emissions = [_requested(table, *request, covariance_type) for request in _merged(requests)]
    used = {j for emission in emissions for j in emission.columns}
    emissions += _automatic(table, sorted(set(range(table.n_columns)) - used), covariance_type)
    return _titled(sorted(emissions, key=lambda emission: min(emission.columns)))


def _of_key(key: Any, family: Any) -> Any:
    is_joint = isinstance(key, tuple) and len(key) > 1 and isinstance(family, str)
    return "joint_categorical" if is_joint and family == "categorical" else family


def _extra_columns(family: Any) -> tuple[str, ...]:
    return family.extra_columns if isinstance(family, FamilyOptions) else ()


def _positions(table: Table, key: Any) -> list[int]:
    keys, positions = list(table.keys), []
    for one in key if isinstance(key, tuple | range) else [key]:
        if one in keys or str(one) in keys:
            positions.append(keys.index(one if one in keys else str(one)))
        elif isinstance(one, int | np.integer) and 0 <= one < len(keys):
            positions.append(int(one))
        else:
            raise InputError(
                f"families names the column {one!r}, and X has the "
                f"{listing('column', list(map(repr, keys)), most=30)}."
            )
    if not positions:
        raise InputError("families has an empty tuple of columns.")
    return positions


def _merged(requests: list[_Request]) -> list[_Request]:
    """Without "auto", and with the independent columns of one family together, which is quicker."""
    merged: list[_Request] = []
    for family, columns in requests:
        _check_family(family)
        if family == "auto":
            continue
        same = next((own for other, own in merged if other == family), None)
        if same and (isinstance(family, Distribution) or not is_joint(_name_of(family))):
            same += columns
        else:
            merged.append((family, list(columns)))
    return merged


def _check_family(family: Any) -> None:
    if not isinstance(family, str | FamilyOptions | Distribution):
        raise InputTypeError(
            "A family is a name, or an object such as lt.StudentT() or an lt.Distribution, "
            f"not {family!r:.60}."
        )
    if not isinstance(family, Distribution):
        check_choice("Each family", _name_of(family), ("auto", *FAMILIES))


def _name_of(family: str | FamilyOptions | Distribution) -> str:
    return family if isinstance(family, str) else family.name


def _automatic(table: Table, columns: list[int], covariance_type: str) -> Iterator[Emission]:
    categorical = []
    for j in columns:
        refuse_numbers_as_text(table, j)
        if j in table.levels or is_categorical(table.column(j)):
            categorical.append(j)
    if categorical:
        yield _emission(table, "categorical", categorical)
    if numeric := sorted(set(columns) - set(categorical)):
        yield _requested(table, "gaussian", numeric, covariance_type)


def _requested(table: Table, family: Any, columns: list[int], covariance_type: str) -> Emission:
    given = asdict(family) if isinstance(family, FamilyOptions) else {}
    options = {name: value for name, value in given.items() if value is not None}
    extra = [j for key in _extra_columns(family) for j in _positions(table, key)]
    emission = _emission(table, family, columns + extra, **options)
    return emission.as_requested(table, covariance_type)


def _emission(table: Table, family: Any, columns: Sequence[int], /, **options: Any) -> Emission:
    return make_emission(
        _name_of(family),
        family if isinstance(family, Distribution) else None,
        columns=tuple(columns),
        keys=tuple(table.keys[j] for j in columns),
        options=options,
    )


def _titled(emissions: list[Emission]) -> tuple[Emission, ...]:
    """Joint parameters go by their family, or by their first column where a family is repeated."""
    uses = Counter(emission.family for emission in emissions)
    return tuple(
        replace(own, title=f"{own.family if uses[own.family] == 1 else own.keys[0]}.")
        for own in emissions
    )
