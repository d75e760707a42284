"""Progress: a bar on standard error for long fits in a terminal, or printed lines on request."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

from latentia.engine.driver import Callback, Step

QUIET_SECONDS = 1.0


@contextmanager
def progress(line_every: int = 0, objective: str = "log-likelihood") -> Iterator[Callback | None]:
    """A callback that prints a line every `line_every` steps, or else draws the bar if it can."""
    if line_every:
        yield lambda step: step.iteration % line_every or print(_describe(step, objective))
    elif sys.stderr is not None and sys.stderr.isatty():
        bar = _Bar(objective)
        try:
            yield bar.update
        finally:
            bar.close()
    else:
        yield None


@contextmanager
def counting(title: str, total: int) -> Iterator[Callable[[], object]]:
    """A bar in a terminal, and the function that moves it one step."""
    terminal = Console(stderr=True)
    columns = TextColumn(title), BarColumn(24), TextColumn("{task.completed} of {task.total}")
    is_hidden = not (terminal.is_terminal or terminal.is_jupyter)
    with Progress(*columns, console=terminal, transient=True, disable=is_hidden) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))


def _describe(step: Step, objective: str) -> str:
    text = f"{step.n_rows:,} rows, iteration {step.iteration}, "
    text += f"{objective} {step.log_likelihood:,.3f}"
    return text + (f", up to {step.remaining:.2g} to come" if math.isfinite(step.remaining) else "")


class _Bar:
    """Fills as the nats still to come fall towards the tolerance, on a log scale."""

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._shown_from = time.monotonic() + QUIET_SECONDS
        self._display: Any = None
        self._worst = 0.0

    def update(self, step: Step) -> None:
        if time.monotonic() < self._shown_from:
            return
        if self._display is None:
            self._open()
        done = 0.0
        if step.tol < step.remaining < math.inf and step.tol:
            decades = math.log(step.remaining / step.tol)
            self._worst = max(self._worst, decades)
            done = 1 - decades / self._worst
        done = max(done, step.iteration / step.max_iter, float(step.remaining <= step.tol))
        self._display.update(
            self._task, completed=done, description=_describe(step, self._objective)
        )

    def _open(self) -> None:
        columns = BarColumn(12), TextColumn("{task.description}")
        terminal = Console(stderr=True)
        self._display = Progress(*columns, console=terminal, transient=True, redirect_stdout=False)
        self._task = self._display.add_task("", total=1.0)
        self._display.start()

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
