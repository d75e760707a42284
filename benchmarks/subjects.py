"""Subjects and random effects, against statsmodels and R's lme4 and flexmix."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy from statsmodels.regression.mixed_linear_model import MixedLM

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, peak_memory, row
from benchmarks.peers import has_r_package

EFFECTS = ["intercept", "age"]
COVARIANCE = np.array([[2.0, 0.2], [0.2, 0.1]])
LINES = np.array([[10, 0.0], [14, -1.5], [6, 1.5], [18, 1.0]])
R_CALLS = {
    "lme4": "lmer(y ~ age + (age | id), rows, REML = FALSE)",
    "flexmix": "flexmix(y ~ age | id, data = rows, k = 3)",
}
R_PROGRAM = """suppressMessages(library({})); set.seed(0); rows <- read.csv("{}")
invisible(system.time(fit <- {})); times <- replicate({}, system.time(fit <- {})[["elapsed"]])
cat(min(times), sprintf("%.4f", as.numeric(logLik(fit))))"""


def visits(n: int, k: int, each: int = 6, has_effects: bool = True, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    who, age = np.arange(n).repeat(each), np.tile(np.arange(each), n) + rng.random(n * each)
    lines = LINES[rng.integers(k, size=n)]
    lines = lines + has_effects * rng.multivariate_normal([0, 0], COVARIANCE, n)
    y = rng.normal(lines[who, 0] + lines[who, 1] * age, 1 if has_effects else 4)
    return pl.DataFrame({"id": who, "age": age, "y": y})


def _fit(rows: pl.DataFrame, k: int, has_effects: bool) -> lt.RegressionMixture:
    options = {"random": EFFECTS, "equal_scale": True} if has_effects else {}
    return lt.RegressionMixture(k, **options).fit(rows, "y", subjects="id")


def _ours(rows: pl.DataFrame, k: int, has_effects: bool) -> tuple[float, float]:
    _fit(rows[:3000], k, has_effects)
    seconds, model = best_time(partial(_fit, rows, k, has_effects), 3)
    return seconds, model.log_likelihood_


def _statsmodels(rows: pl.DataFrame) -> tuple[float, float]:
    x = np.c_[np.ones(len(rows)), rows["age"]]
    model = partial(MixedLM, rows["y"].to_numpy(), x, rows["id"].to_numpy(), x)
    seconds, fit = best_time(lambda: model().fit(reml=False), 10)
    return seconds, fit.llf


def _in_r(package: str, rows: pl.DataFrame) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(path := Path(folder, "rows.csv"))
        call, n_runs = R_CALLS[package], 5 if len(rows) < 100_000 else 1
        program = R_PROGRAM.format(package, path, call, n_runs, call)
        done = subprocess.run(["Rscript", "-e", program], capture_output=True, check=True)
    seconds, log_likelihood = map(float, done.stdout.split())
    return seconds, log_likelihood


def against_peers() -> None:
    row(["model", "subjects", "latentia", "peer", "its time", "ratio", "our lead, nats"], True)
    jobs = [(5_000, 1, True, "statsmodels"), (5_000, 1, True, "lme4"), (100_000, 1, True, "lme4")]
    for n, k, has_effects, peer in [*jobs, (5_000, 3, False, "flexmix")]:
        if peer in R_CALLS and not has_r_package(peer):
            continue
        rows = visits(n, k, has_effects=has_effects)
        ours, height = isolated(_ours, rows, k, has_effects)
        theirs, other = _in_r(peer, rows) if peer in R_CALLS else isolated(_statsmodels, rows)
        name = "random intercept and slope" if has_effects else "three classes of lines"
        times = f"{ours:.3f} s", peer, f"{theirs:.2f} s", f"{figure(theirs / ours)}x"
        row([name, f"{n:,}", *times, f"{height - other:z.3f}"])


def _large(n: int, each: int, k: int, longest: int) -> tuple[float, float]:
    _fit(visits(500, k), k, True)
    busiest = visits(1, 1, longest).with_columns(pl.col("id") - 1)
    age = busiest["age"] * each / longest
    y = np.random.default_rng(0).normal(LINES[0, 0] + 1 + 0.2 * age)
    rows = pl.concat([visits(n - 1, k, each), busiest.with_columns(age=age, y=y)])
    return best_time(partial(_fit, rows, k, True))[0], peak_memory()


def at_scale() -> None:
    row(["subjects", "visits", "classes", "longest subject", "seconds", "peak, MB"], True)
    shapes = (5_000, 6, 3, 6), (35_000, 10, 4, 10), (35_000, 10, 4, 100_000), (350_000, 10, 4, 10)
    for n, each, k, longest in shapes:
        seconds, peak = isolated(_large, n, each, k, longest)
        row([f"{n:,}", each, k, f"{longest:,}", f"{seconds:.2f}", figure(peak)])


def coverage(n_tables: int = 1000) -> None:
    """Of the default 95% intervals, for two classes and 400 subjects."""
    truth = {"weights": np.full(2, 0.5), "intercept": LINES[1::-1, 0], "coef": LINES[1::-1, 1:]}
    truth |= {"scale": np.ones(2), "random_covariance": COVARIANCE}
    hits = {name: np.zeros(own.shape) for name, own in truth.items()}
    for seed in range(n_tables):
        found = _fit(visits(400, 2, seed=seed), 2, True).uncertainty()
        for name, own in truth.items():
            hits[name] += (found.lower[name] <= own) & (own <= found.upper[name])
    row(["parameter", "least", "most"], True)
    for name, own in hits.items():
        row([name, *(f"{end / n_tables:.1%}" for end in (own.min(), own.max()))])
