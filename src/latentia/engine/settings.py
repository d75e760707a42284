"""The settings that every fit shares, checked once."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from latentia.core.policy import FULL, QUICK, Policy
from latentia.engine.algorithms import ALGORITHMS
from latentia.engine.checkpoint import Checkpoint, Journal
from latentia.engine.driver import Callback
from latentia.engine.stopping import PATIENCE
from latentia.errors import InputError, InputTypeError

DEFAULT_TOL = 1e-3
DEFAULT_MAX_ITER = 10_000


@dataclass(frozen=True)
class Settings:
    algorithm: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int = DEFAULT_MAX_ITER
    n_init: int | None = None
    start_kinds: Sequence[str] | None = None
    random_state: Any = None
    n_jobs: int | None = None
    callback: Callback | None = None
    follow_up: bool = True
    """Whether one climb that may have ended on a saddle, or with an idle component, is redone."""
    keep_path: bool = False
    policy: Policy = FULL
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_number("tol", self.tol, 0.0)
        check_number("max_iter", self.max_iter, 0)
        if self.n_init is not None:
            check_number("n_init", self.n_init, 1)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be None or a whole number but 0, not {self.n_jobs!r}.")

    def quick(self, pace: float) -> Settings:
        """For one of many fits: it ends once its steps gain fewer nats than `pace`."""
        return replace(self, policy=QUICK, tol=max(self.tol, PATIENCE * pace))

    def journal(self) -> Journal | None:
        return Journal(self.checkpoint) if self.checkpoint and self.checkpoint.is_open else None


def generator(random_state: Any) -> np.random.Generator:
    """A NumPy generator. None is the seed 0, so that every fit is repeatable."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if not isinstance(random_state, np.random.Generator | None):
        check_number("random_state", random_state, 0)
    return np.random.default_rng(0 if random_state is None else random_state)


def check_number(name: str, value: Any, least: float) -> None:
    """A whole number is required if `least` is one."""
    kind, noun = (Integral, "whole number") if isinstance(least, int) else (Real, "number")
    message = f"{name} must be a {noun} of at least {least:g}, not {value!r}."
    if not isinstance(value, kind):
        raise InputTypeError(message)
    if not least <= float(value) < math.inf:
        raise InputError(message)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
