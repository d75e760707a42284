"""A mixture's unconstrained coordinates: log-odds on its largest share, then the family's."""

import numpy as np

from latentia.constraints import simplex
from latentia.families.family import Family
from latentia.models.posterior import shares_of
from latentia.tree import Array, Tree


class MixtureChart:
    def __init__(self, family: Family, origin: Tree) -> None:
        self._inner, self._order = family.chart(origin), np.argsort(origin["weights"])
        self.unit_free = np.True_

    def free(self, params: Tree) -> Array:
        return np.append(simplex.to_free(params["weights"][self._order]), self._inner.free(params))

    def params(self, free: Array, near: Array | None = None) -> Tree:
        shares = np.empty(k := len(self._order))
        shares[self._order] = simplex.from_free(free[: k - 1], (k,))
        return {**self._inner.params(free[k - 1 :]), "weights": shares_of(shares)}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        counts, shares = statistics["count"][self._order], params["weights"][self._order]
        expected = counts.sum() * shares
        gradient, curvature = self._inner.slope(params, statistics)
        own_curvature = np.maximum(expected, counts) * np.maximum(1 - shares, 1e-16)
        return np.r_[(counts - expected)[:-1], gradient], np.r_[own_curvature[:-1], curvature]
