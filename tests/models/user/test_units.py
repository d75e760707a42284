"""Identical rows, subjects, and a hidden variable of both kinds, on the NumPy road."""

import numpy as np
import pandas as pd
import pytest
from examples import guide
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import integrate, stats

import latentia as lt
from latentia.data.user_units import merged

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(np.exp(RNG.normal(1.0, 0.8, 400))) * (RNG.random(400) > 0.25)


def log_normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(arrays(float, (40, 2), elements=st.sampled_from([0.0, 1.0, 2.0, 0.1, np.nan])))
def test_merged_rows_are_the_distinct_ones_with_their_counts(rows):
    units = merged({"a": rows[:, 0], "b": rows[:, 1:], "constant": 3})
    found = pd.DataFrame({"a": units.data["a"], "b": units.data["b"][:, 0], "n": units.counts})
    expected = pd.DataFrame(rows, columns=["a", "b"]).value_counts(dropna=False).sort_index()
    assert found.set_index(["a", "b"])["n"].sort_index().tolist() == expected.tolist()


def test_identical_rows_are_taken_once_and_change_no_answer():
    sizes = []

    class Watched(guide().PoissonLognormal):
        def log_joint(self, params, counts, z):
            sizes.append(len(counts))
            return super().log_joint(params, counts, z)

    fit = lt.fit(Watched(), COUNTS)
    errors = fit.standard_errors("sandwich")
    assert sizes.count(400) == 1  # to check that merging changes nothing
    assert set(sizes) == {400, len(set(COUNTS))}
    # Each row differs from the others in a column that the model does not read.
    tagged = type("Tagged", (Watched,), {})
    tagged.initialize = lambda self, rows, rng: Watched.initialize(self, rows[0], rng)
    tagged.log_joint = lambda self, params, rows, z: Watched.log_joint(self, params, rows[0], z)
    whole = lt.fit(tagged(), (COUNTS, np.arange(400)))
    assert sizes[-1] == 400
    assert fit.log_likelihood == pytest.approx(whole.log_likelihood, abs=1e-6)
    assert errors == pytest.approx(whole.standard_errors("sandwich"), rel=1e-3)
    assert fit.posterior().expect().shape == (400,)
    assert fit.bic == pytest.approx(2 * np.log(400) - 2 * fit.log_likelihood)
    assert fit.aic == pytest.approx(4 - 2 * fit.log_likelihood)


def test_rows_that_depend_on_one_another_are_not_merged():
    class Centred(lt.JointModel):
        latent = lt.Discrete(2)

        def log_joint(self, params, x, z):
            return np.log(0.5) + log_normal(x - x.mean(), (2 * z - 1) * params["gap"], 2.0)

    fit = lt.fit(Centred(), COUNTS, {"gap": 1.0})
    each = stats.norm.pdf(
        np.add.outer(COUNTS - COUNTS.mean(), fit.params["gap"] * np.r_[-1, 1]), 0, 2
    )
    assert fit.log_likelihood == pytest.approx(np.log(each.mean(axis=1)).sum())


def test_one_row_that_looks_at_the_others_is_noticed():
    class Filled(guide().PoissonLognormal):
        def log_joint(self, params, counts, z):
            return super().log_joint(params, np.where(counts < 0, np.median(counts), counts), z)

    coded = np.r_[COUNTS, -9]
    plain = lt.fit(guide().PoissonLognormal(), np.r_[COUNTS, np.median(coded)])
    assert lt.fit(Filled(), coded, plain.params).log_likelihood == pytest.approx(
        plain.log_likelihood, abs=2e-3
    )


def test_a_column_that_is_kept_outside_the_data_is_never_misaligned():
    class Shifted(Intercepts):
        def log_joint(self, params, y, z):
            return self.log_latent(params, y, z) + log_normal(y - shifts, z, 1.0)

    shifts, ids = np.arange(12.0), np.tile([0, 1, 2], 4)
    with pytest.raises(lt.ModelError, match="sort the rows by subject"):
        lt.fit(Shifted(), shifts + ids, subjects=ids)


class ZeroInflated(lt.JointModel):
    latent = lt.Discrete(2), lt.Continuous()
    constraints = {"share": lt.simplex, "sd": lt.positive}

    def initialize(self, counts, rng):
        return {"share": [0.3, 0.7], "mu": 1.0, "sd": 1.0}

    def log_joint(self, params, counts, z):
        is_open, u = z
        given = stats.poisson._logpmf(counts, np.exp(u)) if is_open else np.log(counts == 0.0)
        return np.log(params["share"][is_open]) + log_normal(u, params["mu"], params["sd"]) + given


def test_a_class_and_a_continuous_effect_match_brute_force():
    with np.errstate(divide="ignore"):
        fit = lt.fit(ZeroInflated(), COUNTS)
    (closed, _), mu, sd = fit.params.values()
    chances = integrate.quad_vec(
        lambda u: stats.norm.pdf(u, mu, sd) * stats.poisson.pmf(COUNTS, np.exp(u)), -6, 8
    )[0] * (1 - closed) + closed * (COUNTS == 0)
    assert fit.log_likelihood == pytest.approx(np.log(chances).sum(), abs=2e-3)
    posterior = fit.posterior()
    assert_allclose(posterior.probabilities[:, 0], closed * (COUNTS == 0) / chances, atol=1e-5)
    assert_allclose(posterior.expect(lambda z: z[0]), posterior.probabilities[:, 1])
    assert posterior.probabilities[:, 0].mean() == pytest.approx(closed, abs=1e-4)


class Intercepts(lt.JointModel):
    latent, constraints = lt.Continuous(), {"between": lt.positive, "within": lt.positive}

    def initialize(self, rows, rng):
        return {"mean": 0.0, "between": 1.0, "within": 1.0}

    def log_latent(self, params, rows, z):
        return log_normal(z, params["mean"], params["between"])

    def log_joint(self, params, rows, z):
        given = log_normal(np.asarray(rows["y"]), z, params["within"])
        return self.log_latent(params, rows, z) + given


def test_subjects_in_any_order_give_the_linear_mixed_model():
    ids = RNG.integers(40, size=200)
    rows = pd.DataFrame({"id": [f"p{i}" for i in ids], "y": RNG.normal(RNG.normal(3, 2, 40)[ids])})
    fit = lt.fit(Intercepts(), rows, subjects="id")
    peer = lt.RegressionMixture(1, random=["intercept"]).fit(rows, "y", subjects="id")
    assert fit.log_likelihood == pytest.approx(peer.log_likelihood_, abs=1e-4)
    assert fit.bic == pytest.approx(peer.bic(rows, "y"), abs=1e-3)
    for method in "information", "sandwich":
        expected = peer.standard_errors(method)["intercept"][0]
        assert fit.standard_errors(method)["mean"] == pytest.approx(expected, rel=0.02)
    effects = peer.random_effects(rows, "y")[:, 0] + peer.intercept_
    assert_allclose(fit.posterior().expect(), effects, atol=1e-3)
    assert fit.posterior().row_scores.sum() == pytest.approx(fit.log_likelihood)
    with pytest.raises(lt.ModelError, match="needs a log_latent"):
        lt.fit(guide().PoissonLognormal(), COUNTS, subjects=np.arange(400) // 4)
    with pytest.raises(lt.InputError, match="has 3 ids"):
        lt.fit(Intercepts(), rows, subjects=[1, 2, 3])


def test_bic_refuses_a_table_of_counts():
    fit = lt.fit(guide().Linkage(), guide().animals)
    assert fit.aic == 2 - 2 * fit.log_likelihood
    with pytest.raises(lt.InputError, match="number of observations"):
        _ = fit.bic


def test_a_step_that_is_not_finite_ends_the_fit_at_the_point_before():
    class Breaking(guide().Linkage):
        def m_step(self, statistics, params):
            return (
                super().m_step(statistics, params) if params["theta"] < 0.6 else {"theta": np.nan}
            )

    with pytest.warns(lt.FitWarning, match="not finite after iteration 2"):
        fit = lt.fit(Breaking(), guide().animals, algorithm="em")
    assert (fit.reason, round(fit.params["theta"], 4)) == ("not_finite", 0.6082)


def test_slow_differences_are_announced_before_the_first_step():
    class Items(lt.JointModel):
        latent = lt.Continuous()

        def log_joint(self, params, y, z):
            assert len(y) < 100, "the fit began"
            return (y * np.outer(z, params["slope"])).sum(axis=1) - z**2

    with pytest.raises(lt.FitWarning, match="backend = 'jax'"):
        lt.fit(Items(), RNG.random((5000, 40)), {"slope": np.ones(40)})
