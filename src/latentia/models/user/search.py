"""The climbs of a user's model, with errors that name the step that went wrong."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import numpy as np

from latentia.core.protocols import Acceleration, EMModel
from latentia.core.tree import Tree
from latentia.engine.driver import Climb
from latentia.engine.maxima import Climber, Maxima
from latentia.engine.problem import Problem
from latentia.engine.rules import PlainEM
from latentia.engine.settings import DEFAULT_TOL
from latentia.engine.stopping import Reason
from latentia.errors import ModelError
from latentia.models.user.adapter import FALL, Adapter
from latentia.models.user.interface import JointModel, defines
from latentia.models.user.latents import Continuous, sampling_error

APPROXIMATE_FALL = 1e-3  # of the log-likelihood: more than the error of integration
STEEP = 100  # nats to come, by the gradient, where no step along it goes up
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

    def finish(self, climb: Climb, reason: Reason) -> tuple[Climb, Reason, float]:
        """Refines any integral over z until it is fine enough, and returns its error."""
        error = math.nan if _adapter(climb).is_approximate else 0.0
        while True:
            adapter, params = _adapter(climb), climb.point.params
            if not (isinstance(adapter.user, JointModel) and adapter.is_approximate):
                return climb, reason, error
            user = copy.copy(adapter.user)
            posterior = adapter.user.posterior(params, adapter.data.data)
            assert isinstance(user.latent, Continuous)
            finer, goal = user.latent.finer(len(posterior.row_scores)), DEFAULT_TOL
            if user.latent.is_random:
                seen = len(posterior.row_scores) / adapter.data.n_rows if adapter.passes else 1
                error, goal = sampling_error(posterior) / math.sqrt(seen), SAMPLING_TOL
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
        if climb.has_failed:
            raise _Breakdown(
                f"The log-likelihood is not finite after iteration {climb.n_iter + 1}: m_step gave "
                f"{dict((climb.refused or climb.point).params)!r:.200}. Has a component collapsed?"
            )
        if self.settings.algorithm == "gradient" or (
            self.settings.algorithm == "auto" and adapter.acceleration is Acceleration.GRADIENT
        ):
            stuck = climb.refused or climb.expected_gain.next_gain == 0
            if stuck and not adapter.is_approximate and climb.expected_gain.remaining > STEEP:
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


def _adapter(climb: Climb) -> Adapter:
    return cast(Adapter, climb.problem.model)


class _Breakdown(ModelError):  # noqa: N818
    """A climb has reached a value that is not finite."""


@contextmanager
def _as_breakdown() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, ValueError) as error:
        raise _Breakdown(f"A step failed with {error!r}. Has a component collapsed?") from error
