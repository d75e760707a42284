"""Check Wald's intervals against the likelihood, and profile those that fail."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from latentia.core import text
from latentia.core.tree import Array
from latentia.errors import InputError
from latentia.inference.coordinates import STEP, LocalCoordinates
from latentia.inference.profile import PRECISION, ProfilePoint, ProfileWalk
from latentia.inference.uncertainty import WEAK, Uncertainty

SLACK, FAR = 0.1, 5.0  # of an interval's half-width
CALL_COST = 100_000  # of Python's part in publishing, and of half its part in a pass
VISITS, STAGES = 25, 5  # in a typical profile


class Quadratic(NamedTuple):
    """The quadratic approximation to the log-likelihood, from the observed information."""

    axes: Array
    """Maps coordinates in which the information is the identity to the local coordinates."""
    jacobian: Array
    """The published estimates' derivatives along the local coordinates."""
    reach: Array
    """Half the width of each number's interval, to first order."""
    stretches: Array
    """How much further than that, in the root of the loss, each number's profile goes."""
    is_near: Array
    """The probabilities whose ends are Wilson's, as they are too near 0 or 1 for Wald's."""


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def critical_value(level: float) -> float:
    """The normal quantile of a two-sided interval: 1.96 for 95%."""
    return NormalDist().inv_cdf((1 + level) / 2)


def profiled(
    wald: Uncertainty, local: LocalCoordinates, quadratic: Quadratic, budget: float
) -> tuple[Uncertainty, bool]:
    """With the profile likelihood's ends where Wald's are wrong, and whether any were."""
    ends, each_visit = _IntervalEnds(local, quadratic), visit_cost(local)
    bounds = np.array([local.flat(wald.lower), local.flat(wald.upper)])
    # Those that lose most to the hidden variable come first, as the likeliest to fail.
    hidden = quadratic.reach / np.linalg.norm(quadratic.jacobian, axis=1)
    given = [i for i in np.argsort(-hidden, kind="stable") if bounds[0, i] < bounds[1, i]]
    weak = [i for i, name in enumerate(wald.names) if wald.flags.get(name) == WEAK]
    near = np.flatnonzero(quadratic.is_near).tolist()
    given, weak = [i for i in given if i not in near], sorted(weak + near)
    tried = given[: int(np.clip(budget / 4 / each_visit, 1, max(len(given), 1)))]
    failed = sorted(i for i in tried if budget == np.inf or not ends.agree(i, bounds[:, i]))

    def cost(numbers: list[int]) -> float:
        n_calls = STAGES * int(ends.depends_on[numbers].sum())
        return 2 * (len(numbers) * VISITS * each_visit + n_calls * _call_cost(local))

    # A table is easier to read if all its intervals are of one kind.
    chosen = sorted(given) if (failed or weak) and cost(given) <= budget / 4 else failed
    chosen = chosen + weak * (cost(chosen + weak) <= budget)
    flags, names, remarks, is_quick = dict(wald.flags), [], [], True
    for i in chosen:
        if not (is_quick := max(cost(chosen), ends.n_visits * each_visit) <= budget):
            break
        found = np.array([ends.profiled(i, side) for side in (-1, 1)])
        if i in weak and i not in near:  # which has no interval to fall back on
            found = np.where(np.isnan(found), ends.limits[:, i], found)
        if not np.isnan(found).any():
            bounds[:, i] = found
            names.append(wald.names[i])
            flags.pop(wald.names[i], None)
            if np.isinf(found).any() or (found == ends.limits[:, i]).all():
                flags[wald.names[i]] = WEAK
    if doubtful := [n for i in failed if (n := wald.names[i]) not in (*flags, *names)]:
        can_wait = not is_quick and wald.method == "information"
        remedy = '"profile", which takes longer' if can_wait else '"bootstrap"'
        remarks.append(
            f"The likelihood is far from quadratic in {text.series(doubtful, 3)}"
            f"{', and perhaps in others' * (len(tried) < len(given))}, so Wald's intervals are "
            f"doubtful there. Ask for the method {remedy}."
        )
    lower, upper = map(local.named, bounds)
    found_all = replace(
        wald, lower=lower, upper=upper, flags=flags, remarks=remarks, profiled=names
    )
    return found_all, bool(failed or weak)


def _call_cost(local: LocalCoordinates) -> float:
    return float(CALL_COST + 5 * getattr(local.problem.model, "step_cost", 0))


def visit_cost(local: LocalCoordinates) -> float:
    model: Any = local.problem.model
    n_rows = local.problem.data.n_rows
    if hasattr(model, "row_cost"):
        return float(n_rows * model.row_cost + 2 * _call_cost(local))
    return float(model.pass_cost(local.size))


class _IntervalEnds:
    """Checks and profiles intervals' ends. Linked estimates, such as two shares, share the work."""

    def __init__(self, local: LocalCoordinates, quadratic: Quadratic) -> None:
        self._local, (self._axes, jacobian, self._reach, self._stretches, _) = local, quadratic
        self._loadings, self._estimates = jacobian @ self._axes, local.numbers(local.top.params)
        self.depends_on = np.abs(jacobian) > 1e-7 * np.abs(jacobian).max(axis=1, keepdims=True)
        self._known: dict[bytes, ProfilePoint | None] = {}
        self.n_visits = 0
        farthest = (np.full(len(self._reach), side * np.inf) for side in (-1, 1))
        self.limits = np.array([local.each("reach", own) for own in farthest])

    def agree(self, i: int, wald: Array) -> bool:
        """Whether the likelihood and the number are as Wald has them at both of its ends."""
        for side, end in zip((-1, 1), wald, strict=True):
            point = self._visit(at := self._wald_end(i, side))
            if not np.isfinite(point.loss):
                return False
            radius = np.linalg.norm(at)
            aside = point.slope - at * (point.slope @ at) / radius**2
            regained = point._replace(loss=point.loss - aside @ aside / 2)
            misses = [own.root / radius - 1 for own in (point, regained)]
            misses.append((self._number(i, self._axes @ at) - end) / (end - self._estimates[i]))
            if not np.abs(misses).max() < SLACK:
                return False
        return True

    def profiled(self, i: int, side: int) -> float:
        """One end of a profile interval: the range's limit if it is open, or NaN if not found."""
        key = ((start := self._stretches[i] * self._wald_end(i, side)).round(3) + 0.0).tobytes()
        radius = float(np.linalg.norm(start))
        if key not in self._known:
            self._known[key] = None
            with suppress(ArithmeticError, ValueError):
                normal = partial(self._normal, i, side)
                self._known[key] = ProfileWalk(self._visit, normal, len(start)).end(radius)
        if (point := self._known[key]) is None:
            return np.nan
        end = self._number(i, self._axes @ point.at)
        gone = side * (end - self._estimates[i]) / self._reach[i]
        if point.root > radius - 2 * PRECISION:
            return end if gone > 0 else np.nan
        limit = float(self.limits[int(side > 0), i])
        # A number that jumps, as a loading does when factors swap, may have gone nowhere.
        return limit if gone > FAR or abs(limit - end) < SLACK * self._reach[i] else np.nan

    def _wald_end(self, i: int, side: int) -> Array:
        loadings = self._loadings[i]
        return np.asarray(side * self._reach[i] * loadings / (loadings @ loadings))

    def _visit(self, at: Array) -> ProfilePoint:
        self.n_visits += 1
        with suppress(ArithmeticError, ValueError):
            height, gradient = self._local.height_and_gradient(self._axes @ at)
            if np.isfinite(height + gradient.sum()):
                return ProfilePoint(
                    at, self._local.top.log_likelihood - height, -gradient @ self._axes
                )
        return ProfilePoint(at, np.inf, at)

    def _number(self, i: int, offset: Array) -> float:
        return float(self._local.numbers(self._local.params(offset))[i])

    def _normal(self, i: int, side: int, at: Array) -> Array:
        normal = self._loadings[i]
        if at.any() and self.depends_on[i].sum() > 1:
            offset, steps = self._axes @ at, STEP * np.eye(len(self._axes))[self.depends_on[i]]
            rises = np.array([self._number(i, offset + s) for s in steps]) - self._number(i, offset)
            normal = rises @ self._axes[self.depends_on[i]]
        return np.asarray(side * normal / np.linalg.norm(normal))
