"""Timing, memory and tables."""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def isolated[Result](job: Callable[..., Result], *arguments: Any, patience: float = 600) -> Result:
    """In a process of its own, so that no tool inherits another's threads or memory.

    Raises `multiprocessing.TimeoutError` after `patience` seconds.
    """
    with multiprocessing.get_context("spawn").Pool(1, warnings.simplefilter, ("ignore",)) as pool:
        return pool.apply_async(job, arguments).get(patience)


def best_time[Result](job: Callable[[], Result], enough: float = 1.5) -> tuple[float, Result]:
    """The least of up to 20 runs, stopping once they have taken `enough` seconds."""
    times: list[float] = []
    while sum(times) < enough and len(times) < 20:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_memory() -> float:
    """Of this process, in MB. NaN except on Linux."""
    if sys.platform != "linux":
        return float("nan")
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def watch_memory() -> Callable[[], float]:
    """Returns a function for the peak since now, in MB above the present. NaN except on Linux."""
    if sys.platform != "linux":
        return lambda: float("nan")

    Path("/proc/self/clear_refs").write_text("5")  # lowers the recorded peak to the present use
    before = peak_memory()
    return lambda: peak_memory() - before


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def row(cells: Sequence[object], heading: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|" + "---|" * len(cells))
