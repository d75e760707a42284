"""The posterior of a user's hidden variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.core.tree import Array


@dataclass(frozen=True)
class Posterior:
    """Each row's posterior p(z | x) as weights on points, as `Fit.posterior` returns it.

    Attributes
    ----------
    points : range, or ndarray of shape (n_points, n_rows) or (n_points, n_rows, dim)
        The values 0, 1, … of a discrete z, or each row's nodes or draws for a continuous one.
    weights : ndarray of shape (n_points, n_rows)
        They add up to 1 for each row.
    row_scores : ndarray of shape (n_rows,)
        Each row's log-likelihood, log p(x).
    """

    points: Any
    weights: Array
    row_scores: Array

    @property
    def probabilities(self) -> Array:
        """For a discrete z, the probability of each value, of shape (n_rows, n_points)."""
        return self.weights.T

    def expect(self, function: Callable[[Any], Any] = lambda z: z) -> Array:
        """Each row's posterior mean of a function of z.

        Parameters
        ----------
        function : callable
            It takes z as `log_joint` does, and returns a number, or an array whose first axis is
            the rows. By default, it returns z.

        Returns
        -------
        ndarray of shape (n_rows, ...)
        """
        pairs = zip(self.points, self.weights, strict=True)
        return np.asarray(sum((np.transpose(function(z)) * weights).T for z, weights in pairs))
