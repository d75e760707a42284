"""The manual's Python, for running it and for borrowing its models."""

import contextlib
import io
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[1]


@cache
def run_page(page):
    """The names that the page defines, and for each block what it printed and what it shows."""
    names, outputs = {"__name__": "manual"}, []
    pattern = r"```python\n(?!>>>)(.*?)```(?:\n\n```text\n(.*?)```)?"
    for code, shown in re.findall(pattern, page.read_text("utf-8"), re.S):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        outputs.append((printed.getvalue(), shown))
    return SimpleNamespace(**names), outputs


def guide():
    return run_page(ROOT / "docs" / "your-own-model.md")[0]
