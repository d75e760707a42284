"""What the subcommands share: reading the file, telling the user, and writing safely."""

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from latentia.core.text import between_commas
from latentia.core.writing import write_whole
from latentia.data.table import Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.io.files.columns import names_in, table_of
from latentia.io.files.formats import read_sheet
from latentia.io.files.sheet import Layout, Sheet
from latentia.io.files.writers import ENDINGS, ending_of
from latentia.kernels.jit import on_first_compilation


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def announcing_compilation() -> AbstractContextManager[None]:
    return on_first_compilation(
        lambda: tell("Compiling for this machine, which takes a few seconds.")
    )


SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def layout_of(options: Mapping[str, Any]) -> Layout:
    separator, decimal = options["separator"], options["decimal"]
    if decimal is not None:
        check_choice("--decimal", decimal, [".", ","])
    if separator is not None:
        check_choice("--separator", separator, [*SEPARATORS, *",;|: \t"])
    given = (options[name] for name in ("encoding", "header", "sheet"))
    return Layout(SEPARATORS.get(separator, separator), decimal, *given)


def read(
    file: Path,
    layout: Layout,
    columns: str | None,
    also: Sequence[str] = (),
    codes: Sequence[str] = (),
) -> tuple[Table, Sheet]:
    wanted = [*between_commas(columns), *also]
    sheet = read_sheet(file, replace(layout, wanted=wanted, as_text=codes))
    table, sheet, _ = table_of(
        sheet, names_in(sheet, columns), also, codes, decimal=layout.decimal, exclude=layout.exclude
    )
    return table, sheet


def check_table_output(path: Path | None, *sources: Path | str) -> None:
    if path is not None:
        check_choice("The ending of --output", ending_of(path), ENDINGS)
        for source in sources:
            check_output("--output", path, None, source)


def saved(path: Path | None) -> None:
    if path is not None:
        tell(f"Saved {path}.")


def check_output(
    option: str, path: Path, endings: Collection[str] | None, source: Path | str
) -> None:
    """Before the fit, so that no one waits for an error."""
    if endings:
        check_choice(f"The ending of {option}", path.suffix.lower(), endings)
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and os.path.exists(source) and path.samefile(source):  # noqa: PTH110 - it may be a long list
        raise InputError(f"{option} would overwrite the input, {source}.")


def save(path: Path, write: Callable[[Path], object]) -> None:
    write_whole(path, write)
    saved(path)
