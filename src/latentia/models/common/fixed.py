"""The values that a user holds fixed, checked against the parameters' names and shapes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.constraints import Constraint, positive, real, simplex, unit_interval
from latentia.core.text import listing
from latentia.core.tree import Array
from latentia.data.chunked_rows import AnyRows
from latentia.errors import InputError, InputTypeError
from latentia.models.common.structure import FamilyStructure


def with_fixed[S: FamilyStructure[Any]](structure: S, rows: AnyRows, fixed: Any) -> S:
    if fixed is None:
        return structure
    if not isinstance(fixed, Mapping):
        raise InputTypeError(f"fixed must be a dict of values, not {fixed!r:.60}.")
    model, batch = structure.model, rows.in_memory.sample(200).block()
    example = structure.publish(model.estimate(batch, batch.weights.repeat(model.size, axis=0)))
    reasons = {name: why for name in example if (why := structure.why_unfixable(name))}
    names, checked = [name for name in example if name not in reasons], dict[str, Array]()
    for given, values in fixed.items():
        if given in reasons:
            raise InputError(f"{given!r} cannot be fixed, since {reasons[given]}.")
        matches = [given] if given in names else [n for n in names if n.endswith(f".{given}")]
        if len(matches) != 1:
            raise InputError(
                f"fixed has the key {given!r}, and must name one of the "
                f"{listing('parameter', list(map(repr, names)), most=20)}."
            )
        name = matches[0]
        constraint = structure.constraints.get(name, real)
        array = fixed_array(f"fixed[{given!r}]", values, example[name].shape, constraint)
        if not np.isnan(array).all():
            checked[name] = array
    return replace(structure, emissions=replace(structure.emissions, fixed=checked))


def fixed_array(label: str, values: Any, shape: tuple[int, ...], constraint: Constraint) -> Array:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must be numbers, with NaN where free: {error}") from None
    if array.ndim and array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise InputError(f"{label} must have the shape {shape}, not {array.shape}.")
    array = array.reshape(shape) if array.ndim else np.full(shape, array)
    known = array[~np.isnan(array)]
    if not np.isfinite(known).all() or (constraint is positive and (known <= 0).any()):
        raise InputError(f"{label} must be finite{' and above 0' * (constraint is positive)}.")
    if constraint in (simplex, unit_interval) and not unit_interval.holds(known):
        raise InputError(f"{label} must be between 0 and 1.")
    if constraint is simplex:
        totals, is_whole = np.nansum(array, axis=-1), ~np.isnan(array).any(axis=-1)
        if (totals > 1 + 1e-6).any() or (totals[is_whole] < 1 - 1e-6).any():
            raise InputError(f"{label} must add up to 1, or to less if some are free.")
        array = array / np.where(is_whole | (totals > 1), totals, 1)[..., None]
    return array
