"""A user's item-response model on JAX: whole fits, with their compiling, against R's mirt."""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
lazy import jax

import latentia as lt
from benchmarks.measure import figure, isolated, peak_memory, row
from benchmarks.peers import has_r_package
from benchmarks.problems import Array

BLOCK = 10_000  # people, so that making the table takes no more memory than holding it
R_PROGRAM = """suppressMessages(library(mirt)); y <- read.csv("{}", header = FALSE)
seconds <- min(replicate(3, system.time(fit <<- mirt(y, 1, "2PL", verbose = FALSE))[[3]]))
cat(seconds, format(logLik(fit), digits = 12))"""


class TwoParameter(lt.JointModel):
    backend, latent = "jax", lt.Continuous()

    def initialize(self, right: Array, rng: np.random.Generator) -> dict[str, Array]:
        return {"slope": np.ones(right.shape[1]), "ease": np.zeros(right.shape[1])}

    def log_joint(self, params: dict[str, Any], right: Any, z: Any) -> Any:
        odds = params["ease"] + z[:, None] * params["slope"]
        prior = -(z**2 + np.log(2 * np.pi)) / 2
        return prior + jax.nn.log_sigmoid((2 * right - 1) * odds).sum(axis=1)


def answers(n_people: int, n_items: int) -> Array:
    rng, right = np.random.default_rng(0), np.empty((n_people, n_items))
    slopes, eases = rng.lognormal(0, 0.3, n_items), rng.normal(size=n_items)
    for block in np.split(right, n_people // BLOCK):
        block[:] = rng.logistic(size=block.shape) < rng.normal(size=(BLOCK, 1)) * slopes + eases
    return right


def _ours(n_people: int, n_items: int) -> tuple[float, float, float, float]:
    """The first fit of a process, which has already imported JAX."""
    right, _ = answers(n_people, n_items), jax.__version__
    start = time.perf_counter()
    fit = lt.fit(TwoParameter(), right)
    fitted = time.perf_counter()
    fit.standard_errors()
    return fitted - start, time.perf_counter() - fitted, peak_memory(), fit.log_likelihood


def _mirt(n_people: int, n_items: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "answers.csv"), answers(n_people, n_items), "%d", ",")
        program = ["Rscript", "-e", R_PROGRAM.format(path)]
        return list(map(float, subprocess.check_output(program).split()))


def against_mirt() -> None:
    row(["people × items", "fit", "errors", "peak, MB", "mirt's fit", "our lead, nats"], True)
    for size in (20_000, 40), (20_000, 250), (1_000_000, 40):
        fit, errors, peak, height = isolated(_ours, *size)
        compared = ["", ""]
        if size == (20_000, 40) and has_r_package("mirt"):
            seconds, its_height = _mirt(*size)
            compared = [f"{seconds:.1f} s", f"{height - its_height:z.3f}"]
        shape = " × ".join(f"{own:,}" for own in size)
        row([shape, f"{fit:.1f} s", f"{errors:.1f} s", figure(peak), *compared])
