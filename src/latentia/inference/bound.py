"""The lower bound: log-likelihood = ELBO + KL = Q - R."""

from dataclasses import dataclass

from latentia.core.protocols import InferableModel
from latentia.engine.problem import Point, Problem


@dataclass(frozen=True)
class Decomposition:
    """The log-likelihood at parameters θ, split by a posterior Q taken at other parameters.

    `lt.decompose` and `Fit.half_steps` return it. All are totals in nats. If a model's `q` leaves
    out constants, `q`, `r` and `entropy` are off by them, and the rest are not.

    Attributes
    ----------
    log_likelihood : float
        At θ. It is `elbo + kl`, and also `q - r`.
    elbo : float
        The evidence lower bound.
    q : float
        The expected log p(x, z; θ) under Q.
    log_prior : float
        At θ. Under a prior, EM raises the sum of this and the bound.

    Examples
    --------
    The bound touches the log-likelihood where Q is θ's own posterior:

    >>> import latentia as lt
    >>> masses = lt.datasets.penguins().select("body_mass_g")
    >>> model = lt.GaussianMixture(2).fit(masses)
    >>> lt.decompose(model, model, masses).kl
    0.0
    """

    log_likelihood: float
    elbo: float
    q: float
    log_prior: float = 0.0

    @property
    def kl(self) -> float:
        """The divergence from Q to θ's own posterior: the log-likelihood less the bound."""
        return self.log_likelihood - self.elbo

    @property
    def r(self) -> float:
        """The expected log p(z | x; θ) under Q."""
        return self.q - self.log_likelihood

    @property
    def entropy(self) -> float:
        """The entropy of Q."""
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
