"""The identities behind EM, against sums written out in full."""

from dataclasses import replace

import numpy as np
import pytest
from examples import guide
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp
from support import TYPES, fit_and_listen, log_joint, matrices, random_mixture, start_for

import latentia as lt
from latentia.engine.problem import Problem

cases = st.tuples(
    st.integers(1, 3), st.integers(2, 4), st.sampled_from(TYPES), st.integers(0, 10**6)
)


def two_models(d, k, kind, seed):
    """Data, and two unrelated sets of parameters."""
    x = random_mixture(80, d, k, 3, seed)
    plain = {"algorithm": "em", "tol": 0, "max_iter": 1}
    return x, *(
        fit_and_listen(v, k, **plain, **start_for(v, k, kind))[0]
        for v in (x[:60] * 1.3, x[20:] + 0.4)
    )


def joint_of(model, x):
    return log_joint(x, model.weights_, model.means_, matrices(model))


@given(cases)
def test_every_term_matches_its_definition(case):
    x, current, previous = two_models(*case)
    joint, log_q = joint_of(current, x), log_softmax(joint_of(previous, x), axis=1)
    q, log_posterior = np.exp(log_q), log_softmax(joint, axis=1)
    found = lt.decompose(current, previous, x)
    assert found.log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum())
    assert found.elbo == pytest.approx((q * (joint - log_q)).sum())
    assert found.kl == pytest.approx((q * (log_q - log_posterior)).sum(), abs=1e-7)
    assert found.q == pytest.approx((q * joint).sum())
    assert found.r == pytest.approx((q * log_posterior).sum(), abs=1e-7)
    assert found.entropy == pytest.approx(-(q * log_q).sum(), abs=1e-7)


@given(cases)
def test_the_bound_holds_and_is_tight_at_the_posterior_where_r_is_largest(case):
    x, current, previous = two_models(*case)
    apart, touching = lt.decompose(current, previous, x), lt.decompose(previous, previous, x)
    assert apart.kl > 0
    assert apart.r < touching.r
    joint = joint_of(previous, x)
    log_q = log_softmax(joint, axis=1)
    assert touching.log_likelihood == pytest.approx((np.exp(log_q) * (joint - log_q)).sum())


@given(cases)
def test_the_bound_holds_for_any_q_at_all(case):
    x, model, _ = two_models(*case)
    q = np.random.default_rng(case[-1]).dirichlet(np.ones(case[1]), len(x))
    expected = np.vdot(q, np.log(model.predict_proba(x)) + model.score_samples(x)[:, None])
    assert expected == pytest.approx((q * joint_of(model, x)).sum())
    assert expected - (q * np.log(q)).sum() < model.score(x) * len(x)


@given(cases)
def test_the_gradient_from_one_e_step_is_the_numerical_one(case):
    x, current, previous = two_models(*case)
    problem = Problem(*current.result_.target.bind(x))
    parameterisation, point = (
        problem.model.parameterisation(previous.result_.params),
        problem.evaluate(current.result_.params),
    )
    free = parameterisation.free(point.params)
    assert len(free) == current.n_parameters_

    def height(offset):
        return problem.evaluate(parameterisation.params(free + offset)).log_likelihood

    assert height(0) == pytest.approx(point.log_likelihood)
    numerical = [(height(step) - height(-step)) / 2e-6 for step in 1e-6 * np.eye(len(free))]
    np.testing.assert_allclose(
        parameterisation.slope(*point[:2])[0], numerical, rtol=1e-5, atol=1e-4
    )


@given(
    st.floats(0.01, 0.99), st.floats(0.01, 1), st.lists(st.integers(1, 500), min_size=4, max_size=4)
)
def test_part_of_an_m_step_still_raises_the_likelihood(theta, part, counts):
    class Timid(guide().Linkage):
        def m_step(self, statistics, params):
            best = super().m_step(statistics, params)["theta"]
            return {"theta": params["theta"] + part * (best - params["theta"])}

    fit = lt.fit(Timid(), np.array(counts), {"theta": theta}, "em", 0, 4, keep_path=True)
    stages = fit.half_steps()
    assert np.diff([stage.elbo for stage in stages]).min() > -1e-9
    assert [stage.log_likelihood for stage in stages[::2]] == fit.history.tolist()
    assert min(stage.kl for stage in stages) > -1e-9


def test_a_joint_model_and_the_estimator_agree():
    x, current, previous = two_models(1, 2, "full", 0)
    then, now = (
        {"share": m.weights_, "mean": m.means_.ravel(), "sd": m.covariances_.ravel() ** 0.5}
        for m in (previous, current)
    )
    fit = lt.fit(guide().Heights(), x.ravel(), now, max_iter=0)
    own, built_in = lt.decompose(fit, then, x.ravel()), lt.decompose(current, previous, x)
    assert vars(own) == pytest.approx(vars(built_in))
    with pytest.raises(lt.InputError, match="different models"):
        lt.decompose(fit, current, x)
    with pytest.raises(lt.InputError, match="keep_path"):
        replace(fit, path=()).half_steps()
