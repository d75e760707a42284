"""The structures of factor analysis and of probabilistic PCA."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level
from latentia.engine.problem import Problem
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings, check_choice
from latentia.families.base.emission import Emission
from latentia.families.factors.emission import FactorAnalysisEmission
from latentia.families.factors.rotations import ROTATIONS
from latentia.models.common.emissions import Emissions
from latentia.models.common.estimation import fit_families
from latentia.models.common.limits import check_size
from latentia.models.common.structure import FamilyStructure
from latentia.models.description import Description
from latentia.models.factor.description import FactorDescription
from latentia.models.factor.model import FactorModel
from latentia.models.structure import Coded, Fitted, Spec, Start


class FactorStructure(FamilyStructure[FactorModel]):
    name, command_name, noun = "FactorAnalysis", "factor", "factor"
    options = {"n_components": 1, "rotation": None}
    accepts = frozenset({"sample_weight", "checkpoint"})
    shared_noise: ClassVar[bool] = False

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        return fit_families(cls, inputs, spec, settings, start)

    @classmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        table, n_factors = inputs.table, spec["n_components"]
        n_factors = table.n_columns if n_factors is None and not cls.shared_noise else n_factors
        check_size(table.n_rows, n_factors)
        return cls._planned(inputs, cls._emissions(table.keys, int(n_factors), spec["rotation"]))

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        keys = tuple(keys or range(known.size("mean")))
        return cls(keys=keys, emissions=cls._emissions(keys, 1, spec["rotation"]))

    @classmethod
    def _emissions(cls, keys: Sequence[Key], n_factors: int, rotation: str | None) -> Emissions:
        if rotation is not None:
            check_choice("rotation", rotation, ROTATIONS)
        emission = cls.make_emission(
            "factor_analysis",
            columns=tuple(range(len(keys))),
            keys=tuple(keys),
            options={
                "n_factors": n_factors,
                "shared_noise": cls.shared_noise,
                "rotation": rotation,
            },
        )
        return Emissions((emission,))

    @staticmethod
    def make_emission(family: str, **fields: Any) -> Emission:
        return FactorAnalysisEmission(family, **fields)

    @property
    def _emission(self) -> FactorAnalysisEmission:
        return cast(FactorAnalysisEmission, self.emissions.first)

    def build(self) -> FactorModel:
        return FactorModel(family=self._emission.build())

    @property
    def n_components(self) -> int:
        return self._emission.n_factors

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        return sum((n_columns - q) ** 2 >= n_columns + q for q in range(1, n_columns))

    def condensed(self, rows: AnyRows, summary: Callable[[], ColumnSummary]) -> AnyRows:
        """One Gaussian needs only the mean and the covariance matrix of complete rows."""
        if (table := (columns := summary()).condensed()) is None:
            return columns.rows
        few = self.rows(Inputs(table), reused=True)
        few.standardiser = columns.standardiser()
        return few

    def pass_cost(self, n_rows: int, has_gaps: bool) -> float:
        return super().pass_cost(n_rows if has_gaps else 2 * len(self.keys), has_gaps)

    def completed(self, given: Tree, problem: Problem[Any], settings: Settings) -> Tree:
        """`given` holds the noise's "variances"."""
        model: FactorModel = problem.model
        return model.start_with(given["variances"], first_sample(problem).block())

    def scores(self, inputs: Inputs) -> Array:
        """The factors' posterior means, rotated as the loadings are."""
        back = np.linalg.inv(self._emission.turn(self.params, 0))
        out = np.empty((inputs.table.n_rows, self.n_components))
        return self.map(lambda model: lambda *own: back @ model.scores(*own), inputs, out)

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        return {f"factor_{f}": own for f, own in enumerate(self.scores(inputs).T)}

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return FactorDescription(fit, inputs)


class PPCAStructure(FactorStructure):
    name, command_name, shared_noise = "PPCA", "ppca", True

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        return n_columns - 1

    def has_one_maximum(self, has_gaps: bool) -> bool:
        return not has_gaps
