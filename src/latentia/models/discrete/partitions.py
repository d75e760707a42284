"""First guesses at who belongs to which component. No one kind finds every maximum."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, aligned, stack_slices
from latentia.families.base.forms import Diagonal
from latentia.kernels import kmeans
from latentia.models.discrete.posterior import normalise

KINDS = ("kmeans", "k-means++", "random_from_data", "random")
DEFAULT_KINDS = ("kmeans", "random", "k-means++", "k-means++", "random_from_data", "k-means++")
LLOYD_MOVES = 25


def draw(
    geometries: Sequence[Array],
    block: Batch,
    n_components: int,
    count: int,
    kinds: Sequence[str],
    rows_needed: int,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Stacks of weighted responsibilities, `count` in all, of each kind and geometry."""
    # Shifting the geometries by one on each round pairs every kind with every geometry.
    recipes = [
        (kind, (first + offset) % len(geometries))
        for first in range(len(geometries))
        for offset, kind in enumerate(kinds)
    ]
    length = block.values.shape[1]
    for (kind, geometry), runs in Counter(islice(cycle(recipes), count)).items():
        for run in stack_slices(runs, n_components * length):
            shape = (run.stop - run.start, n_components)
            out = aligned(math.prod(shape), length)
            if kind == "few_rows":
                _pick(out, block, rows_needed + 1, rng)
            else:
                _fill(out, kind, geometries[geometry], block, shape, rng)
            yield out.reshape(*shape, length)


def _pick(out: Array, block: Batch, count: int, rng: np.random.Generator) -> None:
    """Each component on a handful of rows, which finds a tight line inside a broad cloud."""
    out[:] = block.weights / (block.n_rows * 1000.0)
    rows = rng.integers(block.n_rows, size=(len(out), count))
    np.put_along_axis(out, rows, block.weights.mean(), axis=1)


def _fill(
    out: Array, kind: str, x: Array, block: Batch, shape: tuple[int, int], rng: np.random.Generator
) -> None:
    runs, n_components = shape
    if kind in ("kmeans", "k-means++"):
        n_trials = 2 + int(math.log(n_components)) if kind == "kmeans" else 1
        centres = kmeans.seed(x, block.weights, rng.random((*shape, n_trials)))
        kmeans.lloyd(x, block.weights, centres, LLOYD_MOVES if kind == "kmeans" else 0, out)
        return
    if kind == "random_from_data":  # rows as means, each with the variance of all the data
        rows = [rng.choice(block.n_rows, n_components, replace=False) for _ in range(runs)]
        Diagonal.log_density(x, x.T[np.concatenate(rows)], np.ones((1, len(x))), out, None)
    else:
        out[:] = -rng.standard_exponential(out.shape)
    normalise(out, np.ones(shape), block.weights)
