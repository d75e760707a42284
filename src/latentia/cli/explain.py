"""`latentia explain`."""

from pathlib import Path

from latentia.cli.io import announcing_compilation, tell
from latentia.cli.outputs import check_output, save
from latentia.cli.sources import read
from latentia.explain.lesson import prepare_lesson
from latentia.explain.page import render
from latentia.io.files.sheet import Layout


def run_explain(file: str, k: int, columns: str | None, layout: Layout, report: Path) -> None:
    check_output("--report", report, file)
    piece, notes = read(file, layout, columns)
    for note in notes:
        tell(note)
    with announcing_compilation():
        page = render(prepare_lesson(piece.table, k))
    save(report, lambda draft: draft.write_text(page, "utf-8"))
