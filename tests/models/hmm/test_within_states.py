"""Mixtures and zeros within a chain's states."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from cases import CASES, Task, estimates
from chains import STICKY, errors_and_slope, every_path, forward, walk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import latentia as lt

NAN = np.nan
WAITING = lt.datasets.faithful()["waiting"].to_numpy()
FAMILIES = {"step": "gamma", "angle": "von_mises", "calls": "poisson"}


def test_scores_and_both_decodings_are_hmmlearns():
    """The figures of its `GMMHMM`."""
    model = lt.HiddenMarkovModel.from_params(
        startprob=[0.3, 0.7],
        transmat=[[0.2, 0.8], [0.5, 0.5]],
        mix_weights=[[0.6, 0.4], [0.1, 0.9]],
        params={"gaussian.means": [55, 65, 72, 82], "gaussian.covariances": [30, 40, 50, 30]},
    )
    assert 272 * model.score(WAITING, lengths=[100, 172]) == pytest.approx(-1017.60225297, 1e-10)
    for algorithm, expected in ("viterbi", -1030.95118313), ("map", 259.98783827):
        log_prob, states = model.decode(WAITING, [100, 172], algorithm)
        assert log_prob == pytest.approx(expected, 1e-10)
        assert (states.sum(), states @ np.arange(272)) == (166, 22599)
    fit = lt.HiddenMarkovModel(2, n_mix=2).fit(WAITING)  # the best of its 8 starts
    assert (fit.log_likelihood_, fit.n_parameters_) == (pytest.approx(-991.394, abs=2e-3), 13)


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(0, 10**6))
def test_every_answer_is_brute_force(n_mix, seed):
    rng, size = np.random.default_rng(seed), 2 * n_mix
    (means, shapes, rates), zeros = rng.uniform(0.5, 5, (3, size)), rng.random((2, size))
    weights = rng.dirichlet(np.ones(n_mix), 2)
    params = {"step.mean": means, "step.shape": shapes, "step.zero_probability": zeros[0]}
    params |= {"calls.rate": rates, "calls.zero_probability": zeros[1]}
    within = {"mix_weights": weights} if n_mix > 1 else {}
    model = lt.HiddenMarkovModel.from_params(
        startprob=[0.4, 0.6],
        transmat=rng.dirichlet([1, 1], 2),
        params=params,
        families={"step": "gamma", "calls": "poisson"},
        **within,
    )
    cells = np.c_[rng.gamma(2, size=6), rng.poisson(2, 6)] * rng.choice([1, 1, 0, NAN], (6, 2))
    rows, (step, calls) = pd.DataFrame(cells, columns=["step", "calls"]), cells.T[..., None]
    of_step = np.where(
        step == 0,
        zeros[0],
        (1 - zeros[0]) * stats.gamma.pdf(step + (step == 0), shapes, 0, means / shapes),
    )
    of_calls = zeros[1] * (calls == 0) + (1 - zeros[1]) * stats.poisson.pmf(calls, rates)
    each = np.nan_to_num([of_step, of_calls], nan=1).prod(axis=0).reshape(6, 2, -1) * weights
    paths, joint = every_path(model, np.log(each.sum(axis=-1)))
    smoothed = np.tensordot(softmax(joint), np.eye(2)[paths], 1)
    assert model.score_samples(rows).sum() == pytest.approx(logsumexp(joint))
    assert model.decode(rows)[0] == pytest.approx(joint.max())
    assert_allclose(model.predict_proba(rows), smoothed, atol=1e-9)
    chances = (smoothed[..., None] * each / each.sum(axis=-1, keepdims=True)).reshape(6, -1)
    firsts = (1 - zeros) * [means, rates]
    seconds = (1 - zeros) * [means**2 * (1 + 1 / shapes), rates * (1 + rates)]
    filled, variances = model.impute(rows, return_variance=True)
    mean, is_missing = chances @ firsts.T, np.isnan(cells)
    assert_allclose(filled, np.where(is_missing, mean, cells))
    assert_allclose(variances, is_missing * (chances @ seconds.T - mean**2))


@cache
def track(n=600, seed=0):
    """An angle beside a step of length 0 is missing."""
    rng = np.random.default_rng(seed)
    z = walk(STICKY, n, rng)
    step = rng.gamma(3, 0.2 + z) * (rng.random(n) > np.where(z, 0.05, 0.3))
    angle = np.where(step * np.roll(step, 1) > 0, rng.vonmises(np.pi / 2 * (1 - z), 2), NAN)
    calls = rng.poisson(2 + 3 * z) * (rng.random(n) > np.where(z, 0.4, 0.2))
    return pd.DataFrame({"step": step, "angle": angle, "calls": calls})


def test_the_maximum_with_zeros_and_its_errors_are_exact():
    fixed = {"startprob": [0.5, 0.5], "transmat": STICKY, "angle.concentration": [2, 2]}
    model = lt.HiddenMarkovModel(2, FAMILIES, zero_inflated=True, fixed=fixed, tol=1e-7)
    model.fit(track(), lengths=[10] * 60)
    names = [name for name in model.params_ if name not in fixed]
    step, angle, calls = track().to_numpy().T.reshape(3, 60, 10, 1).swapaxes(1, 2)
    of_calls = -np.log(np.cumprod([1, *range(1, 20)], dtype=float))[calls.astype(int)]

    def height(theta):
        mean, shape, at_rest, direction, rate, silent = theta.reshape(-1, 2)
        moving = (1 - at_rest) * stats.gamma.pdf(step + (step == 0), shape, 0, mean / shape)
        logs = np.log(np.where(step == 0, at_rest, moving))
        logs += np.nan_to_num(2 * np.cos(angle - direction) - np.log(2 * np.pi * np.i0(2)))
        ordinary = np.exp(calls * np.log(rate) - rate + of_calls)
        return forward(model, logs + np.log(silent * (calls == 0) + (1 - silent) * ordinary))

    ours, found = np.concatenate([model.params_[name] for name in names]), model.standard_errors()
    assert (height(ours), 12) == (pytest.approx(model.log_likelihood_), model.n_parameters_)
    errors, slope = errors_and_slope(height, ours, 1e-4)
    assert_allclose(slope * errors, 0, atol=2e-3)
    assert_allclose(np.concatenate([found[name] for name in names]), errors, rtol=0.01)


@cache
def interleaved(n=1500, seed=0):
    """Neighbouring components belong to different states, so no cut of the values finds them."""
    rng = np.random.default_rng(seed)
    z = walk(STICKY, n, rng)
    return rng.normal(4.0 * z + 8 * (rng.random(n) < 0.3)), z


@pytest.mark.parametrize("seed", range(3))
def test_states_whose_components_alternate_are_found(seed):
    x, z = interleaved()
    model = lt.HiddenMarkovModel(2, n_mix=2, random_state=seed).fit(x)
    assert_allclose(model.params_["gaussian.means"].ravel(), [0, 8, 4, 12], atol=0.25)
    assert np.mean(model.predict(x) == z) > 0.97


def test_the_maximum_of_mixtures_and_its_errors_are_exact():
    x = interleaved()[0][:600]
    model = lt.HiddenMarkovModel(2, covariance_type="tied", n_mix=2, tol=1e-7)
    found = model.fit(x, lengths=[10] * 60).standard_errors()

    def as_vector(own):
        firsts = [own["startprob"][0], own["transmat"][:, 0], own["mix_weights"][:, 0]]
        return np.concatenate([*firsts, own["gaussian.means"], own["gaussian.covariances"]], None)

    def height(theta):
        pairs = np.c_[theta[:5], 1 - theta[:5]]
        each = np.exp(
            -((x.reshape(60, 10).T[..., None, None] - theta[5:9].reshape(2, 2)) ** 2) / theta[9] / 2
        )
        logs = np.log(np.vecdot(each, pairs[3:]) / np.sqrt(2 * np.pi * theta[9]))
        return forward(SimpleNamespace(startprob_=pairs[0], transmat_=pairs[1:3]), logs)

    ours = as_vector(model.uncertainty().estimates)
    assert (height(ours), 10) == (pytest.approx(model.log_likelihood_), model.n_parameters_)
    errors, slope = errors_and_slope(height, ours, 1e-4)
    assert_allclose(slope * errors, 0, atol=2e-3)
    assert_allclose(as_vector(found), errors, rtol=0.01)
    drawn = as_vector(model.standard_errors("bootstrap", n_resamples=30, random_state=0))
    assert_allclose(drawn, errors, rtol=0.6)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.response])
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_every_family(name):
    task = Task(name, ["missing"], n=150)
    rows, zeros = task.rows, "zeros" in task.case.can
    model = lt.HiddenMarkovModel(2, task.case.families, n_mix=2, n_init=1, max_iter=4).fit(rows)
    with np.errstate(all="ignore"):
        logs = np.column_stack([task.case.log_density(estimates(model), k, rows) for k in range(4)])
    of_states = logsumexp(logs.reshape(-1, 2, 2), axis=-1, b=model.mix_weights_)
    assert model.log_likelihood_ == pytest.approx(forward(model, of_states))
    if zeros and name != "bernoulli":
        rows = rows.assign(
            **{column: rows[column] * (rows.index % 5 > 0) for column in task.modelled[:1]}
        )
        history = model.set_params(zero_inflated=True, algorithm="em").fit(rows).result_.history
        assert np.diff(history).min() > -1e-6
    assert model.impute(rows, draw=True).notna().all(axis=None)
    assert len(model.forecast(rows, 2).mean) == len(model.sample(2)[0]) == 2


def test_draws_and_forecasts_have_the_states_own_distributions():
    params = {"x.rate": [1, 10, 4, 30], "x.zero_probability": [0.5, 0.1, 0, 0.2]}
    model = lt.HiddenMarkovModel.from_params(
        startprob=[1, 0], transmat=STICKY, mix_weights=[[0.7, 0.3], [0.5, 0.5]], params=params,
        families="poisson", random_state=0,
    )  # fmt: skip
    rows, states = model.sample(40_000)
    x, means = rows["x"].to_numpy(), [0.35 + 2.7, 2 + 12]
    assert_allclose([x[states == k].mean() for k in (0, 1)], means, rtol=0.03)
    assert np.mean(x[states == 0] == 0) == pytest.approx(0.38 + 0.35 / np.e, abs=0.01)
    assert model.forecast({"x": [3]}).mean["x"].item() == pytest.approx(STICKY[0] @ means)


def test_fixed_values_labels_priors_files_scans_and_streams(tmp_path, in_miniature):
    x, z = interleaved(3000)
    rows = pd.DataFrame({"x": x, "step": track(3000)["step"], "id": np.arange(3000) // 30})
    rows["known"] = np.where(np.arange(3000) % 10, -1, 1 - z)
    fixed = {"mix_weights": [[0.7, 0.3], [NAN, NAN]], "step.zero_probability": [0.05, *[NAN] * 3]}
    options = {"n_mix": 2, "zero_inflated": True, "fixed": fixed}
    model = lt.HiddenMarkovModel(2, {"step": "gamma"}, **options, prior={"weight_concentration": 2})
    model.fit(rows, sequences="id", labels="known")
    assert_allclose(model.params_["gaussian.means"][:2].ravel(), [4, 12], atol=0.2)
    assert (model.mix_weights_[0, 0], model.params_["step.zero_probability"][0]) == (0.7, 0.05)
    assert model.n_parameters_ == 3 + 1 + 4 * 5 - 1
    table = model.table(None)
    assert list(table[table["parameter"] == "zero probability"]["component"])[1:3] == ["0:1", "1:0"]
    model.save(tmp_path / "model")
    loaded = lt.load(tmp_path / "model")
    assert (loaded.summary(), loaded.score(rows)) == (model.summary(), model.score(rows))
    rows.to_parquet(tmp_path / "rows.parquet")
    assert loaded.score(lt.scan(tmp_path / "rows.parquet")) == pytest.approx(model.score(rows))
    assert_allclose(
        loaded.partial_fit(rows, labels="known").mix_weights_, model.mix_weights_, atol=0.02
    )


def test_a_state_of_nothing_but_zeros_is_sound():
    rng = np.random.default_rng(0)
    z = walk(STICKY, 400, rng)
    model = lt.HiddenMarkovModel(2, "gamma", zero_inflated=True).fit(z * rng.gamma(3, size=400))
    assert_allclose(model.params_["0.zero_probability"], [1, 0], atol=0.02)


def test_a_collapsed_component_is_named_and_its_state_withheld(tmp_path):
    x = np.r_[WAITING[:100], 987.0, WAITING[100:]]
    with pytest.warns(lt.FitWarning) as caught:
        model = lt.HiddenMarkovModel(2, n_mix=2).fit(x)
    assert "no spread to component 1:1" in " ".join(str(own.message) for own in caught)
    model.report(tmp_path / "report.html")
    assert "987.0" in model.summary()
    assert "987.0" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_mix": 0}, "n_mix must"),
        ({"n_mix": 200}, "400 components"),
        ({"zero_inflated": True}, "needs a family of counts"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(lt.InputError, match=message):
        lt.HiddenMarkovModel(2, **options).fit(WAITING)
