"""Non-negative matrix factorisation, as the engine sees it: it raises minus the loss.

Parameters are "rows" (components, rows) and "parts" (components, columns). The rows' factors are
the hidden variable: an E-step improves them block by block, and the M-step improves the parts.
"""

from dataclasses import dataclass

import numpy as np

from latentia.core.protocols import Acceleration, Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.cells import Block, Cells
from latentia.kernels.nmf import extrapolated
from latentia.models.nmf.divergences import Divergence, Penalty

LEAST_FACTOR = 1e-16  # of a typical one: a multiplication could never bring back a 0
SWEEPS, SETTLED = 3, 0.01
KEPT, LIFT = 0.5, 0.01  # of multiplied factors under momentum
ROWS = "rows."


@dataclass(frozen=True)
class Factorisation:
    divergence: Divergence
    constants: tuple[float, ...]
    """Of each block's loss."""
    of_rows: Penalty
    of_parts: Penalty
    is_textbook: bool
    """Whether every update is multiplicative, and the loss is taken before the rows improve."""
    typical: float
    """The size of a factor."""
    holds_parts: bool = False
    unit: float = 1.0
    offset: float = 0.0
    """The objective is `offset` - loss / `unit`."""

    monotone, overshoots, prior, acceleration = True, False, None, Acceleration.MOMENTUM

    @property
    def floor(self) -> float:
        is_exact = self.is_textbook or self.divergence.beta == 2
        return 0.0 if is_exact else LEAST_FACTOR * self.typical

    def _improved(self, statistics: Tree, factors: Array, penalty: Penalty) -> Array:
        if self.divergence.beta == 2 and not self.is_textbook:
            effort = (1000, 1e-24) if self.holds_parts else (SWEEPS, SETTLED)
            return self.divergence.descended(statistics, factors, penalty, *effort)
        updated = self.divergence.multiplied(statistics, factors, penalty)
        return np.maximum(updated, self.floor, out=updated) if self.floor else updated

    def e_step(self, params: Tree, block: Block) -> tuple[Tree, Array]:
        before = params["rows"][:, block.span]
        parts = params["parts"]
        measure = self.divergence.statistics
        of_rows, loss_before = measure(block, before, parts, True, self.is_textbook)
        after = self._improved(of_rows, before, self.of_rows)
        if self.holds_parts and self.divergence.beta == 2:
            statistics = dict[str, Array]()
            loss_after = self.divergence.squared_loss(of_rows, after)
        else:
            statistics, loss_after = measure(block, after, parts, False, not self.is_textbook)
        loss = loss_before + loss_after + self.constants[block.index]
        loss += self.of_rows(before if self.is_textbook else after)
        once = 0.0 if block.index else self.offset - self.of_parts(parts) / self.unit
        return {**statistics, f"{ROWS}{block.index}": after}, np.asarray(once - loss / self.unit)

    def improved_rows(self, statistics: Tree) -> Array:
        blocks = [statistics[f"{ROWS}{index}"] for index in range(len(self.constants))]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        parts = params["parts"]
        parts = parts if self.holds_parts else self._improved(statistics, parts, self.of_parts)
        return {"rows": self.improved_rows(statistics), "parts": parts}

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        limits = (KEPT, LIFT) if self.floor else (0.0, 0.0)
        return {
            name: extrapolated(now, previous[name], share, *limits) for name, now in params.items()
        }

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        raise NotImplementedError("momentum needs no parameterisation")

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Cells) -> float:
        """Each count is a sum of hidden Poisson counts, one for each component."""
        total, measure = 0.0, self.divergence.statistics
        for block in data.blocks:
            then, now = ((p["rows"][:, block.span], p["parts"]) for p in (anchor, params))
            for side, by_row in enumerate((True, False)):
                counts = then[side] * measure(block, *then, by_row, False)[0]["pull"]
                total += np.vdot(counts, np.log(np.maximum(now[side], 1e-300)))
            total -= (now[0] * block.over_seen(now[1], True)).sum()
        return float(total)
