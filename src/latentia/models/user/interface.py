"""The base classes of a user's own model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from latentia.core.constraints import Constraint
from latentia.inference.posterior import Posterior
from latentia.models.user.latents import Continuous, Discrete

type Values = dict[str, Any]


class Model:
    """A model whose E-step you know. Parameters and statistics are dicts of arrays or floats.

    Write `initialize` and `e_step`, and at least one of `m_step` and `q`.
    """

    constraints: ClassVar[Mapping[str, Constraint]] = {}
    """For each parameter that is not free to take any real value."""
    rowwise: bool = False
    """Whether the data is independent rows, which may be split among threads and resampled."""

    def initialize(self, data: Any, rng: np.random.Generator) -> Values:
        """Starting parameters. Draw on `rng` to get several starts."""
        raise NotImplementedError

    def e_step(self, params: Values, data: Any) -> tuple[Values, float]:
        """The expected statistics, and the log-likelihood at `params`. Both add over rows."""
        raise NotImplementedError

    def m_step(self, statistics: Values, params: Values) -> Values:
        """Parameters that raise Q. Any that it leaves out are found numerically, from `q`."""
        return {}

    def q(self, params: Values, statistics: Values) -> float:
        """The expected log p(x, z; params), under the posterior that gave `statistics`."""
        raise NotImplementedError

    def align(self, params: Values, reference: Values) -> Values:
        """Relabel a bootstrap refit to match `reference`, from which it was started."""
        return params


class JointModel(Model):
    """A model of which you know only log p(x, z; θ). Write `initialize` and `log_joint`."""

    latent: Discrete | Continuous

    def log_joint(self, params: Values, data: Any, z: Any) -> Any:
        """One value for each row. `z` is an int if discrete, and otherwise an array of rows."""
        raise NotImplementedError

    def posterior(self, params: Values, data: Any) -> Posterior:
        return self.latent.posterior(lambda z: self.log_joint(params, data, z), data)

    def e_step(self, params: Values, data: Any) -> tuple[Values, float]:
        posterior = self.posterior(params, data)
        # Lists add by joining, so these statistics add over rows like any others.
        return {"parts": [(data, posterior)]}, float(posterior.row_scores.sum())

    def q(self, params: Values, statistics: Values) -> float:
        total = 0.0
        for data, posterior in statistics["parts"]:
            for z, weights in zip(posterior.points, posterior.weights, strict=True):
                total += weights @ np.where(weights > 0, self.log_joint(params, data, z), 0.0)
        return total


def defines(model: Model, method: str) -> bool:
    return getattr(getattr(model, method), "__func__", None) is not getattr(Model, method)
