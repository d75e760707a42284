"""The leading eigenvectors of a matrix that is too large to build."""

from collections.abc import Callable

import numpy as np

from latentia.core.tree import Array


def leading(
    times: Callable[[Array], Array], shape: tuple[int, ...], count: int, n_steps: int
) -> tuple[Array, Array]:
    """Values (…, count) and vectors (…, count, d), largest first, by subspace iteration.

    `times` multiplies lines of `shape` (…, probes, d) by the matrix, which is positive
    semi-definite. With as many probes as its rank, the answer is exact.
    """
    image = times(np.random.default_rng(0).standard_normal(shape[-2:]) + np.zeros(shape))
    for _ in range(n_steps):
        basis = np.linalg.qr(image.swapaxes(-1, -2))[0]
        image = times(basis.swapaxes(-1, -2))
    values, vectors = np.linalg.eigh(image @ basis)
    largest = slice(None, -count - 1, -1)
    return np.maximum(values[..., largest], 0), (basis @ vectors[..., largest]).swapaxes(-1, -2)
