"""Several Gaussian responses on the same predictors, with correlated residuals.

A batch's columns are the responses. The parameters are "coefficients", of shape (components,
responses, 1 + predictors), and the residuals' "covariances" and "whiteners".
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base import collapse
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.base.forms import Diagonal
from latentia.families.base.linear import Linear, LinearParameterisation
from latentia.families.base.parameterisations import JointParameterisation
from latentia.families.gaussian.family import GaussianFamily
from latentia.kernels.gaussian import HALF_LOG_TWO_PI

N_SWEEPS = 3  # over the responses, where constraints tie their coefficients together


@dataclass(frozen=True)
class VectorRegression(Family):
    equations: tuple[Linear, ...]
    noise: GaussianFamily

    @property
    def _free(self) -> Linear:
        return Linear(self.equations[0].reach)

    @property
    def rows_needed(self) -> int:
        return self._free.size + len(self.equations)

    @property
    def cell_cost(self) -> float:
        d, size = len(self.equations), self._free.size
        return d * (6 + 0.3 * size + 0.3 * d) + 0.02 * size**2

    @property
    def step_cost(self) -> float:
        return self.noise.step_cost + 600 + 20.0 * len(self.equations) * self._free.size**2

    @property
    def start_kinds(self) -> tuple[str, ...]:
        return "few_rows", "random"

    def n_parameters(self, n_components: int) -> int:
        of_noise = self.noise.structure.n_parameters(n_components, len(self.equations))
        return of_noise + sum(own.n_parameters(n_components) for own in self.equations)

    def unfixed(self) -> Self:
        return replace(self, equations=(self._free,) * len(self.equations))

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        shapes = self.noise.shapes(n_components, n_columns)
        return {"coefficients": (*shapes.pop("means"), self._free.size), **shapes}

    def predictor(self, params: Tree, batch: Batch) -> Array:
        """(…, components, responses, rows)"""
        return self._free.predict(params["coefficients"], batch.predictors)

    def completed(self, params: Tree, batch: Batch) -> tuple[Array, list[tuple[Array, Array]]]:
        """The residuals, with each missing one at its mean given the row's others.

        Also, for each pattern of missing cells, its rows and those cells' covariance.
        """
        residuals, unseen = batch.values - self.predictor(params, batch), []
        precisions = params["whiteners"].mT @ params["whiteners"]
        for lacks, rows in () if batch.complete else batch.derived(_patterns):
            among = np.s_[..., lacks[:, None], lacks]
            covariance = np.zeros(precisions.shape)
            covariance[among] = np.linalg.inv(precisions[among])
            own = np.nan_to_num(residuals[..., rows])
            residuals[..., rows] = own - covariance @ precisions @ own
            unseen.append((rows, covariance))
        return residuals, unseen

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        residuals, unseen = self.completed(params, batch)
        white = params["whiteners"] @ residuals
        densities = self.noise.log_peak(params)[..., None] - np.square(white).sum(axis=-2) / 2
        for (lacks, _), (rows, covariance) in zip(batch.derived(_patterns), unseen, strict=True):
            logs = np.linalg.slogdet(covariance[..., lacks[:, None], lacks])[1]
            densities[..., rows] += logs[..., None] / 2 + len(lacks) * HALF_LOG_TWO_PI

        def accumulate(r: Array) -> Tree:
            # A row with no response would only slow EM down.
            seen = r if batch.complete else r * ~np.isnan(batch.values).all(axis=0)
            weighted = residuals * seen[..., None, :]
            scatter = weighted @ residuals.mT
            for rows, covariance in unseen:
                scatter += seen[..., rows].sum(axis=-1)[..., None, None] * covariance
            information = self._free.moments(batch.predictors, seen, seen)["information"]
            sums = weighted.sum(axis=-1, keepdims=True)
            return {
                "count": r.sum(axis=-1),
                "rows": information[..., 0, 0],
                "information": information,
                "gradient": np.concatenate([sums, weighted @ batch.predictors.T], axis=-1),
                "scatter": self.noise.structure.pool(scatter),
            }

        return Evaluation(densities, accumulate)

    def _moved(self, statistics: Tree, shift: Array) -> Tree:
        """The statistics once the coefficients have moved by `shift`."""
        gradient = statistics["gradient"] - shift @ statistics["information"]
        explained = self.noise.structure.pool(shift @ (gradient + statistics["gradient"]).mT)
        scatter = statistics["scatter"] - (explained + explained.mT) / 2
        return statistics | {"gradient": gradient, "scatter": scatter}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        return self._moved(statistics, anchor["coefficients"] - params["coefficients"])

    def _step(self, statistics: Tree, params: Tree) -> Array:
        """Least squares. Under constraints it is generalised, for one response at a time."""
        gradient, information = statistics["gradient"], statistics["information"]
        if all(own.bases is None for own in self.equations):
            return self._free.step(
                {"gradient": gradient, "information": information[..., None, :, :]}
            )
        step = np.zeros(gradient.shape)
        for j, equation in N_SWEEPS * list(enumerate(self.equations)):
            left = statistics | {"gradient": gradient - step @ information}
            own, whiteners = _of_one_response(left, params, j)
            step[..., j, :] += equation.step(own, whiteners**2)
        return step

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self._step(statistics, params)
        rows = self.noise.structure.pool(statistics["rows"][..., None, None]) + LEAST_COUNT
        before = self.noise.form.diagonal(statistics["scatter"] / rows)
        spreads = self._moved(statistics, step)["scatter"] / rows
        before = np.maximum(before, self.noise.form.diagonal(spreads))
        return {"coefficients": params["coefficients"] + step, **self.noise.clip(spreads, before)}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        y, stack = batch.filled(), responsibilities.shape[:-1]
        coefficients = np.zeros((*stack, len(y), self._free.size))
        coefficients[..., 0] = y[:, : batch.n_rows].mean(axis=1)
        settled = [own.settled(coefficients[..., j, :]) for j, own in enumerate(self.equations)]
        variances = np.maximum(y[:, : batch.n_rows].var(axis=1), self.noise.floor)
        whiteners = np.zeros((*stack, 1, 1)) + np.diag(variances**-0.5)
        params = {"coefficients": np.stack(settled, axis=-2), "whiteners": whiteners}
        return self.m_step(self.evaluate(params, batch).accumulate(responsibilities), params)

    def parameterisation(self, params: Tree) -> Parameterisation:
        each = [_OfOneResponse(own, j, params) for j, own in enumerate(self.equations)]
        return _AllResponses([*each, self.noise.covariance_parameterisation(params)])

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """The residuals of one regression, their sizes, and the responses themselves."""
        pooled = self.unfixed().estimate(batch, batch.weights[:1])
        left = pooled["whiteners"][0] @ self.completed(pooled, batch)[0][0]
        yield left
        yield standardised(np.linalg.norm(left, axis=0)[None], batch)
        yield standardised(batch.filled(), batch)

    def duplicates(self, params: Tree) -> Pairs:
        coefficients = params["coefficients"]
        variances = self.noise.form.diagonal(params["covariances"]).repeat(self._free.size, axis=1)
        flat = {"means": coefficients.reshape(len(coefficients), -1), "covariances": variances}
        of_noise = params | {"means": coefficients[..., 0]}
        return collapse.duplicates(Diagonal(), flat) & self.noise.duplicates(of_noise)

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        return self.noise.degeneracy(params, shares, n_rows, self.rows_needed).spurious_gain


def _patterns(batch: Batch) -> list[tuple[Array, Array]]:
    """Each set of responses that some rows lack, with those rows."""
    lacking = np.isnan(batch.values.T)
    rows = np.flatnonzero(lacking.any(axis=1))
    patterns, which = np.unique(lacking[rows], axis=0, return_inverse=True)
    return [(np.flatnonzero(own), rows[which == i]) for i, own in enumerate(patterns)]


def _of_one_response(statistics: Tree, params: Tree, j: int) -> tuple[Tree, Array]:
    """Its regression's statistics and its whitener, given the other responses' residuals."""
    precisions = np.vecmat(params["whiteners"][..., j], params["whiteners"])
    gradient = np.vecmat(precisions / precisions[..., j, None], statistics["gradient"])
    own = {"gradient": gradient, "information": statistics["information"]}
    return own, np.sqrt(precisions[..., j, None])


class _OfOneResponse(LinearParameterisation):
    def __init__(self, linear: Linear, j: int, origin: Tree) -> None:
        units = np.sqrt(origin["covariances"][:, j, j, None])
        super().__init__(linear, origin["coefficients"][:, j], str(j), units)
        self._j = j

    def free(self, params: Tree) -> Array:
        return super().free({self._name: params["coefficients"][:, self._j]})

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        own, whiteners = _of_one_response(statistics, params, self._j)
        return super().slope({"whiteners": whiteners}, own)


class _AllResponses(JointParameterisation):
    """Each response's coefficients come under its number, and are put together here."""

    def __init__(self, members: list[Parameterisation]) -> None:
        super().__init__(("", own) for own in members)

    def params(self, free: Array, near: Array | None = None) -> Tree:
        params = super().params(free, near)
        each = [params.pop(str(j)) for j in range(len(self._members) - 1)]
        return params | {"coefficients": np.stack(each, axis=1)}
