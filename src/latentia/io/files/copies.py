"""The user's file again, with cells filled in or columns added. All else stays as it was."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from latentia.core.reduce import ahead
from latentia.core.writing import write_whole
from latentia.data.table import is_long
from latentia.errors import InputError
from latentia.io.files.columns import as_numbers
from latentia.io.files.missing import says_missing
from latentia.io.files.sheet import Sheet
from latentia.io.files.writers import AS_SPELT, TEXT_ENDINGS, ending_of, write_bytes, write_frames
lazy from latentia.io.files.workbooks import amend_workbook

ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Changes:
    added: Mapping[str, pl.Series] = field(default_factory=dict)
    filled: Mapping[int, pl.Series] = field(default_factory=dict)
    """For some of the sheet's columns, the new values, with null where a cell stays."""


class _Lines(NamedTuple):
    above: list[bytes]
    rows: pl.Series
    end: str
    is_ended: bool
    """Whether the last row has an end too."""


def write_copy(pieces: Iterable[tuple[Sheet, Changes]], path: Path | None) -> None:
    """The pieces of one file keep its form, if `path` is of its format."""
    named = ((sheet, replace(own, added=_unique(own.added, sheet.names))) for sheet, own in pieces)
    sheet, changes = first = next(named)
    each, ending = chain([first], named), ending_of(path)
    form = None if sheet.file or not sheet.source else sheet.form
    if path and form == "workbook" and ending == ".xlsx":
        write_whole(path, partial(amend_workbook, sheet, _cells(sheet, changes)))
    elif form == "records" and ending == ".jsonl":
        write_bytes([_amended_records(sheet, changes)], path)
    elif (
        form == "text" and ending in TEXT_ENDINGS and (ending != ".tsv" or sheet.separator == "\t")
    ):
        write_bytes(chain.from_iterable(starmap(_as_text, each)), path)
    else:
        write_frames((_as_frame(s, own.filled).with_columns(**own.added) for s, own in each), path)


def _cells(sheet: Sheet, changes: Changes) -> dict[int, list[tuple[int, Any]]]:
    cells = {j: _by_line(sheet, values) for j, values in changes.filled.items()}
    for j, (name, values) in enumerate(changes.added.items(), len(sheet.names)):
        cells[j] = [(sheet.header_line, name)] * bool(sheet.header_line) + _by_line(sheet, values)
    return cells


def _unique(columns: Mapping[str, pl.Series], taken: list[str]) -> dict[str, pl.Series]:
    """If any of their names is taken, all get the same number."""
    known = {name.casefold() for name in taken}
    endings = ("" if n == 1 else f"_{n}" for n in count(1))
    ending = next(e for e in endings if not known & {(name + e).casefold() for name in columns})
    return {name + ending: values for name, values in columns.items()}


def _by_line(sheet: Sheet, values: pl.Series) -> list[tuple[int, Any]]:
    assert sheet.source is not None
    lines = sheet.lines[values.is_not_null().to_numpy()] - sheet.source.skipped
    return list(zip(lines.tolist(), values.drop_nulls(), strict=True))


def _as_frame(sheet: Sheet, filled: Mapping[int, pl.Series]) -> pl.DataFrame:
    columns: dict[str, Any] = {c.name: c for c in sheet.frame} if sheet.frame is not None else {}
    for j, cells in enumerate(sheet.cells):
        name = (
            sheet.names[j]
            if sheet.frame is not None
            else next(iter(_unique({sheet.name(j): cells}, list(columns))))
        )
        if (new := filled.get(j)) is not None:
            old = as_numbers(cells, sheet.decimal or ".") if new.dtype.is_numeric() else cells
            if new.dtype.is_integer() and is_long(old.to_numpy()):
                whole = cells if cells.dtype.is_integer() else cells.cast(pl.Int64, strict=False)
                old = whole if whole.count() == old.count() else old
            own = pl.select(pl.coalesce(new, old)).to_series()
            kind = columns.get(name, own).dtype
            columns[name] = own == "true" if kind == pl.Boolean else own
            if sheet.frame is None and sheet.is_piece:
                columns[name + AS_SPELT] = own.cast(pl.String)
        elif sheet.frame is None:
            columns[name] = _typed(cells, sheet.decimal or ".")
            columns[name + AS_SPELT] = cells.cast(pl.String) if sheet.is_piece else None
    return pl.DataFrame({name: own for name, own in columns.items() if own is not None})


def _typed(cells: pl.Series, decimal: str) -> pl.Series:
    """Numbers, unless that would lose a word, a leading zero or a long code's last digits."""
    if cells.dtype != pl.String or cells.str.contains(r"^[-+]?(0\d|\d{16,}$)").any():
        return cells
    numbers, is_blank = as_numbers(cells, decimal), says_missing(cells)
    if (numbers.is_null() & ~is_blank).any():
        return cells
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


def _amended_records(sheet: Sheet, changes: Changes) -> bytes:
    """A frame would give one type to a field that has several."""
    assert sheet.source is not None
    assert sheet.frame is not None
    filled = {
        name: values == "true" if sheet.frame[name].dtype == pl.Boolean else values
        for name, values in ((sheet.names[j], own) for j, own in changes.filled.items())
    }
    records = [json.loads(line) for line in sheet.source.read().split(b"\n") if line.strip()]
    for name, values in {**filled, **changes.added}.items():
        for record, value in zip(records, values, strict=True):
            if value is not None:
                record[name] = value
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def _as_text(sheet: Sheet, changes: Changes) -> Iterable[bytes]:
    """Lines keep their spelling and their ends, and the file keeps its encoding."""
    if changes.added and not changes.filled and (lines := _whole_rows(sheet)):
        return _extended(lines, sheet, changes)
    return [_amended_text(sheet, changes)]


def _amended_text(sheet: Sheet, changes: Changes) -> bytes:
    assert sheet.source is not None
    text = sheet.source.read().decode("utf-8" if sheet.encoding == "ascii" else sheet.encoding)
    pieces, separator = re.split(r"(\r\n|\r|\n)", text), sheet.separator
    lines, ends, has_quotes = pieces[::2], pieces[1::2], '"' in text
    spell = partial(_spelt, separator=separator, decimal=sheet.decimal or ".")
    fills: dict[int, dict[int, str]] = {}
    for j, values in changes.filled.items():
        for line, cell in _by_line(sheet, spell(values)):
            fills.setdefault(line, {})[j] = cell
    endings: dict[int, str] = {}
    if changes.added:
        endings = dict(_by_line(sheet, _endings(sheet, changes.added.values())))
        if sheet.header_line:
            endings[sheet.header_line] = _heading(sheet, changes)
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
        return "".join(pieces).encode("utf-8" if sheet.encoding == "ascii" else sheet.encoding)
    except UnicodeEncodeError:  # a label from the model, which the file's encoding lacks
        if sheet.source.skipped or sheet.source.goes_on:
            raise InputError(
                f"{sheet.encoding} cannot spell the model's labels. Write Parquet."
            ) from None
        return "".join(pieces).encode("utf-8-sig")


def _endings(sheet: Sheet, columns: Iterable[pl.Series]) -> pl.Series:
    spelt = (_spelt(own, sheet.separator, sheet.decimal or ".") for own in columns)
    return pl.select(pl.concat_str(spelt, separator=sheet.separator)).to_series()


def _heading(sheet: Sheet, changes: Changes) -> str:
    return str(_endings(sheet, (pl.Series([name]) for name in changes.added))[0])


def _whole_rows(sheet: Sheet) -> _Lines | None:
    """None unless every line below the header is one whole row, and all end alike."""
    assert sheet.source is not None
    content, first = sheet.source.read(), int(sheet.lines[0]) - sheet.source.skipped
    is_utf_8 = sheet.encoding in ("ascii", "utf-8", "utf-8-sig")
    if not is_utf_8 or first != sheet.header_line + 1 or b"\0" in content:
        return None
    above, separator = list(islice(io.BytesIO(content), first - 1)), sheet.separator
    if above and above[-1].count(separator.encode()) != len(sheet.names) - 1:
        return None
    try:
        rows = pl.read_csv(
            content, has_header=False, separator="\0", quote_char=None, skip_lines=first - 1,
            schema={"line": pl.String},
        ).to_series()  # fmt: skip
    except pl.exceptions.PolarsError, OSError:
        return None
    end, is_ended = "\r\n" if b"\r" in content else "\n", content.endswith(b"\n")
    size = rows.str.len_bytes().cast(pl.Int64).sum() + len(end) * (len(rows) - (not is_ended))
    is_plain = (
        len(rows) == len(sheet.lines)
        and size == len(content) - sum(map(len, above))
        and (rows.str.count_matches(separator, literal=True) == len(sheet.names) - 1).all()
        and not (end == "\r\n" and rows.str.contains("\r", literal=True).any())
        and not (b'"' in content and rows.str.contains(_torn(separator)).any())
    )
    return _Lines(above, rows, end, is_ended) if is_plain else None


def _extended(lines: _Lines, sheet: Sheet, changes: Changes) -> Iterator[bytes]:
    """With no loop in Python over the rows."""
    separator, decimal = sheet.separator, sheet.decimal or "."
    if lines.above:
        *titles, header = lines.above
        bare = header.rstrip(b"\r\n")
        yield from (
            *titles,
            bare,
            (separator + _heading(sheet, changes)).encode(),
            header[len(bare) :],
        )
    added = (
        own if own.dtype.is_numeric() and decimal == "." else _spelt(own, separator, decimal)
        for own in changes.added.values()
    )
    frame = pl.DataFrame({str(j): own for j, own in enumerate([lines.rows, *added])})

    def written(first: int) -> bytes:
        frame.slice(first, ROWS_AT_ONCE).write_csv(
            out := io.BytesIO(), include_header=False, separator=separator,
            line_terminator=lines.end, quote_style="never",
        )  # fmt: skip
        is_ended = lines.is_ended or first + ROWS_AT_ONCE < frame.height
        return out.getvalue() if is_ended else out.getvalue().removesuffix(lines.end.encode())

    yield from ahead(map(written, range(0, frame.height, ROWS_AT_ONCE)))


def _torn(separator: str) -> str:
    """A cell whose quotation does not close before a separator."""
    return f'(^|[{separator}]) *"([^"{separator}]|"")*([{separator}]|$)'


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
    if values.dtype.is_numeric() and decimal == ".":
        return cells
    if values.dtype.is_float():
        cells = cells.str.replace(".", decimal, literal=True)
    quoted = '"' + cells.str.replace_all('"', '""', literal=True) + '"'
    return quoted.zip_with(cells.str.contains(f'["\n{separator}]'), cells)
