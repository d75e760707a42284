"""The prior probabilities of a mixture's components: constant, or following covariates."""

from dataclasses import dataclass, replace

import numpy as np

from latentia.core import tree
from latentia.core.errors import Infeasible
from latentia.core.protocols import Data, Parameterisation, Prior
from latentia.core.reduce import plus
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.families.base.linear import Linear, LinearParameterisation, safe_length
from latentia.families.base.parameterisations import JointParameterisation, moved_quadratic
from latentia.families.base.simplexes import Simplexes, SimplexParameterisation
from latentia.models.chain import Chain
from latentia.models.posterior import LEAST_SHARE, Weighing, shares_of

GATE = "gate."


@dataclass(frozen=True)
class ConstantShares:
    """Its parameter is "weights"."""

    fixed: Array | None = None

    def _simplex(self, size: int) -> Simplexes:
        return Simplexes(np.array([size]), LEAST_SHARE, self.fixed)

    def n_parameters(self, n_components: int) -> int:
        return self._simplex(n_components).n_parameters(1)

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Weighing:
        return Weighing(params["weights"])

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        if (counts := statistics["count"]).min() < 0:
            raise Infeasible("a negative count")  # which a prior can hide from the family
        if self.fixed is None:
            return {"weights": shares_of(counts)}
        return {"weights": self._simplex(counts.shape[-1]).from_counts(counts)}

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        return self.m_step({"count": responsibilities.sum(axis=-1)}, {})

    def parameterisation(self, params: Tree) -> Parameterisation:
        return SimplexParameterisation(
            self._simplex(len(params["weights"])), params["weights"], "weights", "count"
        )


@dataclass(frozen=True)
class Gate:
    """A multinomial logit, with "gate.coefficients". Its "weights" are only the average shares.

    The M-step takes each component's Newton step alone. Twice its own curvature bounds the whole
    matrix, so the steps together still go up.
    """

    linear: Linear
    rows: Data | None = None
    """If given, its chart keeps the average shares exact, at the cost of a pass over them."""

    def n_parameters(self, n_components: int) -> int:
        return (n_components - 1) * self.linear.size

    def log_shares(self, params: Tree, batch: Batch) -> tuple[Array, Array]:
        """With the shares themselves, both (…, components, padded rows)."""
        logs = self.linear.predict(params[GATE + "coefficients"], batch.covariates)
        logs -= logs.max(axis=-2, keepdims=True)
        shares = np.exp(np.maximum(logs, -600))
        mass = shares.sum(axis=-2, keepdims=True)
        return np.subtract(logs, np.log(mass), out=logs), np.divide(shares, mass, out=shares)

    def weigh(self, params: Tree, batch: Batch, log_densities: Array) -> Weighing:
        logs, shares = self.log_shares(params, batch)
        log_densities += logs

        def accumulate(r: Array) -> Tree:
            expected = shares * r.sum(axis=-2, keepdims=True)
            x = batch.covariates
            moments = self.linear.moments(x, r - expected, 2 * expected * (1 + 1e-15 - shares))
            return tree.prefixed(moments, GATE)

        return Weighing(np.ones(logs.shape[:-1]), accumulate)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.linear.step(tree.branch(statistics, GATE))
        # Only differences between components matter, and a remote one must not slow the others.
        step *= np.minimum(1, 10 / (np.abs(step).max(axis=-1, keepdims=True) + 1e-300))
        change = self.linear.largest_change(step)
        length = safe_length(np.sort(change)[..., -2:].sum(axis=-1))
        coefficients = params[GATE + "coefficients"] + length[..., None, None] * step
        return {GATE + "coefficients": coefficients, "weights": shares_of(statistics["count"])}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        shift = anchor[GATE + "coefficients"] - params[GATE + "coefficients"]
        return tree.prefixed(moved_quadratic(tree.branch(statistics, GATE), shift), GATE)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        counts = responsibilities.sum(axis=-1)
        params = {GATE + "coefficients": np.zeros((*counts.shape, self.linear.size))}
        params[GATE + "coefficients"][..., 0] = np.log(np.maximum(shares_of(counts), 1e-6))
        accumulate = self.weigh(params, batch, np.zeros(responsibilities.shape)).accumulate
        assert accumulate is not None
        return self.m_step({**accumulate(responsibilities), "count": counts}, params)

    def parameterisation(self, params: Tree) -> Parameterisation:
        return _GateParameterisation(self, params)

    def average(self, params: Tree) -> Tree:
        if self.rows is None:
            return {}
        gate = replace(self, rows=None)
        counts = self.rows.fold(lambda t: gate.log_shares(params, t)[1] @ t.weights[0], plus)
        return {"weights": shares_of(counts)}

    def prior(self, sample: Batch, n_rows: float) -> Prior:
        """For each component, `n_rows` of its own whose covariates are spread like `sample`'s."""
        weights = sample.weights[0] * (n_rows / sample.weights.sum())

        def prior(params: Tree) -> tuple[Tree, Array]:
            logs = np.zeros((*params["weights"].shape, len(weights)))
            accumulate = self.weigh(params, sample, logs).accumulate
            assert accumulate is not None
            return accumulate(0 * logs + weights), ((logs + np.log(logs.shape[-2])) @ weights).sum(
                axis=-1
            )

        return prior


class _GateParameterisation(JointParameterisation):
    """Coefficients less those of the largest component."""

    def __init__(self, gate: Gate, origin: Tree) -> None:
        self._gate, linear = gate, gate.linear
        self._weights, self._reference = origin["weights"], origin["weights"].argmax()
        bases = np.tile(np.eye(linear.size), (len(self._weights), 1, 1))
        bases[self._reference] = 0
        parameterisation = LinearParameterisation(
            Linear(linear.reach, bases=bases), self._relative(origin), "coefficients"
        )
        super().__init__([(GATE, parameterisation)])

    def _relative(self, params: Tree) -> Array:
        coefficients = params[GATE + "coefficients"]
        return np.asarray(coefficients - coefficients[self._reference])

    def free(self, params: Tree) -> Array:
        return super().free({GATE + "coefficients": self._relative(params)})

    def params(self, free: Array, near: Array | None = None) -> Tree:
        params = super().params(free)
        return {**params, "weights": self._weights, **self._gate.average(params)}


type Shares = ConstantShares | Gate | Chain
