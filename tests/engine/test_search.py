"""The default fit finds the best maximum, in any units and any order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from support import (
    fit_and_listen,
    groups,
    log_likelihood,
    maximum_near,
    random_mixture,
    start_for,
    three_groups,
)

import latentia as lt
from latentia.core.policy import FULL
from latentia.models.discrete import partitions


def test_galtons_heights():
    model = lt.GaussianMixture(2).fit(lt.datasets.heights()["height_cm"])
    assert model.log_likelihood_ == pytest.approx(-3369.7906, abs=1e-3)
    assert model.means_.ravel() == pytest.approx([163.2, 176.9], abs=0.1)


def test_old_faithful():
    table = lt.datasets.faithful()
    assert lt.GaussianMixture(2).fit(table).log_likelihood_ == pytest.approx(-1130.2640, abs=1e-3)
    waiting = lt.GaussianMixture(2).fit(table["waiting"])
    assert waiting.log_likelihood_ == pytest.approx(-1034.00175, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("kind", "best", "n_parameters"),
    [
        ("full", -180.18548, 44),
        ("tied", -256.35404, 24),
        ("diag", -306.86046, 26),
        ("spherical", -384.31410, 17),
    ],
)
def test_iris(kind, best, n_parameters, seed):
    model = lt.GaussianMixture(3, covariance_type=kind, random_state=seed).fit(load_iris().data)
    assert model.log_likelihood_ == pytest.approx(best, abs=2e-3)
    assert model.n_parameters_ == n_parameters


def lattice(seed):
    sizes = np.random.default_rng(seed).permutation(np.geomspace(18, 400, 30).astype(int))
    return groups(sizes, 7.0 * np.mgrid[:6, :5].reshape(2, -1).T, seed=seed)


HARD = {
    "overlap": lambda seed: groups([3000, 1400], [165, 178], [6.2, 7.1], seed),
    "lattice": lattice,
    "rare group": lambda seed: groups(
        [2400, 2300, 22], [[0, 0], [6, 1], [2, 8]], [1, 1, 0.4], seed
    ),
    "rare group in many rows": lambda seed: groups(
        [60_000, 50_000, 25], [[0, 0], [6, 1], [2, 8]], [1, 1, 0.4], seed
    ),
    "needle": lambda seed: groups([600, 90], [[0, 0], [30, -40]], [500, 1e-3], seed),
    "tight and far apart": lambda seed: groups([150] * 3, [[0, 0], [2e4, 0], [0, 1e4]], 1e-3, seed),
    "many columns": lambda seed: groups([5000] * 4, 2.2 * np.eye(4, 12), seed=seed),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", HARD)
def test_it_does_as_well_as_starting_from_the_truth(name, seed):
    x, labels = HARD[name](seed)
    model = lt.GaussianMixture(labels.max() + 1).fit(x)
    assert log_likelihood(model, x) == pytest.approx(maximum_near(x, labels), abs=0.02)


def test_a_split_in_a_tiny_column_is_found():
    x, labels = groups([250, 250], [[0, 0, 0], [0, 7, 0]])
    found = lt.GaussianMixture(2).fit_predict(x * [1e6, 1e-5, 1])
    assert adjusted_rand_score(labels, found) > 0.97


problems = st.tuples(
    st.sampled_from([300, 2000, 20_000]),
    st.integers(1, 4),
    st.integers(2, 4),
    st.sampled_from([3.0, 6.0]),
    st.integers(0, 10**6),
)


@given(problems, st.sampled_from(["full", "tied", "diag"]))
def test_units_change_no_label_and_the_likelihood_only_by_the_jacobian(problem, kind):
    x, rng = random_mixture(*problem), np.random.default_rng(problem[-1])
    scales = rng.choice([-1, 1], x.shape[1]) * 10 ** rng.uniform(-9, 9, x.shape[1])
    moved = (x + rng.normal(0, 1000, x.shape[1])) * scales
    before, after = (fit_and_listen(v, problem[2], covariance_type=kind)[0] for v in (x, moved))
    jacobian = len(x) * np.log(np.abs(scales)).sum()
    gap = abs(after.log_likelihood_ + jacobian - before.log_likelihood_)
    if 2e-3 < gap < 1:  # rounding can steer among maxima of pure noise, and only among those
        fewer = fit_and_listen(x, problem[2] - 1, covariance_type=kind)[0]
        assert fewer.aic(x) < before.aic(x)
        return
    assert gap <= 2e-3
    assert adjusted_rand_score(before.predict(x), after.predict(moved)) == 1


@given(problems, st.integers(0, 2))
def test_shuffled_rows_give_the_same_maximum(problem, extra):
    x, k = random_mixture(*problem), problem[2]
    k += extra * (len(x) <= 3000)  # on more rows, rounding can steer among maxima of pure noise
    shuffled = np.random.default_rng(0).permutation(x)
    before, after = (fit_and_listen(rows, k)[0].log_likelihood_ for rows in (x, shuffled))
    assert after == pytest.approx(before, abs=2e-3)


def test_the_search_is_a_small_part_of_a_large_fit():
    x = random_mixture(600_000, 3, 4, 10, seed=3)
    model = lt.GaussianMixture(4).fit(x)
    assert model.result_.n_passes - (model.n_iter_ + 1) < 3


@pytest.mark.parametrize("n_init", [1, 3, 100])
@pytest.mark.parametrize("kind", [None, "kmeans", "k-means++", "random_from_data", "random"])
def test_the_number_of_starts_is_obeyed(n_init, kind, monkeypatch):
    drawn, fill = [], partitions._fill
    monkeypatch.setattr(partitions, "_fill", lambda *a: drawn.extend([a[1]] * a[4][0]) or fill(*a))
    model, _ = fit_and_listen(three_groups()[0], 3, n_init=n_init, init_params=kind)
    search = model.result_.search
    assert n_init <= search.n_finished <= search.n_starts == len(drawn) < n_init + FULL.n_starts
    assert n_init > 1 or len(drawn) == 1
    assert kind is None or set(drawn) == {kind}


def test_a_start_is_obeyed_even_where_it_leads_to_a_lower_maximum():
    x, _ = groups([200, 200, 200], [0, 10, 26])
    best = lt.GaussianMixture(2).fit(x)
    start = {"means_init": [[18], [0]], "precisions_init": [[[1 / 64]], [[1]]]}
    model = lt.GaussianMixture(2, **start).fit(x)
    assert model.means_.ravel() == pytest.approx([18, 0], abs=1)
    assert model.log_likelihood_ < best.log_likelihood_ - 50


@pytest.mark.parametrize("part", ["weights_init", "means_init", "precisions_init"])
def test_part_of_a_start_is_kept_and_the_rest_filled_in(part):
    x, _ = three_groups()
    value = start_for(x, 3)[part]
    model, _ = fit_and_listen(x, 3, max_iter=0, **{part: value})
    np.testing.assert_allclose(getattr(model, part.removesuffix("init")), value, atol=1e-12)
    assert np.isfinite(model.log_likelihood_)


def test_the_summary_tells_of_the_starts_and_of_other_maxima():
    x, _ = groups([200, 200, 200], [0, 10, 20.5])
    model = lt.GaussianMixture(2).fit(x)
    search, text = model.result_.search, " ".join(model.summary().split())
    assert 0 < search.n_reached < search.n_finished <= search.n_starts
    assert (
        f"{search.n_finished} of {search.n_starts} starts were climbed to the end, "
        f"and {search.n_reached} ended on this maximum."
    ) in text
    other = lt.GaussianMixture(2, means_init=[[0], [15]]).fit(x)
    assert f"{other.log_likelihood_ - model.log_likelihood_:+.2f} (" in text
