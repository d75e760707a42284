"""Variational EM's two steps, as a mixture's.

The engine's parameters are those of q(θ). The E-step is Bayes' rule with each term replaced by its
expected logarithm, and its total, less KL(q(θ) ‖ prior), is the ELBO. So that divergence takes the
place of a log prior, and the M-step is the Gaussian family's own, with the prior's statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, Self

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows
from latentia.data.rows import Rows
from latentia.errors import Infeasible, InputError
from latentia.families.base.family import Family
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import statistics_of
from latentia.models.discrete.posterior import normalise
from latentia.models.mixture.model import MixtureModel
from latentia.models.variational.weights import WeightPrior
from latentia.models.variational.wishart import NormalWishart, cost_of_doubt, gamma_shapes

DOUBTS = "counts", "concentration", "mean_precision", "freedom"  # the leaves that a mixture lacks
NO_GAP = "The ELBO's gap is to the evidence, which is out of reach. result_.history has the bound."


@dataclass(frozen=True, kw_only=True)
class VariationalModel(MixtureModel):
    """Its steps take any number of components up to the prior's. The rest then have no rows."""

    structure: CovarianceStructure
    floorless: Family
    """For the M-step. The prior keeps variances from 0, and a floor would spoil the ascent."""
    weight_prior: WeightPrior
    gaussian_prior: NormalWishart | None
    """None if the posterior was set by hand, which leaves only the E-step."""
    ridge: float = 0.0
    """The variance of imaginary noise on every cell. Both steps allow for it, so neither falls."""

    @property
    def _gaussians(self) -> NormalWishart:
        assert self.gaussian_prior is not None
        return self.gaussian_prior

    def with_prior(self) -> Self:
        return replace(self, prior=partial(_prior, self._gaussians, self.weight_prior))

    def sized(self, n_components: int) -> Self:
        return replace(self, n_components=n_components)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        k = self.n_components
        return super().shapes() | {
            "concentration": (k, self.weight_prior.width),
            "counts": (k,),
            "mean_precision": (k,),
            "freedom": (1 if self.structure.tied else k,),
        }

    def _offsets(self, params: Tree) -> Array:
        """E log p(x, z), less the log-density of x under the expected parameters."""
        offsets = self.weight_prior.expected_logs(params["concentration"])
        return np.asarray(offsets - cost_of_doubt(self.structure, params))

    def _evaluate(self, params: Tree, batch: Batch) -> tuple[Array, Callable[[Array], Tree]]:
        logs, accumulate, _ = self.family.evaluate(params, batch)
        traces = (params["whiteners"] ** 2).sum(axis=tuple(range(-self.structure.form.rank, 0)))
        # They are not passed on as shares, which could all round to 0.
        logs += (self._offsets(params) - self.ridge / 2 * traces)[..., None]
        return logs, accumulate

    def _log_terms(self, params: Tree, batch: Batch) -> tuple[Array, Array, None]:
        return self._evaluate(params, batch)[0], np.ones(params["weights"].shape), None

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        r, accumulate = self._evaluate(params, batch)
        total = normalise(r, np.ones(r.shape[:-1]), batch.weights)
        return self._with_noise(accumulate(r)), total

    def _with_noise(self, statistics: Tree) -> Tree:
        if not self.ridge:
            return statistics
        each = statistics["count"][..., None] * np.full(statistics["sum"].shape[-1], self.ridge)
        noise = self.structure.pool(self.structure.form.from_diagonal(each))
        return tree.add(statistics, {"scatter": noise})

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.certainties(statistics["count"]) | self.floorless.m_step(statistics, params)

    def certainties(self, counts: Array) -> Tree:
        """The leaves that follow from the components' counts alone."""
        own, d = self._gaussians.certainties(counts), len(self._gaussians.mean)
        concentration = self.weight_prior.posterior(counts)
        each = concentration, own["mean_precision"], gamma_shapes(self.structure, d, own["freedom"])
        # Extrapolation takes a dying component a little below no rows, which is still a posterior.
        if not all(leaf.min() > 0 for leaf in each):
            raise Infeasible("a negative count")
        weights = self.weight_prior.means(concentration)
        return own | {"weights": weights, "concentration": concentration, "counts": counts}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """The largest come first, as the stick-breaking prior prefers."""
        order = np.argsort(-responsibilities.sum(axis=-1), stable=True)
        stack = np.indices(order.shape, sparse=True)[:-1]
        counts = (r := responsibilities[*stack, order]).sum(axis=-1)
        own = self.floorless.estimate(batch, r)
        scatter = self.structure.pool(self.structure.form.spread(counts)) * own["covariances"]
        statistics = self._with_noise(statistics_of(counts, np.zeros(own["means"].shape), scatter))
        return self.m_step(tree.add(statistics, self._gaussians.statistics(own["means"])), own)

    def rearranged(self, params: Tree, order: Array, n_empty: int = 0) -> Tree:
        """The components in `order`, and then `n_empty` more at their prior."""
        gaussians = {
            name: params[name]
            if self.structure.tied and name != "means"
            else np.concatenate([params[name][order], *[empty] * n_empty])
            for name, empty in self._gaussians.as_component.items()
        }
        return gaussians | self.certainties(np.r_[params["counts"][order], np.zeros(n_empty)])

    def extrapolated(self, params: Tree, previous: Tree, share: float) -> Tree:
        return params | self.family.extrapolated(params, previous, share)

    def natural(self, params: Tree, anchor: Tree) -> Tree:
        return self.family.natural(params, anchor) | {"count": self._offsets(params)}

    def degeneracy_penalty(self, params: Tree, data: AnyRows) -> Array:
        return np.zeros(())

    def q(self, params: Tree, statistics: Tree, anchor: Tree, data: Rows) -> NoReturn:
        raise InputError(NO_GAP)


def _prior(gaussians: NormalWishart, weights: WeightPrior, params: Tree) -> tuple[Tree, Array]:
    statistics = gaussians.statistics(params["means"])
    of_weights = weights.divergence(params["concentration"])
    return statistics, -gaussians.divergence(params, statistics) - of_weights
