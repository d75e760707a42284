"""A stationary start, and covariates on the first state."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from chains import errors_and_slope, gaussian_logs, joint_of_paths, noisy_chain, stationary
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import latentia as lt
from latentia.kernels import stationary as kernels

NAN = np.nan
WAITING = lt.datasets.faithful()["waiting"].to_numpy()
STATIONARY = {"initial": "stationary"}
SIDES = {"sequences": "id", "covariates": "heat"}


@cache
def people(n=150, length=3, seed=0):
    """Short sequences, in which the first states weigh as much as the moves."""
    rng = np.random.default_rng(seed)
    heat, age = rng.normal(size=(n, length)), rng.normal(40, 10, n)
    states = [rng.random(n) < expit((age - 45) / 10)]
    for x in heat.T[1:]:
        states.append(rng.random(n) < expit(np.where(states[-1], 1 + 0.5 * x, x - 1.5)))
    y = rng.normal(3.0 * np.ravel(states, "F"))
    y[rng.random(len(y)) < 0.05] = NAN
    ids = np.arange(n).repeat(length)
    return pd.DataFrame({"y": y, "heat": heat.ravel(), "age": age[ids], "id": ids})


def matrices(model, heat):
    odds = model.transition_intercept_ + np.multiply.outer(heat, model.transition_coef_[..., 0])
    return softmax(odds, axis=-1)


@given(st.integers(2, 6), st.integers(0, 10**6))
def test_the_shares_and_their_gradient(k, seed):
    rng = np.random.default_rng(seed)
    is_allowed = (rng.random((k, k)) < 0.6) | np.roll(np.eye(k, dtype=bool), 1, 1)
    logs, starts = np.where(is_allowed, rng.normal(0, 2, (k, k)), -np.inf), rng.random(k)
    moves, by = softmax(logs, axis=1), 1e-5 * rng.normal(size=(k, k))
    assert_allclose(kernels.shares(moves), stationary(moves), rtol=1e-7)
    pulls = kernels.gradient(moves, starts)
    up, down = (starts @ np.log(stationary(softmax(logs + own, axis=1))) for own in (by, -by))
    slope = pulls - moves * pulls.sum(axis=1, keepdims=True)
    assert np.vdot(slope, by) == pytest.approx((up - down) / 2, abs=1e-9)


def test_a_chain_that_all_but_falls_apart_keeps_its_digits():
    moves = np.array([[1, 1e-30, 0], [3e-30, 1, 1e-25], [0, 2e-25, 1]])
    assert_allclose(kernels.shares(moves), np.array([6, 2, 1]) / 9, rtol=1e-13)


@settings(max_examples=12)
@given(st.booleans(), st.sampled_from([1, 1000]), st.integers(0, 10**6))
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_every_answer_is_brute_force(is_stationary, wildness, seed):
    options, sides = (STATIONARY, {}) if is_stationary else ({}, {"start_covariates": "age"})
    model = lt.HiddenMarkovModel(3, **options, n_init=1, max_iter=3, random_state=seed)
    model.fit(people() if sides else people().drop(columns="age"), **SIDES, **sides)
    rows = people(2, 5, seed).copy()
    rows.loc[[2, 8], "heat"] *= wildness  # so that the recursions must work in logarithms
    log_prob, path = model.decode(rows)
    for _, own in rows.groupby("id"):
        moves = matrices(model, own["heat"].to_numpy())
        if is_stationary:
            start = stationary(moves[0])
        else:
            start = softmax(model.start_intercept_ + model.start_coef_[:, 0] * own["age"].iloc[0])
        paths, joint = joint_of_paths(start, moves, gaussian_logs(model, own["y"].to_numpy()))
        assert model.score_samples(rows)[own.index].sum() == pytest.approx(logsumexp(joint))
        smoothed = np.tensordot(softmax(joint), np.eye(3)[paths], 1)
        assert_allclose(model.predict_proba(rows)[own.index], smoothed, atol=1e-7)
        assert joint[(paths == path[own.index]).all(axis=1)] == pytest.approx(joint.max())
        log_prob -= joint.max()
    assert log_prob == pytest.approx(0, abs=1e-7)


def test_a_stationary_fit_is_that_of_statsmodels():
    """The figures of `MarkovRegression`, with its errors from the numerical Hessian."""
    model = lt.HiddenMarkovModel(2, **STATIONARY).fit(WAITING)
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-997.704664), 6)
    assert_allclose(model.startprob_ @ model.transmat_, model.startprob_)
    errors = model.standard_errors()
    assert_allclose(errors["transmat"][:, 0], [0.026066, 0.044210], rtol=1e-3)
    assert_allclose(errors["gaussian.means"].ravel(), [0.75486, 0.45362], rtol=1e-3)
    model.fit(WAITING, covariates=np.linspace(-1, 1, 272))
    assert model.log_likelihood_ == pytest.approx(-997.377375)
    assert_allclose(model.transition_coef_.ravel(), [0, 0.45434, -0.13794, 0], atol=1e-3)


def test_start_covariates_are_those_of_depmixs4():
    elapsed = np.linspace(-1, 1, 68).repeat(4)
    model = lt.HiddenMarkovModel(2).fit(WAITING, lengths=[4] * 68, start_covariates=elapsed)
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-1003.286762), 8)
    assert_allclose(
        [model.start_intercept_[1], model.start_coef_[1, 0]], [0.0221, -0.076], atol=1e-3
    )


def height(theta, kind):
    """Of two states: the means, variances, moves' intercepts, and any slopes and start."""
    y, heat, age = (people()[name].to_numpy().reshape(-1, 3) for name in ("y", "heat", "age"))
    slopes = 0 if kind == "constant" else theta[6:8]
    leave = expit(theta[4:6] + slopes * heat[..., None])
    moves = np.where(np.eye(2), 1 - leave[..., None], leave[..., None])
    alpha = stationary(moves[:, 0])
    if kind == "start":
        alpha = softmax(np.outer(theta[8] + theta[9] * age[:, 0], [0, 1]), axis=1)
    each = np.exp(-((y[..., None] - theta[:2]) ** 2) / theta[2:4] / 2)
    each = np.nan_to_num(each / np.sqrt(2 * np.pi * theta[2:4]), nan=1)
    for t in range(3):
        alpha = (np.vecmat(alpha, moves[:, t]) if t else alpha) * each[:, t]
    return np.log(alpha.sum(axis=1)).sum()


@cache
def fitted(kind, algorithm="auto"):
    model = lt.HiddenMarkovModel(2, algorithm=algorithm, tol=1e-7, n_init=1)
    if kind == "start":
        return model.fit(people(), **SIDES, start_covariates="age")
    if kind == "constant":
        return model.set_params(**STATIONARY).fit(people()[["y", "id"]], sequences="id")
    return model.set_params(**STATIONARY).fit(people().drop(columns="age"), **SIDES)


def as_vector(leaves, of_constant):
    parts = [leaves["gaussian.means"], leaves["gaussian.covariances"]]
    moves = (leaves[name] for name in ("transition_intercept", "transition_coef") if name in leaves)
    parts += [np.fliplr(own.reshape(2, 2)).diagonal() for own in moves] or [of_constant]
    parts += [leaves[name][1] for name in ("start_intercept", "start_coef") if name in leaves]
    return np.concatenate(parts, axis=None)


@pytest.mark.parametrize("kind", ["constant", "covariates", "start"])
def test_the_maximum_and_its_errors_are_exact(kind):
    model = fitted(kind)
    leave, found = np.fliplr(model.transmat_).diagonal(), model.standard_errors()
    ours = as_vector(model.uncertainty().estimates, np.log(leave / (1 - leave)))
    assert (height(ours, kind), len(ours)) == (
        pytest.approx(model.log_likelihood_),
        model.n_parameters_,
    )
    errors, slope = errors_and_slope(lambda theta: height(theta, kind), ours, 2e-4)
    assert_allclose(slope * errors, 0, atol=2e-3)
    assert_allclose(as_vector(found, found["transmat"][:, 0] / leave / (1 - leave)), errors, 0.01)
    for algorithm in "em", "gradient", "online":
        other = fitted(kind, algorithm)
        assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-5)
        assert np.diff(other.result_.history).min() > -1e-9


def test_a_stationary_start_honours_fixed_moves():
    x, _ = noisy_chain(600, np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.4, 0, 0.6]]))
    held = np.array([[NAN, NAN, 0], [0, NAN, NAN], [NAN, 0.05, NAN]])
    model = lt.HiddenMarkovModel(3, **STATIONARY, fixed={"transmat": held}, tol=1e-8)
    top = model.fit(x, lengths=[3] * 200).log_likelihood_
    assert_allclose(model.transmat_[held == held], held[held == held])
    assert model.n_parameters_ == 9
    best = model.transmat_.copy()
    for state, other in (0, 1), (1, 2), (2, 0):
        for by in -1e-3, 1e-3:
            model.transmat_ = best.copy()
            model.transmat_[state, [state, other]] += [by, -by]
            assert_allclose(model.predict_proba([NAN])[0], stationary(model.transmat_))
            assert 600 * model.score(x, lengths=[3] * 200) < top


@pytest.mark.parametrize(
    ("options", "sides", "message"),
    [
        ({"initial": "steady"}, {}, "initial must be"),
        ({**STATIONARY, "fixed": {"transmat": [[NAN, NAN], [0, NAN]]}}, {}, "out of state 1"),
        ({**STATIONARY, "fixed": {"transmat": [[1, NAN], [NAN, NAN]]}}, {}, "out of state 0"),
        ({**STATIONARY, "fixed": {"startprob": [1, 0]}}, {}, "cannot be fixed"),
        (STATIONARY, {"start_covariates": WAITING}, "takes no start_covariates"),
        (STATIONARY, {"covariates": np.r_[NAN, WAITING[1:]]}, "row 0 is missing"),
        ({}, {"start_covariates": WAITING}, "One sequence has one first state"),
        ({}, {"start_covariates": np.arange(272) % 4, "lengths": [4] * 68}, "the same value"),
    ],
)
def test_what_cannot_work_is_refused(options, sides, message):
    with pytest.raises(lt.InputError, match=message):
        lt.HiddenMarkovModel(2, **options).fit(WAITING, **sides)


def test_a_stationary_chain_from_known_values():
    params = {"x.rate": [1.0, 9.0]}
    model = lt.HiddenMarkovModel.from_params(
        transmat=[[0.9, 0.1], [0.3, 0.7]], params=params, families="poisson", **STATIONARY
    )
    assert_allclose([model.startprob_, model.weights_], [[0.75, 0.25]] * 2)
    firsts = model.set_params(random_state=0).sample(lengths=[2] * 4000)[1][::2]
    assert firsts.mean() == pytest.approx(0.25, abs=0.02)
    model.startprob_ = [0.5, 0.5]
    with pytest.raises(lt.InputError, match="follows from the other parameters"):
        model.sample()


@pytest.mark.parametrize("options", [STATIONARY, {}])
def test_weights_priors_files_scans_and_streams(options, tmp_path, in_miniature):
    rows, sides = people(900), SIDES | ({} if options else {"start_covariates": "age"})
    later = rows["id"].duplicated()
    rows = rows.drop(columns="age") if options else rows.assign(age=rows["age"].mask(later))
    make = lambda: lt.HiddenMarkovModel(2, **options, prior={"weight_concentration": 2}, n_init=1)  # noqa: E731
    model, twice = make().fit(rows, **sides), rows[rows["id"] < 300]
    weighted = make().fit(rows, sample_weight=1 + (rows["id"] < 300), **sides)
    repeated = make().fit(pd.concat([rows, twice.assign(id=twice["id"] + 900)]), **sides)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=0.02)
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert (loaded.summary(), loaded.score(rows)) == (model.summary(), model.score(rows))
    rows.to_parquet(tmp_path / "rows.parquet")
    scanned = make().fit(lt.scan(tmp_path / "rows.parquet"), **sides)
    assert scanned.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.02)
    assert scanned.fit_statistics(lt.scan(tmp_path / "rows.parquet"))["n"] == 900
    assert_allclose(loaded.partial_fit(rows).startprob_, model.startprob_, atol=0.02)


def test_samples_and_assigned_values_follow_the_start_covariates():
    model = lt.HiddenMarkovModel(2, random_state=0).fit(people(), **SIDES, start_covariates="age")
    model.start_intercept_, model.start_coef_ = [0, -10], [[0], [0.2]]
    ages = np.repeat([45, 55], 8000)
    firsts = model.sample(lengths=[2] * 8000, start_covariates={"age": ages})[1][::2]
    assert_allclose(firsts.reshape(2, -1).mean(axis=1), expit([-1, 1]), atol=0.02)
    firsts = model.sample(lengths=[2] * 8000)[1][::2]
    assert firsts.mean() == pytest.approx(model.startprob_[1], abs=0.02)


def test_a_covariate_that_foretells_the_first_state_is_named():
    rows = people().dropna().assign(age=lambda own: own["y"].round())
    with pytest.warns(lt.FitWarning, match="foretell the first state"):
        lt.HiddenMarkovModel(2, n_init=1).fit(
            rows.assign(y=rows["y"] / 9 + 9 * (rows["age"] > 1)), **SIDES, start_covariates="age"
        )


def test_odds_ratios_are_the_coefficients():
    model = fitted("start")
    errors, z = model.standard_errors(), stats.norm.ppf(0.975)
    moves, start = model.odds_ratios(), model.odds_ratios(1, of="start")
    slopes, spreads = (
        own[[0, 1], [1, 0], 0] for own in (model.transition_coef_, errors["transition_coef"])
    )
    assert moves.classes == ["0 to 1", "1 to 0"]
    assert_allclose(np.log(moves.upper[:, 1]), slopes + z * spreads)
    assert_allclose(moves.tests["wald"][1:], (slopes / spreads) ** 2)
    assert start.odds_ratios[0, 1] == pytest.approx(np.exp(-model.start_coef_[1, 0]))
    assert start.errors[0, 1] == pytest.approx(errors["start_coef"][1, 0])
    assert f"{moves.odds_ratios[0, 1]:.2f}" in model.summary().split("odds ratio")[1]
    with pytest.raises(lt.InputError, match="without start_covariates"):
        fitted("covariates").odds_ratios(of="start")


def test_stationary_shares_and_their_errors():
    model, heat = fitted("start"), np.array([-1.0, 0.5])
    found = model.stationary_shares({"heat": heat})
    shares = stationary(matrices(model, heat))
    assert_allclose(found["share"], shares.ravel())
    # The log-odds of state 1 are the log of the move into it over the move out.
    leave, x = np.fliplr(matrices(model, 0.5)).diagonal(), [1, 0.5]
    errors, slope = model.uncertainty(), np.outer(x, (1 - leave) * [1, -1]).ravel()
    names = ["intercept[0, 1]", "intercept[1, 0]", "coef[0, 1, 0]", "coef[1, 0, 0]"]
    places = [errors.names.index(f"transition_{name}") for name in names]
    spread = np.sqrt(slope @ errors.covariance[np.ix_(places, places)] @ slope)
    upper = expit(np.log(shares[1, 1] / shares[1, 0]) + stats.norm.ppf(0.975) * spread)
    assert found["upper"].iloc[3] == pytest.approx(upper, rel=1e-4)
    grid = model.stationary_shares("heat")["heat"]
    assert grid.max() == pytest.approx(people()["heat"][people()["id"].duplicated()].max())
    figure = model.plot_stationary()
    assert_allclose(figure.axes[0].lines[1].get_xdata(), grid[::2])
    pyplot.close(figure)
    with pytest.raises(lt.InputError, match="follow the covariate 'heat', and not 'age'"):
        model.stationary_shares("age")
