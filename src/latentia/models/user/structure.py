"""The structure of a user's own model, whose hidden variable is whatever it says."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.whole import UserData
from latentia.engine.problem import Meter, Problem
from latentia.engine.result import result_of
from latentia.engine.settings import DEFAULT_TOL, Settings, generator
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.inference.fit import Fit
from latentia.inference.posterior import Posterior
from latentia.models.structure import Fitted, Spec, Start, Structure
from latentia.models.user.adapter import Adapter, adapt, by_passes, keeps_rows
from latentia.models.user.checking import check_additive
from latentia.models.user.interface import JointModel, Model
from latentia.models.user.latents import Continuous
from latentia.models.user.search import SAMPLING_TOL, UserClimber

MANY_PARAMETERS = 40


@dataclass(frozen=True, kw_only=True, eq=False)
class UserStructure(Structure):
    """Its inputs are the user's data as it is."""

    name, options = "Model", {"model": None}

    user: Model
    size: int

    @classmethod
    def accepted(cls, inputs: Any) -> Any:
        return inputs

    @classmethod
    def fit(cls, inputs: Any, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        model, tol = spec["model"], settings.tol
        adapter = _adapted(model, inputs, settings)
        starts = _starts(adapter, start.given, settings)
        size = len(adapter.parameterisation(starts[0]).free(starts[0]))
        adapter = replace(adapter, many_parameters=size > MANY_PARAMETERS)
        with open_workers(settings.n_jobs) as workers, np.errstate(all="ignore"):
            if settings.checkpoint:
                adapter = by_passes(adapter, workers=workers, journal=settings.journal())
            problem = Problem(
                adapter, adapter.data, workers, Meter(), settings.keep_path, settings.journal()
            )
            at_hand = adapter
            if not adapter.data.is_in_memory:
                at_hand = replace(adapter, data=UserData(adapter.data.data, True), passes=None)
            if adapter.is_split and not keeps_rows(model):
                check_additive(at_hand, at_hand.evaluate(starts[0]))
            climber = UserClimber(settings)
            # The iterations that a user counts are on all the rows. Others may be on those at hand.
            is_counted = len(starts) == 1 and (settings.algorithm != "auto" or not tol)
            is_direct = at_hand is adapter or is_counted
            where = problem if is_direct else replace(problem, model=at_hand, data=at_hand.data)
            maxima = climber.maxima(where, starts)
            climb, reason, error = climber.finish(maxima.best.climb, maxima.best.reason)
            if not is_direct:
                climb = climber.begin(problem, dict(climb.point.params))
                climb, reason, error = climber.finish(*climber.run(climb, tol))
        adapter, n_rows = cast(Adapter, climb.problem.model), adapter.data.n_rows
        reason = Reason.CALLBACK if climber.stopped else reason
        result = result_of(climb, reason, problem.meter.rows / n_rows, maxima.report(len(starts)))
        result = replace(result, params=adapter.verify(result.params, "m_step", starts[0]))
        structure = cls(params=result.params, n_jobs=settings.n_jobs, user=adapter.user, size=size)
        fit = Fit(**vars(result), target=structure, data=inputs, integration_error=error)
        return Fitted(structure, fit, n_rows, n_rows, warnings=tuple(_warnings(model, fit, tol)))

    @property
    def n_parameters(self) -> int:
        return self.size

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return self.user.constraints

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Adapter, Any]:
        adapter = adapt(self.user, data, self.n_jobs)
        return adapter, adapter.data

    def joint_posterior(self, params: Tree, data: Any) -> Posterior:
        if isinstance(self.user, JointModel):
            return self.user.posterior(params, data)
        return super().joint_posterior(params, data)


def _adapted(model: Model, data: Any, settings: Settings) -> Adapter:
    adapter = adapt(model, data, settings.n_jobs)
    if settings.algorithm == "online":
        if not adapter.data.rowwise or keeps_rows(model):
            raise InputError("algorithm='online' needs an lt.Model with an e_step that is rowwise.")
        return replace(adapter, is_split=True)
    if settings.algorithm == "gradient" and not adapter.has_q:
        raise InputError(
            f"The gradient comes from the Q function: give {type(model).__name__} a q."
        )
    return adapter


def _starts(adapter: Adapter, start: Any, settings: Settings) -> list[Tree]:
    rng = generator(settings.random_state)
    count = 1 if start is not None else settings.n_init or settings.policy.n_user_starts
    drawn = (adapter.start(start, rng) for _ in range(count))
    return list({tree.flatten(params).tobytes(): params for params in drawn}.values())


def _warnings(model: Model, fit: Fit, tol: float) -> Iterator[str]:
    if tol and fit.reason is Reason.MAX_ITER:
        yield from fit.about_convergence()
    is_random = (
        isinstance(latent := getattr(model, "latent", None), Continuous) and latent.is_random
    )
    if (error := fit.integration_error) > 10 * max(SAMPLING_TOL if is_random else DEFAULT_TOL, tol):
        yield f"Integrating over z leaves an error of about {error:.2g} in the log-likelihood."
