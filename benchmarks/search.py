"""The default search: how often it finds the best maximum on real data, and what it costs."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from sklearn import mixture as scikit_learn
from sklearn.datasets import load_digits
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import Array, Shape
from benchmarks.real_data import library_text
from benchmarks.real_tables import STUDIES, Case, load

SEEDS, LONG_SEEDS = (0, 1, 2), (3, 4)
LONG_RUN = 64  # starts
CLOSE, FAR = 1, 10  # nats
N_COLUMNS, COLUMN_LENGTH = 100, 200
N_PIECES, EMBEDDING_WIDTH = 8000, 384


class Trial(NamedTuple):
    """One case on one seed. Shortfalls are in nats below the best of all the case's runs."""

    seconds: float
    shortfall: float
    one_start_shortfall: float


def merit(model: Any) -> float:
    """What the search ranks by, so that a collapsing component does not count as a better fit."""
    return float(model._fit.result.history[-1] - model._fit.degeneracy_penalty)


def trials(case: Case) -> list[Trial]:
    fit = partial(case.fit, n_jobs=1)
    # These come first, so that the timed fits find the table read and the kernels compiled.
    long_runs = [merit(fit(random_state=seed, n_init=LONG_RUN)) for seed in LONG_SEEDS]
    one_starts = [merit(fit(random_state=seed, n_init=1)) for seed in SEEDS]
    times, defaults = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        model = fit(random_state=seed)
        times.append(time.perf_counter() - start)
        defaults.append(merit(model))
    best = max(*long_runs, *one_starts, *defaults)
    return [
        Trial(seconds, best - default, best - one_start)
        for seconds, default, one_start in zip(times, defaults, one_starts, strict=True)
    ]


def against_long_runs() -> None:
    close, far = f"within {CLOSE} nat", f"over {FAR} nats short"
    row(["study", "fits", close, far, "worst, nats", "default fit", f"one start, {close}"], True)
    for study, cases in STUDIES.items():
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=lt.FitWarning):
            times, shortfalls, one_start = np.array([t for case in cases for t in trials(case)]).T
        row(
            [
                study,
                len(times),
                f"{np.mean(shortfalls <= CLOSE):.0%}",
                f"{np.mean(shortfalls > FAR):.0%}",
                figure(shortfalls.max()),
                f"{figure(geometric_mean(times) * 1e3)} ms",
                f"{np.mean(one_start <= CLOSE):.0%}",
            ]
        )


def real_columns() -> list[Array]:
    """Measures of speech from a study of Parkinson's disease, spread over those without ties."""
    table = load("modeldata/pd_speech").head(COLUMN_LENGTH).select_dtypes(float)
    untied = table.loc[:, table.nunique() == COLUMN_LENGTH].to_numpy()
    return [untied[:, [j]] for j in np.linspace(0, untied.shape[1] - 1, N_COLUMNS, dtype=int)]


def generated_columns() -> list[Array]:
    """Every other one has two modes, 4 deviations apart. The rest are one normal."""
    rng, shape = np.random.default_rng(0), (COLUMN_LENGTH, 1)
    return [rng.normal(4 * (j % 2) * rng.integers(2, size=shape)) for j in range(N_COLUMNS)]


def images_by_digit() -> list[Array]:
    images, digits = load_digits(return_X_y=True)
    return [images[digits == digit] for digit in range(10)]


def text_embeddings() -> Array:
    """Latent semantic analysis of Python's standard library, cut into pieces of equal length."""
    text = library_text()
    length = len(text) // N_PIECES
    pieces = [text[i * length : (i + 1) * length] for i in range(N_PIECES)]
    weights = TfidfVectorizer(min_df=3, stop_words="english").fit_transform(pieces)
    return TruncatedSVD(EMBEDDING_WIDTH, random_state=0).fit_transform(weights)


def _fit_each(make: Callable[..., Any], tables: Sequence[Array], k: int) -> tuple[float, Array]:
    """The seconds of the whole loop, and each table's log-likelihood."""
    make(k, random_state=0).fit(tables[0])  # loads the kernels
    seconds, models = best_time(lambda: [make(k, random_state=0).fit(x) for x in tables])
    return seconds, np.array([m.score(x) * len(x) for m, x in zip(models, tables, strict=True)])


def small_and_wide() -> None:
    # A mean would be ruled by the columns whose variance is below scikit-learn's `reg_covar`.
    gains = ["nats above scikit-learn, median", "least"]
    row(["default fits", "fits", "latentia", "scikit-learn", *gains], heading=True)
    for name, tables, k in [
        ("real columns", real_columns(), 2),
        ("generated columns", generated_columns(), 2),
        ("each digit", images_by_digit(), 2),
        ("text embeddings", [text_embeddings()], 4),
    ]:
        seconds, ours = isolated(_fit_each, lt.GaussianMixture, tables, k)
        their_seconds, theirs = isolated(_fit_each, scikit_learn.GaussianMixture, tables, k)
        row(
            [
                f"{name}, {Shape(*tables[0].shape, k)}",
                len(tables),
                f"{figure(seconds * 1e3)} ms",
                f"{their_seconds / seconds:.3g}x",  # `figure` would round a small ratio to 0
                f"{np.median(ours - theirs):z,.2f}",
                f"{np.min(ours - theirs):z,.2f}",
            ]
        )
