"""A mixture's estimates, with the labels that they need in a table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.fitting.mixture import MixtureFit
from latentia.inference.uncertainty import Uncertainty

COEFFICIENTS = ("coefficient", "log-odds")


def cells_of(fit: MixtureFit, errors: Uncertainty | None) -> Tree:
    if errors:
        return {name: errors.cells(name) for name in errors.estimates}
    return {name: values[..., None] for name, values in fit.density.publish().items()}


def p_value(cells: Array) -> float:
    """Wald's, for a coefficient of 0."""
    is_tested = len(cells) > 1 and cells[1] > 0
    return math.erfc(abs(cells[0] / cells[1]) / math.sqrt(2)) if is_tested else math.nan


def parameter_columns(fit: MixtureFit, errors: Uncertainty | None) -> dict[str, Any]:
    schema, cells = fit.schema, cells_of(fit, errors)

    def parameter_rows() -> Iterator[ParameterRow]:
        if schema.is_chain:
            yield ParameterRow("", "start", cells["startprob"])
            for k, name in enumerate(schema.component_names):
                yield ParameterRow("", "transition", cells["transmat"][:, k], f"to {name}")
        elif not schema.is_factor_model:
            yield ParameterRow("", "share", cells["weights"])
        yield from schema.share_lines(cells)
        for part in schema.parts:
            yield from part.parameter_rows(cells)

    listed = [
        (k, line)
        for line in parameter_rows()
        for k in range(len(line.cells))
        if k or line.parameter != "log-odds"
    ]
    listed.sort(key=lambda pair: pair[0])
    numbers, names = np.array([line.cells[k] for k, line in listed]).T, schema.component_names
    columns = {
        "component": [names[k] for k, _ in listed],
        "column": [line.column for _, line in listed],
        "parameter": [line.parameter for _, line in listed],
        "detail": [line.detail or "" for _, line in listed],
        **dict(zip(("estimate", "error", "lower", "upper"), numbers, strict=False)),
    }
    if errors and any(line.parameter in COEFFICIENTS for _, line in listed):
        columns["p_value"] = [
            p_value(line.cells[k]) if line.parameter in COEFFICIENTS else math.nan
            for k, line in listed
        ]
    return columns
