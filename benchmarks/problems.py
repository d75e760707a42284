"""Generated mixtures, and starts for them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
OVERLAPPING, SEPARATED = 2.0, 6.0  # men's and women's heights are about 2 apart


class Shape(NamedTuple):
    n: int
    d: int
    k: int

    def __str__(self) -> str:
        return f"{self.n:,} × {self.d}, K={self.k}"


class Start(NamedTuple):
    """In scikit-learn's shapes."""

    weights: Array
    means: Array
    covariances: Array
    kind: str = "full"

    @property
    def precisions(self) -> Array:
        matrices = self.kind in ("full", "tied")
        return np.linalg.inv(self.covariances) if matrices else 1 / self.covariances


def mixture(shape: Shape, separation: float, seed: int = 0) -> Array:
    """Groups of unequal size and shape, each `separation` deviations from its nearest neighbour."""
    n, d, k = shape
    rng = np.random.default_rng([seed, *shape])
    means = np.zeros((1, d))
    while len(means) < k:
        direction = rng.normal(size=d)
        mean = rng.choice(means) + separation * direction / np.linalg.norm(direction)
        if np.linalg.norm(means - mean, axis=1).min() > 0.999 * separation:
            means = np.vstack([means, mean])
    shares = rng.uniform(1, 2, k)
    labels = rng.choice(k, n, p=shares / shares.sum())
    x = rng.normal(size=(n, d))
    for j, mean in enumerate(means):
        axes = np.linalg.qr(rng.normal(size=(d, d)))[0] * rng.uniform(0.85, 1.15, d)
        x[labels == j] = x[labels == j] @ axes.T + mean
    return x


def rough_start(x: Array, k: int, kind: str = "full") -> Start:
    """Rows pulled halfway to the centre, with unit variances: no component collapses from here."""
    d = x.shape[1]
    units = {
        "full": np.tile(np.eye(d), (k, 1, 1)),
        "tied": np.eye(d),
        "diag": np.ones((k, d)),
        "spherical": np.ones(k),
    }
    pull = min(0.5, 1 / np.sqrt(d))
    return Start(np.full(k, 1 / k), pull * x[:k] + (1 - pull) * x.mean(axis=0), units[kind], kind)
