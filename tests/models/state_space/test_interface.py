"""What a user does with a state-space model, and what it says to bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joint_gaussian import Joint, random_values
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.base import clone

import latentia as lt
from latentia import StateSpaceModel
from latentia.io.saved import codec

nan = np.nan
ECONOMY = lt.datasets.economy().to_pandas().set_index("quarter").rename(columns={"growth": "$<b>$"})
LEVEL = ECONOMY[["inflation"]]


@pytest.fixture(scope="module")
def fitted():
    return StateSpaceModel().fit(ECONOMY)


@pytest.mark.parametrize("noise", ["diag", "full"])
def test_samples_and_drawn_cells_have_the_joint_distribution(noise):
    named = random_values(np.random.default_rng(0), 2, 2, 2, noise)
    model, joint = StateSpaceModel.from_params(**named, random_state=0), Joint(named, 3)
    lengths = [3] * 20_000

    def check(draws, mean, covariance):
        reach = 0.04 * covariance.max()
        assert_allclose(draws.mean(axis=0), mean, atol=0.04 * covariance.max() ** 0.5)
        assert_allclose(np.cov(draws.T), covariance, atol=reach)

    cells, states = model.sample(lengths=lengths)
    check(np.c_[states.reshape(-1, 6), cells.reshape(-1, 6)], joint.mean, joint.covariance)
    x = np.array([[1, nan], [nan, nan], [nan, -2]])
    drawn = model.impute(np.tile(x, (len(lengths), 1)), lengths=lengths, draw=True)
    mean, covariance = joint.posterior(x)
    check(drawn.reshape(-1, 6), mean[6:], covariance[6:, 6:])


def test_a_skipped_time_is_a_missing_step_whatever_the_order():
    x = LEVEL["inflation"].to_numpy()[:40].copy()
    rows = pd.DataFrame({"t": range(40), "x": x}).drop([7, 8]).sample(frac=1, random_state=0)
    x[[7, 8]] = nan
    timed, plain = StateSpaceModel(dynamics="random_walk"), StateSpaceModel(dynamics="random_walk")
    assert_allclose(timed.fit_transform(rows, time="t"), plain.fit_transform(x)[rows["t"]])
    assert timed.forecast(rows, 2).time.tolist() == [40, 41]


def test_assigned_values_take_effect(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    model.transition_[0, 0] = 0.5
    model.noise_ = np.diag(model.noise_ + 1) + 0.5
    x = ECONOMY[:10]
    expected = Joint(model._parameters(), 10).log_likelihood(x.to_numpy())
    assert model.score_samples(x).sum() == pytest.approx(expected)
    model.transition_covariance_ = -1
    with pytest.raises(lt.InputError, match="transition_covariance must be a covariance matrix"):
        model.transform(x)


def test_known_values_make_the_same_model_as_the_fit(fitted):
    model = StateSpaceModel.from_params(**fitted._parameters(), columns=list(ECONOMY))
    assert model.n_parameters_ == fitted.n_parameters_ == 13
    assert_allclose(model.transform(ECONOMY), fitted.transform(ECONOMY), atol=1e-7)
    assert lt.decompose(model, fitted, ECONOMY).kl == pytest.approx(0, abs=1e-6)
    with pytest.raises(lt.InputError, match="no value for 'transition_covariance'"):
        StateSpaceModel.from_params(transition=0.5, noise=1)


def test_a_saved_model_is_the_same(fitted, tmp_path):
    settings = {"order": 2, "initial": ([1, 2], 3), "fixed": {"transition": [nan, 0.1]}}
    by_hand = StateSpaceModel.from_params(**fitted._parameters(), columns=list(ECONOMY))
    for model in fitted, by_hand, StateSpaceModel(**settings, n_init=1).fit(LEVEL):
        model.save(path := tmp_path / "model.latentia")
        loaded = lt.load(path)
        assert np.array_equal(loaded.transform(ECONOMY), model.transform(ECONOMY))
        assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "damage",
    [{"shocks": np.eye(2)}, {"transition": np.array([[1.5, 0]])}, {"units": np.zeros(10)}],
)
def test_a_damaged_file_is_refused(fitted, damage, tmp_path, monkeypatch):
    write = codec.write_archive
    monkeypatch.setattr(
        codec,
        "write_archive",
        lambda path, own: write(path, own | {"params": own["params"] | damage}),
    )
    fitted.save(tmp_path / "model.latentia")
    with pytest.raises(lt.InputError, match="damaged"):
        lt.load(tmp_path / "model.latentia")


def test_the_table_and_the_report(fitted, tmp_path):
    table = fitted.table().set_index(["parameter", "column"])
    assert table.loc[("noise", "inflation"), "estimate"] == fitted.noise_[1]
    assert table.loc[("mean", "interest"), "error"] == fitted.standard_errors()["mean"][3]
    fitted.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "1 hidden state lies behind 4 columns" in page
    assert "$&lt;b&gt;$" in page
    assert "<b>$" not in page
    assert "1980-04-01" in page  # among the rows that fit worst


def test_the_plot_has_the_smoothed_level_over_the_dates():
    model = StateSpaceModel(dynamics="random_walk").fit(LEVEL)
    (axes,) = model.plot().axes
    assert_allclose(axes.lines[1].get_ydata(), model.transform(LEVEL).ravel())
    assert axes.lines[1].get_xdata()[0] == LEVEL.index[0]
    assert pickle.loads(pickle.dumps(model)).plot().axes[0].get_xlabel() == "state"
    pyplot.close("all")


def test_threads_and_checkpoints_change_no_bit(tmp_path):
    x, lengths = np.tile(ECONOMY, (20, 1)), [101] * 40
    model = StateSpaceModel(n_init=1, n_jobs=1).fit(x, lengths=lengths)
    other = clone(model).set_params(n_jobs=2).fit(x, lengths=lengths, checkpoint=tmp_path / "own")
    assert np.array_equal(model.loadings_, other.loadings_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fixed": {"level": 1}}, "fixed has the key 'level'"),
        ({"fixed": {"loadings": [1, 2]}}, r"fixed\['loadings'\] must have the shape \(4, 1\)"),
        ({"fixed": {"noise": -1}}, "negative variance"),
        ({"fixed": {"noise": np.ones((4, 4))}}, "need noise='full'"),
        ({"noise": "spherical", "fixed": {"noise": [1, 2, 3, 4]}}, "one value for all columns"),
        ({"n_components": 2, "fixed": {"transition_covariance": [[1, 2], [2, 1]]}}, "eigenvalue"),
        ({"n_components": 2, "fixed": {"transition_covariance": [[1, 0], [nan, 1]]}}, "symmetric"),
        ({"order": 2, "fixed": {"transition": [nan, 1.5]}}, "No stationary transition"),
        ({"initial": 3}, r"a pair \(mean, covariance\)"),
        ({"initial": ([0, 1], 1)}, r"initial's mean must have the shape \(1,\)"),
        ({"initial": (0, nan)}, "may have no NaN"),
        ({"dynamics": "random_walk", "order": 2}, "A random walk has order 1"),
        ({"drift": 0.5}, "drift must be True or False"),
        ({"noise": "none"}, "4 columns have no noise"),
        ({"n_components": 30, "order": 30}, "past the limit"),
        ({"algorithm": "online"}, "needs whole sequences"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(lt.InputError, match=message):
        StateSpaceModel(**settings).fit(ECONOMY)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (ECONOMY.assign(interest=2.5), "constant in column 'interest'"),
        (ECONOMY.assign(interest=nan), "Every value is missing in column 'interest'"),
        (ECONOMY.assign(interest=np.inf), "must be finite"),
        (ECONOMY.assign(interest="high"), "'high' in column 'interest'"),
        (ECONOMY[:3], "13 parameters, and X has only 12 values"),
        (ECONOMY[:1], "1 sample"),
    ],
)
def test_bad_rows_are_named(x, message):
    with pytest.raises(lt.InputError, match=message):
        StateSpaceModel().fit(x)


def test_streams_and_scans_are_refused_with_the_reason(in_miniature, tmp_path):
    with pytest.raises(AttributeError, match="needs whole sequences"):
        StateSpaceModel().partial_fit(ECONOMY)
    pd.DataFrame({"x": np.sin(np.arange(6000))}).to_csv(tmp_path / "long.csv", index=False)
    with pytest.raises(lt.InputError, match="needs the rows in memory"):
        StateSpaceModel().fit(lt.scan(tmp_path / "long.csv"))
