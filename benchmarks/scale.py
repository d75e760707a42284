"""Data larger than memory: time, memory and passes, from Parquet and on a local Dask cluster."""

import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import latentia as lt
from benchmarks.measure import best_time, isolated, peak_memory, row
from benchmarks.problems import OVERLAPPING, SEPARATED, Shape, mixture
from latentia.core.reduce import open_workers
from latentia.data.chunks import Chunks
from latentia.engine.problem import Problem

D, K, GROUP_ROWS = 4, 8, 1 << 20  # Arrow's own size of a row group
MILLION = 1_000_000


def batches(n_rows: int, separation: float, seed: int) -> Iterator[np.ndarray]:
    """Independent draws from one mixture, whatever their number."""
    truth = lt.GaussianMixture(K).fit(mixture(Shape(MILLION, D, K), separation, seed))
    for index, first in enumerate(range(0, n_rows, GROUP_ROWS)):
        rows = truth.set_params(random_state=index).sample(min(GROUP_ROWS, n_rows - first))[0]
        yield np.random.default_rng(index).permutation(rows)


def write(path: Path, n_rows: int, separation: float, seed: int) -> None:
    schema = pa.schema([(f"x{j}", pa.float64()) for j in range(D)])
    with parquet.ParquetWriter(path, schema) as writer:
        for rows in batches(n_rows, separation, seed):
            writer.write_table(pa.table(list(rows.T), schema=schema))


@contextmanager
def on_disk(n_rows: int, separation: float, seed: int = 0) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < 2 * 8 * D * n_rows:
            raise SystemExit(f"There is too little room in {folder} for {n_rows:,} rows.")
        isolated(write, path := Path(folder, "rows.parquet"), n_rows, separation, seed)
        yield path


def fit_scanned(path: Path) -> list[str]:
    """Counts every reading of the file, those before the first E-step too."""
    lt.GaussianMixture(K).fit(next(iter(lt.scan(path)))[:20_000])  # loads the kernels
    counts, fold = Counter[str](), Chunks._fold

    def counted(*arguments: object) -> object:
        counts["passes"] += 1
        return fold(*arguments)

    Chunks._fold, start = counted, time.perf_counter()
    model = lt.GaussianMixture(K).fit(lt.scan(path))
    seconds, peak, n_passes = time.perf_counter() - start, peak_memory(), counts["passes"]
    closer = lt.GaussianMixture(
        K, weights_init=model.weights_, means_init=model.means_, precisions_init=model.precisions_,
        tol=1e-6,
    ).fit(lt.scan(path))  # fmt: skip
    left = closer.log_likelihood_ - model.log_likelihood_
    return [
        f"{seconds:.1f}",
        f"{peak:,.0f}",
        str(n_passes),
        f"{model.result_.n_passes:.1f}",
        f"{left:.5f}",
    ]


def to_the_maximum() -> None:
    headings = [
        "rows",
        "groups",
        "seconds",
        "peak MB",
        "readings",
        "E-steps, in passes",
        "nats left",
    ]
    row(headings, heading=True)
    cases = [(OVERLAPPING, "overlapping", seed) for seed in range(4)] + [(SEPARATED, "apart", 0)]
    for separation, name, seed in cases:
        for n_rows in 10 * MILLION, 100 * MILLION:
            with on_disk(n_rows, separation, seed) as path:
                row([f"{n_rows:,}", f"{name}, seed {seed}", *isolated(fit_scanned, path)])


def time_of_pass(model: lt.GaussianMixture, data: object) -> float:
    engine, rows = model.result_.target.bind(data)
    with open_workers(model.n_jobs) as workers:
        problem = Problem(engine, rows, workers)
        problem.evaluate(model.result_.params)
        return best_time(lambda: problem.evaluate(model.result_.params), 6)[0]


def time_passes(path: Path) -> dict[str, float]:
    import dask.dataframe as dd  # noqa: PLC0415
    from distributed import Client  # noqa: PLC0415

    scan = lt.scan(path)
    x = np.concatenate([frame.to_numpy() for frame in scan])
    model = lt.GaussianMixture(K, n_jobs=2).fit(x[:100_000])
    seconds = {
        "reading alone, two threads": best_time(lambda: scan.each(id, 2), 6)[0],
        "computing alone, two threads": time_of_pass(model, x),
        "scanned, two threads": time_of_pass(model, scan),
    }
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options):
        frame = dd.read_parquet(path, split_row_groups=True)
        seconds["two Dask workers, one thread each"] = time_of_pass(model, frame)
        tiny = dd.from_pandas(frame.head(10_000), npartitions=frame.npartitions)
        seconds[f"the same {frame.npartitions} partitions, all but empty"] = time_of_pass(
            model, tiny
        )
    return seconds


def passes() -> None:
    n_rows = 20 * MILLION
    with on_disk(n_rows, OVERLAPPING) as path:
        print(f"{n_rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB\n")
        row(["one pass", "seconds"], heading=True)
        for name, seconds in time_passes(path).items():
            row([name, f"{seconds:.3f}"])
