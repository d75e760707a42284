"""A finite mixture of any family: Bayes' rule between the family's two halves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentia.core.protocols import Acceleration, Data
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.kernels import softmax
from latentia.models.discrete.hidden import HiddenDistribution
from latentia.models.discrete.model import DiscreteModel
from latentia.models.discrete.posterior import bayes, normalise, shares_of
from latentia.models.mixture.shares import ConstantShares, CovariateShares


@dataclass(frozen=True, kw_only=True)
class MixtureModel(DiscreteModel):
    shares: ConstantShares | CovariateShares
    rows: Data | None = None
    """If given, the parameterisation averages the shares over them, at the cost of a pass."""

    @property
    def hidden(self) -> Sequence[HiddenDistribution]:
        return (self.shares,)

    @property
    def has_free_shares(self) -> bool:
        return isinstance(self.shares, ConstantShares) and self.shares.fixed is None

    @cached_property
    def acceleration(self) -> Acceleration:
        blends = self.has_free_shares and self.family.is_exponential
        return Acceleration.STATISTICS if blends else Acceleration.PARAMETERS

    @cached_property
    def row_cost(self) -> float:
        return 0.5 + self.size * (
            0.5 + self.family.cell_cost + 5 * isinstance(self.shares, CovariateShares)
        )

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        r, accumulate, base = self.family.evaluate(params, batch)
        shares, of_shares = self.shares.weigh(params, batch, r)
        self._apply_labels(batch, r)
        log_likelihood = normalise(r, shares, batch.weights)
        statistics = accumulate(r) | of_shares(r) if of_shares else accumulate(r)
        return statistics, log_likelihood + (0 if base is None else batch.weights[0] @ base)

    def _log_terms(self, params: Tree, batch: Batch) -> tuple[Array, Array, Array | None]:
        densities, _, base = self.family.evaluate(params, batch)
        shares = self.shares.weigh(params, batch, densities).shares
        self._apply_labels(batch, densities)
        return densities, shares, base

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        moved = params | self.family.extrapolated(params, previous, share)
        if self.has_free_shares:
            growth = np.minimum(params["weights"] / previous["weights"], 2)
            moved["weights"] = shares_of(params["weights"] * growth**share)
        return moved

    def is_near(self, params: Tree, anchor: Tree) -> bool:
        return self.family.is_near(params, anchor)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return {**self.family.natural(params, anchor), "count": np.log(params["weights"])}

    def posterior(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        return bayes(*self._log_terms(params, batch))

    def labels(self, params: Tree, batch: Batch) -> Array:
        densities, shares, _ = self._log_terms(params, batch)
        with np.errstate(divide="ignore"):
            return softmax.most_probable(densities, np.log(shares))[0, : batch.n_rows]

    def with_averages(self, params: Tree, statistics: Tree, data: Data) -> Tree:
        if isinstance(self.shares, ConstantShares):
            return params
        return params | {"weights": self.shares.average(params, data)}

    def over(self, data: Data) -> Self:
        return self if isinstance(self.shares, ConstantShares) else replace(self, rows=data)

    def _derived(self, origin: Tree, params: Tree) -> Tree:
        if self.rows is None:
            return super()._derived(origin, params)
        return self.with_averages(params, {}, self.rows)
