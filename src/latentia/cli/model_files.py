"""`latentia predict`, `impute` and `sample`: a saved model, and a file of new rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from latentia import storage
from latentia.cli.io import announcing_compilation, check_table_output, saved, tell
from latentia.cli.labelling import added_columns, as_series, group_names
from latentia.data.frames import matching
from latentia.data.inputs import Inputs, without
from latentia.data.table import Key, Level, Table
from latentia.engine.reduce import open_workers
from latentia.errors import InputError
from latentia.files.columns import table_of
from latentia.files.copies import Changes, write_copy, write_frame
from latentia.files.formats import read_sheet
from latentia.files.sheet import Layout
from latentia.fitting import completion
from latentia.fitting.mixture import MixtureFit
from latentia.fitting.nmf import NMFFit
from latentia.fitting.nmf_completion import completed
from latentia.fitting.subject import read
from latentia.text import count

MOST_SAMPLED_CELLS = 500_000_000


class Job:
    """Reads the columns that the model knows, under the model's names for them."""

    def __init__(
        self,
        model: Path,
        file: Path,
        output: Path | None,
        layout: Layout,
        threads: int | None,
        is_given: bool = False,
    ) -> None:
        """`is_given` says that the modelled columns are to be drawn, so the file may lack them."""
        check_table_output(output, file, model)
        self.fit, self.threads, self.output = _load(model, threads), threads, output
        features, optional, levels = _columns_of(self.fit)
        schema = self.fit.schema if isinstance(self.fit, MixtureFit) else None
        gated = schema if is_given and schema and not schema.is_regression else None
        if gated and gated.covariates:
            features = list(gated.covariates.keys)
        names = [key for key in features if isinstance(key, str)]
        words = [str(key) for key, own in levels.items() if isinstance(own[0], str | bool)]
        self.layout = replace(layout, wanted=names, as_text=words)
        is_chain = bool(schema and schema.is_chain)
        sheet = read_sheet(file, replace(self.layout, in_time=is_chain))
        has_names = len(names) == len(features)
        present = [name for name in optional if sheet.matches(name)]
        table, self.sheet, self.places = table_of(
            sheet, names if has_names else [], present, texts=words, decimal=layout.decimal
        )
        for note in self.sheet.notes:
            tell(note)
        if has_names:
            table = replace(table, names=(*names, *present))
        self.table = _with_booleans(table, levels)
        if gated and gated.covariates:
            unknown = completion.blank(gated, table.n_rows, np.random.default_rng(0))
            self.inputs = Inputs(unknown, covariates=self.table)
        else:
            self.inputs = self._inputs(present)

    def _inputs(self, response: list[str]) -> Inputs:
        fit, table = self.fit, self.table
        if isinstance(fit, NMFFit):
            return Inputs(matching(table.numbers(), fit.keys, "NMF"))
        if not response:
            return read(fit.schema, table)
        y = table.select([table.keys.index(name) for name in response])
        return read(fit.schema, without(table, set(response)), y)

    def write(self, changes: Changes) -> None:
        write_copy(self.sheet, self.layout, changes, self.output)
        saved(self.output)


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
    with announcing_compilation():
        job.write(Changes(added_columns(job.fit, job.inputs, job.threads)))


def run_impute(job: Job, draw: bool, seed: int | None) -> None:
    fit, table = job.fit, job.inputs.table
    with announcing_compilation():
        if isinstance(fit, NMFFit):
            if draw:
                raise InputError("NMF fills cells with its fitted values, and cannot --draw.")
            with open_workers(job.threads) as workers:
                found = table.holding(completed(table, fit, fit.parts, workers))
            changed = np.isnan(table.read())
        else:
            found, changed, _ = completion.impute(
                fit.density, job.inputs, np.random.default_rng(seed) if draw else None
            )
    if absent := [key for key in found.keys if key not in job.table.keys]:
        raise InputError(f"There is no column {absent[0]!r} to fill. Use latentia predict.")
    filled = {
        job.places[job.table.keys.index(key)]: as_series(found, j).set(pl.Series(~changed[j]), None)
        for j, key in enumerate(found.keys)
        if changed[j].any()
    }
    tell(f"Filled {count(int(changed.sum()), 'cell')}.")
    job.write(Changes(filled=filled))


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
    write_frame(frame if fit.schema.is_chain else frame[rng.permutation(n_rows)], output)
    saved(output)


def run_sample_given(job: Job, seed: int | None) -> None:
    """New values of the modelled columns, for each row's predictors or covariates."""
    if isinstance(fit := job.fit, NMFFit):
        raise InputError("NMF says nothing of where new rows come from. Use latentia predict.")
    with announcing_compilation():
        table, components = completion.redraw(fit.density, job.inputs, np.random.default_rng(seed))
    drawn = table.select([0]) if fit.schema.is_regression else table
    job.write(Changes(_drawn_columns(fit, drawn, components)))


def _drawn_columns(fit: MixtureFit, table: Table, components: np.ndarray) -> dict[str, pl.Series]:
    columns = {table.label(j): as_series(table, j) for j in range(table.n_columns)}
    if not fit.schema.is_factor_model:
        name = "state" if fit.schema.is_chain else "group"
        columns["true_" * (name in columns) + name] = group_names(fit.schema, components)
    return columns
