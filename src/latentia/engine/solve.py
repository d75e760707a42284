"""The engine's door: a model, data and settings go in, and a `Result` comes out."""

from dataclasses import replace

import numpy as np

from latentia import tree
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.glance import glance
from latentia.engine.problem import Problem
from latentia.engine.race import race
from latentia.engine.result import Result, SearchReport, result_of
from latentia.engine.samples import first_sample
from latentia.engine.search import MOST_MOVES_IN_A_ROW, N_MOVES, Search
from latentia.engine.settings import Settings, generator
from latentia.engine.stopping import Reason
from latentia.protocols import SearchableModel
from latentia.tree import Tree


def solve(
    problem: Problem[SearchableModel],
    settings: Settings,
    start: Tree | None = None,
    hints: Tree | None = None,
) -> tuple[Result, Tree]:
    """Climb from `start`, or from one start if `n_init` is 1. Otherwise search.

    `hints` is a stack of more starts for the search. Also returns the statistics at the end.
    """
    data, rng = problem.data, generator(settings.random_state)
    searches = settings.least_pace is not None or (start is None and settings.n_init != 1)
    # The iterations that a user counts are on all the rows. Others may be on those at hand.
    is_free = settings.algorithm == "auto" and settings.tol > 0 and not problem.keep_path
    on_held = (searches and data.is_held) or (is_free and not searches)
    climb, reason, report = _outcome(
        problem.on(data.held) if on_held else problem, settings, rng, searches, start, hints
    )
    if on_held and not data.is_held:
        climb = Climb(problem, climb.rule, climb.point.params)
        if reason is not Reason.CALLBACK:
            reason = climb.run(settings.tol, settings.max_iter, settings.callback)
    result = result_of(climb, reason, problem.meter.rows / data.n_rows, report)
    return result, climb.point.statistics


def _outcome(
    problem: Problem[SearchableModel],
    settings: Settings,
    rng: np.random.Generator,
    searches: bool,
    start: Tree | None,
    hints: Tree | None,
) -> tuple[Climb, Reason, SearchReport]:
    if settings.least_pace is not None:
        return glance(problem, settings, rng, hints)
    if searches:
        climb, reason, report = Search(problem, settings, rng, hints).run()
    else:
        climb, reason = _climb(problem, settings, start or one_start(problem, settings))
        report = SearchReport()
    if settings.follow_up:
        nudges = None if searches else rng
        climb, reason, restarted = _follow_up(problem, settings, climb, reason, nudges)
        report = replace(report, restarted=restarted and not searches)
    return climb, reason, report


def one_start(problem: Problem[SearchableModel], settings: Settings) -> Tree:
    block, rng = first_sample(problem).block(), generator(settings.random_state)
    return tree.take(problem.model.starts(block, 1, settings.start_kinds, rng), 0)


def _climb(
    problem: Problem[SearchableModel], settings: Settings, start: Tree
) -> tuple[Climb, Reason]:
    climb = Climb(problem, make_rule(settings.algorithm, problem.model), start)
    tol = settings.tol * problem.data.row_weight
    return climb, climb.run(tol, settings.max_iter, settings.callback)


def _follow_up(
    problem: Problem[SearchableModel],
    settings: Settings,
    best: Climb,
    reason: Reason,
    nudges: np.random.Generator | None,
) -> tuple[Climb, Reason, bool]:
    """Climb again only where `best` has a dead part, or may have ended on a saddle."""
    model, restarted = problem.model, False

    def try_from(params: Tree | None) -> bool:
        nonlocal best, reason
        if params is None:
            return False
        rival, its_reason = _climb(problem, settings, params)
        if improved := score(rival) > score(best) + 10 * settings.tol * problem.data.row_weight:
            best, reason = rival, its_reason
        return improved

    def score(climb: Climb) -> float:
        return climb.point.log_likelihood - float(model.charge(climb.point.params, problem.data))

    for _ in range(MOST_MOVES_IN_A_ROW):
        params = best.point.params
        if reason is not Reason.CONVERGED or not model.has_dead_parts(params, problem.data.n_rows):
            break
        if not try_from(_best_move(problem, params)):
            break
        restarted = True
    # A start can sit exactly on a symmetry of the data, which no EM step will ever break.
    if nudges and reason is Reason.CONVERGED and settings.algorithm == "auto":
        try_from(model.nudge(best.point.params, nudges))
    return best, reason, restarted


def _best_move(problem: Problem[SearchableModel], params: Tree) -> Tree | None:
    sample = first_sample(problem)
    moves = problem.model.moves(params, sample, N_MOVES, only_idle=True)
    return moves and race(problem, [sample], moves, 1)[0].params
