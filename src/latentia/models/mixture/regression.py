"""The structure of a mixture of regressions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from latentia.core.constraints import Constraint, semidefinite
from latentia.core.known import KnownValues
from latentia.core.text import count
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.subjects import Grouping, SubjectCounts
from latentia.data.table import Key, Level, Table
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.families.base.emission import blend
from latentia.families.base.family import Family
from latentia.models.common.completion import expected
from latentia.models.description import Description
from latentia.models.mixture.model import MixtureModel
from latentia.models.mixture.regression_description import RegressionDescription
from latentia.models.mixture.structure import COMMON_OPTIONS, MixtureStructure
from latentia.models.regression.options import OPTIONS, degrees_of
from latentia.models.regression.structure import RegressionStructure
from latentia.models.structure import Coded, Completion, Fitted, Spec
lazy from latentia.families.regression.family import GaussianRegression
lazy from latentia.families.regression.random_effects import ROOT, ReducedRegression
lazy from latentia.models.mixture.effects import Effects, MixedModel, RandomTerms, lower_ranks

MOST_REDUCED_TERMS = 10  # with more, a subject's triangle is usually larger than its rows


class RegressionMixtureStructure(RegressionStructure[MixtureModel], MixtureStructure):
    name, command_name = "RegressionMixture", "regression"
    options = COMMON_OPTIONS | OPTIONS
    accepts = MixtureStructure.accepts | {"y", "offset"}

    @classmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        structure = super().plan(inputs, spec.changed(degree=degrees_of(spec, inputs.features)))
        if structure.has_effects and not inputs.subjects:
            raise InputError("Random effects belong to subjects, so give subjects too.")
        if structure.has_effects:
            seen = inputs.grouping.totals(inputs.table.has_seen())
            if seen.max() <= (n_effects := len(structure.random.places)):
                raise InputError(
                    f"No subject has more than {count(n_effects, 'response')}, so as many random "
                    "effects cannot be told from the residuals. Use fewer."
                )
        return structure

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        n_columns = known.size("coef", 1) if np.size(known.values.get("coef", ())) else 0
        n_powers = sum(degree - 1 for degree in dict(spec["degree"] or {}).values())
        keys = tuple(keys or range(n_columns - n_powers))
        degrees = degrees_of(spec, Table((np.empty((0, len(keys))),), keys))
        design = Design.unscaled("predictor", keys, degrees)
        structure = cls._outline(spec.changed(degree=degrees), known, ("y",), design)
        return replace(structure, subjects=SubjectCounts() if structure.has_effects else None)

    # Subjects

    @cached_property
    def random(self) -> RandomTerms:
        given = self.emissions.first.options.get("random", ())
        return RandomTerms(self.design, self.design.places("random", given))

    @cached_property
    def has_effects(self) -> bool:
        return bool(self.emissions.first.options.get("random"))

    @property
    def _is_reduced(self) -> bool:
        is_small = bool(self.subjects) and len(self.design.terms) < MOST_REDUCED_TERMS
        is_plain = not (self.emissions.first.is_discrete or self.emissions.extras)
        return self.has_effects or (is_small and is_plain)

    def _family(self) -> Family:
        if not self._is_reduced:
            return super()._family()
        of_rows, subjects = self.emissions.family, self.subjects or SubjectCounts()
        assert isinstance(of_rows, GaussianRegression)
        random = self.random
        return ReducedRegression(of_rows, subjects.rows_each, random.basis, len(random.places))

    def _reduced(self, rows: Rows, grouping: Grouping) -> Array | None:
        return self.random.reduced(rows, grouping) if self._is_reduced else None

    def build(self) -> MixtureModel:
        model = super().build()
        return MixedModel(**vars(model)) if self.has_effects else model

    def has_one_maximum(self, has_gaps: bool) -> bool:
        return bool(self.subjects) and self.emissions.size == 1

    def simpler(self, params: Tree) -> Iterator[Tree]:
        yield from lower_ranks(params) if self.has_effects else ()

    @property
    def constraints(self) -> dict[str, Constraint]:
        return super().constraints | {"random_covariance": semidefinite}

    def why_unfixable(self, name: str) -> str | None:
        if name == "random_covariance":
            return "the covariance of the random effects is always estimated"
        return super().why_unfixable(name)

    def publish(self, params: Tree) -> Tree:
        if not self.has_effects:
            return super().publish(params)
        loadings = self.random.loadings(params)
        return super().publish(params) | {"random_covariance": loadings @ loadings.T}

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        shares = super().unpublish_hidden(known)
        if not self.has_effects:
            return shares
        shape = (len(self.random.places),) * 2
        return shares | self.random.with_covariance(
            known.get("random_covariance", shape, semidefinite)
        )

    def _effects(self, inputs: Inputs, rows: Rows) -> Effects:
        model, units = self.model, self.units(inputs, rows)
        assert isinstance(model, MixedModel)
        each = (model.effects(self.params, units.batch(i)) for i in range(units.n_batches))
        return Effects(*(np.concatenate(own, axis=1) for own in zip(*each, strict=True)))

    def random_effects(self, inputs: Inputs) -> Array:
        """(rows, effects): the means of each row's subject's, over the components."""
        if not self.has_effects:
            raise InputError("The model has no random effects. Name their terms in random=.")
        found = self._effects(inputs, self.rows(inputs))
        means = np.einsum("kn,kna->na", found.chances, found.means)
        return np.asarray((means @ self.random.loadings(self.params).T)[inputs.grouping.codes])

    def _lines(self, rows: Rows) -> tuple[Array, Array]:
        """Each component's mean of each row, and the rows' loadings on the standard effects."""
        terms, q = self.random.rotated(rows), len(self.random.places)
        means = self.params["coefficients"] @ self.random.basis.T @ terms
        offset = rows.table.column(rows.roles["offset"][0]) if self.has_offset else 0
        return means + offset, terms[:q].T @ self.params[ROOT][0]

    def _drawn_responses(
        self, inputs: Inputs, components: Array, rng: np.random.Generator, is_new: bool
    ) -> Array:
        rows, codes, firsts = self.rows(inputs), inputs.grouping.codes, inputs.grouping.firsts
        effects = rng.normal(size=(len(firsts), len(self.random.places)))
        if not is_new:
            found, own = self._effects(inputs, rows), (components[firsts], np.arange(len(firsts)))
            values, axes = np.linalg.eigh(found.covariances[own])
            effects = found.means[own] + np.matvec(axes, np.sqrt(values.clip(0)) * effects)
        (means, loadings), scales = self._lines(rows), self.publish(self.params)["scale"]
        centres = means[components, np.arange(len(codes))] + np.vecdot(loadings, effects[codes])
        return rng.normal(centres, scales[components])

    def _completed(self, inputs: Inputs, values: Array, variances: Array | float) -> Completion:
        y = inputs.table.numbers().read()
        unseen = np.isnan(y)
        table = inputs.table.holding(np.where(unseen, values, y))
        return Completion(table, unseen, np.where(unseen, variances, 0))

    def _moments(self, inputs: Inputs, chances: Array) -> tuple[Array, Array]:
        """Of a new response in each row, given the subject's seen ones."""
        rows, codes = self.rows(inputs), inputs.grouping.codes
        found, (means, loadings) = self._effects(inputs, rows), self._lines(rows)
        variances = self.params["covariances"] + np.zeros(means.shape)
        for k, (effects, covariances) in enumerate(zip(*found[1:], strict=True)):
            means[k] += np.vecdot(loadings, effects[codes])
            variances[k] += np.vecdot(loadings, np.matvec(covariances[codes], loadings))
        shares = np.broadcast_to(chances, means.shape[::-1]).T
        return blend(means[:, None], variances[:, None], shares)

    def expected(self, inputs: Inputs, chances: Array) -> Completion:
        if not self.has_effects:
            return super().expected(inputs, chances)
        return self._completed(inputs, *self._moments(inputs, chances))

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        if rng is None or not self.has_effects:
            return super().impute(inputs, rng)
        drawn = self._drawn_responses(inputs, self.drawn(inputs, rng), rng, is_new=False)
        return self._completed(inputs, drawn, 0)

    def _cells(self, inputs: Inputs, components: Array, rng: np.random.Generator) -> Table:
        if not self.has_effects:
            return super()._cells(inputs, components, rng)
        return inputs.table.holding(self._drawn_responses(inputs, components, rng, True)[None])

    # New rows

    def predicted(self, inputs: Inputs) -> Array:
        """The mean response for each row's predictors, given any that its subject has shown."""
        n_rows, emissions = inputs.table.n_rows, self.emissions
        unseen = Table((np.full((n_rows, 1), np.nan),), (inputs.table.keys[0],))

        if self.has_effects:
            return np.asarray(self._moments(inputs, self.probabilities(inputs))[0][0])
        if self.subjects:
            chances = self.probabilities(inputs)
            return self.expected(replace(inputs, table=unseen), chances).table.column(0)

        def means(params: Tree, batch: Batch) -> Array:
            posterior = self.model.posterior(params, batch)[0]
            return expected(emissions, emissions.first, params, batch, posterior)[0][
                0, : batch.n_rows
            ]

        return self.map(lambda _: means, replace(inputs, table=unseen), np.empty(n_rows))

    def predicted_by_each(self, inputs: Inputs) -> Array:
        certain = np.eye(self.n_components, self.emissions.size)
        unseen = replace(inputs, table=inputs.table.blanked())
        return np.column_stack([self.expected(unseen, own).table.column(0) for own in certain])

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        columns = super().posterior_columns(inputs) | {"prediction": self.predicted(inputs)}
        if self.has_effects:
            effects = zip(self.random.names, self.random_effects(inputs).T, strict=True)
            columns |= {f"effect_{name}": own for name, own in effects}
        return columns

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> NoReturn:
        raise InputError(
            "This model says nothing of where new rows come from. Use latentia sample with "
            "--given and a file of predictors."
        )

    def describe(self, fit: Fitted[Self], inputs: Inputs | None) -> Description:
        return RegressionDescription(fit, inputs)
