"""Two groups from every family, and each model's density written with SciPy alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import log_softmax, logsumexp

import latentia as lt

A = np.array
SPREADS = A([[[1.0, 0.5], [0.5, 1.0]], [[1.5, -0.4], [-0.4, 0.6]]])
CENTRES = A([[0.0, 1.0], [4.0, 4.0]])


class Case(NamedTuple):
    families: Any
    truth: dict[str, Any]
    draw: Callable[..., dict[str, Any]]
    """From the truth, each row's group and a generator to columns."""
    log_density: Callable[..., Any]
    """From parameters, one component's number and the rows."""
    can: tuple[str, ...] = ("noise",)
    response: str | None = None


def columnwise(family, law, can=("noise", "zeros"), **truth):
    """Two columns, "a" and "b". `law` makes a SciPy distribution from named parameters."""

    def of(params, column, k):
        return law(**{name: np.asarray(params[f"{column}.{name}"])[k] for name in truth})

    def log_density(params, k, rows):
        laws = {column: of(params, column, k) for column in "ab"}
        logs = [(getattr(d, "logpmf", None) or d.logpdf)(rows[c]) for c, d in laws.items()]
        return np.nansum(logs, axis=0)

    return Case(
        family,
        {f"{column}.{name}": A(values) for column in "ab" for name, values in truth.items()},
        lambda truth, z, rng: {c: of(truth, c, z).rvs(len(z), random_state=rng) for c in "ab"},
        log_density,
        can,
    )


def joint(family, names, law, truth, forward=lambda x: x, can=("noise",)):
    def draw(truth, z, rng):
        both = [law(*(truth[n][k] for n in truth)).rvs(len(z), random_state=rng) for k in (0, 1)]
        x = np.where(z[:, None], both[1], both[0])
        return dict(zip("ab", (np.exp(x) if forward is np.log else x).T, strict=True))

    def log_density(params, k, rows):
        centre, spread, *rest = (params[name][k] for name in names)
        x = forward(rows[["a", "b"]].to_numpy(float))
        logs = -np.nansum(x, axis=1) * (forward is np.log)
        for seen in A([[True, True], [True, False], [False, True]]):
            if (own := (~np.isnan(x) == seen).all(axis=1)).any():
                marginal = law(centre[seen], spread[np.ix_(seen, seen)], *rest)
                logs[own] += marginal.logpdf(x[own][:, seen])
        return logs

    return Case(family, dict(zip(names, truth, strict=True)), draw, log_density, can)


LEVELS = ["high", "low", "mid"]
CATEGORICAL = Case(
    "auto",
    {f"{c}.probabilities": A([[0.75, 0.15, 0.1], [0.1, 0.2, 0.7]]) for c in "abcd"},
    lambda truth, z, rng: {
        name[0]: A(LEVELS)[(rng.random((len(z), 1)) > p[z].cumsum(1)).sum(1)]
        for name, p in truth.items()
    },
    lambda params, k, rows: sum(
        np.log(rows[c].map(dict(zip(LEVELS, params[f"{c}.probabilities"][k], strict=True)))).fillna(
            0
        )
        for c in "abcd"
    ).to_numpy(),
    (),
)
BERNOULLI = Case(
    "bernoulli",
    {f"{c}.probability": A([0.15, 0.8]) for c in "abcde"},
    lambda truth, z, rng: {name[0]: rng.binomial(1, p[z]) for name, p in truth.items()},
    lambda params, k, rows: np.nansum(
        [stats.bernoulli(params[f"{c}.probability"][k]).logpmf(rows[c]) for c in "abcde"], axis=0
    ),
    (),
)


def _multinomial(params, k, rows):
    """A row's seen counts, given their own total."""
    x, p = rows[list("abcd")].to_numpy(float), params["multinomial.probabilities"][k]
    seen = (~np.isnan(row) for row in x)
    return A(
        [
            stats.multinomial.logpmf(row[s], row[s].sum(), p[s] / p[s].sum()) if s.sum() > 1 else 0
            for row, s in zip(x, seen, strict=True)
        ]
    )


MULTINOMIAL = Case(
    "multinomial",
    {"multinomial.probabilities": A([[0.1, 0.2, 0.3, 0.4], [0.5, 0.2, 0.2, 0.1]])},
    lambda truth, z, rng: dict(
        zip(
            "abcd",
            rng.multinomial(rng.integers(8, 30, len(z)), truth["multinomial.probabilities"][z]).T,
            strict=True,
        )
    ),
    _multinomial,
    (),
)


def interval(family, record, ends):
    """`record` gives the columns for true values, and `ends` their intervals."""

    def draw(truth, z, rng):
        means, variances = (values.ravel()[z] for values in truth.values())
        return record(rng.normal(means, np.sqrt(variances)), rng)

    def log_density(params, k, rows):
        law = stats.norm(
            params["censored.means"][k, 0], params["censored.covariances"][k, 0, 0] ** 0.5
        )
        low, high = (np.asarray(end, float) for end in ends(rows))
        low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
        mass = np.where(low > law.mean(), law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))
        return np.log(np.where(low == high, law.pdf(low), mass))

    truth = {"censored.means": A([[0.0], [5.0]]), "censored.covariances": A([[[1.0]], [[2.0]]])}
    return Case(family, truth, draw, log_density, ())


def regression(family, law, intercept, coef, can):
    def of(params, k, rows):
        terms = np.column_stack([rows["x"], rows["kind"] == "b"])
        linear = params["intercept"][k] + (params["coef"][k] * terms).sum(axis=-1)
        return law(linear, params.get("scale", np.ones(2))[k], rows)

    def draw(truth, z, rng):
        rows = {"x": rng.uniform(0, 2, len(z)), "kind": rng.choice(["a", "b"], len(z))}
        rows |= {"y": np.zeros(len(z), int), "no": np.full(len(z), 20)}
        rows["y"] = of(truth, z, rows).rvs(random_state=rng)
        failures = rows.pop("no") - rows["y"]
        return rows | ({"no": failures} if family == "binomial" else {})

    def log_density(params, k, rows):
        own = of(params, k, rows)
        return np.nan_to_num((getattr(own, "logpmf", None) or own.logpdf)(rows["y"]))

    truth = {"intercept": A(intercept), "coef": A(coef)}
    truth |= {"scale": A([0.5, 0.8])} if family == "gaussian" else {}
    return Case(family, truth, draw, log_density, can, "y")


class Gumbel(lt.Distribution):
    constraints = {"mode": lt.real, "spread": lt.positive}

    def log_density(self, x, mode, spread):
        z = (x - mode) / spread
        return -z - np.exp(-z) - np.log(spread)

    def guess(self, mean, variance):
        spread = np.sqrt(6 * variance) / np.pi
        return {"mode": mean - np.euler_gamma * spread, "spread": spread}

    def moments(self, mode, spread):
        return mode + np.euler_gamma * spread, (np.pi * spread) ** 2 / 6

    def draw(self, rng, mode, spread):
        return rng.gumbel(mode, spread)


GAUSSIAN = joint(
    "gaussian",
    ["gaussian.means", "gaussian.covariances"],
    stats.multivariate_normal,
    [CENTRES, SPREADS],
)
POISSON = columnwise("poisson", lambda rate: stats.poisson(rate), rate=[2.0, 9.0])


MIXED = Case(
    {"visits": "poisson"},
    GAUSSIAN.truth
    | {"visits.rate": A([2.0, 5.0]), "smokes.probabilities": A([[0.8, 0.2], [0.3, 0.7]])},
    lambda truth, z, rng: (
        GAUSSIAN.draw(GAUSSIAN.truth, z, rng)
        | {"visits": rng.poisson(truth["visits.rate"][z])}
        | {
            "smokes": np.where(
                rng.random(len(z)) < truth["smokes.probabilities"][z, 0], "no", "yes"
            )
        }
    ),
    lambda params, k, rows: (
        GAUSSIAN.log_density(params, k, rows)
        + np.nan_to_num(stats.poisson(params["visits.rate"][k]).logpmf(rows["visits"]))
        + np.log(
            rows["smokes"].map(
                dict(zip(["no", "yes"], params["smokes.probabilities"][k], strict=True))
            )
        )
        .fillna(0)
        .to_numpy()
    ),
    (),
)
CASES = {
    "gaussian": GAUSSIAN,
    "student_t": joint(
        "student_t",
        ["student_t.locations", "student_t.scales", "student_t.df"],
        stats.multivariate_t,
        [CENTRES * 2, SPREADS, A([3.0, 5.0])],
    ),
    "lognormal": joint(
        "lognormal",
        ["lognormal.log_means", "lognormal.log_covariances"],
        stats.multivariate_normal,
        [CENTRES / 3, SPREADS / 9],
        np.log,
        ("noise", "zeros"),
    ),
    "exponential": columnwise("exponential", lambda rate: stats.expon(0, 1 / rate), rate=[4, 0.2]),
    "gamma": columnwise(
        "gamma", lambda mean, shape: stats.gamma(shape, 0, mean / shape), mean=[2, 9], shape=[3, 8]
    ),
    "beta": columnwise(
        "beta", lambda alpha, beta: stats.beta(alpha, beta), alpha=[2, 9], beta=[7, 3]
    ),
    "von_mises": columnwise(
        "von_mises",
        lambda direction, concentration: stats.vonmises(concentration, direction),
        (),
        direction=[-1.0, 2.5],
        concentration=[6.0, 3.0],
    ),
    "poisson": POISSON,
    "negative_binomial": columnwise(
        "negative_binomial",
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        mean=[3.0, 25.0],
        size=[2.0, 6.0],
    ),
    "binomial": columnwise(
        lt.Binomial(12), lambda probability: stats.binom(12, probability), probability=[0.2, 0.7]
    ),
    "bernoulli": BERNOULLI,
    "categorical": CATEGORICAL,
    "multinomial": MULTINOMIAL,
    "censored": interval(
        lt.Censored(lower=-0.5, upper=6),
        lambda x, rng: {"a": x.clip(-0.5, 6)},
        lambda rows: (rows["a"].where(rows["a"] > -0.5), rows["a"].where(rows["a"] < 6)),
    ),
    "binned": interval(
        lt.Censored(width=1),
        lambda x, rng: {"a": x.round()},
        lambda rows: (rows["a"] - 0.5, rows["a"] + 0.5),
    ),
    "intervals": interval(
        "censored",
        lambda x, rng: dict(
            zip("ab", np.floor(x + (at := rng.random(len(x)))) - at + [[0], [1]], strict=True)
        ),
        lambda rows: (rows["a"], rows["b"]),
    ),
    "own": columnwise(
        Gumbel(),
        lambda mode, spread: stats.gumbel_r(mode, spread),
        ("noise",),
        mode=[0, 6],
        spread=[1, 1.5],
    ),
    "mixed": MIXED,
    "gaussian regression": regression(
        "gaussian",
        lambda line, sd, _: stats.norm(line, sd),
        [0.0, 5],
        [[1, 0.5], [-1, 1]],
        ("noise",),
    ),
    "poisson regression": regression(
        "poisson",
        lambda line, *_: stats.poisson(np.exp(line)),
        [0.3, 3],
        [[0.5, 0.3], [-0.3, 0.2]],
        ("noise", "zeros"),
    ),
    "binomial regression": regression(
        "binomial",
        lambda line, _, rows: stats.binom(rows["y"] + rows["no"], 1 / (1 + np.exp(-line))),
        [-2.0, 1.5],
        [[0.7, 0.3], [-0.4, 0.5]],
        ("zeros",),
    ),
}
SHARE_INTERCEPT, SHARE_SLOPE = -0.4, 0.65
FEATURES = ["missing", "weights", "labels", "fixed", "prior", "covariates", "noise", "zeros"]


class Task:
    """Rows of one case with some features, and the estimator that goes with them."""

    def __init__(self, name, features=(), n=400, seed=0):
        self.case = case = CASES[name]
        self.has = {f for f in features if f not in ("noise", "zeros") or f in case.can}
        rng = np.random.default_rng(seed)
        age = rng.normal(size=n) * ("covariates" in self.has)
        z = (rng.logistic(size=n) < SHARE_INTERCEPT + SHARE_SLOPE * age).astype(int)
        rows = pd.DataFrame(case.draw(case.truth, z, rng))
        self.modelled = ["y"] if case.response else list(rows)
        if "noise" in self.has:
            for column in self.modelled:
                strays = rng.uniform(rows[column].min(), rows[column].max() * 1.0, n // 10)
                rows.loc[: n // 10 - 1, column] = strays.astype(rows[column].dtype)
            z[: n // 10] = -1
        if "zeros" in self.has:
            rows.loc[n - n // 5 :, self.modelled], z[n - n // 5 :] = 0, -1
        if "missing" in self.has:
            holes = rng.random((n, 1 if name == "intervals" else len(self.modelled))) < 0.12
            rows[self.modelled] = rows[self.modelled].mask(
                holes & np.ones(len(self.modelled), bool)
            )
        sides = {
            "weights": ("sample_weight", rng.integers(0, 4, n)),
            "labels": ("labels", np.where(rng.random(n) < 0.1, z, -1)),
            "covariates": ("covariates", age),
        }
        self.rows, self.sides = rows, dict(v for key, v in sides.items() if key in self.has)

    def estimator(self, k=2, **settings):
        case, has = self.case, self.has
        if "fixed" in has:
            name, values = next(iter(case.truth.items()))
            held = np.full(values.shape, np.nan)
            held.flat[0] = values.flat[0]
            settings["fixed"] = {name: held}
        settings |= {"noise": "noise" in has, "zero_inflated": "zeros" in has}
        kind = lt.RegressionMixture if case.response else lt.Mixture
        return kind(k, case.families, prior="default" if "prior" in has else None, **settings)

    @property
    def data(self):
        """The positional arguments of `fit`."""
        rows = self.rows
        return (
            (rows[["x", "kind"]], rows.drop(columns=["x", "kind"]))
            if self.case.response
            else (rows,)
        )

    def fit(self, **settings):
        return self.estimator(**settings).fit(*self.data, **self.sides)

    def repeated(self):
        """The same task, with each row as often as its weight."""
        copy, index = object.__new__(Task), self.rows.index.repeat(self.sides["sample_weight"])
        sides = {name: v[index] for name, v in self.sides.items() if name != "sample_weight"}
        vars(copy).update(vars(self), rows=self.rows.loc[index], sides=sides)
        return copy

    def log_joint(self, params):
        """log p(x, z) as (rows, components), for parameters as `estimates` gives them."""
        rows, cells = self.rows, self.rows[self.modelled]
        with np.errstate(all="ignore"):
            logs = [self.case.log_density(params, k, rows) for k in (0, 1)]
            if "zeros" in self.has:
                counted = cells.where(rows["y"].notna()) if self.case.response else cells
                if not self._is_discrete:
                    logs = [np.where((cells == 0).any(axis=1), -np.inf, each) for each in logs]
                logs.append(np.where((counted.fillna(0) == 0).all(axis=1), 0, -np.inf))
            if "noise" in self.has:
                logs.append(self._log_uniform(cells))
            joint = np.column_stack(logs) + self._log_shares(params)
        labels = self.sides.get("labels", np.full(len(rows), -1))[:, None]
        return np.where((labels < 0) | (labels == np.arange(len(logs))), joint, -np.inf)

    @property
    def _is_discrete(self):
        return bool((self.rows[self.modelled].fillna(0) % 1 == 0).all(axis=None))

    def _log_uniform(self, cells):
        ranged = cells[self.weights > 0]
        widths = (ranged.max() - ranged.min()).to_numpy() + self._is_discrete
        widths = np.full(2, 13) if isinstance(self.case.families, lt.Binomial) else widths
        logs = -np.log(widths) @ cells.notna().to_numpy().T
        is_hurdle = "zeros" in self.has and not self._is_discrete
        return np.where(is_hurdle & (cells == 0).any(axis=1), -np.inf, logs)

    def _log_shares(self, params):
        if "covariates" not in self.has:
            return np.log(params["weights"])
        odds = (
            params["share_intercept"] + self.sides["covariates"][:, None] * params["share_coef"].T
        )
        return log_softmax(odds, axis=1)

    @property
    def weights(self):
        return self.sides.get("sample_weight", np.ones(len(self.rows)))

    def log_likelihood(self, params):
        counted = self.weights > 0
        return logsumexp(self.log_joint(params), axis=1)[counted] @ self.weights[counted]


def estimates(model):
    names = ["weights", "share_intercept", "share_coef", "intercept", "coef", "scale"]
    own = {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}
    return own | getattr(model, "params_", {})
