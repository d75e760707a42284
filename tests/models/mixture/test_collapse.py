"""Awkward data gives the right groups, or a message that names the cause."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score
from support import (
    TYPES,
    fit_and_listen,
    groups,
    log_likelihood,
    matrices,
    maximum_near,
    start_for,
    three_groups,
)

import latentia as lt
from latentia.data.profile import profile_of

pytestmark = pytest.mark.parametrize("seed", range(3))


def agreement(model, x, labels):
    return adjusted_rand_score(labels, model.predict(x)[: len(labels)])


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x * 1e-7, lambda x: x + 1.7e9, lambda x: (x / 90 + 51).astype("f4")],
    ids=["healthy", "tiny units", "timestamps", "float32"],
)
def test_the_guard_leaves_a_healthy_fit_alone(change, seed):
    x, labels = three_groups(seed)
    x = change(x)
    model = lt.GaussianMixture(3).fit(x)
    assert model.log_likelihood_ == pytest.approx(maximum_near(x.astype(float), labels), abs=2e-3)


@pytest.mark.parametrize("n", [500, 20_000])
@pytest.mark.parametrize("twins", [False, True])
def test_rounding_makes_no_spikes(n, twins, seed):
    x, labels = groups([n, n // 2], [20, 26], [1.0, 1.4], seed)
    x = x.round() / 10
    if twins:  # the same tenths, a rounding error apart
        x[::2] = (x[::2] * 10).round() * 0.1
    assert lt.GaussianMixture(2).fit(x).log_likelihood_ == pytest.approx(
        maximum_near(x, labels), abs=0.01
    )


def test_answers_on_a_five_point_scale_make_no_spikes(seed):
    x, labels = groups([550, 450], [[2.1] * 4, [3.9] * 4], 0.8, seed)
    x = x.round().clip(1, 5)
    model = lt.GaussianMixture(2).fit(x)
    assert model.log_likelihood_ == pytest.approx(maximum_near(x, labels), abs=0.01)


def test_rounding_coarser_than_the_groups_still_finds_them(seed):
    x, labels = groups([500, 300], [1, 6], 0.2, seed)
    model, said = fit_and_listen(x.round(), 2)
    assert agreement(model, x.round(), labels) == 1
    assert model.covariances_.ravel() == pytest.approx([1 / 12, 1 / 12])
    assert "column 0" in said
    assert "rounding" in said


def test_copies_of_one_row_do_not_take_a_component(seed):
    x, labels = three_groups(seed)
    x = np.r_[x, np.tile([-1.5, 2.0], (50, 1))]
    assert agreement(lt.GaussianMixture(3).fit(x), x, labels) > 0.95


def test_a_few_rows_in_a_line_do_not_take_a_component(seed):
    x, _ = groups([40, 40], [[0, 0], [3.5, 0]], seed=seed)
    x[:4] = np.linspace(-1, 1, 4)[:, None] + 1e-5 * np.random.default_rng(seed).normal(size=(4, 2))
    spike = start_for(x, 2) | {"means_init": [[0, 0], [1.7, 0]], "weights_init": [0.05, 0.95]}
    spike["precisions_init"][0] = np.linalg.inv(np.cov(x[:4].T))
    spurious, said = fit_and_listen(x, 2, algorithm="em", **spike)
    model = lt.GaussianMixture(2).fit(x)
    assert "rows 0, 1, 2 and 3" in said
    assert spurious.log_likelihood_ > model.log_likelihood_
    assert model.weights_.min() * len(x) > 9


@pytest.mark.parametrize("kind", TYPES)
def test_a_constant_column_is_named_and_does_not_move_the_groups(kind, seed):
    x, labels = three_groups(seed)
    table = pd.DataFrame({"a": x[:, 0], "batch": 4.2, "b": x[:, 1]})
    model, said = fit_and_listen(table, 3, covariance_type=kind)
    assert "column 'batch'" in said
    assert agreement(model, table, labels) > 0.95
    deviations = np.sqrt(matrices(model).diagonal(0, 1, 2))
    if kind != "spherical":
        without = lt.GaussianMixture(3, covariance_type=kind).fit(x)
        np.testing.assert_allclose(model.means_[:, ::2], without.means_, atol=1e-9)
        assert model.log_likelihood_ == pytest.approx(without.log_likelihood_)
        assert model.score(table.assign(batch=1e9)) == pytest.approx(without.score(x))
        exact, _ = fit_and_listen(table, 3, covariance_type=kind, prior="none")
        constant = len(x) * norm.logpdf(0, scale=deviations[0, 1])
        assert exact.log_likelihood_ == pytest.approx(without.log_likelihood_ + constant)
        np.testing.assert_array_equal(exact.predict(table.assign(batch=1e9)), without.predict(x))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_collinear_columns_are_named_and_do_not_move_the_groups(kind, seed):
    x, _ = three_groups(seed)
    noise = np.random.default_rng(seed).normal(size=len(x))
    table = pd.DataFrame({"net": x[:, 0], "tax": x[:, 1], "gross": x.sum(axis=1), "c": noise}) * 1e4
    model, said = fit_and_listen(table, 3, covariance_type=kind)
    assert "rank 3: column 'gross' follows from columns 'net' and 'tax'" in said
    without = lt.GaussianMixture(3, covariance_type=kind).fit(rest := table.drop(columns="gross"))
    np.testing.assert_array_equal(model.predict(table), without.predict(rest))
    assert model.score(table.assign(gross=0.0)) == pytest.approx(without.score(rest))
    model, _ = fit_and_listen(table, 3, covariance_type=kind, prior="none")
    white = np.linalg.solve(
        factors := np.linalg.cholesky(matrices(model)), table.to_numpy().T - model.means_[..., None]
    )
    constants = np.log(model.weights_ / factors.diagonal(0, 1, 2).prod(axis=1))
    recomputed = logsumexp(norm.logpdf(white).sum(axis=1) + constants[:, None], axis=0).sum()
    assert model.log_likelihood_ == pytest.approx(recomputed, abs=0.01)


def test_groups_far_apart_on_a_diagonal_are_not_taken_for_collinear_columns(seed):
    x, labels = groups([200, 200], [[0, 0], [1e4, 1e4]], 1e-2, seed)
    model = lt.GaussianMixture(2).fit(x)
    assert log_likelihood(model, x) == pytest.approx(maximum_near(x, labels), abs=1e-3)


def test_more_columns_than_rows_fits_with_a_warning(seed):
    x, labels = groups([15, 15], [[0] * 50, [2.5] * 50], seed=seed)
    model, said = fit_and_listen(x, 2)
    assert "30 rows are too few" in said
    assert "'diag'" in said
    assert agreement(model, x, labels) == 1
    assert agreement(lt.GaussianMixture(2, covariance_type="diag").fit(x), x, labels) == 1


def test_fewer_distinct_rows_than_components(seed):
    x = np.array([[1.0, 1], [2, 5], [6, 2]])[np.random.default_rng(seed).integers(3, size=80)]
    model, said = fit_and_listen(x, 4)
    assert "only 3 distinct rows" in said
    assert np.isfinite(model.log_likelihood_)


@pytest.mark.parametrize("size", [1e3, 1e12])
def test_a_gross_outlier_is_named(size, seed):
    x, _ = three_groups(seed)
    x[123] = size
    assert "row 123" in fit_and_listen(x, 3)[1]


def test_a_column_of_two_values_is_named(seed):
    x, _ = three_groups(seed)
    flag = np.random.default_rng(seed).random(len(x)) < 0.04
    assert "two distinct values in column 2" in fit_and_listen(np.c_[x, flag], 3)[1]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("algorithm", ["auto", "em"])
def test_an_emptied_component_is_restarted(kind, algorithm, seed):
    x, labels = three_groups(seed)
    start = start_for(x, 3, kind) | {"means_init": [[0, 0], [6, 0], [1e5, 1e5]]}
    model, said = fit_and_listen(x, 3, algorithm=algorithm, **start)
    assert "restarted" in said
    assert agreement(model, x, labels) > 0.95


def test_exact_iterations_leave_an_empty_component_finite(seed):
    x, _ = three_groups(seed)
    start = start_for(x, 2) | {"means_init": [[0, 0], [1e5, 1e5]]}
    model, said = fit_and_listen(x, 2, algorithm="em", tol=0, max_iter=5, **start)
    assert "Component 1 is empty" in said
    assert np.isfinite(model.covariances_).all()
    assert np.isfinite(model.score_samples(x)).all()


def test_a_ridge_with_a_constant_and_a_rare_column(seed):
    x, _ = three_groups(seed)
    x = np.c_[np.zeros(len(x)), x, np.random.default_rng(seed).random(len(x)) < 0.05]
    model, _ = fit_and_listen(x, 1, reg_covar=1e-6)
    expected = np.cov(x.T, bias=True) + 1e-6 * np.eye(4)
    np.testing.assert_allclose(model.covariances_[0, :3, :3], expected[:3, :3], atol=1e-4)


def test_a_column_that_is_all_rounding_is_named_and_is_no_components_fault(seed):
    x, labels = groups([200] * 3, [[0, 0], [5, 0], [2, 2]], [1.5, 1.2, 0.2], seed)
    x = x.round(2)
    model, said = fit_and_listen(both := np.c_[x, (x[:, 0] / 2.54).round(2)], 3)
    assert "columns 0 and 2" in said
    assert (
        agreement(model, both, labels) > agreement(lt.GaussianMixture(3).fit(x), x, labels) - 0.05
    )


@pytest.mark.parametrize("fill", [1e20, -9.97e36])
def test_a_fill_value_takes_one_component_and_spares_the_groups(fill, seed):
    x, labels = three_groups(seed)
    x[0] = fill
    model, said = fit_and_listen(x, 4)
    assert "row 0" in said
    assert agreement(model, x, labels) > 0.95


class Cauchy(lt.Distribution):
    """It has no moments, and its guess is rough."""

    constraints = {"centre": lt.real, "scale": lt.positive}

    def log_density(self, x, centre, scale):
        return -np.log(np.pi * scale * (1 + ((x - centre) / scale) ** 2))

    def guess(self, mean, variance):
        return {"centre": mean, "scale": np.sqrt(variance) / 3}


def heard(model, x):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", lt.FitWarning)
        model.fit({"x": x})
    return " ".join(str(warning.message) for warning in said)


@pytest.mark.parametrize("kind", [lt.Mixture, lt.HiddenMarkovModel])
@pytest.mark.parametrize("family", ["gamma", "beta", "von_mises", "skew_normal", Cauchy()])
def test_every_family_stops_at_the_floor_and_names_the_tied_column(kind, family, seed):
    """A Gaussian with the rounding's variance has a peak of 1.38 / step."""
    rng = np.random.default_rng(seed)
    x = rng.permutation(np.r_[np.full(40, 0.8), rng.beta(20, 60, 80).round(3)])
    model = kind(2, family, n_init=1, random_state=seed)
    assert "tied in column 'x'" in heard(model, x)
    alone = lt.Mixture.from_params(
        columns=["x"], families=family, weights=[0, 1], params=model.params_
    )
    assert np.exp(alone.score({"x": [0.8]})) * 0.001 == pytest.approx(1.38, rel=0.6)


@pytest.mark.parametrize("family", ["von_mises", "gamma", "beta"])
def test_ties_among_finely_measured_values_make_no_silent_spike(family, seed):
    x = np.r_[np.random.default_rng(seed).beta([4, 30], [12, 10], (200, 2)).ravel(), [0.7] * 40]
    model = lt.Mixture(3, family, random_state=seed)
    assert "column 'x'" in heard(model, x) or model.score({"x": [0.7]}) < np.log(100)


@pytest.mark.parametrize("family", ["gamma", "beta", "von_mises"])
def test_a_tied_group_pays_only_for_what_it_gained(family, seed):
    """These shapes stop at a limit that is far above the floor."""
    x = np.r_[np.random.default_rng(seed).normal(0.4, 0.04, 300), np.full(100, 0.6)]
    assert "tied in column 'x'" in heard(model := lt.Mixture(2, family, random_state=seed), x)
    assert model.weights_ == pytest.approx([0.75, 0.25])


def test_compass_points_are_two_groups(seed):
    angles = np.random.default_rng(seed).vonmises([1, -2], [6, 10], (250, 2)).ravel()
    points = np.round(angles / (np.pi / 4)) % 8 * (np.pi / 4)
    found = lt.select(lt.Mixture(families="von_mises"), {"x": points}, n_components=range(1, 6))
    assert found.best_.n_components == 2


def test_a_steep_side_gains_nothing_from_whole_numbers(seed):
    """The density on the whole numbers must add up to 1, where it could reach 1.5."""
    x = stats.skewnorm.rvs([5, -3], [0, 8], size=(300, 2), random_state=seed).round().ravel()
    model = lt.Mixture(2, "skew_normal", random_state=seed).fit({"x": x})
    total = np.exp(model.score_samples({"x": np.arange(-10, 20)})).sum()
    assert total == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("n_zeros", [450, 700, 2000])
def test_a_large_group_of_zeros_is_found(n_zeros, seed):
    x, labels = groups([n_zeros, 370, 180], [0, 5, 50], [1, 1, 15], seed)
    x[labels == 0] = 0
    model, said = fit_and_listen(x, 3)
    assert agreement(model, x, labels) > 0.98
    assert "tied in column 0" in said


@pytest.mark.parametrize(
    ("family", "fixed"),
    [("gaussian", {"gaussian.means": [[np.nan], [15.01]]}), ("gamma", {"x.mean": [np.nan, 15.01]})],
)
def test_a_fixed_mean_beside_tied_values_is_named(family, fixed, seed):
    x = np.r_[np.random.default_rng(seed).normal(10, 1, 300), np.full(100, 15.0)]
    model = lt.Mixture(2, family, fixed=fixed, random_state=seed)
    assert "tied in column 'x'" in heard(model, x)


def test_a_fixed_mean_beside_tied_values_inside_a_group_takes_no_component(seed):
    x = np.r_[np.random.default_rng(seed).normal([0, 6], 1, (300, 2)).ravel(), np.ones(60)]
    model = lt.Mixture(3, fixed={"gaussian.means": [[np.nan], [1.01], [np.nan]]}, random_state=seed)
    assert "column 'x'" in heard(model, x) or model.score({"x": [1.0]}) < 0


@pytest.mark.parametrize("n_turns", [1, 100])
@pytest.mark.parametrize("unit", [1, 1e-30])
def test_rounding_dust_is_not_a_resolution(n_turns, unit, seed):
    rng = np.random.default_rng(seed)
    angle, labels = rng.integers(4 * n_turns, size=400) * np.pi / 2, rng.integers(2, size=400)
    x = unit * np.c_[np.sin(angle), np.cos(angle), rng.normal(6 * labels)]
    assert profile_of(x.T).step[:2] / unit == pytest.approx([1, 1])
    assert agreement(lt.GaussianMixture(2).fit(x), x, labels) > 0.9


@pytest.mark.parametrize("outliers", [[1e13], [1e12, 2e12], [-1e20, 1e20]])
def test_values_beside_huge_outliers_are_not_dust(outliers, seed):
    x = np.r_[np.random.default_rng(seed).normal(size=300).round(1), outliers]
    assert profile_of(x[None]).step == pytest.approx([0.1])


def test_a_long_jump_takes_no_parameter_to_zero(seed):
    model = lt.Mixture(3, "gamma", algorithm="gradient", max_iter=40, random_state=seed + 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model.fit(np.array([0.56, 2.2e-6, 0.089, 1.6, 0.22, 9.2e-4]))
    assert np.isfinite(model.log_likelihood_)


def test_components_along_a_curved_relation_are_sound(seed):
    """The second column is computed from the first, so each arc is thinner than the rounding."""
    x = np.random.default_rng(seed).integers(400, size=1500)
    model, heard = fit_and_listen(np.c_[x, 400 * np.exp(x / 800)], 6)
    assert (heard, model.weights_.min() > 0.08) == ("", True)
