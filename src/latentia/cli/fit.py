"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from latentia.cli.io import announcing_compilation, check_output, read, save, tell
from latentia.cli.request import Request
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.fitting.choice import Choice
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.selection import Grid
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.parts.gaussian import GaussianPart
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise, summarise_choice
from latentia.tree import Array, Tree

PICTURE_FORMATS = (".png", ".svg", ".pdf")


def run_fit(request: Request) -> bool:
    """True if the fit converged."""
    if request.plot is not None:
        check_output("--plot", request.plot, PICTURE_FORMATS, request.file)
    if request.save is not None:
        check_output("--save", request.save, None, request.file)
        if request.plot is not None and request.plot.resolve() == request.save.resolve():
            raise InputError(f"--save and --plot both name {request.save}.")
    if request.errors is not None:
        check_choice("--errors", request.errors, [*METHODS, "none"])
    sizes = request.sizes()
    table, notes = read(
        request.file,
        request.columns,
        request.decimal,
        request.other_columns(),
        request.code_columns(),
    )
    inputs = request.inputs(table)
    recipe, structures = request.recipe(inputs), request.structures(inputs.table.n_columns)
    with announcing_compilation():
        with progress() as callback:
            settings, choice = (
                Settings(random_state=request.seed, n_jobs=request.threads, callback=callback),
                None,
            )
            if sizes[1:] or structures[1:]:
                sizes = sizes if request.k else sizes[: max(table.n_rows // 2, 1)]
                criterion = request.criterion.lower().replace("-", "_")
                choice = Grid(inputs, recipe, settings, criterion).choose(sizes, structures)
            fit = choice.best if choice else fit_mixture(inputs, recipe, settings)
        if request.errors is None:
            uncertainty = affordable_errors(fit)
        else:
            uncertainty = (
                None if request.errors == "none" else fit.result.uncertainty(request.errors)
            )
        if request.save is not None:
            _save_model(
                fit,
                replace(recipe, covariance_type=choice.ranking[0][1]) if choice else recipe,
                request,
            )
        if request.plot is not None:
            _save_picture(fit, inputs, request.plot)
    if request.json:
        record = _record(fit, inputs, notes) | _error_record(uncertainty) | _choice_record(choice)
        print(json.dumps(record, allow_nan=False))
    else:
        print(
            *[summarise_choice(choice)] if choice else [], summarise(fit, uncertainty), sep="\n\n"
        )
    return fit.result.converged


def _plain(values: Tree) -> dict[str, Any]:
    return {name: np.ma.masked_invalid(leaf).tolist() for name, leaf in values.items()}


def _record(fit: MixtureFit, inputs: Inputs, notes: list[str]) -> dict[str, Any]:
    result, schema, estimates = fit.result, fit.schema, fit.density.publish()
    first = schema.parts[0]
    if schema.kind == "GaussianMixture" and isinstance(first, GaussianPart):
        estimates["standard_deviations"] = np.sqrt(first.variances(result.params))
        own: dict[str, Any] = {"covariance_type": first.covariance_type}
    else:
        estimates["means"] = _group_means(fit, inputs)
        own = {
            "families": {
                key: part.options.get("response", part.family)
                for part in schema.parts
                for key in part.keys
            }
        }
        own["levels"] = {
            key: levels
            for part in schema.parts
            for key, levels in zip(part.keys, part.levels, strict=False)
            if levels
        }
    designs = {"terms": getattr(first, "design", None), "share_terms": schema.covariates}
    return {
        "model": schema.kind,
        "n_rows": fit.n_rows,
        "total_weight": fit.total_weight,
        "n_missing": fit.n_missing,
        "columns": schema.keys,
        "n_components": schema.n_components,
        "components": schema.component_names,
        **own,
        **{name: design.names for name, design in designs.items() if design},
        "log_likelihood": result.log_likelihood,
        "n_parameters": fit.n_parameters,
        "bic": fit.bic,
        "aic": fit.aic,
        "converged": result.converged,
        "reason": result.reason,
        "n_iter": result.n_iter,
        **_plain(estimates),
        "search": asdict(result.search),
        "warnings": [*fit.warnings, *result.about_convergence()],
        "notes": notes,
    }


def _group_means(fit: MixtureFit, inputs: Inputs) -> Array:
    """Of the seen cells, weighted by their rows' probabilities. NaN for text."""
    counted = inputs.counted()
    cells, weights = counted.table.read(), counted.table.weights
    cells[list(counted.table.levels)] = np.nan
    members = fit.density.probabilities(counted).T * (1 if weights is None else weights)
    with np.errstate(all="ignore"):
        return np.asarray(
            members @ np.where(np.isfinite(cells), cells, 0).T / (members @ np.isfinite(cells.T))
        )


def _error_record(found: Uncertainty | None) -> dict[str, Any]:
    if found is None:
        return {"standard_errors": None, "intervals": None}
    ends = {"level": found.level, "lower": _plain(found.lower), "upper": _plain(found.upper)}
    intervals = {"method": found.method, **ends, "notes": found.notes()}
    return {"standard_errors": _plain(found.errors), "intervals": intervals}


def _choice_record(choice: Choice | None) -> dict[str, Any]:
    if choice is None:
        return {"selection": None}
    columns = choice.columns()
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {
        "selection": {
            "criterion": choice.criterion,
            "candidates": rows,
            "warnings": list(choice.warnings()),
        }
    }


def _save_model(fit: MixtureFit, recipe: Recipe, request: Request) -> None:
    from latentia import storage  # noqa: PLC0415 - most runs save nothing

    settings = replace(recipe, n_components=fit.schema.n_components).as_settings()
    storage.save(request.save or "", fit, settings | {"random_state": request.seed})
    tell(f"Saved {request.save}.")


def _save_picture(fit: MixtureFit, inputs: Inputs, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 - Matplotlib is slow to load

    from latentia.report.plots import draw_mixture  # noqa: PLC0415

    save(path, partial(draw_mixture(Figure(), fit.density, inputs).savefig, dpi=150))
