"""A fitted structure, applied to rows that are in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latentia.core.reduce import plus
from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.inputs import Inputs
from latentia.models.common.structure import FamilyStructure
from latentia.models.reading import read_chunks
from latentia.models.structure import Structure

type Job[S] = Callable[[S, Inputs], Array]
"""It gives something for each row."""


def each_row[S: FamilyStructure[Any]](
    job: Job[S], structure: S, X: Chunks, sides: dict[str, Any]
) -> Any:
    """See `Chunks.array`."""
    chunks = read_chunks(structure, X, **sides | {"sample_weight": None})
    results = chunks.map(partial(job, replace(structure, n_jobs=1)))
    if structure.unit == "sequence":  # its chunks were cut where sequences end
        results = results.recut(X.sizes, _joined)
    return results.array(job(structure, _example(structure)), structure.n_jobs)


def totals(structure: Structure, X: Chunks, sides: dict[str, Any]) -> tuple[float, float]:
    """The log-likelihood, and the rows' weight."""
    alone = replace(structure, n_jobs=1)
    log_likelihood, weight = read_chunks(structure, X, **sides).fold(
        lambda some: np.array([alone.log_likelihood(some), some.table.total]),
        plus,
        structure.n_jobs,
    )
    return float(log_likelihood), float(weight)


def _example(structure: FamilyStructure[Any]) -> Inputs:
    """One row, from which to learn the shape and the type of a result without reading any."""
    table, design = structure.blank(1, np.random.default_rng(0)), structure.emissions.first.design
    predictors, covariates = (
        own.example() if own else None for own in (design, structure.covariates)
    )
    return Inputs(table.select([0]) if design else table, predictors, covariates)


def _joined(spans: Sequence[slice], *arrays: Array) -> Array:
    return np.concatenate([array[span] for array, span in zip(arrays, spans, strict=True)])
