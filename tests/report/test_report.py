"""The report, as a file and in a browser."""

import base64
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from cases import FEATURES, Task
from command import run
from matplotlib import pyplot
from support import groups, mostly_zeros

import latentia as lt

HOSTILE = "<script>document.title='x'</script> $x_1$ 身高"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
# The page's policy allows no script, so a page beside it looks into it.
PROBE = """<iframe src="report.html" style="width: 375px; border: 0" onload="
const page = this.contentDocument, top = page.documentElement;
document.body.textContent = ['seen', page.title, page.scripts.length,
  top.scrollWidth - top.clientWidth,
  [...page.images].filter(image => image.naturalWidth).length].join('|')"></iframe>"""


@pytest.fixture
def hostile_file(tmp_path):
    rows = Task("mixed", ["missing"]).rows.rename(columns={"a": HOSTILE})
    rows["smokes"] = rows["smokes"].replace("yes", "y<b>$e$</b>")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv", "--columns", ",".join(rows), "-k", "1:3"


def page_of(model, folder):
    model.report(folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def words_in_pictures(page):
    pictures = map(base64.b64decode, re.findall(r'base64,([^"]+)', page))
    return [own.strip() for svg in pictures for own in ElementTree.fromstring(svg).itertext()]


def test_it_tells_the_finding_first_and_its_command_makes_it_again(hostile_file, tmp_path):
    run("fit", *hostile_file, "--report", path := tmp_path / "report.html")
    page = path.read_text("utf-8")
    assert re.search(r"<h1>The 400 rows fall into 2 components", page)
    assert re.findall(r"<h2[^>]*>(\w+)", page) == [
        "Estimates",
        "The",
        "Average",
        "The",
        "Profiles",
        "The",
        "The",
        "Convergence",
        "Warnings",
        "How",
    ]
    assert not re.search(r"<script|<b>|https?:", page)
    assert {HOSTILE, "smokes = y<b>$e$</b>"} <= set(words_in_pictures(page))
    command = ElementTree.fromstring(re.search(r"<pre>.*</pre>", page)[0]).text
    path.unlink()
    run(*shlex.split(command)[1:])
    assert path.read_text("utf-8") == page


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed, so the report is not opened")
def test_a_browser_shows_it_at_the_width_of_a_phone(hostile_file, tmp_path):
    run("fit", *hostile_file, "--report", tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-background-networking "
        "--allow-file-access-from-files --dump-dom"
    )
    command = [
        BROWSER,
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        (tmp_path / "probe.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    n_pictures = (tmp_path / "report.html").read_text("utf-8").count("<img")
    assert n_pictures >= 2
    assert f"seen|The 400 rows fall into 2 components.|0|0|{n_pictures}" in shown


@pytest.mark.parametrize(
    "name", ["gamma", "categorical", "multinomial", "intervals", "binomial regression"]
)
def test_estimators_write_it_and_show_it_in_a_notebook(name, tmp_path):
    model = Task(name, FEATURES).fit()
    model.report(tmp_path / "report.html")
    view = model._repr_mimebundle_()["text/html"]
    for page in view, (tmp_path / "report.html").read_text("utf-8"):
        noun, other = ("Class", "omponent") if name == "categorical" else ("Component", "lass ")
        assert f"{noun} 0 has {model.weights_[0]:.0%} of the rows." in page
        assert other not in re.sub(r"<[^>]*>", "", page)
        assert "95% interval" in page
        assert not re.search(r"\b[Gg]roups?\b", page)


@pytest.mark.parametrize(
    ("model", "finding"),
    [
        (lt.HiddenMarkovModel(2), "move between 2 states"),
        (lt.PPCA(1), "1 factor can explain"),
        (lt.NMF(2), "a blend of 2 parts"),
    ],
)
def test_the_other_models_with_and_without_their_rows(model, finding, tmp_path):
    model.fit(lt.datasets.penguins()[:, 2:6]).save(tmp_path / "model")
    for each in model, lt.load(tmp_path / "model"):
        each.report(tmp_path / "report.html")
        assert finding in (tmp_path / "report.html").read_text("utf-8")


def test_a_million_rows_give_a_small_file(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(4 * rng.integers(3, size=(1_000_000, 1)), size=(1_000_000, 5))
    lt.GaussianMixture(3).fit(x).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


@pytest.mark.parametrize("seed", range(8))
def test_noise_that_is_not_needed_leaves_valid_shares_and_no_false_words(seed, tmp_path):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(120, 2)).clip(-1.8, 1.8) + 4 * rng.integers(2, size=(120, 1))
    model = lt.Mixture(2, noise=True, n_init=1).fit(x)
    assert model.weights_.sum() == pytest.approx(1, abs=1e-12)
    model.report(tmp_path / "report.html")
    has_noise = model.weights_[-1] * len(x) >= 0.5
    assert ("some outliers" in (tmp_path / "report.html").read_text("utf-8")) == has_noise


def test_its_words_table_and_warnings_agree_on_a_choice_that_ties_decide(tmp_path):
    pd.DataFrame(mostly_zeros()).to_csv(tmp_path / "rows.csv", index=False)
    run("fit", tmp_path / "rows.csv", "-k", "1:4", "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    said = re.search(r"\(([\d.]+) behind.*after a penalty", page)[1]
    table = page.partition("The choice of model")[2].partition("</table>")[0]
    top, *lines = (re.findall(r">([^<]*)</t[dh]>", own) for own in table.split("<tr>")[1:])
    listed = min(float(own[top.index("behind")]) for own in lines if "degenerate" in own[-1])
    assert listed == pytest.approx(float(said), abs=0.06)
    assert "Degenerate: a" in page
    assert "Rough: it" in page
    assert "tied values in column &#39;spent&#39;" in page.partition('id="warnings"')[2]


@pytest.mark.parametrize(("model", "widths"), [(lt.Mixture(2), [3, 2]), (lt.NMF(1), [2])])
def test_rows_are_listed_without_their_cells(model, widths, tmp_path):
    x = 20 + groups([200, 200], [[0, 0], [3, 0]])[0]
    x[7] = 21.53125, 25.90625
    page = page_of(model.fit(x), tmp_path)
    headings = re.findall(r'<thead><tr>(<th scope="col">row<.*)', page)
    assert [own.count("<th ") for own in headings] == widths
    assert "<tr><td>7</td>" in page
    assert "25.906" not in page


def test_states_that_differ_only_in_spread_are_described(tmp_path):
    x = np.random.default_rng(0).normal(size=800) * np.tile(np.repeat([1, 4], 100), 4)
    model = lt.HiddenMarkovModel(2).fit({"growth": x})
    narrow, wide = np.sort(model.params_["gaussian.covariances"].ravel()) ** 0.5
    page = page_of(model, tmp_path)
    assert f"in growth is wide (sd {wide:.2f}, against {narrow:.3g} in the other state)" in page
    tied = lt.GaussianMixture(2, covariance_type="tied").fit(groups([200, 200], [0, 9], [1, 2])[0])
    assert "Its spread" not in page_of(tied, tmp_path)


def test_its_averages_are_the_estimates_where_cells_are_missing(tmp_path):
    x = groups([300, 300], [[0, 0], [12, 0]])[0] @ [[1, 1], [0, 0.3]]
    x[x[:, 0] > 12, 1] = np.nan
    model = lt.GaussianMixture(2).fit(x)
    mean, overall = model.means_[1, 1], model.weights_ @ model.means_[:, 1]
    assert f"high column 1 ({mean:.2f}, against {overall:.2f} overall)" in page_of(model, tmp_path)


def test_a_chain_is_told_in_states_and_starts_mean_one_thing():
    x = np.r_[groups([100, 100], [0, 6])[0].ravel(), 500]
    with pytest.warns(lt.FitWarning) as caught:
        model = lt.HiddenMarkovModel(3).fit(x)
    (said,) = (str(own.message) for own in caught if "rests on" in str(own.message))
    assert "State 2 rests on row 200, which is not enough" in said
    assert said.endswith("remove it; otherwise use fewer states.")
    assert "starts" not in model.summary().tables[0][0]


def test_equal_probabilities_stand_apart_and_the_legend_has_their_markers():
    rows = {"x": np.r_[0:1:50j, 9:10:50j], "coin": ["heads", "tails"] * 50}
    figure = lt.Mixture(2).fit(rows).plot()
    first, second = figure.axes[-1].lines[::2]
    assert first.get_xdata() == pytest.approx(second.get_xdata())
    assert abs(first.get_ydata() - second.get_ydata()) > 0.2
    markers = [handle.get_marker() for handle in figure.legends[0].legend_handles[:2]]
    assert markers == [first.get_marker(), second.get_marker()]
    pyplot.close(figure)


def test_the_scatter_plots_caption_keeps_its_sentences_apart():
    x = groups([100, 100], [[0] * 7, [5] * 7])[0]
    x[0, :6] = np.nan
    figure = lt.GaussianMixture(1).fit(x).plot()
    assert figure.get_suptitle().splitlines()[1:] == [
        "95% ellipses in 5 of 7 columns",
        "A panel leaves out the rows that lack either of its columns",
    ]
    pyplot.close(figure)


def test_rows_with_no_cell_are_not_among_the_worst():
    x = np.random.default_rng(0).normal(0, 0.001, (200, 2))
    x[[10, 20, 30]], x[40] = np.nan, 0.003
    fit = lt.GaussianMixture(1).fit(x)._fit
    assert fit.describe(fit.result.data).outlying()[1][0] == "40"
