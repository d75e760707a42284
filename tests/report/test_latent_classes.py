"""A latent class analysis as a co-author reads it: the words, the order and the profile plot."""

import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from matplotlib import pyplot

import latentia as lt
from latentia.core import text
from latentia.inference import rivals

SCALE = ["never", "seldom", "often", "always"]


def answers(n_items, n_answers, n=400):
    rng = np.random.default_rng(0)
    chances = np.where(np.arange(n) % 2, 0.75, 0.25)
    return pd.DataFrame({f"q{j}": rng.binomial(n_answers - 1, chances) for j in range(n_items)})


def page_of(model, folder):
    model.report(folder / "report.html")
    return html.unescape(re.sub(r"<[^>]*>", " ", (folder / "report.html").read_text("utf-8")))


def categories(model, column):
    return [line[0].removeprefix(f"{column} = ") for line in model.summary().tables[1][1:]]


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def test_codes_and_labels_tell_one_story(tmp_path):
    # Both classes have a mean code of 2.5.
    coded = answers(4, 2).assign(country=np.tile([1, 2, 4, 3], 100))
    labelled = coded.assign(country=coded["country"].map("c{}".format))
    one, other = (page_of(lt.Mixture(2).fit(rows), tmp_path) for rows in (coded, labelled))
    assert one == re.sub(r"= c(\d)", r"= \1", other)
    assert "The classes differ most in country." in one
    assert re.search(r"a high share of country = 4 \(\d+%, against 25% overall\)", one)
    assert re.search(r"No interval for P\(country = \d\) in class 0", one)
    assert not re.search(r"\[\d|[Cc]omponent|[Gg]roup|classs", one)
    assert (text.count(1, "class"), text.count(3, "class")) == ("1 class", "3 classes")


def test_a_spread_is_named_by_its_column_and_component():
    x = np.r_[np.zeros(50), np.random.default_rng(0).normal(9, 1, 50).round(1)]
    with pytest.warns(lt.FitWarning):
        model = lt.GaussianMixture(2).fit({"pay": x})
    assert "No interval for the sd of pay in component 0: on a boundary" in model.summary()


def test_a_probability_near_a_boundary_has_an_interval_without_a_profile(monkeypatch):
    monkeypatch.setattr(rivals, "BUDGET", 0)
    model = lt.Mixture(1).fit({"vote": ["no"] + ["yes"] * 99})
    found = model.uncertainty()
    assert not found.flags
    # Wilson's, for 99 of 100
    assert found.cells("vote.probabilities")[0, 1, 2:] == pytest.approx([0.9455, 0.9982], abs=2e-4)
    assert "P(vote = yes) (0.946 to 0.998)" in " ".join(model.summary().notes)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("order", [["-2", "-1", "2", "10", "none"], ["0.5 mg", "5 mg", "10 mg"]])
@pytest.mark.parametrize("times", [20, 1000])
def test_numbers_in_text_are_sorted_as_numbers(frame, order, times):
    assert categories(lt.Mixture(1).fit(frame({"dose": order[::-1] * times})), "dose") == order


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.Table.from_pandas])
def test_a_frame_keeps_its_declared_order(frame):
    rows = pd.DataFrame({"q": pd.Categorical(SCALE[:0:-1] * 20, SCALE, ordered=True)})
    assert categories(lt.Mixture(1).fit(frame(rows)), "q") == SCALE[1:]


@pytest.mark.parametrize("form", ["parquet", "sav", "csv"])
def test_a_scan_keeps_the_order_though_no_file_has_every_category(form, tmp_path):
    order = ["a2", "a9", "a10", "a11"] if form == "csv" else SCALE
    for i, codes in enumerate([[2, 3], [0, 1], [1, 2]]):
        rows, path = pl.DataFrame({"q": codes * 20}), tmp_path / f"{i}.{form}"
        if form == "sav":
            labels = {"q": dict(enumerate(order))}
            pyreadstat.write_sav(rows.to_pandas(), path, variable_value_labels=labels)
        else:
            words = pl.col("q").replace_strict(range(4), order, return_dtype=pl.Enum(order))
            getattr(rows.select(words), f"write_{form}")(path)
    assert categories(lt.Mixture(1).fit(lt.scan(tmp_path)), "q") == order


def test_the_profile_plot_has_fifty_items_with_their_intervals():
    rows = answers(50, 2).add_prefix("In the last twelve months, did you ever do the thing in $")
    model = lt.Mixture(2, n_init=1).fit(rows)
    figure, table = model.plot(), model.table().query("detail == '1' and component == '1'")
    (axes,) = figure.axes
    line, intervals = axes.lines[2:]
    assert line.get_xdata() == pytest.approx(table["estimate"])
    assert intervals.get_xdata().reshape(-1, 3)[:, :2] == pytest.approx(
        table[["lower", "upper"]].values
    )
    figure.draw_without_rendering()
    labels = axes.get_yticklabels()
    assert len({label.get_text() for label in labels}) == 50
    assert labels[0].get_window_extent().y0 > labels[1].get_window_extent().y1


def test_items_on_one_scale_get_a_panel_for_each_answer():
    rows = answers(4, 4).assign(q0=lambda own: own["q0"].clip(1))
    model = lt.Mixture(2).fit(rows.apply(pd.Categorical.from_codes, categories=SCALE))
    panels = model.plot().axes
    assert [axes.get_title() for axes in panels] == SCALE
    drawn = np.array([axes.lines[0].get_xdata() for axes in panels])
    assert np.isnan(drawn[0, 0])
    assert drawn[:, 1] == pytest.approx(model.params_["q1.probabilities"][0])


def test_many_gaussian_columns_are_drawn_as_standardised_means():
    rows = (answers(6, 20) + np.random.default_rng(1).normal(size=(400, 6))) * 10.0 ** np.arange(6)
    model = lt.GaussianMixture(2).fit(rows)
    expected = (model.means_[0] - rows.mean()) / rows.std(ddof=0)
    assert model.plot().axes[0].lines[0].get_xdata() == pytest.approx(expected, abs=1e-3)
