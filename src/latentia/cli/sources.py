"""Whether a file is read whole or scanned, and where its rows are computed."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

lazy from distributed import Client

from latentia.core.text import between_commas
from latentia.data.chunks import Chunks
from latentia.errors import InputError
from latentia.io.files.columns import NotANumberError, names_in
from latentia.io.files.formats import PARQUET, read_sheet
from latentia.io.files.listing import File, files_of
from latentia.io.files.pieces import sheets_of
from latentia.io.files.reading import Reading
from latentia.io.files.scans import Scan, by_reading, of_parquet, of_sheets
from latentia.io.files.sheet import Layout, Sheet, places_of
from latentia.io.files.writers import ending_of
lazy from latentia.data.cluster import on_cluster
lazy from latentia.io.files.parquet import Dataset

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
        return 8 * Dataset(files_of(path)).n_cells > LARGE_BYTES
    return size * (PACKING if magic.startswith(b"\x1f\x8b") else 1) > LARGE_BYTES


def sheets(source: str, files: Sequence[File] | None, layout: Layout) -> Iterator[Sheet]:
    if files is None:
        yield read_sheet(Path(source), layout)
        return
    for file, sheet in sheets_of(files, layout):
        yield replace(sheet, file=file.name if len(files) > 1 else "", is_piece=True)


def to_copy(layout: Layout, files: Sequence[File] | None, output: Path | None) -> Layout:
    """Unless its lines are copied as they are, no piece may lose a spelling that another needs."""
    is_as_it_is = files is None or (len(files) == 1 and ending_of(output) in (".csv", ".txt"))
    return layout if is_as_it_is else replace(layout, as_text=["*"])


def check_outside(option: str, path: Path, source: str) -> None:
    """Or the next scan would take it for data."""
    target = path.resolve()
    is_within = Path(source).resolve() in target.parents or fnmatch(
        str(target), str(Path(source).resolve())
    )
    if is_within and not path.name.startswith((".", "_")):
        raise InputError(f"{option} would be scanned with {source}. Put it elsewhere.")


def scanned(
    files: Sequence[File],
    layout: Layout,
    columns: str | None,
    also: Sequence[str],
    codes: Sequence[str],
    folder: Path | None,
) -> tuple[Scan, Reading]:
    """The columns are chosen as `latentia.cli.io.read` does."""
    layout = replace(layout, wanted=[*between_commas(columns), *also], as_text=codes)
    each = sheets("", files, layout)
    first = next(each)
    reading = Reading.of(first, each, layout, names_in(first, columns), also, codes)
    if files[0].begins(PARQUET):
        return of_parquet(files, reading.names, partial(by_reading, reading), folder), reading
    while True:
        try:
            return of_sheets(files, layout, reading, folder), reading
        except NotANumberError as error:
            name = reading.names[places_of(error.column, reading.names)[0]]
            if "*" not in codes and not any(places_of(code, [name]) for code in codes):
                raise InputError(
                    f"{error} The first rows made {name!r} a column of numbers. If it holds "
                    f"categories, use --family {shlex.quote(name + '=categorical')}."
                ) from None
        reading = replace(reading, texts=[*reading.texts, name])  # codes that began as numbers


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
