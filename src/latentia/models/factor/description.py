"""What is said of a fitted factor model."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.text import Grid
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.inference.uncertainty import Uncertainty, derived_errors
from latentia.models.common.description import FamilyDescription
from latentia.models.common.structure import FamilyStructure
from latentia.models.description import MOST_DESCRIBED, largest
from latentia.models.factor.goodness import Goodness, degrees_of_freedom
from latentia.models.factor.model import FactorModel
from latentia.models.structure import Fitted
lazy from latentia.core.plotting import draw_matrix

MOST_IN_TABLE, MOST_IN_PICTURE = 60, 40  # columns


class FactorDescription(FamilyDescription[FamilyStructure[FactorModel]]):
    def __init__(
        self,
        fit: Fitted[Any],
        inputs: Inputs | None,
        test: Callable[[Fitted[Any]], Goodness] | None,
    ) -> None:
        """`test` gives the fit's χ², or raises with the reason why it has none."""
        super().__init__(fit, inputs)
        self._test = test

    @property
    def _is_pooled(self) -> bool:
        return bool(self._emissions.first.options.get("shared_noise"))

    def _standardised(self, estimates: Tree) -> Array:
        """The loadings, (factors, columns), over each column's deviation or the pooled one."""
        variances = estimates["noise_variance"] + _products(estimates).sum(axis=0)
        units = np.sqrt(variances.mean() if self._is_pooled else variances)
        return np.asarray(estimates["components"] / units)

    @cached_property
    def _loadings(self) -> Array:
        return self._standardised(self._estimates)

    @property
    def _loading_label(self) -> str:
        return "loading, in pooled deviations" if self._is_pooled else "loading, standardised"

    @cached_property
    def _explained(self) -> Array:
        """The variance of each column that each factor explains, in the loadings' units."""
        return _products(self._estimates | {"components": self._loadings})

    def _best_explained(self, most: int) -> Array:
        """Some columns, in their order."""
        return np.sort(np.argsort(-self._explained.sum(axis=0), kind="stable")[:most])

    def title(self) -> str:
        name = "Probabilistic PCA" if self._is_pooled else "Factor analysis"
        rotation = self._emissions.first.options.get("rotation")
        return f"{name}: {self._size}" + f", {rotation} rotation" * bool(rotation)

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        cells, headings = self._cells(errors), self._emissions.first.headings
        shown = self._best_explained(MOST_IN_TABLE)
        loadings = self._loadings[..., None]
        if errors:
            loadings = np.dstack([loadings, derived_errors(errors, self._standardised)])
        factors = [f"factor {f}" for f in range(len(loadings))]
        grid = [[self._loading_label, *factors, "communality"]]
        grid += [
            [headings[j], *map(text.with_error, [*loadings[:, j], cells["communalities"][j]])]
            for j in shown
        ]
        if len(shown) < len(headings):
            grid.append([f"and {len(headings) - len(shown):,} more", *[""] * (len(factors) + 1)])
        shares = self._explained.mean(axis=1)
        yield [
            *grid,
            ["variance explained", *(f"{share:.1%}" for share in (*shares, shares.sum()))],
        ]
        if "factor_correlations" in cells:
            lines = zip(factors, cells["factor_correlations"], strict=True)
            yield [["correlation", *factors]] + [
                [name, *map(text.with_error, line)] for name, line in lines
            ]

    def notes(self, errors: Uncertainty | None) -> Iterator[str]:
        notes = super().notes(errors)
        yield from islice(notes, 1)  # the log-likelihood, beside which the test belongs
        yield from self._about_test()
        yield from notes

    def _about_test(self) -> Iterator[str]:
        if self._test is None:
            return
        try:
            chi2, df, p, rmsea, lower, upper, tli = self._test(self._fit)
        except InputError as error:
            yield f"There is no chi-square test: {error}."
            return
        yield (
            f"Chi-square {chi2:,.2f} on {df:,} df, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}. "
            f"RMSEA {rmsea:.3f} (90% interval {lower:.3f} to {upper:.3f})"
            + ("." if math.isnan(tli) else f", TLI {tli:.3f}.")
        )
        if self._fit.n_missing:
            yield "The test is against a Gaussian with a full covariance matrix, also fitted by EM."
        if self._structure.weighting.is_sampling:
            yield "The test takes the effective sample size for n, so it is only approximate."

    def record(self) -> dict[str, Any]:
        if self._test is None:
            return super().record()
        try:
            found = self._test(self._fit)
        except InputError:
            found = Goodness(df=degrees_of_freedom(*self._loadings.T.shape))
        return super().record() | {name: np.array(own) for name, own in found._asdict().items()}

    def headline(self) -> str:
        explained = self._explained.sum(axis=0)
        columns = text.count(len(explained), "column")
        return f"{self._size} can explain {explained.mean():.0%} of the variation in {columns}."

    def points(self) -> Iterator[str]:
        factors, headings = self._loadings, self._emissions.first.headings
        if (shares := (factors**2).sum(axis=0) / len(headings)).max() > 0.9:
            yield (
                f"Nearly all the variation is in {headings[shares.argmax()]}, as PPCA depends on "
                "the columns' units. Factor analysis does not."
            )
        for f, loadings in enumerate(factors[:MOST_DESCRIBED]):
            sizes = np.abs(loadings)
            top = [j for j in largest(sizes, 5) if sizes[j] > 0.5 * sizes.max()]
            named = [f"{headings[j]} ({loadings[j]:+.2f})" for j in top]
            yield f"Factor {f} goes with {text.series(named or ['no column'])}."

    def draw(self, figure: Figure) -> Figure:
        shown, headings = self._best_explained(MOST_IN_PICTURE), self._emissions.first.headings
        loadings = self._loadings[:MOST_DESCRIBED, shown].T
        figure.set_size_inches(
            max(6, 3.5 + 0.7 * loadings.shape[1]), max(3.5, 1.6 + 0.26 * len(shown))
        )
        axes, reach = figure.add_subplot(xlabel="factor"), max(1, np.abs(loadings).max())
        factors = [str(f) for f in range(loadings.shape[1])]
        draw_matrix(axes, loadings, [headings[j] for j in shown], factors, "RdBu", (-reach, reach))
        figure.colorbar(axes.images[0], label=self._loading_label)
        some = f"\nThe {len(shown)} of {len(headings):,} columns that they explain best"
        figure.suptitle(self.title() + some * (len(shown) < len(headings)))
        return figure


def _products(estimates: Tree) -> Array:
    """Each factor's part in each column's variance, as (factors, columns)."""
    loadings, correlations = estimates["components"], estimates.get("factor_correlations")
    return np.asarray(loadings * (loadings if correlations is None else correlations @ loadings))
