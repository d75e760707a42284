"""Hidden Markov models with Gaussian states, beside hmmlearn's quicker implementation."""

import logging
from functools import partial

import numpy as np

from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import Array, Shape

N_ITER = 21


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
        from latentia import HiddenMarkovModel  # noqa: PLC0415 - each process loads one tool

        model = HiddenMarkovModel(shape.k, covariance_type=kind)
        plain = HiddenMarkovModel(
            shape.k, covariance_type=kind, algorithm="em", n_init=1, tol=0, max_iter=N_ITER
        )
    else:
        from hmmlearn.hmm import GaussianHMM  # noqa: PLC0415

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
