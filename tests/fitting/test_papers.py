"""Fit statistics, residuals, three-step estimates and designs, against peers and brute force."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import run
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import latentia as lt

ITEMS = [f"q{j}" for j in range(6)]


@pytest.fixture(scope="module")
def rows():
    """Two classes, in 60 schools of 4 regions."""
    rng, n = np.random.default_rng(0), 1200
    school, age = np.arange(n) % 60, rng.normal(40, 10, n)
    z = rng.random(n) < special.expit((age - 42) / 12 + rng.normal(size=60)[school])
    items = {f"q{j}": 1 + rng.binomial(1 + (j == 0), np.where(z, 0.75, 0.25)) for j in range(6)}
    others = {"age": age, "score": rng.normal(2.0 * z + rng.normal(size=60)[school])}
    others |= {"vote": np.where(rng.random(n) < 0.2 + 0.5 * z, "yes", "no"), "school": school}
    return pd.DataFrame(items | others | {"region": school % 4, "w": rng.uniform(0.5, 3, n)})


@pytest.fixture(scope="module")
def model(rows):
    return lt.Mixture(2, "categorical").fit(rows[ITEMS])


@pytest.fixture(scope="module")
def copied(rows):
    """q5 repeats q4 in half the rows."""
    return rows[ITEMS].assign(q5=rows["q5"].where(rows.index % 2 == 0, rows["q4"]))


def test_fit_statistics_are_polcas(rows, model):
    found = model.fit_statistics(rows)
    theirs = {"log_likelihood": -4989.99340525, "n_parameters": 15, "aic": 10009.9868}
    theirs |= {"bic": 10086.33796, "g2": 74.19878, "chi2": 73.38073, "df": 80}
    assert {name: found[name] for name in theirs} == pytest.approx(theirs, abs=2e-3)
    assert found["adjusted_bic"] == pytest.approx(found["bic"] + 15 * np.log(1202 / 24 / 1200))


def test_entropy_and_classification_follow_from_the_posteriors(rows, model):
    chances = model.predict_proba(rows[ITEMS])
    entropy = 1 - stats.entropy(chances, axis=1, base=2).mean()
    assert model.fit_statistics(rows)["entropy"] == pytest.approx(entropy)
    averages = pd.DataFrame(chances).groupby(chances.argmax(axis=1)).mean()
    assert_allclose(model.classification(rows).iloc[:, 2:], averages)


def test_counts_are_repeated_rows(rows, model):
    table = rows[ITEMS].value_counts().reset_index()
    found = model.fit_statistics(table[ITEMS], sample_weight=table["count"])
    assert found == pytest.approx(model.fit_statistics(rows))


def test_a_residual_is_polcas(rows, model):
    found = model.residuals(rows).set_index(["first", "second"])
    assert found.loc[("q0", "q1"), "residual"] == pytest.approx(1.054157, abs=1e-3)
    assert len(found) == 15
    assert "depend on each other" not in model.summary()


def test_with_one_class_residuals_are_the_usual_tests(rows):
    table = rows[["q0", "vote", "age", "score"]]
    families = {"q0": "categorical", "vote": "categorical", ("age", "score"): lt.Gaussian("diag")}
    found = lt.Mixture(1, families).fit(table).residuals(table)
    chi2 = {frozenset(own[:2]): own.residual * own.df for own in found.itertuples(index=False)}
    pearson = stats.chi2_contingency(pd.crosstab(rows["q0"], rows["vote"])).statistic
    between = rows.groupby("q0")["age"].transform("mean").var() / rows["age"].var()
    assert chi2[frozenset(["q0", "vote"])] == pytest.approx(pearson)
    assert chi2[frozenset(["q0", "age"])] == pytest.approx(1200 * between)
    assert chi2[frozenset(["age", "score"])] == pytest.approx(
        1200 * rows["age"].corr(rows["score"]) ** 2
    )


def test_the_worst_pair_is_named_even_after_saving(copied, tmp_path):
    lt.Mixture(2, "categorical").fit(copied).save(tmp_path / "m")
    assert "'q4' and 'q5' depend" in " ".join(lt.load(tmp_path / "m").summary().split())


JOINT = dict.fromkeys([*ITEMS[:4], ("q4", "q5")], "categorical")


def test_joint_columns_are_one_column_of_their_combinations(copied):
    merged = copied[ITEMS[:4]].assign(both=2 * copied["q4"] + copied["q5"])
    joint, single = lt.Mixture(2, JOINT).fit(copied), lt.Mixture(2, "categorical").fit(merged)
    assert joint.log_likelihood_ == pytest.approx(single.log_likelihood_)
    assert joint.fit_statistics(copied) == pytest.approx(single.fit_statistics(merged), rel=1e-3)
    assert len(joint.residuals(copied)) == 14
    assert "depend on each other" not in joint.summary()


def test_joint_columns_have_missing_cells_draws_and_files(copied, tmp_path):
    holed = copied.assign(q5=copied["q5"].where(copied.index % 7 > 0))
    lt.Mixture(2, JOINT).fit(holed).save(tmp_path / "m")
    model = lt.load(tmp_path / "m")
    both = [model.score_samples(holed[:1].assign(q5=level)) for level in (1, 2)]
    assert_allclose(model.score_samples(holed[:1]), np.logaddexp(*both))
    assert model.impute(holed)["q5"].isin([1, 2]).all()
    drawn, same = model.sample(4000)[0], (copied["q4"] == copied["q5"]).mean()
    assert (drawn["q4"] == drawn["q5"]).mean() == pytest.approx(same, abs=0.03)


def test_three_steps_are_stepmixs(rows, model):
    assert_allclose(lt.relate(model, rows, outcome="score").means, [0.168202, 2.188480], atol=2e-4)
    found = lt.relate(model, rows, covariates=["age"])
    assert np.log(found.odds_ratios[1, 1]) == pytest.approx(0.063489, abs=2e-4)
    other = lt.relate(model, rows, covariates=["age"], reference=1)
    assert_allclose(other.odds_ratios[0], 1 / found.odds_ratios[1])
    assert_allclose(other.tests["wald"], (np.log(found.odds_ratios) / found.errors[1])[1, 1] ** 2)


def test_one_step_odds_ratios_are_polcas(rows):
    found = (
        lt.Mixture(2, "categorical").fit(rows[[*ITEMS, "age"]], covariates=["age"]).odds_ratios()
    )
    assert_allclose(np.log(found.odds_ratios[1]), [-2.64153, 0.06644926], rtol=1e-3)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_a_category_is_the_mean_of_its_indicator_in_any_units(rows, model, shift, scale):
    votes = lt.relate(model, rows, outcome="vote")
    means = lt.relate(model, rows, outcome=shift + scale * (rows["vote"] == "yes"))
    assert_allclose((means.means - shift) / scale, votes.probabilities[:, 1], atol=1e-5)
    assert_allclose(means.tests["wald"], votes.tests["wald"], rtol=1e-3)


@pytest.mark.parametrize(
    ("design", "of_mean", "of_slope"),
    [
        ({"clusters": "school"}, 0.1209119025, 0.0050445505),
        ({"clusters": "school", "strata": "region"}, 0.1192629901, 0.0051218206),
        ({"strata": "region"}, 0.0489479550, 0.0049381443),
    ],
)
def test_design_errors_are_those_of_survey(rows, design, of_mean, of_slope):
    sides = {name: rows[column] for name, column in design.items()} | {"sample_weight": rows["w"]}
    mean = lt.GaussianMixture(1).fit(rows[["score"]], **sides).uncertainty()
    line = lt.RegressionMixture(1).fit(rows[["age"]], rows["score"], **sides).uncertainty()
    assert mean.errors["means"].item() == pytest.approx(of_mean, rel=1e-4)
    assert line.errors["coef"].item() == pytest.approx(of_slope, rel=1e-4)


def test_a_stratum_needs_two_clusters(rows):
    design = {"clusters": rows["school"], "strata": rows["school"]}
    with pytest.raises(lt.InputError, match="only one cluster"):
        lt.GaussianMixture(1).fit(rows[["score"]], **design).uncertainty()


def test_weights_and_clusters_are_never_lost(rows, tmp_path):
    sides = {"sample_weight": rows["w"].to_numpy(), "clusters": rows["school"].to_numpy()}
    model = lt.Mixture(2, "categorical").fit(rows[ITEMS], **sides)
    model.save(tmp_path / "m")
    loaded = lt.load(tmp_path / "m")
    assert "The sample has 60 clusters." in loaded.summary()
    with pytest.raises(lt.InputError, match="had weights"):
        lt.relate(loaded, rows, outcome="score")
    with pytest.raises(lt.InputError, match="had 60 clusters"):
        lt.relate(loaded, rows, outcome="score", sample_weight="w")
    again = lt.relate(loaded, rows, outcome="score", **sides)
    assert_allclose(again.errors, lt.relate(model, rows, outcome="score").errors, rtol=1e-4)


def test_two_clusters_cannot_test_two_contrasts(rows, model):
    found = lt.relate(
        model, rows, outcome=(rows["region"] % 3).astype(str), clusters=rows.index % 2
    )
    assert found.tests["wald"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 2 --clusters holed", "'holed', line 2"),
        ("-k 1:2 --clusters school --bootstrap-test", "independent rows"),
        ("-k 2 --outcome constant", "no two different"),
    ],
)
def test_the_command_refuses(rows, tmp_path, options, message):
    rows.assign(holed=rows["vote"][1:], constant=3).to_csv(path := tmp_path / "in.csv", index=False)
    assert message in run("fit", path, "--columns", "q0:q5", *options.split(), code=2).stderr


def test_an_item_is_no_outcome(rows, model):
    with pytest.raises(lt.InputError, match="'q1' took part"):
        lt.relate(model, rows, outcome="q1")


def test_the_table_is_in_order_with_its_bootstrap_tests(rows):
    found = lt.select(lt.Mixture(families="categorical"), rows[ITEMS][:300], n_components=[1, 2])
    table = found.fit_table(bootstrap_test=True, n_resamples=9)
    assert list(table["n_components"]) == [1, 2]
    assert table["searched"].all()
    assert_allclose(table["bootstrap_p"], [np.nan, 0.1])


def test_the_command_writes_every_table(rows, tmp_path):
    votes = rows["vote"].replace("yes", "=1+1")
    rare = votes.where(rows.index > 1, "secret")
    rows.assign(vote=votes, rare=rare).to_csv(tmp_path / "in.csv", index=False)
    options = "--columns q0:q5 -k 1:2 --outcome vote,rare --clusters school --strata region --json"
    outputs = "--tables", tmp_path / "t.xlsx", "--report", tmp_path / "r.html"
    found = json.loads(run("fit", tmp_path / "in.csv", *options.split(), *outputs).stdout)
    design = {"clusters": rows["school"], "strata": rows["region"]}
    model = lt.Mixture(2, "categorical").fit(rows[ITEMS], **design)
    ours = lt.relate(model, rows, outcome=votes).table
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    assert book.sheetnames[:5] == ["fit", "estimates", "classification", "residuals", "outcome 1"]
    assert {cell.data_type for cell in book["outcome 1"]["B"]} == {"s"}
    assert_allclose([cell.value for cell in book["outcome 1"]["D"][1:]], ours["error"], rtol=1e-3)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert len(found["outcomes"]) == 2
    assert "vote by class" in page
    assert "secret" not in page
