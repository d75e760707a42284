"""Whether what a file gave has the types that its records declare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def check_types(record: Any) -> None:
    """Of a dataclass, and of those within it."""
    for field in fields(record):
        if not _conforms(getattr(record, field.name), _hints(type(record))[field.name]):
            raise TypeError(f"its {field.name} is of the wrong type")


def _conforms(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, [own for own in get_args(hint) if own is not ...]
    if kind is Union:
        return any(_conforms(value, own) for own in parts)
    if isinstance(kind, TypeAliasType):
        return _conforms(value, kind.__value__)
    if kind is Any or getattr(kind, "_is_protocol", False):
        return True
    if kind in (dict, Mapping):
        return isinstance(value, dict) and all(
            _conforms(key, parts[0]) and _conforms(own, parts[1]) for key, own in value.items()
        )
    if kind in (tuple, list, Sequence):
        if not isinstance(value, tuple | list | range):
            return False
        return len(parts) > 1 or all(_conforms(own, parts[0]) for own in value)
    if is_dataclass(value):
        check_types(value)
    if kind is np.ndarray:
        return isinstance(value, np.ndarray | np.number | float | int)
    return isinstance(value, int | float if kind is float else kind)
