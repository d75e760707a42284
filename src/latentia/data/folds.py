"""Rows to fit and rows to score, for cross-validation."""

from dataclasses import replace

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs

N_FOLDS = 5
FEWEST_SEQUENCES = 4 * N_FOLDS


def random_folds(count: int, rng: np.random.Generator) -> Array:
    """(folds, count), with each item in one fold."""
    return np.asarray(rng.permutation(count) % N_FOLDS == np.arange(N_FOLDS)[:, None])


def folds(
    inputs: Inputs, in_sequences: bool, rng: np.random.Generator
) -> list[tuple[Inputs, Inputs]]:
    """They differ in their weights. A row that counts many times is divided among them."""
    table = inputs.table
    weights = np.ones(table.n_rows) if table.weights is None else table.weights
    if in_sequences:
        inputs = replace(inputs, sequences=(sequences := _many_sequences(inputs)))
        parts = weights * random_folds(sequences[-1] + 1, rng)[:, sequences]
    elif inputs.subjects:
        parts = weights * random_folds(len(inputs.grouping.firsts), rng)[:, inputs.grouping.codes]
    elif not (table.weights is None or table.weighting.is_sampling or (weights % 1).any()):
        parts = rng.multinomial(weights.astype(np.int64), np.full(N_FOLDS, 1 / N_FOLDS)).T
    else:
        parts = weights * random_folds(table.n_rows, rng)

    def weighted(own: Array) -> Inputs:
        return replace(inputs, table=replace(table, weights=own))

    # A trace of the scored rows stays in, so that their categories and ranges are known.
    return [(weighted(weights - part * (1 - 1e-3)), weighted(part)) for part in parts]


def _many_sequences(inputs: Inputs) -> Array:
    """Each row's sequence, once any that are too few have been cut."""
    begins = inputs.marks() > 0
    if begins.sum() < FEWEST_SEQUENCES:
        begins[:: max(len(begins) // FEWEST_SEQUENCES, 2)] = True
    return np.asarray(begins.cumsum() - 1)
