"""Real tables: latent classes, choosing a model, regressions and missing cells."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row
from benchmarks.problems import OVERLAPPING, SEPARATED, Array, Shape, mixture
from latentia.families.gaussian.covariances import CODES

N_ITER, TRIALS = 20, 10
PLAIN = {"algorithm": "em", "n_init": 1, "tol": 0}


def _in_r(x: Array, *job: object) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        x.T.astype(float).tofile(path := Path(folder, "numbers"))
        command = ["Rscript", Path(__file__).with_name("tables.R"), path, len(x), *job]
        printed = subprocess.check_output(list(map(str, command)), text=True)
    return [float(word.replace("NA", "nan")) for word in printed.split()]


def _items(shape: Shape, n_levels: int, missing: float) -> Array:
    rng = np.random.default_rng(list(shape))
    ladders = rng.dirichlet(np.full(n_levels, 2.0), (shape.k, shape.d)).cumsum(axis=-1)
    x = (rng.random((*shape[:2], 1)) > ladders[rng.integers(shape.k, size=shape.n)]).sum(axis=-1)
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def _classes(tool: str, x: Array, k: int) -> tuple[float, float, float]:
    """The seconds of one more iteration and of a default fit, and that fit's log-likelihood."""
    if tool == "latentia":
        make, endless = partial(lt.Mixture, k, "categorical"), PLAIN
    else:
        from stepmix import StepMix  # noqa: PLC0415 - each process loads one peer

        kind = ("binary" if np.nanmax(x) == 1 else "categorical") + "_nan" * int(np.isnan(x).any())
        make = partial(StepMix, k, measurement=kind, random_state=0, progress_bar=0)
        endless = {"abs_tol": 0}
    model = make().fit(x[:5000])
    few, many = (best_time(partial(make(max_iter=n, **endless).fit, x))[0] for n in (1, 51))
    return (many - few) / 50, best_time(partial(model.fit, x))[0], model.score(x) * len(x)


def latent_classes() -> None:
    row(
        ["latent classes", "one iteration", "StepMix", "default fit", "StepMix", "nats above"], True
    )
    for shape, n_levels, missing in [
        (Shape(100_000, 20, 5), 2, 0),
        (Shape(100_000, 20, 5), 4, 0),
        (Shape(100_000, 20, 5), 2, 0.1),
        (Shape(2_001, 9, 3), 3, 0),
    ]:
        x, cells = _items(shape, n_levels, missing), []
        ours, theirs = (isolated(_classes, tool, x, shape.k) for tool in ("latentia", "StepMix"))
        for job in 0, 1:
            cells += [f"{ours[job] * 1e3:.3g} ms", f"{figure(theirs[job] / ours[job])}x"]
        name = f"{shape}, {n_levels} levels" + f", {missing:.0%} missing" * (missing > 0)
        row([name, *cells, f"{ours[2] - theirs[2]:z.2f}"])


def _selection(x: Array) -> tuple[float, Array]:
    job = partial(lt.select, lt.GaussianMixture(), covariance_type=CODES)
    job(x[:300], n_components=[1, 2])
    seconds, found = best_time(partial(job, x))
    bics = np.full((len(CODES), 9), np.nan)
    for cell in found.table.filter(degenerate=False).iter_rows(named=True):
        bics[CODES.index(cell["covariance_type"]), cell["n_components"] - 1] = cell["bic"]
    return seconds, bics.ravel()


def selection() -> None:
    heading = ["K = 1 to 9 × 14 structures", "latentia", "mclust", "best BIC, below mclust's"]
    row([*heading, "candidates with a lower BIC", "with a higher"], heading=True)
    for shape, separation in [
        (Shape(10_000, 6, 4), SEPARATED),
        (Shape(10_000, 6, 5), 3.5),
        (Shape(10_000, 6, 3), OVERLAPPING),
        (Shape(500, 3, 3), 3.5),
        (Shape(50_001, 4, 6), 3.5),
    ]:
        x = mixture(shape, separation)
        (seconds, ours), (slower, *theirs) = isolated(_selection, x), _in_r(x, "mclust")
        gaps, lead = theirs - ours, np.nanmin(theirs) - np.nanmin(ours)
        cells = [f"{seconds:.2f} s", f"{figure(slower / seconds)}x", f"{lead:z.2f}"]
        row([f"{shape}, {separation:g} apart", *cells, (gaps > 1).sum(), (gaps < -1).sum()])


def _lines(shape: Shape, family: str) -> Array:
    """The response, the failures of a binomial one, and the predictors."""
    rng = np.random.default_rng(list(shape))
    x, z = rng.normal(size=shape[:2]), rng.integers(shape.k, size=shape.n)
    slopes = rng.normal(0, 0.7 / np.sqrt(shape.d), (shape.k, shape.d))
    line = np.linspace(-1, 1, shape.k)[z] + np.vecdot(slopes[z], x)
    if family == "gaussian":
        y = rng.normal(line, 0.4)
    elif family == "poisson":
        y = rng.poisson(np.exp(line + 2))
    else:
        y = rng.binomial(TRIALS, 1 / (1 + np.exp(-1.5 * line)))
    return np.column_stack([y, TRIALS - y, x])


def _regression(table: Array, k: int, family: str) -> tuple[float, float]:
    y = table[:, : 1 + (family == "binomial")]
    job = partial(lt.RegressionMixture(k, family).fit, table[:, 2:], y)
    job()
    seconds, model = best_time(job)
    return seconds, model.log_likelihood_


def regressions() -> None:
    row(["default fits of regressions", "latentia", "flexmix", "nats above flexmix"], heading=True)
    for shape in Shape(1_000, 2, 2), Shape(10_000, 5, 3), Shape(100_001, 9, 4):
        for family in "gaussian", "poisson", "binomial":
            table = _lines(shape, family)
            ours = isolated(_regression, table, shape.k, family)
            theirs = _in_r(table, "flexmix", family, shape.k)
            cells = [f"{figure(ours[0] * 1e3)} ms", f"{figure(theirs[0] / ours[0])}x"]
            row([f"{shape}, {family}", *cells, f"{ours[1] - theirs[1]:z.2f}"])


def _iterations(x: Array, k: int, kind: str) -> float:
    model = lt.GaussianMixture(k, covariance_type=kind, max_iter=N_ITER, **PLAIN).fit(x[:5000])
    return best_time(partial(model.fit, x))[0] / N_ITER


def missing_cells() -> None:
    kinds = ["full", "tied", "diag"]
    row(["one iteration with 10% missing, and over a complete one", *kinds], heading=True)
    for shape in (
        Shape(100_000, 10, 5),
        Shape(10_000, 10, 3),
        Shape(500_001, 10, 8),
        Shape(30_001, 30, 4),
    ):
        x = mixture(shape, 2 * OVERLAPPING)
        holed = np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)
        times = ([isolated(_iterations, v, shape.k, kind) for v in (holed, x)] for kind in kinds)
        row([shape, *(f"{a * 1e3:.2g} ms, {figure(a / b)}x" for a, b in times)])
