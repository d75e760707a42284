"""Files of any size, as one sheet after another."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from latentia.data import chunks
from latentia.errors import InputError
from latentia.files.delimited import HEAD_BYTES, NoRowsError, read_delimited
from latentia.files.formats import NUMPY, PARQUET, from_array, is_delimited, read_source, typed
from latentia.files.listing import File
from latentia.files.sheet import Layout, Sheet, Source
from latentia.reduce import ahead

BLOCK_BYTES = 1 << 24
LONGEST_CELL = 1000  # lines


class _HeaderOnlyError(InputError):
    """It is no fault in one of several files."""


def sheets_of(files: Sequence[File], layout: Layout) -> Iterator[tuple[File, Sheet]]:
    """Text, Parquet and NumPy files come in pieces, and any other whole."""
    found = _sheets_of(files, layout)
    if (first := next(found, None)) is None:
        raise InputError(
            f"There are no rows in {files[0].name}{', or after it' * (len(files) > 1)}."
        )
    yield first
    del first
    yield from found


def _sheets_of(files: Sequence[File], layout: Layout) -> Iterator[tuple[File, Sheet]]:
    if files[0].begins(PARQUET):
        from latentia.files.parquet import Dataset  # noqa: PLC0415 - slow to load

        for piece in Dataset(files).pieces():
            frame, size = piece.read(), chunks.CHUNK_CELLS // 4
            for first in range(0, frame.height, size):
                yield piece.file, typed(frame.slice(first, size), layout, piece.first_row + first)
        return
    for file in files:
        is_packed, is_array = file.begins(b"\x1f\x8b"), file.begins(NUMPY)
        with file.opened() as stream, suppress(*[_HeaderOnlyError] * (len(files) > 1)):
            unpacked: IO[bytes] = gzip.GzipFile(fileobj=stream) if is_packed else stream  # type: ignore[assignment]
            pieces = _of_array(file, layout) if is_array else _of_bytes(unpacked, file.name, layout)
            yield from ((file, sheet) for sheet in pieces)


def _of_array(file: File, layout: Layout) -> Iterator[Sheet]:
    for span in spans_of(np.load(file.path, "r")):
        yield from_array(np.load(file.path, "r")[span], layout, span.start)


def spans_of(array: np.ndarray) -> list[slice]:
    size = max(chunks.CHUNK_CELLS // max(array[:1].size, 1), 1)
    return [slice(i, min(i + size, len(array))) for i in range(0, len(array), size)]


def _of_bytes(stream: IO[bytes], name: str, layout: Layout) -> Iterator[Sheet]:
    blocks = _blocks(stream)
    parts, is_last = next(blocks)
    if is_last or not is_delimited(parts[0][:HEAD_BYTES]):
        yield _whole(b"".join(chain(parts, *(more for more, _ in blocks))), name, layout)
        return
    first = read_delimited(_source(name, parts, goes_on=True), layout)
    yield first
    # Each later block is read under the file's own header, by the rules that the first settled.
    n_lines, n_above = _count(parts, "\n"), first.header_line
    above = [line + b"\n" for line in parts[0].split(b"\n", n_above)[:n_above]]
    separator = first.separator if first.source else layout.separator
    layout, encoding = replace(layout, separator=separator, header=n_above), first.encoding
    for parts, is_last in ahead(blocks):
        if encoding != "ascii":  # or else it has yet to show itself
            layout = replace(layout, encoding=encoding)
        source = _source(name, [*above, *parts], n_lines - n_above, goes_on=not is_last)
        sheet = read_delimited(source, layout)
        if sheet.names != first.names:
            raise InputError(f"From line {n_lines + 1:,} of {name}, rows have another length.")
        own = _source(name, parts, n_lines) if sheet.source else None
        encoding, n_lines = sheet.encoding, n_lines + _count(parts, "\n")
        yield replace(sheet, source=own, header_line=0, encoding=encoding.removesuffix("-sig"))


def _whole(content: bytes, name: str, layout: Layout) -> Sheet:
    try:
        return read_source(_source(name, [content]), layout)
    except NoRowsError as error:
        raise error if b"\n" in content.strip() else _HeaderOnlyError(str(error)) from None


def _source(name: str, parts: list[bytes], skipped: int = 0, goes_on: bool = False) -> Source:
    head = b"".join(part[:HEAD_BYTES] for part in parts)[:HEAD_BYTES]
    return Source(name, head, partial(b"".join, parts), None, skipped, goes_on)


def _count(parts: list[bytes], mark: str) -> int:
    return sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord(mark))) for part in parts)


def _blocks(stream: IO[bytes]) -> Iterator[tuple[list[bytes], bool]]:
    """Whole rows, and whether they are the last. A short end joins the block before it."""
    block = _block(stream)
    while len((following := _block(stream))[0]) >= BLOCK_BYTES // 16:
        yield block, False
        block = following
    yield block + following, True


def _block(stream: IO[bytes]) -> list[bytes]:
    parts = [stream.read(BLOCK_BYTES), stream.readline()]
    n_quotes = _count([part for part in parts if b'"' in part], '"')
    # A line may end inside a quoted cell. A mark that is never closed is only a stray one.
    while n_quotes % 2 and len(parts) < LONGEST_CELL:
        parts.append(stream.readline())
        n_quotes += parts[-1].count(b'"')
    return parts
