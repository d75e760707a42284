"""From a file, a folder or a pattern, on any file system of fsspec's, to the files themselves."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

lazy from fsspec.core import url_to_fs

from latentia.errors import InputError, InputTypeError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    system: Any
    path: str
    name: str
    """In messages. It never has an address's password."""
    stamp: str
    folders: Mapping[str, str | None]
    """The columns that the names of its folders stand for, as in year=2024."""

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with naming(self.name):
            if self.system.ukey(self.path) != self.stamp:
                raise InputError(f"{self.name} has changed since it was scanned. Scan it again.")
            with self.system.open(self.path, "rb") as stream:
                yield stream

    def begins(self, magic: bytes) -> bool:
        with self.opened() as stream:
            return stream.read(len(magic)) == magic


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Whatever a damaged file makes a reader raise becomes an error that names it."""
    try:
        yield
    except InputError as error:
        if name not in str(error):
            error.args = (f"In {name}: {error}",)
        raise
    except MemoryError:
        raise
    except Exception as error:
        why = getattr(error, "strerror", None) or str(error).partition("\n")[0] or repr(error)
        raise InputError(f"Cannot read {name}: {why.rstrip('.')}.") from None


def files_of(source: Any, storage_options: Mapping[str, Any] | None = None) -> list[File]:
    """In order of name, or in that of a list."""
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not (sources and all(isinstance(own, str | os.PathLike) for own in sources)):
        raise InputTypeError(f"Expected paths or an array to scan, and got {source!r:.60}.")
    return [file for own in sources for file in _found(os.fspath(own), storage_options or {})]


def shown(source: str) -> str:
    """An address without its password or its query, which may be a key."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", source) if "://" in source else source


def _found(source: str, storage_options: Mapping[str, Any]) -> list[File]:
    with naming(name := shown(source)):
        system, root = url_to_fs(source, **storage_options)
        if system.isfile(root):
            return [File(system, root, name, system.ukey(root), {})]
        is_folder = system.isdir(root)
        found = system.find(root) if is_folder else filterfalse(system.isdir, system.glob(root))
        paths = sorted(found, key=_by_number)
        top = root.rstrip("/") if is_folder else root.partition("*")[0].rpartition("/")[0]
        below = {path: path.removeprefix(top).strip("/").split("/") for path in paths}
        files = [
            _listed(system, path, parts)
            for path, parts in below.items()
            # Such as the _SUCCESS and .crc that writers leave.
            if not any(part.startswith((".", "_")) and "=" not in part for part in parts)
        ]
    if not files:
        raise InputError(f"There is no file {'in' if is_folder else 'that matches'} {name}.")
    return files


def _by_number(path: str) -> list[Any]:
    """So that part.10 comes after part.9, as its writer meant."""
    return [int(own) if i % 2 else own for i, own in enumerate(re.split("([0-9]+)", path))]


def _listed(system: Any, path: str, parts: list[str]) -> File:
    with naming(name := "/".join(parts)):
        return File(system, path, name, system.ukey(path), _folders(parts[:-1]))


def _folders(names: list[str]) -> dict[str, str | None]:
    pairs = (name.split("=", 1) for name in names if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
