"""The cost of one EM iteration: a whole call of 20 from one start, divided by 20."""

import multiprocessing
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.measure import best_time, figure, isolated, row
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


def _rates(shape: Shape) -> list[str]:
    import latentia as lt  # noqa: PLC0415 - each process loads one tool
    from benchmarks.scale import time_of_pass  # noqa: PLC0415

    x, square = mixture(shape, 2 * OVERLAPPING), np.ones((2000, 2000))
    options = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 1}
    models = (lt.GaussianMixture(shape.k, n_jobs=n, **options).fit(x) for n in (1, 2))
    alone, both = (time_of_pass(model, x) for model in models)
    with threadpool_limits(2):
        product = 2 * len(square) ** 3 / best_time(lambda: square @ square)[0]
    ours = (
        2 * shape.n * shape.k * shape.d * (shape.d + 1) / both
    )  # two triangles, a row a component
    return [f"{both * 1e3:.1f}", f"{ours / 1e9:.0f}", f"{product / 1e9:.0f}",
            f"{ours / product:.0%}", f"{alone / both:.2f}x"]  # fmt: skip


def against_matrix_product() -> None:
    row(["one E-step", "ms", "GFLOP/s", "a matrix product", "share", "second core"], heading=True)
    for shape in [*SHAPES, ODD_SHAPES[-1], Shape(100_001, 45, 6)]:
        row([shape, *isolated(_rates, shape)])


def other_types() -> None:
    kinds = ["tied", "diag", "spherical"]
    row(["scikit-learn's time over ours", *kinds], heading=True)
    for shape in SHAPES:
        row([shape, *(_compare(shape, k, ["scikit-learn"])[1][0].split(", ")[0] for k in kinds)])
