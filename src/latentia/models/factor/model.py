"""Factor analysis: one low-rank Gaussian, whose hidden variable is the factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, stack_slices
from latentia.data.rows import Rows
from latentia.families.factors.family import LowRankFamily
from latentia.models.common.model import FamilyModel


@dataclass(frozen=True, kw_only=True)
class FactorModel(FamilyModel):
    """The family's leaves have a component axis of length 1."""

    family: LowRankFamily

    @property
    def sample_size(self) -> int:
        return max(1000, 2 * len(self.family.floor))

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        densities, accumulate, _ = self.family.evaluate(params, batch)
        weights = np.zeros(densities.shape) + batch.weights
        return accumulate(weights), (densities * weights).sum(axis=(-2, -1))

    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        densities = self.family.log_density(params, batch)
        return np.ones(densities.shape), densities[..., 0, :]

    def starts(
        self, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
    ) -> Tree:
        """Its maxima differ in which columns have little noise, so the starts do too."""
        shares = rng.uniform(0.1, 1, (count, len(self.family.floor))) ** 2
        shares[0] = 1.0
        stacks = []
        for run in stack_slices(count, (self.family.n_factors + 4) * sum(block.values.shape)):
            r = np.broadcast_to(block.weights, (len(shares[run]), *block.weights.shape))
            stacks.append(self.family.estimate(block, r, shares[run]))
        return tree.concatenate(stacks)

    def start_with(self, variances: Array, block: Batch) -> Tree:
        totals = np.maximum(block.filled()[:, : block.n_rows].var(axis=1), self.family.floor)
        start = self.family.estimate(block, block.weights, variances / totals)
        noise = np.maximum(variances, self.family.floor)[None]
        return start | {"variances": noise}

    def scores(self, params: Tree, batch: Batch) -> Array:
        """The factors' posterior means, as (factors, rows)."""
        return np.asarray(self.family.factors(params, batch).means[0, :, : batch.n_rows])

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> float:
        information, moments = statistics["information"][0], statistics["moments"][0]
        squares = self.restate(statistics, anchor, params)["scatter"][0]
        variances, count = params["variances"][0], moments[-1, -1]
        of_rows = squares / variances + information[:, -1, -1] * np.log(2 * np.pi * variances)
        of_factors = moments.trace() - count + count * self.family.n_factors * np.log(2 * np.pi)
        return float(-0.5 * (of_rows.sum() + of_factors))
