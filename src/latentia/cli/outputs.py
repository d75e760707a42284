"""Where the command may write. It checks before the fit, so that no one waits for an error."""

import os
import sys
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path

from latentia.cli.io import tell
from latentia.core.writing import check_writable, write_whole
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.io.files.listing import File
from latentia.io.files.writers import ENDINGS, ending_of
lazy from latentia.io.saved.archive import is_archive

PAGES, PICTURES = (".html", ".htm"), (".png", ".svg", ".pdf")
_ENDINGS: dict[str, Collection[str]] = {
    "--plot": PICTURES,
    "--report": PAGES,
    "--output": ENDINGS,
    "--tables": (".xlsx",),
}


def check_output(option: str, path: Path | None, *sources: Path | str) -> None:
    if path is None:
        return
    if option in _ENDINGS:
        ending = ending_of(path) if option == "--output" else path.suffix.lower()
        check_choice(f"The ending of {option}", ending, _ENDINGS[option])
    if any(_is_same(path, source) for source in sources):
        raise InputError(f"{option} would overwrite the input, {path}.")
    check_writable(path)
    if option == "--save" and path.exists() and path.stat().st_size and not is_archive(path):
        raise InputError(f"--save would overwrite {path}, which is no saved model.")


def _is_same(path: Path, source: Path | str) -> bool:
    try:
        own = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        return os.path.samestat(own, path.stat())
    except OSError, ValueError:  # one is no file
        return False


def check_scanned(
    option: str, path: Path | None, source: str, files: Sequence[File] | None
) -> None:
    """Nor may it lie where the next scan would take it for data."""
    check_output(option, path, *([own.path for own in files] if files else [source]))
    if path is None or not files or path.name.startswith((".", "_")):
        return
    target, scanned = path.resolve(), Path(source).resolve()
    if scanned in target.parents or fnmatch(str(target), str(scanned)):
        raise InputError(f"{option} would be scanned with {source}. Put it elsewhere.")


def saved(path: Path | None) -> None:
    if path is not None:
        tell(f"Saved {path}.")


def save(path: Path, write: Callable[[Path], object]) -> None:
    write_whole(path, write)
    saved(path)
