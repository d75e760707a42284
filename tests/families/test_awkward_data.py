"""Groups of very different sizes, outliers and separation."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import latentia as lt

SIZES = 100.0 ** np.arange(5)
LOPSIDED = {
    "poisson": ("poisson", stats.poisson([1, 10, 1e7])),
    "negative_binomial": ("negative_binomial", stats.nbinom(5, 5 / (5 + SIZES))),
    "binomial": (lt.Binomial(10**6), stats.binom(10**6, [1e-6, 1e-5, 0.5, 1 - 1e-5])),
    "cauchy": ("student_t", stats.cauchy([0, 30, 60, 90])),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("family", "laws"), LOPSIDED.values(), ids=LOPSIDED)
def test_the_fit_is_above_the_truth(family, laws, seed):
    k = len(laws.median())
    x = laws.rvs((250, k), random_state=seed).reshape(-1, 1)
    truth = logsumexp((getattr(laws, "logpmf", None) or laws.logpdf)(x), axis=1, b=1 / k).sum()
    assert lt.Mixture(k, family).fit(x).log_likelihood_ > truth


@pytest.mark.parametrize("outliers", [[1000, -500], [200, 300, 500]])
def test_outliers_do_not_merge_students_groups(outliers):
    x = np.r_[np.random.default_rng(0).normal(np.repeat([0, 5], 300)), outliers]
    locations = lt.Mixture(2, "student_t").fit(x).params_["student_t.locations"]
    assert locations.ravel() == pytest.approx([0, 5], abs=0.2)


@pytest.mark.parametrize(
    ("family", "laws"),
    [
        ("poisson", stats.poisson([2, 1e4])),
        ("gamma", stats.gamma(50, 0, [1, 1000])),
        ("exponential", stats.expon(0, [1, 1e4])),
        ("negative_binomial", stats.nbinom(5, [0.5, 1e-3])),
        ("beta", stats.beta(45, [90_000, 45])),
    ],
)
def test_the_default_prior_hardly_moves_a_well_determined_fit(family, laws):
    x = laws.rvs((250, 2), random_state=0).ravel()
    free, held = (lt.Mixture(2, family, prior=p).fit(x).log_likelihood_ for p in (None, "default"))
    assert free - held < 0.1


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_is_named_and_a_prior_cures_it(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=100) if family == "binomial" else np.repeat([1, 0], [10, 90])
    y = 1 * (x > 0) if family == "binomial" else rng.poisson(3, 100) * (1 - x)
    with pytest.warns(lt.FitWarning, match="separate the outcomes"):
        lt.RegressionMixture(1, family).fit(x, y)
    assert 3 < abs(lt.RegressionMixture(1, family, prior="default").fit(x, y).coef_.item()) < 15


def test_a_remote_end_is_an_open_one():
    x = np.random.default_rng(0).normal(np.repeat([0, 5], 300))
    remote, endless = (
        lt.Mixture(2, "censored").fit({"from": np.minimum(x, 5.5), "to": np.where(x > 5.5, end, x)})
        for end in (99_999, np.inf)
    )
    assert remote.log_likelihood_ == pytest.approx(endless.log_likelihood_, abs=2e-3)


def test_huge_counts_have_errors():
    x = np.random.default_rng(0).poisson(np.repeat([1e8, 5e8], 300))
    errors = lt.Mixture(2, "poisson").fit({"x": x}).standard_errors()["x.rate"]
    assert errors == pytest.approx(np.sqrt(np.array([1e8, 5e8]) / 300), rel=0.01)


def test_a_density_sees_only_its_support_where_a_column_is_all_missing():
    class Pareto(lt.Distribution):
        constraints = {"shape": lt.positive}

        def allows(self, x):
            return x >= 1

        def log_density(self, x, shape):
            assert (x >= 1).all()
            return np.log(shape) - (shape + 1) * np.log(x)

        def guess(self, mean, variance):
            return {"shape": mean / (mean - 1)}

    x = 1 + np.random.default_rng(0).pareto(3, (200, 2))
    model = lt.Mixture(1, Pareto()).fit(x)
    shape = 1 / np.log(x[:, 0]).mean()
    expected = np.log(shape) - (shape + 1) * np.log(x[:, 0])
    np.testing.assert_allclose(model.score_samples(x * [1, np.nan]), expected, atol=0.02)
