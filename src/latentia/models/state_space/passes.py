"""Passes over steps at one set of parameters: the filter, the smoother and the exact score."""

import math
from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.errors import Infeasible
from latentia.kernels import kalman
from latentia.models.state_space.collapsed import Collapsed, is_worth_collapsing
from latentia.models.state_space.form import Form
from latentia.models.state_space.units import Units


class Series(NamedTuple):
    """Steps in the filter's units. The arrays may be padded."""

    values: Array
    """(columns, steps)"""
    marks: Array
    weights: Array
    n_steps: int


class Filtered(NamedTuple):
    """See `latentia.kernels.kalman`."""

    scores: Array
    errors: Array
    means: Array
    slots: Array
    covariances: Array
    gains: Array
    precisions: Array
    is_diffuse: Array

    @classmethod
    def empty(cls, length: int, n: int, m: int) -> Filtered:
        """In one block, which the allocator reuses. Only slots that are written take memory."""
        shapes = (length,), (length, n), (length, m), (length,)
        by_slot = (2, length, m, m), (2, length, n, m), (3, length, n)
        block, parts, end = np.empty(sum(map(math.prod, shapes + by_slot))), [], 0
        for shape in shapes + by_slot:
            parts.append(block[end : (end := end + math.prod(shape))].reshape(shape))
        parts[3] = parts[3].view(np.int64)
        return cls._make([*parts, np.empty(length, bool)])


class FirstState(NamedTuple):
    mean: Array
    covariance: Array
    gain: Array | None = None
    """(I - T)⁻¹ among the stationary states, if there are any."""


class System:
    """What a pass needs besides the parameters."""

    def __init__(self, form: Form, units: Units) -> None:
        m, size = form.n_states, form.n_lagged
        self._n_components = form.n_components
        self._given = FirstState(*units.first_state(form))
        self.diffuse = np.zeros((2, m))
        self.diffuse[:, :size] = form.diffuse
        # Nothing is known of the state where a sample has cut into a sequence.
        self.diffuse[1, :size] += form.initial is not None
        self.stationary = stationary = 1 - self.diffuse[1]
        self._block = stationary[:, None] * stationary if stationary.any() else None
        self._constants, self._eye = np.log(2 * np.pi) + 2 * np.log(units.scale), np.eye(m)

    def is_stable(self, transition: Array) -> bool:
        """Whether the states that begin as stationary are so."""
        if self._block is None:
            return True
        return kalman.lyapunov(transition[:, :-1] * self._block, self._block[None][:0])

    def first_state(self, params: Tree) -> FirstState:
        if (block := self._block) is None:
            return self._given
        transition, shocks = params["transition"][:, :-1] * block, params["shocks"]
        covariance = shocks @ shocks.T * block
        if not kalman.lyapunov(transition, covariance[None]):
            raise Infeasible("the transition has no stationary distribution")
        gain = np.linalg.inv(self._eye - transition) * block
        mean = gain @ params["transition"][:, -1] + self._given.mean
        return FirstState(mean, covariance + self._given.covariance, gain)

    def filter(self, params: Tree, series: Series, first: FirstState | None = None) -> Filtered:
        return self._filter(params, series, first or self.first_state(params), self._constants)

    def _filter(
        self, params: Tree, series: Series, first: FirstState, constants: Array
    ) -> Filtered:
        shocks = params["shocks"]
        found = Filtered.empty(series.n_steps, len(series.values), len(shocks))
        kalman.run_filter(
            series.values, series.marks, params["transition"], _by_step(params["loadings"]),
            shocks @ shocks.T, params["noise"] ** 2, first.mean, first.covariance, self.diffuse,
            constants, *found,
        )  # fmt: skip
        return found

    def no_statistics(self) -> Tree:
        n, m = len(self._constants), len(self._eye)
        return {
            "transition": np.zeros((m, m + 1)),
            "loadings": np.zeros((n, m + 1)),
            "moments": np.zeros((2, m + 1, m + 1)),
            "state": np.zeros((2, 3, m, m)),
            "noise": np.zeros((2, n)),
            "first_mean": np.zeros(m),
            "first_transition": np.zeros((m, m + 1)),
            "first_loadings": np.zeros((n, m + 1)),
            "first_information": np.zeros((2, m + 1, m + 1)),
        }

    def smooth(
        self, params: Tree, series: Series, filtered: Filtered, n_kept: int = 0
    ) -> tuple[Tree, Array, Array]:
        """Smooths `filtered.means` in place, and returns the statistics.

        With `n_kept` as the number of steps, it also returns the states' covariances, and each
        step's slot among them.
        """
        sums, m = self.no_statistics(), len(self._eye)
        transition, loadings, state, noise = (
            params["transition"], _by_step(params["loadings"]), sums["state"], sums["noise"],
        )  # fmt: skip
        shared = sums["transition"], sums["loadings"], sums["moments"]
        kalman.smooth_means(
            series.marks, series.weights, transition, loadings, *filtered[1:], *shared,
            state[0], noise[0], sums["first_mean"],
        )  # fmt: skip
        smoothed, slots = np.empty((2, n_kept, m, m)), np.empty(n_kept, np.int64)
        n_used = kalman.smooth_covariances(
            series.marks, series.weights, transition[:, :m].T.copy(), loadings, filtered.errors,
            *filtered[3:], *shared, state[1], noise[1], smoothed, slots,
        )  # fmt: skip
        return sums, smoothed[:, :n_used], slots

    def expect(self, params: Tree, series: Series, with_pins: bool) -> tuple[Tree, float]:
        """The statistics in score form (Koopman and Shephard, 1992), and the log-likelihood.

        "transition" and "loadings" are scores, to which their "first_" leaves add the first state's
        part. "state" has Σ r rᵀ and Σ N, each for the shocks, for the first states, and for the
        shocks' covariance in all. "noise" has Σ u² and Σ D. "moments" has those of the state and 1.
        """
        try:
            first = self.first_state(params)
        except Infeasible:
            return self.no_statistics(), -np.inf
        if is_worth_collapsing(params, self._n_components, series.n_steps):
            sums, height, pins = self._collapsed_pass(params, series, first)
        else:
            filtered = self.filter(params, series, first)
            sums, height = self.smooth(params, series, filtered)[0], _total(series, filtered)
            pins = _pinning_cells(series, filtered) if with_pins else None
        if not math.isfinite(height + sums["transition"].sum()):  # an explosive state overflowed
            return self.no_statistics(), -np.inf
        if first.gain is not None:
            self._add_stationary_part(sums, params["transition"][:, :-1], first)
        sums["state"][:, 2] += sums["state"][:, 0]
        if with_pins and pins:
            own, _, _ = self.smooth(params, pins, self.filter(params, pins, first))
            sums["first_transition"] -= own["transition"]
            sums["first_loadings"] -= own["loadings"]
        return sums, height

    def _collapsed_pass(
        self, params: Tree, series: Series, first: FirstState
    ) -> tuple[Tree, float, Series | None]:
        k, length = self._n_components, series.n_steps
        collapsed = Collapsed(params, series.values[:, :length], k)
        own = params | {"loadings": collapsed.loadings, "noise": np.ones(k)}
        few, no_constants = series._replace(values=collapsed.values), np.zeros(k)
        filtered = self._filter(own, few, first, no_constants)
        sums, covariances, slots = self.smooth(own, few, filtered, length)
        of_columns, height = collapsed.restored(
            filtered.means, covariances[0, slots], series.weights[:length], self._constants
        )
        height, pins = height + _total(few, filtered), None
        if start := _diffuse_steps(series, filtered):  # where other cells pin the states down
            real = self.filter(params, start, first)
            height += _pins_height(few, filtered, no_constants)
            height -= _pins_height(start, real, self._constants)
            pins = _pinning_cells(start, real)
        return sums | of_columns, height, pins

    def pins_height(self, params: Tree, series: Series) -> float:
        return _pins_height(
            series, self.filter(params, series), self._constants - np.log(2 * np.pi)
        )

    def count_pins(self, params: Tree, series: Series) -> Array:
        """For each column, the weight of the cells that pin the diffuse states down."""
        if not (pins := _pinning_cells(series, self.filter(params, series))):
            return np.zeros(len(series.values))
        return np.asarray(~np.isnan(pins.values) @ pins.weights)

    def _add_stationary_part(self, sums: Tree, transition: Array, first: FirstState) -> None:
        """By the adjoint of the Lyapunov equation."""
        assert first.gain is not None
        state, m = sums["state"], len(transition)
        adjoint = state[:, 1] * self._block
        kalman.lyapunov((transition * self._block).T.copy(), adjoint)
        state[:, 2] = adjoint
        score, (information, moments) = sums["first_transition"], sums["first_information"]
        level = np.append(first.mean * self.stationary, 1.0)
        score += (sums["first_mean"] @ first.gain)[:, None] * level
        score[:, :m] += (adjoint[0] - adjoint[1]) @ transition @ first.covariance
        # Its information is about the Kronecker product of these, for each sequence.
        information[:m, :m] = first.gain.T @ state[1, 1] @ first.gain
        moments += level[:, None] * level
        moments[:m, :m] += first.covariance * self._block / 2
        moments *= sums["moments"][1, m, m]


def _by_step(loadings: Array) -> Array:
    return loadings[None] if loadings.ndim == 2 else loadings


def _total(series: Series, filtered: Filtered) -> float:
    return float((filtered.scores * series.weights[: series.n_steps]).sum())


def _diffuse_steps(series: Series, filtered: Filtered) -> Series | None:
    if not (steps := np.flatnonzero(filtered.is_diffuse[filtered.slots])).size:
        return None
    values = series.values.take(steps, axis=1)
    return Series(values, series.marks[steps], series.weights[steps], len(steps))


def _pin_precisions(filtered: Filtered) -> Array:
    """For each cell of the diffuse steps, the inverse of its diffuse variance if that is not 0."""
    steps = filtered.is_diffuse[filtered.slots]
    found = filtered.precisions[1, filtered.slots[steps]]
    return np.where(np.isnan(filtered.errors[steps]), 0, found)


def _pinning_cells(series: Series, filtered: Filtered) -> Series | None:
    """The cells that pin the diffuse states down, on which the likelihood is conditional."""
    if start := _diffuse_steps(series, filtered):
        start.values[_pin_precisions(filtered).T == 0] = np.nan
    return start


def _pins_height(series: Series, filtered: Filtered, constants: Array) -> float:
    """Their log-density, where the diffuse states have a flat one."""
    precisions = _pin_precisions(filtered)
    logs = np.log(np.where(precisions > 0, precisions, 1)) - constants * (precisions > 0)
    weights = series.weights[: series.n_steps][filtered.is_diffuse[filtered.slots]]
    return float((weights * logs.sum(axis=1)).sum()) / 2
