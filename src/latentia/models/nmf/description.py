"""What is said of a factorisation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from latentia.core import text
from latentia.core.text import Grid
from latentia.data.table import heading
from latentia.inference.uncertainty import Uncertainty
from latentia.models.description import (
    MOST_DESCRIBED,
    Description,
    largest,
    lowest_rows,
    rows_table,
)
from latentia.models.disclosure import Withheld, are_dominated, are_few
from latentia.models.nmf.options import LOSSES
from latentia.models.nmf.solution import Solution
from latentia.models.structure import Fitted
lazy from latentia.models.nmf.plots import draw_parts

N_LARGEST = 6


class NMFDescription(Description):
    def __init__(self, fit: Fitted[Any], solution: Solution) -> None:
        self._fit, self._solution, self._keys = fit, solution, fit.structure.keys
        self._shown = fit.withheld.shown(len(solution.parts))

    def disclosive(self) -> Withheld:
        """A row bears on a part by its factor, or under the squared loss by the square of that."""
        is_small = are_few(np.full(len(self._solution.parts), self._fit.n_rows))
        if (factors := self._fit.result.params.get("rows")) is not None:
            is_small |= are_dominated(factors ** np.clip(self._solution.options.beta, 1, 2))
        small = {k: str(k) for k in np.flatnonzero(is_small).tolist()}
        return Withheld("part", small, bool(is_small.all()))

    def title(self) -> str:
        names = {beta: name.title() for name, beta in LOSSES.items()} | {2.0: "squared"}
        loss = names.get(beta := self._solution.options.beta, f"β = {beta:g}")
        return f"NMF: {text.count(len(self._solution.parts), 'part')}, {loss} loss"

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        grid = [["part", "share, %", "largest columns"]]
        for k in self._shown:
            names = (str(self._keys[j])[:20] for j in largest(self._solution.parts[k], N_LARGEST))
            grid.append([str(k), f"{100 * self._solution.shares[k]:.1f}", ", ".join(names)])
        yield grid

    def notes(self, errors: Uncertainty | None) -> Iterator[str]:
        fit, result = self._fit, self._fit.result
        likelihood = f", log-likelihood {result.log_likelihood:.4f}" * math.isfinite(
            result.log_likelihood
        )
        size = text.count(fit.n_parameters, "parameter")
        yield f"Loss {self._solution.loss:.6g}{likelihood}, {size}."
        if fit.n_missing:
            yield f"Left out of the loss: {text.count(fit.n_missing, 'missing cell')}."
        ending = "Converged" if result.converged else "Not converged"
        search = f" {result.search.in_words('minimum')}" * (result.search.n_starts > 1)
        yield f"{ending} after {text.count(result.n_iter, 'iteration')}.{search}"

    def columns(self, errors: Uncertainty | None) -> dict[str, Any]:
        parts = {f"part {k}": part for k, part in enumerate(self._solution.parts)}
        return {"column": list(map(heading, self._keys)), **parts}

    def record(self) -> dict[str, Any]:
        solution = self._solution
        own = {"loss": solution.loss, "weights": solution.shares, "components": solution.parts}
        return own | {"bic": None, "means": None}

    def headline(self) -> str:
        rows = text.count(self._fit.n_rows, "row")
        parts = text.count(len(self._solution.parts), "part")
        return f"Each of the {rows} is described as a blend of {parts}."

    def points(self) -> Iterator[str]:
        for k in self._shown[:MOST_DESCRIBED]:
            named = [heading(self._keys[j]) for j in largest(self._solution.parts[k], 5)]
            yield (
                f"Part {k} makes up {self._solution.shares[k]:.0%} of the total, and is largest in "
                f"{text.series(named or ['no column'])}."
            )

    def draw(self, figure: Figure, image_shape: tuple[int, int] | None = None) -> Figure:
        return draw_parts(
            figure, self._solution, self._shown, self._keys, self.title(), image_shape
        )

    def outlying(self) -> Grid | None:
        result = self._fit.result
        if not result.has_data or result.data.sparse is not None:
            return None
        errors = np.nansum(
            (result.data.read() - self._solution.parts.T @ result.params["rows"]) ** 2, axis=0
        )
        rows, typical = lowest_rows(-errors), errors.mean() or 1
        lines = [[f"{(error / typical) ** 0.5:,.1f}"] for error in errors[rows]]
        return rows_table(result.data, rows, ["error, over the typical"], lines)
