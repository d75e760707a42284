"""A batch in the order in which the scaled recursions take its steps."""

from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, aligned
from latentia.kernels.markov import interleaved


class Lanes(NamedTuple):
    batch: Batch
    """Its weights are still in order of time."""
    marks: Array
    """The sequences' first steps, and their last."""


def in_lanes(batch: Batch) -> Lanes:
    return batch.derived(_in_lanes)


def _in_lanes(batch: Batch) -> Lanes:
    marks, values = batch.boundaries, aligned(*batch.values.shape)
    values[:] = interleaved(batch.values)
    if (sparse := batch.sparse) is not None:
        sparse = sparse[np.minimum(interleaved(np.arange(len(marks))), batch.n_rows - 1)]
    roles = {role: interleaved(lines) for role, lines in batch.roles.items()}
    steps = Batch(values, batch.weights, len(marks), batch.complete, sparse, roles=roles)
    return Lanes(steps, interleaved(np.stack([marks, np.roll(marks, -1)])))
