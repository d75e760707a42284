"""One sorted table with columns for every model, and two models of a user's own."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import logsumexp

import latentia as lt

N_ROWS, LITTLE_NOISE = 12_000, {"weights": [np.nan, np.nan, 0.01]}


@cache
def survey():
    """Sorted by its hidden group. One category and all the missing cells come late."""
    rng = np.random.default_rng(0)
    z = np.sort(rng.random(N_ROWS) < 0.4).astype(int)
    price, factor = rng.normal(size=(2, N_ROWS))
    state = np.cumsum(rng.random(N_ROWS) < 0.1) % 2
    colour = np.where(rng.random(N_ROWS) < 0.2 + 0.5 * z, "red", "blue").astype(object)
    colour[-3] = "amber"
    gappy = rng.normal(3 * z)
    gappy[-500::7] = np.nan
    return pl.DataFrame(
        {
            "a": rng.normal(3 * z), "b": 1e6 + rng.normal(2 * z, 1 + z), "gappy": gappy,
            "colour": list(colour), "visits": rng.poisson(1 + 4 * z),
            "spent": rng.gamma(2 + 9 * z) * (rng.random(N_ROWS) < 0.8 + 0.2 * z),
            "price": price, "sales": rng.normal(np.where(z, 3 + 2 * price, -price)),
            "lean": rng.normal(z), "w": rng.integers(3, size=N_ROWS) * (np.arange(N_ROWS) > 1500),
            "known": np.where(rng.random(N_ROWS) < 0.01, z, -1),
            "level": rng.normal(3 * state), "id": [f"p{i // 70}" for i in range(N_ROWS)],
            **{f"f{j}": rng.normal(factor * (1 + j)) for j in range(4)},
        }
    )  # fmt: skip


# Each has its estimator, its columns and its arguments to fit.
CASES = {
    "gaussian": (lt.GaussianMixture(2), ["a", "b"], {}),
    "missing": (lt.GaussianMixture(2, covariance_type="VEV"), ["a", "b", "gappy"], {}),
    "prior": (lt.GaussianMixture(2, prior="default"), ["a", "b"], {}),
    "noise": (lt.GaussianMixture(2, noise=True, fixed=LITTLE_NOISE), ["a", "b"], {}),
    "weights": (lt.GaussianMixture(2), ["a", "b", "w"], {"sample_weight": "w"}),
    "labels": (lt.GaussianMixture(2), ["a", "known"], {"labels": "known"}),
    "covariates": (lt.GaussianMixture(2), ["a", "lean"], {"covariates": ["lean"]}),
    "mixed": (lt.Mixture(2, {"visits": "poisson"}), ["a", "colour", "visits"], {}),
    "codes": (lt.Mixture(2, {"visits": "categorical"}), ["a", "b", "visits"], {}),
    "student": (lt.Mixture(2, lt.StudentT(df=5)), ["a", "b"], {}),
    "scoring": (lt.Mixture(2, "negative_binomial", fixed={"visits.size": [5, 50]}), ["visits"], {}),
    "zeros": (lt.Mixture(2, "gamma", zero_inflated=True), ["spent"], {}),
    "regression": (lt.RegressionMixture(2), ["price", "sales"], {"y": "sales"}),
    "counts": (lt.RegressionMixture(2, "poisson"), ["price", "visits"], {"y": "visits"}),
    "factors": (lt.FactorAnalysis(1), ["f0", "f1", "f2", "f3"], {}),
    "gappy factors": (lt.PPCA(1), ["f0", "f1", "f2", "gappy"], {}),
    "chain": (lt.HiddenMarkovModel(2), ["level", "id"], {"sequences": "id"}),
    "lengths": (lt.HiddenMarkovModel(2), ["level"], {"lengths": [5000, 1, 2999] + [40] * 100}),
}  # fmt: skip


def log_terms(params, x):
    z = (np.asarray(x, float).reshape(-1) - params["mean"][:, None]) / params["sd"]
    return np.log(params["share"][:, None] / params["sd"]) - z**2 / 2 - np.log(2 * np.pi) / 2


class Pair(lt.Model):
    constraints = {"share": lt.simplex, "sd": lt.positive}
    rowwise = True

    def initialize(self, data, rng):
        x = np.asarray(data, float).reshape(-1)
        return {"share": np.full(2, 0.5), "mean": np.sort(rng.choice(x, 2)), "sd": x.std()}

    def e_step(self, params, data):
        x, terms = np.asarray(data, float).reshape(-1), log_terms(params, data)
        r = np.exp(terms - (scores := logsumexp(terms, axis=0)))
        return {"n": r.sum(axis=1), "x": r @ x, "xx": x @ x}, scores.sum()

    def m_step(self, statistics, params):
        n, mean = statistics["n"], statistics["x"] / statistics["n"]
        sd = np.sqrt((statistics["xx"] - n @ mean**2) / n.sum())
        return {"share": n / n.sum(), "mean": mean, "sd": sd}


class JointPair(lt.JointModel):
    latent, constraints, initialize = lt.Discrete(2), Pair.constraints, Pair.initialize

    def log_joint(self, params, data, z):
        return log_terms(params, data)[z]


START = {"share": np.full(2, 0.5), "mean": np.array([-1.0, 2.0]), "sd": 2.0}
