"""What a mixture and a chain share as structures: components with shares, names and labels."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from latentia.core.known import KnownValues, MissingValueError
from latentia.core.text import count, listing
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Role
from latentia.data.chunked_rows import AnyRows
from latentia.data.inputs import Inputs, without_unknown
from latentia.data.levels import array_of, codes_of, levels_of
from latentia.data.table import Key, Level, Table
from latentia.engine.result import Result
from latentia.engine.settings import Settings, check_choice
from latentia.errors import InputError
from latentia.families.base.assign import assign
from latentia.families.base.catalogue import FAMILIES
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.families.base.priors import PriorOptions, insists_on_likelihood
from latentia.families.gaussian.covariances import COVARIANCE_TYPES
from latentia.models.common.emissions import Emissions
from latentia.models.common.estimation import fit_families
from latentia.models.common.limits import check_size
from latentia.models.common.structure import FamilyStructure
from latentia.models.discrete import findings
from latentia.models.discrete.model import DiscreteModel
from latentia.models.discrete.posterior import degeneracy_penalties
from latentia.models.structure import Coded, Fitted, Spec, Start, weighted_total

N_OFFSETS = 16  # within a rounding interval


class DiscreteStructure[M: DiscreteModel](FamilyStructure[M]):
    label_heading: ClassVar[str] = "group"
    """Of the column of components that the command writes."""
    takes_text = can_grow = True

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        return fit_families(cls, inputs, spec, settings, start)

    @classmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        check_size(inputs.table.n_rows, spec["n_components"])
        if inputs.subjects and (n_subjects := inputs.units[0]) < spec["n_components"]:
            raise InputError(
                f"There are {count(n_subjects, 'subject')}, which is fewer than the components."
            )
        each = cls._assign(inputs.table, spec)
        if insists_on_likelihood(spec["prior"]):
            each = tuple(emission.with_options(scores_all=True) for emission in each)
        emissions = replace(
            cls._emissions(each, spec),
            n_components=int(spec["n_components"]),
            prior=PriorOptions.of(spec["prior"]),
        )
        return replace(cls._planned(inputs, emissions), classes=_classes(inputs, emissions))

    @classmethod
    def _emissions(cls, each: tuple[Emission, ...], spec: Spec) -> Emissions:
        zero_inflated, noise = (bool(spec.options.get(name)) for name in ("zero_inflated", "noise"))
        return Emissions(each, zero_inflated=zero_inflated, noise=noise)

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        if spec.options.get("noise"):
            raise InputError("A noise component takes its range from data, so it needs a fit.")
        keys = tuple(keys or _columns_named(known))
        coded = {
            j: ("a", "b") for j, key in enumerate(keys) if f"{key}.probabilities" in known.values
        }
        # Families are assigned by a table's columns: numbers, unless they have probabilities.
        table = Table(
            (
                np.add.outer(np.arange(3), np.zeros(len(keys)))
                % [2 if j in coded else 3 for j in range(len(keys))],
            ),
            keys,
            levels=dict(coded),
        )
        each = tuple(
            replace(own, levels=tuple(tuple(levels[key]) for key in own.keys))
            if own.family == "categorical" and levels.keys() >= set(own.keys)
            else own
            for own in cls._assign(table, spec)
        )
        return cls(keys=keys, emissions=cls._emissions(each, spec))

    @classmethod
    def _assign(cls, table: Table, spec: Spec) -> tuple[Emission, ...]:
        check_choice("covariance_type", spec["covariance_type"], COVARIANCE_TYPES)
        return assign(table, spec.options.get("families", "gaussian"), spec["covariance_type"])

    @property
    def shares(self) -> Array:
        return self.params["weights"]

    @property
    def in_use(self) -> list[int]:
        """The components, less any that the fit has removed."""
        return list(range(self.emissions.size))

    def plug_in(self) -> DiscreteStructure[Any]:
        """The model whose parameters are known to be these estimates, with no doubt about them."""
        return self

    @property
    def logits(self) -> dict[str, Design]:
        """Of its covariates, by what the names of the published coefficients start with."""
        return {"share": self.covariates} if self.covariates else {}

    @property
    def component_labels(self) -> list[Level]:
        """The classes, then labels like them for the components that had none."""
        classes, n_classes = self.classes, len(self.classes)
        if classes and isinstance(classes[0], str):
            unnamed = (f"component {k}" for k in range(n_classes, self.n_components))
            return [*classes, *unnamed, *self.emissions.extras]
        first = int(max(classes, default=-1)) + 1
        return [*classes, *range(first, first + self.emissions.size - n_classes)]

    @property
    def component_names(self) -> list[str]:
        return [*map(str, self.component_labels[: self.n_components]), *self.emissions.extras]

    @property
    def names_in_warnings(self) -> list[str]:
        """Labels are quoted, so that a report can find those that it withholds."""
        return list(map(repr, self.component_names)) if self.classes else self.component_names

    def known_components(self, inputs: Inputs) -> Array | None:
        if inputs.labels is None:
            return None
        return codes_of(without_unknown(inputs.labels), 0, self.component_labels)

    def roles(self, inputs: Inputs, known: dict[Role, Array]) -> dict[Role, Array]:
        if (labels := self.known_components(inputs)) is not None:
            zeros = known.get("labels", labels[None])
            known["labels"] = np.where(np.isnan(zeros), labels, zeros)
        return super().roles(inputs, known)

    def in_order(self, result: Result, statistics: Tree) -> tuple[Result, Tree]:
        """By the mean of the first column, and then of the next."""
        emissions, params, k = self.emissions, result.params, self.emissions.n_inner
        keys = np.hstack([_sort_keys(emissions, *pair)[:k] for pair in emissions.branches(params)])
        order = np.lexsort(keys.T[::-1])
        if nested := emissions.nested:  # the states by their means, and each one's components
            means = np.vecmat(params[nested.name], nested.by_state(keys))
            ranks = np.lexsort(means.T[::-1]).argsort()
            order = order[ranks[order // nested.n_mix].argsort(stable=True)]
        reordered = partial(self.model.reordered, order=order)
        path = tuple(map(reordered, result.path))
        return replace(result, params=reordered(result.params), path=path), reordered(statistics)

    def fit_warnings(self, inputs: Inputs, statistics: Tree, n_rows: float) -> Iterator[str]:
        if too_large := list(findings.about_size(self, inputs, n_rows)):
            yield from too_large
            return
        if self.emissions.size > 1:
            yield from self._hidden_warnings(inputs, statistics)
        yield from findings.about_components(self, inputs, n_rows)
        yield from super().fit_warnings(inputs, statistics, n_rows)

    @abstractmethod
    def _hidden_warnings(self, inputs: Inputs, statistics: Tree) -> Iterator[str]:
        """About the hidden variable's own distribution."""

    def degeneracy_penalty(self, rows: AnyRows) -> float:
        counts = self.model.counts(self.params, rows, "weights" not in self.emissions.fixed)
        distinct = self.model.distinct_rows(self.params, rows.in_memory, counts[0])
        return float(degeneracy_penalties(self.model.family, self.params, *counts, distinct).sum())

    @cached_property
    def has_duplicates(self) -> bool:
        return bool(self.model.family.duplicates(self.params))

    def ties(self, n_rows: int) -> list[tuple[float, Array]]:
        components, is_small, at_floor = findings.collapse_of(self, n_rows)
        return [(self.shares[k], at_floor[k]) for k in components if not is_small[k]]

    def log_certainty(self, inputs: Inputs) -> float:
        logs = np.log(self.probabilities(inputs).max(axis=1))
        return weighted_total(logs * self.informative(inputs), inputs)

    def rounding_credit(self, inputs: Inputs) -> float:
        """A component that is as narrow as the rounding gives far too little density to the next
        value along. Without this credit, another component on that value would seem to be needed.
        """
        branches = self.emissions.branches(self.params)
        steps = np.concatenate([emission.coarse_steps(own) for emission, own in branches])
        if not steps.any() or self.subjects:
            return 0.0
        evenly = np.tile((np.arange(N_OFFSETS) + 0.5) / N_OFFSETS - 0.5, (len(steps), 1))
        offsets = steps[:, None] * np.random.default_rng(0).permuted(evenly, axis=1)
        rows, credit = self.rows(inputs.counted()), 0.0
        for batch in map(rows.batch, range(rows.n_batches)):
            moved = (self._moved(batch, by) for by in offsets.T)
            scores = [self.model.posterior(self.params, each)[1] for each in (batch, *moved)]
            averaged = np.logaddexp.reduce(scores[1:]) - np.log(N_OFFSETS)
            credit += np.maximum(averaged - scores[0], 0) @ batch.weights[0]
        return float(credit)

    def _moved(self, batch: Batch, offsets: Array) -> Batch:
        """A cell that would leave its family's support goes the other way, or else stays."""
        values = batch.values.copy()
        for emission, run in zip(self.emissions, self.emissions.runs, strict=True):
            for by in -offsets[run, None], offsets[run, None]:
                moved = batch.values[run] + by
                values[run] = np.where(emission.allows(moved), moved, values[run])
        return replace(batch, values=values, memo={})

    def labels(self, inputs: Inputs) -> Array:
        return findings.likeliest(self, inputs)

    def by_name(self, components: Array) -> Array:
        """As the classes, if the labels had names."""
        return (
            np.asarray(array_of(self.component_labels)[components]) if self.classes else components
        )

    def named_labels(self, inputs: Inputs) -> Array:
        return self.by_name(self.labels(inputs))

    def hidden_columns(self, components: Array) -> dict[str, Array | Coded]:
        names = self.component_names if self.emissions.extras else self.component_labels
        return {self.label_heading: Coded(names, components)}

    def posterior_columns(self, inputs: Inputs) -> dict[str, Array | Coded]:
        posterior = self.probabilities(inputs)
        labels = posterior.argmax(axis=1) if self.unit == "row" else self.labels(inputs)
        names = self.component_names
        chances = {f"probability_{names[k]}": posterior[:, k] for k in self.in_use}
        return self.hidden_columns(labels) | chances


def _sort_keys(emissions: Emissions, emission: Emission, params: Tree) -> Array:
    keys, zeros = emission.sort_keys(params), emissions.extra_zeros(emission, params)
    # Only a distribution's keys are sure to be its means.
    return keys if zeros is None or emission.is_joint else keys * (1 - zeros)


def _classes(inputs: Inputs, emissions: Emissions) -> tuple[Level, ...]:
    if inputs.labels is None:
        return ()
    k, seen = emissions.n_components, levels_of(without_unknown(inputs.labels), 0)
    classes = tuple(label for label in seen if label not in emissions.extras)
    if seen and not classes:
        return ("component 0",)  # so that the extra components are known by name
    if len(classes) > k:
        raise InputError(
            f"The labels have the {listing('value', list(map(repr, classes)))}, which is more "
            f"than the {k} components."
        )
    return () if all(type(label) is int and 0 <= label < k for label in classes) else classes


def _columns_named(known: KnownValues) -> Sequence[Key]:
    """By the parameters' names, or else by the width of the one joint family's."""
    names = [name for name in known.values if "." in name or name == "means"]
    if joint := [name for name in names if name.rpartition(".")[0] in ("", *FAMILIES)]:
        if len(joint) < len(names):
            raise InputError(
                f"The columns of {joint[0]!r} have no names. Give them all as columns."
            )
        return range(
            known.size(
                min(joint, key=lambda name: name.endswith(("covariances", "scales", "df"))), 1
            )
        )
    if not names:
        raise MissingValueError("The model has no values for its columns' parameters.")
    columns = dict.fromkeys(name.rpartition(".")[0] for name in names)
    return (
        range(len(columns))
        if list(columns) == list(map(str, range(len(columns))))
        else list(columns)
    )
