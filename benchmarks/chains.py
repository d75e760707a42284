"""Chains, beside hmmlearn's quicker implementation, statsmodels and R's depmixS4."""

import logging
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy from statsmodels.datasets import macrodata, nile
lazy from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.peers import has_r_package
from benchmarks.problems import Array, Shape
lazy import latentia as lt

N_ITER = 21
# depmixS4 takes the move out of a row from that row's covariate, so it gets the next row's.
R_PROGRAM = """suppressMessages(library(depmixS4)); set.seed(0); rows <- read.csv("{}")
seconds <- system.time(invisible(capture.output(fit <- fit(
  depmix(y ~ lag, data = rows, nstates = 2, transition = ~ next_x), verbose = FALSE))))
cat(seconds[["elapsed"]], sprintf("%.4f", as.numeric(logLik(fit))))"""


def _steps(shape: Shape) -> Array:
    """States that last 20 steps on average, and whose means are about 3 deviations apart."""
    n, d, k = shape
    rng = np.random.default_rng(list(shape))
    states = rng.integers(k, size=n)[(rng.random(n) < 0.05).cumsum()]
    means = np.arange(k)[:, None] * 3.0 if d == 1 else rng.normal(0, 3 / np.sqrt(d), (k, d))
    return means[states] + rng.normal(size=(n, d))


def _times(tool: str, shape: Shape, kind: str, n_sequences: int) -> list[float]:
    """The seconds of an iteration, of decoding and of a default fit, and that fit's likelihood."""
    x, lengths = _steps(shape), [shape.n // n_sequences] * n_sequences
    if tool == "latentia":
        model = lt.HiddenMarkovModel(shape.k, covariance_type=kind)
        plain = lt.HiddenMarkovModel(
            shape.k, covariance_type=kind, algorithm="em", n_init=1, tol=0, max_iter=N_ITER
        )
    else:
        from hmmlearn.hmm import GaussianHMM  # noqa: PLC0415 - each process loads one tool

        logging.disable()  # it remarks on every refit
        make = partial(GaussianHMM, shape.k, kind, implementation="scaling", random_state=0)
        model, plain = make(), make(n_iter=N_ITER, tol=-np.inf)
    model.fit(x[:3000]).predict(x[:100])
    default = best_time(partial(model.fit, x, lengths=lengths))[0]
    height = model.score(x, lengths=lengths) * (len(x) if tool == "latentia" else 1)
    if tool == "hmmlearn":  # its k-means would swamp the difference
        plain.fit(x[:3000]).init_params = ""
    many = best_time(partial(plain.fit, x, lengths=lengths))[0]
    plain.set_params(**{"max_iter" if tool == "latentia" else "n_iter": 1})
    iteration = (many - best_time(partial(plain.fit, x, lengths=lengths))[0]) / (N_ITER - 1)
    return [iteration, best_time(partial(model.predict, x, lengths=lengths))[0], default, height]


def against_hmmlearn() -> None:
    row(
        ["ours, and hmmlearn's over it", "one iteration", "decoding", "default fit", "nats above"],
        True,
    )
    for shape, kind, n_sequences in [
        (Shape(200_000, 4, 8), "full", 1),
        (Shape(200_000, 4, 8), "diag", 1),
        (Shape(200_000, 4, 8), "diag", 2000),
        (Shape(1_000_001, 1, 3), "diag", 1),
        (Shape(60_000, 13, 21), "diag", 60),
        (Shape(3_001, 2, 3), "full", 1),
    ]:
        ours, theirs = (
            isolated(_times, t, shape, kind, n_sequences) for t in ("latentia", "hmmlearn")
        )
        cells = (
            f"{figure(a * 1e3)} ms, {figure(b / a)}x"
            for a, b in zip(ours[:3], theirs, strict=False)
        )
        name = f"{shape}, {kind}" + f", {n_sequences:,} sequences" * (n_sequences > 1)
        row([name, *cells, f"{ours[3] - theirs[3]:z,.2f}"])


def regimes(n: int, has_covariate: bool, seed: int = 0) -> pl.DataFrame:
    """Two AR(1) regimes that last about 20 and 10 steps, with an `x` that may drive the moves."""
    rng = np.random.default_rng(seed)
    x, chances, noise = rng.normal(size=n + 1), rng.random(n + 1), rng.normal(size=n + 1)
    leaving = 1 / (1 + np.exp([[3.0], [2.2]] - has_covariate * np.array([[1.0], [-0.8]]) * x))
    y, state = np.zeros(n + 1), 0
    for t in range(1, n + 1):
        state ^= chances[t] < leaving[state, t]
        y[t] = (0, 1.0)[state] + (0.7, 0.3)[state] * y[t - 1] + (0.5, 1.2)[state] * noise[t]
    return pl.DataFrame({"y": y, "x": x})


def _switching(rows: pl.DataFrame, lags: int, has_covariate: bool) -> tuple[float, float]:
    model = lt.SwitchingRegression(
        2, lags=lags, initial="estimated" if has_covariate else "stationary"
    )
    fit = partial(model.fit, None, rows["y"], covariates=rows[["x"]] if has_covariate else None)
    fit()
    return best_time(fit, 3)[0], model.log_likelihood_


def _statsmodels(rows: pl.DataFrame, lags: int) -> tuple[float, float]:
    y = rows["y"].to_numpy()
    model = partial(
        MarkovRegression, y[lags:], 2, exog=y[:-1] if lags else None, switching_variance=True
    )
    try:
        seconds, fit = best_time(lambda: model().fit(), 5)
    except np.linalg.LinAlgError:
        return np.nan, np.nan
    return seconds, fit.llf


def _depmix(rows: pl.DataFrame) -> tuple[float, float]:
    rows = rows.with_columns(lag=pl.col("y").shift(), next_x=pl.col("x").shift(-1, fill_value=0))
    with tempfile.TemporaryDirectory() as folder:
        rows[1:].write_csv(path := Path(folder, "rows.csv"))
        program = ["Rscript", "-e", R_PROGRAM.format(path)]
        done = subprocess.run(program, capture_output=True, check=True)
    seconds, log_likelihood = map(float, done.stdout.split())
    return seconds, log_likelihood


def switching_against_peers() -> None:
    """Whole default fits of two regimes, each with its own intercept, any lag and variance."""
    row(["series", "steps", "latentia", "peer", "its time", "ratio", "our lead, nats"], True)
    macro = pl.from_dict({name: own.to_numpy() for name, own in macrodata.load().data.items()})
    growth = 100 * macro["realgdp"].log().diff().drop_nulls()
    jobs = [
        ("generated AR(1)", regimes(20_000, False), 1, "statsmodels"),
        ("with a covariate on the moves", regimes(20_000, True), 1, "depmixS4"),
        ("generated AR(1)", regimes(500, False), 1, "statsmodels"),
        ("US GDP growth, AR(1)", pl.DataFrame({"y": growth}), 1, "statsmodels"),
        ("US Treasury bill rate, AR(1)", macro.select(y="tbilrate"), 1, "statsmodels"),
        (
            "the Nile's flow",
            pl.DataFrame({"y": nile.load().data["volume"].to_numpy()}),
            0,
            "statsmodels",
        ),
    ]
    for name, rows, lags, peer in jobs:
        if (in_r := peer == "depmixS4") and not has_r_package(peer):
            continue
        ours, height = isolated(_switching, rows, lags, in_r)
        theirs, its_height = _depmix(rows) if in_r else isolated(_statsmodels, rows, lags)
        times = [f"{figure(1e3 * seconds)} ms" for seconds in (ours, theirs)]
        ratio, lead = f"{figure(theirs / ours)}x", f"{height - its_height:z.3f}"
        compared = ["it fails", "", ""] if np.isnan(theirs) else [times[1], ratio, lead]
        row([name, f"{len(rows) - lags:,}", times[0], peer, *compared])
