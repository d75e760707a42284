"""A fit with all that was found about it, from which each page, workbook and record is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from latentia.data.inputs import Inputs
from latentia.fitting.ranking import Ranking
from latentia.fitting.relation import Relation
from latentia.fitting.statistics import Classification
from latentia.inference.uncertainty import Uncertainty
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Fitted


@dataclass(frozen=True)
class Analysis:
    fit: Fitted[Any]
    inputs: Inputs | None
    """The fitted rows, if they are still to be had."""
    errors: Uncertainty | None
    ranking: Ranking | None = None
    outcomes: Sequence[Relation] = ()

    @cached_property
    def classification(self) -> Classification | None:
        """Of a mixture or a chain. It takes a pass, so all the outputs share one."""
        if not (self.inputs and isinstance(structure := self.fit.structure, DiscreteStructure)):
            return None
        return Classification.of(structure, self.inputs)
