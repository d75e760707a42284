"""Covariates on a chain's transitions, against sums over every path and a general optimiser."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

import latentia as lt

INTERCEPTS, SLOPES = np.array([[0, -1.5], [-1.0, 0]]), np.array([[0, 1.2], [-0.8, 0]])


def simulated(n_sequences=30, length=20, seed=0):
    rng = np.random.default_rng(seed)
    heat, states = rng.normal(size=(n_sequences, length)), [rng.integers(2, size=n_sequences)]
    for x in heat.T[1:]:
        odds = INTERCEPTS[states[-1]] + SLOPES[states[-1]] * x[:, None]
        states.append((odds + rng.gumbel(size=odds.shape)).argmax(axis=1))
    y, ids = rng.normal(2.5 * np.ravel(states, "F")), np.arange(n_sequences).repeat(length)
    return pd.DataFrame({"y": y, "heat": heat.ravel(), "id": ids})


def fitted(rows, k=2, **settings):
    return lt.HiddenMarkovModel(k, **settings).fit(rows, covariates="heat", sequences="id")


def log_matrices(model, heat):
    """(steps, from, to)"""
    odds = model.transition_intercept_ + np.multiply.outer(heat, model.transition_coef_[..., 0])
    return log_softmax(odds, axis=-1)


def log_likelihood(theta, rows):
    """Of two states: the first's logit, two intercepts, slopes, means and variances."""
    y, heat = (rows[name].to_numpy().reshape(rows["id"].nunique(), -1) for name in ("y", "heat"))
    intercepts, slopes = np.fliplr(np.diag(theta[1:3])), np.fliplr(np.diag(theta[3:5]))
    logs = stats.norm(theta[5:7], np.sqrt(theta[7:9])).logpdf(y[..., None])
    alpha = log_softmax([0, theta[0]]) + logs[:, 0]
    for t in range(1, y.shape[1]):
        moves = log_softmax(intercepts + slopes * heat[:, t, None, None], axis=-1)
        alpha = logsumexp(alpha[..., None] + moves, axis=1) + logs[:, t]
    return logsumexp(alpha, axis=1).sum()


def as_vector(start, estimates):
    moves = [
        np.fliplr(estimates[f"transition_{name}"].reshape(2, 2)) for name in ("intercept", "coef")
    ]
    rest = estimates["gaussian.means"], estimates["gaussian.covariances"]
    return np.concatenate([start, *(own.diagonal() for own in moves), *rest], axis=None)


@given(st.sampled_from([2, 3, 9]), st.sampled_from([1, 30]), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_every_recursion_is_brute_force(k, wildness, seed):
    model = fitted(simulated(8, 30, seed), k, n_init=1, max_iter=3)
    rng, n = np.random.default_rng(seed), 3 if k > 3 else 6
    rows = pd.DataFrame({"y": rng.normal(1, 2, n), "heat": rng.normal(0, wildness, n), "id": 0})
    paths, steps = np.array(list(product(range(k), repeat=n))), np.arange(n)
    means, variances = (values.ravel() for values in model.params_.values())
    logs = stats.norm(means, variances**0.5).logpdf(rows[["y"]])
    moves = log_matrices(model, rows["heat"].to_numpy())[steps[1:], paths[:, :-1], paths[:, 1:]]
    joint = (
        np.log(model.startprob_[paths[:, 0]]) + moves.sum(axis=1) + logs[steps, paths].sum(axis=1)
    )
    assert model.score_samples(rows).sum() == pytest.approx(logsumexp(joint), rel=1e-9)
    smoothed = np.tensordot(softmax(joint), np.eye(k)[paths], 1)
    np.testing.assert_allclose(model.predict_proba(rows), smoothed, atol=1e-7)
    np.testing.assert_allclose(model.filter(rows)[-1], smoothed[-1], atol=1e-7)
    assert joint[(paths == model.predict(rows)).all(axis=1)] == pytest.approx(joint.max())


@pytest.mark.parametrize("algorithm", ["auto", "em", "gradient", "online"])
def test_the_maximum_is_a_general_optimisers(algorithm):
    model = fitted(rows := simulated(), algorithm=algorithm, tol=1e-6)
    estimates = model.uncertainty().estimates
    ours = as_vector(np.diff(np.log(model.startprob_)), estimates)
    assert log_likelihood(ours, rows) == pytest.approx(model.log_likelihood_, abs=1e-8)
    assert -minimize(lambda t: -log_likelihood(t, rows), ours).fun < model.log_likelihood_ + 1e-3
    assert model.n_parameters_ == len(ours)
    assert np.diff(model.result_.history).min(initial=0) > -1e-9


def test_the_errors_are_those_of_a_numerical_hessian():
    model = fitted(rows := simulated(), tol=1e-6)
    ours = as_vector(np.diff(np.log(model.startprob_)), model.uncertainty().estimates)

    def bend(step):
        return log_likelihood(ours + step, rows) + log_likelihood(ours - step, rows)

    steps = 1e-3 * np.eye(len(ours))
    information = np.array([[bend(a - b) - bend(a + b) for b in steps] for a in steps]) / 4e-6
    expected = np.sqrt(np.linalg.inv(information).diagonal())
    np.testing.assert_allclose(as_vector(0, model.standard_errors())[1:], expected[1:], rtol=0.01)


def test_the_covariates_units_change_only_their_slopes():
    rows = simulated()
    usual, other = fitted(rows), fitted(rows.assign(heat=2020 + 1e-3 * rows["heat"]))
    assert other.log_likelihood_ == pytest.approx(usual.log_likelihood_, abs=2e-3)
    np.testing.assert_allclose(1e-3 * other.transition_coef_, usual.transition_coef_, atol=0.01)
    np.testing.assert_allclose(other.transmat_, usual.transmat_, atol=1e-3)


@pytest.mark.parametrize("placeholder", [np.nan, -999])
def test_the_covariates_of_first_rows_are_not_used(placeholder, tmp_path, in_miniature):
    rows = simulated(200)
    other = rows.assign(heat=rows["heat"].where(rows["id"].duplicated(), placeholder))
    usual = fitted(rows)
    assert fitted(other).summary() == usual.summary()
    np.testing.assert_array_equal(usual.predict_proba(other), usual.predict_proba(rows))
    other.to_parquet(tmp_path / "rows.parquet")
    scanned = fitted(lt.scan(tmp_path / "rows.parquet"))
    np.testing.assert_allclose(scanned.transmat_, usual.transmat_, atol=0.01)


def test_samples_follow_the_covariates():
    model, heat = fitted(simulated()), np.random.default_rng(1).normal(size=40_000)
    states = model.set_params(random_state=0).sample(covariates={"heat": heat})[1]
    chances = np.exp(log_matrices(model, heat[1:]))[np.arange(len(heat) - 1), states[:-1], 1]
    for chosen in heat[1:] < 0, heat[1:] > 0:
        assert states[1:][chosen].mean() == pytest.approx(chances[chosen].mean(), abs=0.01)
    states = model.sample(40_000)[1]
    assert states[1:][states[:-1] == 0].mean() == pytest.approx(model.transmat_[0, 1], abs=0.01)


def test_a_forecast_is_the_filter_over_steps_that_are_missing():
    model = fitted(rows := simulated())
    past = rows[rows["id"] < 2]
    future = pd.DataFrame({"y": np.nan, "heat": [3.0, -1, 0, -2, 2, 1], "id": [0, 0, 0, 1, 1, 1]})
    both = pd.concat([past, future]).sort_values("id", kind="stable")
    ahead = model.forecast(past, 3, future_covariates=future[["heat"]])
    np.testing.assert_allclose(ahead.probabilities, model.filter(both)[both["y"].isna()])
    with pytest.raises(lt.InputError, match=r"needs future_covariates.* 6 in all"):
        model.forecast(past, 3)


def test_a_covariate_that_foretells_the_moves_is_named_and_a_prior_mends_it():
    states = np.random.default_rng(0).integers(2, size=400)
    rows = simulated(20).assign(heat=states + np.linspace(0, 0.5, 400))
    rows["y"] = np.random.default_rng(1).normal(10 * states)
    with pytest.warns(lt.FitWarning, match="foretell the moves out of states 0 and 1"):
        fitted(rows)
    assert np.abs(fitted(rows, prior={"weight_concentration": 2}).transition_coef_).max() < 20


def test_it_is_saved_summarised_scanned_and_streamed_like_any_chain(tmp_path, in_miniature):
    model = fitted(rows := simulated(200))
    model.save(tmp_path / "model")
    for copy in lt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert copy.summary() == model.summary()
        np.testing.assert_array_equal(copy.predict(rows), model.predict(rows))
    table = model.table().set_index(["component", "parameter", "column"])
    slope = table.loc[("0", "log-odds to 1", "heat")]
    assert slope["lower"].item() < SLOPES[0, 1] < slope["upper"].item()
    assert f"{slope['estimate'].item():.2f}" in model.summary().split("0 to 1")[1]
    bound = lt.decompose(model, fitted(rows, n_init=1, max_iter=1, tol=0), rows)
    assert 0 < bound.kl < bound.log_likelihood - bound.q
    rows.to_parquet(tmp_path / "rows.parquet")
    scanned = fitted(lt.scan(tmp_path / "rows.parquet"))
    assert scanned.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.01)
    model.partial_fit(simulated(200, seed=1))
    np.testing.assert_allclose(model.transition_coef_[..., 0], SLOPES, atol=0.15)
