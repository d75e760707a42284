"""The page that `latentia explain` writes, and the numbers behind it."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from command import invoke

import latentia as lt
from latentia.data.frames import as_table
from latentia.explain.lesson import prepare_lesson

HEIGHTS = lt.datasets.heights()["height_cm"].to_numpy()


@pytest.mark.parametrize(("k", "unit"), [(2, 1), (3, 1e-4), (2, 1e5)])
def test_the_lesson_shows_what_it_claims(k, unit):
    lesson = prepare_lesson(as_table(HEIGHTS * unit), k)
    cut = lesson.slice
    for curve, visit in zip(cut.bounds, cut.visits, strict=False):
        assert (curve <= cut.log_likelihoods + 1e-8).all()
        place = visit.params["means"][-1, 0]
        assert np.interp(place, cut.means, cut.log_likelihoods - curve) < 0.1
    assert min(lesson.naive.after) < 0 < min(lesson.naive.by_em)
    assert len({run.history[0] for run in lesson.runs.values()}) == 1
    assert lesson.runs["auto"].n_passes < lesson.runs["em"].n_passes


def test_the_page_stands_alone_and_keeps_a_name_as_text(tmp_path):
    name = "<b>身高 $x^$"
    (source := tmp_path / "rows.csv").write_text("\n".join([name, *map(str, HEIGHTS)]), "utf-8")
    arguments = ["explain", str(source), "--report", str(tmp_path / "em.html")]
    assert invoke(*arguments).exit_code == 0
    page = (tmp_path / "em.html").read_text("utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;身高 $x^$" in page
    assert "-3,369.791" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    pictures = [base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]
    assert len(pictures) == 6
    assert name in "".join(ElementTree.fromstring(pictures[0]).itertext())


def test_it_takes_one_column(tmp_path):
    lt.datasets.faithful().write_csv(source := tmp_path / "rows.csv")
    result = invoke("explain", source, "--report", tmp_path / "em.html")
    assert result.exit_code == 2
    assert "Choose one with --columns" in result.stderr
