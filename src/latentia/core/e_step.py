"""The task of an ordinary pass."""

from typing import Any, NamedTuple

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree


class EStep(NamedTuple):
    """It shows its model and parameters, so that data with its own way to those sums can use it."""

    model: EMModel
    params: Tree

    def __call__(self, batch: Any) -> tuple[Tree, Array]:
        return self.model.e_step(self.params, batch)
