"""A Gaussian mixture's fit, as inference sees it."""

from dataclasses import dataclass
from typing import Any

from latentia.constraints import Constraint, positive, positive_definite, simplex
from latentia.data.rows import Rows
from latentia.data.table import Table, matching
from latentia.families.subspace import Subspace, restrict
from latentia.fitting.density import bare_model, family_of, rows_for
from latentia.fitting.shapes import to_public
from latentia.models.mixture import Mixture
from latentia.tree import Tree


@dataclass(frozen=True)
class GaussianSubject:
    covariance_type: str
    model: Mixture
    space: Subspace | None
    """If columns were dropped."""
    names: tuple[str, ...] | None
    n_jobs: int | None

    @property
    def constraints(self) -> dict[str, Constraint]:
        correlated = family_of(self.model).structure.correlated
        return {"weights": simplex, "covariances": positive_definite if correlated else positive}

    @property
    def _n_columns(self) -> int:
        return len(self.space.centre) if self.space else family_of(self.model).n_columns

    @property
    def _whole_model(self) -> Mixture:
        return bare_model(self.covariance_type, self.model.n_components, self._n_columns)

    def _table(self, data: Any) -> Table:
        return matching(data, self.names, self._n_columns, "the fit")

    def whole(self, data: Any) -> tuple[Mixture, Rows]:
        return self._whole_model, rows_for(self.model, self._table(data))

    def fitted(self, data: Any, params: Tree) -> tuple[Mixture, Rows, Tree]:
        table = self._table(data)
        if self.space:
            table, params = (
                table.select(self.space.kept.tolist()),
                restrict(params, self.space.kept),
            )
        return self.model, rows_for(self.model, table), params

    def embed(self, params: Tree) -> Tree:
        return self.space.embed(params, family_of(self._whole_model).form) if self.space else params

    def publish(self, params: Tree) -> Tree:
        params = self.embed(params)
        covariances = to_public(params["covariances"], self.covariance_type, *params["means"].shape)
        return {"weights": params["weights"], "means": params["means"], "covariances": covariances}
