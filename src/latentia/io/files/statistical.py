"""The files of SPSS, Stata and SAS. A value that is declared missing is an empty cell."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyreadstat

from latentia.core.text import listing
from latentia.io.files.cells import as_text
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
    of_numbers = {n: own for n, own in labels.items() if frame[n].dtype.is_numeric()}
    numbers = layout.as_numbers(frame.columns)
    coded = [name for name in labels if name not in numbers]
    own = (_labelled(frame[name], labels[name], name in layout.as_text) for name in coded)
    worded = [cells for cells in own if cells is not None]
    names = listing("column", [repr(cells.name) for cells in worded] or [""])
    notes = [f"Read the value labels of {names}."] * bool(worded)
    return replace(typed(frame.with_columns(worded), layout), notes=notes, labels=of_numbers)


def _labelled(cells: pl.Series, labels: Mapping[Any, str], is_known: bool) -> pl.Series | None:
    """In the order of their codes. If it `is_known` to hold words, any other code is one too."""
    seen = cells.drop_nulls().unique().sort()
    words = [labels.get(code, "").strip() for code in seen]
    if is_known:
        words = [own or code or "" for own, code in zip(words, as_text(seen), strict=True)]
    if not words or not all(words) or len(set(words)) < len(words):
        return None
    return cells.replace_strict(seen, words, default=None, return_dtype=pl.Enum(words))
