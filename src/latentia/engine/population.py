"""Candidates that take short runs of plain EM side by side, to find the few worth finishing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from latentia.core import tree
from latentia.core.policy import Policy
from latentia.core.protocols import EMModel, SearchableModel
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.engine.driver import Climb
from latentia.engine.maxima import Maximum
from latentia.engine.problem import Point, Problem
from latentia.engine.rules import ExpectedGain

HEIGHTS = "log-likelihoods"
LOWEST = -1e290  # stands in for a height that is not finite, which would stop the whole stack


@dataclass(eq=False)
class ShortRun:
    params: Tree
    starts: set[int]
    """The numbers of the starts that led to it. A proposal has none."""
    score: float
    gain: float
    """The nats gained by its last step."""
    maximum: Maximum | None = None
    """Where its climb ended, once it has had one."""
    row_scores: Array = field(init=False)


class Population:
    """Distinct candidates, best first: the parents, and others that may yet overtake the best."""

    def __init__(self, problem: Problem[SearchableModel], policy: Policy) -> None:
        self.problem, self._policy = problem, policy
        self.candidates: list[ShortRun] = []

    @property
    def best(self) -> ShortRun:
        return self.candidates[0]

    @property
    def best_at_rest(self) -> ShortRun:
        """The best at rest, if any is. One that is still rising may be on its way to a collapse."""
        return min(self.candidates, key=self._is_rising)

    def _is_rising(self, candidate: ShortRun) -> bool:
        return candidate.gain > self._policy.at_rest * self.problem.data.row_weight

    @property
    def parents(self) -> Tree:
        return _stack_of(self.candidates[: self._policy.n_parents])

    @property
    def rising(self) -> list[ShortRun]:
        return list(filter(self._is_rising, self.candidates))

    @property
    def resting(self) -> list[ShortRun]:
        return list(filterfalse(self._is_rising, self.candidates))

    def projected_score(self, candidate: ShortRun) -> float:
        return candidate.score + self._policy.horizon * candidate.gain

    @property
    def contenders(self) -> list[ShortRun]:
        """The candidates that could be the best on more rows, allowing for this sample's noise."""
        row_weight, best = self.problem.data.row_weight, self.best

        def reach(candidate: ShortRun) -> float:
            chance = 2 * float(np.linalg.norm(candidate.row_scores - best.row_scores))
            return self.projected_score(candidate) + row_weight * (
                chance + self.problem.model.n_parameters / 2
            )

        return [candidate for candidate in self.candidates if reach(candidate) >= best.score]

    def advance(self, newcomers: Tree, starts: Iterable[set[int]], n_steps: int) -> None:
        """One short run, of a stack of newcomers and of the candidates still rising."""
        rising, policy = self.rising, self._policy
        stack = tree.concatenate([_stack_of(rising), newcomers]) if rising else newcomers
        stack, scores, gains = short_run(self.problem, stack, policy, n_steps)
        origins = dict(enumerate([*(candidate.starts for candidate in rising), *starts]))
        self.candidates = self.resting
        bar = max((c.score for c in self.candidates[policy.n_parents - 1 :]), default=-np.inf)
        hopeful = np.flatnonzero(scores + policy.horizon * gains >= bar).tolist()
        self.admit([
            ShortRun(tree.take(stack, i), set(origins.get(i, ())), scores.item(i), gains.item(i))
            for i in hopeful
        ])  # fmt: skip

    def admit(self, newcomers: list[ShortRun]) -> None:
        """Keep the best distinct candidates. Duplicates give rows the same log-densities."""
        if not newcomers:
            return
        policy, stack = self._policy, _stack_of(newcomers)
        for candidate, own in zip(newcomers, score_rows(self.problem, stack), strict=True):
            candidate.row_scores = own
        top = max(candidate.score for candidate in self.candidates + newcomers)
        # Of those at one maximum, the first is kept, and not the one that rounding favours.
        ranked = sorted(
            self.candidates + newcomers, key=lambda candidate: round(top - candidate.score, 4)
        )
        offsets = np.array([candidate.row_scores for candidate in ranked]) - ranked[0].row_scores
        products = offsets @ offsets.T
        norms = products.diagonal()
        is_same = (norms[:, None] + norms - 2 * products < policy.same).tolist()
        kept: dict[int, ShortRun] = {}
        n_resting, best_resting = 0, -np.inf
        for rank, candidate in enumerate(ranked):
            if duplicate := next((kept[other] for other in kept if is_same[rank][other]), None):
                duplicate.starts |= candidate.starts
                if duplicate.score < candidate.score + policy.rough_tol / 10:
                    duplicate.maximum = duplicate.maximum or candidate.maximum
            elif self._is_rising(candidate):
                bar = best_resting if rank < policy.most_stack // 2 else top
                if len(kept) < policy.n_parents or self.projected_score(candidate) > bar:
                    kept[rank] = candidate
            elif n_resting < policy.n_parents:
                kept[rank], n_resting = candidate, n_resting + 1
                best_resting = max(best_resting, candidate.score)
        self.candidates = list(kept.values())


def _stack_of(candidates: list[ShortRun]) -> Tree:
    return tree.stack([candidate.params for candidate in candidates])


def short_run(
    problem: Problem[SearchableModel], stack: Tree, policy: Policy, n_steps: int
) -> tuple[Tree, Array, Array]:
    """The stack after a few steps, with each candidate's score and last gain."""
    model, data, count = problem.model, problem.data, tree.count(stack)
    n_groups = int(np.clip(count * data.n_rows * model.row_cost // policy.stack_cost, 1, count))
    bounds = [count * group // n_groups for group in range(n_groups + 1)]

    def run_group(group: int) -> tuple[Tree, Array, Array, int]:
        together = _Stacked(model, data, problem.workers if n_groups == 1 else Workers())
        rule = _StackedMomentum(model, policy, n_steps)
        climb = Climb(together, rule, tree.take(stack, slice(*bounds[group : group + 2])))
        climb.run(0, n_steps, lambda _: rule.is_at_rest)
        params, statistics, _ = climb.point
        params = model.m_step(statistics, params)
        scores = statistics[HEIGHTS] - model.degeneracy_penalty(params, data)
        return params, scores, rule.gains, together.meter.rows

    stacks, scores, gains, reads = zip(*problem.workers.map(run_group, n_groups), strict=True)
    problem.meter.rows += sum(reads)
    return tree.concatenate(stacks), np.concatenate(scores), np.concatenate(gains)


class _StackedMomentum:
    """EM with momentum. No step is refused, as one candidate's fall says nothing of others."""

    N_PLAIN = 2  # last steps, so that the last gain is EM's own

    def __init__(self, model: SearchableModel, policy: Policy, n_steps: int) -> None:
        self._model, self._policy, self._steps_left = model, policy, n_steps

    def start(self, point: Point, problem: Problem[EMModel]) -> None:
        self._point, self._plain, self._row_weight = point, point.params, problem.data.row_weight

    def propose(self) -> Iterator[Tree]:
        model, (params, statistics, _), previous = self._model, self._point, self._plain
        self._plain = model.m_step(statistics, params)
        if self._steps_left > self.N_PLAIN:
            yield model.extrapolated(self._plain, previous, self._policy.momentum)
        else:
            yield self._plain

    def accept(self, point: Point) -> ExpectedGain:
        self.gains = np.abs(point.statistics[HEIGHTS] - self._point.statistics[HEIGHTS])
        self._point, self._steps_left = point, self._steps_left - 1
        return ExpectedGain(np.inf, np.inf)

    @property
    def is_at_rest(self) -> bool:
        return bool(self.gains.max() < self._policy.rough_tol / 100 * self._row_weight)


class _Stacked(Problem[SearchableModel]):
    """Climbs that share no parameter are one climb, on the sum of their log-likelihoods."""

    def evaluate(self, params: Tree) -> Point:
        statistics, heights = self.expect(params)
        heights = np.fmax(heights, LOWEST)
        return Point(params, statistics | {HEIGHTS: heights}, float(heights.sum()))


def score_rows(problem: Problem[SearchableModel], params: Tree) -> Array:
    model = problem.model
    scores = problem.fold(lambda batch: [model.score_rows(params, batch)], list.__iadd__)
    return np.concatenate(scores, axis=-1)
