"""A structure whose components are regressions. Its modelled table is the response."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from latentia.core.known import KnownValues
from latentia.core.tree import Array
from latentia.data.frames import matching
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level, Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.models.discrete.model import DiscreteModel
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.regression.options import emission_options
from latentia.models.structure import Spec
lazy from latentia.families.regression.emission import RegressionEmission
lazy from latentia.families.regression.vector_emission import VectorRegressionEmission


class RegressionStructure[M: DiscreteModel](DiscreteStructure[M]):
    @classmethod
    def _assign(cls, table: Table, spec: Spec) -> tuple[Emission, ...]:
        columns = tuple(range(cls._n_responses(table, spec)))
        keys, own = tuple(table.keys[: len(columns)]), emission_options(spec)
        return (cls.make_emission("regression", columns=columns, keys=keys, options=own),)

    @classmethod
    def _n_responses(cls, table: Table, spec: Spec) -> int:
        return 1

    @classmethod
    def _outline(cls, spec: Spec, known: KnownValues, y: Sequence[Key], design: Design) -> Self:
        structure = super().outline(spec, known, y, dict[Key, Sequence[Level]]())
        first = structure.emissions.first
        options: Mapping[str, Any] = {**first.options, "predictors": list(design.keys)}
        emission = replace(first, options=options, levels=((), *design.levels), facts=design.facts)
        return replace(structure, emissions=replace(structure.emissions, each=(emission,)))

    @staticmethod
    def make_emission(family: str, **fields: Any) -> Emission:
        kind = VectorRegressionEmission if len(fields["columns"]) > 1 else RegressionEmission
        return kind(family, **fields)

    @property
    def design(self) -> Design:
        design = self.emissions.first.design
        assert design is not None
        return design

    @property
    def features(self) -> Sequence[Key]:
        return self.design.keys

    @property
    def has_offset(self) -> bool:
        return "offset" in self.emissions.first.facts

    def matched(self, inputs: Inputs) -> Inputs:
        if inputs.features.sparse is not None:
            raise InputError("The predictors are sparse, and must be dense: pass X.toarray().")
        y = inputs.table
        if set(y.keys) == set(self.keys) or self.n_responses > 1:
            y = matching(y, self.keys, "y")
        predictors = matching(inputs.features, self.features, self.name)
        return replace(inputs, table=y, predictors=predictors)

    @property
    def n_responses(self) -> int:
        return len(self.emissions.first.columns)

    def predicted(self, inputs: Inputs) -> Array:
        """The mean response in each row."""
        raise NotImplementedError

    def predicted_by_each(self, inputs: Inputs) -> Array:
        """(rows, components): the same within each component."""
        raise NotImplementedError
