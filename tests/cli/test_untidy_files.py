"""Codes, amounts and declared missing values give what a clean table of the same rows gives."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from command import run
from scipy import stats

import latentia as lt

N = 120
rng = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"height": rng.normal(170, 8, N), "weight": rng.normal(70, 9, N)}).round(1)
GONE = np.arange(N) % 17 == 3
DAYS = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(1000, size=N), "D")


def fitted(*arguments):
    return json.loads(run("fit", *arguments, "-k", 1, "--json", "--errors", "none").stdout)


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def is_of_people(found):
    best = stats.multivariate_normal(PEOPLE.mean(), PEOPLE.cov(ddof=0)).logpdf(PEOPLE).sum()
    return found["log_likelihood"] == pytest.approx(best, abs=1e-3)


CODES = {
    "visit": DAYS.strftime("%Y%m%d"),
    "AdmissionDate": (DAYS - pd.Timestamp("1899-12-30")).days + 0.25,
    "created_at": DAYS.astype("int64") // 10**6,
    "ref": rng.integers(10**9, 10**10, N),
    "Account No.": rng.integers(1, 10**6, N),
    "postal_code": [*rng.integers(10_000, 99_999, N - 1), "K1A 0B1"],
    "district": [f"{own:05}" for own in rng.integers(1000, 99_999, N)],
    "dose": np.resize(["5 mg", "2 g", "10 ml"], N),
}


@pytest.mark.parametrize("form", ["file", "folder", "parquet"])
def test_codes_are_left_out_with_a_note(form, tmp_path):
    frame = PEOPLE.assign(**CODES).astype({"postal_code": str})
    if form == "parquet":
        frame.set_axis(rng.permutation(9 * N)[:N]).to_parquet(tmp_path / "t")
    elif form == "file":
        saved(frame, tmp_path / "t")
    else:
        (tmp_path / "t").mkdir()
        for i, rows in enumerate([frame[:1], frame[1:4], frame[4:]]):
            saved(rows, tmp_path / "t" / f"{i}.csv")
    found = fitted(tmp_path / "t")
    assert is_of_people(found)
    assert all(repr(name) in " ".join(found["notes"]) for name in CODES)


def test_amounts_that_look_like_codes_are_measurements(tmp_path):
    amounts = {
        "income": rng.integers(38_000, 47_000, N),
        "account_balance": rng.integers(1, 10**6, N),
        "phone_calls": rng.poisson(30, N),
        "sales_to_date": rng.integers(40_000, 46_000, N),
        "lines_of_code": rng.integers(1, 10**5, N),
        "budget": rng.integers(10, 99, N) * 10**6,
    }
    assert fitted(saved(pd.DataFrame(amounts), tmp_path / "t.csv"))["columns"] == list(amounts)


@pytest.mark.parametrize("model", [["-k", 2], ["--model", "ppca", "-k", 1]])
def test_earlier_results_are_left_out(model, tmp_path):
    path = saved(PEOPLE, tmp_path / "0.csv")
    for name in "1.csv", "2.csv":
        run("fit", path, *model, "-o", path := tmp_path / name)
    assert is_of_people(fitted(path))


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        (PEOPLE.weight, [-99]),
        (PEOPLE.weight, [997, 999]),
        (PEOPLE.weight, [-9999, 999.9]),
        (rng.lognormal(10, 1, N).round(), [-9]),
        (rng.integers(1, 6, N), [9]),
    ],
)
def test_a_missing_code_stops_the_run_and_both_ways_on_work(column, codes, tmp_path):
    coded = PEOPLE.assign(weight=np.where(GONE, np.resize(codes, N), column))
    path, options = saved(coded, tmp_path / "t.csv"), ["--model", "gaussian"]
    flag = f"--missing={','.join(map(str, codes))}"
    said = run("fit", path, code=2).stderr
    assert flag in said
    assert "--missing none" in said
    holed = saved(coded.assign(weight=coded.weight.mask(GONE)), tmp_path / "holed.csv")
    assert fitted(path, flag, *options)["means"] == fitted(holed, *options)["means"]
    as_data = fitted(path, "--missing", "none", *options)
    assert as_data["means"][0][1] == pytest.approx(coded.weight.mean())


@pytest.mark.parametrize(
    "values",
    [[95, 103, 99, 99, 110], [91, 94, 96, 97, 98, 99], [-1, 0, 1], [9, 12, 14, 16], [-1, 4, 2.5]],
)
def test_a_real_value_is_no_code(values, tmp_path):
    path = saved(
        PEOPLE.assign(weight=np.resize(values, N) / (1 + 9 * (2.5 in values))), tmp_path / "t.csv"
    )
    assert fitted(path)["n_missing"] == 0


def test_a_code_may_be_a_word_or_of_one_column_and_is_imputed(tmp_path):
    frame = PEOPLE.assign(height=PEOPLE.height.astype(object).mask(GONE, "refused"), pulse=99)
    frame.loc[::2, "pulse"], frame.loc[:1, "weight"] = rng.integers(60, 120, N // 2), 99
    path, model = saved(frame, tmp_path / "t.csv"), tmp_path / "m"
    flags = ["--missing", "refused", "--missing", "w*=99"]
    assert fitted(path, *flags, "--save", model)["n_missing"] == GONE.sum() + 2
    run("impute", model, path, *flags, "-o", out := tmp_path / "out.csv")
    filled = pd.read_csv(out)
    assert filled.height[GONE].between(150, 190).all()
    assert filled.pulse.equals(frame.pulse)


def test_a_saved_model_remembers_the_codes_of_its_columns(tmp_path):
    frame = PEOPLE.assign(
        height=PEOPLE.height.mask(GONE, -99), weight=PEOPLE.weight.mask(GONE, 999)
    )
    path, model = saved(frame.assign(other=-1), tmp_path / "t.csv"), tmp_path / "m"
    flags = ["--missing", "h*,other=-99", "--missing", "weight=none"]
    fitted(path, "--columns", "height,weight", *flags, "--save", model)
    lt.load(model).save(model)
    new = saved(frame.rename(columns=str.upper), tmp_path / "new.csv")
    run("impute", model, new, "-o", out := tmp_path / "out.csv")
    assert pd.read_csv(out).HEIGHT.gt(-99).all()
    assert pd.read_csv(out).WEIGHT[GONE].eq(999).all()
    assert f"Filled {2 * GONE.sum()} cells" in run("impute", model, new, "--missing", 999).stderr


def test_a_scan_is_asked_about_a_code_that_comes_late(in_miniature, tmp_path):
    pl.DataFrame({"x": np.r_[rng.normal(size=9000), [-99] * 90]}).write_parquet(
        path := tmp_path / "t"
    )
    assert "--missing=-99" in run("fit", path, code=2).stderr
    assert fitted(path, "--missing=-99")["n_missing"] == 90


def test_a_questionnaire_needs_its_columns_named(tmp_path):
    items = {f"Q{j}": rng.choice(["agree", "neutral", "disagree"], N) for j in range(1, 13)}
    path = saved(PEOPLE.assign(**items, region=rng.integers(4, size=N)), tmp_path / "t.csv")
    assert "'Q1:Q12'" in run("fit", path, code=2).stderr
    assert fitted(path, "--columns", "q*")["columns"] == list(items)
    assert fitted(path, "--columns", "q2:q4,height", "--exclude", "Q3")["columns"] == [
        "Q2",
        "Q4",
        "height",
    ]
    assert is_of_people(fitted(path, "--exclude", "q1:region"))
    assert "no column 'z*'" in run("fit", path, "--columns", "z*", code=2).stderr
    found = fitted(path, "--columns", "height", "--family", "q11:region=categorical")
    assert list(found["levels"]) == ["Q11", "Q12", "region"]


@pytest.mark.parametrize(
    ("form", "separator"),
    [("${:,.2f}", ","), ("{:.2f} €", ";"), ("{:.1f}%", ","), ("EUR {:.1f}", "\t"), ("{} cm", ",")],
)
def test_amounts_are_numbers_as_typed_and_are_imputed_so(form, separator, tmp_path):
    spelt = (20 * PEOPLE.height).map(form.format).mask(GONE)
    frame = PEOPLE.assign(height=spelt.str.replace(".", ",") if separator == ";" else spelt)
    path = saved(frame, tmp_path / "t.csv", sep=separator, decimal=".,"[separator == ";"])
    found = fitted(path, "--columns", "height", "--save", tmp_path / "m")
    assert found["means"][0][0] == pytest.approx(mean := 20 * PEOPLE.height[~GONE].mean())
    assert "as typed" in found["notes"][0]
    run("impute", tmp_path / "m", path, "-o", out := tmp_path / "out.csv")
    assert np.concatenate(list(lt.scan(out, "height")))[GONE] == pytest.approx(mean)


@pytest.mark.parametrize("odd", ["0.7", "$3"])
def test_a_cell_in_another_unit_is_refused_only_where_it_is_used(odd, tmp_path):
    path = saved(
        PEOPLE.assign(share=[odd, *PEOPLE.height[1:].map("{:.0f}%".format)]), tmp_path / "t.csv"
    )
    assert f"{odd!r} in column 'share', line 2" in run("fit", path, code=2).stderr
    assert is_of_people(fitted(path, "--columns", "height,weight"))


def test_a_row_of_dashes_is_one_of_units(tmp_path):
    header, body = (
        PEOPLE.assign(a="x", b="y")[["a", "b", *PEOPLE]].to_csv(index=False).split("\n", 1)
    )
    (path := tmp_path / "t.csv").write_text(f"{header}\n,,-,-\n{body}")
    assert is_of_people(fitted(path))


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels_are_categories_unless_numbers_are_needed(write, tmp_path):
    codes = np.where(GONE, np.nan, rng.integers(1, 4, N))
    labels = {"mood": {1: "low", 2: "fair", 3: "high", 9: "refused"}}
    declared = {"missing_ranges": {"mood": [9]}} if write is pyreadstat.write_sav else {}
    frame = PEOPLE.assign(mood=np.nan_to_num(codes, nan=9) if declared else codes)
    write(frame, path := tmp_path / "t", variable_value_labels=labels, **declared)
    assert is_of_people(fitted(path))
    found = fitted(path, "--columns", "height,mood", "--save", model := tmp_path / "m")
    assert (found["levels"], found["n_missing"]) == ({"mood": ["low", "fair", "high"]}, GONE.sum())
    run("impute", model, path, "-o", out := tmp_path / "out.csv")
    filled = pd.read_csv(out).mood
    assert filled.notna().all()
    assert filled[~GONE].tolist() == [labels["mood"][code] for code in codes[~GONE]]
    found = fitted(path, "--columns", "mood", "--model", "gaussian", "--save", model)
    assert found["means"][0][0] == pytest.approx(np.nanmean(codes))
    assert "probability_0" in run("predict", model, path).stdout


def test_a_sas_transport_file(tmp_path):
    pyreadstat.write_xport(PEOPLE, tmp_path / "t")
    assert is_of_people(fitted(tmp_path / "t"))


def workbook(frame):
    book = openpyxl.Workbook()
    book.properties.creator = "A registry"
    for row in [list(frame), *frame.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    return book


def test_a_workbook_keeps_every_digit_and_its_dates(tmp_path):
    frame = (PEOPLE / 3e9).assign(seen=DAYS.date, area=rng.integers(1000, 99_999, N))
    book = workbook(frame)
    for cell in book.active["D"]:
        cell.number_format = "00000"
    for row in rng.normal(size=(500, 2)).tolist():
        (book["old"] if "old" in book else book.create_sheet("old")).append(row)
    book["old"].sheet_state = "hidden"
    book.save(path := tmp_path / "t.xlsx")
    found = fitted(path, "-o", tmp_path / "out.parquet")
    np.testing.assert_allclose(found["means"][0], PEOPLE.mean() / 3e9, 1e-12)
    assert pl.read_parquet(tmp_path / "out.parquet")["seen"].to_list() == list(DAYS.date)
    assert fitted(path, "--sheet", "old")["n_rows"] == 500
    fitted(tmp_path / "out.parquet", "-o", tmp_path / "out.xlsx")
    assert isinstance(
        openpyxl.load_workbook(tmp_path / "out.xlsx").active["C2"].value, datetime.date
    )


@pytest.mark.parametrize("cell", ["B5", f"B{N + 2}"])
def test_a_formula_with_no_value_is_an_error_only_where_it_is_used(cell, tmp_path):
    (book := workbook(PEOPLE)).active[cell] = "=B4+1"
    book.save(path := tmp_path / "t.xlsx")
    assert f"row {cell[1:]} is a formula" in run("fit", path, code=2).stderr
    said = run(
        "fit", path, "-k", 1, "--columns", "height", "-o", out := tmp_path / "out.xlsx"
    ).stderr
    assert openpyxl.load_workbook(out).active[cell].value == "=B4+1"
    assert "formula" in said


def test_a_folder_says_what_it_passes_over(tmp_path):
    (tmp_path / "rows").mkdir(), (tmp_path / "more").mkdir()
    saved(PEOPLE[:50], tmp_path / "rows/a.csv"), saved(PEOPLE, tmp_path / "rows/_old.csv")
    saved(PEOPLE[50:].assign(extra=1.5), tmp_path / "more/b.csv")
    (tmp_path / "rows/linked").symlink_to(tmp_path / "more")
    (tmp_path / "more/back").symlink_to(tmp_path / "rows")
    found = fitted(tmp_path / "rows")
    assert is_of_people(found)
    assert all(name in " ".join(found["notes"]) for name in ("_old.csv", "'extra'"))


def test_new_permissions_are_no_change(tmp_path):
    PEOPLE.to_parquet(path := tmp_path / "t.parquet")
    scan = lt.scan(path)
    path.chmod(0o400)
    assert len(pl.concat(scan)) == N


@pytest.mark.parametrize("name", ["t.csv", "*.csv", "*.parquet"])
def test_incomplete_rows_are_dropped_on_request_and_stay_in_the_copy(name, tmp_path):
    frame = PEOPLE.assign(height=PEOPLE.height.mask(GONE))
    saved(frame, tmp_path / "t.csv"), frame.to_parquet(tmp_path / "t.parquet")
    job, model, out = (
        [tmp_path / name, "--response", "weight"],
        tmp_path / "m",
        tmp_path / "o.jsonl",
    )
    assert "--drop-incomplete" in run("fit", *job, code=2).stderr
    found = fitted(*job, "--drop-incomplete", "--save", model, "-o", out)
    assert f"Dropped {GONE.sum()} rows with no value in 'height'." in found["notes"]
    line = np.polyfit(frame.height[~GONE], frame.weight[~GONE], 1)
    for _ in "fit", "predict":
        copy = pl.read_ndjson(out)["prediction"].to_numpy()
        np.testing.assert_allclose(copy, np.polyval(line, frame.height), 1e-6)
        run("predict", model, job[0], "--drop-incomplete", "-o", out)


def test_columns_that_only_look_like_amounts_stop_nothing(tmp_path):
    others = {
        "day": DAYS.strftime("%d.%m.%Y"),
        "term": np.resize(["1 year", "2 years", "placebo"], N),
        "tags": [["a"]] * N,
        "stay": DAYS - DAYS.min(),
    }
    PEOPLE.assign(**others).to_parquet(path := tmp_path / "t.parquet")
    assert is_of_people(fitted(path, "--missing", "-99"))
    assert list(fitted(path, "--columns", "term,height")["levels"]) == ["term"]
    assert lt.scan(saved(PEOPLE.assign(day=others["day"]), tmp_path / "t.csv")).n_rows == N


def test_whole_amounts_with_no_header_and_a_code(tmp_path):
    spelt = PEOPLE.round().astype(int).map("{} kg".format)
    spelt.loc[GONE, "weight"] = "999 kg"
    found = fitted(saved(spelt, tmp_path / "t.csv", header=False), "--missing", 999)
    assert (found["n_rows"], found["n_missing"]) == (N, GONE.sum())


def test_a_code_in_32_bits(tmp_path):
    coded = PEOPLE.assign(weight=PEOPLE.weight.mask(GONE, -99.9)).astype("float32")
    coded.to_stata(path := tmp_path / "t.dta", write_index=False)
    assert "--missing=-99.9" in run("fit", path, code=2).stderr
    assert "'weight'" in run("fit", path, "--missing", "height=none", code=2).stderr
    assert fitted(path, "--missing=-99.9")["n_missing"] == GONE.sum()


def test_labels_mean_the_same_in_every_file(tmp_path):
    labels = {"q": {1: "Yes", 2: "N/A", 8: "Unsure"}}
    for name, codes in ("a.sav", [1, 2, 8]), ("b.sav", [1, 2, 4, 8]):
        rows = PEOPLE[: 12 * (5 - len(codes))].assign(q=lambda own, c=codes: np.resize(c, len(own)))
        pyreadstat.write_sav(rows, tmp_path / name, variable_value_labels=labels)
    found = fitted(tmp_path, "--columns", "height,q", "--missing", 8)
    assert (set(found["levels"]["q"]), found["n_missing"]) == ({"Yes", "N/A", "4"}, 11)


def test_text_in_a_workbook_keeps_its_spelling(tmp_path):
    book = workbook(PEOPLE.assign(version=np.resize(["1.1", "1.10"], N), pay="1.204,5"))
    book.save(path := tmp_path / "t.xlsx")
    assert fitted(path, "--columns", "weight,pay")["means"][0][1] == pytest.approx(1204.5)
    book.active.append(["Total", "=SUM(B2:B9)"])
    book.save(path)
    found = fitted(path, "--columns", "weight", "--family", "version=categorical")
    assert (found["n_rows"], found["levels"]) == (N, {"version": ["1.1", "1.10"]})


def test_files_with_different_decimal_marks_are_refused(tmp_path):
    saved(PEOPLE, tmp_path / "a.csv")
    saved(PEOPLE[:30], tmp_path / "b.csv", sep=";", decimal=",", float_format="%.3f")
    assert "b.csv" in run("fit", tmp_path, code=2).stderr


@pytest.mark.parametrize("heading", ["", "n"])
def test_row_numbers_do_not_join_the_column_that_a_family_names(tmp_path, heading):
    PEOPLE[["height"]].to_csv(path := tmp_path / "t.csv", index_label=heading)
    assert fitted(path, "--family", "height=gamma")["columns"] == ["height"]


def test_the_output_format_does_not_change_how_labels_are_read(tmp_path):
    rows, labels = PEOPLE.assign(q=np.resize([1.0, 2, 3, 4, 5], N)), {"q": {1: "low", 5: "high"}}
    pyreadstat.write_sav(rows, path := tmp_path / "t.sav", variable_value_labels=labels)
    options = "--columns", "height", "--family", "q=categorical"
    found = fitted(path, *options, "--output", tmp_path / "out.parquet")
    assert found["levels"] == fitted(path, *options)["levels"]


def test_a_code_beside_statas_own_missing_values(tmp_path):
    labels = {"variable_value_labels": {"q": {1: "low", "a": "Refused"}}}
    rows, path = PEOPLE.assign(q=np.resize([1.0, 2, 3], N)), tmp_path / "t.dta"
    pyreadstat.write_dta(rows, path, missing_user_values={"q": ["a"]}, **labels)
    assert is_of_people(fitted(path, "--columns", "height,weight", "--missing=-99"))


def test_a_copy_does_not_guess_the_comma_of_an_unused_column(tmp_path):
    rows = pd.DataFrame({"age": np.arange(N) % 50, "price": "1,459"})
    path, output = saved(rows, tmp_path / "t.csv", sep=";"), tmp_path / "out.parquet"
    fitted(path, "--columns", "age", "--output", output)
    assert pl.read_parquet(output)["price"][0] == "1,459"


def test_a_saved_model_remembers_a_code_and_that_the_rest_is_real(tmp_path):
    rows = PEOPLE.assign(height=PEOPLE.height.mask(GONE, -99), weight=PEOPLE.weight.mask(GONE, 999))
    path, model = saved(rows, tmp_path / "t.csv"), tmp_path / "model"
    fitted(path, "--missing=-99", "--missing", "none", "--save", model)
    filled = pl.read_csv(run("impute", model, path).stdout.encode())
    assert (filled["height"].min() > 100, filled["weight"].max()) == (True, 999)


def test_a_long_list_of_numbers_is_one_column(tmp_path):
    lines = (", ".join(map(str, own)) for own in np.random.default_rng(0).normal(size=(250, 5)))
    (path := tmp_path / "t.txt").write_text(",\n".join(lines))
    assert fitted(path)["n_rows"] == 1250


def test_an_outcome_does_not_cost_the_fit_if_one_class_is_best(tmp_path):
    options = "--columns", "height", "--outcome", "weight", "-k", "1:2", "--json"
    found = run("fit", saved(PEOPLE, tmp_path / "t.csv"), *options)
    assert json.loads(found.stdout)["n_components"] == 1
    assert "One class fits best" in found.stderr
