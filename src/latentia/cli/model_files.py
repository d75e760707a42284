"""`latentia predict`, `impute` and `sample`: a saved model, and a file of new rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from latentia.cli.copying import ReadPiece, Verdict, write_judged
from latentia.cli.io import announcing_compilation, check_table_output, saved, tell
from latentia.cli.labelling import added_columns, as_series, group_names
from latentia.cli.sources import check_outside, files_to_scan, sheets, to_copy
from latentia.core.errors import InputError
from latentia.core.reduce import open_workers
from latentia.core.text import count
from latentia.data.frames import matching
from latentia.data.inputs import Inputs, without
from latentia.data.table import Key, Level, Table
from latentia.fitting import completion
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.fitting.nmf_completion import completed
from latentia.fitting.subject import read
from latentia.io import saved as storage
from latentia.io.files.columns import table_of
from latentia.io.files.reading import Reading
from latentia.io.files.sheet import Layout, about_empty
from latentia.io.files.writers import write_frames

MOST_SAMPLED_CELLS = 500_000_000


class Job:
    """Reads the columns that the model knows, under the model's names for them."""

    def __init__(
        self, model: Path, file: str, output: Path | None, layout: Layout, threads: int | None
    ) -> None:
        self._file, self._files, self._layout = file, files_to_scan(file), layout
        check_table_output(output, file, model, *(own.path for own in self._files or ()))
        if output and self._files:
            check_outside("--output", output, file)
        self.fit, self.threads, self._output = _load(model, threads), threads, output
        self.features, self._optional, self._levels = _columns_of(self.fit)
        schema = self.fit.schema if isinstance(self.fit, MixtureFit) else None
        if schema and schema.is_chain:
            self._layout = replace(layout, in_time=True)
            if "sequences" not in schema.named and len(self._files or ()) == 1:
                self._files = None  # one sequence is held whole in any case

    def _pieces(self) -> Iterator[ReadPiece]:
        names = [key for key in self.features if isinstance(key, str)]
        words = [str(key) for key, own in self._levels.items() if isinstance(own[0], str | bool)]
        layout = replace(self._layout, wanted=names, as_text=words)
        sheet = next(
            later := sheets(self._file, self._files, to_copy(layout, self._files, self._output))
        )
        present = [name for name in self._optional if sheet.matches(name)]
        names = names if len(names) == len(self.features) else []
        with_na = [str(key) for key, own in self._levels.items() if "NA" in own]
        sheet = replace(sheet, with_na=with_na)
        first = ReadPiece(*table_of(sheet, names, present, texts=words, decimal=layout.decimal))
        reading, told = Reading.like(first.table, first.sheet, layout), set[str]()
        reading, n_empty = replace(reading, texts=[*reading.texts, *words]), 0
        for piece in chain([first], (ReadPiece(*reading.read(sheet)) for sheet in later)):
            for note in [note for note in piece.sheet.notes if note not in told]:
                told.add(note)
                tell(note)
            n_empty += piece.sheet.n_empty
            table = replace(piece.table, names=(*names, *present)) if names else piece.table
            files = ((0, piece.sheet.file),) if piece.sheet.file else ()
            yield piece._replace(table=_with_booleans(replace(table, files=files), self._levels))
        for note in about_empty(n_empty):
            tell(note)

    def inputs(self, table: Table) -> Inputs:
        fit = self.fit
        if isinstance(fit, NMFFit):
            return Inputs(matching(table.numbers(), fit.keys, "NMF"))
        if not (response := [name for name in self._optional if name in table.keys]):
            return read(fit.schema, table)
        return read(fit.schema, without(table, set(response)), table.named("y", response))

    def write(self, verdict: Verdict, fills: bool = False) -> None:
        with announcing_compilation():
            write_judged(self._pieces(), self.fit, verdict, self._output, fills=fills)


def _load(path: Path, threads: int | None) -> MixtureFit | NMFFit:
    fit = storage.load(path).fit
    return (
        fit
        if isinstance(fit, NMFFit)
        else replace(fit, density=replace(fit.density, n_jobs=threads))
    )


def _columns_of(
    fit: MixtureFit | NMFFit,
) -> tuple[list[Key], list[str], dict[Key, tuple[Level, ...]]]:
    """Those that a file must have, those that it may have, and the levels of any categories."""
    if isinstance(fit, NMFFit):
        return list(fit.keys), [], {}
    schema, design = fit.schema, getattr(fit.schema.parts[0], "design", None)
    needed = [
        *schema.features,
        *(schema.covariates.keys if schema.covariates else ()),
        *schema.named.get("sequences", ()),
    ]
    owners = [*schema.parts, *filter(None, [design, schema.covariates])]
    levels = {
        key: own
        for owner in owners
        for key, own in zip(owner.keys, owner.levels, strict=False)
        if own
    }
    return (
        list(dict.fromkeys(needed)),
        [str(key) for key in schema.keys if schema.is_regression],
        levels,
    )


def _with_booleans(table: Table, levels: dict[Key, tuple[Level, ...]]) -> Table:
    spelt = {"true": True, "false": False, "1": True, "0": False}
    flags = [j for j in table.levels if isinstance(levels.get(table.keys[j], [0])[0], bool)]
    own = {
        j: tuple(spelt.get(str(level).lower(), level) for level in table.levels[j]) for j in flags
    }
    return replace(table, levels=table.levels | own)


def run_predict(job: Job) -> None:
    job.write(lambda table: added_columns(job.fit, job.inputs(table), job.threads))


def run_impute(job: Job, draw: bool, seed: int | None) -> None:
    fit, rng, counts = job.fit, np.random.default_rng(seed) if draw else None, list[int]()
    if draw and isinstance(fit, NMFFit):
        raise InputError("NMF fills cells with its fitted values, and cannot --draw.")

    def filled(table: Table) -> pl.DataFrame:
        inputs = job.inputs(table)
        if isinstance(fit, NMFFit):
            with open_workers(job.threads) as workers:
                found = inputs.table.holding(completed(inputs.table, fit, fit.parts, workers))
            changed = np.isnan(inputs.table.read())
        else:
            found, changed, _ = completion.impute(fit.density, inputs, rng)
        if absent := [key for key in found.keys if key not in table.keys]:
            raise InputError(f"There is no column {absent[0]!r} to fill. Use latentia predict.")
        counts.append(int(changed.sum()))
        return pl.DataFrame(
            {
                str(key): as_series(found, j).set(pl.Series(~changed[j]), None)
                for j, key in enumerate(found.keys)
            }
        )

    job.write(filled, fills=True)
    tell(f"Filled {count(sum(counts), 'cell')}.")


def run_sample(model: Path, n_rows: int, output: Path | None, seed: int | None) -> None:
    check_table_output(output, model)
    fit = _load(model, None)
    if isinstance(fit, NMFFit) or fit.schema.is_regression:
        advice = (
            "predict" if isinstance(fit, NMFFit) else "sample with --given and a file of predictors"
        )
        raise InputError(
            f"This model says nothing of where new rows come from. Use latentia {advice}."
        )
    if n_rows * len(fit.schema.keys) > MOST_SAMPLED_CELLS:
        raise InputError(f"{n_rows:,} rows are past the limit of {MOST_SAMPLED_CELLS:,} cells.")
    rng = np.random.default_rng(seed)
    with announcing_compilation():
        table, components = completion.sample(fit.density, n_rows, None, rng)
    if table.sparse is not None:
        table = Table((table.sparse.toarray(),))
    columns = _drawn_columns(fit, table, components)
    frame = pl.DataFrame(columns)
    write_frames([frame if fit.schema.is_chain else frame[rng.permutation(n_rows)]], output)
    saved(output)


def run_sample_given(job: Job, seed: int | None) -> None:
    """New values of the modelled columns, for each row's predictors or covariates."""
    if isinstance(fit := job.fit, NMFFit):
        raise InputError("NMF says nothing of where new rows come from. Use latentia predict.")
    schema, rng = fit.schema, np.random.default_rng(seed)
    gate = None if schema.is_regression else schema.covariates
    if gate:  # the modelled columns are to be drawn, so the file may lack them
        job.features = list(gate.keys)

    def drawn(given: Table) -> pl.DataFrame:
        if gate:
            unknown = completion.blank(schema, given.n_rows, np.random.default_rng(0))
        inputs = Inputs(unknown, covariates=given) if gate else job.inputs(given)
        table, components = completion.redraw(fit.density, inputs, rng)
        own = table.select([0]) if schema.is_regression else table
        return pl.DataFrame(_drawn_columns(fit, own, components))

    job.write(drawn)


def _drawn_columns(fit: MixtureFit, table: Table, components: np.ndarray) -> dict[str, pl.Series]:
    columns = {table.label(j): as_series(table, j) for j in range(table.n_columns)}
    if not fit.schema.is_factor_model:
        name = "state" if fit.schema.is_chain else "group"
        columns["true_" * (name in columns) + name] = group_names(fit.schema, components)
    return columns
