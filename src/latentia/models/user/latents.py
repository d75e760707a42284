"""The kinds of hidden variable in a `JointModel`, and the posterior of each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any, cast

import numpy as np

from latentia.core.tree import Array
from latentia.data.user_units import RowUnits
from latentia.engine.settings import check_number
from latentia.errors import Infeasible, InputError, ModelError
from latentia.inference.posterior import Posterior
from latentia.models.user.density import Density
from latentia.models.user.laplace import Peaks, laplace

type LogJoint = Callable[[Any], Any]
NEGLIGIBLE = 1e-30
EXACTLY, ROUGHLY = 2e-3, 0.05  # how near its peak a row's nodes are centred, in widths
NODES = {1: (11, 18, 32, 64, 128), 2: (8, 14, 24, 40), 3: (5, 8, 12, 18)}  # on each axis, by level
DRAWS = (32, 128, 512, 2048, 8192)
MOST_CELLS = 100_000_000
TAIL = 12  # degrees of freedom of the draws, whose tails must be heavier than the posterior's


def _as_density(log_joint: LogJoint, data: Any) -> Density:
    return log_joint if isinstance(log_joint, Density) else Density(log_joint, RowUnits.of(data))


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
        return _weigh(values, np.array(list(map(_as_density(log_joint, data), values))))

    def _examples(self, n_rows: int) -> list[Any]:
        return list(range(self.n_values))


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
        How fine the integration is at first: from 0 to 3, or to 4 in one dimension or when
        sampling. A fit raises it as far as it needs.
    n_rows : int or None
        How many z there are, if not one for each row of the data.
    """

    dim: int = 1
    level: int = 0
    n_rows: int | None = None

    def __post_init__(self) -> None:
        check_number("dim", self.dim, 1)
        check_number("level", self.level, 0)
        if self.level >= len(self._sizes):
            raise InputError(f"level must be at most {len(self._sizes) - 1}, not {self.level}.")

    @property
    def is_random(self) -> bool:
        """Whether z is integrated by sampling, and not by quadrature."""
        return self.dim not in NODES

    @property
    def _sizes(self) -> Sequence[int]:
        return DRAWS if self.is_random else [nodes**self.dim for nodes in NODES[self.dim]]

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
        sizes = self._sizes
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
        return _weigh(*self._terms(_as_density(log_joint, data)))

    def _terms(self, density: Density) -> tuple[Array, Array]:
        """The points, and the logs of their terms in each row's integral."""
        if (n_rows := self.n_rows or density.units.n_units) is None:
            raise ModelError("Cannot tell how many rows the data has. Give lt.Continuous n_rows.")
        modes, roots = self._peaks(density, n_rows)
        standard, log_weights = self._draws(n_rows) if self.is_random else self._nodes()
        points = modes + np.einsum("rij,prj->pri", roots, standard)
        log_volumes = np.log(roots.diagonal(0, 1, 2)).sum(axis=1)
        log_terms = np.array(list(map(density.height, points))) + log_weights + log_volumes
        return points[..., 0] if self.dim == 1 else points, log_terms

    def _peaks(self, density: Density, n_rows: int) -> Peaks:
        memo = {} if density.memo is None else density.memo
        # Differences of the gradient need nodes that move smoothly, and so do random draws.
        close = EXACTLY if density.memo is None or self.is_random else ROUGHLY
        if known := memo.get(density.choice):
            peaks, is_finite = laplace(density.slopes, known[0], close)
        if not known or (is_finite < known[1]).any():
            peaks, is_finite = laplace(density.slopes, Peaks.standard(n_rows, self.dim), close)
        # Beside a discrete part, a row may well be impossible for some of its values.
        if density.choice is None and not is_finite.all():
            raise Infeasible(
                f"log_joint is not finite at z = 0 in row {is_finite.argmin()}. A continuous z "
                "must range over all real numbers: write a positive one as exp(z)."
            )
        memo[density.choice] = peaks, is_finite
        return peaks

    def _examples(self, n_rows: int) -> list[Any]:
        z = np.tile(np.random.default_rng(0).normal(size=self.dim), (n_rows, 1))
        return [z if self.dim > 1 else z[:, 0]]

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


@dataclass(frozen=True)
class Latent:
    """A hidden variable with a discrete part, a continuous one, or both. With both, z is a pair."""

    discrete: Discrete | None
    continuous: Continuous | None

    @property
    def n_values(self) -> int:
        return self.discrete.n_values if self.discrete else 1

    @property
    def is_random(self) -> bool:
        return bool(self.continuous and self.continuous.is_random)

    @property
    def n_rows(self) -> int | None:
        return self.continuous.n_rows if self.continuous else None

    @property
    def n_points(self) -> int:
        return self.n_values * (
            self.continuous._sizes[self.continuous.level] if self.continuous else 1
        )

    def posterior(self, density: Density) -> Posterior:
        if not (self.discrete and self.continuous):
            return cast(Discrete, self.discrete or self.continuous).posterior(density, None)
        each = [self.continuous._terms(density.given(k)) for k in range(self.n_values)]
        points = [(k, z) for k, (own, _) in enumerate(each) for z in own]
        return _weigh(points, np.concatenate([terms for _, terms in each]))

    def finer(self, n_rows: int) -> Latent | None:
        finer = self.continuous and self.continuous.finer(n_rows * self.n_values)
        return replace(self, continuous=finer) if finer else None

    def examples(self, n_rows: int) -> list[Any]:
        """A few values of z, each the same in all rows."""
        parts = [own._examples(n_rows) for own in (self.discrete, self.continuous) if own]
        return list(product(*parts)) if parts[1:] else parts[0]

    def one_of_each(self, posterior: Posterior) -> Posterior:
        """A point near the peak for each discrete value, with its weights."""
        each = len(posterior.points) // self.n_values
        chosen = slice(each // 2, None, each)
        return replace(
            posterior, points=posterior.points[chosen], weights=posterior.weights[chosen]
        )

    def sampling_variance(self, posterior: Posterior) -> float:
        """That of the log-likelihood under Monte Carlo, from the spread of the mirrored pairs."""
        weights = posterior.weights
        pairs = weights.reshape(self.n_values, 2, -1, weights.shape[1]).sum(axis=(0, 1))
        return float(len(pairs) * pairs.var(axis=0, ddof=1).sum())


def latent_of(model: Any) -> Latent:
    match getattr(model, "latent", None):
        case Latent() as latent:
            return latent
        case Discrete() as discrete:
            return Latent(discrete, None)
        case Continuous() as continuous:
            return Latent(None, continuous)
        case (Discrete() as discrete, Continuous() as continuous):
            return Latent(discrete, continuous)
    raise ModelError(
        f"{type(model).__name__} needs latent = lt.Discrete(k) or lt.Continuous(dim), or a tuple "
        "of both in that order."
    )
