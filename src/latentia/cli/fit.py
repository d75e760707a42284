"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
lazy from matplotlib.figure import Figure

from latentia.cli.copying import ReadPiece, write_annotated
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
from latentia.cli.labelling import as_added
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
from latentia.core.text import count, listing
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.fitting.fit import fit_spec
from latentia.fitting.ranking import Ranking
from latentia.fitting.selection import candidate_search
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.io.files.listing import File
from latentia.models.structure import Fitted, Spec, Structure
from latentia.report.progress import progress
from latentia.report.summary import summarise, summarise_ranking
lazy from latentia.io.saved import codec
lazy from latentia.report.page import report
lazy from latentia.report.picture import draw_fit

ENDINGS = {
    "plot": (".png", ".svg", ".pdf"),
    "report": (".html", ".htm"),
    "save": None,
    "output": None,
    "checkpoint": None,
}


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
                spec = request.spec(inputs)
                settings = Settings(
                    tol=spec.kind.default_tol,
                    random_state=request.seed,
                    n_jobs=request.threads,
                    callback=callback,
                    checkpoint=checkpoint,
                )
                fit, ranking, spec = _fitted(request, inputs, spec, settings)
            if checkpoint and checkpoint.n_recalled:
                tell(f"Took {checkpoint.n_recalled:,} passes from {request.checkpoint}.")
            errors = _errors(fit, request.errors)
            if request.save is not None:
                codec.save(request.save, fit, {**spec.options, "random_state": request.seed})
                saved(request.save)
            if request.plot is not None:
                save(request.plot, partial(draw_fit(Figure(), fit, inputs).savefig, dpi=150))
            if request.output is not None:
                write_annotated(
                    pieces, fit.structure, partial(_labels, request, fit.structure), request.output
                )
            if request.report is not None:
                _save_report(request, notes, fit, inputs, errors, ranking)
        _answer(request, notes, fit, inputs, errors, ranking)
    return fit.result.converged


def _read(
    request: Request, files: list[File] | None
) -> tuple[Inputs, list[str], Iterable[ReadPiece]]:
    """The rows, notes on their reading, and the pieces of any copy."""
    named = request.other_columns(), request.code_columns()
    layout = replace(layout_of(vars(request)), exclude=request.exclude)
    layout = replace(layout, check_width=request.check_width, in_time=request.in_sequences)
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


def _labels(request: Request, structure: Structure, table: Table) -> pl.DataFrame:
    return pl.DataFrame(as_added(structure.posterior_columns(request.inputs(table, weighed=False))))


def _answer(
    request: Request,
    notes: list[str],
    fit: Fitted[Any],
    inputs: Inputs,
    errors: Uncertainty | None,
    ranking: Ranking | None,
) -> None:
    if request.json:
        print(json.dumps(record(fit, inputs, errors, ranking) | {"notes": notes}, allow_nan=False))
    else:
        print(*[summarise_ranking(ranking)] if ranking else [], summarise(fit, errors), sep="\n\n")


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


def _fitted(
    request: Request, inputs: Inputs, spec: Spec, settings: Settings
) -> tuple[Fitted[Any], Ranking | None, Spec]:
    """With the spec of the winner, if there was a choice."""
    sizes, types = request.sizes(spec.kind, inputs), request.covariance_types(spec.kind, inputs)
    if not (sizes[1:] or types[1:]):
        return fit_spec(inputs, spec, settings), None, spec
    search = candidate_search(inputs, spec, settings, request.spelt_criterion)
    ranking = search.choose(sizes if request.k else None, types)
    k, covariance_type = ranking.order[0]
    return ranking.best, ranking, spec.changed(n_components=k, covariance_type=covariance_type)


def _errors(fit: Fitted[Any], method: str | None) -> Uncertainty | None:
    if method is None:
        return fit.quick_errors()
    return None if method == "none" else fit.result.uncertainty(method)


def _save_report(request: Request, notes: list[str], *findings: Any) -> None:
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
