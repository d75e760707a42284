"""What rests on a few rows stays out of a report, and saving says that the file has it."""

import base64
import html
import pickle
import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from command import run

import latentia as lt

LONE, RARE = 7654.0, "Zanzibar"


def people(n=200):
    """Two groups, with every number under 100."""
    rng = np.random.default_rng(0)
    group = np.arange(n) // 20 % 2
    rows = pd.DataFrame({name: rng.normal(20 + 9 * group) for name in ("pay", "age")})
    return rows.assign(town=rng.choice(["Leeds", "York"], n), team=np.array(["a", "b"])[group])


def with_lone(rows, count=1):
    rows.loc[70 : 69 + count, ["pay", "age"]] = LONE + np.arange(count)[:, None] ** [1, 2]
    return rows


def with_rare(rows, column="town", count=1, name=RARE):
    rows.loc[50 : 49 + count, column] = name
    return rows


def fitted(model, rows, *arguments, **sides):
    with warnings.catch_warnings(action="ignore", category=lt.FitWarning):
        return model.fit(rows, *arguments, **sides)


def words_of(path):
    """All that can be read on a page, with its picture of the fit."""
    page = path.read_text("utf-8").partition("</style>")[2]
    pictures = re.findall(r'base64,([^"]+)" alt="A picture', page)
    drawn = (" ".join(ElementTree.fromstring(base64.b64decode(p)).itertext()) for p in pictures)
    return " ".join([html.unescape(re.sub(r"<[^>]*>", " ", page)), *drawn])


@pytest.fixture
def told(tmp_path):
    def told(model):
        model.report(tmp_path / "report.html")
        return words_of(tmp_path / "report.html")

    return told


def largest_number(words):
    """Of the estimates, the sentences and the axes."""
    words = re.sub(r"(?s) Convergence .*Made by latentia", "", words)
    return max(float(own.replace(",", "")) for own in re.findall(r"\d[\d,]*\.?\d*", words))


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (lt.GaussianMixture(3), ["pay", "age"]),
        (lt.GaussianMixture(3), ["pay"]),
        (lt.Mixture(3), ["pay", "age", "town"]),
        (lt.Mixture(3, "gamma"), ["pay"]),
        (lt.HiddenMarkovModel(3), ["pay", "town"]),
    ],
)
def test_a_lone_rows_values_are_only_for_the_owner(model, columns, told, tmp_path):
    rows = with_lone(people())[columns]
    fitted(model, rows)
    assert "rests on row 70" in model.summary()
    assert model.table()["estimate"].max() >= LONE - 1
    with pytest.warns(lt.FitWarning, match=r"parameters of \w+ 2, which are nearly") as caught:
        model.save(tmp_path / "model")
    assert [own.filename for own in caught] == [__file__]
    for each in model, lt.load(tmp_path / "model"):
        words = told(each)
        assert re.search(r"withholds what (rests|may rest) on fewer than 5 rows: \w+ 2\.", words)
        assert largest_number(words) < LONE / 2
        assert not re.search(r"\) in \w+ 2", words)


def test_the_profile_plot_is_not_centred_on_a_withheld_row(told):
    rows = pd.concat(
        [with_lone(people())["pay"].rename(c) + people()["age"] for c in "abcdef"], axis=1
    )
    rows = rows.set_axis(list("abcdef"), axis=1)
    words = told(fitted(lt.GaussianMixture(3, covariance_type="diag"), rows))
    assert re.search(r"−1\.0+\s.*\s1\.0+\s+mean, in SDs", words, re.DOTALL)


def test_overall_averages_do_not_give_a_withheld_row_away(told):
    rows = with_lone(people())[["pay"]]
    words = told(fitted(lt.GaussianMixture(3), rows))
    assert f"against {rows['pay'].drop(70).mean():.2f} overall" in words


@pytest.mark.parametrize("count", [4, 5])
def test_five_rows_are_enough(count, told):
    rows = with_rare(with_lone(people(), count), count=count)[["pay", "town"]]
    words = told(fitted(lt.Mixture(3), rows))
    is_enough = count == 5
    assert (RARE in words, "7,656" in words, "withholds" not in words) == (is_enough,) * 3


@pytest.mark.parametrize("kind", ["counts", "sampling"])
def test_a_weight_is_people_only_if_it_is_a_count(kind, told):
    rows = with_lone(people())[["pay", "town"]]
    rows.loc[70, "town"] = RARE
    weights = np.where(rows.index == 70, 30, 1)
    model = fitted(lt.Mixture(3), rows, sample_weight=weights, weight_type=kind)
    for each in model, pickle.loads(pickle.dumps(model)):
        words = told(each)
        assert (RARE in words, "7,654" in words) == (kind == "counts",) * 2


def test_many_rows_of_little_sampling_weight_are_shown(told):
    rows = with_rare(people(), count=10)[["pay", "town"]]
    weights = np.where(rows["town"] == RARE, 0.01, 1)
    assert RARE in told(fitted(lt.Mixture(2), rows, sample_weight=weights))


@pytest.mark.parametrize("name", [RARE, "Aaa" + RARE], ids=["last", "reference"])
@pytest.mark.parametrize(
    ("model", "sides"),
    [
        (lt.Mixture(2), {}),
        (lt.Mixture(2, prior="default"), {}),
        (lt.Mixture(2), {"covariates": ["town"]}),
        (lt.RegressionMixture(2), {"y": "pay"}),
        (lt.HiddenMarkovModel(2), {}),
        (lt.HiddenMarkovModel(2), {"covariates": ["town"]}),
    ],
)
def test_a_rare_category_is_not_named(model, sides, name, told, tmp_path):
    fitted(model, with_rare(people(), name=name)[["pay", "age", "town"]], **sides)
    assert name in model.summary() or name != RARE
    with pytest.warns(lt.FitWarning, match=f"the value '{name}' in 'town'"):
        model.save(tmp_path / "model")
    for each in model, lt.load(tmp_path / "model"):
        words = told(each)
        assert RARE not in words
        assert "1 category in column 'town'" in words
        assert "York" in words or each is not model


@pytest.mark.parametrize("name", [RARE, "Aaa"], ids=["last", "reference"])
def test_no_coefficient_gives_the_response_of_a_rare_category(name, told):
    rows = with_rare(people(), name=name)[["pay", "age", "town"]]
    rows.loc[50, "pay"] = LONE
    model = fitted(lt.RegressionMixture(1), rows, "pay")
    assert np.abs(model.coef_).max() > 7000
    assert f"{model.coef_[0, 0]:.3f}" in (words := told(model))
    assert largest_number(words) < LONE / 2


def test_a_rare_outcome_is_not_named(told):
    rows = with_rare(people().assign(town="Leeds"), count=3)[["age", "town"]]
    model = fitted(lt.RegressionMixture(1, family="binomial"), rows, "town")
    assert RARE in model.summary()
    assert RARE not in told(model)


@pytest.mark.parametrize("kind", [lt.Mixture, lt.HiddenMarkovModel])
def test_a_rare_label_is_not_named_even_for_a_large_component(kind, told, tmp_path):
    rows = pd.DataFrame({"pay": np.sort(people()["pay"])})
    labels = ["low"] * 20 + [None] * 179 + [RARE]
    model = fitted(kind(2), rows, labels=labels)
    assert model.summary().count(RARE) > 1
    with pytest.warns(lt.FitWarning, match=f"'{RARE}'"):
        model.save(tmp_path / "model")
    assert " low has 50%" in told(model)
    for each in model, lt.load(tmp_path / "model"):
        assert RARE not in (words := told(each))
        assert " #0 has 50%" in words


def test_a_part_that_is_one_row_is_withheld(told, tmp_path):
    rows = people()[["pay", "age"]].assign(debt=0.0)
    rows.loc[70, "debt"] = LONE
    model = fitted(lt.NMF(2), rows)
    part = model.components_[:, 2].argmax()
    words = told(model)
    assert f"fewer than 5 rows: part {part}." in words
    assert not re.search(f"[Pp]art {part}(:| makes)", words)
    assert f"Part {1 - part} makes up" in words
    with pytest.warns(lt.FitWarning, match=f"parameters of part {part},"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("model", [lt.GaussianMixture(1), lt.PPCA(1), lt.NMF(1)])
def test_a_fit_of_three_rows_shows_no_estimate(model, told, tmp_path):
    fitted(model, LONE + np.array([[0, 1], [2, 7], [5, 3]]))
    assert "The estimates are withheld" in told(model)
    assert not re.search("<table|A picture", (tmp_path / "report.html").read_text("utf-8"))
    with pytest.warns(lt.FitWarning, match="parameters of the model"):
        model.save(tmp_path / "model")


def test_a_column_of_names_leaves_a_page(told):
    model = fitted(lt.Mixture(1, "categorical"), {"name": [f"{RARE} {i}" for i in range(30)]})
    assert RARE not in (words := told(model))
    assert "30 categories in column 'name'" in words


def test_a_warning_does_not_quote_the_largest_count(told):
    counts = np.r_[np.random.default_rng(0).poisson(20, 99), 987]
    model = fitted(lt.Mixture(1, "binomial"), {"visits": counts})
    assert "987" in model.summary()
    assert "largest count in each column (withheld)" in told(model)


def test_a_stream_is_judged_by_all_its_batches(told):
    rows, model = with_rare(people(600))[["pay", "town"]][::-1], lt.Mixture(2)
    for batch in range(6):
        model.partial_fit(rows[100 * batch : 100 * batch + 100])
    assert RARE in model.summary()
    assert "5 rows: 1 category in column 'town'." in (words := told(model))
    assert RARE not in words


def test_a_scan_is_counted_in_full_and_saved_once_its_file_has_gone(in_miniature, told, tmp_path):
    rows = with_rare(people(20_000), count=4)
    rows.loc[[9, 4009, 8009, 12009, 16009], "town"] = "Hull"
    rows[["pay", "town"]].to_parquet(path := tmp_path / "rows.parquet")
    model = fitted(lt.Mixture(2), lt.scan(path))
    assert "sample of" in (words := told(model))
    assert ("Hull" in words, RARE in words) == (True, False)
    path.unlink()
    with pytest.warns(lt.FitWarning, match=f"the value '{RARE}' in 'town'\\."):
        model.save(tmp_path / "model")


def test_the_command_tells_its_user_all_and_the_page_none(tmp_path):
    rows = with_rare(with_rare(people(), "team"), name="YORK")
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    options = "--columns", "pay,town", "--labels", "team", "-k", "2:3"
    with pytest.warns(lt.FitWarning, match=f"label '{RARE}'; the value 'YORK'") as caught:
        result = run(
            "fit", path, *options, "--report", tmp_path / "r.html", "--save", tmp_path / "model"
        )
    assert len(caught) == 1
    assert RARE in result.stdout
    assert "YORK" in result.stderr
    words = words_of(tmp_path / "r.html")
    assert not re.search(f"{RARE}|YORK", words)
    assert "differ only in letter case" in words
    assert "could not be fitted" in words
