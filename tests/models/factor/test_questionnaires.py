"""Oblimin, the χ² test with its indices, and parallel analysis.

The wines' figures are from R's psych: `fa(x, q, fm="ml", rotate="oblimin")` and `fa.parallel(x)`.
"""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from command import run
from matplotlib import pyplot
from scipy import stats
from sklearn.datasets import load_wine

import latentia as lt
from latentia.models.factor import structure

WINES = load_wine().data
TEST = "chi2", "df", "p_value", "rmsea", "rmsea_lower", "rmsea_upper", "tli"


def answers(n=400, missing=0.0, seed=0):
    """Eight items on two correlated factors."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2)) @ np.repeat([[1.2, 0.3], [0.3, 0.9]], 4, axis=1)
    return np.where(rng.random(x.shape) < missing, np.nan, x + rng.normal(size=x.shape))


def parallel(x, seed=None, **options):
    return lt.select(lt.FactorAnalysis(random_state=seed), x, criterion="parallel", **options)


@pytest.mark.parametrize(
    ("q", "expected"),
    [
        (2, [279.682925, 53, 1.485595e-32, 0.1549082, 0.1377687, 0.1736385, 0.7285438]),
        (3, [158.548483, 42, 1.959096e-15, 0.1247315, 0.1048286, 0.1462401, 0.8231424]),
    ],
)
def test_the_statistics_are_psychs(q, expected):
    model = lt.FactorAnalysis(q, tol=1e-8).fit(WINES)
    found = model.fit_statistics(WINES)
    np.testing.assert_allclose([found[name] for name in TEST], expected, rtol=1e-5)
    assert (found["aic"], found["bic"]) == (model.aic(WINES), model.bic(WINES))
    penalty = found["n_parameters"] * np.log(180 / 24)
    assert found["adjusted_bic"] == pytest.approx(penalty - 2 * model.log_likelihood_)
    assert f"Chi-square {expected[0]:.2f} on {expected[1]} df, p < 0.001." in model.summary()


def test_oblimin_is_psychs():
    model = lt.FactorAnalysis(3, "oblimin", tol=1e-8).fit(WINES)
    pattern = [
        [0.1496, 0.7322, -0.1594],
        [-0.0692, -0.1308, 0.9284],
        [0.9627, 0.0305, -0.0007],
        [0.5578, -0.3758, -0.1402],
    ]
    loadings = (model.components_ / WINES.std(axis=0)).T
    np.testing.assert_allclose(loadings[[0, 3, 6, 10]], pattern, atol=1e-4)
    correlations = model.factor_correlations_[np.triu_indices(3, 1)]
    np.testing.assert_allclose(correlations, [0.04935, -0.30418, -0.01387], atol=1e-4)


def test_with_missing_cells_the_saturated_model_is_one_gaussian():
    x = answers(missing=0.2)
    model, saturated = lt.FactorAnalysis(2).fit(x), lt.GaussianMixture(1, tol=1e-8).fit(x)
    bartlett = (400 - 1 - 21 / 6 - 4 / 3) / 400
    chi2 = 2 * bartlett * (saturated.log_likelihood_ - model.log_likelihood_)
    apart = np.nansum(stats.norm(np.nanmean(x, axis=0), np.nanstd(x, axis=0)).logpdf(x))
    null = 2 * bartlett * (saturated.log_likelihood_ - apart) / 28
    found = model.fit_statistics(x)
    assert found["chi2"] == pytest.approx(chi2, abs=1e-3)
    assert found["tli"] == pytest.approx((null - chi2 / 13) / (null - 1), abs=1e-4)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_counts_scans_and_units_change_nothing(missing, tmp_path, in_miniature):
    x, counts = answers(missing=missing), np.resize([0, 1, 30], 400)
    repeated = x.repeat(counts, axis=0)
    model = lt.FactorAnalysis(1, n_init=1).fit(repeated)
    expected = model.fit_statistics(repeated)
    assert model.fit_statistics(x, sample_weight=counts) == pytest.approx(expected)
    pl.DataFrame(1e6 + repeated * np.logspace(-1, 4, 8)).write_parquet(tmp_path / "x.parquet")
    scan = lt.scan(tmp_path / "x.parquet")
    scanned = lt.FactorAnalysis(1, n_init=1).fit(scan)
    found = scanned.fit_statistics(scan)
    assert scanned.result_.data.is_sample
    assert scanned._fit.describe(scanned.result_.data).record()["chi2"] == pytest.approx(
        found["chi2"]
    )
    assert [found[n] for n in TEST] == pytest.approx([expected[n] for n in TEST], rel=1e-4)
    weighted, plain = (
        parallel(x, n_components=2, sample_weight=counts),
        parallel(scan, n_components=2),
    )
    for name in "eigenvalue", "simulated_95":
        np.testing.assert_allclose(weighted.table[name], plain.table[name])


def test_the_scale_of_sampling_weights_changes_nothing():
    x, weights = answers(), np.linspace(0.5, 2, 400)
    model = lt.FactorAnalysis(1).fit(x, sample_weight=weights)
    found = model.fit_statistics(x, sample_weight=1000 * weights)
    assert f"Chi-square {found['chi2']:.2f} " in model.summary()
    assert "only approximate" in model.summary()


def never_together():
    x = answers()
    x[:200, 0] = x[200:, 1] = np.nan
    return x


@pytest.mark.parametrize(
    ("x", "why"),
    [
        (answers()[:, :3], "no degrees of freedom"),
        (answers(7), "more rows than columns"),
        (np.c_[answers(), np.full(400, 0.1)], "the same value in column 8"),
        (np.c_[answers(), answers().sum(axis=1)], "collinear"),
        (never_together(), "no row has a value in columns 0 and 1"),
    ],
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_where_there_is_no_test_the_reason_is_given(x, why):
    model = lt.FactorAnalysis(1, n_init=1).fit(x)
    with pytest.warns(lt.FitWarning, match=why):
        found = model.fit_statistics(x)
    assert [name for name, value in found.items() if np.isnan(value)] == ["chi2", *TEST[2:]]
    assert any(why in note for note in model._fit.describe().notes(None))


def test_a_file_keeps_the_test_and_a_model_without_it_says_how_to_get_it(tmp_path, monkeypatch):
    x = answers(missing=0.1)
    model = lt.FactorAnalysis(1, "oblimin").fit(x)
    assert "needs the rows" in pickle.loads(pickle.dumps(model)).summary()
    with monkeypatch.context() as patch:
        patch.setattr(structure, "QUICK_TEST", 1000)
        assert "slow for so large a table" in model.summary()
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert "RMSEA" in loaded.summary()
    assert loaded.summary() == model.summary()
    assert loaded.fit_statistics(x) == model.fit_statistics(x)
    assert "RMSEA" not in loaded.partial_fit(answers(seed=1)).summary()


def test_parallel_analysis_is_psychs():
    found = parallel(WINES)
    table = found.table.sort("n_components")
    assert found.best_.n_components == found.table["n_components"][0] == 3
    assert found.best_.log_likelihood_ == pytest.approx(-3414.136, abs=0.01)
    np.testing.assert_allclose(table["eigenvalue"], [4.70585, 2.49697, 1.44607, 0.91897], atol=1e-5)
    np.testing.assert_allclose(table["simulated_mean"], [1.477, 1.355, 1.261, 1.180], atol=0.015)
    assert found.model(2).converged_
    assert repr(found).startswith("Parallel analysis keeps 3")
    assert found.__repr__().tables[0][3][::4] == ["3", "chosen"]
    figure = found.plot()
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata()[:4], table["eigenvalue"])
    pyplot.close(figure)


@pytest.mark.parametrize(("n", "missing"), [(300, 0.4), (6, 0)])
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_the_chance_eigenvalues_are_those_of_rows_with_the_same_gaps(n, missing):
    x, rng = answers(n, missing), np.random.default_rng(0)
    drawn = (np.ma.masked_invalid(0 * x + rng.normal(size=x.shape)) for _ in range(100))
    largest = [np.linalg.eigvalsh(np.ma.corrcoef(own.T).data)[-1] for own in drawn]
    found = parallel(x, n_components=1).table["simulated_mean"][0]
    assert found == pytest.approx(np.mean(largest), rel=0.04)


def test_the_seed_repeats_the_simulation():
    first, again, other = (parallel(answers(), seed, n_components=2).table for seed in (1, 1, 2))
    assert first["simulated_95"][0] == again["simulated_95"][0] != other["simulated_95"][0]


def test_parallel_analysis_says_when_it_cannot_be_followed():
    with pytest.warns(lt.FitWarning, match="keeps 3 factors, which is not among"):
        assert parallel(WINES, n_components=[1, 2]).best_.n_components == 2
    with pytest.warns(lt.FitWarning) as said:
        parallel(np.random.default_rng(0).normal(size=(200, 6)))
    assert "keeps no factor" in str(said[0].message)
    with pytest.raises(lt.InputError, match="nothing varies in column 8"):
        parallel(np.c_[answers(), np.ones(400)])
    with pytest.raises(lt.InputError, match="at most 1,000 columns"):
        parallel(np.ones((5, 1001)))
    with pytest.raises(lt.InputError, match="GaussianMixture has none"):
        lt.select(lt.GaussianMixture(), WINES, criterion="parallel")


def test_the_command(tmp_path):
    pl.DataFrame(WINES).write_csv(path := tmp_path / "wines.csv")
    options = "--model", "factor", "--rotation", "oblimin", "--criterion", "parallel"
    found = json.loads(run("fit", path, *options, "--errors", "none", "--json").stdout)
    assert (found["df"], len(found["factor_correlations"])) == (42, 3)
    assert found["rmsea"] == pytest.approx(0.12473, abs=1e-5)
    assert found["selection"]["candidates"][0]["eigenvalue"] == pytest.approx(1.44607, abs=1e-5)


def test_parallel_analysis_keeps_its_bootstrap_tests():
    rows = load_wine().data[:, :6]
    search = lt.select(lt.PPCA(), rows / rows.std(axis=0), criterion="parallel")
    assert "bootstrap_p" in search.fit_table(bootstrap_test=True, n_resamples=3).columns
