"""The β-divergence between a block and W H, and how to lower it in one of the two.

β = 2 is half the squared error, 1 is Kullback and Leibler's, and 0 is Itakura and Saito's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.cells import Block, DenseBlock
from latentia.kernels.nmf import descend, to_ratios

LEAST_FITTED = 1e-100  # of the data's mean


def inner(left: Array, right: Array) -> float:
    """Not by BLAS, whose last bits depend on its threads."""
    return float(np.einsum("i,i->", left.ravel(), right.ravel()))


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0

    def __call__(self, factors: Array) -> float:
        if not any(self):
            return 0.0
        return float(self.l1 * factors.sum() + self.l2 / 2 * inner(factors, factors))


@dataclass(frozen=True)
class Divergence:
    """A "pull" and a "push" are the negative and the positive part of the gradient.

    For the squared loss, the push is held as "grams": (k, k, 1), or one for each row or column.
    """

    beta: float
    scale: float
    """A typical value."""

    def constant(self, block: Block) -> float:
        """The part of the loss that no factor changes."""
        x, beta = block.values, self.beta
        if beta == 2:
            return inner(x, x) / 2
        x = x[x > 0]
        if beta in (0, 1):
            return float(
                np.sum(x * np.log(x / self.scale) - x if beta else -np.log(x / self.scale) - 1)
            )
        return float(np.sum(x**beta)) / (beta * (beta - 1))

    def statistics(
        self, block: Block, of_rows: Array, of_columns: Array, by_row: bool, with_loss: bool
    ) -> tuple[Tree, float]:
        """For updating the rows' factors, or else the columns', and the loss less its constant."""
        own, other = (of_rows, of_columns) if by_row else (of_columns, of_rows)
        x, beta, loss = block.values, self.beta, 0.0
        if beta == 2:
            found = {"pull": block.times(x, other, by_row), "grams": _grams(block, other, by_row)}
            return found, self.squared_loss(found, own) if with_loss else 0.0
        fitted = block.fitted(of_rows, of_columns)
        least = LEAST_FITTED * self.scale
        if beta == 1:
            logs = to_ratios(x.reshape(1, -1), fitted.reshape(1, -1), self.scale, least, with_loss)
            found = {
                "pull": block.times(fitted, other, by_row),
                "push": block.over_seen(other, by_row),
            }
            return found, float((own * found["push"]).sum() - logs) if with_loss else 0.0
        fitted += least
        assert isinstance(block, DenseBlock)
        seen = 1.0 if block.seen is None else block.seen
        powers = 1 / fitted if beta == 0 else fitted ** (beta - 1)
        pulls, pushes = x * powers, powers if block.seen is None else powers * seen
        if with_loss:
            rising = (
                np.sum(seen * np.log(fitted / self.scale))
                if beta == 0
                else inner(pushes, fitted) / beta
            )
            loss = rising - pulls.sum() / (beta - 1)
        pulls /= fitted
        found = {
            "pull": block.times(pulls, other, by_row),
            "push": block.times(pushes, other, by_row),
        }
        return found, float(loss)

    def squared_loss(self, statistics: Tree, factors: Array) -> float:
        """Less its constant, for any factors of the side that the statistics are for."""
        return inner(factors, self.push(statistics, factors) / 2 - statistics["pull"])

    def push(self, statistics: Tree, factors: Array) -> Array:
        if (grams := statistics.get("grams")) is None:
            return statistics["push"]
        if grams.shape[2] == 1:
            return np.asarray(grams[..., 0] @ factors)
        return np.asarray(np.einsum("fgn,gn->fn", grams, factors))

    def powers(self, penalty: Penalty) -> tuple[float, float]:
        """Of the ratio of new factors to old, in the upper bound's rising and falling terms."""
        return max(self.beta, 2.0 if penalty.l2 else 1.0), min(self.beta - 1, 1.0)

    def multiplied(self, statistics: Tree, factors: Array, penalty: Penalty) -> Array:
        """The minimum of the upper bound (Lee and Seung, 2001; Févotte and Idier, 2011)."""
        push = self.push(statistics, factors) + (penalty.l1 + 1e-300)
        ratios = statistics["pull"] / (push + penalty.l2 * factors if penalty.l2 else push)
        rising, falling = self.powers(penalty)
        if rising - falling != 1:
            ratios **= 1 / (rising - falling)
        return np.asarray(np.multiply(ratios, factors, out=ratios))

    def descended(
        self, statistics: Tree, factors: Array, penalty: Penalty, n_sweeps: int, settled: float
    ) -> Array:
        """Exact steps in one component after another, for the squared loss."""
        grams, factors = statistics["grams"], factors.copy()
        if penalty.l2:
            grams = grams + penalty.l2 * np.eye(len(factors))[..., None]
        targets = statistics["pull"] - penalty.l1 if penalty.l1 else statistics["pull"]
        descend(factors, targets, grams, n_sweeps, settled)
        return factors


def _grams(block: Block, factors: Array, by_row: bool) -> Array:
    k = len(factors)
    if block.is_complete:
        return np.asarray((factors @ factors.T)[..., None])
    first, second = np.triu_indices(k)
    places = np.empty((k, k), int)
    places[first, second] = places[second, first] = range(len(first))
    return np.asarray(block.over_seen(factors[first] * factors[second], by_row)[places])
