"""Fit a Gaussian mixture to a table: look at the columns, run the engine, and check the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latentia import tree
from latentia.data.profile import Profile, profile
from latentia.data.rows import Rows
from latentia.data.table import Table
from latentia.engine.problem import Problem
from latentia.engine.reduce import Workers, open_workers
from latentia.engine.result import Result
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings, check_choice, check_number
from latentia.engine.solve import one_start, solve
from latentia.errors import InputError
from latentia.families.collapse import flat_directions, rounding_variance
from latentia.families.forms import Form
from latentia.families.gaussian import STRUCTURES, Gaussian
from latentia.families.subspace import find_subspace, restrict
from latentia.fitting import findings
from latentia.fitting.density import GaussianDensity, bare_model, family_of, rows_for
from latentia.fitting.subject import GaussianSubject
from latentia.inference.fit import Fit
from latentia.models.mixture import Mixture, reordered
from latentia.tree import Array, Tree

MOST_COMPONENTS = 2_000
MOST_COVARIANCE_CELLS = 50_000_000


@dataclass(frozen=True)
class GaussianMixtureFit:
    density: GaussianDensity
    model: Mixture
    """As it was fitted: of the informative columns, with their floors."""
    result: Fit
    n_rows: int
    labels: tuple[str, ...]
    """The columns' headings."""
    warnings: tuple[str, ...]
    """What the user must know, apart from a failure to converge."""

    @property
    def n_parameters(self) -> int:
        return self.model.n_parameters

    @property
    def bic(self) -> float:
        return bic(self.result.log_likelihood, self.n_parameters, self.n_rows)

    @property
    def aic(self) -> float:
        return aic(self.result.log_likelihood, self.n_parameters)


def bic(log_likelihood: float, n_parameters: int, n_rows: int) -> float:
    return n_parameters * math.log(n_rows) - 2 * log_likelihood


def aic(log_likelihood: float, n_parameters: int) -> float:
    return 2 * n_parameters - 2 * log_likelihood


def check_request(table: Table, n_components: int, covariance_type: str) -> None:
    check_number("n_components", n_components, 1)
    check_choice("covariance_type", covariance_type, STRUCTURES)
    n, d = table.n_rows, table.n_columns
    if n < 2:
        raise InputError("The data has 1 sample, and a spread takes at least 2 rows.")
    if n_components > n:
        raise InputError(f"{n_components:,} components need at least as many rows, not {n:,}.")
    if n_components > MOST_COMPONENTS:
        raise InputError(f"{n_components:,} components are past the limit of {MOST_COMPONENTS:,}.")
    if STRUCTURES[covariance_type].correlated and n_components * d * d > MOST_COVARIANCE_CELLS:
        raise InputError(
            f"{n_components:,} covariance matrices of {d:,} columns are past the limit of "
            f"{MOST_COVARIANCE_CELLS:,} cells. Use fewer columns, or a 'diag' covariance."
        )


def fit_gaussian_mixture(
    table: Table,
    n_components: int,
    covariance_type: str,
    settings: Settings,
    *,
    ridge: float = 0.0,
    given: Tree | None = None,
    keep_path: bool = False,
) -> GaussianMixtureFit:
    """`given` holds any of "weights", "means" and "covariances" to start from."""
    check_request(table, n_components, covariance_type)
    if ridge and settings.algorithm == "gradient":
        raise InputError("reg_covar changes the M-step, so algorithm='gradient' cannot use it.")
    whole = bare_model(covariance_type, int(n_components), table.n_columns)
    form, structure = family_of(whole).form, STRUCTURES[covariance_type]
    with open_workers(settings.n_jobs) as workers:
        all_rows = rows_for(whole, table)
        all_rows.load(workers.map)
        columns = profile(all_rows)
        if (columns.n_distinct == 1).all() and not ridge:
            raise InputError("Every row is the same, so there is nothing to fit.")
        mean, covariance = _moments(all_rows, columns, form, workers)
        deviations = np.sqrt(np.maximum(form.diagonal(covariance), 0))
        collinear = form.rank == 2 and table.n_rows > table.n_columns
        space = find_subspace(all_rows, columns, mean, covariance, collinear=collinear)
        # With a ridge, or one variance for all columns, the density exists as it is.
        reduce = space.dropped.size > 0 and not (ridge or structure.spherical)
        kept = space.kept if reduce else np.arange(table.n_columns)

        used = columns.select(kept)
        # Under a ridge the floor never binds, but a constant column still needs a scale.
        floor = np.maximum(rounding_variance(used.step), ridge / 1000)
        floor = np.full(len(kept), floor.mean()) if structure.spherical else floor
        family = Gaussian(structure, floor, float(ridge))
        flat_columns = kept[:0]
        if not structure.spherical and (collinear or form.rank == 1):
            overall = restrict(
                {"covariances": covariance[None] + form.from_diagonal(np.full(len(mean), ridge))},
                kept,
            )
            n_flat, flat = flat_directions(family.form, floor, overall["covariances"][0])
            family, flat_columns = replace(family, n_flat=n_flat), kept[flat]
        model = Mixture(family, whole.n_components)
        rows = rows_for(model, table.select(kept.tolist())) if reduce else all_rows
        rows.standardiser = used.middle, _orientation(used, mean[kept], deviations[kept])
        if table.n_rows < model.n_components * family.rows_needed and settings.n_init is None:
            settings = replace(settings, n_init=1)  # all fits are degenerate: k-means is as good
        problem = Problem(model, rows, workers, keep_path=keep_path)
        start = _complete(restrict(given, kept), problem, settings) if given else None
        result = solve(problem, settings, start)
        if not given:
            order = np.lexsort(result.params["means"].T[::-1])
            result = _rewrite(result, partial(reordered, order=order))

        inner = GaussianDensity(
            covariance_type, result.params, np.arange(len(kept)), settings.n_jobs
        )
        warnings = (
            *findings.about_columns(table, columns, space, deviations, left_out=reduce),
            *findings.about_rounding(table, flat_columns),
            *findings.about_outliers(table, columns, mean, deviations),
            *findings.about_components(rows.table, family, inner, result),
        )
        subject = GaussianSubject(
            covariance_type, model, space if reduce else None, table.names, settings.n_jobs
        )
        if reduce:
            result = _embed(result, subject, Problem(whole, all_rows, workers))
    density = GaussianDensity(covariance_type, result.params, kept, settings.n_jobs)
    labels = tuple(map(table.label, range(table.n_columns)))
    return GaussianMixtureFit(
        density,
        model,
        Fit(**vars(result), subject=subject, data=table),
        table.n_rows,
        labels,
        warnings,
    )


def _moments(rows: Rows, columns: Profile, form: Form, workers: Workers) -> tuple[Array, Array]:
    """The mean and the covariance of all the rows."""

    def about_middle(index: int) -> Tree:
        tile = rows.tile(index)
        _, sums, scatters = form.moments(tile.values, columns.middle[None], tile.weights)
        return {"sum": sums[0], "scatter": scatters[0]}

    moments = workers.fold(about_middle, rows.n_tiles, tree.add)
    shift = moments["sum"] / rows.n_rows
    return columns.middle + shift, moments["scatter"] / rows.n_rows - form.outer(shift, shift)


def _orientation(columns: Profile, mean: Array, deviations: Array) -> Array:
    """Reciprocal scales, signed so that negating a column changes nothing."""
    lopsided = (columns.high - mean) - (mean - columns.low)
    sign = np.where(lopsided < -1e-6 * deviations, -1.0, 1.0)
    return sign / np.where(columns.n_distinct > 1, np.maximum(deviations, 1e-150), np.inf)


def _complete(start: Tree, problem: Problem[Mixture], settings: Settings) -> Tree:
    """Fill in what the user left out."""
    model = problem.model
    family = family_of(model)
    if "covariances" in start:
        variances = family.form.diagonal(start["covariances"])
        start["covariances"], start["whiteners"] = family.clip(start["covariances"], variances)
    if {"weights", "means", "covariances"} <= start.keys():
        return start
    if "means" in start:
        return {**_around(start["means"], problem), **start}
    return {**one_start(problem, settings), **start}


def _around(means: Array, problem: Problem[Mixture]) -> Tree:
    """Equal shares, each with the scatter of the rows about their nearest mean."""
    family, block = family_of(problem.model), first_sample(problem).block()
    k, d = means.shape
    scale = 1 / np.sqrt(np.maximum(block.values[:, : block.n_rows].var(axis=1), family.floor))
    unit = {"weights": np.full(k, 1 / k), "means": means, "whiteners": scale[None]}
    members = np.zeros((k, block.values.shape[1]))
    members[bare_model("diag", k, d).labels(unit, block).astype(int), np.arange(block.n_rows)] = 1
    tied = replace(family, structure=replace(family.structure, tied=True))
    shared = tied.estimate(block, members * block.weights)
    copies = 1 if family.structure.tied else k
    return unit | {name: shared[name].repeat(copies, 0) for name in ("covariances", "whiteners")}


def _rewrite(result: Result, change: Callable[[Tree], Tree]) -> Result:
    return replace(result, params=change(result.params), path=tuple(map(change, result.path)))


def _embed(result: Result, subject: GaussianSubject, whole: Problem[Mixture]) -> Result:
    """The dropped columns add one constant to the log-likelihood at every step."""
    result = _rewrite(result, subject.embed)
    log_likelihood = whole.evaluate(result.params).log_likelihood
    history = result.history - result.log_likelihood + log_likelihood
    return replace(result, log_likelihood=log_likelihood, history=history)
