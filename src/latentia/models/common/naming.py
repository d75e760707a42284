"""An estimate in words: its column, category and component, in place of its index."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from latentia.core import text, tree
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Tree
from latentia.inference.intervals import critical_value
from latentia.inference.uncertainty import Uncertainty
from latentia.models.disclosure import Withheld


def in_words(
    errors: Uncertainty,
    lines_of: Callable[[Tree], list[ParameterRow]],
    owners: list[str],
    withheld: Withheld,
) -> dict[str, str]:
    """For those of `errors.names` that the tables have, and that are not withheld.

    Each estimate is replaced by a tag, which shows where the tables put it. A variance is shown as
    its root, and no tag is the root of another.
    """
    tags = np.arange(len(errors.names)) + 0.5
    pairs = zip(tags.tolist(), errors.names, strict=True)
    names = {own: name for tag, name in pairs for own in (tag, math.sqrt(tag))}
    tagged, words = tree.unflatten(tags, errors.estimates, list(errors.estimates)), dict[str, str]()
    for line in filter(withheld.allows, lines_of({n: v[..., None] for n, v in tagged.items()})):
        own = line.cells[:, 0].tolist()
        is_shared = len(owners) == 1 or (len(own) > 1 and len(set(own)) == 1)
        for k in withheld.shown(len(own)):
            where = "" if is_shared else f" {'in' if line.column else 'of'} {owners[k]}"
            if own[k] in names:
                words.setdefault(names[own[k]], _called(line) + where)
    return words


def _called(line: ParameterRow) -> str:
    if line.parameter == "probability":
        return f"P({line.label})"
    if not line.column:
        return " ".join(filter(None, ["the", line.parameter, line.detail]))
    if line.is_coefficient or line.detail is None:
        return f"the {line.parameter} of {line.label}"
    return f"the {line.parameter} of {line.column} with {line.detail}"


def near_boundary(errors: Uncertainty, words: Mapping[str, str]) -> Iterator[str]:
    """Tables give a probability ± its SE, which misleads where that would pass 0 or 1."""
    cells = np.concatenate([errors.cells(name).reshape(-1, 4) for name in errors.estimates])
    z = critical_value(errors.level)
    near = [
        f"{words[name]} ({lower:.3f} to {upper:.3f})"
        for name, (p, error, lower, upper) in zip(errors.names, cells, strict=True)
        if words.get(name, "").startswith("P(") and min(p, 1 - p) < z * error and lower < upper
    ]
    if near:
        yield f"Near a boundary, read the interval and not the SE: {text.series(near, 8)}."


def called(noun: str, name: str) -> str:
    """As in "state 2". Among labelled components, one with no label is named "component 2"."""
    return f"{noun} {name.removeprefix('component ')}"
