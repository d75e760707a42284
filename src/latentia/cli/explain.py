"""`latentia explain`."""

from pathlib import Path

from latentia.cli.io import announcing_compilation, check_output, read, save
from latentia.fitting.lesson import prepare_lesson
from latentia.report.explanation import render


def run_explain(file: Path, k: int, columns: str | None, decimal: str | None, report: Path) -> None:
    check_output("--report", report, (".html", ".htm"), file)
    table, _ = read(file, columns, decimal)
    with announcing_compilation():
        page = render(prepare_lesson(table, k))
    save(report, lambda draft: draft.write_text(page, "utf-8"))
