"""The middle of the sandwich: how the scores vary between independent units."""

from typing import Any, cast

import numpy as np

from latentia.core.protocols import ResamplableData
from latentia.core.reduce import plus
from latentia.core.tree import Array
from latentia.inference.coordinates import STEP, LocalCoordinates


def score_products(local: LocalCoordinates) -> Array:
    """The sum over rows of each row's gradient times itself, or its like for a survey's design."""
    if (exact := local.exact_score_products()) is not None:
        return exact
    problem, model = local.problem, local.problem.model
    pairs = [(local.params(step), local.params(-step)) for step in STEP * np.eye(local.size)]

    def scores(batch: Any) -> Array:
        rises = [model.score_rows(up, batch) - model.score_rows(down, batch) for up, down in pairs]
        return np.asarray(np.transpose(rises) / (2 * STEP))

    if by_design := local.target.by_design(local.data):
        return by_design(scores)
    products = cast(ResamplableData, problem.data).products()
    return problem.fold(lambda batch: products(batch, scores(batch)), plus)
