"""A mixture of any family within each state of a chain."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
lazy from scipy.special import ndtri

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.family import Evaluation, Pairs
from latentia.families.base.wrapper import WithChoices
from latentia.kernels import softmax

_UNWEIGHTED = np.empty((0, 0))


@dataclass(frozen=True)
class Nested(WithChoices):
    """What a structure takes for components are the states.

    The inner family has all the components of the first state, then those of the next.
    """

    name, counted = "mix_weights", "mix_counts"

    @property
    def n_mix(self) -> int:
        return int(self.simplexes.sizes[0])

    @property
    def rows_needed(self) -> int:
        return self.n_mix * self.inner.rows_needed

    @property
    def cell_cost(self) -> float:
        return 1 + self.n_mix * (1 + self.inner.cell_cost)

    @property
    def step_cost(self) -> float:
        return 100 + self.n_mix * self.inner.step_cost

    def n_parameters(self, n_components: int) -> int:
        of_weights = self.simplexes.n_parameters(n_components)
        return self.inner.n_parameters(n_components * self.n_mix) + of_weights

    def names(self, states: Iterable[str]) -> list[str]:
        """Of all the components."""
        return [f"{state}:{j}" for state in states for j in range(self.n_mix)]

    def by_state(self, lines: Array) -> Array:
        """From (…, components, rows) to (…, states, n_mix, rows)."""
        return lines.reshape(*lines.shape[:-2], -1, self.n_mix, lines.shape[-1])

    def spread(self, params: Tree, of_states: Array) -> Array:
        """From (…, states) to each component's part of that."""
        return np.reshape(of_states[..., None] * params[self.name], (*of_states.shape[:-1], -1))

    def within(self, params: Tree, batch: Batch) -> Array:
        """Each component's probability given its state and the row: (…, components, padded)."""
        return self._bayes(params, self.inner.evaluate(params, batch).log_densities)[0]

    def _bayes(self, params: Tree, densities: Array) -> tuple[Array, Array]:
        """`within`, and the states' log-densities."""
        weights, length = params[self.name], densities.shape[-1]
        lines = np.ascontiguousarray(densities).reshape(-1, length)
        scores = np.empty((weights.size // self.n_mix, length))
        softmax.normalise(lines, weights.reshape(-1, self.n_mix).copy(), _UNWEIGHTED, scores)
        return lines.reshape(densities.shape), scores.reshape(*weights.shape[:-1], length)

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        densities, of_components, base = self.inner.evaluate(params, batch)
        within, densities = self._bayes(params, densities)

        def accumulate(r: Array) -> Tree:
            statistics = of_components(
                (self.by_state(within) * r[..., None, :]).reshape(within.shape)
            )
            counts = statistics["count"].reshape(*r.shape[:-1], self.n_mix)
            return statistics | {self.counted: counts, "count": counts.sum(axis=-1)}

        return Evaluation(densities, accumulate, base)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Each state's rows are cut into equal slices, across the direction of most spread."""
        points = next(self.inner.coordinates(batch))
        shares = responsibilities + 1e-200
        shares /= shares.sum(axis=-1, keepdims=True)
        axes = np.cos(np.arange(len(points))) + np.zeros((*shares.shape[:-1], 1))
        for _ in range(4):  # of the power method
            along = axes @ points
            along -= np.vecdot(shares, along)[..., None]
            along /= np.sqrt(np.vecdot(shares, along**2) + 1e-20)[..., None]
            axes = (shares * along) @ points.T
        centres = ndtri((np.arange(self.n_mix)[:, None] + 0.5) / self.n_mix)
        slices = np.exp(-self.n_mix * (along.clip(-3, 3)[..., None, :] - centres) ** 2) + 1e-100
        slices *= (responsibilities / slices.sum(axis=-2))[..., None, :]
        return self.from_components(batch, slices.reshape(*shares.shape[:-2], -1, shares.shape[-1]))

    def from_components(self, batch: Batch, responsibilities: Array) -> Tree:
        """As `estimate`, for the responsibilities of the inner components."""
        counts = self.by_state(responsibilities).sum(axis=-1) + 0.1 * batch.weights.max()
        own = {self.name: self.simplexes.from_counts(counts)}
        return self.inner.estimate(batch, responsibilities) | own

    def duplicates(self, params: Tree) -> Pairs:
        """States whose components all have a twin of the same weight in the other."""
        weights, m = params[self.name].ravel(), self.n_mix
        twins = np.zeros((len(weights), len(weights)), bool)
        for a, b in self.inner.duplicates(params):
            twins[a, b] = abs(weights[a] - weights[b]) < 0.01
        blocks = twins.reshape(-1, m, len(weights) // m, m)
        are_same = blocks.any(axis=3).all(axis=1) & blocks.any(axis=1).all(axis=2)
        return {pair for pair in combinations(range(len(are_same)), 2) if are_same[pair]}

    def inner_gains(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        """The `spurious_gain` of each component, as (…, states, n_mix)."""
        each = self.spread(params, shares), self.spread(params, n_rows.clip(0, 1e300))
        return self.inner.spurious_gain(params, *each).reshape(params[self.name].shape)

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        gains = self.inner_gains(params, shares, n_rows)
        total = np.nansum(gains * params[self.name], axis=-1)
        return np.where(np.isnan(gains).all(axis=-1), np.nan, total)
