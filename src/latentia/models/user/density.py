"""log p(x, z) of some units at fixed parameters, as a function of z."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentia.core.tree import Array
from latentia.data.user_units import RowUnits
from latentia.errors import ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.laplace import Peaks, by_differences


@dataclass(frozen=True)
class Density:
    of_rows: Callable[[Any], Any]
    """From z, spread over the rows, to each row's part of its unit's log-density."""
    units: RowUnits
    choice: int | None = None
    """The discrete part of a z that has both kinds."""
    memo: dict[Hashable, Any] | None = None
    """Where the peaks are kept, to start the next search for them."""

    def given(self, choice: int) -> Self:
        return replace(self, choice=choice)

    def whole(self, z: Any) -> Any:
        return self.units.spread(z if self.choice is None else (self.choice, z))

    def __call__(self, z: Any) -> Array:
        values = np.asarray(self.of_rows(whole := self.whole(z)), float)
        each = whole[1] if isinstance(whole, tuple) else whole
        if values.ndim != 1 or (np.ndim(each) and len(values) != len(each)):
            raise ModelError(
                f"log_joint must return one value for each row, not shape {values.shape}."
            )
        return self.units.gathered(values)

    def expected(self, posterior: Posterior) -> float:
        """Its mean under `posterior`, added over the units: EM's Q."""
        pairs = zip(posterior.points, posterior.weights, strict=True)
        return float(sum(self.units.total(np.where(w > 0, w * self(z), 0)) for z, w in pairs))

    def height(self, z: Array) -> Array:
        """For a continuous z of shape (units, dim), which may be out of the model's range."""
        values = self(z[:, 0] if z.shape[1] == 1 else z)
        return np.where(np.isnan(values), -np.inf, values)

    def slopes(self, at: Peaks) -> tuple[Array, Array, Array]:
        """See `latentia.models.user.laplace.Slopes`."""
        return by_differences(self.height, at)


def row_terms(model: Any, params: Any, data: Any, z: Any, repeats: Any) -> Any:
    """Each row of a subject has log p(z) in its `log_joint`, and the subject must have it once."""
    terms = model.log_joint(params, data, z)
    if repeats is None:
        return terms
    xp, own = repeats.__array_namespace__(), model.log_latent(params, data, z)
    return terms - repeats * xp.where(xp.isfinite(own), own, 0)
