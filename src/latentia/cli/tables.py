"""Every table of an analysis, as the sheets of a workbook."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.fitting.dependence import residuals
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import Relation, estimate_columns, wald_columns
from latentia.fitting.statistics import Classification
from latentia.inference.uncertainty import Uncertainty
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted


def tables_of(
    fit: Fitted[Any],
    inputs: Inputs,
    errors: Uncertainty | None,
    ranking: Ranking | None,
    relations: Sequence[Relation],
) -> dict[str, pl.DataFrame]:
    structure, tables = fit.structure, dict[str, Any]()
    if ranking:
        tables["fit"] = columns = ranking.columns(by_size=True)
        if not structure.has_covariance_type:
            columns.pop("covariance_type", None)
        best = ranking.order[0]
        columns["chosen"] = [cell == best for cell in ranking.by_size]
    tables["estimates"] = fit.describe().columns(errors)
    if isinstance(structure, DiscreteStructure):
        found = Classification.of(structure, inputs)
        tables.setdefault("fit", {name: [own] for name, own in found.statistics().items()})
        tables["classification"] = found.columns()
        with suppress(InputError):  # a regression has no pairs of columns
            tables["residuals"] = residuals(structure, inputs)
    for i, own in enumerate(relations, 1):
        name = "odds ratios" if own.kind == "odds_ratio" else f"outcome {i}"
        name += f" {i}" * (name in tables)
        tables |= {name: estimate_columns(own), f"{name} tests": wald_columns(own)}
    return {name: pl.DataFrame(own, strict=False) for name, own in tables.items()}
