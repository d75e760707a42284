"""Split-and-merge moves (after Ueda, Nakano, Ghahramani and Hinton, 2000).

At a poor maximum, two components share one group while another covers two. A move merges a
pair and splits one component. It is built from responsibilities, so it suits any family. Each
merge and each split is first priced alone, which finds the few moves worth a race.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.data.rows import Rows
from latentia.data.tiles import Tile, aligned
from latentia.families.family import Family
from latentia.models.posterior import charges, component_size, estimate, expect, posterior, shares_of
from latentia.protocols import Moves
from latentia.tree import Array, Tree

LOCAL_STEPS = 3
IDLE, STRAINED = 2, 1  # times what chance gains
MOST_PAIRS = 15


class _Splits(NamedTuple):
    parents: Array
    halves: Array
    """The share of each row that goes to the first half."""
    scores: Array


def split_and_merge(
    family: Family, params: Tree, sample: Rows, count: int, when: Moves
) -> Tree | None:
    """A stack of the most promising moves, if any promises."""
    block, k = sample.block(), len(params["weights"])
    if k == 1:
        return None
    weights = block.weights[0]
    probabilities, row_scores = posterior(family, params, block)
    first, second = _pairs(probabilities, weights)
    # The possible parents: each component, then each merged pair.
    members = np.concatenate([probabilities, probabilities[first] + probabilities[second]])
    weighed = members @ weights
    single = _fit_alone(family, block, members * weights)

    seen = probabilities[:, : block.n_rows].sum(axis=1)
    forfeit = charges(family, params, seen, weighed[:k])
    pair_density = np.log(np.maximum(members[k:], 1e-300)) + row_scores
    pair_density -= np.log(params["weights"][first] + params["weights"][second])[:, None]
    apart = (members[k:] * pair_density) @ weights - forfeit[first] - forfeit[second]
    merge_cost = apart - single[k:]

    # What one more component gains on pure noise, once it has been searched for.
    chance = sample.row_weight * (component_size(family) + 3)
    idle = merge_cost < IDLE * chance
    if when is Moves.IF_IDLE and not idle.any():
        return None
    splits = _splits(family, block, members, row_scores)
    gain = splits.scores - single[splits.parents] + np.r_[forfeit, 0 * first][splits.parents]
    if when is Moves.IF_STRAINED and gain[splits.parents < k].max() < STRAINED * chance:
        return None

    promise = gain - merge_cost[:, None]
    parents, own_pair = splits.parents[None], k + np.arange(len(first))[:, None]
    allowed = (parents < k) & (parents != first[:, None]) & (parents != second[:, None])
    allowed |= (parents == own_pair) & _is_new(splits, members, weights, first, k)
    if when is Moves.IF_IDLE:
        allowed &= idle[:, None]
    if not allowed.any():
        return None

    best = np.argsort(-np.where(allowed, promise, -np.inf), axis=None, kind="stable")
    chosen = np.unravel_index(best[: min(count, allowed.sum())], promise.shape)
    moved = aligned(len(chosen[0]) * k, len(weights)).reshape(-1, k, len(weights))
    moved[:] = probabilities * weights
    for r, pair, split in zip(moved, *chosen, strict=True):
        kept, freed, parent = first[pair], second[pair], splits.parents[split]
        r[kept] += r[freed]
        divided = parent if parent < k else kept
        r[freed] = r[divided] * splits.halves[split]
        r[divided] *= 1 - splits.halves[split]
    return estimate(family, block, moved)


def _pairs(probabilities: Array, weights: Array) -> tuple[Array, Array]:
    """Every pair if they are few, or each component with the one that takes most of its rows."""
    if math.comb(len(probabilities), 2) <= MOST_PAIRS:
        return np.triu_indices(len(probabilities), 1)  # type: ignore[return-value]
    overlap = (probabilities * weights) @ probabilities.T
    np.fill_diagonal(overlap, -1)
    pairs = {(min(i, j), max(i, j)) for i, j in enumerate(overlap.argmax(axis=1).tolist())}
    first, second = np.array(sorted(pairs)).T
    return first, second


def _fit_alone(family: Family, block: Tile, weights: Array) -> Array:
    """The log-likelihood of one component, fitted to each line of `weights`."""
    densities = family.log_density(family.estimate(block, weights[:, None]), block)
    return np.einsum("pr,pr->p", densities[:, 0], weights)  # type: ignore[no-any-return]


def _splits(family: Family, block: Tile, members: Array, row_scores: Array) -> _Splits:
    """Cut each parent in several ways, and give each pair of halves a few steps of EM."""
    cuts = _cuts(family.coordinates(block)[0], members, block, row_scores, family.rows_needed)
    parents = np.tile(np.arange(len(members)), len(cuts))
    local = Tile(block.values, members[parents] * block.weights, block.n_rows)
    first_half = np.concatenate(cuts) * local.weights
    params = estimate(family, local, np.stack([first_half, local.weights - first_half], axis=1))
    for _ in range(LOCAL_STEPS - 1):
        statistics = family.accumulate(params, local, expect(family, params, local)[0])
        counts = statistics["count"] + 1e-300
        params = {**family.m_step(statistics, params), "weights": shares_of(counts)}
    halves, scores = posterior(family, params, local)
    seen = (halves @ (members[parents] * (block.weights > 0))[..., None])[..., 0]
    forfeit = charges(family, params, seen, (halves @ local.weights[..., None])[..., 0])
    scores = np.einsum("pr,pr->p", scores, local.weights) - forfeit.sum(axis=1)
    return _Splits(parents, halves[:, 0], scores)


def _cuts(x: Array, members: Array, block: Tile, row_scores: Array, need: int) -> list[Array]:
    """Halve each parent along its longest axis, into core and tails, and about its worst row."""
    weights = members * block.weights
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    centres, norms = weights @ x.T, np.einsum("jr,jr->r", x, x)

    def distances(points: Array) -> Array:
        return norms - 2 * points @ x + (points**2).sum(axis=1, keepdims=True)  # type: ignore[no-any-return]

    radii = distances(centres)
    along = (x.T[(weights * radii).argmax(axis=1)] - centres) @ x
    for _ in range(4):  # power iteration
        along -= np.einsum("pr,pr->p", weights, along)[:, None]
        axes = (weights * along) @ x.T
        along = axes / np.maximum(np.abs(axes).max(axis=1, keepdims=True), 1e-300) @ x
    side = along > np.einsum("pr,pr->p", weights, along)[:, None]
    core = radii < 0.5 * np.einsum("pr,pr->p", weights, radii)[:, None]
    worst = np.where((members > 0.5) & (block.weights > 0), row_scores, np.inf).argmin(axis=1)
    from_worst = distances(x.T[worst])
    few = min(3 * need, block.n_rows - 1)
    near = from_worst <= np.partition(from_worst[:, : block.n_rows], few)[:, few, None] * (1 + 1e-9)
    return [side, core, near]


def _is_new(splits: _Splits, members: Array, weights: Array, first: Array, k: int) -> Array:
    """Whether a split of a merged pair differs from the pair as it was."""
    is_new = np.ones(len(splits.parents), bool)
    of_pair = splits.parents >= k
    parents = splits.parents[of_pair]
    both, one = members[parents], members[first[parents - k]]
    half = splits.halves[of_pair] * both
    change = np.minimum(np.abs(half - one) @ weights, np.abs(both - half - one) @ weights)
    is_new[of_pair] = change > 0.2 * np.minimum(one @ weights, (both - one) @ weights)
    return is_new
