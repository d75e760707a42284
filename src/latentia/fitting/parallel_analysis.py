"""Horn's parallel analysis: keep factors for as long as their eigenvalues beat chance."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from latentia.core import text
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings
from latentia.errors import InputError
from latentia.fitting.likelihood_search import LikelihoodSearch
from latentia.fitting.ranking import Candidate, Cell, Ranking
from latentia.fitting.sizes import Sizes, default_sizes
from latentia.models.structure import Spec

HEADINGS = {
    "eigenvalue": "observed eigenvalue",
    "simulated_mean": "simulated mean",
    "simulated_95": "simulated 95th percentile",
}


@dataclass(frozen=True)
class ParallelRanking(Ranking):
    """The eigenvalues set the order, and the candidates' own values play no part."""

    scree: Array
    """See `Structure.scree`."""

    @property
    def n_kept(self) -> int:
        """The leading eigenvalues that beat chance."""
        return int(np.cumprod(self.scree[0] > self.scree[2] + 1e-9).sum())

    @property
    def order(self) -> list[Cell]:
        kept = self.n_kept
        return sorted(self.candidates, key=lambda cell: (cell[0] > kept, abs(cell[0] - kept)))

    def behind(self, candidate: Candidate) -> float:
        return math.nan

    def warnings(self, *, with_reason: bool = True) -> Iterator[str]:
        yield from islice(super().warnings(with_reason=with_reason), bool(self.skipped))
        if (k := self.order[0][0]) != self.n_kept:
            found = (
                f"keeps {text.count(self.n_kept, self.noun)}, which is not among the candidates"
                if self.n_kept
                else f"keeps no {self.noun}: the columns are no more correlated than by chance"
            )
            yield f"Parallel analysis {found}. The model has {k}."

    def columns(self, by_size: bool = False) -> dict[str, list[Any]]:
        columns = super().columns(by_size)
        del columns[self.criterion]
        lines = self.scree[:, [k - 1 for k in columns["n_components"]]].tolist()
        return columns | dict(zip(HEADINGS, lines, strict=True))

    def summary(self) -> text.Summary:
        chosen = self.order[0][0]
        lines = self.scree.T[: max(chosen, self.n_kept) + 3]
        grid = [[f"{self.noun}s", *HEADINGS.values(), ""]] + [
            [str(k), *(f"{value:z.3f}" for value in line), "chosen" * (k == chosen)]
            for k, line in enumerate(lines, 1)
        ]
        rule = (
            f"A {self.noun} is kept for as long as the eigenvalue of the correlation matrix is "
            "above the 95th percentile of those of simulated, independent columns."
        )
        heading = f"Parallel analysis keeps {text.count(self.n_kept, self.noun)}"
        return text.page(heading, [grid], [rule, *(f"Warning: {own}" for own in self.warnings())])


class ParallelSearch(LikelihoodSearch):
    """The candidates are fitted as for BIC, but only the winner needs a full search."""

    def __init__(self, inputs: Inputs, spec: Spec, settings: Settings) -> None:
        super().__init__(inputs, spec, settings, "bic")

    def choose(self, given: Iterable[int] | None, structures: Sequence[str]) -> Ranking:
        kind, table, skipped = self._spec.kind, self._inputs.table, self._ranking.skipped
        scree = kind.scree(self._inputs, self._spec, self._settings)
        ranking = ParallelRanking(
            "parallel",
            self._candidates,
            skipped,
            "parallel analysis",
            scree,
            p_values=self._ranking.p_values,
        )
        if given is None:
            given = default_sizes(kind, table)[: ranking.n_kept + 1]
        self._try_sizes(Sizes(given, structures, kind, table).tried, structures)
        if not self._candidates:
            raise InputError(next(iter(skipped.values())))
        self._candidates[ranking.order[0]] = self.searched(ranking.order[0])
        return ranking
