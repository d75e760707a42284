"""Fit a state-space model: choose its units, climb, and map the end to the conventions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentia.core import text, tree
from latentia.core.policy import Policy
from latentia.core.reduce import open_workers
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.sequence_rows import SequenceRows
from latentia.data.table import Table
from latentia.engine.problem import Problem
from latentia.engine.result import Result, SearchReport
from latentia.engine.settings import Settings
from latentia.engine.solve import solve
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.kernels.kalman import FLOOR
from latentia.models.state_space.boundary import settled
from latentia.models.state_space.conventions import Conventions, transformed
from latentia.models.state_space.form import Form
from latentia.models.state_space.identification import n_unidentified
from latentia.models.state_space.matrices import companion
from latentia.models.state_space.model import LinearGaussian, cells_of, series_of
from latentia.models.state_space.passes import System
from latentia.models.state_space.starts import feasible
from latentia.models.state_space.units import Units

EXACT = 100 * FLOOR  # the variance of a cell that is predicted exactly
DEAR = 1e6  # the cost of a pass. See `SearchableModel.row_cost`.


class Estimate(NamedTuple):
    result: Result
    n_parameters: int
    rows: SequenceRows
    warnings: list[str]


def estimate(
    form: Form, inputs: Inputs, settings: Settings, given: Tree | None, hints: Sequence[Tree]
) -> Estimate:
    """`given` is a start, and `hints` join the search. Both are parameters of other fits."""
    if settings.algorithm == "online":
        raise InputError(
            "algorithm='online' takes rows a block at a time, and a state-space model needs whole "
            "sequences. Use 'auto', 'em' or 'gradient'."
        )
    cells = cells_of(inputs.table)
    units = Units.of(form, *_centres_and_scales(form, inputs, cells))
    conventions, system = Conventions(form, units), System(form, units)
    is_textbook = settings.algorithm == "em"
    layout = conventions.textbook if is_textbook else conventions.expanded
    model = LinearGaussian(form, units, layout, system, is_textbook)
    _check_noise(form)
    n_spare = n_unidentified(form, units, conventions.published, system)
    n_parameters = conventions.published.size - n_spare
    _check_enough(form, inputs, cells, n_parameters)
    rows = model.rows(inputs, cells)
    with open_workers(settings.n_jobs) as workers, np.errstate(all="ignore"):
        problem = Problem(
            model, rows, workers, keep_path=settings.keep_path, journal=settings.journal()
        )
        result = _climbed(problem, settings, given, hints)
    if not math.isfinite(result.log_likelihood):
        raise InputError(
            "The likelihood overflows, as it does where a transition is explosive over a long gap."
        )
    result = _in_published_terms(result, conventions, Problem(model, rows))
    warnings = list(_warnings(model, conventions, result.params, rows, inputs.table))
    if n_spare:
        warnings.append(
            f"Only {n_parameters} of the {n_parameters + n_spare} free parameters are identified, "
            "so other estimates fit just as well. Fix more values, or use fewer states."
        )
    return Estimate(result, n_parameters, rows, warnings)


def _climbed(
    problem: Problem[LinearGaussian], settings: Settings, given: Tree | None, hints: Sequence[Tree]
) -> Result:
    model = problem.model
    if not model.layout.size:
        point = problem.evaluate(feasible(model.layout, model.system, {}))
        history, path = np.array([point.log_likelihood]), (point.params,) * problem.keep_path
        return Result(
            point.params, history.item(), Reason.CONVERGED, history, 1, SearchReport(), path
        )

    def own(params: Tree) -> Tree:
        return {name: leaf for name, leaf in model.own(params).items() if name != "units"}

    # On a short series, two more steps cost little, and settle another digit or two.
    is_polished = settings.algorithm == "auto" and not settings.policy.is_quick
    is_polished &= problem.data.n_rows * model.row_cost < settings.policy.cheap_cost
    tol = settings.tol / 100 if is_polished else settings.tol
    settings = replace(settings, policy=_policy(settings.policy, problem), tol=tol)
    stack = tree.stack(list(map(own, hints))) if hints else None
    result, statistics = solve(problem, settings, given and own(given), stack)
    if result.converged:
        result = settled(problem, settings, result, statistics)
    return replace(result, n_passes=problem.meter.rows / problem.data.n_rows)


def _policy(policy: Policy, problem: Problem[LinearGaussian]) -> Policy:
    """A step here goes much further than a mixture's, and a small model has few maxima.

    Where passes are dear, a few starts that agree are enough.
    """
    model, size = problem.model, problem.model.n_parameters
    is_dear = min(problem.data.n_rows, model.sample_size) * model.row_cost > DEAR
    # Columns that have no noise show their states, which leaves little more than a regression.
    is_seen = model.form.n_exact == model.form.n_components
    is_simple = size < 3 or is_seen
    is_light = is_dear or is_simple
    return replace(
        policy,
        n_starts=min(policy.n_starts, 3 if is_light else size + 2 if size < 5 else 2 * size),
        n_steps=min(policy.n_steps, 2 if is_seen else 4 if is_light else 8, size + 1),
        n_finalists=min(policy.n_finalists, 1 if is_simple else 3),
        n_agreeing=1 if is_simple else 3 if is_dear else min(policy.n_agreeing, size),
        most_rounds=min(policy.most_rounds, 2 if size < 5 else 4),
        same=2.0 if is_light else 0.5,
        horizon=1 if is_simple else policy.horizon,
        cheap_cost=0,
    )


def _in_published_terms(
    result: Result, conventions: Conventions, problem: Problem[LinearGaussian]
) -> Result:
    """One map of the states serves a whole path, whose bounds are then those of the climb."""
    model = problem.model
    basis, params, path = conventions.basis(result.params), result.params, result.path
    if not np.array_equal(basis, np.eye(len(basis))):
        params, *moved = (transformed(own, basis, model.form) for own in (params, *path))
        params, path = conventions.tidied(params), tuple(moved)
        # Far out on a ridge, the rounding of that map can change the likelihood.
        height = problem.evaluate(params).log_likelihood
        if abs(height - result.log_likelihood) > 1e-6:
            result = replace(result, log_likelihood=height)
    leaf = {"units": model.units._replace(origin=conventions.origin(params)).leaf}
    return replace(result, params=params | leaf, path=tuple(own | leaf for own in path))


def _centres_and_scales(form: Form, inputs: Inputs, cells: Array) -> tuple[Array, Array]:
    """A column's scale is its mean step, or where no two steps in a row are seen, its spread."""
    table, is_seen, fixed = inputs.table, cells == cells, form.fixed
    counts = is_seen.sum(axis=1)
    noise = form.noise_variances
    is_known = ~np.isnan(fixed["loadings"]).any(axis=1) & ~np.isnan(noise + fixed["mean"])
    if (empty := np.flatnonzero((counts == 0) & ~is_known)).size or not counts.any():
        columns = table.name_columns(empty if empty.size else range(len(counts)))
        raise InputError(f"Every value is missing in {columns}, so nothing can be estimated.")
    firsts = np.where(counts, cells[np.arange(len(cells)), is_seen.argmax(axis=1)], fixed["mean"])
    centres = firsts + np.nansum(cells - firsts[:, None], axis=1) / np.maximum(counts, 1)
    steps = np.abs(np.diff(cells))
    is_step = (steps == steps) & (inputs.marks()[1:] == 0)
    scales = steps.sum(axis=1, where=is_step) / np.maximum(is_step.sum(axis=1), 1)
    for j in np.flatnonzero(scales == 0):
        scales[j] = np.nansum(np.abs(cells[j] - centres[j])) / max(counts[j], 1)
    has_free = any(np.isnan(own).any() for own in fixed.values())
    is_shared = form.noise == "spherical" and scales.any()
    if has_free and table.n_rows == 1:
        raise InputError("X has 1 sample, from which nothing can be estimated.")
    if (flat := np.flatnonzero((scales == 0) & ~(noise > 0))).size and has_free and not is_shared:
        raise InputError(
            f"The values are constant in {table.name_columns(flat)}, so the likelihood grows "
            "without bound as the noise shrinks. Leave that out, or fix its noise above 0."
        )
    spare = np.where(noise > 0, np.sqrt(np.fmax(noise, 0)), scales.max() or 1.0)
    return centres, np.where(scales > 0, scales, spare)


def _check_noise(form: Form) -> None:
    if (n_exact := form.n_exact) > form.n_components:
        raise InputError(
            f"{n_exact} columns have no noise, and {text.count(form.n_components, 'state')} cannot "
            f"give them all exactly. Use n_components={n_exact}, or allow noise."
        )


def _check_enough(form: Form, inputs: Inputs, cells: Array, n_parameters: int) -> None:
    n_seen, n_diffuse = np.count_nonzero(cells == cells), np.count_nonzero(form.diffuse)
    if n_diffuse:  # the first cells of each sequence only pin its state down
        firsts = np.flatnonzero(inputs.marks())
        n_seen -= np.minimum(np.add.reduceat((cells == cells).sum(axis=0), firsts), n_diffuse).sum()
    if n_parameters and n_seen <= n_parameters:
        raise InputError(
            f"The model has {text.count(n_parameters, 'parameter')}, and X has only "
            f"{text.count(int(n_seen), 'value')} from which to estimate them."
        )


def _warnings(
    model: LinearGaussian, conventions: Conventions, params: Tree, rows: SequenceRows, table: Table
) -> Iterator[str]:
    form, k = model.form, model.form.n_components
    if (exact := _exact_columns(model, params, rows)).size:
        yield (
            f"The model predicts {table.name_columns(exact)} exactly, so its likelihood has no "
            "maximum, and means nothing. Look for a column that repeats others or a formula."
        )
    if form.is_stationary and np.isnan(form.fixed["transition"]).any():
        roots = np.linalg.eigvals(companion(params["transition"][:k, : form.n_lagged]))
        radius, nearest = np.abs(roots).max(), np.abs(1 - roots).min()
        # Over all the steps, a shock would have no time to fade.
        if radius > 0.9 and min(nearest, 10 * (1 - radius)) * table.n_rows < 1:
            yield (
                f"The transition has a root of size {radius:.6g}, at the edge of the stationary "
                "range. If the series has a trend or is explosive, try dynamics='random_walk' with "
                "drift=True."
            )
    if conventions.can_rescale and (n_still := k - np.count_nonzero(params["shocks"][:k].any(1))):
        yield (
            f"At the maximum, {n_still} of the {text.count(k, 'state')} can do without shocks, and "
            "nothing sets the scale there. Fewer states may fit nearly as well."
        )


def _exact_columns(model: LinearGaussian, params: Tree, rows: SequenceRows) -> Array:
    if not model.layout.size or (params["noise"] ** 2).min() > EXACT:
        return np.zeros(0, int)
    found = model.system.filter(params, series_of(rows.batch(0)))
    steps = np.flatnonzero(np.diff(found.slots, prepend=-1))
    precisions = np.where(np.isnan(found.errors[steps]), 0, found.precisions[0, : len(steps)])
    return np.flatnonzero(precisions.max(axis=0) * EXACT > 1)
