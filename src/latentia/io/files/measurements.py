"""Which columns are measurements, when the user names none."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from latentia.core.text import listing
from latentia.data.dates import are_years, spells_dates
from latentia.errors import InputError
from latentia.io.files.cells import (
    FEW_VALUES,
    as_numbers,
    filled,
    has_long,
    is_words,
    sample_of,
    unit_of,
)
from latentia.io.files.sheet import Sheet

CATEGORIES, ROW_NUMBERS = "not numbers, but --columns can name categories", "row numbers"
RESULTS, IDENTIFIERS = "the results of an earlier fit", "identifiers"
# Each is matched with a name's words, in lower case and between single spaces.
_IDENTIFIER = re.compile(
    r"\b(id|uid|uuid)\b|^(index|no|nr|group|state|account|acct)$|编号|序号|邮编|"
    r"\b(zip|(zip|post|bar)code|(?<!of )code|postal|plz|fips|(tele)?phone|fax|ssn|mrn|isbn)"
    r"( ?\d| n[or]| num| number)?$|"
    r"\b(account|acct|case|card|claim|client|customer|employee|invoice|member|order|patient|"
    r"policy|record|reference|respondent|serial|student|subject|ticket) ?(n[or]|num|number)$"
)
_DATE = re.compile(r"(?<!to )\b(date|datetime|timestamp|datum|fecha|dob)\b| (at|on|dt)$|日期")
_AMOUNT = re.compile(r"\b(amount|assets|cost|count|gdp|income|pop|price|revenue|sales|total|value)")
_RESULT = re.compile(
    r"(group|state|prediction(?:_.+)?|effect_.+)(_\d+)?|(probability)_.+|(factor|part)_\d+(_\d+)?"
)
_YYYYMMDD = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?$"


def measurements(
    sheet: Sheet, among: Collection[int], notes: list[str], needs_one: bool
) -> list[int]:
    """The columns of numbers that say something of a row. With none, those of categories.

    If the model `needs_one` of them and there is no other, earlier results or a counter will do.
    """
    results = _results(sheet.names)
    reasons = {j: RESULTS if j in results else _why_not(sheet, j) for j in among}
    fit = [j for j in among if sheet.names[j] not in sheet.unfit]
    for fallback in (CATEGORIES, RESULTS, ROW_NUMBERS) if needs_one else (CATEGORIES,):
        if all(reasons.values()):
            reasons |= {j: "" for j in fit if reasons[j] == fallback}
    for why in filter(None, dict.fromkeys(reasons.values())):
        names = [repr(sheet.names[j]) for j, own in reasons.items() if own == why]
        notes.append(f"Left out {listing('column', names)}: {why}.")
    chosen = [j for j, why in reasons.items() if not why]
    _refuse_if_unclear(sheet, chosen, [j for j, why in reasons.items() if why == CATEGORIES])
    return chosen


def date_columns(sheet: Sheet) -> list[str]:
    """Those whose cells are dates by their type or their spelling."""
    pairs = zip(sheet.names, sheet.cells, strict=True)
    return [name for name, cells in pairs if cells.dtype != pl.Time and _has_dates(cells)]


def year_columns(sheet: Sheet) -> list[str]:
    pairs = zip(sheet.names, sheet.cells, strict=True)
    named = ((name, cells) for name, cells in pairs if are_years(name, np.empty(0)))
    return [
        name for name, own in named if are_years(name, as_numbers(own, sheet.decimal).to_numpy())
    ]


def _has_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_temporal()
    some = filled(cells.drop_nulls().head(20))
    return as_numbers(some, ".").count() == 0 and spells_dates(some.to_list())


def count_values(cells: pl.Series) -> int:
    """Up to two."""
    for some in cells.head(100), cells:
        numbers = as_numbers(seen := filled(some.unique()), ".")
        if (seen if numbers.has_nulls() or has_long(numbers) else numbers).n_unique() > 1:
            return 2
    return min(len(seen), 1)


def _results(names: list[str]) -> set[int]:
    """The columns that the command adds, which it numbers from 0."""
    found = {j: m for j, name in enumerate(names) if (m := _RESULT.fullmatch(name))}
    kinds = Counter(match[1] or match[3] for match in found.values())
    has_chances = kinds["probability"] > 1 or "probability_0" in names
    is_labelled = has_chances and bool(kinds["group"] or kinds["state"])
    return {j for j, m in found.items() if (f"{m[4]}_0" in names if m[4] else is_labelled)}


def _why_not(sheet: Sheet, column: int) -> str:
    cells, name = sheet.cells[column], sheet.names[column]
    if name in sheet.unfit:
        return sheet.unfit[name]
    if not len(some := sample_of(cells)):
        return "empty"
    if _has_dates(cells):
        return "dates"
    if is_words(some, sheet.decimal):
        if name in sheet.unvalued:
            return "formulas that were saved with no value"
        is_few = some.n_unique() <= min(50, len(some) / 3)
        return CATEGORIES if is_few else "not numbers"
    numbers = as_numbers(some, sheet.decimal, unit := unit_of(some)).drop_nulls()
    if not (len(numbers) or some.str.contains(r"^\(|[-−]$").any()):
        return "numbers in several units"
    if len(sheet.names) == 1 or not len(numbers):
        return ""
    counter = not unit and _is_whole(numbers) and _kind_of_counter(as_numbers(cells, sheet.decimal))
    if why := "" if unit else counter or _kind_of_code(name, some, numbers):
        return why
    return "the same in every row" if len(cells) > 2 and count_values(cells) < 2 else ""


def _is_whole(numbers: pl.Series) -> bool:
    return bool((numbers % 1 == 0).all())


def _kind_of_code(name: str, some: pl.Series, numbers: pl.Series) -> str:
    """Serial dates and postal codes look just like incomes, so only their names can tell."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()
    if _DATE.search(words) and (numbers > 10_000).mean() > 0.5:  # type: ignore[operator]
        return "dates"
    if not _is_whole(numbers):
        return ""
    spelt, is_many = some.cast(pl.String), len(numbers) > 4
    if is_many and spelt.str.contains(_YYYYMMDD).mean() > 0.9:  # type: ignore[operator]
        return "dates"
    digits = spelt.str.extract(r"^(\d+)(\.0)?$")
    # Amounts that are all this long are rounded, and no amount is padded with zeros.
    lengths = digits.str.len_chars().drop_nulls().unique().to_list()
    is_long = is_many and len(lengths) == 1 and lengths[0] >= 8 and not _AMOUNT.search(words)
    is_long = is_long and 2 * digits.str.ends_with("0").sum() < len(digits)
    is_padded = spelt.str.contains(r"^0\d{3}").any()
    return IDENTIFIERS * bool(is_long or is_padded or name == "#" or _IDENTIFIER.search(words))


def _kind_of_counter(values: pl.Series) -> str:
    """A counter may skip or start again, if there are rows enough to tell that from chance."""
    rises, n = (values.diff() == 1).drop_nulls(), len(values)
    if rises.sum() >= max(4, len(rises) * (0.75 if len(rises) >= 20 else 1)):
        return ROW_NUMBERS
    is_dense = n > 20 and values.max() - values.min() < 1.5 * n and values.n_unique() == n  # type: ignore[operator]
    return IDENTIFIERS if is_dense else ""


def _refuse_if_unclear(sheet: Sheet, chosen: list[int], categories: list[int]) -> None:
    """A questionnaire has several items with the same answers, or else many, and few measures."""
    answers = {j: set(sample_of(sheet.cells[j]).cast(pl.String)) for j in categories}
    uses = Counter(word for own in answers.values() for word in own)
    items = [j for j, own in answers.items() if sum(uses[word] > 2 for word in own) > 1]
    items = categories if len(categories) > max(5, 2 * len(items)) else items
    measures = (sample_of(sheet.cells[j]).n_unique() > FEW_VALUES for j in chosen)
    if len(items) > 2 and len(items) > sum(measures):
        first, last = (sheet.names[items[j]] for j in (0, -1))
        both = [listing("column", [repr(sheet.names[j]) for j in own]) for own in (items, chosen)]
        raise InputError(
            f"It is unclear what to fit: the categories in the {both[0]}, or the numbers in the "
            f"{both[1]}. Name the columns with --columns, which takes a list, a range such as "
            f"'{first}:{last}', or a pattern with *."
        )
