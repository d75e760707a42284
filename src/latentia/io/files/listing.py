"""From a file, a folder or a pattern, on any file system of fsspec's, to the files themselves."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

lazy from fsspec.core import url_to_fs

from latentia.core.text import listing
from latentia.errors import InputError, InputTypeError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class File:
    system: Any = field(compare=False)
    path: str
    name: str  # in messages: it never has an address's password
    stamp: str
    folders: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    """The columns that the names of its folders stand for, as in year=2024."""
    notes: tuple[str, ...] = ()

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with naming(self.name):
            if _stamp(self.system, self.path) != self.stamp:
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
        raise InputError(f"Cannot read {name or 'the file'}: {why.rstrip('.')}.") from None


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
            return [File(system, root, name, _stamp(system, root))]
        is_folder = system.isdir(root)
        found = _within(system, root) if is_folder else system.glob(root)
        top = root.rstrip("/") if is_folder else root.partition("*")[0].rpartition("/")[0]
        paths = sorted((own for own in found if is_folder or not system.isdir(own)), key=_by_number)
    files, passed = list[File](), list[str]()
    for path in paths:
        parts = (own := path.removeprefix(top).strip("/")).split("/")
        # Such as the _SUCCESS and .crc that writers leave.
        if any(part.startswith((".", "_")) and "=" not in part for part in parts):
            passed.append(own)
            continue
        pairs = (part.split("=", 1) for part in parts[:-1] if "=" in part)
        folders = {unquote(key): None if v == _NO_VALUE else unquote(v) for key, v in pairs}
        with naming(own):
            files.append(File(system, path, own, _stamp(system, path), folders))
    if not files:
        raise InputError(f"There is no file {'in' if is_folder else 'that matches'} {name}.")
    notes = [
        f"Passed over the {listing('file', passed or [''])}, for a name that starts with . or _."
    ]
    return [replace(files[0], notes=tuple(notes) * bool(passed)), *files[1:]]


def _within(system: Any, folder: str) -> list[str]:
    if not getattr(system, "local_file", False):
        return list(system.find(folder))
    seen, paths = set[Path](), list[str]()
    for top, below, names in Path(folder).walk(
        on_error=_raise, follow_symlinks=True
    ):  # as fsspec does not
        if top.resolve() in seen:  # by another link, which may even lead back
            below.clear()
        else:
            paths += [(top / name).as_posix() for name in names]
        seen.add(top.resolve())
    return paths


def _raise(error: OSError) -> None:
    raise error


def _stamp(system: Any, path: str) -> str:
    """fsspec's key for a local file changes with its permissions too."""
    if getattr(system, "local_file", False):
        return f"{(found := Path(path).stat()).st_size} {found.st_mtime_ns} {found.st_ino}"
    return str(system.ukey(path))


def _by_number(path: str) -> list[Any]:
    """So that part.10 comes after part.9, as its writer meant."""
    return [int(own) if i % 2 else own for i, own in enumerate(re.split("([0-9]+)", path))]
