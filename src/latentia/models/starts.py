"""From guesses at who belongs where to a mixture's parameters.

Known labels and fixed values give the components identities, which a guess knows nothing of.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, starmap
from typing import TYPE_CHECKING

import numpy as np

from latentia.core import tree
from latentia.core.policy import Policy
from latentia.core.tree import Array, Tree
from latentia.data.batches import CACHE_CELLS, Batch
from latentia.data.rows import Rows
from latentia.models import partitions
from latentia.models.moves import ComponentProposals

if TYPE_CHECKING:
    from latentia.models.mixture import Mixture


def draw(
    model: Mixture, block: Batch, count: int, kinds: Sequence[str] | None, rng: np.random.Generator
) -> Tree:
    family, k, known = model.family, model.n_components, _known(model, block)
    stacks = []
    if known[:k].any(axis=1).all() and not kinds:
        stacks.append(block.weights * (known[None, :k] + 1 / block.n_rows))
    kinds = kinds or (*partitions.DEFAULT_KINDS, *family.start_kinds)
    geometries = block.derived(model.geometries, "geometries")
    guesses = partitions.draw(
        geometries, block, k, count - len(stacks), kinds, family.rows_needed, rng
    )
    return build_all(model, block, (family.with_extras(block, r) for r in chain(stacks, guesses)))


def from_neighbours(
    model: Mixture, sample: Rows, fits: Sequence[tuple[Mixture, Tree]], policy: Policy
) -> Tree:
    """Starts from the groups of other fits, which have as many or one more or fewer."""
    block, rng = sample.block(), np.random.default_rng(0)

    def guesses(other: Mixture, params: Tree) -> Iterable[Array]:
        if other.n_components == model.n_components:
            return [other.posterior(params, block)[0][None] * block.weights]
        moves = ComponentProposals(other, tree.stack([params]), sample, policy, rng)
        is_smaller = other.n_components < model.n_components
        return moves.grown(policy.least_stack) if is_smaller else moves.shrunk(policy.least_stack)

    return build_all(model, block, chain.from_iterable(starmap(guesses, fits)))


def from_smaller(model: Mixture, block: Batch, smaller: Mixture, params: Tree) -> Tree:
    """The same density as `params` give, with copies of their largest component."""
    r, k = smaller.posterior(params, block)[0] * block.weights, smaller.n_components
    largest, n_new = r[:k].sum(axis=1).argmax(), model.n_components - k
    r[largest] /= n_new + 1
    return model.estimate(block, np.insert(r, [k] * n_new, r[largest], axis=0))


def build_all(model: Mixture, block: Batch, stacks: Iterable[Array]) -> Tree:
    """Small stacks are built together, which saves rounds of Python calls."""
    built, waiting = [], list[Array]()
    for stack in stacks:
        if waiting and sum(r.size for r in waiting) + stack.size > CACHE_CELLS:
            built.append(build(model, block, np.concatenate(waiting)))
            waiting = []
        waiting.append(stack)
    return tree.concatenate([*built, build(model, block, np.concatenate(waiting))])


def build(model: Mixture, block: Batch, r: Array) -> Tree:
    """A stack of parameters, from one of weighted responsibilities."""
    k, known = model.n_components, _known(model, block)
    if k > 1 and (model.has_fixed or known.any()):
        gains = 1e3 * known[:k] @ r[:, :k].swapaxes(1, 2)
        gains += _suitability(model, block, r) if model.has_fixed else 0.0
        for member, gain in zip(r, gains, strict=True):
            member[:k] = member[model.pairing(block, member, gain)]
    if known.any():
        r = np.where(known.any(axis=0), known * block.weights, r)
    return model.estimate(block, r)


def best_pairing(gains: Array) -> Array:
    """For each line, the column that it takes."""
    from scipy.optimize import linear_sum_assignment  # noqa: PLC0415 - slow to load

    return np.asarray(linear_sum_assignment(gains, maximize=True)[1])


def _known(model: Mixture, block: Batch) -> Array:
    """(components, rows)"""
    if block.labels is None:
        return np.zeros((model.size, block.values.shape[1]), bool)
    return np.asarray(block.labels == np.arange(model.size)[:, None])


def _suitability(model: Mixture, block: Batch, r: Array) -> Array:
    """How well each component, with its fixed values, would fit each guessed group."""
    k, index = model.n_components, np.arange(model.n_components)
    gains = np.empty((len(r), k, k))
    for shift in range(k):
        rolled = r[:, np.r_[(index + shift) % k, k : model.size]]
        params = model.estimate(block, rolled)
        logs = (
            model.family.log_density(params, block) + np.log(params["weights"] + 1e-300)[..., None]
        )
        gains[:, index, (index + shift) % k] = np.vecdot(np.maximum(logs, -1e6), rolled)[:, :k]
    return gains
