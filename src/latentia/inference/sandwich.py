"""The middle of the sandwich: how the scores vary between independent units."""

from typing import Any, cast

import numpy as np

from latentia.core.protocols import ResamplableData
from latentia.core.reduce import plus
from latentia.core.tree import Array
from latentia.inference.coordinates import STEP, LocalCoordinates


def score_products(local: LocalCoordinates) -> Array:
    """The sum over rows of each row's gradient times itself."""
    problem = local.problem
    model, products = problem.model, cast(ResamplableData, problem.data).products()
    pairs = [(local.params(step), local.params(-step)) for step in STEP * np.eye(local.size)]

    def of_batch(batch: Any) -> Array:
        rises = [model.score_rows(up, batch) - model.score_rows(down, batch) for up, down in pairs]
        return products(batch, np.array(rises).T / (2 * STEP))

    return problem.fold(of_batch, plus)
