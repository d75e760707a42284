"""What is said of a fitted chain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import coefficient_table, error_headings
from latentia.models.disclosure import FEWEST_ROWS, Withheld, are_few
from latentia.models.discrete.description import DiscreteDescription
from latentia.models.hmm.plan import PlannedChain
from latentia.models.hmm.waves import MOST_TIMES, Waves
lazy from latentia.models.hmm.panel import draw_panel
lazy from latentia.models.hmm.plots import draw_chain

AT_START = "log-odds at the start"


@dataclass(frozen=True)
class _WithWaves(Withheld):
    waves: tuple[str, ...] = ()
    """Those that few sequences reach."""

    def warning(self) -> str:
        thin = f"the shares at {text.series(self.waves, 8)}"
        said = f"The saved model reveals what rests on fewer than {FEWEST_ROWS} sequences: {thin}."
        return f"{said} {super().warning()}".strip()


class ChainDescription(DiscreteDescription):
    _structure: PlannedChain
    _row_noun, _verb = "step", "move between"

    def title(self) -> str:
        return f"Hidden Markov model: {self._size}"

    def disclosive(self) -> Withheld:
        withheld, waves = super().disclosive(), self._structure.waves
        if not (waves and (few := np.flatnonzero(are_few(waves["n"]))).size):
            return withheld
        names = tuple(f"{waves['heading']} {waves['labels'][i]}" for i in few)
        return _WithWaves(**vars(withheld), waves=names)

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
        if waves := self._waves:
            yield self._wave_table(waves)
        of_starts = self._withheld.lines(self._start_log_odds(cells))
        if of_starts and shown[0] == 0 and shown[1:]:
            lines = [line._replace(cells=line.cells[1:]) for line in of_starts]
            headings = [f"log-odds on {names[0]}", *error_headings(errors)]
            yield coefficient_table(lines, [names[k] for k in shown[1:]], headings, "first state")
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

    @cached_property
    def _waves(self) -> Waves | None:
        """Of the rows that it was given, or else of the fitted ones."""
        structure, inputs, result = self._structure, self._inputs, self._fit.result
        waves = structure.waves
        if inputs and not (waves and result.has_data and inputs is result.data):
            waves = structure.tallied(inputs.settled()).waves
        if not (waves and isinstance(self._withheld, _WithWaves)):
            return waves
        kept = np.flatnonzero(~are_few(waves["n"]))
        labels = [waves["labels"][i] for i in kept]
        return Waves(
            heading=waves["heading"],
            labels=labels,
            n=waves["n"][kept],
            shares=waves["shares"][kept],
        )

    def _wave_table(self, waves: Waves) -> Grid:
        top = [waves["heading"], "n", *(f"state {self._names[k]}, %" for k in self._shown)]
        lines = [
            [label, f"{n:,.0f}", *(f"{100 * share:.1f}" for share in shares[self._shown])]
            for label, n, shares in zip(waves["labels"], waves["n"], waves["shares"], strict=True)
        ]
        if (n_more := len(lines) - MOST_TIMES) > 0:
            lines[MOST_TIMES:] = [[f"and {n_more:,} more", *[""] * (len(top) - 1)]]
        return [top, *lines]

    def _log_odds(self, cells: Tree) -> Iterator[ParameterRow]:
        """The coefficients of any covariates, for each state that is entered."""
        if (design := self._structure.covariates) and len(self._names) > 1:
            intercepts, slopes = cells["transition_intercept"], cells["transition_coef"]
            for j, name in enumerate(self._names):
                yield from design.parameter_rows(
                    f"log-odds to {name}", intercepts[:, j], slopes[:, j]
                )

    def _start_log_odds(self, cells: Tree) -> Iterator[ParameterRow]:
        if (design := self._structure.start_covariates) and len(self._names) > 1:
            yield from design.parameter_rows(
                AT_START, cells["start_intercept"], cells["start_coef"]
            )

    def _is_reference(self, component: int, line: ParameterRow) -> bool:
        if line.parameter == AT_START:
            return component == 0
        return line.is_coefficient and line.parameter == f"log-odds to {self._names[component]}"

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        structure = self._structure
        if structure.covariates:
            yield "The transition probabilities and the mean stays are at the average covariates."
        if structure.start_covariates:
            yield "The first step's probabilities are at the average start covariates."
        if isinstance(self._withheld, _WithWaves):
            waves = text.count(len(self._withheld.waves), "wave")
            yield f"This page withholds {waves} of fewer than {FEWEST_ROWS} sequences."
        if structure.is_stationary:
            whose = "its own row's" if structure.covariates else "the"
            yield f"The first state has the stationary distribution of {whose} transitions."

    def record(self) -> dict[str, Any]:
        structure = self._structure
        terms = {f"{title}_terms": own.names for title, own in structure.logits.items()}
        record = super().record() | terms | {"sample_size": self._fit.sample_size}
        if waves := self._waves:
            record["waves"] = {name: np.asarray(own).tolist() for name, own in waves.items()}
        return record

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        yield ParameterRow("", "start", cells["startprob"])
        yield from self._start_log_odds(cells)
        for k, name in enumerate(self._names):
            yield ParameterRow("", "transition", cells["transmat"][:, k], f"to {name}")
        yield from self._log_odds(cells)

    def _particulars(self, k: int) -> Iterator[str]:
        if (stay := self._mean_stays[k]) < 1e9:
            when = ", if the covariates keep to their averages" * bool(self._structure.covariates)
            yield f"A stay lasts {stay:,.1f} steps on average{when}."
        if (waves := self._waves) and len(waves["labels"]) > 1:
            first, last = (
                f"{waves['shares'][i, k]:.0%} at {waves['heading']} {waves['labels'][i]}"
                for i in (0, -1)
            )
            yield f"Its share goes from {first} to {last}."

    def draw(self, figure: Figure) -> Figure:
        if waves := self._waves:
            moves, title = self._estimates["transmat"], f"{self.title()}, by wave"
            return draw_panel(figure, waves, moves, self._names, self._shown, title)
        return draw_chain(figure, self._structure, self._inputs, self.title(), self._withheld)
