"""Whether a file is read whole or scanned, and where its rows are computed."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

lazy from distributed import Client

from latentia.core.text import between_commas
from latentia.data.chunks import Chunks
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.io.files.formats import GZIP, PARQUET, read_sheet, sheets_of
from latentia.io.files.listing import File, files_of
from latentia.io.files.missing_codes import refuse_codes
from latentia.io.files.reading import NotANumberError, Piece, Reading
from latentia.io.files.scans import Scan, by_reading, of_parquet, of_sheets
from latentia.io.files.sheet import Layout, Sheet, expanded, is_pattern
from latentia.io.files.writers import ending_of
lazy from latentia.data.cluster import on_cluster
lazy from latentia.io.files.parquet import count_cells

LARGE_BYTES = 1 << 27  # unpacked
PACKING = 4  # of gzip, roughly


def files_to_scan(source: str, always: bool = False) -> list[File] | None:
    """None for one small file, standard input or a list of numbers."""
    path = Path(source)
    if len(source) > 1000 or "\0" in source or max(map(len, path.parts), default=0) > 200:
        return None
    if path.is_file():
        return files_of(source) if always or _is_large(path) else None
    is_many = path.is_dir() or "://" in source or bool(set(source) & set("*?["))
    return files_of(source) if is_many else None


def _is_large(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            magic, size = stream.read(4), path.stat().st_size
    except OSError:
        return False  # the reader will say why
    if magic == PARQUET and size > LARGE_BYTES // 1000:
        return 8 * count_cells(files_of(path)[0]) > LARGE_BYTES
    return size * (PACKING if magic.startswith(GZIP) else 1) > LARGE_BYTES


def sheets(source: str, files: Sequence[File] | None, layout: Layout) -> Iterator[Sheet]:
    return sheets_of(files, layout) if files else iter([read_sheet(source, layout)])


def to_copy(layout: Layout, files: Sequence[File] | None, output: Path | None) -> Layout:
    """Unless its lines are copied as they are, no cell may lose its spelling."""
    is_as_it_is = len(files or ()) <= 1 and ending_of(output) in (".csv", ".txt")
    return layout if is_as_it_is else replace(layout, as_text=[*layout.as_text, "*"])


def names_in(option: str | None, names: Sequence[str]) -> list[str]:
    """Those between commas, with ranges and patterns, unless the whole is one name."""
    return [option] if option and option in names else expanded(between_commas(option), names)


def chosen_in(columns: str | None, exclude: str | None, names: Sequence[str]) -> list[str]:
    """--exclude may take some of those that a range or a pattern gives."""
    out = set(names_in(exclude, names))
    out -= set(expanded([own for own in between_commas(columns) if not is_pattern(own)], names))
    chosen = [name for name in names_in(columns, names) if name not in out]
    if columns and not chosen:
        raise InputError("--exclude leaves none of --columns.")
    if len(set(chosen)) < len(chosen) and not is_pattern(columns or ""):
        raise InputError(f"A column is named twice in {columns!r}.")
    return chosen


def read(source: str, layout: Layout, columns: str | None) -> tuple[Piece, list[str]]:
    """A whole file, with the notes on its reading."""
    sheet = read_sheet(source, replace(layout, wanted=between_commas(columns)))
    reading = Reading.of(sheet, layout, chosen_in(columns, None, sheet.names))
    check_codes((piece := reading.read(sheet)).table, layout)
    return piece, reading.notes


def check_codes(table: Table, layout: Layout, categories: Sequence[str] = ()) -> None:
    names = list(map(str, table.keys))
    trusted = set(expanded([*layout.trusted, *categories], names))
    for j, name in enumerate(names):
        if j not in table.levels and name not in trusted:
            refuse_codes(table.column(j), name)


def scanned(
    files: Sequence[File], reading: Reading, codes: Sequence[str], folder: Path | None
) -> tuple[Scan, Reading]:
    """A column in `codes` may turn out to have words further on."""
    if files[0].begins(PARQUET) and not reading.required:
        return of_parquet(files, reading.names, partial(by_reading, reading), folder), reading
    while True:
        try:
            return of_sheets(sheets_of(files, reading.layout), reading, folder), reading
        except NotANumberError as error:
            if (name := error.column) not in expanded(codes, reading.names):
                raise InputError(
                    f"{error} The first rows made {name!r} a column of numbers. If it holds "
                    f"categories, use --family {shlex.quote(name + '=categorical')}."
                ) from None
        reading = reading.with_words(name)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        client = Client(address, timeout=10)
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install latentia with its extra 'dask'."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield


def placed(chunks: Chunks, address: str | None) -> Chunks:
    if address is None:
        return chunks
    return on_cluster(chunks)
