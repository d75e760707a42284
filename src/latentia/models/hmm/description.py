"""What is said of a fitted chain."""

from collections.abc import Iterator

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.inference.uncertainty import Uncertainty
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
        names, total = self._names, self._fit.total_weight
        states = zip(
            names, self._structure.shares, cells["startprob"], self._mean_stays, strict=True
        )
        yield [["state", "steps", "share, %", "at first step", "mean stay"]] + [
            [
                name,
                f"{share * total:,.0f}",
                f"{100 * share:.1f}",
                text.with_error(start),
                f"{stay:,.1f}" if stay < 1e9 else "-",
            ]
            for name, share, start, stay in states
        ]
        yield [["from", *(f"to {name}" for name in names)]] + [
            [name, *map(text.with_error, line)]
            for name, line in zip(names, cells["transmat"], strict=True)
        ]

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        yield ParameterRow("", "start", cells["startprob"])
        for k, name in enumerate(self._names):
            yield ParameterRow("", "transition", cells["transmat"][:, k], f"to {name}")

    def _particulars(self, k: int) -> Iterator[str]:
        if (stay := self._mean_stays[k]) < 1e9:
            yield f"A stay lasts {stay:,.1f} steps on average."

    def draw(self, figure: Figure) -> Figure:
        return draw_chain(figure, self._structure, self._inputs, self.title())
