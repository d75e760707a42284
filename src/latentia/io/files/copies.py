"""The user's file again, with cells filled in or columns added. All else stays as it was."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, count, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from latentia.core.writing import write_whole
from latentia.errors import InputError
from latentia.io.files.cells import Unit, as_numbers, as_text, exact, unread
from latentia.io.files.sheet import Sheet
from latentia.io.files.spool import Spool
from latentia.io.files.writers import TEXT_ENDINGS, ending_of, inert, write_bytes, write_frames
lazy from latentia.io.files.workbooks import amend_workbook


class Changes(NamedTuple):
    """Each series has a cell for each of the sheet's rows, which is null where there is none."""

    added: Mapping[str, pl.Series] = {}
    filled: Mapping[int, tuple[pl.Series, Unit | None]] = {}


def write_copy(pieces: Iterable[tuple[Sheet, Changes]], path: Path | None) -> None:
    """The pieces of one file keep its form, if `path` is of its format."""
    named = ((sheet, own._replace(added=_unique(own.added, sheet.names))) for sheet, own in pieces)
    sheet, changes = first = next(named)
    each, ending = chain([first], named), ending_of(path)
    form = sheet.form if sheet.content and not sheet.file and sheet.separator != " " else None
    if path and form == "workbook" and ending == ".xlsx":
        write_whole(path, partial(amend_workbook, sheet, _by_cell(sheet, changes)))
    elif form == "json lines" and ending == ".jsonl":
        write_bytes([_amended_records(sheet, changes)], path)
    elif (
        form == "text" and ending in TEXT_ENDINGS and (ending != ".tsv" or sheet.separator == "\t")
    ):
        write_bytes(starmap(_amended_text, each), path)
    else:
        _convert(each, path)


def _unique(columns: Mapping[str, pl.Series], taken: Iterable[str]) -> dict[str, pl.Series]:
    """If any of their names is taken, all get the same number."""
    known = {name.casefold() for name in taken}
    endings = ("" if n == 1 else f"_{n}" for n in count(1))
    ending = next(e for e in endings if not known & {(name + e).casefold() for name in columns})
    return {name + ending: values for name, values in columns.items()}


def _by_cell(sheet: Sheet, changes: Changes) -> dict[int, list[tuple[int, object]]]:
    def by_line(values: pl.Series) -> list[tuple[int, object]]:
        lines = sheet.lines[values.is_not_null().to_numpy()].tolist()
        return list(zip(lines, values.drop_nulls(), strict=True))

    filled = changes.filled.items()
    cells = {j: by_line(_spelt(new, sheet, unit) if unit else new) for j, (new, unit) in filled}
    for j, (name, values) in enumerate(changes.added.items(), len(sheet.names)):
        cells[j] = [(sheet.header_line, name)] * bool(sheet.header_line) + by_line(values)
    return cells


def _spelt(values: pl.Series, sheet: Sheet, unit: Unit | None = None) -> pl.Series:
    text = values.cast(pl.String)
    if values.dtype.is_float() and sheet.decimal == ",":
        text = text.str.replace(".", ",", literal=True)
    return unit[0] + text + unit[1] if unit else text


def _like(new: pl.Series, old: pl.Series) -> pl.Series:
    return new == "true" if old.dtype == pl.Boolean else new


def _amended_records(sheet: Sheet, changes: Changes) -> bytes:
    """A frame would give one type to a field that has several."""
    filled = {sheet.names[j]: _like(new, sheet.cells[j]) for j, (new, _) in changes.filled.items()}
    records = [json.loads(line) for line in sheet.content.split(b"\n") if line.strip()]
    for name, values in {**filled, **changes.added}.items():
        for record, value in zip(records, values, strict=True):
            record |= {} if value is None else {name: value}
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def _amended_text(sheet: Sheet, changes: Changes) -> bytes:
    """Lines keep their spelling and their ends, and the file keeps its encoding."""
    mark, width, text = sheet.separator, len(sheet.names), sheet.content.decode(sheet.encoding)
    quoted, plain = r'\ufeff? *"(?:[^"]|"")*" *', rf"[^{mark}\r\n]*"
    cell, run = f"{quoted}|{plain}", f"(?:{quoted}[{mark}])*"  # a cell is quoted if it can be
    row = f"{run}(?:{plain}[{mark}]{run})*?(?:{cell})" if '"' in text else r"[^\r\n]*"
    records = pl.Series([text]).str.extract_all(rf"{row}(?:\r\n?|\n|\z)")[0]
    bodies = records.str.strip_chars_end("\r\n")
    ends = records.str.slice(bodies.str.len_chars())
    lines = np.arange(len(records)) + sheet.first_line
    if '"' in text:
        lines[1:] += bodies.str.count_matches(r"\r\n?|\n").to_numpy()[:-1].cumsum(dtype=np.int64)
    rows = np.searchsorted(lines, sheet.lines)
    heading = np.searchsorted(lines, [sheet.header_line] * bool(sheet.header_line))

    def placed(values: pl.Series, at: np.ndarray = rows, unit: Unit | None = None) -> pl.Series:
        spelt = _spelt(values, sheet, unit)
        if unit or not values.dtype.is_numeric() or mark == sheet.decimal:
            spelt = spelt if values.dtype.is_numeric() else inert(spelt)
            quoted = '"' + spelt.str.replace_all('"', '""', literal=True) + '"'
            spelt = quoted.zip_with(spelt.str.contains(f'["\r\n{mark}]').fill_null(False), spelt)
        return spelt.clear(len(records)).scatter(at, spelt)

    fills = {j: placed(new, rows, unit) for j, (new, unit) in changes.filled.items()}
    # Only rows that are filled, or that may be short or long, are taken apart.
    is_odd = bodies.str.count_matches(mark, literal=True) != width - 1
    is_odd |= bodies.str.contains(rf'(^|[{mark}]) *"([^"{mark}]|"")*[{mark}]')
    for own in fills.values():
        is_odd |= own.is_not_null()
    odd = (written := np.r_[heading, rows].astype(int))[is_odd.to_numpy()[written]]
    whole, split = list[str](), re.compile(f"({cell})[{mark}]").findall
    for body, *new in zip(bodies[odd], *(own[odd] for own in fills.values()), strict=True):
        cells = dict(enumerate((split(body + mark) + [""] * width)[:width]))
        cells |= {j: own for j, own in zip(fills, new, strict=True) if own is not None}
        whole.append(mark.join(cells.values()))
    parts = [bodies.scatter(odd, pl.Series(whole, dtype=pl.String))]
    marks = pl.repeat(mark, len(written), eager=True)
    marks = marks.clear(len(records)).scatter(written, marks)
    for name, values in changes.added.items():
        own = placed(values).fill_null(placed(pl.Series([name])[: len(heading)], heading))
        parts += [marks, own]
    frame = pl.DataFrame({str(j): own for j, own in enumerate([*parts, ends])})
    copy = frame.select(pl.concat_str(pl.all(), ignore_nulls=True).str.join()).item()
    try:
        return str(copy).encode(sheet.encoding)
    except UnicodeEncodeError as error:
        raise InputError(
            f"The file's encoding, {sheet.encoding}, cannot spell {error.object[error.start]!r} "
            "in the model's labels. Write another format."
        ) from None


def _convert(pieces: Iterator[tuple[Sheet, Changes]], path: Path | None) -> None:
    """A column of whole numbers may have a fraction or a word further on, so pieces wait."""
    spool, kinds, n_rows = Spool(path and path.parent), pl.DataFrame(), 0
    names, waiting = list[str](), list[tuple[pl.DataFrame | Path, str | None]]()
    for sheet, changes in pieces:
        frame = _as_frame(sheet, changes)
        names, n_rows = names or frame.columns, n_rows + frame.height
        if odd := set(names) ^ set(frame.columns):
            raise InputError(f"Only some files have a column {min(odd)!r}. Copy them one by one.")
        is_untyped = sheet.form in ("text", "workbook")
        own = (
            _typed(c, sheet.decimal) if is_untyped and c.name not in changes.added else c
            for c in frame
        )
        filled = pl.DataFrame([cells.clear() for cells in own if cells.count()])
        kinds = pl.concat([kinds, filled], how="diagonal_relaxed")
        waiting.append((spool.put(frame) if waiting else frame, sheet.decimal))

    def finished(kept: pl.DataFrame | Path, decimal: str | None) -> pl.DataFrame:
        own = pl.read_ipc(kept.read_bytes()) if isinstance(kept, Path) else kept
        final = {name: kinds.schema.get(name, frame[name].dtype) for name in names}
        typed = (
            _typed(own[n], decimal) if kind.is_numeric() else own[n] for n, kind in final.items()
        )
        return pl.DataFrame(list(typed)).cast(final)  # type: ignore[arg-type]

    write_frames(starmap(finished, waiting), n_rows, path)


def _as_frame(sheet: Sheet, changes: Changes) -> pl.DataFrame:
    columns = dict[str, pl.Series]()
    for j, cells in enumerate(sheet.cells):
        cells = as_text(cells) if cells.dtype == pl.String and sheet.form == "text" else cells
        if j in changes.filled:
            new, unit = changes.filled[j]
            is_text = not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean)
            new = _spelt(new, sheet, unit) if is_text else _like(new, cells)
            cells = pl.select(
                pl.coalesce(new, cells.cast(pl.String) if is_text else cells)
            ).to_series()
        name = sheet.names[j]
        columns |= _unique({name: cells}, columns) if name in columns else {name: cells}
    return pl.DataFrame({**columns, **changes.added})


def _typed(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Numbers, unless that would lose a word, a leading zero or a long code's last digits."""
    if cells.dtype.is_float():
        return exact(cells, cells).alias(cells.name)
    if cells.dtype != pl.String or cells.str.contains(r"^[-+]?(0\d|\d{16,}$)").any():
        return cells
    if decimal is None and cells.str.contains(r"\d,\d").any():
        return cells  # nothing has told whether the comma marks decimals or thousands
    numbers = as_numbers(cells, decimal)
    return cells if len(unread(cells, numbers)) else exact(cells, numbers).alias(cells.name)
