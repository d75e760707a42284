"""The bootstrap likelihood-ratio test of K components against K + 1 (McLachlan, 1987)."""

from dataclasses import dataclass, field, replace

import numpy as np

from latentia.core.errors import InputError
from latentia.core.reduce import open_workers
from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.engine.settings import Settings, check_number, generator
from latentia.fitting.completion import redraw
from latentia.fitting.density import Density
from latentia.fitting.mixture import MixtureFit, fit_mixture
from latentia.fitting.plan import Recipe

MOST_ROWS = 10_000_000  # once weights are turned into repeated rows


@dataclass(frozen=True)
class RatioTest:
    n_components: int
    """Under the null hypothesis."""
    statistic: float
    """Twice the log-likelihood that one more component gains."""
    p_value: float
    resampled: Array = field(repr=False)
    """The statistic of each table that was drawn from the smaller model."""


def ratio_test(inputs: Inputs, recipe: Recipe, settings: Settings, n_resamples: int) -> RatioTest:
    """The data and every resample get the same search, or a harder one would favour its table."""
    check_number("n_resamples", n_resamples, 1)
    if recipe.fixed:
        raise InputError("Fixed values belong to one number of components, and the test fits two.")
    if recipe.kind == "HiddenMarkovModel" and inputs.table.weights is not None:
        raise InputError("The test draws whole sequences. Repeat them, in place of weights.")
    rng, inputs = (
        generator(settings.random_state),
        _repeated(inputs.require_in_memory("The test").counted()),
    )
    each = replace(settings, n_jobs=1, callback=None, random_state=int(rng.integers(2**31)))
    each = each if settings.n_init else each.quick(settings.tol)
    statistic, smaller = _statistic(inputs, recipe, each)
    for part in smaller.schema.parts:
        if (
            part.family == "censored" and not part.options.keys() & {"lower", "upper"}
        ) or "width" in part.options:
            raise InputError(
                "The test draws new rows, which it can censor only at a lower or an upper limit."
            )
    streams = rng.spawn(n_resamples)

    def resample(index: int) -> float:
        try:
            return _statistic(_simulated(smaller.density, inputs, streams[index]), recipe, each)[0]
        except InputError:  # such as a rare outcome that was never drawn
            return np.nan

    with open_workers(settings.n_jobs) as workers:
        resampled = np.array(workers.map(resample, n_resamples))
    if len(resampled := resampled[~np.isnan(resampled)]) < n_resamples / 2:
        raise InputError(f"Only {len(resampled)} of {n_resamples} resamples could be fitted.")
    p_value = (1 + (resampled >= statistic - 1e-2).sum()) / (1 + len(resampled))
    return RatioTest(recipe.n_components, statistic, float(p_value), resampled)


def _statistic(inputs: Inputs, recipe: Recipe, settings: Settings) -> tuple[float, MixtureFit]:
    smaller = fit_mixture(inputs, recipe, settings)
    larger = fit_mixture(
        inputs,
        replace(recipe, n_components=recipe.n_components + 1),
        settings,
        neighbours=[smaller.density],
    )
    heights = [fit.result.log_likelihood - fit.degeneracy_penalty for fit in (smaller, larger)]
    return max(2 * (heights[1] - heights[0]), 0.0), smaller


def _repeated(inputs: Inputs) -> Inputs:
    if (weights := inputs.table.weights) is None:
        return inputs
    if (weights != np.round(weights)).any() or weights.sum() > MOST_ROWS:
        raise InputError(
            f"The test draws whole rows, so weights must be whole, and at most {MOST_ROWS:,} in "
            "all."
        )
    repeated = inputs.take(np.arange(len(weights)).repeat(weights.astype(np.intp)))
    return replace(repeated, table=replace(repeated.table, weights=None))


def _simulated(density: Density, inputs: Inputs, rng: np.random.Generator) -> Inputs:
    """With the same cells missing."""
    table = redraw(density, inputs, rng)[0]
    if table.sparse is None:
        cells, before = table.blocks[0].T, inputs.table.read()
        cells[np.isnan(before)] = np.nan
        if inputs.predictors and len(cells) == 2:
            cells[1] = before.sum(axis=0) - cells[0]
    return replace(inputs, table=table)
