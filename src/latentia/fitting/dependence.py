"""Bivariate residuals: how far two columns are from independent within the classes."""

from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import chdtrc

from latentia.core.reduce import plus
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.families.base.emission import Emission
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import QUICK_COST, Fitted

MOST_FEATURES, BLOCK_ROWS = 3000, 20_000
_PAIR_COST = 10_000  # of a pair's own arithmetic, in rows


class _Variable(NamedTuple):
    emission: Emission
    place: int
    name: str
    probabilities: Array | None
    """(components, levels), if it holds categories."""
    centre: float

    @property
    def width(self) -> int:
        """A line for whether it is seen, and one for each level or else for x and x²."""
        return 3 if self.probabilities is None else 1 + self.probabilities.shape[1]


def residuals(structure: DiscreteStructure[Any], inputs: Inputs) -> dict[str, list[Any]]:
    """The columns of a table of pairs, worst first. Each residual is a χ² over its df."""
    columns = _columns(structure, inputs)
    if (width := sum(own.width for own in columns)) > MOST_FEATURES:
        raise InputError(f"The columns have {width:,} values, past the limit of {MOST_FEATURES:,}.")
    products = inputs.settled().fold(partial(_products, structure, columns), plus, structure.n_jobs)
    ends = np.cumsum([0, *(own.width for own in columns)]).tolist()
    lines: list[tuple[Any, ...]] = []
    for (i, one), (j, other) in combinations(enumerate(columns), 2):
        if one.emission is other.emission and _models_pairs(one.emission):
            continue
        block = products[:, ends[i] : ends[i + 1], ends[j] : ends[j + 1]]
        chi2, df = _of_pair(one, other, block)
        lines += [(one.name, other.name, chi2 / df, df, float(chdtrc(df, chi2)))] if df else []
    lines.sort(key=lambda line: -line[2])
    headings = "first", "second", "residual", "df", "p_value"
    return {name: [line[i] for line in lines] for i, name in enumerate(headings)}


def own_residuals(fit: Fitted[Any]) -> dict[str, list[Any]]:
    """Those of the fitted rows. They take a pass, so they are found once."""
    if not fit.residuals:
        fit.residuals.update(residuals(fit.structure, fit.result.data))
    return fit.residuals


def about_dependence(fit: Fitted[Any]) -> list[str]:
    """For the summary of a latent class model. It is kept, since a saved model has no rows."""
    structure = fit.structure
    if fit.remarks or not isinstance(structure, DiscreteStructure) or structure.unit != "row":
        return fit.remarks
    n_levels = sum(len(levels) + 1 for own in structure.emissions for levels in own.levels)
    cost = (fit.n_rows * structure.emissions.size + _PAIR_COST) * n_levels**2 / 20
    if "y" in structure.accepts or not (0 < cost < QUICK_COST and fit.result.is_current):
        return fit.remarks
    with suppress(InputError, OSError):  # a scan's files may have gone since
        found = own_residuals(fit)
        worst = np.argsort(found["p_value"], stable=True)[:1].tolist()
        if worst and found["p_value"][i := worst[0]] * len(found["df"]) < 0.05:
            first, second, size, *_ = (own[i] for own in found.values())
            fit.remarks.append(
                f"The columns {first!r} and {second!r} depend on each other more than the model "
                f"allows: their bivariate residual is {size:,.1f}. Model them jointly, or try one "
                f"more {structure.noun}."
            )
    return fit.remarks


def _models_pairs(emission: Emission) -> bool:
    kind = emission.options.get("covariance_type", "")
    return emission.is_joint and kind not in ("diag", "spherical") and not kind.endswith("I")


def _columns(structure: DiscreteStructure[Any], inputs: Inputs) -> list[_Variable]:
    if "y" in structure.accepts or inputs.table.sparse is not None:
        raise InputError("Residuals are of pairs of modelled columns, which must be dense.")
    columns, published = [], structure.publish(structure.params)
    for emission in structure.emissions:
        cells, names = emission.values(inputs), emission.headings
        for j, key in enumerate(() if emission.is_interval else emission.keys[: cells.n_columns]):
            own = published[f"{key}.probabilities"] if emission.levels else None
            seen = cells.column(j)[np.isfinite(cells.column(j))]
            columns.append(_Variable(emission, j, names[j], own, float(seen[:1].sum())))
    return columns


def _products(structure: DiscreteStructure[Any], columns: list[_Variable], inputs: Inputs) -> Array:
    """(components, lines, lines), with each row counted by its weight and its probability."""
    chances = structure.inner_probabilities(inputs, structure.probabilities(inputs)).T
    chances = chances if inputs.table.weights is None else chances * inputs.table.weights
    cells = {own.columns: own.values(inputs) for own in structure.emissions}
    size = sum(own.width for own in columns)
    products = np.zeros((len(chances), size, size))
    for first in range(0, inputs.table.n_rows, BLOCK_ROWS):
        rows, lines = slice(first, first + BLOCK_ROWS), list[Array]()
        for own in columns:
            x = cells[own.emission.columns].as_stored(own.place)[rows].astype(float)
            if own.probabilities is None:
                seen, x = np.isfinite(x), np.where(np.isfinite(x), x - own.centre, 0)
                lines += [seen, x, x * x]
            else:
                lines += [x >= 0, *(x == np.arange(own.width - 1)[:, None])]
        features = np.array(lines, float)
        products += [features * r @ features.T for r in chances[:, rows]]
    return products


def _of_pair(one: _Variable, other: _Variable, block: Array) -> tuple[float, int]:
    """`block` has each component's sums over the rows in which both are seen."""
    sizes = block[:, 0, 0] + 1e-300
    if one.probabilities is not None and other.probabilities is not None:
        k = min(len(one.probabilities), len(other.probabilities))  # noise has no probabilities
        expected = one.probabilities[:k].T * sizes[:k] @ other.probabilities[:k] + 1e-12
        expected += sizes[k:].sum() / expected.size
        gaps = block[:, 1:, 1:].sum(axis=0) - expected
        return float((gaps**2 / expected).sum()), (len(gaps) - 1) * (gaps.shape[1] - 1)
    if one.probabilities is not None:
        return _of_pair(other, one, block.mT)
    # With a number, it is n times the squared correlation within the components.
    means = block[:, 0] / sizes[:, None]
    covariances = (block[:, 1] - block[:, 1, :1] * means).sum(axis=0)
    variance = (block[:, 2, 0] - block[:, 1, 0] ** 2 / sizes).sum()
    if other.probabilities is None:
        spread = sizes @ (means[:, 2] - means[:, 1] ** 2)
        return float(sizes.sum() * covariances[1] ** 2 / (variance * spread + 1e-300)), 1
    shares = means[:, 1:]
    spread = np.diag(sizes @ shares) - shares.T * sizes @ shares
    squares = covariances[1:] @ np.linalg.pinv(spread, 1e-10, hermitian=True) @ covariances[1:]
    return float(sizes.sum() * squares / (variance + 1e-300)), len(spread) - 1
