"""Default fits of the Bayesian Gaussian mixture, beside scikit-learn's."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets, mixture

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import Array, Shape
from benchmarks.real_tables import MEASUREMENTS

POSTERIOR = "weight_concentration", "mean_precision", "degrees_of_freedom", "means", "covariances"
MOST_ON_TABLES = 10


def _elbo(model: Any, x: Array) -> float:
    """Of either tool's posterior, by one formula, since scikit-learn's own lacks the constants."""
    known = {name: getattr(model, f"{name}_") for name in POSTERIOR}
    ours = lt.BayesianGaussianMixture.from_params(warm_start=True, max_iter=0, **known)
    return float(ours.fit(x).elbo_)


def _n_used(model: Any) -> int:
    return int((model.mean_precision_ - model.mean_precision_prior_ >= 0.5).sum())


def _timed(tool: str, x: Array, k: int) -> tuple[float, float, int, bool]:
    kind = (lt if tool == "latentia" else mixture).BayesianGaussianMixture
    model = kind(n_components=k, random_state=0).fit(x[:500])
    seconds = best_time(partial(model.fit, x))[0]
    return seconds, _elbo(model, x), _n_used(model), model.converged_


def against_scikit_learn() -> None:
    top = ["6 groups", "latentia", "scikit-learn", "ELBO above", "components left", "converged"]
    row(top, True)
    for shape in Shape(50_000, 8, 20), Shape(5_000, 8, 20), Shape(50_000, 2, 20):
        rng = np.random.default_rng(3)
        x = rng.normal(0, 3, (6, shape.d))[rng.integers(6, size=shape.n)]
        x += rng.normal(size=x.shape)
        ours, theirs = (isolated(_timed, tool, x, shape.k) for tool in ("latentia", "scikit-learn"))
        speeds = f"{figure(ours[0] * 1e3)} ms", f"{figure(theirs[0] / ours[0])}x"
        pairs = (f"{ours[i]}, against {theirs[i]}" for i in (2, 3))
        row([shape, *speeds, f"{ours[1] - theirs[1]:z,.1f}", *pairs])


def _tables() -> Iterator[tuple[str, Array]]:
    yield "iris", datasets.load_iris().data
    yield "wine", datasets.load_wine().data
    for table in MEASUREMENTS:
        yield table.source, table.complete_rows().to_numpy(float)


def on_real_tables() -> None:
    """Each is fitted to three quarters of the rows, and scored on the rest."""
    row(["table", "rows", "ELBO above", "held-out nats a row above", "components left"], True)
    warnings.simplefilter("ignore")
    for name, x in _tables():
        held_out, fitted = np.split(np.random.default_rng(0).permutation(x), [len(x) // 4])
        ours, theirs = (
            own.BayesianGaussianMixture(n_components=MOST_ON_TABLES, random_state=0).fit(fitted)
            for own in (lt, mixture)
        )
        gains = ours.elbo_ - _elbo(theirs, fitted), ours.score(held_out) - theirs.score(held_out)
        sizes = f"{_n_used(ours)}, against {_n_used(theirs)}"
        row([name, f"{len(x):,} × {x.shape[1]}", f"{gains[0]:z,.1f}", f"{gains[1]:+.3f}", sizes])
