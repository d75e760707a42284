"""Real jobs on one thread: time, fitted likelihood and held-out likelihood, beside a peer's."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import kl_div
from scipy.stats import multivariate_normal
from sklearn import datasets, decomposition, mixture
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits
lazy from hmmlearn import hmm
lazy from statsmodels.regression.mixed_linear_model import MixedLM
lazy from stepmix.stepmix import StepMix

import latentia as lt
from benchmarks import real_data
from benchmarks.measure import best_time, figure, row
from benchmarks.real_tables import Table

KINDS = "full", "tied", "diag", "spherical"
ITERATIONS = 1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200
SAME = 1e-6  # nats a row
ENOUGH = 0.5  # seconds of repeats, for each job

type Score = Callable[[Any, Any], float]
"""From a model and some rows to their mean log-likelihood."""


def _mean_score(model: Any, x: Any) -> float:
    return float(model.score(x))


class Task(NamedTuple):
    """One fit. Each maker takes more settings, and returns an estimator."""

    ours: Callable[..., Any]
    peer: Callable[..., Any]
    fitted: Any
    held_out: Any
    scores: tuple[Score, Score] = _mean_score, _mean_score
    """Ours and the peer's."""


def _split(x: Any, is_series: bool = False) -> tuple[Any, Any]:
    """A fifth is held out: at random, or of a series the last steps."""
    n = x.shape[0]
    order = np.arange(n) if is_series else np.random.default_rng(0).permutation(n)
    fitted, held_out = np.split(order, [4 * n // 5])
    return x[fitted], x[held_out]


def _folds(x: Any, count: int) -> list[tuple[Any, Any]]:
    return [(x[a], x[b]) for a, b in KFold(count, shuffle=True, random_state=0).split(x)]


def _table(source: str, columns: str, as_growth: bool = False, kind: type = float) -> Any:
    return Table(source, 0, columns, as_growth=as_growth).complete_rows().to_numpy(kind)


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
    scores = _mean_score, lambda model, steps: model.score(steps) / len(steps)
    return Task(ours, peer, *_split(x, is_series=True), scores)


def _topics(x: Any, k: int) -> Task:
    """The KL loss is a Poisson log-likelihood, but for its sign and a constant."""

    def score(model: Any, rows: Any) -> float:
        expected = np.maximum(model.transform(rows) @ model.components_, 1e-9)
        return -float(kl_div(rows.toarray(), expected).sum(axis=1).mean())

    ours = partial(lt.NMF, k, beta_loss="kullback-leibler")
    peer = partial(decomposition.NMF, k, beta_loss="kullback-leibler", solver="mu")
    return Task(ours, peer, *_split(x), (score, score))


class _Growth:
    """A random intercept and slope, for rows of a subject, a time and a response."""

    def __init__(self, is_ours: bool, **settings: Any) -> None:
        self._is_ours, self._settings = is_ours, settings

    def fit(self, x: Any) -> Self:
        ids, times, y = x.T
        if self._is_ours:
            own = lt.RegressionMixture(1, random=["intercept", "time"], **self._settings)
            self.result_ = own.fit({"time": times}, y, subjects=ids).result_
            self._found = np.r_[own.intercept_, *own.coef_], own.random_covariance_, own.scale_**2
        else:
            design = np.column_stack([np.ones(len(y)), times])
            own = MixedLM(y, design, ids, design).fit(reml=False)
            self._found = own.fe_params, own.cov_re, own.scale
        return self

    def score(self, x: Any) -> float:
        (line, between, within), total = self._found, 0.0
        for own in np.split(x, np.flatnonzero(np.diff(x[:, 0])) + 1):
            design = np.column_stack([np.ones(len(own)), own[:, 1]])
            covariance = design @ between @ design.T + within * np.eye(len(own))
            total += multivariate_normal.logpdf(own[:, 2], design @ line, covariance)
        return total / len(x)


def _panel(x: Any) -> Task:
    is_held_out = np.unique(x[:, 0], return_inverse=True)[1] % 5 == 0
    return Task(partial(_Growth, True), partial(_Growth, False), x[~is_held_out], x[is_held_out])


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
    "weather, K=10": lambda: [
        _gaussians(_split(_table("nycflights13/weather", "temp dewp humid pressure")), 10)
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
    "documents, NMF by KL, K=20": lambda: [_topics(real_data.documents(2500), 20)],
    "pupils' mathematics, a mixed model": lambda: [
        _panel(_table("mlmRev/egsingle", "childid year math"))
    ],
    "the S&P 500, 3 states": lambda: [_chain(_table("MASS/SP500", "dat"), 3)],
    "four stock indices, 4 states": lambda: [
        _chain(_table("datasets/EuStockMarkets", "DAX:FTSE", as_growth=True), 4)
    ],
    "half-hourly electricity, 12 states": lambda: [
        _chain(_table("fpp2/elecdemand", "Demand Temperature"), 12)
    ],
    # Nothing has been tuned on these. Once something has, replace it.
    "untuned: films, K=8": lambda: [
        _gaussians(_split(_table("ggplot2movies/movies", "year length rating votes")), 8)
    ],
    "untuned: house sales, K=4": lambda: [
        _gaussians(_split(_table("ggplot2/txhousing", "sales median listings inventory")), 4)
    ],
    "untuned: image patches, tied, K=12": lambda: [
        _gaussians(_split(real_data.patches("flower.jpg", 15_000)), 12, "tied")
    ],
    "untuned: cell shapes, 8 factors": lambda: [
        _factors(_split(_table("modeldata/cells", "angle_ch_1:width_ch_1")), 8)
    ],
    "untuned: a social survey, 4 latent classes": lambda: [
        _classes(
            _table(
                "AER/GSS7402", "kids education ethnicity city16 lowincome16 immigrant", kind=str
            ),
            4,
        )
    ],
    "untuned: hourly weather, 5 states": lambda: [
        _chain(_table("nycflights13/weather", "temp humid"), 5)
    ],
}


def _timed(make: Callable[..., Any], task: Task, enough: float) -> tuple[float, Any]:
    return best_time(lambda: make(random_state=0).fit(task.fitted), enough)


def _to_reach(target: float, ours: Callable[..., Any], task: Task, enough: float) -> float:
    """The seconds of a whole call, with the first `max_iter` of a ladder that reaches `target`."""
    for n_iter in ITERATIONS:
        model = ours(max_iter=n_iter, random_state=0).fit(task.fitted)
        if task.scores[0](model, task.fitted) >= target:
            return _timed(partial(ours, max_iter=n_iter), task, enough)[0]
        if model.result_.converged:
            break
    return np.inf


def _measured(task: Task, enough: float) -> list[float]:
    """The peer's seconds, ours to its likelihood and by default, and our two leads."""
    ours = partial(task.ours, n_jobs=1)
    ours(n_init=1, max_iter=1).fit(task.fitted)  # loads the kernels
    (seconds, own), (theirs, peer) = (_timed(make, task, enough) for make in (ours, task.peer))
    heights, targets = (
        np.array([score(model, task.fitted), score(model, task.held_out)])
        for score, model in zip(task.scores, (own, peer), strict=True)
    )
    target = targets[0] - SAME
    least = _to_reach(target, partial(ours, n_init=1), task, enough)
    if least == np.inf and heights[0] >= target:
        least = _to_reach(target, ours, task, enough)
    least = min(least, seconds) if heights[0] >= target else least
    return [theirs, least, seconds, *(heights - targets)]


def _ratio(value: float) -> str:
    return f"{value:.2f}x" if value < 1 else f"{figure(value)}x"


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
        is_short = np.isinf(found[:, 1])  # it counts with the default's time
        found[is_short, 1], n_short = found[is_short, 2], is_short.sum()
        theirs, least, seconds = found[:, :3].sum(axis=0)
        short = f", {n_short:.0f} of {len(tasks)} short" if n_short else ""
        row(
            [
                name,
                "{:,} × {:,}".format(*tasks[0].fitted.shape),
                f"{theirs:.3g} s",
                f"{_ratio(theirs / least)}{short}" if n_short < len(tasks) else "not reached",
                _ratio(theirs / seconds),
                *(f"{gain:z.3f}" for gain in np.median(found[:, 3:], axis=0)),
            ]
        )
