"""`lt.fit` on users' models, against published figures and brute force."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from examples import guide
from matplotlib import pyplot
from scipy import integrate, optimize, stats
from support import groups

import latentia as lt

ALGORITHMS = ["em", "auto", "gradient"]
ANIMALS = np.array([125, 18, 20, 34])
# Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, table 8.1
TWENTY = np.r_[
    [-0.39, 0.12, 0.94, 1.67, 1.76, 2.44, 3.72, 4.28, 4.92, 5.53],
    [0.06, 0.48, 1.01, 1.68, 1.80, 3.25, 4.12, 4.60, 5.28, 6.22],
]


def without(model, *methods, **attributes):
    return type("Variant", (model,), {m: getattr(lt.Model, m) for m in methods} | attributes)()


@pytest.mark.parametrize("missing", [(), ("m_step",), ("q",)])
def test_linkage_follows_the_published_iterates(missing):
    model = without(guide().Linkage, *missing)
    plain = lt.fit(model, ANIMALS, algorithm="em", tol=0, max_iter=12, keep_path=True)
    thetas = [params["theta"] for params in plain.path]
    assert thetas[:4] == pytest.approx([0.5, 0.608247, 0.624321, 0.626489], abs=5e-7)
    assert thetas[-1] == pytest.approx(0.6268215, abs=1e-7)
    fit = lt.fit(model, ANIMALS)
    assert (fit.converged, fit.params["theta"]) == (True, pytest.approx(0.6268215, abs=2e-5))
    assert fit.standard_errors()["theta"] == pytest.approx(0.051467, abs=2e-6)
    assert "0.6268  0.0515" in fit.summary()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_twenty_points_by_every_road(algorithm):
    start = {"share": [0.5, 0.5], "mean": [1, 4], "sd": [1, 1]}
    own = lt.fit(guide().Heights(), TWENTY, start, algorithm)
    built_in = lt.GaussianMixture(
        2, algorithm=algorithm, weights_init=[0.5, 0.5], means_init=[1, 4], precisions_init=[1, 1]
    ).fit(TWENTY)
    assert [own.log_likelihood, built_in.log_likelihood_] == pytest.approx([-38.9134] * 2, abs=1e-4)
    posterior = guide().Heights().posterior(own.params, TWENTY)
    np.testing.assert_allclose(posterior.probabilities, built_in.predict_proba(TWENTY), atol=2e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("unit", [1e-6, 1, 1e7])
def test_censored_lifetimes_match_scipy_in_any_units(algorithm, unit):
    study = guide().study
    censored = stats.CensoredData.right_censored(study["time"], study["alive"])
    fit = lt.fit(guide().Lifetimes(), study | {"time": study["time"] * unit}, algorithm=algorithm)
    found = [fit.params["mean"] / unit, fit.params["sd"] / unit]
    assert found == pytest.approx(stats.norm.fit(censored), abs=2e-3)


def test_rowwise_data_is_split_with_the_same_bits_on_any_threads():
    lives = np.random.default_rng(0).normal(70, 10, 100_000)
    table = pd.DataFrame({"time": np.minimum(lives, 72), "alive": lives > 72})
    sizes = []

    class Watched(guide().Lifetimes):
        def e_step(self, params, data):
            sizes.append(len(data))
            return super().e_step(params, data)

    one, two = (lt.fit(Watched(), table, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.history.tolist() == two.history.tolist()
    assert sizes.count(25_000) == 4 * (one.n_passes + two.n_passes)
    whole = lt.fit(without(Watched, rowwise=False), table)
    assert (sizes[-1], whole.log_likelihood) == (
        100_000,
        pytest.approx(one.log_likelihood, abs=1e-3),
    )


def test_the_poisson_lognormal_matches_brute_force():
    rng = np.random.default_rng(5)
    counts = rng.poisson(np.exp(rng.normal(0.2, 1.5, 500)))
    values, times = np.unique(counts, return_counts=True)
    z = np.linspace(-14, 9, 20_001)
    given_z = stats.poisson.pmf(values[:, None], np.exp(z))

    def loss(point):
        return -times @ np.log(integrate.simpson(given_z * stats.norm.pdf(z, *point), x=z))

    best = optimize.minimize(loss, [0, 1], method="Nelder-Mead")
    for algorithm in "auto", "em":
        fit = lt.fit(guide().PoissonLognormal(), counts, algorithm=algorithm)
        assert fit.log_likelihood == pytest.approx(-best.fun, abs=0.003)
        assert loss([fit.params["mu"], fit.params["sigma"]]) < best.fun + 0.003
    assert fit.integration_error < 1e-3


@pytest.mark.parametrize("dim", [2, 3, 5])
def test_several_dimensions_match_a_closed_form(dim):
    class NoisyReadings(lt.JointModel):
        latent, constraints = lt.Continuous(dim), {"sd": lt.positive}

        def log_joint(self, params, x, z):
            u = (z - params["mean"]) / params["sd"]
            return -((u**2 + (x - z) ** 2) / 2 + np.log(2 * np.pi * params["sd"])).sum(axis=1)

    x = np.random.default_rng(dim).normal(30, 2, (60, dim))
    fit = lt.fit(NoisyReadings(), x, {"mean": 25.0, "sd": 1.0})
    exact = stats.norm.logpdf(x, x.mean(), x.std()).sum()
    assert abs(fit.log_likelihood - exact) < 1e-3 + 4 * fit.integration_error
    assert (0.01 < fit.integration_error <= 0.1) if dim > 3 else fit.integration_error < 1e-6
    assert fit.params["sd"] == pytest.approx(np.sqrt(x.var() - 1), abs=0.02)


def test_a_matrix_parameter_stays_positive_definite():
    class Normal(lt.Model):
        constraints = {"covariance": lt.positive_definite}

        def e_step(self, params, x):
            statistics = {"n": len(x), "scatter": x.T @ x}
            return statistics, self.q(params, statistics)

        def q(self, params, s):
            c = params["covariance"]
            return (
                -(s["n"] * np.linalg.slogdet(c)[1] + np.linalg.solve(c, s["scatter"]).trace()) / 2
            )

    x = np.random.default_rng(0).normal(size=(400, 3)) @ [[1, 0.9, 0], [0, 0.5, 20], [0, 0, 50]]
    fit, c = lt.fit(Normal(), x, {"covariance": np.eye(3)}), x.T @ x / 400
    np.testing.assert_allclose(fit.params["covariance"], c, rtol=1e-3)
    textbook = np.sqrt((c**2 + np.outer(c.diagonal(), c.diagonal())) / 400)
    np.testing.assert_allclose(fit.standard_errors()["covariance"], textbook, rtol=2e-3)


class Coins(lt.Model):
    """Two biased coins, with no q and no declared constraints."""

    def initialize(self, heads, rng):
        return {"share": rng.uniform(0.2, 0.8), "bias": rng.uniform(0.1, 0.9, 2)}

    def e_step(self, params, heads):
        joint = stats.binom.pmf(heads[:, None], 12, params["bias"])
        joint *= [params["share"], 1 - params["share"]]
        r = joint / joint.sum(axis=1, keepdims=True)
        return {"n": r.sum(axis=0), "heads": heads @ r}, np.log(joint.sum(axis=1)).sum()

    def m_step(self, s, params):
        return {"share": s["n"][0] / s["n"].sum(), "bias": s["heads"] / (12 * s["n"])}


@pytest.mark.parametrize("seed", range(6))
def test_acceleration_needs_neither_q_nor_constraints(seed):
    rng = np.random.default_rng(seed)
    heads = rng.binomial(12, rng.choice([0.42, 0.6], 1500))
    plain, fast = (
        lt.fit(Coins(), heads, None, a, n_init=1, random_state=seed) for a in ("em", "auto")
    )
    assert fast.log_likelihood == pytest.approx(plain.log_likelihood, abs=2e-3)
    assert fast.n_passes < plain.n_passes / 4
    assert np.diff(fast.history).min() > -1e-9


def test_starts_find_the_higher_maximum_and_say_so():
    x = groups([100, 100, 100], [0, 10, 24])[0].ravel()
    fit = lt.fit(guide().Heights(), x)
    assert fit.log_likelihood == pytest.approx(
        lt.GaussianMixture(2).fit(x).log_likelihood_, abs=2e-3
    )
    text = " ".join(fit.summary().split())
    assert f"10 of 10 starts were climbed to the end, and {fit.search.n_reached} ended" in text


@pytest.mark.parametrize(("n_steps", "most"), [(1, 0), (40, 9)])
def test_starts_that_a_callback_cut_short_do_not_count(n_steps, most):
    x, steps = groups([100, 100, 100], [0, 10, 24])[0].ravel(), []
    fit = lt.fit(guide().Heights(), x, callback=lambda s: steps.append(s) or len(steps) == n_steps)
    assert fit.reason == "callback"
    assert fit.search.n_finished <= most


def test_the_callback_the_cap_and_the_plot():
    model, seen = guide().Linkage(), []
    fit = lt.fit(
        model, ANIMALS, algorithm="em", callback=lambda s: seen.append(s) or len(seen) == 2
    )
    assert (fit.reason, [s.log_likelihood for s in seen]) == ("callback", fit.history[1:].tolist())
    with pytest.warns(lt.FitWarning, match="max_iter"):
        assert not lt.fit(model, ANIMALS, max_iter=1).converged
    figure = fit.plot()
    assert figure.axes[0].lines[0].get_ydata().tolist() == fit.history.tolist()
    pyplot.close(figure)


def test_a_users_model_loads_neither_numba_nor_scikit_learn():
    program = "import sys, latentia as lt; lt.fit, lt.JointModel, lt.check_model, lt.decompose;"
    program += "print({'numba', 'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_start_that_breaks_down_loses_to_the_others():
    class Fragile(guide().Linkage):
        def initialize(self, counts, rng):
            return {"theta": rng.uniform()}

        def m_step(self, statistics, params):
            if params["theta"] < 0.3:
                raise np.linalg.LinAlgError("singular")
            return super().m_step(statistics, params)

    assert lt.fit(Fragile(), ANIMALS).params["theta"] == pytest.approx(0.62682, abs=1e-4)
    with pytest.raises(lt.ModelError, match="singular"):
        lt.fit(Fragile(), ANIMALS, {"theta": 0.1})
