"""The filter, the smoother, the score and the bound, against one joint Gaussian."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint_gaussian import Joint, random_values, with_gaps
from numpy.testing import assert_allclose

import latentia as lt
from latentia.data.inputs import gather
from latentia.engine.problem import Problem
from latentia.models.state_space.conventions import Conventions
from latentia.models.state_space.form import Form
from latentia.models.state_space.model import LinearGaussian, series_of
from latentia.models.state_space.passes import System
from latentia.models.state_space.units import Units

nan = np.nan


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@given(
    st.integers(0, 10_000),
    st.sampled_from(["stationary", "diffuse", "given", "mixed"]),
    st.sampled_from([(1, 1, 1), (3, 1, 2), (2, 2, 1), (1, 2, 1), (2, 2, 2), (4, 2, 1)]),
    st.sampled_from(["diag", "full", "none"]),
)
def test_everything_agrees_with_brute_force(seed, start, sizes, noise):
    rng, (n, k, order), n_steps = np.random.default_rng(seed), sizes, 9
    order = 1 if start in ("diffuse", "mixed") else order
    named = random_values(rng, n, k, order, "diag" if noise == "none" and n > k else noise)
    settings, diffuse = {}, []
    if start == "given":
        root = rng.normal(size=(k * order, k * order))
        settings["initial"] = rng.normal(size=k * order), root @ root.T + np.eye(k * order)
    elif start == "diffuse":
        settings["dynamics"], diffuse = "random_walk", range(k)
        named["transition"] = np.eye(k) + np.eye(k, k=1)
    elif start == "mixed":
        named["transition"][:, 0], diffuse = np.eye(k)[0], [0]
    model = lt.StateSpaceModel.from_params(**named, **settings)
    x = with_gaps(rng.normal(0, 3, (n_steps, n)), 0.3, rng)
    x[[3, 4], 0] = rng.normal(size=2)
    joint = Joint(named, n_steps + 2, settings.get("initial"), diffuse)

    def up_to(t):
        return np.vstack([x[:t], np.full((n_steps + 2 - t, n), nan)])

    states, variances, cells, cell_variances = joint.given(up_to(n_steps))
    scores = model.score_samples(x)
    close(scores.sum(), joint.log_likelihood(up_to(n_steps)))
    close(scores[:6].sum(), joint.log_likelihood(up_to(6)))
    close(model.transform(x, return_variance=True), [states[:-2], variances[:-2]])
    close(model.impute(x, return_variance=True), [cells[:-2], cell_variances[:-2]])
    filtered = np.array(model.filter(x, return_variance=True))
    close(filtered[:, 5], [own[5] for own in joint.given(up_to(6))[:2]])
    ahead = model.forecast(x, 2)
    close([ahead.mean, ahead.variance], [cells[-2:], cell_variances[-2:]])
    close(ahead.states, states[-2:])
    close(ahead.upper, cells[-2:] + 1.959964 * np.sqrt(cell_variances[-2:]))


def test_steady_steps_share_their_covariances_and_lose_nothing():
    rng = np.random.default_rng(0)
    named, x = random_values(rng, 2, 2), rng.normal(size=(160, 2))
    x[80, 0] = nan
    model, joint = lt.StateSpaceModel.from_params(**named), Joint(named, 160)
    close(model.transform(x, return_variance=True), joint.given(x)[:2])
    close(model.score_samples(x).sum(), joint.log_likelihood(x))
    inner, rows = model.result_.target.bind(x)
    assert inner.system.filter(model.result_.params, series_of(rows.block())).slots[-1] < 80


@pytest.mark.parametrize("dynamics", ["stationary", "random_walk"])
def test_collapsing_many_columns_changes_no_statistic(dynamics, monkeypatch):
    rng = np.random.default_rng(0)
    x = with_gaps(rng.normal(size=(150, 20)) + 30 * rng.normal(size=(150, 1)), 0.2, rng)
    x[0, 1:], x[5], x[70:] = nan, nan, np.nan_to_num(x[70:])
    order = 1 + (dynamics == "stationary")
    fit = lt.StateSpaceModel(3, dynamics, order, n_init=1, max_iter=0).fit(x).result_
    data = {"X": x, "lengths": [40, 110], "sample_weight": np.repeat([2, 3], [40, 110])}
    problem = Problem(*fit.target.bind(data))
    collapsed = problem.evaluate(fit.params)
    monkeypatch.setattr("latentia.models.state_space.collapsed.LEAST_CELLS", np.inf)
    plain = problem.evaluate(fit.params)
    assert collapsed.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-6)
    assert not np.array_equal(collapsed.statistics["noise"], plain.statistics["noise"])
    for name, sums in plain.statistics.items():
        assert_allclose(collapsed.statistics[name], sums, atol=1e-8 * (1 + np.abs(sums).max()))


def test_a_state_that_nothing_pins_down_has_an_infinite_variance():
    level = lt.StateSpaceModel.from_params(transition=1, transition_covariance=1, noise=1)
    close(level.filter([nan, 3, 6], return_variance=True)[1].ravel(), [np.inf, 1, 2 / 3])
    variances = level.transform([nan, 3, nan], lengths=[2, 1], return_variance=True)[1]
    close(variances.ravel(), [2, 1, np.inf])


FORMS = {
    "lags": {"n_components": 2, "order": 2, "drift": True},
    "no noise": {"n_components": 3, "noise": "none"},
    "walks": {"n_components": 2, "dynamics": "random_walk", "drift": True, "noise": "spherical"},
    "full noise": {"noise": "full", "dynamics": "random_walk"},
    "given": {"n_components": 2, "initial": ([1, 2], [3, 4]), "noise": "full"},
    "damped trend": {
        "n_components": 2,
        "dynamics": "random_walk",
        "fixed": {"transition": [[1, 1], [0, nan]]},
    },
    "trend and cycle": {"n_components": 2, "fixed": {"transition": [[1, nan], [0, nan]]}},
    "correlations": {
        "n_components": 3,
        "fixed": {
            "transition_covariance": [[1, nan, 0], [nan, 2, nan], [0, nan, nan]],
            "loadings": np.eye(3),
        },
    },
}


def rows_for_tests(rng):
    x = with_gaps(rng.normal(size=(90, 3)) + rng.normal(size=(90, 1)).cumsum(axis=0) / 3, 0.2, rng)
    x[20:] = np.nan_to_num(x[20:])
    return x


@pytest.mark.parametrize("name", FORMS)
def test_the_gradient_is_that_of_the_likelihood(name):
    rng = np.random.default_rng(1)
    form = Form.of(lt.StateSpaceModel(**FORMS[name]).get_params(), 3)
    units = Units.of(form, np.zeros(3), np.array([1.0, 2, 3]))
    model = LinearGaussian(form, units, Conventions(form, units).expanded, System(form, units))
    weights = np.repeat([2, 1, 3], [8, 7, 75])
    rows = model.rows(gather(rows_for_tests(rng), lengths=[8, 7, 75], sample_weight=weights))
    problem, params = Problem(model, rows), model.starts(rows.block(), 2, None, rng)
    params = {leaf: own[0] for leaf, own in params.items()}
    roots = model.parameterisation(params)
    here = roots.free(params)
    heights = [
        [problem.evaluate(roots.params(here + side * step)).log_likelihood for side in (1, -1)]
        for step in 1e-6 * np.eye(len(here))
    ]
    found = roots.gradient(params, problem.evaluate(params).statistics)
    assert_allclose(found, -np.diff(heights).ravel() / 2e-6, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", FORMS)
def test_plain_em_never_falls(name):
    model = lt.StateSpaceModel(**FORMS[name], algorithm="em", n_init=1, tol=0, max_iter=12)
    history = model.fit(rows_for_tests(np.random.default_rng(2))).result_.history
    assert len(history) == 13
    assert (np.diff(history) > 0).all()


@pytest.mark.parametrize("name", ["lags", "walks", "full noise", "given"])
def test_each_half_step_raises_the_bound(name):
    settings = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 4, "keep_path": True}
    fit = lt.StateSpaceModel(**FORMS[name], **settings).fit(
        rows_for_tests(np.random.default_rng(3))
    )
    steps = fit.result_.half_steps()
    assert (np.diff([step.elbo for step in steps]) > 0).all()
    close([step.log_likelihood for step in steps[::2]], fit.result_.history)


@pytest.mark.parametrize("start", ["stationary", "random_walk"])
@pytest.mark.parametrize("noise", ["diag", "full"])
def test_the_bound_falls_short_by_the_posteriors_divergence(start, noise):
    rng = np.random.default_rng(4)
    x, both = (
        with_gaps(rng.normal(size=(6, 3)), 0.2, rng),
        [random_values(rng, 3, 2, 1, noise) for _ in "ab"],
    )
    split = lt.decompose(
        *(lt.StateSpaceModel.from_params(**own, dynamics=start) for own in both), x
    )
    hidden = np.r_[np.ones(12, bool), np.isnan(x).ravel()]
    (mean, now), (other, then) = (
        (mean[hidden], covariance[np.ix_(hidden, hidden)])
        for own in both
        for mean, covariance in [
            Joint(own, 6, None, range(2 * (start != "stationary"))).posterior(x)
        ]
    )
    ratio, gap = np.linalg.solve(now, then), mean - other
    divergence = (
        ratio.trace() - len(gap) - np.linalg.slogdet(ratio)[1] + gap @ np.linalg.solve(now, gap)
    )
    close(split.kl, divergence / 2)
    close(split.entropy, np.linalg.slogdet(2 * np.pi * np.e * then)[1] / 2)
