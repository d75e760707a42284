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
    """A function of H that is never below the loss, as `NMF.upper_bound` returns it.

    W is held fixed. The bound and the loss both include the penalty on H.

    Attributes
    ----------
    anchor : ndarray of shape (n_components, n_features)
        The H at which the bound touches the loss.
    minimiser : ndarray of shape (n_components, n_features)
        The H that minimises the bound, which is the next step of `algorithm="em"`.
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

    def loss(self, H: Any) -> float:
        """The loss at `H`, with its penalty.

        Parameters
        ----------
        H : array-like of shape (n_components, n_features)

        Returns
        -------
        float
        """
        params = {"rows": self._rows, "parts": np.array(H, np.float64, order="C")}
        return loss_of(self._cells, self._model, params) + self._model.of_parts(params["parts"])

    def __call__(self, H: Any) -> float:
        """The bound at `H`.

        Parameters
        ----------
        H : array-like of shape (n_components, n_features)
            It must be 0 wherever `anchor` is.

        Returns
        -------
        float
        """
        divergence, penalty, anchor = self._model.divergence, self._model.of_parts, self.anchor
        ratios = np.divide(H, anchor, out=np.ones(anchor.shape), where=anchor > 0)
        logs = np.log(np.maximum(ratios, 1e-100))
        rise, fall = (np.expm1(p * logs) / p if p else logs for p in divergence.powers(penalty))
        push = divergence.push(self._statistics, anchor) + penalty.l1 + penalty.l2 * anchor
        return self._touching + float(
            np.vdot(anchor, push * rise - self._statistics["pull"] * fall)
        )

    def plot(self) -> Figure:
        """Draw the bound and the loss, along the line from `anchor` through `minimiser`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return draw_bound(pyplot.figure(), self, self.loss, self.anchor, self.minimiser)
