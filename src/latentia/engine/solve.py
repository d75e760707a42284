"""The engine's entry point: a model, data and settings go in, and a `Result` comes out."""

import numpy as np

from latentia.core import tree
from latentia.core.protocols import SearchableModel
from latentia.core.tree import Tree
from latentia.engine.driver import Climb
from latentia.engine.ladder import PenalisedClimber
from latentia.engine.problem import Problem
from latentia.engine.result import Result, SearchReport, result_of
from latentia.engine.search import Search
from latentia.engine.settings import Settings, generator
from latentia.engine.stopping import Reason


def solve(
    problem: Problem[SearchableModel],
    settings: Settings,
    start: Tree | None = None,
    hints: Tree | None = None,
) -> tuple[Result, Tree]:
    """Climb from `start`, or from one start if `n_init` is 1. Otherwise search.

    `hints` is a stack of more starts for the search. Also returns the statistics at the end.
    """
    data = problem.data
    climber = PenalisedClimber(problem, settings)
    rng = generator(settings.random_state)
    # The iterations that a user counts are on their rows. Others may be on a sample.
    is_free = settings.algorithm == "auto" and settings.tol > 0 and not problem.keep_path
    if is_free and start is None and data.is_in_memory and climber.sample.n_rows == data.n_rows:
        data = climber.sample  # the same rows, in an order that does not depend on the user's
    problem = problem.on(data.in_memory if data.is_in_memory else data)
    first = start or _draw_one(problem, climber, rng)
    own_rng = np.random.default_rng(rng.integers(2**63))
    if start is None and settings.n_init != 1:
        search = Search(problem, climber, rng)

        def climb_first(bar: float) -> tuple[Climb, Reason]:
            # A search adds to the rows in memory, so they are looked up late.
            return _single(problem.on(data.in_memory), climber, first, own_rng, bar)[:2]

        search.run(first, climb_first, hints)
        climb, reason, report = search.best.climb, search.best.reason, search.report()
        reason = Reason.CALLBACK if climber.stopped else reason
    else:
        where = problem.on(data.in_memory) if is_free else problem
        climb, reason, restarted = _single(where, climber, first, own_rng, is_given=bool(start))
        report = SearchReport(restarted=restarted)
        if is_free and not data.is_in_memory:
            climb, reason = climber.run(
                Climb(problem, climb.rule, climb.point.params), settings.tol
            )
    result = result_of(climb, reason, problem.meter.rows / data.n_rows, report)
    return result, climb.point.statistics


def one_start(problem: Problem[SearchableModel], settings: Settings) -> Tree:
    return _draw_one(problem, PenalisedClimber(problem, settings), generator(settings.random_state))


def _draw_one(
    problem: Problem[SearchableModel], climber: PenalisedClimber, rng: np.random.Generator
) -> Tree:
    stack = problem.model.starts(climber.sample.block(), 1, climber.settings.start_kinds, rng)
    return tree.take(stack, 0)


def _single(
    problem: Problem[SearchableModel],
    climber: PenalisedClimber,
    start: Tree,
    rng: np.random.Generator,
    bar: float = -np.inf,
    is_given: bool = False,
) -> tuple[Climb, Reason, bool]:
    """One climb, and whether an empty or duplicate component had to be started again."""
    model, settings, restarted = problem.model, climber.settings, False
    best, reason = climber.run(climber.begin(problem, start), settings.tol, bar)

    def try_from(params: Tree) -> bool:
        nonlocal best, reason
        rival, its_reason = climber.run(climber.begin(problem, params), settings.tol)
        scores = [
            climb.point.log_likelihood - climber.degeneracy_penalty(climb)
            for climb in (best, rival)
        ]
        if is_higher := scores[1] > scores[0] + climber.nats(10 * settings.tol, rival):
            best, reason = rival, its_reason
        return is_higher

    if not settings.follow_up or reason is not Reason.CONVERGED:
        return best, reason, restarted
    if model.has_dead_parts(best.point.params, problem.data.n_rows):
        search = Search(problem.on(problem.data.in_memory), climber, rng)
        search.improve(best.point.params)
        restarted = try_from(search.best.params)
    # A user's start can sit exactly on a symmetry of the data, which no EM step will ever break.
    if is_given and settings.algorithm == "auto":
        try_from(model.nudge(best.point.params, rng))
    return best, reason, restarted
