"""From the user's `families` to parts: which columns go together, and under which family."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from latentia.core.errors import InputError, InputTypeError
from latentia.core.text import listing
from latentia.data.levels import refuse_numbers_as_text
from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.families.base.catalogue import FAMILIES, make_emission
from latentia.families.base.distribution import Distribution
from latentia.families.base.emission import Emission
from latentia.families.base.options import FamilyOptions
from latentia.families.gaussian.covariances import COVARIANCE_TYPES

_WITH_COVARIANCE = ("gaussian", "student_t", "lognormal", "censored")
_JOINT = (*_WITH_COVARIANCE, "multinomial", "factors")

type _Request = tuple[Any, list[int]]
"""A family as the user gave it, and its columns."""


def assign(table: Table, families: Any, covariance_type: str) -> tuple[Emission, ...]:
    """In the order of their first columns. Those that `families` leaves out are automatic."""
    if table.sparse is not None:
        if families not in ("auto", "multinomial"):
            raise InputTypeError(
                "Sparse data is taken as multinomial counts. For another family, pass X.toarray()."
            )
        everything = tuple(range(table.n_features))
        return (
            make_emission(
                "multinomial",
                columns=everything,
                keys=everything,
                options={"sparse": True},
                title="multinomial.",
            ),
        )
    if isinstance(families, Mapping):
        requests = [(family, _positions(table, key)) for key, family in families.items()]
    else:
        trials = getattr(families, "trials", None)
        requests = [
            (
                families,
                [
                    j
                    for j, key in enumerate(table.keys)
                    if not isinstance(trials, str) or key != trials
                ],
            )
        ]
    claimed = Counter(j for _, columns in requests for j in columns)
    if twice := [j for j, n in claimed.items() if n > 1]:
        raise InputError(f"families gives more than one family to {table.name_columns(twice)}.")
    parts = [
        _part(table, *request, covariance_type)
        for request in _merged(requests)
        if request[0] != "auto"
    ]
    parts = [replace(p, options={"asked": True}) if p.family == "categorical" else p for p in parts]
    used = {j for part in parts for j in part.columns}
    rest = [j for j in range(table.n_columns) if j not in used]
    parts += [
        _part(table, *request, covariance_type) for request in _automatic(table, rest) if request[1]
    ]
    return _titled(sorted(parts, key=lambda part: min(part.columns)))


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
    """Independent columns of one family are quicker together."""
    merged: list[_Request] = []
    for family, columns in requests:
        if not isinstance(family, str | FamilyOptions | Distribution):
            raise InputTypeError(
                "A family is a name, or an object such as lt.StudentT() or an lt.Distribution, "
                f"not {family!r:.60}."
            )
        is_joint = (
            not isinstance(family, Distribution) and getattr(family, "name", family) in _JOINT
        )
        if not is_joint and (same := next((own for other, own in merged if other == family), None)):
            same += columns
        else:
            merged.append((family, list(columns)))
    return merged


def _automatic(table: Table, columns: list[int]) -> list[_Request]:
    categorical = []
    for j in columns:
        refuse_numbers_as_text(table, j)
        if j in table.levels or has_two_values(table.column(j)):
            categorical.append(j)
    return [("categorical", categorical), ("gaussian", sorted(set(columns) - set(categorical)))]


def has_two_values(values: Any) -> bool:
    """Or fewer."""
    for some in (values[:100], values):
        if ((some > np.fmin.reduce(some)) & (some < np.fmax.reduce(some))).any():
            return False
    return True


def _part(table: Table, family: Any, columns: list[int], covariance_type: str) -> Emission:
    options = (
        {n: v for n, v in asdict(family).items() if v is not None}
        if isinstance(family, FamilyOptions)
        else {}
    )
    name, distribution = getattr(family, "name", family), None
    if isinstance(family, Distribution):
        distribution = family
    else:
        check_choice("Each family", name, ("auto", *FAMILIES))
        if name in _WITH_COVARIANCE:
            kind = options.setdefault("covariance_type", covariance_type)
            check_covariance_type(kind, 1 if name == "censored" else len(columns))
        if name == "censored" and len(columns) != (1 if len(options) > 1 else 2):
            raise InputError(
                "A censored family takes two columns, the lower and upper ends, or one column with "
                "lt.Censored(lower=, upper=, width= or edges=). It was given "
                f"{table.name_columns(columns)}."
            )
        if name == "multinomial" and len(columns) < 2:
            raise InputError(
                "A multinomial family takes two or more columns of counts, as a tuple."
            )
        if name == "factors":
            options.setdefault("n_factors", 1)
        if name == "bernoulli":
            options["trials"] = 1
        if isinstance(options.get("trials"), str):
            columns, options["trials"] = columns + _positions(table, options["trials"]), "column"
    keys = tuple(table.keys[j] for j in columns)
    return make_emission(name, distribution, columns=tuple(columns), keys=keys, options=options)


def check_covariance_type(covariance_type: Any, n_columns: int) -> None:
    check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    if len(covariance_type) == 1 and n_columns > 1:
        raise InputError(
            f"covariance_type {covariance_type!r} is for one column, and there are {n_columns}. "
            f"Use {covariance_type * 3!r}."
        )


def _titled(parts: list[Emission]) -> tuple[Emission, ...]:
    """Joint parameters go by their family, or by their first column where a family is repeated."""
    uses = Counter(part.family for part in parts)
    return tuple(
        replace(part, title=f"{part.family if uses[part.family] == 1 else part.keys[0]}.")
        for part in parts
    )
