"""`latentia fit`. The answer goes to standard output, and all else to standard error."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
lazy from matplotlib.figure import Figure

from latentia.cli.copying import write_annotated
from latentia.cli.io import announcing_compilation, layout_of, tell
from latentia.cli.labelling import posterior_frame
from latentia.cli.outputs import check_scanned, save, saved
from latentia.cli.record import record
from latentia.cli.request import Request
from latentia.cli.sources import (
    check_codes,
    chosen_in,
    cluster,
    files_to_scan,
    names_in,
    placed,
    scanned,
    sheets,
    to_copy,
)
from latentia.core.text import between_commas, count, listing
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.fitting.analysis import Analysis
from latentia.fitting.fit import fit_spec
from latentia.fitting.likelihood_search import complete
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import Relation, of_outcome, summarise_relation
from latentia.fitting.selection import candidate_search
from latentia.inference.errors import METHODS
from latentia.inference.uncertainty import Uncertainty
from latentia.io.files.listing import File
from latentia.io.files.measurements import date_columns, year_columns
from latentia.io.files.reading import Piece, Reading, opening
from latentia.io.files.sheet import expanded
from latentia.io.files.writers import check_room
from latentia.models.structure import Fitted, Spec, Structure
from latentia.report.progress import counting, progress
from latentia.report.summary import summarise, summarise_classes
lazy from latentia.cli.tables import tables_of
lazy from latentia.io.files.workbooks import write_workbook
lazy from latentia.io.saved import codec
lazy from latentia.report.page import report
lazy from latentia.report.picture import draw_fit

N_RESAMPLES = 99
OUTPUTS = ("plot", "report", "save", "output", "tables", "checkpoint")


def run_fit(request: Request) -> bool:
    """True if the fit converged."""
    files = files_to_scan(request.file, always=request.scheduler is not None)
    if request.needs_memory and len(files or ()) == 1 and Path(request.file).is_file():
        files = files if request.scheduler else None
    _check(request, files)
    with cluster(request.scheduler), open_checkpoint(request.checkpoint) as checkpoint:
        with announcing_compilation():
            command = request.command()
            request, inputs, reading, pieces = _read(request, files)
            tell("\n".join(notes := [*reading.notes, _about_use(inputs)]))
            spec = request.spec(inputs)
            with progress(objective=spec.kind.objective_name()) as callback:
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
            outcomes = [*_outcomes(request, fit, inputs, pieces, was_chosen=ranking is not None)]
            analysis = Analysis(fit, inputs, errors, ranking, outcomes)
            if request.tables is not None:
                save(request.tables, partial(write_workbook, tables_of(analysis)))
            if request.save is not None:
                codes = reading.layout.missing_codes(reading.first.names, reading.names)
                fit = replace(fit, missing_codes=codes)
                codec.save(request.save, fit, {**spec.options, "random_state": request.seed})
                saved(request.save)
            if request.plot is not None:
                save(request.plot, partial(draw_fit(Figure(), fit, inputs).savefig, dpi=150))
            if request.output is not None:
                write_annotated(
                    pieces, fit.structure, partial(_labels, request, fit.structure), request.output
                )
            if request.report is not None:
                source = Path(request.source).name[:100]
                page = report(analysis, source=source, reading=notes, command=command)
                save(request.report, lambda draft: draft.write_text(page, "utf-8"))
        print(_answer(request, notes, analysis))
    return fit.result.converged


def _read(
    request: Request, files: list[File] | None
) -> tuple[Request, Inputs, Reading, Iterable[Piece]]:
    """The request with its patterns spelt out, the rows, their reading, and any copy's pieces."""
    wanted = [*between_commas(request.columns), *request.other_columns()]
    layout = replace(
        layout_of(vars(request)), wanted=wanted, as_text=request.code_columns(),
        as_numbers=request.number_columns, check_width=request.check_width,
        in_time=request.in_sequences,
    )  # fmt: skip
    is_copied = request.output and not files
    each = sheets(
        request.file, files, to_copy(layout, files, request.output) if is_copied else layout
    )
    first = opening(each, wanted if request.columns else ()) if files else next(each)
    request = request.spelt_out(first.names)
    exclude = names_in(request.exclude, first.names)
    columns = chosen_in(request.columns, request.exclude, first.names)
    if request.in_sequences and not request.time:
        taken = expanded([*exclude, *request.other_columns()], first.names)
        dates = [name for name in date_columns(first) if name not in taken]
        years = [name for name in year_columns(first) if name not in (*taken, *columns)]
        request = replace(request, time=_only(dates or years * (len(first.names) > 1)))
    codes = request.code_columns()
    layout = replace(layout, time=request.time)
    reading = Reading.of(
        first,
        layout,
        columns,
        request.other_columns(),
        exclude,
        codes,
        has_modelled=request.names_modelled,
    )
    reading = replace(reading, required=request.required(reading.names))
    if files is None:
        pieces: Iterable[Piece] = [piece := reading.read(first)]
        if not piece.table.n_rows:
            raise InputError("Every row lacks a predictor or a covariate.")
        check_codes(piece.table, layout, codes)
        inputs = request.inputs(piece.table)
    else:
        # Workers must see the parsed copy of a text file, as they see the file.
        folder = Path(files[0].path).parent if request.scheduler else None
        chunks, reading = scanned(files, reading, codes, folder)
        inputs = request.sampled(placed(chunks, request.scheduler), reading.names)
        for table in filter(None, [inputs.table, inputs.predictors, inputs.covariates]):
            check_codes(table, layout, codes)
        again = sheets(request.file, files, to_copy(reading.layout, files, request.output))
        pieces = map(partial(reading.read, is_noted=False), again)
    check_room(request.output, inputs.n_rows, len(first.names))
    return request, inputs, reading, pieces


def _only(dates: list[str]) -> str | None:
    if len(dates) > 1:
        named = listing("column", list(map(repr, dates)))
        raise InputError(f"There are dates in the {named}. Choose one with --time.")
    return dates[0] if dates else None


def _labels(request: Request, structure: Structure, table: Table) -> pl.DataFrame:
    return posterior_frame(structure, request.inputs(table, weighed=False))


def _answer(request: Request, notes: list[str], analysis: Analysis) -> str:
    if request.json:
        return json.dumps(record(analysis) | {"notes": notes}, allow_nan=False)
    pages = [analysis.ranking.summary()] if analysis.ranking else []
    pages += [summarise(analysis.fit, analysis.errors), *summarise_classes(analysis)]
    return "\n\n".join([*pages, *map(summarise_relation, analysis.outcomes)])


def _outcomes(
    request: Request, fit: Fitted[Any], inputs: Inputs, pieces: Iterable[Piece], was_chosen: bool
) -> Iterator[Relation]:
    if request.outcome and was_chosen and fit.structure.n_components == 1:
        tell("One class fits best, so there are no classes to relate to the outcome.")
        return
    for name in between_commas(request.outcome):
        (piece,) = pieces
        yield of_outcome(fit, inputs, piece.table.named("--outcome", [name]), 0.95)


def _check(request: Request, files: list[File] | None) -> None:
    """Before the fit, so that no one waits for an error."""
    outputs = {name: path for name in OUTPUTS if (path := getattr(request, name))}
    for name, path in outputs.items():
        check_scanned(f"--{name}", path, request.file, files)
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise InputError(
            f"Two of the outputs {', '.join(map(str, outputs.values()))} are one file."
        )
    request.check_size()
    if request.outcome and files:
        raise InputError("--outcome needs the rows in memory, so give one file.")
    if request.bootstrap_test and (request.k or "").strip().isdecimal():
        raise InputError(
            "--bootstrap-test compares numbers of classes, so give -k a range such as 1:6."
        )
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
    if request.criterion or request.bootstrap_test:
        spec.kind.refuse_bound("--criterion" if request.criterion else "--bootstrap-test")
    if not (sizes[1:] or types[1:]):
        return fit_spec(inputs, spec, settings), None, spec
    search = candidate_search(inputs, spec, settings, request.spelt_criterion)
    ranking = search.choose(sizes if request.k else None, types)
    if request.tables or request.bootstrap_test:
        complete(search, N_RESAMPLES if request.bootstrap_test else None, counting)
    k, covariance_type = ranking.order[0]
    return ranking.best, ranking, spec.changed(n_components=k, covariance_type=covariance_type)


def _errors(fit: Fitted[Any], method: str | None) -> Uncertainty | None:
    if method is None:
        return fit.quick_errors()
    return None if method == "none" else fit.result.uncertainty(method)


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
    whose = (
        f" of {count((inputs if inputs.whole else inputs.counted()).units[0], 'subject')}"
        if inputs.subjects
        else ""
    )
    rows = count(inputs.n_rows, "step" if inputs.time else "row") + whose
    rows += f" in order of {inputs.time.label(0)!r}" if inputs.time else ""
    return f"Using {used}: {rows}, with {count(n_missing, 'missing cell')}."
