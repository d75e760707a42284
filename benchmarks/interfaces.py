"""The other things that users wait for: predictions, the command, and memory."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import mixture as scikit_learn

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row, watch_memory
from benchmarks.problems import SEPARATED, Shape, mixture
from latentia.cli.sources import scanned
from latentia.io.files.formats import sheets_of
from latentia.io.files.listing import files_of
from latentia.io.files.reading import Reading, opening
from latentia.io.files.sheet import Layout

METHODS = ["predict", "predict_proba", "score_samples"]


def _method_times(tool: str, shape: Shape) -> list[float]:
    x = mixture(shape._replace(n=max(shape.n, 1000)), SEPARATED)
    make = lt.GaussianMixture if tool == "latentia" else scikit_learn.GaussianMixture
    start = make(shape.k, max_iter=0, n_init=1, init_params="kmeans", random_state=0)
    model, rows = start.fit(x), x[: shape.n]
    jobs = [partial(getattr(model, method), rows) for method in METHODS] + [partial(start.fit, x)]
    return [best_time(job)[0] for job in jobs * 2][len(jobs) :]


def methods() -> None:
    row(["ours, and scikit-learn's over it", *METHODS, "k-means start"], heading=True)
    for shape in Shape(1, 4, 3), Shape(1_000_000, 1, 2), Shape(300_000, 7, 9), Shape(30_000, 50, 5):
        ours, theirs = (isolated(_method_times, t, shape) for t in ("latentia", "scikit-learn"))
        pairs = zip(ours, theirs, strict=True)
        row([shape, *(f"{a * 1e3:.2g} ms, {figure(b / a)}x" for a, b in pairs)])


IMPORTS = (
    "import latentia",
    "from latentia import GaussianMixture",
    "from sklearn.mixture import GaussianMixture",
)


def command() -> None:
    row(["latentia fit", "seconds"], heading=True)
    program = [str(Path(sys.executable).with_name("latentia")), "fit"]
    heights = [str(files("latentia.datasets") / "heights.csv"), "-k", "2"]
    with tempfile.TemporaryDirectory() as folder:
        settings = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.run, env=settings, capture_output=True, check=True)
        jobs = {"heights, first run": heights, "heights": heights}
        jobs["heights, with a picture"] = [*heights, "--plot", f"{folder}/picture.png"]
        for n in 500_000, 5_000_000:
            x = mixture(Shape(n, 4, 5), SEPARATED)
            pl.DataFrame(x.round(4), list("abcd")).write_csv(path := f"{folder}/{n}.csv")
            jobs[f"{n:,} × 4, K=5"] = [path, "-k", "5"]
        for name, arguments in jobs.items():
            seconds, _ = best_time(partial(run, program + arguments), 0.1 if "first" in name else 8)
            row([name, f"{seconds:.2f}"])
        for code in IMPORTS:
            seconds, _ = best_time(partial(run, [sys.executable, "-c", code]), 3)
            row([f"`{code}`", f"{seconds:.2f}"])


def _scanned_rows(path: Path) -> int:
    reading = Reading.of(opening(sheets_of(files := files_of(path), Layout())), Layout())
    return scanned(files, reading, (), None)[0].n_rows


def _read_time(path: Path, is_ours: bool, options: dict[str, Any]) -> float:
    if is_ours:
        return best_time(partial(_scanned_rows, path), 15)[0]
    return best_time(lambda: pl.read_csv(path, **options).height, 15)[0]


def reading() -> None:
    row(["CSV", "MB", "latentia", "over Polars alone"], heading=True)
    numbers = pl.DataFrame(mixture(Shape(500_000, 8, 5), SEPARATED).round(6), list("abcdefgh"))
    words = pl.Series(["north", "south", "NA"]).sample(500_000, with_replacement=True, seed=0)
    frames = {"8 columns of numbers": numbers, "and one of text": numbers.with_columns(area=words)}
    for name, frame in (frames | {"with decimal commas": numbers}).items():
        options = {} if name in frames else {"separator": ";", "decimal_comma": True}
        with tempfile.TemporaryDirectory() as folder:
            header, _, body = frame.write_csv(**options).encode().partition(b"\n")
            path = Path(folder, "rows.csv")
            size = path.write_bytes(header + b"\n" + body * -(-(10**9) // len(body)))
            ours, alone = (
                isolated(_read_time, path, is_ours, options) for is_ours in (True, False)
            )
        row([name, figure(size / 1e6), f"{ours:.1f} s", f"{ours / alone:.2f}x"])


def _fit_large(shape: Shape) -> tuple[float, float, float]:
    lt.GaussianMixture(shape.k).fit(mixture(shape._replace(n=30_000), SEPARATED))
    x = np.empty(shape[:2])
    centres, rng = mixture(shape._replace(n=shape.k), SEPARATED), np.random.default_rng(0)
    for part in np.array_split(x, 200):
        part[:] = 2 * centres[rng.integers(shape.k, size=len(part))] + rng.normal(size=part.shape)
    megabytes, start = watch_memory(), time.perf_counter()
    lt.GaussianMixture(shape.k).fit(x)
    return time.perf_counter() - start, x.nbytes / 1e6, megabytes()


def memory() -> None:
    row(["default fit", "seconds", "input, MB", "peak beyond it, MB"], heading=True)
    for shape in Shape(1_000_000, 8, 32), Shape(10_000_000, 8, 32):
        row([shape, *map(figure, isolated(_fit_large, shape))])
