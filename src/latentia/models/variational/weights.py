"""The priors on a mixture's weights, and the posteriors of the same form.

A posterior is its "concentration", as (…, components, `width`). It may have fewer components than
the prior. The others come last, and have no rows.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import digamma, gammaln

from latentia.core.tree import Array
from latentia.models.discrete.posterior import shares_of


@dataclass(frozen=True)
class DirichletWeights:
    concentration: float
    size: int
    width = 1

    def posterior(self, counts: Array) -> Array:
        return (self.concentration + counts)[..., None]

    def _absent(self, posterior: Array) -> float:
        return self.concentration * (self.size - int(posterior.shape[-2]))

    def expected_logs(self, posterior: Array) -> Array:
        total = posterior.sum(axis=-2) + self._absent(posterior)
        return np.asarray(digamma(posterior[..., 0]) - digamma(total))

    def means(self, posterior: Array) -> Array:
        return shares_of(posterior[..., 0])

    def divergence(self, posterior: Array) -> Array:
        """KL(posterior ‖ prior)."""
        own, prior = posterior[..., 0], self.concentration
        each = (own - prior) * self.expected_logs(posterior) - gammaln(own) + gammaln(prior)
        total = own.sum(axis=-1) + self._absent(posterior)
        return np.asarray(each.sum(axis=-1) + gammaln(total) - gammaln(prior * self.size))

    def with_means(self, shares: Array, total: float) -> Array:
        """A posterior that is worth `total` rows."""
        return total * shares[:, None]


@dataclass(frozen=True)
class StickBreaking:
    """Each component takes a Beta(1, `concentration`) share of what those before it have left."""

    concentration: float
    size: int
    width = 2

    def posterior(self, counts: Array) -> Array:
        return np.stack([1 + counts, self.concentration + _later(counts)], axis=-1)

    def expected_logs(self, posterior: Array) -> Array:
        return _broken(_log_shares(posterior))

    def means(self, posterior: Array) -> Array:
        logs = _broken(np.log(posterior / posterior.sum(axis=-1, keepdims=True)))
        return shares_of(np.exp(logs))

    def divergence(self, posterior: Array) -> Array:
        """KL(posterior ‖ prior)."""
        each = (posterior - [1, self.concentration]) * _log_shares(posterior) - gammaln(posterior)
        sticks = each.sum(axis=-1) + gammaln(posterior.sum(axis=-1)) - np.log(self.concentration)
        return np.asarray(sticks.sum(axis=-1))

    def with_means(self, shares: Array, total: float) -> Array:
        """A posterior that is worth `total` rows."""
        return np.stack([total * shares, self.concentration + _later(total * shares)], axis=-1)


def _later(counts: Array) -> Array:
    """For each component, the sum over those after it."""
    later = np.zeros(counts.shape)
    later[..., :-1] = counts[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return later


def _log_shares(posterior: Array) -> Array:
    """The expected logs of the shares that each stick takes and leaves."""
    return np.asarray(digamma(posterior) - digamma(posterior.sum(axis=-1, keepdims=True)))


def _broken(logs: Array) -> Array:
    """The log-weights, from the logs of what each stick takes and leaves."""
    weights = logs[..., 0].copy()
    weights[..., 1:] += logs[..., :-1, 1].cumsum(axis=-1)
    return weights


type WeightPrior = DirichletWeights | StickBreaking

WEIGHT_PRIORS: dict[str, type[WeightPrior]] = {
    "dirichlet_process": StickBreaking,
    "dirichlet_distribution": DirichletWeights,
}
