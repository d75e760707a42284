"""A batch in the order in which the scaled recursions take its steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, aligned
from latentia.kernels.markov import interleaved


class Lanes(NamedTuple):
    batch: Batch
    marks: Array
    """The sequences' first steps, and their last."""


def in_lanes(batch: Batch) -> Lanes:
    source, lanes = batch.derived(lambda own: (own.weights, _in_lanes(own)), _in_lanes)
    if source is batch.weights:
        return lanes
    return lanes._replace(batch=replace(lanes.batch, weights=interleaved(batch.weights)))


def _in_lanes(batch: Batch) -> Lanes:
    marks, values = batch.boundaries, aligned(*batch.values.shape)
    values[:] = interleaved(batch.values)
    if (sparse := batch.sparse) is not None:
        sparse = sparse[np.minimum(interleaved(np.arange(len(marks))), batch.n_rows - 1)]
    roles = {role: interleaved(lines) for role, lines in batch.roles.items()}
    steps = Batch(
        values, interleaved(batch.weights), len(marks), batch.complete, sparse, roles=roles
    )
    return Lanes(steps, interleaved(np.stack([marks, np.roll(marks, -1)])))
