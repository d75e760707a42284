"""Fit any mixture to a table: plan it, look at the columns, climb, and check the answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.engine.problem import Problem
from latentia.engine.reduce import open_workers
from latentia.engine.result import Result
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings
from latentia.engine.solve import solve
from latentia.errors import InputError
from latentia.fitting import findings
from latentia.fitting.density import IMPOSSIBLE, Density
from latentia.fitting.given import completed
from latentia.fitting.plan import Recipe, examined, plan, with_fixed
from latentia.fitting.schema import Schema
from latentia.fitting.subject import MixtureSubject, condensed, model_for
from latentia.inference.fit import Fit
from latentia.models import starts
from latentia.models.chain import Chain
from latentia.models.mixture import Mixture, reordered
from latentia.models.posterior import shares_of
from latentia.models.shares import Gate
from latentia.parts.survey import Survey
from latentia.tree import Array, Tree


@dataclass(frozen=True)
class MixtureFit:
    density: Density
    result: Fit
    n_rows: int
    total_weight: float
    n_missing: int
    n_labelled: int
    charge: float
    """See `latentia.models.posterior.charges`. 0 unless a component is degenerate."""
    warnings: tuple[str, ...]
    """What the user must know, apart from a failure to converge."""

    @property
    def schema(self) -> Schema:
        return self.density.schema

    @property
    def library(self) -> str | None:
        return self.schema.library

    @cached_property
    def has_twins(self) -> bool:
        return bool(self.schema.model().family.twins(self.density.params))

    @cached_property
    def n_parameters(self) -> int:
        return self.schema.model().n_parameters

    @property
    def bic(self) -> float:
        return bic(self.result.log_likelihood, self.n_parameters, self.total_weight)

    @property
    def aic(self) -> float:
        return aic(self.result.log_likelihood, self.n_parameters)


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
    resume: Tree | None = None,
    keep_path: bool = False,
) -> MixtureFit:
    """`given` is part of a Gaussian start. `neighbours` are fits to the same inputs, with as many
    components or one fewer, whose groups join the search. `resume` is the parameters of an
    unfinished fit to them.
    """
    if recipe.reg_covar and settings.algorithm == "gradient":
        raise InputError("reg_covar changes the M-step, so algorithm='gradient' cannot use it.")
    counted = inputs.counted()
    schema = plan(counted, recipe)
    table = schema.encode(counted)
    # The search counts in rows, so weights that are less than that on average are scaled up.
    unit = min(1.0, table.total / table.n_rows)
    rows = schema.rows(
        table if unit == 1 else replace(table, weights=cast(Array, table.weights) / unit)
    )
    with open_workers(settings.n_jobs) as workers:
        rows.load(workers.map)
        survey = Survey.of(rows, workers)
        schema, warnings = examined(schema, survey)
        rows = condensed(schema, survey) if schema.is_factor_model else rows
        schema = with_fixed(schema, rows, recipe.fixed)
        model = model_for(schema, rows, 1 / unit)
        if settings.algorithm != "em":
            model = replace(model, family=model.family.bolder())
        if settings.n_init is None and _needs_no_search(schema, model, rows):
            settings = replace(settings, n_init=1, follow_up=not schema.is_factor_model)
        problem = Problem(model, rows, workers, keep_path=keep_path)
        start = completed(given, schema, problem, settings) if given else resume
        result = solve(problem, settings, start, _hints(problem, neighbours))
        result = replace(result, params=result.params | _average_shares(problem, result.params))
    n_labelled = (
        0 if (known := schema.known_components(counted)) is None else int((known >= 0).sum())
    )
    if not (given or schema.fixed or n_labelled):
        result = _in_order(result, schema)
    density = Density(schema, result.params, settings.n_jobs)
    if not result.log_likelihood > IMPOSSIBLE:
        _refuse_impossible(density, counted)
    warnings += findings.about_fit(density, Problem(model, rows), counted, result, rows.table.total)
    log_prior = float(model.prior(result.params)[1]) if model.prior else 0.0
    log_likelihood = unit * (result.log_likelihood - log_prior)
    result = replace(result, log_likelihood=log_likelihood, history=unit * result.history)
    subject = MixtureSubject(schema, settings.n_jobs)
    fit = Fit(**vars(result), subject=subject, data=inputs, log_prior=unit * log_prior)
    charge = unit * float(model.charge(result.params, rows, "weights" not in schema.fixed))
    n_missing = inputs.table.count_missing() if rows.has_gaps else 0
    return MixtureFit(
        density,
        fit,
        inputs.table.n_rows,
        table.total,
        n_missing,
        n_labelled,
        charge,
        tuple(warnings),
    )


def _needs_no_search(schema: Schema, model: Mixture, rows: Rows) -> bool:
    """Complete rows give PPCA one maximum. Too few rows make every fit degenerate."""
    is_short = rows.table.total < model.n_components * model.family.rows_needed
    return is_short or (schema.kind == "PPCA" and not rows.has_gaps)


def _average_shares(problem: Problem[Mixture], params: Tree) -> Tree:
    """Where the shares are no parameters, a climb does not keep them up to date."""
    shares, rows = problem.model.shares, cast(Rows, problem.data)
    if isinstance(shares, Chain):
        return {"weights": shares_of(problem.evaluate(params).statistics["count"])}
    return replace(shares, rows=rows).average(params) if isinstance(shares, Gate) else {}


def _hints(problem: Problem[Mixture], neighbours: Sequence[Density]) -> Tree | None:
    if not neighbours or neighbours[0].schema.is_factor_model:
        return None
    sample = cast(Rows, first_sample(problem))
    n_columns = sample.table.n_columns
    pairs = [(other.schema.model(n_columns), other.params) for other in neighbours]
    return starts.from_neighbours(problem.model, sample, pairs)


def _in_order(result: Result, schema: Schema) -> Result:
    """By the mean of the first column, and then of the next."""
    k = schema.n_components
    centres = np.hstack([part.centres(own)[:k] for part, own in schema.branches(result.params)])
    order = np.lexsort(centres.T[::-1])
    path = tuple(reordered(params, order) for params in result.path)
    return replace(result, params=reordered(result.params, order), path=path)


def _refuse_impossible(density: Density, inputs: Inputs) -> None:
    rows = np.flatnonzero(~(density.score_rows(inputs) > IMPOSSIBLE))
    cause = "The fixed values give" if density.schema.fixed else "Every component gives"
    raise InputError(f"{cause} no probability to {inputs.table.name_rows(rows)}.")
