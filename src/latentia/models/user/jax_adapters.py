"""A user's model that is written in JAX, as the engine sees it."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
lazy import jax

from latentia.core import tree
from latentia.core.protocols import Acceleration, Information
from latentia.core.reduce import Workers, plus
from latentia.core.tree import Array, Tree
from latentia.data.user_units import RowUnits, UnitData
from latentia.errors import ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.adapter import ANCHOR, Adapter, call
from latentia.models.user.compiled import Compiled, CompiledDensity
from latentia.models.user.information import bends_of, score_moments, symmetric_matrix
from latentia.models.user.interface import Model, defines
from latentia.models.user.jax_calls import in_jax, to_numpy
from latentia.models.user.latents import latent_of
from latentia.models.user.parameterisation import ExactParameterisation, FreeLayout, Trial

NO_GRADIENT = (
    "{} is finite, and its gradient is not. Both branches of a jax.numpy.where must have finite "
    "gradients, and a square root has none at 0. Replace any NaN in the data before it meets a "
    "parameter, as jax.numpy.nan_to_num does, and then mask its term."
)


@dataclass(frozen=True)
class JaxAdapter(Adapter):
    """The user's own steps run as they are, in float64."""

    def start(self, given: Any, rng: np.random.Generator) -> Tree:
        with in_jax():
            return super().start(given, rng)

    def e_step(self, params: Tree, batch: Any) -> tuple[Tree, Any]:
        with in_jax():
            statistics, log_likelihood = super().e_step(params, batch)
        return to_numpy(statistics), log_likelihood

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        with in_jax():
            return to_numpy(super().m_step(statistics, params))


class CompiledQ:
    def __init__(self, model: Model, layout: FreeLayout) -> None:
        self._model, self.layout = model, layout
        self.value = jax.jit(self._value)
        self.slopes = jax.jit(
            lambda *at: (jax.grad(self._value)(*at), -jax.hessian(self._value)(*at))
        )

    def __reduce__(self) -> Any:
        return CompiledQ, (self._model, self.layout)

    def _value(self, free: Any, statistics: Any) -> Any:
        if np.ndim(value := self._model.q(self.layout.unpacked(free), statistics)):
            raise ModelError(f"q must return one total, not an array of shape {np.shape(value)}.")
        return value


@dataclass(frozen=True, kw_only=True)
class QAdapter(JaxAdapter):
    """Its `q` is compiled, and differentiated automatically."""

    compiled: CompiledQ

    @property
    def acceleration(self) -> Acceleration:
        return Acceleration.PARAMETERS

    def pass_cost(self, n_parameters: int) -> float:
        return super().pass_cost(1)

    def q(self, params: Tree, statistics: Tree, anchor: Any = None, data: Any = None) -> float:
        with in_jax():
            return float(self.compiled.value(self.compiled.layout.packed(params), statistics))

    def coordinates(self, params: Tree, names: Collection[str]) -> ExactParameterisation:
        return ExactParameterisation(self.compiled.layout, params, names, self._slopes)

    def _slopes(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        with in_jax():
            gradient, bends = self.compiled.slopes(self.compiled.layout.packed(params), statistics)
        if not np.isfinite(gradient := np.asarray(gradient)).all():
            raise ModelError(NO_GRADIENT.format("q"))
        return gradient, np.asarray(bends)


@dataclass(frozen=True, kw_only=True)
class JointAdapter(JaxAdapter):
    """It keeps no posterior. Its statistics are sums of the units' scores and their products."""

    compiled: Compiled
    remembers: bool = True
    """Whether each E-step looks for the posteriors' peaks where the last found them."""
    is_scoring: bool = True
    """Whether the scores' products stand for Q's curvature, which costs far more."""

    @property
    def acceleration(self) -> Acceleration:
        if defines(self.user, "m_step"):
            return Acceleration.PARAMETERS
        return Acceleration.SCORES if self.is_scoring else Acceleration.GRADIENT

    def pass_cost(self, n_parameters: int) -> float:
        return super().pass_cost(n_parameters // 20)

    def forgetful(self) -> Self:
        return replace(self, remembers=False)

    def _density(self, params: Tree, batch: Any) -> CompiledDensity:
        return self.compiled.density(params, RowUnits.of(batch), self.remembers)

    def posterior(self, params: Tree, batch: Any) -> Posterior:
        return self._posterior(self._density(params, batch))

    def _posterior(self, density: CompiledDensity) -> Posterior:
        return latent_of(self.user).posterior(density)

    def _fold(self, task: Callable[[Any], Any], combine: Callable[[Any, Any], Any] = plus) -> Any:
        assert self.passes
        return self.passes.fold(task, combine)

    def e_step(self, params: Tree, batch: Any) -> tuple[Tree, Any]:
        found = call(lambda own, _: self._sums(own, batch, own), params, None)
        if found is None or not math.isfinite(found[1]):
            return {}, math.nan if found is None or found[1] > 0 else found[1]
        if not np.isfinite(found[0]["gradient"]).all():
            if isinstance(params, Trial):
                return {}, math.nan
            raise ModelError(NO_GRADIENT.format("log_joint"))
        return cast(tuple[Tree, Any], found)

    def _sums(self, params: Tree, batch: Any, anchor: Tree) -> tuple[dict[str, Any], float]:
        """The scores at `params`, under the posterior at `anchor`, and the log-likelihood there."""
        posterior = self._posterior(density := self._density(anchor, batch))
        units = density.units
        if not math.isfinite(log_likelihood := float(units.total(posterior.row_scores))):
            return {}, log_likelihood
        scores = (density if params is anchor else self._density(params, batch)).scores(posterior)
        sums: dict[str, Any] = {"gradient": units.total(scores), "products": units.products(scores)}
        sums["count"] = np.float64(units.total(np.ones(len(scores))))
        if defines(self.user, "m_step"):
            sums["parts"] = [(units.data, posterior)]
        return sums, log_likelihood

    def log_likelihood(self, params: Tree, _: Tree | None = None) -> float:
        def of_batch(batch: Any) -> float:
            return float(RowUnits.of(batch).total(self.score_rows(params, batch)))

        return float(self._fold(of_batch))

    def q(self, params: Tree, statistics: Tree, anchor: Any = None, data: Any = None) -> float:
        def of_batch(batch: Any) -> float:
            posterior = self.posterior(tree.branch(statistics, ANCHOR), batch)
            return self._density(params, batch).expected(posterior)

        return float(self._fold(of_batch))

    def coordinates(self, params: Tree, names: Collection[str]) -> ExactParameterisation:
        return ExactParameterisation(self.compiled.layout, params, names, self._slopes)

    def parameterisation(
        self, params: Tree, statistics: Tree | None = None
    ) -> ExactParameterisation:
        return self.coordinates(params, list(params))

    def _slopes(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        anchor = tree.branch(statistics, ANCHOR)
        if not np.array_equal(tree.flatten(anchor), tree.flatten(params)):
            statistics = self._fold(lambda batch: self._sums(params, batch, anchor)[0], tree.add)
        curvatures = statistics["products"] if self.is_scoring else self._curvatures(params)
        return statistics["gradient"], curvatures

    def _over_rows(
        self, params: Tree, task: Callable[[CompiledDensity, Posterior], Array]
    ) -> Array:
        def of_batch(batch: Any) -> Array:
            return task(density := self._density(params, batch), self._posterior(density))

        return np.asarray(self._fold(of_batch))

    def _curvatures(self, params: Tree) -> Array:
        """The complete data's information."""
        return symmetric_matrix(
            lambda axes: self._over_rows(params, partial(bends_of, axes=axes)),
            self._pattern(params),
        )

    def information(self, params: Tree, workers: Workers) -> Information:
        threaded = self.by_passes(workers=workers)
        complete = threaded._curvatures(params)
        variance, products = threaded._over_rows(params, score_moments)

        def slopes(params: Tree, statistics: Tree) -> tuple[Array, Array]:
            return self._slopes(params, statistics)[0], complete

        coordinates = ExactParameterisation(self.compiled.layout, params, list(params), slopes)
        coordinates.rotate(complete)
        return Information(coordinates, *map(coordinates.turned, (complete - variance, products)))

    def _pattern(self, params: Tree) -> Array:
        """Which parameters meet in Q, as far as one tile of rows from all over shows."""
        size, tile_rows = self.compiled.layout.size, self.compiled.tile_rows
        if not (isinstance(self.data, UnitData) and tile_rows and size > 10):
            return np.ones((size, size), bool)
        density = self._density(params, self.data.sample(min(tile_rows, self.data.n_rows)).batch(0))
        posterior = self._posterior(density)
        points = latent_of(self.user).one_of_each(posterior)
        return np.asarray(bends_of(density, points, np.eye(size)) != 0)
