"""How a fit that is on the floor looks once its rows are taken as the intervals that they are."""

from dataclasses import replace

import numpy as np

from latentia.data.inputs import Inputs
from latentia.fitting.density import Density

N_OFFSETS = 16


def rounding_credit(density: Density, inputs: Inputs) -> float:
    """The nats by which rows' rounding intervals are more probable than their middles suggest.

    A component that is as narrow as the rounding gives far too little density to the next value
    along. Without this credit, another component on that value would seem to be needed.
    """
    schema = density.schema
    table = schema.encode(inputs.counted())
    steps = np.zeros(schema.runs[-1].stop)
    for (part, own), run in zip(schema.branches(density.params), schema.runs, strict=False):
        steps[run] = part.coarse_steps(own)
    if not steps.any():
        return 0.0
    evenly = np.tile((np.arange(N_OFFSETS) + 0.5) / N_OFFSETS - 0.5, (len(steps), 1))
    offsets = steps[:, None] * np.random.default_rng(0).permuted(evenly, axis=1)
    model, rows, credit = schema.model(table.n_columns), schema.rows(table, reused=False), 0.0
    for batch in map(rows.batch, range(rows.n_batches)):
        moved = (replace(batch, values=batch.values + by[:, None], memo={}) for by in offsets.T)
        scores = [model.posterior(density.params, each)[1] for each in (batch, *moved)]
        averaged = np.logaddexp.reduce(scores[1:]) - np.log(N_OFFSETS)
        credit += np.maximum(averaged - scores[0], 0) @ batch.weights[0]
    return float(credit)
