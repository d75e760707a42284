"""The kinds of hidden variable in a `JointModel`, and the posterior of each."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.whole import count_rows
from latentia.engine.settings import check_number
from latentia.errors import ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.laplace import laplace

type LogJoint = Callable[[Any], Any]
NEGLIGIBLE = 1e-30
NODES = {1: (16, 32, 64, 128), 2: (8, 14, 24, 40), 3: (5, 8, 12, 18)}  # on each axis, by level
DRAWS = (32, 128, 512, 2048, 8192)
MOST_CELLS = 100_000_000
TAIL = 12  # degrees of freedom of the draws, whose tails must be heavier than the posterior's


def _one_per_row(values: Any, n_rows: int | None = None) -> Array:
    array = np.asarray(values, float)
    if array.ndim != 1 or n_rows not in (None, len(array)):
        raise ModelError(f"log_joint must return one value for each row, not shape {array.shape}.")
    return array


def _weigh(points: Any, log_terms: Array) -> Posterior:
    top = log_terms.max(axis=0)
    weights = np.exp(log_terms - top)
    weights[weights < NEGLIGIBLE] = 0
    mass = weights.sum(axis=0)
    return Posterior(points, weights / mass, top + np.log(mass))


@dataclass(frozen=True)
class Discrete:
    """A `JointModel`'s hidden variable z, which is one of 0, 1, …, `n_values` - 1.

    Parameters
    ----------
    n_values : int
        The number of values, such as a mixture's components.
    """

    n_values: int

    def __post_init__(self) -> None:
        check_number("The number of values", self.n_values, 1)

    def posterior(self, log_joint: LogJoint, data: Any) -> Posterior:
        """Each row's exact posterior, by summing over the values of z.

        Parameters
        ----------
        log_joint : callable
            From a value of z to log p(x, z), of shape (n_rows,).
        data : object
            Not used.

        Returns
        -------
        Posterior
        """
        values = range(self.n_values)
        return _weigh(values, np.array([_one_per_row(log_joint(z)) for z in values]))


@dataclass(frozen=True)
class Continuous:
    """A `JointModel`'s hidden variable z, which is real, with a smooth posterior of one peak.

    It is integrated about each row's own peak: by Gauss-Hermite quadrature in up to three
    dimensions, and above that by importance sampling.

    Parameters
    ----------
    dim : int
        The length of each row's z.
    level : int
        How fine the integration is at first: from 0 to 3, or to 4 when sampling. A fit raises it as
        far as it needs.
    n_rows : int or None
        How many z there are, if not one for each row of the data.
    """

    dim: int = 1
    level: int = 0
    n_rows: int | None = None

    def __post_init__(self) -> None:
        check_number("dim", self.dim, 1)

    @property
    def is_random(self) -> bool:
        """Whether z is integrated by sampling, and not by quadrature."""
        return self.dim not in NODES

    def finer(self, n_rows: int) -> Continuous | None:
        """The same variable at the next `level`.

        Parameters
        ----------
        n_rows : int
            The number of rows to integrate.

        Returns
        -------
        Continuous or None
            None if there is no finer level, or it would take too much memory.
        """
        sizes = DRAWS if self.is_random else [nodes**self.dim for nodes in NODES[self.dim]]
        if self.level + 1 < len(sizes) and sizes[self.level + 1] * n_rows * self.dim <= MOST_CELLS:
            return replace(self, level=self.level + 1)
        return None

    def posterior(self, log_joint: LogJoint, data: Any) -> Posterior:
        """Each row's posterior, as weights on quadrature nodes or on draws.

        Parameters
        ----------
        log_joint : callable
            From z, of shape (n_rows,) or (n_rows, dim), to log p(x, z), of shape (n_rows,).
        data : object
            Used only to count the rows.

        Returns
        -------
        Posterior
        """
        if (n_rows := self.n_rows or count_rows(data)) is None:
            raise ModelError("Cannot tell how many rows the data has. Give lt.Continuous n_rows.")

        def height(z: Array) -> Array:
            values = _one_per_row(log_joint(z[:, 0] if self.dim == 1 else z), n_rows)
            return np.where(np.isnan(values), -np.inf, values)

        modes, roots = laplace(height, n_rows, self.dim)
        standard, log_weights = self._draws(n_rows) if self.is_random else self._nodes()
        points = modes + np.einsum("rij,prj->pri", roots, standard)
        log_terms = (
            np.array([height(z) for z in points]) + log_weights + np.linalg.slogdet(roots)[1]
        )
        return _weigh(points[..., 0] if self.dim == 1 else points, log_terms)

    def _nodes(self) -> tuple[Array, Array]:
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES[self.dim][self.level])
        logs = reduce(np.add.outer, [np.log(weights) + nodes**2 / 2] * self.dim)
        return np.array(list(product(nodes, repeat=self.dim)))[:, None], logs.reshape(-1, 1)

    def _draws(self, n_rows: int) -> tuple[Array, Array]:
        """Student's t in mirrored pairs. They are the same at every step, so ℓ is smooth."""
        rng, count, dim = np.random.default_rng(self.level), DRAWS[self.level], self.dim
        half = rng.standard_normal((count // 2, n_rows, dim))
        half /= np.sqrt(rng.chisquare(TAIL, (count // 2, n_rows, 1)) / TAIL)
        draws, power = np.concatenate([half, -half]), (TAIL + dim) / 2
        constant = math.lgamma(power) - math.lgamma(TAIL / 2) - dim / 2 * math.log(TAIL * math.pi)
        log_densities = constant - power * np.log1p(np.vecdot(draws, draws) / TAIL)
        return draws, -log_densities - math.log(count)


def sampling_error(posterior: Posterior) -> float:
    """The Monte Carlo standard error of the log-likelihood, from the spread of the pairs."""
    pairs = np.add(*np.split(posterior.weights, 2))
    return float(np.sqrt(len(pairs) * pairs.var(axis=0, ddof=1).sum()))
