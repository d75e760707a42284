"""Parsed rows, kept as Arrow IPC files in a temporary folder so that text is parsed only once."""

import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

import polars as pl

from latentia.core.forks import require_polars
from latentia.core.tree import Array
from latentia.data.chunks import Call
from latentia.data.table import Table
from latentia.errors import InputError
from latentia.io.files.cells import as_array
from latentia.io.files.listing import naming


class Spool:
    """Its folder is made when it is first needed, and goes when it does."""

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        self._parent, self._count = parent, 0
        self._folder: Path | None = None

    def put(self, frame: pl.DataFrame) -> Path:
        try:
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp("", ".latentia-", self._parent)).resolve()
                weakref.finalize(self, _remove, self._folder, os.getpid())
            self._count += 1
            # A file that Polars opens by its path is slower to write, and to delete.
            with (path := self._folder / str(self._count)).open("xb") as stream:
                frame.write_ipc(stream)
        except OSError as error:
            advice = "" if self._parent else " Name another folder, as TMPDIR or with folder=."
            raise InputError(
                f"Cannot keep the parsed rows in {self._parent or tempfile.gettempdir()}: "
                f"{error.strerror or error}.{advice}"
            ) from None
        return path

    def keep(self, table: Table) -> Call:
        """Each column, each list of levels and the lines are a cell of one row."""
        lines = table.lines if isinstance(table.lines, range | None) else None
        parts = {str(j): _as_series(table.as_stored(j)) for j in range(table.n_columns)}
        parts |= {f"levels {j}": pl.Series(own) for j, own in table.levels.items() if own}
        parts |= {} if lines is table.lines else {"lines": pl.Series(table.lines)}
        path = self.put(pl.DataFrame({name: own.implode() for name, own in parts.items()}))
        bare = replace(table, blocks=(), lines=lines, levels=dict.fromkeys(table.levels, ()))
        return Call(_restored, (path, bare))


def _as_series(values: Array) -> pl.Series:
    if values.dtype != object:
        return pl.Series(values)
    return pl.Series([None if own != own else int(own) for own in values], dtype=pl.Int128)


def _restored(path: Path, bare: Table) -> Table:
    require_polars()
    with naming(str(path)):
        parts = {own.name: own[0] for own in pl.read_ipc(path.read_bytes())}
    levels = {j: tuple(parts.pop(f"levels {j}", ())) for j in bare.levels}
    lines = parts.pop("lines").to_numpy() if "lines" in parts else bare.lines
    blocks = tuple(as_array(own)[:, None] for own in parts.values())
    return replace(bare, blocks=blocks, lines=lines, levels=levels)


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
