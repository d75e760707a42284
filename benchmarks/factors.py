"""Default fits of factor analysis."""

from functools import partial

import numpy as np
from sklearn import decomposition
from sklearn.datasets import load_breast_cancer

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import Array, Shape


def _columns(shape: Shape) -> Array:
    """The factors explain about half of each column, and the columns' units differ."""
    n, d, q = shape
    rng = np.random.default_rng(list(shape))
    x = rng.normal(size=(n, q)) @ rng.normal(0, q**-0.5, (q, d))
    return (x + rng.uniform(0.5, 1.5, d) * rng.normal(size=(n, d))) * rng.uniform(0.5, 2, d)


def _fit(tool: str, x: Array, q: int) -> tuple[float, float]:
    model = (lt if tool == "latentia" else decomposition).FactorAnalysis(q).fit(x[:500])
    seconds = best_time(partial(model.fit, x))[0]
    return seconds, model.log_likelihood_ if tool == "latentia" else model.loglike_[-1]


def against_scikit_learn() -> None:
    row(["default fits of factors", "latentia", "scikit-learn", "nats above scikit-learn"], True)
    shapes = (
        Shape(100_000, 50, 5),
        Shape(1_000_001, 12, 3),
        Shape(20_001, 300, 10),
        Shape(300, 9, 2),
    )
    cases = [(str(shape), _columns(shape), shape.k) for shape in (*shapes, Shape(100, 10_000, 5))]
    for name, x, q in [*cases, ("breast cancer, 569 × 30, K=5", load_breast_cancer().data, 5)]:
        ours, theirs = (isolated(_fit, tool, x, q) for tool in ("latentia", "scikit-learn"))
        row(
            [
                name,
                f"{figure(ours[0] * 1e3)} ms",
                f"{figure(theirs[0] / ours[0])}x",
                f"{ours[1] - theirs[1]:z,.2f}",
            ]
        )
