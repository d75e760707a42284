"""The climbs of a user's model, with errors that name the step that went wrong."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from latentia.core.protocols import Acceleration, EMModel
from latentia.core.reduce import plus
from latentia.core.tree import Tree
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber, Maxima
from latentia.engine.problem import Problem
from latentia.engine.rules import PlainEM
from latentia.engine.settings import DEFAULT_TOL
from latentia.engine.stopping import Reason
from latentia.errors import ModelError
from latentia.models.user.adapter import FALL, Adapter, keeps_rows
from latentia.models.user.interface import defines
from latentia.models.user.latents import latent_of

APPROXIMATE_FALL = 1e-3  # of the log-likelihood: more than the error of integration
LAST_PLACE = 1e9  # nats
STEEP = 100  # nats to come, by the gradient, where no step along it goes up
WITHOUT_M_STEP = Acceleration.GRADIENT, Acceleration.SCORES
SAMPLING_TOL = 0.1  # nats of Monte Carlo error


class UserClimber(Climber):
    def begin(self, problem: Problem[EMModel], start: Tree) -> Climb:
        with _as_breakdown():
            return super().begin(problem, start)

    def run(self, climb: Climb, tol: float, bar: float = -math.inf) -> tuple[Climb, Reason]:
        with _as_breakdown():
            climb, reason = super().run(climb, tol, bar)
            if reason is Reason.CONVERGED and (back := self._back_within_limits(climb)):
                return self.run(Climb(climb.problem, PlainEM(climb.problem.model), back), tol)
        self._check_steps(climb)
        return climb, reason

    def degeneracy_penalty(self, climb: Climb) -> float:
        return LAST_PLACE * climb.has_failed

    def _back_within_limits(self, climb: Climb) -> Tree | None:
        """The M-step's parameters, if acceleration has passed a limit that only it enforces."""
        adapter, (params, statistics, log_likelihood) = _adapter(climb), climb.point
        jumps = self.settings.algorithm == "auto" and not isinstance(climb.rule, PlainEM)
        if (
            not (jumps and climb.n_iter and defines(adapter.user, "m_step"))
            or adapter.is_approximate
        ):
            return None
        after = climb.refused or climb.problem.evaluate(adapter.m_step(statistics, params))
        return (
            after.params
            if after.log_likelihood < log_likelihood - FALL * (1 + abs(log_likelihood))
            else None
        )

    def maxima(self, problem: Problem[Adapter], starts: list[Tree]) -> Maxima:
        found, failures = Maxima(self, self.settings.tol, self.settings.policy.rough_tol), []
        for number, start in enumerate(starts):
            try:
                found.enter(self.begin(problem, start), {number})
            except _Breakdown as failure:  # one start may collapse although the model is right
                failures.append(failure)
        if not found.ranked:
            raise failures[0]
        return found

    def roughly(
        self, problem: Problem[Adapter], start: Tree, tol: float, max_iter: int
    ) -> tuple[Tree, bool]:
        """Where a climb ends, or `start` if it breaks down, and whether that is within `tol`."""
        with suppress(ModelError):
            climb = self.begin(problem, start)
            with _as_breakdown():
                climb.run(tol, max_iter)
            return dict(climb.point.params), climb.expected_gain.remaining <= tol
        return start, False

    def finish(self, climb: Climb, reason: Reason) -> tuple[Climb, Reason, float]:
        """Refines any integral over z until it is fine enough, and returns its error."""
        error = math.nan if _adapter(climb).is_approximate else 0.0
        while True:
            adapter, params = _adapter(climb), climb.point.params
            if not adapter.is_approximate or climb.has_failed:
                return climb, reason, error
            user: Any = copy.copy(adapter.user)
            latent, goal = latent_of(user), DEFAULT_TOL
            finer = latent.finer(latent.n_rows or adapter.rows_kept)
            if latent.is_random:
                error, goal = _sampling_error(climb), SAMPLING_TOL
            if finer is not None:
                user.latent = finer
                if not finer.is_random:
                    closer = replace(adapter, user=user).log_likelihood(params)
                    error = abs(closer - climb.point.log_likelihood)
            if (
                finer is None
                or error <= max(goal, self.settings.tol)
                or reason is not Reason.CONVERGED
            ):
                return climb, reason, error
            climb = self.begin(
                replace(climb.problem, model=replace(adapter, user=user)), dict(params)
            )
            climb, reason = self.run(climb, self.settings.tol)

    def _check_steps(self, climb: Climb) -> None:
        """Raise if the user's steps have gone wrong."""
        adapter, log_likelihoods = _adapter(climb), list(climb.history)
        if not math.isfinite(log_likelihoods[0]):
            raise _Breakdown(f"e_step gives a log-likelihood of {log_likelihoods[0]} at the start.")
        log_likelihoods += [climb.refused.log_likelihood] if climb.refused else []
        if climb.has_failed and climb.n_iter:
            return  # it keeps its last finite point, and ranks below any climb that has not failed
        if climb.has_failed:
            raise _Breakdown(
                f"The log-likelihood is not finite after iteration {climb.n_iter + 1}: m_step gave "
                f"{dict((climb.refused or climb.point).params)!r:.200}. Has a component collapsed?"
            )
        if self.settings.algorithm == "gradient" or (
            self.settings.algorithm == "auto" and adapter.acceleration in WITHOUT_M_STEP
        ):
            stuck = climb.refused or climb.expected_gain.next_gain == 0
            # An integral's error bends the gradient, by more with more rows.
            slack = adapter.data.n_rows if adapter.acceleration is Acceleration.SCORES else math.inf
            if stuck and climb.expected_gain.remaining > STEEP + (adapter.is_approximate and slack):
                if keeps_rows(adapter.user):
                    raise _Breakdown(
                        f"No step along the gradient goes up from {dict(climb.point.params)!r:.200}"
                        ". Has a component collapsed, or is log_joint not smooth?"
                    )
                raise ModelError(
                    "q's gradient does not raise the log-likelihood. Try lt.check_model."
                )
            return
        falls = -np.diff(log_likelihoods) > (
            APPROXIMATE_FALL if adapter.is_approximate else FALL
        ) * (1 + np.abs(log_likelihoods[1:]))
        if falls.any():
            step = int(falls.argmax())
            raise ModelError(
                f"m_step lowered the log-likelihood from {log_likelihoods[step]:.6f} to "
                f"{log_likelihoods[step + 1]:.6f} at iteration {step + 1}, which EM never does. "
                "It or e_step is wrong: try lt.check_model."
            )


def _sampling_error(climb: Climb) -> float:
    adapter, params = _adapter(climb), climb.point.params

    def variance(batch: Any) -> float:
        return latent_of(adapter.user).sampling_variance(adapter.posterior(params, batch))

    return math.sqrt(climb.problem.fold(variance, plus))


def _adapter(climb: Climb) -> Adapter:
    return cast(Adapter, climb.problem.model)


class _Breakdown(ModelError):  # noqa: N818
    """A climb has reached a value that is not finite, or cannot go on."""


@contextmanager
def _as_breakdown() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, ValueError) as error:
        raise _Breakdown(f"A step failed with {error!r}. Has a component collapsed?") from error
