"""The posterior of a user's hidden variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.core.tree import Array


@dataclass(frozen=True)
class Posterior:
    """p(z | x) of each row, as weights on points."""

    points: Any
    """The values 0, 1, … of a discrete z, or an array of shape (points, rows[, dim])."""
    weights: Array
    """(points, rows)"""
    row_scores: Array
    """log p(x) of each row."""

    @property
    def probabilities(self) -> Array:
        """(rows, points): for a discrete z, the probability of each of its values."""
        return self.weights.T

    def expect(self, function: Callable[[Any], Any] = lambda z: z) -> Array:
        """Each row's posterior mean of `function(z)`, by default of z itself."""
        pairs = zip(self.points, self.weights, strict=True)
        return np.asarray(sum((np.transpose(function(z)) * weights).T for z, weights in pairs))
