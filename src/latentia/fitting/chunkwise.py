"""A fitted structure, applied to rows that are in chunks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.chunks import Chunks
from latentia.data.inputs import Inputs
from latentia.data.weights import Weighting, WeightSums
from latentia.models.reading import read_chunks
from latentia.models.structure import Structure, weighted_total

type Job[S] = Callable[[S, Inputs], Array]
"""It gives something for each row."""


def for_each_given[S](job: Job[S], structure: S, inputs: Inputs) -> Array:
    return inputs.as_given(job(structure, inputs))


def each_row[S: Structure](job: Job[S], structure: S, X: Chunks, sides: dict[str, Any]) -> Any:
    """See `Chunks.array`."""
    chunks = read_chunks(structure, X, **sides | {"sample_weight": None, "weight_type": None})
    results = chunks.map(partial(for_each_given, job, replace(structure, n_jobs=1)))
    if structure.unit == "sequence" or structure.subjects:  # the chunks were cut where they end
        results = results.recut(X.sizes, _joined)
    return results.array(job(structure, structure.example()), structure.n_jobs)


class Totals(NamedTuple):
    """Sums over some rows, by the weights that the user gave."""

    sums: Array
    """The log-likelihood, the weight, and BIC's n."""
    weight_sums: WeightSums
    weighting: Weighting

    @classmethod
    def of(cls, structure: Structure, some: Inputs) -> Totals:
        weight = weighted_total(~some.is_skipped, some)
        sums = np.array([structure.log_likelihood(some), weight, structure.sample_size(some)])
        return cls(sums, some.weight_sums, some.table.weighting)

    @classmethod
    def of_chunks(cls, structure: Structure, X: Chunks, sides: dict[str, Any]) -> Totals:
        of_chunk = partial(cls.of, replace(structure, n_jobs=1))
        return read_chunks(structure, X, **sides).fold(of_chunk, cls.plus, structure.n_jobs)

    def plus(self, other: Totals) -> Totals:
        weight_sums = self.weight_sums.plus(other.weight_sums)
        return Totals(self.sums + other.sums, weight_sums, self.weighting)

    def settled(self) -> list[float]:
        """The `sums`, on the scale that a fit would give the weights."""
        scale = self.weighting.settled(self.weight_sums).scale or 1.0
        return [float(own) * scale for own in self.sums]


def _joined(spans: Sequence[slice], *arrays: Array) -> Array:
    return np.concatenate([array[span] for array, span in zip(arrays, spans, strict=True)])
