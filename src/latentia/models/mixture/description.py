"""What is said of a fitted mixture."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Tree
from latentia.families.gaussian.emission import GaussianEmission
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import coefficient_table, error_headings
from latentia.models.discrete.description import DiscreteDescription
lazy from latentia.models.mixture.plots import draw_mixture


class MixtureDescription(DiscreteDescription):
    def title(self) -> str:
        kind = "Latent class model" if self._structure.noun == "class" else "Mixture"
        return f"{kind}: {self._size}"

    def _hidden_tables(self, cells: Tree, errors: Uncertainty | None) -> Iterator[Grid]:
        names, more = [self._names[k] for k in self._shown], error_headings(errors)
        noun = self._structure.noun
        yield [[noun, self._units, "share, %", *more]] + [
            [name, self._rows_in(share[0]), *text.estimate(100 * share, 10)]
            for name, share in zip(names, cells["weights"][self._shown], strict=True)
        ]
        log_odds = self._withheld.lines(self._log_odds(cells))
        lines = [line._replace(cells=line.cells[1:]) for line in log_odds]
        if lines and self._shown[0] == 0 and self._shown[1:]:
            yield coefficient_table(lines, names[1:], [f"log-odds on {names[0]}", *more], noun)

    def _log_odds(self, cells: Tree) -> Iterator[ParameterRow]:
        """The coefficients of any covariates, against the first component."""
        if design := self._structure.covariates:
            yield from design.parameter_rows(
                "log-odds", cells["share_intercept"], cells["share_coef"]
            )

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        yield ParameterRow("", "share", cells["weights"])
        yield from self._log_odds(cells)

    def _is_reference(self, component: int, line: ParameterRow) -> bool:
        return component == 0 and line.parameter == "log-odds"

    def record(self) -> dict[str, Any]:
        design = self._structure.covariates
        return super().record() | ({"share_terms": design.names} if design else {})

    def draw(self, figure: Figure) -> Figure:
        inputs = self._counted
        if inputs and self._withheld.components:
            inputs = replace(inputs.take(self._shown_rows), whole=inputs.whole)
        errors, withheld = self._fit.quick_errors, self._with_removed(self._withheld)
        return draw_mixture(
            figure, self._structure.plug_in(), inputs, self.title(), withheld, errors
        )


class GaussianMixtureDescription(MixtureDescription):
    @property
    def _gaussian(self) -> GaussianEmission:
        return cast(GaussianEmission, self._emissions.first)

    def title(self) -> str:
        return f"Gaussian mixture: {self._size}, {self._gaussian.covariance_type} covariance"

    def _columns_record(self) -> dict[str, Any]:
        return {
            "covariance_type": self._gaussian.covariance_type,
            "standard_deviations": np.sqrt(self._gaussian.variances(self._structure.params)),
        }
