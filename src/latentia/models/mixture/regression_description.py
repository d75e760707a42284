"""What is said of a fitted mixture of regressions."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from latentia.core import text
from latentia.core.constraints import rank_of
from latentia.core.parameter_rows import ParameterRow
from latentia.core.text import Grid
from latentia.core.tree import Tree
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import error_headings
from latentia.models.mixture.description import MixtureDescription
from latentia.models.regression.description import SlopesDescription


class RegressionDescription(SlopesDescription, MixtureDescription):
    def title(self) -> str:
        if self._random:
            is_one = self._structure.n_components == 1
            return "Linear mixed model" if is_one else f"Growth mixture model: {self._size}"
        return f"Mixture of {self._response} regressions: {self._size}"

    @property
    def _random(self) -> list[str]:
        """The terms that have random effects."""
        emission = self._emissions.first
        assert emission.design is not None
        places = emission.design.places("random", emission.options.get("random", ()))
        return [["intercept", *emission.design.names][j] for j in places]

    def _random_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        """All components share them."""
        for (i, one), (j, other) in combinations_with_replacement(enumerate(self._random), 2):
            own = np.tile(cells["random_covariance"][i, j], (self._structure.n_components, 1))
            kind, detail = ("variance", None) if i == j else ("covariance", other)
            yield ParameterRow(one, f"random {kind}", own, detail)

    def _hidden_tables(self, cells: Tree, errors: Uncertainty | None) -> Iterator[Grid]:
        if self._emissions.size > 1 or not self._random:
            yield from super()._hidden_tables(cells, errors)

    def _hidden_rows(self, cells: Tree) -> Iterator[ParameterRow]:
        yield from super()._hidden_rows(cells)
        yield from self._random_rows(cells)

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        yield from super().tables(errors)
        grid = [["random effects", "estimate", *error_headings(errors)]]
        for column, parameter, cells, other in self._random_rows(self._cells(errors)):
            name = f"{parameter.removeprefix('random ')} of {column}" + f" and {other}" * bool(
                other
            )
            grid.append([name, *text.estimate(cells[0], abs(cells[0, 0]))])
        yield from [grid] * bool(self._random)

    def record(self) -> dict[str, Any]:
        return super().record() | ({"random_terms": self._random} if self._random else {})

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        if self._random and (rank := rank_of(self._estimates["random_covariance"])) < len(
            self._random
        ):
            found = (
                f"The random effects' covariance is singular, of rank {rank}: they follow from "
                "one another exactly"
                if rank
                else "The random effects' variance is 0"
            )
            yield f"{found}. That is an ordinary maximum, at which fewer effects would do as well."

    def headline(self, ending: str = "") -> str:
        return super().headline(
            f", each with its own relation to {self._emissions.first.headings[0]}"
        )
