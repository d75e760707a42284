"""What the categorical, Bernoulli, binomial and multinomial families share: a family and emission.

Each has "probabilities", in groups that add up to 1, and differs only in how a row is read.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.entries import Entries
from latentia.data.packing import Packed
from latentia.families.base import collapse
from latentia.families.base.emission import Emission
from latentia.families.base.family import Evaluation, Family, Pairs
from latentia.families.base.forms import Diagonal
from latentia.families.base.priors import PriorOptions, dirichlet
from latentia.families.base.simplexes import Simplexes, SimplexParameterisation

LEAST_PROBABILITY = 1e-30
MOST_COORDINATES = 64


@dataclass(frozen=True)
class CountsFamily(Family):
    simplexes: Simplexes
    entries_per_row: float
    n_trials: float = 1.0
    """The trials in one group of outcomes of a typical row."""

    @property
    def size(self) -> int:
        return int(self.simplexes.sizes.sum())

    @property
    def cell_cost(self) -> float:
        return 0.5 + 0.15 * self.entries_per_row

    @property
    def step_cost(self) -> float:
        return 200 + 15.0 * self.size

    @abstractmethod
    def _entries(self, batch: Batch) -> Entries: ...

    def _base(self, batch: Batch) -> Array | None:
        return None

    def entries(self, batch: Batch) -> Entries:
        return batch.derived(self._entries, "entries")

    def _quickest(self, batch: Batch) -> Entries | Packed:
        return self.entries(batch)

    def n_parameters(self, n_components: int) -> int:
        return self.simplexes.n_parameters(n_components)

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return {"probabilities": (n_components, self.size)}

    def unfixed(self) -> Self:
        is_plain = self.simplexes.fixed is None
        return self if is_plain else replace(self, simplexes=replace(self.simplexes, fixed=None))

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        entries = self._quickest(batch)
        with np.errstate(divide="ignore"):
            logs = np.log(params["probabilities"])

        def accumulate(r: Array) -> Tree:
            return {"count": r.sum(axis=-1), "outcome_counts": entries.sum_by_index(r, self.size)}

        return Evaluation(entries.sum_by_row(logs), accumulate, batch.derived(self._base, "base"))

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        counts = self.simplexes.unstuck(statistics["outcome_counts"], params["probabilities"])
        return {"probabilities": self.simplexes.from_counts(counts)}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Smoothed by one average row, since EM is slow to leave a probability of 0."""
        entries = self._quickest(batch)
        overall = entries.sum_by_index(batch.weights.mean(axis=0), self.size) / batch.n_rows
        overall = np.minimum(overall, batch.weights.max())
        counts = entries.sum_by_index(responsibilities, self.size) + overall + overall.mean() / 100
        return {"probabilities": self.simplexes.from_counts(counts)}

    def parameterisation(self, params: Tree) -> Parameterisation:
        return SimplexParameterisation(
            self.simplexes, params["probabilities"], "probabilities", "outcome_counts"
        )

    def _row_scales(self, batch: Batch) -> Array:
        """A factor for each row that makes rows with different totals comparable."""
        return np.ones(batch.values.shape[1])

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """Each group's shares, less their averages, and on the leading axes if they are many."""
        entries, shares = self.entries(batch), batch.weights[0] / batch.weights.sum()
        if len(entries.amounts):  # roots have about the same variance whatever the count
            entries = entries._replace(amounts=np.sqrt(entries.amounts))
        scale = self._row_scales(batch)

        def project(axes: Array) -> Array:
            points = entries.sum_by_row(axes) * scale
            return np.asarray(points - (points @ shares)[:, None])

        if self.size <= MOST_COORDINATES:
            points = project(np.eye(self.size))
        else:
            axes = np.random.default_rng(0).normal(size=(MOST_COORDINATES // 2, self.size))
            for _ in range(2):
                axes = np.linalg.qr(
                    entries.sum_by_index(project(axes) * shares * scale, self.size).T
                )[0].T
            points = project(axes)
        spread = max(float((points**2 @ shares).sum()), 1e-300)
        yield points * np.sqrt(
            min(self.size - len(self.simplexes.sizes), max(len(self.simplexes.sizes), 4)) / spread
        )

    def duplicates(self, params: Tree) -> Pairs:
        angles = 2 * np.sqrt(params["probabilities"] * max(self.entries_per_row, self.n_trials, 1))
        return collapse.duplicates(Diagonal(), {"means": angles, "covariances": np.ones(1)})


N_QUANTILES = 200  # of the rows' totals, which are kept for sampling


@dataclass(frozen=True)
class CountsEmission(Emission):
    is_discrete = True

    def _simplexes(self, sizes: Any, given: list[Array | None]) -> Simplexes:
        """`given` has each group's fixed probabilities, if any."""
        fixed_values, sizes = None, np.array(sizes)
        if known := [values for values in given if values is not None]:
            pairs = zip(given, sizes, strict=True)
            fixed_values = np.hstack(
                [np.full((len(known[0]), n), np.nan) if v is None else v for v, n in pairs]
            )
        return Simplexes(sizes, LEAST_PROBABILITY, fixed_values)

    def prior(self, options: PriorOptions, family: Family, sample: Batch, k: int) -> Prior:
        assert isinstance(family, CountsFamily)
        sizes = family.simplexes.sizes
        return dirichlet(
            family.simplexes,
            np.tile((options.rows / sizes).repeat(sizes), (k, 1)),
            "probabilities",
            "outcome_counts",
        )


def quantiles(totals: Array) -> Array:
    return np.asarray(
        np.nanquantile(totals, (np.arange(N_QUANTILES) + 0.5) / N_QUANTILES, method="nearest")
    )
