"""A Gaussian mixture's start, from the parts of one that the user gave."""

from dataclasses import replace

import numpy as np

from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.engine.problem import Problem
from latentia.engine.samples import first_sample
from latentia.engine.settings import Settings
from latentia.engine.solve import one_start
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.emission import GaussianEmission
from latentia.families.gaussian.family import GaussianFamily
from latentia.families.gaussian.subspace import restrict
from latentia.models.common.emissions import Emissions
from latentia.models.mixture.model import MixtureModel


def completed(
    given: Tree, emissions: Emissions, problem: Problem[MixtureModel], settings: Settings
) -> Tree:
    """`given` holds any of "weights", "means" and "covariances", for all the columns."""
    model, emission, bound = problem.model, emissions.first, emissions.bound_families[0]
    family = bound.family
    assert isinstance(emission, GaussianEmission)
    assert isinstance(family, GaussianFamily)
    start = restrict(given, emission.kept)
    if "means" not in start:
        start = one_start(problem, settings) | start
    elif "covariances" not in start:
        block = first_sample(problem).block().columns(bound.columns)
        start["covariances"] = _scatter_about(start["means"], family, block)
    weights = start.setdefault("weights", np.full(model.size, 1 / model.size))
    spreads, rows = start["covariances"], weights[: model.n_components]
    start |= family.constrain(spreads, rows, family.form.diagonal(spreads), {})
    if (fixed := family.fixed.get("means")) is not None:
        start["means"] = np.where(np.isnan(fixed), start["means"], fixed)
    if not model.has_free_shares:
        block = first_sample(problem).block()
        start |= model.shares.estimate(block, weights[:, None] * block.weights)
    return start


def _scatter_about(means: Array, family: GaussianFamily, block: Batch) -> Array:
    """That of the rows about their nearest mean, for every component."""
    (k, d), plain = means.shape, family.unfixed()
    scale = 1 / np.sqrt(np.maximum(block.filled()[:, : block.n_rows].var(axis=1), family.floor))
    round_ones = replace(plain, structure=CovarianceStructure.of("EEI", d))
    nearest = round_ones.log_density({"means": means, "whiteners": scale[None]}, block).argmax(
        axis=0
    )
    tied = replace(
        plain, structure=CovarianceStructure.of("EEE" if family.structure.correlated else "EEI", d)
    )
    shared = tied.estimate(block, (nearest == np.arange(k)[:, None]) * block.weights)["covariances"]
    return shared.repeat(1 if family.structure.tied else k, axis=0)
