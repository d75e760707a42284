"""Fit any mixture to a table: plan it, look at the columns, climb, and check the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from latentia.core import tree
from latentia.core.errors import InputError
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.table import LEAST_TOTAL
from latentia.engine.online import Stream
from latentia.engine.problem import Problem
from latentia.engine.result import Result
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings
from latentia.engine.solve import solve
from latentia.fitting import findings
from latentia.fitting.density import IMPOSSIBLE, Density
from latentia.fitting.given import completed
from latentia.fitting.plan import Recipe, examined, plan, with_fixed
from latentia.fitting.schema import Schema
from latentia.fitting.subject import MixtureSubject, condensed, model_for, rows_of, surveyed
from latentia.inference.fit import Fit
from latentia.models import starts
from latentia.models.chain import Chain
from latentia.models.mixture import Mixture, reordered
from latentia.models.posterior import degeneracy_penalties, shares_of
from latentia.models.shares import Gate


@dataclass(frozen=True)
class MixtureFit:
    density: Density
    result: Fit
    n_rows: int
    total_weight: float
    n_missing: int
    n_labelled: int
    degeneracy_penalty: float
    """See `latentia.models.posterior.charges`. 0 unless a component is degenerate."""
    warnings: tuple[str, ...]
    """What the user must know, apart from a failure to converge."""
    stream: Stream | None = None
    """What it needs to go on learning."""

    @property
    def schema(self) -> Schema:
        return self.density.schema

    @property
    def library(self) -> str | None:
        return self.schema.library

    @cached_property
    def has_duplicates(self) -> bool:
        return bool(self.schema.model().family.duplicates(self.density.params))

    @cached_property
    def n_parameters(self) -> int:
        return self.schema.model().n_parameters

    @property
    def has_counts(self) -> bool:
        """If not, it has no errors, and its criteria are NaN."""
        return self.total_weight >= LEAST_TOTAL

    @property
    def bic(self) -> float:
        value = bic(self.result.log_likelihood, self.n_parameters, self.total_weight)
        return value if self.has_counts else math.nan

    @property
    def aic(self) -> float:
        return aic(self.result.log_likelihood, self.n_parameters) if self.has_counts else math.nan


def bic(log_likelihood: float, n_parameters: int, n_rows: float) -> float:
    return n_parameters * math.log(n_rows) - 2 * log_likelihood


def aic(log_likelihood: float, n_parameters: int) -> float:
    return 2 * n_parameters - 2 * log_likelihood


def fit_mixture(
    inputs: Inputs,
    recipe: Recipe,
    settings: Settings,
    *,
    given: Tree | None = None,
    neighbours: Sequence[Density] = (),
    resume: Density | None = None,
    keep_path: bool = False,
    planned: Schema | None = None,
) -> MixtureFit:
    """`given` is part of a start. `neighbours` are fits to the same inputs, with as many
    components or one more or fewer, whose groups join the search. `resume` is one to climb on
    from, which may have any fewer. `planned` settles the families and the categories.
    """
    if recipe.reg_covar and settings.algorithm == "gradient":
        raise InputError("reg_covar changes the M-step, so algorithm='gradient' cannot use it.")
    counted = inputs.counted()
    # The search counts in rows, so weights that are less than that on average are scaled up.
    total = (inputs.whole or counted.table).total
    unit = min(1.0, total / (inputs.whole.n_counted if inputs.whole else counted.n_rows))
    with open_workers(settings.n_jobs) as workers:
        schema = planned or plan(counted, recipe)
        rows = rows_of(schema, counted, settings.n_jobs, 1 / unit)
        rows.in_memory.load(workers.map)
        summary = surveyed(schema, rows, workers)
        (schema, warnings), has_gaps = examined(schema, summary), bool(summary.n_missing.any())
        rows = condensed(schema, summary) if schema.is_factor_model else rows
        schema = with_fixed(schema, rows, recipe.fixed)
        model = model_for(schema, rows, 1 / unit)
        if settings.algorithm not in ("em", "online"):
            model = replace(model, family=model.family.accelerated())
        if settings.n_init is None and _needs_no_search(schema, model, total / unit, has_gaps):
            settings = replace(settings, n_init=1, follow_up=not schema.is_factor_model)
        problem = Problem(model, rows, workers, keep_path=keep_path, journal=settings.journal())
        start = completed(given, schema, problem, settings) if given else None
        start = _resumed(problem, resume) if resume else start
        result, statistics = solve(problem, settings, start, _hints(problem, neighbours, settings))
        shares = average_shares(problem, result.params, statistics)
        result = replace(result, params=result.params | shares)
    if not (given or schema.fixed or counted.n_labelled):
        result, statistics = _in_order(result, statistics, schema)
    density = Density(schema, result.params, settings.n_jobs)
    if not result.log_likelihood > IMPOSSIBLE:
        refuse_impossible(density, counted)
    warnings += findings.fit_warnings(density, model, counted, result, statistics, total / unit)
    pseudo_statistics, log_prior = problem.with_prior(result.params, {})
    log_likelihood = unit * (result.log_likelihood - float(log_prior))
    result = replace(result, log_likelihood=log_likelihood, history=unit * result.history)
    subject = MixtureSubject(schema, settings.n_jobs)
    fit = Fit(**vars(result), target=subject, data=inputs, log_prior=unit * float(log_prior))
    counts = model.counts(result.params, rows, are_averages="weights" not in schema.fixed)
    degeneracy_penalty = unit * float(
        degeneracy_penalties(model.family, result.params, *counts).sum()
    )
    of_a_row = tree.scaled(tree.add(statistics, tree.scaled(pseudo_statistics, -1)), unit / total)
    return MixtureFit(
        density, fit, inputs.n_rows, total, inputs.n_missing if has_gaps else 0, counted.n_labelled,
        degeneracy_penalty, tuple(warnings), Stream(of_a_row, of_a_row, total),
    )  # fmt: skip


def _needs_no_search(schema: Schema, model: Mixture, n_rows: float, has_gaps: bool) -> bool:
    """Complete rows give PPCA one maximum. Too few rows make every fit degenerate."""
    is_short = n_rows < model.n_components * model.family.rows_needed
    return is_short or (schema.kind == "PPCA" and not has_gaps)


def average_shares(problem: Problem[Mixture], params: Tree, statistics: Tree) -> Tree:
    """Where the shares are no parameters, a climb does not keep them up to date."""
    shares = problem.model.shares
    if isinstance(shares, Chain):
        return {"weights": shares_of(statistics["count"])}
    return replace(shares, rows=problem.data).average(params) if isinstance(shares, Gate) else {}


def _resumed(problem: Problem[Mixture], known: Density) -> Tree:
    if known.schema.n_components == problem.model.n_components:
        return known.params
    sample = cast(Rows, first_sample(problem))
    smaller = known.schema.model(sample.table.n_columns)
    return starts.from_smaller(problem.model, sample.block(), smaller, known.params)


def _hints(
    problem: Problem[Mixture], neighbours: Sequence[Density], settings: Settings
) -> Tree | None:
    if not neighbours or neighbours[0].schema.is_factor_model:
        return None
    sample = cast(Rows, first_sample(problem))
    n_columns = sample.table.n_columns
    pairs = [(other.schema.model(n_columns), other.params) for other in neighbours]
    return starts.from_neighbours(problem.model, sample, pairs, settings.policy)


def _in_order(result: Result, statistics: Tree, schema: Schema) -> tuple[Result, Tree]:
    """By the mean of the first column, and then of the next."""
    k = schema.n_components
    centres = np.hstack([part.sort_keys(own)[:k] for part, own in schema.branches(result.params)])
    order = np.lexsort(centres.T[::-1])
    path = tuple(reordered(params, order) for params in result.path)
    params = reordered(result.params, order)
    return replace(result, params=params, path=path), reordered(statistics, order)


def refuse_impossible(density: Density, inputs: Inputs) -> None:
    some = findings.rows_where(lambda own: ~(density.score_rows(own) > IMPOSSIBLE), inputs, density)
    rows = range(some.table.n_rows)
    cause = "The fixed values give" if density.schema.fixed else "Every component gives"
    raise InputError(f"{cause} no probability to {some.table.name_rows(rows)}.")
