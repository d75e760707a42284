"""A user's model as the engine sees it: checked, and with any missing M-step supplied."""

import math
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from latentia.core import tree
from latentia.core.constraints import Constraint, real
from latentia.core.protocols import Acceleration, Prior
from latentia.core.tree import Array, Tree
from latentia.data.user_chunks import UserChunks
from latentia.data.user_units import UnitData
from latentia.data.whole import BATCH_ROWS, UserData, count_rows, take_rows
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.problem import Point, Problem
from latentia.errors import Infeasible, InputError, ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.interface import JointModel, Model, defines
from latentia.models.user.latents import latent_of
from latentia.models.user.parameterisation import DeclaredParameterisation, FreeLayout, Trial

MOST_GROUPS = 2000  # of rows, for the sandwich
FALL = 1e-9  # of a log-likelihood or of Q: more than the rounding in a user's code
CALL_COST = 50_000  # see `SearchableModel.row_cost`
ANCHOR = "anchor "
M_STEP_TOL, M_STEP_MAX_ITER = 1e-10, 100


@dataclass(frozen=True)
class Adapter:
    user: Model
    data: UserData | UnitData | UserChunks
    """The log-likelihood is differentiated on it, if the user gave no q."""
    is_split: bool = False
    """Whether the statistics of parts of the rows are added."""
    passes: Problem[Any] | None = None
    """If given, a `JointModel` keeps no posterior, and each value of q reads its rows again."""
    many_parameters: bool = False
    """Whether differences of q would cost more than the E-steps that they save."""
    monotone, overshoots = True, False

    def __post_init__(self) -> None:
        user, name = self.user, type(self.user).__name__
        if isinstance(user, JointModel):
            latent_of(user)
            if type(user).log_joint is JointModel.log_joint:
                raise ModelError(f"{name} needs a log_joint.")
        if not defines(user, "e_step") or not (self.has_q or defines(user, "m_step")):
            raise ModelError(f"{name} needs an e_step, and an m_step or a q.")
        for parameter, constraint in user.constraints.items():
            if not isinstance(constraint, Constraint):
                raise ModelError(f"The constraint on {parameter!r} must be such as lt.positive.")

    @cached_property
    def has_q(self) -> bool:
        return defines(self.user, "q")

    @property
    def prior(self) -> Prior | None:
        """With `passes`, it puts the parameters in the statistics, to redo their posterior."""
        if not self.passes:
            return None
        return lambda params: (tree.prefixed(params, ANCHOR), np.zeros(()))

    @property
    def is_approximate(self) -> bool:
        return isinstance(self.user, JointModel) and bool(latent_of(self.user).continuous)

    @property
    def acceleration(self) -> Acceleration:
        if not defines(self.user, "m_step") and isinstance(self.user, JointModel):
            return Acceleration.GRADIENT  # each value of q is a pass, so a numerical M-step is slow
        return (
            Acceleration.PARAMETERS
            if self.has_q and not self.many_parameters
            else Acceleration.STEPS
        )

    def pass_cost(self, n_parameters: int) -> float:
        """Of the log-likelihood and its gradient by differences. See `SearchableModel.row_cost`."""
        n_rows = getattr(self.data, "n_distinct", self.data.n_rows)
        return (2 * n_parameters + 2) * (CALL_COST + n_rows * (1000 if self.is_approximate else 30))

    @property
    def rows_kept(self) -> int:
        """Those whose posteriors are in memory at once."""
        n_rows = getattr(self.data, "n_distinct", self.data.n_rows)
        return min(n_rows, BATCH_ROWS) if self.passes and self.data.rowwise else n_rows

    def forgetful(self) -> Self:
        """The same, but no pass depends on those before it, even in its last digits."""
        return self

    def by_passes(self, **problem: Any) -> Self:
        """The same model, with statistics whose size does not depend on the number of rows."""
        if not keeps_rows(self.user):
            return self
        return replace(self, passes=Problem(self, self.data, **problem))

    def verify(self, params: Any, source: str, like: Tree | None = None) -> Tree:
        """Raise unless `params`, which came from `source`, are usable."""
        if not isinstance(params, Mapping) or not params:
            raise ModelError(f"{source} must give a dict of parameters, not {params!r:.60}.")
        if unknown := [name for name in self.user.constraints if name not in params]:
            raise ModelError(f"{unknown[0]!r} has a constraint, but {source} does not give it.")
        for name, value in params.items():
            try:
                array, constraint = np.asarray(value, float), self.user.constraints.get(name, real)
            except TypeError, ValueError:
                raise ModelError(
                    f"{source} gives {name!r} as {value!r:.60}, not numbers."
                ) from None
            if like and (name not in like or array.shape != np.shape(like[name])):
                raise ModelError(f"{source} gives {name!r} a name or a shape that the start lacks.")
            if not constraint.holds(array):
                raise ModelError(f"{source} gives {name!r} = {array}, which is not {constraint}.")
        return {n: np.array(v, float)[()] for n, v in params.items()}

    def start(self, given: Any, rng: np.random.Generator) -> Tree:
        """The user's own start, or else one from `initialize`."""
        if given is not None:
            return self.verify(given, "start")
        if not defines(self.user, "initialize"):
            raise ModelError(f"{type(self.user).__name__} has no initialize, so it needs a start.")
        return self.verify(self.user.initialize(self.data.data, rng), "initialize")

    def evaluate(self, params: Tree) -> Point:
        """The E-step. Data that is in memory goes to the user's code in one piece."""
        if self.passes or not isinstance(self.data, UserData):
            return Problem(self, self.data).evaluate(params)
        return Point(params, *self.e_step(params, self.data.data))

    def e_step(self, params: Tree, batch: Any) -> tuple[Tree, Any]:
        result: Any = call(self.user.e_step, params, batch) or ({}, math.nan)
        if not (isinstance(result, tuple) and len(result) == 2 and np.ndim(result[1]) == 0):
            raise ModelError("e_step must return the statistics and one total log-likelihood.")
        try:
            log_likelihood = float(result[1])
        except TypeError:
            raise ModelError(
                "e_step must return the statistics, then the log-likelihood."
            ) from None
        statistics = {} if self.passes else result[0]
        if self.is_split and not keeps_rows(self.user):
            statistics = {name: np.asarray(v) for name, v in statistics.items()}  # lists would join
        return statistics, log_likelihood if log_likelihood < math.inf else math.nan

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        known = self.user.m_step(statistics, {name: copy(v) for name, v in params.items()})
        if not isinstance(known, dict):
            raise ModelError(f"m_step must give a dict of parameters, not {known!r:.60}.")
        if known.keys() == params.keys():
            return {n: np.array(v, float) if isinstance(v, list) else v for n, v in known.items()}
        updated = self.verify({**params, **known}, "m_step", params)
        rest = [name for name in params if name not in known]
        if not self.has_q:
            raise ModelError(f"m_step leaves out {rest[0]!r}, and there is no q to find it from.")
        layout = FreeLayout(self.user.constraints, updated)
        updated = layout.unpacked(layout.packed(updated))  # off any exact 0, where q has 0 × log 0
        surrogate = _RaiseQ(self, statistics, rest)
        climb = Climb(
            Problem(surrogate, UserData(None, False)), make_rule("auto", surrogate), updated
        )
        if climb.has_failed:
            raise Infeasible(f"q is not finite at {updated!r:.200}")
        climb.run(M_STEP_TOL, M_STEP_MAX_ITER)
        return dict(climb.point.params)

    def q(self, params: Tree, statistics: Tree, anchor: Any = None, data: Any = None) -> float:
        if not self.has_q:
            raise ModelError(f"This needs the Q function: give {type(self.user).__name__} a q.")
        if self.passes:
            both = type(params)(**params, **statistics)
            return float(replace(self.passes, model=self._surrogate).sums(both)[1])
        value = call(self.user.q, params, statistics)
        if np.ndim(value) > 0:
            raise ModelError(f"q must return one total, not an array of shape {np.shape(value)}.")
        return math.nan if value is None else float(value)

    @cached_property
    def _surrogate(self) -> _Surrogate:
        return _Surrogate(self.user)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return statistics

    def __getstate__(self) -> dict[str, Any]:
        """The copy that is sent to a Dask worker leaves the rows of `passes` behind."""
        return vars(self) | {"passes": self.passes and True}

    def log_likelihood(self, params: Tree, _: Tree | None = None) -> float:
        return self.evaluate(params).log_likelihood

    def coordinates(self, params: Tree, names: Collection[str]) -> DeclaredParameterisation:
        objective = self.q if self.has_q else self.log_likelihood
        return DeclaredParameterisation(self.user.constraints, params, names, objective)

    def parameterisation(
        self, params: Tree, statistics: Tree | None = None
    ) -> DeclaredParameterisation:
        parameterisation = self.coordinates(params, list(params))
        if statistics is not None:
            parameterisation.decorrelate(params, statistics)
        return parameterisation

    def posterior(self, params: Tree, batch: Any) -> Posterior:
        return cast(JointModel, self.user).posterior(params, batch)

    def score_rows(self, params: Tree, batch: Any) -> Array:
        """Of each row, or of random groups of rows where each would cost a call."""
        if isinstance(self.user, JointModel):
            return self.posterior(params, batch).row_scores
        if not (self.user.rowwise or self.is_split):
            raise InputError("The sandwich needs independent rows: set rowwise = True if they are.")
        order = np.random.default_rng(0).permutation(count_rows(batch) or 1)
        groups = np.array_split(order, min(len(order), MOST_GROUPS))
        return np.array([self.e_step(params, take_rows(batch, rows))[1] for rows in groups])

    def align(self, params: Tree, reference: Tree, data: Any) -> Tree:
        return self.user.align(params, reference)


def keeps_rows(user: Model) -> bool:
    """Whether its statistics are the rows themselves, with their posterior."""
    return type(user).e_step is JointModel.e_step


@dataclass(frozen=True)
class _Surrogate:
    """Sums a `JointModel`'s q over batches. It gets both the new and the anchor's parameters."""

    user: Model

    def e_step(self, both: Tree, batch: Any) -> tuple[Tree, Any]:
        params = type(both)({n: v for n, v in both.items() if not n.startswith(ANCHOR)})
        statistics = self.user.e_step(tree.branch(both, ANCHOR), batch)[0]
        value = call(self.user.q, params, statistics)
        return {}, np.float64(math.nan if value is None else value)


def call(step: Callable[[Any, Any], Any], params: Tree, argument: Any) -> Any:
    """Call a user's step. None if it fails on parameters that the engine made up."""
    with np.errstate(all="ignore"):
        try:
            return step(dict(params), argument)
        except (ArithmeticError, ValueError) as error:
            if isinstance(params, Trial):
                return None
            if isinstance(error, Infeasible):
                raise ModelError(str(error)) from None
            raise


@dataclass(frozen=True)
class _RaiseQ:
    """Q as a log-likelihood of its own, so that the one driver can climb it."""

    adapter: Adapter
    statistics: Tree
    names: Collection[str]
    monotone, overshoots, prior = True, False, None
    acceleration = Acceleration.GRADIENT

    def e_step(self, params: Tree, batch: Any) -> tuple[Tree, Any]:
        return self.statistics, self.adapter.q(params, self.statistics)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return params

    def parameterisation(
        self, params: Tree, statistics: Tree | None = None
    ) -> DeclaredParameterisation:
        parameterisation = self.adapter.coordinates(params, self.names)
        parameterisation.decorrelate(params, self.statistics)
        return parameterisation
