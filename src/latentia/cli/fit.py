"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from latentia.cli.copying import ReadPiece, write_judged
from latentia.cli.io import (
    announcing_compilation,
    check_output,
    check_table_output,
    layout_of,
    read,
    save,
    saved,
    tell,
)
from latentia.cli.labelling import added_columns
from latentia.cli.record import record
from latentia.cli.request import Request
from latentia.cli.sources import (
    check_outside,
    cluster,
    files_to_scan,
    placed,
    scanned,
    sheets,
    to_copy,
)
from latentia.core.errors import InputError
from latentia.core.text import count, listing
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import Settings, check_choice
from latentia.fitting.choice import Choice
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.nmf import DEFAULT_TOL, NMFFit, fit_nmf
from latentia.fitting.nmf_selection import Ranks
from latentia.fitting.selection import Grid
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.io.files.listing import File
from latentia.report.nmf_summary import summarise_nmf
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise, summarise_choice

ENDINGS = {
    "plot": (".png", ".svg", ".pdf"),
    "report": (".html", ".htm"),
    "save": None,
    "output": None,
    "checkpoint": None,
}


class Answer(NamedTuple):
    fit: MixtureFit | NMFFit
    choice: Choice[Any] | None
    settings: dict[str, Any]
    """Of the estimator that would give it."""


def run_fit(request: Request) -> bool:
    """True if the fit converged."""
    files = files_to_scan(request.file, always=request.scheduler is not None)
    if request.needs_memory and len(files or ()) == 1 and Path(request.file).is_file():
        files = files if request.scheduler else None
    _check(request, files)
    with cluster(request.scheduler), open_checkpoint(request.checkpoint) as checkpoint:
        with announcing_compilation():
            inputs, notes, pieces = _read(request, files)
            tell("\n".join(notes := [*notes, _about_use(inputs)]))
            with progress() as callback:
                settings = Settings(
                    random_state=request.seed, n_jobs=request.threads, callback=callback,
                    checkpoint=checkpoint,
                )  # fmt: skip
                solve = _factorised if request.kind(inputs) == "NMF" else _fitted
                fit, choice, arguments = solve(request, inputs, settings)
            if checkpoint and checkpoint.n_recalled:
                tell(f"Took {checkpoint.n_recalled:,} passes from {request.checkpoint}.")
            errors = _errors(fit, request.errors)
            if request.save is not None:
                _save_model(fit, arguments | {"random_state": request.seed}, request.save)
            if request.plot is not None:
                _save_picture(fit, inputs, request.plot)
            if request.output is not None:
                write_judged(pieces, fit, partial(_labels, request, fit), request.output)
            if request.report is not None:
                _save_report(request, notes, fit, inputs, errors, choice)
        _answer(request, notes, fit, inputs, errors, choice)
    return fit.result.converged


def _read(
    request: Request, files: list[File] | None
) -> tuple[Inputs, list[str], Iterable[ReadPiece]]:
    """The rows, notes on their reading, and the pieces of any copy."""
    named = request.other_columns(), request.code_columns()
    layout = replace(layout_of(vars(request)), exclude=request.exclude)
    layout = replace(layout, check_width=request.check_width, in_time=request.is_chain)
    if files is None:
        table, sheet = read(Path(request.file), layout, request.columns, *named)
        return request.inputs(table), sheet.notes, [ReadPiece(table, sheet, [])]
    # Workers must see the parsed copy of a text file, as they see the file.
    folder = Path(files[0].path).parent if request.scheduler else None
    chunks, reading = scanned(files, layout, request.columns, *named, folder)
    inputs = request.sampled(placed(chunks, request.scheduler), reading.names)
    layout = replace(layout, wanted=reading.names, as_text=reading.texts)
    again = sheets(request.file, files, to_copy(layout, files, request.output))
    return inputs, reading.notes, (ReadPiece(*reading.read(sheet)) for sheet in again)


def _labels(request: Request, fit: MixtureFit | NMFFit, table: Table) -> pl.DataFrame:
    return added_columns(fit, request.inputs(table, weighed=False), request.threads)


def _answer(
    request: Request,
    notes: list[str],
    fit: MixtureFit | NMFFit,
    inputs: Inputs,
    errors: Uncertainty | None,
    choice: Choice[Any] | None,
) -> None:
    if request.json:
        print(json.dumps(record(fit, inputs, errors, choice) | {"notes": notes}, allow_nan=False))
    else:
        summary = summarise_nmf(fit) if isinstance(fit, NMFFit) else summarise(fit, errors)
        print(*[summarise_choice(choice)] if choice else [], summary, sep="\n\n")


def _check(request: Request, files: list[File] | None) -> None:
    """Before the fit, so that no one waits for an error."""
    outputs = {name: path for name in ENDINGS if (path := getattr(request, name))}
    for name, path in outputs.items():
        for source in [own.path for own in files] if files else [request.file]:
            check_output(f"--{name}", path, ENDINGS[name], source)
        if files:
            check_outside(f"--{name}", path, request.file)
    check_table_output(request.output)
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError(
            f"Two of the outputs {', '.join(map(str, outputs.values()))} are one file."
        )
    request.check_size()
    if request.scheduler and files is None:
        raise InputError(
            f"--scheduler needs files that its workers can read, not {request.file!r:.60}."
        )
    if request.errors is not None:
        check_choice("--errors", request.errors, [*METHODS, "none"])


def _fitted(request: Request, inputs: Inputs, settings: Settings) -> Answer:
    recipe, sizes = request.recipe(inputs), request.sizes(inputs)
    structures = request.structures(inputs)
    if not (sizes[1:] or structures[1:]):
        return Answer(fit_mixture(inputs, recipe, settings), None, recipe.as_settings())
    grid = Grid(inputs, recipe, settings, request.criterion_or("bic"))
    choice = grid.choose(sizes if request.k else None, structures)
    k, structure = choice.ranking[0]
    chosen = replace(recipe, n_components=k, covariance_type=structure)
    return Answer(choice.best, choice, chosen.as_settings())


def _factorised(request: Request, inputs: Inputs, settings: Settings) -> Answer:
    if settings.checkpoint:
        raise InputError("--checkpoint does not go with --model nmf.")
    inputs = inputs.require_in_memory("NMF")
    table, recipe, sizes = inputs.table.numbers(), request.nmf_recipe(inputs), request.sizes(inputs)
    settings, choice = replace(settings, tol=DEFAULT_TOL), None
    if sizes[1:]:
        choice = Ranks(table, recipe, settings, request.criterion_or("held_out")).choose(
            sizes if request.k else None, [""]
        )
    fit = choice.best if choice else fit_nmf(table, recipe, settings)
    return Answer(fit, choice, fit.recipe.as_settings())


def _errors(fit: MixtureFit | NMFFit, method: str | None) -> Uncertainty | None:
    if method is None:
        return None if isinstance(fit, NMFFit) else affordable_errors(fit)
    return None if method == "none" else fit.result.uncertainty(method)


def _save_model(fit: MixtureFit | NMFFit, settings: dict[str, Any], path: Path) -> None:
    from latentia.io import saved as storage  # noqa: PLC0415

    storage.save(path, fit, settings)
    saved(path)


def _save_picture(fit: MixtureFit | NMFFit, inputs: Inputs, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415 - Matplotlib is slow to load

    from latentia.report.plots import draw_fit  # noqa: PLC0415

    save(path, partial(draw_fit(Figure(), fit, inputs).savefig, dpi=150))


def _save_report(request: Request, notes: list[str], *findings: Any) -> None:
    from latentia.report.page import report  # noqa: PLC0415 - slow to load

    page = report(
        *findings,
        source=Path(request.source).name[:100],
        reading=notes,
        command=request.command(),
    )
    assert request.report is not None
    save(request.report, lambda draft: draft.write_text(page, "utf-8"))


def _about_use(inputs: Inputs) -> str:
    table = inputs.table
    n_missing = inputs.n_missing
    used = listing(
        "column",
        [
            repr(key)
            for key in [*table.keys, *(inputs.predictors.keys if inputs.predictors else ())]
        ],
        20,
    )
    return f"Using {used}: {count(inputs.n_rows, 'row')}, with {count(n_missing, 'missing cell')}."
