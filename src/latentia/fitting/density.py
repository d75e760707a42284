"""A Gaussian mixture with its parameters set: labels, probabilities, scores and draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.data.tiles import Tile
from latentia.engine.reduce import open_workers
from latentia.families.gaussian import STRUCTURES, Gaussian
from latentia.families.subspace import restrict
from latentia.models.mixture import Mixture
from latentia.tree import Array, Tree


def rows_for(model: Mixture, table: Table, *, reused: bool = True) -> Rows:
    return Rows(table, partial(model.tile_rows, n_columns=table.n_columns), reused=reused)


def family_of(model: Mixture) -> Gaussian:
    assert isinstance(model.family, Gaussian)
    return model.family


def bare_model(covariance_type: str, n_components: int, n_columns: int) -> Mixture:
    """A model with no floor, which can evaluate parameters but should not fit them."""
    return Mixture(Gaussian(STRUCTURES[covariance_type], np.zeros(n_columns)), n_components)


@dataclass(frozen=True)
class GaussianDensity:
    covariance_type: str
    params: Tree
    informative: Array
    """The columns that tell components apart: all but the constant and collinear ones."""
    n_jobs: int | None = None

    @property
    def model(self) -> Mixture:
        return bare_model(self.covariance_type, *self.params["means"].shape)

    def covariances_of(self, columns: list[int]) -> Array:
        """(components, columns, columns), whatever the structure."""
        covariances, size = self.params["covariances"][:, columns], len(columns)
        matrices = (
            covariances[..., columns]
            if covariances.ndim == 3
            else covariances[..., None] * np.eye(size)
        )
        return np.broadcast_to(matrices, (len(self.params["means"]), size, size))

    def deviations(self) -> Array:
        """(components, columns)"""
        covariances = self.params["covariances"]
        variances = covariances.diagonal(0, 1, 2) if covariances.ndim == 3 else covariances
        return np.broadcast_to(np.sqrt(variances), self.params["means"].shape)

    def labels(self, table: Table) -> Array:
        return self._classify(Mixture.labels, table, np.empty(table.n_rows, np.int64))

    def probabilities(self, table: Table) -> Array:
        out = np.empty((table.n_rows, len(self.params["weights"])))
        return self._classify(Mixture.probabilities, table, out)

    def score_rows(self, table: Table) -> Array:
        return self._map(Mixture.score_rows, table, np.empty(table.n_rows))

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows and their components, in order of component."""
        weights, means, whiteners = (self.params[n] for n in ("weights", "means", "whiteners"))
        labels = np.repeat(
            np.arange(len(weights)), rng.multinomial(n_rows, weights / weights.sum())
        )
        rows = rng.standard_normal((n_rows, means.shape[1]))
        factors = np.linalg.inv(whiteners) if whiteners.ndim == 3 else 1 / whiteners
        for k, part in enumerate(np.split(rows, np.searchsorted(labels, range(1, len(weights))))):
            factor = factors[k % len(factors)]
            part[:] = means[k] + (part @ factor.T if factor.ndim == 2 else part * factor)
        return rows, labels

    def _classify(self, job: "_Job", table: Table, out: Array) -> Array:
        """A row far off a dropped column would swamp the others' evidence, so leave those out."""
        kept = self.informative
        if len(kept) == table.n_columns:
            return self._map(job, table, out)
        rows = rows_for(self.model, table, reused=False)
        for index in range(rows.n_tiles):  # reading checks the dropped columns too
            rows.tile(index)
        inner = GaussianDensity(
            self.covariance_type, restrict(self.params, kept), kept, self.n_jobs
        )
        return inner._map(job, table.select(kept.tolist()), out)

    def _map(self, job: "_Job", table: Table, out: Array) -> Array:
        model = self.model
        rows = rows_for(model, table, reused=False)

        def fill(index: int) -> None:
            out[rows.span(index)] = job(model, self.params, rows.tile(index)).T

        if rows.n_tiles == 1:
            fill(0)
        else:
            with open_workers(self.n_jobs) as workers:
                workers.map(fill, rows.n_tiles)
        return out


_Job = Callable[[Mixture, Tree, Tile], Array]
