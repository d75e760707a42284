"""Real jobs on one thread: time, fitted likelihood and held-out likelihood, beside a peer's."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets, decomposition, mixture
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits
lazy from hmmlearn import hmm
lazy from stepmix.stepmix import StepMix

import latentia as lt
from benchmarks import real_data
from benchmarks.measure import best_time, row
from benchmarks.real_tables import Table

KINDS = "full", "tied", "diag", "spherical"
SAME = 1e-6  # nats a row
ENOUGH = 0.5  # seconds of repeats, for each job


class Task(NamedTuple):
    """One fit. Each maker takes more settings, and returns an estimator."""

    ours: Callable[..., Any]
    peer: Callable[..., Any]
    fitted: Any
    held_out: Any


def _split(x: Any, is_series: bool = False) -> tuple[Any, Any]:
    """A fifth is held out: at random, or of a series the last steps."""
    order = np.arange(len(x)) if is_series else np.random.default_rng(0).permutation(len(x))
    fitted, held_out = np.split(order, [4 * len(x) // 5])
    return x[fitted], x[held_out]


def _folds(x: Any, count: int) -> list[tuple[Any, Any]]:
    return [(x[a], x[b]) for a, b in KFold(count, shuffle=True, random_state=0).split(x)]


def _table(source: str, columns: str, as_growth: bool = False) -> Any:
    return Table(source, 0, columns, as_growth=as_growth).complete_rows().to_numpy(float)


def _gaussians(parts: tuple[Any, Any], k: int, kind: str = "full") -> Task:
    makers = (partial(own.GaussianMixture, k, covariance_type=kind) for own in (lt, mixture))
    return Task(*makers, *parts)


def _factors(parts: tuple[Any, Any], k: int) -> Task:
    return Task(partial(lt.FactorAnalysis, k), partial(decomposition.FactorAnalysis, k), *parts)


def _classes(x: Any, k: int) -> Task:
    codes = np.column_stack([np.unique(own, return_inverse=True)[1] for own in x.T])
    peer = partial(StepMix, k, measurement="categorical", verbose=0, progress_bar=0)
    return Task(partial(lt.Mixture, k, "categorical"), peer, *_split(codes))


def _chain(x: Any, k: int) -> Task:
    ours = partial(lt.HiddenMarkovModel, k, covariance_type="full")
    peer = partial(hmm.GaussianHMM, k, "full", implementation="scaling")
    return Task(ours, peer, *_split(x, is_series=True))


def _iris_grid() -> Iterator[Task]:
    for parts, k, kind in product(_folds(datasets.load_iris().data, 5), range(1, 7), KINDS):
        yield _gaussians(parts, k, kind)


JOBS: dict[str, Callable[[], Any]] = {
    "iris, a grid of K to 6, 4 covariances and 5 folds": _iris_grid,
    "Old Faithful, K=2": lambda: [_gaussians(_split(lt.datasets.faithful().to_numpy()), 2)],
    "blood tests, K=6": lambda: [_gaussians(_split(_table("survival/flchain", "kappa lambda")), 6)],
    "diamonds, K=8": lambda: [
        _gaussians(_split(_table("ggplot2/diamonds", "carat depth price x y z")), 8)
    ],
    "flights, K=5": lambda: [
        _gaussians(_split(_table("nycflights13/flights", "dep_delay arr_delay air_time")), 5)
    ],
    "a photograph's pixels, K=16": lambda: [_gaussians(_split(real_data.pixels("china.jpg")), 16)],
    "image patches, K=20": lambda: [_gaussians(_split(real_data.patches("china.jpg", 25_000)), 20)],
    "cosine features, diagonal, K=256": lambda: [
        _gaussians(_split(real_data.cosine_features("china.jpg", 37_500, 39)), 256, "diag")
    ],
    "embeddings, float32, diagonal, K=32": lambda: [
        _gaussians(_split(real_data.embeddings(12_500, 384)), 32, "diag")
    ],
    "embeddings, float32, spherical, K=16": lambda: [
        _gaussians(_split(real_data.embeddings(12_500, 128)), 16, "spherical")
    ],
    "breast cancer, 15 factors, 3 folds": lambda: [
        _factors(parts, 15) for parts in _folds(datasets.load_breast_cancer().data, 3)
    ],
    "personality, 5 factors": lambda: [_factors(_split(_table("psych/bfi", "A1:O5")), 5)],
    "embeddings, 20 factors": lambda: [_factors(_split(real_data.embeddings(12_500, 128)), 20)],
    "image patches, PPCA, K=10": lambda: [
        Task(
            partial(lt.PPCA, 10),
            partial(decomposition.PCA, 10),
            *_split(real_data.patches("china.jpg", 125_000)),
        )
    ],
    "personality, 4 latent classes": lambda: [_classes(_table("psych/bfi", "A1:O5"), 4)],
    "ability items, 3 latent classes": lambda: [_classes(_table("psych/lsat7", "Q1:Q5"), 3)],
    "the S&P 500, 3 states": lambda: [_chain(_table("MASS/SP500", "dat"), 3)],
    "four stock indices, 4 states": lambda: [
        _chain(_table("datasets/EuStockMarkets", "DAX:FTSE", as_growth=True), 4)
    ],
    "half-hourly electricity, 12 states": lambda: [
        _chain(_table("fpp2/elecdemand", "Demand Temperature"), 12)
    ],
}


def _score(model: Any, x: Any) -> float:
    """Nats a row. hmmlearn alone gives a total."""
    return float(model.score(x)) / (len(x) if hasattr(model, "monitor_") else 1)


def _timed(make: Callable[..., Any], task: Task, enough: float) -> tuple[float, float, float]:
    """The seconds, and the scores of the fitted and the held-out rows."""
    seconds, model = best_time(lambda: make(random_state=0).fit(task.fitted), enough)
    return seconds, _score(model, task.fitted), _score(model, task.held_out)


def _to_reach(target: float, ours: Callable[..., Any], task: Task, enough: float) -> float:
    """The seconds of a whole call with one start, and as many iterations as reach `target`."""
    history = ours(n_init=1, random_state=0).fit(task.fitted).result_.history / len(task.fitted)
    for n_iter in np.flatnonzero(history >= target)[:3]:  # a prior is in the history too
        seconds, score, _ = _timed(partial(ours, n_init=1, max_iter=n_iter), task, enough)
        if score >= target:
            return seconds
    return np.inf


def _measured(task: Task, enough: float) -> list[float]:
    ours = partial(task.ours, n_jobs=1)
    ours(n_init=1, max_iter=1).fit(task.fitted)  # loads the kernels
    theirs, own = _timed(task.peer, task, enough), _timed(ours, task, enough)
    target = theirs[1] - SAME
    least = min(_to_reach(target, ours, task, enough), own[0] if own[1] >= target else np.inf)
    is_short = least == np.inf
    return [theirs[0], own[0] if is_short else least, is_short, *np.subtract(own, [0, *theirs[1:]])]


def against_peers(*chosen: str) -> None:
    """Of the jobs whose names have any of the words `chosen`, or else of all."""
    gains = ["fitted, nats a row above", "held out"]
    row(["job", "rows × columns", "peer", "to its likelihood", "default fit", *gains], True)
    for name, job in JOBS.items():
        if chosen and not any(word in name for word in chosen):
            continue
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            tasks = list(job())
            found = np.array([_measured(task, ENOUGH / len(tasks)) for task in tasks])
        theirs, least, n_short, seconds = found[:, :4].sum(axis=0)
        short = f", {n_short:.0f} of {len(tasks)} short" if n_short else ""
        row(
            [
                name,
                "{:,} × {:,}".format(*tasks[0].fitted.shape),
                f"{theirs:.3g} s",
                f"{theirs / least:.2g}x{short}" if n_short < len(tasks) else "not reached",
                f"{theirs / seconds:.2g}x",
                *(f"{gain:z.3f}" for gain in np.median(found[:, 4:], axis=0)),
            ]
        )
