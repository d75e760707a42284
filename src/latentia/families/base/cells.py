"""Checks of the cells that a family is given."""

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch
from latentia.data.table import Table
from latentia.families.base.special import HUGE


def finite(values: Table) -> Array:
    """The cells, as (columns, rows). Raises if one is infinite or too large."""
    cells = values.read()
    values.is_complete(cells)
    return cells


def require(values: Table, cells: Array, allowed: Array, family: str, support: str) -> None:
    values.refuse(
        ~(allowed | np.isnan(cells)), f"is outside the {family} family, which takes {support}."
    )


COUNTS = "whole numbers from 0 up"


def is_count(x: Array) -> Array:
    return np.asarray((x >= 0) & (x == np.floor(x)))


def has_huge_counts(batch: Batch) -> bool:
    return bool((batch.values > HUGE).any())
