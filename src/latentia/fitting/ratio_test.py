"""The bootstrap likelihood-ratio test of K components against K + 1 (McLachlan, 1987)."""

import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
lazy from joblib import Parallel, delayed

from latentia.core.reduce import count_threads
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_number, generator
from latentia.errors import InputError
from latentia.fitting.fit import fit_spec
from latentia.models.structure import Fitted, Spec, Start, Structure

MOST_ROWS = 10_000_000  # once weights are turned into repeated rows
TIE, ENOUGH_ABOVE = 0.01, 10  # of the statistic, and resamples
STARTING_SECONDS = 3.0  # of other processes

type Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]
"""From a title and a number of steps to a function that is called after each."""


@dataclass(frozen=True)
class RatioTest:
    """The result of `lt.bootstrap_test`.

    Attributes
    ----------
    n_components : int
        The number under the null hypothesis.
    statistic : float
        Twice the log-likelihood that one more component gains.
    p_value : float
        (1 + the number of `resampled` that reach `statistic`) / (1 + the number of `resampled`).
    resampled : ndarray of shape (n_resamples,)
        The statistic of each table drawn from the smaller fit, less any that could not be fitted.
    """

    n_components: int
    statistic: float
    p_value: float
    resampled: Array = field(repr=False)


def ratio_test(
    inputs: Inputs,
    spec: Spec,
    settings: Settings,
    n_resamples: int,
    progress: Progress,
    may_stop: bool = False,
) -> RatioTest:
    """The data and every resample get the same search, or a harder one would favour its table.

    If it `may_stop`, it does so once the p-value is plainly large (Besag and Clifford, 1991).
    """
    spec.kind.refuse_bound("The likelihood ratio test")
    check_number("n_resamples", n_resamples, 1)
    if spec.options.get("fixed"):
        raise InputError("Fixed values belong to one number of components, and the test fits two.")
    if inputs.has_design:
        raise InputError("The test draws independent rows, so it cannot follow clusters or strata.")
    rng = generator(settings.random_state)
    inputs = inputs.require_in_memory("The test").settled().counted()
    if inputs.table.weights is not None and not inputs.table.weighting.is_sampling:
        if spec.kind.unit == "sequence" or inputs.subjects:
            whole = "subjects" if inputs.subjects else "sequences"
            raise InputError(f"The test draws whole {whole}. Repeat them, in place of counts.")
        inputs = _repeated(inputs, inputs.table.weights)
    each = replace(
        settings, n_jobs=1, callback=None, checkpoint=None, random_state=int(rng.integers(2**31))
    )
    each = each if settings.n_init else each.quick(settings.tol)
    started = time.perf_counter()  # which settles only where the work runs
    statistic, smaller = _statistic(inputs, spec, each)
    smaller.structure.check_simulable()
    resample, found = partial(_resample, smaller.structure, inputs, spec, each), list[float]()
    k, n_jobs = spec["n_components"], count_threads(settings.n_jobs)
    # Small fits are mostly Python's own calls, which threads cannot share.
    is_long = n_resamples * (time.perf_counter() - started) > 2 * STARTING_SECONDS
    pool = Parallel(n_jobs if is_long else 1, return_as="generator")
    with (
        progress(f"Testing {k + 1} against {k}", n_resamples) as advance,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", ".*tasks", module="joblib")  # of those left undone
        results = pool(delayed(resample)(stream) for stream in rng.spawn(n_resamples))
        for value in results:
            found.append(value)
            advance()
            if may_stop and sum(own >= statistic - TIE for own in found) >= ENOUGH_ABOVE:
                results.close()
                break
    resampled, n_resamples = np.array(found), len(found)
    if len(resampled := resampled[~np.isnan(resampled)]) < n_resamples / 2:
        raise InputError(f"Only {len(resampled)} of {n_resamples} resamples could be fitted.")
    p_value = (1 + (resampled >= statistic - TIE).sum()) / (1 + len(resampled))
    return RatioTest(spec["n_components"], statistic, float(p_value), resampled)


def _resample(
    null: Structure, inputs: Inputs, spec: Spec, settings: Settings, rng: np.random.Generator
) -> float:
    try:
        return _statistic(_simulated(null, inputs, rng), spec, settings)[0]
    except InputError:  # such as a rare outcome that was never drawn
        return np.nan


def _statistic(inputs: Inputs, spec: Spec, settings: Settings) -> tuple[float, Fitted[Any]]:
    smaller = fit_spec(inputs, spec, settings)
    one_more = spec.changed(n_components=spec["n_components"] + 1)
    larger = fit_spec(inputs, one_more, settings, Start(neighbours=[smaller.structure]))
    heights = [fit.result.log_likelihood - fit.degeneracy_penalty for fit in (smaller, larger)]
    return max(2 * (heights[1] - heights[0]), 0.0), smaller


def _repeated(inputs: Inputs, weights: Array) -> Inputs:
    if (weights != np.round(weights)).any() or weights.sum() > MOST_ROWS:
        raise InputError(
            f"The test draws whole rows, so counts must be whole, and at most {MOST_ROWS:,} in all."
        )
    repeated = inputs.take(np.arange(len(weights)).repeat(weights.astype(np.intp)))
    return replace(repeated, table=replace(repeated.table, weights=None))


def _simulated(structure: Structure, inputs: Inputs, rng: np.random.Generator) -> Inputs:
    """With the same cells missing, and the same sampling weights."""
    table = structure.redraw(inputs, rng)[0]
    if table.sparse is None:
        cells, before = table.blocks[0].T, inputs.table.read()
        cells[np.isnan(before)] = np.nan
        if inputs.predictors and structure.n_responses < len(cells):  # successes and failures
            cells[1] = before.sum(axis=0) - cells[0]
    weights, weighting = inputs.table.weights, inputs.table.weighting
    return replace(inputs, table=replace(table, weights=weights, weighting=weighting))
