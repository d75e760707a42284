"""The guard against collapse: a floor under variances, and the tests for a degenerate component.

A mixture of densities has an unbounded likelihood, so these rules decide the answer. None of them
depends on the units.
"""

from typing import NamedTuple

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.families.base.family import Pairs
from latentia.families.base.forms import Form

PRECISION = 1e-12  # a variance below this share of the moment that it came from is rounding
ON_FLOOR, NEARLY_FLAT = 1.01, 1.5  # times the floor
SMALL = 3  # times the rows that a component needs
COINCIDENT = 0.02  # standard deviations between means, and relative gap between covariances
SIZEABLE = 0.25  # of the sound components' rows, which a chance cluster does not reach
THIN = 100  # times less variance, in some direction, than the average component


def rounding_variance(step: Array) -> Array:
    return np.asarray(np.maximum(step**2 / 12, 1e-280))


def floors(floor: Array, second_moments: Array) -> Array:
    return np.asarray(np.maximum(floor, PRECISION * second_moments))


def flat_directions(form: Form, floor: Array, covariance: Array) -> tuple[int, Array]:
    """How many directions vary by little more than the rounding, and their columns."""
    root = np.sqrt(floors(floor, form.diagonal(covariance)))
    relative = covariance / form.outer(root, root)
    n_flat = int((form.eigenvalues(relative) < NEARLY_FLAT).sum())
    if n_flat and form.rank == 2:
        return n_flat, np.flatnonzero((np.linalg.eigh(relative)[1][:, :n_flat] ** 2).sum(1) > 0.01)
    return n_flat, np.flatnonzero(form.diagonal(relative) < NEARLY_FLAT)


class Degeneracy(NamedTuple):
    """One entry for each component."""

    starved: Array
    """It has fewer rows than it needs, or few rows that happen to line up."""
    floored: Array
    """In some direction, its variance is no more than the rounding's."""
    spurious_gain: Array
    """Nats a row that it would lose if it had not collapsed. NaN if it is sound."""


def examine(
    form: Form,
    floor: Array,
    n_flat: int,
    rows_needed: int,
    params: Tree,
    shares: Array,
    n_rows: Array,
) -> Degeneracy:
    """`n_rows` counts each component's rows as they were seen, whatever their weights.

    In `n_flat` directions the data as a whole is on the floor, which is no component's fault.
    """
    covariances, whiteners = params["covariances"], params["whiteners"]
    floor = floors(floor, form.diagonal(covariances))
    small = n_rows < SMALL * rows_needed
    # The trace of floor × precision is under 1 unless a variance is near the floor.
    traces = form.apply(whiteners**2, floor).sum(axis=-1)
    is_near_floor = traces.max() > 0.99
    if not (small.any() or is_near_floor):
        return Degeneracy(small, small, np.full(small.shape, np.nan))
    n_floored, root = np.zeros(traces.shape, int), np.sqrt(floor)
    if is_near_floor:
        relative = covariances / form.outer(root, root)
        n_floored = (form.eigenvalues(relative) < ON_FLOOR).sum(axis=-1)
        if form.rank == 2 and (n_floored > n_flat).any():
            n_floored -= _n_across_surface(form, relative, shares * ~small, n_flat)
        n_floored = np.maximum(n_floored - n_flat, 0)
    average = (form.spread(shares) * covariances).sum(axis=-1 - form.rank, keepdims=True)
    narrowing = form.eigenvalues(form.sandwich(whiteners, average))
    starved = (n_rows < rows_needed - 0.5) | (small & (narrowing.max(axis=-1) > THIN))
    floored = np.broadcast_to(n_floored > 0, small.shape)
    collapsed = starved[..., None] | (np.arange(narrowing.shape[-1]) < n_floored[..., None])

    def gain_on(ratios: Array) -> Array:
        """On the floor, rows also sit at the very peak, which is worth half a nat."""
        logs = np.log(np.maximum(np.sort(ratios), 1))[..., ::-1]
        return np.asarray(0.5 * ((logs * collapsed).sum(axis=-1) + n_floored))

    gain, is_sound, is_tied = gain_on(narrowing), ~(starved | floored), floored & ~small
    # Many tied rows may be a real group, which need be no wider than any sizeable other one.
    sound_shares = np.where(is_sound & ~small, shares, 0)
    is_sizeable = sound_shares > SIZEABLE * sound_shares.sum(axis=-1, keepdims=True)
    for k in range(n_floored.shape[-1] * is_tied.any()):
        other = covariances.take([k], axis=-1 - form.rank)
        less = np.minimum(gain, gain_on(form.eigenvalues(form.sandwich(whiteners, other))))
        gain = np.where(is_tied & is_sizeable[..., k, None], less, gain)
    # One point that holds most of the rows is a group, however near the others are.
    is_point = is_tied & collapsed.all(axis=-1) & (shares > 0.5)
    gain = gain * np.where(is_point, 1 / np.maximum(shares, 0.5) - 1, 1)
    return Degeneracy(starved, floored, np.where(is_sound, np.nan, gain))


def _n_across_surface(form: Form, relative: Array, shares: Array, n_flat: int) -> Array:
    """Each component's flat directions that are due to a curved relation among the columns.

    If one column is computed from others, as humidity is from two temperatures, most rows are in
    components that are flat, each along its own tangent. Rounding makes parallel planes instead.
    `relative` holds the covariances in units of the floor.
    """

    def n_relations(own: Array) -> Array:
        variances = np.maximum(form.diagonal(own), 1)
        correlations = own / form.outer(variances**0.5, variances**0.5)
        n_thin = (form.eigenvalues(own) < NEARLY_FLAT).sum(-1) - (variances < NEARLY_FLAT).sum(-1)
        n_collinear = (form.eigenvalues(correlations) < 1 / THIN).sum(-1)
        return np.asarray(np.maximum(np.minimum(n_thin, n_collinear) - n_flat, 0))

    shares = shares * ((each := n_relations(relative)) > 0)
    total = shares.sum(axis=-1, keepdims=True)
    pooled = (form.spread(shares / np.maximum(total, 0.5)) * relative).sum(axis=-3, keepdims=True)
    return np.asarray(each * ((total > 0.5) & (n_relations(pooled) == 0)))


def duplicates(form: Form, params: Tree) -> Pairs:
    means = params["means"]
    covariances = np.broadcast_to(
        params["covariances"], means.shape[:1] + means.shape[1:] * form.rank
    )
    deviations = np.sqrt(form.diagonal(covariances))

    def gap(a: int, b: int) -> float:
        in_shape = np.abs(covariances[a] - covariances[b]) / form.outer(
            deviations[a], deviations[a]
        )
        return float(max(in_shape.max(), (np.abs(means[a] - means[b]) / deviations[a]).max()))

    near = np.abs(means[:, :1] - means[:, 0]) < COINCIDENT * deviations[:, 0]
    return {(a, b) for a, b in np.argwhere(np.triu(near, 1)).tolist() if gap(a, b) < COINCIDENT}
