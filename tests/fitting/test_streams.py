"""Stepwise EM, by `partial_fit`, nears the maximum."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from support import groups
from tables import CASES, survey

import latentia as lt


@pytest.mark.filterwarnings("ignore:The saved model reveals")
@pytest.mark.parametrize("case", sorted(CASES.keys() - {"lengths"}))
def test_a_stream_nears_the_maximum_and_survives_saving(case, tmp_path):
    estimator, columns, sides = CASES[case]
    frame = (
        survey()[columns]
        if case == "chain"
        else survey()[columns].sample(fraction=1, shuffle=True, seed=0)
    )
    best, model, batches = (
        clone(estimator).fit(frame, **sides),
        clone(estimator),
        frame.iter_slices(700),
    )
    for _ in range(9):
        model.partial_fit(next(batches), **sides)
    model.save(tmp_path / "model")
    loaded, unpickled = lt.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    for batch in batches:
        for each in model, loaded, unpickled:
            each.partial_fit(batch, **sides)
    assert loaded.log_likelihood_ == unpickled.log_likelihood_
    total = best.log_likelihood_ / best.score(frame, **sides)
    # A fit to the first batch alone would be short by about 8 nats a parameter.
    for each in loaded, model:
        short = best.log_likelihood_ - total * each.score(frame, **sides)
        assert -1 < short < 2 * best.n_parameters_
        assert "in 18 batches" in each.summary()


def streamed(model, x, size):
    """Through one buffer, as a reader of files might."""
    buffer = np.empty_like(x[:size])
    for batch in x.reshape(-1, *buffer.shape):
        buffer[:] = batch
        model.partial_fit(buffer)
    return model


def shortfall(model, x):
    return clone(model).fit(x).log_likelihood_ - model.score(x) * len(x)


def test_overlapping_groups_are_not_settled_by_the_first_batch():
    rng = np.random.default_rng(0)
    x = rng.normal(size=50_000) + 2 * (rng.random(50_000) < 0.4)
    model = streamed(lt.GaussianMixture(2), x, 1000)
    assert shortfall(model, x) < 3
    assert len(pickle.dumps(model)) < x.nbytes / 20


def test_a_first_batch_that_is_too_small_is_warned_of_until_it_is_outgrown():
    rng = np.random.default_rng(0)
    x = rng.normal(4 * rng.normal(size=(8, 4))[rng.integers(8, size=1600)])
    with pytest.warns(lt.FitWarning, match="32 rows are too few"):
        model = lt.GaussianMixture(8).fit(x[:32])
    assert "32 rows are too few" in model.partial_fit(x[32:40]).summary()
    assert "Warning" not in streamed(model, x[40:], 780).summary()
    assert shortfall(model, x) < 20


@pytest.mark.parametrize(("most_rows", "most_short"), [(10_000, 0.01), (1500, 80)])
def test_sorted_rows_keep_their_components_in_place(monkeypatch, most_rows, most_short):
    monkeypatch.setattr("latentia.data.reservoir.MOST_ROWS", most_rows)
    x = np.random.default_rng(0).normal(np.repeat([8, 16, 0], [2000, 2000, 1500]))
    model = streamed(lt.GaussianMixture(3), x[:4000], 500)
    before = model.predict([8.0, 16.0]).tolist()
    assert shortfall(streamed(model, x[4000:], 500), x) < most_short
    assert model.predict([8.0, 16.0]).tolist() == before
    assert model._stream_sample.reservoir.rows().n_rows < 1.1 * most_rows


@pytest.mark.filterwarnings("ignore:The data never leaves")  # in the first batch, it does not
def test_a_full_reservoir_keeps_runs_of_steps(monkeypatch):
    monkeypatch.setattr("latentia.data.reservoir.MOST_ROWS", 3000)
    rng = np.random.default_rng(0)
    x = rng.normal(4.0 * np.r_[np.zeros(1000), np.cumsum(rng.random(7000) < 0.05) % 2])
    model = streamed(lt.HiddenMarkovModel(2), x, 1000)
    assert model.transmat_.diagonal() == pytest.approx(0.955, abs=0.03)


def test_sparse_batches_and_labels_that_come_and_go():
    rng = np.random.default_rng(0)
    chances = np.array([[0.5, 0.4, 0.1, 0], [0, 0.1, 0.4, 0.5]])
    z, model = rng.integers(2, size=(4, 100)), lt.Mixture(2, "multinomial")
    batches = [sparse.csr_array(rng.multinomial(9, chances[own])) for own in z]
    for i, batch in enumerate(batches):
        model.partial_fit(batch, labels=z[i] if i == 1 else None)
    # Only a fresh search on all the rows comes this close to their maximum.
    labels = np.where(np.arange(4)[:, None] == 1, z, -1).ravel()
    for name, best in clone(model).fit(sparse.vstack(batches), labels=labels).params_.items():
        np.testing.assert_allclose(model.params_[name], best, atol=1e-5)
    assert model.params_["multinomial.probabilities"] == pytest.approx(chances, abs=0.04)


def test_a_stream_learns_a_new_category_and_goes_on_from_a_fit():
    frame = survey()[["a", "colour"]].sample(fraction=1, shuffle=True, seed=0)
    model = lt.Mixture(2).fit(frame.filter(pl.col("colour") != "amber"))
    model.partial_fit(frame[:3000].with_columns(colour=pl.lit("green")))
    assert model.levels_["colour"] == ["blue", "red", "green"]
    share = model.weights_ @ model.params_["colour.probabilities"][:, 2]
    assert 0.1 < share < 0.4


def test_a_stream_goes_on_from_a_fit_with_clusters():
    x = np.random.default_rng(0).normal(size=(300, 1)) + np.tile([[0], [6]], (150, 1))
    model = lt.GaussianMixture(2).fit(x, clusters=np.arange(300) // 5).partial_fit(x)
    assert model.means_.ravel() == pytest.approx([0, 6], abs=0.2)


def test_one_row_at_a_time():
    x = groups([900, 600], [0, 5])[0]
    model = lt.GaussianMixture(2).partial_fit(x[:50])
    for row in x[50:]:
        model.partial_fit(row[None])
    assert lt.GaussianMixture(2).fit(x).log_likelihood_ - model.score(x) * len(x) < 3


@pytest.mark.filterwarnings("ignore:Every row has the same")
@pytest.mark.parametrize(
    ("model", "later", "message"),
    [
        (
            lt.GaussianMixture(2),
            [[1.0, 2.0]],
            "constant or collinear in column 1, and row 0 is not",
        ),
        (lt.Mixture(2), [[1.0, 2.0], [1.0, 3.5]], "now 3 values in column 1"),
        (lt.GaussianMixture(2), [[1.0]], "1 features"),
    ],
)
def test_a_batch_that_the_model_cannot_take_changes_nothing(model, later, message):
    model.partial_fit(np.c_[groups([90, 60], [0, 5])[0], np.zeros(150)])
    before = model.log_likelihood_
    with pytest.raises(lt.InputError, match=message):
        model.partial_fit(np.array(later))
    assert model.log_likelihood_ == before


def test_labels_that_come_later_settle_the_order():
    rng, model = np.random.default_rng(0), lt.GaussianMixture(2)
    for batch in range(4):
        z = rng.integers(2, size=200)
        x, labels = rng.normal(6 * z), np.where(rng.random(200) < 0.3, 1 - z, -1)
        model.partial_fit(x, labels=labels if batch else None)
    assert (model.predict(x) == 1 - z).mean() > 0.97
