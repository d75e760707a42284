"""The two forms in which a covariance is stored: as a matrix, or as its diagonal alone.

Each is the same small algebra, so that the Gaussian family is written once. A whitener W has
WᵀW equal to the precision, and is lower triangular. All operations broadcast over leading axes.
"""

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import padded
from latentia.errors import Infeasible
from latentia.kernels import diagonal
from latentia.kernels import gaussian as kernels

NEGLIGIBLE = 1e-17  # of a component's largest responsibility: less is lost in the sums' rounding
MANY_COLUMNS, MANY_COMPONENTS = 12, 8  # from which wide rows' kernels repay their set-up
MANY_PRODUCTS = 4e6  # of one component in a batch, which repay a call of its own


class Diagonal:
    rank = 1
    moments = staticmethod(diagonal.moments)

    @staticmethod
    def log_density(
        x: Array, means: Array, whiteners: Array, out: Array, gaps: bool | None
    ) -> None:
        is_round = len(x) >= MANY_COLUMNS and bool((whiteners == whiteners[:, :1]).all())
        lines = diagonal.density_lines(whiteners, is_round)
        diagonal.distances(x, means, None if is_round else whiteners, lines, out, gaps)

    @staticmethod
    def member_moments(x: Array, means: Array, r: Array) -> tuple[Array, Array, Array]:
        """As `moments`, for complete rows and responsibilities, most of which may be negligible."""
        if len(x) < MANY_COLUMNS or len(r) < MANY_COMPONENTS:
            return diagonal.moments(x, means, r, None)
        count, sums, squares = diagonal.member_moments(x, means, r, NEGLIGIBLE * r.max(axis=1))
        return count, sums.copy(), squares.copy()

    def cells(self, d: int) -> int:
        return d

    def spread(self, values: Array) -> Array:
        """One value for each component, shaped to broadcast against covariances."""
        return values[..., None]

    def outer(self, left: Array, right: Array) -> Array:
        return left * right

    def transpose(self, matrices: Array) -> Array:
        return matrices

    def diagonal(self, matrices: Array) -> Array:
        return matrices

    def from_diagonal(self, diagonals: Array) -> Array:
        return diagonals

    def product(self, left: Array, right: Array) -> Array:
        return self.outer(left, right)

    def apply(self, matrices: Array, vectors: Array) -> Array:
        return self.outer(matrices, vectors)

    def eigenvalues(self, matrices: Array) -> Array:
        return matrices

    def inverse(self, matrices: Array) -> Array:
        return 1 / matrices

    def sandwich(self, outer: Array, inner: Array) -> Array:
        return self.outer(outer * inner, outer)

    def clip(self, covariances: Array, floors: Array) -> tuple[Array, Array]:
        """The covariances raised to their floors, and their whiteners."""
        if (covariances < floors).any():
            _refuse_negative(covariances / floors)
            covariances = np.maximum(covariances, floors)
        return covariances, 1 / np.sqrt(covariances)


class Matrix:
    rank = 2
    log_density = staticmethod(kernels.full_log_density)
    moments = staticmethod(kernels.full_moments)

    @staticmethod
    def member_moments(x: Array, means: Array, r: Array) -> tuple[Array, Array, Array]:
        """See `Diagonal.member_moments`."""
        if len(x) < 2 * MANY_COLUMNS or len(x) * x.size < MANY_PRODUCTS:
            return kernels.full_moments(x, means, r, None)

        def of_one(mean: Array, own: Array) -> tuple[Array, Array, Array]:
            members = np.flatnonzero(own > NEGLIGIBLE * own.max())
            if not 0 < 2 * len(members) < len(own):
                return kernels.full_moments(x, mean[None], own[None], None)
            weights = np.zeros((1, padded(len(members))))
            weights[0, : len(members)] = own[members]
            rows = x.take(np.resize(members, weights.size), axis=1, mode="clip")
            return kernels.full_moments(rows, mean[None], weights, None)

        each = map(of_one, means, r, strict=True)
        count, sums, scatter = map(np.concatenate, zip(*each, strict=True))
        return count, sums, scatter

    def cells(self, d: int) -> int:
        return d * (d + 1) // 2

    def spread(self, values: Array) -> Array:
        return values[..., None, None]

    def outer(self, left: Array, right: Array) -> Array:
        return left[..., :, None] * right[..., None, :]

    def transpose(self, matrices: Array) -> Array:
        return matrices.swapaxes(-1, -2)

    def diagonal(self, matrices: Array) -> Array:
        return matrices.diagonal(0, -2, -1)

    def from_diagonal(self, diagonals: Array) -> Array:
        return diagonals[..., None] * np.eye(diagonals.shape[-1])

    def product(self, left: Array, right: Array) -> Array:
        return left @ right

    def apply(self, matrices: Array, vectors: Array) -> Array:
        return (matrices @ vectors[..., None])[..., 0]

    def eigenvalues(self, matrices: Array) -> Array:
        return np.linalg.eigvalsh(matrices)

    def inverse(self, matrices: Array) -> Array:
        """The inverses of lower-triangular matrices."""
        return np.tril(np.linalg.inv(matrices))

    def sandwich(self, outer: Array, inner: Array) -> Array:
        return self.product(outer @ inner, self.transpose(outer))

    def clip(self, covariances: Array, floors: Array) -> tuple[Array, Array]:
        """In units of the floor, raising eigenvalues to 1 is the exact constrained M-step."""
        shape, d = covariances.shape, covariances.shape[-1]
        covariances, floors = covariances.reshape(-1, d, d), floors.reshape(-1, d)
        whiteners, traces = kernels.factorise(covariances, floors)
        if traces.max() > 1:
            doubtful = np.flatnonzero(traces > 1)
            units = self.outer(np.sqrt(floors[doubtful]), np.sqrt(floors[doubtful]))
            values, vectors = np.linalg.eigh(covariances[doubtful] / units)
            _refuse_negative(values)
            lift = vectors * np.sqrt(np.maximum(1 - values, 0))[:, None, :]
            lift = lift @ self.transpose(lift) * units
            covariances = covariances.copy()
            covariances[doubtful] += (lift + self.transpose(lift)) / 2
            whiteners[doubtful] = kernels.factorise(covariances[doubtful], floors[doubtful])[0]
        return covariances.reshape(shape), whiteners.reshape(shape)


def _refuse_negative(values_over_floor: Array) -> None:
    """Rounding takes a variance a little below zero. Only extrapolation takes it further."""
    least = values_over_floor.min(axis=-1) + 1e-13 * values_over_floor.max(axis=-1)
    if not least.min() > -1:
        raise Infeasible("a negative variance")


type Form = Diagonal | Matrix
