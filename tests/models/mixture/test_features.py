"""Mixtures with missing cells, labels, fixed values, priors, weights and predictors."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cases import Task
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from support import groups

import latentia as lt

ROWS = Task("mixed", ["missing"]).rows
UNPENALISED = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}
MODEL = lt.Mixture(2, {"visits": "poisson"}).fit(ROWS)


@given(st.integers(2, 20), st.sampled_from([0.05, 0.5]), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_missing_cells_are_the_textbook_conditionals(d, share, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, d)) @ (np.eye(d) + rng.normal(0, 0.2, (d, d)))
    model = lt.GaussianMixture(2, n_init=1, max_iter=2).fit(x)
    x = np.where(rng.random((5, d)) < share, np.nan, x[:5])
    filled, variances = model.impute(x, return_variance=True)
    for i, row in enumerate(x):
        seen, parts = ~np.isnan(row), []
        for weight, mean, matrix in zip(
            model.weights_, model.means_, model.covariances_, strict=True
        ):
            own = matrix[np.ix_(seen, seen)]
            slopes = matrix[:, seen] @ np.linalg.inv(own)
            density = stats.multivariate_normal(mean[seen], own).pdf(row[seen]) if seen.any() else 1
            given_seen = mean + slopes @ (row - mean)[seen], np.diag(matrix - slopes @ matrix[seen])
            parts.append((weight * density, *given_seen))
        joint, means, spreads = map(np.array, zip(*parts, strict=True))
        assert model.score_samples(x)[i] == pytest.approx(np.log(joint.sum()), abs=1e-8)
        np.testing.assert_allclose(filled[i], mean := joint @ means / joint.sum(), atol=1e-8)
        expected = joint @ (spreads + (means - mean) ** 2) / joint.sum()
        np.testing.assert_allclose(variances[i], expected, atol=1e-8)


def test_a_conditional_distribution_agrees_with_itself():
    given = MODEL.conditional({"b": [2.5], "visits": [4]})
    chances = given.probabilities("smokes").iloc[0]
    grid = np.linspace(-8, 12, 2001)
    both = [
        np.exp(given.log_density({"a": grid, "smokes": [v] * len(grid)})) for v in chances.index
    ]
    np.testing.assert_allclose(np.trapezoid(both, grid), chances)
    assert np.trapezoid(sum(both) * grid, grid) == pytest.approx(given.mean["a"][0])
    assert chances.sum() == pytest.approx(1)
    assert given.sample(20_000)["a"].var() == pytest.approx(given.variance[0, 0], rel=0.1)


def test_labels_by_name_and_for_every_row_give_each_groups_own_fit():
    frame = lt.datasets.heights().to_pandas()
    model = lt.GaussianMixture(2).fit(frame, labels="sex")
    np.testing.assert_allclose(model.means_[:, 0], frame.groupby("sex")["height_cm"].mean())
    assert model.predict([150, 190]).tolist() == model.classes_.tolist() == ["female", "male"]


def test_fixed_values_stay_and_cost_no_parameter():
    x, _ = groups([300, 200], [0, 4])
    fixed = {"means": [[4], [np.nan]], "weights": [0.4, 0.6]}
    model = lt.GaussianMixture(2, fixed=fixed).fit(x)
    assert (model.means_[0, 0], model.weights_.tolist(), model.n_parameters_) == (4, [0.4, 0.6], 3)
    assert model.means_[1, 0] == pytest.approx(0, abs=0.2)
    assert model.standard_errors()["means"][0, 0] == 0


def test_one_component_under_a_prior_is_the_posterior_mode():
    x, mean, scale = groups([30], [[1, 2]])[0], np.array([3.0, 0]), np.array([[2, 0.5], [0.5, 1]])
    prior = {"mean": mean, "mean_precision": 5, "degrees_of_freedom": 7, "covariance": scale}
    model, gap = lt.GaussianMixture(prior=prior, tol=1e-12).fit(x), x.mean(axis=0) - mean
    np.testing.assert_allclose(model.means_[0], (x.sum(axis=0) + 5 * mean) / 35)
    scatter = scale + 29 * np.cov(x.T) + 5 * 30 / 35 * np.outer(gap, gap)
    np.testing.assert_allclose(model.covariances_[0], scatter / (7 + 30 + 2 + 2))


def test_fractional_counts_of_any_size_give_the_same_estimates():
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(ROWS))
    fits = [
        lt.Mixture(2, tol=1e-9).fit(ROWS, sample_weight=weights * unit, weight_type="counts")
        for unit in (1e-2, 1, 1e3)
    ]
    for fit, unit in zip(fits, (1e-2, 1, 1e3), strict=True):
        assert fit.log_likelihood_ / unit == pytest.approx(fits[1].log_likelihood_)
        np.testing.assert_allclose(fit.weights_, fits[1].weights_, rtol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_many_rows_of_many_items_score_as_each_row_alone(missing):
    rng = np.random.default_rng(0)
    x = rng.integers([2, 2, 3, 1, 2, 7, 200, 2, 2, 2, 4], size=(9000, 11)).astype(float)
    x[rng.random(x.shape) < missing] = np.nan
    model = lt.Mixture(1, "categorical").fit(x)
    tables = (np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in x.T)
    assert model.log_likelihood_ == pytest.approx(sum(n @ np.log(n / n.sum()) for n in tables))
    np.testing.assert_allclose(model.score_samples(x)[:50], model.score_samples(x[:50]))


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("gaussian", LinearRegression()),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)),
        ("binomial", LogisticRegression(**UNPENALISED, solver="newton-cholesky", tol=1e-10)),
    ],
)
def test_one_regression_is_scikit_learns(family, peer):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) * [1, 100, 0.01] + [0, 1000, 0]
    y = rng.poisson(np.exp(0.5 * x[:, 0])).clip(0, 1 if family == "binomial" else 99)
    model, peer = lt.RegressionMixture(1, family, tol=1e-10).fit(x, y), peer.fit(x, y)
    np.testing.assert_allclose(model.coef_[0], peer.coef_.ravel(), rtol=1e-5)
    expected = peer.predict_proba(x)[:, 1] if family == "binomial" else peer.predict(x)
    np.testing.assert_allclose(model.predict(x), expected, rtol=1e-5, atol=1e-7)


def test_penguins_fall_into_species_and_sexes_and_certainties_get_no_error():
    birds = lt.datasets.penguins()
    model = lt.Mixture(6, covariance_type="tied").fit(birds.drop("species"))
    groups = birds.with_columns(group=model.predict(birds.drop("species"))).drop_nulls()
    assert groups.group_by("group", "species", "sex").len()["len"].top_k(6).sum() > 0.97 * len(
        groups
    )
    certain = model.params_["island.probabilities"] > 1 - 1e-9
    assert certain.sum() >= 2
    assert np.isnan(model.standard_errors()["island.probabilities"][certain]).all()


def test_a_model_with_more_parameters_than_cells_says_so():
    with pytest.warns(lt.FitWarning, match="not identified"):
        lt.Mixture(2).fit(Task("bernoulli").rows[["a", "b"]])


def test_labels_can_name_the_noise_and_mix_names_with_minus_one():
    x = np.r_[groups([100, 100], [0, 6])[0].ravel(), 30]
    labels = ["low" if v < -1 else "high" if 7 < v < 9 else -1 for v in x[:-1]] + ["noise"]
    model = lt.GaussianMixture(2, noise=True).fit(x, labels=labels)
    assert model.predict([6, 0, 25]).tolist() == model.classes_.tolist() == ["high", "low", "noise"]


@pytest.mark.parametrize("n_levels", [1, 3, 40])
@pytest.mark.parametrize("k", [1, 2])
def test_categories_are_drawn_with_their_components_probabilities(k, n_levels):
    rng = np.random.default_rng(0)
    z = rng.integers(k, size=2000)
    x = np.abs((n_levels * rng.random(2000) ** 2).astype(int) - z * (n_levels - 1))
    with warnings.catch_warnings(action="ignore"):
        model = lt.Mixture(k, "categorical", random_state=0).fit(x, labels=z)
    rows, components = model.sample(40_000)
    for own, expected in enumerate(model.params_["0.probabilities"]):
        counts = np.bincount(rows[components == own, 0], minlength=n_levels)
        np.testing.assert_allclose(counts / counts.sum(), expected, atol=0.01)


def test_a_column_that_is_left_out_adds_no_jacobian():
    a = np.random.default_rng(0).lognormal(size=300)
    with pytest.warns(lt.FitWarning, match="'c'"):
        model = lt.Mixture(1, "lognormal").fit({"a": a, "c": np.full(300, 100.0)})
    best = stats.lognorm(np.log(a).std(), scale=np.exp(np.log(a).mean()))
    assert model.log_likelihood_ == pytest.approx(best.logpdf(a).sum())


def test_an_equal_scale_is_not_fixed_at_two_values():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.raises(lt.InputError, match="different values"):
        lt.RegressionMixture(2, equal_scale=True, fixed={"scale": [1, 3]}).fit(x, y)


def test_a_common_coefficient_needs_its_predictor_to_vary_in_one_component_only():
    rng, group = np.random.default_rng(0), np.arange(400) % 2
    x = 1.0 * group * (rng.random(400) < 0.5)
    y = rng.poisson(np.exp(1 + 4 * group + 0.3 * x))
    model = lt.RegressionMixture(2, "poisson", common=["x"]).fit({"x": x}, y)
    assert model.coef_ == pytest.approx(4.3, abs=0.1)  # which makes the shares less even
    with pytest.warns(lt.FitWarning, match="no finite best value"):
        lt.RegressionMixture(2, "poisson", common=["x"]).fit({"x": x}, y * (x == 0))


def test_a_missing_number_of_trials_is_named():
    with pytest.raises(lt.InputError, match="no number of trials"):
        lt.Mixture(1, lt.Binomial("n")).fit({"heads": [3, 8, 1, 4], "n": [10, np.nan, 5, 5]})


def test_minus_one_is_unknown_in_a_categorical_too():
    x, truth = groups([50, 50], [0, 6])
    labels = pd.Series(np.where(np.arange(100) % 5, -1, truth), dtype="category")
    assert (lt.GaussianMixture(2).fit(x, labels=labels).predict(x) == truth).mean() > 0.98


def test_empty_rows_leave_icl_as_it_is():
    x = groups([100, 100], [0, 3])[0].reshape(-1, 1)
    model, padded = lt.GaussianMixture(2).fit(x), np.r_[x, np.full((100, 1), np.nan)]
    assert model.fit_statistics(padded)["icl"] == pytest.approx(model.fit_statistics(x)["icl"])


def test_a_warning_calls_a_component_by_its_label():
    x = np.r_[np.random.default_rng(0).normal(size=(100, 2)), [[9, 9]] * 2]
    with pytest.warns(lt.FitWarning, match="Component '7' rests"):
        lt.GaussianMixture(2).fit(x, labels=[3] * 100 + [7] * 2)
