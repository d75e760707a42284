"""The numbers behind the explanation of EM, all computed from one column of the user's data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from latentia.core.reduce import open_workers
from latentia.core.tree import Array, Tree
from latentia.data.inputs import Inputs
from latentia.data.table import Table
from latentia.engine.problem import Point, Problem
from latentia.engine.settings import Settings
from latentia.errors import InputError
from latentia.fitting.fit import fit_spec
from latentia.inference.bound import Decomposition, bound
from latentia.inference.fit import Fit
from latentia.models.mixture.model import MixtureModel
from latentia.models.mixture.structure import GaussianMixtureStructure
from latentia.models.structure import Fitted, Spec, Start

MOST_COMPONENTS, MOST_ITERATIONS = 7, 3000
N_BOUNDS, N_STAIRS = 3, 5


class Slice(NamedTuple):
    """The log-likelihood along the last component's mean, with all else at the maximum."""

    means: Array
    log_likelihoods: Array
    visits: list[Point]
    """EM on that one parameter."""
    bounds: list[Array]
    """From each visit but the last."""


class NaiveStep(NamedTuple):
    """Gradient ascent on the shares and variances as they are."""

    rate: float
    """The step length that moves a mean as far as EM does, or if more, 1.3 × `limit`."""
    limit: float
    """The longest step that stays valid."""
    component: int
    """The first to leave the valid region."""
    before: tuple[float, float]
    after: tuple[float, float]
    by_em: tuple[float, float]
    """Each a share and a variance."""


@dataclass(frozen=True)
class Lesson:
    table: Table
    best: Fitted[Any]
    runs: dict[str, Fit]
    """From one poor start, by algorithm."""
    stairs: list[Decomposition]
    slice: Slice
    naive: NaiveStep


def prepare_lesson(table: Table, k: int) -> Lesson:
    if table.n_columns != 1:
        raise InputError(
            f"The explanation is of one column, and {table.name_columns(range(table.n_columns))} "
            "were given. Choose one with --columns."
        )
    if not 2 <= k <= MOST_COMPONENTS:
        raise InputError(f"The explanation needs from 2 to {MOST_COMPONENTS} groups, not {k}.")
    table = table.numbers().take(np.flatnonzero(~np.isnan(table.column(0))))  # these tell nothing
    inputs, spec = Inputs(table), Spec.of(GaussianMixtureStructure, n_components=k)
    best, start = fit_spec(inputs, spec, Settings()), _poor_start(table, k)

    def run(algorithm: str, max_iter: int = MOST_ITERATIONS) -> Fit:
        settings = Settings(algorithm, max_iter=max_iter, follow_up=False, keep_path=True)
        return fit_spec(inputs, spec, settings, Start(start)).result

    runs = {algorithm: run(algorithm) for algorithm in ("em", "auto", "gradient")}
    with open_workers(None) as workers:
        problem = Problem(best.structure.model, best.structure.rows(inputs, reused=True), workers)
        return Lesson(
            table, best, runs, run("em", N_STAIRS).half_steps(),
            _slice(problem, best.result.params), _naive_step(problem, runs["em"].path[0]),
        )  # fmt: skip


def _poor_start(table: Table, k: int) -> Tree:
    """Too far left and too narrow, so that there is something to watch."""
    values = table.read()[0]
    means = np.quantile(np.unique(values), np.linspace(0.1, 0.6, k))[:, None]
    variances = np.full((k, 1), values.var() / k**2)
    return {"weights": np.full(k, 1 / k), "means": means, "covariances": variances}


def _slice(problem: Problem[MixtureModel], top: Tree) -> Slice:
    def at(mean: float) -> Point:
        return problem.evaluate({**top, "means": np.r_[top["means"][:-1], [[mean]]]})

    centre, spread = top["means"][-1, 0], np.sqrt(top["covariances"][-1, 0])
    gap = max(centre - top["means"][-2, 0], spread)
    visits = [at(centre - gap)]
    for _ in range(N_BOUNDS):
        visits.append(
            at(problem.model.m_step(visits[-1].statistics, visits[-1].params)["means"][-1, 0])
        )
    means = centre + gap * np.linspace(-1.25, 0.5, 141)
    points = [at(mean) for mean in means]
    bounds = [  # each is a parabola in the mean
        np.polynomial.Polynomial.fit(
            means[::70], [bound(problem, p, visit).elbo for p in points[::70]], 2
        )(means)
        for visit in visits[:-1]
    ]
    return Slice(means, np.array([point.log_likelihood for point in points]), visits, bounds)


def _naive_step(problem: Problem[MixtureModel], start: Tree) -> NaiveStep:
    statistics = problem.evaluate(start).statistics
    after_em = problem.model.m_step(statistics, start)
    count, shares, variances = statistics["count"], start["weights"], start["covariances"][:, 0]
    by_share = count / shares - (count / shares).mean()  # so that the shares still add up to 1
    by_variance = (statistics["scatter"][:, 0] / variances - count) / (2 * variances)
    values, gradient = np.stack([shares, variances]), np.stack([by_share, by_variance])
    limits = np.divide(values, -gradient, out=np.full(values.shape, np.inf), where=gradient < 0)
    k, limit = int(limits.min(axis=0).argmin()), float(limits.min())
    rate = max(float((variances / np.maximum(count, 1e-300)).min()), 1.3 * limit)
    moved = values + rate * gradient
    by_em = after_em["weights"][k], after_em["covariances"][k, 0]
    return NaiveStep(rate, limit, k, (shares[k], variances[k]), (moved[0, k], moved[1, k]), by_em)
