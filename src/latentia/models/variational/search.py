"""The search for the highest ELBO, by moves that remove, add and reorder components.

It climbs only the components that have rows, so each removal makes every later pass cheaper.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import cast

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.chunked_rows import AnyRows
from latentia.data.rows import Rows
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber
from latentia.engine.population import short_run
from latentia.engine.problem import Problem
from latentia.engine.result import Result, SearchReport, result_of
from latentia.engine.settings import Settings, generator
from latentia.engine.stopping import PATIENCE, Reason
from latentia.models.discrete.proposals import ComponentProposals
from latentia.models.variational.model import VariationalModel

EMPTY = 0.01  # rows
PACE = 0.01  # nats a step, below which a climb is high enough for moves to be judged against it
LEAST_GAIN = 0.01  # nats, of a move
SAME = 0.5  # nats between the ends of starts that agree
MOST_STARTS, RUGGED_ROUNDS = 3, 4  # if they disagree; and then rounds of moves that may all fail
BUDGET = 2e8  # past which there is no third start. See `SearchableModel.row_cost`.
FEW_STEPS, MORE_STEPS = 2, 10  # of all the candidates for a move, and then of the best
OVERLAP_ROUNDS = 2
APART = 0.95  # the rows' average probability of their likeliest component
FAR = 30  # steps at its first pace, within which a candidate must catch up

type Move = Callable[[VariationalModel, ComponentProposals, Rows], Tree | None]


def maximise(problem: Problem[VariationalModel], settings: Settings, start: Tree | None) -> Result:
    """Climb from `start`, or else from the end of a search. Plain iterations make no moves."""
    climber, search = Climber(settings), MoveSearch(problem, settings)

    def finished(params: Tree) -> tuple[Climb, Reason]:
        return climber.run(climber.begin(problem, params), settings.tol)

    if start is None and settings.algorithm == "auto" and settings.tol and settings.max_iter:
        climb, reason = finished(search.run())
        order = _by_size(params := climb.point.params)
        if reason is Reason.CONVERGED and not _is_tidy(order[: _n_used(params)]):
            rival = finished(problem.model.rearranged(params, order))
            climb, reason = (
                rival if _height(rival[0]) > _height(climb) - settings.tol else (climb, reason)
            )
        heights = search.heights or [0.0]
    else:
        ends = list(map(finished, [start] if start else search.starts(settings.n_init or 1)))
        climb, reason = max(ends, key=lambda end: _height(end[0]))
        heights = [_height(own) for own, _ in ends]
    report = SearchReport(len(heights), _n_best(heights), search.n_moves)
    return result_of(climb, reason, problem.meter.rows / problem.data.n_rows, report)


class MoveSearch:
    """A move is kept only if it raises the ELBO of the rows on which it is tried."""

    def __init__(self, problem: Problem[VariationalModel], settings: Settings) -> None:
        self._problem = replace(problem, keep_path=False)
        self._model, self._settings, self._policy = problem.model, settings, settings.policy
        self._rng = generator(settings.random_state)
        self._rough = Climber(replace(settings, max_iter=self._policy.sample_max_iter))
        self.heights: list[float] = []
        """Where each start ended, on the first sample."""
        self.n_moves = 0

    @cached_property
    def _samples(self) -> list[Rows]:
        return list(self._growing(cast(AnyRows, self._problem.data).in_memory))

    def _growing(self, rows: Rows) -> Iterator[Rows]:
        """A sampled row counts once, or its noise would earn components of its own."""
        size = self._model.sample_size
        while 3 * size < rows.n_rows:
            yield _counted_once(rows.sample(size), rows)
            size = round(size * self._policy.growth)
        if rows.row_weight > 1:
            yield _counted_once(rows, rows)
        elif size > self._model.sample_size:
            yield rows
        else:  # in an order that does not depend on the user's
            yield _counted_once(rows.sample(rows.n_rows), rows)

    def starts(self, count: int, n_components: int | None = None) -> Iterator[Tree]:
        """From the first sample, whose counts the first M-step on more rows puts right."""
        model = self._model.sized(n_components or self._model.n_components)
        stack = model.starts(self._samples[0].block(), count, self._settings.start_kinds, self._rng)
        return (tree.take(stack, i) for i in range(count))

    def run(self) -> Tree:
        """A start near the best maximum, with all the components."""
        if (k := self._model.n_components) == 1:
            return next(self.starts(1))
        data, first, ends = cast(AnyRows, self._problem.data), self._samples[0], list[Climb]()
        larger = [*self._samples[1:], *[data] * (not data.is_in_memory)]
        while self._needs_another_start():
            # The second has one component, since adding some finds maxima that removing misses.
            start = next(self.starts(1, 1 if len(ends) == 1 else k))
            ends.append(self._improved(self._climbed(first, start), ends))
            self.heights.append(_height(ends[-1]))
        best = max(ends, key=_height)
        if _n_best(self.heights) < len(ends) and not larger:
            best = self._improved(best, n_rounds=RUGGED_ROUNDS)
        for rows in larger:
            climb = self._climbed(rows, best.point.params)
            best = self._improved(climb, n_rounds=OVERLAP_ROUNDS if self._overlaps(climb) else 1)
        used = np.arange(_size(best))
        return self._model.rearranged(best.point.params, used, k - len(used))

    def _needs_another_start(self) -> bool:
        count = len(self.heights)
        if self._settings.n_init:
            return count < self._settings.n_init
        is_dear = self._problem.meter.rows * self._model.row_cost > BUDGET
        return count < 2 or not (is_dear or count == MOST_STARTS or _n_best(self.heights) > 1)

    def _on(self, rows: AnyRows, params: Tree) -> Problem[VariationalModel]:
        return replace(
            self._problem, model=self._model.sized(params["counts"].shape[-1]), data=rows
        )

    def _climbed(self, rows: AnyRows, params: Tree, bar: float = -math.inf) -> Climb:
        """With the components in order of size, and no empty one, unless that ends lower."""
        begin, tol = self._rough.begin, PATIENCE * PACE
        climb, reason = self._rough.run(begin(self._on(rows, params), params), tol, bar)
        params = climb.point.params
        order = _by_size(params)[: _n_used(params)]
        if reason is Reason.CALLBACK or (len(order) == _size(climb) and _is_tidy(order)):
            return climb
        tidy = self._climbed(rows, self._model.rearranged(params, order))
        # The trace that empty components gave the ELBO comes back when all are climbed at the end.
        return tidy if _height(tidy) > _height(climb) - EMPTY * _size(climb) else climb

    def _improved(self, climb: Climb, known: Sequence[Climb] = (), n_rounds: int = 1) -> Climb:
        """Repeat each kind of move while it gains, until all fail or it meets a `known` end."""
        moves = deque([self._remove_weakest, self._split, self._add, self._remove])
        if n_rounds > 1 or _size(climb) == self._model.n_components:
            moves.append(self._replace)
        sample, n_failures = self._sample_for(climb), 0
        while n_failures < n_rounds * len(moves):
            if any(abs(_height(own) - _height(climb)) < SAME for own in known):
                break
            if better := self._tried(climb, moves[0], sample):
                climb, sample, n_failures = better, self._sample_for(better), 0
                self.n_moves += 1
            else:
                n_failures += 1
                moves.rotate(-1)
        return climb

    def _overlaps(self, climb: Climb) -> bool:
        """Where components overlap, more of them may hide, and take many rows to show."""
        chances = self._model.probabilities(climb.point.params, self._samples[0].block())
        return bool(chances.max(axis=0).mean() < APART)

    def _sample_for(self, climb: Climb) -> Rows:
        """The rows to draw moves from. Those that fit worst are among them, for a rare group."""
        rows, model = cast(AnyRows, climb.problem.data), self._model.sized(_size(climb))
        size = 3 * model.sample_size
        if rows is self._samples[0] or (rows.is_in_memory and rows.n_rows <= 3 * size):
            return rows.in_memory
        score = partial(model.score_rows, climb.point.params)
        worst = rows.worst_rows(score, model.sample_size // 4, self._problem.workers)
        return rows.in_memory.sample(size, worst)

    def _tried(self, climb: Climb, move: Move, sample: Rows) -> Climb | None:
        """Where the best candidate of a move leads, if that is higher."""
        params, policy = climb.point.params, self._policy
        model = self._model.sized(_size(climb))
        proposals = ComponentProposals(model, tree.stack([params]), sample, policy, self._rng)
        if (stack := move(model, proposals, sample)) is None:
            return None
        # A sample flatters what was fitted to it, so a candidate that loses even there is out.
        least = self._on(sample, params).evaluate(params).log_likelihood + LEAST_GAIN
        for n_steps in FEW_STEPS, MORE_STEPS:
            stack, scores, gains = short_run(self._on(sample, stack), stack, policy, n_steps)
            reaches = scores + policy.horizon * gains
            stack = tree.take(stack, np.argsort(-reaches, stable=True)[: policy.n_finalists])
            if sample is climb.problem.data and scores.max() > least:
                break
            if (scores + FAR * gains).max() < least:
                return None
        if reaches.max() < least:
            return None
        bar = _height(climb) + LEAST_GAIN
        rival = self._climbed(cast(AnyRows, climb.problem.data), tree.take(stack, 0), bar)
        return rival if _height(rival) > bar else None

    def _remove_weakest(
        self, model: VariationalModel, proposals: ComponentProposals, sample: Rows
    ) -> Tree | None:
        return self._remove(model, proposals, sample, 1)

    def _remove(
        self, model: VariationalModel, proposals: ComponentProposals, sample: Rows, count: int = 6
    ) -> Tree | None:
        """Delete a component, or merge it with another."""
        if (k := model.n_components) == 1:
            return None
        guesses = chain(proposals.shrunk(count), proposals.merged(count))
        return model.sized(k - 1).built(sample.block(), guesses)

    def _split(
        self, model: VariationalModel, proposals: ComponentProposals, sample: Rows
    ) -> Tree | None:
        if (k := model.n_components) == self._model.n_components:
            return None
        return model.sized(k + 1).built(sample.block(), proposals.split(self._policy.least_stack))

    def _add(
        self, model: VariationalModel, proposals: ComponentProposals, sample: Rows
    ) -> Tree | None:
        """Fit a new component to some neighbouring rows, or cut one at random."""
        if (k := model.n_components) == self._model.n_components:
            return None
        return model.sized(k + 1).built(sample.block(), proposals.grown(self._policy.least_stack))

    def _replace(
        self, model: VariationalModel, proposals: ComponentProposals, sample: Rows
    ) -> Tree | None:
        return proposals.swapped(self._policy.least_stack) if model.n_components > 1 else None


def _counted_once(sample: Rows, whole: Rows) -> Rows:
    rows = sample.like(sample.table.scaled(1 / max(sample.row_weight, 1)))
    rows.standardiser = whole.standardiser
    return rows


def _by_size(params: Tree) -> Array:
    return np.argsort(-params["counts"], stable=True)


def _n_used(params: Tree) -> int:
    return max(int((params["counts"] > EMPTY).sum()), 1)


def _is_tidy(order: Array) -> bool:
    return np.array_equal(order, range(len(order)))


def _n_best(heights: list[float]) -> int:
    return sum(own > max(heights) - SAME for own in heights)


def _height(climb: Climb) -> float:
    return climb.point.log_likelihood


def _size(climb: Climb) -> int:
    return len(climb.point.params["counts"])
