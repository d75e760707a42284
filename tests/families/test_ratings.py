"""Which numbers `families="auto"` takes for categories."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import latentia as lt
from latentia.cli.main import app
from latentia.data import first_pass

RNG = np.random.default_rng(0)
HEIGHT = RNG.normal(size=300)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (RNG.integers(1, 7, 300), [1, 2, 3, 4, 5, 6]),
        (RNG.choice([3.0, -3.0, 0.0, np.nan], 300), [-3, 0, 3]),
        (RNG.integers(7, 14, 300), [7, 8, 9, 10, 11, 12, 13]),
        (RNG.integers(1, 9, 300), None),
        (np.r_[RNG.integers(1, 6, 299), 2.5], None),
        (np.r_[1, 2, 3, 4, 5, [np.nan] * 295], None),
    ],
)
@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
def test_repeated_whole_numbers_on_a_short_scale_are_categories(values, levels):
    found = lt.Mixture().fit({"answer": values, "height": HEIGHT}).levels_
    assert (list(found["answer"]) if "answer" in found else None) == levels


def test_a_named_family_keeps_them_as_numbers():
    answers = RNG.integers(1, 7, (300, 1))
    means = lt.Mixture(1, "gaussian").fit(answers).params_["gaussian.means"]
    assert means.item() == pytest.approx(answers.mean())


@pytest.mark.parametrize(("rare", "levels"), [(4, [1, 2, 4, 5]), (2.5, None)])
def test_a_sample_of_a_scan_does_not_miss_a_rare_answer(rare, levels, tmp_path, monkeypatch):
    monkeypatch.setattr(first_pass, "sampled_share", lambda _: lambda _: 0.02)
    answers = np.r_[RNG.choice([1.0, 2, 5], 20_000), rare, 1]
    pl.DataFrame({"answer": answers}).write_parquet(tmp_path / "answers.parquet")
    found = lt.Mixture().fit(lt.scan(tmp_path / "answers.parquet")).levels_
    assert (list(found["answer"]) if "answer" in found else None) == levels


def test_a_stream_may_bring_new_answers_but_not_leave_the_scale():
    model = lt.Mixture().partial_fit({"answer": [1, 2] * 20}).partial_fit({"answer": [3, 2] * 20})
    assert list(model.levels_["answer"]) == [1, 2, 3]
    with pytest.raises(lt.InputError, match="Start again with its family named"):
        model.partial_fit({"answer": [30, 2] * 20})


@pytest.mark.parametrize(
    ("options", "model"), [([], "Mixture"), (["--covariance", "tied"], "GaussianMixture")]
)
def test_the_command_takes_them_as_categories_unless_asked_for_a_covariance(
    options, model, tmp_path
):
    pl.DataFrame(RNG.integers(1, 7, (300, 2))).write_csv(tmp_path / "answers.csv")
    words = ["fit", tmp_path / "answers.csv", "-k", "1", "--save", tmp_path / "saved", *options]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert type(lt.load(tmp_path / "saved")).__name__ == model
