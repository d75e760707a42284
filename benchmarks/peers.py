"""Plain EM iterations from a given start, in each tool."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import best_time, watch_memory
from benchmarks.problems import Array, Start


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The growth of the process's peak memory."""
    means: Array


def start_arguments(start: Start) -> dict[str, object]:
    return {
        "n_components": len(start.weights),
        "covariance_type": start.kind,
        "weights_init": start.weights,
        "means_init": start.means,
        "precisions_init": start.precisions,
    }


def _latentia(x: Array, start: Start, n_iter: int) -> Array:
    from latentia import GaussianMixture

    settings = start_arguments(start)
    return GaussianMixture(algorithm="em", tol=0, max_iter=n_iter, **settings).fit(x).means_


def _scikit_learn(x: Array, start: Start, n_iter: int) -> Array:
    from sklearn.mixture import GaussianMixture

    settings = start_arguments(start)
    return GaussianMixture(reg_covar=0, tol=0, max_iter=n_iter, **settings).fit(x).means_


def _pomegranate(x: Array, start: Start, n_iter: int) -> Array:
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    pairs = zip(start.means, start.covariances, strict=True)
    parts = [Normal(torch.tensor(mean), torch.tensor(covariance)) for mean, covariance in pairs]
    model = GeneralMixtureModel(parts, priors=torch.tensor(start.weights), check_data=False)
    rows = torch.from_numpy(x)
    for _ in range(n_iter):
        model.summarize(rows)
        model.from_summaries()
    return np.array([part.means.numpy() for part in parts])


def _gmmx(x: Array, start: Start, n_iter: int) -> Array:
    from gmmx import EMFitter, GaussianMixtureModelJax

    weights, means, covariances = (part.astype(np.float32) for part in start[:3])
    model = GaussianMixtureModelJax.from_squeezed(means, covariances, weights)
    fitted = EMFitter(max_iter=n_iter, tol=0, reg_covar=0).fit(x.astype(np.float32), model).gmm
    return np.asarray(fitted.means_numpy, float)


def _mclust(x: Array, start: Start, n_iter: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "numbers")
        np.concatenate([x.T, *start[:3]], axis=None).tofile(path)
        sizes = map(str, (*x.shape, len(start.weights), n_iter))
        command = ["Rscript", str(Path(__file__).with_name("mclust.R")), str(path), *sizes]
        seconds, megabytes, *means = map(float, subprocess.check_output(command).split())
    return Run(seconds, megabytes, np.reshape(means, start.means.shape))


_IN_PYTHON: dict[str, Callable[[Array, Start, int], Array]] = {
    "latentia": _latentia,
    "scikit-learn": _scikit_learn,
    "pomegranate": _pomegranate,
    "gmmx": _gmmx,
}


def available() -> list[str]:
    found = ["latentia", "scikit-learn", *filter(find_spec, ["pomegranate", "gmmx"])]
    return found + ["mclust"] * has_r_package("mclust")


def has_r_package(name: str) -> bool:
    probe = ["Rscript", "-e", f"library({name})"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def iterate(tool: str, x: Array, start: Start, n_iter: int) -> Run:
    """One whole call, with its checks and copies, but without imports or compiling."""
    if tool == "mclust":
        return _mclust(x, start, n_iter)
    job = _IN_PYTHON[tool]
    job(x[: 40 * len(start.weights) * x.shape[1]][: len(x) // 4], start, 1)
    megabytes = watch_memory()
    if tool == "gmmx":  # it compiles again for each size and each number of iterations
        job(x, start, n_iter)
    seconds, means = best_time(lambda: job(x, start, n_iter))
    return Run(seconds, megabytes(), means)
