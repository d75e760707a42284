"""A fit as the object that `--json` prints."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from latentia.fitting.analysis import Analysis
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import estimate_columns, wald_columns
from latentia.inference.uncertainty import Uncertainty


def record(analysis: Analysis) -> dict[str, Any]:
    fit = analysis.fit
    structure, result = fit.structure, fit.result
    fields = {
        "model": structure.name,
        "columns": structure.keys,
        "n_components": structure.n_components,
        **fit.describe(analysis.inputs).record(),
        "n_rows": fit.n_rows,
        "n_missing": fit.n_missing,
        **{name: np.array(own) for name, own in fit.heights.items()},
        "n_parameters": fit.n_parameters,
        "converged": result.converged,
        "reason": result.reason,
        "n_iter": result.n_iter,
        "n_passes": result.n_passes,
        "search": asdict(result.search) | {"n_finished": result.search.n_finished},
        "warnings": fit.all_warnings,
    }
    if analysis.classification:
        found = analysis.classification.statistics()
        (fields["fit_statistics"],) = _rows({name: [own] for name, own in found.items()})
    if analysis.outcomes:
        fields["outcomes"] = [
            {"estimates": _rows(estimate_columns(own)), "tests": _rows(wald_columns(own))}
            for own in analysis.outcomes
        ]
    return _plain(fields) | _error_record(analysis.errors) | _ranking_record(analysis.ranking)


def _plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With lists for arrays, and null for what is not finite."""
    return {
        name: np.ma.masked_invalid(own).tolist() if isinstance(own, np.ndarray | np.number) else own
        for name, own in fields.items()
    }


def _error_record(found: Uncertainty | None) -> dict[str, Any]:
    if found is None:
        return {"standard_errors": None, "intervals": None}
    ends = {"level": found.level, "lower": _plain(found.lower), "upper": _plain(found.upper)}
    intervals = {
        "method": found.method,
        "profiled": found.profiled,
        **ends,
        "notes": found.account(),
    }
    return {"standard_errors": _plain(found.errors), "intervals": intervals}


def _rows(columns: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """With null for what is not finite."""
    plain = (
        [None if isinstance(v, float) and not np.isfinite(v) else v for v in own]
        for own in columns.values()
    )
    return [dict(zip(columns, row, strict=True)) for row in zip(*plain, strict=True)]


def _ranking_record(ranking: Ranking | None) -> dict[str, Any]:
    if ranking is None:
        return {"selection": None}
    return {
        "selection": {
            "criterion": ranking.criterion,
            "candidates": _rows(ranking.columns()),
            "warnings": list(ranking.warnings()),
        }
    }
