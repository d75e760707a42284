"""What is said of a fitted state-space model."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.table import heading
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.notes import about_empty_rows, about_objective, about_rows
from latentia.models.common.tables import dated_rows_table, error_headings
from latentia.models.description import (
    MOST_DESCRIBED,
    Description,
    largest,
    lowest_rows,
)
from latentia.models.disclosure import NOTHING, Withheld, are_few
from latentia.models.state_space.form import Form
from latentia.models.state_space.matrices import companion
from latentia.models.structure import Fitted
lazy from latentia.models.state_space.plots import draw_loadings, draw_path

MOST_IN_LIST, MOST_IN_TABLE = 3, 60  # columns


class Entry(NamedTuple):
    """One published number."""

    parameter: str
    place: tuple[int, ...]
    state: str
    column: str
    detail: str
    words: str


class StateSpaceDescription(Description):
    def __init__(self, fit: Fitted[Any], inputs: Inputs | None) -> None:
        self._fit, self._structure, self._inputs = fit, fit.structure, inputs
        self._form: Form = fit.structure.form
        self._headings = list(map(heading, fit.structure.keys))

    @cached_property
    def _estimates(self) -> Tree:
        found: Tree = self._structure.publish(self._structure.params)
        return found

    def _cells(self, errors: Uncertainty | None) -> Tree:
        if errors:
            return {name: errors.cells(name) for name in errors.estimates}
        return {name: values[..., None] for name, values in self._estimates.items()}

    def _of_states(self) -> Iterator[Entry]:
        k, order = self._form.n_components, self._form.order
        for i in range(k):
            own = f" of state {i}" * (k > 1)
            yield Entry("drift", (i,), str(i), "", "", f"drift{own}")
            for j in range(k * order):
                source = ", ".join(
                    [f"state {j % k}"] * (k > 1) + [f"lag {j // k + 1}"] * (order > 1)
                )
                words = f"transition{own}" + f" from {source}" * bool(source)
                yield Entry("transition", (i, j), str(i), "", source, words)
            for j in range(i + 1):
                other = f"state {j}" * (j != i)
                words = f"shock covariance{own} with {other}" if other else f"shock variance{own}"
                yield Entry("transition_covariance", (i, j), str(i), "", other, words)

    def _of_columns(self) -> Iterator[Entry]:
        k, headings, is_full = self._form.n_components, self._headings, self._form.noise == "full"
        for i, name in enumerate(headings):
            own = f" of {name}" * (len(headings) > 1)
            yield Entry("mean", (i,), "", name, "", f"mean{own}")
            for j in range(k):
                words = f"loading{own}" + f" on state {j}" * (k > 1)
                yield Entry("loadings", (i, j), str(j), name, "", words)
            yield Entry("noise", (i,) * (1 + is_full), "", name, "", f"noise variance{own}")
            for j, other in enumerate(headings[: i * is_full]):
                yield Entry("noise", (i, j), "", name, other, f"noise covariance{own} with {other}")

    @property
    def _entries(self) -> list[Entry]:
        return [*self._of_states(), *self._of_columns()]

    def _is_shown(self, entry: Entry) -> bool:
        """If it was estimated, or in a model that was made by hand, if it is not 0."""
        shown = (
            self._estimates if self._fit.is_by_hand else self._structure.conventions.is_estimated
        )
        return bool(shown[entry.parameter][entry.place])

    def title(self) -> str:
        form, size = self._form, text.count(self._form.n_components, "state")
        if form.order == 1 and np.array_equal(form.fixed["transition"], np.eye(form.n_components)):
            return f"State-space model: {text.count(form.n_components, 'random walk')}"
        return f"State-space model: {size}" + f" of order {form.order}" * (form.order > 1)

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        cells, is_wide = self._cells(errors), len(self._headings) > MOST_IN_LIST
        listed = [*self._of_states(), *(() if is_wide else self._of_columns())]
        lines = [
            [own.words, *_written(cells[own.parameter][own.place])]
            for own in filter(self._is_shown, listed)
        ]
        if lines:
            yield [["parameter", "estimate", *error_headings(errors)], *lines]
        if is_wide:
            yield self._column_table(cells)

    def _column_table(self, cells: Tree) -> Grid:
        k, headings, noise = self._form.n_components, self._headings, cells["noise"]
        noise = noise.diagonal().T if self._form.noise == "full" else noise
        grid = [["column", "mean", *(f"loading {j}" for j in range(k)), "noise variance"]]
        for i, name in enumerate(headings[:MOST_IN_TABLE]):
            line = cells["mean"][i], *cells["loadings"][i], noise[i]
            grid.append([name, *map(_with_error, line)])
        if len(headings) > MOST_IN_TABLE:
            grid.append([f"and {len(headings) - MOST_IN_TABLE:,} more", *[""] * (k + 2)])
        return grid

    def notes(self, errors: Uncertainty | None) -> Iterator[str]:
        fit, form = self._fit, self._form
        yield about_objective(fit)
        if form.diffuse.any():
            which = "is diffuse" if form.diffuse.all() else "is diffuse in its trend"
            yield f"The first state {which}: the likelihood is given the cells that pin it down."
        else:
            yield f"The first state {'is as given' if form.initial else 'is stationary'}."
        yield from self._structure.conventions.in_words()
        yield from about_rows(fit, errors, "rows", about_empty_rows(fit, "rows"))
        if form.user_fixed:
            yield f"Fixed: values of {text.series(form.user_fixed)}."
        yield from fit.result.account()
        if errors:
            yield from errors.account(
                {f"{own.parameter}{list(own.place)}": f"the {own.words}" for own in self._entries}
            )
        else:
            yield "Standard errors were not computed: ask for them."

    def columns(self, errors: Uncertainty | None) -> dict[str, Any]:
        cells, entries = self._cells(errors), self._entries
        numbers = np.array([cells[own.parameter][own.place] for own in entries]).T
        return {
            "component": [own.state for own in entries],
            "column": [own.column for own in entries],
            "parameter": [own.parameter for own in entries],
            "detail": [own.detail for own in entries],
            **dict(zip(("estimate", "error", "lower", "upper"), numbers, strict=False)),
        }

    def record(self) -> dict[str, Any]:
        fit, form = self._fit, self._form
        return {
            "total_weight": fit.total_weight,
            "weight_type": fit.weight_type,
            "dynamics": form.dynamics,
            "order": form.order,
            "bic": np.array(fit.bic),
            "aic": np.array(fit.aic),
            **self._estimates,
        }

    @cached_property
    def _standard_loadings(self) -> Array:
        """(columns, states): the effect of each state's typical shock, in each column's steps."""
        estimates = self._estimates
        deviations = np.sqrt(estimates["transition_covariance"].diagonal())
        deviations = np.where(deviations > 0, deviations, self._structure.units.unit)
        return np.asarray(estimates["loadings"] * deviations / self._structure.units.scale[:, None])

    @cached_property
    def _slowest_root(self) -> complex:
        roots = np.linalg.eigvals(companion(self._estimates["transition"]))
        return complex(roots[np.abs(roots).argmax()])

    def headline(self) -> str:
        k, headings, root = self._form.n_components, self._headings, self._slowest_root
        subject = f"{text.count(k, 'hidden state')} {'lies' if k == 1 else 'lie'} behind "
        subject += headings[0] if len(headings) == 1 else text.count(len(headings), "column")
        if abs(root) > 1 - 1e-6:
            return f"{subject}, and a shock {'grows' if abs(root) > 1 + 1e-6 else 'never fades'}."
        if abs(root) < 0.5:
            return f"{subject}, and most of a shock is gone after one step."
        return f"{subject}, and a shock halves in {math.log(0.5) / math.log(abs(root)):,.1f} steps."

    def points(self) -> Iterator[str]:
        estimates, root, headings = self._estimates, self._slowest_root, self._headings
        deviations = np.sqrt(estimates["transition_covariance"].diagonal())
        for j, loadings in enumerate(self._standard_loadings.T[:MOST_DESCRIBED]):
            sizes = np.abs(loadings)
            top = [i for i in largest(sizes, 5) if sizes[i] > 0.5 * sizes.max()]
            signed = [headings[i] + " (inversely)" * bool(loadings[i] < 0) for i in top]
            shows = f"shows most in {text.series(signed)}" if top else "shows in no column directly"
            shocks = f"its shocks have a deviation of {deviations[j]:.3g}"
            shocks = f", and {shocks if deviations[j] else 'it has no shocks'}"
            yield f"State {j} {shows}{shocks * bool(deviations[j] != 1)}."
        if abs(root.imag) > 1e-6 and abs(root) > 0.5:
            period = 2 * math.pi / abs(np.angle(root))
            yield f"The slowest movement is a cycle of {period:,.1f} steps."

    def draw(self, figure: Figure) -> Figure:
        if self._inputs is None:
            return draw_loadings(figure, self._standard_loadings, self._headings, self.title())
        length = int(np.r_[np.flatnonzero(self._inputs.marks()), self._inputs.table.n_rows][1])
        first, is_one = self._inputs.take(slice(length)), length == self._inputs.table.n_rows
        strongest = np.argsort(-(self._standard_loadings**2).sum(axis=1), kind="stable")
        title = self.title() + ("" if is_one else ", in the first sequence")
        return draw_path(figure, first, self._structure.path(first), strongest, title)

    def disclosive(self) -> Withheld:
        if are_few(np.array(min(self._fit.n_rows, self._fit.sample_size))):
            return Withheld(self._structure.noun, {0: "0"}, is_everything=True)
        return NOTHING

    def outlying(self) -> Grid | None:
        if not (inputs := self._inputs and self._inputs.counted()):
            return None
        scores = self._structure.score_rows(inputs)
        if not (
            scored := np.flatnonzero(scores)
        ).size:  # others have no cell, or only pin the state
            return None
        rows, typical = scored[lowest_rows(scores[scored])], np.median(scores[scored])
        lines = [[f"{typical - score:,.1f}"] for score in scores[rows]]
        return dated_rows_table(inputs, rows, ["surprise"], lines)


def _written(cells: Array) -> list[str]:
    """To the third digit of its error, or of a hundredth of itself."""
    return text.estimate(cells.tolist(), cells[1] if len(cells) > 1 and cells[1] > 0 else 0)


def _with_error(cells: Array) -> str:
    has_error = len(cells) > 1 and cells[1] > 0
    return " ± ".join(_written(cells)[: 1 + has_error])
