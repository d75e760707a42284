"""What the subcommands share: the options for reading a file, and telling the user."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from latentia.core.text import between_commas
from latentia.engine.settings import check_choice
from latentia.io.files.sheet import TRUSTED, Layout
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
    entries = [own.rpartition("=") for own in options["missing"] or ()]
    each = [(name, codes) for names, _, codes in entries for name in between_commas(names) or "*"]
    return replace(
        Layout(SEPARATORS.get(separator, separator), decimal, *given),
        missing=[(name, between_commas(codes)) for name, codes in each if codes.lower() != TRUSTED],
        trusted=[name for name, codes in each if codes.lower() == TRUSTED],
    )
