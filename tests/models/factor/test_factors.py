"""Factor analysis, PPCA and mixtures of factor analysers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import optimize, stats
from sklearn import decomposition
from sklearn.metrics import adjusted_rand_score

import latentia as lt


def factored(n, d, q, seed=0, noise=1.0, missing=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, q)) @ rng.normal(size=(q, d)) + rng.normal(size=d)
    x += noise * rng.uniform(0.6, 1.2, d) * rng.normal(size=(n, d))
    return np.where(rng.random(x.shape) < missing, np.nan, x)


def scores(x, mean, covariance):
    out = np.zeros(len(x))
    for seen in np.unique(~np.isnan(x), axis=0):
        rows = (~np.isnan(x) == seen).all(axis=1) & seen.any()
        if rows.any():
            out[rows] = stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(
                x[rows][:, seen]
            )
    return out


@given(st.sampled_from([8, 40, 3000]), st.integers(5, 60), st.integers(1, 4), st.integers(0, 10**6))
def test_ppca_is_its_closed_form(n, d, q, seed):
    x = factored(n, d, q, seed)
    values, axes = np.linalg.eigh(np.cov(x.T, bias=True))
    noise, axes = values[:-q].mean(), axes[:, : -q - 1 : -1]
    model = lt.PPCA(q).fit(x)
    assert model.noise_variance_ == pytest.approx(noise)
    expected = np.abs(axes * np.sqrt(values[: -q - 1 : -1] - noise))
    np.testing.assert_allclose(np.abs(model.components_.T), expected, atol=1e-7)


@given(
    st.sampled_from([lt.FactorAnalysis, lt.PPCA]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["auto", "em", "gradient"]),
    st.integers(0, 10**6),
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_nothing_falls_and_the_density_is_scipys(kind, missing, algorithm, seed):
    x = factored(150, 6, 2, seed, missing=missing)
    model = kind(2, algorithm=algorithm, n_init=1, max_iter=30).fit(x)
    expected = scores(x, model.mean_, model.get_covariance())
    np.testing.assert_allclose(model.score_samples(x), expected, atol=1e-8)
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    assert np.diff(model.result_.history).min(initial=0) > -1e-9


@pytest.mark.parametrize("shape", [(500, 12, 3), (30, 200, 2), (20_000, 30, 5)])
def test_scikit_learn_agrees_once_it_has_converged(shape):
    x, q = factored(*shape), shape[2]
    theirs = decomposition.FactorAnalysis(q, tol=1e-9, max_iter=5000, svd_method="lapack").fit(x)
    ours = lt.FactorAnalysis(q, tol=1e-8).fit(x)
    assert ours.log_likelihood_ == pytest.approx(theirs.loglike_[-1], abs=1e-3)
    signs = np.sign(np.vecdot(ours.components_, theirs.components_))
    np.testing.assert_allclose(ours.transform(x) * signs, theirs.transform(x), atol=2e-3)


@pytest.mark.parametrize("rotation", [None, "varimax", "quartimax", "promax", "oblimin"])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_rotations_keep_the_model_and_units_change_nothing(rotation, missing):
    x, units = factored(600, 9, 3, missing=missing), 10.0 ** np.linspace(-8, 8, 9)
    model, scaled = (
        lt.FactorAnalysis(3, rotation, tol=1e-9).fit(v) for v in (x, (x + 100) * units)
    )
    np.testing.assert_allclose(scaled.components_ / units, model.components_, atol=1e-4)
    loadings, correlations = model.components_.T, getattr(model, "factor_correlations_", np.eye(3))
    np.testing.assert_allclose(correlations.diagonal(), 1)
    np.testing.assert_allclose(
        loadings @ correlations @ loadings.T + np.diag(model.noise_variance_),
        model.get_covariance(),
    )
    holes = np.isnan(x)
    np.testing.assert_allclose(
        model.inverse_transform(model.transform(x))[holes], model.impute(x)[holes]
    )


def test_varimax_is_the_best_turn():
    def criterion(loadings):
        return (loadings**2 / (loadings**2).sum(axis=0)).var(axis=1).sum()

    loadings = lt.FactorAnalysis(3, "varimax").fit(factored(600, 9, 3)).components_
    turns = stats.special_ortho_group(3).rvs(3000, random_state=0)
    assert 0 < criterion(loadings) - max(criterion(turn @ loadings) for turn in turns) < 0.01


def test_missing_cells_reach_a_general_optimisers_maximum_with_its_errors():
    x = factored(300, 4, 1, seed=3, missing=0.2)
    model = lt.FactorAnalysis(1, tol=1e-9).fit(x)

    def loss(v):
        return -scores(x, v[:4], np.outer(v[4:8], v[4:8]) + np.diag(v[8:])).sum()

    bounds = [(None, None)] * 8 + [(0.01, None)] * 4
    best = np.r_[model.mean_, model.components_[0], model.noise_variance_]
    assert optimize.minimize(loss, best * 1.02, bounds=bounds).fun == pytest.approx(
        -model.log_likelihood_, abs=1e-5
    )
    hessian = optimize.approx_fprime(best, lambda v: optimize.approx_fprime(v, loss, 1e-5), 1e-4)
    errors = model.standard_errors()
    found = np.r_[errors["mean"], errors["components"][0], errors["noise_variance"]]
    np.testing.assert_allclose(found, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=0.02)


@pytest.mark.parametrize("rotation", ["varimax", "promax", "oblimin"])
def test_errors_of_rotated_loadings_agree_with_the_bootstrap(rotation):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 2)) @ np.repeat([[1.2, 0.2], [0.2, 0.8]], 4, axis=1) + rng.normal(
        size=(2000, 8)
    )
    model = lt.FactorAnalysis(2, rotation).fit(x)
    found, bootstrap = model.uncertainty(), model.standard_errors("bootstrap", n_resamples=150)
    assert not found.notes()
    np.testing.assert_allclose(found.errors["components"], bootstrap["components"], rtol=0.25)


def test_the_gap_of_the_bound_is_the_divergence_of_the_factors_posteriors():
    x = factored(60, 6, 2, missing=0.2)
    fit = (
        lt.FactorAnalysis(2, algorithm="em", n_init=1, tol=0, max_iter=3, keep_path=True)
        .fit(x)
        .result_
    )
    kl = 0
    for row in x:
        seen, posteriors = ~np.isnan(row), []
        for params in fit.path[0], fit.params:
            loadings, noise = params["loadings"][0, seen], params["variances"][0, seen]
            covariance = np.linalg.inv(np.eye(2) + loadings.T / noise @ loadings)
            posteriors.append(
                (covariance @ (loadings.T / noise) @ (row - params["means"][0])[seen], covariance)
            )
        (a, then), (b, now) = posteriors
        ratio = np.linalg.solve(now, then)
        kl += (
            ratio.trace() - 2 - np.linalg.slogdet(ratio)[1] + (b - a) @ np.linalg.solve(now, b - a)
        ) / 2
    assert lt.decompose(fit, fit.path[0], x).kl == pytest.approx(kl)
    assert np.diff([stage.elbo for stage in fit.half_steps()]).min() > 0


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_heywood_case_is_named_and_reached(missing):
    correlations = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    x = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, 1000)
    x[: round(1000 * missing), 2] = np.nan
    with pytest.warns(lt.FitWarning, match="column 0 has gone to zero"):
        model = lt.FactorAnalysis(1).fit(x)
    limit = stats.norm(x[:, 0].mean(), x[:, 0].std()).logpdf(x[:, 0]).sum()
    for column in x.T[1:]:
        seen = ~np.isnan(column)
        residuals = column[seen] - np.polyval(np.polyfit(x[seen, 0], column[seen], 1), x[seen, 0])
        limit += stats.norm(0, residuals.std()).logpdf(residuals).sum()
    assert model.log_likelihood_ == pytest.approx(limit, abs=3e-3)


@pytest.mark.parametrize("kind", [lt.FactorAnalysis, lt.PPCA])
def test_little_noise_does_not_stall_the_fit(kind):
    x = factored(500, 10, 2, noise=1e-3, missing=0.2)
    model = kind(2).fit(x)
    assert model.n_iter_ < 50
    assert np.abs(model.impute(x) - factored(500, 10, 2, noise=0)).mean() < 2e-3


@pytest.mark.parametrize("kind", [lt.FactorAnalysis, lt.PPCA])
def test_wide_data_needs_no_square_matrix(kind):
    x = factored(60, 20_000, 3)
    tracemalloc.start()
    try:
        model = kind(3).fit(x)
        assert "19,940 more" in model.summary()
        assert np.linalg.matrix_rank(model.transform(x)) == 3
        assert tracemalloc.get_traced_memory()[1] < 20_000**2 * 8 / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [lt.FactorAnalysis, lt.PPCA])
def test_selecting_weighting_sampling_and_saving(kind, tmp_path):
    x = factored(800, 10, 3, noise=0.5 if kind is lt.FactorAnalysis else 0) + np.random.default_rng(
        1
    ).normal(size=(800, 10))
    model = lt.select(kind(rotation="promax", random_state=0), x, n_components=range(1, 6)).best_
    assert model.n_components == 3
    weights = np.resize([0, 1, 3], 800)
    weighted, repeated = (
        kind(3).fit(x, sample_weight=weights),
        kind(3).fit(x.repeat(weights, axis=0)),
    )
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=2e-3)
    np.testing.assert_allclose(np.cov(model.sample(200_000).T), model.get_covariance(), atol=0.1)
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert loaded.transform(x).tobytes() == model.transform(x).tobytes()
    assert loaded.table().equals(model.table())
    figure = loaded.plot()
    assert figure.axes[0].images[0].get_array().shape == (10, 3)
    pyplot.close(figure)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_mixture_of_factor_analysers(missing, tmp_path):
    x = np.vstack([factored(200, 12, 2, seed, 0.5, missing) for seed in range(3)])
    model = lt.Mixture(3, lt.Factors(2)).fit(x)
    assert adjusted_rand_score(np.arange(600) // 200, model.predict(x)) > 0.97
    each = [
        scores(x, m, w @ w.T + np.diag(v)) for m, w, v in zip(*model.params_.values(), strict=True)
    ]
    assert model.log_likelihood_ == pytest.approx(np.log(model.weights_ @ np.exp(each)).sum())
    model.save(tmp_path / "model")
    assert lt.load(tmp_path / "model").summary() == model.summary()


def test_draws_of_missing_cells_have_the_conditional_distribution():
    x = factored(5000, 9, 2)
    model, rows = lt.FactorAnalysis(2).fit(x), np.tile(x[0], (40_000, 1))
    rows[:, :2] = np.nan
    drawn, whole = model.impute(rows, draw=True, random_state=0)[:, :2], model.get_covariance()
    slopes = np.linalg.solve(whole[2:, 2:], whole[2:, :2]).T
    mean = model.mean_[:2] + slopes @ (x[0] - model.mean_)[2:]
    np.testing.assert_allclose(drawn.mean(axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(drawn.T), whole[:2, :2] - slopes @ whole[2:, :2], atol=0.05)


def test_one_huge_column_does_not_raise_ppcas_floor():
    x = np.random.default_rng(0).normal(size=(500, 5)) * [1e5, 1, 1, 1, 1]
    expected = np.linalg.eigvalsh(np.cov(x.T, bias=True))[:-1].mean()
    assert lt.PPCA(1).fit(x).noise_variance_ == pytest.approx(expected, rel=1e-3)
