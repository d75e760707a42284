"""Rows in a JAX array, whose E-steps for a plain Gaussian mixture run on that array's device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from latentia.core.e_step import EStep
from latentia.core.reduce import ALONE, Combine, Workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows, ChunkedRows
from latentia.data.device import DeviceChunks
from latentia.data.inputs import Inputs
from latentia.data.weights import WeightSums
from latentia.families.gaussian.family import GaussianFamily, statistics_of
from latentia.models.mixture.model import MixtureModel
lazy from latentia.data.device_pass import sums


@dataclass(eq=False)
class DeviceRows(ChunkedRows):
    chunks: DeviceChunks

    def fold[Result](
        self, task: Callable[[Batch], Result], combine: Combine[Result], workers: Workers = ALONE
    ) -> Result:
        # The exact types, since a subclass has other arithmetic.
        if (
            isinstance(task, EStep)
            and type(model := task.model) is MixtureModel
            and type(model.family) is GaussianFamily
        ):
            return cast(Result, _e_step(model.family, task.params, self.chunks.source))
        return super().fold(task, combine, workers)


def on_device(rows: AnyRows, inputs: Inputs) -> AnyRows:
    """The `rows` of `inputs`, with E-steps on the device if its array is all that they need."""
    if not (isinstance(rows, ChunkedRows) and isinstance(rows.chunks, DeviceChunks)):
        return rows
    if rows.in_memory.roles or inputs.n_missing or inputs.weight_sums != WeightSums():
        return rows
    return DeviceRows(rows.chunks, rows.in_memory, rows.is_in_memory, rows.n_rows, rows.n_jobs)


def _e_step(family: GaussianFamily, params: Tree, x: Any) -> tuple[Tree, Array]:
    """A stack's members go one by one, so that a fit compiles for one shape."""
    stack, leaves = params["means"].shape[:-2], ("weights", "means", "whiteners")
    each = [sums(x, *(params[name][i] for name in leaves)) for i in np.ndindex(stack)]
    height, count, first, scatter = (
        np.reshape(own, stack + own[0].shape) for own in zip(*each, strict=True)
    )
    return statistics_of(count, first, family.structure.pool(scatter)), height
