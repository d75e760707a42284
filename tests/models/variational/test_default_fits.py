"""What a default variational fit finds, and what is said of it."""

import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from command import invoke
from matplotlib import pyplot

import latentia as lt

GEYSER = lt.datasets.faithful()
OF_A_LIKELIHOOD = re.compile(r"likelihood|\b[ab]ic\b", re.IGNORECASE)


def blobs(sizes, d=3, apart=8):
    rng, labels = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    return rng.normal(size=(len(labels), d)) + apart * np.eye(len(sizes), d)[labels]


def fit(x, k=6, sample_weight=None, **settings):
    return lt.BayesianGaussianMixture(k, **settings).fit(x, sample_weight=sample_weight)


@pytest.fixture(scope="module")
def geyser():
    return fit(GEYSER)


@pytest.mark.parametrize(
    ("kind", "prior"),
    [("full", "process"), ("tied", "distribution"), ("diag", "process"), ("spherical", "process")],
)
def test_spare_components_come_last_at_their_prior(kind, prior):
    settings = {"covariance_type": kind, "weight_concentration_prior_type": f"dirichlet_{prior}"}
    model = fit(blobs([100, 400, 200]), 15, n_init=1, **settings)
    assert model.converged_
    assert model.n_components_ == 3
    np.testing.assert_allclose(model.mean_precision_ - 1, [400, 200, 100, *[0] * 12], atol=0.2)
    np.testing.assert_allclose(model.means_[3:] - model.mean_prior_, 0, atol=1e-4)
    if kind != "tied":
        np.testing.assert_allclose(3 * model.covariances_[-1], model.covariance_prior_, 1e-4)


def test_a_group_that_the_first_sample_misses_is_found():
    model = fit(blobs([20_000, 2_000, 15], apart=12))
    np.testing.assert_allclose(model.mean_precision_[:4] - 1, [20_000, 2_000, 15, 0], atol=0.5)


def test_a_small_group_that_overlaps_a_large_one_is_split_off():
    x = blobs([14_000, 6_000, 600], apart=4)
    x[-600:] = x[:600] + np.array([0, 0, 2.5])
    model = fit(x, n_init=1)
    assert model.n_components_ == 3
    np.testing.assert_allclose(model.means_[2], [4, 0, 2.5], atol=0.4)


def test_units_and_the_order_of_rows_do_not_matter(geyser):
    scale, x = np.array([1e-6, 1e3]), GEYSER.to_numpy()
    other = fit(x[::-1] * scale + [5, -1e9])
    assert other.elbo_ + len(x) * np.log(scale).sum() == pytest.approx(geyser.elbo_, abs=1e-3)
    np.testing.assert_allclose(other.weights_, geyser.weights_, atol=1e-4)


def test_counts_are_repeated_rows():
    x, counts = blobs([40, 30]), np.arange(70) % 3
    weighted, repeated = fit(x, 3, counts), fit(x.repeat(counts, axis=0), 3)
    assert weighted.elbo_ == pytest.approx(repeated.elbo_, abs=1e-3)


def test_constant_and_collinear_columns_are_set_aside(geyser):
    wide = GEYSER.with_columns(one=1.0, twice=2 * pl.col("waiting"))
    with pytest.warns(lt.FitWarning, match="'one'|'twice'"):
        model = fit(wide)
    assert model.elbo_ == pytest.approx(geyser.elbo_, abs=1e-3)
    assert model.covariances_.shape == (6, 4, 4)
    np.testing.assert_allclose(model.mean_prior_, wide.to_numpy().mean(axis=0))


def test_a_spread_that_rests_on_ties_is_named():
    with pytest.warns(lt.FitWarning, match="column 1, .*less than the data's rounding"):
        fit(np.c_[blobs([300], d=1), np.repeat([1, 2, 3], 100)], 3)


def test_a_scan_finds_a_group_that_is_too_rare_for_its_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", 1_500)
    monkeypatch.setattr("latentia.data.chunks.CHUNK_CELLS", 20_000)
    x = blobs([20_000, 9_000, 8], apart=15)
    pl.DataFrame(x).write_parquet(path := tmp_path / "rows.parquet", row_group_size=5_000)
    model = fit(lt.scan(path))
    assert model.result_.data.is_sample
    assert model.n_components_ == 3
    assert model.elbo_ == pytest.approx(fit(x).elbo_, abs=1e-3)


def test_it_is_saved_and_pickled(geyser, tmp_path):
    geyser.save(path := tmp_path / "geyser.latentia")
    for copy in lt.load(path), pickle.loads(pickle.dumps(geyser)):
        assert copy.summary() == geyser.summary()
        assert copy.score(GEYSER) == geyser.score(GEYSER)
        for name in (name for name in vars(geyser) if name.endswith("_")):
            np.testing.assert_array_equal(getattr(copy, name), getattr(geyser, name))


@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_known_values_are_certain_and_assigned_ones_take_effect(prior):
    known, x = {"weights": [0.3, 0.7], "means": [0, 3], "covariances": [1, 2]}, [-1, 1, 4]
    model = lt.BayesianGaussianMixture.from_params(weight_concentration_prior_type=prior, **known)
    plain = lt.GaussianMixture.from_params(**known)
    for own in model, plain:
        own.weights_ = np.array([0.9, 0.1])
    np.testing.assert_allclose(model.score_samples(x), plain.score_samples(x))
    model.mean_precision_ = np.array([2.0, 2.0])
    np.testing.assert_allclose(model.score_samples(x), plain.score_samples(x) - 1 / 4)


def test_draws_and_imputations_follow_the_estimates(geyser):
    rows, components = geyser.set_params(random_state=0).sample(4000)
    assert rows[components == 1].mean(axis=0) == pytest.approx(geyser.means_[1], rel=0.02)
    assert geyser.impute(np.array([[np.nan, 80.0]]))[0, 0] == pytest.approx(4.29, abs=0.02)


def test_a_labelled_copy_has_no_columns_for_removed_components(tmp_path):
    GEYSER.write_csv(path := tmp_path / "geyser.csv")
    invoke("fit", str(path), "--model", "bayesian", "-k", "5", "--output", str(tmp_path / "o.csv"))
    added = pl.read_csv(tmp_path / "o.csv").drop(GEYSER.columns)
    assert added.columns == ["group", "probability_0", "probability_1"]


def test_a_warm_start_names_the_setting_that_has_changed():
    model = fit(GEYSER, 2, warm_start=True)
    with pytest.raises(lt.InputError, match=r"last fit's n_components, which was 2\.$"):
        model.set_params(n_components=3).fit(GEYSER)


def test_the_bound_is_never_called_a_likelihood(geyser, tmp_path, capsys):
    assert not hasattr(geyser, "log_likelihood_")
    assert np.isnan(geyser.result_.log_likelihood)
    assert geyser.result_.elbo == geyser.elbo_
    assert geyser.fit_statistics(GEYSER).keys() == {"n", "entropy", "smallest_share"}
    assert geyser.table()["estimate"].is_finite().all()
    assert geyser.result_.plot().axes[0].get_ylabel() == "ELBO"
    pyplot.close()
    fit(GEYSER, 2, verbose=1, verbose_interval=1, n_init=1)
    GEYSER.write_csv(path := tmp_path / "geyser.csv")
    page = tmp_path / "page.html"
    result = invoke("fit", str(path), "--model", "bayesian", "--json", "--report", str(page))
    assert json.loads(result.stdout)["in_use"] == [0, 1]
    report = re.sub(r"base64,[^\"]*", "", page.read_text("utf-8"))
    assert "fall into 2 components" in report
    assert "withholds" not in report
    for said in geyser.summary(), capsys.readouterr().out, result.stdout, report:
        assert "elbo" in said.lower()
        assert not OF_A_LIKELIHOOD.search(said)


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (lambda model: model.bic(GEYSER), "BIC needs a maximum of the likelihood"),
        (lambda model: model.aic(GEYSER), "AIC needs a maximum of the likelihood"),
        (lambda model: model.result_.bic, "criterion needs a maximum of the likelihood"),
        (lambda model: lt.select(model, GEYSER), "itself removes the components"),
        (lambda model: lt.bootstrap_test(model, GEYSER), "climbs the ELBO"),
        (lambda model: lt.relate(model, GEYSER, outcome=np.arange(272)), "climbs the ELBO"),
        (lambda model: model.standard_errors(), "has no standard errors"),
        (lambda model: model.uncertainty("bootstrap"), "has no standard errors"),
        (lambda model: lt.decompose(model, model, GEYSER), "evidence, which is out of reach"),
    ],
)
def test_what_needs_a_likelihood_is_refused(geyser, job, reason):
    with pytest.raises(lt.InputError, match=reason):
        job(geyser)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("covariance_type", "VEV"),
        ("algorithm", "gradient"),
        ("weight_concentration_prior_type", "dirichlet"),
        ("weight_concentration_prior", 0),
        ("mean_precision_prior", -1),
        ("mean_prior", [1, 2, 3]),
        ("degrees_of_freedom_prior", 1),
        ("covariance_prior", [[1, 2], [2, 1]]),
        ("covariance_prior", 1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(lt.InputError, match=name):
        fit(GEYSER, **{name: value})
