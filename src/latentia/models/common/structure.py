"""A structure whose rows come from families: its plan, its batches and its answers for any rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NoReturn, Self, get_args

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint, positive_definite
from latentia.core.known import KnownValues
from latentia.core.protocols import Prior
from latentia.core.reduce import ALONE, Workers, open_workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Role, batch_rows
from latentia.data.chunked_rows import AnyRows, ChunkedRows
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.sequence_rows import SequenceRows
from latentia.data.stacking import stacked_inputs
from latentia.data.subject_rows import by_subject, standardiser
from latentia.data.subjects import Grouping, SubjectCounts
from latentia.data.survey import DesignTotals
from latentia.data.table import Key, Level, Table, beside
from latentia.engine.problem import Problem
from latentia.engine.result import Result
from latentia.engine.settings import Settings
from latentia.errors import InputError
from latentia.families.base.catalogue import make_emission
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.models.common.completion import Completer
from latentia.models.common.emissions import Emissions
from latentia.models.common.limits import check_covariances
from latentia.models.common.model import FamilyModel, pick
from latentia.models.common.records import (
    FamilyRecord,
    design_from,
    design_record,
    emissions_from,
    emissions_record,
)
from latentia.models.reading import read_again
from latentia.models.structure import Completion, OwnFamilies, Spec, Structure, weighted_total

FEW_CELLS, BLOCK_CELLS = 1 << 15, 1 << 19  # of all components, and of a pair of blocks
IMPOSSIBLE = -1e99  # the kernels' stand-ins for log 0 are below this
PRIOR_SAMPLE = 1000  # rows
MOST_FOUND = 100_000  # rows
ROLES: tuple[Role, ...] = get_args(Role.__value__)


@dataclass(frozen=True, kw_only=True, eq=False)
class FamilyStructure[M: FamilyModel](Structure):
    """A subclass plans the emissions, and builds the model that the engine climbs."""

    record_type: ClassVar[type] = FamilyRecord

    emissions: Emissions
    covariates: Design | None = None
    classes: tuple[Level, ...] = ()
    """The labels of the first components, unless the labels were their numbers."""
    is_panel: bool = False
    """Whether its sequences are many and short, so that BIC's n counts them and not their steps."""

    @classmethod
    @abstractmethod
    def plan(cls, inputs: Inputs, spec: Spec) -> Self:
        """One that can encode the rows. Its emissions have yet to examine them."""

    @classmethod
    def _planned(cls, inputs: Inputs, emissions: Emissions) -> Self:
        for emission in emissions:
            kind = emission.options.get("covariance_type", "diag")
            check_covariances(kind, len(emission.columns), emissions.n_inner)
        return cls(
            keys=tuple(inputs.table.keys),
            emissions=emissions.learnt(inputs),
            covariates=cls._covariate_design(inputs),
            named=inputs.named,
            library=inputs.features.library,
            subjects=SubjectCounts(inputs.units[0], inputs.n_rows) if inputs.subjects else None,
        )

    @classmethod
    def _covariate_design(cls, inputs: Inputs) -> Design | None:
        given = inputs.covariates
        return Design.of("covariate", given, inputs.table.weights) if given else None

    @property
    def designs(self) -> dict[str, Design]:
        """By the side of `Inputs` that each encodes."""
        both = {"predictors": self.emissions.first.design, "covariates": self.covariates}
        return {side: design for side, design in both.items() if design}

    def reads(self, side: str, inputs: Inputs) -> Array:
        """Whether the model reads that side of each row."""
        return np.ones(inputs.table.n_rows, bool)

    def _encoded(self, side: str, inputs: Inputs) -> Array:
        return self.designs[side].encode(getattr(inputs, side))

    @abstractmethod
    def build(self) -> M:
        """With no prior."""

    @cached_property
    def model(self) -> M:
        return self.build()

    def model_with_prior(self, rows: AnyRows, strength: float = 1.0) -> M:
        """The prior, if any, counts `strength` times."""
        if (options := self.emissions.prior) is None:
            return self.model
        sample = rows.in_memory.sample(PRIOR_SAMPLE).block()
        priors = list(self.emissions.priors(options, sample))
        priors += [("", own) for own in self.model.priors(options.weight_concentration, sample)]
        return replace(self.model, prior=partial(_summed, priors, strength))

    @property
    def n_components(self) -> int:
        return self.emissions.n_components

    @cached_property
    def n_parameters(self) -> int:
        return self.model.n_parameters

    @property
    def shares(self) -> Array:
        """Each component's share of the fitted rows."""
        return np.ones(1)

    @property
    def names_in_warnings(self) -> list[str]:
        """Of the components."""
        return list(map(str, range(self.emissions.size)))

    @property
    def has_covariance_type(self) -> bool:
        return any("covariance_type" in emission.options for emission in self.emissions)

    @property
    def covariate_keys(self) -> Sequence[Key]:
        return self.covariates.keys if self.covariates else ()

    @property
    def levels(self) -> dict[Key, tuple[Level, ...]]:
        owners: list[Emission | Design] = [*self.emissions, *self.designs.values()]
        pairs = (pair for own in owners for pair in zip(own.keys, own.levels, strict=False))
        return {key: levels for key, levels in pairs if levels}

    # Hooks of `latentia.models.common.estimation`

    def has_one_maximum(self, has_gaps: bool) -> bool:
        return False

    def condensed(self, rows: AnyRows, summary: Callable[[], ColumnSummary]) -> AnyRows:
        """As few rows as give the same sums."""
        return rows

    def completed(self, given: Tree, problem: Problem[Any], settings: Settings) -> Tree:
        """A start, from the part of one that the user gave."""
        return given

    def why_unfixable(self, name: str) -> str | None:
        """None if that parameter can be fixed."""
        return None

    def in_order(self, result: Result, statistics: Tree) -> tuple[Result, Tree]:
        """With the components in an order that does not depend on the search."""
        return result, statistics

    def tallied(self, inputs: Inputs) -> Self:
        """With what it keeps of the fitted rows, besides its parameters."""
        return self

    def fit_warnings(self, inputs: Inputs, statistics: Tree, n_rows: float) -> Iterator[str]:
        sums = self.emissions.branches(statistics)
        for (emission, own), (_, its) in zip(
            self.emissions.branches(self.params), sums, strict=True
        ):
            yield from emission.fit_warnings(own, its)

    def simpler(self, params: Tree) -> Iterator[Tree]:
        """Points on a boundary that a climb only approaches, each simpler than the last."""
        yield from ()

    def degeneracy_penalty(self, rows: AnyRows) -> float:
        return 0.0

    # Batches

    def lagged(self, inputs: Inputs) -> Inputs:
        """The rows as the model takes them. Any that only supply lags weigh nothing."""
        return inputs

    def roles(self, inputs: Inputs, known: dict[Role, Array]) -> dict[Role, Array]:
        """All that stands beside the modelled cells, given what the emissions need."""
        if self.covariates and inputs.covariates:
            known["covariates"] = self._encoded("covariates", inputs)
        if self.unit == "sequence":
            known["boundaries"] = inputs.marks()[None]
        return known

    def rows(self, inputs: Inputs, *, reused: bool = False, scale: float = 1.0) -> Rows:
        """Each counts `scale` times its weight. Raises for a value that the model cannot take."""
        tables, of_emissions = self.emissions.encode(inputs)
        sides, places, end = self.roles(inputs, of_emissions), {}, self.emissions.runs[-1].stop
        for role in filter(sides.__contains__, ROLES):
            tables.append(Table((sides[role].T,)))
            places[role] = range(end, end := end + len(sides[role]))
        kind = SequenceRows if self.unit == "sequence" else Rows
        length = partial(self.model.batch_rows, n_columns=end)
        return kind(beside(tables).scaled(scale), length, places, reused=reused)

    def all_rows(self, inputs: Inputs, scale: float = 1.0) -> AnyRows:
        """Those that count, in memory or in chunks."""
        in_memory = self.rows(inputs.counted(), reused=True, scale=scale)
        if (whole := inputs.whole) is None:
            return in_memory
        in_memory.row_weight = 1.0 if whole.is_in_memory else in_memory.total / in_memory.n_rows
        chunks = whole.chunks.map(lambda some: self.rows(some.counted(), scale=scale)).kept()
        return ChunkedRows(chunks, in_memory, whole.is_in_memory, whole.n_counted, self.n_jobs)

    def units(self, inputs: Inputs, rows: Rows | None = None, reused: bool = False) -> Rows:
        """What the model takes for rows: these `rows` of `inputs`, or else their subjects."""
        rows = rows or self.rows(inputs)
        if not self.subjects:
            return rows
        reduced = self._reduced(rows, inputs.grouping)
        width = rows.table.n_columns * self.subjects.rows_each if reduced is None else len(reduced)
        length = batch_rows(len(inputs.grouping.firsts), int(width) + 1, self.model.row_cost)
        return by_subject(rows, inputs.grouping, length, reduced, reused)

    def _reduced(self, rows: Rows, grouping: Grouping) -> Array | None:
        """(cells, subjects), if a few cells tell all that the model needs of a subject's rows."""
        return None

    def all_units(self, inputs: Inputs, rows: AnyRows, scale: float = 1.0) -> AnyRows:
        """From what `all_rows` gave."""
        if not self.subjects:
            return rows
        in_memory = self.units(inputs.counted(), rows.in_memory, reused=True)
        in_memory.standardiser = standardiser(in_memory.table)
        if (whole := inputs.whole) is None:
            return in_memory

        def of_chunk(some: Inputs) -> Rows:
            return self.units(some := some.counted(), self.rows(some, scale=scale))

        in_memory.row_weight = 1.0 if whole.is_in_memory else in_memory.total / in_memory.n_rows
        chunks = whole.chunks.map(of_chunk).kept()
        return ChunkedRows(chunks, in_memory, whole.is_in_memory, whole.n_units, self.n_jobs)

    def map(
        self, job: Callable[[M], Callable[[Tree, Batch], Array]], inputs: Inputs, out: Array
    ) -> Array:
        """Fill `out` with what `job` of the model gives for each batch, as (…, rows)."""
        sources, n_rows = self.emissions.sources, inputs.table.n_rows
        wide = self.with_all_columns() if sources else self

        def fill(some: Inputs, of_rows: Array, workers: Workers) -> None:
            rows, own = self.units(some), of_rows
            if self.subjects:
                own = np.empty((rows.n_rows, *own.shape[1:]), own.dtype)

            def of_batch(index: int) -> None:
                batch = rows.batch(index)
                result = job(self.model)(self.params, batch)
                if sources and not self.subjects:
                    lacking = np.isnan(batch.values[sources, : batch.n_rows]).any(axis=0)
                    if lacking.any():
                        result = np.where(lacking, job(wide.model)(wide.params, batch), result)
                own[rows.span(index)] = result.T

            workers.map(of_batch, rows.n_batches)
            if self.subjects:
                of_rows[:] = own[some.grouping.codes]

        n_cells = n_rows * sum(table.n_columns for table in inputs.tables)
        if n_cells * self.emissions.size < FEW_CELLS and inputs.table.sparse is None:
            fill(inputs, out, ALONE)
            return out
        # Checking and coding the cells is most of the work for many families, so it is shared too.
        is_by_row = self.unit == "row" and not self.subjects
        count = 2 * min(n_cells // BLOCK_CELLS, n_rows // 2) * is_by_row or 1
        spans = [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
        with open_workers(self.n_jobs) as workers:
            if count > 1:
                with suppress(InputError):  # new categories may be most of a span, and not of all
                    workers.map(lambda i: fill(inputs.take(spans[i]), out[spans[i]], ALONE), count)
                    return out
            fill(inputs, out, workers)
        return out

    def with_all_columns(self) -> Self:
        emissions, params = self.emissions.with_all_columns(self.params)
        return (
            self
            if emissions is self.emissions
            else replace(self, emissions=emissions, params=params)
        )

    def marginal(self) -> FamilyStructure[Any]:
        """For a row with no covariates or neighbours, which has the average shares."""
        is_plain = not (self.covariates or self.subjects)
        return self if is_plain else replace(self, covariates=None, subjects=None)

    # Inference

    @property
    def constraints(self) -> dict[str, Constraint]:
        return self.emissions.constraints()

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[M, AnyRows]:
        whole = rows = self.all_rows(inputs := read_again(self, data, own))
        if not by_row:
            rows = self.condensed(whole, lambda: self.emissions.summarise(whole, Workers()))
        if self.emissions.prior:
            rows.in_memory.standardiser = ColumnSummary.of(rows, Workers()).standardiser()
        units = self.all_units(inputs, rows)
        return self.model_with_prior(rows).over(units), units

    def by_design(self, data: Any) -> Callable[[Callable[[Batch], Array]], Array] | None:
        if not (inputs := read_again(self, data, None)).has_design:
            return None

        def totals(scores: Callable[[Batch], Array], some: Inputs) -> DesignTotals:
            return DesignTotals.of(some, self.units(some).each_row(scores))

        return lambda scores: inputs.fold(
            partial(totals, scores), DesignTotals.plus, self.n_jobs
        ).covariance()

    def publish(self, params: Tree) -> Tree:
        published = self.publish_hidden(params) | self.emissions.publish(params)
        fixed = self.emissions.fixed
        return published | {n: np.where(np.isnan(v), published[n], v) for n, v in fixed.items()}

    def publish_hidden(self, params: Tree) -> Tree:
        """The parameters of the hidden variable's own distribution."""
        return {}

    def pass_cost(self, n_rows: int, has_gaps: bool) -> float:
        n_units = n_rows / (self.subjects.rows_each if self.subjects else 1)
        return n_units * self.model.row_cost + 500_000 + 5 * self.model.step_cost

    # New rows

    def matched(self, inputs: Inputs) -> Inputs:
        takes_sparse = len(self.emissions.each) == 1 and self.emissions.first.takes_sparse
        if inputs.table.sparse is not None and not takes_sparse:
            raise InputError("The data is sparse, and must be dense: pass X.toarray().")
        return super().matched(inputs)

    def score_rows(self, inputs: Inputs) -> Array:
        scores = self.map(lambda model: model.score_rows, inputs, np.empty(inputs.table.n_rows))
        if self.subjects:  # in equal parts, so that the rows add up to the log-likelihood
            is_possible, sizes = scores > IMPOSSIBLE, inputs.grouping.sizes[inputs.grouping.codes]
            return np.where(is_possible, scores / sizes, -np.inf)
        if scores.min() > IMPOSSIBLE:
            return scores
        return np.where(scores > IMPOSSIBLE, scores, -np.inf)

    def informative(self, inputs: Inputs) -> Array:
        """See `Inputs.informative`."""
        return inputs.informative([emission.values(inputs) for emission in self.emissions])

    def sample_size(self, inputs: Inputs) -> float:
        is_counted = self.informative(inputs)
        if self.is_panel:
            firsts, by_row = np.flatnonzero(inputs.marks()), is_counted
            is_counted = np.zeros(len(by_row), bool)
            is_counted[firsts] = np.logical_or.reduceat(by_row, firsts)
        return weighted_total(is_counted, inputs)

    def about_sample_size(self, size: float) -> Iterator[str]:
        """Where rows are steps, since n could be theirs or the sequences'."""
        if self.is_panel:
            yield f"BIC's n is {size:,.7g}: the sequences, as these are many and short, a panel."
        elif self.unit == "sequence":
            yield f"BIC's n is {size:,.7g}: the steps that have a seen cell."

    def example(self) -> Inputs:
        table = self.blank(1, np.random.default_rng(0))
        sides: dict[str, Any] = {side: own.example() for side, own in self.designs.items()}
        offset = Table((np.zeros((1, 1)),)) if self.has_offset else None
        return Inputs(table, offset=offset, **sides)

    def probabilities(self, inputs: Inputs) -> Array:
        """(rows, components)"""
        out = np.empty((inputs.table.n_rows, self.emissions.size))
        return self.map(lambda model: model.probabilities, inputs, out)

    def inner_probabilities(self, inputs: Inputs, chances: Array) -> Array:
        """From `chances` of the states to those of the components of any mixtures within them."""
        wide = self.with_all_columns()
        if (nested := wide.emissions.nested) is None:
            return chances
        out = np.empty((inputs.table.n_rows, self.emissions.n_inner))

        def of_batch(params: Tree, batch: Batch) -> Array:
            return nested.within(params, batch)[:, : batch.n_rows]

        within = wide.map(lambda _: of_batch, inputs, out)
        return np.asarray(within * chances.repeat(nested.n_mix, axis=-1))

    def _inner_drawn(self, states: Array, inputs: Inputs | None, rng: np.random.Generator) -> Array:
        """Each row's component within its state, given any `inputs`."""
        if (nested := self.emissions.nested) is None:
            return states
        chances = self.params[nested.name][states]
        if inputs is not None:
            within = self.inner_probabilities(inputs, np.ones(self.n_components))
            chances = within.reshape(len(states), -1, nested.n_mix)[np.arange(len(states)), states]
        return np.asarray(states * nested.n_mix + pick(chances.T, rng))

    def drawn(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        """Each row's component, from the posterior."""
        out, alone = np.empty(inputs.table.n_rows, np.int64), replace(self, n_jobs=1)
        return alone.map(lambda model: partial(model.drawn, rng=rng), inputs, out)

    def drawn_from_prior(self, inputs: Inputs, rng: np.random.Generator) -> Array:
        """Each row's component, as if none of its modelled cells were seen."""
        return pick(
            np.broadcast_to(self.shares[:, None], (len(self.shares), inputs.table.n_rows)), rng
        )

    def rows_where(self, test: Callable[[Inputs], Array], inputs: Inputs) -> Inputs:
        """Of all the rows, and not only of a sample. At most `MOST_FOUND`."""

        def first(some: Inputs, chosen: Array) -> Inputs:
            return some.take(np.flatnonzero(chosen)[:MOST_FOUND])

        def joined(*both: Inputs) -> Inputs:
            some = stacked_inputs([own for own in both if own.table.n_rows] or both[:1])
            return first(some, np.ones(some.table.n_rows))

        return inputs.fold(lambda some: first(some, test(some)), joined, self.n_jobs)

    def refuse_impossible(self, inputs: Inputs) -> NoReturn:
        table = self.rows_where(lambda own: ~(self.score_rows(own) > IMPOSSIBLE), inputs).table
        cause = "The fixed values give" if self.emissions.fixed else "Every component gives"
        raise InputError(f"{cause} no probability to {table.name_rows(range(table.n_rows))}.")

    def _completer(self, inputs: Inputs) -> Completer:
        wide = self.with_all_columns()
        return Completer(wide.emissions, wide.params, inputs, wide.rows(inputs), self.n_jobs)

    def impute(self, inputs: Inputs, rng: np.random.Generator | None = None) -> Completion:
        if rng is None:
            return self.expected(inputs, self.probabilities(inputs))
        components = self._inner_drawn(self.drawn(inputs, rng), inputs, rng)
        return self._completer(inputs).with_draws(components, rng)

    def expected(self, inputs: Inputs, chances: Array) -> Completion:
        """The missing cells' means, where the components have these `chances`."""
        posterior = np.broadcast_to(chances, (inputs.table.n_rows, self.emissions.size))
        return self._completer(inputs).with_means(self.inner_probabilities(inputs, posterior).T)

    def blank(self, n_rows: int, rng: np.random.Generator) -> Table:
        return replace(self.emissions.blank(self.keys, n_rows, rng), library=self.library)

    def sample(self, n_rows: int, rng: np.random.Generator, **sides: Any) -> tuple[Table, Array]:
        """Rows that all have the same shares come in order of component."""
        self.check_covariates(sides.get("covariates"))
        if self.unit == "sequence" or sides.get("covariates") or sides.get("subjects"):
            return self.redraw(Inputs(self.blank(n_rows, rng), **sides), rng)
        counts = rng.multinomial(n_rows, self.shares / self.shares.sum())
        components = np.arange(len(counts)).repeat(counts)
        return self.marginal()._cells(Inputs(self.blank(n_rows, rng)), components, rng), components

    def redraw(self, inputs: Inputs, rng: np.random.Generator) -> tuple[Table, Array]:
        components = self.drawn_from_prior(inputs, rng)
        if self.subjects:
            components = components[inputs.grouping.firsts][inputs.grouping.codes]
        return self._cells(inputs, components, rng), components

    def _cells(self, inputs: Inputs, components: Array, rng: np.random.Generator) -> Table:
        components = self._inner_drawn(components, None, rng)
        if self.emissions.first.width:
            return self._completer(inputs).redrawn(components, rng)
        sparse = self.emissions.first.draw_sparse(self.params, components, rng)
        return Table((np.empty((len(components), 0)),), sparse=sparse)

    def check_simulable(self) -> None:
        for emission in self.emissions:
            emission.check_simulable()

    # Known values

    def assigned(self, known: KnownValues) -> Self:
        emissions, params = self.emissions.assigned(
            self.params, known, self.count_components(known)
        )
        structure = replace(self, emissions=emissions)
        return replace(structure, params=params | structure.unpublish_hidden(known))

    def count_components(self, known: KnownValues) -> int:
        return 1

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        """The reverse of `publish_hidden`."""
        return {}

    # Files

    @staticmethod
    def make_emission(family: str, **fields: Any) -> Emission:
        return make_emission(family, **fields)

    def to_record(self) -> dict[str, Any]:
        return emissions_record(self.emissions) | {
            "keys": self.keys,
            "named": self.named,
            "library": self.library,
            "covariates": self.covariates and design_record(self.covariates),
            "classes": self.classes,
            **({"subjects": tuple(self.subjects)} if self.subjects else {}),
        }

    @classmethod
    def from_record(cls, record: FamilyRecord, params: Tree, own: OwnFamilies) -> Self:
        structure = cls(
            keys=record["keys"],
            params=params,
            named=record["named"],
            library=record["library"],
            emissions=emissions_from(record, cls.make_emission, own),
            covariates=design_from(record["covariates"]) if record["covariates"] else None,
            classes=record["classes"],
            subjects=SubjectCounts(*record["subjects"]) if "subjects" in record else None,
            **cls._own_fields(record),
        )
        if tree.shapes(params) != structure.model.shapes() | structure.emissions.shapes():
            raise ValueError("its parameters have the wrong shapes")
        published, constraints = structure.publish(params), structure.constraints
        for name in published.keys() & constraints.keys():
            if not _nearly_holds(constraints[name], published[name]):
                raise ValueError(f"its {name} are out of range")
        return structure

    @classmethod
    def _own_fields(cls, record: Any) -> dict[str, Any]:
        """Those that a subclass adds."""
        return {}


def _summed(
    priors: Sequence[tuple[str, Prior]], strength: float, params: Tree
) -> tuple[Tree, Array]:
    statistics, total = dict[str, Array](), np.zeros(())
    for prefix, prior in priors:
        pseudo_statistics, value = prior(tree.branch(params, prefix))
        statistics |= tree.prefixed(tree.scaled(pseudo_statistics, strength), prefix)
        total = total + strength * value
    return statistics, total


def _nearly_holds(constraint: Constraint, values: Array) -> bool:
    """The covariance of collinear columns is singular, but for rounding."""
    if constraint is positive_definite:
        values = values * (1 + 1e-9 * np.eye(values.shape[-1]))
    return constraint.holds(np.asarray(values))
