"""Plain iterations, acceleration and stopping."""

import signal
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from support import (
    TYPES,
    fit_and_listen,
    groups,
    log_likelihood,
    random_mixture,
    start_for,
    start_from,
)

import latentia as lt
from latentia.data.inputs import gather
from latentia.engine.settings import Settings
from latentia.fitting.fit import fit_spec
from latentia.models.mixture.structure import GaussianMixtureStructure
from latentia.models.structure import Spec

problems = st.tuples(
    st.sampled_from([200, 1500, 6000]),
    st.integers(1, 5),
    st.integers(1, 4),
    st.sampled_from([1.5, 3.0, 8.0]),
    st.integers(0, 10**6),
)
PLAIN = {"algorithm": "em", "n_init": 1, "tol": 0}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("d", "k", "ridge"), [(1, 2, 0), (3, 3, 0), (19, 5, 0), (2, 3, 0.05)])
def test_plain_em_follows_scikit_learn_step_by_step(kind, d, k, ridge):
    x = random_mixture(3001, d, k, 4, seed=d)
    settings = start_for(x, k, kind) | {"reg_covar": ridge}
    theirs = mixture.GaussianMixture(k, tol=0, max_iter=1, warm_start=True, **settings)
    for n_iter in range(1, 21):
        theirs.fit(x)
        ours = lt.GaussianMixture(k, max_iter=n_iter, **PLAIN, **settings).fit(x)
        assert ours.n_iter_ == n_iter
        for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
            np.testing.assert_allclose(
                getattr(ours, name), getattr(theirs, name), rtol=0, atol=1e-8, strict=True
            )


@given(problems, st.integers(0, 2), st.sampled_from(TYPES), st.sampled_from(["auto", "em"]))
def test_the_likelihood_never_falls_and_belongs_to_the_parameters(problem, extra, kind, algorithm):
    x, k = random_mixture(*problem), problem[2] + extra
    model, _ = fit_and_listen(x, k, algorithm=algorithm, max_iter=60, **start_for(x, k, kind))
    history = model.result_.history
    assert np.diff(history).min() > -1e-10
    assert history[-1] == model.log_likelihood_ == pytest.approx(log_likelihood(model, x), abs=1e-7)


@given(problems, st.integers(0, 2), st.sampled_from(TYPES), st.sampled_from([None, 1]))
def test_converged_means_that_thousands_more_steps_gain_little(problem, extra, kind, n_init):
    x, k = random_mixture(*problem), problem[2] + extra
    model, _ = fit_and_listen(x, k, covariance_type=kind, n_init=n_init)
    assert model.converged_
    later, _ = fit_and_listen(x, k, max_iter=3000, **PLAIN, **start_from(model))
    assert later.log_likelihood_ - model.log_likelihood_ < 3 * model.tol


def test_tol_is_the_log_likelihood_still_to_come():
    x, _ = groups([9000, 7000], [163, 176], [6.4, 7.0])
    start = start_for(x, 2)
    top = lt.GaussianMixture(2, max_iter=8000, **PLAIN, **start).fit(x).log_likelihood_
    for tol, algorithm in product([1e-1, 1e-3, 1e-6], ["auto", "em"]):
        model = lt.GaussianMixture(2, tol=tol, algorithm=algorithm, **start).fit(x)
        assert -1e-9 < top - model.log_likelihood_ < 1.5 * tol, (tol, algorithm)


def test_a_tolerance_below_rounding_still_converges():
    x, _ = groups([200_000, 100_000], [0, 3])
    assert lt.GaussianMixture(2, tol=1e-300).fit(x).converged_


def test_acceleration_saves_most_passes():
    x, _ = groups([9000, 7000], [163, 176], [6.4, 7.0])
    plain, fast = (
        lt.GaussianMixture(2, algorithm=name, **start_for(x, 2)).fit(x) for name in ("em", "auto")
    )
    assert fast.log_likelihood_ > plain.log_likelihood_ - 1e-3
    assert fast.result_.n_passes < plain.result_.n_passes / 10


def test_the_iteration_cap_is_never_called_convergence():
    x, _ = groups([300, 300], [0, 30])
    needed = lt.GaussianMixture(2, algorithm="em", **start_for(x, 2)).fit(x).n_iter_
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = lt.GaussianMixture(2, algorithm="em", max_iter=needed, **start_for(x, 2)).fit(x)
    assert issubclass(caught[0].category, lt.FitWarning)
    assert (model.converged_, model.result_.reason) == (False, "max_iter")


@pytest.mark.parametrize("means", [[[0], [0]], [[-4], [4]]], ids=["copies", "mirror images"])
def test_a_start_on_a_saddle_does_not_stay_there(means):
    half, _ = groups([100, 200], [0, 8])
    x = np.concatenate([half, -half])  # no EM step can tell left from right
    start = start_for(x, 2) | {"means_init": means}
    stuck, _ = fit_and_listen(x, 2, max_iter=30, **PLAIN, **start)
    assert stuck.means_.sum() == pytest.approx(0, abs=1e-6)
    model, _ = fit_and_listen(x, 2, **start)
    assert model.log_likelihood_ > stuck.log_likelihood_ + 20
    assert model.log_likelihood_ == pytest.approx(
        lt.GaussianMixture(2).fit(x).log_likelihood_, abs=2e-3
    )


@pytest.mark.parametrize(("n_rows", "n_init"), [(500, 1), (500, None), (200_000, None)])
def test_a_callback_can_stop_the_fit(n_rows, n_init):
    x, _ = groups([n_rows // 2] * 2, [0, 2])
    seen = []
    settings = Settings(n_init=n_init, callback=lambda step: seen.append(step) or len(seen) == 3)
    fit = fit_spec(gather(x), Spec.of(GaussianMixtureStructure, n_components=2), settings)
    assert (len(seen), fit.result.reason, fit.result.converged) == (3, "callback", False)
    assert fit.structure.score_rows(gather(x)).sum() == pytest.approx(fit.result.log_likelihood)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_an_endless_fit():
    program = (
        "import signal, numpy, latentia;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "x = numpy.random.default_rng(0).normal(size=(300_000, 4));"
        "latentia.GaussianMixture(6, n_init=1, tol=0, max_iter=10**9, verbose=1).fit(x)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", program], text=True, **pipes) as child:
        try:
            assert "iteration 10" in child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()


@pytest.mark.parametrize("kind", TYPES)
def test_gradient_ascent_reaches_ems_maximum(kind):
    x = random_mixture(8000, 3, 3, 6, seed=4) * [1, 1e3, 1e-3] ** np.array(kind != "spherical")
    em, gradient = (
        lt.GaussianMixture(3, covariance_type=kind, algorithm=a).fit(x)
        for a in ("auto", "gradient")
    )
    assert gradient.converged_
    assert gradient.log_likelihood_ == pytest.approx(em.log_likelihood_, abs=2e-3)
