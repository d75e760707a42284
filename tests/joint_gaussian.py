"""A state-space model as one joint Gaussian of all its states and cells, by brute force."""

import numpy as np
from scipy import linalg, stats


class Joint:
    """The vector has every step's state, and then every step's cells."""

    def __init__(self, named, n_steps, initial=None, diffuse=()):
        drift, lags, shocks, mean, loadings, noise = named.values()
        k, m = lags.shape
        transition, wide, drift = np.eye(m, k=-k), np.zeros((m, m)), np.r_[drift, np.zeros(m - k)]
        transition[:k], wide[:k, :k] = lags, shocks
        if initial is None:
            rest = np.setdiff1d(np.arange(m), diffuse)
            block, initial = np.ix_(rest, rest), (np.zeros(m), np.zeros((m, m)))
            if rest.size:
                initial[0][rest] = np.linalg.solve(
                    np.eye(len(rest)) - transition[block], drift[rest]
                )
                initial[1][block] = linalg.solve_discrete_lyapunov(transition[block], wide[block])
        powers = [np.linalg.matrix_power(transition, t)[:k] for t in range(n_steps)]
        effects = sum(np.kron(np.eye(n_steps, k=-t), own) for t, own in enumerate(powers))
        effects = np.vstack([effects, np.kron(np.eye(n_steps), loadings) @ effects])
        self.n_steps, self.split = n_steps, k * n_steps
        self.mean = effects @ np.r_[initial[0], np.tile(drift, n_steps - 1)]
        self.mean[self.split :] += np.tile(mean, n_steps)
        inputs = linalg.block_diag(initial[1], *[wide] * (n_steps - 1))
        self.covariance = effects @ inputs @ effects.T
        noise = np.kron(np.eye(n_steps), noise if noise.ndim == 2 else np.diag(noise))
        self.covariance[self.split :, self.split :] += noise
        self.flat = effects[:, list(diffuse)]

    def _pinned(self, x):
        """The moments, given the first cells that pin the flat part down, and the later cells."""
        values = np.r_[np.full(self.split, np.nan), np.ravel(x)]
        pins, later = [], []
        for i in np.flatnonzero(~np.isnan(values)):
            is_new = self.flat.size and np.linalg.matrix_rank(self.flat[[*pins, i]], 1e-9) > len(
                pins
            )
            (pins if is_new else later).append(i)
        gain = self.flat @ np.linalg.inv(self.flat[pins])
        keep = np.eye(len(values))
        keep[:, pins] -= gain
        return (
            keep @ self.mean + gain @ values[pins],
            keep @ self.covariance @ keep.T,
            later,
            values,
        )

    def log_likelihood(self, x):
        mean, covariance, later, values = self._pinned(x)
        if not later:
            return 0.0
        return stats.multivariate_normal.logpdf(
            values[later], mean[later], covariance[np.ix_(later, later)]
        )

    def posterior(self, x):
        mean, covariance, later, values = self._pinned(x)
        gain = np.linalg.solve(covariance[np.ix_(later, later)], covariance[later]).T
        return mean + gain @ (values - mean)[later], covariance - gain @ covariance[later]

    def given(self, x):
        """The states' means and variances, and then the cells'. Each has a row for a step."""
        mean, covariance = self.posterior(x)
        parts = zip(
            *(np.split(own, [self.split]) for own in (mean, covariance.diagonal())), strict=True
        )
        return [own.reshape(self.n_steps, -1) for pair in parts for own in pair]


def random_values(rng, n, k, order=1, noise="diag"):
    lags = rng.normal(size=(k, k * order))
    roots = rng.normal(size=(k, k)), rng.normal(size=(n, n))
    shocks, full = (own @ own.T + 0.3 * np.eye(len(own)) for own in roots)
    return {
        "drift": rng.normal(size=k),
        "transition": 0.9 * lags / np.abs(lags).sum(axis=1).max(),
        "transition_covariance": shocks,
        "mean": rng.normal(size=n),
        "loadings": rng.normal(0, 0.3, (n, k)) + np.eye(n, k) + 0.3,
        "noise": {"full": full, "none": np.zeros(n)}.get(noise, full.diagonal().copy()),
    }


def with_gaps(x, share, rng):
    return np.where(rng.random(np.shape(x)) < share, np.nan, x)
