"""Fit a structure of families: plan it, look at the columns, climb, and check the answer."""

from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np

from latentia.core import tree
from latentia.core.reduce import Workers, open_workers, plus
from latentia.core.tree import Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.column_summary import ColumnSummary
from latentia.data.inputs import Inputs
from latentia.data.rows import Rows
from latentia.data.survey import DesignTotals
from latentia.engine.online import Stream
from latentia.engine.problem import Problem
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings
from latentia.engine.solve import solve
from latentia.families.base.priors import PriorOptions
from latentia.inference.fit import Fit
from latentia.models.common.emissions import Emissions
from latentia.models.common.fixed import with_fixed
from latentia.models.common.structure import IMPOSSIBLE, FamilyStructure
from latentia.models.structure import Fitted, Spec, Start

LEVEL = 1e-6  # nats, within which the simpler of two fits is taken


def fit_families[S: FamilyStructure[Any]](
    kind: type[S], inputs: Inputs, spec: Spec, settings: Settings, start: Start
) -> Fitted[S]:
    counted = inputs.counted()
    # The search counts in rows, so weights that are less than that on average are scaled up.
    n_units, total = (inputs if inputs.whole else counted).units
    unit = min(1.0, total / n_units)
    with open_workers(settings.n_jobs) as workers:
        structure: S = start.planned or kind.plan(counted, spec)
        structure = replace(structure, n_jobs=settings.n_jobs, weighting=inputs.table.weighting)
        rows = structure.all_rows(counted, 1 / unit)
        structure, summary, warnings = examine(structure, rows, spec, workers)
        has_gaps = bool(summary.n_missing.any())
        single = structure.condensed(rows, lambda: summary)
        rows = structure.all_units(counted, single, 1 / unit)
        structure = with_fixed(structure, rows, spec.options.get("fixed"))
        model = structure.model_with_prior(single, 1 / unit)
        if settings.algorithm not in ("em", "online"):
            model = replace(model, family=model.family.accelerated())
        # With too few rows, every maximum is degenerate.
        is_short = total / unit < model.n_components * model.family.rows_needed
        is_unique = structure.has_one_maximum(has_gaps)
        if settings.n_init is None and (is_short or is_unique):
            settings = replace(settings, n_init=1, follow_up=not is_unique)
        problem = Problem(
            model, rows, workers, keep_path=settings.keep_path, journal=settings.journal()
        )
        result, statistics = solve(problem, settings, *_starts(structure, problem, settings, start))
        for params in structure.simpler(result.params) if result.converged else ():
            if (point := problem.evaluate(params)).log_likelihood < result.log_likelihood - LEVEL:
                break
            result = replace(result, params=params, log_likelihood=point.log_likelihood)
            statistics = point.statistics
        result = replace(result, params=model.with_averages(result.params, statistics, rows))
    if not (start.given or structure.emissions.fixed or counted.n_labelled):
        result, statistics = structure.in_order(result, statistics)
    structure = replace(structure, params=result.params)
    if not result.log_likelihood > IMPOSSIBLE:
        structure.refuse_impossible(counted)
    structure = structure.tallied(inputs)
    if result.search.restarted:
        warnings.append(
            f"A {structure.noun} emptied or became a copy of another, and was restarted. "
            "Check the start."
        )
    if not (warnings and (summary.profile.n_distinct == 1).all()):  # else one cause explains all
        warnings += structure.fit_warnings(counted, statistics, total / unit)
    pseudo_statistics, log_prior = problem.with_prior(result.params, {})
    log_likelihood = unit * (result.log_likelihood - float(log_prior))
    result = replace(result, log_likelihood=log_likelihood, history=unit * result.history)
    of_a_row = tree.scaled(tree.add(statistics, tree.scaled(pseudo_statistics, -1)), unit / total)
    method, design = default_errors(inputs, rows.in_memory, settings.n_jobs)
    # A missing response is encoded as one of no trials, so the summary sees no gap there.
    n_missing = inputs.n_missing if has_gaps or inputs.predictors else 0
    return Fitted(
        structure,
        Fit(
            **vars(result),
            target=structure,
            data=inputs,
            log_prior=unit * float(log_prior),
            default_method=method,
            design=design,
        ),
        n_rows=inputs.n_rows,
        total_weight=total,
        sample_size=inputs.fold(structure.sample_size, plus, settings.n_jobs)
        if has_gaps or n_missing or structure.unit == "sequence"
        else total,
        n_missing=n_missing,
        n_labelled=counted.n_labelled,
        degeneracy_penalty=unit * structure.degeneracy_penalty(rows),
        warnings=tuple(warnings),
        stream=Stream(of_a_row, of_a_row, total),
    )


def default_errors(
    inputs: Inputs, rows: Rows, n_jobs: int | None
) -> tuple[Literal["information", "sandwich"], str]:
    """The method that suits the weights and the survey's design, and that design in words."""
    if inputs.has_design:
        totals = inputs.fold(_no_scores, DesignTotals.plus, n_jobs)
        totals.covariance()  # which checks it
        return "sandwich", totals.account()
    is_design_based = inputs.table.weighting.is_sampling and rows.has_many_units
    return "sandwich" if is_design_based else "information", ""


def _no_scores(inputs: Inputs) -> DesignTotals:
    return DesignTotals.of(inputs, np.empty((len(inputs.grouping.firsts), 0)))


def examine[S: FamilyStructure[Any]](
    structure: S, rows: AnyRows, spec: Spec, workers: Workers
) -> tuple[S, ColumnSummary, list[str]]:
    """With the facts that its families need of the columns, and what the user must be told."""
    rows.in_memory.load(workers.map)
    summary = structure.emissions.summarise(rows, workers)
    summary.rows.in_memory.standardiser = summary.standardiser()
    emissions, warnings = _examined(structure, summary, spec, rows.table.total)
    return replace(structure, emissions=emissions), summary, warnings


def _examined(
    structure: FamilyStructure[Any], summary: ColumnSummary, spec: Spec, n_rows: float
) -> tuple[Emissions, list[str]]:
    """`prior=None` is maximum likelihood where the rows support it, and else the default prior."""
    if spec.options.get("prior", "none") is not None:
        return structure.emissions.examined(summary)
    emissions, warnings = replace(structure.emissions, prior=None).examined(summary)
    cause = next(emissions.too_few_rows(n_rows, structure.noun), None)
    if cause is None or spec.options.get("fixed"):
        return emissions, warnings
    emissions, warnings = replace(structure.emissions, prior=PriorOptions()).examined(summary)
    remedy = "The fit uses the default prior. prior='none' insists on maximum likelihood."
    return emissions, [*warnings, f"{cause} {remedy}"]


def _starts(
    structure: FamilyStructure[Any], problem: Problem[Any], settings: Settings, start: Start
) -> tuple[Tree | None, Tree | None]:
    """The one start to climb from, if any, and a stack that joins the search."""
    model, first, hints = problem.model, None, None
    if start.given:
        first = structure.completed(start.given, problem, settings)
    if known := start.resume:
        first = known.params
        if known.n_components < structure.n_components:
            # Only an M-step on all the rows is sure to be as high as the smaller fit.
            rows = cast(AnyRows, problem.data).in_memory
            block = rows.sample(min(rows.n_rows, model.largest_block)).block()
            first = model.grown_from(known.model, known.params, block)
    if start.neighbours:
        fits = [(other.model, other.params) for other in start.neighbours]
        hints = model.starts_from(fits, first_sample(problem), settings.policy)
    return first, hints
