"""A JAX array as X, on JAX's CPU device."""

import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from sklearn.base import clone
from support import start_for

import latentia as lt
from latentia.core import tree
from latentia.data import device, device_pass, frames
from latentia.models.mixture import device as mixture_device

pytestmark = pytest.mark.usefixtures("in_miniature")
PLAIN = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 4}
N = 10_007
RNG = np.random.default_rng(0)
GROUPS = RNG.integers(2, size=N)
X = RNG.normal(size=(N, 3)) @ np.tri(3) + 4 * GROUPS[:, None]


def put(x):
    with jax.enable_x64(True):
        return jax.device_put(x)


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    """The E-steps that ran on the device, each in three tiles of which the last is short."""
    made = []
    monkeypatch.setattr(device_pass, "CPU_TILE_CELLS", 6 * 4096)
    monkeypatch.setattr(mixture_device, "sums", lambda *a: made.append(1) or device_pass.sums(*a))
    return made


def both(x, model, **sides):
    return clone(model).fit(put(x), **sides), clone(model).fit(x, **sides)


def assert_same(one, other):
    assert one.log_likelihood_ == pytest.approx(other.log_likelihood_, rel=1e-11)
    for name in "weights_", "means_", "covariances_":
        np.testing.assert_allclose(getattr(one, name), getattr(other, name), 1e-8, 1e-12)


@pytest.mark.parametrize(
    ("kind", "x"),
    [
        ("full", X),
        ("tied", X),
        ("diag", X),
        ("spherical", X),
        ("full", X + 1e6),
        ("full", (X + 1e3).astype(np.float32)),
    ],
)
def test_plain_em_takes_the_same_steps(kind, x, passes):
    start = start_for(x.astype(np.float64), 2, kind)
    assert_same(*both(x, lt.GaussianMixture(2, **PLAIN, **start)))
    assert len(passes) >= PLAIN["max_iter"]
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("options", [{"prior": "default"}, {"fixed": {"weights": [0.3, 0.7]}}])
def test_priors_and_fixed_values_stay_on_the_device(options, passes):
    ours, plain = both(X, lt.GaussianMixture(2, **options, **start_for(X, 2)))
    assert ours.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=0.01)
    assert passes


def test_a_default_fit_compiles_once_and_brings_only_chunks_to_the_host(passes, monkeypatch):
    sizes, x = [], X[:, 0]
    monkeypatch.setattr(device, "rows", lambda *a: sizes.append(a[2]) or device_pass.rows(*a))
    rows, before = put(x), device_pass._sums._cache_size()
    monkeypatch.setattr(frames, "_from_array", only_numpy())
    model = lt.GaussianMixture(2).fit(rows)
    assert model.log_likelihood_ == pytest.approx(
        lt.GaussianMixture(2).fit(x).log_likelihood_, abs=0.01
    )
    assert len(passes) > 1
    assert device_pass._sums._cache_size() == before + 1
    assert (max(sizes), sum(sizes)) == (4000, 3 * N)
    assert model.predict(rows).shape == (N,)


def only_numpy(read=frames._from_array):
    def checked(data, mixed):
        assert not isinstance(data, jax.Array)
        return read(data, mixed)

    return checked


def test_a_fitted_model_answers_as_for_numpy(passes, tmp_path):
    ours, plain = both(X, lt.GaussianMixture(2, covariance_type="VEE", tol=1e-9))
    for method in "predict", "predict_proba", "score_samples", "score", "bic":
        answer = getattr(ours, method)
        np.testing.assert_allclose(answer(put(X)), answer(X), 1e-12)
    passes.clear()
    errors = ours.standard_errors()
    assert passes
    for name, expected in plain.standard_errors().items():
        np.testing.assert_allclose(errors[name], expected, 1e-3)
    ours.save(tmp_path / "model")
    for copy in lt.load(tmp_path / "model"), pickle.loads(pickle.dumps(ours)):
        assert copy.score(put(X)) == ours.score(put(X))


def test_a_fit_outlives_its_array(tmp_path):
    model = lt.GaussianMixture(2, **start_for(X, 2)).fit(rows := put(X.copy()))
    rows.delete()
    assert "2 components" in model.summary()
    model.save(tmp_path / "model")
    with pytest.raises(lt.InputError, match="array was deleted"):
        model.standard_errors()
    assert (model.standard_errors(data=X)["means"] > 0).all()


def test_a_stack_of_parameters_has_each_one_s_sums():
    result = lt.GaussianMixture(2, **PLAIN, **start_for(X, 2, "tied")).fit(put(X)).result_
    model, rows = result.target.bind(result.data)
    stack = tree.stack([result.params, result.params | {"means": result.params["means"] + 1}])
    statistics, heights = mixture_device._e_step(model.family, stack, put(X))
    expected = rows.fold(lambda b: (s := model.e_step(stack, b))[0] | {"height": s[1]}, tree.add)
    for name, found in (statistics | {"height": heights}).items():
        np.testing.assert_allclose(found, expected[name], 1e-9, strict=True)


@pytest.mark.parametrize(
    ("x", "options", "sides"),
    [
        (np.where(np.arange(N)[:, None] == [5, 9000, -1], np.nan, X), {}, {}),
        (np.c_[X, np.ones(N)], {}, {}),
        (X, {"noise": True}, {}),
        (X, {}, {"sample_weight": 1 + GROUPS}),
        (X, {}, {"labels": np.where(np.arange(N) % 50, -1, GROUPS)}),
        (X, {}, {"covariates": RNG.normal(size=N)}),
        (X[np.argsort(GROUPS)], {}, {"subjects": np.arange(N) // 2}),
    ],
    ids=["missing", "constant", "noise", "weights", "labels", "covariates", "subjects"],
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_other_options_run_on_the_host(x, options, sides, passes):
    ours, plain = both(x, lt.GaussianMixture(2, n_init=1, **options), **sides)
    assert ours.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=0.01)
    assert not passes


def test_blocks_and_resamples_are_not_taken_for_the_whole_array(passes):
    result = lt.GaussianMixture(2, **PLAIN, **start_for(X, 2)).fit(put(X)).result_
    model, rows = result.target.bind(result.data)
    task = mixture_device.EStep(model, result.params)
    whole, redrawn, *halves = (
        own.fold(task, lambda a, b: ({}, a[1] + b[1]))[1]
        for own in (rows, rows.resample(np.random.default_rng(0)), *rows.blocks(2))
    )
    assert sum(halves) == pytest.approx(whole, rel=1e-12)
    assert abs(redrawn - whole) > 1


def test_other_jobs_take_it_as_any_array():
    x = X[:200]
    assert_same(*(lt.GaussianMixture(2).partial_fit(own) for own in (put(x), x)))
    ours, plain = both(x, lt.PPCA(1))
    assert ours.log_likelihood_ == plain.log_likelihood_


def test_bad_arrays_are_refused():
    x = X.copy()
    x[9000, 1] = np.inf
    with pytest.raises(lt.InputError, match="column 1, row 9000 is inf"):
        lt.GaussianMixture(2).fit(put(x))
    with pytest.raises(lt.InputError, match="no rows"):
        lt.GaussianMixture(2).fit(put(X[:0]))


def test_bfloat16_reaches_the_host_as_numbers():
    x = X[:50].astype(jax.numpy.bfloat16)
    np.testing.assert_array_equal(device_pass.rows(put(x), 0, 50), x.astype("f"), strict=True)


def test_nothing_loads_jax_by_itself():
    program = (
        "import sys, latentia as lt, latentia.cli.main;"
        "[getattr(lt, name) for name in lt.__all__];"
        "lt.GaussianMixture(1).fit(x := [[0.0], [1.0], [3.0]]).predict(x);"
        "print('jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
