"""The files of SPSS, Stata and SAS. A value that is declared missing is an empty cell."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from latentia.core.text import listing
from latentia.io.files.sheet import Layout, Sheet, typed


def read_statistical(content: bytes, form: str, path: Path, layout: Layout) -> Sheet:
    """A column whose every value has a label is read as those labels, unless numbers are needed."""
    read = getattr(pyreadstat, f"read_{form}")
    frame, described = read(io.BytesIO(content), output_format="polars")
    labels = described.variable_value_labels
    catalogues = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    for catalogue in [own for own in catalogues if own.is_file()][:1] * (form == "sas7bdat"):
        formats = pyreadstat.read_sas7bcat(catalogue, output_format="dict")[1].value_labels
        labels = {n: formats[f] for n, f in described.variable_to_label.items() if f in formats}
    numbers = layout.as_numbers(frame.columns)
    own = (_labelled(frame[name], labels[name]) for name in labels if name not in numbers)
    worded = [cells for cells in own if cells is not None]
    names = listing("column", [repr(cells.name) for cells in worded] or [""])
    notes = [f"Read the value labels of {names}."] * bool(worded)
    return replace(typed(frame.with_columns(worded), layout), notes=notes)


def _labelled(cells: pl.Series, labels: Mapping[Any, str]) -> pl.Series | None:
    """In the order of their codes."""
    seen = cells.drop_nulls().unique().sort()
    words = [labels.get(code, "").strip() for code in seen]
    if not words or not all(words) or len(set(words)) < len(words):
        return None
    return cells.replace_strict(seen, words, default=None, return_dtype=pl.Enum(words))
