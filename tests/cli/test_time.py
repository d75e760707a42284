import io
import json

import numpy as np
import polars as pl
import pytest
from command import run
from numpy.testing import assert_allclose

import latentia as lt

ECONOMY = lt.datasets.economy()
SWITCHING = "--response", "growth", "--lags", 1, "-k", 2


def written(folder, frame, name="rows.csv"):
    (frame.write_csv if name.endswith("csv") else frame.write_parquet)(folder / name)
    return folder / name


def printed(*arguments):
    return pl.read_csv(io.StringIO(run(*arguments).stdout), try_parse_dates=True)


@pytest.mark.filterwarnings("ignore:The data never leaves")
@pytest.mark.parametrize(("name", "form"), [("a.csv", "%m/%d/%Y"), ("a.parquet", None)])
def test_a_shuffled_file_gives_the_librarys_answers(tmp_path, name, form):
    rows = ECONOMY.select("quarter", "growth", "interest")
    order = np.random.default_rng(0).permutation(len(rows))
    spelt = rows.with_columns(pl.col("quarter").dt.strftime(form)) if form else rows
    path, saved = written(tmp_path, spelt[order], name), tmp_path / "model"
    answer = json.loads(run("fit", path, *SWITCHING, "--json", "--save", saved).stdout)
    model = lt.SwitchingRegression(2, lags=1).fit(rows, "growth")
    assert answer["log_likelihood"] == pytest.approx(model.log_likelihood_)
    copy = printed("predict", saved, path)
    assert copy["state"].to_list() == model.predict_component(rows, "growth")[order].tolist()
    assert_allclose(copy["prediction"].to_numpy(), model.predict(rows, "growth")[order], rtol=1e-5)
    assert "with --future" in run("forecast", saved, path, code=2).stderr
    future = written(
        tmp_path,
        pl.DataFrame({"Interest": [2.0, 1.0], "quarter": ["2010Q1", "2009Q4"]}),
        "future.csv",
    )
    picture = tmp_path / "fan.png"
    ahead = printed("forecast", saved, path, "--future", future, "--level", 0.8, "--plot", picture)
    expected = model.forecast(rows, "growth", 2, level=0.8, future_X={"interest": [1, 2]}).table()
    assert list(map(str, ahead["quarter"])) == ["2009-10-01", "2010-01-01"]
    assert_allclose(ahead.drop("quarter"), expected.drop("quarter"), rtol=1e-5)
    assert picture.stat().st_size > 10_000


def test_skipped_steps_of_sequences_that_interleave(tmp_path):
    growth = ECONOMY["growth"].scatter([30, 77], None)
    rows = pl.DataFrame(
        {"id": [202400001, 202400002] * 101, "wave": np.arange(202) // 2, "y": growth}
    )
    rows, saved = rows.filter(~pl.col("wave").is_in([5, 6])), tmp_path / "model"
    path = written(tmp_path, rows)
    said = run("fit", path, "--time", "WAVE", "--sequences", "id", "-k", 2, "--save", saved).stdout
    assert "skip 4 steps" in said
    model = lt.load(saved)
    assert_allclose(printed("impute", saved, path)["y"], model.impute(rows)["y"], rtol=1e-5)
    ahead = printed("forecast", saved, path, "-n", 2)
    assert ahead.select("id", "wave").rows() == [
        (202400001 + i, t) for i in (0, 1) for t in (101, 102)
    ]


def test_dates_are_never_offered_as_categories(tmp_path):
    rows = ECONOMY.select("quarter", "growth").head(4)
    path = written(tmp_path, pl.concat([rows] * 10))
    assert "Left out column 'quarter': dates." in run("fit", path, "-k", 1).stderr
    said = run("fit", path, "--model", "hmm", code=2).stderr
    assert "1959-04-01 is repeated in column 'quarter', at lines 2 and 6" in said


def test_years_order_a_file(tmp_path):
    rows = pl.DataFrame({"year": 1800 + np.arange(202), "growth": ECONOMY["growth"]}).reverse()
    done = run("fit", written(tmp_path, rows), "--model", "state-space", "-k", 1, "--json")
    assert "202 steps in order of 'year'" in done.stderr
    expected = lt.StateSpaceModel().fit(ECONOMY["growth"]).log_likelihood_
    assert json.loads(done.stdout)["log_likelihood"] == pytest.approx(expected)


def test_a_mixture_has_no_forecast(tmp_path):
    path = written(tmp_path, ECONOMY)
    run("fit", path, "-k", 1, "--save", tmp_path / "model")
    assert "no steps in time" in run("forecast", tmp_path / "model", path, code=2).stderr


@pytest.mark.filterwarnings("ignore:The data never leaves")
def test_a_scan_of_dated_sequences(tmp_path):
    rows = ECONOMY.select("quarter", "growth", id=np.arange(202) // 101).reverse()
    expected = lt.SwitchingRegression(2, lags=1).fit(rows, "growth", sequences="id")
    for part, name in zip(rows.partition_by("id"), ("a.parquet", "b.parquet"), strict=True):
        written(tmp_path, part, name)
    model = lt.SwitchingRegression(2, lags=1).fit(lt.scan(tmp_path), "growth", sequences="id")
    answer = json.loads(run("fit", tmp_path, *SWITCHING, "--sequences", "id", "--json").stdout)
    assert_allclose([model.log_likelihood_, answer["log_likelihood"]], expected.log_likelihood_)
