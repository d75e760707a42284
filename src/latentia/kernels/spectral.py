"""The M-step of covariances that share a volume, a shape or their axes.

A covariance is its axes and its variances along them (Celeux and Govaert, 1995). Each round fits
the variances to the axes, then turns each pair of axes to its best angle, so Q never falls.

Jacobi's turns also diagonalise a single matrix. Up to about ten columns that is no slower than
`np.linalg.eigh`, and it keeps the small variances exact where the columns' units differ widely.
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel

MOST_ROUNDS = 200
SETTLED = 1e-13  # nats a row


@kernel
def _equal_volumes(spreads: Array, floors: Array, shares: Array, out: Array) -> None:
    """Each line is max(scale × spreads, floors), with equal products and Σ share / scale = 1."""
    n_components, d = spreads.shape
    scales, logs = np.ones(n_components), np.empty(n_components)
    for attempt in range(50):
        volume, free = 0.0, np.empty(n_components)
        for k in range(n_components):
            logs[k], free[k] = 0.0, 0.0
            for j in range(d):
                out[k, j] = max(scales[k] * spreads[k, j], floors[k, j])
                logs[k] += math.log(out[k, j]) / d
                free[k] += scales[k] * spreads[k, j] > floors[k, j]
            volume += shares[k] / scales[k] * math.exp(logs[k] - logs[0])
        target, worst = logs[0] + math.log(volume), 0.0
        for k in range(n_components):
            worst = max(worst, abs(target - logs[k]))
            scales[k] *= math.exp((target - logs[k]) * (d / max(free[k], 1.0) if attempt else 1))
            scales[k] = min(max(scales[k], 1e-60), 1e60)
        if worst < 1e-12:
            break
    largest = logs.max()
    for k in range(n_components):
        for j in range(d):
            out[k, j] *= math.exp(largest - logs[k])


@kernel
def _equal_shapes(spreads: Array, floors: Array, shares: Array, volumes: Array, out: Array) -> None:
    """Fill `out` with the best variances that have one shape and the given volumes."""
    for j in range(spreads.shape[1]):
        mean, least = 0.0, 0.0
        for k in range(len(spreads)):
            mean += shares[k] * spreads[k, j] / volumes[k]
            least = max(least, floors[k, j] / volumes[k])
        for k in range(len(spreads)):
            out[k, j] = volumes[k] * max(mean, least)


@kernel
def _refit_volumes(spreads: Array, floors: Array, volumes: Array, variances: Array) -> None:
    d = spreads.shape[1]
    for k in range(len(spreads)):
        mean, least = 0.0, 0.0
        for j in range(d):
            mean += spreads[k, j] / variances[k, j] / d
            least = max(least, floors[k, j] / variances[k, j])
        volumes[k] *= max(mean, least)
        for j in range(d):
            variances[k, j] *= max(mean, least)


@kernel
def _sweep(
    turned: Array, axes: Array, shares: Array, variances: Array, to_variances: bool
) -> float:
    """Turn each pair of `axes` for the scatters that share them. Returns about the nats gained.

    Unless `to_variances`, the turns diagonalise the mean scatter, as in Jacobi's method.
    """
    d, gain = len(axes), 0.0
    for i in range(d):
        for j in range(i):
            gap = twist = first = second = 0.0
            for k in range(len(turned)):
                pull = shares[k]
                if to_variances:
                    pull *= 1 / variances[k, j] - 1 / variances[k, i]
                gap += pull * (turned[k, i, i] - turned[k, j, j])
                twist += pull * 2 * turned[k, i, j]
                first, second = first + pull * turned[k, i, i], second + pull * turned[k, j, j]
            if twist == 0.0:
                continue
            if gap < 0 and not to_variances:
                gap, twist = -gap, -twist
            radius = math.hypot(gap, twist)
            if gap >= 0:
                cosine = math.sqrt((1 + gap / radius) / 2)
                sine = twist / radius / (2 * cosine)
            else:
                sine = math.sqrt((1 - gap / radius) / 2)
                cosine = twist / radius / (2 * sine)
            if to_variances:
                gain += sine * sine * radius
            elif first > 0 and second > 0:
                gain += (twist / first) * (twist / second)
            for m in range(d):
                a, b = axes[m, i], axes[m, j]
                axes[m, i], axes[m, j] = cosine * a + sine * b, cosine * b - sine * a
            for k in range(len(turned)):
                for m in range(d):
                    a, b = turned[k, m, i], turned[k, m, j]
                    turned[k, m, i], turned[k, m, j] = cosine * a + sine * b, cosine * b - sine * a
                for m in range(d):
                    a, b = turned[k, i, m], turned[k, j, m]
                    turned[k, i, m], turned[k, j, m] = cosine * a + sine * b, cosine * b - sine * a
    return gain


@kernel
def _sort(turned: Array, axes: Array) -> None:
    """Order the axes by falling variance, for a scatter that is already diagonal."""
    for i in range(len(axes)):
        for j in range(i + 1, len(axes)):
            if turned[j, j] > turned[i, i]:
                turned[i, i], turned[j, j] = turned[j, j], turned[i, i]
                for m in range(len(axes)):
                    axes[m, i], axes[m, j] = axes[m, j], axes[m, i]


@kernel
def fit(
    turned: Array,
    spreads: Array,
    shares: Array,
    column_floors: Array,
    axes: Array,
    equal_volume: bool,
    equal_shape: bool,
    cold: bool,
) -> tuple[Array, Array]:
    """The variances along `axes`, which are turned in place, for a stack of mixtures.

    `turned` (mixtures, components, d, d) holds the covariances to fit, in the basis of `axes`
    (mixtures, 1 or components, d, d). Where the columns are the axes, both are empty and
    `spreads` holds the variances to fit. Also returns whether each mixture is on the floor.
    """
    n_mixtures, n_components, d = spreads.shape
    n_bases = axes.shape[1]
    variances, on_floor = np.empty(spreads.shape), np.zeros(n_mixtures, np.bool_)
    shared = n_bases == 1 and n_components > 1
    for s in range(n_mixtures):
        spread, share, out, floors = spreads[s], shares[s], variances[s], column_floors[s].copy()
        for basis in range(n_bases if cold or not shared else 0):
            stop = n_components if shared else basis + 1
            for _ in range(MOST_ROUNDS):
                scatters = turned[s, basis:stop]
                if _sweep(scatters, axes[s, basis], share[basis:stop], out, False) < SETTLED:
                    break
            if equal_shape and not shared:
                _sort(turned[s, basis], axes[s, basis])
        volumes, before = np.ones(n_components), np.inf
        for attempt in range(MOST_ROUNDS):
            for k in range(n_components if n_bases and (shared or attempt == 0) else 0):
                for j in range(d):
                    spread[k, j], floors[k, j] = turned[s, k, j, j], 0.0
                    for m in range(d):
                        floors[k, j] += column_floors[s, k, m] * axes[s, k % n_bases, m, j] ** 2
            for k in range(n_components):
                for j in range(d):
                    spread[k, j] = max(spread[k, j], 1e-9 * floors[k, j])
                    out[k, j] = max(spread[k, j], floors[k, j])
            if equal_shape:
                _equal_shapes(spread, floors, share, volumes, out)
                if not equal_volume:
                    _refit_volumes(spread, floors, volumes, out)
            elif equal_volume:
                _equal_volumes(spread, floors, share, out)
            loss = 0.0
            for k in range(n_components):
                for j in range(d):
                    loss += share[k] * (math.log(out[k, j]) + spread[k, j] / out[k, j])
            done = not shared and (equal_volume or not equal_shape)
            if done or before - loss < SETTLED * d or attempt == MOST_ROUNDS - 1:
                break
            before = loss
            if shared:
                _sweep(turned[s], axes[s, 0], share, out, True)
        for k in range(n_components):
            for j in range(d):
                on_floor[s] |= out[k, j] < 1.5 * floors[k, j]
    return variances, on_floor
