"""The structure of a user's own model, whose hidden variable is whatever it says."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint
from latentia.core.protocols import Acceleration
from latentia.core.reduce import open_workers
from latentia.core.tree import Tree
from latentia.data.user_units import UnitData, by_subject
from latentia.engine.problem import Meter, Problem
from latentia.engine.result import result_of
from latentia.engine.settings import DEFAULT_TOL, Settings, generator
from latentia.engine.stopping import Reason
from latentia.errors import InputError, warn
from latentia.inference.fit import Fit
from latentia.inference.posterior import Posterior
from latentia.models.structure import Fitted, Spec, Start, Structure
from latentia.models.user.adapter import Adapter, keeps_rows
from latentia.models.user.adapting import Plan, adapt, count_cells
from latentia.models.user.checking import check_additive
from latentia.models.user.interface import JointModel, Model, defines
from latentia.models.user.jax_adapters import JointAdapter
from latentia.models.user.latents import latent_of
from latentia.models.user.parameterisation import FreeLayout
from latentia.models.user.scoring import scoring_starts
from latentia.models.user.search import SAMPLING_TOL, UserClimber

MANY_PARAMETERS = 40
SLOW = 1e8  # cells of log_joint in one gradient by differences


@dataclass(frozen=True, kw_only=True, eq=False)
class UserStructure(Structure):
    """Its inputs are the user's data as it is."""

    name, options = "lt.fit", {"model": None, "subjects": None}
    refusals = {
        "sample_weight": "Only the model knows its data's form. Repeat rows to give them counts.",
        "labels": "Put them in the data, and let the model rule out the other values of z.",
        "fixed": "Keep a known value out of the parameters, as a constant of the model.",
        "prior": "It maximises the likelihood alone.",
    }

    user: Model
    size: int
    plan: Plan

    @classmethod
    def accepted(cls, inputs: Any) -> Any:
        return inputs

    @classmethod
    def fit(cls, inputs: Any, spec: Spec, settings: Settings, start: Start) -> Fitted[Self]:
        model, tol = spec["model"], settings.tol
        adapter = _adapted(model, inputs, settings)
        starts = _starts(adapter, start.given, settings)
        size = FreeLayout(model.constraints, starts[0]).size
        plan = Plan.of(adapter, starts[0], spec["subjects"])
        adapter = replace(plan.applied(adapter), many_parameters=size > MANY_PARAMETERS)
        if isinstance(adapter, JointAdapter) and settings.algorithm == "gradient":
            adapter = replace(adapter, is_scoring=False)
        _warn_if_slow(adapter, size)
        with open_workers(settings.n_jobs) as workers, np.errstate(all="ignore"):
            adapter = adapter.forgetful() if settings.checkpoint else adapter
            if settings.checkpoint or adapter.passes:
                adapter = adapter.by_passes(workers=workers, journal=settings.journal())
            problem = Problem(
                adapter, adapter.data, workers, Meter(), settings.keep_path, settings.journal()
            )
            at_hand = adapter
            if not adapter.data.is_in_memory:
                at_hand = plan.applied(adapt(model, adapter.data.data))
                at_hand = replace(at_hand, many_parameters=adapter.many_parameters, is_split=True)
            if adapter.is_split and not keeps_rows(model):
                check_additive(at_hand, at_hand.evaluate(starts[0]))
            climber = UserClimber(settings)
            # The iterations that a user counts are on all the rows. Others may be on those at hand.
            is_counted = len(starts) == 1 and (settings.algorithm != "auto" or not tol)
            is_direct = at_hand is adapter or is_counted
            where = problem if is_direct else replace(problem, model=at_hand, data=at_hand.data)
            maxima = climber.maxima(where, scoring_starts(where, starts, size, settings))
            climb, reason, error = climber.finish(maxima.best.climb, maxima.best.reason)
            if reason is Reason.CONVERGED and _is_polished(climb.problem.model, settings):
                max_iter = min(climb.n_iter + settings.policy.n_polish_steps, settings.max_iter)
                climb.run(tol / 100, max_iter, settings.callback)
            if not is_direct:
                climb = climber.begin(problem, dict(climb.point.params))
                climb, reason, error = climber.finish(*climber.run(climb, tol))
        adapter, n_rows = cast(Adapter, climb.problem.model), adapter.data.n_rows
        reason = Reason.CALLBACK if climber.stopped else reason
        result = result_of(climb, reason, problem.meter.rows / n_rows, maxima.report(len(starts)))
        result = replace(result, params=adapter.verify(result.params, "m_step", starts[0]))
        structure = cls(
            params=result.params, n_jobs=settings.n_jobs, user=adapter.user, size=size, plan=plan
        )
        fit = Fit(**vars(result), target=structure, data=inputs, integration_error=error)
        return Fitted(structure, fit, n_rows, n_rows, warnings=tuple(_warnings(model, fit, tol)))

    @property
    def n_parameters(self) -> int:
        return self.size

    @property
    def constraints(self) -> Mapping[str, Constraint]:
        return self.user.constraints

    def bind(self, data: Any, own: Any = None, by_row: bool = True) -> tuple[Adapter, Any]:
        adapter = self.plan.applied(adapt(self.user, data, self.n_jobs))
        return adapter, adapter.data

    def count_units(self, data: Any) -> float:
        adapter = self.bind(data)[0]
        is_rows = isinstance(self.user, JointModel) or adapter.data.rowwise
        if not (is_rows or check_additive(adapter, adapter.evaluate(self.params))):
            raise InputError(
                "BIC needs the number of observations, and this data is not a set of rows. It is "
                "n_parameters × log(n) - 2 × log_likelihood."
            )
        if not isinstance(self.user, JointModel) or adapter.data.rowwise:
            return adapter.data.n_rows
        return len(adapter.score_rows(self.params, data))

    def joint_posterior(self, params: Tree, data: Any, subjects: Any = None) -> Posterior:
        """Each row has its subject's."""
        if not isinstance(self.user, JointModel):
            return super().joint_posterior(params, data)
        if subjects is not None and self.plan.subjects is None:
            raise InputError("The model was fitted without subjects, so it takes none.")
        plan = self.plan if subjects is None else replace(self.plan, subjects=subjects)
        adapter, codes = plan.for_any_rows(adapt(self.user, data)), plan.codes(data)
        with np.errstate(all="ignore"):
            if codes is None:
                return adapter.posterior(params, data)
            return adapter.posterior(params, by_subject(data, codes))._of_members(codes)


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


def _is_polished(adapter: Any, settings: Settings) -> bool:
    """Scoring steps stop sooner than EM's, and on one tile a few more cost little."""
    is_scoring = settings.algorithm == "auto" and adapter.acceleration is Acceleration.SCORES
    return is_scoring and getattr(adapter.data, "n_batches", 0) == 1


def _warn_if_slow(adapter: Adapter, size: int) -> None:
    model, data = adapter.user, adapter.data
    if model.backend == "jax" or not keeps_rows(model) or defines(model, "m_step"):
        return
    n_cells = count_cells(data.units.data if isinstance(data, UnitData) else data.data)
    if (n_calls := 2 * size * latent_of(model).n_points) * n_cells > SLOW:
        warn(
            f"Each step will call log_joint about {n_calls:,} times, to find the gradient of "
            f"{size} parameters by differences, so this fit will be slow. "
            "Write log_joint in jax.numpy and set backend = 'jax', which needs no differences."
        )


def _starts(adapter: Adapter, start: Any, settings: Settings) -> list[Tree]:
    rng = generator(settings.random_state)
    count = 1 if start is not None else settings.n_init or settings.policy.n_user_starts
    drawn = (adapter.start(start, rng) for _ in range(count))
    return list({tree.flatten(params).tobytes(): params for params in drawn}.values())


def _warnings(model: Model, fit: Fit, tol: float) -> Iterator[str]:
    if tol and fit.reason is Reason.MAX_ITER:
        yield from fit.about_convergence()
    if fit.reason is Reason.NOT_FINITE:
        yield (
            f"The log-likelihood is not finite after iteration {fit.n_iter + 1}, so the fit ends "
            "at the point before, which is no maximum. Has a component collapsed?"
        )
    is_random = isinstance(model, JointModel) and latent_of(model).is_random
    if (error := fit.integration_error) > 10 * max(SAMPLING_TOL if is_random else DEFAULT_TOL, tol):
        yield f"Integrating over z leaves an error of about {error:.2g} in the log-likelihood."
