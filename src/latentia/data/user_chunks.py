"""A scan or a Dask collection, for a user's own model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy import narwhals as nw

from latentia.core.reduce import ALONE, Combine, Workers
from latentia.core.tree import Array
from latentia.data.chunks import Chunks, sampled_share, strata
from latentia.data.whole import UserData, take_rows


@dataclass(eq=False)
class UserChunks:
    chunks: Chunks
    n_jobs: int | None
    row_weight, rowwise, is_split, is_in_memory = 1.0, True, True, False

    @property
    def in_memory(self) -> UserChunks:
        """It has no sample with weights, since a user's model takes none."""
        return self

    @property
    def n_rows(self) -> int:
        return sum(self.chunks.sizes)

    @cached_property
    def data(self) -> Any:
        """Rows from all over, in the form of a chunk. All of them, if they are not many."""
        drawn = self.chunks.map(partial(_some, sampled_share(self.n_rows)), self.chunks.starts[:-1])
        parts = drawn.fold(lambda part: [part], list.__add__, self.n_jobs)
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        frames = [nw.from_native(part, allow_series=True) for part in parts]
        if isinstance(frames[0], nw.Series):
            return nw.concat([series.to_frame() for series in frames])[:, 0].to_native()
        if frames[0].implementation.is_polars():  # whose types must agree, unless it is told
            return nw.get_native_namespace(frames[0]).concat(parts, how="vertical_relaxed")
        return nw.concat(frames).to_native()

    def __reduce__(self) -> Any:
        return type(None), ()  # a model that refers to its rows leaves them behind when it is sent

    def fold[Result](
        self, task: Callable[[Any], Result], combine: Combine[Result], workers: Workers = ALONE
    ) -> Result:
        return self.chunks.fold(
            lambda chunk: UserData(chunk, True).fold(task, combine), combine, self.n_jobs
        )

    def blocks(self, count: int) -> list[UserChunks]:
        return [replace(self, chunks=part) for part in self.chunks.parts(count, self.chunks.sizes)]

    def products(self) -> Callable[[Any, Array], Array]:
        return lambda _, scores: scores.T @ scores

    def resample(self, rng: np.random.Generator) -> UserChunks:
        return replace(self, chunks=self.chunks.resampled(_redrawn, self.chunks.sizes, rng))


def _some(share_of: Callable[[int], float], chunk: Any, first: int) -> Any:
    share = share_of(math.prod(chunk.shape[1:]))
    if share >= 1:
        return chunk
    marks = strata(len(chunk), math.ceil(share * len(chunk)), np.random.default_rng(first))
    return take_rows(chunk, marks.astype(np.intp))


def _redrawn(chunk: Any, count: int, seed: int) -> Any:
    rows = np.random.default_rng(seed).integers(len(chunk), size=count)
    return take_rows(chunk, rows) if count else None
