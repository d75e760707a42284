"""Which words stand for a missing cell."""

import re
from collections.abc import Sequence

import polars as pl

MISSING = r"NA|na|(?i:nan|#?n/a|null)"  # "Na" is sodium
_CODE = re.compile(r"(?!(YES|TRUE|FALSE|MALE|LOW|HIGH)$)[A-Z]{2,5}")


def says_missing(cells: pl.Series) -> pl.Series:
    """Null where a cell is empty."""
    return cells.str.contains(f"^(?:{MISSING})$")


def words_in(cells: pl.Series) -> list[str]:
    """Each once, in order."""
    distinct = cells.unique()
    return sorted(distinct.filter(~says_missing(distinct)))


def is_na_a_category(cells: pl.Series, words: Sequence[str]) -> bool:
    """It is North America or Namibia among codes, and where gaps are left empty."""
    n_codes = sum(bool(_CODE.fullmatch(word)) for word in words)
    return bool(words) and (cells.has_nulls() or 2 * n_codes > len(words))


def about_na(name: str, is_category: bool) -> str:
    if is_category:
        return f"In column {name!r}, NA is a category. If it means missing, empty those cells."
    return f"In column {name!r}, NA is a missing cell. If it is a category, rename it."
