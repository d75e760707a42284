"""The two Gaussians that a factor model lies between: with any covariances, and with none."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentia.core.protocols import Acceleration, Parameterisation
from latentia.core.reduce import Workers
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.chunked_rows import AnyRows
from latentia.engine.algorithms import make_rule
from latentia.engine.driver import Climb
from latentia.engine.problem import Problem
from latentia.engine.stopping import Reason
from latentia.errors import InputError
from latentia.families.gaussian.covariances import CovarianceStructure
from latentia.families.gaussian.family import GaussianFamily
from latentia.models.factor.moments import PairwiseMoments

SINGULAR = 1e-8  # the least eigenvalue of a correlation matrix
TOL, MOST_STEPS = 1e-5, 500


class Baselines(NamedTuple):
    """Their highest log-likelihoods."""

    saturated: float
    independent: float

    @classmethod
    def of(cls, rows: AnyRows, workers: Workers) -> Baselines:
        """Raises if the saturated model has no maximum, with the reason."""
        counts, means, variances, correlations, has_gaps = PairwiseMoments.of(rows, workers)
        if not counts.all():
            pair = np.unique(np.argwhere(counts == 0)[0])
            raise InputError(f"no row has a value in {rows.table.name_columns(pair)}")
        if (constant := np.flatnonzero(variances == 0)).size:
            raise InputError(f"every row has the same value in {rows.table.name_columns(constant)}")
        independent = float(-counts.diagonal() @ (np.log(2 * np.pi * variances) + 1) / 2)
        if has_gaps:
            return cls(
                _climbed(Problem(_Saturated.of(variances), rows, workers), means), independent
            )
        return cls(independent - float(counts[0, 0]) * _log_det(correlations) / 2, independent)


@dataclass(frozen=True)
class _Saturated:
    """One Gaussian, as an `EMModel`. A mixture's floor would bind on short scales."""

    family: GaussianFamily
    monotone, overshoots, prior, acceleration = True, False, None, Acceleration.PARAMETERS

    @classmethod
    def of(cls, variances: Array) -> _Saturated:
        full, floor = CovarianceStructure.of("full", len(variances)), SINGULAR / 10 * variances
        return cls(GaussianFamily(full, floor, np.sqrt(variances), has_gaps=True))

    def e_step(self, params: Tree, batch: Batch) -> tuple[Tree, Array]:
        densities, accumulate, _ = self.family.evaluate(params, batch)
        return accumulate(batch.weights), (densities * batch.weights).sum()

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        return self.family.m_step(statistics, params)

    def parameterisation(self, params: Tree, statistics: Tree | None = None) -> Parameterisation:
        return self.family.parameterisation(params)


def _climbed(problem: Problem[_Saturated], means: Array) -> float:
    model, scale = problem.model, problem.model.family.scale
    start = {"means": means[None], **model.family.clip(np.diag(scale**2)[None], scale[None] ** 2)}
    climb = Climb(problem, make_rule("auto", model), start)
    reason = climb.run(TOL, MOST_STEPS)
    _log_det(climb.point.params["covariances"][0] / np.outer(scale, scale))
    if reason is not Reason.CONVERGED:
        raise InputError("so many cells are missing that the saturated model does not converge")
    return climb.point.log_likelihood


def _log_det(correlations: Array) -> float:
    values = np.linalg.eigvalsh(correlations)
    if not values[0] > SINGULAR:
        raise InputError("the columns are collinear, or too few rows have them all")
    return math.fsum(np.log(values))
