"""The figures that papers give of a mixture's fit, and of how well it sorts its rows."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.inference.criteria import adjusted_bic, aic, bic
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import weighted_total

MOST_SCANNED_PATTERNS = 10_000_000


class _CellCounts(NamedTuple):
    """The distinct complete rows of a table of categories."""

    keys: Array
    counts: Array
    logs: Array

    def merged(self) -> _CellCounts:
        keys, firsts, which = np.unique(self.keys, return_index=True, return_inverse=True)
        return _CellCounts(keys, np.bincount(which, self.counts), self.logs[firsts])


class Classification(NamedTuple):
    """Sums over the rows, from which all the figures follow."""

    structure: DiscreteStructure[Any]
    sums: Tree
    patterns: _CellCounts | None

    @classmethod
    def of(cls, structure: DiscreteStructure[Any], inputs: Inputs) -> Classification:
        has_table = _n_cells(structure) and not inputs.labels
        has_table = has_table and not (
            inputs.is_sample and _n_cells(structure) > MOST_SCANNED_PATTERNS
        )
        task = partial(_sums, structure, bool(has_table))
        return cls(structure, *inputs.settled().fold(task, _added, structure.n_jobs))

    def statistics(self) -> dict[str, float]:
        """See `fit_statistics` of the estimators."""
        structure, sums = (
            self.structure,
            {name: own.sum().item() for name, own in self.sums.items()},
        )
        height, size, n = sums["log_likelihood"], structure.n_parameters, sums["n"]
        most = sums["table"] * math.log(len(used := structure.in_use))
        shares = structure.shares[[k for k in used if k < structure.n_components]]
        sorting = {
            "entropy": 1 - sums["entropy"] / most if most else math.nan,
            "smallest_share": float(shares.min()),
        }
        if structure.objective != "likelihood":
            return {"n": n, **sorting}
        found = {
            "log_likelihood": height,
            "n_parameters": size,
            "n": n,
            "aic": aic(height, size),
            "bic": bic(height, size, n),
            "adjusted_bic": adjusted_bic(height, size, n),
            "icl": bic(height, size, n) - 2 * sums["log_certainty"],
            **sorting,
        }
        if self.patterns is None or not len(counts := self.patterns.counts):
            return found
        logs = np.log(counts / counts.sum()) - self.patterns.logs
        with np.errstate(over="ignore"):
            chi2 = float(counts @ np.expm1(logs))
        return found | {
            "g2": float(2 * counts @ logs),
            "chi2": chi2,
            "df": _n_cells(structure) - 1 - size,
        }

    def columns(self) -> dict[str, Any]:
        """The average probabilities, with a line for the rows that are likeliest in each class."""
        used, all_names = self.structure.in_use, self.structure.component_names
        table, names = self.sums["table"][used], [all_names[k] for k in used]
        table, sizes = table[:, used], table.sum(axis=1)
        with np.errstate(invalid="ignore"):
            averages = {
                f"probability_{name}": own / sizes for name, own in zip(names, table.T, strict=True)
            }
        return {"likeliest": names, "n": sizes.round(6), **averages}


def _n_cells(structure: DiscreteStructure[Any]) -> int:
    """Of the contingency table, or 0 unless every row has the same chance of each."""
    is_plain = structure.unit == "row" and not (structure.subjects or structure.covariates)
    n_cells = math.prod(len(own.levels) and own.n_outcomes for own in structure.emissions)
    return n_cells if is_plain and n_cells < 2**53 else 0  # or no float could count them


def _sums(
    structure: DiscreteStructure[Any], has_table: bool, inputs: Inputs
) -> tuple[Tree, _CellCounts | None]:
    chances, scores = structure.probabilities(inputs), structure.score_rows(inputs)
    weights = np.ones(len(scores)) if inputs.table.weights is None else inputs.table.weights
    once = weights * structure.informative(inputs)
    likeliest = np.eye(chances.shape[1])[chances.argmax(axis=1)]
    sums = {
        "log_likelihood": np.array(weighted_total(scores, inputs)),
        "n": np.array(structure.sample_size(inputs)),
        "entropy": -once @ np.vecdot(chances, np.log(chances + 1e-300)),
        "log_certainty": np.array(structure.log_certainty(inputs)),
        "table": likeliest.T * once @ chances,
    }
    if not has_table:
        return sums, None
    codes = np.vstack([own.values(inputs).read() for own in structure.emissions])
    is_whole = (codes >= 0).all(axis=0)
    # Whole numbers that wrap around, so that a key is the same in every chunk.
    steps = np.random.default_rng(0).integers(1 << 62, size=len(codes))
    keys = steps @ codes[:, is_whole].astype(np.int64)
    return sums, _CellCounts(keys, weights[is_whole], scores[is_whole]).merged()


def _added(*both: tuple[Tree, _CellCounts | None]) -> tuple[Tree, _CellCounts | None]:
    (left, some), (right, more) = both
    joined = (
        some and more and _CellCounts(*map(np.concatenate, zip(some, more, strict=True))).merged()
    )
    return tree.add(left, right), joined
