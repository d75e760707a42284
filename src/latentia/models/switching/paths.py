"""Responses that follow from their own past: drawn step by step, or as exact moments."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.families.base.emission import blend
from latentia.families.regression.emission import RegressionEmission
from latentia.models.common.model import pick

N_PATHS, FEWEST_PATHS = 100_000, 2_000  # of each sequence
MOST_CELLS, BLOCK_CELLS = 10_000_000, 2_000_000  # of all paths, and of one step of them


@dataclass(frozen=True)
class Autoregression:
    """In the user's units. A past is (…, lags × responses), with the latest step first."""

    emission: RegressionEmission
    params: Tree
    lags: int

    @property
    def n_responses(self) -> int:
        return len(self.emission.columns)

    @cached_property
    def _coefficients(self) -> list[Array]:
        """The intercepts, the slopes of X and those of the lags, each (states, responses, …)."""
        own, d = self.emission.publish(self.params), self.n_responses
        shape = len(own["intercept"]), d, len(self.emission.design.terms)
        both = np.concatenate([own["intercept"].reshape(-1, d, 1), own["coef"].reshape(shape)], 2)
        return np.split(both, [1, both.shape[2] - self.lags * d], axis=2)

    def levels(self, terms: Array) -> Array:
        """(rows, states, responses): the linear predictor without the lags, for the other terms."""
        intercepts, slopes, _ = self._coefficients
        return np.asarray((intercepts + slopes @ terms).transpose(2, 0, 1))

    def moments(self, past: Array, levels: Array) -> tuple[Array, Array]:
        """Each state's means and variances, which broadcast to the shape of `levels`."""
        predictor = levels.transpose(1, 2, 0) + self.lag_slopes @ past.T
        means, variances = self.emission.moments_about(self.params, predictor)
        return means.transpose(2, 0, 1), variances.transpose(2, 0, 1)

    @property
    def lag_slopes(self) -> Array:
        return self._coefficients[2]

    def step(
        self,
        past: Array,
        levels: Array,
        states: Array,
        rng: np.random.Generator,
        trials: Array | float = 1.0,
    ) -> Array:
        """A draw, (paths, responses). `levels` are those of each path's own state."""
        predictor = levels + np.matvec(self.lag_slopes[states], past)
        return self.emission.drawn_about(self.params, predictor.T, states, rng, trials).T

    def shifted(self, past: Array, latest: Array) -> Array:
        return np.concatenate([latest, past], axis=-1)[..., : past.shape[-1]]


@dataclass(frozen=True)
class Outlook:
    """All that is known of the steps after the end of some sequences."""

    model: Autoregression
    past: Array
    """(sequences, lags × responses)"""
    chances: Array
    """(sequences, states), at the last step."""
    moves: list[Array]
    """For each step, (states, states), or one such matrix for each sequence."""
    levels: Array
    """(sequences, steps, states, responses)"""

    def moments(self, chances: Array) -> tuple[Array, Array]:
        """The means and the variances, each (…, responses). `chances` are the states' ahead.

        They are exact, but for counts with lags, which have no closed form.
        """
        if self.model.lags:
            is_discrete = self.model.emission.is_discrete
            return self._drawn_moments() if is_discrete else self._gaussian_moments()
        levels = self.levels.reshape(-1, *self.levels.shape[2:])
        each = self.model.moments(np.empty((len(levels), 0)), levels)
        shares = chances.reshape(len(levels), -1).T
        means, variances = blend(each[0].transpose(1, 2, 0), each[1].transpose(1, 2, 0), shares)
        return means.T, variances.T

    def _gaussian_moments(self) -> tuple[Array, Array]:
        """For each state it carries E[v vᵀ; state], where v is 1 and then the last values.

        A move does not depend on v, so it only mixes those. The values are taken about their means.
        """
        model, (n, n_steps, k, d) = self.model, self.levels.shape
        size, slopes = self.past.shape[1], model.lag_slopes
        covariances = model.params["covariances"].reshape(-1, d, d)
        moments = np.zeros((n, k, size + 1, size + 1))
        moments[..., 0, 0], centre = self.chances, self.past
        advance = np.zeros((n, k, size + 1, size + 1))
        advance[..., 0, 0], advance[..., 1 : d + 1, 1:] = 1, slopes
        advance[..., d + 1 :, 1 : size + 1 - d] = np.eye(size - d)
        means, variances, new = (
            np.empty((n, n_steps, d)),
            np.empty((n, n_steps, d)),
            np.s_[1 : d + 1],
        )
        for t, moves in enumerate(self.moves):
            moments = np.einsum("...ij,...iab->...jab", moves, moments)
            chances, sums = moments[..., 0, 0, None], moments[..., 1:, 0]
            at_centre = self.levels[:, t] + np.matvec(slopes, centre[:, None])
            means[:, t] = (chances * at_centre + np.matvec(slopes, sums)).sum(axis=1)
            advance[..., new, 0] = at_centre - means[:, t, None]
            moments = advance @ moments @ advance.mT
            moments[..., new, new] += chances[..., None] * covariances
            variances[:, t] = moments[..., new, new].sum(axis=1).diagonal(0, 1, 2)
            centre = model.shifted(centre, means[:, t])
        return means, variances

    def _draws(self) -> Iterator[tuple[slice, int, Array]]:
        """For a run of sequences and a step, (sequences, paths, responses). They never vary."""
        (n, n_steps, k, d), rng = self.levels.shape, np.random.default_rng(0)
        n_paths = int(np.clip(MOST_CELLS // (n * n_steps * d), FEWEST_PATHS, N_PATHS))
        size = max(BLOCK_CELLS // (n_paths * (k + d * (self.past.shape[1] + 1))), 1)
        for run in (slice(first, first + size) for first in range(0, n, size)):
            owners = np.arange(n)[run].repeat(n_paths)
            past, states = self.past[owners], pick(self.chances[owners].T, rng)
            for t, moves in enumerate(self.moves):
                states = pick(np.broadcast_to(moves, (n, k, k))[owners, states].T, rng)
                latest = self.model.step(past, self.levels[owners, t, states], states, rng)
                past = self.model.shifted(past, latest)
                yield run, t, latest.reshape(-1, n_paths, d)

    def _drawn_moments(self) -> tuple[Array, Array]:
        means, variances = np.empty((2, *self.levels[:, :, 0].shape))
        for run, t, drawn in self._draws():
            means[run, t], variances[run, t] = drawn.mean(axis=1), drawn.var(axis=1)
        return means, variances

    def quantiles(self, probabilities: Array) -> Array:
        """See `Ahead.quantiles`."""
        found = np.empty((len(probabilities), *self.levels[:, :, 0].shape))
        with np.errstate(all="ignore"):  # an explosive path may overflow
            for run, t, drawn in self._draws():
                found[:, run, t] = np.quantile(drawn, probabilities, 1, method="inverted_cdf")
        return found.reshape(len(found), -1, found.shape[-1]).mT
