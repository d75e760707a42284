"""A fitted structure, applied to rows that are in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.data.weights import Weighting, WeightSums
from latentia.models.common.estimation import sample_size
from latentia.models.common.structure import FamilyStructure
from latentia.models.reading import read_chunks

type Job[S] = Callable[[S, Inputs], Array]
"""It gives something for each row."""


def each_row[S: FamilyStructure[Any]](
    job: Job[S], structure: S, X: Chunks, sides: dict[str, Any]
) -> Any:
    """See `Chunks.array`."""
    chunks = read_chunks(structure, X, **sides | {"sample_weight": None, "weight_type": None})
    results = chunks.map(partial(job, replace(structure, n_jobs=1)))
    if structure.unit == "sequence" or structure.subjects:  # the chunks were cut where they end
        results = results.recut(X.sizes, _joined)
    return results.array(job(structure, _example(structure)), structure.n_jobs)


class Totals(NamedTuple):
    """Sums over some rows, by the weights that the user gave."""

    sums: Array
    """The log-likelihood, the weight, and BIC's n."""
    weight_sums: WeightSums
    weighting: Weighting

    @classmethod
    def of(cls, structure: FamilyStructure[Any], some: Inputs) -> Totals:
        size = sample_size(structure.emissions, some)
        sums = np.array([structure.log_likelihood(some), some.table.total, size])
        return cls(sums, some.weight_sums, some.table.weighting)

    @classmethod
    def of_chunks(cls, structure: FamilyStructure[Any], X: Chunks, sides: dict[str, Any]) -> Totals:
        of_chunk = partial(cls.of, replace(structure, n_jobs=1))
        return read_chunks(structure, X, **sides).fold(of_chunk, cls.plus, structure.n_jobs)

    def plus(self, other: Totals) -> Totals:
        weight_sums = self.weight_sums.plus(other.weight_sums)
        return Totals(self.sums + other.sums, weight_sums, self.weighting)

    def settled(self) -> list[float]:
        """The `sums`, on the scale that a fit would give the weights."""
        scale = self.weighting.settled(self.weight_sums).scale or 1.0
        return [float(own) * scale for own in self.sums]


def _example(structure: FamilyStructure[Any]) -> Inputs:
    """One row, from which to learn the shape and the type of a result without reading any."""
    table, design = structure.blank(1, np.random.default_rng(0)), structure.emissions.first.design
    predictors, covariates = (
        own.example() if own else None for own in (design, structure.covariates)
    )
    offset = Table((np.zeros((1, 1)),)) if structure.has_offset else None
    return Inputs(table.select([0]) if design else table, predictors, covariates, offset=offset)


def _joined(spans: Sequence[slice], *arrays: Array) -> Array:
    return np.concatenate([array[span] for array, span in zip(arrays, spans, strict=True)])
