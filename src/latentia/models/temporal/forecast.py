"""`Forecast`: a structure's steps ahead, with their times and intervals."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core.tree import Array
from latentia.data.dates import for_user
from latentia.data.inputs import Inputs
from latentia.data.outputs import as_frame, decoded, ids_of, to_user
from latentia.data.table import Table, heading
from latentia.data.timeline import following
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.inference.intervals import check_level
from latentia.models.structure import Ahead, Future, Structure
lazy from latentia.models.temporal.plots import draw_fan

MOST_CELLS = 50_000_000


class _Moments(NamedTuple):
    probabilities: Array | None
    mean: Any
    variance: Array


class Forecast(_Moments):
    """The result of an estimator's `forecast`. It unpacks as `probabilities, mean, variance`.

    Its rows are the steps ahead of the first sequence, then those of the next. The variances and
    the intervals take the parameters as known.

    Attributes
    ----------
    mean : ndarray or data frame of shape (n_rows, n_features)
        The columns' means, as a frame if they have names. For a category, the likeliest level. A
        pandas frame has `time` as its index.
    variance : ndarray of shape (n_rows, n_features)
        The columns' variances. For a category, the probability that the level is wrong.
    level : float
        The coverage of the intervals from `lower` to `upper`.
    probabilities : ndarray of shape (n_rows, n_components) or None
        The probabilities of a chain's states.
    states : ndarray of shape (n_rows, n_components)
        The means of a continuous state, or else the `probabilities`.
    time : ndarray or pandas index of shape (n_rows,), or None
        The times that follow those of the rows, if they had any.
    """

    level: float
    states: Array
    time: Any
    _times: Table | None
    _ahead: Ahead
    _past: Inputs
    _n_steps: int

    @classmethod
    def _of(cls, structure: Structure, past: Inputs, future: Future, level: float) -> Self:
        check_number("n_steps", future.n_steps, 1)
        check_number("level", level, 0.0)
        check_level(level)
        n_rows = np.count_nonzero(past.marks()) * int(future.n_steps)
        if n_rows * (past.table.n_features + structure.n_components) > MOST_CELLS:
            raise InputError(f"{n_rows:,} steps ahead are past the limit of {MOST_CELLS:,} cells.")
        ahead = structure.forecast(past, future)
        library = structure.library or past.table.library
        ahead = ahead._replace(mean=replace(ahead.mean, library=library))
        times = future.time or (past.time and following(past.time, past.marks(), future.n_steps))
        found = cls(
            ahead.states if ahead.is_discrete else None,
            _labelled(ahead.mean, times),
            ahead.variances.T,
        )
        found.level, found.states, found._times = level, ahead.states, times
        found._ahead, found._past, found._n_steps = ahead, past, future.n_steps
        found.time = times and for_user(replace(times, library=library))
        return found

    @cached_property
    def _ends(self) -> Array:
        return self._ahead.quantiles((1 + np.array([-1, 1]) * self.level) / 2)

    @property
    def lower(self) -> Any:
        """The lower ends of the prediction intervals, shaped like `mean`. NaN for a category."""
        return _labelled(self._ahead.mean.holding(self._ends[0]), self._times)

    @property
    def upper(self) -> Any:
        """Their upper ends."""
        return _labelled(self._ahead.mean.holding(self._ends[1]), self._times)

    def _columns(self) -> dict[str, Any]:
        mean, past, n_steps = self._ahead.mean, self._past, self._n_steps
        firsts = np.flatnonzero(past.marks())
        columns: dict[str, Any] = {}
        if past.sequence_ids or len(firsts) > 1:
            ids = past.sequence_ids
            own = ids_of(ids)[firsts] if ids else np.arange(len(firsts))
            columns[ids.label(0) if ids else "sequence"] = own.repeat(n_steps)
        if self._times:
            columns[self._times.label(0)] = self.time
        added: dict[str, Any] = {"step": np.tile(np.arange(1, n_steps + 1), len(firsts))}
        for j, name in enumerate(map(heading, mean.keys)):
            columns[name] = decoded(mean, j)
            if j not in mean.levels:
                for end, values in zip(("lower", "upper"), self._ends[:, j], strict=True):
                    columns[_unused(f"{name}_{end}", mean)] = values
        prefix = "probability" if self._ahead.is_discrete else "state"
        added |= {f"{prefix}_{k}": own for k, own in enumerate(self.states.T)}
        added = {"forecast_" * (name in columns) + name: own for name, own in added.items()}
        return columns | added

    def table(self) -> Any:
        """The forecast as one data frame, which is also what `latentia forecast` writes.

        Returns
        -------
        data frame of shape (n_rows, n_columns)
            Any sequence ids and times; each column's mean, with its interval in `NAME_lower` and
            `NAME_upper`; the `step` ahead; and each `probability_k` or `state_k`.
        """
        return as_frame(self._columns(), self._ahead.mean.library)

    def plot(self) -> Figure:
        """Draw the end of the first sequence, and the forecast as a fan of intervals.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._draw(pyplot.figure())

    def _draw(self, figure: Figure) -> Figure:
        return draw_fan(figure, self._past, self._ahead, self._times, self._n_steps, self.level)


def _unused(name: str, table: Table) -> str:
    return _unused(f"{name}_", table) if name in table.keys else name


def _labelled(table: Table, times: Table | None) -> Any:
    found = to_user(table)
    if times and table.library == "pandas" and not isinstance(found, np.ndarray):
        found.index = for_user(replace(times, library="pandas"))
    return found
