"""Factorise a table, and find the factors of new rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from latentia.core.constraints import Constraint
from latentia.core.errors import InputError
from latentia.core.reduce import Workers, open_workers
from latentia.core.text import listing
from latentia.core.tree import Array, Tree
from latentia.data.cells import Cells, DenseBlock
from latentia.data.frames import as_table
from latentia.data.table import Key, Table
from latentia.engine.problem import Problem
from latentia.engine.result import result_of
from latentia.engine.settings import Settings, check_choice, generator
from latentia.fitting.nmf_climbs import begin, lowest, settled, starts
from latentia.fitting.nmf_recipe import NMFRecipe
from latentia.inference.fit import Fit
from latentia.models.divergences import inner
from latentia.models.nmf import Factorisation

NO_ERRORS = "NMF has no standard errors: its factors are not identified, and many are exactly 0."
DEFAULT_TOL, TRANSFORM_TOL = 1e-4, 1e-7
MOST_FACTOR_CELLS = 500_000_000


@dataclass(frozen=True)
class NMFSubject:
    """For `decompose`, as a model of Poisson counts."""

    recipe: NMFRecipe
    n_jobs: int | None

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return {}

    def publish(self, params: Tree) -> Tree:
        return {"components": params["parts"]}

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Any, Any]:
        if self.recipe.beta != 1:
            raise InputError("Only the Kullback-Leibler loss has hidden counts. Use upper_bound.")
        cells = Cells(as_matrix(data))
        model = NMFRecipe(1, 1.0).model(cells, True)
        return replace(model, unit=1.0, offset=_log_likelihood(cells, 1.0, 0.0)), cells


@dataclass(frozen=True)
class NMFResult(Fit):
    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"params": {"parts": self.params["parts"]}}

    @property
    def is_current(self) -> bool:
        return self.has_data

    def summary(self) -> NoReturn:
        raise InputError("Ask the estimator for its summary.")

    def uncertainty(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NO_ERRORS)


@dataclass(frozen=True)
class NMFFit:
    recipe: NMFRecipe
    keys: Sequence[Key]
    library: str | None
    result: Fit
    """Its history is minus the loss, with any penalties."""
    n_rows: int
    n_missing: int
    loss: float
    """Without the penalties."""
    shares: Array
    """Of the fitted total, for each part."""
    means: Array
    """Of each column's seen cells."""
    misfit: float
    """The loss, as a share of that of the rows' totals times the columns' means."""
    warnings: tuple[str, ...]

    degeneracy_penalty, has_duplicates = 0.0, False

    @property
    def parts(self) -> Array:
        return self.result.params["parts"]

    @property
    def n_parameters(self) -> int:
        return len(self.parts) * (self.n_rows + len(self.keys) - 1)


def as_matrix(data: Any, only: Sequence[Key] = ()) -> Table:
    return as_table(data, mixed=True, only=only).numbers()


def fit_nmf(
    table: Table, recipe: NMFRecipe, settings: Settings, given: Tree | None = None
) -> NMFFit:
    check_choice("algorithm", settings.algorithm, ("auto", "em"))
    if (k := recipe.n_components) * (table.n_rows + table.n_features) > MOST_FACTOR_CELLS:
        raise InputError(
            f"{k:,} components make factors past the limit of {MOST_FACTOR_CELLS:,} cells."
        )
    cells, rng = Cells(table), generator(settings.random_state)
    if not cells.mean > 0:
        raise InputError("Every value is 0 or missing, so there is nothing to factorise.")
    model = recipe.model(cells, settings.algorithm == "em")
    with open_workers(settings.n_jobs) as workers:
        problem = Problem(model, cells, workers)
        first = [given] if given else starts(problem, cells, recipe, settings, rng)
        revives = not (given or recipe.is_penalised or model.is_textbook)
        climb, reason, report = lowest(problem, first, settings, revives)
    params = settled(climb, model)
    if not (given or recipe.is_penalised):
        params = _in_order(params)
    loss = loss_of(cells, model, params)
    result = replace(
        result_of(climb, reason, problem.meter.rows / cells.n_rows, report),
        params=params,
        log_likelihood=_log_likelihood(cells, recipe.beta, loss),
        history=np.minimum(climb.history, 0) * model.unit,
    )
    fit = NMFResult(**vars(result), target=NMFSubject(recipe, settings.n_jobs), data=table)
    by_row, by_column = cells.totals()
    means = by_column / np.maximum(cells.seen_in_columns(), 1)
    levels = by_row / np.maximum(cells.over_seen(means), 1e-300)
    misfit = min(
        loss / (loss_of(cells, model, {"rows": levels[None], "parts": means[None]}) or 1), 1
    )
    totals = params["rows"].sum(axis=1) * params["parts"].sum(axis=1)
    shares, warnings = totals / (totals.sum() or 1), tuple(_about(cells, totals, recipe))
    return NMFFit(
        recipe,
        table.keys,
        table.library,
        fit,
        table.n_rows,
        cells.n_missing,
        loss,
        shares,
        means,
        misfit,
        warnings,
    )


def _in_order(params: Tree) -> Tree:
    """Each part adds up to 1, and the largest comes first."""
    sums = params["parts"].sum(axis=1, keepdims=True)
    rows, parts = params["rows"] * sums, params["parts"] / np.where(sums > 0, sums, 1)
    order = np.argsort(-rows.sum(axis=1), kind="stable")
    return {"rows": rows[order], "parts": parts[order]}


def loss_of(cells: Cells, model: Factorisation, params: Tree) -> float:
    total = 0.0
    for block, constant in zip(cells.blocks, model.constants, strict=True):
        factors = params["rows"][:, block.span], params["parts"]
        if model.divergence.beta == 2 and isinstance(block, DenseBlock):  # which keeps more digits
            errors = (
                block.fitted(*factors) * (1 if block.seen is None else block.seen) - block.values
            )
            total += inner(errors, errors) / 2
        else:
            total += constant + model.divergence.statistics(block, *factors, True, True)[1]
    return max(float(total), 0.0)


def _log_likelihood(cells: Cells, beta: float, loss: float) -> float:
    """With Gaussian, Poisson or exponential cells."""
    if beta == 2:
        rounding = (np.finfo(float).eps * cells.mean) ** 2  # what is left of an exact fit
        variance = max(2 * loss / cells.n_seen, rounding, 1e-300)
        return -cells.n_seen / 2 * (math.log(2 * math.pi * variance) + 1)
    if beta not in (0, 1):
        return math.nan
    return sum(_saturated(block.values[block.values > 0], beta) for block in cells.blocks) - loss


def _saturated(x: Array, beta: float) -> float:
    """The log-likelihood of positive cells that are fitted exactly."""
    from scipy.special import gammaln  # noqa: PLC0415 - slow to load

    times: Array = np.ones(len(x))
    if x.max(initial=0) < len(x) and ((whole := x.astype(np.intp)) == x).all():
        times = np.bincount(whole)[1:]
        x = np.arange(1.0, len(times) + 1)
    return float(times @ (x * np.log(x) - x - gammaln(x + 1) if beta else -np.log(x) - 1))


def _about(cells: Cells, totals: Array, recipe: NMFRecipe) -> Iterator[str]:
    if (dead := np.flatnonzero(totals == 0)).size:
        advice = "Use fewer, or smaller penalties." if recipe.is_penalised else "Use fewer."
        yield f"The fit has no use for {listing('part', list(map(str, dead)))}. {advice}"
    if cells.n_missing and (unseen := np.flatnonzero(cells.seen_in_columns() == 0)).size:
        columns = cells.table.name_columns(unseen)
        yield f"Every value is missing in {columns}, so its parts mean nothing."


def transform(cells: Cells, parts: Array, recipe: NMFRecipe, workers: Workers) -> Array:
    """The best factors of the rows, as (components, rows)."""
    typical = (cells.mean or 1.0) * cells.n_columns / (parts.sum() or 1.0)
    model = replace(recipe.model(cells, False), holds_parts=True, typical=typical)
    start = {
        "rows": np.full((len(parts), cells.n_rows), typical * (recipe.beta != 2)),
        "parts": parts,
    }
    climb = begin(Problem(model, cells, workers), start)
    climb.run(TRANSFORM_TOL, 10_000)
    return settled(climb, model)["rows"]
