import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import latentia as lt
from latentia.data.inputs import gather

CHAIN = {
    "startprob": [0.7, 0.3],
    "transmat": [[0.9, 0.1], [0.3, 0.7]],
    "params": {"gaussian.means": [[0], [3]], "gaussian.covariances": [[[1]], [[2]]]},
}


def chain():
    return lt.HiddenMarkovModel.from_params(columns=["y"], random_state=0, **CHAIN)


def series(n=120):
    return chain().sample(n)[0]["y"].to_numpy()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-3, 9)), min_size=1, unique=True))
def test_rows_in_any_order_equal_a_full_table_with_blank_rows(keys):
    rows = pd.DataFrame(keys, columns=["id", "t"]).assign(y=series(len(keys)))
    spans = rows.groupby("id", sort=False)["t"].agg(["min", "max"])
    every = [(id, t) for id, low, high in spans.itertuples() for t in range(low, high + 1)]
    full = rows.set_index(["id", "t"]).reindex(every).reset_index()
    places, model = [every.index(key) for key in keys], chain()
    for method in model.predict_proba, model.filter, model.score_samples, model.predict:
        expected = method(full[["y"]], sequences=full["id"])[places]
        assert_allclose(method(rows, sequences="id", time="t"), expected, atol=1e-12)
    total = model.score_samples(full[["y"]], sequences=full["id"]).sum()
    assert model.score(rows, sequences="id", time="t") == pytest.approx(total / len(rows))


DAYS = pd.date_range("2023-12-20", periods=120)


@pytest.mark.parametrize(
    "dated",
    [
        lambda y: pd.DataFrame({"y": y}, DAYS),
        lambda y: pd.DataFrame({"y": y}, DAYS.tz_localize("Asia/Tokyo")),
        lambda y: pd.DataFrame({"y": y}, DAYS.to_period()),
        lambda y: pd.DataFrame({"day": DAYS.date, "y": y}),
        lambda y: pd.DataFrame({"day": DAYS.strftime("%d/%m/%Y"), "y": y}),
        lambda y: pd.DataFrame({"y": y}, DAYS.strftime("%Y-%m-%d")),
        lambda y: pl.DataFrame({"day": DAYS.date.tolist(), "y": y}),
    ],
)
def test_shuffled_dates_are_put_in_order(dated):
    y, order = series(), np.random.default_rng(0).permutation(120)
    plain, frame = lt.HiddenMarkovModel(2).fit({"y": y}), dated(y)
    shuffled = frame.iloc[order] if isinstance(frame, pd.DataFrame) else frame[order]
    model = lt.HiddenMarkovModel(2).fit(shuffled)
    assert model.log_likelihood_ == plain.log_likelihood_
    assert list(model.families_) == ["y"]
    assert_array_equal(model.predict(shuffled), plain.predict({"y": y})[order])
    assert str(model.forecast(shuffled, 2).time[1]).startswith("2024-04-19")
    assert lt.decompose(model, model, shuffled).log_likelihood == pytest.approx(
        plain.log_likelihood_
    )


def test_impute_keeps_the_users_order_and_dates():
    frame = pd.DataFrame({"day": DAYS, "y": series()})
    frame.loc[7, "y"] = np.nan
    filled = chain().impute(frame[::-1], time="day")
    pd.testing.assert_frame_equal(filled[::-1].drop(columns="day"), chain().impute(frame[["y"]]))
    assert filled["day"].equals(frame["day"][::-1])


@pytest.mark.parametrize(
    ("form", "frequency"),
    [
        ("%Y-%m-%d", "D"), ("%Y-%m-%dT%H:%M:%S", "h"), ("%Y/%m/%d %H:%M", "h"), ("%Y%m%d", "D"),
        ("%d.%m.%Y", "MS"), ("%d/%m/%Y", "MS"), ("%m/%d/%Y", "MS"), ("%-m/%-d/%y", "D"),
        ("%d-%b-%Y", "D"), ("%B %d, %Y", "W"), ("%m/%d/%Y %I:%M %p", "h"), ("%Y-%m", "MS"),
        ("%b %Y", "MS"), ("%b-%y", "MS"), ("%Y%m", "MS"), ("%YM%m", "MS"), ("%YQ%q", "QS"),
        ("Q%q %Y", "QS"), ("%Y%q", "QS"),
        ("%Y-%m-%d %H:%M:%S+00:00", "h"), ("%Y-%m-%dT%H:%M:%SZ", "h"),
    ],
)  # fmt: skip
def test_dates_as_people_spell_them(form, frequency):
    dates = pd.date_range("2019-01-01", periods=40, freq=frequency)
    spelt = (dates.to_period() if "%q" in form else dates).strftime(form).tolist()[::-1]
    for given_as in [spelt, *([list(map(int, spelt))] if spelt[0].isdigit() else [])]:
        inputs = gather(np.arange(40.0), time=given_as)
        assert_array_equal(inputs.time.as_stored(0), dates.to_numpy())
        assert_array_equal(inputs.table.column(0), np.arange(40.0)[::-1])


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-02"]), "01-02 is repeated.*0 and 2"),
        ([1, 2, None], "row 2 is missing"),
        ([datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 3)], "NaT in.*row 1 is missing"),
        (["2020-01-01", "2020-02-30", "2020-03-01"], "'2020-02-30' in.*row 1 is no date like"),
        (["spring", "summer", "autumn"], "'spring' in.*is no number, or date"),
        (["01/02/2020", "02/03/2020", "03/04/2020"], "day or the month first"),
        ([0, 3600, 7200], "jumps from 0 to 3600"),
    ],
)  # fmt: skip
def test_a_bad_time_is_named(time, message):
    with pytest.raises(lt.InputError, match=message):
        chain().predict({"y": [1, 2, 3]}, time=time)


def test_impute_fills_each_of_a_list_of_sequences():
    frame = pd.DataFrame({"y": np.where(np.arange(120) % 7, series(), np.nan)}, DAYS)
    runs = [frame[:50], frame[50:][::-1]]
    for filled, run in zip(chain().impute(runs), runs, strict=True):
        pd.testing.assert_frame_equal(filled, chain().impute(run))


def test_a_mixture_refuses_dates_and_ignores_an_index_of_them():
    frame = pd.DataFrame({"y": series()}, DAYS[[0] * 120])
    assert lt.Mixture(2).fit(frame).converged_
    with pytest.raises(lt.InputError, match="'index' are dates"):
        lt.Mixture(2).fit(frame.reset_index())


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "frequency", ["15min", "D", "B", "W", "4W", "MS", "ME", "BME", "BMS", "QS", "QE", "YE", "5YS"]
)
def test_the_times_ahead_are_those_of_pandas(frequency, zone):
    dates = pd.date_range("2021-02-20", periods=45, freq=frequency, tz=zone, name="when")
    ahead = chain().forecast(pd.DataFrame({"y": series(30)}, dates[:30]), 15)
    assert ahead.time.tolist() == dates[30:].tolist()
    assert ahead.mean.index.equals(ahead.time)
    assert ahead.table()["when"].tolist() == dates[30:].tolist()


def test_the_summary_tells_of_gaps():
    months = pd.period_range("2001-01", periods=121, freq="M").delete(50)
    model = lt.HiddenMarkovModel(2).fit(pd.Series(series(), months, name="y"))
    assert "2005-02-01 is followed by 2005-04-01" in " ".join(model.summary().split())
    model = lt.HiddenMarkovModel(2).fit(series(), time=np.delete(np.arange(122), [5, 9]))
    assert "skip 2 steps, from 5 on" in " ".join(model.summary().split())


def test_times_that_always_skip_get_a_warning():
    with pytest.warns(lt.FitWarning, match="go up by 5, so 4 of every 5 steps are missing"):
        lt.HiddenMarkovModel(1).fit(series(), time=1400 + 5 * np.arange(120))


def test_years_of_two_digits_stay_in_one_run():
    months = pd.date_range("1957-07-01", "2015-04-01", freq="MS")
    inputs = gather(np.zeros(len(months)), time=months.strftime("%b-%y"))
    assert inputs.places is None
    assert_array_equal(inputs.time.as_stored(0), months.to_numpy())


def test_a_column_or_an_index_called_year_is_the_time():
    frame = pd.DataFrame({"Year": 1900 + np.arange(120), "y": series()})
    expected = lt.HiddenMarkovModel(2).fit(frame[["y"]]).log_likelihood_
    for rows in frame[::-1], frame[::-1].set_index("Year"):
        assert lt.HiddenMarkovModel(2).fit(rows).log_likelihood_ == expected


def test_a_modelled_column_called_year_stays_one():
    frame = pd.DataFrame({"year": 1900 + np.arange(120) * 7 % 30, "y": series()})
    model = lt.HiddenMarkovModel(2).fit(frame, time=np.arange(120))
    assert 120 * model.score(frame) == pytest.approx(model.log_likelihood_)


def test_an_index_of_ids_and_dates_gives_the_sequences():
    frame = pd.DataFrame({"id": np.arange(120) // 40, "day": DAYS, "y": series()})
    expected = lt.HiddenMarkovModel(2).fit(frame[["y"]], lengths=[40] * 3).log_likelihood_
    indexed = frame.set_index(["id", "day"])
    for sides in {}, {"sequences": "id", "time": "day"}:
        model = lt.HiddenMarkovModel(2).fit(indexed, **sides)
        assert 120 * model.score(indexed, **sides) == pytest.approx(expected)


def test_dated_tables_beside_the_rows_are_not_paired_blindly():
    model = lt.SwitchingRegression.from_params(
        columns=["x"], startprob=[1], transmat=[[1]], intercept=[0], coef=[1], scale=[1]
    )
    frame = pd.DataFrame({"x": np.arange(120.0), "y": series()}, DAYS)
    with pytest.raises(lt.InputError, match="index of y has other dates"):
        model.score(frame[["x"]], frame["y"][::-1])
    ahead = model.forecast(frame[:100], "y", 2, future_X=frame.iloc[[102, 100]]).mean
    assert ahead["y"].to_dict() == {DAYS[100]: 100, DAYS[102]: 102}
    with pytest.raises(lt.InputError, match="future_X begins at 2024-04-16"):
        model.forecast(frame[:100], "y", 2, future_X=frame[118:])
    rows = frame.assign(id=[7, 8] * 60).reset_index()
    sides = {"sequences": "id", "time": "index"}
    ahead = model.forecast(rows[:100], "y", 2, future_X=rows[100:104][::-1], **sides)
    assert ahead.table()[["id", "y"]].to_numpy().tolist() == [
        [7, 100],
        [7, 102],
        [8, 101],
        [8, 103],
    ]


def test_a_spreadsheets_serial_dates():
    ahead = chain().forecast({"y": [1, 2, 3], "Date": [45292, 45323, 45352]}, time="Date")
    assert ahead.time == np.datetime64("2024-04-01")


def test_intervals_are_quantiles_of_the_mixture_over_states():
    rows = {"id": list("aabb"), "t": [1, 2, 7, 8], "y": [0, 0.2, 4, 5]}
    ahead = pickle.loads(
        pickle.dumps(chain().forecast(rows, 3, level=0.8, sequences="id", time="t"))
    )
    chances, _, _ = ahead
    table, states = ahead.table(), stats.norm([0, 3], np.sqrt([1, 2]))
    for end, level in ("y_lower", 0.1), ("y_upper", 0.9):
        exact = [
            optimize.brentq(lambda y, own=own, level=level: own @ states.cdf(y) - level, -9, 12)
            for own in chances
        ]
        assert_allclose(table[end], exact, atol=0.02)
    assert table["id"].to_list() == list("aaabbb")
    assert table["t"].to_list() == [3, 4, 5, 9, 10, 11]
