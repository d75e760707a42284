"""The structure of a mixture of regressions. Its modelled table is the response."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.frames import matching
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Level, Table
from latentia.engine.settings import check_choice
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.models.common.completion import expected
from latentia.models.description import Description
from latentia.models.mixture.description import RegressionDescription
from latentia.models.mixture.structure import COMMON_OPTIONS, MixtureStructure
from latentia.models.structure import Coded, Fitted, Spec
lazy from latentia.families.regression import RegressionEmission

RESPONSES = ("gaussian", "poisson", "binomial")


class RegressionMixtureStructure(MixtureStructure):
    name, command_name = "RegressionMixture", "regression"
    options = COMMON_OPTIONS | {"family": "gaussian", "zero_inflated": False}
    accepts = MixtureStructure.accepts | {"y"}

    @classmethod
    def _assign(cls, table: Table, spec: Spec) -> tuple[Emission, ...]:
        check_choice("family", spec["family"], RESPONSES)
        own = {"response": spec["family"]}
        return (cls.make_emission("regression", columns=(0,), keys=(table.keys[0],), options=own),)

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        design = Design.unscaled("predictor", keys or range(known.size("coef", 1)))
        structure = super().outline(spec, known, ("y",), {})
        first = structure.emissions.first
        options = {**first.options, "predictors": list(design.keys)}
        emission = replace(first, options=options, levels=((), *design.levels), facts=design.facts)
        return replace(structure, emissions=replace(structure.emissions, each=(emission,)))

    @staticmethod
    def make_emission(family: str, **fields: Any) -> Emission:
        return RegressionEmission(family, **fields)

    @property
    def design(self) -> Design:
        design = self.emissions.first.design
        assert design is not None
        return design

    @property
    def features(self) -> Sequence[Key]:
        return self.design.keys

    def matched(self, inputs: Inputs) -> Inputs:
        if inputs.features.sparse is not None:
            raise InputError("The predictors are sparse, and must be dense: pass X.toarray().")
        y, is_pair = inputs.table, set(inputs.table.keys) == set(self.keys)
        predictors = matching(inputs.features, self.features, self.name)
        return replace(
            inputs, table=matching(y, self.keys, "y") if is_pair else y, predictors=predictors
        )

    def predicted(self, inputs: Inputs) -> Array:
        """The mean response for each row's predictors, whatever its own response."""
        n_rows, emissions = inputs.table.n_rows, self.emissions
        unseen = Table((np.full((n_rows, 1), np.nan),), (inputs.table.keys[0],))

        def means(params: Tree, batch: Batch) -> Array:
            posterior = self.model.posterior(params, batch)[0]
            return expected(emissions, emissions.first, params, batch, posterior)[0][
                0, : batch.n_rows
            ]

        return self.map(lambda _: means, replace(inputs, table=unseen), np.empty(n_rows))

    def predicted_by_each(self, inputs: Inputs) -> Array:
        certain = np.eye(self.n_components, self.emissions.size)
        return np.column_stack([self.expected(inputs, own).table.column(0) for own in certain])

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        return super().posterior_columns(inputs) | {"prediction": self.predicted(inputs)}

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> NoReturn:
        raise InputError(
            "This model says nothing of where new rows come from. Use latentia sample with "
            "--given and a file of predictors."
        )

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return RegressionDescription(fit, inputs)
