"""Every estimator, among scikit-learn's tools, in threads and after a fork."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import random_mixture

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::latentia.FitWarning")
X = pd.DataFrame(random_mixture(30_000, 5, 2, 8, 0) + 9, columns=list("abcde"))
Y = X["a"] * np.where(X["b"] > 9, 1, -1) + np.random.default_rng(0).normal(size=len(X))
ESTIMATORS = [
    lt.GaussianMixture(2),
    lt.Mixture(2, "gaussian"),
    lt.RegressionMixture(2),
    lt.HiddenMarkovModel(2, "gaussian"),
    lt.FactorAnalysis(2),
    lt.PPCA(2),
    lt.NMF(2),
    lt.SwitchingRegression(2, n_init=1),
    lt.StateSpaceModel(n_init=1),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)

WHOLE_SEQUENCES = "a weight counts a whole sequence"
EXCEPTIONS = {
    lt.RegressionMixture: {
        "check_methods_sample_order_invariance": "it calls score_samples without y",
        "check_methods_subset_invariance": "it calls score_samples without y",
        "check_sample_weight_equivalence_on_dense_data": "it has more predictors than rows",
    },
    lt.HiddenMarkovModel: {
        "check_sample_weight_equivalence_on_dense_data": WHOLE_SEQUENCES,
        "check_sample_weights_not_overwritten": WHOLE_SEQUENCES,
    },
}
EXCEPTIONS[lt.SwitchingRegression] = (
    EXCEPTIONS[lt.RegressionMixture] | EXCEPTIONS[lt.HiddenMarkovModel]
)


@parametrize_with_checks(
    [
        *ESTIMATORS[:2],
        lt.BayesianGaussianMixture(),
        lt.Mixture(),
        lt.RegressionMixture(),
        lt.SwitchingRegression(),
        ESTIMATORS[3],
        lt.FactorAnalysis(),
        lt.PPCA(),
        lt.NMF(2),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_fit1d": "a 1-D input is one column"} | EXCEPTIONS.get(type(estimator), {})
    ),
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def outcome(estimator):
    return clone(estimator).fit(X, Y).score(X, Y)


@each_estimator
def test_a_grid_search_over_a_pipeline(estimator):
    steps = make_pipeline(MinMaxScaler(clip=True), estimator)
    search = GridSearchCV(steps, {f"{steps.steps[1][0]}__n_components": [1, 2]}, cv=2)
    search.fit(X[:600], Y[:600])
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_estimator_[-1].n_components == 2
    assert pickle.loads(pickle.dumps(search)).score(X, Y) == search.score(X, Y)


@pytest.mark.parametrize("kind", [lt.FactorAnalysis, lt.PPCA, lt.NMF])
@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output(kind, library, frame):
    model, rows = kind(2).set_output(transform=library), X[100:400]
    for found in model.fit_transform(rows), model.transform(rows):
        assert isinstance(found, frame)
        assert list(found.columns) == [f"{kind.__name__.lower()}{i}" for i in range(2)]
        assert library == "polars" or found.index.equals(rows.index)


def test_threads_give_the_same_bits():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, ESTIMATORS * 2)) == [*map(outcome, ESTIMATORS)] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only there")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_after_its_parent_has():
    expected = list(map(outcome, ESTIMATORS))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(outcome, ESTIMATORS).get(120) == expected


def test_a_rare_category_does_not_spoil_a_grid_search():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300) + 8 * (rng.random(300) < 0.5)
    frame = pd.DataFrame({"x": x, "c": ["rare", *rng.choice(["a", "b"], 299)]})
    search = GridSearchCV(lt.Mixture(), {"n_components": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(frame).best_params_ == {"n_components": 2}


@each_estimator
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, dict])
def test_other_columns_are_ignored_and_absent_ones_are_named(estimator, convert):
    x, y = X[:200], Y[:200]
    model = clone(estimator).set_params(n_init=1).fit(x[["a", "c", "d", "e"]], y)
    job = getattr(model, "predict", None) or model.transform
    for whole in x, x.assign(day=pd.Timestamp(0), note="text"):
        np.testing.assert_array_equal(job(convert(whole)), job(x[["a", "c", "d", "e"]]))
    with pytest.raises(lt.InputError, match="lacks the column 'c', which"):
        job(convert(x.drop(columns="c")))


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only there")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_would_hang_in_polars_says_to_spawn(tmp_path):
    lt.datasets.faithful().write_parquet(path := tmp_path / "faithful.parquet")
    jobs = [(lt.datasets.heights,), (lt.scan, [path]), (lt.Mixture().fit, [lt.scan(path)])]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for job in jobs:
            with pytest.raises((RuntimeError, lt.InputError), match="spawn"):
                pool.apply_async(*job).get(30)
