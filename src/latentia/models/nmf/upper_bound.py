"""The upper bound that a multiplicative update minimises."""

from functools import reduce
from typing import Any

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core import tree
from latentia.core.tree import Tree
from latentia.data.cells import Cells
from latentia.data.table import Table
from latentia.models.nmf.options import NMFOptions
from latentia.models.nmf.solution import loss_of
lazy from latentia.models.nmf.plots import draw_bound


class UpperBound:
    """A function of H that is never below the loss, and touches it at `anchor`. W stays as it is.

    Both include the penalty on H. Zeros of `anchor` must stay 0.
    """

    def __init__(self, table: Table, options: NMFOptions, params: Tree) -> None:
        self._cells, self._rows, self.anchor = Cells(table), params["rows"], params["parts"]
        self._model = model = options.model(self._cells, True)
        each = (
            model.divergence.statistics(block, self._rows[:, block.span], self.anchor, False, False)
            for block in self._cells.blocks
        )
        self._statistics = reduce(tree.add, (statistics for statistics, _ in each))
        self._touching = self.loss(self.anchor)
        self.minimiser = model.divergence.multiplied(self._statistics, self.anchor, model.of_parts)
        """The next H of `algorithm="em"`."""

    def loss(self, H: Any) -> float:
        params = {"rows": self._rows, "parts": np.array(H, np.float64, order="C")}
        return loss_of(self._cells, self._model, params) + self._model.of_parts(params["parts"])

    def __call__(self, H: Any) -> float:
        divergence, penalty, anchor = self._model.divergence, self._model.of_parts, self.anchor
        ratios = np.divide(H, anchor, out=np.ones(anchor.shape), where=anchor > 0)
        logs = np.log(np.maximum(ratios, 1e-100))
        rise, fall = (np.expm1(p * logs) / p if p else logs for p in divergence.powers(penalty))
        push = divergence.push(self._statistics, anchor) + penalty.l1 + penalty.l2 * anchor
        return self._touching + float(
            np.vdot(anchor, push * rise - self._statistics["pull"] * fall)
        )

    def plot(self) -> Figure:
        """The bound and the loss, along the line from `anchor` through `minimiser`."""
        return draw_bound(pyplot.figure(), self, self.loss, self.anchor, self.minimiser)
