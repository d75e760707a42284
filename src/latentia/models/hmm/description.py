"""What is said of a fitted chain."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import coefficient_table, error_headings
from latentia.models.discrete.description import DiscreteDescription
lazy from latentia.models.hmm.plots import draw_chain


class ChainDescription(DiscreteDescription):
    _row_noun, _verb = "step", "move between"

    def title(self) -> str:
        return f"Hidden Markov model: {self._size}"

    @property
    def _mean_stays(self) -> Array:
        return np.asarray(1 / np.maximum(1 - self._estimates["transmat"].diagonal(), 1e-300))

    def _hidden_tables(self, cells: Tree, errors: Uncertainty | None) -> Iterator[Grid]:
        names, shown = self._names, self._shown
        states = list(
            zip(names, self._structure.shares, cells["startprob"], self._mean_stays, strict=True)
        )
        yield [["state", "steps", "share, %", "at first step", "mean stay"]] + [
            [
                name,
                self._rows_in(share),
                f"{100 * share:.1f}",
                text.with_error(start),
                f"{stay:,.1f}" if stay < 1e9 else "-",
            ]
            for name, share, start, stay in (states[k] for k in shown)
        ]
        yield [["from", *(f"to {names[j]}" for j in shown)]] + [
            [names[i], *map(text.with_error, cells["transmat"][i, shown])] for i in shown
        ]
        moves = [(i, j) for i in shown for j in shown if i != j]
        if moves and (lines := list(filter(self._withheld.allows, self._log_odds(cells)))):
            n_terms = len(lines) // len(names)
            by_move = [
                line._replace(
                    cells=np.array([lines[j * n_terms + term].cells[i] for i, j in moves])
                )
                for term, line in enumerate(lines[:n_terms])
            ]
            labels = [f"{names[i]} to {names[j]}" for i, j in moves]
            yield coefficient_table(
                by_move, labels, ["log-odds on staying", *error_headings(errors)], "move"
            )

    def _log_odds(self, cells: Tree) -> Iterator[ParameterRow]:
        """The coefficients of any covariates, for each state that is entered."""
        if (design := self._structure.covariates) and len(self._names) > 1:
            intercepts, slopes = cells["transition_intercept"], cells["transition_coef"]
            for j, name in enumerate(self._names):
                yield from design.parameter_rows(
                    f"log-odds to {name}", intercepts[:, j], slopes[:, j]
                )

    def _is_reference(self, component: int, line: ParameterRow) -> bool:
        return line.parameter == f"log-odds to {self._names[component]}"

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        if self._structure.covariates:
            yield "The transition probabilities and the mean stays are at the average covariates."

    def record(self) -> dict[str, Any]:
        design = self._structure.covariates
        return super().record() | ({"transition_terms": design.names} if design else {})

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        yield ParameterRow("", "start", cells["startprob"])
        for k, name in enumerate(self._names):
            yield ParameterRow("", "transition", cells["transmat"][:, k], f"to {name}")
        yield from self._log_odds(cells)

    def _particulars(self, k: int) -> Iterator[str]:
        if (stay := self._mean_stays[k]) < 1e9:
            when = ", if the covariates keep to their averages" * bool(self._structure.covariates)
            yield f"A stay lasts {stay:,.1f} steps on average{when}."

    def draw(self, figure: Figure) -> Figure:
        return draw_chain(figure, self._structure, self._inputs, self.title(), self._withheld)
