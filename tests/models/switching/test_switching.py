from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import latentia as lt

START, MOVES = np.array([0.6, 0.4]), np.array([[0.85, 0.15], [0.25, 0.75]])


def known(d, lags, n_columns=1, seed=0):
    rng = np.random.default_rng(seed)
    roots = np.tril(rng.normal(0, 0.3, (2, d, d))) + np.eye(d) * np.array([0.6, 1.5])[:, None, None]
    values = {
        "intercept": rng.normal(0, 0.5, (2, d)) + np.array([[-2], [2]]),
        "coef": rng.uniform(-0.5, 0.5, (2, d, n_columns + d * lags)) / d,
        "covariances": roots @ roots.mT,
    }
    own = values | {"startprob": START, "transmat": MOVES}
    if d == 1:
        own["scale"] = np.sqrt(own.pop("covariances")).ravel()
    return lt.SwitchingRegression.from_params(lags=lags, random_state=seed, **own), values


def drawn(d, lags, n, seed=0):
    x = np.random.default_rng(seed + 1).normal(size=(n, 1))
    return x, known(d, lags, seed=seed)[0].sample(x)[0].reshape(n, d)


def path_weights(values, x, y, lags):
    """Every path of the modelled steps, with p(path, y) after each step."""
    logs = np.zeros((len(y) - lags, 2))
    for t, k in product(range(lags, len(y)), range(2)):
        terms, seen = np.r_[x[t], y[t - lags : t][::-1].ravel()], ~np.isnan(y[t])
        if seen.any() and not np.isnan(terms).any():
            mean = values["intercept"][k] + values["coef"][k] @ terms
            spread = values["covariances"][k][np.ix_(seen, seen)]
            logs[t - lags, k] = stats.multivariate_normal(mean[seen], spread).logpdf(y[t, seen])
    paths = np.array(list(product(range(2), repeat=len(logs))))
    prior = START[paths[:, 0]] * MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, prior[:, None] * np.exp(logs[np.arange(len(logs)), paths].cumsum(axis=1)), prior


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(0, 2), st.integers(0, 99), st.sampled_from([0, 0.15]))
def test_against_every_path(d, lags, seed, gaps):
    (model, values), (x, y) = known(d, lags, seed=seed), drawn(d, lags, 7, seed)
    y[np.random.default_rng(seed).random(y.shape) < gaps] = np.nan
    paths, weights, prior = path_weights(values, x, y, lags)
    assert model.score_samples(x, y).sum() == pytest.approx(np.log(weights[:, -1].sum()))
    smoothed = weights[:, -1] @ paths / weights[:, -1].sum()
    assert_allclose(model.predict_proba(x, y)[lags:, 1], smoothed, atol=1e-9)
    filtered = (weights * paths).sum(axis=0) / weights.sum(axis=0)
    assert_allclose(model.filter(x, y)[lags:, 1], filtered, atol=1e-9)
    assert model.predict_component(x, y)[lags:].tolist() == paths[weights[:, -1].argmax()].tolist()
    before = np.column_stack([prior, weights[:, :-1]])
    second = ((before * paths).sum(axis=0) / before.sum(axis=0))[:, None]
    terms = np.array([np.r_[x[t], y[t - lags : t][::-1].ravel()] for t in range(lags, 7)])
    each = values["intercept"][:, None] + terms @ values["coef"].mT
    expected = each[0] * (1 - second) + each[1] * second
    assert_allclose(model.predict(x, y).reshape(7, d)[lags:], expected, atol=1e-9)


@pytest.mark.parametrize(("d", "lags"), [(1, 0), (1, 2), (2, 0), (2, 1)])
def test_a_forecast_is_a_mixture_over_the_paths_ahead(d, lags):
    (model, values), (x, y) = known(d, lags), drawn(d, lags, 9)
    ahead = model.forecast(x[:6], y[:6], 3, future_X=x[6:], level=0.9)
    last, shares, means, variances = model.filter(x[:6], y[:6])[-1], [], [], []
    for path in product(range(2), repeat=3):
        # Each value is linear in 1 and in the standard noise of the three steps.
        lines = [np.c_[own, np.zeros((d, 3 * d))] for own in y[:6]]
        for t, k in enumerate(path):
            past = np.vstack([np.c_[x[6 + t], np.zeros((1, 3 * d))], *lines[::-1][:lags]])
            lines.append(line := values["coef"][k] @ past)
            line[:, 0] += values["intercept"][k]
            line[:, 1 + t * d : 1 + (t + 1) * d] += np.linalg.cholesky(values["covariances"][k])
        shares.append((last @ MOVES)[path[0]] * MOVES[path[:-1], path[1:]].prod())
        means.append(np.array(lines[6:])[..., 0])
        variances.append((np.array(lines[6:])[..., 1:] ** 2).sum(axis=-1))
    shares, means, variances = map(np.array, (shares, means, variances))
    mean = np.tensordot(shares, means, 1)
    assert_allclose(np.asarray(ahead.mean), mean)
    assert_allclose(ahead.variance, np.tensordot(shares, variances + (means - mean) ** 2, 1))
    for end, level in (ahead.lower, 0.05), (ahead.upper, 0.95):
        below = stats.norm.cdf(np.asarray(end), means, np.sqrt(variances))
        assert_allclose(np.tensordot(shares, below, 1), level, atol=0.003)


def test_lags_equal_columns_made_by_hand():
    x, y = drawn(1, 2, 300)
    frame = pd.DataFrame({"id": np.arange(300) // 150, "x": x[:, 0], "y": y[:, 0]})
    model = lt.SwitchingRegression(2, lags=2).fit(frame, "y", sequences="id")
    by_hand = frame.assign(**{f"y_lag{i}": frame.groupby("id")["y"].shift(i) for i in (1, 2)})
    by_hand = by_hand.dropna()
    plain = lt.SwitchingRegression(2).fit(by_hand, "y", sequences="id")
    assert model.terms_ == plain.terms_
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-4)
    assert model.bic(frame, "y") == pytest.approx(plain.bic(by_hand, "y"), abs=1e-3)
    assert f"BIC {model.bic(frame, 'y'):.2f}" in model.summary()
    assert_allclose(model.weights_, plain.weights_, atol=1e-4)
    assert_allclose(model.standard_errors()["coef"], plain.standard_errors()["coef"], rtol=1e-3)


def test_one_state_is_least_squares():
    x, y = drawn(3, 1, 200)
    model = lt.SwitchingRegression(1, lags=1).fit(x, y)
    terms = np.c_[np.ones(199), x[1:], y[:-1]]
    coefficients = np.linalg.lstsq(terms, y[1:])[0]
    spread = np.cov((y[1:] - terms @ coefficients).T, ddof=0)
    assert_allclose(np.c_[model.intercept_[0], model.coef_[0]], coefficients.T, atol=1e-6)
    assert_allclose(model.covariances_[0], spread, atol=1e-6)
    errors = np.sqrt(np.outer(spread.diagonal(), np.linalg.inv(terms.T @ terms).diagonal()))
    assert_allclose(model.standard_errors()["coef"][0], errors[:, 1:], rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "n_parameters"),
    [
        ({}, 25),
        ({"common": ["column 0"], "equal_scale": True}, 20),
        ({"common": ["column 0"], "fixed": {"intercept": [[-2, np.nan], [np.nan] * 2]}}, 22),
    ],
)
def test_a_vector_autoregression_with_gaps_is_at_a_maximum(options, n_parameters, tmp_path):
    x, y = drawn(2, 1, 250)
    y[::11, 0] = y[5::17, 1] = np.nan
    model = lt.SwitchingRegression(2, lags=1, **options).fit(x, y)
    assert model.n_parameters_ == n_parameters
    plain = lt.SwitchingRegression(2, lags=1, algorithm="em", n_init=1, **options).fit(x, y)
    assert np.diff(plain.result_.history).min() > -1e-9
    assert plain.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.01)
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert loaded.score(x, y) * 250 == pytest.approx(model.log_likelihood_)

    def loss(change):
        loaded.coef_ = model.coef_ + np.pad(change[:8].reshape(2, 2, 2), [(0, 0), (0, 0), (1, 0)])
        loaded.coef_[..., 0] += change[8:10]
        loaded.covariances_ = model.covariances_ + change[10] * (1 - np.eye(2))
        return -250 * loaded.score(x, y)

    assert np.abs(optimize.approx_fprime(np.zeros(11), loss, 1e-6)).max() < 0.05
    moved = lt.SwitchingRegression(2, lags=1, **options | {"fixed": None})
    if "fixed" not in options:
        moved.fit(x, y * [1e-6, 1e6] + [1, 1e9])
        n_seen = (~np.isnan(y[1:]))[~np.isnan(y[:-1]).any(axis=1)].sum(axis=0)
        expected = model.log_likelihood_ - n_seen @ np.log([1e-6, 1e6])
        assert moved.log_likelihood_ == pytest.approx(expected, abs=0.01)


def test_a_missing_response_is_filled_from_the_others():
    (model, values), (x, y) = known(2, 0), drawn(2, 0, 5)
    y[2, 0] = np.nan
    means, spreads = values["intercept"] + values["coef"] @ x[2], values["covariances"]
    each = means[:, 0] + spreads[:, 0, 1] / spreads[:, 1, 1] * (y[2, 1] - means[:, 1])
    filled, variances = model.impute(x, y, return_variance=True)
    assert filled[2, 0] == pytest.approx(model.predict_proba(x, y)[2] @ each)
    many = np.tile(x, (4000, 1)), np.tile(y, (4000, 1))
    draws = model.impute(*many, draw=True, lengths=[5] * 4000)[2::5, 0]
    assert draws.mean() == pytest.approx(filled[2, 0], abs=0.06)
    assert draws.var() == pytest.approx(variances[2, 0], rel=0.08)


@pytest.mark.parametrize("family", ["poisson", "binomial", "negative_binomial"])
def test_counts_with_lags_are_recovered_and_forecast(family):
    values = {"intercept": [-1.0, 1.5], "coef": [0.1, -0.3], "startprob": START, "transmat": MOVES}
    values |= {"size": [8, 8]} if family == "negative_binomial" else {}
    truth = lt.SwitchingRegression.from_params(family=family, lags=1, random_state=0, **values)
    y = truth.sample(600)[0]
    model = lt.SwitchingRegression(2, family, lags=1, n_init=1).fit(None, y)
    assert -0.01 < model.log_likelihood_ - 600 * truth.score(None, y) < 12
    next_mean = truth.predict(None, np.r_[y, np.nan])[-1]
    assert truth.forecast(None, y).mean["y"][0] == pytest.approx(next_mean, rel=0.02)


@pytest.mark.parametrize(
    ("y", "lags", "message"),
    [
        (np.ones(50), 1, "same in every row"),
        (np.c_[np.arange(50) % 7, np.ones(50)], 0, "column 1 is the same in every row"),
        (np.arange(5.0), 3, "Only 2 rows"),
        (np.arange(50.0), 2, "'y_lag2' follows from"),
    ],
)
def test_a_series_with_nothing_to_fit_is_named(y, lags, message):
    with pytest.raises(lt.InputError, match=message):
        lt.SwitchingRegression(2, lags=lags).fit(None, y)


def test_a_forecast_says_what_it_lacks():
    model, (x, y) = known(1, 2)[0], drawn(1, 2, 9)
    with pytest.raises(lt.InputError, match=r"needs future_X.*2 in all"):
        model.forecast(x, y, 2)
    y[7] = np.nan
    with pytest.raises(lt.InputError, match="row 7 is missing, and a forecast needs it"):
        model.forecast(x, y, future_X=[[0]])


def test_the_maximum_and_the_errors_are_those_of_statsmodels():
    """Of its MarkovRegression, version 0.15, with the lag as a column and switching variances."""
    model = lt.SwitchingRegression(2, lags=1, initial="stationary")
    errors = model.fit(None, lt.datasets.economy()["growth"]).standard_errors()
    assert model.log_likelihood_ == pytest.approx(-507.479905, abs=1e-5)
    assert_allclose(model.scale_**2, [16.7436, 2.5088], atol=1e-3)
    assert_allclose(errors["transmat"][:, 0], [0.0228, 0.0312], atol=1e-4)
    assert_allclose(errors["intercept"], [0.4594, 0.4842], atol=1e-4)
    assert_allclose(errors["coef"][:, 0], [0.0877, 0.1358], atol=1e-4)
    assert_allclose(2 * model.scale_ * errors["scale"], [2.3626, 0.5016], atol=1e-3)


def test_lagged_successes_are_not_forecast_without_their_trials():
    successes = np.random.default_rng(0).binomial(100, 0.5, 80)
    y = np.c_[successes, 100 - successes]
    model = lt.SwitchingRegression(1, "binomial", lags=1).fit(None, y)
    assert np.ravel(model.forecast(None, y, 1).mean) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(lt.InputError, match="trials are unknown"):
        model.forecast(None, y, 3)
