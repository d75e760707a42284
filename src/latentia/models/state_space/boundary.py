"""Variances at 0, which a climb only nears, and where it can also stall short of a maximum."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from latentia.core.constraints import Constraint, positive, rank_of, semidefinite
from latentia.core.tree import Array, Tree
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber
from latentia.engine.problem import Point, Problem
from latentia.engine.result import Result
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.errors import Infeasible
from latentia.models.state_space.layout import FreeEntries
from latentia.models.state_space.matrices import reach
from latentia.models.state_space.model import LinearGaussian

SMALL = 0.5  # of a variance times its information, which is about twice its degrees of freedom
RISING = 1.05  # times the squares that are expected, past which a small variance should be larger
LEVEL, NEAR = 1e-7, 0.05  # nats

type Place = tuple[str, int]


def settled(
    problem: Problem[LinearGaussian], settings: Settings, result: Result, statistics: Tree
) -> Result:
    """With each small variance at exactly 0 if that is no lower, or lifted if that is higher."""
    layout, climber = problem.model.layout, Climber(settings)
    best = Point(result.params, statistics, result.log_likelihood)
    tried = set[tuple[Place, bool]]()
    while waiting := [own for own in _small(layout, best) if own[:2] not in tried]:
        place, is_rising, unit = waiting[0]
        tried.add((place, is_rising))
        with suppress(Infeasible):
            params = layout.complete(_with_root(layout, best.params, place, unit * is_rising))
            climb: Climb = climber.begin(problem, params)
            loss = best.log_likelihood - climb.point.log_likelihood
            must_climb = is_rising or LEVEL < loss < NEAR
            if must_climb and climber.run(climb, settings.tol / 100)[1] is not Reason.CONVERGED:
                continue
            if climb.point.log_likelihood > best.log_likelihood + (LEVEL if is_rising else -LEVEL):
                best = climb.point
    if best.params is result.params:
        return result
    # It is one more iteration if it gains, so that the history never falls.
    kept = len(result.history) - (best.log_likelihood < result.log_likelihood)
    return replace(
        result,
        params=best.params,
        log_likelihood=best.log_likelihood,
        history=np.append(result.history[:kept], best.log_likelihood),
        path=result.path and (*result.path[:kept], best.params),
    )


def _small(layout: FreeEntries, point: Point) -> Iterator[tuple[Place, bool, float]]:
    """Each root that is small: whether it should rise, and a size from which it could."""
    params, statistics, _ = point
    for name in filter(layout.masks.__contains__, ("shocks", "noise")):
        if name == "noise":
            squares, precision = layout.pooled(statistics["noise"])
            is_free, sizes = layout.masks[name], params[name] ** 2 * (squares + precision)
        else:
            both, factor = statistics["state"][:, 2], params[name]
            squares, precision = both.diagonal(0, 1, 2)
            is_free = layout.masks[name].diagonal()
            sizes = np.vecdot(factor.T @ both.sum(axis=0), factor.T)
        for j in np.flatnonzero(is_free & (sizes < SMALL)).tolist():
            is_alone = name == "noise" or layout.masks[name][j].sum() == 1
            is_rising = is_alone and bool(squares[j] > RISING * precision[j] > 0)
            if is_rising or sizes[j]:
                yield (name, j), is_rising, float(precision[j] + LEVEL) ** -0.5


def _with_root(layout: FreeEntries, params: Tree, place: Place, value: float) -> Tree:
    found, (name, j) = {name: own.copy() for name, own in params.items()}, place
    if name == "shocks":
        found[name][layout.masks[name][:, j], j] = 0.0
    found[name][(j,) * found[name].ndim] = value
    return found


class Variances(Constraint):
    """Variances or a covariance matrix. The free entries of a singular block are on a boundary."""

    def __init__(self, fixed: Array) -> None:
        self._fixed, self._kind = fixed, positive if fixed.ndim == 1 else semidefinite

    def link_errors(self, value: Array, error: Array) -> Array:
        return self._kind.link_errors(value, error)

    def reach(self, value: Array, distance: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(value == 0, 0, self._kind.reach(value, distance))

    def is_certain(self, value: Array, _: Array) -> Array:
        is_free = np.isnan(self._fixed)
        if value.ndim == 1:
            return np.asarray(is_free & (value == 0))
        found = np.zeros(value.shape, bool)
        for members in np.unique(reach(self._fixed), axis=0):
            block = np.ix_(members, members)
            found[block] = rank_of(value[block]) < members.sum()
        return np.asarray(is_free & found)
