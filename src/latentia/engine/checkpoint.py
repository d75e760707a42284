"""A file of the passes that a fit has made.

Fits are repeatable. So one that is run again asks for the same passes, finds them here, and goes
on from where it was stopped, to the same bits. No rule or search has any state to save.
"""

import hashlib
import io
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import InputError, InputTypeError

APPLICATION = 0x4C544350  # marks the file as ours
COMMIT_SECONDS = 0.5

type Sums = tuple[Tree, Array]


class Checkpoint:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock, self._committed = database, threading.Lock(), time.monotonic()
        self.n_recalled, self.is_open = 0, True

    def recall(self, key: bytes) -> Sums | None:
        with self._lock:
            found = self._database.execute("SELECT * FROM passes WHERE key=?", [key]).fetchone()
            if found is None or not isinstance(found[1], bytes) or zlib.crc32(found[1]) != found[2]:
                return None  # one that is damaged is made again
            self.n_recalled += 1
        stream = io.BytesIO(found[1])
        names, total = np.load(stream).tolist(), np.load(stream)[()]
        return {name: np.load(stream)[()] for name in names}, total

    def keep(self, key: bytes, sums: Sums) -> None:
        record = key, (packed := _packed(*sums)), zlib.crc32(packed)
        with self._lock:
            self._database.execute("REPLACE INTO passes VALUES (?, ?, ?)", record)
            if time.monotonic() - self._committed > COMMIT_SECONDS:
                self._database.commit()
                self._committed = time.monotonic()


class Journal:
    """Looks up one fit's passes in a checkpoint, and records those that are new."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._first_hashes = dict[tuple[int, int], tuple[Any, bytes]]()

    def sums(self, model: Any, data: Any, params: Tree, compute: Callable[[], Sums]) -> Sums:
        """The first pass is always made. Its hash is in later keys, so other data matches none."""
        if (pair := (id(model), id(data))) not in self._first_hashes:
            first = compute()
            if _are_numbers(first[0]):
                self._first_hashes[pair] = (model, data), hashlib.sha256(_packed(*first)).digest()
            return first
        key = hashlib.sha256(self._first_hashes[pair][1] + _packed(params, np.zeros(0))).digest()
        if (sums := self._checkpoint.recall(key)) is None:
            self._checkpoint.keep(key, sums := compute())
        return sums


def _are_numbers(statistics: Any) -> bool:
    return isinstance(statistics, dict) and all(
        isinstance(name, str)
        and isinstance(leaf, np.ndarray | np.number | float | int)
        and np.asarray(leaf).dtype.kind in "biuf"
        for name, leaf in statistics.items()
    )


def _packed(leaves: Tree, total: Array) -> bytes:
    stream = io.BytesIO()
    for array in (np.array(list(leaves), str), total, *leaves.values()):
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


@contextmanager
def open_checkpoint(path: str | os.PathLike[str] | None) -> Iterator[Checkpoint | None]:
    """The file is deleted when the fit ends without an error."""
    if path is None:
        yield None
        return
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"checkpoint must be a path, not {path!r:.60}.")
    file = Path(path).resolve()
    is_new = not (file.exists() and file.stat().st_size)
    try:
        with closing(sqlite3.connect(file, check_same_thread=False)) as database:
            if is_new:
                database.executescript(
                    f"BEGIN; PRAGMA application_id={APPLICATION};"
                    "CREATE TABLE passes (key BLOB PRIMARY KEY, sums BLOB, crc INTEGER); COMMIT"
                )
            if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
                raise sqlite3.DatabaseError("it is some other file")
            try:
                yield (checkpoint := Checkpoint(database))
            finally:
                checkpoint.is_open = False
                database.commit()
    except sqlite3.Error as error:
        raise InputError(f"Cannot use {path} as a checkpoint: {error}.") from None
    file.unlink(missing_ok=True)
