"""Many noisy columns as a few cells that tell the same of the state (Jungbacker and Koopman, 2015).

The filter then costs nothing for each column, and matrix products do the rest.
"""

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.kernels.kalman import FLOOR
from latentia.models.state_space.matrices import TINY

LEAST_DEVIATION = 0.01  # of the noise, below which the sums here lose digits
COLUMNS_A_STATE, LEAST_CELLS = 5, 2000


def is_worth_collapsing(params: Tree, k: int, n_steps: int) -> bool:
    n = len(params["noise"])
    is_wide = n >= COLUMNS_A_STATE * k and n * n_steps >= LEAST_CELLS
    return bool(is_wide and np.abs(params["noise"]).min() > LEAST_DEVIATION)


class Collapsed:
    """Each step has a cell for each state, with loadings of its own and a noise of 1."""

    def __init__(self, params: Tree, cells: Array, k: int) -> None:
        """`cells` is (columns, steps)."""
        self._loadings = loadings = params["loadings"][:, :k]
        self._variances = params["noise"] ** 2 + FLOOR
        is_seen, n_steps = cells == cells, cells.shape[1]
        self._seen = is_seen.astype(float)
        self._errors = np.where(is_seen, cells - params["loadings"][:, -1:], 0)
        weighted = loadings / self._variances[:, None]
        products = (weighted[:, :, None] * loadings[:, None]).reshape(-1, k * k)
        information, sums = (products.T @ self._seen).reshape(k, k, -1), weighted.T @ self._errors
        self.values = np.empty((k, n_steps))
        self.loadings = np.zeros((n_steps, k, params["loadings"].shape[1]))
        least = 100 * TINY * information.diagonal().T
        for j in range(k):  # Cholesky's method, for all steps at once
            is_told = information[j, j] > least[j]
            pivots = np.sqrt(np.where(is_told, information[j, j], np.inf))
            column, value = information[j:, j] / pivots, sums[j] / pivots
            information[j:, j:] -= column[:, None] * column
            sums[j:] -= column * value
            self.loadings[:, j, j:k], self.values[j] = column.T, np.where(is_told, value, np.nan)

    def restored(
        self, means: Array, covariances: Array, weights: Array, constants: Array
    ) -> tuple[Tree, float]:
        """From each step's smoothed state, the real columns' statistics. See `System.expect`.

        Also what their log-likelihood has beyond that of the new cells, taken with no constants.
        """
        (n, k), precisions = self._loadings.shape, 1 / self._variances
        errors = self._errors - self._seen * (self._loadings @ means[:, :k].T)
        moments = np.c_[covariances[..., :k].reshape(len(means), -1), np.ones(len(means))]
        totals = self._seen @ (moments * weights[:, None])
        spread = np.matvec(totals[:, :-1].reshape(n, -1, k), self._loadings)
        scores = np.zeros((n, means.shape[1] + 1))
        scores[:, :-1] = errors @ (means * weights[:, None]) - spread
        scores[:, -1] = errors @ weights
        precision = totals[:, -1] - precisions * np.vecdot(spread[:, :k], self._loadings)
        squares = errors**2 @ weights * precisions
        # Any state would give this difference of squares, and a near one loses no digits.
        kept = np.nansum((self.values.T - np.matvec(self.loadings[..., :k], means[:, :k])) ** 2, 1)
        deviance = (totals[:, -1] * (constants + np.log(self._variances)) + squares).sum()
        noise = np.stack([squares, precision]) * precisions
        found = {"loadings": scores * precisions[:, None], "noise": noise}
        return found, float((kept * weights).sum() - deviance) / 2
