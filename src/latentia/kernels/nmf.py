"""The loops of NMF that are no matrix product."""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel
from latentia.kernels.simd import SHORT, WIDE, load, load_short, log, short, store, total, wide

STRIP = 128


@kernel
def descend(factors: Array, targets: Array, grams: Array, n_sweeps: int, settled: float) -> None:
    """Lower ½ fᵀ G f - targetᵀ f for each column f ≥ 0 of `factors`, a coordinate at a time.

    `grams` is (k, k, 1), or has a last axis as long as the columns. A strip stops early once a
    sweep gains less than `settled` times what its first did, or no more than rounding.
    """
    k, n = factors.shape
    own, slopes = np.empty((k, STRIP)), np.empty(STRIP)
    for start in range(0, n, STRIP):
        size, first_gain, rounding = min(STRIP, n - start), 0.0, 0.0
        at = np.uint64(start)
        for f in range(k):
            for i in range(np.uint64(size)):
                own[f, i] = factors[f, at + i]
                rounding += 1e-22 * abs(own[f, i] * targets[f, at + i])
        for sweep in range(n_sweeps):
            gain = 0.0
            for f in range(k):
                for i in range(np.uint64(size)):
                    slopes[i] = targets[f, at + i]
                if grams.shape[2] == 1:
                    for g in range(k):
                        overlap = grams[f, g, 0]
                        for i in range(np.uint64(size)):
                            slopes[i] -= overlap * own[g, i]
                    bend = max(grams[f, f, 0], 1e-300)
                    for i in range(np.uint64(size)):
                        step = max(slopes[i] / bend, -own[f, i])
                        own[f, i] += step
                        gain += step * step * bend
                    continue
                for g in range(k):
                    for i in range(np.uint64(size)):
                        slopes[i] -= grams[f, g, at + i] * own[g, i]
                for i in range(np.uint64(size)):
                    bend = max(grams[f, f, at + i], 1e-300)
                    step = max(slopes[i] / bend, -own[f, i])
                    own[f, i] += step
                    gain += step * step * bend
            first_gain = first_gain if sweep else gain
            if gain <= settled * first_gain + rounding:
                break
        for f in range(k):
            for i in range(np.uint64(size)):
                factors[f, at + i] = own[f, i]


@kernel
def at_entries(bounds: Array, indices: Array, of_rows: Array, of_columns: Array) -> Array:
    """The product at each sparse entry. Both factors have the components across, padded by 0."""
    out = np.empty(len(indices))
    for i in range(len(of_rows)):
        for entry in range(np.uint64(bounds[i]), np.uint64(bounds[i + 1])):
            terms = short(0.0)
            for lane in range(0, of_rows.shape[1], SHORT):
                terms = terms + load_short(of_rows, i, lane) * load_short(
                    of_columns, indices[entry], lane
                )
            out[entry] = total(terms)
    return out


@kernel
def extrapolated(now: Array, before: Array, share: float, kept: float, lift: float) -> Array:
    """Factors (components, n) beyond `now`, by `share` of their move, keeping at least `kept`.

    One that is growing from next to nothing jumps by `lift` of the largest in its column.
    """
    k, n = now.shape
    out, tops = np.empty((k, n)), np.zeros(n)
    for f in range(k if lift else 0):
        for i in range(n):
            tops[i] = max(tops[i], lift * now[f, i])
    for f in range(k):
        for i in range(n):
            move = now[f, i] - before[f, i]
            jump = tops[i] * move / (now[f, i] + 1e-300)
            out[f, i] = max(now[f, i] + share * move, kept * now[f, i], jump)
    return out


@kernel
def to_ratios(x: Array, fitted: Array, scale: float, least: float, with_logs: bool) -> float:
    """Turn the line `fitted` into x / fitted. Returns Σ x log(fitted / scale) if asked."""
    n, sums, tail = x.shape[1], wide(0.0), 0.0
    for i in range(0, n - n % WIDE, WIDE):
        value, mean = load(x, 0, i), load(fitted, 0, i) + least
        store(fitted, 0, i, value / mean)
        if with_logs:
            sums = sums + value * log(mean * (1 / scale))
    for i in range(n - n % WIDE, n):
        tail += x[0, i] * math.log((fitted[0, i] + least) / scale) if with_logs else 0.0
        fitted[0, i] = x[0, i] / (fitted[0, i] + least)
    return total(sums) + tail
