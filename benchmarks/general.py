"""Error bars and users' own models."""

import shutil
import subprocess
import warnings
from pathlib import Path
from statistics import median

import numpy as np
from scipy.special import gammaln

import latentia as lt
from benchmarks.measure import best_time, figure, row

N_SIMULATIONS = 1000
COVERAGE = {  # rows, the first share, means and deviations
    "well identified": (1000, 0.4, [0.0, 4.0], [1.0, 1.3]),
    "overlapping heights": (1000, 0.5, [163.0, 176.0], [6.5, 7.0]),
}
# Days with 0, 1, 2, … death notices of women over 80 in The Times, 1910 to 1912.
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1.0])
NOTICES, BEST = np.arange(10.0), -1989.94586
LOG_FACTORIALS = gammaln(NOTICES + 1)


def coverage() -> None:
    names = ["share", "mean 0", "mean 1", "variance 0", "variance 1"]
    row(["95% intervals that cover", "method", *names, "withheld", "open-ended"], heading=True)
    for case, (n, share, means, deviations) in COVERAGE.items():
        truth = np.r_[share, means, np.square(deviations)]
        ends: dict[str, list[np.ndarray]] = {"information": [], "sandwich": []}
        for rng in np.random.default_rng(0).spawn(N_SIMULATIONS):
            z = (rng.random(n) > share).astype(int)
            with warnings.catch_warnings(action="ignore"):
                model = lt.GaussianMixture(2).fit(
                    rng.normal(np.take(means, z), np.take(deviations, z))
                )
            for method, found in ends.items():
                errors = model.uncertainty(method)
                both = [
                    np.concatenate([*t.values()], axis=None) for t in (errors.lower, errors.upper)
                ]
                found.append(np.delete(both, 1, axis=1))
        for method, found in ends.items():
            lower, upper = np.moveaxis(found, 1, 0)
            rates = ((lower < truth) & (truth < upper)).sum(axis=0) / (lower < upper).sum(axis=0)
            is_open = np.isinf(upper - lower) | ((lower == 0) & (upper == 1))
            rates = [*rates, np.isnan(lower).mean(), is_open.mean()]
            row([case, method, *(f"{rate:.1%}" for rate in rates)])


class TwoPoissons(lt.Model):
    constraints = {"shares": lt.simplex, "rates": lt.positive}

    def e_step(self, params, days):
        rates = params["rates"][:, None]
        joint = params["shares"][:, None] * np.exp(NOTICES * np.log(rates) - rates - LOG_FACTORIALS)
        chances = joint.sum(axis=0)
        members = joint * days / chances
        return {"days": members.sum(axis=1), "notices": members @ NOTICES}, days @ np.log(chances)

    def m_step(self, statistics, params):
        days = statistics["days"]
        return {"shares": days / days.sum(), "rates": statistics["notices"] / days}


class TwoPoissonsWithQ(TwoPoissons):
    def q(self, params, statistics):
        per_day = np.log(params["shares"]) - params["rates"]
        return statistics["days"] @ per_day + statistics["notices"] @ np.log(params["rates"])


def _squarem(starts: np.ndarray) -> np.ndarray | None:
    """EM steps, and the log-likelihood reached, for each start."""
    script = ["Rscript", str(Path(__file__).with_name("squarem.R")), *map(str, starts.ravel())]
    run = shutil.which("Rscript") and subprocess.run(script, capture_output=True)
    return (
        np.array(run.stdout.split(), float).reshape(-1, 2) if run and not run.returncode else None
    )


def own_model() -> None:
    draws = np.random.default_rng(0).uniform([0.05, 0.2, 0.2], [0.95, 6, 6], (100, 3))
    starts = [{"shares": np.array([p, 1 - p]), "rates": np.array(rates)} for p, *rates in draws]
    runs = {"R's SQUAREM": _squarem(draws)}
    for name, model, algorithm in [
        ("latentia, with q", TwoPoissonsWithQ(), "auto"),
        ("latentia, without q", TwoPoissons(), "auto"),
        ("latentia, gradient", TwoPoissonsWithQ(), "gradient"),
        ("plain EM", TwoPoissons(), "em"),
    ]:
        fits = [lt.fit(model, DAYS, start, algorithm) for start in starts]
        runs[name] = np.array([(fit.n_passes, fit.log_likelihood) for fit in fits])
    row(["E-steps from 100 starts", "median", "most", "reach the maximum"], heading=True)
    for name, run in runs.items():
        if run is not None:
            reached = (run[:, 1] > BEST - 1e-3).sum()
            row([name, figure(median(run[:, 0])), figure(run[:, 0].max()), reached])

    model, n_iter = TwoPoissons(), 2000

    def bare() -> None:
        params = starts[0]
        for _ in range(n_iter):
            params = model.m_step(model.e_step(params, DAYS)[0], params)

    whole = best_time(lambda: lt.fit(model, DAYS, starts[0], "em", tol=0, max_iter=n_iter))[0]
    print(
        f"\nThe engine adds {(whole - best_time(bare)[0]) / n_iter * 1e6:.1f} µs to an iteration."
    )
