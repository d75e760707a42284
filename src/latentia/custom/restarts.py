"""The climbs of a user's model, and whom to blame if one goes wrong."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb, Step
from latentia.engine.problem import Problem
from latentia.engine.result import OtherMaximum, SearchReport
from latentia.engine.rules import Plain
from latentia.engine.settings import DEFAULT_TOL, Settings
from latentia.engine.stopping import Reason
from latentia.errors import ModelError
from latentia.models.adapter import FALL, Adapter
from latentia.models.latents import Continuous, sampling_error
from latentia.models.user import JointModel, defines
from latentia.protocols import Route
from latentia.tree import Tree

ROUGH_TOL, SAME = 0.1, 0.02  # nats: how far each start is climbed, and when two have met
APPROXIMATE_FALL = 1e-3  # of the log-likelihood: more than the error of integration
STEEP = 100  # nats to come, by the gradient, where no step along it goes up
SAMPLING_TOL = 0.1  # nats of Monte Carlo error


class Restarts:
    """Climb from each start roughly, and from the best to the top."""

    def __init__(self, problem: Problem[Adapter], settings: Settings) -> None:
        self.problem, self._settings, self._stopped = problem, settings, False

    def _begin(self, start: Tree, algorithm: str | None = None) -> Climb:
        rule = make_rule(algorithm or self._settings.algorithm, self.problem.model)
        with _as_breakdown():
            return Climb(self.problem, rule, start)

    def _watch(self, step: Step) -> bool:
        self._stopped = bool(self._settings.callback and self._settings.callback(step) is True)
        return self._stopped

    def _run(self, climb: Climb, tol: float) -> tuple[Climb, Reason]:
        reason, settings = Reason.CALLBACK, self._settings
        if not self._stopped:
            with _as_breakdown():
                reason = climb.run(tol, settings.max_iter, settings.callback and self._watch)
                back = self._pulled_back(climb) if reason is Reason.CONVERGED else None
            if back:
                return self._run(self._begin(back, "em"), tol)
        self._blame(climb)
        return climb, reason

    def _pulled_back(self, climb: Climb) -> Tree | None:
        """Where the M-step leads, if a jump has passed a limit that only the M-step knows of."""
        adapter, (params, statistics, height) = self.problem.model, climb.point
        jumps = self._settings.algorithm == "auto" and not isinstance(climb.rule, Plain)
        if (
            not (jumps and climb.n_iter and defines(adapter.user, "m_step"))
            or adapter.is_approximate
        ):
            return None
        after = climb.refused or self.problem.evaluate(adapter.m_step(statistics, params))
        return after.params if after.log_likelihood < height - FALL * (1 + abs(height)) else None

    def best_of(self, starts: list[Tree]) -> tuple[Climb, SearchReport]:
        if len(starts) == 1:
            return self._begin(starts[0]), SearchReport()
        climbs, failures = [], []
        for start in starts:
            try:
                climbs.append(self._run(self._begin(start), max(ROUGH_TOL, self._settings.tol))[0])
            except _Breakdown as failure:  # one start may collapse although the model is right
                failures.append(failure)
        if not climbs:
            raise failures[0]
        climbs.sort(key=lambda climb: -climb.point.log_likelihood)
        tally: dict[float, int] = {}
        for gap in (climbs[0].point.log_likelihood - c.point.log_likelihood for c in climbs):
            known = next((other for other in tally if gap - other < SAME), gap)
            tally[known] = tally.get(known, 0) + 1
        others = tuple(OtherMaximum(gap, n, False, True) for gap, n in tally.items() if gap)
        return climbs[0], SearchReport(len(starts), tally[0], others=others)

    def finish(self, climb: Climb) -> tuple[Climb, Reason, float]:
        """Also refines any integral over z until it is fine enough, and returns its error."""
        error = math.nan if self.problem.model.is_approximate else 0.0
        while True:
            climb, reason = self._run(climb, self._settings.tol)
            adapter, params = self.problem.model, climb.point.params
            if not (isinstance(adapter.user, JointModel) and adapter.is_approximate):
                return climb, reason, error
            user, posterior = (
                copy.copy(adapter.user),
                adapter.user.posterior(params, adapter.data.data),
            )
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
                or error <= max(goal, self._settings.tol)
                or reason is not Reason.CONVERGED
            ):
                return climb, reason, error
            self.problem = replace(self.problem, model=replace(adapter, user=user))
            climb = self._begin(dict(params))

    def _blame(self, climb: Climb) -> None:
        """Raise if the user's steps have gone wrong."""
        adapter, heights = self.problem.model, list(climb.history)
        if not math.isfinite(heights[0]):
            raise _Breakdown(f"e_step gives a log-likelihood of {heights[0]} at the start.")
        heights += [climb.refused.log_likelihood] if climb.refused else []
        if climb.has_failed:
            raise _Breakdown(
                f"The log-likelihood is not finite after iteration {climb.n_iter + 1}: m_step gave "
                f"{dict((climb.refused or climb.point).params)!r:.200}. Has a component collapsed?"
            )
        if self._settings.algorithm == "gradient" or (
            self._settings.algorithm == "auto" and adapter.route is Route.GRADIENT
        ):
            stuck = climb.refused or climb.outlook.next_gain == 0
            if stuck and not adapter.is_approximate and climb.outlook.remaining > STEEP:
                raise ModelError(
                    "q's gradient does not raise the log-likelihood. Try lt.check_model."
                )
            return
        falls = -np.diff(heights) > (APPROXIMATE_FALL if adapter.is_approximate else FALL) * (
            1 + np.abs(heights[1:])
        )
        if falls.any():
            step = int(falls.argmax())
            raise ModelError(
                f"m_step lowered the log-likelihood from {heights[step]:.6f} to "
                f"{heights[step + 1]:.6f} at iteration {step + 1}, which EM never does. It or "
                "e_step is wrong: try lt.check_model."
            )


class _Breakdown(ModelError):  # noqa: N818
    """A climb has left the numbers."""


@contextmanager
def _as_breakdown() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, ValueError) as error:
        raise _Breakdown(f"A step failed with {error!r}. Has a component collapsed?") from error
