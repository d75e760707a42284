"""A whole latent class analysis against StepMix, and the coverage of `lt.relate`."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import expit
lazy from stepmix import StepMix

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, row

SIZES = range(1, 9)


def answers(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Four classes that answer 20 binary items, and an outcome."""
    rng = np.random.default_rng(seed)
    z = rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])
    return rng.binomial(1, rng.uniform(0.15, 0.85, (4, 20))[z]), rng.normal(z)


def _ours(items: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    found = lt.select(lt.Mixture(families="categorical"), items, n_components=SIZES)
    table = found.fit_table()
    found.best_.residuals(items)
    lt.relate(found.best_, items, outcome=outcome)
    return np.array(table["log_likelihood"])


def _stepmix(items: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """It has no residuals, so NumPy finds them. Its outcome gets no errors."""
    make = partial(StepMix, measurement="binary", n_init=20, random_state=0, progress_bar=0)
    fits = [make(k).fit(items) for k in SIZES]
    table = [(own.score(items), own.bic(items), own.relative_entropy(items)) for own in fits]
    best = fits[np.argmin([line[1] for line in table])]
    chances, seen = best.predict_proba(items), np.eye(2)[items.T]
    rates = seen.mT @ chances / chances.sum(axis=0)
    for i, j in combinations(range(len(seen)), 2):
        expected = rates[i] * chances.sum(axis=0) @ rates[j].T
        ((seen[i].T @ seen[j] - expected) ** 2 / expected).sum()
    steps = {"structural": "gaussian_unit", "n_steps": 3, "correction": "BCH"}
    make(best.n_components, **steps).fit(items, outcome[:, None])
    return len(items) * np.array([line[0] for line in table])


def _timed(tool: str) -> tuple[float, np.ndarray]:
    if tool == "latentia":
        _ours(*answers(300))
    return best_time(partial(_ours if tool == "latentia" else _stepmix, *answers(5_000)), 5)


def against_stepmix() -> None:
    row(["latentia", "StepMix", "ratio", "our lead at each K, nats"], True)
    (ours, heights), (theirs, others) = (isolated(_timed, own) for own in ("latentia", "StepMix"))
    leads = ", ".join(f"{lead:z.1f}" for lead in heights - others)
    row([f"{ours:.2f} s", f"{theirs:.0f} s", f"{figure(theirs / ours)}x", leads])


def coverage(n_tables: int = 1000, n: int = 1000) -> None:
    """Two classes in six binary items, with an entropy of about 0.6."""
    truth = {"mean 0": 0, "mean 1": 2, "probability 0": 0.2, "probability 1": 0.7, "log odds": 0.8}
    found, entropies = [], []
    for seed in range(n_tables):
        rng = np.random.default_rng(seed)
        age = rng.normal(size=n)
        z = rng.random(n) < expit(0.8 * age)
        items = rng.binomial(1, np.where(z, 0.725, 0.275)[:, None], (n, 6))
        model = lt.Mixture(2, "categorical").fit(items)
        entropies.append(model.fit_statistics(items)["entropy"])
        means = lt.relate(model, items, outcome=rng.normal(2.0 * z))
        votes = lt.relate(model, items, outcome=rng.random(n) < 0.2 + 0.5 * z)
        odds = lt.relate(model, items, covariates=age[:, None])
        parts = zip(
            (means.means, means.lower, means.upper),
            (votes.probabilities, votes.lower, votes.upper),
            np.log([odds.odds_ratios, odds.lower, odds.upper]),
            strict=True,
        )
        found.append([[*mean, *vote[:, 1], log[1, 1]] for mean, vote, log in parts])
    print(f"The mean entropy is {np.mean(entropies):.2f}.\n")
    row(["estimate", "truth", "mean", "its error", "coverage"], True)
    for (name, true), (estimates, lower, upper) in zip(
        truth.items(), np.array(found).T, strict=True
    ):
        mean, error = estimates.mean(), estimates.std() / n_tables**0.5
        share = np.mean((lower <= true) & (true <= upper))
        row([name, true, f"{mean:z.3f}", f"{error:.3f}", f"{share:.1%}"])
