"""What is said of any fit whose components are regressions."""

from collections.abc import Iterator

import numpy as np

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.models.discrete.description import DiscreteDescription

POISSON_SIZE = 1e6


class SlopesDescription(DiscreteDescription):
    @property
    def _response(self) -> str:
        name = str(self._emissions.first.options["response"])
        return name.capitalize() if name in ("gaussian", "poisson") else name.replace("_", " ")

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        if outcomes := self._emissions.first.levels[0]:
            yield f"A success is {outcomes[1]!r}."
        if (self._estimates.get("size", np.zeros(1)) > POISSON_SIZE).any():
            yield "Where the size is huge, the counts vary no more than Poisson ones."
        if common := self._emissions.first.options.get("common"):
            yield f"Common to all {text.plural(self._structure.noun)}: {text.series(common)}."

    def _particulars(self, k: int) -> Iterator[str]:
        """The slope that matters most over its predictor's own spread."""
        yield from super()._particulars(k)
        emission = self._emissions.first
        if k >= self._structure.n_components or not (design := emission.design):
            return
        if design.degrees or len(emission.columns) > 1:  # no one slope tells of those
            return
        slopes = self._estimates["coef"][k]
        y = emission.headings[0]
        response = emission.options["response"]
        spreads = design.deviations
        terms = (ParameterRow(name, "coefficient", slopes, level) for name, level in design.terms)
        if not any(allowed := list(map(self._withheld.allows, terms))):
            return
        j = int(np.where(allowed, np.abs(slopes * spreads), -1).argmax())
        column, level = design.terms[j]
        change = f"One more of {column}" if level is None else f"{column} = {level}"
        if response == "gaussian":
            yield f"{change} goes with {slopes[j]:+.3g} in {y}."
        else:
            what = "odds" if response == "binomial" else "mean"
            yield f"{change} multiplies the {what} of {y} by {np.exp(min(slopes[j], 700)):.3g}."
