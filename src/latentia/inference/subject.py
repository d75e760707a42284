"""What inference needs to know about a fit, whatever its model."""

from collections.abc import Mapping
from typing import Any, Protocol

from latentia.constraints import Constraint
from latentia.protocols import InferableModel, ResamplableData
from latentia.tree import Tree


class Subject(Protocol):
    @property
    def constraints(self) -> Mapping[str, Constraint]:
        """On the estimates as they are published."""

    @property
    def n_jobs(self) -> int | None: ...

    def whole(self, data: Any) -> tuple[InferableModel, ResamplableData]:
        """For evaluating the parameters that the user sees."""

    def fitted(self, data: Any, params: Tree) -> tuple[InferableModel, ResamplableData, Tree]:
        """The model, rows and parameters that the engine climbed, from the user's."""

    def publish(self, params: Tree) -> Tree:
        """Estimates, named and shaped as the user knows them, from the engine's parameters."""
