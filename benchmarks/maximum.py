"""Whole fits: time to the maximum, and default against default."""

from statistics import geometric_mean

import numpy as np
from sklearn import mixture as scikit_learn

import latentia as lt
from benchmarks import peers
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import OVERLAPPING, SEPARATED, Array, Shape, Start, mixture

SEED = 2027
CLOSE = 0.01  # nats
MOST_ITERATIONS, PATIENCE_SECONDS = 20_000, 4
TO_MAXIMUM = [
    Shape(20_000, 1, 2),
    Shape(20_000, 4, 3),
    Shape(20_000, 16, 4),
    Shape(50_000, 2, 4),
    Shape(100_000, 1, 3),
    Shape(100_000, 8, 6),
    Shape(200_000, 4, 5),
    Shape(300_000, 16, 4),
    Shape(1_000_000, 1, 2),
    Shape(1_000_000, 2, 3),
    Shape(1_000_000, 8, 4),
]
DEFAULTS = [
    Shape(100_000, 1, 2),
    Shape(100_000, 2, 4),
    Shape(100_000, 8, 6),
    Shape(100_000, 16, 4),
    Shape(300_000, 5, 5),
    Shape(1_000_000, 3, 3),
]


def _default_fit(tool: str, x: Array, k: int) -> tuple[float, float]:
    """Seconds and log-likelihood."""
    make = lt.GaussianMixture if tool == "latentia" else scikit_learn.GaussianMixture
    model = make(k, random_state=None if tool == "latentia" else 0)
    model.fit(x)
    return best_time(lambda: model.fit(x))[0], model.score(x) * len(x)


def _plain_route(x: Array, k: int, target: float) -> tuple[Start, int, float]:
    """scikit-learn's k-means start, the plain iterations from it to `target`, and where they end.

    Plain EM is the same in every tool, so ours does the counting. A start that leads to a lower
    maximum is replaced, and the peer is not charged for it.
    """
    for seed in range(5):
        first = scikit_learn.GaussianMixture(k, random_state=seed, max_iter=0).fit(x)
        start = Start(first.weights_, first.means_, first.covariances_)
        plain = lt.GaussianMixture(
            algorithm="em", max_iter=MOST_ITERATIONS, **peers.start_arguments(start)
        )
        history = plain.fit(x).result_.history
        if history[-1] >= target:
            return start, int(np.argmax(history >= target)), history[-1]
    return start, len(history) - 1, history[-1]


def time_to_maximum() -> None:
    tools = peers.available()[1:]
    ratios: dict[str, list[float]] = {tool: [] for tool in tools}
    row(["overlapping", "latentia", "plain iterations", *tools, "nats above plain EM"], True)
    for shape in TO_MAXIMUM:
        x = mixture(shape, OVERLAPPING, SEED)
        seconds, ours = isolated(_default_fit, "latentia", x, shape.k)
        start, n_iter, theirs = isolated(_plain_route, x, shape.k, ours - CLOSE)
        cells = []
        for tool in tools:
            pace = isolated(peers.iterate, tool, x, start, 3).seconds / 3
            n_run = min(n_iter, max(20, int(PATIENCE_SECONDS / pace)))
            ratios[tool].append(
                isolated(peers.iterate, tool, x, start, n_run).seconds * n_iter / n_run / seconds
            )
            cells.append(f"{figure(ratios[tool][-1])}x" + "†" * (n_run < n_iter))
        row([shape, f"{figure(seconds * 1e3)} ms", f"{n_iter:,}", *cells, f"{ours - theirs:z.3f}"])
    row(["geometric mean", "", "", *(f"{figure(geometric_mean(r))}x" for r in ratios.values()), ""])
    print(f"\n† Run for about {PATIENCE_SECONDS} s or 20 iterations, and scaled up to the count.")


def default_against_default() -> None:
    row(["default fits", "latentia", "scikit-learn", "nats above scikit-learn"], heading=True)
    cases = [("Old Faithful, K=2", lt.datasets.faithful().to_numpy(), 2)]
    for name, separation in ("separated", SEPARATED), ("overlapping", OVERLAPPING):
        cases += [(f"{s}, {name}", mixture(s, separation, SEED), s.k) for s in DEFAULTS]
    for name, x, k in cases:
        seconds, ours = isolated(_default_fit, "latentia", x, k)
        their_seconds, theirs = isolated(_default_fit, "scikit-learn", x, k)
        ratio = f"{figure(their_seconds / seconds)}x"
        row([name, f"{figure(seconds * 1e3)} ms", ratio, f"{ours - theirs:z,.2f}"])
