"""One small table, and a model of it for each option of the table of combinations."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import latentia as lt

N_UNITS, N_STEPS = 24, 8
TIGHT = {"tol": 1e-6, "n_jobs": 1}


def table(seed=0):
    """Groups that are so far apart that every search finds the same maximum."""
    rng, n = np.random.default_rng(seed), N_UNITS * N_STEPS
    unit, step = np.divmod(np.arange(n), N_STEPS)
    moves = rng.random((N_UNITS, N_STEPS)) < np.r_[0.5, [0.3] * (N_STEPS - 1)]
    state, group = moves.cumsum(axis=1).ravel() % 2, unit % 3 == 0
    x, e, f, g = rng.normal(size=(4, n))
    decay = np.triu(0.7 ** abs(step[:N_STEPS] - step[:N_STEPS, None]))
    level = (rng.normal(size=(N_UNITS, N_STEPS)) @ decay).ravel()
    offset, mean = rng.normal(0, 0.3, n), np.exp(2 + 3 * state + 0.2 * x)
    first, second = rng.random((2, n)) < np.where(state, 0.85, 0.15)
    columns = {
        "id": unit,
        "step": step,
        "time": step + (step > unit % N_STEPS),
        "x": x,
        "age": rng.normal(size=N_UNITS)[unit],
        "offset": offset,
        "share": rng.uniform(1, 3, N_UNITS)[unit],
        "school": unit // 2,
        "region": unit % 4 // 2,
        "a": 8 * state + e,
        "b": 6 * state + f + 0.5 * e,
        "y": 10 * state + 0.5 * x + e,
        "of_group": 12 * group + 0.5 * x + e + 1.5 * rng.normal(size=N_UNITS)[unit],
        "visits": rng.negative_binomial(5, 5 / (5 + mean * np.exp(offset))) * 1.0,
        "catch": rng.poisson(4 + 20 * state) * (rng.random(n) < 0.7) * 1.0,
        "skewed": 12 * state + 1.5 * abs(e) + 0.7 * f,
        "peaks": 40 * state + 8 * (g > 0) + e,
        "seen": level + 0.7 * e,
        "also_seen": 0.8 * level + 0.7 * f,
        "first": np.where(first, "yes", "no"),
        "second": np.where(np.where(g > 0.5, first, second), "yes", "no"),
    }
    return pd.DataFrame(columns)


ROWS = table()


def in_parts():
    """Limits so low that the rows are several chunks, and more than their sample."""
    return patch.multiple("latentia.data.chunks", CHUNK_CELLS=200, SAMPLE_ROWS=130)


@dataclass(frozen=True, eq=False)
class Case:
    """An estimator, the columns of its X, and the keywords of `fit`, which name columns too."""

    kind: Any
    settings: dict
    columns: list
    sides: dict = field(default_factory=dict)
    held: str = "means"
    """A parameter to fix."""

    @property
    def modelled(self):
        return np.ravel(self.sides.get("y", self.columns)).tolist()

    @property
    def has_errors(self):
        """To compare. Those of a JAX model would each be compiled, which takes seconds."""
        return self.kind not in (lt.BayesianGaussianMixture, Compiled)

    def given(self, rows, **sides):
        named = [name for own in (self.sides | sides).values() for name in np.ravel(own).tolist()]
        return rows[list(dict.fromkeys([*self.columns, *named]))]

    def new(self, **settings):
        return self.kind(**TIGHT | self.settings | settings)

    def fit(self, X, settings=(), **sides):
        return self.new(**dict(settings)).fit(X, **self.sides | sides)

    def fit_rows(self, rows, settings=(), **sides):
        return self.fit(self.given(rows, **sides), settings, **sides)

    def result(self, model):
        return model.result_

    def estimates(self, model):
        result = self.result(model)
        return result.target.publish(result.params)

    def scores(self, model, X, **sides):
        return np.asarray(model.score_samples(X, self.sides.get("y"), **sides))

    def probabilities(self, model, X):
        return model.predict_proba(X, self.sides.get("y"))


class OnDevice(Case):
    def given(self, rows, **sides):
        with jax.enable_x64(True):
            return jnp.asarray(rows[self.columns].to_numpy())

    def fit(self, X, settings=(), **sides):
        with in_parts():
            return super().fit(X, settings, **sides)

    def fit_rows(self, rows, settings=(), **sides):
        return self.fit(self.given(rows), settings, **{side: rows[n] for side, n in sides.items()})


class Own(Case):
    def new(self):
        """There is no estimator, so any method would be its fit's."""
        return plain(self)

    def fit(self, X, settings=(), **sides):
        start = {"share": [0.6, 0.4], "mean": [1.0, 9.0], "sd": 2.0}
        return lt.fit(self.kind(), X, start, **TIGHT | self.sides | sides | dict(settings))

    def result(self, model):
        return model

    def scores(self, model, X):
        return model.posterior(X).row_scores

    def probabilities(self, model, X):
        return model.posterior(X).probabilities


class TwoGroups(lt.JointModel):
    latent, constraints, xp = lt.Discrete(2), {"share": lt.simplex, "sd": lt.positive}, np

    def log_latent(self, params, rows, z):
        return self.xp.log(params["share"][z]) + self.xp.zeros(len(rows["of_group"]))

    def log_joint(self, params, rows, z):
        xp, y = self.xp, self.xp.asarray(rows["of_group"])
        misfit = (xp.nan_to_num(y) - params["mean"][z]) / params["sd"]
        given = -(misfit**2) / 2 - xp.log(params["sd"] * np.sqrt(2 * np.pi))
        return self.log_latent(params, rows, z) + given * ~xp.isnan(y)


class Compiled(TwoGroups):
    backend, xp = "jax", jnp


def mixture(columns, sides=None, held="means", **settings):
    return Case(lt.Mixture, {"n_components": 2, **settings}, columns, sides or {}, held)


def regression(y, sides=None, kind=lt.RegressionMixture, **settings):
    return Case(
        kind, {"n_components": 2, **settings}, ["x"], {"y": y, **(sides or {})}, "intercept"
    )


def chain(columns, sides=None, held="means", **settings):
    sides = {"sequences": "id", **(sides or {})}
    return Case(lt.HiddenMarkovModel, {"n_components": 2, **settings}, columns, sides, held)


def switching(y):
    return regression(y, {"sequences": "id"}, lt.SwitchingRegression, lags=1)


BY_SUBJECT = {"subjects": "id"}
CASES = {
    "`subjects`": mixture(["of_group", "x"], BY_SUBJECT),
    "random effects": regression("of_group", BY_SUBJECT, random=["intercept"]),
    "`common`, `equal_scale`, `degree`": regression(
        "y", common=["x^2"], equal_scale=True, degree={"x": 2}
    ),
    "negative binomial regression, `offset`": regression(
        "visits", {"offset": "offset"}, family="negative_binomial"
    ),
    "`clusters`, `strata`": mixture(["a", "b"], {"clusters": "school", "strata": "region"}),
    "sampling weights": mixture(["a", "b"], {"sample_weight": "share"}),
    "joint categorical columns": mixture(
        ["a", "first", "second"], families={"a": "gaussian", ("first", "second"): "categorical"}
    ),
    "skew-normal": mixture(["skewed"], held="mean", families="skew_normal"),
    "chain: `covariates`": chain(["a"], {"covariates": "x"}),
    "chain: `start_covariates`": chain(["a"], {"start_covariates": "age"}),
    "chain: stationary start": chain(["a"], initial="stationary"),
    "chain: `n_mix`": chain(["peaks"], n_mix=2),
    "chain: `zero_inflated`": chain(["catch"], held="rate", families="poisson", zero_inflated=True),
    "chain: `time`": chain(["a"], {"time": "time"}),
    "`SwitchingRegression`: `lags`": switching("y"),
    "`SwitchingRegression`: several responses": switching(["a", "b"]),
    "`StateSpaceModel`": Case(
        lt.StateSpaceModel, {}, ["seen", "also_seen"], {"sequences": "id"}, "mean"
    ),
    "`BayesianGaussianMixture`": Case(lt.BayesianGaussianMixture, {"n_components": 2}, ["a", "b"]),
    "a JAX array as X": OnDevice(lt.GaussianMixture, {"n_components": 2}, ["a", "b"]),
    "`JointModel` on JAX": Own(Compiled, {}, ["of_group"], held="mean"),
    "`JointModel` with `subjects`": Own(TwoGroups, {}, ["of_group"], BY_SUBJECT, "mean"),
}


@cache
def plain(case):
    """Its fit to the table as it is, which no test may change."""
    return case.fit_rows(ROWS)
