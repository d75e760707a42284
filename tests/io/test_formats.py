"""Every format gives the clean file's numbers, and copies keep what the user had."""

import gzip
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt
from cases import Task
from command import run

import latentia as lt
from latentia.cli import sources
from latentia.io.files import copies, delimited
from latentia.io.files.formats import read_sheet
from latentia.io.files.sheet import Layout

ROWS = Task("mixed", ["missing"], n=60).rows.dropna(how="all").round(3)
NUMBERS = ROWS[["a", "b"]].dropna(how="all")


def read(path, layout, columns):
    (table, sheet, _), notes = sources.read(str(path), layout, columns)
    return table, replace(sheet, notes=notes)


def workbook(path, rows, *other_sheets):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name in other_sheets:
        book.create_sheet(name, 0).append(["Notes", 2026])
    book.save(path)


def cells(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


def old_workbook(path):
    page = (book := xlwt.Workbook()).add_sheet("data")
    for (i, j), value in np.ndenumerate(np.array(cells(NUMBERS), object)):
        page.write(i, j, value)
    book.save(path)


def array(path):
    with path.open("wb") as stream:
        np.save(stream, NUMBERS.to_numpy())


WRITERS = {
    "tsv": lambda path: NUMBERS.to_csv(path, sep="\t", index=False),
    "gzip": lambda path: NUMBERS.to_csv(path, index=False, compression="gzip"),
    "excel's sep": lambda path: path.write_text("sep=;\n" + NUMBERS.to_csv(sep=";", index=False)),
    "aligned": lambda path: path.write_text(NUMBERS.to_string(index=False)),
    "cp1252": lambda path: NUMBERS.to_csv(
        path, header=["Größe", "Maß"], index=False, encoding="cp1252"
    ),
    "parquet": lambda path: NUMBERS.reset_index(drop=True).to_parquet(path),
    "json lines": lambda path: NUMBERS.to_json(path, orient="records", lines=True),
    "json": lambda path: NUMBERS.to_json(path, orient="records"),
    "numpy": array,
    "xlsx": lambda path: workbook(path, cells(NUMBERS)),
    "xlsx with a title": lambda path: workbook(
        path, [["Survey"], [], *([None, *r] for r in cells(NUMBERS))], "About"
    ),
    "xls": old_workbook,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_every_format(write, tmp_path):
    write(tmp_path / "table")
    np.testing.assert_array_equal(read(tmp_path / "table", Layout(), None)[0].read().T, NUMBERS)


@pytest.mark.parametrize(
    "typed",
    [
        "170.5, 161, 172",
        "170.5 161 172\n",
        "170,5; 161; 172",
        "[170.5,161,172]",
        "170.5, 161,\n172",
    ],
)
def test_a_bare_list(typed):
    ways = [run("fit", "-", "-k", 1, "--json", input=typed)]
    ways += [run("fit", typed, "-k", 1, "--json")] if "[" not in typed else []
    assert [json.loads(way.stdout)["means"] for way in ways] == [
        [[pytest.approx(503.5 / 3)]]
    ] * len(ways)


@pytest.mark.parametrize("bad", ["#DIV/0!", "tall", "=1+1"])
def test_a_bad_cell_in_a_workbook_is_named_by_its_row(bad, tmp_path):
    rows = cells(NUMBERS)
    rows[7][1] = bad
    workbook(tmp_path / "t.xlsx", rows)
    assert f"{bad!r} in column 'b', row 8" in run("fit", tmp_path / "t.xlsx", code=2).stderr


def test_it_says_what_it_used_and_what_it_left_out(tmp_path):
    n = len(ROWS)
    extras = {
        "patient_id": np.arange(n) * 37 + 1000,
        "no": range(n),
        "site": 4,
        "remark": [f"seen {i}" for i in range(n)],
    }
    ROWS.assign(**extras).to_csv(tmp_path / "t.csv", index=False)
    said = run("fit", tmp_path / "t.csv", "-k", 2).stderr
    for words in (
        "'patient_id': identifiers",
        "'no': row numbers",
        "'site': the same",
        "'remark': not numbers",
        "'smokes': not",
    ):
        assert words in said
    n_missing = ROWS[["a", "b", "visits"]].isna().to_numpy().sum()
    assert f"Using columns 'a', 'b' and 'visits': {n} rows, with {n_missing} missing cells." in said


def test_subtotals_and_flags(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "who,pay\nann,3\nbob,5\nNorth total,8\ncy,2\ndi,9\ned,4\nSubtotal,15\nTotal "
        "Oil,6\nfi,1\ngus,7\n"
    )
    assert read(path, Layout(), None)[0].read().ravel().tolist() == [3, 5, 2, 9, 4, 6, 1, 7]
    path.write_text("1 2\n171 172\n168 154\n")
    assert read(path, Layout(separator=" ", header=1), None)[0].read().tolist() == [
        [171, 168],
        [172, 154],
    ]


BAD_ENDINGS = ["1,#DIV/0!,x\n", "1,2,x,9\n", '"1,5",2,x\n']


@pytest.mark.parametrize(
    "ending",
    [
        *BAD_ENDINGS,
        "",
        "1,2,x\n",
        "\n\n3,4,y",
        "NA,,z\n",
        "5,nan,\n",
        '1,2,12" pie\n3,4,x\n5,6,9" pie\n',
        "7\n",
        ",9,Total\n",
        " 3 , 4 ,é\n",
        "1,2,Größe\n".encode("cp1252"),
        "  \n",
    ],
)
def test_the_quick_way_reads_what_the_careful_way_does(ending, tmp_path, monkeypatch):
    def outcome():
        try:
            table, sheet = read(path, Layout(), None)
        except lt.InputError as error:
            return str(error)
        return table.read().tobytes(), list(table.lines), sheet.notes

    body = "Title\n\na,b,c\n" + "".join(f"{i / 7},{i * 5 % 13},w{i % 3}\n" for i in range(50_000))
    (path := tmp_path / "t.csv").write_bytes(
        body.encode() + (ending if isinstance(ending, bytes) else ending.encode())
    )
    quick = outcome()
    assert "line 50004" in quick.lower() if ending in BAD_ENDINGS else isinstance(quick, tuple)
    assert ending or read(path, Layout(), None)[1].cells[0].dtype == pl.Float64
    monkeypatch.setattr(delimited, "_typed", lambda *_: None)
    assert quick == outcome()


@pytest.mark.parametrize("n", [10, 70_000])
def test_a_row_of_missing_cells_is_no_empty_line(n, tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n" + "1.5,2.5\nNA,NA\n\n3.5,1\n" * n + "NA,NA\n")
    table, sheet = read(path, Layout(), None)
    assert (table.n_rows, sheet.notes) == (3 * n + 1, [f"Skipped {n:,} empty lines."])


def test_a_large_file_whose_first_name_looks_like_a_packed_one(tmp_path):
    (path := tmp_path / "t.csv").write_text("x^2,b\n" + "1.5,2.5\n3.5,4.5\n" * 70_000)
    assert read(path, Layout(), None)[0].n_rows == 140_000


@pytest.mark.parametrize(
    "form",
    [
        "a,b{}\n1,é{}\n2,y{}\n3,z{}\n",
        '\ufeff"a,x",b{}\r\n1,x{}\r\n2,y{}\r\n3,z{}',
        "Title\n\na,b{}\r\n1,x{}\n\n2,y{}\r3,z{}\r\n",
        "a,b{}\n1,x{}\n2|{}\n3,z{}\nTotal,\n",
        'a,b,c{}\n1,x,x{}\n2,"y,y"|{}\n3,"z\r\n""z",z{}\n',
        'a,b{}\n1,12" pie{}\n2, "y,y" {}\n3,"so good{}\n',
    ],
)
def test_added_cells_go_at_the_end_of_each_row(form, tmp_path):
    """| is where a short row needs a separator."""
    (path := tmp_path / "t.csv").write_bytes(form.format(*[""] * 4).replace("|", "").encode())
    sheet = read_sheet(str(path), Layout())
    added = {"group": pl.Series(["=a", 'b,;"', None]), "p": pl.Series([4e-6, -1.0, 0.25])}
    copies.write_copy([(sheet, copies.Changes(added))], tmp_path / "out.csv")
    expected = form.format(",group,p", ",'=a,4e-6", ',"b,;""",-1.0', ",,0.25").replace("|", ",")
    assert (tmp_path / "out.csv").read_bytes() == expected.encode()


def test_a_text_copy_keeps_every_byte_and_adds_the_groups(tmp_path):
    frame = ROWS.assign(code="007", say=np.resize(['a;"b"\r\nc', "=1+1", "é"], len(ROWS)))
    text = (
        "Survey\r\n\r\n"
        + frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        + "\r\n"
    )
    (path := tmp_path / "t.csv").write_bytes(text.encode("utf-16"))
    run(
        "fit",
        path,
        "-k",
        2,
        "--columns",
        "a,b,smokes",
        "--output",
        tmp_path / "out.csv",
        "--save",
        tmp_path / "m",
    )
    copy = (tmp_path / "out.csv").read_bytes().decode("utf-16")
    letters = iter(copy)
    assert all(letter in letters for letter in text)
    labelled = pd.read_csv(io.StringIO(copy), sep=";", decimal=",", skiprows=2, dtype={"code": str})
    pd.testing.assert_frame_equal(labelled[list(frame)], frame.reset_index(drop=True))
    model, used = lt.load(tmp_path / "m"), frame[["a", "b", "smokes"]]
    np.testing.assert_allclose(
        labelled[["probability_0", "probability_1"]], model.predict_proba(used), atol=1e-6
    )
    np.testing.assert_array_equal(labelled["group"], model.predict(used))
    assert run("predict", tmp_path / "m", path).stdout_bytes == (tmp_path / "out.csv").read_bytes()
    filled = run("impute", tmp_path / "m", path).stdout_bytes.decode("utf-16")
    filled = pd.read_csv(io.StringIO(filled), sep=";", decimal=",", skiprows=2, dtype={"code": str})
    pd.testing.assert_frame_equal(filled, model.impute(frame).reset_index(drop=True))


READERS = {
    "csv": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "csv.gz": lambda path: pd.read_csv(io.BytesIO(gzip.decompress(path.read_bytes()))),
    "xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


@pytest.fixture(scope="module")
def fitted():
    frame = ROWS.assign(group="x", flag=ROWS["a"] > 2).reset_index(drop=True)
    return frame, lt.Mixture(2).fit(frame.drop(columns="group"))


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
def test_from_any_format_to_any(source, ending, fitted, tmp_path):
    frame, model = fitted
    getattr(frame, "to_" + source.replace("xlsx", "excel"))(
        path := tmp_path / f"t.{source}", index=False
    )
    model.save(tmp_path / "m")
    for job, expected in ("predict", frame), ("impute", model.impute(frame)):
        run(job, tmp_path / "m", path, "--output", out := tmp_path / f"out.{ending}")
        copy = READERS[ending](out)
        for name in "a", "b", "visits":
            np.testing.assert_allclose(copy[name], expected[name])
        assert copy["smokes"].fillna("").tolist() == expected["smokes"].fillna("").tolist()
        assert (
            job == "impute"
            or copy["group_2"].tolist() == model.predict(frame.drop(columns="group")).tolist()
        )


@pytest.mark.parametrize("source", ["csv", "xlsx"])
def test_text_in_a_workbook_is_never_a_formula(source, tmp_path):
    frame = ROWS.assign(**{"=name": np.where(ROWS["a"] > 2, "=1+1", "=A1")})
    frame.to_csv(tmp_path / "t.csv", index=False)
    run("fit", tmp_path / "t.csv", "-k", 1, "--output", tmp_path / "t.xlsx")
    run(
        "fit",
        tmp_path / f"t.{source}",
        "--columns",
        "a,b",
        "-k",
        2,
        "--labels",
        "=name",
        "--output",
        tmp_path / "out.xlsx",
    )
    written = [c for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for c in row]
    assert {c.data_type for c in written if str(c.value).startswith("=")} == {"s"}
    assert sum(str(c.value).startswith("=") for c in written) == 2 * len(ROWS) + 1


def test_samples(tmp_path):
    lt.Mixture(2).fit(ROWS).save(tmp_path / "m")
    printed = run("sample", tmp_path / "m", "-n", 5000, "--seed", 1).stdout
    drawn = pd.read_csv(io.StringIO(printed))
    assert (list(drawn), len(drawn)) == ([*ROWS, "group"], 5000)
    assert drawn["a"][:1000].mean() == pytest.approx(ROWS["a"].mean(), abs=0.4)
    assert run("sample", tmp_path / "m", "-n", 5000, "--seed", 1).stdout == printed
    task = Task("gaussian regression")
    task.fit().save(tmp_path / "m")
    task.data[0].to_csv(tmp_path / "x.csv", index=False)
    assert "--given" in run("sample", tmp_path / "m", code=2).stderr
    for job, name in (
        (["sample", tmp_path / "m", "--given"], "y"),
        (["predict", tmp_path / "m"], "prediction"),
    ):
        found = pd.read_csv(io.StringIO(run(*job, tmp_path / "x.csv").stdout))
        assert found[name].mean() == pytest.approx(task.rows["y"].mean(), abs=0.4)


@pytest.mark.parametrize(
    ("model", "method", "first"),
    [
        (lt.HiddenMarkovModel(2), "predict_proba", "probability_0"),
        (lt.PPCA(1, "varimax"), "transform", "factor_0"),
        (lt.NMF(1), "transform", "part_0"),
    ],
)
def test_the_other_models_predict_and_impute(model, method, first, tmp_path):
    frame = ROWS[["a", "b", "visits"]].abs().dropna(how="all")
    frame.to_csv(path := tmp_path / "t.csv", index=False, header=["A", "B", "Visits"])
    model.fit(frame).save(tmp_path / "m")
    found = pd.read_csv(io.StringIO(run("predict", tmp_path / "m", path).stdout))
    np.testing.assert_allclose(found[first], getattr(model, method)(frame)[:, 0], atol=1e-6)
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(run("impute", tmp_path / "m", path).stdout)), model.impute(frame)
    )


def test_an_empty_line_in_a_chain_is_a_missing_step():
    steps = ["" if t % 10 == 5 else str(5 * (t % 2) + np.sin(t)) for t in range(200)]
    found = json.loads(
        run("fit", "-", "--model", "hmm", "-k", 2, "--json", input="\n".join(["x", *steps])).stdout
    )
    assert (found["n_missing"], round(found["transmat"][0][0], 4)) == (20, 0)


def test_no_output_takes_the_place_of_an_input(tmp_path):
    ROWS.to_csv(path := tmp_path / "t.csv", index=False)
    (tmp_path / "link.csv").symlink_to(path)
    before = path.read_bytes()
    assert "would overwrite" in run("fit", path, "--output", tmp_path / "link.csv", code=2).stderr
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
@pytest.mark.parametrize(("k", "width", "limit"), [(10**6, 2, "2,000"), (2, 100_000, "50,000,000")])
def test_an_absurd_request_is_refused_under_a_memory_cap(k, width, limit, tmp_path):
    (tmp_path / "t.csv").write_text((",".join(["1.5"] * width) + "\n") * 50)
    program = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2); "
        "from latentia.cli.main import run; run()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "fit", tmp_path / "t.csv", "-k", str(k)],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, f"limit of {limit}" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("身高,体重", "gb18030"),
        ("身高,體重", "big5"),
        ("身長,体重", "cp932"),
        ("Größe,Gewicht", "cp1252"),
        ("рост,вес", "cp1251"),
    ],
)
def test_a_short_header_above_many_numbers_tells_its_encoding(header, encoding, tmp_path):
    (path := tmp_path / "t.csv").write_text(header + "\n170.25,61.5\n165.5,70.25" * 500, encoding)
    sheet = read_sheet(str(path), Layout())
    assert sheet.names == header.split(",")
    assert "--encoding" in sheet.notes[-1]


def test_what_comes_only_late_in_a_long_file_is_still_seen(tmp_path):
    start = "x,area\n" + "1.5,north\n2.5, south\n" * 60_000
    (path := tmp_path / "t.csv").write_text(start + "n/a,east\n")
    assert read(path, Layout(), None)[0].names == ("x",)
    table = read(path, Layout(), "x,area")[0]
    assert table.levels == {1: ("east", "north", "south")}
    np.testing.assert_array_equal(table.read()[:, -2:], [[2.5, np.nan], [2, 0]])
    path.write_text(start + "tall,east\n")
    assert "line 120002 is not a number" in run("fit", path, "-k", 2, code=2).stderr


@pytest.mark.parametrize(("last", "n_rows"), [("11,21", 3), ("13,22.5", 2)])
def test_average_can_be_a_grade(last, n_rows, tmp_path):
    (path := tmp_path / "t.csv").write_text(f"grade,a,b\nPoor,10,20\nGood,16,25\nAverage,{last}\n")
    assert len(read_sheet(str(path), Layout()).lines) == n_rows


def test_a_formula_with_no_value_stays_and_covariates_alone_are_enough_to_draw(tmp_path):
    rows = [[*row, "NS"[i % 2], f"=A{i + 2}*2"] for i, row in enumerate(cells(NUMBERS)[1:])]
    workbook(path := tmp_path / "t.xlsx", [["a", "b", "area", "twice"], *rows])
    model, out = tmp_path / "m", tmp_path / "out.xlsx"
    run("fit", path, "-k", 2, "--covariates", "area", "--save", model, "-o", out)
    assert openpyxl.load_workbook(out).active["D2"].value == "=A2*2"
    drawn = run("sample", model, "--given", "-", input="area\nN\nS\n").stdout
    assert pd.read_csv(io.StringIO(drawn))[["area", "a", "b"]].count().tolist() == [2, 2, 2]


def test_json_lines_keep_their_own_types(tmp_path):
    notes = [1, "1", None, True]
    records = [{"x": i % 7 + 0.5, "ok": i % 3 > 0, "note": notes[i % 4]} for i in range(40)]
    records[5] |= {"x": None, "ok": None}
    (path := tmp_path / "t.jsonl").write_text(
        "\ufeff" + "\n".join(map(json.dumps, records)), "utf-8"
    )
    model, out = tmp_path / "m", tmp_path / "out.jsonl"
    run("fit", path, "--columns", "x,ok", "-k", 1, "--save", model)
    run("impute", model, path, "-o", out)
    records[5] |= {"x": pytest.approx(np.mean([r["x"] for r in records if r["x"]])), "ok": True}
    assert list(map(json.loads, out.read_text().splitlines())) == records
    run("predict", model, path, "-o", out)
    assert json.loads(out.read_text().splitlines()[0]) == records[0] | {
        "group": 0,
        "probability_0": 1,
    }
    assert "ok" in run("predict", model, path).stdout


def test_impute_leaves_north_america_and_sodium(tmp_path):
    rows = "region,ion,x\n" + "NA,Na,9.79\nEU,K,5.1\nEU,Ca,4.2\nAPAC,Ca,6.3\n" * 9
    (path := tmp_path / "t.csv").write_text(rows)
    run("fit", path, "--columns", "region,ion,x", "-k", 1, "--save", model := tmp_path / "m")
    for text in rows, "region,ion,x\nNA,Na,9.79\n":
        assert run("impute", model, "-", input=text).stdout == text


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("gap", [[], [None]], ids=["whole", "gap"])
def test_long_integers_stay_apart(ending, gap, tmp_path):
    ids = [2**60 + i // 10 for i in range(30)] + gap
    frame = pl.DataFrame({"s": ids, "x": np.sin(range(len(ids)))})
    getattr(frame, f"write_{ending}")(path := tmp_path / f"t.{ending}")
    assert read(path, Layout(), "s")[0].as_stored(0)[:30].tolist() == ids[:30]
    assert next(iter(lt.scan(path, "s")))[:30].tolist() == ids[:30]
    assert "'s': identifiers" in read(path, Layout(), None)[1].notes[0]
    model, out = tmp_path / "m", tmp_path / "out.parquet"
    found = run("fit", path, "--family", "s=categorical", "-k", 1, "--json", "--save", model)
    assert list(map(int, json.loads(found.stdout)["levels"]["s"])) == ids[:30:10]
    run("impute", model, path, "-o", out)
    assert list(map(int, pl.read_parquet(out)["s"][:30])) == ids[:30]


def test_long_integers_late_in_a_large_file_stay_apart(tmp_path):
    ids = [2**60 + 1, 2**60 + 2]
    rows = "s,x\n" + "1,2.5\n7,3.5\n" * 100_000 + "".join(f"{i},1.5\n" for i in ids)
    (path := tmp_path / "t.csv").write_text(rows)
    assert read(path, Layout(), "s")[0].as_stored(0)[-2:].tolist() == ids


@pytest.mark.parametrize("name", ["t.csv", "*.csv"])
def test_excluded_columns_are_left_out(name, tmp_path):
    ROWS.to_csv(tmp_path / "t.csv", index=False)
    command = "fit", tmp_path / name, "-k", 1, "--json", "--exclude"
    assert json.loads(run(*command, "Visits,a").stdout)["columns"] == ["b"]
    assert "no column 'c'" in run(*command, "c", code=2).stderr
    assert "another option" in run(*command, "a", "--columns", "a,b", code=2).stderr
