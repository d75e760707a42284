"""What inference needs to know about a fit, whatever its model."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from latentia.core.constraints import Constraint
from latentia.core.protocols import InferableModel, ResamplableData
from latentia.core.tree import Array, Tree
from latentia.inference.posterior import Posterior


class InferenceTarget(Protocol):
    @property
    def constraints(self) -> Mapping[str, Constraint]:
        """On the estimates as they are published."""

    @property
    def n_jobs(self) -> int | None: ...

    def bind(
        self, data: Any, own: Any = None, by_row: bool = True
    ) -> tuple[InferableModel, ResamplableData]:
        """The model and the rows for `data`. `own` is the data that was fitted, if it is known.

        Unless `by_row`, the rows need only give the same sums.
        """

    def by_design(self, data: Any) -> Callable[[Callable[[Any], Array]], Array] | None:
        """If `data` has clusters or strata: from a batch's scores to their total's covariance."""

    @property
    def n_parameters(self) -> int: ...

    def count_units(self, data: Any) -> float:
        """BIC's n, for the data that was fitted."""

    def joint_posterior(self, params: Tree, data: Any, subjects: Any = None) -> Posterior:
        """Of the hidden variable of each row, where the model is given by log p(x, z)."""

    def publish(self, params: Tree) -> Tree:
        """Estimates, named and shaped as the user knows them, from the engine's parameters."""
