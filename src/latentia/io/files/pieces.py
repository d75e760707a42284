"""Files of any size, as one sheet after another."""

import gzip
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from latentia.core.reduce import ahead
from latentia.data import chunks
from latentia.errors import InputError
from latentia.io.files.delimited import (
    HEAD_BYTES,
    NoRowsError,
    as_plain,
    read_delimited,
    read_plain,
)
from latentia.io.files.formats import NUMPY, PARQUET, from_array, is_delimited, read_source, typed
from latentia.io.files.listing import File
from latentia.io.files.sheet import Layout, Sheet, Source
lazy from latentia.io.files.parquet import Dataset

BLOCK_BYTES = 1 << 24
LONGEST_CELL, NEAR = 1000, 1 << 16  # lines, and bytes
_BLANK_ROWS = re.compile(rb"\A(?:[,;|\t \r]*+(?:\n|\Z))++")
_BLANK = b",;|\t \r\n"
_MARK, _EDGE = rb'"(?:"")*+', rb",;|\t\r\n"
_QUOTATION = re.compile(
    rb'(?<=[%b])(%b)(?![%b])|(?<![%b"])%b(?=[%b])' % (_EDGE, _MARK, _EDGE, _EDGE, _MARK, _EDGE)
)


class _HeaderOnlyError(InputError):
    """It is no fault in one of several files, if the header is theirs."""

    line: bytes


class _Block(NamedTuple):
    headed: Source
    """Under the file's own header, and without the empty rows before its first."""
    bare: Source
    n_empty: int
    """Lines between its first row and the row before."""


def sheets_of(files: Sequence[File], layout: Layout) -> Iterator[tuple[File, Sheet]]:
    """Text, Parquet and NumPy files come in pieces, and any other whole."""
    if files[0].begins(PARQUET):
        yield from _of_parquet(files, layout)
        return
    empty, names = list[_HeaderOnlyError](), list[bytes]()
    for file in files:
        try:
            for sheet in _of_file(file, layout):
                names = names or [
                    name.encode(sheet.encoding.removesuffix("-sig"), "ignore")
                    for name in sheet.names
                ]
                yield file, sheet
        except _HeaderOnlyError as error:
            empty.append(error)
    for refusal in empty:
        if not names or (refusal.line and not all(name in refusal.line for name in names)):
            raise refusal


def _of_parquet(files: Sequence[File], layout: Layout) -> Iterator[tuple[File, Sheet]]:
    for piece in Dataset(files).pieces():
        frame, size = piece.read(), chunks.CHUNK_CELLS // 4
        for first in range(0, frame.height, size):
            yield piece.file, typed(frame.slice(first, size), layout, piece.first_row + first)


def _of_file(file: File, layout: Layout) -> Iterator[Sheet]:
    is_packed, is_array = file.begins(b"\x1f\x8b"), file.begins(NUMPY)
    with file.opened() as stream:
        unpacked: Any = gzip.GzipFile(fileobj=stream) if is_packed else stream
        yield from _of_array(file, layout) if is_array else _of_bytes(unpacked, file.name, layout)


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
    separator = first.separator if first.source else layout.separator
    layout = replace(layout, separator=separator, header=first.header_line)
    encoding = first.encoding
    later = _headed(name, parts, first.header_line, blocks)
    for block, sheet in _if_plain(later, _in_encoding(layout, encoding)):
        sheet = sheet or read_delimited(block.headed, _in_encoding(layout, encoding))
        if sheet.names != first.names:
            line = block.bare.skipped + 1
            raise InputError(f"From line {line:,} of {name}, rows have another length.")
        encoding = sheet.encoding if encoding == "ascii" else encoding
        own = block.bare if sheet.source else None
        sheet = replace(sheet, n_empty=sheet.n_empty + block.n_empty)
        yield replace(sheet, source=own, header_line=0, encoding=encoding.removesuffix("-sig"))


def _in_encoding(layout: Layout, encoding: str) -> Layout:
    """In ASCII, it has yet to show itself."""
    return layout if encoding == "ascii" else replace(layout, encoding=encoding)


def _headed(
    name: str, first: list[bytes], n_above: int, blocks: Iterator[tuple[list[bytes], bool]]
) -> Iterator[_Block]:
    above = [line + b"\n" for line in first[0].split(b"\n", n_above)[:n_above]]
    n_lines, n_empty = _count_lines(first), _count_last_empty(first)
    for parts, is_last in blocks:
        filled = _from_first_row(parts)
        n_blank = 0 if filled is parts else _count_lines(parts) - _count_lines(filled)
        n_empty += n_blank
        if any(filled):
            headed = _source(name, [*above, *filled], n_lines + n_blank - n_above, not is_last)
            yield _Block(headed, _source(name, parts, n_lines), n_empty)
            n_empty = _count_last_empty(parts)
        n_lines += _count_lines(parts)


def _if_plain(blocks: Iterator[_Block], layout: Layout) -> Iterator[tuple[_Block, Sheet | None]]:
    """Each with its sheet, if the reader library can take it as it takes the first."""
    if (first := next(blocks, None)) is None:
        return
    plain = as_plain(first.headed, layout) if len(first.headed.head) == HEAD_BYTES else None
    blocks = chain([first], blocks)
    if plain is None or plain.header.first_line > plain.header.line + 1:
        yield from ((block, None) for block in ahead(blocks))
        return
    with ThreadPoolExecutor(2, "latentia-parse") as pool:  # one parses while the other checks
        for block, sheet in ahead((b, pool.submit(read_plain, b.headed, plain)) for b in blocks):
            yield block, sheet.result()


def _from_first_row(parts: list[bytes]) -> list[bytes]:
    """Without the empty rows that spreadsheets leave, which may fill a whole block."""
    if not _BLANK_ROWS.match(parts[0]):
        return parts
    return [_BLANK_ROWS.sub(b"", b"".join(parts))]


def _whole(content: bytes, name: str, layout: Layout) -> Sheet:
    try:
        return read_source(_source(name, [content]), layout)
    except NoRowsError as error:
        refusal = _HeaderOnlyError(str(error))
        refusal.line = content.strip()
        raise error if b"\n" in refusal.line else refusal from None


def _source(name: str, parts: list[bytes], skipped: int = 0, goes_on: bool = False) -> Source:
    head = b"".join(part[:HEAD_BYTES] for part in parts)[:HEAD_BYTES]
    return Source(name, head, partial(b"".join, parts), None, skipped, goes_on)


def _count_lines(parts: list[bytes]) -> int:
    return sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord("\n"))) for part in parts)


def _count_last_empty(parts: list[bytes]) -> int:
    end = b"".join([parts[0][-NEAR:], *parts[1:]])
    end = end if end.rstrip(_BLANK) else b"".join(parts)
    return end[len(end.rstrip(_BLANK)) : -1].count(b"\n")


def _blocks(stream: IO[bytes]) -> Iterator[tuple[list[bytes], bool]]:
    """Whole rows, and whether they are the last. A short end joins the block before it."""
    block = _block(stream)
    while len((following := _block(stream))[0]) >= BLOCK_BYTES // 16:
        yield block, False
        block = following
    yield block + following, True


def _block(stream: IO[bytes]) -> list[bytes]:
    parts = [stream.read(BLOCK_BYTES), stream.readline()]
    is_open = _ends_in_quotation(parts[0][-NEAR:] + parts[1], False)
    while is_open and parts[-1] and len(parts) < LONGEST_CELL:
        parts.append(stream.readline())
        is_open = _ends_in_quotation(b"\n" + parts[-1], True)
    return parts


def _ends_in_quotation(text: bytes, was_open: bool) -> bool:
    """By the last mark that begins or ends a cell. Counting them would be misled by a stray one."""
    marks = _QUOTATION.findall(text) if b'"' in text else []
    return bool(marks[-1]) if marks else was_open
