"""The Bernoulli family: columns of 0 and 1, fitted as categories and reported as binomial."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.families.base.cells import finite, require
from latentia.families.base.product import BoundFamily
from latentia.families.binomial import BinomialEmission
from latentia.families.categorical import CategoricalFamily


@dataclass(frozen=True)
class BernoulliEmission(BinomialEmission):
    """A batch has the columns as they are, and takes them as codes."""

    @property
    def width(self) -> int:
        return self.d

    def as_requested(self, table: Table, covariance_type: str) -> Self:
        return self.with_options(trials=1)

    def _trials_in(self, batch: Batch) -> Array:
        return np.ones(batch.values.shape)

    def draw(
        self, params: Tree, batch: Batch, components: Array, rng: np.random.Generator
    ) -> Array:
        chances = params["probabilities"][:, 1::2].T.take(components, axis=1)
        return np.asarray(rng.random(chances.shape) < chances, float)

    def encode(self, values: Table, inputs: Inputs) -> Table:
        cells = finite(values)
        require(values, cells, (cells == 0) | (cells == 1), self.family, "0 and 1")
        return values

    def bind(self, columns: range, fixed: Tree, has_prior: bool) -> BoundFamily:
        return BoundFamily(CategoricalFamily(self._pairs(fixed), self.d), columns)


FAMILY = BernoulliEmission
