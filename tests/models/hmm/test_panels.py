"""Many short sequences, as in latent transition analysis."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from chains import STICKY, walk
from command import run
from matplotlib import pyplot
from numpy.testing import assert_allclose

import latentia as lt

SIDES = {"sequences": "id", "time": "year"}


@cache
def answers(n=120):
    """Four waves, and a fifth that only two people reach. Some miss the second."""
    rng = np.random.default_rng(0)
    z = np.concatenate([walk(STICKY, 5, rng) for _ in range(n)])
    rows = pd.DataFrame(rng.random((5 * n, 4)) < 0.1 + 0.8 * z[:, None], columns=list("abcd"))
    rows = rows.assign(id=np.arange(n).repeat(5), year=np.tile(2020 + np.arange(5), n))
    return rows.query("(year < 2024 or id < 2) and not (year == 2021 and id < 10)")


@cache
def fitted():
    return lt.HiddenMarkovModel(2).fit(answers(), **SIDES)


def test_the_shares_by_wave_are_averages_of_the_posterior():
    rows, model = answers(), fitted()
    found = model.wave_shares(rows)
    assert (list(found["wave"]), list(found["n"])) == (
        [*range(2020, 2025)],
        [120, 110, 120, 120, 2],
    )
    expected = pd.Series(model.predict_proba(rows)[:, 1]).groupby(rows["year"].to_numpy()).mean()
    assert_allclose(found["share_1"].drop(1), expected.drop(2021))
    assert found["share_1"][1] == pytest.approx(expected[2021], abs=0.03)
    line = next(own for own in model.summary().splitlines() if own.startswith("2022"))
    assert line.split()[1:] == ["120", *(f"{100 * own:.1f}" for own in found.iloc[2, 2:])]
    own_days = rows.assign(
        year=pd.to_datetime(rows["year"].astype(str)) + pd.to_timedelta(rows["id"], "D")
    )
    assert list(model.wave_shares(own_days, time="year")["wave"]) == [1, 2, 3, 4]


def test_people_are_counted():
    rows, model = answers(), fitted()
    found, bic = model.fit_statistics(rows), 11 * np.log(120) - 2 * model.log_likelihood_
    assert (found["n"], found["bic"], model.bic(rows)) == pytest.approx((120, bic, bic))
    assert 0.5 < found["entropy"] < 1
    ranking = lt.select(lt.HiddenMarkovModel(), rows, n_components=[1, 2], **SIDES)
    for said in model.summary(), str(ranking):
        assert f"{bic:,.2f}" in said.replace(f"{bic:.2f}", f"{bic:,.2f}")
        assert "BIC's n is 120: the sequences" in said


@pytest.mark.parametrize(
    ("lengths", "weight", "n"),
    [
        ([20] * 20, 1, 20),
        ([21] * 20, 1, 420),
        ([4] * 19, 1, 76),
        ([4] * 10, 3, 30),
        ([4] * 19, 2.5, 76),
    ],
)
def test_what_a_panel_is(lengths, weight, n):
    x = np.random.default_rng(0).normal(size=sum(lengths))
    model = lt.HiddenMarkovModel().fit(x, lengths=lengths, sample_weight=np.full(len(x), weight))
    assert model.fit_statistics(x)["n"] == pytest.approx(n)


def test_the_picture_is_by_wave_even_without_the_rows(tmp_path):
    with pytest.warns(lt.FitWarning, match="fewer than 5 sequences: the shares at year 2024"):
        fitted().save(tmp_path / "model")
    shares = 100 * fitted().wave_shares(answers()).iloc[:, 2:].to_numpy()
    for figure in fitted().plot(), fitted().plot(answers()), lt.load(tmp_path / "model").plot():
        assert_allclose(
            [bar.get_height() for bar in figure.axes[0].patches], shares.ravel("F"), atol=1e-9
        )
        assert figure.axes[0].get_xlabel() == "year"
        pyplot.close(figure)


def test_the_command_gives_the_waves_and_its_report_withholds_a_thin_one(tmp_path):
    answers().to_csv(path := tmp_path / "panel.csv", index=False)
    options = [
        "--model",
        "hmm",
        "-k",
        "2",
        "--sequences",
        "id",
        "--time",
        "year",
        "--json",
        "--report",
    ]
    record = json.loads(run("fit", path, *options, tmp_path / "report.html").stdout)
    assert (record["sample_size"], record["waves"]["labels"][-1]) == (120, "2024")
    assert_allclose(
        record["waves"]["shares"], fitted().wave_shares(answers()).iloc[:, 2:], atol=1e-3
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<td>2023</td>" in page
    assert "<td>2024" not in page
    assert "at year 2024" not in page
    assert "withholds 1 wave of fewer than 5 sequences" in page
