"""Each newer model with each general option. It works, or is refused with the reason.

`python tests/test_combinations.py` writes the outcomes into docs/combinations.md.
"""

import html
import re
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from option_cases import CASES, N_STEPS, N_UNITS, ROWS, OnDevice, Own, in_parts, plain, regression
from scipy import stats

import latentia as lt
from latentia.engine.checkpoint import Checkpoint

PAGE = Path(__file__).parents[1] / "docs" / "combinations.md"
WRITTEN = re.compile(r"(?<=## The table\n\n).*?(?=\n\n## )", re.S)
WORKS, NO_METHOD = "yes", "no method"


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=0.01, atol=2e-3, err_msg=name)


def assert_alike(case, model, truth):
    one, other = case.result(model), case.result(truth)
    assert one.history[-1] == pytest.approx(other.history[-1], abs=1e-3)
    assert_close(case.estimates(model), case.estimates(truth))
    if not isinstance(case, Own):
        assert model._fit.sample_size == pytest.approx(truth._fit.sample_size)  # BIC's n
    if case.has_errors:
        assert_close(one.standard_errors(), other.standard_errors())


def assert_total(case, model, **sides):
    """The fit's log-likelihood is that of the rows at its parameters."""
    weights = ROWS[case.sides["sample_weight"]] if "sample_weight" in case.sides else ROWS.x**0
    total = case.scores(model, case.given(ROWS), **sides) @ weights
    assert total * weights.sum() / (weights @ weights) == pytest.approx(model.log_likelihood_)


def missing_cells(case, folder):
    rows, is_last = ROWS.copy(), ROWS.step == N_STEPS - 1
    rows.loc[3::17, case.modelled[-1]] = None
    rows.loc[is_last, case.modelled] = None
    assert_alike(case, case.fit_rows(rows), case.fit_rows(rows[~is_last]))


def counts(case, folder):
    again = ROWS[ROWS.id % 5 == 0]
    rows = ROWS.assign(times=1 + ROWS.id.isin(again.id))
    repeated = pd.concat([ROWS, again.assign(id=again.id + N_UNITS)], ignore_index=True)
    if "sample_weight" in case.sides:  # a fit has one kind of weight, so they are multiplied
        model = case.fit_rows(rows.assign(share=rows.share * rows.times))
        assert_close(case.estimates(model), case.estimates(case.fit_rows(repeated)))
    else:
        assert_alike(case, case.fit_rows(rows, sample_weight="times"), case.fit_rows(repeated))


def labels(case, folder):
    is_high = ROWS.of_group > 6 if "subjects" in case.sides else ROWS.a > 4
    rows = ROWS.assign(label=np.where(ROWS.id < N_UNITS // 2, 1 - is_high, -1))
    model = case.fit_rows(rows, labels="label")
    before, after = (case.probabilities(own, case.given(ROWS)) for own in (plain(case), model))
    assert abs(after[:, ::-1] - before).mean() < 0.1
    assert_total(case, model, labels=rows.label)


def fixed(case, folder):
    estimates = case.estimates(free := plain(case))
    (name,) = [name for name in estimates if name.rpartition(".")[2] == case.held]
    held = np.full(estimates[name].shape, np.nan)
    held.flat[0] = estimates[name].flat[0] + 0.4
    model = case.fit_rows(ROWS, {"fixed": {name: held}})
    assert case.estimates(model)[name].flat[0] == held.flat[0]
    assert model.n_parameters_ == free.n_parameters_ - 1
    assert 0.01 < free.log_likelihood_ - model.log_likelihood_ < 50
    assert_total(case, model)


def priors(case, folder):
    model = case.fit_rows(ROWS, {"prior": "default"})
    result = model.result_
    assert 1e-5 < plain(case).log_likelihood_ - result.log_likelihood < 50
    assert result.log_prior < 0
    assert result.history[-1] == pytest.approx(result.log_likelihood + result.log_prior)
    assert_total(case, model)


def about_rows(model):
    """What a summary says of them, without its dear intervals."""
    return model._fit.n_rows, model._fit.n_missing, model._fit.weight_type


def as_in_memory(case, chunks):
    with in_parts():
        assert_alike(case, model := case.fit(chunks), plain(case))
        if not isinstance(case, Own):  # whose posterior is for rows in memory
            assert about_rows(model) == about_rows(plain(case))
            assert_allclose(case.scores(model, chunks), case.scores(model, case.given(ROWS)))


def scans(case, folder):
    if isinstance(case, OnDevice):
        return as_in_memory(case, lt.scan(case.given(ROWS)))
    case.given(ROWS[:99]).to_parquet(folder / "1.parquet")
    case.given(ROWS[99:]).to_parquet(folder / "2.parquet")
    return as_in_memory(case, lt.scan(folder))


def on_dask(case, folder):
    x = case.given(ROWS)
    with dask.config.set(scheduler="synchronous"):
        is_array = isinstance(case, OnDevice)
        as_in_memory(case, da.from_array(x, 99) if is_array else dd.from_pandas(x, chunksize=99))


def streams(case, folder):
    """The second batch takes stepwise EM. The third doubles the stream, which is searched again."""
    model, x, heights = case.new(), case.given(ROWS), []
    for rows in ROWS[:88], ROWS[88:160], ROWS[160:]:
        model.partial_fit(case.given(rows), **case.sides)
        heights.append(case.scores(model, x).sum())
    assert heights[0] < heights[1]
    assert heights[2] == pytest.approx(case.scores(plain(case), x).sum(), abs=0.01)


def checkpoints(case, folder):
    keep, recall, recalled, path = Checkpoint.keep, Checkpoint.recall, [], folder / "passes"

    def keep_and_stop(*arguments):
        keep(*arguments)
        raise KeyboardInterrupt

    def watched(*arguments):
        recalled.append(recall(*arguments))
        return recalled[-1]

    with patch.object(Checkpoint, "keep", keep_and_stop), pytest.raises(KeyboardInterrupt):
        case.fit(case.given(ROWS), checkpoint=path)
    with patch.object(Checkpoint, "recall", watched):
        model = case.fit(case.given(ROWS), checkpoint=path)
    assert any(recalled)
    assert_alike(case, model, plain(case))


def saving(case, folder):
    plain(case).save(folder / "model")
    loaded, x = lt.load(folder / "model"), case.given(ROWS)
    assert_array_equal(case.scores(loaded, x), case.scores(plain(case), x))
    assert loaded.summary() == plain(case).summary()


def report(case, folder):
    plain(case).report(folder / "page")
    page = html.unescape((folder / "page").read_text("utf-8"))
    assert re.search("<svg|<img", page)
    height = re.search(r"(?:Log-likelihood|ELBO) (-[\d.]*\d)", page)[1]
    assert float(height) == pytest.approx(plain(case).result_.history[-1], abs=0.01)


OPTIONS = {
    "missing cells": missing_cells,
    "weights": counts,
    "labels": labels,
    "`fixed`": fixed,
    "priors": priors,
    "scans": scans,
    "Dask": on_dask,
    "streams": streams,
    "checkpoints": checkpoints,
    "saving": saving,
    "report": report,
}


def outcome(case, check):
    """`WORKS`, `NO_METHOD`, or the message of a refusal. Any other end is a fault, and raises."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            check(case, Path(folder))
    except lt.InputError as error:
        return str(error)
    except AttributeError as error:
        if isinstance(case, Own) and error.name in ("partial_fit", "save", "report"):
            return NO_METHOD
        if str(error).startswith(f"{case.kind.__name__} has no partial_fit"):
            return str(error)
        raise
    return WORKS


def outcomes(name):
    return {option: outcome(CASES[name], check) for option, check in OPTIONS.items()}


def written(table):
    """The Markdown of all the outcomes, with the reasons numbered below it."""
    cells = [cell for row in table.values() for cell in row.values()]
    reasons = list(dict.fromkeys(cell for cell in cells if cell not in (WORKS, NO_METHOD)))
    shown = {reason: f"no ({number})" for number, reason in enumerate(reasons, 1)}
    rows = [[name, *(shown.get(own, own) for own in row.values())] for name, row in table.items()]
    head, *body = (f"| {' | '.join(row)} |" for row in (["with", *OPTIONS], *rows))
    notes = (f"{number}. {reason}" for number, reason in enumerate(reasons, 1))
    return "\n".join([head, "|---" * (len(OPTIONS) + 1) + "|", *body, "", *notes])


def on_the_page():
    """The reverse of `written`."""
    text = WRITTEN.search(PAGE.read_text("utf-8"))[0]
    reasons = {f"no ({number})": own for number, own in re.findall(r"^(\d+)\. (.*)", text, re.M)}
    (_, *options), *rows = (row.split(" | ") for row in re.findall(r"^\| (.*) \|$", text, re.M))
    return {
        name: {option: reasons.get(own, own) for option, own in zip(options, cells, strict=True)}
        for name, *cells in rows
    }


@pytest.mark.parametrize("name", CASES)
def test_the_page_says_what_happens(name):
    assert outcomes(name) == on_the_page()[name]


def test_the_page_has_no_other_row_or_reason():
    assert list(on_the_page()) == list(CASES)
    assert written(on_the_page()) == WRITTEN.search(PAGE.read_text("utf-8"))[0]


@pytest.mark.parametrize(
    ("name", "parameter", "reason"),
    [
        ("random effects", "random_covariance", "random effects is always estimated"),
        ("chain: `covariates`", "transmat", "transitions follow covariates"),
        ("chain: `start_covariates`", "startprob", "first state follows start_covariates"),
        ("chain: stationary start", "startprob", "follows from transmat"),
        ("`SwitchingRegression`: several responses", "covariances", "several responses"),
        ("joint categorical columns", "first.probabilities", "fix 'first&second.probabilities'"),
    ],
)
def test_a_value_that_cannot_be_fixed_is_refused_with_the_reason(name, parameter, reason):
    case = CASES[name]
    with pytest.raises(lt.InputError, match=reason):
        case.fit_rows(ROWS, {"fixed": {parameter: case.estimates(plain(case))[parameter]}})


def test_common_coefficients_can_be_fixed_at_a_fits_own_and_climbed_online():
    free = plain(case := CASES["`common`, `equal_scale`, `degree`"])
    rounded = free.coef_ * [[1], [1 + 1e-15]]
    for settings in {"fixed": {"coef": rounded}}, {"algorithm": "online"}:
        assert_close(case.estimates(case.fit_rows(ROWS, settings)), case.estimates(free))


def test_a_stream_of_lines_with_one_scale_is_least_squares():
    """With every label known, and one block in the second batch, its update is exact."""
    case, rows = regression("y", equal_scale=True), ROWS.assign(label=(ROWS.a > 4) * 1)
    model = case.fit_rows(rows[:150], labels="label")
    later = rows[150:].assign(y=lambda own: own.y + 3 * own.x * own.label)
    model.partial_fit(later[["x", "y", "label"]], "y", labels="label")
    share = len(later) / len(rows)
    weight = share**0.55 * 2 * share / (1 + share)  # stepwise EM's step, and then its average
    weights = np.r_[[(1 - weight) / 150] * 150, [weight / len(later)] * len(later)]
    both = pd.concat([rows[:150], later])
    terms = np.c_[both.label, 1 - both.label, both.x * both.label, both.x * (1 - both.label)]
    root = np.sqrt(weights)
    variance = np.linalg.lstsq(terms * root[:, None], both.y * root)[1][0]
    assert_allclose(model.scale_, np.sqrt(variance), rtol=1e-4)


def test_a_negative_binomials_density_goes_on_falling_for_an_absurd_mean():
    known = {"weights": [1], "intercept": [0], "coef": [[1]], "size": [2]}
    model = lt.RegressionMixture.from_params(**known, family="negative_binomial")
    logs = np.array([3.0, 199, 250, 600])
    expected = stats.nbinom(2, 2 / (2 + np.exp(logs))).logpmf(7)
    assert_allclose(model.score_samples(logs, [7] * 4), expected)


def test_a_summary_tells_of_missing_responses():
    rows = ROWS.assign(y=ROWS.y.mask(ROWS.index % 16 == 3))
    model = regression("y").fit_rows(rows)
    assert "Integrated out: 12 missing cells" in model.summary()
    assert f"BIC {model.bic(rows, 'y'):.2f}" in model.summary()


def test_a_refused_setting_is_a_type_error_by_any_way_in():
    for way in lt.StateSpaceModel, lt.StateSpaceModel().set_params, lt.StateSpaceModel.from_params:
        with pytest.raises(TypeError, match=r"takes no prior\. It is fitted by maximum likelihood"):
            way(prior="default")


def test_a_warning_points_at_the_line_of_the_call():
    for name in "`StateSpaceModel`", "`JointModel` with `subjects`", "skew-normal":
        with pytest.warns(lt.FitWarning) as caught:
            CASES[name].fit_rows(ROWS, {"max_iter": 1, "n_init": 1, "algorithm": "em"})
        assert {Path(own.filename).name for own in caught} == {"option_cases.py"}


if __name__ == "__main__":
    warnings.simplefilter("error")
    text = written({name: outcomes(name) for name in CASES})
    PAGE.write_text(WRITTEN.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
