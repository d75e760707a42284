"""Map and reduce: work spread over threads, and summed in a fixed order."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, cached_property
from itertools import repeat, takewhile
from typing import Any, Self

from threadpoolctl import ThreadpoolController
lazy from joblib import cpu_count

type Combine[Result] = Callable[[Result, Result], Result]
_LIMITING = threading.Lock()
_END: Any = sentinel("_END")


def plus(left: Any, right: Any) -> Any:
    return left + right


def count_threads(n_jobs: int | None) -> int:
    """None and -1 mean every core within the process's affinity and quota, -2 all but one, etc."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, min(os.process_cpu_count() or 1, _quota()) + 1 + (n_jobs or -1))


@cache
def _quota() -> int:
    """The cores that a container allows. Reading that takes a tenth of a small job."""
    return int(cpu_count())


class _Fold[Result]:
    """Hands out tasks to any thread that asks, and combines their results in task order."""

    def __init__(self, task: Callable[[int], Result], count: int, combine: Combine[Result]) -> None:
        self._task, self._combine, self._unclaimed = task, combine, iter(range(count))
        self._lock, self._early, self._next = threading.Lock(), dict[int, Result](), 0
        self._stopped = False
        self.failures: dict[int, Exception] = {}
        self.total: Result

    def work(self) -> None:
        while not self._stopped:
            with self._lock:
                index = next(self._unclaimed, None)
            if index is None:
                return
            try:
                result = self._task(index)
            except Exception as error:
                self.failures[index], self._stopped = error, True
                return
            with self._lock:
                self._early[index] = result
                while self._next in self._early:
                    result = self._early.pop(self._next)
                    self.total = self._combine(self.total, result) if self._next else result
                    self._next += 1

    def stop(self) -> None:
        self._stopped = True


class Workers:
    """The calling thread and its helpers.

    Cores are counted only once there is work to share, which spares a small fit joblib's import.
    """

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs = n_jobs

    @cached_property
    def _n_helpers(self) -> int:
        return count_threads(self._n_jobs) - 1

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._n_helpers, "latentia")

    def close(self) -> None:
        if "_pool" in vars(self):
            self._pool.shutdown()

    def fold[Result](
        self, task: Callable[[int], Result], count: int, combine: Combine[Result]
    ) -> Result:
        """Combine task(0), task(1), … from left to right, so any threads give the same bits."""
        if count == 1:
            return task(0)
        fold = _Fold(task, count, combine)
        try:
            n_helpers = min(self._n_helpers, count - 1)
            helpers = [self._pool.submit(fold.work) for _ in range(n_helpers)]
            fold.work()
        finally:
            fold.stop()  # on Ctrl-C, helpers finish the batch in hand and no more
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        if fold.failures:
            raise fold.failures[min(fold.failures)]
        return fold.total

    def map[Result](self, task: Callable[[int], Result], count: int) -> list[Result]:
        return self.fold(lambda index: [task(index)], count, list.__iadd__)


ALONE = Workers()


class Batched:
    """Data in memory, as numbered batches. See `latentia.core.protocols.Data`."""

    n_batches: int
    is_in_memory = True

    @property
    def in_memory(self) -> Self:
        return self

    def batch(self, index: int) -> Any:
        raise NotImplementedError

    def fold[Result](
        self, task: Callable[[Any], Result], combine: Combine[Result], workers: Workers = ALONE
    ) -> Result:
        return workers.fold(lambda index: task(self.batch(index)), self.n_batches, combine)


def ahead[Result](items: Iterator[Result], count: int = 1) -> Iterator[Result]:
    """The same items, of which the next `count` are made on another thread meanwhile."""
    with ThreadPoolExecutor(1, "latentia-ahead") as helper:
        made = helper.map(next, repeat(items), repeat(_END), buffersize=count)
        yield from takewhile(lambda item: item is not _END, made)


@contextmanager
def open_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Threads for one job. A pool that outlived it would hang in a forked child."""
    with _single_threaded_blas(), closing(Workers(n_jobs)) as workers:
        yield workers


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """BLAS threads would fight ours. The limit is global, and only its own thread can lift it."""
    if not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _LIMITING.release()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")  # looking for them takes milliseconds
