"""Timing, memory and tables."""

import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def isolated(job: Callable[..., Result], *arguments: Any) -> Result:
    """In a process of its own, so that no tool inherits another's threads or memory."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(job, *arguments).result()


def best_time(job: Callable[[], Result], enough: float = 1.5) -> tuple[float, Result]:
    """The least of up to 20 runs, stopping once they have taken `enough` seconds."""
    times: list[float] = []
    while sum(times) < enough and len(times) < 20:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def row(cells: Sequence[object], heading: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|" + "---|" * len(cells))
