"""`lt.check_model`: the mistakes that people make in writing EM, each traced to its step."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from latentia.core import tree
from latentia.core.tree import Array, Tree
from latentia.data.whole import count_rows, take_rows
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.problem import Point, Problem
from latentia.engine.settings import DEFAULT_MAX_ITER, generator
from latentia.engine.stopping import Reason
from latentia.errors import ModelError
from latentia.models.user.adapter import FALL, Adapter
from latentia.models.user.adapting import Plan, adapt
from latentia.models.user.interface import JointModel, Model, defines
from latentia.models.user.parameterisation import DeclaredParameterisation

N_STEPS = 5


def check_model(
    model: Model, data: Any, start: Mapping[str, Any] | None = None, random_state: Any = None
) -> None:
    """Look for mistakes in your own model, by running EM on it.

    It checks that the E-step is repeatable and adds over rows, that `q` has the gradient of the
    log-likelihood, and that the M-step keeps the constraints, raises Q and ends at a maximum.

    Parameters
    ----------
    model, data, start, random_state
        As in `lt.fit`.

    Raises
    ------
    ModelError
        At the first mistake. The message names the step that is wrong.
    """
    adapter = adapt(model, data)
    adapter = adapt(model, adapter.data.data)  # of chunks, a sample
    params = adapter.start(start or None, generator(random_state))
    with np.errstate(all="ignore"):
        if model.backend == "jax":
            adapter = Plan.of(adapter, params).applied(adapter).forgetful()
        point = _check_e_step(adapter, params)
        if not isinstance(model, JointModel):
            check_additive(adapter, point)
        if not adapter.is_approximate or defines(model, "m_step"):
            for _ in range(N_STEPS):
                point = _check_iteration(adapter, point)
        if defines(model, "m_step") and not adapter.is_approximate:
            _check_destination(adapter, point.params)


def _slack(adapter: Adapter, value: float) -> float:
    return 0.5 if adapter.is_approximate else FALL * (1 + abs(value))


def _check_e_step(adapter: Adapter, params: Tree) -> Point:
    step = "log_joint" if isinstance(adapter.user, JointModel) else "e_step"
    given = copy.deepcopy(params)
    point = adapter.evaluate(given)
    if not math.isfinite(point.log_likelihood):
        raise ModelError(f"{step} gives a log-likelihood of {point.log_likelihood} at the start.")
    if not np.array_equal(tree.flatten(given), tree.flatten(params)):
        raise ModelError(f"{step} changes the parameters that it is given. Work on a copy.")
    if adapter.evaluate(given).log_likelihood != point.log_likelihood:
        raise ModelError(
            f"{step} gives another answer each time: it is random, or changes the data."
        )
    return point


def check_additive(adapter: Adapter, point: Point) -> bool:
    """Whether the data is rows. A table of counts, say, is let off unless the model is rowwise."""
    data, declared = adapter.data.data, adapter.user.rowwise or adapter.is_split
    if (n_rows := count_rows(data) or 0) < 2:
        return False
    cut = n_rows // 3 + 1 if n_rows > 2 else 1
    try:
        (first, a), (second, b) = (
            adapter.e_step(point.params, take_rows(data, rows))
            for rows in (slice(cut), slice(cut, None))
        )
    except Exception as error:
        if declared:
            raise ModelError(f"e_step fails on some of the rows alone: {error!r}") from error
        return False
    whole = point.log_likelihood
    if not math.isclose(a + b, whole, rel_tol=1e-8, abs_tol=1e-9):
        if declared or math.isclose((cut * a + (n_rows - cut) * b) / n_rows, whole, rel_tol=1e-8):
            raise ModelError(
                f"e_step's log-likelihood does not add over rows: two parts give {a:.6g} and "
                f"{b:.6g}, and the whole {whole:.6g}. Return a sum, not a mean."
            )
        return False
    if not isinstance(point.statistics, Mapping):
        raise ModelError("e_step must give its statistics as a dict.")
    for name, value in point.statistics.items():
        try:
            parts = np.asarray(first[name], float), np.asarray(second[name], float)
        except TypeError, ValueError:
            if declared:
                raise ModelError(f"e_step's statistic {name!r} must be numbers.") from None
            continue  # such as the data itself, handed on to m_step
        same_shape = parts[0].shape == parts[1].shape == np.shape(value)
        size = np.abs(parts[0]).sum() + np.abs(parts[1]).sum()
        if not np.allclose(np.add(*parts), value, 1e-7, 1e-10 * size) if same_shape else declared:
            raise ModelError(
                f"e_step's statistic {name!r} does not add over rows. Return sums, not means or "
                "values for each row, and divide in m_step."
            )
    return True


def _check_iteration(adapter: Adapter, point: Point) -> Point:
    params, statistics, before = point
    if adapter.has_q and not isinstance(adapter.user, JointModel):
        _check_gradient(adapter, point)
    updated = adapter.verify(adapter.m_step(statistics, params), "m_step", params)
    if adapter.has_q:
        old, new = adapter.q(params, statistics), adapter.q(updated, statistics)
        if not new >= old - FALL * (1 + abs(old)):
            raise ModelError(f"m_step does not raise Q: it takes it from {old:.6f} to {new:.6f}.")
    after = adapter.evaluate(updated)
    if not after.log_likelihood >= before - _slack(adapter, before):
        raise ModelError(
            f"m_step lowers the log-likelihood from {before:.6f} to {after.log_likelihood:.6f}. "
            "Either it does not raise Q, or e_step's statistics do not match its log-likelihood."
        )
    return after


def _slope_of_likelihood(adapter: Adapter, params: Tree) -> tuple[Array, Array]:
    parameterisation = DeclaredParameterisation(
        adapter.user.constraints, params, list(params), adapter.log_likelihood
    )
    return parameterisation.slope(params, {})


def _owners(adapter: Adapter, params: Tree) -> Iterator[str]:
    """The parameter to which each free coordinate belongs."""
    for name in params:
        parameterisation = DeclaredParameterisation(
            adapter.user.constraints, params, [name], adapter.log_likelihood
        )
        yield from [name] * len(parameterisation.free(params))


def _check_gradient(adapter: Adapter, point: Point) -> None:
    """Fisher's identity: where the posterior was taken, Q and ℓ have one gradient."""
    if not math.isfinite(value := adapter.q(point.params, point.statistics)):
        raise ModelError(f"q gives {value} at parameters where the log-likelihood is finite.")
    of_q, curvature = adapter.parameterisation(point.params).slope(point.params, point.statistics)
    of_likelihood, other_curvature = _slope_of_likelihood(adapter, point.params)
    scale = np.sqrt(np.minimum(curvature, other_curvature) + np.nan_to_num(curvature, posinf=0))
    wrong = np.abs(of_q - of_likelihood) > 0.01 * (np.abs(of_likelihood) + scale)
    if wrong.any():
        j = int(wrong.argmax())
        raise ModelError(
            f"q and e_step disagree about {list(_owners(adapter, point.params))[j]!r}: the "
            f"gradient of q is {of_q[j]:.5g}, and that of the log-likelihood is "
            f"{of_likelihood[j]:.5g}. A term of either, or a statistic, is wrong, or a constraint "
            "is not declared."
        )


def _check_destination(adapter: Adapter, start: Tree) -> None:
    """A wrong M-step can climb for a while, but it comes to rest short of the maximum."""
    climb = Climb(Problem(adapter, adapter.data), make_rule("auto", adapter), start)
    if climb.run(1e-6, DEFAULT_MAX_ITER) is not Reason.CONVERGED:
        return
    params, height = climb.point.params, climb.point.log_likelihood
    if climb.refused and climb.refused.log_likelihood < height - _slack(adapter, height):
        _check_iteration(adapter, climb.point)
    gradient, curvature = _slope_of_likelihood(adapter, params)
    gains = gradient**2 / curvature / 2
    name = list(_owners(adapter, params))[int(gains.argmax())]
    if gains.max() > 1e-3 and not np.array_equal(params[name], start[name]):
        raise ModelError(
            f"m_step comes to rest where the log-likelihood still rises with {name!r}. Its update "
            "of that parameter does not maximise Q, or a constraint on it is not declared."
        )
