"""The Kalman filter and the disturbance smoother, one cell at a time (Koopman and Durbin, 2000).

`transition` is (states, states + 1) and `loadings` is (1 or steps, columns, states + 1): each ends
with its intercept. A diffuse covariance is P₀ + κ P₁ as κ grows without bound, so gains, precisions
and the smoother's r and N are series in 1 / κ. The first axis of such an array is the term's order.

Covariances depend on which cells are seen, and not on their values. They are kept in slots, and
steps share one slot for as long as they are steady.
"""

import math

import numpy as np

from latentia.core.tree import Array
from latentia.kernels.jit import kernel

FLOOR = 1e-13  # added to each cell's variance, in units where a step's is about 1
STEADY, ROUNDING = 1e-13, 4e-16
PINNED = 1e-11  # of the largest diffuse variance, below which another is only rounding
MOST_DOUBLINGS = 40


@kernel
def _add_product(out: Array, left: Array, right: Array, factor: float) -> None:
    """Zeros in `left` cost little, which suits a transition of lags."""
    for i in range(len(out)):
        for k in range(len(right)):
            entry = factor * left[i, k]
            if entry != 0:
                for j in range(len(out)):
                    out[i, j] += entry * right[k, j]


@kernel
def _sandwich(out: Array, outer: Array, inner: Array, half: Array) -> None:
    """outer @ inner @ outer.T, exactly symmetric. `half` is left as outer @ inner."""
    m = len(out)
    for i in range(m):
        for j in range(m):
            half[i, j] = 0.0
        for k in range(m):
            entry = outer[i, k]
            if entry != 0:
                for j in range(m):
                    half[i, j] += entry * inner[k, j]
    for i in range(m):
        for j in range(i + 1):
            total = 0.0
            for k in range(m):
                total += half[i, k] * outer[j, k]
            out[i, j] = out[j, i] = total


@kernel
def _largest(matrix: Array) -> float:
    largest = 0.0
    for i in range(len(matrix)):
        largest = max(largest, matrix[i, i])
    return largest


@kernel
def _has_settled(now: Array, before: Array) -> bool:
    """Whether they agree. Either way, `before` becomes `now`."""
    least, is_same = (ROUNDING * _largest(now)) ** 2, True
    for i in range(len(now)):
        for j in range(i + 1):
            change = now[i, j] - before[i, j]
            is_same &= change * change <= STEADY * STEADY * now[i, i] * now[j, j] + least
            before[i, j] = now[i, j]
    return is_same


@kernel
def lyapunov(transition: Array, totals: Array) -> bool:
    """Replace each X of `totals` by Σ Tᵏ X Tᵏᵀ, by doubling. False if T is not stable."""
    m = len(transition)
    power, term, half = np.empty((m, m)), np.empty((m, m)), np.empty((m, m))
    for i in range(m):
        for j in range(m):
            power[i, j] = transition[i, j]
    for _ in range(MOST_DOUBLINGS):
        for index in range(len(totals)):
            _sandwich(term, power, totals[index], half)
            for i in range(m):
                for j in range(m):
                    totals[index, i, j] += term[i, j]
        for i in range(m):
            for j in range(m):
                term[i, j], power[i, j] = power[i, j], 0.0
        _add_product(power, term, term, 1.0)
        size = 0.0
        for i in range(m):
            for j in range(m):
                size += power[i, j] * power[i, j]
        if not 1e-18 < size < 1e100:
            return size < 1
    return False


@kernel
def run_filter(
    values: Array, marks: Array, transition: Array, loadings: Array, shocks: Array, noise: Array,
    first_mean: Array, first_covariance: Array, diffuse: Array, constants: Array,
    scores: Array, errors: Array, means: Array, slots: Array,
    covariances: Array, gains: Array, precisions: Array, is_diffuse: Array,
) -> int:  # fmt: skip
    """Fill the arrays from `scores` on, and return the number of slots used.

    `diffuse[mark - 1]` is 1 for each state that is diffuse where a sequence has that mark. A cell
    that pins down a diffuse state adds nothing to its row's score. Any other cell's deviance has
    its column's term of `constants`.
    """
    n, m, varies = loadings.shape[1], len(transition), len(loadings) > 1
    mean, spread = np.zeros(m), np.zeros((2, m, m))
    before, half, cross = np.zeros((m, m)), np.zeros((m, m)), np.zeros((2, m))
    finite, infinite = spread[0], spread[1]
    slot, n_diffuse, constant, is_steady = -1, 0, 0.0, False
    for t in range(len(scores)):
        is_alike, at = marks[t] == 0, t * varies
        if is_alike:
            for i in range(n):
                is_alike &= math.isnan(values[i, t]) == math.isnan(values[i, t - 1])
                for j in range(m * varies):
                    is_alike &= loadings[t, i, j] == loadings[t - 1, i, j]
            for j in range(m):
                total = transition[j, m]
                for k in range(m):
                    total += transition[j, k] * means[t - 1, k]
                mean[j] = total
        else:
            n_diffuse = 0
            for j in range(m):
                mean[j] = first_mean[j]
                for k in range(m):
                    finite[j, k], infinite[j, k] = first_covariance[j, k], 0.0
                infinite[j, j] = diffuse[int(marks[t]) - 1, j]
                n_diffuse += infinite[j, j] > 0

        if not (is_steady and is_alike):
            if marks[t] == 0:
                _sandwich(finite, transition, covariances[0, slot], half)
                for j in range(m):
                    for k in range(m):
                        finite[j, k] += shocks[j, k]
                if n_diffuse:
                    _sandwich(infinite, transition, covariances[1, slot], half)
            is_steady = _has_settled(finite, before) and is_alike and not is_diffuse[slot]
        if not (is_steady and is_alike):
            slot += 1
            is_diffuse[slot] = n_diffuse > 0
            n_orders, constant, product = 1 + (n_diffuse > 0), 0.0, 1.0
            for i in range(n):
                if math.isnan(values[i, t]):
                    continue
                variance, excess, norm, largest = 0.0, 0.0, 0.0, 0.0
                for j in range(m):
                    total = 0.0
                    for k in range(m):
                        total += finite[j, k] * loadings[at, i, k]
                    cross[0, j] = total
                    variance += total * loadings[at, i, j]
                variance = max(variance, 0.0) + noise[i] + FLOOR
                if n_orders > 1:
                    precisions[1, slot, i] = precisions[2, slot, i] = 0.0
                    for j in range(m):
                        total = gains[1, slot, i, j] = 0.0
                        for k in range(m):
                            total += infinite[j, k] * loadings[at, i, k]
                        cross[1, j] = total
                        excess += total * loadings[at, i, j]
                        norm += loadings[at, i, j] * loadings[at, i, j]
                    largest = _largest(infinite)
                if n_diffuse and excess > PINNED * norm * largest:
                    precisions[0, slot, i], precisions[1, slot, i] = 0.0, 1 / excess
                    precisions[2, slot, i] = -variance / (excess * excess)
                    for j in range(m):
                        gain = gains[0, slot, i, j] = cross[1, j] / excess
                        gains[1, slot, i, j] = (cross[0, j] - gain * variance) / excess
                        for k in range(j + 1):
                            other = gains[0, slot, i, k]
                            change = gain * (other * variance - cross[0, k]) - other * cross[0, j]
                            finite[j, k] = finite[k, j] = finite[j, k] + change
                            infinite[j, k] = infinite[k, j] = infinite[j, k] - gain * cross[1, k]
                    n_diffuse = (n_diffuse - 1) * (_largest(infinite) > STEADY * largest)
                    continue
                precisions[0, slot, i] = precision = 1 / variance
                for j in range(m):
                    gain = gains[0, slot, i, j] = cross[0, j] * precision
                    for k in range(j + 1):
                        finite[j, k] = finite[k, j] = finite[j, k] - gain * cross[0, k]
                constant, product = constant + constants[i], product * variance
                if not 1e-100 < product < 1e100:  # one logarithm serves many cells
                    constant, product = constant + math.log(product), 1.0
            constant += math.log(product)
            for j in range(m):
                for k in range(m):  # rounding can take a variance that is 0 below it
                    is_known = finite[j, j] <= 0 or finite[k, k] <= 0
                    covariances[0, slot, j, k] = 0.0 if is_known else finite[j, k]
                    if n_orders > 1:
                        covariances[1, slot, j, k] = infinite[j, k] if n_diffuse else 0.0

        deviance = constant
        for i in range(n):
            error = values[i, t] - loadings[at, i, m]
            if not math.isnan(error):
                for j in range(m):
                    error -= loadings[at, i, j] * mean[j]
                for j in range(m):
                    mean[j] += gains[0, slot, i, j] * error
                deviance += error * error * precisions[0, slot, i]
            errors[t, i] = error
        for j in range(m):
            means[t, j] = mean[j]
        scores[t], slots[t] = -deviance / 2, slot
    return slot + 1


@kernel
def smooth_means(
    marks: Array, weights: Array, transition: Array, loadings: Array,
    errors: Array, means: Array, slots: Array,
    covariances: Array, gains: Array, precisions: Array, is_diffuse: Array,
    transition_score: Array, loadings_score: Array, moments: Array,
    state_squares: Array, noise_squares: Array, first_score: Array,
) -> None:  # fmt: skip
    """Smooth `means` in place, and add the data's part to the sums from `transition_score` on.

    `moments[1]` is for the last steps of sequences, and `moments[0]` for the others.
    `state_squares[1]` is Σ r rᵀ for first states, and `state_squares[0]` for the shocks.
    """
    n, m, n_rows = loadings.shape[1], len(transition), len(means)
    r, back, state = np.zeros((2, m)), np.zeros((2, m)), np.zeros(m + 1)
    state[m] = 1.0
    for t in range(n_rows - 1, -1, -1):
        slot, weight, is_last = slots[t], weights[t], int(t == n_rows - 1 or marks[t + 1] != 0)
        at = min(t, len(loadings) - 1)
        for j in range(m):
            total = 0.0
            for k in range(m):
                total += transition[k, j] * r[0, k]
            back[0, j] = total
        for j in range(m):
            total = means[t, j]
            for k in range(m):
                total += covariances[0, slot, j, k] * back[0, k]
            state[j] = total
        if is_diffuse[slot]:
            for j in range(m):
                back[1, j] = 0.0
                for k in range(m):
                    back[1, j] += transition[k, j] * r[1, k]
                for k in range(m):
                    state[k] += covariances[1, slot, j, k] * back[1, j]
        for j in range(m):
            means[t, j] = state[j]
            pull, own = weight * r[0, j], weight * state[j]
            transition_score[j, m] += pull
            moments[is_last, j, m] += own
            moments[is_last, m, j] += own
            for k in range(m):
                transition_score[j, k] += pull * state[k]
                state_squares[0, j, k] += pull * r[0, k]
                moments[is_last, j, k] += own * state[k]
        moments[is_last, m, m] += weight

        for i in range(n - 1, -1, -1):
            error = errors[t, i]
            if math.isnan(error):
                continue
            if is_diffuse[slot]:
                u = error * precisions[1, slot, i]
                for j in range(m):
                    u -= gains[0, slot, i, j] * back[1, j] + gains[1, slot, i, j] * back[0, j]
                for j in range(m):
                    back[1, j] += loadings[at, i, j] * u
            u = error * precisions[0, slot, i]
            for j in range(m):
                u -= gains[0, slot, i, j] * back[0, j]
            for j in range(m):
                back[0, j] += loadings[at, i, j] * u
                loadings_score[i, j] += weight * u * state[j]
            loadings_score[i, m] += weight * u
            noise_squares[i] += weight * u * u

        for j in range(m):
            r[0, j], r[1, j] = back[0, j], back[1, j]
        if marks[t] != 0:
            for j in range(m):
                first_score[j] += weight * back[0, j]
                for k in range(m):
                    state_squares[1, j, k] += weight * back[0, j] * back[0, k]
                r[0, j] = r[1, j] = back[1, j] = 0.0


@kernel
def smooth_covariances(
    marks: Array, weights: Array, transposed: Array, loadings: Array,
    errors: Array, slots: Array,
    covariances: Array, gains: Array, precisions: Array, is_diffuse: Array,
    transition_score: Array, loadings_score: Array, moments: Array,
    state_precision: Array, noise_precision: Array, smoothed: Array, smoothed_slots: Array,
) -> int:  # fmt: skip
    """Add the rest of the sums. `transposed` is the transition's transpose, with no drift.

    The precisions are Σ N and Σ D, laid out like the squares of `smooth_means`. Unless `smoothed`
    has no slots, it gets the states' covariances, and the number of slots used is returned.
    """
    n, m, n_rows = loadings.shape[1], len(transposed), len(slots)
    ahead, back, half = np.zeros((3, m, m)), np.zeros((3, m, m)), np.zeros((3, m, m))
    work, pull = np.zeros((6, m, m)), np.zeros((4, m))
    before, lagged, product, excess, spread, diffuse = (
        work[0], work[1], work[2], work[3], work[4], work[5],
    )  # fmt: skip
    t, n_kept = n_rows - 1, 0
    while t >= 0:
        slot, is_last = slots[t], int(t == n_rows - 1 or marks[t + 1] != 0)
        finite, n_orders, first = covariances[0, slot], 1 + 2 * is_diffuse[slot], t
        if _has_settled(ahead[0], before) and not is_last and slots[t + 1] == slot:
            while marks[first] == 0 and slots[first - 1] == slot:
                first -= 1
        weight, at = weights[t] * (t - first + 1), min(t, len(loadings) - 1)

        # With N from the steps ahead: `lagged` is P Tᵀ N, and `product` is P Tᵀ N T.
        for order in range(n_orders):
            _sandwich(back[order], transposed, ahead[order], half[order])
        for j in range(m):
            for k in range(m):
                lagged[j, k] = product[j, k] = excess[j, k] = 0.0
                spread[j, k] = finite[j, k]
        _add_product(lagged, finite, half[0], 1.0)
        _add_product(product, finite, back[0], 1.0)
        if n_orders > 1:
            infinite = covariances[1, slot]
            _add_product(lagged, infinite, half[1], 1.0)
            _add_product(product, infinite, back[1], 1.0)
            _add_product(excess, finite, back[1], 1.0)
            _add_product(excess, infinite, back[2], 1.0)
            _add_product(spread, excess, infinite, -1.0)
            for j in range(m):
                for k in range(m):
                    diffuse[j, k] = infinite[j, k]
            _add_product(diffuse, product, infinite, -1.0)
        _add_product(spread, product, finite, -1.0)
        for j in range(m):
            for k in range(m):
                transition_score[j, k] -= weight * lagged[k, j]
                state_precision[0, j, k] += weight * ahead[0, j, k]
                moments[is_last, j, k] += weight * spread[j, k]
        if smoothed.shape[1]:
            for j in range(m):
                for k in range(m):
                    smoothed[0, n_kept, j, k] = spread[j, k]
                    smoothed[1, n_kept, j, k] = diffuse[j, k] if n_orders > 1 else 0.0
            for step in range(first, t + 1):
                smoothed_slots[step] = n_kept
            n_kept += 1

        for i in range(n - 1, -1, -1):
            if math.isnan(errors[t, i]):
                continue
            for j in range(m):
                total = gains[0, slot, i, j]
                for k in range(m):
                    total -= product[j, k] * gains[0, slot, i, k]
                loadings_score[i, j] -= weight * total
                for k in range(m):
                    product[j, k] += total * loadings[at, i, k]
            for order in range(n_orders):
                precision = precisions[order, slot, i]
                for j in range(m):
                    total = 0.0
                    for k in range(m):
                        total += back[order, j, k] * gains[0, slot, i, k]
                    if order:
                        total += pull[3, j]
                        precision += gains[1, slot, i, j] * pull[order - 1, j]
                    if n_orders > 1:  # for the next order, before this one changes
                        pull[3, j] = 0.0
                        for k in range(m):
                            pull[3, j] += back[order, j, k] * gains[1, slot, i, k]
                    pull[order, j] = total
                    precision += gains[0, slot, i, j] * total
                if not order:
                    noise_precision[i] += weight * precision
                for j in range(m):
                    own, other = loadings[at, i, j], precision * loadings[at, i, j] - pull[order, j]
                    for k in range(m):
                        back[order, j, k] += other * loadings[at, i, k] - own * pull[order, k]

        goes_on = marks[first] == 0
        for j in range(m):
            for k in range(m):
                if not goes_on:
                    state_precision[1, j, k] += weights[t] * back[0, j, k]
                for order in range(n_orders):
                    ahead[order, j, k] = back[order, j, k] if goes_on else 0.0
        t = first - 1
    return n_kept


@kernel
def propagate(marks: Array, transition: Array, states: Array) -> None:
    """`states` holds each sequence's first state and then its shocks, and becomes its path."""
    m = len(transition)
    for t in range(len(states)):
        if marks[t] == 0:
            for j in range(m):
                states[t, j] += transition[j, m]
                for k in range(m):
                    states[t, j] += transition[j, k] * states[t - 1, k]
