"""What the cells of one column hold: nothing, numbers or words."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from latentia.core.tree import Array
from latentia.data.levels import in_order
from latentia.data.table import is_long

MISSING = r"NA|na|(?i:nan|#?n/a|null)"  # "Na" is sodium
FORMULA = r"[=@]|[-+]."  # how text starts that a spreadsheet would run
DEBIT = r"^(\(\p{Sc}? ?\d[\d.,]*\)|\d[\d.,]* ?[-−])$"  # as accounts spell a negative number
SAMPLE_SIZE = 10_000
FEW_VALUES = 12  # as ratings and coded answers have
# Any one letter outside ASCII may be a currency, such as 円, or € in a misjudged encoding.
_MONEY = r"[A-Z]{0,2}\p{Sc}|(?i:eur|usd|gbp|chf|kr\.?|zł)|Kč|[\pL&&[^\x00-\x7f]]"
_MEASURE = r"(?i:[kcmµμnd]?[mgl]|[mµμn]?s|h|hrs?|min|days?|yrs?|years?|in|ft|lbs?|oz|\pL+/\pL+)"
_AMOUNT = (
    rf"^([-−]?)(?<before>(?:{_MONEY})\s?)?([-+−]?[\d.,'’\s]*\d(?:[eE][-+]?\d+)?)"
    rf"(?<after>\s?(?:{_MONEY}|[%‰]|°[CF]?|[ckm]m|[km]g)|\s{_MEASURE})?$"
)
_GROUPED = r"^[-+]?[1-9]\d{0,2}([,'’ ]\d{2,3})*[,'’ ]\d{3}(\.\d*)?$"
_CODE = re.compile(r"(?!(YES|TRUE|FALSE|MALE|LOW|HIGH)$)[A-Z]{2,5}")

type Unit = tuple[str, str]
"""What stands before and after each number of a column."""


def as_text(cells: pl.Series, decimal: str | None = ".") -> pl.Series:
    """Trimmed, null where empty, and without the mark that keeps text from being a formula."""
    if cells.dtype.is_numeric():
        text = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return text.str.replace(".", ",", literal=True) if decimal == "," else text
    text = cells.cast(pl.String).str.strip_chars().replace("", None)
    return text.str.replace(f"^'({FORMULA})", "$1")


def joined(pieces: Sequence[pl.Series], decimal: str | None) -> pl.Series:
    """As text, if they are not all numbers or all of one type."""
    filled = [own for own in pieces if own.count()] or pieces
    kind = filled[0].dtype if len({own.dtype for own in filled}) == 1 else None
    kind = kind or (pl.Float64() if all(own.dtype.is_numeric() for own in filled) else None)
    return pl.concat(own.cast(kind) if kind else as_text(own, decimal) for own in pieces)


def filled(cells: pl.Series) -> pl.Series:
    """Those that hold neither nothing nor a word for nothing."""
    if cells.dtype.is_numeric():
        return cells.drop_nulls().drop_nans()
    return (text := as_text(cells)).filter(~text.str.contains(f"^(?:{MISSING})$"))


def sample_of(cells: pl.Series) -> pl.Series:
    """Some that are filled, from all along the column."""
    some = cells.drop_nulls()
    few = filled(some.sample(SAMPLE_SIZE, seed=0)) if len(some) > SAMPLE_SIZE else some.clear()
    return few if len(few) > 100 else filled(some)


def as_numbers(cells: pl.Series, decimal: str | None, unit: Unit | None = None) -> pl.Series:
    """Null where a cell is not a number."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    text = _without_unit(cells, unit) if unit else cells.cast(pl.String)
    if decimal == ",":
        text = text.str.replace_all(".", "'", literal=True).str.replace_all(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    odd = (numbers.is_null() & text.is_not_null()).arg_true()
    text = text[odd].str.normalize("NFKC").str.strip_chars().str.replace("−", "-", literal=True)
    bare = text.str.replace_all("[,'’ ]", "").zip_with(text.str.contains(_GROUPED), text)
    return numbers.scatter(odd, bare.cast(pl.Float64, strict=False))


def exact(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The numbers as integers, if the cells spell them so. Floats would join long ones."""
    spelt = cells if cells.dtype.is_integer() else as_text(cells)
    whole = spelt.cast(pl.Int128, strict=False)
    if whole.count() < numbers.drop_nans().count() or (cells.dtype.is_float() and has_long(cells)):
        return numbers
    short = whole.cast(pl.Int64, strict=False)
    return short if short.count() == whole.count() else whole


def as_array(numbers: pl.Series) -> Array:
    """Long integers with gaps are Python's own, which can stand beside NaN unrounded."""
    if numbers.dtype == pl.Int128 or (numbers.dtype.is_integer() and numbers.has_nulls()):
        return np.array([np.nan if own is None else own for own in numbers], object)
    return numbers.to_numpy()


def has_long(numbers: pl.Series) -> bool:
    return is_long(np.array([numbers.min(), numbers.max()], float))


def unread(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The positions of the cells that are neither numbers nor missing."""
    if numbers.null_count() == cells.null_count():
        return pl.Series(dtype=pl.UInt32)
    rows = numbers.is_null().arg_true()
    is_missing = as_text(cells[rows]).str.contains(f"^(?:{MISSING}|Na)$")  # no sodium among numbers
    return rows.filter(~is_missing)


def unit_of(some: pl.Series) -> Unit | None:
    """The sign of money, a percentage or a measure that most of these cells have."""
    if some.dtype != pl.String:
        return None
    parts = some.str.extract_groups(_AMOUNT).struct.unnest()
    units = parts.select("before", "after").fill_null("").group_by(pl.all()).len()
    *unit, n = max(units.rows(), key=lambda own: own[-1], default=("", "", 0))
    return (unit[0], unit[1]) if any(unit) and 2 * n > len(some) else None


def without_units(text: pl.Series) -> pl.Series:
    """The number in each cell that has one, with or without a unit."""
    parts = text.str.extract_groups(_AMOUNT).struct.unnest()
    return parts[:, 0] + parts[:, 2]


def _without_unit(cells: pl.Series, unit: Unit) -> pl.Series:
    """Null without it, since 0.7 among percentages may be 70 of them. A zero is a zero."""
    before, after = (pl.escape_regex(own.strip()) for own in unit)
    text, form = as_text(cells), rf"^([-−]?){before}\s?(.*\d)\s?{after}$|^(0)$"
    return text.str.replace(form, "$1$2$3").set(~text.str.contains(form), None)


def is_words(some: pl.Series, decimal: str | None) -> bool:
    """Whether most of these cells are. Numbers that are spelt wrongly count as numbers."""
    if some.dtype != pl.String:
        return not some.dtype.is_numeric()
    odd = some[unread(some, as_numbers(some, decimal))]
    is_amount = odd.str.contains(_AMOUNT) & ~odd.str.contains(r"^[-+−\d.,'’\s]+$")
    if len(odd) == len(some) and some.n_unique() <= FEW_VALUES:  # such as 5 mg, 10 mg and placebo
        is_amount &= not as_numbers(some, decimal, unit_of(some)).has_nulls()
    return bool(len(some) and 2 * (~is_amount & ~odd.str.contains(DEBIT)).sum() >= len(some))


def is_na_a_category(cells: pl.Series) -> bool:
    """It is North America or Namibia among codes, and where gaps are left empty."""
    words = filled(distinct := as_text(cells.unique())).unique()
    n_codes = sum(bool(_CODE.fullmatch(word)) for word in words)
    return bool(len(words)) and (distinct.has_nulls() or 2 * n_codes > len(words))


def as_codes(cells: pl.Series, has_na: bool) -> tuple[Array, tuple[str, ...]]:
    """Each cell's place among the words. Those that the file declares all count, in its order."""
    is_ordered = cells.dtype == pl.Enum
    cells = cells if is_ordered else as_text(cells) if cells.dtype != pl.String else cells
    distinct = (
        cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else cells.unique().drop_nulls()
    )
    spelt = as_text(distinct)
    words = dict.fromkeys(
        [*(spelt if is_ordered else filled(spelt)), *["NA"] * (has_na and "NA" in spelt)]
    )
    places = {word: j for j, word in enumerate(words if is_ordered else in_order(words))}
    codes = pl.Series(list(map(places.get, spelt)), dtype=pl.Float64)
    own = cells.cast(pl.Enum(distinct)).to_physical()
    return codes.gather(own).to_numpy(), tuple(places)
