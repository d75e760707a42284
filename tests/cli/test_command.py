"""The command, run as a user runs it."""

import json
import os
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import CASES, Task
from command import invoke
from matplotlib.image import imread
from support import groups

import latentia as lt

HEIGHTS, FAITHFUL = (str(files("latentia.datasets") / f"{n}.csv") for n in ("heights", "faithful"))
COMMAND = str(Path(sys.executable).with_name("latentia"))


def run(*arguments):
    return invoke("fit", *arguments)


def test_the_table_of_heights():
    result = run(HEIGHTS, "--columns", "height_cm", "-k", 2, "--errors", "profile")
    assert result.exit_code == 0
    heading, first = (line.split() for line in result.stdout.splitlines()[6:8])
    assert heading[:7] == ["component", "column", "mean", "SE", "95%", "interval", "sd"]
    mean, error, lower, upper, sd = (float(first[i]) for i in (2, 3, 4, 6, 7))
    assert [mean, sd] == pytest.approx([163.2, 5.97], abs=0.06)
    heights = lt.datasets.heights()["height_cm"]
    free = lt.GaussianMixture(2).fit(heights)
    assert error == pytest.approx(free.standard_errors()["means"][0, 0], abs=0.01)
    for end in lower, upper:
        # From the fit itself, since a search would find a narrow peak on the heights of 65 inches.
        near = {"means_init": free.means_, "precisions_init": free.precisions_}
        held = lt.GaussianMixture(2, fixed={"means": [[end], [np.nan]]}, **near).fit(heights)
        assert free.log_likelihood_ - held.log_likelihood_ == pytest.approx(1.92, abs=0.05)
    assert "-3369.79" in result.stdout


SPELT = {
    "binomial": "binomial(trials=12)",
    "censored": "censored(lower=-0.5, upper=6)",
    "binned": "censored(width=1)",
    "categorical": "categorical",
    "mixed": "Visits=Poisson",
}


@pytest.mark.parametrize("name", [name for name in CASES if name != "own"])
def test_every_family_gives_what_the_estimator_does(name, tmp_path):
    task = Task(name, ["missing", "weights", "labels", "covariates", "prior", "zeros", "noise"])
    task.rows.assign(**task.sides).to_csv(tmp_path / "rows.csv", index=False)
    columns = "x,kind" if task.case.response else ",".join(task.rows)
    arguments = ["--columns", columns, "--family", SPELT.get(name, task.case.families), "-k", 2]
    arguments += ["--weights", "sample_weight", "--labels", "labels", "--covariates", "covariates"]
    arguments += ["--zero-inflated"] * ("zeros" in task.has) + ["--noise"] * ("noise" in task.has)
    arguments += ["--response", ",".join(task.data[1])] if task.case.response else []
    arguments += ["--prior", "default", "--json", "--save", tmp_path / "model"]
    found, model = json.loads(run(tmp_path / "rows.csv", *arguments).stdout), task.fit()
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert found["weights"] == pytest.approx(model.weights_, abs=1e-3)
    assert lt.load(tmp_path / "model").weights_.tolist() == found["weights"]


def test_without_k_it_chooses():
    found = json.loads(run(FAITHFUL, "--covariance", "all", "--json").stdout)
    assert (found["n_components"], found["covariance_type"]) == (3, "EEE")
    assert len(found["selection"]["candidates"]) == 126


def test_json_is_all_that_is_printed(tmp_path):
    result = run(FAITHFUL, "-k", 2, "--json", "--plot", tmp_path / "geyser.png")
    record = json.loads(result.stdout)
    assert (record["n_rows"], record["n_components"], record["converged"]) == (272, 2, True)
    assert record["log_likelihood"] == pytest.approx(-1130.2640, abs=1e-3)
    assert record["bic"] == pytest.approx(2322.19, abs=0.01)
    assert record["weights"] == pytest.approx([0.356, 0.644], abs=1e-3)
    assert record["means"][1] == pytest.approx([4.29, 79.97], abs=0.01)
    assert record["standard_errors"]["weights"] == pytest.approx([0.029] * 2, abs=1e-3)
    assert [path.name for path in tmp_path.iterdir()] == ["geyser.png"]
    assert imread(tmp_path / "geyser.png").std() > 0.01


def test_warnings_name_lines_of_the_file(tmp_path):
    rows = Path(FAITHFUL).read_text().splitlines()
    rows[99] = "3.5,70000"
    (path := tmp_path / "typo.csv").write_text("\n".join(rows))
    assert "outlier in line 100" in " ".join(run(path, "-k", 2).stdout.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "-k", 2], "Cannot read absent.csv"),
        ([HEIGHTS, "-k", 2, "--columns", "weight"], "no column 'weight'"),
        (
            [HEIGHTS, "-k", 2, "--columns", "sex", "--model", "gaussian"],
            "'male' in column 'sex', line 2",
        ),
        ([FAITHFUL, "-k", 300], "300 components need at least as many rows, not 272"),
        ([FAITHFUL, "-k", 0], "-k"),
        ([FAITHFUL, "-k", 2, "--covariance", "round"], "'full', 'tied'"),
        ([FAITHFUL, "-k", 2, "--plot", "picture.doc"], "'.png'"),
        ([FAITHFUL, "-k", 2, "--plot", "absent/picture.png"], "no folder absent"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_only_the_first_run_compiles_and_no_run_loads_the_slow_libraries(tmp_path):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPROFILEIMPORTTIME": "1"}
    command = [COMMAND, "fit", HEIGHTS, "-k", "2"]
    first, second = (
        subprocess.run(command, env=settings, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert first.stdout == second.stdout
    assert not list(tmp_path.rglob("*full_*")), "one column needs no matrix kernels"
    assert "numba" in second.stderr
    for library in "sklearn", "scipy.stats", "matplotlib", "chardet":
        assert f" {library}\n" not in second.stderr


def test_it_works_where_no_cache_can_be_written():
    program = (
        "import tempfile\n"
        "def refuse(*_, **__): raise PermissionError\n"
        "tempfile.TemporaryFile = refuse\n"  # how Numba tries a folder; the superuser ignores modes
        "from latentia.cli.main import run; run()"
    )
    command = [sys.executable, "-c", program, "fit", HEIGHTS, "-k", "2"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Compiling" in result.stderr
    assert "-3369.79" in result.stdout


def test_the_libraries_are_not_searched_for_garbage():
    program = (
        "import atexit, gc\n"
        "n_searches = lambda: gc.get_stats()[2]['collections']\n"
        "atexit.register(lambda: print(gc.get_freeze_count() > 0, n_searches()))\n"
        "from latentia.cli.main import run; run()"
    )
    command = [sys.executable, "-c", program, "fit", HEIGHTS, "-k", "2"]
    assert subprocess.check_output(command, text=True).endswith("True 0\n")


def test_importing_the_package_loads_nothing_heavy():
    program = "import sys, latentia; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_codes_that_look_like_numbers_stay_apart(tmp_path):
    (path := tmp_path / "codes.csv").write_text("code,grade\n" + "1.1,1\n1.10,2\n1.2,X\n" * 9)
    arguments = "--columns", "code,grade", "--family", "categorical", "-k", 1, "--json"
    levels = json.loads(run(path, *arguments).stdout)["levels"]
    assert levels == {"code": ["1.1", "1.10", "1.2"], "grade": ["1", "2", "X"]}


def test_a_predictor_can_be_a_covariate_too(tmp_path):
    rows = Task("gaussian regression").rows
    rows.to_csv(tmp_path / "rows.csv", index=False)
    arguments = "--columns", "x,kind", "--response", "y", "--covariates", "x", "-k", 2
    run(tmp_path / "rows.csv", *arguments, "--save", tmp_path / "model")
    means = lt.load(tmp_path / "model").predict(rows[["x", "kind"]])
    assert means.mean() == pytest.approx(rows["y"].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("options", "estimator", "sides"),
    [
        (["--sequences", "Who"], lt.HiddenMarkovModel(2), {"lengths": [100] * 3}),
        (["--model", "factor", "--rotation", "promax"], lt.FactorAnalysis(2, "promax"), {}),
        (["--model", "PPCA"], lt.PPCA(2), {}),
        (["--loss", "kl"], lt.NMF(2, beta_loss="kullback-leibler"), {}),
    ],
)
def test_the_other_models(options, estimator, sides, tmp_path):
    rng = np.random.default_rng(0)
    rates = rng.gamma(3, size=(300, 2)) @ np.repeat([[3, 0.3], [0.3, 3]], 4, axis=1)
    frame = pd.DataFrame(rng.poisson(rates), columns=list("abcdefgh"))
    frame.assign(who=np.repeat(["x", "y", "z"], 100)).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    files = "--save", tmp_path / "model", "--plot", tmp_path / "picture.png"
    found = json.loads(run(path, *options, "-k", 2, "--json", *files).stdout)
    assert found["log_likelihood"] == pytest.approx(estimator.fit(frame, **sides).log_likelihood_)
    assert found.keys() >= {"n_rows", "n_components", "bic", "converged", "weights", "means"}
    assert lt.load(tmp_path / "model").get_params() == estimator.get_params()
    assert "candidates by" in run(path, *options).stdout
    assert "does not go with" in run(path, *options, "--noise").stderr


def test_the_default_range_goes_past_nine_and_a_given_one_does_not(tmp_path):
    x = groups([60] * 12, [[10 * i, 10 * j] for i in range(4) for j in range(3)])[0]
    np.savetxt(path := tmp_path / "rows.csv", x, delimiter=",", header="a,b", comments="")
    for options, expected in ([], 12), (["-k", "1:9"], 9):
        assert json.loads(run(path, "--json", *options).stdout)["n_components"] == expected


def test_a_report_does_not_quote_typed_numbers(tmp_path):
    run("170.125, 161.5, 172, 181, 158, 166", "-k", 1, "--report", page := tmp_path / "r.html")
    assert "latentia fit TYPED_NUMBERS" in page.read_text("utf-8")
    assert "170.125" not in page.read_text("utf-8")


def test_a_family_with_no_columns_takes_those_that_are_left():
    families = "--family", "lognormal", "--family", "Waiting=gamma"
    found = json.loads(run(FAITHFUL, *families, "-k", 1, "--json").stdout)
    assert found["families"] == {"eruptions": "lognormal", "waiting": "gamma"}


def test_json_names_the_kind_of_interval():
    found = json.loads(run(HEIGHTS, "-k", 1, "--errors", "profile", "--json").stdout)["intervals"]
    assert "means[0, 0]" in found["profiled"]
    assert "profile likelihood" in found["notes"][0]


def test_a_warning_is_printed_once(tmp_path):
    (path := tmp_path / "t.csv").write_text("kind,x\n" + "a,1.5\nb,2.5\na,4\n" * 9)
    run(path, "--columns", "kind,x", "-k", 1, "--save", model := tmp_path / "m")
    path.write_text("kind,x\na,1.5\nb,\nc,3\n")
    done = subprocess.run([COMMAND, "impute", model, path], capture_output=True, text=True)
    assert done.stderr.count("New values count as missing") == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process at once")
def test_a_terminated_fit_removes_its_parsed_rows(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "t.csv").write_bytes(Path(FAITHFUL).read_bytes())
    command = [COMMAND, "fit", tmp_path / "*.csv", "-k", "1:30", "--covariance", "all"]
    settings = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as fit:
        assert any(line.startswith("Using") for line in fit.stderr)
        assert list(scratch.glob(".latentia-*"))
        fit.terminate()
        fit.communicate()
    assert (fit.returncode, list(scratch.glob(".latentia-*"))) == (143, [])
