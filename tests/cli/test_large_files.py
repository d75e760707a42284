"""The command gives the same for a file that it scans as for one that it reads whole."""

import gzip
import json
import re
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from command import invoke, run
from polars.testing import assert_frame_equal
from tables import survey

import latentia as lt
from latentia.io.files import delimited, formats
from latentia.io.files.listing import files_of
from latentia.io.files.sheet import Layout


def written(folder, form):
    frame = survey()[["a", "gappy", "colour", "id", "w"]].fill_nan(None)
    frame = frame.with_columns(late=(pl.int_range(pl.len()) > 9000) * pl.col("a").sin(), same=1)
    text, path = frame.write_csv(), folder / f"rows.{form}"
    if form == "parquet":
        frame.write_parquet(path, row_group_size=1000)
    elif form == "npy":
        np.save(path, frame.select("a", "late").to_numpy())
    elif form == "txt":
        text = frame.write_csv(separator=";", line_terminator="\r\n").replace(".", ",")
        path.write_bytes(f"Résumé\r\n\r\n{text}".replace("blue", "écru").encode("cp1252"))
    else:
        path.write_bytes(
            gzip.compress(text.encode()) if form.endswith("gz") else text.encode("utf-8-sig")
        )
    return path


@pytest.mark.filterwarnings("ignore::latentia.FitWarning")
@pytest.mark.parametrize("form", ["parquet", "csv", "csv.gz", "txt", "npy"])
def test_a_large_file_is_scanned(form, tmp_path, request):
    path, options = written(tmp_path, form), ["-k", 1, "--json", "--errors", "none"]
    whole = json.loads(run("fit", path, *options).stdout)
    request.getfixturevalue("in_miniature")
    scanned = json.loads(run("fit", path, *options, "--report", tmp_path / "page.html").stdout)
    assert "come from a sample" in (tmp_path / "page.html").read_text("utf-8")
    assert scanned["log_likelihood"] == pytest.approx(whole["log_likelihood"], abs=0.01)
    for key in "n_rows", "n_missing", "columns":
        assert scanned[key] == whole[key]
    assert scanned["notes"][-1] == whole["notes"][-1]


@pytest.mark.parametrize(
    ("form", "ending"),
    [
        ("csv", "csv"),
        ("txt", "txt"),
        ("csv.gz", "parquet"),
        ("parquet", "parquet"),
        ("parquet", "csv.gz"),
    ],
)
@pytest.mark.parametrize("model", [[], ["--model", "hmm", "--sequences", "id"]], ids=["", "hmm"])
@pytest.mark.filterwarnings("ignore:The saved model reveals")
def test_copies_stream(form, ending, model, tmp_path, request):
    path, saved = written(tmp_path, form), tmp_path / "model"
    run("fit", path, "-k", 2, "--columns", "a,gappy,colour", *model, "--save", saved)

    def copies():
        for command in "predict", "impute":
            run(command, saved, path, "--output", out := tmp_path / f"out.{ending}")
            yield (
                pl.read_parquet(out)
                if ending == "parquet"
                else pl.read_csv(out, infer_schema_length=None)
                if "gz" in ending
                else out.read_bytes()
            )

    whole = list(copies())
    request.getfixturevalue("in_miniature")
    for streamed, expected in zip(copies(), whole, strict=True):
        if isinstance(expected, pl.DataFrame):
            assert_frame_equal(streamed, expected)
        elif model:  # a chain's sums are cut otherwise
            assert rounded(streamed) == rounded(expected)
        else:
            assert streamed == expected


def rounded(text):
    return re.sub(rb"([.,]\d{8})\d+", rb"\1", text)


@pytest.mark.usefixtures("in_miniature")
def test_a_folder_is_fitted_labelled_and_checkpointed(tmp_path):
    frame, folder, out = survey()[["a", "colour", "w"]], tmp_path / "rows", tmp_path / "out.csv"
    folder.mkdir()
    frame[:1000].write_csv(folder / "1.csv")
    frame[1000:, ::-1].write_csv(folder / "2.csv")
    frame.write_parquet(one := tmp_path / "one.parquet")
    options = ["-k", 2, "--columns", "a,colour", "--weights", "w", "--json"]
    found = json.loads(
        run("fit", folder, *options, "-o", out, "--checkpoint", tmp_path / "c").stdout
    )
    expected = json.loads(run("fit", one, *options).stdout)
    np.testing.assert_allclose(found["means"][0][0], expected["means"][0][0], atol=1e-3)
    assert pl.read_csv(out)[frame.columns].equals(frame)
    assert {path.name for path in tmp_path.iterdir()} == {"rows", "out.csv", "one.parquet"}
    refused = invoke("fit", folder / "*.csv", "-o", folder / "2.csv")
    assert "would overwrite the input" in refused.stderr
    refused = invoke("fit", folder, "--checkpoint", folder / "passes")
    assert "would be scanned" in refused.stderr


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_copy_of_several_files_keeps_the_other_columns(ending, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    (folder / "1.csv").write_text(f"a,code,n\n1.5,1.10,{2**60 + 1}\n2.5,2e3,2\n0.5,7,3\n")
    (folder / "2.csv").write_text("a,code,n\n1.25,1.10,\n3.5,A7,\n0.75,7,\n")
    run("fit", folder, "-k", 1, "--columns", "a", "-o", out := tmp_path / f"out.{ending}")
    copy = pl.read_parquet(out) if ending == "parquet" else pl.read_csv(out)
    assert copy["code"].to_list() == ["1.10", "2e3", "7", "1.10", "A7", "7"]
    assert int(copy["n"][0]) == 2**60 + 1


@pytest.mark.usefixtures("in_miniature")
def test_a_late_bad_cell_leaves_no_half_copy(tmp_path):
    path, saved = written(tmp_path, "csv"), tmp_path / "model"
    run("fit", path, "-k", 2, "--columns", "a", "--save", saved)
    path.write_bytes(path.read_bytes() + b"oops,1,red,p1,1,1,1\n")
    result = invoke("predict", saved, path, "-o", tmp_path / "o.csv")
    assert "'oops' in column 'a', line 12002" in result.stderr
    assert set(tmp_path.iterdir()) == {path, saved}


@pytest.fixture
def in_plain_blocks(in_miniature, monkeypatch):
    """Blocks that are long enough to go straight to numbers."""
    monkeypatch.setattr(delimited, "HEAD_BYTES", 8000)


def with_lines(folder, odd, separator=","):
    """12,000 rows, of which those on some lines are replaced."""
    values = np.random.default_rng(0).integers(1, 999, (12_000, 2))
    lines = ["name,a,b", *(f"row,{a},{b}" for a, b in values)]
    text = "".join(odd.get(i, line) + "\n" for i, line in enumerate(lines, 1))
    (path := folder / "rows.csv").write_text(text.replace(",", separator), "utf-8")
    return path


@pytest.mark.usefixtures("in_plain_blocks")
def test_plain_blocks_are_not_looked_at_again(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_as_text", spy := Mock(wraps=delimited._as_text))
    sheets = list(formats.sheets_of(files_of(with_lines(tmp_path, {})), Layout()))
    assert (len(sheets), spy.call_count) == (5, 0)


@pytest.mark.usefixtures("in_plain_blocks")
@pytest.mark.parametrize(
    ("line", "separator", "expected"),
    [
        ("row,NA,7", ",", ("row", None, 7)),
        (" écru ,1,7", ",", ("écru", 1, 7)),
        ('"two\nlines",1,7', ",", ("two\nlines", 1, 7)),
        ('12" pizza,1,7', ",", ('12" pizza', 1, 7)),
        ("row,1.204,7", ";", ("row", 1204, 7)),
    ],
)
def test_an_odd_row_among_plain_blocks(line, separator, expected, tmp_path):
    frame = pl.concat(lt.scan(with_lines(tmp_path, {7000: line}, separator))).fill_nan(None)
    assert (frame.height, frame.row(6998)) == (12_000, expected)


@pytest.mark.usefixtures("in_plain_blocks")
@pytest.mark.parametrize("empty", [range(100, 11_000, 7), range(2000, 11_000)], ids=["few", "run"])
def test_empty_lines_are_counted_in_one_note(empty, tmp_path):
    path, saved = with_lines(tmp_path, dict.fromkeys(empty, ",," + " " * 7)), tmp_path / "model"
    for result in run("fit", path, "-k", 1, "--save", saved), run("predict", saved, path):
        assert re.findall("Skipped .*", result.stderr) == [f"Skipped {len(empty):,} empty lines."]


@pytest.mark.parametrize("spelling", ["(1.5)", "1.5-"])
def test_a_column_that_is_half_debits_is_not_taken_for_words(spelling, tmp_path):
    path = with_lines(tmp_path, dict.fromkeys(range(3, 12_002, 2), f"row,1,{spelling}"))
    message = f"'{spelling}' in column 'b', line 3 is not a number. If it is a negative one"
    with pytest.raises(lt.InputError, match=re.escape(message)):
        lt.scan(path)
    assert message in invoke("fit", path).stderr


@pytest.mark.usefixtures("in_plain_blocks")
def test_a_late_word_is_refused_with_advice_that_works(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n" + "1.5,1\n2.5,2\n0.5,2\n" * 9000 + "1,X\n")
    refusal = invoke("fit", path).stderr
    assert "'X' in column 'b', line 27002 is not a number" in refusal
    assert "use --family b=categorical" in refusal
    found = json.loads(run("fit", path, "-k", 1, "--family", "b=categorical", "--json").stdout)
    assert found["levels"] == {"b": ["1", "2", "X"]}


@pytest.mark.usefixtures("in_plain_blocks")
@pytest.mark.parametrize(("other", "n_missing"), [("EU", 0), ("Male", 9000)])
@pytest.mark.parametrize("step", [1, -1], ids=["last", "first"])
def test_na_means_the_same_in_every_block(other, n_missing, step, tmp_path):
    rows = ([f"{other},1.25\n"] * 9000 + ["NA,2.125\n"] * 9000)[::step]
    (path := tmp_path / "rows.csv").write_text("kind,x\n" + "".join(rows))
    assert sum(chunk["kind"].null_count() for chunk in lt.scan(path)) == n_missing


@pytest.mark.usefixtures("in_plain_blocks")
def test_the_last_block_tells_a_total_from_a_row_of_that_name(tmp_path):
    assert lt.scan(with_lines(tmp_path, {12_001: "Total,5990000,6010000"})).n_rows == 11_999
    with pytest.raises(lt.InputError, match="Line 12001 is labelled 'Total'"):
        lt.scan(with_lines(tmp_path, {12_001: "Total,184,77"}))
