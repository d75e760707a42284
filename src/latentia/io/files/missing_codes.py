"""Values such as -99 and 999 that stand for no value."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import polars as pl

from latentia.core.text import series
from latentia.core.tree import Array
from latentia.errors import InputError
from latentia.io.files.cells import as_numbers, as_text, without_units

_CONVENTIONAL = re.compile(r"-?(9+[6-9]?|77+|88+|99\.9|999+\.(9+|25))|-[1-8]|-9+\.9+")
LEAST_GAP = 3  # or a rating of 9 above some of 7 would be one


def is_code(cells: pl.Series, codes: Sequence[str], decimal: str | None) -> pl.Series:
    numbers = as_numbers(pl.Series(codes), ".").drop_nulls()
    if cells.dtype.is_numeric():  # -99.9 is another number in 32 bits
        both = pl.concat([numbers, numbers.cast(pl.Float32).cast(pl.Float64)])
        return cells.cast(pl.Float64).is_in(both.implode()).fill_null(False)
    found = as_numbers(without_units(text := as_text(cells)), decimal).is_in(numbers.implode())
    return (found | text.is_in(codes)).fill_null(False)


def refuse_codes(values: Array, name: str) -> None:
    """Raises if a conventional code repeats far outside the rest of its column."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not any(map(_is_conventional, ends)):
        return
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # Codes at the other end must not count as the column's spread.
    inner = np.flatnonzero([not _is_conventional(own) for own in distinct.tolist()])
    low, high = (inner[0], inner[-1]) if len(inner) else (0, 0)
    spread = values[(values >= distinct[low]) & (values <= distinct[high])].std()
    gaps, crosses_zero = np.diff(distinct), (distinct[:-1] < 0) & (distinct[1:] >= 0)
    edges = np.flatnonzero((gaps >= LEAST_GAP) & ((gaps >= spread) | crosses_zero)) + 1
    # One digit at the bottom is a code only below a column that is never negative.
    is_lower = (edges <= low) & (crosses_zero | (np.abs(distinct[:-1]) >= 10))[edges - 1]
    first = max(edges[is_lower], default=0)
    stop = min(edges[edges > high], default=len(distinct))
    if not any(counts[outside := np.r_[:first, stop : len(distinct)]] > 1):
        return
    codes = list(map(_spelt, distinct[outside]))
    raise InputError(
        f"Column {name!r} has {series(codes)} in {counts[outside].sum():,} rows, and otherwise "
        f"runs from {distinct[first]:g} to {distinct[stop - 1]:g}. If that stands for a missing "
        f"value, use --missing={','.join(codes)}, or for this column alone --missing "
        f"{shlex.quote(name + '=' + ','.join(codes))}. If it is data, use --missing none."
    )


def _is_conventional(value: float) -> bool:
    return bool(_CONVENTIONAL.fullmatch(_spelt(value)))


def _spelt(value: float) -> str:
    """With no more digits than a file of 32-bit numbers would have meant."""
    return f"{value:.{7 if abs(value) < 1e6 and float(np.float32(value)) == value else 15}g}"
