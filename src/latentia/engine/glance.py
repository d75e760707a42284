"""A rough search, for one of many candidates: one short race, and one climb while it is quick."""

import numpy as np

from latentia import tree
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb, Step
from latentia.engine.problem import Problem
from latentia.engine.race import race
from latentia.engine.result import SearchReport
from latentia.engine.samples import Samples
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.protocols import SearchableModel
from latentia.tree import Tree

N_STARTS, N_BESIDE_HINTS = 12, 4
HEATS = (3, 3)
PACE_STEPS = 3


def glance(
    problem: Problem[SearchableModel],
    settings: Settings,
    rng: np.random.Generator,
    hints: Tree | None,
) -> tuple[Climb, Reason, SearchReport]:
    model, samples, least_pace = problem.model, Samples(problem), settings.least_pace or 0.0
    count = N_BESIDE_HINTS if hints else N_STARTS
    heats = samples.heats()
    stack = model.starts(samples.first.block(), count, settings.start_kinds, rng)
    stack = tree.concatenate([hints, stack]) if hints else stack
    params, n_reached = race(problem, [heats[0], heats[-1]], stack, 1, heats=HEATS)[0]
    rule = make_rule(settings.algorithm, model)

    def has_slowed(step: Step) -> bool:
        gain = step.log_likelihood - climb.history[max(step.iteration - PACE_STEPS, 0)]
        is_slow = gain < PACE_STEPS * least_pace * climb.problem.data.row_weight
        return is_slow and step.iteration >= PACE_STEPS

    for rows in samples.ladder():
        climb = Climb(problem.on(rows), rule, params)
        reason = climb.run(settings.tol * rows.row_weight, settings.max_iter, has_slowed)
        params = climb.point.params
    return climb, reason, SearchReport(tree.count(stack), n_reached)
