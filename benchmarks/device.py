"""One E-step of a Gaussian mixture on JAX's default device, beside PyTorch and pomegranate.

Run it as `python benchmarks/device.py [ROWS]`. It loads the pass's one file and not the package,
so it needs only Python 3.12, JAX, SciPy and PyTorch. Every tool reads and computes in float64.
"""

import math
import os
import runpy
import statistics
import sys
import time
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # which leaves PyTorch room

import jax
import numpy as np
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

PASS = Path(__file__).parents[1] / "src/latentia/data/device_pass.py"
SHAPES = [(4, 8, "full"), (16, 16, "full"), (64, 16, "full"), (16, 16, "diag")]  # d, K
CHECKED_ROWS = 300_007
TORCH_CELLS = 1 << 20, 1 << 22, 1 << 25, 1 << 28  # the best of these tiles is reported
PLACE = "cuda" if torch.cuda.is_available() else "cpu"

sums = runpy.run_path(str(PASS))["sums"]


def problem(n, d, k, kind, offset=0.0):
    """Rows, and the shares, means, whiteners and covariances of groups that overlap."""
    rng = np.random.default_rng(0)
    means, roots = offset + rng.normal(size=(k, d)) * 2 / d**0.5, rng.normal(size=(k, d, d))
    covariances = np.eye(d) + roots @ roots.mT / d**2
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    if kind == "diag":
        covariances = covariances.diagonal(0, 1, 2).copy()
        whiteners = covariances**-0.5
    x = rng.standard_normal((n, d))
    x += means[rng.integers(k, size=n)]
    return x, rng.dirichlet(np.full(k, 20)), means, whiteners, covariances


def by_numpy(x, shares, means, covariances):
    x = x.astype(np.float64)
    pairs = zip(means, covariances, strict=True)
    joint = np.log(shares)[:, None] + [multivariate_normal(*pair).logpdf(x) for pair in pairs]
    r = np.exp(joint - (heights := logsumexp(joint, axis=0)))
    pairs = list(zip(r, means, strict=True))
    scatter = np.array([(x - mean).T * own @ (x - mean) for own, mean in pairs])
    scatter = scatter if covariances.ndim == 3 else scatter.diagonal(0, 1, 2)
    return heights.sum(), r.sum(axis=1), np.array([own @ (x - m) for own, m in pairs]), scatter


def by_torch(x, shares, means, whiteners, cells):
    shares, means, whiteners = (torch.tensor(a, device=PLACE) for a in (shares, means, whiteners))
    is_full, totals = whiteners.ndim == 3, [0, 0, 0, 0]
    scales = whiteners.diagonal(0, 1, 2) if is_full else whiteners
    peaks = shares.log() + scales.log().sum(1) - x.shape[1] / 2 * math.log(2 * math.pi)
    for tile in x.split(cells // means.numel()):
        centred = tile - means[:, None]
        white = centred @ whiteners.mT if is_full else centred * whiteners[:, None]
        joint = peaks[:, None] - 0.5 * white.square().sum(2)
        r = (joint - (heights := joint.logsumexp(0))).exp()
        weighted = r[..., None] * centred
        if is_full:  # one product for each component, which cuBLAS can split along the rows
            scatter = torch.stack([a.T @ b for a, b in zip(weighted, centred, strict=True)])
        else:
            scatter = (weighted * centred).sum(1)
        parts = heights.sum(), r.sum(1), weighted.sum(1), scatter
        totals = [total + part for total, part in zip(totals, parts, strict=True)]
    return [total.cpu().numpy() for total in totals]


def pomegranate_pass(x, shares, means, covariances):
    from pomegranate.distributions import Normal  # noqa: PLC0415
    from pomegranate.gmm import GeneralMixtureModel  # noqa: PLC0415

    kind = "full" if covariances.ndim == 3 else "diag"
    pairs = zip(torch.tensor(means), torch.tensor(covariances), strict=True)
    parts = [Normal(*pair, covariance_type=kind, check_data=False) for pair in pairs]
    model = GeneralMixtureModel(parts, priors=torch.tensor(shares), check_data=False).to(PLACE)
    return lambda: [model.summarize(x).item()]


def timed(job):
    """The median of five runs in milliseconds, after one that warms up, and that one's result."""
    result, times = job(), []
    for _ in range(5):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times), result


def error(found, expected):
    """The largest relative error in norm, of the results that both give."""
    pairs = zip(found, expected, strict=False)
    return np.max([np.linalg.norm(own - other) / np.linalg.norm(other) for own, other in pairs])


def on_device(x):
    with jax.enable_x64(True):
        return jax.device_put(x)


def check():
    print("| columns | K | covariance | rows' type | offset | error against SciPy |")
    print("|---" * 6 + "|")
    for shape in SHAPES:
        for dtype, offset in ("float64", 0), ("float64", 1e9), ("float32", 1e4):
            x, shares, means, whiteners, covariances = problem(CHECKED_ROWS, *shape, offset)
            found = sums(on_device(x := x.astype(dtype)), shares, means, whiteners)
            worst = error(found, by_numpy(x, shares, means, covariances))
            print("", *shape, dtype, f"{offset:g}", f"{worst:.0e}", "", sep=" | ", flush=True)
            assert worst < 1e-10


def race(n):
    print(f"\nMilliseconds for {n:,} rows\n")
    print("| columns | K | covariance | first call | latentia | PyTorch | pomegranate |")
    print("|---" * 7 + "|")
    for shape in SHAPES:
        x, shares, means, whiteners, covariances = problem(n, *shape)
        ours = partial(sums, on_device(x).block_until_ready(), shares, means, whiteners)
        start = time.perf_counter()
        ours()
        first, rows = 1000 * (time.perf_counter() - start), torch.tensor(x, device=PLACE)
        plain = partial(by_torch, rows, shares, means, whiteners)
        tools = [[ours], [partial(plain, cells) for cells in TORCH_CELLS]]
        if find_spec("pomegranate"):
            tools.append([pomegranate_pass(rows, shares, means, covariances)])
        runs = [min(map(timed, jobs), key=lambda run: run[0]) for jobs in tools]
        assert all(error(result, runs[0][1]) < 1e-6 for _, result in runs)
        print("", *shape, f"{first:.0f}", *(f"{ms:.1f}" for ms, _ in runs), "", sep=" | ")


if __name__ == "__main__":
    print(jax.devices()[0].device_kind, f"JAX {version('jax')}, PyTorch {version('torch')}\n")
    check()
    race(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
