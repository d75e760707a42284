"""The lower bound: log-likelihood = ELBO + KL = Q - R."""

from dataclasses import dataclass

from latentia.engine.problem import Point
from latentia.protocols import InferableModel


@dataclass(frozen=True)
class Decomposition:
    """Totals in nats, for parameters θ and a posterior Q that was taken at other parameters.

    If a model's `q` leaves out constants, `q`, `r` and `entropy` are off by them. The rest are not.
    """

    log_likelihood: float
    elbo: float
    q: float
    """The expected log p(x, z; θ) under Q."""

    @property
    def kl(self) -> float:
        """From Q to θ's own posterior: the gap between the bound and the log-likelihood."""
        return self.log_likelihood - self.elbo

    @property
    def r(self) -> float:
        """The expected log p(z | x; θ) under Q."""
        return self.q - self.log_likelihood

    @property
    def entropy(self) -> float:
        """Of Q."""
        return self.elbo - self.q

    def __repr__(self) -> str:
        names = "log_likelihood", "elbo", "kl", "q", "r", "entropy"
        return f"Decomposition({', '.join(f'{n}={getattr(self, n):z.4f}' for n in names)})"


def bound(model: InferableModel, current: Point, previous: Point) -> Decomposition:
    """The bound touches the log-likelihood at `previous`, and from there rises as Q does."""
    q, touching = (
        model.q(p.params, previous.statistics, previous.params) for p in (current, previous)
    )
    return Decomposition(current.log_likelihood, previous.log_likelihood + (q - touching), q)
