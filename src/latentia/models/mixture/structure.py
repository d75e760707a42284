"""The structures of a mixture: of any families, and of Gaussians alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.chunks import Chunks
from latentia.data.device import device_chunks
from latentia.data.inputs import Inputs
from latentia.data.levels import is_categorical
from latentia.data.table import Table
from latentia.engine.problem import Problem
from latentia.engine.settings import Settings, check_number
from latentia.errors import InputError
from latentia.families.base.emission import Emission
from latentia.families.base.family import Family
from latentia.families.base.subjects import OfSubjects
from latentia.models.common.model import pick
from latentia.models.description import Description
from latentia.models.discrete.logit import MultinomialLogit
from latentia.models.discrete.posterior import LEAST_SHARE, shares_of
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.mixture import given_start
from latentia.models.mixture.description import GaussianMixtureDescription, MixtureDescription
from latentia.models.mixture.device import on_device
from latentia.models.mixture.model import MixtureModel
from latentia.models.mixture.shares import GATE, ConstantShares, CovariateShares
from latentia.models.structure import Fitted, Spec, Start

COMMON_OPTIONS = {"n_components": 1, "noise": False, "fixed": None, "prior": None}


class MixtureStructure(DiscreteStructure[MixtureModel]):
    name, command_name = "Mixture", "mixture"
    options = COMMON_OPTIONS | {
        "families": "auto",
        "covariance_type": "full",
        "zero_inflated": False,
    }
    accepts = frozenset({"sample_weight", "labels", "covariates", "subjects", "checkpoint"})

    @property
    def noun(self) -> str:  # type: ignore[override]
        """A mixture of categories alone is a latent class model."""
        families = {emission.family for emission in self.emissions}
        return (
            "class"
            if families <= {"categorical", "joint_categorical", "bernoulli"}
            else "component"
        )

    def _family(self) -> Family:
        family = self.emissions.family
        return OfSubjects(family, self.subjects.rows_each) if self.subjects else family

    def build(self) -> MixtureModel:
        size, fixed = self.emissions.size, self.emissions.fixed
        return MixtureModel(
            family=self._family(),
            n_components=self.n_components,
            has_fixed=bool(fixed),
            shares=CovariateShares(size, MultinomialLogit(self.covariates.linear(), GATE))
            if self.covariates
            else ConstantShares(size, fixed.get("weights")),
        )

    @property
    def constraints(self) -> dict[str, Constraint]:
        return {"weights": simplex} | super().constraints

    def publish_hidden(self, params: Tree) -> Tree:
        return {"weights": params["weights"]}

    def publish(self, params: Tree) -> Tree:
        if not self.covariates:
            return super().publish(params)
        coefficients = params[GATE + "coefficients"]
        intercepts, slopes = self.covariates.publish(coefficients - coefficients[0])
        return super().publish(params) | {"share_intercept": intercepts, "share_coef": slopes}

    def count_components(self, known: KnownValues) -> int:
        return max(known.size("weights") - len(self.emissions.extras), 1)

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        """With covariates, the "weights" become the shares at their averages."""
        size, design = self.emissions.size, self.covariates
        if design is None:
            return {"weights": np.maximum(known.get("weights", (size,), simplex), LEAST_SHARE)}
        if size == len(self.shares) and not known.any_changed(["share_intercept", "share_coef"]):
            return {name: self.params[name] for name in self.model.shapes()}
        slopes = known.get("share_coef", (size, len(design.terms)))
        coefficients = design.unpublish(known.get("share_intercept", (size,)), slopes)
        odds = np.exp(coefficients[:, 0] - coefficients[:, 0].max())
        return {GATE + "coefficients": coefficients, "weights": shares_of(odds)}

    def why_unfixable(self, name: str) -> str | None:
        if self.covariates and name.startswith(("weights", "share_")):
            return "the shares follow covariates, by a logit that is always estimated"
        return None

    def _hidden_warnings(self, inputs: Inputs, statistics: Tree) -> Iterator[str]:
        if not self.covariates:
            return
        if components := self.covariates.linear().unbounded(statistics[GATE + "information"]):
            named = listing(self.noun, [self.names_in_warnings[k] for k in components])
            yield (
                f"The covariates foretell which rows belong to {named}, so their coefficients "
                "have no finite best value. Use prior={'weight_concentration': 2}."
            )

    def drawn_from_prior(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        shares, labels = self.model.shares, self.known_components(inputs)
        if self.subjects and labels is not None:
            labels = inputs.grouping.shared(labels, "A label")[inputs.grouping.codes]
        if isinstance(shares, CovariateShares) and self.covariates and inputs.covariates:
            drawn = pick(
                shares.logit.probabilities(self.params, self.covariates.encode(inputs.covariates))[
                    1
                ],
                rng,
            )
        else:
            drawn = super().drawn_from_prior(inputs, rng)
        return (
            drawn if labels is None else np.where(np.isnan(labels), drawn, labels).astype(np.intp)
        )

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return MixtureDescription(fit, inputs)


class GaussianMixtureStructure(MixtureStructure):
    name, command_name = "GaussianMixture", "gaussian"
    options = COMMON_OPTIONS | {"covariance_type": "full", "reg_covar": 0.0}
    takes_text = False

    @classmethod
    def suits(cls, table: Table) -> bool:
        columns = map(table.column, range(table.n_columns))
        return not (table.levels or any(map(is_categorical, columns)))

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        if spec["reg_covar"] and settings.algorithm == "gradient":
            raise InputError("reg_covar changes the M-step, so algorithm='gradient' cannot use it.")
        return super().fit(inputs, spec, settings, start)

    @classmethod
    def _assign(cls, table: Table, spec: Spec) -> tuple[Emission, ...]:
        (gaussian,) = super()._assign(table, spec)
        check_number("reg_covar", spec["reg_covar"], 0.0)
        options = {**gaussian.options, "ridge": float(spec["reg_covar"])}
        return (replace(gaussian, title="", options=options),)

    @classmethod
    def chunks_of(cls, data: Any) -> Chunks | None:
        return device_chunks(data) or super().chunks_of(data)

    def all_rows(self, inputs: Inputs, scale: float = 1.0) -> AnyRows:
        return on_device(super().all_rows(inputs, scale), inputs)

    def completed(self, given: Tree, problem: Problem[Any], settings: Settings) -> Tree:
        return given_start.completed(given, self.emissions, problem, settings)

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return GaussianMixtureDescription(fit, inputs)
