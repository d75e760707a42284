"""The lower bound: log-likelihood = ELBO + KL = Q - R."""

from dataclasses import dataclass

from latentia.core.protocols import InferableModel
from latentia.engine.problem import Point, Problem


@dataclass(frozen=True)
class Decomposition:
    """Totals in nats, for parameters θ and a posterior Q that was taken at other parameters.

    If a model's `q` leaves out constants, `q`, `r` and `entropy` are off by them. The rest are not.
    """

    log_likelihood: float
    elbo: float
    q: float
    """The expected log p(x, z; θ) under Q."""
    log_prior: float = 0.0
    """At θ. Under a prior, EM raises the sum of this and the bound."""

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


def bound(problem: Problem[InferableModel], current: Point, previous: Point) -> Decomposition:
    """The bound touches the log-likelihood at `previous`, and from there rises as Q does."""
    model, both = problem.model, (current, previous)
    q, touching = (
        model.q(p.params, previous.statistics, previous.params, problem.data) for p in both
    )
    log_priors = [float(model.prior(p.params)[1]) if model.prior else 0.0 for p in both]
    now, then = (
        p.log_likelihood - log_prior for p, log_prior in zip(both, log_priors, strict=True)
    )
    return Decomposition(now, then + (q - touching), q, log_priors[0])
