"""Each kernel against NumPy or SciPy."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import latentia as lt
from latentia.families.base.forms import Diagonal, Matrix
from latentia.kernels import ROW_MULTIPLE, diagonal, gaussian, kmeans, layout, neighbours, sketch
from latentia.kernels.softmax import most_probable, normalise

seeds = st.integers(0, 2**31)
lengths = st.integers(1, 40).map(lambda blocks: blocks * ROW_MULTIPLE)


@given(seeds, st.integers(1, 14), st.integers(1, 9), lengths)
def test_densities_match_scipy(seed, d, k, n):
    rng = np.random.default_rng(seed)
    x, means, roots = rng.normal(size=(d, n)), rng.normal(size=(k, d)), rng.normal(size=(k, d, d))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(d)
    whiteners, traces = gaussian.factorise(covariances, np.ones((k, d)))
    np.testing.assert_allclose(traces, np.linalg.inv(covariances).trace(0, 1, 2))
    out = np.empty((k, n))
    gaussian.full_log_density(x, means, whiteners, out, None)
    for line, mean, covariance in zip(out, means, covariances, strict=True):
        np.testing.assert_allclose(line, multivariate_normal(mean, covariance).logpdf(x.T))
    for shape in (1, d), (k, d), (k, 1):  # tied, diagonal and spherical
        variances = rng.uniform(0.5, 2, shape) * np.ones(d)
        Diagonal.log_density(x, means, variances**-0.5, out, None)
        for line, mean, own in zip(out, means, np.broadcast_to(variances, (k, d)), strict=True):
            np.testing.assert_allclose(line, multivariate_normal(mean, own).logpdf(x.T))


def test_a_matrix_that_is_not_positive_definite_is_flagged():
    assert gaussian.factorise(np.array([[[1.0, 2], [2, 1]]]), np.ones((1, 2)))[1] == np.inf


@given(seeds, st.integers(1, 14), st.integers(1, 5), lengths)
def test_moments_match_numpy(seed, d, k, n):
    rng = np.random.default_rng(seed)
    x, means, r = rng.normal(size=(d, n)), rng.normal(size=(k, d)), rng.random((k, n))
    centred = x - means[..., None]
    scatters = np.einsum("kn,kin,kjn->kij", r, centred, centred)
    first = [r.sum(axis=1), np.einsum("kn,kin->ki", r, centred)]
    for kernel, last in [
        (gaussian.full_moments, scatters),
        (diagonal.moments, scatters.diagonal(0, 1, 2)),
    ]:
        for found, expected in zip(kernel(x, means, r, None), [*first, last], strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-9)


@given(seeds, st.integers(12, 70), st.integers(8, 11), lengths, st.sampled_from([1, 40, 400]))
def test_skipping_negligible_responsibilities_changes_no_moment(seed, d, k, n, spread):
    rng = np.random.default_rng(seed)
    x, means = rng.normal(size=(d, n)), rng.normal(size=(k, d))
    r = softmax(rng.normal(0, spread, (k, n)), axis=0) * np.r_[0, 1e-200, np.ones(k - 2)][:, None]
    for form in Diagonal, Matrix:
        pairs = zip(form.member_moments(x, means, r), form.moments(x, means, r, None), strict=True)
        for found, expected in pairs:
            gaps = np.abs(found - expected).reshape(k, -1).max(axis=1)
            assert (gaps <= 1e-12 * r.sum(axis=1)).all()


@given(seeds, st.integers(1, 6), st.integers(1, 4))
def test_a_recentred_scatter_is_the_scatter_about_the_new_centre(seed, d, k):
    rng = np.random.default_rng(seed)
    x, offsets = rng.normal(size=(k, d, 9)), rng.normal(size=(k, d))
    before, after = (rows @ rows.swapaxes(1, 2) for rows in (x, x + offsets[..., None]))
    given = np.full(k, 9.0), x.sum(axis=2), offsets
    np.testing.assert_allclose(gaussian.recentred(before, *given), after, atol=1e-9)
    pooled = gaussian.recentred(before.sum(axis=0).diagonal().reshape(1, d, 1).copy(), *given)
    np.testing.assert_allclose(pooled.ravel(), after.sum(axis=0).diagonal())


@given(seeds, st.integers(1, 6), lengths)
def test_the_nearest_rows_match_a_sort(seed, d, n):
    rng = np.random.default_rng(seed)
    x, centres, stretches = rng.normal(size=(d, n)), rng.integers(n, size=3), rng.random((3, d))
    sizes, out = rng.integers(2, n // 2, 3).astype(float), np.empty((3, n))
    neighbours.nearest(x, np.ones((1, n)), centres, stretches, sizes, out)
    for line, centre, stretch, size in zip(out, centres, stretches, sizes, strict=True):
        distances = stretch @ (x - x[:, [centre]]) ** 2
        radius = np.sort(distances)[int(size) - 1]
        assert line[distances <= radius].all()
        assert not line[distances > 1.01 * radius].any()


@given(seeds, st.integers(1, 3), st.integers(1, 40), lengths, st.sampled_from([0.01, 1, 30, 1e4]))
def test_bayes_rule_matches_scipy_to_the_last_digits(seed, stacks, k, n, spread):
    rng = np.random.default_rng(seed)
    densities, weights = rng.normal(0, spread, (stacks, k, n)), rng.random((stacks, n))
    shares, scores = rng.dirichlet(np.ones(k), stacks), np.empty((stacks, n))
    joint = densities + np.log(shares)[..., None]
    labels = most_probable(densities[0], np.log(shares[0]))
    np.testing.assert_array_equal(labels[0], joint[0].argmax(axis=0))
    totals = normalise(densities.reshape(-1, n), shares, weights, scores)
    close = {"rtol": 1e-14 * max(spread, 1), "atol": 1e-14}
    np.testing.assert_allclose(scores, logsumexp(joint, axis=1), **close)
    np.testing.assert_allclose(densities, softmax(joint, axis=1) * weights[:, None], **close)
    np.testing.assert_allclose(totals, (scores * weights).sum(axis=1), atol=1e-9 * spread)


def test_impossible_rows_and_empty_components_give_no_nan():
    densities = np.zeros((2, ROW_MULTIPLE))
    densities[:, 0] = -np.inf
    total = normalise(densities, np.array([[1.0, 0]]), np.ones((1, ROW_MULTIPLE)), np.empty((0, 0)))
    assert total < -1e299
    assert densities[:, :2].tolist() == [[0, 1], [0, 0]]


def test_kmeans_finds_plain_groups_and_ignores_weightless_rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=640)
    x, weights = rng.normal(0, 0.1, (2, 640)) + 5.0 * labels, np.ones((1, 640))
    x[:, -40:], weights[:, -40:] = 1e6, 0
    centres, members = kmeans.seed(x, weights, rng.random((1, 4, 3))), np.empty((4, 640))
    kmeans.lloyd(x, weights, centres, 10, members)
    expected = [x[0, :600][labels[:600] == k].mean() for k in range(4)]
    np.testing.assert_allclose(np.sort(centres[0, :, 0]), expected)
    np.testing.assert_array_equal(members.sum(axis=0), weights[0])


@given(seeds, st.sampled_from([2, 7, 100_000]))
def test_the_sketch_holds_real_values_whatever_their_order(seed, n_values):
    rng = np.random.default_rng(seed)
    values = rng.choice(rng.normal(size=n_values), (1, 5000))
    kept = []
    for order in values, rng.permuted(values, axis=1):
        summary, ends = sketch.empty(1), np.full((2, 1), np.nan)
        sketch.insert(np.c_[order, np.nan], summary, *ends)
        assert ends.ravel().tolist() == [values.min(), values.max()]
        kept.append(set(sketch.values(summary, values[:, 0])[0]))
    assert kept[0] == kept[1] <= set(values[0])
    assert len(kept[0]) >= min(n_values, sketch.CAPACITY // 2)


def test_a_large_array_is_read_alike_in_either_order_and_stays_writeable():
    x = np.random.default_rng(0).normal(size=(200_001, 5))
    model = lt.GaussianMixture(1).fit(x[:100])
    assert model.score_samples(x).tobytes() == model.score_samples(np.asfortranarray(x)).tobytes()
    assert x.flags.writeable


def test_float32_rows_give_the_same_fit_without_a_float64_copy():
    x = np.random.default_rng(0).normal(size=(200_000, 64)).astype(np.float32)
    model = lt.GaussianMixture(2, covariance_type="diag", n_init=1, tol=0, max_iter=2, n_jobs=1)
    model.fit(x[:5000])
    expected = model.fit(x.astype(np.float64)).means_
    tracemalloc.start()
    model.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * x.nbytes
    np.testing.assert_array_equal(model.means_, expected)


@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 9))
def test_transposing_leaves_the_padding_alone(seed, n, d):
    rows, out = np.random.default_rng(seed).normal(size=(n, d)), np.zeros((d, n + 5))
    layout.transpose(rows, out)
    np.testing.assert_array_equal(out, np.pad(rows.T, [(0, 0), (0, 5)]))


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="this is for the inner run")
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_whole_fits_reach_every_kernel():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(131, 5)) + 3 * (np.arange(131) // 50)[:, None]
    gappy, counts = np.where(rng.random(x.shape) < 0.1, np.nan, x), rng.poisson(np.abs(x)) * 1.0
    left_to_right = {"transmat": np.where(np.tri(3, k=-1), 0, np.nan)}
    jobs = [
        *((lt.GaussianMixture(3, covariance_type=code), gappy) for code in ("VVV", "VVI", "VEE")),
        (lt.GaussianMixture(3, covariance_type="EVE"), x),
        (lt.Mixture(3, "categorical"), counts),
        (lt.HiddenMarkovModel(3), x),
        (lt.HiddenMarkovModel(3, fixed=left_to_right), x),
        (lt.FactorAnalysis(2), gappy),
        (lt.NMF(3), counts),
        (lt.NMF(3, beta_loss="kullback-leibler"), sparse.csr_array(counts)),
    ]
    for model, rows in jobs:
        model.set_params(n_init=2, max_iter=5).fit(rows)
        assert np.isfinite(getattr(model, "predict", model.score)(rows)).all()
    regimes = lt.SwitchingRegression(3, initial="stationary", n_init=2, max_iter=5)
    assert np.isfinite(regimes.fit(x[:, 2:], x[:, 0], covariates=x[:, 1]).log_likelihood_)
    modules = [own for name, own in sys.modules.items() if name.startswith("latentia.kernels.")]
    found = {name: own for module in modules for name, own in vars(module).items()}
    assert not [
        n for n, own in found.items() if n[0] != "_" and getattr(own, "signatures", 1) == []
    ]


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="this is the inner run")
def test_narrow_vectors_agree_and_stay_in_bounds(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
        env=os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
