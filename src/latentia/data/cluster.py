"""Chunks that Dask makes: parameters go out to them, and statistics come back through a tree."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
lazy import dask
lazy import dask.array as da
lazy from dask.base import get_scheduler
lazy from dask.delayed import Delayed

from latentia.core.reduce import Combine
from latentia.core.tree import Array
from latentia.data.chunks import Chunks, made
from latentia.errors import InputError

BRANCHES = 32


@dataclass(frozen=True, eq=False)
class Partitions(Chunks):
    is_local = False

    def adopted(self, other: Chunks) -> Chunks:
        return on_cluster(other)

    def defer(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # Dask would search plain arguments for its own objects, and take them apart.
        lazy = {i: own for i, own in enumerate(arguments) if isinstance(own, Delayed)}
        plain = [None if i in lazy else own for i, own in enumerate(arguments)]
        task = partial(_called, function, plain, list(lazy))
        return dask.delayed(task, pure=False)(*lazy.values())

    def kept(self) -> Self:
        """Persist the chunks on a cluster's workers. Dask remakes those of a worker that dies."""
        is_cluster = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler")
        return replace(self, items=dask.persist(*self.items)) if is_cluster else self

    def _fold(self, task: Callable[[Any], Any], combine: Combine[Any], n_jobs: int | None) -> Any:
        level = [self.defer(task, item) for item in self.items]
        while len(level) > 1:
            groups = (level[i : i + BRANCHES] for i in range(0, len(level), BRANCHES))
            level = [self.defer(lambda *parts: reduce(combine, parts), *group) for group in groups]
        return level[0].compute(optimize_graph=False)

    def array(self, example: Array, n_jobs: int | None) -> Any:
        """A Dask array, with a chunk for each of these, none of which is computed yet."""
        empty = example[:0].copy()
        sizes: list[float] = [*(self.known_sizes or [0])]
        if 0 in sizes:  # Dask would drop it, and the rest would no longer match a frame's
            sizes = [np.nan] * len(self.items)
        blocks = [
            da.from_delayed(self.defer(_or_else, item, empty), (size, *empty.shape[1:]), meta=empty)
            for item, size in zip(self.items, sizes, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)


def partitions_of(collection: Any) -> Partitions:
    sizes = None
    if hasattr(collection, "chunks"):
        if collection.ndim not in (1, 2):
            raise InputError(f"Expected rows by columns, and got the shape {collection.shape}.")
        if collection.ndim == 2 and collection.numblocks[1] > 1:
            collection = collection.rechunk({1: -1})
        sizes = None if np.isnan(collection.shape[0]) else collection.chunks[0]
    delayed = collection.to_delayed()
    items = delayed.ravel().tolist() if isinstance(delayed, np.ndarray) else delayed
    names = (
        list(collection.columns)
        if collection.ndim == 2 and not hasattr(collection, "chunks")
        else None
    )
    return Partitions(items, sizes).map(partial(_checked, names), range(len(items)))


def on_cluster(chunks: Chunks) -> Partitions:
    """The same chunks, made by Dask's workers, which must see the same files."""
    if isinstance(chunks, Partitions):
        return chunks
    items = [dask.delayed(partial(made, item), pure=False)() for item in chunks.items]
    return Partitions(items, chunks.sizes, chunks.owner)


def _called(function: Callable[..., Any], plain: list[Any], places: list[int], *lazy: Any) -> Any:
    given = dict(zip(places, lazy, strict=True))
    return function(*(given.get(i, own) for i, own in enumerate(plain)))


def _checked(names: list[Any] | None, partition: Any, index: int) -> Any:
    """Dask does not make a partition's columns agree with its frame's."""
    if not partition.shape[0]:
        return None
    if names is None or list(partition.columns) == names:
        return partition
    if set(partition.columns) != set(names):
        raise InputError(
            f"Partition {index} has the columns {list(partition.columns)}, not {names}."
        )
    return partition[names]


def _or_else(chunk: Array | None, empty: Array) -> Array:
    return empty if chunk is None else chunk


def chunks_of(data: Any) -> Chunks | None:
    """None unless `data` is a scan or a Dask collection."""
    if isinstance(data, Chunks):
        return data
    if "dask" in sys.modules and hasattr(type(data), "to_delayed"):
        return partitions_of(data)
    return None
