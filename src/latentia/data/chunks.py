"""Rows that are not in memory, as chunks that are made when a pass asks for them."""

import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.core.reduce import Combine, count_threads, open_workers
from latentia.core.tree import Array
from latentia.errors import InputError

CHUNK_CELLS = 1 << 20
LEAST_WAIT = 0.002  # seconds
SAMPLE_ROWS, SAMPLE_CELLS = 1 << 20, 1 << 24  # the most that are kept in memory


class Call(NamedTuple):
    """A chunk that is yet to be made, from arguments that may be too."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()


def made(item: Any) -> Any:
    return item.function(*map(made, item.arguments)) if isinstance(item, Call) else item


@dataclass(frozen=True, eq=False)
class Chunks:
    """Chunks that are made on this process's threads. One with no rows is None, and is skipped."""

    items: Sequence[Any] = field(repr=False)
    known_sizes: Sequence[int] | None = field(repr=False)
    owner: Any = field(default=None, repr=False)
    """Anything that must outlive the chunks, such as their temporary files."""
    is_local = True

    @property
    def is_freed(self) -> bool:
        """Whether the user has given up the memory that held the rows."""
        return False

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.known_sizes or (size or 0 for size in self.each(_count_rows)))

    @property
    def starts(self) -> list[int]:
        """Each chunk's first row, and then the number of rows."""
        return list(accumulate(self.sizes, initial=0))

    def defer(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return Call(function, arguments)

    def map(self, function: Callable[..., Any], *besides: Sequence[Any]) -> Self:
        """`function` of each chunk and its item of each of `besides`, made when asked for."""
        task, sizes = partial(_unless_empty, function), vars(self).get("sizes", self.known_sizes)
        items = [self.defer(task, *own) for own in zip(self.items, *besides, strict=True)]
        return replace(self, items=items, known_sizes=sizes)

    def parts(self, count: int, units: Sequence[float]) -> list[Self]:
        """At most `count` runs of chunks, each with some `units`."""
        filled = np.flatnonzero(units)
        edges = [*np.unique(filled[np.arange(count) * len(filled) // count]).tolist(), None]
        runs = [slice(*ends) for ends in pairwise(edges)]
        return [replace(self, items=self.items[run], known_sizes=self.sizes[run]) for run in runs]

    def resampled(
        self,
        redraw: Callable[[Any, int, int], Any],
        units: Sequence[float],
        rng: np.random.Generator,
    ) -> Self:
        """`redraw` takes a chunk, the number of its units to draw, and a seed."""
        counts = rng.multinomial(max(round(sum(units)), 2), np.divide(units, sum(units)))
        return self.map(redraw, counts.tolist(), rng.integers(2**62, size=len(counts)).tolist())

    def recut(self, sizes: Sequence[int], join: Callable[..., Any]) -> Self:
        """The same rows in other chunks. `join` takes slices, and then the chunks to slice."""
        if tuple(sizes) == self.sizes:
            return self
        starts, items = self.starts, []
        for first, stop in pairwise(accumulate(sizes, initial=0)):
            touched = range(bisect_right(starts, first) - 1, bisect_left(starts, stop))
            old = [i for i in touched if self.sizes[i] and first < stop]
            spans = [slice(max(first - starts[i], 0), stop - starts[i]) for i in old]
            task = partial(join, spans) if old else _nothing
            items.append(self.defer(task, *(self.items[i] for i in old)))
        return replace(self, items=items, known_sizes=sizes)

    def adopted(self, other: Chunks) -> Chunks:
        """`other`, to be computed in the same place as these chunks."""
        return other

    def kept(self) -> Self:
        """The same chunks, cached for many passes if they are on a cluster."""
        return self

    def fold[Result](
        self, task: Callable[[Any], Result], combine: Combine[Result], n_jobs: int | None = None
    ) -> Result:
        """One pass, combined in a fixed order."""
        total: Result | None = self._fold(
            partial(_unless_empty, task), partial(_of_those_given, combine), n_jobs
        )
        if total is None:
            raise InputError("The data has no rows, or none with any weight.")
        return total

    def each[Result](
        self, task: Callable[[Any], Result], n_jobs: int | None = None
    ) -> list[Result | None]:
        found: list[Result | None] = self._fold(
            lambda chunk: [_unless_empty(task, chunk)], list.__add__, n_jobs
        )
        return found

    def _fold(self, task: Callable[[Any], Any], combine: Combine[Any], n_jobs: int | None) -> Any:
        with (
            open_workers(n_jobs) as workers,
            _ReadAhead(self.items, count_threads(n_jobs)) as ahead,
        ):
            return workers.fold(lambda index: task(ahead.take(index)), len(self.items), combine)

    def array(self, example: Array, n_jobs: int | None) -> Any:
        """Concatenate chunks that are arrays with the type and columns of `example`."""
        out = np.empty((self.starts[-1], *example.shape[1:]), example.dtype)
        spans = list(map(slice, self.starts, self.starts[1:], strict=False))
        self.map(lambda chunk, span: out.__setitem__(span, chunk), spans).each(id, n_jobs)
        return out

    def as_users(self) -> Self:
        """With chunks in the form that a user's own model takes."""
        return self

    def __iter__(self) -> Iterator[Any]:
        yield from (chunk for chunk in map(made, self.as_users().items) if chunk is not None)


class _ReadAhead(ThreadPoolExecutor):
    """Once a thread has had to wait for a chunk, others are made while those in hand are computed.

    Until then each thread makes its own, which is quicker from the system's cache.
    """

    def __init__(self, items: Sequence[Any], n_threads: int) -> None:
        super().__init__(n_threads, "latentia-read")
        self._items, self._n_threads, self._depth = items, n_threads, 0
        self._begun, self._lock = dict[int, Future[Any] | None](), threading.Lock()

    def take(self, index: int) -> Any:
        with self._lock:
            coming, self._begun[index] = self._begun.get(index), None
        if coming is None:
            wall, work = time.perf_counter(), time.thread_time()
            chunk = made(self._items[index])
            if time.perf_counter() - wall > 2 * (time.thread_time() - work) + LEAST_WAIT:
                self._depth = self._n_threads
        with self._lock:
            for later in range(index + 1, min(index + 1 + self._depth, len(self._items))):
                if later not in self._begun:
                    self._begun[later] = self.submit(made, self._items[later])
        return chunk if coming is None else coming.result()


def _unless_empty[Result](function: Callable[..., Result], chunk: Any, *more: Any) -> Result | None:
    return None if chunk is None else function(chunk, *more)


def _of_those_given(combine: Combine[Any], left: Any, right: Any) -> Any:
    return right if left is None else left if right is None else combine(left, right)


def _count_rows(chunk: Any) -> int:
    return int(chunk.n_rows if hasattr(type(chunk), "n_rows") else len(chunk))


def _nothing() -> None:
    return None


def sampled_share(n_rows: int) -> Callable[[int], float]:
    """A function from the number of columns to the share of the rows to keep in memory."""
    most_rows = SAMPLE_ROWS
    return lambda n_columns: min(most_rows, SAMPLE_CELLS / n_columns) / n_rows


def strata(total: float, size: int, rng: np.random.Generator) -> Array:
    """A random point in each of `size` equal stretches, so a sorted file gives a better sample."""
    return (np.arange(size) + rng.random(size)) * (total / size)
