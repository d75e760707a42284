"""Dask collections, on a real cluster of two processes on loopback."""

import json
import os
import signal
import sys

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import tables
from command import invoke
from distributed import Client, get_task_stream
from sklearn.base import clone
from support import start_for
from tables import CASES, START, JointPair, Pair, survey

import latentia as lt

pytestmark = [
    pytest.mark.usefixtures("in_miniature"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]
PLAIN = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 12}


@pytest.fixture(scope="module")
def client():
    cloudpickle.register_pickle_by_value(tables)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", silence_logs=50, **options) as client:
        yield client


def partitioned(columns):
    """With an empty partition in the middle."""
    frame = survey()[columns].to_pandas()
    return dd.from_map(
        frame.iloc.__getitem__, [slice(4000), slice(0), slice(4000, 9001), slice(9001, None)]
    )


def rows():
    x = survey()[["a", "b"]].to_numpy()
    return x, da.from_array(x, ((5000, 0, 3000, 2000, 2000), (1, 1)))


@pytest.mark.parametrize(
    "case", ["missing", "weights", "covariates", "mixed", "regression", "factors", "chain"]
)
def test_default_fits_agree_and_predictions_are_lazy(client, case):
    estimator, columns, sides = CASES[case]
    frame, lazy = survey()[columns], partitioned(columns)
    whole, spread = (clone(estimator).fit(x, **sides) for x in (frame, lazy))
    assert spread.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)
    method = getattr(spread, "predict", None) or spread.transform
    found = method(lazy)
    assert isinstance(found, da.Array)
    assert found.numblocks[0] == lazy.npartitions
    np.testing.assert_allclose(found.compute(), method(frame), 1e-9, 1e-12)


def test_plain_em_agrees_and_only_statistics_come_back(client):
    x, lazy = rows()
    model = lt.GaussianMixture(2, **PLAIN, **start_for(x, 2))
    with get_task_stream(client) as stream:
        spread = clone(model).fit(lazy)
    np.testing.assert_allclose(spread.covariances_, model.fit(x).covariances_, 1e-9)
    assert len({task["worker"] for task in stream.data}) == 2
    last_passes = stream.data[-10 * 6 :]
    assert max(task["nbytes"] for task in last_passes) < 5000


def test_predicting_computes_nothing(client):
    model, calls = lt.GaussianMixture(2).fit(survey()[["a", "b"]]), partitioned(["a", "b"])
    failing = calls.map_partitions(lambda part: 1 / 0, meta=calls._meta)
    assert model.predict_proba(failing).shape[1] == 2
    labelled = calls.assign(group=model.predict(calls)).compute()
    np.testing.assert_array_equal(labelled["group"], model.predict(survey()[["a", "b"]]))


def test_a_side_may_be_cut_otherwise(client):
    (x, lazy), w = rows(), survey()["w"].to_numpy()
    whole = lt.GaussianMixture(2).fit(x, sample_weight=w)
    spread = lt.GaussianMixture(2).fit(lazy, sample_weight=da.from_array(w, 3500))
    assert spread.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)


def test_partitions_are_matched_by_name(client):
    frame = survey()[["a", "b"]].to_pandas()
    parts = [frame[:5000], frame[5000:][["b", "a"]], frame.rename(columns={"b": "q"})]
    spread = lt.GaussianMixture(2).fit(dd.from_map(lambda i: parts[i], [0, 1]))
    np.testing.assert_allclose(spread.means_, lt.GaussianMixture(2).fit(frame).means_, atol=1e-3)
    with pytest.raises(lt.InputError, match=r"Partition 1 has the columns \['a', 'q'\]"):
        lt.GaussianMixture(2).fit(dd.from_map(lambda i: parts[i], [0, 2]))


def test_a_bad_cell_is_named(client):
    x = rows()[0].copy()
    x[9000, 1] = np.inf
    with pytest.raises(lt.InputError, match="column 1, row 9000 is inf"):
        lt.GaussianMixture(2).fit(da.from_array(x, (4000, 2)))


def test_a_joint_model_needs_no_cluster():
    x = survey()["a"].to_numpy()
    whole, spread = (lt.fit(JointPair(), d, START) for d in (x, da.from_array(x, 5000)))
    assert spread.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_the_command_uses_a_running_cluster(client, ending, tmp_path):
    frame, path = survey()[["a", "b"]], tmp_path / f"rows.{ending}"
    frame.write_parquet(path, row_group_size=3000) if ending == "parquet" else frame.write_csv(path)
    arguments = ["fit", str(path), "-k", "2", "--json", "--errors", "none"]
    with get_task_stream(client) as stream:
        result = invoke(*arguments, "--scheduler", client.scheduler.address)
    assert len(stream.data) > 20
    expected = lt.GaussianMixture(2).fit(frame).log_likelihood_
    assert json.loads(result.stdout)["log_likelihood"] == pytest.approx(expected, abs=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killing_a_worker_changes_nothing(client):
    x, killed = survey()["a"].to_numpy(), []
    lazy = da.from_array(x, 1500)

    def kill(step):
        if step.iteration == 3:
            holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            killed.append(len(held[holder]))
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)

    calm, shaken = (lt.fit(Pair(), lazy, START, "em", 0, 8, callback=c) for c in (None, kill))
    assert killed[0] > 0
    np.testing.assert_array_equal(shaken.history, calm.history)
    np.testing.assert_allclose(calm.history, lt.fit(Pair(), x, START, "em", 0, 8).history, 1e-12)
