"""Starts for scoring steps, which are quick near a maximum and cannot be trusted far from it."""

from dataclasses import replace
from typing import Any

from latentia.core.protocols import Acceleration
from latentia.core.tree import Tree
from latentia.data.user_units import UnitData
from latentia.engine.problem import Problem
from latentia.engine.settings import Settings
from latentia.models.user.search import UserClimber

LEAST_SAMPLE, ROWS_A_PARAMETER, SAMPLING_GAIN = 2000, 15, 4
N_TRIAL_STEPS = 10


def scoring_starts(
    problem: Problem[Any], starts: list[Tree], size: int, settings: Settings
) -> list[Tree]:
    """With many rows, each start first climbs on a sample, for as far as that can be trusted.

    From a start in the wrong units, the scores' products are out by the square of the error. If a
    few steps leave over a nat a row to come, the start climbs by the true curvature first.
    """
    adapter, n_rows = problem.model, max(LEAST_SAMPLE, ROWS_A_PARAMETER * size)
    if settings.algorithm != "auto" or adapter.acceleration is not Acceleration.SCORES:
        return starts
    data, is_free = adapter.data, settings.tol > 0 and not settings.keep_path
    is_large = isinstance(data, UnitData) and data.n_distinct >= SAMPLING_GAIN * n_rows
    if is_sampled := is_free and is_large and adapter.compiled.tile_rows:
        problem = _changed(problem, data=data.sample(n_rows))
    climber, most = UserClimber(replace(settings, callback=None)), settings.policy.sample_max_iter

    def prepared(start: Tree) -> Tree:
        near, is_near = climber.roughly(problem, start, problem.data.n_rows, N_TRIAL_STEPS)
        if not is_near:
            exact = _changed(problem, is_scoring=False)
            start = near = climber.roughly(exact, start, size, settings.max_iter)[0]
        return climber.roughly(problem, near, size / 2, most)[0] if is_sampled else start

    return list(map(prepared, starts))


def _changed(problem: Problem[Any], **changes: Any) -> Problem[Any]:
    adapter = replace(problem.model, **changes).by_passes(workers=problem.workers)
    return replace(problem, model=adapter, data=adapter.data)
