"""NMF: the time to scikit-learn's final loss, and default against default."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.real_data import library_text


def _words() -> Any:
    """The words of Python's standard library, in pieces of 4,000 characters."""
    text = library_text()
    pieces = [text[start : start + 4000] for start in range(0, len(text), 4000)]
    return CountVectorizer(min_df=3, stop_words="english").fit_transform(pieces).astype(float)


def _counts(n: int, d: int, k: int, mean: float) -> Any:
    rng = np.random.default_rng([n, d, k])
    rates = rng.gamma(0.3, size=(n, k)) @ rng.gamma(0.3, size=(k, d))
    x = rng.poisson(rates * (mean / rates.mean())).astype(float)
    return x if mean > 1 else sparse.csr_array(x)


def _theirs(x: Any, k: int, beta: int) -> tuple[float, float]:
    model = decomposition.NMF(k, beta_loss=beta, solver="cd" if beta == 2 else "mu", random_state=0)
    return best_time(partial(model.fit, x))[0], model.reconstruction_err_**2 / 2


def _ours(x: Any, k: int, beta: int, goal: float) -> tuple[float, float, float]:
    """The seconds of a whole call with enough iterations to reach `goal`. Then the default."""
    make = partial(lt.NMF, k, beta_loss=beta)
    history = make(n_init=1, tol=0, max_iter=200).fit(x).loss_history_
    model = make()  # where the first start never gets there
    if history[-1] <= goal:
        model = make(n_init=1, tol=0, max_iter=int(np.argmax(history <= goal)))
    seconds = best_time(partial(model.fit, x))[0]
    seconds = seconds if model.loss_history_[-1] <= goal else np.nan
    default, model = best_time(partial(make().fit, x))
    return seconds, default, model.loss_history_[-1]


def against_scikit_learn() -> None:
    row(
        [
            "NMF",
            "to scikit-learn's loss",
            "scikit-learn",
            "default fit",
            "scikit-learn",
            "loss below",
        ],
        True,
    )
    for name, x, k in [
        ("digits", load_digits().data, 10),
        ("counts", _counts(5000, 500, 20, 5), 20),
        ("words, sparse", _words(), 20),
        ("counts, sparse", _counts(10_001, 3001, 12, 0.03), 12),
    ]:
        for beta, loss in (2, "squared"), (1, "KL"):
            slower, goal = isolated(_theirs, x, k, beta)
            *times, final = isolated(_ours, x, k, beta, goal)
            pairs = ((f"{figure(t * 1e3)} ms", f"{figure(slower / t)}x") for t in times)
            cells = [
                cell.replace("nan ms", "not reached").replace("nanx", "-")
                for pair in pairs
                for cell in pair
            ]
            row(
                [
                    f"{name}, {x.shape[0]:,} × {x.shape[1]:,}, K={k}, {loss}",
                    *cells,
                    f"{1 - final / goal:z.2%}",
                ]
            )
