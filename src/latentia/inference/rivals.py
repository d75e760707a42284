"""Intervals that take in other maxima of nearly the same height.

A profile follows the ridge that leads from the estimate, and never crosses a valley.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core import text, tree
from latentia.engine.result import OtherMaximum
from latentia.inference.coordinates import LocalCoordinates
from latentia.inference.errors import assess, maximum_from
from latentia.inference.intervals import Quadratic, critical_value, profiled, visit_cost
from latentia.inference.uncertainty import Uncertainty

BUDGET = 5e8  # see `SearchableModel.row_cost`
N_STARTS, CLIMB_VISITS, MOST_RIVALS = 4, 50, 2
REACH = 1.5  # times an interval's loss, since the highest of many maxima is high partly by chance
SAME = 0.01  # nats


def checked(
    wald: Uncertainty, local: LocalCoordinates, quadratic: Quadratic, others: Sequence[OtherMaximum]
) -> Uncertainty:
    """Wald's intervals, profiled and widened where that is needed and affordable."""
    budget = np.inf if wald.method == "profile" else BUDGET
    found, is_irregular = profiled(wald, local, quadratic, budget)
    loss = critical_value(wald.level) ** 2 / 2
    seen = [own.shortfall for own in others if own.shortfall < REACH * loss and not own.degenerate]
    lower, upper = local.flat(found.lower), local.flat(found.upper)
    if not (lower < upper).any():
        return found
    is_quick = N_STARTS * CLIMB_VISITS * visit_cost(local) <= budget / 2
    rivals = dict(_rivals(local, REACH * loss)) if (seen or is_irregular) and is_quick else {}
    taken, remarks = sorted(rivals)[:MOST_RIVALS], []
    for shortfall in taken:
        ends = _ends(rivals[shortfall], local, wald, budget / 2)
        lower, upper = np.minimum(lower, ends.min(axis=0)), np.maximum(upper, ends.max(axis=0))
    if taken and taken[0] < 0:
        remarks.append(
            f"Another maximum is {-taken[0]:.2f} nats higher, and the intervals take in its own. "
            "Fit again with no start of your own, or with a larger n_init."
        )
    elif taken:
        gaps = text.series([f"{own:.2f}" for own in taken])
        which = "another maximum" if len(taken) == 1 else "other maxima"
        remarks.append(f"The intervals also take in those about {which}, {gaps} nats lower.")
    if any(own < loss and not np.isclose(own, taken, atol=10 * SAME).any() for own in seen):
        remarks.append(
            "Another maximum fits nearly as well, and the intervals may leave out its values."
        )
    remarks = found.remarks + remarks
    return replace(found, lower=local.named(lower), upper=local.named(upper), remarks=remarks)


def _rivals(local: LocalCoordinates, reach: float) -> Iterator[tuple[float, LocalCoordinates]]:
    """Sound maxima that fresh starts lead to, each with its nats below the estimate."""
    problem, top = local.problem, local.top
    model: Any = problem.model
    if not hasattr(model, "row_cost"):  # a user's model has no starts of this kind
        return
    rows: Any = problem.data.in_memory
    starts, known = model.starts(rows.block(), N_STARTS, None, np.random.default_rng(0)), [0.0]
    for index in range(N_STARTS):
        with suppress(ArithmeticError, ValueError):
            if (point := maximum_from(problem, tree.take(starts, index))) is None:
                continue
            shortfall = top.log_likelihood - point.log_likelihood
            is_new = np.abs(shortfall - np.array(known)).min() > SAME
            known.append(shortfall)
            if is_new and shortfall < reach and not model.degeneracy_penalty(point.params, rows):
                params = model.align(point.params, top.params, problem.data, evenly=True)
                if problem.evaluate(params).log_likelihood < point.log_likelihood - SAME:
                    params = point.params  # labels have settled the order
                params = model.with_averages(params, problem.sums(params)[0], problem.data)
                yield shortfall, LocalCoordinates(problem, params, local.target, local.data)


def _ends(
    rival: LocalCoordinates, local: LocalCoordinates, like: Uncertainty, budget: float
) -> tree.Array:
    """The ends of the rival's own intervals. Where it has none, its estimate."""
    wald, quadratic = assess(rival, like.method, like.level, 0, None)
    assert quadratic
    found = profiled(wald, rival, quadratic, budget)[0]
    distances = [
        rival.flat(own) - rival.flat(found.estimates) for own in (found.lower, found.upper)
    ]
    return np.asarray(local.numbers(rival.top.params) + np.where(np.isnan(distances), 0, distances))
