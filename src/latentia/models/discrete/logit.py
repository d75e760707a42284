"""Probabilities that follow covariates, by a multinomial logit."""

from dataclasses import dataclass

import numpy as np

from latentia.core import tree
from latentia.core.protocols import Parameterisation, Prior
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch, Role, aligned
from latentia.families.base.linear import Linear, LinearParameterisation, safe_length
from latentia.families.base.parameterisations import JointParameterisation, moved_quadratic
from latentia.kernels import logit


@dataclass(frozen=True)
class MultinomialLogit:
    """Its leaves start with `prefix`. Its "coefficients" are (…, outcomes, 1 + covariates).

    The M-step takes each outcome's Newton step alone. Twice its own curvature bounds the whole
    matrix, so the steps together still go up.
    """

    linear: Linear
    prefix: str
    role: Role = "covariates"

    @property
    def name(self) -> str:
        return self.prefix + "coefficients"

    def probabilities(self, params: Tree, x: Array) -> tuple[Array, Array]:
        """Their logarithms, and then themselves, both (…, outcomes, rows)."""
        logs = self.linear.predict(params[self.name], x)
        logs -= logs.max(axis=-2, keepdims=True)
        shares = np.exp(np.maximum(logs, -600))
        mass = shares.sum(axis=-2, keepdims=True)
        return np.subtract(logs, np.log(mass), out=logs), np.divide(shares, mass, out=shares)

    def chances(self, params: Tree, x: Array, least: float) -> Array | None:
        """The probabilities alone, for a batch's `x`. None if any is below `least`."""
        coefficients = params[self.name]
        lines = np.array(coefficients, order="C").reshape(-1, *coefficients.shape[-2:])
        out = aligned(lines.shape[0] * lines.shape[1], x.shape[1])
        are_large = logit.chances(lines, x, least, out)
        return out.reshape(*coefficients.shape[:-1], -1) if are_large else None

    def statistics(self, x: Array, counts: Array, probabilities: Array) -> Tree:
        """From the expected `counts` of each outcome in each row."""
        lines = [own.reshape(-1, x.shape[1]) for own in (counts, probabilities)]
        residuals, curvatures = aligned(*lines[0].shape), aligned(*lines[0].shape)
        logit.residuals(lines[0], lines[1], counts.shape[-2], residuals, curvatures)
        return self.moments(x, residuals, curvatures.reshape(counts.shape))

    def moments(self, x: Array, residuals: Array, curvatures: Array) -> Tree:
        return tree.prefixed(self.linear.moments(x, residuals, curvatures), self.prefix)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        step = self.linear.step(tree.branch(statistics, self.prefix))
        # Only differences between outcomes matter, and a remote one must not slow the others.
        step *= np.minimum(1, 10 / (np.abs(step).max(axis=-1, keepdims=True) + 1e-300))
        change = self.linear.largest_change(step)
        length = safe_length(np.sort(change)[..., -2:].sum(axis=-1))
        return {self.name: params[self.name] + length[..., None, None] * step}

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        own, shift = tree.branch(statistics, self.prefix), anchor[self.name] - params[self.name]
        return tree.prefixed(moved_quadratic(own, shift), self.prefix)

    def parameterisation(self, params: Tree, reference: Array) -> Parameterisation:
        inner = _AgainstReference(self.linear, params[self.name], reference)
        return JointParameterisation([(self.prefix, inner)])

    def constant(self, probabilities: Array) -> Tree:
        """The coefficients that give about these probabilities in every row."""
        coefficients = np.zeros((*probabilities.shape, self.linear.size))
        coefficients[..., 0] = np.log(np.maximum(probabilities, 1e-6))
        return {self.name: coefficients}

    def prior(self, n_rows: float, sample: Batch) -> Prior:
        """For each outcome, `n_rows` of its own whose covariates are spread like `sample`'s."""
        weights, x = sample.weights[0] * (n_rows / sample.weights.sum()), sample.roles[self.role]

        def prior(params: Tree) -> tuple[Tree, Array]:
            logs, shares = self.probabilities(params, x)
            statistics = self.statistics(x, 0 * logs + weights, shares)
            values = ((logs + np.log(logs.shape[-2])) @ weights).sum(axis=-1)
            return statistics, values

        return prior


class _AgainstReference:
    """Coefficients less those of a reference outcome: one for each logit, if there are several."""

    def __init__(self, linear: Linear, origin: Array, reference: Array) -> None:
        self._shape = origin.shape
        self._reference = np.reshape(reference, (*origin.shape[:-2], 1, 1))
        is_free = np.arange(origin.shape[-2]) != self._reference[..., 0]
        bases = is_free.reshape(-1, 1, 1) * np.eye(linear.size)
        self._lines = LinearParameterisation(
            Linear(linear.reach, bases=bases), self._relative(origin), "coefficients"
        )
        self.unit_free = self._lines.unit_free

    def _relative(self, coefficients: Array) -> Array:
        relative = coefficients - np.take_along_axis(coefficients, self._reference, axis=-2)
        return np.asarray(relative.reshape(-1, self._shape[-1]))

    def free(self, params: Tree) -> Array:
        return self._lines.free({"coefficients": self._relative(params["coefficients"])})

    def params(self, free: Array, near: Array | None = None) -> Tree:
        return {"coefficients": self._lines.params(free)["coefficients"].reshape(self._shape)}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        rank = len(self._shape) - 1
        return self._lines.slope(
            {}, {n: v.reshape(-1, *v.shape[rank:]) for n, v in statistics.items()}
        )
