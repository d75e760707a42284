"""What the subcommands share: reading the file, telling the user, and writing safely."""

import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from latentia.data.files import read_table
from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.kernels.jit import on_first_compilation
from latentia.writing import write_whole


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def announcing_compilation() -> AbstractContextManager[None]:
    return on_first_compilation(
        lambda: tell("Compiling for this machine, which takes a few seconds.")
    )


def read(
    file: Path,
    columns: str | None,
    decimal: str | None,
    also: Sequence[str] = (),
    codes: Sequence[str] = (),
) -> tuple[Table, list[str]]:
    if decimal is not None:
        check_choice("--decimal", decimal, [".", ","])
    table, notes = read_table(file, columns, decimal, also, codes)
    for note in notes:
        tell(note)
    return table, notes


def check_output(option: str, path: Path, endings: Collection[str] | None, source: Path) -> None:
    """Before the fit, so that no one waits for an error."""
    if endings:
        check_choice(f"The ending of {option}", path.suffix.lower(), endings)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{option} would overwrite the input, {source}.")


def save(path: Path, write: Callable[[Path], object]) -> None:
    write_whole(path, write)
    tell(f"Saved {path}.")
