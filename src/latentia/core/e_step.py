"""The task of an ordinary pass."""

from dataclasses import dataclass
from typing import Any

from latentia.core.protocols import EMModel
from latentia.core.tree import Array, Tree


@dataclass(frozen=True, slots=True)
class EStep:
    """It shows its model and parameters, so that data with its own way to those sums can use it."""

    model: EMModel
    params: Tree

    def __call__(self, batch: Any) -> tuple[Tree, Array]:
        return self.model.e_step(self.params, batch)
