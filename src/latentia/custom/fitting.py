"""`lt.fit`."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint
from latentia.core.errors import FitWarning, InputError
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.custom.checking import check_additive
from latentia.custom.climbs import SAMPLING_TOL, UserClimber
from latentia.data.whole import UserData
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.driver import Callback
from latentia.engine.problem import Meter, Problem
from latentia.engine.result import result_of
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, Settings, generator
from latentia.engine.stopping import Reason
from latentia.inference.fit import Fit
from latentia.models.adapter import Adapter, adapt, by_passes, keeps_rows
from latentia.models.latents import Continuous
from latentia.models.user import Model
from latentia.report.progress import progress

MANY_PARAMETERS = 40


@dataclass(frozen=True)
class _UserSubject:
    user: Model
    n_jobs: int | None

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return self.user.constraints

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Adapter, Any]:
        adapter = adapt(self.user, data, self.n_jobs)
        return adapter, adapter.data

    def publish(self, params: Tree) -> Tree:
        return params


def fit(
    model: Model,
    data: Any,
    start: Mapping[str, Any] | None = None,
    algorithm: str = "auto",
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_init: int | None = None,
    random_state: Any = None,
    callback: Callback | None = None,
    *,
    n_jobs: int | None = None,
    keep_path: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Maximise the likelihood of your own `lt.Model` or `lt.JointModel`.

    Parameters
    ----------
    start : dict or None
        Climb from here alone. Otherwise `initialize` is called `n_init` times (10 by default).
    algorithm : {"auto", "em", "gradient", "online"}
    tol : float
        The log-likelihood still to come, in total nats. With 0, run for `max_iter` iterations.
    callback : callable or None
        Gets each step's `iteration`, `log_likelihood` and `params`, and may return True to stop.
    n_jobs : int or None
        Threads, for a model that is `rowwise`.
    keep_path : bool
        Keep the parameters of each step, as `path`, and for `half_steps()`.
    checkpoint : path or None
        A file from which the same call resumes, if this one is stopped. It goes at the end.
    """
    settings = Settings(algorithm, tol, max_iter, n_init, None, random_state, n_jobs, callback)
    adapter = adapt(model, data, n_jobs)
    if algorithm == "online":
        if not adapter.data.rowwise or keeps_rows(model):
            raise InputError("algorithm='online' needs an lt.Model with an e_step that is rowwise.")
        adapter = replace(adapter, is_split=True)
    if algorithm == "gradient" and not adapter.has_q:
        raise InputError(
            f"The gradient comes from the Q function: give {type(model).__name__} a q."
        )
    starts = _starts(adapter, start, settings)
    many = len(adapter.parameterisation(starts[0]).free(starts[0])) > MANY_PARAMETERS
    adapter = replace(adapter, many_parameters=many)
    with (
        open_checkpoint(checkpoint) as kept,
        open_workers(n_jobs) as workers,
        progress() as bar,
        np.errstate(all="ignore"),
    ):
        settings = replace(settings, callback=callback or bar, checkpoint=kept)
        if kept:
            adapter = by_passes(adapter, workers=workers, journal=settings.journal())
        problem = Problem(adapter, adapter.data, workers, Meter(), keep_path, settings.journal())
        at_hand = adapter
        if not adapter.data.is_in_memory:
            at_hand = replace(adapter, data=UserData(adapter.data.data, True), passes=None)
        if adapter.is_split and not keeps_rows(model):
            check_additive(at_hand, at_hand.evaluate(starts[0]))
        climber = UserClimber(settings)
        # The iterations that a user counts are on all the rows. Others may be on those at hand.
        is_direct = at_hand is adapter or (len(starts) == 1 and (algorithm != "auto" or not tol))
        where = problem if is_direct else replace(problem, model=at_hand, data=at_hand.data)
        maxima = climber.maxima(where, starts)
        climb, reason, error = climber.finish(maxima.best.climb, maxima.best.reason)
        if not is_direct:
            climb = climber.begin(problem, dict(climb.point.params))
            climb, reason, error = climber.finish(*climber.run(climb, tol))
    adapter = cast(Adapter, climb.problem.model)
    reason = Reason.CALLBACK if climber.stopped else reason
    subject, report = _UserSubject(adapter.user, n_jobs), maxima.report(len(starts))
    result = result_of(climb, reason, problem.meter.rows / adapter.data.n_rows, report)
    result = replace(result, params=adapter.verify(result.params, "m_step", starts[0]))
    for message in result.about_convergence() if tol and reason is Reason.MAX_ITER else ():
        warnings.warn(message, FitWarning, stacklevel=2)
    if error > 10 * max(SAMPLING_TOL if _is_random(model) else DEFAULT_TOL, tol):
        message = f"Integrating over z leaves an error of about {error:.2g} in the log-likelihood."
        warnings.warn(message, FitWarning, stacklevel=2)
    return Fit(**vars(result), target=subject, data=data, integration_error=error)


def _is_random(model: Model) -> bool:
    return isinstance(latent := getattr(model, "latent", None), Continuous) and latent.is_random


def _starts(adapter: Adapter, start: Any, settings: Settings) -> list[Tree]:
    rng = generator(settings.random_state)
    count = 1 if start is not None else settings.n_init or settings.policy.n_user_starts
    drawn = (adapter.start(start, rng) for _ in range(count))
    return list({tree.flatten(params).tobytes(): params for params in drawn}.values())
