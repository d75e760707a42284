"""What is said of a variational mixture."""

from collections.abc import Iterator
from typing import Any

from latentia.core import text
from latentia.inference.uncertainty import Uncertainty
from latentia.models.mixture.description import GaussianMixtureDescription


class VariationalDescription(GaussianMixtureDescription):
    def title(self) -> str:
        size = f"{len(self._structure.in_use)} of {self._size}"
        return f"Bayesian Gaussian mixture: {size}, {self._gaussian.covariance_type} covariance"

    def notes(self, errors: Uncertainty | None) -> Iterator[str]:
        yield from super().notes(errors)
        if n_removed := self._structure.n_components - len(self._structure.in_use):
            yield f"Not needed, and left at the prior: {text.count(n_removed, 'component')}."
        elif self._structure.n_components > 1:
            yield "Every component is in use, so the data may support more. Allow more to see."

    def record(self) -> dict[str, Any]:
        return super().record() | {"in_use": self._structure.in_use}
