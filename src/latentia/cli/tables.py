"""Every table of an analysis, as the sheets of a workbook."""

from contextlib import suppress
from typing import Any

import polars as pl

from latentia.errors import InputError
from latentia.fitting.analysis import Analysis
from latentia.fitting.dependence import own_residuals
from latentia.fitting.relation import estimate_columns, wald_columns
from latentia.report.summary import own_odds_ratios


def tables_of(analysis: Analysis) -> dict[str, pl.DataFrame]:
    fit, errors = analysis.fit, analysis.errors
    structure, tables = fit.structure, dict[str, Any]()
    if ranking := analysis.ranking:
        tables["fit"] = columns = ranking.columns(by_size=True)
        if not structure.has_covariance_type:
            columns.pop("covariance_type", None)
        best = ranking.order[0]
        columns["chosen"] = [cell == best for cell in ranking.by_size]
    tables["estimates"] = fit.describe().columns(errors)
    if found := analysis.classification:
        tables.setdefault("fit", {name: [own] for name, own in found.statistics().items()})
        tables["classification"] = found.columns()
        with suppress(InputError):  # a regression has no pairs of columns
            tables["residuals"] = own_residuals(fit)
    for i, own in enumerate([*analysis.outcomes, *own_odds_ratios(fit, errors)], 1):
        name = "odds ratios" if own.kind == "odds_ratio" else f"outcome {i}"
        name += f" {i}" * (name in tables)
        tables |= {name: estimate_columns(own), f"{name} tests": wald_columns(own)}
    return {name: pl.DataFrame(own, strict=False) for name, own in tables.items()}
