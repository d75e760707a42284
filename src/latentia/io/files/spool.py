"""Parsed tables, kept in a temporary folder so that text is parsed only once."""

import json
import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from latentia.data.chunks import Call
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.io.files.listing import naming

# Long integers with gaps are objects, which go as text so that nothing is unpickled.
_NUMBERS = np.frompyfunc(
    lambda word: int(word) if word.lstrip("-").isdigit() else float(word), 1, 1
)


class Spool:
    """Its folder is made when it is first needed, and goes when it does."""

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        self._parent, self._count = parent, 0
        self._folder: Path | None = None

    def keep(self, table: Table) -> Call:
        is_even = isinstance(table.lines, range)
        levels = np.frombuffer(json.dumps(list(table.levels.items())).encode(), np.uint8)
        blocks = (own.astype(str) if own.dtype == object else own for own in table.blocks)
        arrays = levels, np.asarray([] if is_even else table.lines), *blocks
        try:
            if self._folder is None:
                self._folder = Path(
                    tempfile.mkdtemp(prefix=".latentia-", dir=self._parent)
                ).resolve()
                weakref.finalize(self, _remove, self._folder, os.getpid())
            self._count += 1
            with (path := self._folder / str(self._count)).open("wb") as stream:
                for array in arrays:
                    np.save(stream, array, allow_pickle=False)
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {self._parent or tempfile.gettempdir()}: "
                f"{error.strerror or error}. Name another folder, as TMPDIR or with folder=."
            ) from None
        bare = replace(table, blocks=(), lines=table.lines if is_even else None, levels={})
        return Call(_restored, (path, bare, len(arrays)))


def _restored(path: Path, bare: Table, n_arrays: int) -> Table:
    with naming(str(path)), path.open("rb") as stream:
        levels, lines, *blocks = (np.load(stream) for _ in range(n_arrays))
    blocks = [_NUMBERS(block) if block.dtype.kind == "U" else block for block in blocks]
    known = {j: tuple(own) for j, own in json.loads(levels.tobytes())}
    return replace(bare, blocks=tuple(blocks), lines=bare.lines or lines, levels=known)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
