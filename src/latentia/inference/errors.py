"""Standard errors: from the observed information, the sandwich, or the bootstrap."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from statistics import NormalDist
from typing import Any, NamedTuple, cast

import numpy as np

from latentia import tree
from latentia.constraints import Constraint, real
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.problem import Problem
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, generator
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.inference.uncertainty import BOUNDARY, UNIDENTIFIED, WEAK, Uncertainty, names_of
from latentia.protocols import InferableModel, ResamplableData
from latentia.reduce import plus
from latentia.tree import Array, Tree

METHODS = ("information", "sandwich", "bootstrap")
MOST_PARAMETERS = 3000
STEP = 0.01  # of the standard error that complete data would give
STILL_RISING = 0.01  # nats that a coordinate could gain alone, were it not held
FLAT = 1e-5  # of the complete-data information
MOSTLY_MISSING = 0.01
EDGE, WIDE = 3.0, 1.0  # errors on the log or logit scale, with complete data and with the data


class _Frame(NamedTuple):
    """Coordinates about the estimate, in units of the complete-data standard errors."""

    params: Callable[[Array], Tree]
    gradient: Callable[[Array], Array]
    size: int
    at_edge: Array


def assess(
    problem: Problem[InferableModel],
    params: Tree,
    publish: Callable[[Tree], Tree],
    constraints: Mapping[str, Constraint],
    method: str,
    level: float,
    n_resamples: int,
    random_state: Any,
) -> Uncertainty:
    estimates = {name: np.asarray(value, float) for name, value in publish(params).items()}

    def flat(values: Tree) -> Array:
        return np.concatenate([values[name] for name in estimates], axis=None)

    def each(name: str, vector: Array) -> Array:
        """A method of each estimate's constraint, applied to its part of `vector`."""
        parts = tree.unflatten(vector, estimates, list(estimates))
        return flat(
            {n: getattr(constraints.get(n, real), name)(estimates[n], parts[n]) for n in parts}
        )

    frame = _frame(problem, params)
    if not frame.size:
        raise InputError("Every parameter is fixed, so none has an error.")
    jacobian = _differences(lambda at: each("beside", flat(publish(frame.params(at)))), frame.size)
    complete = np.sqrt(np.vecdot(jacobian, jacobian))
    held = frame.gradient(np.zeros(frame.size)) ** 2 > STILL_RISING
    held |= frame.at_edge
    information = -_differences(frame.gradient, frame.size)[np.ix_(~held, ~held)]
    strengths, axes = np.linalg.eigh(np.nan_to_num(information + information.T) / 2)
    loadings, known = jacobian[:, ~held] @ axes, strengths > FLAT
    inverse_times = loadings[:, known] / strengths[known]
    covariance = inverse_times @ loadings[:, known].T

    flags = np.full(len(complete), "", object)
    wide = each("link_errors", np.sqrt(covariance.diagonal())) > WIDE
    flags[wide | _moves_with(covariance, wide & (each("link_errors", complete) < EDGE))] = WEAK
    flags[np.linalg.norm(loadings[:, ~known], axis=1) > 0.01 * complete] = UNIDENTIFIED
    flags[np.linalg.norm(jacobian[:, held], axis=1) > 0.1 * complete] = BOUNDARY
    flags[(each("link_errors", complete) > EDGE) | each("is_certain", complete)] = BOUNDARY

    remarks = []
    if method == "bootstrap":
        climbed = _refits(problem, params, n_resamples, random_state)
        refits = np.array([each("beside", flat(publish(p))) for p in climbed])
        if len(refits) < n_resamples:
            remarks.append(
                f"{n_resamples - len(refits)} refits reached no maximum, and are left out."
            )
        covariance = np.atleast_2d(np.cov(refits.T))
        lower, upper = np.quantile(refits, [(1 - level) / 2, (1 + level) / 2], axis=0)
    else:
        if method == "sandwich":
            bread = inverse_times @ axes[:, known].T
            covariance = bread @ _score_products(problem, frame)[np.ix_(~held, ~held)] @ bread.T
        reach = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(covariance.diagonal())
        lower, upper = each("reach", -reach), each("reach", reach)
        matters = (np.abs(loadings) > 0.01 * complete[:, None]).any(axis=0)  # a rotation does not
        if (strengths[known & matters] < MOSTLY_MISSING).any():
            remarks.append(
                "The hidden variable holds over 99% of the information in some direction, so "
                "these intervals may be too narrow. Check them by the bootstrap."
            )
    void = (flags == BOUNDARY) | (flags == UNIDENTIFIED)
    covariance[void], covariance[:, void] = np.nan, np.nan
    lower, upper = (np.where(flags == "", end, np.nan) for end in (lower, upper))
    errors, lowers, uppers = (
        tree.unflatten(vector, estimates, list(estimates))
        for vector in (np.sqrt(covariance.diagonal()), lower, upper)
    )
    names = names_of(estimates)
    flagged = {name: flag for name, flag in zip(names, flags, strict=True) if flag}
    return Uncertainty(
        method, level, estimates, errors, lowers, uppers, names, covariance, flagged, remarks
    )


def _frame(problem: Problem[InferableModel], params: Tree) -> _Frame:
    statistics = problem.evaluate(params).statistics
    chart = problem.model.chart(params, statistics)
    centre = chart.free(params)
    if len(centre) > MOST_PARAMETERS:
        raise InputError(
            f"Errors of {len(centre):,} parameters are past the limit of {MOST_PARAMETERS:,}."
        )
    curvatures = chart.slope(params, statistics)[1]
    # On a boundary, or where Q is flat, any modest unit will show that.
    units = np.where(
        np.isfinite(curvatures), np.abs(curvatures) ** -0.5, np.maximum(np.abs(centre), 10)
    )
    at_edge = chart.unit_free & (units > 10)
    units = np.where(at_edge, 10, units)

    def params_at(offset: Array) -> Tree:
        return chart.params(centre + offset * units)

    def gradient(offset: Array) -> Array:
        point = problem.evaluate(params_at(offset))
        return np.asarray(chart.slope(point.params, point.statistics)[0] * units)

    return _Frame(params_at, gradient, len(centre), at_edge)


def _differences(function: Callable[[Array], Array], size: int) -> Array:
    """The Jacobian at 0, of shape (outputs, size)."""
    return np.asarray(
        np.array([function(s) - function(-s) for s in STEP * np.eye(size)]).T / (2 * STEP)
    )


def _moves_with(covariance: Array, chosen: Array) -> Array:
    variances = covariance.diagonal()
    return np.asarray(
        (covariance[chosen] ** 2 > 0.5 * np.outer(variances[chosen], variances)).any(0)
    )


def _score_products(problem: Problem[InferableModel], frame: _Frame) -> Array:
    """The sum over rows of each row's gradient times itself."""
    model, products = problem.model, cast(ResamplableData, problem.data).products()
    pairs = [(frame.params(step), frame.params(-step)) for step in STEP * np.eye(frame.size)]

    def of_tile(tile: Any) -> Array:
        rises = [model.score_rows(up, tile) - model.score_rows(down, tile) for up, down in pairs]
        return products(tile, np.array(rises).T / (2 * STEP))

    return problem.fold(of_tile, plus)


def _refits(problem: Problem[InferableModel], params: Tree, count: int, seed: Any) -> list[Tree]:
    """Each is climbed to its maximum: one stopped early would stay near the estimate."""
    model, data, refits = problem.model, cast(ResamplableData, problem.data), []
    for rng in generator(seed).spawn(count):
        resampled = problem.on(data.resample(rng))
        with suppress(ArithmeticError, ValueError):  # a resample may collapse
            climb = Climb(resampled, make_rule("auto", model), params)
            if climb.run(DEFAULT_TOL, DEFAULT_MAX_ITER) is Reason.CONVERGED:
                refits.append(model.align(climb.point.params, params, data))
    if len(refits) < count / 2:
        raise InputError(f"Only {len(refits)} of {count} bootstrap refits reached a maximum.")
    return refits
