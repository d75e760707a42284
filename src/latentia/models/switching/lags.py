"""The response's last values, as more predictors."""

from dataclasses import replace

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.sequences import CUT, FIRST
from latentia.data.table import heading
from latentia.families.base.cells import finite
from latentia.families.base.emission import Emission
from latentia.models.hmm.chain import steps_in


def lag_names(emission: Emission, lags: int) -> list[str]:
    return [f"{name}_lag{lag}" for lag in range(1, lags + 1) for name in emission.headings]


def first_modelled(marks: Array, lags: int) -> Array:
    """For each row, itself, or if it only starts the lags, the first row that is modelled."""
    steps, lasts = np.arange(len(marks)), np.flatnonzero(np.roll(marks > 0, -1))
    ahead = steps + np.maximum(lags - steps_in(marks), 0)
    return np.asarray(np.minimum(ahead, lasts[(marks > 0).cumsum() - 1]))


def earlier(y: Array, marks: Array, lags: int) -> Array:
    """From (responses, rows) to (lags × responses, rows), with NaN where there is no value."""
    found, places = np.full((lags, *y.shape), np.nan), steps_in(marks)
    for lag in range(1, lags + 1):
        found[lag - 1, :, lag:] = np.where(places[lag:] >= lag, y[:, :-lag], np.nan)
    return found.reshape(-1, len(marks))


def with_lags(inputs: Inputs, emission: Emission, lags: int) -> Inputs:
    """A row that lacks a lag is not modelled, and the chain begins after the first `lags` rows.

    Those stay, as a run of their own that weighs nothing, so that each row keeps its place.
    """
    marks, y = inputs.marks(), finite(emission.values(inputs))
    past, places = earlier(y, marks, lags), steps_in(marks)
    lacks = np.isnan(past).any(axis=0)
    past[:, lacks] = past[:, ~lacks].mean(axis=1, keepdims=True) if not lacks.all() else 0
    # What stands beside the rows that only start the lags may be missing.
    own = inputs.take(first_modelled(marks, lags))
    names = (*map(heading, own.features.keys), *lag_names(emission, lags))
    predictors = replace(own.features, blocks=(*own.features.blocks, past.T), names=names)
    table = inputs.table.blanked(lacks)
    weights = (places >= lags) * (1.0 if table.weights is None else table.weights)
    shifted = np.where(places == lags, np.roll(marks, lags), np.where(marks == FIRST, CUT, marks))
    own = replace(
        own, table=replace(table, weights=weights), predictors=predictors, time=inputs.time
    )
    if at_start := inputs.start_covariates:
        own = replace(own, start_covariates=at_start.take(np.arange(len(marks)) - places))
    return own.marked(shifted)
