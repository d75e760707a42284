"""Standard errors: from the observed information, the sandwich, or the bootstrap."""

from contextlib import suppress
from typing import Any, cast

import numpy as np

from latentia.core.protocols import InferableModel, ResamplableData
from latentia.core.tree import Array, Tree
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.problem import Point, Problem
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, generator
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.inference.coordinates import LocalCoordinates
from latentia.inference.intervals import Quadratic, critical_value
from latentia.inference.sandwich import score_products
from latentia.inference.uncertainty import (
    BOUNDARY,
    RISING,
    UNIDENTIFIED,
    WEAK,
    Uncertainty,
    names_of,
)

METHODS = ("information", "profile", "sandwich", "bootstrap")
STILL_RISING = 0.01  # nats that a coordinate could gain alone, if no limit stopped it
FLAT = 1e-5  # of the complete-data information
EDGE, WIDE = 3.0, 1.0  # errors on the log or logit scale, with complete data and with the data
INFLATION, MOST_INFLATION = 2.0, 0.4  # see `_stretches`
NARROW = 0.1  # the error of a probability that is well known, however wide its logit's is
UNCHECKED = "The intervals were not checked against the likelihood: that needs the data."


def assess(
    local: LocalCoordinates, method: str, level: float, n_resamples: int, random_state: Any
) -> tuple[Uncertainty, Quadratic | None]:
    """Errors and intervals. Except for the bootstrap, they are Wald's, with their `Quadratic`."""
    if not local.size:
        raise InputError("Every parameter is fixed, so none has an error.")
    problem, each = local.problem, local.each
    jacobian = local.differences(lambda at: local.numbers(local.params(at)))
    complete = np.sqrt(np.vecdot(jacobian, jacobian))
    sloping = (local.gradient_at_top() ** 2 > STILL_RISING) & ~local.at_edge
    excluded = sloping | local.at_edge
    information = local.information()[np.ix_(~excluded, ~excluded)]
    strengths, axes = np.linalg.eigh(np.nan_to_num(information + information.T) / 2)
    loadings, known = jacobian[:, ~excluded] @ axes, strengths > FLAT
    inverse_times = loadings[:, known] / strengths[known]
    covariance = inverse_times @ loadings[:, known].T

    flags = np.full(len(complete), "", object)
    wide = each("link_errors", np.sqrt(covariance.diagonal())) > WIDE
    flags[wide | _correlated_with(covariance, wide & (each("link_errors", complete) < EDGE))] = WEAK
    flags[np.linalg.norm(loadings[:, ~known], axis=1) > 0.01 * complete] = UNIDENTIFIED
    flags[np.linalg.norm(jacobian[:, excluded], axis=1) > 0.1 * complete] = BOUNDARY
    if sloping.any() and _can_rise(local):
        flags[np.linalg.norm(jacobian[:, sloping], axis=1) > 0.1 * complete] = RISING
    flags[(each("link_errors", complete) > EDGE) | each("is_certain", complete)] = BOUNDARY

    lowest, highest = (each("reach", np.full(len(flags), end)) for end in (-np.inf, np.inf))
    is_near = (flags == WEAK) & (lowest == 0) & (highest == 1) & (covariance.diagonal() < NARROW**2)
    flags[is_near] = ""

    void = (flags != "") & (flags != WEAK)
    stretches = _stretches(local, covariance, complete, void) ** (method != "profile")
    remarks, quadratic = [], None
    if method == "bootstrap":
        climbed = _refits(problem, local.top.params, n_resamples, random_state)
        refits = np.array([local.numbers(params) for params in climbed])
        if len(refits) < n_resamples:
            remarks.append(
                f"{n_resamples - len(refits)} refits reached no maximum, and are left out."
            )
        covariance = np.atleast_2d(np.cov(refits.T))
        lower, upper = np.quantile(refits, [(1 - level) / 2, (1 + level) / 2], axis=0)
    else:
        if method == "sandwich":
            bread = inverse_times @ axes[:, known].T
            covariance = bread @ score_products(local)[np.ix_(~excluded, ~excluded)] @ bread.T
        reach = critical_value(level) * np.sqrt(covariance.diagonal())
        lower, upper = each("reach", -reach), each("reach", reach)
        scored = _score_ends(local.flat(local.estimates), reach, critical_value(level) * complete)
        lower, upper = np.where(is_near, scored, [lower, upper])
        whitening = np.zeros((local.size, known.sum()))
        whitening[~excluded] = axes[:, known] / np.sqrt(strengths[known])
        remarks, quadratic = [UNCHECKED], Quadratic(whitening, jacobian, reach, stretches, is_near)
    covariance[void], covariance[:, void] = np.nan, np.nan
    lower, upper = (np.where(flags == "", end, np.nan) for end in (lower, upper))
    errors, lowers, uppers = map(local.named, (np.sqrt(covariance.diagonal()), lower, upper))
    names = names_of(local.estimates)
    flagged = {name: flag for name, flag in zip(names, flags, strict=True) if flag}
    return Uncertainty(
        method, level, local.estimates, errors, lowers, uppers, names, covariance, flagged, remarks
    ), quadratic


def _score_ends(p: Array, reach: Array, complete_reach: Array) -> Array:
    """Wilson's interval, with the variance that the hidden variable adds. The logit's is far too
    wide near 0 or 1.
    """
    pull = complete_reach**2 / (p * (1 - p))  # z² / n
    shift = pull * (0.5 - p)
    half = np.sqrt(shift**2 + (1 + pull) * reach**2)
    return np.asarray(np.clip(p + np.array([shift - half, shift + half]) / (1 + pull), 0, 1))


def _stretches(local: LocalCoordinates, covariance: Array, complete: Array, void: Array) -> Array:
    """What each profile's critical value is multiplied by, in the manner of Bartlett's correction.

    Where the hidden variable hides much, the likelihood ratio runs above chi-squared. The excess
    goes with the variance that hiding adds on the log or logit scale, which falls as 1 / n. It
    reaches each number through its correlations. The constants come from simulation.
    """
    errors = np.sqrt(covariance.diagonal())
    added = local.each("link_errors", errors) ** 2 - local.each("link_errors", complete) ** 2
    shared = np.nan_to_num((covariance / np.outer(errors, errors)) ** 2 * added)
    excess = shared.max(axis=1, where=~void, initial=0)
    return np.asarray(np.sqrt(1 + np.minimum(INFLATION * excess, MOST_INFLATION)))


def _can_rise(local: LocalCoordinates) -> bool:
    """Whether an EM step gains. If not, a likelihood that slopes is stopped by a limit."""
    problem, top = local.problem, local.top
    with suppress(ArithmeticError):
        stepped = problem.evaluate(problem.model.m_step(top.statistics, top.params))
        return stepped.log_likelihood > top.log_likelihood + STILL_RISING / 4
    return False


def _correlated_with(covariance: Array, chosen: Array) -> Array:
    variances = covariance.diagonal()
    return np.asarray(
        (covariance[chosen] ** 2 > 0.5 * np.outer(variances[chosen], variances)).any(0)
    )


def maximum_from(problem: Problem[InferableModel], start: Tree) -> Point | None:
    """None if the climb does not converge."""
    climb = Climb(problem, make_rule("auto", problem.model), start)
    return climb.point if climb.run(DEFAULT_TOL, DEFAULT_MAX_ITER) is Reason.CONVERGED else None


def _refits(problem: Problem[InferableModel], params: Tree, count: int, seed: Any) -> list[Tree]:
    """The bootstrap's refits. Each must converge, or it would stay too near the estimate."""
    model, data, refits = problem.model, cast(ResamplableData, problem.data), []
    for rng in generator(seed).spawn(count):
        resampled = problem.on(data.resample(rng))
        with suppress(ArithmeticError, ValueError):  # a resample may collapse
            if point := maximum_from(resampled, params):
                refits.append(model.align(point.params, params, data))
    if len(refits) < count / 2:
        raise InputError(f"Only {len(refits)} of {count} bootstrap refits reached a maximum.")
    return refits
