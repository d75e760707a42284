"""Race a stack of starts with short runs of plain EM, to find the few worth finishing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from latentia import tree
from latentia.engine.problem import Problem
from latentia.protocols import Data, SearchableModel
from latentia.reduce import Workers
from latentia.tree import Array, Tree

HEATS = (3, 5, 8)  # steps before each cut
CUT = 2
MARGIN = 20  # nats, and one for each parameter: a runner further behind than this is out
OPTIMISM = 6  # a runner is ranked as if its last gain would repeat this often
SAME_DENSITY = 1.0  # runners this close, in summed squared log-density, are one runner
GROUP_COST = 250_000  # of one step of the runners that share a thread


class Runner(NamedTuple):
    params: Tree
    n_starts: int
    """The starts that have come together in it."""


class _Heat(NamedTuple):
    stack: Tree
    scores: Array
    hopes: Array
    row_scores: Array


def race(
    problem: Problem[SearchableModel],
    samples: Sequence[Data],
    stack: Tree,
    n_finalists: int,
    same: float = SAME_DENSITY,
    *,
    hurry: bool = False,
    heats: Sequence[int] = HEATS,
) -> list[Runner]:
    """The best distinct runners, best first.

    Each heat takes the next of `samples`, if there is one, so a runner that has only fitted the
    noise of one sample falls behind on the next. With `hurry`, a leader that several starts
    have reached, and that has come to rest, wins at once.
    """
    n_starts = np.ones(tree.count(stack), int)
    for index, n_steps in enumerate(heats):
        sample = samples[min(index, len(samples) - 1)]
        heat = _run_heat(problem.on(sample), samples[0], stack, len(n_starts), n_steps)
        places = n_finalists if n_steps == heats[-1] else max(n_finalists, len(n_starts) // CUT)
        margin = sample.row_weight * (MARGIN + problem.model.n_parameters)
        nearness = max(same, SAME_DENSITY) * samples[0].n_rows / sample.n_rows
        kept, n_starts = _best_distinct(heat, n_starts, places, margin, nearness)
        leader = heat.scores[kept].argmax()
        at_rest = heat.hopes[kept[leader]] - heat.scores[kept[leader]] < same * sample.row_weight
        if hurry and at_rest and n_starts[leader] > 1 and index:
            kept, n_starts = kept[[leader]], n_starts[[leader]]
        stack = tree.take(heat.stack, kept)
        if len(kept) == 1:
            break
    return [Runner(tree.take(stack, i), int(n)) for i, n in enumerate(n_starts)]


def score_rows(problem: Problem[SearchableModel], params: Tree) -> Array:
    model = problem.model
    scores = problem.fold(lambda tile: [model.score_rows(params, tile)], list.__iadd__)
    return np.concatenate(scores, axis=-1)


def _run_heat(
    problem: Problem[SearchableModel], probe: Data, stack: Tree, count: int, n_steps: int
) -> _Heat:
    model, data = problem.model, problem.data
    n_groups = int(np.clip(count * data.n_rows * model.row_cost // GROUP_COST, 1, count))
    bounds = [count * group // n_groups for group in range(n_groups + 1)]

    def run_group(group: int) -> _Heat:
        alone = Problem(model, data, problem.workers if n_groups == 1 else Workers())
        params, history = tree.take(stack, slice(*bounds[group : group + 2])), []
        for _ in range(n_steps):
            statistics, log_likelihoods = alone.expect(params)
            history.append(log_likelihoods)
            params = model.m_step(statistics, params)
        scores = history[-1] - model.charge(params, data)
        hopes = scores + OPTIMISM * (history[-1] - history[-2])
        return _Heat(params, scores, hopes, score_rows(alone.on(probe), params))

    stacks, *arrays = zip(*problem.workers.map(run_group, n_groups), strict=True)
    problem.meter.rows += count * n_steps * data.n_rows
    return _Heat(tree.concatenate(stacks), *map(np.concatenate, arrays))


def _best_distinct(
    heat: _Heat, n_starts: Array, places: int, margin: float, nearness: float
) -> tuple[Array, Array]:
    """Rows' log-densities tell runners apart whatever the order of their hidden states."""
    # Take in turn the highest and the fastest risers: each ranking alone misses some maxima.
    rankings = np.argsort([-heat.scores, -heat.hopes], kind="stable")
    order = list(dict.fromkeys(rankings.T.ravel().tolist()))
    offsets = heat.row_scores - heat.row_scores[order[0]]
    products = offsets @ offsets.T
    norms = products.diagonal()
    same = (norms[:, None] + norms - 2 * products < nearness).tolist()
    hopeful = heat.hopes > heat.scores.max() - margin
    totals: dict[int, int] = {}
    for runner in order:
        twin = next((kept for kept in totals if same[runner][kept]), runner)
        if twin in totals or (len(totals) < places and (hopeful[runner] or not totals)):
            totals[twin] = totals.get(twin, 0) + n_starts[runner]
    return np.array(list(totals)), np.array(list(totals.values()))
