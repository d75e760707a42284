import io
import sys

from support import groups

import latentia as lt
from latentia.report import progress

X, _ = groups([900, 700], [0, 2])


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_shows_only_in_a_terminal_and_only_for_long_fits(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    lt.GaussianMixture(2).fit(X)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    lt.GaussianMixture(2).fit(X)
    assert "1,600 rows, iteration" in terminal.getvalue()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    lt.GaussianMixture(2).fit(X)
    assert terminal.getvalue() == ""


def test_verbose_prints_at_its_interval(capsys):
    plain = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 9}
    model = lt.GaussianMixture(2, verbose=1, verbose_interval=3, **plain).fit(X)
    *lines, ending = capsys.readouterr().out.splitlines()
    assert ending.startswith("Not converged after 9")
    assert len(lines) == 3
    assert f"iteration 9, log-likelihood {model.log_likelihood_:,.3f}" in lines[-1]
