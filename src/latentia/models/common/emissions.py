"""The families of all of a model's columns: the distribution of a row given its component."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import is_
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array

from latentia.core import tree
from latentia.core.constraints import Constraint, simplex, unit_interval
from latentia.core.known import KnownValues
from latentia.core.protocols import Prior
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Role
from latentia.data.chunked_rows import AnyRows
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Table
from latentia.errors import InputError
from latentia.families.base.emission import Emission
from latentia.families.base.family import Family
from latentia.families.base.inflated import ZeroInflated, zero_marks
from latentia.families.base.nested import Nested
from latentia.families.base.priors import PriorOptions
from latentia.families.base.product import BoundFamily, Product
from latentia.families.base.simplexes import Simplexes

LEAST_CHOICE = 1e-30  # of the probabilities within a state


@dataclass(frozen=True)
class Emissions:
    """They are independent given the component. With several, each one's leaves have a prefix."""

    each: tuple[Emission, ...]
    n_components: int = 1
    """The ordinary ones. Any for zeros and for noise follow them."""
    zero_inflated: bool = False
    noise: bool = False
    fixed: Tree = field(default_factory=dict)
    """Named and shaped as they are published, with NaN where free."""
    prior: PriorOptions | None = None
    n_mix: int = 1
    """Above 1, each component is a chain's state, and is itself a mixture of so many."""
    zeros_within: bool = False
    """Whether each of the innermost components has extra zeros in each column that can."""

    def with_choices(self, n_mix: int, zeros_within: bool) -> Self:
        """Each column of counts then needs its own family, as its zeros are a hidden choice."""
        split = (own.apart() if zeros_within and own.zeros == "count" else [own] for own in self)
        each = tuple(part for parts in split for part in parts)
        return replace(self, each=each, n_mix=n_mix, zeros_within=zeros_within)

    def __iter__(self) -> Iterator[Emission]:
        return iter(self.each)

    @property
    def first(self) -> Emission:
        return self.each[0]

    @property
    def extras(self) -> list[str]:
        """The names of the components that follow the ordinary ones."""
        return ["zeros"] * self.zero_inflated + ["noise"] * self.noise

    @property
    def size(self) -> int:
        return self.n_components + self.zero_inflated + self.noise

    @property
    def n_inner(self) -> int:
        """The ordinary components of the families."""
        return self.n_components * self.n_mix

    def size_of(self, emission: Emission) -> int:
        """The components for which it has parameters."""
        return self.n_inner + (self.zero_inflated and not emission.zeros)

    def zero_names(self, emission: Emission) -> list[str]:
        """Of its columns' probabilities of an extra zero. In one trial, none could be told."""
        if not (self.zeros_within and emission.zeros) or emission.is_binary:
            return []
        keys = emission.keys[: 1 if emission.zeros == "count" else None]
        return [f"{key}.zero_probability" for key in keys]

    def extra_zeros(self, emission: Emission, params: Tree) -> Array | None:
        """(components, columns), from its own parameters."""
        return params[ZeroInflated.name][:, 1::2] if self.zero_names(emission) else None

    @cached_property
    def runs(self) -> list[range]:
        """Each one's columns of a batch."""
        widths = [emission.width for emission in self]
        return [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def prefix(self, index: int) -> str:
        return f"{index}." if len(self.each) > 1 else ""

    def branches(self, whole: Tree) -> Iterator[tuple[Emission, Tree]]:
        """Each one, with its own parameters or statistics."""
        return ((own, tree.branch(whole, self.prefix(i))) for i, own in enumerate(self))

    @cached_property
    def bound_families(self) -> tuple[BoundFamily, ...]:
        bound_families, first = [], 0
        for i, (emission, run) in enumerate(zip(self, self.runs, strict=True)):
            bound = emission.bind(run, self.fixed, self.prior is not None)
            if names := self.zero_names(emission):
                fixed = _pairs([self.fixed.get(n, np.full(self.n_inner, np.nan)) for n in names])
                held = None if np.isnan(fixed).all() else fixed
                pairs = Simplexes(np.full(len(names), 2), LEAST_CHOICE, held)
                lines = slice(first, first := first + 2 * len(names))
                inflated = ZeroInflated(bound.family, pairs, lines, emission.zeros == "count")
                bound = bound._replace(family=inflated)
            in_zero = self.size_of(emission) > self.n_inner
            bound_families.append(bound._replace(prefix=self.prefix(i), in_zero=in_zero))
        return tuple(bound_families)

    @cached_property
    def family(self) -> Family:
        first = self.bound_families[0]
        is_alone = first.columns == range(self.runs[-1].stop) and not (first.base or self.extras)
        inner = (
            first.family
            if is_alone
            else Product(self.bound_families, self.zero_inflated, self.noise)
        )
        if self.n_mix == 1:
            return inner
        return Nested(
            inner, Simplexes(np.array([self.n_mix]), LEAST_CHOICE, self.fixed.get(Nested.name))
        )

    @property
    def nested(self) -> Nested | None:
        return self.family if isinstance(self.family, Nested) else None

    def publish_own(self, emission: Emission, params: Tree) -> Tree:
        """From its own parameters."""
        zeros = self.extra_zeros(emission, params)
        own = {} if zeros is None else dict(zip(self.zero_names(emission), zeros.T, strict=True))
        return emission.publish(params) | own

    def publish(self, params: Tree) -> Tree:
        published = {Nested.name: params[Nested.name]} if self.n_mix > 1 else {}
        for emission, own in self.branches(params):
            published |= self.publish_own(emission, own)
        return published

    def constraints(self) -> dict[str, Constraint]:
        found: dict[str, Constraint] = {Nested.name: simplex} if self.n_mix > 1 else {}
        for emission in self:
            found |= emission.constraints() | dict.fromkeys(
                self.zero_names(emission), unit_interval
            )
        return found

    def shapes(self) -> dict[str, tuple[int, ...]]:
        own = {Nested.name: (self.n_components, self.n_mix)} if self.n_mix > 1 else {}
        return own | {
            bound.prefix + name: shape
            for emission, bound in zip(self, self.bound_families, strict=True)
            for name, shape in bound.family.shapes(
                self.size_of(emission), len(bound.columns)
            ).items()
        }

    def learnt(self, inputs: Inputs) -> Self:
        """Ready to `encode` the rows."""
        each = tuple(emission.learn(inputs) for emission in self)
        has_zeros = any(own.zeros if self.zero_inflated else self.zero_names(own) for own in each)
        if (self.zero_inflated or self.zeros_within) and not has_zeros:
            raise InputError(
                f"{'A zero component' if self.zero_inflated else 'zero_inflated'} needs a family "
                "of counts or of positive numbers, such as 'poisson' or 'gamma'."
            )
        if self.noise:
            each = tuple(emission.with_ranges(emission.values(inputs)) for emission in each)
        return replace(self, each=each)

    def encode(self, inputs: Inputs) -> tuple[list[Table], dict[Role, Array]]:
        """Each one's columns of a batch, and the roles that they need, as (columns, rows).

        Its "labels" are for the rows that only the zero component can give.
        """
        values = [emission.values(inputs) for emission in self]
        roles: dict[Role, Array] = {}
        if self.zero_inflated:
            values, possible, certain = self._zeros(values)
            roles["zeros"] = possible[None]
            if any(emission.zeros == "hurdle" for emission in self):
                roles["labels"] = np.where(certain, self.n_components, np.nan)[None]
        if inflated := {i: values[i].read() for i, own in enumerate(self) if self.zero_names(own)}:
            roles["zeros"] = zero_marks(np.concatenate(list(inflated.values())))
            for i in (i for i in inflated if self.each[i].zeros == "hurdle"):
                values[i] = _without_zeros(values[i], inflated[i])
        pairs = list(zip(self, values, strict=True))
        tables = [emission.encode(own, inputs) for emission, own in pairs]
        if design := self.first.design:
            roles["predictors"] = design.encode(inputs.features)
        if inputs.offset:
            roles["offset"] = inputs.offsets()
        if self.noise:
            logs = [emission.log_uniform(own, inputs) for emission, own in pairs]
            roles["noise"] = np.sum(logs, axis=0)[None]
        return tables, roles

    def _zeros(self, values: list[Table]) -> tuple[list[Table], Array, Array]:
        """The values that are left for the families, and the rows that can, and must, be zeros."""
        read = [
            own.read() if emission.zeros else None
            for emission, own in zip(self, values, strict=True)
        ]
        possible = ~np.any(
            [(np.abs(cells) > 0).any(axis=0) for cells in read if cells is not None], axis=0
        )
        certain, left = np.zeros(len(possible), bool), list(values)
        for i, (emission, cells) in enumerate(zip(self, read, strict=True)):
            if emission.zeros == "hurdle" and cells is not None:
                values[i].refuse(
                    (cells == 0) & ~possible,
                    f"is outside the {emission.family} family, and the zero component gives only "
                    "rows that are all zeros.",
                )
                certain |= (cells == 0).any(axis=0)
                left[i] = _without_zeros(values[i], cells)
        return left, possible, certain

    def summarise(self, rows: AnyRows, workers: Workers) -> ColumnSummary:
        pairs = zip(self, self.runs, strict=True)
        joint = [run for emission, run in pairs if emission.needs_covariance(rows.n_rows)]
        return ColumnSummary.of(rows, workers, joint)

    def examined(self, summary: ColumnSummary) -> tuple[Self, list[str]]:
        """With the facts that their families need, and anything that the user must be told."""
        each, warnings = [], []
        for emission, run in zip(self, self.runs, strict=True):
            own = summary.select(run)
            empty = np.flatnonzero(own.n_missing == summary.rows.n_rows)
            if empty.size and not emission.is_interval:
                or_zero = " or 0" * (self.zero_inflated or self.zeros_within)
                raise InputError(
                    f"Every value is missing{or_zero} in "
                    f"{own.table.name_columns(empty[:1])}. Leave it out."
                )
            emission, said = emission.examine(own, self.prior is not None)
            each.append(emission)
            warnings += said
        return replace(self, each=tuple(each)), warnings

    def too_few_rows(self, n_rows: float, noun: str) -> Iterator[str]:
        """Why maximum likelihood is out of reach, if it is. A prior or fixed values may mend it."""
        for emission in () if self.prior or self.fixed else self:
            yield from emission.too_few_rows(
                n_rows, self.n_inner, "component" if self.nested else noun
            )

    def priors(self, options: PriorOptions, sample: Batch) -> Iterator[tuple[str, Prior]]:
        """Each with the prefix of its leaves."""
        for emission, bound in zip(self, self.bound_families, strict=True):
            own, family, k = sample.columns(bound.columns), bound.family, self.size_of(emission)
            if isinstance(family, ZeroInflated):
                each = np.full((k, family.simplexes.sizes.sum()), options.rows / 2)
                yield bound.prefix, family.prior(each)
                family = family.inner
            yield bound.prefix, emission.prior(options, family, own, k)
        if self.nested and (n_rows := options.weight_concentration - 1):
            yield "", self.nested.prior(np.full((self.n_components, self.n_mix), n_rows))

    def extended_for(self, inputs: Inputs, trees: list[Tree]) -> tuple[Self, list[Tree]]:
        """With room, in them and in their parameters and statistics, for a stream's new values."""
        each = []
        for index, old in enumerate(self):
            prefix = self.prefix(index)
            emission, grown = old.extended_for(inputs, [tree.branch(own, prefix) for own in trees])
            trees = [
                own | tree.prefixed(new, prefix) for own, new in zip(trees, grown, strict=True)
            ]
            if self.noise:
                then, now = emission.facts, emission.with_ranges(emission.values(inputs)).facts
                low, high = np.fmin(then["low"], now["low"]), np.fmax(then["high"], now["high"])
                emission = emission.with_facts(low=low, high=high)
            if emission.levels != old.levels and self.fixed.keys() & emission.constraints():
                raise InputError(
                    "The batch has a new category, for which the fixed values have no room."
                )
            each.append(emission)
        return replace(self, each=tuple(each)), trees

    @cached_property
    def sources(self) -> list[int]:
        """The columns of a batch that determine others, which were therefore set aside."""
        pairs = zip(self, self.runs, strict=True)
        return [column for emission, run in pairs for column in emission.sources(run)]

    def with_all_columns(self, params: Tree) -> tuple[Self, Tree]:
        """With no column set aside, since one that follows from others also tells of them."""
        each, widened = [], dict(params)
        for index, (emission, own) in enumerate(self.branches(params)):
            emission, own = emission.with_all_columns(own)
            each.append(emission)
            widened |= tree.prefixed(own, self.prefix(index))
        if all(map(is_, each, self, strict=True)):
            return self, params
        return replace(self, each=tuple(each), fixed={}), widened

    def assigned(self, params: Tree, known: KnownValues, k: int) -> tuple[Self, Tree]:
        """With the known values for `k` components. Those that did not change are left alone."""
        resized, each, found = (
            replace(self, n_components=k, fixed={}, prior=None),
            [],
            dict[str, Array](),
        )
        for index, (emission, own) in enumerate(self.branches(params)):
            if not params or k != self.n_components or known.any_changed(emission.publish(own)):
                emission, own = emission.unpublish(known, resized.size_of(emission))
            if names := self.zero_names(emission):
                zeros = [known.get(name, (resized.n_inner,), unit_interval) for name in names]
                own = own | {ZeroInflated.name: _pairs(zeros)}
            each.append(emission)
            found |= tree.prefixed(own, self.prefix(index))
        if self.n_mix > 1:
            found[Nested.name] = known.get(Nested.name, (k, self.n_mix), simplex)
        resized = replace(resized, each=tuple(each))
        shapes = resized.shapes()
        # Fixed values may have called for leaves that a free family lacks.
        return resized, {name: found[name] for name in shapes}

    def blank(self, keys: Sequence[Key], n_rows: int, rng: np.random.Generator) -> Table:
        """Rows of which nothing is seen."""
        if not self.first.width:
            return Table((np.empty((n_rows, 0)),), sparse=csr_array((n_rows, len(keys))))
        cells = np.empty((len(keys), n_rows))
        for emission in self:
            cells[list(emission.columns)] = emission.blank(n_rows, rng)
        return Table((cells.T,), tuple(keys))


def _pairs(zeros: Sequence[Array]) -> Array:
    """The leaf of `ZeroInflated`, from each column's probabilities of an extra zero."""
    return np.column_stack([own for zero in zeros for own in (1 - zero, zero)])


def _without_zeros(values: Table, cells: Array) -> Table:
    return values.holding(np.where(cells == 0, np.nan, cells))
