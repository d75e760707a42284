"""A mixture as it was planned for some columns: all that it takes to read rows and build it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint, simplex
from latentia.core.errors import InputError
from latentia.core.parameter_rows import ParameterRow
from latentia.core.tree import Array, Tree
from latentia.data.batches import Role, Roles
from latentia.data.frames import matching
from latentia.data.inputs import Inputs, without_unknown
from latentia.data.levels import codes_of
from latentia.data.rows import Rows
from latentia.data.sequence_rows import SequenceRows
from latentia.data.table import Key, Level, Table, beside
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.families.base.family import Family
from latentia.families.base.priors import PriorOptions
from latentia.families.base.product import BoundFamily, Product
from latentia.families.factors.family import LowRankFamily
from latentia.models.chain import COUNTED, Chain
from latentia.models.factor_model import FactorModel
from latentia.models.markov import Markov
from latentia.models.mixture import Mixture
from latentia.models.shares import GATE, ConstantShares, Gate, Shares

MIXED_KINDS = ("Mixture", "RegressionMixture", "HiddenMarkovModel")  # which take text
FACTOR_KINDS = ("FactorAnalysis", "PPCA")


@dataclass(frozen=True)
class Schema:
    """A batch has each part's columns, then any covariates or marks, zeros, noise and labels."""

    kind: str
    """The name of the estimator."""
    n_components: int
    keys: tuple[Key, ...]
    """Of the modelled table."""
    parts: tuple[Emission, ...]
    covariates: Design | None = None
    classes: tuple[Level, ...] = ()
    """The labels of the first components, unless the labels were their numbers."""
    zero_inflated: bool = False
    noise: bool = False
    fixed: Tree = field(default_factory=dict)
    prior: PriorOptions | None = None
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """See `Inputs.named`."""
    library: str | None = None

    @property
    def is_regression(self) -> bool:
        return self.kind == "RegressionMixture"

    @property
    def is_chain(self) -> bool:
        return self.kind == "HiddenMarkovModel"

    @property
    def is_factor_model(self) -> bool:
        return self.kind in FACTOR_KINDS

    @property
    def order(self) -> int:
        """The estimator's `n_components`."""
        return (
            int(self.parts[0].options["n_factors"]) if self.is_factor_model else self.n_components
        )

    @property
    def noun(self) -> str:
        return "state" if self.is_chain else "factor" if self.is_factor_model else "component"

    @property
    def features(self) -> Sequence[Key]:
        """The columns of the user's X."""
        return self.parts[0].options["predictors"] if self.is_regression else self.keys

    @property
    def component_labels(self) -> list[Level]:
        """The classes, then labels like them for the components that had none."""
        rest = range(len(self.classes), self.n_components + self.zero_inflated + self.noise)
        if self.classes and isinstance(self.classes[0], str):
            extras = ["zeros"] * self.zero_inflated + ["noise"] * self.noise
            return [
                *self.classes,
                *(f"component {k}" for k in rest[: len(rest) - len(extras)]),
                *extras,
            ]
        first = int(max(self.classes, default=-1)) + 1
        return [*self.classes, *range(first, first + len(rest))]

    @property
    def component_names(self) -> list[str]:
        named = [str(label) for label in self.component_labels[: self.n_components]]
        return named + ["zeros"] * self.zero_inflated + ["noise"] * self.noise

    @cached_property
    def runs(self) -> list[range]:
        widths = [part.width for part in self.parts]
        return [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def roles(self, n_columns: int) -> Roles:
        design, start = self.parts[0].design, self.runs[-1].stop
        widths: dict[Role, int] = {
            "predictors": len(design.terms) if design else 0,
            "covariates": len(self.covariates.terms) if self.covariates else 0,
            "boundaries": self.is_chain,
            "zeros": self.zero_inflated,
            "noise": self.noise,
        }
        widths["labels"] = n_columns - start - sum(widths.values())
        ends = pairwise(accumulate(widths.values(), initial=start))
        return {role: range(*own) for role, own in zip(widths, ends, strict=True) if widths[role]}

    def prefix(self, index: int) -> str:
        return f"{index}." if len(self.parts) > 1 else ""

    def branches(self, params: Tree) -> Iterator[tuple[Emission, Tree]]:
        return ((part, tree.branch(params, self.prefix(i))) for i, part in enumerate(self.parts))

    def size_of(self, part: Emission) -> int:
        """The components for which it has parameters."""
        return self.n_components + (self.zero_inflated and not part.zeros)

    def matched(self, inputs: Inputs) -> Inputs:
        """With the modelled columns in the order in which they were fitted."""
        if (inputs.covariates is None) != (self.covariates is None):
            raise InputError(
                "The model was fitted with covariates, so it needs them here."
                if self.covariates
                else "The model was fitted without covariates, so it needs none here."
            )
        self.check_sides(inputs)
        if self.is_regression:
            y, is_pair = inputs.table, set(inputs.table.keys) == set(self.keys)
            predictors = matching(inputs.features, self.features, self.kind)
            return replace(
                inputs, table=matching(y, self.keys, "y") if is_pair else y, predictors=predictors
            )
        if inputs.table.sparse is not None and [part.family for part in self.parts] != [
            "multinomial"
        ]:
            raise InputError("The data is sparse, and must be dense: pass X.toarray().")
        return replace(inputs, table=matching(inputs.table, self.keys, self.kind))

    def check_sides(self, inputs: Inputs) -> None:
        taken = {
            "lengths or sequences": inputs.sequences is None or self.is_chain,
            "covariates": inputs.covariates is None or not (self.is_chain or self.is_factor_model),
            "labels": inputs.labels is None or not self.is_factor_model,
        }
        if refused := [side for side, is_taken in taken.items() if not is_taken]:
            raise InputError(f"{self.kind} takes no {refused[0]}.")
        if self.is_chain and (weights := inputs.table.weights) is not None:
            changes = np.flatnonzero((np.diff(weights) != 0) & (inputs.marks()[1:] == 0))
            if changes.size:
                raise InputError(
                    "A weight counts a whole sequence, and changes within one at "
                    f"{inputs.table.name_rows(changes[:1] + 1)}."
                )

    def encode(self, inputs: Inputs) -> Table:
        """The table that batches are read from. Raises for a value that the model cannot take."""
        values = [part.values(inputs) for part in self.parts]
        labels, sides = self.known_components(inputs), []
        if design := self.parts[0].design:
            sides.append(design.encode(inputs.features))
        if self.covariates and inputs.covariates:
            sides.append(self.covariates.encode(inputs.covariates))
        if self.is_chain:
            sides.append(inputs.marks()[None])
        if self.zero_inflated:
            values, possible, certain = self._zeros(values)
            sides.append(possible[None])
            if any(part.zeros == "hurdle" for part in self.parts):
                labels = np.where(certain, self.n_components, np.nan if labels is None else labels)
        tables = [part.encode(own, inputs) for part, own in zip(self.parts, values, strict=True)]
        if self.noise:
            pairs = zip(self.parts, values, strict=True)
            sides.append(
                np.sum([part.log_uniform(own, inputs) for part, own in pairs], axis=0)[None]
            )
        sides += [] if labels is None else [labels[None]]
        return beside([*tables, *(Table((side.T,)) for side in sides)])

    def known_components(self, inputs: Inputs) -> Array | None:
        if (table := inputs.labels) is None:
            return None
        table = without_unknown(table)
        return codes_of(table, 0, self.component_labels)

    def _zeros(self, values: list[Table]) -> tuple[list[Table], Array, Array]:
        """The values that are left for the families, and the rows that can, and must, be zeros."""
        read = [
            own.read() if part.zeros else None for part, own in zip(self.parts, values, strict=True)
        ]
        possible = ~np.any(
            [(np.abs(cells) > 0).any(axis=0) for cells in read if cells is not None], axis=0
        )
        certain, left = np.zeros(len(possible), bool), list(values)
        for i, (part, cells) in enumerate(zip(self.parts, read, strict=True)):
            if part.zeros == "hurdle" and cells is not None:
                values[i].refuse(
                    (cells == 0) & ~possible,
                    f"is outside the {part.family} family, and the zero component gives only rows "
                    "that are all zeros.",
                )
                certain |= (cells == 0).any(axis=0)
                left[i] = values[i].holding(np.where(cells == 0, np.nan, cells))
        return left, possible, certain

    @cached_property
    def bound_families(self) -> tuple[BoundFamily, ...]:
        return tuple(
            part.bind(run, self.fixed, self.prior is not None)._replace(
                prefix=self.prefix(i), in_zero=self.size_of(part) > self.n_components
            )
            for i, (part, run) in enumerate(zip(self.parts, self.runs, strict=False))
        )

    def model(self, n_columns: int | None = None) -> Mixture:
        """With no prior, for an encoded table that is this wide."""
        first = self.bound_families[0]
        family: Family = first.family
        if (
            first.columns != range(self.runs[-1].stop)
            or first.base
            or self.zero_inflated
            or self.noise
        ):
            family = Product(self.bound_families, self.zero_inflated, self.noise)
        if self.is_chain:
            fixed_values = {name: self.fixed[name] for name in COUNTED if name in self.fixed}
            chain = Chain(self.n_components, fixed_values)
            return Markov(family, self.n_components, chain, has_fixed=bool(self.fixed))
        if self.is_factor_model:
            assert isinstance(family, LowRankFamily)
            return FactorModel(family, 1)
        shares: Shares = ConstantShares(self.fixed.get("weights"))
        if self.covariates:
            shares = Gate(self.covariates.linear())
        return Mixture(family, self.n_components, shares, has_fixed=bool(self.fixed))

    def rows(self, table: Table, *, reused: bool = True) -> Rows:
        model = self.model(table.n_columns)
        batch_rows = partial(model.batch_rows, n_columns=table.n_columns)
        kind = SequenceRows if self.is_chain else Rows
        return kind(table, batch_rows, self.roles(table.n_columns), reused=reused)

    def publish(self, params: Tree) -> Tree:
        of_latent = COUNTED if self.is_chain else [] if self.is_factor_model else ["weights"]
        published = {name: params[name] for name in of_latent}
        for part, own in self.branches(params):
            published |= part.publish(own)
        if self.covariates:
            coefficients = params[GATE + "coefficients"]
            pair = self.covariates.publish(coefficients - coefficients[0])
            published |= dict(zip(("share_intercept", "share_coef"), pair, strict=True))
        return published | {
            n: np.where(np.isnan(v), published[n], v) for n, v in self.fixed.items()
        }

    @property
    def constraints(self) -> dict[str, Constraint]:
        return dict.fromkeys(["weights", *COUNTED], simplex) | {
            n: c for part in self.parts for n, c in part.constraints().items()
        }

    def share_lines(self, cells: Tree) -> Iterator[ParameterRow]:
        """The coefficients of any covariates, as log-odds on the first component."""
        if self.covariates:
            yield from self.covariates.parameter_rows(
                "log-odds", cells["share_intercept"], cells["share_coef"]
            )
