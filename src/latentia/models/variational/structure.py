"""The structure of a Gaussian mixture with a posterior for its parameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Annotated, Any, Literal, Self, cast

import msgspec
import numpy as np

from latentia.core import text
from latentia.core.constraints import Constraint, positive, simplex
from latentia.core.known import KnownValues
from latentia.core.reduce import open_workers, plus
from latentia.core.tree import Array, Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.table import Key, Level
from latentia.engine.problem import Problem
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.families.gaussian.covariances import NAMES, CovarianceStructure
from latentia.families.gaussian.emission import GaussianEmission
from latentia.families.gaussian.subspace import restrict
from latentia.models.common.estimation import examine
from latentia.models.common.records import FamilyRecord
from latentia.models.description import Description
from latentia.models.mixture.shares import ConstantShares
from latentia.models.mixture.structure import GaussianMixtureStructure
from latentia.models.structure import Fitted, OwnFamilies, Spec, Start
from latentia.models.variational.description import VariationalDescription
from latentia.models.variational.model import DOUBTS, VariationalModel
from latentia.models.variational.result import VariationalFit
from latentia.models.variational.search import maximise
from latentia.models.variational.weights import WEIGHT_PRIORS, WeightPrior
from latentia.models.variational.wishart import NormalWishart, above, gamma_shapes

IN_USE = 0.5  # rows
CERTAIN = 1e12  # rows behind a value that is given with no measure of doubt
FLOORLESS = 1e-30  # of the floor, which the family needs above 0

type _Positive = Annotated[float, msgspec.Meta(gt=0)]


class VariationalRecord(FamilyRecord):
    weight_prior: Literal["dirichlet_process", "dirichlet_distribution"]
    weight_concentration: _Positive
    gaussian_prior: tuple[np.ndarray, _Positive, np.ndarray, _Positive] | None
    """The mean, its precision, the scale and the degrees of freedom."""


@dataclass(frozen=True, kw_only=True, eq=False)
class VariationalStructure(GaussianMixtureStructure):
    name, command_name, objective = "BayesianGaussianMixture", "bayesian", "ELBO"
    options = {
        "n_components": 1,
        "covariance_type": "full",
        "reg_covar": 0.0,
        "weight_concentration_prior_type": "dirichlet_process",
        "weight_concentration_prior": None,
        "mean_precision_prior": None,
        "mean_prior": None,
        "degrees_of_freedom_prior": None,
        "covariance_prior": None,
    }
    accepts, can_grow = frozenset({"sample_weight", "checkpoint"}), False
    refusals = {
        "prior": "It always has one, which mean_prior, covariance_prior and the like set.",
        "fixed": "Each parameter has a posterior, which a strong prior can keep near a value.",
        "labels": "Its search merges, removes and reorders components, so none can keep a name.",
    }
    result_type, record_type = VariationalFit, VariationalRecord

    weight_prior: str = "dirichlet_process"
    weight_concentration: float = 1.0
    gaussian_prior: NormalWishart | None = None

    # Fitting

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        check_choice("algorithm", settings.algorithm, ("auto", "em"))
        counted = inputs.counted()
        with open_workers(settings.n_jobs) as workers:
            structure = replace(
                cls.plan(counted, spec), n_jobs=settings.n_jobs, weighting=inputs.table.weighting
            )
            rows = structure.all_rows(counted)
            structure, summary, warnings = examine(structure, rows, spec, workers)
            structure = replace(
                structure,
                emissions=replace(structure.emissions, prior=None),
                gaussian_prior=NormalWishart.of(structure._gaussian, spec.options),
            )
            model, journal = structure.model_with_prior(rows), settings.journal()
            problem = Problem(model, rows, workers, keep_path=settings.keep_path, journal=journal)
            first = structure.completed(start.given, problem, settings) if start.given else None
            result = replace(maximise(problem, settings, first), log_likelihood=math.nan)
        structure, total = replace(structure, params=result.params), counted.units[1]
        has_gaps = summary.n_missing.any()
        return Fitted(
            structure,
            VariationalFit(**vars(result), target=structure, data=inputs),
            n_rows=inputs.n_rows,
            total_weight=total,
            sample_size=inputs.fold(structure.sample_size, plus, settings.n_jobs)
            if has_gaps
            else total,
            n_missing=inputs.n_missing if has_gaps else 0,
            warnings=(*warnings, *structure._about_ties()),
        )

    @classmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        """Under a mixture's prior, the emission learns the columns' mean and covariance."""
        return super().plan(inputs, Spec(cls, {**spec.options, "prior": True}))._as_asked(spec)

    def _as_asked(self, spec: Spec) -> Self:
        check_choice("covariance_type", spec["covariance_type"], NAMES)
        kind = spec["weight_concentration_prior_type"]
        check_choice("weight_concentration_prior_type", kind, WEIGHT_PRIORS)
        size = above(spec.options, "weight_concentration_prior", 0, 1 / self.n_components)
        return replace(self, weight_prior=kind, weight_concentration=size)

    @property
    def _gaussian(self) -> GaussianEmission:
        return cast(GaussianEmission, self.emissions.first)

    @property
    def _weights(self) -> WeightPrior:
        return WEIGHT_PRIORS[self.weight_prior](self.weight_concentration, self.n_components)

    def build(self) -> VariationalModel:
        gaussian = self._gaussian
        floor = FLOORLESS * gaussian.facts.get("floor", np.zeros(gaussian.d))
        floorless = gaussian.with_options(ridge=0.0).with_facts(floor=floor)
        return VariationalModel(
            family=self.emissions.family,
            n_components=self.n_components,
            shares=ConstantShares(self.n_components),
            structure=CovarianceStructure.of(gaussian.covariance_type, len(gaussian.kept)),
            floorless=replace(self.emissions, each=(floorless,)).family,
            weight_prior=self._weights,
            gaussian_prior=self.gaussian_prior,
            ridge=gaussian.options.get("ridge", 0.0),
        )

    def rows(self, inputs: Inputs, *, reused: bool = False, scale: float = 1.0) -> Rows:
        """A row with no seen cell weighs nothing. As hidden values it would add false certainty."""
        table = inputs.table
        if not (is_seen := table.has_seen()).all():
            weights = is_seen * (1.0 if table.weights is None else table.weights)
            inputs = replace(inputs, table=replace(table, weights=weights))
        return super().rows(inputs, reused=reused, scale=scale)

    def score_rows(self, inputs: Inputs) -> Array:
        return np.where(inputs.table.has_seen(), super().score_rows(inputs), 0.0)

    def model_with_prior(self, rows: AnyRows, strength: float = 1.0) -> VariationalModel:
        return self.build().with_prior() if self.gaussian_prior else self.build()

    def completed(self, given: Tree, problem: Problem[Any], settings: Settings) -> Tree:
        """A mixture's start, whose weights share out the rows, or a whole posterior."""
        model, start = problem.model, restrict(given, self._gaussian.kept)
        if not {"means", "covariances"} <= given.keys():
            plain = replace(problem, model=self.plug_in().model)
            start = super().completed(given, plain, settings)
        weights = start.get("weights", np.full(self.n_components, 1 / self.n_components))
        form, spreads = model.structure.form, start["covariances"]
        spreads, whiteners = form.clip(spreads, 1e-30 * form.diagonal(spreads))
        return (
            {"means": start["means"], "covariances": spreads, "whiteners": whiteners}
            | dict(model.certainties(weights * cast(AnyRows, problem.data).table.total))
            | {name: given[name] for name in DOUBTS if name in given}
        )

    def _about_ties(self) -> Iterator[str]:
        gaussian = self._gaussian
        is_thin = gaussian.variances(self.params)[self.in_use] < gaussian.floor
        if is_thin.any() and not gaussian.options.get("ridge"):
            thin = compress(self.in_use, is_thin.any(axis=1))
            names = text.listing(self.noun, list(map(str, thin)))
            yield (
                f"In {self.name_columns(is_thin.any(axis=0))}, the spread of {names} is less than "
                "the data's rounding, so it comes from the prior and tied values. Leave out any "
                "column of categories, or set reg_covar."
            )

    # What it has found

    @property
    def in_use(self) -> list[int]:
        counts = self.params["counts"]
        return list(np.flatnonzero(counts >= min(IN_USE, counts.max())).tolist())

    def plug_in(self) -> GaussianMixtureStructure:
        params = {name: own for name, own in self.params.items() if name not in DOUBTS}
        return GaussianMixtureStructure(
            keys=self.keys, emissions=self.emissions, params=params, n_jobs=self.n_jobs
        )

    def pass_cost(self, n_rows: int, has_gaps: bool) -> float:
        return math.inf  # it has no errors

    @property
    def constraints(self) -> dict[str, Constraint]:
        names = "weight_concentration", "mean_precision", "degrees_of_freedom"
        return super().constraints | dict.fromkeys(names, positive)

    def publish_hidden(self, params: Tree) -> Tree:
        concentration, freedom = params["concentration"].T, params["freedom"]
        is_tied = self._gaussian.covariance_type == "tied"
        return {
            "weights": params["weights"],
            "weight_concentration": concentration if len(concentration) > 1 else concentration[0],
            "mean_precision": params["mean_precision"],
            "degrees_of_freedom": freedom.reshape(()) if is_tied else freedom,
        }

    def published_prior(self) -> dict[str, Any]:
        """Under scikit-learn's names."""
        if (prior := self.gaussian_prior) is None:
            return {}
        gaussian = self._gaussian
        own = gaussian.publish(prior.as_component | {"covariances": prior.scale[None]})
        scale = own["covariances"]
        return {
            "weight_concentration_prior": self.weight_concentration,
            "mean_precision_prior": prior.mean_precision,
            "mean_prior": own["means"][0].copy(),
            "degrees_of_freedom_prior": prior.freedom,
            "covariance_prior": scale if gaussian.covariance_type == "tied" else scale[0],
        }

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return VariationalDescription(fit, inputs)

    # Known values

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        return super().outline(spec, known, keys, levels)._as_asked(spec)

    def assigned(self, known: KnownValues) -> Self:
        return replace(super().assigned(known), gaussian_prior=None)

    def count_components(self, known: KnownValues) -> int:
        return known.size("means")

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        """The weights' posterior follows the "weights", unless it is given and they are not."""
        k, model, weights = self.n_components, self.build(), self._weights

        def given(name: str, shape: tuple[int, ...]) -> Array:
            is_known = name in known.values
            return known.get(name, shape, positive) if is_known else np.full(shape, CERTAIN)

        concentration = given("weight_concentration", (weights.width, k)).T
        is_new = known.any_changed(["weights"]) and not known.any_changed(["weight_concentration"])
        if is_new or "weight_concentration" not in known.values:
            shares = np.maximum(known.get("weights", (k,), simplex), 1 / CERTAIN**2)
            concentration = weights.with_means(shares, concentration[:, 0].sum())
        freedom = given("degrees_of_freedom", model.shapes()["freedom"])
        if gamma_shapes(model.structure, d := len(self._gaussian.kept), freedom).min() <= 0:
            raise InputError(f"degrees_of_freedom must be above {d - 1}.")
        return {
            "weights": weights.means(concentration),
            "concentration": np.ascontiguousarray(concentration),
            "counts": np.ones(k),  # with no prior to compare it with, each is in use
            "mean_precision": given("mean_precision", (k,)),
            "freedom": freedom,
        }

    # Files

    def to_record(self) -> dict[str, Any]:
        prior = self.gaussian_prior
        return super().to_record() | {
            "weight_prior": self.weight_prior,
            "weight_concentration": self.weight_concentration,
            "gaussian_prior": prior
            and (prior.mean, prior.mean_precision, prior.scale, prior.freedom),
        }

    @classmethod
    def _own_fields(cls, record: Any) -> dict[str, Any]:
        return {name: record[name] for name in ("weight_prior", "weight_concentration")}

    @classmethod
    def from_record(cls, record: Any, params: Tree, own: OwnFamilies) -> Self:
        structure = super().from_record(record, params, own)
        if record["gaussian_prior"] is None:
            return structure
        prior = NormalWishart(structure.build().structure, *record["gaussian_prior"])
        if (prior.mean.shape, prior.scale.shape) != tuple(
            params[name].shape[1:] for name in ("means", "covariances")
        ):
            raise ValueError("its prior has the wrong shapes")
        return replace(structure, gaussian_prior=prior)
