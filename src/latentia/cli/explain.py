"""`latentia explain`."""

from pathlib import Path

from latentia.cli.io import announcing_compilation, check_output, read, save, tell
from latentia.explain.lesson import prepare_lesson
from latentia.explain.page import render
from latentia.io.files.sheet import Layout


def run_explain(file: Path, k: int, columns: str | None, layout: Layout, report: Path) -> None:
    check_output("--report", report, (".html", ".htm"), file)
    table, sheet = read(file, layout, columns)
    for note in sheet.notes:
        tell(note)
    with announcing_compilation():
        page = render(prepare_lesson(table, k))
    save(report, lambda draft: draft.write_text(page, "utf-8"))
