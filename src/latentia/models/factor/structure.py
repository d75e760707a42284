"""The structures of factor analysis and of probabilistic PCA."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, NotRequired, Self, cast

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.reduce import open_workers
from latentia.core.tree import Array, Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level
from latentia.engine.problem import Problem
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings, check_choice, generator
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.families.base.emission import Emission
from latentia.families.factors.emission import FactorAnalysisEmission
from latentia.families.factors.rotations import ROTATIONS
from latentia.models.common.emissions import Emissions
from latentia.models.common.estimation import fit_families
from latentia.models.common.limits import check_size
from latentia.models.common.records import FamilyRecord
from latentia.models.common.structure import FamilyStructure
from latentia.models.description import Description
from latentia.models.factor.baselines import Baselines
from latentia.models.factor.description import FactorDescription
from latentia.models.factor.goodness import Goodness, bartlett_size, degrees_of_freedom
from latentia.models.factor.model import FactorModel
from latentia.models.factor.scree import scree
from latentia.models.structure import Coded, Fitted, OwnFamilies, Spec, Start

QUICK_TEST = 2e10  # rows × columns², up to which a summary works out χ² unasked
GAPS_COST = 200  # how much dearer that is by EM


class FactorRecord(FamilyRecord):
    baselines: NotRequired[tuple[float, float]]


@dataclass(frozen=True, kw_only=True, eq=False)
class FactorStructure(FamilyStructure[FactorModel]):
    name, command_name, noun = "FactorAnalysis", "factor", "factor"
    options = {"n_components": 1, "rotation": None}
    accepts = frozenset({"sample_weight", "checkpoint"})
    shared_noise: ClassVar[bool] = False
    record_type = FactorRecord

    _known: list[Baselines] = field(default_factory=list, repr=False)
    """Those of the fitted rows, once something has needed them."""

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

    @classmethod
    def scree(cls, inputs: Inputs, spec: Spec, settings: Settings) -> Array:
        rows = cls.plan(inputs.counted(), spec.changed(n_components=1)).all_rows(inputs)
        with open_workers(settings.n_jobs) as workers:
            return scree(rows, generator(settings.random_state), workers)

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
        return FactorDescription(fit, inputs, None if self.shared_noise else self._own_goodness)

    def goodness(
        self, log_likelihood: float, n: float, baselines: Callable[[], Baselines]
    ) -> Goodness:
        """On rows of this log-likelihood and sample size. Raises with the reason if it has none."""
        d, q = len(self.keys), self.n_components
        if degrees_of_freedom(d, q) <= 0:
            raise InputError("the model has no degrees of freedom")
        if not (n > d and bartlett_size(n, d, q) > 0):
            raise InputError("it needs more rows than columns")
        return Goodness.of(log_likelihood, baselines(), n, d, q)

    def baselines(self, inputs: Inputs) -> Baselines:
        with open_workers(self.n_jobs) as workers:
            return Baselines.of(self.all_rows(inputs), workers)

    def _own_goodness(self, fit: Fitted[Any]) -> Goodness:
        def baselines() -> Baselines:
            if fit.result.reason is Reason.STREAM:
                raise InputError("it needs a maximum, and a stream only nears one")
            if not self._known:
                cost = fit.n_rows * len(self.keys) ** 2 * (GAPS_COST if fit.n_missing else 1)
                if cost > QUICK_TEST or not fit.result.is_current:
                    why = "is slow for so large a table" if cost > QUICK_TEST else "needs the rows"
                    raise InputError(f"it {why}. Ask for it with fit_statistics(X)")
                self._known.append(self.baselines(fit.result.data))
            return self._known[0]

        return self.goodness(fit.result.log_likelihood, fit.sample_size, baselines)

    def before_saving(self, fit: Fitted[Self]) -> None:
        if not self.shared_noise:
            with suppress(InputError):
                self._own_goodness(fit)

    def to_record(self) -> dict[str, Any]:
        return super().to_record() | ({"baselines": tuple(self._known[0])} if self._known else {})

    @classmethod
    def from_record(cls, record: Any, params: Tree, own: OwnFamilies) -> Self:
        structure = super().from_record(record, params, own)
        if "baselines" in record:
            structure._known.append(Baselines(*record["baselines"]))
        return structure


class PPCAStructure(FactorStructure):
    name, command_name, shared_noise = "PPCA", "ppca", True

    @classmethod
    def most_components(cls, n_columns: int) -> float:
        return n_columns - 1

    def has_one_maximum(self, has_gaps: bool) -> bool:
        return not has_gaps
