"""`GaussianMixture` as a scikit-learn user meets it."""

import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy import sparse
from sklearn import mixture
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from support import TYPES, matrices, random_mixture, three_groups

import latentia as lt
from latentia.data import rows

X = three_groups()[0]
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize("kind", TYPES)
def test_every_name_of_scikit_learns_is_here_with_its_shape(kind):
    theirs = mixture.GaussianMixture(3, covariance_type=kind).fit(FRAME)
    ours = lt.GaussianMixture(**theirs.get_params()).fit(FRAME)
    for name in dir(theirs):
        value = getattr(theirs, name)
        if not name.startswith("_") and name != "lower_bounds_":
            assert inspect.ismethod(value) or np.shape(getattr(ours, name)) == np.shape(value)
            assert callable(getattr(ours, name)) == callable(value)
    assert len(ours.lower_bounds_) == ours.n_iter_
    assert ours.lower_bound_ == pytest.approx(ours.score(FRAME))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("n", "d", "k"), [(1, 3, 2), (700, 1, 3), (90_001, 17, 6)])
def test_parameters_set_by_hand_predict_as_in_scikit_learn(kind, n, d, k):
    x = random_mixture(max(n, 600), d, k, 4, seed=0)
    theirs = mixture.GaussianMixture(k, covariance_type=kind, random_state=0).fit(x[:3000])
    ours, x = lt.GaussianMixture(k, covariance_type=kind), x[:n]
    for name in "weights_", "means_", "precisions_cholesky_":
        setattr(ours, name, getattr(theirs, name))
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        found, expected = getattr(ours, method)(x), getattr(theirs, method)(x)
        np.testing.assert_allclose(found, expected, atol=1e-10, strict=True)


def test_a_lower_triangular_factor_set_by_hand_means_the_same():
    model = lt.GaussianMixture(3).fit(X)
    expected = model.score_samples(X)
    model.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
    np.testing.assert_allclose(model.score_samples(X), expected)


@pytest.mark.parametrize("kind", TYPES)
def test_samples_have_the_fitted_moments(kind):
    model = lt.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X @ [[1, 0.7], [0, 1]])
    draws, labels = model.sample(200_000)
    assert np.bincount(labels) / len(labels) == pytest.approx(model.weights_, abs=0.01)
    for k, (mean, covariance) in enumerate(zip(model.means_, matrices(model), strict=True)):
        np.testing.assert_allclose(draws[labels == k].mean(axis=0), mean, atol=0.03)
        np.testing.assert_allclose(np.cov(draws[labels == k].T), covariance, atol=0.06)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(object),
        lambda x: x.astype(">f8"),
        pd.DataFrame,
        lambda x: pd.DataFrame(x).convert_dtypes(),
        lambda x: pl.DataFrame(x, orient="row"),
        lambda x: pa.table({"a": x[:, 0], "b": x[:, 1]}),
    ],
)
def test_every_container_gives_the_same_bits(convert):
    expected = lt.GaussianMixture(3).fit(X)
    assert lt.GaussianMixture(3).fit(convert(X)).means_.tolist() == expected.means_.tolist()


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, lambda v: pa.chunked_array([v])])
def test_one_dimension_is_one_column(convert):
    expected = lt.GaussianMixture(2).fit(X[:, :1])
    assert lt.GaussianMixture(2).fit(convert(X[:, 0])).log_likelihood_ == expected.log_likelihood_


def test_columns_are_matched_by_name():
    model = lt.GaussianMixture(3).fit(FRAME)
    np.testing.assert_array_equal(model.predict(FRAME[["b", "a"]]), model.predict(X))
    with pytest.raises(lt.InputError, match="lacks the column 'b', which"):
        model.predict(FRAME.rename(columns={"b": "c"}))
    with pytest.raises(lt.InputError, match=r"X has 3 features.*expecting 2"):
        model.predict(np.ones((4, 3)))


def test_components_come_in_order_of_the_first_column():
    for seed in range(4):
        means = lt.GaussianMixture(3, random_state=seed).fit(X).means_
        assert (np.diff(means[:, 0]) > 0).all()


def test_warm_starts_go_on_where_the_last_fit_ended():
    plain = {"algorithm": "em", "n_init": 1, "tol": 0, "init_params": "random"}
    model = lt.GaussianMixture(3, warm_start=True, max_iter=4, **plain).fit(X).fit(X)
    at_once = lt.GaussianMixture(3, max_iter=8, **plain).fit(X)
    assert model.log_likelihood_ == pytest.approx(at_once.log_likelihood_, abs=1e-9)


def test_pickles_and_grid_searches():
    search = GridSearchCV(lt.GaussianMixture(), {"n_components": [1, 2, 3]}, cv=3).fit(X)
    expected = search.best_estimator_.predict_proba(X)
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert copy.n_components == 3
    np.testing.assert_array_equal(copy.predict_proba(X), expected)
    assert "3 components" in copy.summary()


def spoiled(value):
    frame = FRAME.astype(object) if isinstance(value, str) else FRAME.copy()
    frame.loc[17, "b"] = value
    return frame


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ([], {}, "no rows"),
        (np.ones((5, 0)), {}, "0 feature"),
        (np.ones((5, 2, 2)), {}, r"shape \(5, 2, 2\)"),
        ([[1, 2], [3]], {}, "one length"),
        ("heights.csv", {}, "got str"),
        (sparse.eye(4), {}, "sparse"),
        (spoiled("n/a?"), {}, r"'n/a\?' in column 'b', row 17 is not a number"),
        (spoiled(np.inf), {}, "column 'b', row 17 is inf"),
        (FRAME.assign(b=np.nan), {}, "Every value is missing in column 'b'"),
        (spoiled(1e200), {}, "column 'b', row 17.*limit"),
        (FRAME.assign(day=pd.Timestamp(0)), {}, "column 'day'"),
        (X * [1, 1e-200], {}, "column 1 differ by less"),
        (X[:4], {"n_components": 5}, "5 components need at least as many rows, not 4"),
        (np.arange(1e6), {"n_components": 10**6}, "limit of 2,000"),
        (np.zeros((3, 100_000)), {}, "limit of 50,000,000"),
        (X, {"n_components": 2.5}, "n_components"),
        (X, {"covariance_type": "round"}, "covariance_type must be one of 'full'"),
        (X, {"algorithm": "fast"}, "algorithm"),
        (X, {"init_params": "best"}, "init_params"),
        (X, {"tol": -1}, "tol"),
        (X, {"n_init": 0}, "n_init"),
        (X, {"n_jobs": 0}, "n_jobs"),
        (X, {"random_state": "x"}, "random_state"),
        (X, {"weights_init": [0.5]}, "add up to 1"),
        (X, {"means_init": [[1, 2, 3]]}, r"shape \(1, 2\)"),
        (X, {"precisions_init": [[[1, 2], [2, 1]]]}, "positive definite"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(lt.InputError, match=message):
        lt.GaussianMixture(**settings).fit(data)


def test_the_first_bad_row_of_many_is_named_when_predicting():
    x = np.tile(X, (600, 1))
    x[[200_001, 300_000], 1] = np.inf
    with pytest.raises(lt.InputError, match="column 1, row 200001"):
        lt.GaussianMixture(3).fit(X).predict(x)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score", "bic", "sample", "plot"])
def test_use_before_fitting(method):
    with pytest.raises(NotFittedError, match="Call fit first") as caught:
        getattr(lt.GaussianMixture(), method)(X)
    assert isinstance(caught.value, lt.InputError)


def test_a_table_too_large_to_copy_gives_the_same_bits_with_little_memory(monkeypatch):
    x = random_mixture(1_000_000, 8, 32, 12, seed=0)
    plain = lt.GaussianMixture(32, algorithm="em", n_init=1, tol=0, max_iter=2, n_jobs=2)
    expected = plain.fit(x).log_likelihood_
    monkeypatch.setattr(rows, "LARGEST_COPY", 10**6)
    tracemalloc.start()
    try:
        assert plain.fit(x).log_likelihood_ == expected
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2  # responsibilities are 4 × x
    finally:
        tracemalloc.stop()


def test_the_curves_add_up_to_the_density():
    model = lt.GaussianMixture(2).fit(FRAME[["a"]].rename(columns={"a": "$x^$"}))
    figure = model.plot(X[:, 0])
    figure.canvas.draw()  # fails if the name is taken for mathematics
    *parts, total = figure.axes[0].lines
    np.testing.assert_allclose(sum(part.get_ydata() for part in parts), total.get_ydata())
    assert np.trapezoid(total.get_ydata(), total.get_xdata()) == pytest.approx(1, abs=1e-3)
    pyplot.close(figure)


@pytest.mark.parametrize("kind", TYPES)
def test_the_ellipses_hold_95_percent(kind):
    model = lt.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    figure, (draws, labels) = model.plot(), model.sample(30_000)
    for k, ellipse in enumerate(figure.axes[0].lines[::2]):
        inside = ellipse.get_path().contains_points(draws[labels == k])
        assert inside.mean() == pytest.approx(0.95, abs=0.01)
    pyplot.close(figure)
