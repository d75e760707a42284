"""The user's file again, with cells filled in or columns added. All else stays as it was."""

import gzip
import io
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.errors import InputError
from latentia.files.columns import MISSING, as_numbers
from latentia.files.delimited import decoded
from latentia.files.sheet import Layout, Sheet
from latentia.writing import write_whole

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*TEXT_ENDINGS, ".xlsx", ".parquet", ".jsonl", ".npy")


@dataclass(frozen=True)
class Changes:
    added: Mapping[str, pl.Series] = field(default_factory=dict)
    filled: Mapping[int, pl.Series] = field(default_factory=dict)
    """For some of the sheet's columns, the new values, with null where a cell stays."""


def ending_of(path: Path | None) -> str:
    """That of the format, whether or not it is packed. Standard output takes CSV."""
    return Path(path.name.lower().removesuffix(".gz")).suffix if path else ".csv"


def write_copy(sheet: Sheet, layout: Layout, changes: Changes, path: Path | None) -> None:
    added, ending = _unique(changes.added, sheet.names), ending_of(path)
    if sheet.source and sheet.worksheet and ending == ".xlsx":
        from latentia.files.workbooks import amend_workbook  # noqa: PLC0415 - slow to load

        cells = {j: _by_line(sheet, values) for j, values in changes.filled.items()}
        for j, (name, values) in enumerate(added.items(), len(sheet.names)):
            cells[j] = [(sheet.header_line, name)] * bool(sheet.header_line) + _by_line(
                sheet, values
            )
        assert path is not None
        write_whole(path, partial(amend_workbook, sheet, cells))
    elif sheet.source and sheet.frame is not None and ending == ".jsonl":
        filled = {
            name: values == "true" if sheet.frame[name].dtype == pl.Boolean else values
            for name, values in ((sheet.names[j], own) for j, own in changes.filled.items())
        }
        _write_bytes(_amended_records(sheet.source.read(), filled | added), path)
    elif (
        sheet.source
        and sheet.frame is None
        and not sheet.worksheet
        and ending in TEXT_ENDINGS
        and (ending != ".tsv" or sheet.separator == "\t")
    ):
        _write_bytes(_amended_text(sheet, layout, Changes(added, changes.filled)), path)
    else:
        write_frame(_as_frame(sheet, changes.filled).with_columns(**added), path)


def write_frame(frame: pl.DataFrame, path: Path | None) -> None:
    ending, content = ending_of(path), io.BytesIO()
    try:
        if path and ending == ".xlsx":
            from latentia.files.workbooks import write_workbook  # noqa: PLC0415 - slow to load

            return write_whole(path, partial(write_workbook, frame))
        if ending == ".npy":
            np.save(content, frame.cast(pl.Float64).to_numpy())
        elif ending in TEXT_ENDINGS:
            frame.write_csv(content, separator="\t" if ending == ".tsv" else ",")
        else:
            (frame.write_parquet if ending == ".parquet" else frame.write_ndjson)(content)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"These columns do not fit a {ending} file, so choose another format. "
            f"{str(error).splitlines()[0]}"
        ) from None
    return _write_bytes(content.getvalue(), path)


def _write_bytes(content: bytes, path: Path | None) -> None:
    if path is None:
        sys.stdout.buffer.write(content)
    else:
        packed = gzip.compress(content, 6, mtime=0) if path.suffix.lower() == ".gz" else content
        write_whole(path, lambda draft: draft.write_bytes(packed))


def _unique(columns: Mapping[str, pl.Series], taken: list[str]) -> dict[str, pl.Series]:
    """If any of their names is taken, all get the same number."""
    known = {name.casefold() for name in taken}
    endings = ("" if n == 1 else f"_{n}" for n in count(1))
    ending = next(e for e in endings if not known & {(name + e).casefold() for name in columns})
    return {name + ending: values for name, values in columns.items()}


def _by_line(sheet: Sheet, values: pl.Series) -> list[tuple[int, Any]]:
    return list(
        zip(sheet.lines[values.is_not_null().to_numpy()].tolist(), values.drop_nulls(), strict=True)
    )


def _as_frame(sheet: Sheet, filled: Mapping[int, pl.Series]) -> pl.DataFrame:
    columns = {c.name: c for c in sheet.frame} if sheet.frame is not None else {}
    for j, cells in enumerate(sheet.cells):
        name = (
            sheet.names[j]
            if sheet.frame is not None
            else next(iter(_unique({sheet.name(j): cells}, list(columns))))
        )
        if (new := filled.get(j)) is not None:
            old = as_numbers(cells, sheet.decimal or ".") if new.dtype.is_numeric() else cells
            own = pl.select(pl.coalesce(new, old)).to_series()
            kind = columns.get(name, own).dtype
            columns[name] = own == "true" if kind == pl.Boolean else own
        elif sheet.frame is None:
            columns[name] = _typed(cells, sheet.decimal or ".")
    return pl.DataFrame(columns)


def _typed(cells: pl.Series, decimal: str) -> pl.Series:
    """Numbers, unless that would lose a word, a leading zero or a long code's last digits."""
    if cells.dtype != pl.String or cells.str.contains(r"^[-+]?(0\d|\d{16,}$)").any():
        return cells
    numbers, is_blank = as_numbers(cells, decimal), cells.str.to_lowercase().is_in(MISSING)
    if (numbers.is_null() & ~is_blank).any():
        return cells
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


def _amended_records(content: bytes, columns: Mapping[str, pl.Series]) -> bytes:
    """A frame would give one type to a field that has several."""
    records = [json.loads(line) for line in content.split(b"\n") if line.strip()]
    for name, values in columns.items():
        for record, value in zip(records, values, strict=True):
            if value is not None:
                record[name] = value
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def _amended_text(sheet: Sheet, layout: Layout, changes: Changes) -> bytes:
    """Lines keep their spelling and their ends, and the file keeps its encoding."""
    assert sheet.source is not None
    text, encoding = decoded(sheet.source.read(), sheet.source.name, layout)
    pieces, separator = re.split(r"(\r\n|\r|\n)", text), sheet.separator
    lines, ends, has_quotes = pieces[::2], pieces[1::2], '"' in text
    spell = partial(_spelt, separator=separator, decimal=sheet.decimal or ".")
    fills: dict[int, dict[int, str]] = {}
    for j, values in changes.filled.items():
        for line, cell in _by_line(sheet, spell(values)):
            fills.setdefault(line, {})[j] = cell
    endings: dict[int, str] = {}
    if changes.added:
        cells = pl.select(pl.concat_str(map(spell, changes.added.values()), separator=separator))
        endings = dict(_by_line(sheet, cells.to_series()))
        if sheet.header_line:
            endings[sheet.header_line] = separator.join(spell(pl.Series(list(changes.added))))
    for line in fills.keys() | endings.keys():
        own, last = (
            _record(lines, ends, line - 1, separator)
            if has_quotes
            else (lines[line - 1].split(separator), line - 1)
        )
        if line in fills or len(own) != len(sheet.names):
            own = [
                fills.get(line, {}).get(j, cell)
                for j, cell in enumerate((own + [""] * len(sheet.names))[: len(sheet.names)])
            ]
            pieces[2 * line - 2 : 2 * last + 1] = [""] * (2 * (last - line + 1)) + [
                separator.join(own)
            ]
        if line in endings:
            pieces[2 * last] += separator + endings[line]
    try:
        return "".join(pieces).encode(encoding)
    except UnicodeEncodeError:  # a label from the model, which the file's encoding lacks
        return "".join(pieces).encode("utf-8-sig")


def _record(lines: list[str], ends: list[str], first: int, separator: str) -> tuple[list[str], int]:
    """The cells, as they are written, of the row that starts on a line, and its last line."""
    cell = re.compile(rf' *"(?:[^"]++|"")*+" *(?![^{separator}])|[^{separator}]*')
    text, last, cells, at = lines[first], first, list[str](), 0
    while at <= len(text):
        if re.fullmatch(r' *"(?:[^"]|"")*', text[at:]) and (
            end := _closing(lines, last, separator)
        ):
            text, last = text + "".join(ends[i] + lines[i + 1] for i in range(last, end)), end
        found = cell.match(text, at)
        assert found is not None
        cells.append(found[0])
        at = found.end() + 1
    return cells, last


def _closing(lines: list[str], after: int, separator: str) -> int | None:
    """The line on which an open quotation ends a cell, if it does."""
    for line in range(after + 1, len(lines)):
        if found := re.match(rf'(?:[^"]++|"")*+"( *(?![^{separator}]))?', lines[line]):
            return None if found[1] is None else line
    return None


def _spelt(values: pl.Series, separator: str, decimal: str) -> pl.Series:
    cells = values.cast(pl.String)
    if values.dtype.is_float():
        cells = cells.str.replace(".", decimal, literal=True)
    quoted = '"' + cells.str.replace_all('"', '""', literal=True) + '"'
    return quoted.zip_with(cells.str.contains(f'["\n{separator}]'), cells)
