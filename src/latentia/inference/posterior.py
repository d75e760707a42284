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
        The values 0, 1, … of a discrete z, or each row's nodes or draws for a continuous one. For
        a z of both kinds, a list of pairs.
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
        """For a discrete z, the probability of each value, of shape (n_rows, n_values)."""
        if not isinstance(last := self.points[-1], tuple):
            return self.weights.T
        return np.asarray(self.weights.reshape(last[0] + 1, -1, len(self.row_scores)).sum(axis=1).T)

    def _of_members(self, codes: Array) -> Posterior:
        """From subjects to their rows, which share each one's log-likelihood equally."""
        points = self.points
        if isinstance(points, np.ndarray):
            points = points[:, codes]
        elif isinstance(points, list):
            points = [(k, z[codes]) for k, z in points]
        return Posterior(
            points, self.weights[:, codes], (self.row_scores / np.bincount(codes))[codes]
        )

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
