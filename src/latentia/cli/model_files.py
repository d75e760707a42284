"""`latentia predict`, `impute` and `sample`: a saved model, and a file of new rows."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.cli.copying import IDS, Annotate, write_annotated
from latentia.cli.io import announcing_compilation, tell
from latentia.cli.labelling import as_added, as_series, posterior_frame
from latentia.cli.outputs import check_output, check_scanned, saved
from latentia.cli.sources import check_codes, files_to_scan, sheets, to_copy
from latentia.core.text import count
from latentia.core.tree import Array
from latentia.data.frames import as_table
from latentia.data.inputs import Inputs, gather, without
from latentia.data.stacking import stacked
from latentia.data.table import Key, Level, Table
from latentia.errors import InputError
from latentia.io.files.reading import Piece, Reading, opening
from latentia.io.files.sheet import Layout, expanded, places_of
from latentia.io.files.writers import check_room, write_frames
from latentia.io.saved import codec
from latentia.models.reading import read
from latentia.models.structure import Structure

MOST_SAMPLED_CELLS = 500_000_000
COVARIATES = "covariates", "start_covariates"


class Job:
    """Reads the columns that the model knows, under the model's names for them."""

    def __init__(
        self,
        model: Path,
        file: str,
        output: Path | None,
        layout: Layout,
        options: Mapping[str, Any],
    ) -> None:
        self._file, self._files, self._layout = file, files_to_scan(file), layout
        self.sources = model, file
        check_output("--output", output, model)
        check_scanned("--output", output, file, self._files)
        fit = codec.load(model).fit
        self.structure: Structure = replace(fit.structure, n_jobs=options.get("threads"))
        structure, self._codes = self.structure, fit.missing_codes
        self._drops = options.get("drop_incomplete", False)
        self.output, self._levels = output, structure.levels
        self.ids = [name for side in (*IDS, "time") for name in structure.named.get(side, ())]
        self.sides = [*structure.covariate_keys, *structure.start_covariate_keys]
        self.sides += [*structure.named.get("offset", ()), *self.ids]
        self.features = list(dict.fromkeys([*structure.features, *self.sides]))
        """The columns that the file must have."""
        self._optional = [str(key) for key in structure.keys if "y" in structure.accepts]
        if structure.unit == "sequence":
            if self._drops:
                raise InputError("--drop-incomplete would join steps that are apart. Fill them in.")
            self._layout = replace(
                layout, in_time=True, time=next(iter(structure.named.get("time", ())), None)
            )
            if "sequences" not in structure.named and len(self._files or ()) == 1:
                self._files = None  # one sequence is held whole in any case

    def other(self, file: str, features: list[Key]) -> Job:
        """The same job on another file, of these columns and any ids."""
        other = copy(self)
        other._file, other._files, other.features = file, files_to_scan(file), features
        other._optional = self.ids
        return other

    def table(self, needs_responses: bool = False) -> Table:
        """All the rows at once."""
        table = stacked([piece.table for piece in self._pieces()])
        if needs_responses and (absent := [n for n in self._optional if n not in table.keys]):
            raise InputError(f"There is no column {absent[0]!r}, the response so far.")
        return table

    def _pieces(self) -> Iterator[Piece]:
        names = [key for key in self.features if isinstance(key, str)]
        levels = {str(key): own for key, own in self._levels.items()}
        words = [name for name, own in levels.items() if isinstance(own[0], str | bool)]
        numbers = [name for name in [*names, *self._optional] if name not in (*words, *self.ids)]
        layout = replace(self._layout, wanted=names, as_text=[*words, *self.ids])
        layout = replace(layout, as_numbers=partial(expanded, numbers))
        each = partial(sheets, self._file, self._files, to_copy(layout, self._files, self.output))
        first = opening(each(), names) if self._files else next(each())
        layout = layout.with_codes(self._codes, first.names)
        check_room(self.output, len(first.lines), len(first.names))
        present = [name for name in self._optional if places_of(name, first.names)]
        names = names if len(names) == len(self.features) else []
        reading = Reading.of(first, layout, names, present, codes=self.ids, levels=levels)
        inputs = self.features if "y" in self.structure.accepts else self.sides
        required = expanded([str(key) for key in inputs if self._drops], reading.names)
        reading = replace(reading, required=required)
        for piece in map(reading.read, each() if self._files else [first]):
            table = replace(piece.table, names=(*names, *present)) if names else piece.table
            check_codes(table, layout, [*levels, *self.ids])
            files = ((0, piece.sheet.file),) if piece.sheet.file else ()
            yield piece._replace(table=_with_booleans(replace(table, files=files), self._levels))
        for note in reading.notes:
            tell(note)

    def inputs(self, table: Table) -> Inputs:
        if not (response := [name for name in self._optional if name in table.keys]):
            return read(self.structure, table)
        return read(
            self.structure,
            without(table, set(response), may_be_empty=True),
            table.named("y", response),
        )

    def write(self, annotate: Annotate, fills: bool = False) -> None:
        with announcing_compilation():
            write_annotated(self._pieces(), self.structure, annotate, self.output, fills=fills)


def _with_booleans(table: Table, levels: dict[Key, tuple[Level, ...]]) -> Table:
    spelt = {"true": True, "false": False, "1": True, "0": False}
    flags = [j for j in table.levels if isinstance(levels.get(table.keys[j], [0])[0], bool)]
    own = {
        j: tuple(spelt.get(str(level).lower(), level) for level in table.levels[j]) for j in flags
    }
    return replace(table, levels=table.levels | own)


def run_predict(job: Job) -> None:
    job.write(lambda table: posterior_frame(job.structure, job.inputs(table)))


def run_impute(job: Job, draw: bool, seed: int | None) -> None:
    rng, counts = np.random.default_rng(seed) if draw else None, list[int]()

    def filled(table: Table) -> pl.DataFrame:
        inputs = job.inputs(table)
        found, changed, _ = job.structure.impute(inputs, rng).as_given(inputs)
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
    check_output("--output", output, model)
    structure, rng = codec.load(model).fit.structure, np.random.default_rng(seed)
    if n_rows * len(structure.keys) > MOST_SAMPLED_CELLS:
        raise InputError(f"{n_rows:,} rows are past the limit of {MOST_SAMPLED_CELLS:,} cells.")
    check_room(output, n_rows, len(structure.keys))
    with announcing_compilation():
        frame = _drawn_frame(structure, *structure.sample(n_rows, rng))
    write_frames(
        [frame[rng.permutation(n_rows)] if structure.unit == "row" else frame], n_rows, output
    )
    saved(output)


def run_sample_given(job: Job, seed: int | None) -> None:
    """New values of the modelled columns, for each row's predictors or covariates."""
    structure, rng = job.structure, np.random.default_rng(seed)

    def for_rows(given: Table) -> pl.DataFrame:
        table, components = structure.redraw(inputs := job.inputs(given), rng)
        frame = _drawn_frame(structure, table.select(range(structure.n_responses)), components)
        return frame if inputs.places is None else frame[inputs.places]

    def for_covariates(given: Table) -> pl.DataFrame:
        named = structure.named
        ids: dict[str, Any] = {side: named[side][0] for side in (*IDS, "time") if side in named}
        sides = gather(given, **ids)
        keys = {side: getattr(structure, f"{side[:-1]}_keys") for side in COVARIATES}
        covariates = {side: as_table(sides.table, only=own) for side, own in keys.items() if own}
        drawn = structure.sample(
            sides.n_rows, rng, sequences=sides.sequences, subjects=sides.subjects, **covariates
        )
        frame = _drawn_frame(structure, *drawn)
        return frame if sides.places is None else frame[sides.places]

    if "y" in structure.accepts or not (structure.covariate_keys or structure.start_covariate_keys):
        job.write(for_rows)
    else:
        job.features = job.sides  # the modelled columns are to be drawn, so the file may lack them
        job.write(for_covariates)


def _drawn_frame(structure: Structure, table: Table, components: Array) -> pl.DataFrame:
    table = table if table.sparse is None else Table((table.sparse.toarray(),))
    columns = {table.label(j): as_series(table, j) for j in range(table.n_columns)}
    hidden = as_added(structure.hidden_columns(components))
    return pl.DataFrame(
        columns | {"true_" * (name in columns) + name: own for name, own in hidden.items()}
    )
