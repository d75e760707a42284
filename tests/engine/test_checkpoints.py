"""A fit that is stopped goes on from its checkpoint, to the same bits."""

import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from examples import ROOT
from sklearn.base import clone
from tables import CASES, START, JointPair, Pair, survey

import latentia as lt
from latentia.engine.problem import Problem

pytestmark = pytest.mark.usefixtures("in_miniature")


def passes_of(job, monkeypatch, stop_at=None):
    """The result, and the passes that were really made."""
    made, fold = [], Problem.fold

    def counted(problem, *arguments):
        made.extend([1] * bool(problem.journal))
        if len(made) == stop_at:
            raise KeyboardInterrupt
        return fold(problem, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Problem, "fold", counted)
        return job(), len(made)


def jobs(path):
    x = survey()[["a", "b"]].to_numpy()
    chain, columns, sides = CASES["chain"]
    return {
        "scan": lambda: lt.GaussianMixture(3).fit(lt.scan(x), checkpoint=path).result_,
        "online": lambda: (
            lt.GaussianMixture(2, algorithm="online", n_init=1).fit(x, checkpoint=path).result_
        ),
        "chain": lambda: clone(chain).fit(survey()[columns], checkpoint=path, **sides).result_,
        "select": lambda: (
            lt.select(lt.GaussianMixture(), x, None, [1, 2, 3], checkpoint=path).best_.result_
        ),
        "own": lambda: lt.fit(Pair(), x[:, 0], checkpoint=path),
        "joint": lambda: lt.fit(JointPair(), x[:, 0], START, checkpoint=path),
    }


@pytest.mark.parametrize("name", jobs(None))
def test_a_stopped_fit_resumes(name, tmp_path, monkeypatch):
    job = jobs(path := tmp_path / "passes")[name]
    calm, n_passes = passes_of(job, monkeypatch)
    assert calm.log_likelihood == pytest.approx(jobs(None)[name]().log_likelihood, abs=1e-6)
    assert not path.exists()
    with pytest.raises(KeyboardInterrupt):
        passes_of(job, monkeypatch, n_passes)
    resumed, n_again = passes_of(job, monkeypatch)
    np.testing.assert_array_equal(resumed.history, calm.history)
    assert n_again < 0.6 * n_passes
    assert not path.exists()


KILLED = """
import os, sys, time, numpy as np, latentia as lt
from tables import START, Pair, survey
def die(step):
    time.sleep(0.6 * (step.iteration == 15))
    if step.iteration == 18: os.kill(os.getpid(), 9)
lt.fit(Pair(), survey()["a"].to_numpy(), START, "em", 0, 20, callback=die, checkpoint=sys.argv[1])
"""


def test_a_killed_process_resumes_but_not_on_other_rows(tmp_path, monkeypatch):
    x, path = survey()["a"].to_numpy(), tmp_path / "passes"
    subprocess.run([sys.executable, "-c", KILLED, path], cwd=ROOT / "tests", check=False)
    left = path.read_bytes()
    damaged = left.replace(b"NUMPY", b"LUMPY")
    for rows, kept, most in (
        (x, left, 6),
        (x + (np.arange(len(x)) == 7), left, 21),
        (x, damaged, 21),
    ):
        path.write_bytes(kept)
        found, n_passes = passes_of(
            lambda rows=rows: lt.fit(Pair(), rows, START, "em", 0, 20, checkpoint=path), monkeypatch
        )
        assert most - 3 <= n_passes <= most
        np.testing.assert_array_equal(
            found.history, lt.fit(Pair(), rows, START, "em", 0, 20).history
        )


def test_another_file_is_left_alone(tmp_path):
    (text := tmp_path / "notes.txt").write_text("Some notes, which are worth keeping." * 9)
    database = sqlite3.connect(other := tmp_path / "other.db")
    database.execute("CREATE TABLE passes (key, sums)")
    database.close()
    for path in text, other, tmp_path / "no" / "folder":
        before = path.exists() and path.read_bytes()
        with pytest.raises(lt.InputError, match=f"Cannot use .*{path.name} as a checkpoint"):
            lt.GaussianMixture(2).fit(survey()["a"], checkpoint=path)
        assert before == (path.exists() and path.read_bytes())
