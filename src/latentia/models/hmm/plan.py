"""What a chain is made of: its options and covariates, its parameters, and their saved form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NotRequired, Self

import numpy as np

from latentia.core.constraints import Constraint, simplex
from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.batches import Role
from latentia.data.inputs import Inputs
from latentia.data.sequences import CUT, FIRST
from latentia.data.table import Key, Level
from latentia.engine.settings import Settings, check_choice, check_number
from latentia.errors import InputError
from latentia.families.base.design import Design
from latentia.families.base.emission import Emission
from latentia.models.common.emissions import Emissions
from latentia.models.common.limits import check_size
from latentia.models.common.records import DesignRecord, FamilyRecord, design_from, design_record
from latentia.models.common.structure import MOST_FOUND
from latentia.models.discrete.posterior import shares_of
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.hmm.chain import Initial, Transition
from latentia.models.hmm.covariates import CovariateInitial, CovariateTransition
from latentia.models.hmm.mixtures import ChainOfMixtures
from latentia.models.hmm.model import ChainModel
from latentia.models.hmm.stationary import StationaryStart, StationaryTransition
from latentia.models.hmm.waves import Waves, WaveSums, checked_waves, may_be_panel
from latentia.models.structure import Fitted, Spec, Start


class ChainRecord(FamilyRecord):
    stationary: NotRequired[bool]
    start_covariates: NotRequired[DesignRecord]
    panel: NotRequired[bool]
    waves: NotRequired[Waves]


@dataclass(frozen=True, kw_only=True, eq=False)
class PlannedChain(DiscreteStructure[ChainModel]):
    """`ChainStructure` adds what it answers of new rows."""

    record_type = ChainRecord

    is_stationary: bool = False
    """Whether the first state has the stationary distribution of its own row's transitions."""
    start_covariates: Design | None = None
    waves: Waves | None = None
    """Of a panel's fitted rows."""

    @classmethod
    def fit(cls, inputs: Inputs, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        counted = inputs.counted()
        planned = start.planned or cls.plan(counted, spec)._with_start(counted, spec)
        return super().fit(inputs, spec, settings, start._replace(planned=planned))

    @classmethod
    def _emissions(cls, each: tuple[Emission, ...], spec: Spec) -> Emissions:
        """Zeros are within each state, and not a state of their own."""
        check_number("n_mix", n_mix := spec.options.get("n_mix", 1), 1)
        return Emissions(each).with_choices(int(n_mix), bool(spec.options.get("zero_inflated")))

    @classmethod
    def _covariate_design(cls, inputs: Inputs) -> Design | None:
        """Which rows' covariates count depends on the start, so `_with_start` makes it."""
        return None

    def _with_start(self, inputs: Inputs, spec: Spec) -> Self:
        """With all that is the chain's own, whatever its emissions."""
        check_size(inputs.table.n_rows, self.n_components * self.emissions.n_mix)
        firsts = self._first_rows(inputs) if inputs.start_covariates else None
        inputs = self.lagged(inputs).counted() if inputs.covariates else inputs
        chain = replace(self, is_stationary=_is_stationary(spec))
        if chain.is_stationary and inputs.start_covariates:
            raise InputError(
                "With initial='stationary' the first state follows from the transitions, so it "
                "takes no start_covariates."
            )
        if inputs.covariates and inputs.marks().all():
            raise InputError(
                "Every sequence has one step, so there is no move for covariates to drive."
            )
        if firsts and firsts.table.n_rows < 2:
            raise InputError(
                "One sequence has one first state, which cannot show an effect of "
                "start_covariates. Give lengths or sequences."
            )

        if inputs.covariates:
            moves = chain._rows_read("covariates", inputs)
            assert moves.covariates is not None
            design = Design.of("covariate", moves.covariates, moves.table.weights)
            chain = replace(chain, covariates=design)
        if firsts and firsts.start_covariates:
            design = Design.of("start covariate", firsts.start_covariates, firsts.table.weights)
            chain = replace(chain, start_covariates=design)
        return chain

    def _rows_read(self, side: str, inputs: Inputs) -> Inputs:
        return inputs.take(np.flatnonzero(self.reads(side, inputs)))

    def _first_rows(self, inputs: Inputs) -> Inputs:
        """Of all the sequences unless they are very many, since a sample of long ones has few."""
        if inputs.is_sample:
            found = self.rows_where(partial(self.reads, "start_covariates"), inputs)
            if found.table.n_rows < MOST_FOUND:
                return found
        return self._rows_read("start_covariates", self.lagged(inputs).counted())

    @classmethod
    def outline(
        cls,
        spec: Spec,
        known: KnownValues,
        keys: Sequence[Key],
        levels: Mapping[Key, Sequence[Level]],
    ) -> Self:
        if "mix_weights" in known.values:
            spec = spec.changed(n_mix=known.size("mix_weights", 1))
        if any(name.endswith(".zero_probability") for name in known.values):
            spec = spec.changed(zero_inflated=True)
        outline = super().outline(spec, known, keys, levels)
        return replace(outline, is_stationary=_is_stationary(spec))

    @property
    def designs(self) -> dict[str, Design]:
        own = self.start_covariates
        return super().designs | ({"start_covariates": own} if own else {})

    @property
    def logits(self) -> dict[str, Design]:
        both = {"transition": self.covariates, "start": self.start_covariates}
        return {title: design for title, design in both.items() if design}

    @property
    def start_covariate_keys(self) -> Sequence[Key]:
        return self.start_covariates.keys if self.start_covariates else ()

    def reads(self, side: str, inputs: Inputs) -> Array:
        """No move leads into a first row, so only a stationary start needs its covariates."""
        marks = inputs.marks()
        if side == "covariates":
            return np.asarray(marks != CUT if self.is_stationary else marks == 0)
        return marks == FIRST if side == "start_covariates" else super().reads(side, inputs)

    def _encoded(self, side: str, inputs: Inputs) -> Array:
        design, table = self.designs[side], getattr(inputs, side)
        x = np.zeros((len(design.terms), table.n_rows))
        if (rows := np.flatnonzero(self.reads(side, inputs))).size:
            x[:, rows] = design.encode(table.take(rows))
        return x

    def roles(self, inputs: Inputs, known: dict[Role, Array]) -> dict[Role, Array]:
        if self.start_covariates and inputs.start_covariates:
            # They go on through their sequence, so that a prior finds them in any sample.
            firsts = np.maximum.accumulate(np.arange(inputs.table.n_rows) * (inputs.marks() > 0))
            known["start_covariates"] = self._encoded("start_covariates", inputs)[:, firsts]
        return super().roles(inputs, known)

    def build(self) -> ChainModel:
        k, fixed = self.n_components, self.emissions.fixed
        constant = StationaryTransition if self.is_stationary else Transition
        transition = (
            CovariateTransition(k, design=design)
            if (design := self.covariates)
            else constant(k, fixed.get("transmat"))
        )
        initial = Initial(k, fixed.get("startprob"))
        if self.is_stationary:
            initial = StationaryStart(k, transition=transition)
        elif self.start_covariates:
            initial = CovariateInitial(k, design=self.start_covariates)
        return (ChainOfMixtures if self.emissions.n_mix > 1 else ChainModel)(
            initial=initial,
            transition=transition,
            family=self.emissions.family,
            n_components=k,
            has_fixed=bool(fixed),
        )

    @property
    def constraints(self) -> dict[str, Constraint]:
        return {"startprob": simplex, "transmat": simplex} | super().constraints

    def publish_hidden(self, params: Tree) -> Tree:
        return self.model.initial.publish(params) | self.model.transition.publish(params)

    @property
    def _has_own_startprob(self) -> bool:
        return not (self.is_stationary or self.start_covariates)

    def count_components(self, known: KnownValues) -> int:
        return known.size("startprob" if self._has_own_startprob else "transmat")

    def unpublish_hidden(self, known: KnownValues) -> Tree:
        """If the chain has changed, the "weights" become the states' shares in the long run."""
        params = self.model.initial.unpublish(known) | self.model.transition.unpublish(known)
        published = self.publish_hidden(params)
        if self.params and not known.any_changed(published):
            return params | {"weights": self.shares}
        # Averaged with staying, so that a chain that cycles also settles.
        lazy_chain = (published["transmat"] + np.eye(self.n_components)) / 2
        settled = published["startprob"] @ np.linalg.matrix_power(lazy_chain, 2**20)
        return params | {"weights": shares_of(settled)}

    def assigned(self, known: KnownValues) -> Self:
        return replace(super().assigned(known), waves=None)

    def tallied(self, inputs: Inputs) -> Self:
        """A stream that began as a panel stays one, however small its later batches."""
        if not (self.is_panel or may_be_panel(inputs.counted())):
            return self
        sums = WaveSums.of(self, inputs)
        is_panel = self.is_panel or sums.is_panel
        return replace(self, is_panel=True, waves=sums.waves()) if is_panel else self

    def why_unfixable(self, name: str) -> str | None:
        if name in ("startprob", "start_intercept", "start_coef") and not self._has_own_startprob:
            return "the first state follows start_covariates, by a logit that is always estimated"
        if self.covariates and name.startswith(("transmat", "transition_")):
            return "the transitions follow covariates, by logits that are always estimated"
        return None

    def to_record(self) -> dict[str, Any]:
        design = self.start_covariates
        own = {
            "stationary": self.is_stationary,
            "start_covariates": design and design_record(design),
            "panel": self.is_panel,
            "waves": self.waves,
        }
        return super().to_record() | {key: value for key, value in own.items() if value}

    @classmethod
    def _own_fields(cls, record: Any) -> dict[str, Any]:
        design, waves = record.get("start_covariates"), record.get("waves")
        return {
            "is_stationary": record.get("stationary", False),
            "start_covariates": design and design_from(design),
            "is_panel": record.get("panel", False),
            "waves": waves and checked_waves(waves, record["n_components"]),
        }


def _is_stationary(spec: Spec) -> bool:
    check_choice("initial", spec["initial"], ("estimated", "stationary"))
    is_stationary, fixed = bool(spec["initial"] == "stationary"), spec.options.get("fixed")
    if is_stationary and isinstance(fixed, Mapping) and "startprob" in fixed:
        raise InputError(
            "With initial='stationary', startprob follows from transmat, and cannot be fixed."
        )
    return is_stationary
