"""More effort never ends lower, and effort goes where there is something to find."""

import re
from pydoc_data.topics import topics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import mixture
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from support import groups, maximum_near

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")

TUMOURS, WINES = load_breast_cancer().data, load_wine().data
MODELS = {
    "full": (lt.GaussianMixture(5), TUMOURS[:, [0, 4, 13]]),
    "diagonal": (lt.GaussianMixture(6, covariance_type="diag"), WINES),
    "on samples": (lt.GaussianMixture(4), np.random.default_rng(0).gamma(2, size=(9000, 2))),
    "classes": (lt.Mixture(4, "categorical"), (load_digits().data[:500, 18:30] > 8) * 1),
    "regressions": (lt.RegressionMixture(3), WINES[:, :2], WINES[:, 9]),
    "chain": (lt.HiddenMarkovModel(4), TUMOURS[:300, :2]),
    "factors": (lt.FactorAnalysis(5), WINES),
}


def merit(model):
    """What fits are ranked by."""
    return model.log_likelihood_ - model._fit.degeneracy_penalty


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_more_starts_never_end_lower(name, seed):
    model, *data = MODELS[name]
    merits = [
        merit(clone(model).set_params(n_init=n_init, random_state=seed).fit(*data))
        for n_init in (1, None, 2, 5, 12)
    ]
    assert np.diff(merits).min() > -2e-3


@given(st.integers(0, 10**6))
@settings(max_examples=5)
def test_more_starts_never_raise_the_loss_of_nmf(seed):
    fits = [lt.NMF(6, n_init=n, random_state=seed).fit(load_digits().data[:200]) for n in (1, 2, 6)]
    assert np.diff([fit.reconstruction_err_ for fit in fits]).max() <= 0


@pytest.mark.parametrize("seed", range(6))
def test_a_dense_group_inside_a_broad_one_is_found(seed):
    x, _ = groups([3000, 120], [0, 4], [10, 0.15], seed)
    truth = np.log((3000 * norm(0, 10).pdf(x) + 120 * norm(4, 0.15).pdf(x)) / 3120).sum()
    assert lt.GaussianMixture(2, random_state=seed).fit(x).log_likelihood_ > truth


def test_a_dense_group_too_small_for_the_first_sample_is_found():
    x, labels = groups([30_000, 150], [[0, 0], [4, 4]], [10, 0.1])
    assert lt.GaussianMixture(2).fit(x).log_likelihood_ > maximum_near(x, labels) - 0.02


@pytest.mark.parametrize("n_init", [None, 10])
def test_a_chain_that_climbs_slowly_at_first_wins(n_init):
    """Two states of English letters are the vowels and the consonants (Cave and Neuwirth, 1980)."""
    letters = list(re.sub("[^a-z]+", " ", " ".join(topics.values()).lower())[50_000:70_000])
    model = lt.HiddenMarkovModel(2, "categorical", n_init=n_init).fit({"letter": letters})
    states = model.predict({"letter": letters})
    usual = {letter: states[np.equal(letters, letter)].mean().round() for letter in "aeiotnsr"}
    assert {usual[v] for v in "aeio"} == {1 - usual[c] for c in "tnsr"} == {usual["a"]}


def test_a_large_table_with_more_groups_than_components_ends_no_lower_than_single_starts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 2)) + 4 * rng.integers(0, 3, (100_000, 2))
    singles = [lt.GaussianMixture(6, n_init=1, random_state=s).fit(x) for s in range(8)]
    best = max(single.log_likelihood_ for single in singles)
    for seed in range(2):
        assert lt.GaussianMixture(6, random_state=seed).fit(x).log_likelihood_ > best - 0.01


def test_factors_get_more_starts_where_climbs_disagree():
    long_run = lt.FactorAnalysis(7, n_init=40, random_state=9).fit(TUMOURS)
    for seed in range(3):
        model = lt.FactorAnalysis(7, random_state=seed).fit(TUMOURS)
        assert model.log_likelihood_ > long_run.log_likelihood_ - 1


def test_plain_groups_cost_less_than_a_rugged_table():
    plain = groups([190, 190, 189], 8 * np.eye(3))[0]
    easy, hard = (lt.GaussianMixture(3).fit(x).result_ for x in (plain, TUMOURS[:, [3, 13, 16]]))
    assert easy.search.n_moves == 0
    assert easy.n_passes < hard.n_passes / 2


def test_a_spike_beats_a_fit_that_has_lost_a_component():
    rng = np.random.default_rng(0)
    x = np.c_[rng.gamma(3, 10, 600) * (rng.random(600) < 0.4), rng.normal(size=600)]
    for seed in range(5):
        assert lt.GaussianMixture(2, random_state=seed).fit(x).weights_.min() * len(x) > 0.5


def test_wide_real_rows_end_no_lower_than_scikit_learn():
    x = np.linalg.svd(load_digits().data, full_matrices=False)[0][:, :40] * 40
    theirs = mixture.GaussianMixture(4, random_state=0).fit(x)
    assert lt.GaussianMixture(4).fit(x).score(x) > theirs.score(x)


@pytest.mark.parametrize("structure", ["EEI", "full"])
def test_select_never_falls_with_size_and_its_winner_is_as_good_as_a_direct_fit(structure):
    x, model = TUMOURS[:, [0, 1, 4]], lt.GaussianMixture(covariance_type=structure)
    found = lt.select(model, x, n_components=range(1, 9))
    order = np.argsort(found.table["n_components"])
    assert np.diff(np.take(found.table["log_likelihood"], order)).min() > -0.01
    direct = [clone(model).set_params(n_components=k).fit(x).bic(x) for k in range(1, 9)]
    assert found.best_.bic(x) < min(direct) + 2
