"""Every job of every model, through every interface, beside a peer where there is one."""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import Array

SIZES, D, K = (200, 100_000, 1_000_000), 6, 3
ENOUGH = 0.15  # seconds of runs of one job
JOBS = ["fit", "one start", "predict", "score", "sample", "impute", "errors", "select"]
JOBS += ["summary", "save", "load", "plot"]
MODULES = {"scikit-learn": "sklearn", "StepMix": "stepmix"}
FRAMES = ["fit, pandas", "predict, pandas", "fit, Polars", "predict, Polars"]

Draw = Callable[[np.random.Generator, Array], Array]
"""Rows, from each cell's effect of its hidden group, which is about 0 ± 1."""


class Case(NamedTuple):
    estimator: str
    draw: Draw
    options: dict[str, Any] = {}
    peer: str = ""
    flags: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    """The jobs that it does not have."""


def _normal(rng: np.random.Generator, effects: Array) -> Array:
    return rng.normal(2 * effects)


def _counts(rng: np.random.Generator, effects: Array) -> Array:
    return rng.poisson(np.exp(1 + effects)) * 1.0


def _factored(rng: np.random.Generator, effects: Array) -> Array:
    wide = rng.normal(size=(len(effects), K)) @ np.random.default_rng(0).normal(size=(K, 2 * D))
    return rng.normal(wide)


def _drifting(rng: np.random.Generator, effects: Array) -> Array:
    shocks = rng.normal(size=(K, len(effects)))
    states = [lfilter([1], [1, -0.9 * 0.6**k], own) for k, own in enumerate(shocks)]
    return rng.normal(np.transpose(states) @ np.random.default_rng(0).normal(size=(K, 2 * D)))


def _family(name: str, draw: Draw, peer: str = "") -> Case:
    return Case("Mixture", draw, {"families": name}, peer, ("--family", name))


CASES = {
    "Gaussian": Case("GaussianMixture", _normal, peer="scikit-learn"),
    "categorical": _family(
        "categorical", lambda r, e: r.binomial(2, 1 / (1 + np.exp(-2 * e))), "StepMix"
    ),
    "Bernoulli": _family(
        "bernoulli", lambda r, e: r.binomial(1, 1 / (1 + np.exp(-3 * e))), "StepMix"
    ),
    "Poisson": _family("poisson", _counts, "pomegranate"),
    "exponential": _family("exponential", lambda r, e: r.exponential(np.exp(2 * e)), "pomegranate"),
    "gamma": _family("gamma", lambda r, e: r.gamma(4, np.exp(e)), "pomegranate"),
    "Student-t": _family(
        "student_t", lambda r, e: 3 * e + r.standard_t(5, (len(e), 1)) * r.normal(size=e.shape)
    ),
    "log-normal": _family("lognormal", lambda r, e: r.lognormal(e, 0.5)),
    "negative binomial": _family(
        "negative_binomial", lambda r, e: r.poisson(r.gamma(4, np.exp(e)))
    ),
    "beta": _family("beta", lambda r, e: r.beta(5 * np.exp(e), 5)),
    "von Mises": _family("von_mises", lambda r, e: r.vonmises(e, 4)),
    "multinomial": _family("multinomial", _counts),
    "regression": Case("RegressionMixture", _normal, flags=("--response", "y")),
    "chain": Case("HiddenMarkovModel", _normal, peer="hmmlearn", flags=("--model", "hmm")),
    "Bayesian": Case(
        "BayesianGaussianMixture",
        _normal,
        peer="scikit-learn",
        flags=("--model", "bayesian"),
        lacks=("errors", "select"),
    ),
    "switching": Case(
        "SwitchingRegression", _normal, flags=("--model", "switching", "--response", "y")
    ),
    "state space": Case("StateSpaceModel", _drifting, flags=("--model", "state-space")),
    "factors": Case("FactorAnalysis", _factored, peer="scikit-learn", flags=("--model", "factor")),
    "PPCA": Case("PPCA", _factored, peer="scikit-learn", flags=("--model", "ppca")),
    "NMF": Case(
        "NMF",
        lambda r, e: _counts(r, np.hstack([e, -e])),
        peer="scikit-learn",
        lacks=("sample", "errors"),
        flags=("--model", "nmf"),
    ),
}


def _rows(name: str, n: int) -> tuple[Array, tuple[Array, ...]]:
    """X, and a regression's y. Groups come in runs of about ten rows."""
    rng, effects = np.random.default_rng(n), np.random.default_rng(1).normal(size=(K, D))
    groups = rng.integers(K, size=n)[np.r_[0, (rng.random(n - 1) < 0.1).cumsum()]]
    if "Regression" not in CASES[name].estimator:
        return CASES[name].draw(rng, effects[groups]).astype(float), ()
    x = rng.normal(size=(n, D))
    return x, (rng.normal(2 * np.vecdot(x, effects[groups])),)


def _frames(model: Any, x: Array, y: tuple[Array, ...], method: str) -> Iterator[tuple[str, Any]]:
    names = [f"x{j}" for j in range(x.shape[1])]
    for library, frame in (
        ("pandas", pl.DataFrame(x, names).to_pandas()),
        ("Polars", pl.DataFrame(x, names)),
    ):
        yield f"fit, {library}", partial(model.fit, frame, *y)
        yield f"predict, {library}", partial(getattr(model, method), frame)


def _our_jobs(name: str, x: Array, y: tuple[Array, ...], path: Path) -> Iterator[tuple[str, Any]]:
    from matplotlib import pyplot  # noqa: PLC0415 - each process loads one tool
    from sklearn.base import clone  # noqa: PLC0415

    import latentia as lt  # noqa: PLC0415

    pyplot.switch_backend("agg")
    model = getattr(lt, CASES[name].estimator)(K, **CASES[name].options)
    method, gappy = "predict" if hasattr(model, "predict") else "transform", (y or (x,))[0].copy()
    gappy[np.random.default_rng(0).random(gappy.shape) < 0.1] = np.nan
    yield "fit", partial(model.fit, x, *y)
    if len(x) == SIZES[0]:
        yield "one start", partial(clone(model).set_params(n_init=1).fit, x, *y)
    yield "predict", partial(getattr(model, method), x)
    yield "score", partial(model.score, x, *y)
    yield "impute", partial(model.impute, *[x] * bool(y), gappy)
    yield "sample", lambda: model.sample(x if y else len(x))
    yield "errors", lambda: model.result_.assessed.clear() or model.standard_errors()
    if len(x) < SIZES[-1]:
        yield "select", partial(lt.select, model, x, *y, n_components=range(1, K + 2))
    yield "summary", lambda: getattr(model.result_, "assessed", {}).clear() or model.summary()
    yield "save", partial(model.save, path)
    yield "load", partial(lt.load, path)
    yield "plot", lambda: model.plot().savefig(path.with_suffix(".png")) or pyplot.close("all")
    yield from _frames(model, x, y, method)


def _peer(name: str) -> Callable[[], Any]:
    peer = CASES[name].peer
    if peer == "hmmlearn":
        from hmmlearn.hmm import GaussianHMM  # noqa: PLC0415 - each process loads one tool

        logging.disable()
        return partial(GaussianHMM, K, "full", implementation="scaling", random_state=0)
    if peer == "StepMix":
        from stepmix import StepMix  # noqa: PLC0415

        kind = "binary" if name == "Bernoulli" else "categorical"
        return partial(StepMix, K, measurement=kind, random_state=0, progress_bar=0)
    if peer == "pomegranate":
        from pomegranate import distributions, gmm  # noqa: PLC0415

        law = getattr(distributions, name.capitalize())
        return lambda: gmm.GeneralMixtureModel([law() for _ in range(K)], random_state=0)
    from sklearn import decomposition, mixture  # noqa: PLC0415

    own = "PCA" if name == "PPCA" else CASES[name].estimator
    kind = getattr(mixture if "Mixture" in own else decomposition, own)
    return partial(kind, n_components=K, random_state=0)


def _peer_jobs(name: str, x: Array, y: tuple[Array, ...], path: Path) -> Iterator[tuple[str, Any]]:
    make, peer = _peer(name), CASES[name].peer
    x = x.astype(np.float32) if peer == "pomegranate" else x  # its own type
    model, method = (
        make().fit(x[:5000]),
        "transform" if name in ("factors", "PPCA", "NMF") else "predict",
    )
    yield "fit", lambda: make().fit(x)
    if len(x) == SIZES[0]:
        yield "one start", lambda: make().fit(x)
    yield "predict", partial(getattr(model, method), x)
    if score := getattr(model, "score", getattr(model, "log_probability", None)):
        yield "score", partial(score, x)
    if hasattr(model, "sample") and (peer != "hmmlearn" or len(x) == SIZES[0]):
        yield "sample", partial(model.sample, len(x))
    if peer == "scikit-learn" and len(x) < SIZES[-1]:
        yield from _frames(make(), x, y, method)


def _times(name: str, is_ours: bool) -> dict[tuple[int, str], float]:
    """The smallest size is run twice, since the first run loads and compiles."""
    seconds, jobs = {}, _our_jobs if is_ours else _peer_jobs
    with tempfile.TemporaryDirectory() as folder:
        for n in SIZES[0], *SIZES:
            for job, run in jobs(name, *_rows(name, n), Path(folder, "model")):
                if job not in CASES[name].lacks:
                    seconds[n, job] = best_time(run, ENOUGH)[0]
    return seconds


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.2f}" if seconds < 1e-3 else figure(seconds * 1e3)


def everything() -> None:
    """Milliseconds, and the peer's time over ours."""
    row(["model", "rows", *JOBS, *FRAMES], heading=True)
    for name, case in CASES.items():
        ours = isolated(_times, name, True)
        has_peer = case.peer and find_spec(MODULES.get(case.peer, case.peer))
        theirs = isolated(_times, name, False) if has_peer else {}
        for n in SIZES:
            cells = (
                "-" if key not in ours else _milliseconds(ours[key])
                + (f", {figure(theirs[key] / ours[key])}x" if key in theirs else "")
                for key in ((n, job) for job in JOBS + FRAMES)
            )  # fmt: skip
            row([name + f" ({case.peer})" * bool(case.peer), f"{n:,}", *cells])


def command() -> None:
    """Seconds of `fit --save`, and of `predict` from CSV to CSV."""
    row(["model", *(f"{n:,} rows" for n in SIZES)], heading=True)
    run = partial(subprocess.run, capture_output=True, check=True)
    program = Path(sys.executable).with_name("latentia")
    for name in "Gaussian", "categorical", "gamma", *list(CASES)[list(CASES).index("regression") :]:
        cells = []
        for n in SIZES:
            x, y = _rows(name, n)
            with tempfile.TemporaryDirectory() as folder:
                rows, model, out = (Path(folder, own) for own in ("x.csv", "model", "out.csv"))
                pl.DataFrame(x).with_columns(pl.Series("y", own) for own in y).write_csv(rows)
                fit = [program, "fit", rows, "-k", str(K), *CASES[name].flags, "--save", model]
                both = fit, [program, "predict", model, rows, "--output", out]
                cells.append(", ".join(f"{best_time(partial(run, own), 1)[0]:.2f}" for own in both))
        row([name, *cells])
