"""NMF's starts and descents, for the engine to choose among."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from latentia.core.tree import Tree
from latentia.data.cells import Cells
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber, Maxima
from latentia.engine.momentum import RelativeTolerance
from latentia.engine.problem import Problem
from latentia.engine.result import SearchReport
from latentia.engine.settings import Settings
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.models.nmf import starts as nmf_starts
from latentia.models.nmf.model import Factorisation
from latentia.models.nmf.options import NMFOptions

MOST_STARTS, START_BUDGET = 8, 8e6  # past this many cells × components × starts, it takes fewer
ROUGH_TOL = 1e-2
WARM_UP, FILL = 8, 0.1  # steps of least squares, and the share of the mean that is then added


def starts(
    problem: Problem[Factorisation],
    cells: Cells,
    options: NMFOptions,
    settings: Settings,
    rng: np.random.Generator,
) -> Iterator[Tree]:
    """The first is the one that was asked for, and any others are random."""
    k, init = options.n_components, options.init
    cost = k * sum(block.values.size for block in cells.blocks)
    affordable = int(np.clip(START_BUDGET // cost, 1, MOST_STARTS))
    count = settings.n_init or (1 if init else affordable)
    has_vectors = k <= min(cells.n_rows, cells.n_columns)
    if init not in (None, "random") and not has_vectors:
        raise InputError(f"init={init!r} takes no more components than there are rows or columns.")
    if init is None and options.beta != 2:
        yield from _by_least_squares(problem, cells, options, replace(settings, n_init=count), rng)
        return
    if init != "random" and has_vectors:
        start, count = nmf_starts.from_singular_vectors(cells, k), count - 1
        filler = dict.fromkeys(start, np.array((cells.mean / k) ** 0.5))
        filler = nmf_starts.at_random(cells, k, rng) if init == "nndsvdar" else filler
        share = {"nndsvd": 0, "nndsvda": 1, "nndsvdar": 0.01, None: 0.3}
        yield nmf_starts.filled(start, filler, share[init])
    yield from (nmf_starts.at_random(cells, k, rng) for _ in range(count))


def _by_least_squares(
    problem: Problem[Factorisation],
    cells: Cells,
    options: NMFOptions,
    settings: Settings,
    rng: np.random.Generator,
) -> Iterator[Tree]:
    """Near its minimum, a β-divergence is a weighted squared loss, whose steps are far quicker.

    With weights from the rows' and columns' totals alone, they only rescale the matrix.
    """
    sizes = [totals / totals.mean() + 0.01 for totals in cells.totals()]
    scales = {
        name: size ** (options.beta / 2 - 1)
        for name, size in zip(("rows", "parts"), sizes, strict=True)
    }
    scaled, plain = cells.scaled(*scales.values()), NMFOptions(options.n_components)
    squares = Problem(plain.model(scaled, False), scaled, problem.workers)
    for start in starts(squares, scaled, plain, settings, rng):
        (climb := begin(squares, start)).run(ROUGH_TOL, WARM_UP)
        found = {name: f / scales[name] for name, f in final_factors(climb, squares.model).items()}
        yield {
            name: f + FILL * (f.mean(axis=1, keepdims=True) + 1e-3 * squares.model.typical) * size
            for (name, f), size in zip(found.items(), sizes, strict=True)
        }


def begin(problem: Problem[Factorisation], start: Tree) -> Climb:
    rule = make_rule("em" if problem.model.is_textbook else "auto", problem.model)
    return Climb(problem, RelativeTolerance(rule, 1e-8 * problem.data.n_rows), start)


class _LossClimber(Climber):
    """Its `tol` is a share of the loss. A part that has gone to 0 stays there, so it may get one
    new start.
    """

    def __init__(self, settings: Settings, restarts_dead_parts: bool) -> None:
        super().__init__(settings)
        self._restarts_dead_parts = restarts_dead_parts

    def begin(self, problem: Problem[Any], start: Tree) -> Climb:
        return begin(problem, start)

    def nats(self, tol: float, climb: Climb) -> float:
        return tol * abs(climb.point.log_likelihood)

    def run(self, climb: Climb, tol: float, bar: float = -math.inf) -> tuple[Climb, Reason]:
        climb, reason = super().run(climb, tol, bar)
        model, cells = cast(Factorisation, climb.problem.model), cast(Cells, climb.problem.data)
        if not (
            self._restarts_dead_parts and reason is Reason.CONVERGED and tol == self.settings.tol
        ):
            return climb, reason
        params = final_factors(climb, model)
        is_dead = np.asarray(params["rows"].sum(axis=1) * params["parts"].sum(axis=1) == 0)
        if not is_dead.any():
            return climb, reason
        fresh = nmf_starts.at_random(cells, len(is_dead), np.random.default_rng(0))
        start = {n: np.where(is_dead[:, None], 0.1 * fresh[n], params[n]) for n in params}
        rival = super().run(self.begin(climb.problem, start), tol)
        return max((climb, reason), rival, key=lambda pair: pair[0].point.log_likelihood)


def best_of_starts(
    problem: Problem[Factorisation],
    first: Iterable[Tree],
    settings: Settings,
    restarts_dead_parts: bool,
) -> tuple[Climb, Reason, SearchReport]:
    climber = _LossClimber(settings, restarts_dead_parts)
    maxima = Maxima(climber, settings.tol, ROUGH_TOL)
    for number, start in enumerate(first):
        maxima.enter(climber.begin(problem, start), {number})
    if maxima.best.reason is Reason.NOT_FINITE:
        raise InputError(
            "The loss is not finite. Rescale the data, or choose a beta_loss nearer 1."
        )
    return maxima.best.climb, maxima.best.reason, maxima.report(number + 1)


def final_factors(climb: Climb, model: Factorisation) -> Tree:
    """The factors at which the climb last took the loss, with those on the floor set to 0."""
    params, statistics, _ = climb.point
    if model.is_textbook:
        return params
    rows = model.improved_rows(statistics)
    parts = (
        params["parts"] if model.holds_parts else params["parts"] * (params["parts"] > model.floor)
    )
    return {"rows": rows * (rows > model.floor), "parts": parts}
