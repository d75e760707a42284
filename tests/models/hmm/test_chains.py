"""Hidden Markov models, against sums over every path."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cases import CASES, Gumbel, Task, estimates
from chains import STICKY, every_path, forward, gaussian_logs, noisy_chain, walk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

import latentia as lt

NAN = np.nan


@given(
    st.sampled_from([2, 3, 8, 11]), st.booleans(), st.sampled_from([1, 100]), st.integers(0, 10**6)
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_every_recursion_is_brute_force(k, forbids, wildness, seed):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(k), k) * (np.triu(np.ones((k, k))) if forbids else 1)
    fixed = {
        "transmat": moves / moves.sum(axis=1, keepdims=True),
        "startprob": rng.dirichlet(np.ones(k)),
    }
    model = lt.HiddenMarkovModel(k, fixed=fixed, n_init=1, max_iter=0).fit(rng.normal(size=200))
    lengths = rng.integers(1, 4 if k > 3 else 7, 12)
    x = np.where(rng.random(lengths.sum()) < 0.1, NAN, rng.normal(0, wildness, lengths.sum()))
    methods = (
        model.score_samples,
        model.predict_proba,
        model.filter,
        model.predict,
        lambda x, **_: gaussian_logs(model, x),
    )
    found = (np.split(method(x, lengths=lengths), lengths.cumsum()[:-1]) for method in methods)
    for scores, smoothed, filtered, path, logs in zip(*found, strict=True):
        for t in range(len(logs)):
            paths, joint = every_path(model, logs[: t + 1])
            assert scores[: t + 1].sum() == pytest.approx(logsumexp(joint), abs=1e-9, rel=1e-10)
            np.testing.assert_allclose(
                filtered[t], softmax(joint) @ np.eye(k)[paths[:, t]], atol=1e-7
            )
        np.testing.assert_allclose(
            smoothed, np.tensordot(softmax(joint), np.eye(k)[paths], 1), atol=1e-7
        )
        assert joint[(paths == path).all(axis=1)] == pytest.approx(joint.max())


@pytest.mark.parametrize("forbids", [False, True])
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_one_iteration_and_the_bound_are_brute_force(forbids):
    x, lengths = noisy_chain(120)[0], [6] * 20
    fixed = {"transmat": [[NAN, NAN], [0 if forbids else NAN, NAN]]}
    settings = {"algorithm": "em", "tol": 0, "n_init": 1, "fixed": fixed}
    before, after = (
        lt.HiddenMarkovModel(2, max_iter=m, **settings).fit(x, lengths=lengths) for m in (1, 2)
    )
    moves, starts, elbo = np.zeros((2, 2)), np.zeros(2), 0
    for steps in x.reshape(20, 6):
        (paths, then), (_, now) = (every_path(m, gaussian_logs(m, steps)) for m in (before, after))
        q = softmax(then)
        np.add.at(moves, (paths[:, :-1], paths[:, 1:]), q[:, None])
        np.add.at(starts, paths[:, 0], q)
        elbo += q[q > 0] @ (now[q > 0] - np.log(q[q > 0]))
    np.testing.assert_allclose(after.transmat_, moves / moves.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(after.startprob_, starts / 20)
    assert lt.decompose(after, before, x).elbo == pytest.approx(elbo)


@cache
def counts_and_their_maximum():
    rng = np.random.default_rng(0)
    x = rng.poisson(np.array([15, 24])[walk(STICKY, 107, rng)])

    def loss(v):
        chain = SimpleNamespace(startprob_=[1, 1e-300], transmat_=softmax(np.c_[v[:2], [0, 0]], 1))
        return -forward(chain, stats.poisson.logpmf(x[:, None], np.exp(v[2:])))

    return x, -minimize(loss, [2, -1, 2.7, 3.2]).fun


@pytest.mark.parametrize("algorithm", ["auto", "em", "gradient"])
def test_counts_reach_a_general_optimisers_maximum(algorithm):
    x, maximum = counts_and_their_maximum()
    model = lt.HiddenMarkovModel(2, "poisson", algorithm=algorithm).fit(x)
    assert model.log_likelihood_ == pytest.approx(maximum, abs=2e-3)
    assert model.n_parameters_ == 5
    assert np.diff(model.result_.history).min(initial=0) > -1e-9


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.response])
def test_every_family(name, tmp_path):
    rng, task = np.random.default_rng(0), Task(name, n=10)
    z = walk(STICKY, 600, rng)
    rows = pd.DataFrame(task.case.draw(task.case.truth, z, rng))
    rows[rng.random(600) < 0.1] = NAN
    model = lt.HiddenMarkovModel(2, task.case.families).fit(rows)
    with np.errstate(all="ignore"):
        logs = np.column_stack([task.case.log_density(estimates(model), k, rows) for k in (0, 1)])
    assert model.log_likelihood_ == pytest.approx(forward(model, logs))
    assert (np.abs(model.transmat_ - STICKY) < 4 * model.standard_errors()["transmat"]).all()
    assert np.mean(model.predict(rows) == z) > 0.85
    assert model.impute(rows).notna().all(axis=None)
    assert len(model.forecast(rows, 3).mean) == len(model.sample(3)[0]) == 3
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model", Gumbel())
    assert (loaded.score(rows), loaded.summary()) == (model.score(rows), model.summary())
    for figure in model.plot(), loaded.plot():
        figure.canvas.draw()
        pyplot.close(figure)


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_a_chain_that_never_forgets_its_start_is_still_exact():
    x, moves = noisy_chain(3000, gap=0.02)[0], np.array([[1 - 1e-7, 1e-7], [1e-7, 1 - 1e-7]])
    fixed = {"transmat": moves, "startprob": [0.3, 0.7], "means": [0, 0.02], "covariances": [1, 1]}
    model = lt.HiddenMarkovModel(2, fixed=fixed, n_init=1).fit(x)
    likelihoods, alpha, beta = np.exp(gaussian_logs(model, x)), [], [np.ones(2)]
    for ahead, behind in zip(likelihoods, likelihoods[::-1], strict=True):
        alpha.append(softmax(np.log((alpha[-1] @ moves if alpha else model.startprob_) * ahead)))
        beta.append(softmax(np.log(moves @ (behind * beta[-1]))))
    expected = softmax(np.log(alpha) + np.log(beta[-2::-1]), axis=1)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-11)
    assert expected.min() > 0.01


def test_a_million_steps_and_any_threads():
    x, z = noisy_chain(1_000_000)
    model = lt.HiddenMarkovModel(2).fit(x)
    np.testing.assert_allclose(model.transmat_, STICKY, atol=3e-3)
    np.testing.assert_allclose(model.predict_proba(x).sum(axis=1), 1)
    assert np.mean(model.predict(x) == z) > 0.97
    one, many = (lt.HiddenMarkovModel(2, n_jobs=n).fit(x, lengths=[1000] * 1000) for n in (1, 3))
    assert one.transmat_.tobytes() == many.transmat_.tobytes()


def test_a_rare_state_in_a_long_sequence_is_found():
    x, _ = noisy_chain(300_000)
    x[123_400:123_460] += 15
    assert lt.HiddenMarkovModel(3).fit(x).weights_[2] == pytest.approx(60 / 300_000, rel=0.05)


def test_a_left_to_right_model_finds_its_order():
    rng, means = np.random.default_rng(0), np.array([6, 0, 9, 3, -4])
    z = [np.arange(5).repeat(rng.integers(5, 15, 5)) for _ in range(30)]
    fixed = {"transmat": np.where(np.eye(5) + np.eye(5, k=1), NAN, 0), "startprob": np.eye(5)[0]}
    model = lt.HiddenMarkovModel(5, fixed=fixed).fit(
        rng.normal(means[np.concatenate(z)]), lengths=list(map(len, z))
    )
    np.testing.assert_allclose(model.params_["gaussian.means"].ravel(), means, atol=0.3)
    assert (model.transmat_[fixed["transmat"] == 0] == 0).all()
    assert model.n_parameters_ == 14
    assert set(np.diff(model.sample(200)[1])) == {0, 1}


def test_ids_weights_and_labels():
    x, z = noisy_chain(600)
    frame = pd.DataFrame({"who": np.repeat([f"p{i}" for i in range(30)], 20), "x": x})
    weights, labels = np.resize([1, 2, 0], 30), np.where(np.arange(600) % 7, -1, z)
    model = lt.HiddenMarkovModel(2, tol=1e-9).fit(
        frame, sequences="who", sample_weight=weights.repeat(20), labels=labels
    )
    index = np.arange(600).reshape(30, 20).repeat(weights, axis=0).ravel()
    repeated = lt.HiddenMarkovModel(2, tol=1e-9).fit(
        x[index], lengths=[20] * 30, labels=labels[index]
    )
    assert model.log_likelihood_ == pytest.approx(repeated.log_likelihood_)
    assert model.score(frame) == pytest.approx(repeated.score(x, lengths=[20] * 30))
    errors = [
        repeated.standard_errors(m)["transmat"] for m in ("information", "sandwich", "bootstrap")
    ]
    np.testing.assert_allclose(errors[1:], [errors[0]] * 2, rtol=0.35)


def test_forecasts_and_draws():
    x, _ = noisy_chain(2000, gap=2)
    model = lt.HiddenMarkovModel(2, random_state=0).fit(x)
    extended = np.r_[x, [NAN] * 5]
    filled, variances = model.impute(extended, return_variance=True)
    ahead = model.forecast(x, 5)
    np.testing.assert_allclose(ahead.probabilities, model.predict_proba(extended)[-5:])
    np.testing.assert_allclose(np.c_[ahead.mean, ahead.variance], np.c_[filled, variances][-5:])
    z = model.sample(100_000)[1]
    assert np.mean(z[1:][z[:-1] == 1]) == pytest.approx(model.transmat_[1, 1], abs=0.01)
    drawn = model.impute(np.full(100_000, NAN), draw=True)  # a path, and not each step alone
    assert np.corrcoef(drawn[1:], drawn[:-1])[0, 1] > 0.25


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_the_number_of_states_is_chosen(criterion):
    x, _ = noisy_chain(1500, np.full((3, 3), 0.05) + 0.85 * np.eye(3), gap=2)
    found = lt.select(lt.HiddenMarkovModel(), x, n_components=[1, 2, 3, 6], criterion=criterion)
    assert found.best_.n_components == 3


def test_awkward_chains_are_valid_and_say_why():
    x, _ = noisy_chain(400, gap=5)
    for settings, steps, sides, message in [
        ({}, np.r_[x, 60], {}, "never leaves state 2"),
        ({"fixed": {"means": [NAN, NAN, 1000]}}, x, {}, "never visits state 2"),
        ({}, x, {"lengths": [1] * 400}, "transitions cannot be estimated"),
    ]:
        with pytest.warns(lt.FitWarning) as caught:
            model = lt.HiddenMarkovModel(2 if sides else 3, **settings).fit(steps, **sides)
        assert message in " ".join(str(warning.message) for warning in caught)
        np.testing.assert_allclose(model.transmat_.sum(axis=1), 1)
    assert model.log_likelihood_ == pytest.approx(lt.GaussianMixture(2).fit(x).log_likelihood_)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lengths": [50, 50]}, "add up to X's 107 rows"),
        ({"y": [100, 7]}, "by keyword"),
        ({"sequences": np.arange(107) % 2}, "row 2 is a sequence that has ended"),
        ({"sample_weight": np.arange(107) + 1}, "changes within one at row 1"),
    ],
)
def test_bad_sequences_are_named(arguments, message):
    with pytest.raises(lt.InputError, match=message):
        lt.HiddenMarkovModel(2).fit(noisy_chain(107)[0], **arguments)


@pytest.mark.parametrize("seed", range(4))
def test_slow_and_periodic_states_are_found(seed):
    rng = np.random.default_rng(seed)
    for means, moves in [
        (np.repeat([0, 0.2] * 5, 1000), [[0.999, 0.001], [0.001, 0.999]]),
        (np.tile(rng.normal(size=7), 200), np.roll(np.eye(7), 1, 1)),
    ]:
        x = rng.normal(means)
        free, held = (
            lt.HiddenMarkovModel(len(moves), fixed=f).fit(x) for f in (None, {"transmat": moves})
        )
        assert free.log_likelihood_ > held.log_likelihood_ - 0.01


def test_draws_follow_a_path_that_was_all_but_ruled_out_on_the_way():
    rows = np.tile(np.repeat([[0, 0], [10, 100], [20, 200]], 20, 0), (20, 1))
    fixed = {"transmat": [[NAN, NAN, 0], [0, NAN, NAN], [0, 0, 1]], "startprob": [1, 0, 0]}
    model = lt.HiddenMarkovModel(3, covariance_type="diag", fixed=fixed)
    model.fit(np.random.default_rng(0).normal(rows), lengths=[60] * 20)
    steps = np.c_[np.repeat([0, 10, 20, 10], [5, 20, 50, 200]), np.full(275, NAN)]
    assert model.impute(steps, draw=True)[5:, 1] == pytest.approx(np.full(270, 100), abs=7)


def test_sparse_counts_are_dense_ones():
    counts = Task("multinomial").rows.to_numpy()
    dense, thin = (
        lt.HiddenMarkovModel(2, "multinomial").fit(x) for x in (counts, csr_array(counts))
    )
    assert thin.log_likelihood_ == pytest.approx(dense.log_likelihood_, abs=2e-3)
    np.testing.assert_allclose(thin.forecast(counts).mean, dense.forecast(counts).mean, rtol=0.01)


def test_a_forecast_without_the_steps_so_far_says_how_to_ask():
    model = lt.HiddenMarkovModel(2).fit(lt.datasets.faithful())
    with pytest.raises(lt.InputError, match=r"call forecast\(X, n_steps=3\)"):
        model.forecast(3)


def test_a_report_dates_the_steps_that_fit_worst(tmp_path):
    x = pd.Series(noisy_chain(200)[0], pd.date_range("2020-01-01", periods=200), name="x")
    x["2020-03-05"] = -4.5
    lt.HiddenMarkovModel(2).fit(x).report(tmp_path / "report.html")
    worst = (tmp_path / "report.html").read_text("utf-8").split("The rows that fit worst")[1]
    assert worst.split("</td>")[1].endswith("2020-03-05")


@pytest.mark.parametrize("method", ["fit_predict", "fit_statistics", "wave_shares", "plot"])
def test_lengths_in_the_place_of_y_are_never_lost(method):
    rows = lt.datasets.faithful()
    with pytest.raises(lt.InputError, match="by keyword"):
        getattr(lt.HiddenMarkovModel(2, n_init=1).fit(rows), method)(rows, [4] * 68)
