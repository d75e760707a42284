"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from latentia.cli.io import announcing_compilation, check_output, read, save, tell
from latentia.cli.record import record
from latentia.cli.request import Request
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.fitting.choice import Choice
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.nmf import DEFAULT_TOL, NMFFit, fit_nmf
from latentia.fitting.nmf_selection import Ranks
from latentia.fitting.selection import Grid
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.report.nmf_summary import summarise_nmf
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise, summarise_choice

PICTURE_FORMATS = (".png", ".svg", ".pdf")


class Answer(NamedTuple):
    fit: MixtureFit | NMFFit
    choice: Choice[Any] | None
    settings: dict[str, Any]
    """Of the estimator that would give it."""


def run_fit(request: Request) -> bool:
    """True if the fit converged."""
    _check(request)
    named = request.other_columns(), request.code_columns()
    table, notes = read(request.file, request.columns, request.decimal, *named)
    inputs = request.inputs(table)
    with announcing_compilation():
        with progress() as callback:
            settings = Settings(
                random_state=request.seed, n_jobs=request.threads, callback=callback
            )
            solve = _factorised if request.kind(inputs) == "NMF" else _fitted
            fit, choice, arguments = solve(request, inputs, settings)
        errors = _errors(fit, request.errors)
        if request.save is not None:
            _save_model(fit, arguments | {"random_state": request.seed}, request.save)
        if request.plot is not None:
            _save_picture(fit, inputs, request.plot)
    if request.json:
        print(json.dumps(record(fit, inputs, errors, choice) | {"notes": notes}, allow_nan=False))
    else:
        summary = summarise_nmf(fit) if isinstance(fit, NMFFit) else summarise(fit, errors)
        print(*[summarise_choice(choice)] if choice else [], summary, sep="\n\n")
    return fit.result.converged


def _check(request: Request) -> None:
    """Before the fit, so that no one waits for an error."""
    if request.plot is not None:
        check_output("--plot", request.plot, PICTURE_FORMATS, request.file)
    if request.save is not None:
        check_output("--save", request.save, None, request.file)
        if request.plot is not None and request.plot.resolve() == request.save.resolve():
            raise InputError(f"--save and --plot both name {request.save}.")
    if request.errors is not None:
        check_choice("--errors", request.errors, [*METHODS, "none"])


def _fitted(request: Request, inputs: Inputs, settings: Settings) -> Answer:
    recipe, sizes = request.recipe(inputs), request.sizes(inputs)
    structures = request.structures(inputs)
    if not (sizes[1:] or structures[1:]):
        return Answer(fit_mixture(inputs, recipe, settings), None, recipe.as_settings())
    choice = Grid(inputs, recipe, settings, request.criterion_or("bic")).choose(sizes, structures)
    k, structure = choice.ranking[0]
    chosen = replace(recipe, n_components=k, covariance_type=structure)
    return Answer(choice.best, choice, chosen.as_settings())


def _factorised(request: Request, inputs: Inputs, settings: Settings) -> Answer:
    table, recipe, sizes = inputs.table.numbers(), request.nmf_recipe(inputs), request.sizes(inputs)
    settings, choice = replace(settings, tol=DEFAULT_TOL), None
    if sizes[1:]:
        choice = Ranks(table, recipe, settings, request.criterion_or("held_out")).choose(
            sizes, [""]
        )
    fit = choice.best if choice else fit_nmf(table, recipe, settings)
    return Answer(fit, choice, fit.recipe.as_settings())


def _errors(fit: MixtureFit | NMFFit, method: str | None) -> Uncertainty | None:
    if method is None:
        return None if isinstance(fit, NMFFit) else affordable_errors(fit)
    return None if method == "none" else fit.result.uncertainty(method)


def _save_model(fit: MixtureFit | NMFFit, settings: dict[str, Any], path: Path) -> None:
    from latentia import storage  # noqa: PLC0415 - most runs save nothing

    storage.save(path, fit, settings)
    tell(f"Saved {path}.")


def _save_picture(fit: MixtureFit | NMFFit, inputs: Inputs, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 - Matplotlib is slow to load

    from latentia.report.nmf_plots import draw_parts  # noqa: PLC0415
    from latentia.report.plots import draw_model  # noqa: PLC0415

    figure = (
        draw_parts(Figure(), fit)
        if isinstance(fit, NMFFit)
        else draw_model(Figure(), fit.density, inputs)
    )
    save(path, partial(figure.savefig, dpi=150))
