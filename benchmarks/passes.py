"""The cost of one EM iteration: a whole call of 20 from one start, divided by 20."""

import multiprocessing
from collections.abc import Sequence

import numpy as np

from benchmarks import peers
from benchmarks.measure import figure, isolated, row
from benchmarks.problems import OVERLAPPING, Shape, mixture, rough_start

N_ITER, PATIENCE_SECONDS = 20, 45
SHAPES = [
    Shape(1_000_000, 1, 2),
    Shape(500_000, 2, 8),
    Shape(200_000, 8, 16),
    Shape(50_000, 32, 16),
    Shape(10_000, 128, 8),
]
ODD_SHAPES = [
    Shape(300_001, 3, 5),
    Shape(150_001, 7, 9),
    Shape(70_001, 19, 7),
    Shape(20_001, 61, 3),
]
AGREEMENT = {"gmmx": 1e-2, "pomegranate": 1e-4}  # of the means; for the others, 1e-6


def _compare(shape: Shape, kind: str, tools: Sequence[str]) -> tuple[peers.Run, list[str]]:
    """Our run, and a cell for each of the other tools."""
    x = mixture(shape, 2 * OVERLAPPING)
    start = rough_start(x, shape.k, kind)
    ours, cells = isolated(peers.iterate, "latentia", x, start, N_ITER), []
    for tool in tools:
        try:
            theirs = isolated(peers.iterate, tool, x, start, N_ITER, patience=PATIENCE_SECONDS)
        except multiprocessing.TimeoutError:
            cells.append(f"no result in {PATIENCE_SECONDS} s")
            continue
        gap = np.abs(theirs.means - ours.means).max()
        cell = f"{figure(theirs.seconds / ours.seconds)}x, {theirs.megabytes:,.0f} MB"
        if tool == "scikit-learn" and not gap < 1e-6:
            raise AssertionError(f"{shape}, {kind}: our means differ from scikit-learn's by {gap}")
        cells.append(cell if gap < AGREEMENT.get(tool, 1e-6) else f"{cell}, means off by {gap:.1g}")
    return ours, cells


def against_peers() -> None:
    tools = peers.available()[1:]
    row(["full covariance", "latentia", *tools], heading=True)
    for shape in SHAPES + ODD_SHAPES:
        ours, cells = _compare(shape, "full", tools)
        row([shape, f"{figure(ours.seconds / N_ITER * 1e3)} ms, {ours.megabytes:,.0f} MB", *cells])


def other_types() -> None:
    kinds = ["tied", "diag", "spherical"]
    row(["scikit-learn's time over ours", *kinds], heading=True)
    for shape in SHAPES:
        row([shape, *(_compare(shape, k, ["scikit-learn"])[1][0].split(", ")[0] for k in kinds)])
