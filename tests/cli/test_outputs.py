"""An output replaces only what it should, and its text never becomes a formula."""

import csv
import io
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from command import run
from hypothesis import given
from hypothesis import strategies as st

from latentia.core.writing import write_whole
from latentia.io.files import workbooks
from latentia.io.files.copies import Changes, write_copy
from latentia.io.files.formats import read_sheet
from latentia.io.files.sheet import Layout

ROWS = pl.DataFrame({"x": np.sin(range(400)), "=kind": ["=1+1", "-ve", "@a", "+"] * 100})
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs pipes and limits")


@pytest.fixture
def path(tmp_path):
    ROWS.write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


def command(*words, before="", **options):
    program = f"{before}from latentia.cli.main import run; run()"
    words = [sys.executable, "-c", program, *map(str, words)]
    return subprocess.run(words, stderr=subprocess.PIPE, text=True, **options)


@posix
def test_what_may_not_be_replaced_is_refused_before_the_fit(path, tmp_path, monkeypatch):
    monkeypatch.setattr("latentia.cli.fit.fit_spec", None)
    monkeypatch.setattr(workbooks, "MOST_ROWS", 300)
    (tmp_path / "other.csv").write_text("a\n1\n")
    (tmp_path / "kept.csv").touch(0o444)
    os.mkfifo(tmp_path / "pipe")
    for option, name, why in [
        ("--save", "other.csv", "no saved model"),
        ("--output", "kept.csv", "read-only"),
        ("--save", "pipe", "a pipe or a device"),
        ("--output", "long.xlsx", "limit of 300"),
    ]:
        assert why in run("fit", path, "-k", 1, option, tmp_path / name, code=2).stderr
    assert (tmp_path / "other.csv").read_text() == "a\n1\n"


def test_standard_input_is_not_overwritten(path):
    with path.open() as stream:
        assert "would overwrite" in command("fit", "-", "-o", path, stdin=stream).stderr


@posix
def test_a_draft_is_no_more_open_than_its_target(path):
    path.chmod(0o640)
    write_whole(path, lambda draft: draft.write_text(oct(draft.stat().st_mode & 0o037)))
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("0o0", 0o640)


@posix
@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet", None])
def test_a_full_disk_is_one_message(name, path, tmp_path):
    run("fit", path, "-k", 1, "--save", model := tmp_path / "m")
    run("predict", model, path)  # so that no kernel is left to cache
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); "
    with (tmp_path / "printed").open("w") as out:
        output = ["-o", tmp_path / name] if name else []
        done = command("predict", model, path, *output, before=limit, stdout=out)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert "Error: Cannot write" in done.stderr
    assert {own.name for own in tmp_path.iterdir()} == {"t.csv", "m", "printed"}


def test_text_in_a_new_csv_file_is_inert_and_reads_back(tmp_path):
    ROWS.write_parquet(path := tmp_path / "t.parquet")
    run("fit", path, "--columns", "*", "-k", 1, "--save", model := tmp_path / "m")
    for job in ["predict", model, path], ["sample", model]:
        text = run(*job).stdout
        cells = {row[1] for row in csv.reader(io.StringIO(text))}
        assert cells == {"'=kind", "'=1+1", "'-ve", "'@a", "+"}
        run("predict", model, "-", input=text)


@given(
    st.lists(st.tuples(st.text('a",\n ;é', max_size=5), st.booleans()), min_size=2), st.booleans()
)
def test_a_copy_has_the_cells_that_the_csv_module_reads(tmp_path_factory, notes, is_first):
    def ordered(note, *others):
        return [note, *others] if is_first else [*others, note]

    rows = [ordered(note, str(i), "" if gap else "1") for i, (note, gap) in enumerate(notes)]
    path = tmp_path_factory.mktemp("copy") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([ordered("note", "i", "x"), *rows])
    sheet = read_sheet(str(path), Layout(",", header=1, encoding="utf-8"))
    new, x = pl.Series([7 if gap else None for _, gap in notes], dtype=pl.Int64), 1 + is_first
    write_copy([(sheet, Changes({"n": pl.Series(range(len(rows)))}, {x: (new, None)}))], path)
    with path.open(newline="", encoding="utf-8") as stream:
        found = list(csv.reader(stream))[1:]
    assert found == [[*row[:x], row[x] or "7", *row[x + 1 :], str(i)] for i, row in enumerate(rows)]
